//! Packets (T.800 B.9 to B.12, T.814 Annex B): from the bodies of a tile to the bytes and passes of its blocks.

mod assemble;
mod bits;
mod contribution;
mod grid;
mod precinct;
mod progression;
mod sole;
mod stream;
mod tag_tree;

pub use bits::before_ff;
pub use grid::Grid;
pub use progression::for_each_packet;
pub use stream::{End, NO_EOC, Packets, TilePackets};
pub use tag_tree::{Path, TagTree};
