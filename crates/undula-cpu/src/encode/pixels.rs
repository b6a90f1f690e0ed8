//! From a raster to the lines that the wavelet reads: the level shift and the colour transform (T.800 Annex G).

use super::channel::{Channel, shuffles};
use super::filters::Forward;
use super::passes::SAMPLE_LIMIT;
use super::piece::Piece;
use crate::coefficient::{Kind, Stop};
use undula_format::encode::{Raster, out_of_range};
use undula_format::{Depth, SampleType, Span};
use undula_simd::{Lanes, each, join, load, store, table, vectorized};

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
        let shuffles = |own: usize| shuffles((strides[own].offset - base.offset) as usize, step as usize, 1, lane);
        is_packed.then(|| Self { first, step: step as usize, shuffles: [0, 1, 2].map(shuffles) })
    }

    #[inline(always)]
    fn read<S: Lanes, T: Forward>(&self, s: S, (row, ahead): (&[u8], isize), out: [&mut [T]; 3]) {
        let (half, loads) = (T::LANES / 2 * self.step, T::LANES / 8);
        let shuffles = each!(c in [0, 1, 2] => each!(i in [0, 1] => table(s, self.shuffles[c][i])));
        let middle =
            T::from_integers(table(s, undula_simd::bytes!(|i| if i as usize % size_of::<T>() == 0 { 128 } else { 0 })));
        let [luma, blue, red] = out.map(|line| line.chunks_exact_mut(T::LANES));
        for (index, ((luma, blue), red)) in luma.zip(blue).zip(red).enumerate() {
            let from = &row[2 * half * index..][..64];
            s.prefetch(from.as_ptr().wrapping_offset(ahead));
            let parts = each!(i in [0, loads - 1] => join(s, &from[16 * i..], &from[half.min(32) + 16 * i..]));
            let [r, g, b] = each!(c in [0, 1, 2] => {
                let first = s.pick(parts[0], shuffles[c][0]);
                T::from_integers(if loads == 1 { first } else { first | s.pick(parts[1], shuffles[c][1]) })
            });
            let ycc = T::to_ycc::<S>(g - middle, r - g, b - g);
            store(ycc[0], luma);
            store(ycc[1], blue);
            store(ycc[2], red);
        }
    }
}

/// Reads some columns of a piece: one component, or the three of a colour transform.
pub struct Reader<'a> {
    piece: &'a Piece<'a>,
    columns: Span,
    channels: Vec<Channel<'a>>,
    packed: Option<Packed>,
}

impl<'a> Reader<'a> {
    pub fn new<T>(piece: &'a Piece<'a>, (raster, bytes): (&Raster, &'a [u8]), columns: Span) -> Self {
        let channel = |input: &undula_format::plan::TileComponent| {
            Channel::new(raster, bytes, input.component, input.depth.level_shift() + piece.low_offset)
        };
        let channels = piece.inputs.iter().map(channel).collect();
        Self { piece, columns, channels, packed: Packed::new(piece, raster, size_of::<T>()) }
    }

    /// Fills a line for each component, `pitch` apart. Each has room to round its width up to a chunk.
    #[inline(always)]
    pub fn read<S: Lanes, T: Forward>(&mut self, s: S, y: u32, out: &mut [T], pitch: usize) {
        if let [channel] = &mut self.channels[..] {
            return channel.read(s, self.columns, y, out);
        }
        let count = (self.columns.len() as usize).next_multiple_of(T::LANES);
        if let Some(packed) = &self.packed
            && let row = self.channels[packed.first].from(self.columns.start, y)
            && row.0.len() >= count * packed.step + 64
        {
            return vectorized!(s, packed.read(s, row, three_lines(out, pitch, count)));
        }
        for (index, channel) in self.channels.iter_mut().enumerate() {
            channel.read(s, self.columns, y, &mut out[index * pitch..]);
        }
        vectorized!(s, {
            let [red, green, blue] = three_lines(out, pitch, count).map(|line| line.chunks_exact_mut(T::LANES));
            for ((red, green), blue) in red.zip(green).zip(blue) {
                let [r, g, b]: [T::Vector<S>; 3] = [load(s, red), load(s, green), load(s, blue)];
                let ycc = T::to_ycc::<S>(g, r - g, b - g);
                store(ycc[0], red);
                store(ycc[1], green);
                store(ycc[2], blue);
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

#[inline(always)]
fn three_lines<T>(lines: &mut [T], pitch: usize, count: usize) -> [&mut [T]; 3] {
    let (first, rest) = lines.split_at_mut(pitch);
    let (second, third) = rest.split_at_mut(pitch);
    [&mut first[..count], &mut second[..count], &mut third[..count]]
}
