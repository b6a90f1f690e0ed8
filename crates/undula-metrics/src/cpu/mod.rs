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
mod quantise;
mod read;
mod ssim;
mod vectors;
mod vif;

use crate::define::area;
use crate::{Metric, Sums, Wanted};
pub use errors::error_map;
use planes::Planes;
pub use quantise::quantise;
use rayon::prelude::*;
use std::ops::Range;
use undula_format::{Result, stop};
use undula_simd::SimdLevel;

pub type Pair<'a> = crate::Pair<'a, &'a [u8]>;
type View<'a> = crate::View<'a, &'a [u8]>;

/// In rows.
const STRIPE: usize = 32;
/// Of the frames that are under way at once. The memory that is kept between calls holds their planes.
const MOST_PIXELS: f64 = 26e6;

/// With more than one thread, they are those of the current rayon pool.
pub fn measure(level: SimdLevel, threads: usize, wanted: &Wanted, pairs: &[Pair]) -> Vec<Result<Sums>> {
    let (cpu, mut results) = (Cpu { level, is_parallel: threads > 1 }, Vec::with_capacity(pairs.len()));
    while results.len() < pairs.len() {
        let mut pixels = 0.0;
        let fits = |pair: &&Pair| {
            let is_first = pixels == 0.0;
            pixels += area(pair.shape.size());
            is_first || pixels <= MOST_PIXELS
        };
        let group = pairs[results.len()..].iter().take_while(fits).collect();
        results.extend(cpu.map(group, &|pair| cpu.measure(wanted, pair)));
        if let Err(error) = stop::check() {
            return pairs.iter().map(|_| Err(error.clone())).collect();
        }
    }
    results
}

#[derive(Clone, Copy)]
struct Cpu {
    level: SimdLevel,
    is_parallel: bool,
}

/// What one metric adds up.
type Part = Box<dyn FnOnce(&mut Sums) + Send>;

fn part<T: Send + 'static>(value: T, place: fn(&mut Sums) -> &mut T) -> Part {
    Box::new(move |sums| *place(sums) = value)
}

impl Cpu {
    /// The metrics run side by side, since the small scales of one have too few stripes for all threads.
    fn measure(self, wanted: &Wanted, pair: &Pair) -> Result<Sums> {
        let (shape, mut sums) = (pair.shape, Sums::default());
        let luma = wanted.needs_luma().then(|| read::planes(self, pair, 0)).transpose()?;
        let each = |metric| -> Result<Part> {
            Ok(match (metric, &luma, pair.previous) {
                (Metric::Psnr, ..) => part(errors::sums(self, pair), |sums| &mut sums.errors),
                (Metric::Ciede2000, ..) => part(colour::sum(self, pair), |sums| &mut sums.colour),
                (Metric::Moments, Some(luma), _) => part(errors::moments(self, luma), |sums| &mut sums.moments),
                (Metric::Ssim, Some(luma), _) => part(ssim::one_scale(self, luma)?, |sums| &mut sums.ssim),
                (Metric::MsSsim, Some(luma), _) => part(ssim::five_scales(self, luma)?, |sums| &mut sums.ms_ssim),
                (Metric::PsnrHvs, Some(luma), _) => part(hvs::sums(self, pair, luma)?, |sums| &mut sums.hvs),
                (Metric::Vif, Some(luma), _) => {
                    part(vif::sums(self, luma, shape.depth.bits, wanted.vif_gain_limit)?, |sums| &mut sums.vif)
                }
                (Metric::Adm, Some(luma), _) => {
                    part(adm::sums(self, luma, wanted.adm_gain_limit)?, |sums| &mut sums.adm)
                }
                (Metric::Motion, Some(luma), Some(previous)) => {
                    part(motion::sum(self, luma, previous, shape), |sums| &mut sums.motion)
                }
                _ => Box::new(|_| ()),
            })
        };
        for part in self.map(Metric::ALL.into_iter().filter(|metric| wanted.has(*metric)).collect(), &each) {
            part?(&mut sums);
        }
        Ok(sums)
    }

    /// Once it is told to stop, it leaves items out.
    fn map<T: Send, R: Send>(self, items: Vec<T>, each: &(dyn Fn(T) -> R + Sync)) -> Vec<R> {
        let each = |item| stop::check().is_ok().then(|| each(item));
        match self.is_parallel {
            true => items.into_par_iter().map(each).collect::<Vec<_>>().into_iter().flatten().collect(),
            false => items.into_iter().map_while(each).collect(),
        }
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
