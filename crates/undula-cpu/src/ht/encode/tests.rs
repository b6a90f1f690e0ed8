//! The lanes against the plain encoder, on random blocks.

use super::{Encoder, ROOM, RUN, Sample, plain};
use crate::SimdLevel;
use crate::ht::tests::random_block;
use fastrand::Rng;
use undula_format::plan::{Block, Style};
use undula_simd::with_token;

/// With noise all round the block.
fn encode<T: Sample>(level: SimdLevel, encoder: &mut Encoder, block: &Block, samples: &[i32]) -> [Vec<u8>; 2] {
    let (mut random, pitch) = (Rng::with_seed(samples.len() as u64), block.width as usize + 3);
    let mut values: Vec<T> =
        (0..pitch * (block.height as usize + 1) + RUN).map(|_| T::truncate(random.i32(..))).collect();
    if block.width.is_multiple_of(2) {
        values.fill(T::default());
    }
    for (row, samples) in values.chunks_mut(pitch).zip(samples.chunks(block.width.into())) {
        row.iter_mut().zip(samples).for_each(|(to, &sample)| *to = T::truncate(sample));
    }
    let mut out = vec![0xFF; ROOM];
    let coded = with_token!(level, s => encoder.encode(s, block, (&values, pitch), &mut out));
    let expected = if coded.length == 0 { (0, 0) } else { (block.plane, block.passes) };
    assert_eq!((coded.plane, coded.passes), expected);
    let (cleanup, refinement) =
        out[..coded.length as usize].split_at(coded.length as usize - coded.refinement as usize);
    [cleanup.to_vec(), refinement.to_vec()]
}

fn assert_lanes_agree(encoder: &mut Encoder, block: &Block, samples: &[i32]) {
    let expected = plain::encode_block(samples, block);
    for level in SimdLevel::available() {
        assert!(encode::<i32>(level, encoder, block, samples) == expected, "{}, 32 bits: {block:?}", level.name());
        if samples.iter().all(|sample| sample.abs() < 1 << 15) {
            assert!(encode::<i16>(level, encoder, block, samples) == expected, "{}, 16 bits: {block:?}", level.name());
        }
    }
}

#[test]
fn random_blocks_give_the_plain_bytes() {
    let (mut random, mut encoder) = (Rng::with_seed(4), Encoder::default());
    for index in 0..2400 {
        let (mut block, samples) = random_block(&mut random, [3, 8, 15, 30][index % 4]);
        if index % 3 == 0 {
            (block.plane, block.passes) = (random.u8(1..4), random.u8(1..=3));
            block.style = Style(random.u8(..) & Style::CAUSAL.0);
        }
        assert_lanes_agree(&mut encoder, &block, &samples);
    }
}

/// Their streams are the longest, or all ones and so all stuffed.
#[test]
fn extreme_blocks_give_the_plain_bytes() {
    let mut encoder = Encoder::default();
    for (width, height) in [(64, 64), (4, 1024), (1024, 4), (5, 819), (819, 5), (1, 1024), (65, 63), (1, 1), (2, 3)] {
        for magnitude in [1, 3, 128, 129, 1 << 13, (1 << 15) - 1, 1 << 15, 1 << 29, (1 << 30) - 1] {
            for period in [1, 2, 3, 7] {
                let samples = (0..width * height).map(|index| if index % period == 0 { -magnitude } else { 0 });
                let (plane, passes) = if magnitude % 2 == 1 && period == 1 { (1, 3) } else { (0, 1) };
                let block = Block { width, height, plane, passes, ..Block::default() };
                assert_lanes_agree(&mut encoder, &block, &Vec::from_iter(samples));
            }
        }
    }
}
