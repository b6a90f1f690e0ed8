//! The host memory that results are downloaded to, from a pool: pinning takes longer than encoding a photo.

use crate::launcher::Landing;
use crate::{Gpu, lock};
use std::ops::RangeInclusive;
use undula_format::Result;

const LEAST_BYTES: usize = 1 << 20;
const MOST_KEPT: usize = 32;
/// The device fills memory that lingers in the cores' caches at half the speed or less. So landings of these sizes,
/// which are neither quick anyway nor too large to linger, take turns with a few others.
const LINGERING_BYTES: RangeInclusive<usize> = 4 << 20..=16 << 20;
const TURNS: usize = 4;

/// Those that are idle, with their sizes, the largest first and of those the oldest.
#[derive(Default)]
pub struct Landings(Vec<(usize, Box<dyn Landing>)>);

/// It returns to the pool when it is dropped.
pub struct Loan<'g> {
    gpu: &'g Gpu,
    held: Option<(usize, Box<dyn Landing>)>,
}

impl<'g> Loan<'g> {
    pub fn new(gpu: &'g Gpu, bytes: usize) -> Result<Self> {
        let size = bytes.max(LEAST_BYTES).next_power_of_two().min(gpu.0.launcher.largest_buffer());
        let kept = |turns: usize| {
            let idle = &mut lock(&gpu.0.idle_landings).0;
            let fitting = idle.partition_point(|(size, _)| *size >= bytes);
            let chosen = idle.get(fitting.checked_sub(turns)?)?.0;
            Some(idle.remove(idle.partition_point(|(size, _)| *size > chosen)))
        };
        let takes_turns = LINGERING_BYTES.contains(&size) && gpu.memory_limit() >= 16 * TURNS * size;
        let with = |size| gpu.0.launcher.allocate_landing(size).map(|landing| (size, landing));
        let fresh = || with(size).or_else(|_| kept(1).map_or_else(|| with(bytes.next_multiple_of(4)), Ok));
        let held = kept(if takes_turns { TURNS } else { 1 }).map_or_else(fresh, Ok)?;
        Ok(Self { gpu, held: Some(held) })
    }

    pub fn landing(&mut self) -> &mut dyn Landing {
        &mut *self.held.as_mut().expect("it is there until it is dropped").1
    }

    pub fn bytes(&self) -> &[u8] {
        self.held.as_ref().expect("it is there until it is dropped").1.bytes()
    }
}

impl Drop for Loan<'_> {
    fn drop(&mut self) {
        let mut idle = lock(&self.gpu.0.idle_landings);
        idle.0.extend(self.held.take());
        idle.0.sort_by_key(|(size, _)| std::cmp::Reverse(*size));
        let mut total = 0;
        let fits = |(size, _): &&(usize, _)| {
            total += size;
            total <= self.gpu.memory_limit() / 2
        };
        let kept = idle.0.iter().take(MOST_KEPT).take_while(fits).count();
        let _freed_outside_the_lock = (idle.0.split_off(kept), drop(idle));
    }
}
