//! From samples to coded blocks.
//!
//! `batch` deals jobs out to threads, and `piece` cuts them into groups of tile-components. Each level of the wavelet
//! passes its LL band to the next through a ring of lines (`cascade`). It works on patches that share no state and fit
//! the caches (`patch`), so their blocks are still there when they are coded (`worker`). A patch reads eight rows at a
//! time (`input`), and lifts them `down` and `across`.

mod across;
mod batch;
mod cascade;
mod channel;
mod colour;
mod down;
mod filters;
mod fixed;
mod input;
mod kept;
mod lines;
mod packed;
mod patch;
mod piece;
mod pixels;
mod quantise;
mod range;
mod recode;
mod ring;
mod source;
mod stage;
#[cfg(test)]
mod tests;
mod worker;

pub use kept::{Analysis, CodeJob, analyse, code};
pub use range::{RangeJob, sample_range};
pub use recode::{RecodeJob, recode};
pub use source::{Lines, Pixels, RowReader, RowSource};

use crate::SimdLevel;
use piece::Target;
use undula_format::Plan;
use undula_format::encode::Finish;

/// One image of a batch.
#[derive(Clone, Copy)]
pub struct EncodeJob<'a> {
    pub plan: &'a Plan<'a>,
    pub pixels: Pixels<'a>,
    /// Whether to list the passes of classic blocks.
    pub measure: bool,
    /// Whether [`encode`] may use fixed point for the 9/7 wavelet where that costs under 0.02 dB. A coefficient near the
    /// edge of a step may then fall on the other side than with floats.
    pub allows_fixed_point: bool,
}

/// Transforms, quantises and codes every job. Threads are as for [`decode`](crate::decode), and change no byte.
pub fn encode(level: SimdLevel, threads: usize, jobs: &[EncodeJob], finish: Finish) {
    let plans: Vec<_> = jobs.iter().map(|job| job.plan).collect();
    crate::batch::count_blocks(plans.iter().copied());
    batch::code_jobs(level, threads, &plans, finish, &|task| {
        let _span = tracing::info_span!("colour, wavelet and block encoding").entered();
        let transform = |index: usize| {
            let target = Target::Blocks { first: task.first_block(index), measure: jobs[index].measure };
            piece::transform(&task.crew, task.threads, &jobs[index], target)
        };
        task.jobs.clone().map(transform).collect()
    });
}
