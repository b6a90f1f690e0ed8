//! Reads the rows of one component of a raster, and notes the least and the most sample.

use super::filters::Forward;
use super::lines::{Line, sides_from};
use fearless_simd::{prelude::*, *};
use undula_format::encode::{Raster, Strides};
use undula_format::{Error, Rect, Result, SampleType, Span};
use undula_simd::{Lanes, each, join, load, store, table, vectorized};

/// Fails unless the buffer holds a window of a component.
pub fn check_bounds(raster: &Raster, bytes: &[u8], component: usize, window: Rect) -> Result<()> {
    let holds = |strides: &Strides| {
        let ends = |span: Span, stride: isize| [span.start, span.end - 1].map(|at| at as i128 * stride as i128);
        let (xs, ys) = (ends(window.x, strides.across), ends(window.y, strides.down));
        let places = 0..(bytes.len() / raster.sample.size()) as i128;
        xs.iter().all(|x| ys.iter().all(|y| places.contains(&(strides.offset as i128 + x + y))))
    };
    match window.is_empty() || raster.components.get(component).is_some_and(holds) {
        true => Ok(()),
        false => Err(Error::refused("the buffer is too short for the image's samples")),
    }
}

/// Byte shuffles that collect samples of `size` bytes from consecutive loads of 16, into lanes of `lane` bytes.
/// `place` tells where the sample of a lane starts.
#[inline(always)]
pub fn shuffles<const LOADS: usize>(size: usize, lane: usize, place: impl Fn(usize) -> usize) -> [[u8; 16]; LOADS] {
    let mut shuffles = [[128; 16]; LOADS];
    for to in (0..16).filter(|to| to % lane < size) {
        let from = place(to / lane) + to % lane;
        if let Some(shuffle) = shuffles.get_mut(from / 16) {
            shuffle[to] = from as u8 % 16;
        }
    }
    shuffles
}

/// Some columns of some rows, and where they go.
#[derive(Clone, Copy)]
pub struct Wanted<'a> {
    pub columns: Span,
    /// One for each line.
    pub rows: &'a [u32],
    /// The first column of a line to fill, which is under 32.
    pub skip: usize,
}

pub struct Channel<'a> {
    bytes: &'a [u8],
    sample: SampleType,
    strides: Strides,
    /// What to subtract from each sample.
    offset: i32,
    shuffles: [[u8; 16]; 4],
    /// The least and the most sample of each lane, made unsigned.
    extremes: [[u8; 32]; 2],
    gathered: Vec<u8>,
}

impl<'a> Channel<'a> {
    pub fn new(raster: &Raster, bytes: &'a [u8], component: usize, offset: i32) -> Self {
        let (sample, strides) = (raster.sample, raster.components[component]);
        let shuffles = shuffles(sample.size(), 2, |lane| lane * strides.across.clamp(0, 8) as usize * sample.size());
        Self { bytes, sample, strides, offset, shuffles, extremes: [[255; 32], [0; 32]], gathered: Vec::new() }
    }

    /// What makes a sample unsigned, if it is added or its bit is flipped.
    fn flip(&self) -> u32 {
        (self.sample.is_signed() as u32) << (8 * self.sample.size() - 1)
    }

    /// Of all that were read. Before the first, the least is above the most.
    pub fn extremes(&self) -> [i64; 2] {
        let lanes = |bytes: [u8; 32]| -> [u32; 16] {
            std::array::from_fn(|lane| match self.sample.size() {
                4 => bytemuck::cast::<_, [u32; 8]>(bytes)[lane % 8],
                _ => bytemuck::cast::<_, [u16; 16]>(bytes)[lane].into(),
            })
        };
        let [least, most] = self.extremes.map(lanes);
        [least.into_iter().fold(u32::MAX, u32::min), most.into_iter().fold(0, u32::max)]
            .map(|value| value as i64 - self.flip() as i64)
    }

    /// The bytes from a sample on.
    #[inline(always)]
    pub fn from(&self, x: u32, y: u32) -> &'a [u8] {
        &self.bytes[self.strides.index(x, y) * self.sample.size()..]
    }

    /// From a sample to the next in its row, and to the next in its column, in bytes.
    #[inline(always)]
    pub fn steps(&self) -> [isize; 2] {
        [self.strides.across, self.strides.down].map(|stride| stride.wrapping_mul(self.sample.size() as isize))
    }

    /// Whether there are `length` bytes from the start of each row.
    #[inline(always)]
    fn has_room(&self, wanted: Wanted, length: usize) -> bool {
        wanted.rows.iter().all(|&y| self.from(wanted.columns.start, y).len() >= length)
    }

    /// Writes at least a vector on each side of a line. Samples of four bytes need coefficients of four.
    pub fn read<S: Lanes, T: Forward>(&mut self, s: S, wanted: Wanted, lines: &mut [Line<T>]) {
        let (size, count, step) = (self.sample.size(), wanted.columns.len() as usize, self.steps()[0] as usize);
        let is_direct = count >= 2 * T::LANES
            && (step == size || size < 4 && (1..=8).contains(&step) && self.has_room(wanted, count * step + 64));
        match (size, if is_direct { step } else { size }) {
            (1, 1) => vectorized!(s, self.unpack::<S, T, 1, 0>(s, wanted, is_direct, lines)),
            (2, 2) => vectorized!(s, self.unpack::<S, T, 2, 0>(s, wanted, is_direct, lines)),
            (4, _) if const { size_of::<T>() == 4 } => {
                vectorized!(s, self.unpack::<S, T, 4, 0>(s, wanted, is_direct, lines))
            }
            (_, ..=4) => vectorized!(s, self.unpack::<S, T, 0, 2>(s, wanted, true, lines)),
            _ => vectorized!(s, self.unpack::<S, T, 0, 4>(s, wanted, true, lines)),
        }
    }

    /// Notes the extremes of some columns of a row, if those are samples of two bytes side by side that fill a vector.
    #[inline(always)]
    pub fn survey<S: Lanes>(&mut self, s: S, columns: Span, y: u32) -> bool {
        if (self.sample.size(), self.strides.across) != (2, 1) {
            return false;
        }
        let row = &self.from(columns.start, y)[..2 * columns.len() as usize];
        let Some(last) = row.last_chunk::<64>() else { return false };
        let [mut least, mut most]: [u16x16<S>; 2] =
            each!(i in [0, 1] => u8x32::load_array(s, self.extremes[i]).bitcast());
        let flip = self.flip() as u16;
        for chunks in [row.as_chunks().0, std::slice::from_ref(last)] {
            for chunk in chunks {
                let [a, b] = each!(at in [0, 32] => load::<S, u8x32<S>>(s, &chunk[at..]).bitcast::<u16x16<S>>() ^ flip);
                (least, most) = (least.min(a.min(b)), most.max(a.max(b)));
            }
        }
        self.extremes = [least.to_bytes().into(), most.to_bytes().into()];
        true
    }

    /// Copies `count` samples of a row side by side. The last one fills up a short row.
    #[inline(never)]
    fn gather<const SIZE: usize>(&mut self, x: Span, y: u32, count: usize) -> &[u8] {
        self.gathered.resize(SIZE * count, 0);
        for (index, to) in (0..).zip(self.gathered.chunks_exact_mut(SIZE)) {
            to.copy_from_slice(&self.bytes[SIZE * self.strides.index(x.start + (x.len() - 1).min(index), y)..][..SIZE]);
        }
        &self.gathered
    }

    /// For samples of `SIZE` bytes side by side, or else those that `LOADS` shuffles collect. The last vectors overlap
    /// those before, so that nothing past the row counts.
    #[inline(always)]
    fn unpack<S: Lanes, T: Forward, const SIZE: usize, const LOADS: usize>(
        &mut self,
        s: S,
        Wanted { columns, rows, skip }: Wanted,
        is_direct: bool,
        lines: &mut [Line<T>],
    ) {
        let (unit, step) = (2 * T::LANES, if SIZE == 0 { (self.steps()[0] as usize).min(8) } else { SIZE });
        let (count, flip, offset) =
            ((columns.len() as usize).max(unit), self.flip(), self.flip().wrapping_add_signed(self.offset));
        let shuffles = each!(i in [0, 1, 2, 3] => table(s, self.shuffles[i]));
        let [mut least, mut most] = each!(i in [0, 1] => u8x32::load_array(s, self.extremes[i]));
        // Notes the extremes of a vector of samples, and makes them unsigned.
        macro_rules! note {
            ($type:ty, $raw:expr, $flip:expr) => {{
                let unsigned = $raw.bitcast::<$type>() ^ $flip;
                least = least.bitcast::<$type>().min(unsigned).to_bytes();
                most = most.bitcast::<$type>().max(unsigned).to_bytes();
                unsigned
            }};
        }
        for (&y, line) in rows.iter().zip(lines) {
            let row = if is_direct { self.from(columns.start, y) } else { self.gather::<SIZE>(columns, y, count) };
            for (start, units) in [(0, count / unit), (count - unit, (count % unit).min(1))] {
                if units == 0 {
                    continue;
                }
                let [first, second] = sides_from(line, skip + start);
                let sides = first.chunks_exact_mut(T::LANES).zip(second.chunks_exact_mut(T::LANES));
                let from = &row[start * step..];
                // Samples side by side are cut once, and need no check in the loop.
                let whole = from[..units * unit * SIZE].chunks_exact(unit * SIZE.max(1));
                let parts = if SIZE == 0 { from[..units].chunks_exact(1) } else { whole };
                for (index, (part, (first, second))) in parts.zip(sides).enumerate() {
                    let from =
                        if SIZE == 0 { &from[index * unit * step..][..(unit - 8) * step + 16 * LOADS] } else { part };
                    let sides: [u8x32<S>; 2] = if SIZE == 4 {
                        let [a, b] =
                            each!(at in [0, 32] => note!(u32x8<S>, load::<S, u8x32<S>>(s, &from[at..]), flip) - offset);
                        let (a, b) = a.deinterleave(b);
                        [a.to_bytes(), b.to_bytes()]
                    } else if T::LANES == 16 {
                        let [a, b] = each!(at in [0, 16 * step] => {
                            let raw = sixteen::<S, SIZE, LOADS>(s, &from[at..], step, shuffles);
                            note!(u16x16<S>, raw, flip as u16) - offset as u16
                        });
                        let (a, b) = a.deinterleave(b);
                        [a.to_bytes(), b.to_bytes()]
                    } else {
                        let pairs: u32x8<S> =
                            note!(u16x16<S>, sixteen::<S, SIZE, LOADS>(s, from, step, shuffles), flip as u16).bitcast();
                        [((pairs & 0xFFFF) - offset).to_bytes(), ((pairs >> 16) - offset).to_bytes()]
                    };
                    store(T::from_integers(sides[0]), first);
                    store(T::from_integers(sides[1]), second);
                }
            }
        }
        self.extremes = [least.into(), most.into()];
    }
}

/// Samples of one or two bytes, in lanes of two.
#[inline(always)]
fn sixteen<S: Lanes, const SIZE: usize, const LOADS: usize>(
    s: S,
    from: &[u8],
    step: usize,
    shuffles: [u8x32<S>; 4],
) -> u8x32<S> {
    match SIZE {
        1 => {
            let (low, high) = load::<S, u8x16<S>>(s, from).widen();
            low.combine(high).to_bytes()
        }
        2 => load(s, from),
        _ => {
            let mut lanes = u8x32::splat(s, 0);
            for (i, &shuffle) in shuffles[..LOADS].iter().enumerate() {
                lanes |= s.pick(join(s, &from[16 * i..], &from[8 * step + 16 * i..]), shuffle);
            }
            lanes
        }
    }
}
