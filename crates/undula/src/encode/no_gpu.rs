//! Stands in for the `gpu` module in a build for the CPU alone.

use super::executor::{Feed, Job, Kept};
use crate::Threads;
use crate::gpu::Gpu;
use undula_format::encode::Finish;
use undula_format::plan::Coder;
use undula_format::{Plan, Result};

pub enum Buffer {}

pub fn most_kept(gpu: &Gpu) -> u64 {
    match *gpu {}
}

pub fn encode(gpu: &Gpu, _: Threads, _: &[Job<Feed>], _: Finish) {
    match *gpu {}
}

pub fn analyse(gpu: &Gpu, _: Threads, _: &[Job<Feed>]) -> Vec<Result<Buffer>> {
    match *gpu {}
}

pub fn code(gpu: &Gpu, _: Threads, _: &[Job<&Kept>], _: Finish) {
    match *gpu {}
}

pub fn most_slabs(gpu: &Gpu, _: u64) -> usize {
    match *gpu {}
}

pub fn transform_slabs(gpu: &Gpu, _: &Plan, _: &[Kept]) -> Result<()> {
    match *gpu {}
}

pub fn recode(gpu: &Gpu, _: Threads, _: &[&Plan], _: Coder, _: Finish) {
    match *gpu {}
}

pub fn sample_range(gpu: &Gpu, _: Threads, _: impl Iterator) -> Vec<Result<[i64; 2]>> {
    match *gpu {}
}
