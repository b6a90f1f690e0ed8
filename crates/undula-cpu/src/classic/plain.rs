//! One block at a time, in every style, as T.800 Annex D has it.

use super::mq::{Reader, State};
use crate::coded::{CodedBlock, Coefficients, pitch};
use undula_format::Orientation;
use undula_format::plan::{Block, Style};

const RUN_LENGTH: usize = 9;
const SIGN: usize = 10;
const REFINEMENT: usize = 15;
const UNIFORM: usize = 18;

#[derive(Clone, Copy, Default)]
struct Sample {
    magnitude: u64,
    /// 1 or -1 once it is significant.
    sign: i8,
    refined: bool,
    /// The last plane in which it was coded, plus one.
    coded: u8,
}

#[derive(Default)]
pub struct Decoder {
    /// With a border of one.
    samples: Vec<Sample>,
}

impl Decoder {
    pub fn decode(&mut self, coded: &mut CodedBlock<'_>) {
        let (plan, block, band) = (coded.plan, coded.block, coded.plan.band(coded.block));
        let (width, height) = (block.width as usize, block.height as usize);
        self.samples.clear();
        self.samples.resize((width + 2) * (height + 2), Sample::default());
        let (samples, orientation, reader) = (&mut self.samples[..], band.orientation, Reader::default());
        let mut passes = Passes { samples, block, orientation, reader, states: first_states(), raw: false, plane: 0 };
        let (mut bytes, mut pass) = (plan.bytes(block), 0);
        for segment in plan.segments(block) {
            passes.raw = block.style.is_raw(pass);
            passes.reader = Reader::new(bytes.split_off(..segment.length as usize).unwrap_or(&[]), passes.raw);
            for _ in 0..segment.passes {
                if !passes.run(pass) {
                    coded.result = Err(plan.damaged_block(block, "has a wrong segmentation symbol"));
                    return;
                }
                pass += 1;
            }
        }
        for y in 0..height {
            for (x, sample) in self.samples[(y + 1) * (width + 2) + 1..][..width].iter().enumerate() {
                let magnitude = band.reconstruct(sample.magnitude, sample.coded.saturating_sub(1).into());
                let value = (magnitude as i32).wrapping_mul(sample.sign.into());
                match &mut coded.out {
                    Coefficients::Narrow(out) => out[y * pitch(block) + x] = value as i16,
                    Coefficients::Wide(out) => out[y * pitch(block) + x] = value,
                }
            }
        }
    }
}

/// Table D.7.
fn first_states() -> [State; 19] {
    let mut states = [State::default(); 19];
    (states[0].index, states[RUN_LENGTH].index, states[UNIFORM].index) = (4, 3, 46);
    states
}

struct Passes<'a> {
    samples: &'a mut [Sample],
    block: &'a Block,
    orientation: Orientation,
    reader: Reader<'a>,
    states: [State; 19],
    raw: bool,
    plane: u8,
}

impl Passes<'_> {
    /// Returns whether the pass ends as it should.
    fn run(&mut self, pass: u32) -> bool {
        let (block, height) = (self.block, self.block.height as usize);
        self.plane = block.plane - pass.div_ceil(3) as u8;
        if block.style.has(Style::RESET) {
            self.states = first_states();
        }
        for top in (0..height).step_by(4) {
            for x in 0..block.width as usize {
                let mut rows = top..height.min(top + 4);
                if pass % 3 == 0
                    && rows.len() == 4
                    && rows.clone().all(|y| self.is_open(x, y) && self.zero_context(x, y) == 0)
                {
                    if !self.decide(RUN_LENGTH) {
                        continue;
                    }
                    let y = top + 2 * self.decide(UNIFORM) as usize + self.decide(UNIFORM) as usize;
                    self.become_significant(x, y);
                    rows.start = y + 1;
                }
                for y in rows {
                    if pass % 3 == 2 {
                        self.refine(x, y);
                    } else if self.is_open(x, y) {
                        let context = self.zero_context(x, y);
                        if pass % 3 == 0 || context != 0 {
                            self.samples[self.index(x, y)].coded = self.plane + 1;
                            if self.decide(context) {
                                self.become_significant(x, y);
                            }
                        }
                    }
                }
            }
        }
        let has_symbol = pass % 3 == 0 && block.style.has(Style::SEGMENTATION_SYMBOLS);
        !has_symbol || [true, false, true, false].into_iter().all(|bit| self.decide(UNIFORM) == bit)
    }

    fn decide(&mut self, context: usize) -> bool {
        if self.raw { self.reader.raw() } else { self.reader.decode(&mut self.states[context]) }
    }

    fn index(&self, x: usize, y: usize) -> usize {
        (y + 1) * (self.block.width as usize + 2) + x + 1
    }

    fn is_open(&self, x: usize, y: usize) -> bool {
        let sample = self.samples[self.index(x, y)];
        sample.sign == 0 && sample.coded != self.plane + 1
    }

    /// The signs of the three rows around a sample.
    fn around(&self, x: usize, y: usize) -> [[i8; 3]; 3] {
        let row = |y: usize| [0, 1, 2].map(|i| self.samples[y * (self.block.width as usize + 2) + x + i].sign);
        let hidden = y % 4 == 3 && self.block.style.has(Style::CAUSAL);
        [row(y), row(y + 1), if hidden { [0; 3] } else { row(y + 2) }]
    }

    /// Table D.1.
    fn zero_context(&self, x: usize, y: usize) -> usize {
        let [above, own, below] = self.around(x, y).map(|row| row.map(|sign| (sign != 0) as usize));
        let (h, v, d) = (own[0] + own[2], above[1] + below[1], above[0] + above[2] + below[0] + below[2]);
        let (h, v) = if self.orientation == Orientation::Hl { (v, h) } else { (h, v) };
        match (self.orientation, h, v, d) {
            (Orientation::Hh, _, _, 0 | 1) => 3 * d + (h + v).min(2),
            (Orientation::Hh, _, _, 2) => 6 + (h + v).min(1),
            (Orientation::Hh, ..) | (_, 2, _, _) => 8,
            (_, 1, 0, _) => 5 + d.min(1),
            (_, 1, _, _) => 7,
            (_, _, 0, _) => d.min(2),
            _ => 2 + v,
        }
    }

    /// Tables D.2 and D.3.
    fn become_significant(&mut self, x: usize, y: usize) {
        let [above, own, below] = self.around(x, y);
        let tilt = 3 * (own[0] + own[2]).signum() + (above[1] + below[1]).signum();
        let negative = self.decide(SIGN + tilt.unsigned_abs() as usize) ^ (tilt < 0 && !self.raw);
        let sign = if negative { -1 } else { 1 };
        self.samples[self.index(x, y)] =
            Sample { magnitude: 1 << self.plane, sign, refined: false, coded: self.plane + 1 };
    }

    /// Table D.4.
    fn refine(&mut self, x: usize, y: usize) {
        let Sample { magnitude, sign, refined, coded } = self.samples[self.index(x, y)];
        if sign != 0 && coded != self.plane + 1 {
            let bit = self.decide(REFINEMENT + if refined { 2 } else { self.zero_context(x, y).min(1) });
            let magnitude = magnitude | (bit as u64) << self.plane;
            self.samples[self.index(x, y)] = Sample { magnitude, sign, refined: true, coded: self.plane + 1 };
        }
    }
}
