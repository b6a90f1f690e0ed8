//! The samples of one component in a row of MCUs, and their way to the size of the image.

use super::Sample;
use super::idct::Target;
use crate::{Frame, Grid};
use fearless_simd::prelude::*;
use std::ops::Range;
use undula_format::dct::Upsampling;
use undula_simd::{Lanes, load, store};

/// Before and after each row, so that whole vectors can be read and written at its ends.
pub const MARGIN: usize = 32;

/// Samples from the start of a cache line.
pub struct Aligned<T> {
    all: Vec<T>,
    start: usize,
}

impl<T: Sample> Aligned<T> {
    pub fn new(count: usize) -> Self {
        let all = vec![T::zeroed(); count + MARGIN];
        Self { start: all.as_ptr().align_offset(64) % MARGIN, all }
    }

    #[inline(always)]
    pub fn from(&self, at: usize) -> &[T] {
        &self.all[self.start + at..]
    }

    #[inline(always)]
    pub fn mut_from(&mut self, at: usize) -> &mut [T] {
        &mut self.all[self.start + at..]
    }
}

pub struct Plane<T> {
    pub component: usize,
    /// The last row of the MCUs above, then the rows of these.
    samples: Aligned<T>,
    stride: usize,
    /// The samples of a row that belong to the image.
    width: usize,
    last_row: u32,
    sampling: [u32; 2],
    /// What `sampling` would be at the size of the output.
    full: [u32; 2],
    upsampling: Upsampling,
    /// At the size of the output.
    line: Aligned<T>,
}

impl<T: Sample> Plane<T> {
    /// For some columns of MCUs, which are upsampled as if they were the whole image.
    pub fn new(frame: &Frame, component: usize, columns: Range<u32>, upsample: bool) -> Self {
        let (sampling, [width, height]) = (frame.components[component].sampling.map(u32::from), frame.size(component));
        let width = (width.min(8 * sampling[0] * columns.end) - 8 * sampling[0] * columns.start) as usize;
        let stride = (width + 1).next_multiple_of(MARGIN) + MARGIN;
        let (full, upsampling) = if upsample {
            (frame.largest_sampling(), frame.upsampling(component))
        } else {
            (sampling, Upsampling::Repeat)
        };
        let samples = Aligned::new((8 * sampling[1] as usize + 1) * stride + MARGIN);
        let line = Aligned::new(if full == sampling { 0 } else { stride * full[0].div_ceil(sampling[0]) as usize });
        Self { component, samples, stride, width, last_row: height - 1, sampling, full, upsampling, line }
    }

    /// The nearest row to row `y` of the output, and the other one that it is made of.
    #[inline(always)]
    pub fn sources(&self, y: u32) -> [u32; 2] {
        match self.upsampling {
            Upsampling::DoubleDown | Upsampling::DoubleBoth => {
                [y / 2, (y / 2 + 2 * (y % 2)).saturating_sub(1).min(self.last_row)]
            }
            _ if self.sampling[1] == self.full[1] => [y; 2],
            _ => [y * self.sampling[1] / self.full[1]; 2],
        }
    }

    /// Of an MCU.
    #[inline(always)]
    pub fn height(&self) -> u32 {
        8 * self.sampling[1]
    }

    /// Whether a row of MCUs has all that row `y` of the output needs, without the row kept from above.
    #[inline(always)]
    pub fn holds(&self, y: u32, mcu_row: u32) -> bool {
        self.sources(y).iter().all(|row| row.wrapping_sub(mcu_row * self.height()) < self.height())
    }

    pub fn keep_last_row(&mut self) {
        let last = self.height() as usize * self.stride;
        self.samples.mut_from(0).copy_within(last..last + self.stride, 0);
    }

    /// Transforms some columns of MCUs, counted from this plane's first. `grid` starts with them.
    #[inline(always)]
    pub fn fill<S: Lanes>(&mut self, s: S, frame: &Frame, grid: Grid, columns: Range<u32>) {
        let [start, end] = [columns.start, columns.end].map(|column| (column * self.sampling[0]) as usize);
        let (count, stride) = (end.min(self.width.div_ceil(8)) - start, self.stride);
        for (row, blocks) in grid.blocks.chunks(grid.across).take(self.sampling[1] as usize).enumerate() {
            let target = Target { samples: self.samples.mut_from((8 * row + 1) * stride + MARGIN + 8 * start), stride };
            let blocks = &blocks[..count.min(blocks.len())];
            T::inverse_dct(s, blocks, &frame.components[self.component].steps, frame.precision, target);
        }
    }

    /// Repeats the first and the last sample of each row.
    pub fn extend(&mut self) {
        if matches!(self.upsampling, Upsampling::DoubleAcross | Upsampling::DoubleBoth) {
            for row in 1..=self.height() as usize {
                let row = self.samples.mut_from(row * self.stride + MARGIN - 1);
                (row[0], row[self.width + 1]) = (row[1], row[self.width]);
            }
        }
    }

    /// Row `y` of the output, while the plane holds row `mcu_row` of MCUs. Vectors may be read past its end.
    #[inline(always)]
    pub fn line<S: Lanes>(&mut self, s: S, y: u32, mcu_row: u32) -> &[T] {
        let [near, far] =
            self.sources(y).map(|row| (row + 1 - mcu_row * self.height()) as usize * self.stride + MARGIN);
        if self.sampling == self.full {
            return self.samples.from(near);
        }
        let width = self.width.next_multiple_of(T::Vector::<S>::LEN);
        let (rows, line) = ([near, far].map(|at| &self.samples.from(at - 1)[..width + 2]), self.line.mut_from(0));
        match self.upsampling {
            Upsampling::DoubleAcross => double_across::<S, T, false>(s, rows, &mut line[..2 * width]),
            Upsampling::DoubleBoth => double_across::<S, T, true>(s, rows, &mut line[..2 * width]),
            Upsampling::DoubleDown => {
                let (rounding, shift) = Upsampling::DoubleDown.rounding();
                for at in (0..width).step_by(T::Vector::<S>::LEN) {
                    let sum = weigh::<S, T>(load(s, &rows[0][at + 1..]), load(s, &rows[1][at + 1..]));
                    store(T::divide(sum, rounding[y as usize % 2], shift), &mut line[at..]);
                }
            }
            Upsampling::Repeat => repeat(&rows[0][1..=self.width], [self.sampling[0], self.full[0]], line),
        }
        line
    }
}

#[inline(always)]
fn weigh<S: Simd, T: Sample>(near: T::Vector<S>, far: T::Vector<S>) -> T::Vector<S> {
    near * T::from(3) + far
}

/// `rows` start one sample early.
#[inline(always)]
fn double_across<S: Simd, T: Sample, const DOWN: bool>(s: S, rows: [&[T]; 2], line: &mut [T]) {
    let (lanes, upsampling) =
        (T::Vector::<S>::LEN, if DOWN { Upsampling::DoubleBoth } else { Upsampling::DoubleAcross });
    let ([even, odd], shift) = upsampling.rounding();
    for (index, line) in line.chunks_exact_mut(2 * lanes).enumerate() {
        let (near, far) = (&rows[0][index * lanes..][..lanes + 2], &rows[1][index * lanes..][..lanes + 2]);
        let mut columns = [T::Vector::<S>::splat(s, T::zeroed()); 3];
        for (at, column) in columns.iter_mut().enumerate() {
            *column = load(s, &near[at..]);
            if DOWN {
                *column = weigh::<S, T>(*column, load(s, &far[at..]));
            }
        }
        let left = T::divide(weigh::<S, T>(columns[1], columns[0]), even, shift);
        let (first, second) = left.interleave(T::divide(weigh::<S, T>(columns[1], columns[2]), odd, shift));
        store(first, line);
        store(second, &mut line[lanes..]);
    }
}

/// `line` gets `full` samples for each `own` of `row`.
#[inline(always)]
fn repeat<T: Copy>(row: &[T], [own, full]: [u32; 2], line: &mut [T]) {
    #[inline(always)]
    fn times<T: Copy, const COUNT: usize>(row: &[T], line: &mut [T]) {
        line.as_chunks_mut().0.iter_mut().zip(row).for_each(|(out, &sample)| *out = [sample; COUNT]);
    }
    match (full % own, full / own) {
        (0, 1) => times::<T, 1>(row, line),
        (0, 2) => times::<T, 2>(row, line),
        (0, 4) => times::<T, 4>(row, line),
        _ => {
            let sources = (0..).map_while(|at: u32| row.get((at * own / full) as usize));
            line.iter_mut().zip(sources).for_each(|(out, &sample)| *out = sample);
        }
    }
}
