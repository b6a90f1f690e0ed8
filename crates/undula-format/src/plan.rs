//! The flat description of a decode, which every executor runs: the blocks that a request needs, and where they lie.
//!
//! Every rectangle is in the absolute coordinates of its own grid, so an even coordinate is a low-pass place.
//! The tree of tiles, tile-components, resolutions, bands and blocks is stored as ranges into flat lists.

use crate::{Depth, Error, Orientation, Rect, Span, Warning, Wavelet};
use std::ops::Range;

/// The most bit-planes that a coefficient may have, so that it fits an `i32` in half steps.
pub const MOST_PLANES: u8 = 30;

#[derive(Clone, Debug, Default)]
pub struct Plan<'a> {
    /// In raster order. Together they cover the window of every component once.
    pub tiles: Vec<Tile>,
    pub tile_components: Vec<TileComponent>,
    pub resolutions: Vec<Resolution>,
    pub bands: Vec<Band>,
    pub blocks: Vec<Block>,
    /// Of the blocks that have more than one codeword segment.
    pub segments: Vec<Segment>,
    /// The whole file if it is in memory; else empty.
    pub data: &'a [u8],
    /// The bytes of the blocks that do not lie in one piece in `data`.
    pub gathered: Vec<u8>,
    /// For each gathered block, in rising order: its `start`, and the file offset of its first byte.
    pub(crate) origins: Vec<(usize, u64)>,
    /// What the tile-parts add to the warnings of the header.
    pub warnings: Vec<Warning>,
}

#[derive(Clone, Debug)]
pub struct Tile {
    /// Those that the request needs and that have samples in it, by rising component.
    pub components: Range<usize>,
    /// The first three are components 0 to 2, with equal windows and wavelets, and take the inverse RCT
    /// (5/3) or ICT (9/7). Some of them may feed no channel of the layout.
    pub colour_transform: bool,
}

#[derive(Clone, Debug)]
pub struct TileComponent {
    /// Its index in the codestream.
    pub component: usize,
    pub depth: Depth,
    pub wavelet: Wavelet,
    /// The samples to store, on the grid of the last resolution. It is never empty, and lies within that
    /// resolution's window and, if it feeds a channel, within the component's window in the layout.
    pub window: Rect,
    /// From the coarsest. There is at least one.
    pub resolutions: Range<usize>,
}

/// One step of the inverse wavelet, or for the coarsest resolution the LL band itself.
#[derive(Clone, Debug)]
pub struct Resolution {
    /// What to reconstruct, with symmetric extension at its edges as if it were the whole signal. Where that
    /// is not so, it has a margin that takes the error. Its LL part lies within the window of the resolution
    /// before. It may be empty, and its parts may be too.
    pub window: Rect,
    /// LL for the coarsest resolution; else HL, LH and HH.
    pub bands: Range<usize>,
}

#[derive(Clone, Debug)]
pub struct Band {
    pub orientation: Orientation,
    pub wavelet: Wavelet,
    /// The coefficients that the resolution reads.
    pub window: Rect,
    /// In raster order. They cover the window, and may reach past it.
    pub blocks: Range<usize>,
    /// How many of them make a row.
    pub blocks_across: usize,
    /// The magnitude bit-planes M<sub>b</sub> (equation E-2), plus `roi_shift`. Magnitudes are under `1 << planes`.
    pub planes: u8,
    /// The max-shift of a region of interest (Annex H), or 0.
    pub roi_shift: u8,
    /// The quantiser step for the 9/7 wavelet, in units of a sample (equation E-3); else 1.
    pub step: f32,
}

impl Band {
    /// The magnitude of a coefficient whose bits are known down to `plane`, at the middle of what is left open
    /// (E.1.1.2, E.1.2.2, H.1). For the 9/7 wavelet it is in half steps. `magnitude` has its bits in their places,
    /// which in a region of interest reach up to plane 91.
    #[inline]
    pub fn reconstruct(&self, mut magnitude: u128, mut plane: u32) -> u32 {
        if magnitude == 0 {
            return 0;
        }
        if magnitude >> self.roi_shift != 0 {
            magnitude >>= self.roi_shift;
            plane = plane.saturating_sub(self.roi_shift.into());
        }
        let half_steps = magnitude << 1 | 1 << plane;
        (if self.wavelet == Wavelet::Reversible { half_steps >> 1 } else { half_steps }) as u32
    }

    /// Whether `magnitude` belongs to the background of a region of interest, and has over [`MOST_PLANES`].
    #[inline]
    pub fn is_too_deep_background(&self, magnitude: u128) -> bool {
        (1 << MOST_PLANES..1 << self.roi_shift).contains(&magnitude)
    }
}

/// The block coder: T.800's MQ coder, or T.814's.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Coder {
    #[default]
    Classic,
    Ht,
}

/// The code-block style of T.800 Table A.19 and T.814 Table A.3.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Style(pub u8);

impl Style {
    pub const BYPASS: Self = Self(0x01);
    pub const RESET: Self = Self(0x02);
    pub const TERMINATE: Self = Self(0x04);
    pub const CAUSAL: Self = Self(0x08);
    pub const PREDICTABLE: Self = Self(0x10);
    pub const SEGMENTATION_SYMBOLS: Self = Self(0x20);
    pub const HT: Self = Self(0x40);
    pub const MIXED: Self = Self(0x80);

    #[inline]
    pub fn has(self, flag: Self) -> bool {
        self.0 & flag.0 != 0
    }

    /// Whether a classic block's pass, counted from 0, bypasses the MQ coder (D.6).
    #[inline]
    pub fn is_raw(self, pass: u32) -> bool {
        self.has(Self::BYPASS) && pass >= 10 && !pass.is_multiple_of(3)
    }
}

/// A code-block. One without passes is all zeros.
///
/// A classic block has up to `3 * plane + 1` passes. An HT block has the last HT set that arrived: a cleanup pass
/// of 2 to 65,534 bytes as its first segment, and perhaps SigProp, or SigProp and MagRef, for plane `plane - 1`
/// as its second, which is not empty. `plane` is under the band's `planes`, and under 62; less the band's
/// `roi_shift`, it is under [`MOST_PLANES`].
#[derive(Clone, Copy, Debug, Default)]
pub struct Block {
    /// Where its bytes start, in [`Plan::data`] followed by [`Plan::gathered`].
    pub start: usize,
    /// Of all its segments, which follow one another.
    pub length: u32,
    /// Its top left corner in the band.
    pub x: u32,
    pub y: u32,
    /// Indexes [`Plan::bands`].
    pub band: u32,
    /// With more than one segment, the first of them in [`Plan::segments`].
    pub first_segment: u32,
    /// From 1 to 1,024, with at most 4,096 samples in all.
    pub width: u16,
    pub height: u16,
    pub segment_count: u8,
    pub passes: u8,
    /// The bit-plane of its first pass, which is a cleanup pass. The lowest is 0.
    pub plane: u8,
    pub coder: Coder,
    pub style: Style,
}

impl Block {
    #[inline]
    pub fn rect(&self) -> Rect {
        let span = |start: u32, length: u16| Span { start, end: start + length as u32 };
        Rect { x: span(self.x, self.width), y: span(self.y, self.height) }
    }

    /// The bit-plane of its last pass.
    #[inline]
    pub fn last_plane(&self) -> u8 {
        self.plane - (self.passes + 1) / 3
    }
}

/// A run of passes that ends with its codeword (D.4).
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Segment {
    pub length: u32,
    pub passes: u8,
}

impl Plan<'_> {
    /// The buffer that holds a block's bytes, and where they start in it.
    #[inline]
    pub fn buffer(&self, block: &Block) -> (&[u8], usize) {
        block.start.checked_sub(self.data.len()).map_or((self.data, block.start), |start| (&self.gathered, start))
    }

    /// The bytes from a block's first to the end of their buffer, for readers that load ahead.
    #[inline]
    pub fn bytes_from(&self, block: &Block) -> &[u8] {
        let (buffer, start) = self.buffer(block);
        &buffer[start..]
    }

    #[inline]
    pub fn bytes(&self, block: &Block) -> &[u8] {
        &self.bytes_from(block)[..block.length as usize]
    }

    #[inline]
    pub fn segments(&self, block: &Block) -> impl Iterator<Item = Segment> + Clone {
        let several = if block.segment_count > 1 { block.segment_count as usize } else { 0 };
        let only = (block.segment_count == 1).then_some(Segment { length: block.length, passes: block.passes });
        only.into_iter().chain(self.segments[block.first_segment as usize..][..several].iter().copied())
    }

    #[inline]
    pub fn band(&self, block: &Block) -> &Band {
        &self.bands[block.band as usize]
    }

    /// The error for a block that breaks its coder's rules.
    #[cold]
    pub fn damaged_block(&self, block: &Block, cause: &str) -> Error {
        Error::damaged(self.file_offset(block), format_args!("a code-block {cause}"))
    }

    /// The error for a block whose coefficients pass [`MOST_PLANES`].
    #[cold]
    pub fn too_deep_block(&self, block: &Block) -> Error {
        too_deep(self.file_offset(block))
    }

    fn file_offset(&self, block: &Block) -> u64 {
        let gathered = self.origins.binary_search_by_key(&block.start, |origin| origin.0);
        gathered.map_or(block.start as u64, |index| self.origins[index].1)
    }
}

pub(crate) fn too_deep(offset: u64) -> Error {
    Error::unsupported(offset, format_args!("coefficients of more than {MOST_PLANES} bit-planes"))
}
