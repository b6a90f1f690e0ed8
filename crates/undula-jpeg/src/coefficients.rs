//! All the coefficients of an image, in memory.

use crate::arithmetic::Arithmetic;
use crate::bits::{Bits, PADDING};
use crate::huffman::{Cursor, Progressive};
use crate::scan::Fault;
use crate::{Block, Interval, Jpeg, Scan, Stream};
use rayon::prelude::*;
use undula_format::{Result, limit, stop};
use undula_simd::{SimdLevel, vectorized, with_token};

/// The blocks of a component, row by row.
#[derive(Clone, Copy, Debug)]
pub struct Grid<'a> {
    pub blocks: &'a [Block],
    /// From one row to the next.
    pub across: usize,
}

pub(crate) struct GridMut<'a> {
    pub blocks: &'a mut [Block],
    pub across: usize,
}

/// For each component, its [`Frame::padded_blocks`](crate::Frame::padded_blocks), and how many make a row.
#[derive(Clone, Debug, PartialEq)]
pub struct Coefficients(Vec<(Vec<Block>, usize)>);

impl Coefficients {
    pub fn grids(&self) -> Vec<Grid<'_>> {
        self.0.iter().map(|(blocks, across)| Grid { blocks, across: *across }).collect()
    }
}

/// An entropy decoder that adds to blocks.
pub(crate) trait BlockDecoder {
    fn restart(&mut self, bits: &mut Bits);

    /// `component` counts within the scan.
    fn decode(&mut self, bits: &mut Bits, component: usize, block: &mut Block) -> Result<(), Fault>;

    /// After an MCU that ends at bit `at`.
    fn check(&self, interval: &Interval, at: usize, is_last: bool) -> Result<(), Fault>;
}

/// Adds a bit to the magnitude of a coefficient that is not 0.
#[inline(always)]
pub(crate) fn refine(coefficient: &mut i16, bit: bool, shift: u8) {
    *coefficient = coefficient.wrapping_add((coefficient.signum() * bit as i16) << shift);
}

/// Returns the first error, whatever the number of threads.
fn each<T: Send>(threads: usize, items: Vec<T>, work: impl Fn(T) -> Result<()> + Sync) -> Result<()> {
    if threads == 1 {
        return items.into_iter().try_for_each(work);
    }
    items.into_par_iter().map(&work).find_first(Result::is_err).unwrap_or(Ok(()))
}

impl Jpeg<'_> {
    /// Decodes every scan. With more than one thread, it works on the current `rayon` pool.
    pub fn coefficients(&self, level: SimdLevel, threads: usize) -> Result<Coefficients> {
        let allocate = |component| {
            let [across, down] = self.frame.padded_blocks(component).map(|count| count as usize);
            Ok((limit::zeroed(across * down)?, across))
        };
        let mut planes = (0..self.frame.components.len()).map(allocate).collect::<Result<Vec<_>>>()?;
        fn grid((blocks, across): &mut (Vec<Block>, usize)) -> GridMut<'_> {
            GridMut { blocks, across: *across }
        }

        // The order of DC scans does not matter, since each adds bits of its own. The rest is apart for each component.
        for scan in self.scans.iter().filter(|scan| scan.components.len() > 1) {
            let mut grids: Vec<_> = planes.iter_mut().map(|plane| Some(grid(plane))).collect();
            let grids = scan.components.iter().filter_map(|component| grids[component.index].take());
            self.decode_scan(level, threads, scan, &mut grids.collect::<Vec<_>>())?;
        }
        each(threads, planes.iter_mut().enumerate().collect(), |(index, plane)| {
            let mut scans =
                self.scans.iter().filter(|scan| matches!(&scan.components[..], [only] if only.index == index));
            scans.try_for_each(|scan| self.decode_scan(level, threads, scan, &mut [grid(plane)]))
        })?;
        Ok(Coefficients(planes))
    }

    /// If the image is one sequential Huffman scan, whose blocks need not be kept.
    pub fn stream(&self, level: SimdLevel, threads: usize) -> Result<Option<Stream<'_>>> {
        match &self.scans[..] {
            [scan] if self.coding == Default::default() => Stream::new(level, threads, scan).map(Some),
            _ => Ok(None),
        }
    }

    fn decode_scan(&self, level: SimdLevel, threads: usize, scan: &Scan, grids: &mut [GridMut]) -> Result<()> {
        stop::check()?;
        match (self.coding.arithmetic, self.coding.progressive) {
            (true, _) => add_scan(scan, Arithmetic::new(scan), grids),
            (_, true) => with_token!(level, s => vectorized!(s, add_scan(scan, Progressive::new(scan), grids))),
            _ => fill(&Stream::new(level, threads, scan)?, threads, grids),
        }
    }
}

/// Each thread takes some rows of MCUs.
fn fill(stream: &Stream, threads: usize, grids: &mut [GridMut]) -> Result<()> {
    let Scan { mcus: [across, down], components, .. } = stream.scan();
    let mut rows: Vec<Vec<GridMut>> = (0..*down).map(|_| Vec::new()).collect();
    for (GridMut { blocks, across }, component) in grids.iter_mut().zip(components) {
        for (row, blocks) in rows.iter_mut().zip(blocks.chunks_mut(*across * component.blocks[1] as usize)) {
            row.push(GridMut { blocks, across: *across });
        }
    }
    let share = rows.len().div_ceil(threads);
    each(threads, rows.chunks_mut(share).enumerate().collect(), |(index, rows)| {
        let mut cursor = Cursor::default();
        stream.seek(&mut cursor, (index * share) as u32 * across)?;
        rows.iter_mut().try_for_each(|grids| stop::check().and_then(|()| stream.read(&mut cursor, *across, grids)))
    })
}

#[inline(always)]
fn add_scan(scan: &Scan, mut decoder: impl BlockDecoder, grids: &mut [GridMut]) -> Result<()> {
    let data = scan.unstuff()?;
    let (mut mcu, mut column, mut row) = (0, 0, 0);
    for interval in &data.intervals {
        let mut bits = Bits::new(&data.bytes[..interval.bytes.end + PADDING], 8 * interval.bytes.start);
        decoder.restart(&mut bits);
        let end = scan.mcu_count().min(mcu + scan.interval);
        while mcu < end {
            if column == 0 {
                stop::check()?;
            }
            let fail = |fault, at: usize| scan.error(&data, fault, mcu, at / 8);
            for (index, (grid, component)) in grids.iter_mut().zip(&scan.components).enumerate() {
                let [width, height] = component.blocks.map(usize::from);
                for y in row * height..(row + 1) * height {
                    for block in &mut grid.blocks[y * grid.across + column * width..][..width] {
                        decoder.decode(&mut bits, index, block).map_err(|fault| fail(fault, bits.at))?;
                    }
                }
            }
            decoder.check(interval, bits.at, mcu + 1 == end).map_err(|fault| fail(fault, bits.at))?;
            mcu += 1;
            (column, row) = if column + 1 == scan.mcus[0] as usize { (0, row + 1) } else { (column + 1, row) };
        }
    }
    Ok(())
}
