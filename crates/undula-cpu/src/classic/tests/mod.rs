//! Seeded random blocks, through every route at every SIMD level.

mod encode;

use super::ops::MqLanes;
use super::schedule::{BreakEven, Buffers};
use super::{packing, plain};
use crate::coded::{CodedBlock, Coefficients, is_narrow, pitch};
use fastrand::Rng;
use fearless_simd::SimdInto;
use undula_format::plan::{Band, Block, MOST_PLANES, Style};
use undula_format::{ErrorKind, Orientation, Plan, Wavelet};
use undula_simd::{SimdLevel, with_token};

/// A block's values in raster order, or none if it fails.
type Outcome = Option<Vec<i32>>;

/// Serial alone, lanes alone, and a mix that often changes routes in the middle of a pass.
const ROUTES: [usize; 3] = [usize::MAX, 1, 20];

#[derive(Default)]
struct Batch {
    plan: Plan<'static>,
    expected: Vec<Outcome>,
}

impl Batch {
    fn random(seed: u64, count: usize) -> Self {
        let (mut batch, mut rng) = (Self::default(), Rng::with_seed(seed));
        for index in 0..count {
            let (shape, style) = (random_shape(&mut rng), Style(index as u8 % 64));
            batch.add(&mut rng, shape, style);
        }
        batch
    }

    fn add(&mut self, rng: &mut Rng, (width, height): (u16, u16), style: Style) {
        let roi_shift = if rng.u8(..8) == 0 { rng.u8(1..=MOST_PLANES) } else { 0 };
        let depth = if rng.u8(..4) == 0 { MOST_PLANES } else { 9 };
        let plane = rng.u8(..depth) + if rng.bool() { roi_shift } else { 0 };
        let passes = if rng.bool() { 3 * plane + 1 } else { rng.u8(1..=3 * plane + 1) };
        let band = Band {
            orientation: [Orientation::Ll, Orientation::Hl, Orientation::Lh, Orientation::Hh][rng.usize(..4)],
            wavelet: if rng.bool() { Wavelet::Reversible } else { Wavelet::Irreversible },
            window: Default::default(),
            blocks: 0..0,
            blocks_across: 0,
            planes: plane + 1,
            roi_shift,
            step: 1.0,
        };
        let coefficients = random_coefficients(rng, width as usize * height as usize, plane);
        self.encode(Block { width, height, plane, passes, style, ..Block::default() }, band, &coefficients);
    }

    fn encode(&mut self, mut block: Block, band: Band, coefficients: &[i64]) {
        let (bytes, segments, values) = plain::encode(&block, &band, coefficients);
        if block.passes == 3 * block.plane + 1 && band.roi_shift == 0 && band.wavelet == Wavelet::Reversible {
            assert!(values.iter().map(|&value| value as i64).eq(coefficients.iter().copied()));
        }

        let plan = &mut self.plan;
        (block.start, block.length, block.band) = (plan.gathered.len(), bytes.len() as u32, plan.bands.len() as u32);
        (block.first_segment, block.segment_count) = (plan.segments.len() as u32, segments.len() as u8);
        plan.gathered.extend(bytes);
        plan.segments.extend(segments);
        plan.bands.push(band);
        plan.blocks.push(block);
        self.expected.push(Some(values));
    }

    fn oracle(&self) -> Vec<Outcome> {
        self.plan.blocks.iter().map(|block| plain::decode(&self.plan, block)).collect()
    }

    fn decode(&self, buffers: &mut Buffers, level: SimdLevel, fewest: usize) -> Vec<Outcome> {
        let (plan, size) = (&self.plan, |block: &Block| pitch(block) * block.height as usize);
        let mut outs: Vec<_> = plan.blocks.iter().map(|block| (vec![77; size(block)], vec![77; size(block)])).collect();
        let coded = plan.blocks.iter().zip(&mut outs).map(|(block, (narrow, wide))| {
            let is_narrow = is_narrow(plan.band(block), block) && block.length % 4 != 0;
            let out = if is_narrow { Coefficients::Narrow(narrow) } else { Coefficients::Wide(wide) };
            CodedBlock { plan, block, out, result: Ok(()) }
        });
        let (mut coded, fewest) = (Vec::from_iter(coded), BreakEven { significance: fewest, refinement: fewest });
        with_token!(level, s => buffers.decode(s, fewest, &mut coded));
        let outcome = |CodedBlock { block, out, result, .. }| {
            let kind =
                if block.style.has(Style::SEGMENTATION_SYMBOLS) { ErrorKind::Damaged } else { ErrorKind::Unsupported };
            result.map_err(|error| assert_eq!(error.kind(), kind)).ok()?;
            let values: Vec<i32> = match out {
                Coefficients::Narrow(out) => out.iter().map(|&value| value.into()).collect(),
                Coefficients::Wide(out) => out.to_vec(),
            };
            Some(values.chunks(pitch(block)).flat_map(|row| &row[..block.width as usize]).copied().collect())
        };
        coded.into_iter().map(outcome).collect()
    }

    fn check_every_route(&self) {
        let mut buffers = Buffers::default();
        for (level, fewest) in SimdLevel::available().flat_map(|level| ROUTES.map(|fewest| (level, fewest))) {
            let outcomes = self.decode(&mut buffers, level, fewest);
            for ((outcome, expected), block) in outcomes.iter().zip(&self.expected).zip(&self.plan.blocks) {
                assert!(outcome == expected, "{}, lanes from {fewest}: {block:?}", level.name());
            }
        }
    }
}

fn random_shape(rng: &mut Rng) -> (u16, u16) {
    let across = rng.u32(2..=10);
    let (width, height) = if rng.bool() { (64, 64) } else { (1 << across, 4096 >> across) };
    match rng.u8(..4) {
        0 => (width, height),
        1 => (width / 2, height / 2),
        _ => (rng.u16(1..=width), rng.u16(1..=height)),
    }
}

/// From noise to a few lone samples, whose long runs reach the last states of the MQ coder.
fn random_coefficients(rng: &mut Rng, count: usize, plane: u8) -> Vec<i64> {
    let (rarity, spread) = (1 << (2 * rng.u32(..7)), rng.u8(..=plane));
    let mut coefficient = |_| {
        let limit = if rng.u32(..rarity) == 0 { 2 << (plane - rng.u8(..=spread)) } else { 1 };
        rng.i64(1 - limit..limit)
    };
    (0..count).map(&mut coefficient).collect()
}

/// Garbage, with more markers and stuffed bytes than chance would give.
fn scramble(rng: &mut Rng, bytes: &mut [u8]) {
    for run in bytes.chunks_mut(500) {
        let kind = rng.u8(..8);
        run.fill_with(|| match kind {
            0 => 0,
            1 if rng.bool() => 0xFF,
            1 | 2 => rng.u8(0x70..0x90),
            _ => rng.u8(..),
        });
    }
}

#[test]
fn blocks_of_every_style_and_shape_round_trip() {
    let batch = Batch::random(1, 640);
    assert!(batch.oracle() == batch.expected);
    batch.check_every_route();
}

#[test]
fn blocks_of_extreme_shapes_round_trip() {
    let (mut batch, mut rng) = (Batch::default(), Rng::with_seed(2));
    let sides = (1..=12).chain([31, 32, 33, 63, 65, 455, 819, 1023, 1024]);
    for (side, style) in sides.flat_map(|side| [(side, Style(0)), (side, Style::CAUSAL)]) {
        let other = (4096 / side).min(1024);
        for shape in [(side, other), (other, side), (side, 1), (1, side)] {
            batch.add(&mut rng, shape, style);
        }
    }
    batch.check_every_route();
}

#[test]
fn a_region_of_interest_may_take_62_planes_if_its_background_fits() {
    let mut batch = Batch::random(5, 1);
    let band = Band { planes: 62, roi_shift: 32, ..batch.plan.bands[0].clone() };
    let block = Block { width: 8, height: 8, plane: 61, passes: 184, ..Block::default() };
    for background in [(1 << MOST_PLANES) - 1, 1 << MOST_PLANES] {
        batch.encode(block, band.clone(), &[-background, 0x3FFF_FFFF << 32, 1, 5 << 32].repeat(16));
    }
    batch.expected[2] = None;
    batch.check_every_route();
}

/// Processors with a slow `pext` take this code, whatever the one that runs the tests does.
#[test]
fn bits_are_packed_alike_with_and_without_pext() {
    let mut rng = Rng::with_seed(6);
    for level in SimdLevel::available().flat_map(|level| [level; 1000]) {
        let (rows, bits) = ([(); 32].map(|_| rng.u8(..16)), [(); 4].map(|_| rng.u64(..)));
        let pairs = rows.map(|rows| rng.u8(..) & packing::pairs(3)[rows as usize]);
        let (mask, count, mut spread) = (rng.u64(..), rng.u32(..80), [[0; 32]; 2]);
        with_token!(level, s => {
            let vectors = [pairs, rows].map(|bytes| bytes.simd_into(s));
            assert_eq!(s.squeeze(vectors[0], vectors[1]), packing::squeeze(s, vectors[0], vectors[1]));
            assert_eq!(s.lowest_ones(mask, count), packing::lowest_ones(mask, count));
            s.spread(bits, &rows, &mut spread[0]);
            packing::spread(s, bits, &rows, &mut spread[1]);
        });
        assert_eq!(spread[0], spread[1]);
    }
}

#[test]
fn buffers_serve_calls_of_any_size() {
    let mut buffers = Buffers::default();
    for (seed, count) in [0, 1, 70, 2, 33, 5].into_iter().enumerate() {
        let batch = Batch::random(10 + seed as u64, count);
        assert!(batch.decode(&mut buffers, SimdLevel::best(), 4) == batch.expected, "{count} blocks");
    }
}

#[test]
fn garbage_decodes_as_the_standard_says_and_spares_other_blocks() {
    let (mut batch, mut rng) = (Batch::random(3, 384), Rng::with_seed(3));
    for block in batch.plan.blocks.iter().step_by(3) {
        let bytes = &mut batch.plan.gathered[block.start..][..block.length as usize];
        scramble(&mut rng, bytes);
        // A carry that no encoder could have made is the one thing that `unstuff` reads in its own way.
        for i in 1..bytes.len() {
            bytes[i] &= if bytes[i - 1] == 0xFF && bytes[i] < 0x90 { 0x7F } else { 0xFF };
        }
    }
    batch.expected = batch.oracle();
    assert!(batch.expected.contains(&None), "some segmentation symbols are wrong");
    batch.check_every_route();
}

#[test]
fn any_bytes_decode_alike_on_every_route() {
    let mut batch = Batch::random(4, 192);
    scramble(&mut Rng::with_seed(4), &mut batch.plan.gathered);
    batch.expected = batch.decode(&mut Buffers::default(), SimdLevel::best(), usize::MAX);
    batch.check_every_route();
}
