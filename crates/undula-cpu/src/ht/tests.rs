//! The lanes against the plain decoder, on random blocks.

use super::encode::plain::encode_cleanup;
use super::{cleanup, plain};
use crate::coded::{CodedBlock, Coefficients, pitch};
use crate::{SimdLevel, workspace};
use fastrand::Rng;
use undula_format::plan::{Band, Block, Coder};
use undula_format::{Orientation, Plan, Rect, Wavelet};

/// A block of any shape, depth and density, with its samples.
pub fn random_block(random: &mut Rng, most_planes: u8) -> (Block, Vec<i32>) {
    let log2 = if random.bool() { 6 } else { random.u32(2..=10) };
    let [width, height] =
        [log2, 12 - log2].map(|log2| if random.bool() { 1 << log2 } else { random.u16(1..=1 << log2) });
    let (planes, density) = (random.u8(1..=most_planes), random.choice([0.002, 0.1, 0.6, 1.0]).unwrap());
    let mut sample = || {
        let magnitude = random.i32(0..1 << planes) >> random.choice([0, 0, 1, 3, planes / 2]).unwrap();
        magnitude * (random.f32() < density) as i32 * random.choice([-1, 1]).unwrap()
    };
    let samples: Vec<i32> = (0..width * height).map(|_| sample()).collect();
    (Block { width, height, passes: 1, coder: Coder::Ht, ..Block::default() }, samples)
}

fn random_blocks(random: &mut Rng, count: usize, most_planes: u8) -> (Plan<'static>, Vec<Vec<i32>>) {
    let (mut plan, mut all) = (Plan::default(), Vec::new());
    plan.bands.push(Band {
        orientation: Orientation::Ll,
        wavelet: Wavelet::Reversible,
        window: Rect::default(),
        blocks: 0..count,
        blocks_across: 1,
        planes: most_planes,
        roi_shift: 0,
        step: 1.0,
    });
    for _ in 0..count {
        let (block, samples) = random_block(random, most_planes);
        let bytes = encode_cleanup(&samples, block.width.into(), block.height.into());
        plan.blocks.push(Block { start: plan.gathered.len(), length: bytes.len() as u32, segment_count: 1, ..block });
        plan.gathered.extend(bytes);
        all.push(samples);
    }
    (plan, all)
}

fn decode_plainly(plan: &Plan, block: &Block) -> Option<Vec<i32>> {
    let most_bits = cleanup::most_bits(plan.band(block), block);
    plain::decode_cleanup(plan.bytes(block), block.width.into(), block.height.into(), most_bits).ok()
}

fn assert_lanes_give(plan: &Plan, expected: &[Option<Vec<i32>>]) {
    for level in SimdLevel::available() {
        let mut memory: Vec<_> =
            plan.blocks.iter().map(|block| vec![7; pitch(block) * block.height as usize]).collect();
        let coded = plan.blocks.iter().zip(&mut memory);
        let mut coded: Vec<_> = coded
            .map(|(block, out)| CodedBlock { plan, block, out: Coefficients::Wide(out), result: Ok(()) })
            .collect();
        workspace::decode_blocks(level, &mut coded);
        let results: Vec<_> = coded.into_iter().map(|coded| coded.result).collect();
        for (index, block) in plan.blocks.iter().enumerate() {
            let samples = memory[index].chunks(pitch(block)).flat_map(|row| &row[..block.width.into()]).copied();
            let decoded = results[index].is_ok().then(|| samples.collect());
            assert!(decoded == expected[index], "{}: {block:?}: {:?}", level.name(), results[index]);
        }
    }
}

#[test]
fn random_blocks_round_trip() {
    let mut random = Rng::with_seed(814);
    for (count, planes) in [(1, 9), (17, 5), (150, 14), (150, 23), (70, 29)] {
        let (plan, samples) = random_blocks(&mut random, count, planes);
        let samples: Vec<_> = samples.into_iter().map(Some).collect();
        assert!(plan.blocks.iter().map(|block| decode_plainly(&plan, block)).eq(samples.iter().cloned()));
        assert_lanes_give(&plan, &samples);
    }
}

#[test]
fn a_damaged_block_fails_alone_or_decodes_as_the_standard_says() {
    let mut random = Rng::with_seed(7);
    let (mut plan, _) = random_blocks(&mut random, 600, 12);
    for block in plan.blocks.iter().step_by(2) {
        let bytes = &mut plan.gathered[block.start..][..block.length as usize];
        for _ in 0..random.usize(1..4) {
            let back = random.usize(..bytes.len()) >> random.u32(..6);
            bytes[bytes.len() - 1 - back] = random.u8(..);
        }
    }
    let expected: Vec<_> = plan.blocks.iter().map(|block| decode_plainly(&plan, block)).collect();
    assert!((30..300).contains(&expected.iter().filter(|samples| samples.is_none()).count()));
    assert_lanes_give(&plan, &expected);
}
