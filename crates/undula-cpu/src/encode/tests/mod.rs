//! Round trips through the decoder, over random geometry, depth and strides.

mod fixed;
mod support;

use crate::{CodeJob, EncodeJob, Lines, Pixels, RangeJob, RecodeJob, RowReader, RowSource, SimdLevel};
use fastrand::Rng;
use std::ops::Range;
use support::{Image, decode, encode_one, files, random_description, random_settings, with_plan};
use undula_format::encode::{Blueprint, Description, Loss, Settings};
use undula_format::picture::Role;
use undula_format::plan::Coder;
use undula_format::{Depth, ErrorKind, Header, Input, Rect, Result};

fn best() -> SimdLevel {
    SimdLevel::best()
}

fn in_two_steps(threads: usize, blueprint: &Blueprint, job: EncodeJob) -> Vec<u8> {
    let analysis = crate::analyse(best(), threads, &[job]).remove(0).unwrap();
    let job = CodeJob { plan: job.plan, coefficients: &analysis, measure: job.measure };
    files(&[blueprint], |finish| crate::code(best(), threads, &[job], finish)).remove(0).unwrap()
}

/// Returns the file, after checking that other threads, strides and the way in two steps give the same.
fn encode_every_way(random: &mut Rng, image: &Image, blueprint: &Blueprint) -> Vec<u8> {
    let buffers = [image.random_buffer(random), image.random_buffer(random)];
    let file = encode_one(best(), 1, blueprint, buffers[0].job(blueprint));
    assert!(encode_one(best(), 5, blueprint, buffers[1].job(blueprint)) == file, "threads or strides change the bytes");
    assert!(in_two_steps(random.usize(1..4), blueprint, buffers[0].job(blueprint)) == file, "two steps differ");
    file
}

#[test]
fn lossless_files_decode_to_their_samples_and_are_the_same_every_way() {
    for seed in 0..600 {
        let mut random = Rng::with_seed(seed);
        let (description, settings) =
            (random_description(&mut random, [16, 27][seed as usize % 2]), random_settings(&mut random));
        println!("{seed}: {description:?} {settings:?}");
        let blueprint = Blueprint::new(&description, &settings).unwrap();
        let image = Image::random(&mut random, description);
        let file = encode_every_way(&mut random, &image, &blueprint);
        assert!(decode(&file) == image.planes.concat());
        let buffer = image.random_buffer(&mut random);
        for level in SimdLevel::available() {
            assert!(encode_one(level, 1, &blueprint, buffer.job(&blueprint)) == file, "{}", level.name());
        }
    }
}

#[test]
fn lossy_files_decode_within_their_step_and_are_the_same_every_way() {
    for seed in 0..300 {
        let mut random = Rng::with_seed(seed);
        let description = random_description(&mut random, 20);
        let settings = Settings { loss: Loss::Quality(90.0), ..random_settings(&mut random) };
        let settings = Settings { levels: settings.levels.map(|levels| levels.min(7)), ..settings };
        let share = random.choice([0.01, 0.002, 0.000_02]).unwrap();
        println!("{seed}: {share} {description:?} {settings:?}");
        let step = |index: usize| share * f64::from(1 << description.components[index].depth.bits);
        let blueprint = Blueprint::new(&description, &settings).unwrap().with_step(step(0));
        let image = Image::random(&mut random, description.clone());
        let buffer = image.random_buffer(&mut random);
        let others = SimdLevel::available().map(|level| encode_one(level, 1, &blueprint, buffer.job(&blueprint)));
        for file in others.chain([encode_every_way(&mut random, &image, &blueprint)]) {
            let mut decoded = decode(&file).into_iter();
            for (index, plane) in image.planes.iter().enumerate() {
                let worst = plane.iter().zip(&mut decoded).map(|(a, b)| a.abs_diff(b)).max().unwrap_or(0);
                assert!(worst as f64 <= 8.0 * step(index), "off by {worst} at a step of {}", step(index));
            }
        }
    }
}

/// They wrap around the rings, and have many patches across. The last needs a second try in 32 bits.
#[test]
fn large_images_round_trip() {
    let mut random = Rng::with_seed(5);
    let cases = [(3, 8, Coder::Ht, None), (1, 16, Coder::Classic, Some([16, 256])), (1, 16, Coder::Ht, None)];
    for (channels, bits, coder, block) in cases {
        let usual = Description::new(1400, 2300 / channels as u32, channels, Depth { bits, signed: false });
        let description = Description { origin: [511, 127], ..usual };
        let plane = |_| {
            description.area().points().map(|(x, y)| ((x * y / 512 + x % 3) % (1 << bits.min(12))) as i32).collect()
        };
        let mut image = Image { planes: (0..channels).map(plane).collect(), description };
        *image.planes[0].last_mut().unwrap() = (1 << bits.min(14)) - 1;
        for loss in [Loss::None, Loss::Quality(100.0)] {
            let blueprint = Blueprint::new(&image.description, &Settings { coder, block, loss, ..Settings::default() });
            let decoded = decode(&encode_every_way(&mut random, &image, &blueprint.unwrap().with_step(0.02)));
            assert!(decoded == image.planes.concat(), "{coder:?}, {bits} bits, {loss:?}");
        }
    }
}

#[test]
fn a_sample_of_the_rows_has_the_coefficients_of_the_whole() {
    for seed in 0..60 {
        let mut random = Rng::with_seed(seed);
        let (description, loss) =
            (random_description(&mut random, 16), [Loss::None, Loss::Quality(80.0)][seed as usize % 2]);
        let blueprint = Blueprint::new(&description, &Settings { loss, ..random_settings(&mut random) }).unwrap();
        let buffer = Image::random(&mut random, description).random_buffer(&mut random);
        let (job, mut plan) = (buffer.job(&blueprint), blueprint.plan().clone());
        for block in &mut plan.blocks {
            (block.y, block.height) = (block.y + random.u32(..u32::from(block.height)), 1);
        }
        let analyses = crate::analyse(best(), 2, &[EncodeJob { plan: &plan, ..job }, job]);
        let ([part, whole], starts) = ([0, 1].map(|index| analyses[index].as_ref().unwrap()), plan.band_starts());
        for block in &plan.blocks {
            let start = starts[block.band as usize] + plan.band(block).window.index_of(block.x, block.y);
            assert_eq!(part[start..][..block.width.into()], whole[start..][..block.width.into()], "seed {seed}");
        }
    }
}

struct Planes<'a>(&'a Image, Range<usize>, Rect);

impl RowSource for Planes<'_> {
    fn open(&self, components: Range<usize>, window: Rect) -> Result<Box<dyn RowReader + '_>> {
        Ok(Box::new(Planes(self.0, components, window)))
    }
}

impl RowReader for Planes<'_> {
    fn read(&mut self, y: u32, mut lines: Lines<'_>, pitch: usize) -> Result<()> {
        let Self(image, components, window) = self;
        assert_eq!(y, window.y.start, "rows come in order");
        window.y.start += 1;
        for (line, index) in components.clone().enumerate() {
            let (own, shift) = (image.windows()[index], image.description.components[index].depth.level_shift());
            for (at, x) in (line * pitch..).zip(window.x.range()) {
                let value = image.planes[index][own.index_of(x, y)] - shift;
                match &mut lines {
                    Lines::Narrow(lines) => lines[at] = value as i16,
                    Lines::Wide(lines) => lines[at] = value,
                    Lines::Float(lines) => lines[at] = value as f32,
                }
            }
        }
        Ok(())
    }
}

#[test]
fn a_source_of_rows_gives_the_bytes_of_a_raster() {
    for seed in 0..120 {
        let mut random = Rng::with_seed(seed);
        let (description, loss) =
            (random_description(&mut random, 16), [Loss::None, Loss::Quality(80.0)][seed as usize % 2]);
        let settings = Settings { loss, colour_transform: false, ..random_settings(&mut random) };
        let blueprint = Blueprint::new(&description, &settings).unwrap();
        let image = Image::random(&mut random, description);
        let (buffer, source) = (image.random_buffer(&mut random), Planes(&image, 0..0, Rect::default()));
        let file = encode_one(best(), 1, &blueprint, buffer.job(&blueprint));
        for threads in [1, 3] {
            let job = EncodeJob { pixels: Pixels::Source(&source), ..buffer.job(&blueprint) };
            assert!(encode_one(best(), threads, &blueprint, job) == file, "seed {seed}, {threads} threads");
        }
    }
}

#[test]
fn a_bad_job_fails_alone() {
    let mut random = Rng::with_seed(6);
    let description = Description::new(90, 70, 3, Depth { bits: 12, signed: false });
    let blueprint = Blueprint::new(&description, &Settings { coder: Coder::Classic, ..Settings::default() }).unwrap();
    let mut image = Image::random(&mut random, description);
    let mut buffers = Vec::from_iter((0..3).map(|_| image.random_buffer(&mut random)));
    let (good, half) = (encode_one(best(), 1, &blueprint, buffers[0].job(&blueprint)), buffers[1].bytes.len() / 2);
    buffers[1].bytes.truncate(half);
    image.planes[2][90 * 70 - 1] = 4096;
    buffers.insert(2, image.random_buffer(&mut random));
    let jobs: Vec<_> = buffers.iter().map(|buffer| buffer.job(&blueprint)).collect();
    for threads in [1, 2] {
        let files = files(&[&blueprint; 4], |finish| crate::encode(best(), threads, &jobs, finish));
        assert!(files[0].as_ref() == Ok(&good) && files[3].as_ref() == Ok(&good));
        assert_eq!(files[1].as_ref().unwrap_err().kind(), ErrorKind::Request);
        assert!(files[2].as_ref().unwrap_err().cause().contains("4096"));
    }
}

#[test]
fn the_range_is_that_of_the_samples() {
    for seed in 0..200 {
        let mut random = Rng::with_seed(seed);
        let description = random_description(&mut random, 20);
        let image = Image::random(&mut random, description);
        let (buffer, all) = (image.random_buffer(&mut random), image.planes.concat());
        let job = RangeJob { raster: &buffer.raster, pixels: &buffer.bytes, windows: &image.windows() };
        let expected = [all.iter().min(), all.iter().max()].map(|value| i64::from(*value.unwrap()));
        assert_eq!(crate::sample_range(best(), random.usize(1..4), &[job]), [Ok(expected)], "seed {seed}");
    }
}

/// A rate cuts classic blocks after any pass, which takes the HT refinement passes to match.
#[test]
fn recoding_changes_no_sample() {
    let mut refined = 0;
    for seed in 0..150 {
        let mut random = Rng::with_seed(seed);
        let (mut description, is_cut) = (random_description(&mut random, 20), seed % 2 == 0);
        if is_cut {
            (description.width, description.height) = (random.u32(90..200), random.u32(90..200));
            description.roles.iter_mut().filter(|role| **role == Role::Alpha).for_each(|role| *role = Role::Other);
        }
        let settings = match is_cut {
            true => Settings { coder: Coder::Classic, loss: Loss::Rate(2.0), ..Settings::default() },
            false => random_settings(&mut random),
        };
        let blueprint = Blueprint::new(&description, &settings).unwrap();
        let buffer = Image::random(&mut random, description).random_buffer(&mut random);
        let mut file = encode_one(best(), 1, &blueprint, buffer.job(&blueprint));
        let expected = decode(&file);
        for coder in [Coder::Ht, Coder::Classic] {
            let (input, settings) = (Input::Memory(&file), Settings { coder, ..Settings::default() });
            let blueprint =
                Blueprint::recoding(input, &Header::read(input).unwrap(), &settings, &mut Vec::new()).unwrap();
            file = with_plan(&file, |plan, _| {
                refined += plan.blocks.iter().filter(|block| block.coder == Coder::Ht && block.passes > 1).count();
                let jobs = [RecodeJob { plan, coder }];
                files(&[&blueprint], |finish| crate::recode(best(), random.usize(1..4), &jobs, finish))
                    .remove(0)
                    .unwrap()
            });
            assert!(decode(&file) == expected, "seed {seed}, to {coder:?}");
        }
    }
    assert!(refined > 100, "{refined}");
}
