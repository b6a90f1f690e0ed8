//! The three passes as T.814 clause 7 states them, a bit at a time: the oracle for the lanes.

use super::cleanup::{self, Fault, MAGSGN_OVERRUN, TOO_LARGE, VLC_OVERRUN};
use undula_format::Plan;
use undula_format::plan::{Block, MOST_PLANES, Style};
use undula_format::tables::{CXT_VLC, Codeword, MEL_EXPONENTS};

/// Reads ones past its end.
#[derive(Default)]
struct Stream {
    bits: Vec<bool>,
    at: usize,
}

impl Stream {
    fn peek(&self, count: u32) -> u32 {
        (0..count).map(|i| (*self.bits.get(self.at + i as usize).unwrap_or(&true) as u32) << i).sum()
    }

    fn take(&mut self, count: u32) -> u32 {
        let value = self.peek(count);
        self.at += count as usize;
        value
    }

    /// 7.3.6.
    fn u_prefix(&mut self) -> u32 {
        (1..=3).find(|_| self.take(1) == 1).unwrap_or(5)
    }
}

/// 7.3.3.
#[derive(Default)]
struct Mel {
    stream: Stream,
    state: usize,
    run: u32,
    one: bool,
}

impl Mel {
    fn symbol(&mut self) -> bool {
        if self.run == 0 && !self.one {
            let exponent = MEL_EXPONENTS[self.state];
            self.one = self.stream.take(1) == 0;
            self.run =
                if self.one { (0..exponent).fold(0, |run, _| 2 * run + self.stream.take(1)) } else { 1 << exponent };
            self.state = if self.one { self.state.saturating_sub(1) } else { (self.state + 1).min(12) };
        }
        if self.run > 0 {
            self.run -= 1;
            return false;
        }
        std::mem::take(&mut self.one)
    }
}

/// The exponents of a block's samples, with a border of zeros.
pub struct Exponents {
    values: Vec<u32>,
    stride: usize,
}

impl Exponents {
    pub fn new(width: usize, height: usize) -> Self {
        Self { values: vec![0; (width + 6) * (height + 3)], stride: width + 6 }
    }

    /// Of sample `n` of the quad whose top left sample is (x, y).
    pub fn set(&mut self, (x, y): (usize, usize), n: usize, exponent: u32) {
        self.values[(y + n % 2 + 1) * self.stride + x + n / 2 + 2] = exponent;
    }

    fn near(&self, (x, y): (usize, usize), across: isize, down: isize) -> u32 {
        self.values[(y + 1).wrapping_add_signed(down) * self.stride + (x + 2).wrapping_add_signed(across)]
    }

    /// 7.3.5.
    pub fn context(&self, quad: (usize, usize)) -> usize {
        let groups: [&[(isize, isize)]; 3] = match quad.1 {
            0 => [&[(-2, 0), (-2, 1)], &[(-1, 0)], &[(-1, 1)]],
            _ => [&[(-1, -1), (0, -1)], &[(-1, 0), (-1, 1)], &[(1, -1), (2, -1)]],
        };
        (0..3).map(|bit| (groups[bit].iter().any(|&(x, y)| self.near(quad, x, y) > 0) as usize) << bit).sum()
    }

    /// 7.3.7.
    pub fn kappa(&self, quad: (usize, usize), rho: u8) -> u32 {
        let above = (-1..=2).map(|x| self.near(quad, x, -1)).fold(2, u32::max);
        if rho.count_ones() > 1 { above - 1 } else { 1 }
    }
}

/// MagSgn, MEL and VLC (7.1).
fn unstuff(segment: &[u8]) -> Result<[Stream; 3], Fault> {
    let (prefix, suffix) = cleanup::split(segment)?;
    let mut suffix = suffix.to_vec();
    if let [.., low, high] = &mut suffix[..] {
        (*low, *high) = (*low | 15, 0xFF);
    }
    let forward = |bytes: &[u8], i: usize| 0..if i > 0 && bytes[i - 1] == 0xFF { 7 } else { 8 };
    let backward = |i: usize| 0..if suffix[i + 1] > 0x8F && suffix[i] & 0x7F == 0x7F { 7 } else { 8 };
    let suffix = &suffix;
    let magsgn = (0..prefix.len()).flat_map(|i| forward(prefix, i).map(move |bit| prefix[i] >> bit & 1 == 1));
    let mel = (0..suffix.len()).flat_map(|i| forward(suffix, i).rev().map(move |bit| suffix[i] >> bit & 1 == 1));
    let vlc = (0..suffix.len() - 1).rev().flat_map(|i| backward(i).map(move |bit| suffix[i] >> bit & 1 == 1));
    Ok([magsgn.collect(), mel.collect(), vlc.skip(4).collect()].map(|bits| Stream { bits, at: 0 }))
}

/// Returns the signed samples in raster order.
fn decode_cleanup(segment: &[u8], width: usize, height: usize, most_bits: u8) -> Result<Vec<i32>, Fault> {
    let [mut magsgn, stream, mut vlc] = unstuff(segment)?;
    let (mut mel, mut exponents) = (Mel { stream, ..Mel::default() }, Exponents::new(width, height));
    let mut samples = vec![0; width * height];
    for (left, y) in (0..height).step_by(2).flat_map(|y| (0..width).step_by(4).map(move |x| (x, y))) {
        let (quads, mut codes) = ([(left, y), (left + 2, y)], [Codeword::default(); 2]);
        for (quad, code) in quads.into_iter().zip(&mut codes).filter(|(quad, _)| quad.0 < width) {
            let context = exponents.context(quad);
            if context != 0 || mel.symbol() {
                *code = CXT_VLC[(y > 0) as usize][(vlc.peek(7) as usize) << 3 | context];
                vlc.take(code.length.into());
                (0..4).for_each(|n| exponents.set(quad, n, code.rho as u32 >> n & 1));
            }
        }
        let both = y == 0 && codes[0].u_off & codes[1].u_off == 1;
        let raised = both && mel.symbol();
        let first = if codes[0].u_off == 1 { vlc.u_prefix() } else { 0 };
        let second = match codes[1].u_off {
            0 => 0,
            _ if both && !raised && first > 2 => 1 + vlc.take(1),
            _ => vlc.u_prefix(),
        };
        let offsets = [first, second].map(|u| u + vlc.take([0, 0, 0, 1, 0, 5][u as usize]) + 2 * raised as u32);
        for ((quad, code), u) in quads.into_iter().zip(codes).zip(offsets) {
            let bound = u + exponents.kappa(quad, code.rho);
            if bound > most_bits.into() {
                return Err(TOO_LARGE);
            }
            for n in (0..4).filter(|n| code.rho >> n & 1 == 1) {
                let size = bound - (code.e_k as u32 >> n & 1);
                let value = magsgn.take(size) | (code.e_1 as u32 >> n & 1) << size;
                exponents.set(quad, n, (value | 1).ilog2() + 1);
                if let (x, y) = (quad.0 + n / 2, y + n % 2)
                    && x < width
                    && y < height
                {
                    samples[y * width + x] = (value as i32 / 2 + 1) * if value & 1 == 1 { -1 } else { 1 };
                }
            }
        }
    }
    match (vlc.at > vlc.bits.len(), magsgn.at > magsgn.bits.len() + 8) {
        (true, _) => Err(VLC_OVERRUN),
        (_, true) => Err(MAGSGN_OVERRUN),
        _ => Ok(samples),
    }
}

/// A magnitude with its bits in their places, the lowest plane that is known, and whether it is negative.
type Sample = (u128, u8, bool);

/// SigProp and, with three passes, MagRef (7.4, 7.5). Both read zeros past the segment's ends.
fn refine(block: &Block, bytes: &[u8], samples: &mut [Sample]) {
    let (width, height, plane) = (block.width as usize, block.height as usize, block.plane - 1);
    let bits = |i: usize, is_stuffed: bool| (0..8 - is_stuffed as u8).map(move |bit| bytes[i] >> bit & 1 == 1);
    let mut sigprop = (0..bytes.len()).flat_map(|i| bits(i, i > 0 && bytes[i - 1] == 0xFF));
    let is_stuffed = |i: usize| bytes.get(i + 1).is_none_or(|&next| next > 0x8F) && bytes[i] & 0x7F == 0x7F;
    let mut magref = (0..bytes.len()).rev().flat_map(|i| bits(i, is_stuffed(i)));
    for (left, top) in (0..height).step_by(4).flat_map(|y| (0..width).step_by(4).map(move |x| (x, y))) {
        let (mut new, bottom) = (Vec::new(), height.min(top + if block.style.has(Style::CAUSAL) { 4 } else { 5 }));
        for (x, y) in (left..width.min(left + 4)).flat_map(|x| (top..height.min(top + 4)).map(move |y| (x, y))) {
            let (at, rows) = (y * width + x, y.saturating_sub(1)..bottom.min(y + 2));
            let mut near = rows.flat_map(|y| (x.saturating_sub(1)..width.min(x + 2)).map(move |x| y * width + x));
            let (magnitude, _, is_negative) = samples[at];
            if magnitude != 0 && block.passes == 3 {
                samples[at] = (magnitude | (magref.next().unwrap_or(false) as u128) << plane, plane, is_negative);
            } else if magnitude == 0 && near.any(|at| samples[at].0 != 0) && sigprop.next().unwrap_or(false) {
                samples[at] = (1 << plane, plane, false);
                new.push(at);
            }
        }
        new.into_iter().for_each(|at| samples[at].2 = sigprop.next().unwrap_or(false));
    }
}

/// The signed values of `Band::reconstruct` in raster order, or none if the block is damaged or too deep.
pub fn decode(plan: &Plan, block: &Block) -> Option<Vec<i32>> {
    let (band, (bytes, rest)) =
        (plan.band(block), plan.bytes(block).split_at(plan.segments(block).next()?.length as usize));
    let values =
        decode_cleanup(bytes, block.width.into(), block.height.into(), cleanup::most_bits(band, block)).ok()?;
    let most_bits = (MOST_PLANES - 1).min(MOST_PLANES + band.roi_shift - block.plane);
    values.iter().all(|value| value.unsigned_abs() >> most_bits == 0).then_some(())?;
    let sample = |value: i32| (u128::from(value.unsigned_abs()) << block.plane, block.plane, value < 0);
    let mut samples = Vec::from_iter(values.into_iter().map(sample));
    if block.passes > 1 {
        refine(block, rest, &mut samples);
    }
    samples.iter().all(|sample| !band.is_too_deep_background(sample.0)).then_some(())?;
    let value = |(magnitude, plane, is_negative): Sample| {
        (band.reconstruct(magnitude, plane.into()) as i32).wrapping_mul(if is_negative { -1 } else { 1 })
    };
    Some(samples.into_iter().map(value).collect())
}
