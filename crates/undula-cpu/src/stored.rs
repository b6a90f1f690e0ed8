//! Decodes, ahead of the wavelet, the blocks that cannot stream into it: all classic ones, and some HT ones.

use crate::coded::{CodedBlock, Coefficients, is_narrow, pitch};
use crate::coefficient::Values;
use crate::pool::Pooled;
use crate::stack::Stored;
use crate::tile::TileWork;
use crate::workspace::decode_blocks;
use crate::{SimdLevel, ht};
use rayon::prelude::*;
use undula_format::plan::{Block, Coder};
use undula_format::{Error, Plan};

/// The blocks of some tiles.
pub struct StoredBlocks<'a> {
    /// For each tile, an entry for each of its blocks, or none at all.
    tiles: Vec<(usize, Vec<Option<Values<'a>>>)>,
    /// The first damaged block of each tile that has one.
    pub failures: Vec<(usize, Error)>,
}

/// With the tile's index and the block's in the plan.
fn unstreamed<'a>(tiles: &[TileWork<'a>]) -> impl Iterator<Item = (usize, usize, &'a Plan<'a>, &'a Block)> {
    let all = tiles
        .iter()
        .enumerate()
        .flat_map(|(tile, work)| work.blocks().map(move |index| (tile, index, work.plan, &work.plan.blocks[index])));
    all.filter(|(.., plan, block)| block.passes > 0 && !ht::is_streamed(plan.band(block), block))
}

fn bytes(plan: &Plan, block: &Block) -> usize {
    pitch(block) * block.height as usize * if is_narrow(plan.band(block), block) { 2 } else { 4 }
}

impl<'a> StoredBlocks<'a> {
    pub fn decode(level: SimdLevel, threads: usize, tiles: &[TileWork<'a>], memory: &'a mut Pooled) -> Self {
        let mut stored =
            Self { tiles: tiles.iter().map(|work| (work.blocks().start, Vec::new())).collect(), failures: Vec::new() };
        let total = unstreamed(tiles).map(|(.., plan, block)| bytes(plan, block)).sum();
        if total == 0 {
            return stored;
        }
        let _span = tracing::info_span!("block decoding").entered();
        *memory = Pooled::new::<u8>(total);
        let (mut rest, mut places, mut coded) = (memory.all_mut::<u8>(), Vec::new(), Vec::new());
        for coder in [Coder::Classic, Coder::Ht] {
            let first = coded.len();
            for (tile, index, plan, block) in unstreamed(tiles).filter(|(.., block)| block.coder == coder) {
                let own = rest.split_off_mut(..bytes(plan, block)).expect("there is room for all");
                let out = match is_narrow(plan.band(block), block) {
                    true => Coefficients::Narrow(bytemuck::cast_slice_mut(own)),
                    false => Coefficients::Wide(bytemuck::cast_slice_mut(own)),
                };
                places.push((tile, index));
                coded.push(CodedBlock { plan, block, out, result: Ok(()) });
            }
            match threads {
                1 => decode_blocks(level, &mut coded[first..]),
                _ => share_out(&mut coded[first..], threads)
                    .into_par_iter()
                    .for_each(|share| decode_blocks(level, share)),
            }
        }
        for ((tile, index), CodedBlock { out, result, .. }) in places.into_iter().zip(coded) {
            let (first, blocks) = &mut stored.tiles[tile];
            blocks.resize(tiles[tile].blocks().len(), None);
            blocks[index - *first] = Some(match out {
                Coefficients::Narrow(values) => Values::Narrow(values),
                Coefficients::Wide(values) => Values::Wide(values),
            });
            stored.failures.extend(result.err().map(|error| (tile, error)));
        }
        stored
    }

    pub fn of_tile(&self, tile: usize) -> Stored<'_> {
        Stored { first: self.tiles[tile].0, blocks: &self.tiles[tile].1 }
    }
}

/// Runs of about equal cost: one for each thread, or a few where each still keeps the lanes full.
fn share_out<'b, 'a>(mut blocks: &'b mut [CodedBlock<'a>], threads: usize) -> Vec<&'b mut [CodedBlock<'a>]> {
    let cost = |coded: &CodedBlock| coded.block.length as u64 + coded.block.rect().area() / 64 + 1;
    let count = threads * (blocks.len() / (threads * 512)).clamp(1, 4);
    let (mut left, mut shares): (u64, _) = (blocks.iter().map(cost).sum(), Vec::new());
    while !blocks.is_empty() {
        let (wanted, mut taken, mut length) = (left.div_ceil((count - shares.len()) as u64), 0, 0);
        while taken < wanted {
            (taken, length) = (taken + cost(&blocks[length]), length + 1);
        }
        shares.extend(blocks.split_off_mut(..length));
        left -= taken;
    }
    shares
}
