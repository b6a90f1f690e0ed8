//! Reads the rows of one component of a raster, and notes the least and the most sample.

use super::pixels::ROW;
use bytemuck::{Pod, cast, cast_slice_mut};
use fearless_simd::{prelude::*, *};
use undula_format::encode::{Raster, Strides};
use undula_format::{Error, Rect, Result, SampleType, Span};
use undula_simd::{Lanes, each, join_blocks, load, ones, store, vectorized};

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

/// Some columns of some rows, and where they go.
#[derive(Clone, Copy)]
pub struct Wanted<'a> {
    pub columns: Span,
    pub rows: &'a [u32],
    /// The first column of a row to fill, which is under 64.
    pub skip: usize,
}

pub struct Channel<'a> {
    bytes: &'a [u8],
    sample: SampleType,
    strides: Strides,
    /// What to subtract from each sample.
    offset: i32,
    /// The least and the most sample of each lane, made unsigned. A vector may leave some lanes out.
    extremes: [[u8; 64]; 2],
    gathered: Vec<u8>,
}

impl<'a> Channel<'a> {
    pub fn new(raster: &Raster, bytes: &'a [u8], component: usize, offset: i32) -> Self {
        let (sample, strides) = (raster.sample, raster.components[component]);
        Self { bytes, sample, strides, offset, extremes: [[255; 64], [0; 64]], gathered: Vec::new() }
    }

    /// What makes a sample unsigned, if it is added or its bit is flipped.
    fn flip(&self) -> u32 {
        (self.sample.is_signed() as u32) << (8 * self.sample.size() - 1)
    }

    /// Of all that were read. Before the first, the least is above the most.
    pub fn extremes(&self) -> [i64; 2] {
        let [least, most] = self.extremes;
        let extremes = match self.sample.size() {
            4 => [cast::<_, [u32; 16]>(least).into_iter().min(), cast::<_, [u32; 16]>(most).into_iter().max()],
            _ => [cast::<_, [u16; 32]>(least).into_iter().min(), cast::<_, [u16; 32]>(most).into_iter().max()]
                .map(|value| value.map(u32::from)),
        };
        extremes.map(|value| value.unwrap_or_default() as i64 - self.flip() as i64)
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

    /// Writes whole vectors, of integers of two or four bytes.
    pub fn read<S: Lanes, I: Pod>(&mut self, s: S, wanted: Wanted, rows: &mut [[I; ROW]]) {
        let (size, step) = (self.sample.size(), self.steps()[0] as usize);
        let step = if step == size || size < 4 && (1..=8).contains(&step) { step } else { size };
        match (size, step) {
            (2, 2) => vectorized!(s, self.unpack::<S, I, 2, 0>(s, wanted, 2, rows)),
            (4, _) => vectorized!(s, self.unpack::<S, I, 4, 0>(s, wanted, 4, rows)),
            (_, ..=2) => vectorized!(s, self.unpack::<S, I, 0, 1>(s, wanted, step, rows)),
            _ => vectorized!(s, self.unpack::<S, I, 0, 4>(s, wanted, step, rows)),
        }
    }

    /// Notes the extremes of some columns of a row, if those are samples of two bytes side by side that fill a line of
    /// the cache.
    #[inline(always)]
    pub fn survey<S: Lanes>(&mut self, s: S, columns: Span, y: u32) -> bool {
        if (self.sample.size(), self.strides.across) != (2, 1) {
            return false;
        }
        let row = &self.from(columns.start, y)[..2 * columns.len() as usize];
        let Some(last) = row.last_chunk::<64>() else { return false };
        let [mut least, mut most]: [u16x32<S>; 2] =
            each!(i in [0, 1] => u8x64::load_array(s, self.extremes[i]).bitcast());
        let flip = self.flip() as u16;
        for chunks in [row.as_chunks().0, std::slice::from_ref(last)] {
            for chunk in chunks {
                s.prefetch(chunk.as_ptr().wrapping_add(2048));
                let unsigned = u8x64::load_array_ref(s, chunk).bitcast::<u16x32<S>>() ^ flip;
                (least, most) = (least.min(unsigned), most.max(unsigned));
            }
        }
        self.extremes = [least.to_bytes().into(), most.to_bytes().into()];
        true
    }

    /// Copies the samples of a row, `step` bytes apart, with room to read on.
    #[inline(never)]
    fn gather(&mut self, columns: Span, y: u32, step: usize) -> &[u8] {
        let (size, count) = (self.sample.size(), columns.len() as usize);
        self.gathered.resize(8 * ROW + 64, 0);
        if self.steps()[0] as usize == step {
            let own = &self.from(columns.start, y)[..(count - 1) * step + size];
            self.gathered[..own.len()].copy_from_slice(own);
        } else {
            each!(own_size in [1, 2, 4] => if own_size == size {
                for (x, to) in columns.range().zip(self.gathered.chunks_exact_mut(own_size)) {
                    to.copy_from_slice(&self.bytes[own_size * self.strides.index(x, y)..][..own_size]);
                }
            });
        }
        &self.gathered
    }

    /// For samples of `SIZE` bytes side by side, or else those that `LOADS` shuffles collect.
    #[inline(always)]
    fn unpack<S: Lanes, I: Pod, const SIZE: usize, const LOADS: usize>(
        &mut self,
        s: S,
        Wanted { columns, rows, skip }: Wanted,
        step: usize,
        to: &mut [[I; ROW]],
    ) {
        let (lanes, size, count) = (S::u16s::LEN, self.sample.size(), columns.len() as usize);
        let (flip, offset, step) = (self.flip(), self.flip().wrapping_add_signed(self.offset), step.min(8));
        let places = u8x16::from_fn(s, |at| if at % 2 < size { (at / 2 * step + at % 2) as u8 } else { 255 });
        let shuffles = each!(i in [0, 16, 32, 48] => S::u8s::block_splat((places - i as u8) | ones((places - i as u8).simd_ge(16))));
        let [mut least, mut most]: [S::u8s; 2] = each!(i in [0, 1] => load(s, &self.extremes[i]));
        // The lanes of the last vector that lie past the row must not count.
        let (whole, reach) = ((count - 1) / lanes, (lanes - 8) * step + if SIZE == 0 { 16 * LOADS } else { 8 * SIZE });
        let past = ones(S::u16s::from_fn(s, |lane| lane as u16).simd_ge((count - whole * lanes) as u16));
        let (wide_past, is_direct) = (past.cast_signed().widen(), self.steps()[0] as usize == step);
        /// Notes the extremes of a vector of samples, and makes them unsigned.
        macro_rules! note {
            ($type:ty, $raw:expr, $flip:expr, $past:expr) => {{
                let (unsigned, past) = ($raw.bitcast::<$type>() ^ $flip, $past.bitcast::<$type>());
                least = least.bitcast::<$type>().min(unsigned | past).to_bytes();
                most = most.bitcast::<$type>().max(unsigned & !past).to_bytes();
                unsigned
            }};
        }
        macro_rules! unpack {
            ($from:expr, $to:expr, $is_last:literal) => {{
                let (from, to): (&[u8], &mut [I]) = ($from, $to);
                let keep = if $is_last { -1 } else { 0 };
                let wide: [S::u32s; 2] = if SIZE == 4 {
                    each!(i in [0, 1] => {
                        let raw = load::<S, S::u8s>(s, &from[2 * lanes * i..]);
                        note!(S::u32s, raw, flip, [wide_past.0, wide_past.1][i] & keep) - offset
                    })
                } else {
                    let mut raw = if SIZE == 2 { load(s, from) } else { S::u8s::splat(s, 0) };
                    for i in 0..LOADS {
                        let blocks = each!(block in [0, 8, 16, 24] => &from[block % lanes * step + 16 * i..]);
                        raw |= s.pick(join_blocks(s, blocks), shuffles[i]);
                    }
                    let unsigned = note!(S::u16s, raw, flip as u16, past & keep as u16);
                    if size_of::<I>() == 2 {
                        store(unsigned - offset as u16, cast_slice_mut(to));
                    }
                    [unsigned.widen().0 - offset, unsigned.widen().1 - offset]
                };
                if size_of::<I>() == 4 {
                    each!(i in [0, 1] => store(wide[i], cast_slice_mut(&mut to[lanes / 2 * i..])));
                } else if SIZE == 4 {
                    store(wide[0].narrow(wide[1]), cast_slice_mut(to));
                }
            }};
        }
        for (&y, to) in rows.iter().zip(to) {
            let own = self.from(columns.start, y);
            let row = if is_direct && own.len() >= whole * lanes * step + reach {
                own
            } else {
                self.gather(columns, y, step)
            };
            let (to, last) = to[skip..].split_at_mut(whole * lanes);
            if SIZE == 0 {
                for (index, to) in to.chunks_exact_mut(lanes).enumerate() {
                    unpack!(&row[index * lanes * step..][..reach], to, false);
                }
            } else {
                for (from, to) in row.chunks_exact(lanes * SIZE.max(1)).zip(to.chunks_exact_mut(lanes)) {
                    unpack!(from, to, false);
                }
            }
            unpack!(&row[whole * lanes * step..][..reach], last, true);
        }
        store(least, &mut self.extremes[0]);
        store(most, &mut self.extremes[1]);
    }
}
