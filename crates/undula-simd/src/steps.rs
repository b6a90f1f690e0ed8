//! Runs of a line whose bounds are checked once. The compiler often leaves the checks of plain slices in a loop that
//! walks several lines, and then keeps its constants out of registers too.

/// `count` runs that start `step` apart, and each reach `more` past the start of the next.
#[derive(Clone, Copy)]
pub struct Steps<L> {
    line: L,
    count: u32,
    step: u8,
    more: u8,
}

impl<L> Steps<L> {
    /// # Panics
    /// If the line is too short.
    #[inline(always)]
    pub fn new<T>(line: L, count: u32, step: usize, more: u8) -> Self
    where
        L: std::ops::Deref<Target = [T]>,
    {
        assert!(step < 256 && count as u64 * step as u64 + more as u64 <= line.len() as u64, "lines are padded");
        Self { line, count, step: step as u8, more }
    }

    #[inline(always)]
    fn range(&self, index: u32) -> std::ops::Range<usize> {
        assert!(index < self.count);
        let start = index as usize * self.step as usize;
        start..start + self.step as usize + self.more as usize
    }
}

impl<'a, T> Steps<&'a [T]> {
    #[inline(always)]
    pub fn at(&self, index: u32) -> &'a [T] {
        // SAFETY: `new` has checked the end of the last run.
        unsafe { self.line.get_unchecked(self.range(index)) }
    }
}

impl<T> Steps<&mut [T]> {
    #[inline(always)]
    pub fn at_mut(&mut self, index: u32) -> &mut [T] {
        let range = self.range(index);
        // SAFETY: `new` has checked the end of the last run.
        unsafe { self.line.get_unchecked_mut(range) }
    }
}
