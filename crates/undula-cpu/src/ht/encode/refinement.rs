//! The SigProp and MagRef passes (T.814 7.4, 7.5), which only recoding needs.

use super::samples::{Sample, Samples};
use crate::ht::patches::{self, Patches};
use undula_format::plan::Block;
use undula_simd::set_bits;

#[derive(Default)]
pub struct Refinement {
    significant: Patches,
    /// The bits of the plane that the passes code.
    bits: Patches,
    negative: Patches,
    backward: Vec<u8>,
}

/// Fills bytes from the lowest bit. `is_full` takes the previous byte and the next seven bits.
struct Stuffer<'a, F> {
    out: &'a mut [u8],
    is_full: F,
    length: usize,
    previous: u8,
    word: u64,
    count: u32,
}

impl<'a, F: Fn(u8, u8) -> bool> Stuffer<'a, F> {
    #[inline(always)]
    fn new(out: &'a mut [u8], previous: u8, is_full: F) -> Self {
        Self { out, is_full, length: 0, previous, word: 0, count: 0 }
    }

    #[inline(always)]
    fn put(&mut self, bit: bool) {
        (self.word, self.count) = (self.word | (bit as u64) << self.count, self.count + 1);
    }

    /// The bits of `patch` at the places of `samples`.
    #[inline(always)]
    fn put_each(&mut self, patch: u16, samples: u32) {
        set_bits(samples.into()).for_each(|at| self.put(patch >> at & 1 != 0));
    }

    /// Puts out bytes until fewer than `least` bits are left. Zeros fill the last.
    #[inline(always)]
    fn drain(&mut self, least: u32) {
        while self.count >= least {
            let size = 8 - (self.is_full)(self.previous, self.word as u8 & 0x7F) as u32;
            self.previous = self.word as u8 & 0xFF >> (8 - size);
            self.out[self.length] = self.previous;
            (self.length, self.word, self.count) =
                (self.length + 1, self.word >> size, self.count.saturating_sub(size));
        }
    }
}

impl Refinement {
    /// Returns the length of the segment.
    #[inline(always)]
    pub fn encode<T: Sample>(
        &mut self,
        block: &Block,
        Samples { values, pitch, .. }: Samples<T>,
        out: &mut [u8],
    ) -> usize {
        let magnitude = |sample: T| Into::<i32>::into(sample).unsigned_abs();
        self.significant.mark(block, values, pitch, |sample| magnitude(sample) >> block.plane != 0);
        self.bits.mark(block, values, pitch, |sample| magnitude(sample) >> (block.plane - 1) & 1 != 0);
        self.negative.mark(block, values, pitch, |sample| sample < T::default());
        self.code(block, out)
    }

    fn code(&mut self, block: &Block, out: &mut [u8]) -> usize {
        self.backward.resize(1024, 0);
        let mut sigprop = Stuffer::new(out, 0, |previous, _| previous == 0xFF);
        let mut magref = Stuffer::new(&mut self.backward, 0xFF, |previous, seven| previous > 0x8F && seven == 0x7F);
        for stripe in 0..block.height.div_ceil(4) as usize {
            for (column, (&bits, &negative)) in
                self.bits.stripe(stripe).iter().zip(self.negative.stripe(stripe)).enumerate()
            {
                if block.passes == 3 {
                    magref.put_each(bits, self.significant.stripe(stripe)[column].into());
                    magref.drain(8);
                }
                let Some(candidates) = self.significant.candidates(block, stripe, column) else { continue };
                let found = patches::propagate(candidates, |sample| {
                    sigprop.put(sample & bits as u32 != 0);
                    sample & bits as u32
                });
                sigprop.put_each(negative, found);
                sigprop.drain(8);
                self.significant.add(stripe, column, found);
            }
        }
        sigprop.drain(1);
        magref.drain(1);
        if sigprop.previous == 0xFF || sigprop.length + magref.length == 0 {
            sigprop.put(false);
            sigprop.drain(1);
        }
        let (forward, backward) = (sigprop.length, magref.length);
        out[forward..].iter_mut().zip(self.backward[..backward].iter().rev()).for_each(|(to, &byte)| *to = byte);
        forward + backward
    }
}
