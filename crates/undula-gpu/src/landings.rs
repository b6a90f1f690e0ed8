//! The host memory that results are downloaded to, from a pool: pinning takes longer than encoding a photo.

use crate::launcher::Landing;
use crate::{Gpu, lock};
use undula_format::Result;

const LEAST_BYTES: usize = 1 << 20;
const MOST_KEPT: usize = 32;

/// Those that are idle, with their sizes, the largest first.
#[derive(Default)]
pub struct Landings(Vec<(usize, Box<dyn Landing>)>);

/// It returns to the pool when it is dropped.
pub struct Loan<'g> {
    gpu: &'g Gpu,
    held: Option<(usize, Box<dyn Landing>)>,
}

impl<'g> Loan<'g> {
    pub fn new(gpu: &'g Gpu, bytes: usize) -> Result<Self> {
        let mut idle = lock(&gpu.0.idle_landings);
        let kept = idle.0.iter().rposition(|(size, _)| *size >= bytes).map(|index| idle.0.remove(index));
        drop(idle);
        let size = bytes.max(LEAST_BYTES).next_power_of_two().min(gpu.0.launcher.largest_buffer());
        let with = |size| gpu.0.launcher.allocate_landing(size).map(|landing| (size, landing));
        let held = kept.map_or_else(|| with(size).or_else(|_| with(bytes.next_multiple_of(4))), Ok)?;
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
