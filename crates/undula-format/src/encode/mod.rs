//! The way from samples to a file.
//!
//! An encode is described by a [`Plan`](crate::Plan) too: that of decoding whole tiles, without bytes. Each window
//! is a whole resolution or band, and the blocks cover their bands exactly. A block's `plane` and `passes` say where
//! its coding stops:
//!
//! | `passes` | what is coded |
//! | --- | --- |
//! | 0 | nothing |
//! | 1 | every bit from `plane` up, ending with that plane's cleanup pass |
//! | 2 | that, and the significance propagation pass of `plane - 1` |
//! | 3 | that, and its magnitude refinement pass |
//!
//! Its `coder` codes it, and of its `style` only `CAUSAL` counts. A 5/3 coefficient is coded as it is. A 9/7 one is
//! its sign and `floor(|x| / step)`, on the scale of `Band::step`. Either is under `1 << planes` for any samples.
//!
//! An executor turns a plan and a [`Raster`] into [`Coded`] blocks, and this module makes the file of those.

mod assembly;
mod blueprint;
mod coded;
mod codewords;
mod description;
mod fitting;
mod layers;
mod markers;
mod packet;
mod raster;
mod recode;
mod sample;
mod search;
mod sequence;
mod settings;
mod steps;
mod truncation;

pub use assembly::{Assembly, Piece};
pub use blueprint::Blueprint;
pub use coded::{Coded, CodedBlock, Finish, Pass};
pub use codewords::{CODEWORDS, codeword_index};
pub use description::{Description, Palette};
pub use fitting::Fitting;
pub use raster::{Raster, Strides, out_of_range};
pub use sample::{Estimate, Probe};
pub use settings::{Container, Layers, Loss, Settings, TileParts};
pub use steps::step_for_quality;
pub use truncation::Measure;
