//! The way from samples to compacted code-blocks.
//!
//! Coefficients have 32 bits and lie in rows. A block coder quantises them as it loads them, leaves a block's bytes
//! anywhere in the scratch buffer, and says where in the block's [`Pieces`](records::Pieces).

pub mod records;

#[cfg(feature = "compiler")]
mod block;
