//! From a raster to the rows that the wavelet reads: the level shift and the colour transform (T.800 Annex G).

use super::across::SAMPLE_LIMIT;
use super::channel::{Channel, Wanted};
use super::colour;
use super::down::{READ, TURN};
use super::fixed::FRACTION;
use super::packed::{Packed, Source};
use super::piece::Piece;
use crate::coefficient::{Kind, Stop, Values};
use crate::rows::Buffer;
use fearless_simd::prelude::*;
use undula_format::encode::{Raster, out_of_range};
use undula_format::plan::TileComponent;
use undula_simd::{Lanes, each, load, store, vectorized};

/// From a row to the next. It keeps them out of each other's sets in the cache.
pub const ROW: usize = READ + 32;
type Turns<T> = [[T; ROW]; 3 * 2 * TURN];

/// The memory of a [`Reader`]. Each kind has rows of its own, since an integer taken for a float may be slow to multiply.
#[derive(Default)]
pub struct Staging {
    rows: [Buffer; 3],
    copy: Buffer,
}

/// The rows of a turn.
pub enum Read<'a> {
    Values(Values<'a>),
    /// For [`Parted`](super::down::Parted).
    Parted(&'a [i16]),
    /// For [`OfBytes`](colour::OfBytes).
    Pixels(&'a [u32]),
}

/// Reads some columns of a piece: one component, or the three of a colour transform.
pub struct Reader<'a> {
    piece: &'a Piece<'a>,
    pub channels: Vec<Channel<'a>>,
    packed: Option<Packed>,
    /// Of the rows.
    kind: Kind,
    rows: &'a mut Buffer,
    copy: &'a mut Buffer,
}

impl<'a> Reader<'a> {
    /// Unless it `may_part` even and odd columns, it gives only [`Read::Values`].
    pub fn new(
        piece: &'a Piece,
        (raster, bytes): (&Raster, &'a [u8]),
        staging: &'a mut Staging,
        may_part: bool,
    ) -> Self {
        let channel = |input: &TileComponent| {
            Channel::new(raster, bytes, input.component, input.depth.level_shift() + piece.low_offset)
        };
        let channels = piece.inputs.iter().map(channel).collect();
        let packed = Packed::new(piece.inputs, raster).filter(|_| piece.kind != Kind::Wide && may_part);
        let kind = match packed {
            Some(_) if piece.kind == Kind::Float => Kind::Wide,
            Some(_) => Kind::Narrow,
            None if piece.inputs.len() == 1 && piece.bits() <= 16 => Kind::Narrow,
            None => piece.kind,
        };
        Self { piece, channels, packed, kind, rows: &mut staging.rows[kind as usize], copy: &mut staging.copy }
    }

    /// Fills the rows of a turn from `first` on.
    pub fn read<S: Lanes>(&mut self, s: S, wanted: Wanted, first: usize) {
        if let Some(packed) = &self.packed {
            let from = Source { channel: &self.channels[packed.first], wanted, first, copy: self.copy };
            return match self.kind {
                Kind::Narrow if self.piece.is_fixed() => packed.read_narrow::<S, true>(s, from, self.rows.array()),
                Kind::Narrow => packed.read_narrow::<S, false>(s, from, self.rows.array()),
                _ => packed.read_pixels(s, from, self.rows.array()),
            };
        }
        for (index, channel) in self.channels.iter_mut().enumerate() {
            let first = 2 * TURN * index + first;
            match self.kind {
                Kind::Narrow => {
                    channel.read::<S, i16>(s, wanted, &mut self.rows.array::<_, ROW, { 6 * TURN }>()[first..])
                }
                _ => channel.read::<S, i32>(s, wanted, &mut self.rows.array::<_, ROW, { 6 * TURN }>()[first..]),
            }
        }
        let (rows, width) = (first..first + wanted.rows.len(), wanted.skip + wanted.columns.len() as usize);
        let (shift, is_colour) = (self.piece.inputs[0].depth.level_shift() as f32, self.channels.len() == 3);
        /// Replaces each vector of the three components.
        macro_rules! in_place {
            ($type:ty, $vector:ident, |$rgb:pat_param| $results:expr) => {{
                let (turns, lanes): (&mut Turns<$type>, _) = (self.rows.array(), S::$vector::LEN);
                for row in rows.map(|row| row % (2 * TURN)) {
                    for at in (0..width.div_ceil(lanes).min(READ / lanes)).map(|index| index * lanes) {
                        let $rgb = each!(c in [0, 1, 2] => load::<S, S::$vector>(s, &turns[2 * TURN * c + row][at..]));
                        for (c, result) in $results.into_iter().enumerate() {
                            store(result.bitcast::<S::$vector>(), &mut turns[2 * TURN * c + row][at..]);
                        }
                    }
                }
            }};
        }
        let is_fixed = self.piece.is_fixed();
        if is_colour || is_fixed || self.kind == Kind::Float {
            vectorized!(
                s,
                match self.kind {
                    Kind::Narrow if !is_colour => in_place!(i16, i16s, |[grey, ..]| [grey << FRACTION]),
                    Kind::Narrow if is_fixed => in_place!(i16, i16s, |[r, g, b]| {
                        colour::in_fixed_point(s, g << FRACTION, (r - g) << (FRACTION + 1), (b - g) << (FRACTION + 1))
                    }),
                    Kind::Narrow => in_place!(i16, i16s, |[r, g, b]| colour::reversible(g, r - g, b - g)),
                    Kind::Wide => in_place!(i32, i32s, |[r, g, b]| colour::reversible(g, r - g, b - g)),
                    Kind::Float if is_colour => in_place!(i32, i32s, |[r, g, b]| {
                        colour::irreversible(s, each!(c in [0, 1, 2] => [g, r - g, b - g][c].to_float()), shift)
                    }),
                    Kind::Float => in_place!(i32, i32s, |[grey, ..]| [grey.to_float::<S::f32s>()]),
                }
            )
        }
    }

    #[inline(always)]
    pub fn rows(&self, component: usize) -> Read<'_> {
        let values = match self.kind {
            Kind::Wide if self.packed.is_some() => return Read::Pixels(self.rows.all()),
            Kind::Narrow if self.packed.is_some() => {
                return Read::Parted(&self.rows.all()[2 * TURN * ROW * component..]);
            }
            Kind::Narrow => Values::Narrow(self.rows.all()),
            Kind::Wide => Values::Wide(self.rows.all()),
            Kind::Float => Values::Float(self.rows.all()),
        };
        Read::Values(values.skip(2 * TURN * ROW * component))
    }

    /// Whether all that was read fits its depth, and the coefficients' type.
    pub fn check(&self) -> Result<(), Stop> {
        for (channel, input) in self.channels.iter().zip(self.piece.inputs).filter(|_| self.packed.is_none()) {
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
