//! The scores of the CPU.

#[path = "../../../../tests/support/clips.rs"]
mod clips;
mod libvmaf;
mod properties;
#[path = "../../../../tests/support/mod.rs"]
mod support;

use clips::Clip;
use undula_format::encode::Raster;
use undula_format::{Depth, SampleType};
use undula_metrics::{Colour, Comparison, Pair, Scorer, Shape, View, cpu};
use undula_simd::SimdLevel;

fn shape_of(clip: &Clip) -> Shape {
    Shape { sizes: clip.sizes.clone(), depth: Depth { bits: clip.bits, signed: false }, colour: Colour::YCbCr }
}

fn compare(scorer: &Scorer, [reference, distorted]: &[Clip; 2], level: SimdLevel, threads: usize) -> Comparison {
    let shape = &shape_of(reference);
    let raster = &Raster::planar(SampleType::fitting([shape.depth].into_iter()), shape.sizes.clone());
    let view = |pixels| View { raster, pixels };
    let pair = |at: usize| Pair {
        shape,
        reference: view(&reference.frames[at][..]),
        distorted: view(&distorted.frames[at]),
        previous: at.checked_sub(1).map(|before| view(&reference.frames[before])),
    };
    scorer.check(shape).unwrap();
    let sums =
        cpu::measure(level, threads, scorer.wanted(), &(0..reference.frames.len()).map(pair).collect::<Vec<_>>());
    scorer.compare(shape, &sums.into_iter().map(Result::unwrap).collect::<Vec<_>>())
}
