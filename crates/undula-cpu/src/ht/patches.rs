//! Which samples the SigProp pass visits (T.814 7.4), for the decoder and the encoder alike.
//!
//! A patch is four columns of a stripe, with a bit for each sample in scan order: 4 × column + row.

use undula_format::plan::{Block, Style};

const FIRST_ROW: u32 = 0x11_1111;
const LAST_ROW: u32 = 0x88_8888;

/// A bit for each sample of a block, with a border of empty patches.
#[derive(Default)]
pub struct Patches {
    patches: Vec<u16>,
    stride: usize,
}

/// The insignificant samples of a patch, and those of them that have a significant neighbour.
#[derive(Clone, Copy)]
pub struct Candidates {
    open: u32,
    pending: u32,
}

impl Patches {
    /// Each row of `samples` can be read on to a multiple of 4.
    #[inline(always)]
    pub fn mark<T: Copy>(&mut self, block: &Block, samples: &[T], pitch: usize, test: impl Fn(T) -> bool) {
        self.stride = block.width.div_ceil(4) as usize + 2;
        self.patches.clear();
        self.patches.resize(self.stride * (block.height.div_ceil(4) as usize + 2), 0);
        for y in 0..block.height as usize {
            let patches = &mut self.patches[(y / 4 + 1) * self.stride + 1..][..self.stride - 2];
            for (patch, four) in patches.iter_mut().zip(samples[y * pitch..].as_chunks::<4>().0) {
                *patch |= (0..4).fold(0, |bits, x| bits | (test(four[x]) as u16) << (4 * x)) << (y % 4);
            }
            patches[self.stride - 3] &= u16::MAX >> (4 * (block.width.wrapping_neg() % 4));
        }
    }

    #[inline(always)]
    pub fn stripe(&self, index: usize) -> &[u16] {
        &self.patches[(index + 1) * self.stride + 1..][..self.stride - 2]
    }

    #[inline(always)]
    pub fn add(&mut self, stripe: usize, column: usize, samples: u32) {
        self.patches[(stripe + 1) * self.stride + column + 1] |= samples as u16;
    }

    /// Takes the bits for significance. None if the pass has nothing to visit in the patch.
    #[inline(always)]
    pub fn candidates(&self, block: &Block, stripe: usize, column: usize) -> Option<Candidates> {
        // A patch, with one more column on each side.
        let around = |row: usize| {
            let patches = &self.patches[(stripe + row) * self.stride + column..][..3];
            patches[0] as u32 >> 12 | (patches[1] as u32) << 4 | (patches[2] as u32 & 15) << 20
        };
        let (here, below_mask) = (around(1), if block.style.has(Style::CAUSAL) { 0 } else { FIRST_ROW });
        let tall = with_rows_beside(here) | (around(0) & LAST_ROW) >> 3 | (around(2) & below_mask) << 3;
        let in_rows = 0x1111 * ((1 << (block.height as usize - 4 * stripe).min(4)) - 1);
        let in_columns = (1 << (4 * (block.width as usize - 4 * column).min(4))) - 1;
        let open = in_rows & in_columns & !(here >> 4);
        let pending = (tall | tall >> 4 | tall >> 8) & open;
        (pending != 0).then_some(Candidates { open, pending })
    }
}

/// Returns the samples that become significant. `code` takes the bit of one, and returns it if it does, or else 0.
#[inline(always)]
pub fn propagate(Candidates { open, mut pending }: Candidates, mut code: impl FnMut(u32) -> u32) -> u32 {
    let mut found = 0;
    while pending != 0 {
        let sample = pending & pending.wrapping_neg();
        let new = code(sample);
        let near = with_rows_beside(new);
        pending = (pending | (near | near << 4) & open) & (sample + sample).wrapping_neg();
        found |= new;
    }
    found
}

#[inline(always)]
fn with_rows_beside(samples: u32) -> u32 {
    samples | (samples & !FIRST_ROW) >> 1 | (samples & !LAST_ROW) << 1
}
