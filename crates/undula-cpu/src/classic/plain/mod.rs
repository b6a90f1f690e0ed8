//! The passes as T.800 Annex D has them, a sample at a time. With a reader they are the oracle, and with a
//! writer an encoder.

mod mq;

use mq::{Channel, Reader, State, Writer};
use undula_format::encode::Pass;
use undula_format::plan::{Band, Block, Segment, Style};
use undula_format::{Orientation, Plan};

const RUN_LENGTH: usize = 9;
const SIGN: usize = 10;
const REFINEMENT: usize = 15;
const UNIFORM: usize = 18;

/// The signed values of [`Band::reconstruct`] in raster order, or none after a wrong segmentation symbol,
/// or if the background of a region of interest is too deep.
pub fn decode(plan: &Plan, block: &Block) -> Option<Vec<i32>> {
    let (mut passes, mut bytes) = (Passes::new(block, plan.band(block).orientation), plan.bytes(block));
    for segment in plan.segments(block) {
        let bytes = bytes.split_off(..segment.length as usize).unwrap();
        let mut reader = Reader::new(bytes, block.style.is_raw(passes.pass));
        (0..segment.passes).all(|_| passes.run(&mut reader)).then_some(())?;
    }
    let band = plan.band(block);
    passes
        .samples
        .iter()
        .all(|sample| !band.is_too_deep_background(sample.magnitude.into()))
        .then(|| passes.values(band))
}

/// Codes coefficients in raster order. Returns the bytes, their segments, and what they must decode to.
pub fn encode(block: &Block, band: &Band, coefficients: &[i64]) -> (Vec<u8>, Vec<Segment>, Vec<i32>) {
    let (mut passes, mut bytes, mut segments) = (Passes::new(block, band.orientation), Vec::new(), Vec::new());
    passes.know(coefficients);
    let (style, all) = (block.style, block.passes.into());
    while passes.pass < all {
        let (first, raw) = (passes.pass, style.is_raw(passes.pass));
        let mut writer = Writer::new(raw);
        passes.run(&mut writer);
        while passes.pass < all && !style.has(Style::TERMINATE) && style.is_raw(passes.pass) == raw {
            passes.run(&mut writer);
        }
        let segment = writer.finish();
        segments.push(Segment { length: segment.len() as u32, passes: (passes.pass - first) as u8 });
        bytes.extend(segment);
    }
    (bytes, segments, passes.values(band))
}

/// The same in one codeword. Returns its bytes, and a record of each pass.
pub fn measure(block: &Block, orientation: Orientation, coefficients: &[i64]) -> (Vec<u8>, Vec<Pass>) {
    let (mut passes, mut writer) = (Passes::new(block, orientation), Writer::new(false));
    passes.know(coefficients);
    let records = Vec::from_iter((0..block.passes).map(|_| {
        passes.run(&mut writer);
        writer.record(std::mem::take(&mut passes.gain))
    }));
    (writer.finish(), records)
}

#[derive(Clone, Copy, Default)]
struct Sample {
    /// An encoder knows these two from the start.
    magnitude: u64,
    negative: bool,
    significant: bool,
    refined: bool,
    /// The last plane in which it was coded.
    plane: Option<u32>,
}

struct Passes<'a> {
    block: &'a Block,
    orientation: Orientation,
    samples: Vec<Sample>,
    states: [State; 19],
    pass: u32,
    gain: i32,
}

impl<'a> Passes<'a> {
    fn new(block: &'a Block, orientation: Orientation) -> Self {
        let samples = vec![Sample::default(); block.width as usize * block.height as usize];
        Self { block, orientation, samples, states: Default::default(), pass: 0, gain: 0 }
    }

    fn know(&mut self, coefficients: &[i64]) {
        for (sample, coefficient) in self.samples.iter_mut().zip(coefficients) {
            (sample.magnitude, sample.negative) = (coefficient.unsigned_abs(), *coefficient < 0);
        }
    }

    fn values(&self, band: &Band) -> Vec<i32> {
        let value = |sample: &Sample| {
            let plane = sample.plane.filter(|_| sample.significant)?;
            let magnitude = band.reconstruct((sample.magnitude >> plane << plane).into(), plane) as i32;
            Some(if sample.negative { -magnitude } else { magnitude })
        };
        self.samples.iter().map(|sample| value(sample).unwrap_or(0)).collect()
    }

    /// Returns whether the pass ends as it should.
    fn run(&mut self, channel: &mut impl Channel) -> bool {
        let (style, height, kind) = (self.block.style, self.block.height as usize, self.pass % 3);
        if self.pass == 0 || style.has(Style::RESET) {
            self.states = Default::default();
            (self.states[0].index, self.states[RUN_LENGTH].index, self.states[UNIFORM].index) = (4, 3, 46);
        }
        for top in (0..height).step_by(4) {
            for x in 0..self.block.width as usize {
                let first = if kind == 0 { self.run_length(channel, x, top) } else { top };
                for y in first..height.min(top + 4) {
                    match kind {
                        2 => self.refine(channel, x, y),
                        _ if kind == 0 || self.zero_context(x, y) != 0 => self.code_significance(channel, x, y),
                        _ => {}
                    }
                }
            }
        }
        self.pass += 1;
        let has_symbol = kind == 0 && style.has(Style::SEGMENTATION_SYMBOLS);
        !has_symbol || [true, false, true, false].iter().all(|&bit| channel.code(&mut self.states[UNIFORM], bit) == bit)
    }

    fn plane(&self) -> u32 {
        self.block.plane as u32 - self.pass.div_ceil(3)
    }

    fn index(&self, x: usize, y: usize) -> usize {
        y * self.block.width as usize + x
    }

    fn bit(&self, x: usize, y: usize) -> bool {
        self.samples[self.index(x, y)].magnitude >> self.plane() & 1 != 0
    }

    /// The two bits under the plane.
    fn below(&self, x: usize, y: usize) -> u32 {
        (self.samples[self.index(x, y)].magnitude << 2 >> self.plane()) as u32 & 3
    }

    fn set_bit(&mut self, x: usize, y: usize, bit: bool) -> &mut Sample {
        let (index, plane) = (self.index(x, y), self.plane());
        let sample = &mut self.samples[index];
        (sample.magnitude, sample.plane) = (sample.magnitude | (bit as u64) << plane, Some(plane));
        sample
    }

    fn is_open(&self, x: usize, y: usize) -> bool {
        let sample = self.samples[self.index(x, y)];
        !sample.significant && sample.plane != Some(self.plane())
    }

    /// The signs of the three rows around a sample; 0 where not significant.
    fn around(&self, x: usize, y: usize) -> [[i32; 3]; 3] {
        let causal = y % 4 == 3 && self.block.style.has(Style::CAUSAL);
        let height = (self.block.height as usize).min(if causal { y + 1 } else { y + 2 });
        let sign = |x: usize, y: usize| {
            let sample = (x < self.block.width as usize && y < height).then(|| self.samples[self.index(x, y)]);
            sample.filter(|sample| sample.significant).map_or(0, |sample| 1 - 2 * sample.negative as i32)
        };
        [y.wrapping_sub(1), y, y + 1].map(|y| [x.wrapping_sub(1), x, x + 1].map(|x| sign(x, y)))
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

    /// D.3.4. Returns the first row that is left to code.
    fn run_length(&mut self, channel: &mut impl Channel, x: usize, top: usize) -> usize {
        let is_quiet = |y: usize| y < self.block.height.into() && self.is_open(x, y) && self.zero_context(x, y) == 0;
        if !(top..top + 4).all(is_quiet) {
            return top;
        }
        let truth = (0..4).find(|row| self.bit(x, top + row)).unwrap_or(4);
        if !channel.code(&mut self.states[RUN_LENGTH], truth < 4) {
            return top + 4;
        }
        let [high, low] = [2, 1].map(|bit| bit * channel.code(&mut self.states[UNIFORM], truth & bit != 0) as usize);
        self.become_significant(channel, x, top + high + low);
        top + high + low + 1
    }

    fn code_significance(&mut self, channel: &mut impl Channel, x: usize, y: usize) {
        if self.is_open(x, y) {
            let (context, truth) = (self.zero_context(x, y), self.bit(x, y));
            self.set_bit(x, y, false);
            if channel.code(&mut self.states[context], truth) {
                self.become_significant(channel, x, y);
            }
        }
    }

    /// Tables D.2 and D.3.
    fn become_significant(&mut self, channel: &mut impl Channel, x: usize, y: usize) {
        let [above, own, below] = self.around(x, y);
        let tilt = 3 * (own[0] + own[2]).signum() + (above[1] + below[1]).signum();
        let (flip, truth) = (tilt < 0 && !self.block.style.is_raw(self.pass), self.samples[self.index(x, y)].negative);
        let negative = channel.code(&mut self.states[SIGN + tilt.unsigned_abs() as usize], truth ^ flip) ^ flip;
        self.gain += Pass::significance_gain(self.below(x, y));
        let sample = self.set_bit(x, y, true);
        (sample.significant, sample.negative) = (true, negative);
    }

    /// Table D.4.
    fn refine(&mut self, channel: &mut impl Channel, x: usize, y: usize) {
        let sample = self.samples[self.index(x, y)];
        if sample.significant && sample.plane != Some(self.plane()) {
            let (context, truth) = (if sample.refined { 2 } else { self.zero_context(x, y).min(1) }, self.bit(x, y));
            let bit = channel.code(&mut self.states[REFINEMENT + context], truth);
            self.gain += Pass::refinement_gain(bit, self.below(x, y));
            self.set_bit(x, y, bit).refined = true;
        }
    }
}
