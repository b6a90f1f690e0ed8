//! The transform along Z that joins up to 16 slices into a slab, as docs/jpvol.md specifies it.
//!
//! It works in place on the wavelet coefficients of the slices, which it turns into as many *planes*. Every executor
//! follows [`Lift::all`].

use crate::plan::Band;
use crate::{Error, ErrorKind, Plan, Result, Wavelet};
use std::ops::Range;

/// Of every slab but the last.
pub const SLICES: usize = 16;
/// The transform gains up to 2.75 on integers and 4 on floats, on top of the wavelet's own gain.
pub const GUARD_BITS: u8 = 4;
/// With the guard bits, the RCT and the HH band, deeper samples would need more than 30 bit-planes.
pub const MOST_BITS: u8 = 24;
/// The most coefficients of a [`Run`].
pub const RUN: usize = 1024;
const LEVELS: usize = 3;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Direction {
    /// From and to the coefficients that an encoder keeps, which are floats for the 9/7 wavelet.
    Forward,
    /// From the values that block decoding gives to those of [`outline`].
    Inverse,
}

/// One lifting step of the 5/3 wavelet, on one plane.
#[derive(Clone, Copy, Debug)]
pub struct Lift {
    pub plane: usize,
    /// How far its neighbours are. A slab with no more planes than this skips the step.
    pub reach: usize,
}

impl Lift {
    pub fn all(direction: Direction) -> Vec<Self> {
        let level = |reach: usize| {
            let planes = (reach..SLICES).step_by(2 * reach).chain((0..SLICES).step_by(2 * reach));
            planes.map(move |plane| Self { plane, reach })
        };
        let forward = (0..LEVELS).flat_map(|done| level(1 << done));
        if direction == Direction::Forward { forward.collect() } else { forward.rev().collect() }
    }

    pub fn is_high(self) -> bool {
        self.plane / self.reach % 2 == 1
    }

    /// Mirrored at the first plane.
    pub fn before(self) -> usize {
        self.plane.abs_diff(self.reach)
    }

    /// Where the slab has no such plane, [`Self::before`] stands for it.
    pub fn after(self) -> usize {
        self.plane + self.reach
    }

    /// On floats, the step makes `own * x + others * (before + after)`. Low-pass planes are scaled by 4/3 and
    /// high-pass ones by 3/4, so that an error weighs about the same in each, and all can share their quantiser steps.
    pub fn weights(self, direction: Direction) -> [f32; 2] {
        let (scale, others) = if self.is_high() { (0.75, -0.5) } else { (4.0 / 3.0, 1.0 / 3.0) };
        if direction == Direction::Forward { [scale, scale * others] } else { [1.0 / scale, -others] }
    }
}

/// Coefficients of one band, at the same place in every plane.
#[derive(Clone, Debug)]
pub struct Run {
    pub range: Range<usize>,
    /// For the 9/7 wavelet: what the inverse multiplies its results by, before it makes them integers.
    pub gain: Option<f32>,
}

/// Fills 29 bits, so that the integers are as exact as the floats were.
fn gain(band: &Band) -> Option<f32> {
    (band.wavelet == Wavelet::Irreversible).then(|| (28.0 - f32::from(band.planes)).exp2())
}

/// They follow each other, and cover the coefficients of a plan.
pub fn runs(plan: &Plan) -> Vec<Run> {
    let starts = plan.band_starts();
    let of_band = |(band, ends): (&Band, &[usize])| {
        let (gain, end) = (gain(band), ends[1]);
        (ends[0]..end).step_by(RUN).map(move |start| Run { range: start..end.min(start + RUN), gain })
    };
    plan.bands.iter().zip(starts.windows(2)).flat_map(of_band).collect()
}

/// What turns the results of the inverse into slices. The planes must be coded alike.
pub fn outline(planes: &[&Plan]) -> Result<Plan<'static>> {
    let band = |band: &Band| (band.orientation, band.window, band.wavelet, band.planes, band.step);
    let tile = |tile: &crate::plan::Tile| (tile.components.clone(), tile.colour_transform);
    let is_alike = |pair: &[&Plan]| {
        pair[0].bands.iter().map(band).eq(pair[1].bands.iter().map(band))
            && pair[0].tiles.iter().map(tile).eq(pair[1].tiles.iter().map(tile))
    };
    if !(1..=SLICES).contains(&planes.len()) || !planes.windows(2).all(is_alike) {
        return Err(Error::new(ErrorKind::Damaged, "damaged: its planes are not coded alike"));
    }
    let mut outline = planes[0].outline();
    outline.bands.iter_mut().for_each(|band| band.step /= gain(band).unwrap_or(1.0));
    Ok(outline)
}
