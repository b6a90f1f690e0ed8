//! Random images in random buffers, and the way back from their files.

use crate::{EncodeJob, Job, Pixels, SimdLevel};
use fastrand::Rng;
use std::sync::Mutex;
use undula_format::codestream::Component;
use undula_format::encode::{Blueprint, Description, Finish, Raster, Settings, Strides};
use undula_format::plan::Coder;
use undula_format::{Depth, Header, Input, Plan, Rect, Request, Result, SampleType};

pub struct Image {
    pub description: Description,
    pub planes: Vec<Vec<i32>>,
}

pub struct Buffer {
    pub raster: Raster,
    pub bytes: Vec<u8>,
}

impl Buffer {
    pub fn job<'a>(&'a self, blueprint: &'a Blueprint) -> EncodeJob<'a> {
        EncodeJob {
            plan: blueprint.plan(),
            pixels: Pixels::Raster(&self.raster, &self.bytes),
            measure: blueprint.measures(),
            allows_fixed_point: false,
        }
    }
}

pub fn random_description(random: &mut Rng, most_bits: u8) -> Description {
    let most = random.choice([[1, 40], [40, 1], [5, 5], [70, 70], [70, 70], [700, 20], [20, 700], [300, 300]]).unwrap();
    let depth = |random: &mut Rng| match random.u8(..3) {
        0 => Depth { bits: 8, signed: false },
        _ => Depth { bits: random.u8(1..=most_bits), signed: random.bool() },
    };
    let channels = random.choice([1, 1, 2, 3, 3, 3, 4, 6]).unwrap();
    let mut description = Description::new(random.u32(1..=most[0]), random.u32(1..=most[1]), channels, depth(random));
    description.origin = [0; 2].map(|_| random.choice([0, 0, 1, 127, 509, 1 << 20 | 3, u32::MAX - 701]).unwrap());
    if description.width.min(description.height) > 3 && (channels == 6 || channels == 2) {
        let subsampling = [random.u8(1..4).into(), random.u8(1..4).into()];
        description.components[1] = Component { depth: depth(random), subsampling };
    }
    description
}

pub fn random_settings(random: &mut Rng) -> Settings {
    let across = random.u32(2..=10);
    let block = [across, random.u32(2..=12 - across)].map(|log2| 1 << log2);
    Settings {
        coder: if random.u8(..4) == 0 { Coder::Classic } else { Coder::Ht },
        tile: (random.u8(..4) == 0).then(|| [random.u32(9..200), random.u32(9..200)]),
        precincts: Vec::from_iter((random.u8(..5) == 0).then(|| [2 << random.u32(..7), 2 << random.u32(..7)])),
        block: random.bool().then_some(block),
        levels: random.choice([None, None, Some(0), Some(1), Some(2), Some(6), Some(32)]).unwrap(),
        colour_transform: random.u8(..4) > 0,
        ..Settings::default()
    }
}

impl Image {
    /// Noise or a checkerboard over the whole range, a slope with a little noise, or a few spots.
    pub fn random(random: &mut Rng, description: Description) -> Self {
        let (pattern, mut image) = (random.u8(..6), Self { description, planes: Vec::new() });
        for (index, window) in image.windows().into_iter().enumerate() {
            let depth = image.description.components[index].depth;
            let (least, most) = (depth.least(), depth.most());
            let sample = |(x, y): (u32, u32)| match pattern {
                0 => random.i32(least..=most),
                1 => [least, most][(x ^ y ^ index as u32) as usize % 2],
                2 => [least, most][random.usize(..2)],
                3 => [0, most][(random.u32(..3000) == 0) as usize],
                _ => ((x % 999 + y % 777) as i32 + random.i32(0..20)).min(most),
            };
            image.planes.push(window.points().map(sample).collect());
        }
        image
    }

    pub fn windows(&self) -> Vec<Rect> {
        self.description.components.iter().map(|component| component.samples(self.description.area())).collect()
    }

    /// Interleaved or planar, with gaps that hold noise, and perhaps flipped or transposed.
    pub fn random_buffer(&self, random: &mut Rng) -> Buffer {
        let depths = self.description.components.iter().map(|component| component.depth);
        let sample = if random.u8(..8) == 0 { SampleType::I32 } else { SampleType::fitting(depths) };
        let (count, is_planar, shape) = (self.planes.len() as isize, random.u8(..3) == 0, random.u8(..8));
        let [width, height] = [self.description.width, self.description.height].map(|side| side as isize);
        let step = if is_planar { 1 } else { count } + (random.u8(..4) == 0) as isize;
        let (row, is_reversed) = (step * width + random.isize(0..2) * 5, random.bool());
        let (first, across, down) = match shape {
            0 => (step * (width - 1), -step, row),
            1 => (row * (height - 1), step, -row),
            2 => (0, step * height, step),
            _ => (0, step, row),
        };
        let mut bytes = vec![0; (row * height * if is_planar { count } else { 1 }) as usize * sample.size()];
        random.fill(&mut bytes);
        let mut raster = Raster { sample, components: Vec::new() };
        for ((index, window), plane) in (0..).zip(self.windows()).zip(&self.planes) {
            let place = if is_reversed { count - 1 - index } else { index } * if is_planar { row * height } else { 1 };
            let offset = first + place - window.x.start as isize * across - window.y.start as isize * down;
            let strides = Strides { offset, across, down };
            for ((x, y), value) in window.points().zip(plane) {
                let own = &mut bytes[strides.index(x, y) * sample.size()..][..sample.size()];
                own.copy_from_slice(&value.to_le_bytes()[..sample.size()]);
            }
            raster.components.push(strides);
        }
        Buffer { raster, bytes }
    }
}

/// The file of each job that `run` finishes.
pub fn files(blueprints: &[&Blueprint], run: impl FnOnce(Finish)) -> Vec<Result<Vec<u8>>> {
    let files = Mutex::new(vec![None; blueprints.len()]);
    run(&|index, coded| {
        let mut file = Vec::new();
        let result = coded.and_then(|coded| blueprints[index].write(&coded, &mut file)).map(|()| file);
        assert!(files.lock().unwrap()[index].replace(result).is_none(), "a job ended twice");
    });
    files.into_inner().unwrap().into_iter().map(|file| file.expect("every job ends")).collect()
}

pub fn encode_one(level: SimdLevel, threads: usize, blueprint: &Blueprint, job: EncodeJob) -> Vec<u8> {
    files(&[blueprint], |finish| crate::encode(level, threads, &[job], finish)).remove(0).unwrap()
}

pub fn with_plan<R>(file: &[u8], work: impl FnOnce(&Plan, &undula_format::Layout) -> R) -> R {
    let (input, request) = (Input::Memory(file), Request { raw: true, planar: true, ..Request::default() });
    let header = Header::read(input).unwrap();
    let layout = header.layout(&request).unwrap();
    work(&Plan::new(input, &header, &request, &layout).unwrap(), &layout)
}

/// The samples of one component after another.
pub fn decode(file: &[u8]) -> Vec<i32> {
    with_plan(file, |plan, layout| {
        let mut out = vec![0; layout.bytes()];
        let mut jobs = [Job { plan, layout, out: &mut out, result: Ok(()) }];
        crate::decode(SimdLevel::best(), 1, &mut jobs);
        jobs[0].result.clone().unwrap();
        let spare = 32 - 8 * layout.sample.size() as u32;
        let sample = |bytes: &[u8]| {
            let value = bytes.iter().rev().fold(0, |value, &byte| value << 8 | byte as i32);
            if layout.sample.is_signed() { value << spare >> spare } else { value }
        };
        out.chunks(layout.sample.size()).map(sample).collect()
    })
}
