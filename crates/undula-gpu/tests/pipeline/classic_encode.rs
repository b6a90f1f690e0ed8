//! The classic block encoder against the CPU's, on coefficients that no wavelet would give.

use crate::support::GPU;
use fastrand::Rng;
use std::sync::Mutex;
use undula_cpu::SimdLevel;
use undula_format::encode::{Finish, Pass};
use undula_format::plan::{Band, Block, Coder, MOST_PLANES, Style};
use undula_format::{Orientation, Plan, Rect, Span, Wavelet};
use undula_gpu::CodeJob;

/// Its first plane, passes, bytes and records.
type Outcome = (u8, u8, Vec<u8>, Vec<Pass>);

fn outcomes(measure: bool, run: impl FnOnce(Finish)) -> Vec<Outcome> {
    let all = Mutex::new(Vec::new());
    run(&|_, coded| {
        let coded = coded.unwrap();
        all.lock().unwrap().extend(coded.blocks.iter().map(|block| {
            let records = if measure { &coded.passes[block.first_pass as usize..][..block.passes.into()] } else { &[] };
            (block.plane, block.passes, coded.bytes(block).to_vec(), records.to_vec())
        }));
    });
    all.into_inner().unwrap()
}

/// A band for each block.
#[derive(Default)]
struct Blocks {
    plan: Plan<'static>,
    coefficients: Vec<u32>,
}

impl Blocks {
    fn add(
        &mut self,
        random: &mut Rng,
        [width, height]: [u16; 2],
        planes: u8,
        stop: (u8, u8),
        mut magnitude: impl FnMut(&mut Rng, u32, u32) -> u32,
    ) {
        let (index, (plane, passes)) = (self.plan.blocks.len(), stop);
        let window = Rect { x: Span::new(0, width.into()), y: Span::new(0, height.into()) };
        let orientation = [Orientation::Ll, Orientation::Hl, Orientation::Lh, Orientation::Hh][random.usize(..4)];
        let (wavelet, blocks) = (Wavelet::Reversible, index..index + 1);
        self.plan.bands.push(Band {
            orientation,
            wavelet,
            window,
            blocks,
            blocks_across: 1,
            planes,
            roi_shift: 0,
            step: 1.0,
        });
        let style = if random.u8(..3) == 0 { Style::CAUSAL } else { Style::default() };
        let (band, coder) = (index as u32, Coder::Classic);
        self.plan.blocks.push(Block { band, width, height, plane, passes, coder, style, ..Block::default() });
        for (x, y) in window.y.range().flat_map(|y| window.x.range().map(move |x| (x, y))) {
            let magnitude = magnitude(random, x, y);
            self.coefficients.push(if random.bool() { magnitude.wrapping_neg() } else { magnitude });
        }
    }

    fn check(mut self) {
        self.coefficients.extend([0; 64]);
        let (plan, coefficients) = (&self.plan, &self.coefficients[..]);
        let uploaded = GPU.upload(bytemuck::cast_slice(coefficients)).unwrap();
        for measure in [false, true] {
            let job = undula_cpu::CodeJob { plan, coefficients, measure };
            let expected = outcomes(measure, |finish| undula_cpu::code(SimdLevel::best(), 1, &[job], finish));
            let found =
                outcomes(measure, |finish| GPU.code(&[CodeJob { plan, coefficients: &uploaded, measure }], 1, finish));
            assert_eq!(found.len(), plan.blocks.len());
            for ((found, expected), block) in found.iter().zip(&expected).zip(&plan.blocks) {
                assert_eq!(found, expected, "{block:?}");
            }
        }
    }
}

#[test]
#[ignore = "needs a GPU or a software Vulkan"]
fn every_shape_density_and_stop() {
    let (mut random, mut blocks) = (Rng::with_seed(1), Blocks::default());
    let shapes = [[64, 64], [1024, 4], [4, 1024], [1, 1024], [1024, 1], [9, 455], [819, 5], [65, 63], [1, 1], [33, 32]];
    for index in 0..250 {
        let shape = shapes.get(index / 2).copied().unwrap_or_else(|| [random.u16(1..40), random.u16(1..24)]);
        let planes = random.u8(1..if index % 8 == 7 { MOST_PLANES + 1 } else { 7 });
        let plane = random.u8(..planes) * random.u8(..2);
        let stop = (plane, if plane > 0 { random.u8(1..=3) } else { 1 });
        let (rarity, spread) = ([1, 1, 3, 20, 300][random.usize(..5)], random.u8(1..=planes));
        blocks.add(&mut random, shape, planes, stop, |random, _, _| {
            (random.u32(..1 << planes) >> random.u8(..spread)) * u32::from(random.u32(..rarity) == 0)
        });
    }
    blocks.check();
}

#[test]
#[ignore = "needs a GPU or a software Vulkan"]
fn the_most_symbols_and_the_longest_chains() {
    let (mut random, mut blocks) = (Rng::with_seed(2), Blocks::default());
    type Pattern = fn(&mut Rng, u32, u32) -> u32;
    let patterns: [(u8, Pattern); 6] = [
        (MOST_PLANES, |random, _, _| random.u32(..1 << MOST_PLANES)),
        (1, |_, _, _| 1),
        // Every other column starts as a run that is interrupted at once.
        (1, |_, x, y| u32::from(x % 2 == 0 && y % 4 < 3)),
        // One sample propagates through the whole block.
        (2, |_, x, y| 1 + u32::from(x + y == 0)),
        // Contexts that have learnt the smallest Qe meet their less probable symbol.
        (24, |random, _, _| 1 << 23 | u32::from(random.u8(..) == 0)),
        (5, |_, _, _| 0),
    ];
    for (planes, magnitude) in patterns {
        blocks.add(&mut random, [64, 64], planes, (0, 1), magnitude);
    }
    blocks.check();
}
