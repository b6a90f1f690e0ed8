//! Encodes batches: from samples to compacted code-blocks, which are downloaded once.
//!
//! Each job is an *order*. Its *parts* are itself, or selections of its blocks if it is large. A part's *work* has the
//! records of its levels and blocks, and serves all neighbouring jobs of one shape. Parts are grouped into *chunks*, for
//! which each kernel is launched once.

mod bound;
mod chunk;
mod classic;
mod collect;
mod ht;
mod jpeg;

mod levels;
mod merge;
mod part;
mod reads;
mod recode;
mod round;
mod schedule;
mod survey;
mod work;

pub use jpeg::{JpegBlocks, JpegJob};

use crate::{Buffer, Gpu, lock};
use collect::Collector;
use part::{Goal, Order};
use std::sync::Mutex;
use undula_format::encode::{Finish, Raster};
use undula_format::plan::Coder;
use undula_format::{Plan, Rect, Result};

/// The buffer of a [`Raster`]. On the device it starts at a multiple of the sample's size, and slices of one buffer
/// are the quickest.
#[derive(Clone, Copy)]
pub enum Pixels<'a> {
    Host(&'a [u8]),
    Device(&'a Buffer),
}

#[derive(Clone, Copy)]
pub struct EncodeJob<'a> {
    pub plan: &'a Plan<'a>,
    pub raster: &'a Raster,
    pub pixels: Pixels<'a>,
    /// Whether the passes of classic blocks are wanted.
    pub measure: bool,
}

#[derive(Clone, Copy)]
pub struct CodeJob<'a> {
    /// It has the bands that were analysed, with any steps, and any blocks inside them.
    pub plan: &'a Plan<'a>,
    /// From [`Gpu::analyse`].
    pub coefficients: &'a Buffer,
    pub measure: bool,
}

#[derive(Clone, Copy)]
pub struct RecodeJob<'a> {
    /// Of a whole file.
    pub plan: &'a Plan<'a>,
    pub coder: Coder,
}

#[derive(Clone, Copy)]
pub struct RangeJob<'a> {
    pub raster: &'a Raster,
    pub pixels: Pixels<'a>,
    /// One for each component. An empty one is skipped.
    pub windows: &'a [Rect],
}

impl Gpu {
    /// From samples to coded blocks. Neighbouring jobs that share a plan cost the host the least.
    pub fn encode(&self, jobs: &[EncodeJob], threads: usize, finish: Finish) {
        let order = |job: &_| Order::of_samples(job, None, Goal::Blocks { measure: job.measure });
        self.collect(&jobs.iter().map(order).collect::<Vec<_>>(), threads, finish);
    }

    /// From samples to coefficients before quantisation, laid out as [`Plan::band_starts`] says: `f32` for the 9/7
    /// wavelet and `i32` for the 5/3. The results of a batch share an allocation.
    pub fn analyse(&self, jobs: &[EncodeJob], threads: usize) -> Vec<Result<Buffer>> {
        self.keep(jobs.iter().map(|job| Order::of_samples(job, None, Goal::Coefficients)).collect(), threads)
    }

    fn keep(&self, orders: Vec<Order>, threads: usize) -> Vec<Result<Buffer>> {
        let outputs = self.allocate_all(orders.iter().map(|order| part::coefficient_bytes(order.plan)));
        let order =
            |(index, (order, output))| Some((index, Order { kept: Some(Result::as_ref(output).ok()?), ..order }));
        let (indices, orders): (Vec<usize>, Vec<_>) =
            orders.into_iter().zip(&outputs).enumerate().filter_map(order).unzip();
        let results = Mutex::new(outputs.clone());
        round::run(self, &orders, threads, &|job, selection, harvest| {
            if let Err(error) = harvest.and_then(|harvest| harvest.check(self, &orders[job], selection)) {
                lock(&results)[indices[job]] = Err(error);
            }
        });
        std::mem::take(&mut lock(&results))
    }

    /// From the results of [`Self::analyse`] to coded blocks.
    pub fn code(&self, jobs: &[CodeJob], threads: usize, finish: Finish) {
        let orders = jobs.iter().map(|&CodeJob { plan, coefficients, measure }| Order {
            plan,
            samples: None,
            jpeg: None,
            kept: Some(coefficients),
            goal: Goal::Blocks { measure },
        });
        self.collect(&orders.collect::<Vec<_>>(), threads, finish);
    }

    /// Decodes each block, and codes it again so that it decodes as before.
    pub fn recode(&self, jobs: &[RecodeJob], threads: usize, finish: Finish) {
        let orders = jobs.iter().map(|job| Order {
            plan: job.plan,
            samples: None,
            jpeg: None,
            kept: None,
            goal: Goal::Recoded(job.coder),
        });
        self.collect(&orders.collect::<Vec<_>>(), threads, finish);
    }

    fn collect(&self, orders: &[Order], threads: usize, finish: Finish) {
        let collector = Collector::new(self, orders, finish);
        round::run(self, orders, threads, &|job, selection, harvest| collector.take(job, selection, harvest));
    }
}
