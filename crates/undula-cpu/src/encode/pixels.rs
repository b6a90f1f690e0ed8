//! From a raster to the lines that the wavelet reads: the level shift and the colour transform (T.800 Annex G).

use super::across::SAMPLE_LIMIT;
use super::channel::{Channel, Wanted, shuffles};
use super::filters::Forward;
use super::lines::{LEAD, Line, sides_from};
use super::piece::Piece;
use crate::coefficient::{Kind, Stop};
use undula_format::encode::{Raster, out_of_range};
use undula_format::{Depth, SampleType};
use undula_simd::{Lanes, bytes, each, join, load, store, table, vectorized};

/// Three 8-bit channels within pixels of three or four bytes. They need no check, and share their loads.
struct Packed {
    /// The channel that comes first in memory.
    first: usize,
    step: usize,
    shuffles: [[[u8; 16]; 2]; 3],
}

impl Packed {
    fn new(piece: &Piece, raster: &Raster, lane: usize) -> Option<Self> {
        let [_, _, _] = piece.inputs else { return None };
        let strides: &[_; 3] = raster.components.first_chunk()?;
        let first = (0..3).min_by_key(|&index| strides[index].offset)?;
        let (base, step) = (strides[first], strides[first].across);
        let is_packed = raster.sample == SampleType::U8
            && (3..=4).contains(&step)
            && piece.inputs.iter().all(|input| input.depth == Depth { bits: 8, signed: false })
            && strides.iter().all(|own| (own.across, own.down) == (step, base.down) && own.offset - base.offset < step);
        // Each half of a vector gets its even pixels first, then its odd ones.
        let place = |own: usize, at: usize| {
            (strides[own].offset - base.offset) as usize + (2 * at % (16 / lane) + at * lane / 8) * step as usize
        };
        let shuffles = |own: usize| shuffles(1, lane, |at| place(own, at));
        is_packed.then(|| Self { first, step: step as usize, shuffles: [0, 1, 2].map(shuffles) })
    }

    /// Makes `count` vectors of each side of the lines, from column `skip` on.
    #[inline(always)]
    fn read<S: Lanes, T: Forward>(&self, s: S, row: &[u8], lines: [&mut Line<T>; 3], skip: usize, count: usize) {
        let (quarter, loads) = (T::LANES / 2 * self.step.clamp(3, 4), T::LANES / 8);
        let shuffles = each!(c in [0, 1, 2] => each!(i in [0, 1] => table(s, self.shuffles[c][i])));
        let middle =
            T::from_integers(table(s, bytes!(|i| if (i as usize).is_multiple_of(size_of::<T>()) { 128 } else { 0 })));
        let [a, b, c] = lines;
        let mut sides = [sides_from(a, skip), sides_from(b, skip), sides_from(c, skip)];
        let length = count * T::LANES;
        sides.as_flattened_mut().iter_mut().for_each(|side| *side = &mut std::mem::take(side)[..length]);
        let (mut row, mut at) = (row, 0);
        // In this form, the conditions stand for all the checks of bounds.
        while let Some(from) = row.first_chunk::<128>()
            && at + T::LANES <= length
        {
            let [first, second] = each!(at in [0, quarter] => {
                let (low, high) = (&from[at..], &from[at + 2 * quarter..]);
                let parts = each!(i in [0, loads - 1] => join(s, &low[16 * i..], &high[16 * i..]));
                each!(c in [0, 1, 2] => {
                    let first = s.pick(parts[0], shuffles[c][0]);
                    if loads == 1 { first } else { first | s.pick(parts[1], shuffles[c][1]) }
                })
            });
            let channels = each!(c in [0, 1, 2] => s.zip::<8, _>(first[c], second[c]));
            for side in 0..2 {
                let [r, g, b] = each!(c in [0, 1, 2] => T::from_integers(channels[c][side]));
                let ycc = T::to_ycc::<S>(g - middle, r - g, b - g);
                for c in 0..3 {
                    store(ycc[c], &mut sides[c][side][at..at + T::LANES]);
                }
            }
            (row, at) = (&row[4 * quarter..], at + T::LANES);
        }
    }
}

/// Reads some columns of a piece: one component, or the three of a colour transform.
pub struct Reader<'a> {
    piece: &'a Piece<'a>,
    pub channels: Vec<Channel<'a>>,
    packed: Option<Packed>,
}

impl<'a> Reader<'a> {
    pub fn new<T>(piece: &'a Piece<'a>, (raster, bytes): (&Raster, &'a [u8])) -> Self {
        let channel = |input: &undula_format::plan::TileComponent| {
            Channel::new(raster, bytes, input.component, input.depth.level_shift() + piece.low_offset)
        };
        let channels = piece.inputs.iter().map(channel).collect();
        Self { piece, channels, packed: Packed::new(piece, raster, size_of::<T>()) }
    }

    /// The lines of each component start `stride` after those of the one before.
    pub fn read<S: Lanes, T: Forward>(&mut self, s: S, wanted: Wanted, lines: &mut [Line<T>], stride: usize) {
        let Wanted { columns, rows, skip } = wanted;
        let three = |first: usize| [first, first + stride, first + 2 * stride];
        let count = (columns.len() as usize).div_ceil(2 * T::LANES);
        if let Some(packed) = &self.packed {
            let (length, mut padded) = (2 * T::LANES * count * packed.step + 128, Vec::new());
            return vectorized!(s, {
                for (index, &y) in rows.iter().enumerate() {
                    // Whole vectors run on into the next row. At the end of the buffer they need a copy.
                    let mut row = self.channels[packed.first].from(columns.start, y);
                    if row.len() < length {
                        row.clone_into(&mut padded);
                        padded.resize(length, 0);
                        row = &padded;
                    }
                    packed.read(
                        s,
                        row,
                        lines.get_disjoint_mut(three(index)).expect("each component has lines"),
                        skip,
                        count,
                    );
                }
            });
        }
        for (index, channel) in self.channels.iter_mut().enumerate() {
            channel.read(s, wanted, &mut lines[index * stride..]);
        }
        if self.channels.len() == 1 {
            return;
        }
        vectorized!(s, {
            for index in 0..rows.len() {
                let mut lines = lines.get_disjoint_mut(three(index)).expect("each component has lines");
                for at in
                    (0..(skip + columns.len() as usize).div_ceil(2 * T::LANES)).map(|index| LEAD + index * T::LANES)
                {
                    for side in 0..2 {
                        let [r, g, b]: [T::Vector<S>; 3] = each!(c in [0, 1, 2] => load(s, &lines[c][side][at..]));
                        for (line, vector) in lines.iter_mut().zip(T::to_ycc::<S>(g, r - g, b - g)) {
                            store(vector, &mut line[side][at..]);
                        }
                    }
                }
            }
        })
    }

    /// Whether all that was read fits its depth, and the coefficients' type.
    pub fn check(&self) -> Result<(), Stop> {
        for (channel, input) in self.channels.iter().zip(self.piece.inputs) {
            let ([least, most], depth) = (channel.extremes(), input.depth);
            let offset = i64::from(depth.level_shift() + self.piece.low_offset);
            if least < depth.least().into() || most > depth.most().into() {
                return Err(out_of_range(if most > depth.most().into() { most } else { least }, depth).into());
            }
            if self.piece.kind == Kind::Narrow && (most - offset).max(offset - least) > SAMPLE_LIMIT.into() {
                return Err(Stop::Range);
            }
        }
        Ok(())
    }
}
