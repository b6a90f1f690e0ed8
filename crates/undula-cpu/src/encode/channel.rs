//! Reads the rows of one component of a raster, and notes the least and the most sample.

use super::filters::Forward;
use super::quantise::{CHUNK, Stores};
use fearless_simd::{prelude::*, *};
use undula_format::encode::{Raster, Strides};
use undula_format::{Error, ErrorKind, Rect, Result, SampleType, Span};
use undula_simd::{Lanes, each, join, load, table, vectorized};

/// How many rows ahead to prefetch.
const AHEAD: isize = 6;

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
        false => Err(Error::new(ErrorKind::Request, "the buffer is too short for the image's samples")),
    }
}

/// Byte shuffles that take samples `step` bytes apart from consecutive loads of 16, into lanes of `lane` bytes.
#[inline(always)]
pub fn shuffles<const LOADS: usize>(first: usize, step: usize, size: usize, lane: usize) -> [[u8; 16]; LOADS] {
    let mut shuffles = [[128; 16]; LOADS];
    for to in (0..16).filter(|to| to % lane < size) {
        let from = first + to / lane * step + to % lane;
        if let Some(shuffle) = shuffles.get_mut(from / 16) {
            shuffle[to] = from as u8 % 16;
        }
    }
    shuffles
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
        let shuffles = shuffles(0, strides.across.clamp(0, 8) as usize * sample.size(), sample.size(), 2);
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

    /// The bytes from a sample on, and how many lie between it and the one to prefetch.
    #[inline(always)]
    pub fn from(&self, x: u32, y: u32) -> (&'a [u8], isize) {
        let size = self.sample.size();
        (&self.bytes[self.strides.index(x, y) * size..], self.strides.down.wrapping_mul(AHEAD * size as isize))
    }

    /// Writes at least a chunk. Samples of four bytes need coefficients of four.
    #[inline(always)]
    pub fn read<S: Lanes, T: Forward>(&mut self, s: S, x: Span, y: u32, out: &mut [T]) {
        let (size, count, mut row) = (self.sample.size(), x.len() as usize, self.from(x.start, y));
        let mut step = self.strides.across.clamp(0, 16) as usize * size;
        let is_direct = step == size || size < 4 && (1..=8).contains(&step) && row.0.len() >= count * step + 64;
        let mut gathered = std::mem::take(&mut self.gathered);
        if count < CHUNK || !is_direct {
            match size {
                1 => self.gather::<1>(x, y, &mut gathered),
                2 => self.gather::<2>(x, y, &mut gathered),
                _ => self.gather::<4>(x, y, &mut gathered),
            }
            (row, step) = ((&gathered[..], 0), size);
        }
        let out = &mut out[..count.max(CHUNK)];
        match (size, step) {
            (4, _) => vectorized!(s, self.unpack_wide(s, row, out)),
            (1, 1) => vectorized!(s, self.unpack::<S, T, 1, 0>(s, row, 1, out)),
            (2, 2) => vectorized!(s, self.unpack::<S, T, 2, 0>(s, row, 2, out)),
            (_, ..=4) => vectorized!(s, self.unpack::<S, T, 0, 2>(s, row, step, out)),
            _ => vectorized!(s, self.unpack::<S, T, 0, 4>(s, row, step, out)),
        }
        self.gathered = gathered;
    }

    /// The last sample fills up a short row.
    fn gather<const SIZE: usize>(&self, x: Span, y: u32, to: &mut Vec<u8>) {
        to.resize(SIZE * CHUNK.max(x.len() as usize), 0);
        let samples = self.bytes.as_chunks::<SIZE>().0;
        for (index, to) in (0..).zip(to.as_chunks_mut().0) {
            *to = samples[self.strides.index(x.start + (x.len() - 1).min(index), y)];
        }
    }

    /// For samples of `SIZE` bytes side by side, or else those that `LOADS` shuffles collect. The last chunk overlaps
    /// the one before, so that nothing past the row counts.
    #[inline(always)]
    fn unpack<S: Lanes, T: Forward, const SIZE: usize, const LOADS: usize>(
        &mut self,
        s: S,
        (row, ahead): (&[u8], isize),
        step: usize,
        out: &mut [T],
    ) {
        let [mut least, mut most]: [u16x16<S>; 2] =
            each!(i in [0, 1] => u8x32::load_array(s, self.extremes[i]).bitcast());
        let (flip, shuffles) = (self.flip() as u16, each!(i in [0, 1, 2, 3] => table(s, self.shuffles[i])));
        let (offset, last) = (self.offset + flip as i32, out.len() - CHUNK);
        for chunk in 0..out.len().div_ceil(CHUNK) {
            let at = last.min(chunk * CHUNK);
            let from = &row[at * step..][..if LOADS == 0 { CHUNK * SIZE } else { 8 * step + 16 * LOADS }];
            for line in 0..LOADS.max(2) / 2 {
                s.prefetch(from.as_ptr().wrapping_offset(ahead).wrapping_add(64 * line));
            }
            let raw: u16x16<S> = match SIZE {
                1 => {
                    let (low, high) = load::<S, u8x16<S>>(s, from).widen();
                    low.combine(high)
                }
                2 => load::<S, u8x32<S>>(s, from).bitcast(),
                _ => {
                    let mut lanes = u8x32::splat(s, 0);
                    for (i, &shuffle) in shuffles[..LOADS].iter().enumerate() {
                        lanes |= s.pick(join(s, &from[16 * i..], &from[8 * step + 16 * i..]), shuffle);
                    }
                    lanes.bitcast()
                }
            };
            let unsigned = raw ^ flip;
            (least, most) = (least.min(unsigned), most.max(unsigned));
            let lanes = if T::LANES == CHUNK {
                [(unsigned - offset as u16).to_bytes(); 2]
            } else {
                let (low, high) = unsigned.widen();
                [(low - offset as u32).to_bytes(), (high - offset as u32).to_bytes()]
            };
            put(lanes, &mut out[at..]);
        }
        self.extremes = [least.to_bytes().into(), most.to_bytes().into()];
    }

    #[inline(always)]
    fn unpack_wide<S: Lanes, T: Forward>(&mut self, s: S, (row, ahead): (&[u8], isize), out: &mut [T]) {
        let [mut least, mut most]: [u32x8<S>; 2] =
            each!(i in [0, 1] => u8x32::load_array(s, self.extremes[i]).bitcast());
        for chunk in 0..out.len().div_ceil(CHUNK) {
            let at = (out.len() - CHUNK).min(chunk * CHUNK);
            s.prefetch(row.as_ptr().wrapping_offset(ahead).wrapping_add(4 * at));
            let lanes = each!(i in [0, 1] => {
                let raw: u32x8<S> = load::<S, u8x32<S>>(s, &row[4 * at + 32 * i..]).bitcast();
                (least, most) = (least.min(raw ^ self.flip()), most.max(raw ^ self.flip()));
                (raw - self.offset as u32).to_bytes()
            });
            put(lanes, &mut out[at..]);
        }
        self.extremes = [least.to_bytes().into(), most.to_bytes().into()];
    }
}

#[inline(always)]
fn put<S: Lanes, T: Forward>(lanes: [u8x32<S>; 2], out: &mut [T]) {
    let out = out.first_chunk_mut().expect("a chunk is left");
    <T as Stores<T>>::put::<S>(each!(i in [0, 1] => T::from_integers(lanes[i])), 1.0, out);
}
