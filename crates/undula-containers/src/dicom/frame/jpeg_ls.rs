//! The entropy-coded data of JPEG-LS (T.87 annexes A and B).

use crate::dicom::{damaged, unsupported};
use undula::format::stop;
use undula::{Error, Result};

/// For each run index, the bits of a segment's length (A.7.1).
const ORDERS: [u8; 32] =
    [0, 0, 0, 0, 1, 1, 1, 1, 2, 2, 2, 2, 3, 3, 3, 3, 4, 4, 5, 5, 6, 6, 7, 7, 8, 9, 10, 11, 12, 13, 14, 15];

/// MAXVAL, T1, T2, T3 and RESET, each 0 for its default (C.2.4.1.1).
pub type Preset = [u16; 5];

/// Takes the content of an LSE segment.
pub fn read_preset(content: &[u8], preset: &mut Preset) -> Result<()> {
    match content {
        [1, fields @ ..] if fields.len() == 10 => {
            *preset = std::array::from_fn(|at| u16::from_be_bytes([fields[2 * at], fields[2 * at + 1]]));
            Ok(())
        }
        // A mapping table counts only once a scan selects it.
        [2 | 3, ..] => Ok(()),
        [4..=255, ..] => Err(unsupported("an extension of JPEG-LS")),
        _ => Err(damaged("the JPEG-LS has no valid preset parameters")),
    }
}

#[derive(Clone, Copy)]
pub struct Parameters {
    most: i32,
    near: i32,
    thresholds: [i32; 3],
    reset: i32,
    /// How many values a quantised error can have, and their bits.
    range: i32,
    range_bits: u32,
    /// The bits of the longest code.
    limit: u32,
}

impl Parameters {
    pub fn new(bits: u8, near: u8, preset: Preset) -> Result<Self> {
        let (full, near) = ((1 << bits) - 1, i32::from(near));
        let given = |index: usize, default: i32| if preset[index] == 0 { default } else { preset[index].into() };
        let (most, reset, mut least) = (given(0, full), given(4, 64), near + 1);
        let mut is_valid = most <= full && near <= most / 2 && (3..=most.max(255)).contains(&reset);
        let thresholds = [(1, 3), (2, 7), (3, 21)].map(|(index, basic)| {
            let (floor, slack) = (index + 1, (2 * index + 1) * near);
            let default = match most {
                128.. => (most.min(4095) + 128) / 256 * (basic - floor) + floor + slack,
                _ => floor.max(basic / (256 / (most + 1)) + slack),
            };
            let threshold = given(index as usize, if (least..=most).contains(&default) { default } else { least });
            is_valid &= (least..=most).contains(&threshold);
            least = threshold;
            threshold
        });
        if !is_valid {
            return Err(damaged("the parameters of the JPEG-LS are out of range"));
        }
        let bits_of = |count: i32| (count as u32).next_power_of_two().ilog2();
        let (range, depth) = ((most + 2 * near) / (2 * near + 1) + 1, bits_of(most + 1).max(2));
        let limit = 2 * (depth + depth.max(8));
        Ok(Self { most, near, thresholds, reset, range, range_bits: bits_of(range), limit })
    }

    /// From -4 to 4 (A.3.3).
    #[inline(always)]
    fn region(&self, gradient: i32) -> i32 {
        let ([low, middle, high], size) = (self.thresholds, gradient.abs());
        let passed = [size > self.near, size >= low, size >= middle, size >= high].map(i32::from);
        (passed[0] + passed[1] + passed[2] + passed[3]) * gradient.signum()
    }

    #[inline(always)]
    fn reconstruct(&self, predicted: i32, error: i32) -> u16 {
        let step = 2 * self.near + 1;
        let value = predicted + error * step;
        let turns = i32::from(value < -self.near) - i32::from(value > self.most + self.near);
        (value + turns * self.range * step).max(0).min(self.most) as u16
    }
}

#[cold]
fn invalid() -> Error {
    damaged("the JPEG-LS has an invalid code, or is cut short")
}

/// A byte after 0xFF has seven bits (A.1).
#[derive(Default)]
struct Bits<'a> {
    rest: &'a [u8],
    /// The next bit is the highest. Zeros follow those that `count` counts.
    word: u64,
    count: u32,
    is_stuffed: bool,
}

impl Bits<'_> {
    #[inline(always)]
    fn fill(&mut self) {
        while self.count < 56
            && let Some(&byte) = self.rest.split_off_first()
        {
            self.count += 8 - u32::from(self.is_stuffed);
            self.word |= u64::from(byte) << (64 - self.count);
            self.is_stuffed = byte == 0xFF;
        }
    }

    /// Up to 56.
    #[inline(always)]
    fn take(&mut self, count: u32) -> Result<u64> {
        if count > self.count {
            self.fill();
        }
        self.count = self.count.checked_sub(count).ok_or_else(invalid)?;
        let value = self.word >> 1 >> (63 - count);
        self.word <<= count;
        Ok(value)
    }
}

/// A, B, C and N of A.2. For the two contexts of run interruptions, `bias` is Nn.
#[derive(Clone, Copy)]
struct Context {
    magnitudes: u32,
    bias: i32,
    correction: i32,
    count: i32,
}

impl Context {
    /// The least k with `count << k >= magnitudes + extra`.
    #[inline(always)]
    fn order(&self, extra: i32) -> u32 {
        let (count, sum) = (self.count as u64, u64::from(self.magnitudes) + extra as u64);
        let order = count.leading_zeros().saturating_sub(sum.leading_zeros());
        order + u32::from(count << order < sum)
    }

    #[inline(always)]
    fn learn(&mut self, magnitude: i32, bias: i32, reset: i32) {
        let shift = u32::from(self.count == reset);
        self.magnitudes = self.magnitudes.saturating_add(magnitude as u32) >> shift;
        self.bias = self.bias.saturating_add(bias) >> shift;
        self.count = (self.count >> shift) + 1;
    }
}

struct Coder<'a> {
    parameters: Parameters,
    bits: Bits<'a>,
    regular: [Context; 365],
    interruptions: [Context; 2],
}

impl Coder<'_> {
    /// A Golomb code of at most `limit` bits (A.5.3).
    #[inline(always)]
    fn code(&mut self, order: u32, limit: u32) -> Result<i32> {
        let Parameters { range, range_bits, .. } = self.parameters;
        if self.bits.word == 0 {
            self.bits.fill();
        }
        let (zeros, escape) = (self.bits.word.leading_zeros(), limit - range_bits - 1);
        if zeros > escape {
            return Err(invalid());
        }
        self.bits.take(zeros + 1)?;
        let value = match zeros < escape {
            true => u64::from(zeros) << order | self.bits.take(order)?,
            false => self.bits.take(range_bits)? + 1,
        };
        if value > range as u64 { Err(invalid()) } else { Ok(value as i32) }
    }

    /// A sample in the regular mode, from its signed context and its neighbours (A.4 to A.6).
    #[inline(always)]
    fn sample(&mut self, signed: i32, [left, above, corner]: [i32; 3]) -> Result<u16> {
        let Parameters { most, near, reset, limit, .. } = self.parameters;
        let (index, sign) = (signed.unsigned_abs() as usize, signed >> 31 | 1);
        let mut context = self.regular[index];
        let median = (left + above - corner).max(left.min(above)).min(left.max(above));
        let (predicted, order) = ((median + sign * context.correction).max(0).min(most), context.order(0));
        let mapped = self.code(order, limit)?;
        let is_inverted = near == 0 && order == 0 && 2 * context.bias <= -context.count;
        let error = (mapped >> 1) ^ -((mapped & 1) ^ i32::from(is_inverted));
        context.learn(error.abs(), error * (2 * near + 1), reset);
        let change = i32::from(context.bias > 0) - i32::from(context.bias <= -context.count);
        context.bias = (context.bias - change * context.count).max(1 - context.count).min(0);
        context.correction = (context.correction + change).clamp(-128, 127);
        self.regular[index] = context;
        Ok(self.parameters.reconstruct(predicted, sign * error))
    }

    /// The length of a run, which is `left` if it reaches the end of the line (A.7.1).
    fn run(&mut self, index: &mut usize, left: usize) -> Result<usize> {
        let mut length = 0;
        while self.bits.take(1)? == 1 {
            length += 1 << ORDERS[*index];
            *index += usize::from(length <= left && *index < 31);
            if length >= left {
                return Ok(left);
            }
        }
        length += self.bits.take(ORDERS[*index].into())? as usize;
        if length < left { Ok(length) } else { Err(invalid()) }
    }

    /// The sample that ends a run (A.7.2).
    fn interruption(&mut self, index: usize, [left, above]: [i32; 2], is_alone: bool) -> Result<u16> {
        let Parameters { near, reset, limit, .. } = self.parameters;
        let is_flat = is_alone && (left - above).abs() <= near;
        let (context, flat) = (self.interruptions[usize::from(is_flat)], i32::from(is_flat));
        let order = context.order(flat * (context.count >> 1));
        let mapped = self.code(order, limit - u32::from(ORDERS[index]) - 1)?;
        let is_negative = ((mapped + flat) & 1 == 1) == (order > 0 || 2 * context.bias >= context.count);
        let error = ((mapped + flat + 1) >> 1) * if is_negative { -1 } else { 1 };
        self.interruptions[usize::from(is_flat)].learn((mapped + 1 - flat) >> 1, (error < 0).into(), reset);
        Ok(match is_flat {
            true => self.parameters.reconstruct(left, error),
            false => self.parameters.reconstruct(above, if left > above { -error } else { error }),
        })
    }

    /// A line of pixels of `N` samples. Both lines have one more pixel at each end.
    fn line<const N: usize>(&mut self, [above, line]: &mut [Vec<u16>; 2], run_index: &mut usize) -> Result<()> {
        std::mem::swap(above, line);
        let (above, line) = (above.as_chunks_mut::<N>().0, line.as_chunks_mut::<N>().0);
        let (width, mut x) = (line.len() - 2, 1);
        (line[0], above[width + 1]) = (above[1], above[width]);
        while x <= width {
            let [a, b, c, d] = [line[x - 1], above[x], above[x - 1], above[x + 1]].map(|pixel| pixel.map(i32::from));
            let region = |gradient| self.parameters.region(gradient);
            let contexts: [i32; N] =
                std::array::from_fn(|i| 81 * region(d[i] - b[i]) + 9 * region(b[i] - c[i]) + region(c[i] - a[i]));
            if contexts != [0; N] {
                for i in 0..N {
                    line[x][i] = self.sample(contexts[i], [a[i], b[i], c[i]])?;
                }
            } else {
                let (length, pixel) = (self.run(run_index, width + 1 - x)?, line[x - 1]);
                line[x..x + length].fill(pixel);
                x += length;
                if x <= width {
                    for i in 0..N {
                        line[x][i] = self.interruption(*run_index, [a[i], above[x][i].into()], N == 1)?;
                    }
                    *run_index = run_index.saturating_sub(1);
                }
            }
            x += 1;
        }
        Ok(())
    }
}

/// Decodes one restart interval of `count` components, which are interleaved by samples if `by_samples`, or else by
/// lines. `put` takes each line: its row, its first component, and its samples.
pub fn decode(
    data: &[u8],
    parameters: Parameters,
    [width, height, count]: [usize; 3],
    by_samples: bool,
    mut put: impl FnMut(usize, usize, &[u16]),
) -> Result<()> {
    let fresh = Context { magnitudes: ((parameters.range as u32 + 32) / 64).max(2), bias: 0, correction: 0, count: 1 };
    let bits = Bits { rest: data, ..Bits::default() };
    let mut coder = Coder { parameters, bits, regular: [fresh; _], interruptions: [fresh; _] };
    let together = if by_samples { count } else { 1 };
    let mut parts = vec![([0, 1].map(|_| vec![0; (width + 2) * together]), 0); count / together];
    for y in 0..height {
        stop::check()?;
        for (component, (lines, run_index)) in parts.iter_mut().enumerate() {
            match together {
                1 => coder.line::<1>(lines, run_index),
                2 => coder.line::<2>(lines, run_index),
                _ => coder.line::<3>(lines, run_index),
            }?;
            put(y, component, &lines[1][together..][..width * together]);
        }
    }
    // Only padding may be left: the rest of the last byte, and zeros.
    let Bits { rest, word, count, .. } = coder.bits;
    match word << count.min(7) == 0 && rest.iter().all(|&byte| byte == 0) {
        true => Ok(()),
        false => Err(damaged("the JPEG-LS has data after its last sample")),
    }
}
