//! Prefetching spread over a loop that is busy with something else. A burst would stall on main memory just as the
//! loads and stores themselves do.

use super::Lanes;

#[derive(Clone, Copy, Default)]
pub struct Prefetch {
    next: *const u8,
    lines: usize,
}

impl Prefetch {
    /// Covers `bytes` in `ticks` calls of [`Self::tick`].
    pub fn new(bytes: &[u8], ticks: usize) -> Self {
        Self { next: bytes.as_ptr(), lines: bytes.len().div_ceil(64 * ticks.max(1)) }
    }

    #[inline(always)]
    pub fn tick<S: Lanes>(&mut self, s: S) {
        for _ in 0..self.lines {
            s.prefetch(self.next);
            self.next = self.next.wrapping_add(64);
        }
    }
}
