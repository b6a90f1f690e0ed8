//! The encoder's bytes and records against the plain encoder's.

use super::{plain, random_coefficients, random_shape};
use crate::classic::encode::{Encoder, Output, Quantised, Source};
use crate::classic::window::ORIENTATIONS;
use fastrand::Rng;
use undula_format::Orientation;
use undula_format::encode::Pass;
use undula_format::plan::{Block, MOST_PLANES, Style};
use undula_simd::SimdLevel;

struct Case {
    block: Block,
    orientation: Orientation,
    measure: bool,
    pitch: usize,
    wide: Vec<i32>,
    narrow: Option<Vec<i16>>,
    /// The first plane, the bytes and the records.
    expected: (u8, Vec<u8>, Vec<Pass>),
}

impl Case {
    fn random(rng: &mut Rng, (width, height): (u16, u16)) -> Self {
        let depth = [MOST_PLANES, 17, 9, 9][rng.usize(..4)];
        let top = rng.u8(..depth);
        let plane = if rng.bool() { 0 } else { rng.u8(..=top) };
        let passes = if rng.u8(..32) == 0 { 0 } else { rng.u8(1..=if plane > 0 { 3 } else { 1 }) };
        let style = Style(rng.u8(..) & Style::CAUSAL.0);
        let values = random_coefficients(rng, width as usize * height as usize, top);
        Self::new(rng, Block { width, height, plane, passes, style, ..Block::default() }, &values)
    }

    fn new(rng: &mut Rng, block: Block, values: &[i64]) -> Self {
        let (orientation, width) = (ORIENTATIONS[rng.usize(..4)], block.width as usize);
        let top = values.iter().map(|value| value.unsigned_abs()).max().unwrap().checked_ilog2().map(|top| top as u8);
        let expected = top.filter(|top| block.passes > 0 && *top >= block.plane).map_or_else(Default::default, |top| {
            let whole = Block { plane: top, passes: 3 * (top - block.plane) + block.passes, ..block };
            let (bytes, records) = plain::measure(&whole, orientation, values);
            (top, bytes, records)
        });
        let pitch = width + rng.usize(..40);
        let mut wide = vec![-0x7777; pitch * (block.height as usize - 1) + width];
        for (to, from) in wide.chunks_mut(pitch).zip(values.chunks(width)) {
            to.iter_mut().zip(from).for_each(|(to, from)| *to = *from as i32);
        }
        let narrow = wide.iter().map(|&value| value.try_into().ok()).collect::<Option<_>>().filter(|_| rng.u8(..3) > 0);
        Self { block, orientation, measure: rng.bool(), pitch, wide, narrow, expected }
    }

    fn source(&self, tag: usize) -> Source<'_> {
        let Self { block, orientation, measure, pitch, .. } = self;
        let coefficients = self.narrow.as_deref().map_or(Quantised::Wide(&self.wide), Quantised::Narrow);
        Source { block, orientation: *orientation, coefficients, pitch: *pitch, measure: *measure, tag }
    }
}

fn check(encoder: &mut Encoder, level: SimdLevel, cases: &[Case]) {
    let mut output = Output::default();
    cases.iter().enumerate().for_each(|(tag, case)| encoder.push(level, case.source(tag), &mut output));
    encoder.flush(level, &mut output);
    output.blocks.sort_by_key(|block| block.0);
    assert!(output.blocks.iter().map(|block| block.0).eq(0..cases.len()));
    for ((_, coded), case) in output.blocks.iter().zip(cases) {
        let ((plane, bytes, records), name) = (&case.expected, format!("{}: {:?}", level.name(), case.block));
        assert_eq!((coded.plane, coded.passes as usize), (*plane, records.len()), "{name}");
        if case.measure {
            assert_eq!(&output.passes[coded.first_pass as usize..][..records.len()], records, "{name}");
        }
        assert!(&output.bytes[coded.start as usize..][..coded.length as usize] == bytes, "{name}");
    }
}

/// All at once, and in groups too small for the lanes.
fn check_every_route(cases: &[Case]) {
    let mut encoder = Encoder::default();
    for (level, count) in SimdLevel::available().flat_map(|level| [usize::MAX, 1, 20].map(|count| (level, count))) {
        cases.chunks(count).for_each(|cases| check(&mut encoder, level, cases));
    }
}

#[test]
fn blocks_of_every_shape_depth_and_stop_are_coded_as_the_standard_says() {
    let mut rng = Rng::with_seed(1);
    let mut shapes = Vec::from_iter((0..400).map(|_| random_shape(&mut rng)));
    for side in (1..=12).chain([31, 32, 33, 63, 65, 455, 819, 1023, 1024]) {
        let other = (4096 / side).min(1024);
        shapes.extend([(side, other), (other, side), (side, 1), (1, side)]);
    }
    check_every_route(&Vec::from_iter(shapes.into_iter().map(|shape| Case::random(&mut rng, shape))));
}

/// The most symbols, the most broken runs, the longest chains of propagation and the longest shifts.
#[test]
fn extreme_patterns_are_coded_as_the_standard_says() {
    const MOST: i64 = (1 << MOST_PLANES) - 1;
    let patterns: [fn(&mut Rng, usize, usize) -> i64; 7] = [
        |rng, _, _| rng.i64(-MOST..=MOST),
        |_, _, _| -MOST,
        |_, x, _| if x % 3 == 0 { i16::MIN } else { i16::MAX }.into(),
        |_, x, y| (x % 2 == 0 && y % 4 == 0).into(),
        |_, x, y| if x + y == 0 { 9 } else { 4 },
        |rng, x, y| if x + y == 0 { 9 } else { -4 * rng.i64(0..3).min(1) },
        |rng, x, y| if x + y == 0 { MOST } else { (rng.u8(..) == 0).into() },
    ];
    let (mut rng, mut cases) = (Rng::with_seed(2), Vec::new());
    for (width, height) in [(64, 64), (4, 1024), (1024, 4), (9, 455)] {
        for (pattern, style) in patterns.into_iter().flat_map(|pattern| [(pattern, Style(0)), (pattern, Style::CAUSAL)])
        {
            let values = Vec::from_iter((0..width * height).map(|i| pattern(&mut rng, i % width, i / width)));
            let block = Block { width: width as u16, height: height as u16, passes: 1, style, ..Block::default() };
            cases.push(Case::new(&mut rng, block, &values));
        }
    }
    check_every_route(&cases);
}
