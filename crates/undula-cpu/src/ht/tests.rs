//! The lanes against the plain decoder, on random blocks.

use super::encode::plain::encode_cleanup;
use crate::oracle::{Outcome, assert_lanes_agree};
use fastrand::Rng;
use undula_format::plan::{Band, Block, Coder, Segment, Style};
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

fn decode(plan: &Plan) -> Vec<Outcome> {
    assert_lanes_agree(plan, 0..plan.blocks.len())
}

#[test]
fn random_blocks_round_trip() {
    let mut random = Rng::with_seed(814);
    for (count, planes) in [(1, 9), (17, 5), (150, 14), (150, 23), (70, 29)] {
        let (plan, samples) = random_blocks(&mut random, count, planes);
        assert!(decode(&plan).into_iter().eq(samples.into_iter().map(Some)));
    }
}

#[test]
fn a_damaged_block_fails_alone_or_decodes_as_the_standard_says() {
    let mut random = Rng::with_seed(7);
    let (mut plan, samples) = random_blocks(&mut random, 600, 12);
    for block in plan.blocks.iter().step_by(2) {
        let bytes = &mut plan.gathered[block.start..][..block.length as usize];
        for _ in 0..random.usize(1..4) {
            let back = random.usize(..bytes.len()) >> random.u32(..6);
            bytes[bytes.len() - 1 - back] = random.u8(..);
        }
    }
    let outcomes = decode(&plan);
    assert!((30..300).contains(&outcomes.iter().filter(|samples| samples.is_none()).count()));
    assert!(outcomes.into_iter().zip(samples).skip(1).step_by(2).all(|(outcome, samples)| outcome == Some(samples)));
}

#[test]
fn any_bytes_refine_a_block_as_the_standard_says() {
    let mut random = Rng::with_seed(8);
    for (wavelet, roi_shift) in [(Wavelet::Reversible, 0), (Wavelet::Irreversible, 0), (Wavelet::Irreversible, 7)] {
        let (mut plan, _) = random_blocks(&mut random, 40, 9);
        plan.bands[0] = Band { wavelet, roi_shift, planes: 13, ..plan.bands[0].clone() };
        for block in &mut plan.blocks {
            let (start, length, passes) = (plan.gathered.len(), random.u32(1..600), random.u8(1..=2));
            plan.gathered.extend_from_within(block.start..block.start + block.length as usize);
            plan.gathered.extend((0..length).map(|_| [0xFF, 0x7F, random.u8(..), random.u8(..)][random.usize(..4)]));
            (block.first_segment, block.segment_count) = (plan.segments.len() as u32, 2);
            plan.segments.extend([Segment { length: block.length, passes: 1 }, Segment { length, passes }]);
            (block.start, block.length, block.passes) = (start, block.length + length, 1 + passes);
            (block.plane, block.style) = (random.u8(1..=4), Style(random.u8(..) & Style::CAUSAL.0));
        }
        assert!(decode(&plan).iter().all(Option::is_some));
    }
}

#[test]
fn the_shift_of_a_region_of_interest_loses_no_bit() {
    for (roi_shift, plane) in [(33, 0), (35, 0), (58, 0), (61, 0), (50, 11)] {
        let (mut plan, samples) = random_blocks(&mut Rng::with_seed(10), 12, 29 - plane);
        plan.bands[0] = Band { roi_shift, planes: 29 + roi_shift, ..plan.bands[0].clone() };
        plan.blocks.iter_mut().for_each(|block| block.plane = plane + roi_shift);
        let midpoint = |sample: &i32| (sample << plane) + sample.signum() * (1 << plane >> 1);
        assert!(decode(&plan).into_iter().eq(samples.iter().map(|block| Some(block.iter().map(midpoint).collect()))));
    }
}

#[test]
fn a_background_that_is_too_deep_fails_its_block() {
    let (mut plan, samples) = random_blocks(&mut Rng::with_seed(11), 60, 9);
    plan.bands[0] = Band { roi_shift: 40, planes: 50, ..plan.bands[0].clone() };
    plan.blocks.iter_mut().for_each(|block| block.plane = 26);
    let fits = Vec::from_iter(samples.iter().map(|block| block.iter().all(|sample| sample.abs() < 16)));
    assert!(fits.contains(&true) && fits.contains(&false));
    assert!(decode(&plan).iter().map(Option::is_some).eq(fits));
}

#[test]
fn samples_outside_a_block_count_for_nothing() {
    let (mut plan, _) = random_blocks(&mut Rng::with_seed(9), 0, 31);
    plan.gathered = encode_cleanup(&[1, 1 << 15, 1 << 15, 1 << 15], 2, 2);
    let (length, coder) = (plan.gathered.len() as u32, Coder::Ht);
    plan.blocks.push(Block {
        width: 1,
        height: 1,
        passes: 1,
        plane: 15,
        segment_count: 1,
        length,
        coder,
        ..Block::default()
    });
    assert_eq!(decode(&plan), [Some(vec![3 << 14])]);
}
