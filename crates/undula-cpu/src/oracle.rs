//! Checks the lane decoders against the plain ones, for tests and for fuzzing.

use crate::coded::{CodedBlock, Coefficients, is_narrow, pitch};
use crate::{SimdLevel, classic, ht, workspace};
use undula_format::Plan;
use undula_format::plan::{Block, Coder};

/// A block's values in raster order, or none if it fails.
pub type Outcome = Option<Vec<i32>>;

/// Decodes blocks of one coder together.
fn in_lanes(level: SimdLevel, plan: &Plan, blocks: &[&Block]) -> Vec<Outcome> {
    let size = |block: &Block| pitch(block) * block.height as usize;
    let mut outs = Vec::from_iter(blocks.iter().map(|block| (vec![77; size(block)], vec![77; size(block)])));
    let mut coded = Vec::from_iter(blocks.iter().zip(&mut outs).map(|(&block, (narrow, wide))| {
        let out =
            if is_narrow(plan.band(block), block) { Coefficients::Narrow(narrow) } else { Coefficients::Wide(wide) };
        CodedBlock { plan, block, out, result: Ok(()) }
    }));
    workspace::decode_blocks(level, &mut coded);
    let outcome = |CodedBlock { block, out, result, .. }| {
        let mut values = Vec::new();
        for start in (0..size(block)).step_by(pitch(block)) {
            match &out {
                Coefficients::Narrow(out) => {
                    values.extend(out[start..][..block.width.into()].iter().map(|&one| i32::from(one)))
                }
                Coefficients::Wide(out) => values.extend_from_slice(&out[start..][..block.width.into()]),
            }
        }
        result.is_ok().then_some(values)
    };
    coded.into_iter().map(outcome).collect()
}

/// What a block gives when it is alone.
fn plainly(plan: &Plan, block: &Block) -> Outcome {
    let has_carry = || plan.bytes(block).windows(2).any(|pair| matches!(pair, [0xFF, 0x80..0x90]));
    match block.coder {
        Coder::Ht => ht::plain::decode(plan, block),
        // `unstuff` reads a carry that no encoder could have made in its own way. A lone block takes the serial route.
        Coder::Classic if has_carry() => in_lanes(SimdLevel::best(), plan, &[block]).remove(0),
        Coder::Classic => classic::plain::decode(plan, block),
    }
}

/// Decodes the plan's blocks of these indices together, at each SIMD level. Returns the outcome of each of the plan's.
///
/// # Panics
/// If any block gives other than it does alone, in the plain decoder.
pub fn assert_lanes_agree(plan: &Plan, indices: impl Iterator<Item = usize> + Clone) -> Vec<Outcome> {
    let expected = Vec::from_iter(plan.blocks.iter().map(|block| plainly(plan, block)));
    for (level, coder) in SimdLevel::available().flat_map(|level| [(level, Coder::Classic), (level, Coder::Ht)]) {
        let indices = indices.clone().filter(|&index| plan.blocks[index].coder == coder);
        let blocks = Vec::from_iter(indices.clone().map(|index| &plan.blocks[index]));
        for (outcome, index) in in_lanes(level, plan, &blocks).into_iter().zip(indices) {
            let (block, fails) = (&plan.blocks[index], [&outcome, &expected[index]].map(Option::is_none));
            assert!(
                outcome == expected[index],
                "{}: {block:?} of {:?}; fails: {fails:?}",
                level.name(),
                plan.band(block)
            );
        }
    }
    expected
}
