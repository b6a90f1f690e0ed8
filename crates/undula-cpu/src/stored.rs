//! Blocks that are decoded ahead of the wavelet: all classic ones, and the HT ones that cannot stream into it.

use crate::SimdLevel;
use crate::coded::{CodedBlock, Coefficients, is_narrow, pitch};
use crate::coefficient::Values;
use crate::pool::Pooled;
use crate::team;
use crate::workspace::decode_blocks;
use std::ops::Range;
use undula_format::plan::{Band, Block, Coder};
use undula_format::{Error, Plan};

/// Consecutive blocks of a plan.
pub type Run<'a> = (&'a Plan<'a>, Range<usize>);

/// The coefficients of a block. Each row can be read on to a multiple of 16.
#[derive(Clone, Copy)]
pub struct StoredBlock<'a> {
    pub values: Values<'a>,
    pub pitch: usize,
}

impl<'a> StoredBlock<'a> {
    /// The blocks of an outline, in the buffer of all its coefficients.
    pub fn all_of(plan: &Plan, coefficients: &'a [i32]) -> Vec<Self> {
        let band_starts = plan.band_starts();
        let stored = |block: &Block| {
            let window = plan.band(block).window;
            let at = band_starts[block.band as usize] + window.index_of(block.x, block.y);
            Self { values: Values::Wide(&coefficients[at..]), pitch: window.width() as usize }
        };
        plan.blocks.iter().map(stored).collect()
    }
}

/// The stored blocks of a [`Run`].
#[derive(Default)]
pub struct Stored<'a> {
    /// The index in the plan of the first entry.
    first: usize,
    /// An entry for each block, or none at all.
    blocks: Vec<Option<StoredBlock<'a>>>,
    /// Of the first damaged block.
    pub failure: Option<Error>,
}

fn bytes(plan: &Plan, block: &Block) -> usize {
    pitch(block) * block.height as usize * if is_narrow(plan.band(block), block) { 2 } else { 4 }
}

impl<'a> Stored<'a> {
    /// Decodes the `wanted` blocks of all the runs together.
    pub fn decode(
        level: SimdLevel,
        threads: usize,
        runs: &[Run<'a>],
        wanted: impl Fn(&Band, &Block) -> bool,
        memory: &'a mut Pooled,
    ) -> Vec<Self> {
        let mut stored: Vec<_> = runs.iter().map(|run| Self { first: run.1.start, ..Self::default() }).collect();
        let all = runs.iter().enumerate().flat_map(|(run, (plan, blocks))| {
            blocks.clone().map(move |index| (run, index, *plan, &plan.blocks[index]))
        });
        let chosen = all.filter(|(.., plan, block)| block.passes > 0 && wanted(plan.band(block), block));
        let mut sizes = vec![0; runs.len()];
        chosen.clone().for_each(|(run, _, plan, block)| sizes[run] += bytes(plan, block));
        *memory = allocate(&mut sizes, |run, error| stored[run].failure = Some(error));
        if memory.bytes() == 0 {
            return stored;
        }
        let _span = tracing::info_span!("block decoding").entered();
        let chosen = chosen.filter(|&(run, ..)| sizes[run] > 0);
        let (mut rest, mut places, mut coded) = (memory.all_mut::<u8>(), Vec::new(), Vec::new());
        for coder in [Coder::Classic, Coder::Ht] {
            let first = coded.len();
            for (run, index, plan, block) in chosen.clone().filter(|(.., block)| block.coder == coder) {
                let own = rest.split_off_mut(..bytes(plan, block)).expect("there is room for all");
                let out = match is_narrow(plan.band(block), block) {
                    true => Coefficients::Narrow(bytemuck::cast_slice_mut(own)),
                    false => Coefficients::Wide(bytemuck::cast_slice_mut(own)),
                };
                places.push((run, index));
                coded.push(CodedBlock { plan, block, out, result: Ok(()) });
            }
            match threads {
                1 => decode_blocks(level, &mut coded[first..]),
                _ => team::for_each(threads, share_out(&mut coded[first..], threads), |share| {
                    decode_blocks(level, share)
                }),
            }
        }
        for ((run, index), CodedBlock { block, out, result, .. }) in places.into_iter().zip(coded) {
            let Self { first, blocks, failure } = &mut stored[run];
            let values = match out {
                Coefficients::Narrow(values) => Values::Narrow(values),
                Coefficients::Wide(values) => Values::Wide(values),
            };
            blocks.resize(runs[run].1.len(), None);
            blocks[index - *first] = Some(StoredBlock { values, pitch: pitch(block) });
            *failure = failure.take().or(result.err());
        }
        stored
    }

    /// Of a run of an outline, from all the outline's blocks.
    pub fn within((_, blocks): Run, all: &[StoredBlock<'a>]) -> Self {
        Self { first: blocks.start, blocks: all[blocks].iter().copied().map(Some).collect(), failure: None }
    }

    /// By their indices in the plan. It is empty if the run has no stored block.
    #[inline(always)]
    pub fn get(&self, blocks: Range<usize>) -> &[Option<StoredBlock<'a>>] {
        self.blocks.get(blocks.start - self.first..blocks.end - self.first).unwrap_or_default()
    }
}

/// Room for all of these sizes. Where there is none, the largest fail and become 0, until the rest fit.
fn allocate(sizes: &mut [usize], mut fail: impl FnMut(usize, Error)) -> Pooled {
    let (mut total, mut order) = (sizes.iter().sum(), Vec::from_iter(0..sizes.len()));
    order.sort_by_key(|&index| sizes[index]);
    while let Some(largest) = order.pop().filter(|_| total > 0) {
        match Pooled::new::<u8>(total) {
            Ok(memory) => return memory,
            Err(error) => fail(largest, error),
        }
        total -= std::mem::take(&mut sizes[largest]);
    }
    Pooled::default()
}

/// Shares that shrink, so that the threads end together, but still keep the lanes full.
fn share_out<'b, 'a>(mut blocks: &'b mut [CodedBlock<'a>], threads: usize) -> Vec<&'b mut [CodedBlock<'a>]> {
    const LEAST_BLOCKS: u64 = 96;
    let cost = |coded: &CodedBlock| coded.block.length as u64 + coded.block.rect().area() / 64 + 1;
    let total: u64 = blocks.iter().map(cost).sum();
    let least = (total.saturating_mul(LEAST_BLOCKS) / blocks.len().max(1) as u64).min(total.div_ceil(threads as u64));
    let (mut left, mut shares): (u64, _) = (total, Vec::new());
    while !blocks.is_empty() {
        let (wanted, mut taken, mut length) = ((2 * left / (3 * threads as u64)).max(least).clamp(1, left), 0, 0);
        while taken < wanted {
            (taken, length) = (taken + cost(&blocks[length]), length + 1);
        }
        shares.extend(blocks.split_off_mut(..length));
        left -= taken;
    }
    shares
}
