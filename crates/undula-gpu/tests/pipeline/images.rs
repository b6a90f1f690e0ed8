//! Random images in random layouts, and what the executors make of them.

use fastrand::Rng;
use std::sync::Mutex;
use undula_format::encode::{Blueprint, Description, Finish, Loss, Pass, Raster, Settings, Strides};
use undula_format::plan::Coder;
use undula_format::{Depth, Rect, Result, SampleType};

pub struct Image {
    pub name: String,
    pub blueprint: Blueprint,
    pub windows: Vec<Rect>,
    pub raster: Raster,
    words: Vec<u32>,
    length: usize,
}

#[derive(Clone, Copy, Debug)]
pub enum Content {
    Noise,
    /// Each sample is the least or the most.
    Extremes,
    Smooth,
    Sparse,
    /// Its MagSgn and VLC streams are full of stuffed bits.
    Checks,
}

impl Content {
    pub const ALL: [Self; 5] = [Self::Noise, Self::Extremes, Self::Smooth, Self::Sparse, Self::Checks];

    fn sample(self, random: &mut Rng, depth: Depth, x: u32, y: u32) -> i32 {
        let (least, most, middle) = (depth.least(), depth.most(), depth.level_shift());
        match self {
            Self::Noise => random.i32(least..=most),
            Self::Extremes => [least, most][random.usize(..2)],
            Self::Smooth => (least + ((x % 512 + y % 300 * 2) / 5) as i32 + random.i32(0..3)).min(most),
            Self::Sparse if random.u32(..200) == 0 => random.i32(least..=most),
            Self::Sparse => middle,
            Self::Checks if (x ^ y) & 1 == 0 || (y / 9).is_multiple_of(2) => least,
            Self::Checks => most,
        }
    }
}

/// Planar or interleaved, perhaps flipped, turned or padded. Returns the number of samples too.
fn random_strides(random: &mut Rng, windows: &[Rect]) -> (Vec<Strides>, usize) {
    let interleaved = windows.iter().all(|window| *window == windows[0]) && random.u8(..3) > 0;
    let (padding, turned) = ([0, 0, 1, 700][random.usize(..4)], random.u8(..6) == 0);
    let (flipped, mut end) = ([(); 2].map(|()| random.u8(..6) == 0), random.isize(0..3));
    let (first, step) = (end, if interleaved { windows.len() as isize } else { 1 });
    let strides = windows.iter().zip(0..).map(|(window, index)| {
        let spans = if turned { [window.y, window.x] } else { [window.x, window.y] };
        let mut steps = [step, step * spans[0].len() as isize + padding];
        let mut offset = if interleaved { first + index } else { end };
        end = offset + steps[1] * spans[1].len() as isize - if interleaved { index } else { 0 };
        for ((step, span), flipped) in steps.iter_mut().zip(spans).zip(flipped) {
            offset += if flipped { span.end as isize - 1 } else { -(span.start as isize) } * *step;
            *step *= if flipped { -1 } else { 1 };
        }
        Strides { offset, across: steps[turned as usize], down: steps[!turned as usize] }
    });
    (strides.collect(), end as usize)
}

impl Image {
    pub fn new(random: &mut Rng, description: &Description, settings: &Settings, content: Content) -> Result<Self> {
        let blueprint = Blueprint::new(description, settings)?;
        let windows: Vec<_> = description.components.iter().map(|one| one.samples(description.area())).collect();
        let fitting = SampleType::fitting(description.components.iter().map(|one| one.depth));
        let sample = if random.u8(..8) == 0 { SampleType::I32 } else { fitting };
        let (components, count) = random_strides(random, &windows);
        let mut words: Vec<_> = (0..(count * sample.size()).div_ceil(4)).map(|_| random.u32(..)).collect();
        let name = format!("{content:?} as {sample:?} at {components:?}, {description:?}, {settings:?}");
        for ((component, window), strides) in description.components.iter().zip(&windows).zip(&components) {
            for (x, y) in window.points() {
                let value = content.sample(random, component.depth, x, y).to_le_bytes();
                bytemuck::cast_slice_mut(&mut words)[strides.index(x, y) * sample.size()..][..sample.size()]
                    .copy_from_slice(&value[..sample.size()]);
            }
        }
        let (raster, length) = (Raster { sample, components }, count * sample.size());
        Ok(Self { name, blueprint, windows, raster, words, length })
    }

    pub fn random(random: &mut Rng, coder: Coder, loss: Loss) -> Self {
        let mut side = || [random.u32(1..6), random.u32(1..40), random.u32(40..150), 64][random.usize(..4)];
        let (width, height) = (side(), side());
        let bits = [8, 8, 8, 12, 16, random.u8(1..=27)][random.usize(..6)];
        let channels = [1, 2, 3, 3, 3, 4, 5][random.usize(..7)];
        let mut description = Description::new(width, height, channels, Depth { bits, signed: random.u8(..5) == 0 });
        if random.bool() {
            description.origin = [(); 2].map(|()| [random.u32(..70), u32::MAX - 200][(random.u8(..6) == 0) as usize]);
        }
        if channels != 3 && random.bool() {
            let last = &mut description.components[channels - 1];
            (last.subsampling, last.depth.bits) = ([(); 2].map(|()| random.u32(1..4) as _), random.u8(1..17));
        }
        let across = random.u32(2..=10);
        let settings = Settings {
            coder,
            loss,
            tile: (random.u8(..4) == 0).then(|| [(); 2].map(|()| random.u32(9..90))),
            block: random.bool().then(|| [1 << across, 1 << random.u32(2..=12 - across)]),
            precincts: if random.u8(..6) == 0 { vec![[16, 8]] } else { Vec::new() },
            levels: random.bool().then(|| random.u8(..8)),
            colour_transform: random.u8(..5) > 0,
            ..Settings::default()
        };
        let content = random.choice(Content::ALL).unwrap();
        Self::new(random, &description, &settings, content).unwrap()
    }

    pub fn bytes(&self) -> &[u8] {
        &bytemuck::cast_slice(&self.words)[..self.length]
    }

    pub fn bytes_mut(&mut self) -> &mut [u8] {
        &mut bytemuck::cast_slice_mut(&mut self.words)[..self.length]
    }
}

/// A coded block that does not depend on where its bytes lay.
#[derive(Clone, Debug, PartialEq)]
pub struct Owned {
    pub plane: u8,
    pub passes: u8,
    refinement: u16,
    pub bytes: Vec<u8>,
    measured: Vec<Pass>,
}

/// Only these jobs of a batch may ask for their passes. The others' `first_pass` means nothing.
pub fn measures(job: usize) -> bool {
    job.is_multiple_of(2)
}

/// The results of a batch, each of which must come once.
pub fn gather(count: usize, run: impl FnOnce(Finish)) -> Vec<Result<Vec<Owned>>> {
    let results = Mutex::new(vec![None; count]);
    run(&|index, coded| {
        let owned = coded.map(|coded| {
            let own = |block: &undula_format::encode::CodedBlock| Owned {
                plane: block.plane,
                passes: block.passes,
                refinement: block.refinement,
                bytes: if block.passes > 0 { coded.bytes(block).into() } else { Vec::new() },
                measured: coded
                    .passes
                    .iter()
                    .skip(block.first_pass as usize)
                    .take(if measures(index) { block.passes.into() } else { 0 })
                    .copied()
                    .collect(),
            };
            coded.blocks.iter().map(own).collect()
        });
        assert!(results.lock().unwrap()[index].replace(owned).is_none());
    });
    results.into_inner().unwrap().into_iter().map(Option::unwrap).collect()
}

pub fn assert_same<'a>(found: &[Result<Vec<Owned>>], expected: &[Result<Vec<Owned>>], name: impl Fn(usize) -> &'a str) {
    assert_eq!(found.len(), expected.len());
    for (job, pair) in found.iter().zip(expected).enumerate() {
        let (Ok(found), Ok(expected)) = pair else {
            let [found, expected] = [pair.0, pair.1].map(|result| result.as_ref().err().map(|error| error.kind()));
            assert_eq!(found, expected, "{:?} for {}", pair.0.as_ref().err(), name(job));
            continue;
        };
        assert_eq!(found.len(), expected.len());
        for (index, (found, expected)) in found.iter().zip(expected).enumerate() {
            assert_eq!(found, expected, "block {index} of job {job}: {}", name(job));
        }
    }
}
