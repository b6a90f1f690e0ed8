//! The metrics on the CPU, in vectors of 256 bits at every level.
//!
//! Each stage is cut into stripes of a fixed height, whose sums are added in order. So no score depends on the threads.

#![allow(clippy::needless_range_loop, reason = "one index serves several arrays of vectors")]

/// Runs `$body` as a function of its own, with `$s` as the token of the level of a [`Cpu`].
macro_rules! simd {
    ($cpu:expr, $s:ident => $body:expr) => {
        undula_simd::with_token!($cpu.level, $s => undula_simd::vectorized!($s, $body))
    };
}

mod adm;
mod colour;
mod errors;
mod hvs;
mod motion;
mod planes;
mod read;
mod ssim;
mod vectors;
mod vif;

use crate::{Metric, Sums, Wanted};
pub use errors::error_map;
use planes::Planes;
use rayon::prelude::*;
use std::ops::Range;
use undula_format::Result;
use undula_simd::SimdLevel;

pub type Pair<'a> = crate::Pair<'a, &'a [u8]>;
type View<'a> = crate::View<'a, &'a [u8]>;

/// In rows.
const STRIPE: usize = 64;

/// With more than one thread, they are those of the current rayon pool.
pub fn measure(level: SimdLevel, threads: usize, wanted: &Wanted, pairs: &[Pair]) -> Vec<Result<Sums>> {
    let cpu = Cpu { level, is_parallel: threads > 1 };
    cpu.map(pairs.iter().collect(), &|pair| cpu.measure(wanted, pair))
}

#[derive(Clone, Copy)]
struct Cpu {
    level: SimdLevel,
    is_parallel: bool,
}

impl Cpu {
    fn measure(self, wanted: &Wanted, pair: &Pair) -> Result<Sums> {
        let mut sums = Sums::default();
        if wanted.has(Metric::Psnr) {
            errors::add(self, pair, &mut sums);
        }
        if wanted.has(Metric::Ciede2000) {
            sums.colour = colour::sum(self, pair);
        }
        if !wanted.needs_luma() {
            return Ok(sums);
        }
        let luma = read::planes(self, pair, 0)?;
        if wanted.has(Metric::Moments) {
            sums.moments = errors::moments(self, &luma);
        }
        if wanted.has(Metric::Ssim) {
            sums.ssim = ssim::one_scale(self, &luma)?;
        }
        if wanted.has(Metric::MsSsim) {
            sums.ms_ssim = ssim::five_scales(self, &luma)?;
        }
        if wanted.has(Metric::PsnrHvs) {
            for plane in 0..pair.shape.colours() {
                let chroma = (plane > 0).then(|| read::planes(self, pair, plane)).transpose()?;
                sums.hvs[plane] = hvs::sum(self, chroma.as_ref().unwrap_or(&luma), plane, pair.shape.depth.bits);
            }
        }
        if wanted.has(Metric::Vif) {
            sums.vif = vif::sums(self, &luma, pair.shape.depth.bits, wanted.vif_gain_limit)?;
        }
        if wanted.has(Metric::Adm) {
            sums.adm = adm::sums(self, &luma, wanted.adm_gain_limit)?;
        }
        if let Some(previous) = pair.previous.filter(|_| wanted.has(Metric::Motion)) {
            sums.motion = motion::sum(self, &luma, previous, pair.shape);
        }
        Ok(sums)
    }

    fn map<T: Send, R: Send>(self, items: Vec<T>, each: &(dyn Fn(T) -> R + Sync)) -> Vec<R> {
        if self.is_parallel { items.into_par_iter().map(each).collect() } else { items.into_iter().map(each).collect() }
    }

    /// Adds up the results of the stripes of so many rows.
    fn add<const N: usize>(self, rows: usize, each: &(dyn Fn(Range<usize>) -> [f64; N] + Sync)) -> [f64; N] {
        total(self.map(stripes(rows, STRIPE).collect(), each))
    }
}

fn stripes(rows: usize, each: usize) -> impl Iterator<Item = Range<usize>> {
    (0..rows).step_by(each).map(move |top| top..rows.min(top + each))
}

fn total<const N: usize>(parts: Vec<[f64; N]>) -> [f64; N] {
    std::array::from_fn(|at| parts.iter().fold(0.0, |sum, part| sum + part[at]))
}
