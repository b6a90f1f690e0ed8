//! The encoders against the CPU's results.

use crate::counts::count_in;
use crate::images::{Content, Image, Owned, assert_same, gather};
use crate::support::{Case, GPU, download, fixtures, open};
use fastrand::Rng;
use undula_cpu::SimdLevel;
use undula_format::encode::{Blueprint, Description, Loss, Raster, Settings};
use undula_format::plan::{Block, Coder};
use undula_format::{Depth, ErrorKind, Plan, Request, Result, SampleType, Wavelet};
use undula_gpu::{Buffer, CodeJob, EncodeJob, Gpu, Pixels, RangeJob, RecodeJob};

const CODERS: [Coder; 2] = [Coder::Ht, Coder::Classic];
const BYTE: Depth = Depth { bits: 8, signed: false };

fn random_images(seed: u64, count: usize, coder: Coder, loss: Loss) -> Vec<Image> {
    let mut random = Rng::with_seed(seed);
    (0..count).map(|_| Image::random(&mut random, coder, loss)).collect()
}

/// A third stay on the host, a third are slices of one buffer that start anywhere, and a third have their own.
fn place(gpu: &Gpu, images: &[Image]) -> Vec<Option<Buffer>> {
    let (mut all, mut ranges) = (Vec::new(), Vec::new());
    for image in images {
        all.resize((all.len() + 1).next_multiple_of(image.raster.sample.size()), 0);
        ranges.push(all.len()..all.len() + image.bytes().len());
        all.extend_from_slice(image.bytes());
    }
    let shared = gpu.upload(&all).unwrap();
    let place = |(index, range)| match index % 3 {
        0 => Some(shared.slice(range)),
        1 => None,
        _ => Some(gpu.upload(&all[range]).unwrap()),
    };
    ranges.into_iter().enumerate().map(place).collect()
}

fn jobs<'a>(images: &'a [Image], buffers: &'a [Option<Buffer>]) -> Vec<EncodeJob<'a>> {
    let job = |(index, (image, buffer)): (usize, (&'a Image, &'a Option<Buffer>))| EncodeJob {
        plan: image.blueprint.plan(),
        raster: &image.raster,
        pixels: buffer.as_ref().map_or(Pixels::Host(image.bytes()), Pixels::Device),
        measure: crate::images::measures(index),
    };
    images.iter().zip(buffers).enumerate().map(job).collect()
}

fn cpu_jobs<'a>(images: &'a [Image], jobs: &[EncodeJob<'a>]) -> Vec<undula_cpu::EncodeJob<'a>> {
    let job = |(image, &EncodeJob { plan, raster, measure, .. }): (&'a Image, _)| undula_cpu::EncodeJob {
        plan,
        pixels: undula_cpu::Pixels::Raster(raster, image.bytes()),
        measure,
        allows_fixed_point: false,
    };
    images.iter().zip(jobs).map(job).collect()
}

fn encode(gpu: &Gpu, jobs: &[EncodeJob], threads: usize) -> Vec<Result<Vec<Owned>>> {
    gather(jobs.len(), |finish| gpu.encode(jobs, threads, finish))
}

fn check_lossless(gpu: &Gpu, images: &[Image], threads: usize) {
    let buffers = place(gpu, images);
    let jobs = jobs(images, &buffers);
    let expected =
        gather(jobs.len(), |finish| undula_cpu::encode(SimdLevel::best(), 1, &cpu_jobs(images, &jobs), finish));
    assert_same(&encode(gpu, &jobs, threads), &expected, |job| &images[job].name);
}

/// Codes the same coefficients on both devices, which must agree. Returns the blocks.
fn code_on_both(gpu: &Gpu, images: &[Image], jobs: &[CodeJob]) -> Vec<Result<Vec<Owned>>> {
    let values: Vec<Vec<u32>> = jobs.iter().map(|job| words(job.coefficients)).collect();
    let on_cpu = jobs.iter().zip(&values).map(|(job, coefficients)| undula_cpu::CodeJob {
        plan: job.plan,
        coefficients,
        measure: job.measure,
    });
    let expected =
        gather(jobs.len(), |finish| undula_cpu::code(SimdLevel::best(), 1, &on_cpu.collect::<Vec<_>>(), finish));
    assert_same(&gather(jobs.len(), |finish| gpu.code(jobs, 2, finish)), &expected, |job| &images[job].name);
    expected
}

fn words(buffer: &Buffer) -> Vec<u32> {
    download(buffer).as_chunks().0.iter().map(|word| u32::from_le_bytes(*word)).collect()
}

/// Floats differ by rounding, so the coefficients are compared first, and then what is made of the GPU's.
fn check_in_two_steps(gpu: &Gpu, images: &[Image]) {
    let buffers = place(gpu, images);
    let jobs = jobs(images, &buffers);
    let kept: Vec<_> = gpu.analyse(&jobs, 2).into_iter().map(Result::unwrap).collect();
    let expected = undula_cpu::analyse(SimdLevel::best(), 1, &cpu_jobs(images, &jobs));
    for ((image, found), expected) in images.iter().zip(&kept).zip(expected) {
        let (plan, found, expected) = (image.blueprint.plan(), words(found), expected.unwrap());
        let bits = plan.tile_components.iter().map(|one| one.depth.bits).max().unwrap_or(0);
        for (band, start) in plan.bands.iter().zip(plan.band_starts()) {
            let agree = |&at: &usize| match band.wavelet {
                Wavelet::Reversible => found[at] == expected[at],
                _ => (f32::from_bits(found[at]) - f32::from_bits(expected[at])).abs() < 2f32.powi(i32::from(bits) - 17),
            };
            let wrong = (start..start + band.window.area() as usize).find(|at| !agree(at));
            assert_eq!(wrong.map(|at| (at - start, found[at], expected[at])), None, "{band:?} of {}", image.name);
        }
    }
    let later = jobs.iter().zip(&kept).map(|(job, coefficients)| CodeJob {
        plan: job.plan,
        coefficients,
        measure: job.measure,
    });
    let blocks = code_on_both(gpu, images, &later.collect::<Vec<_>>());
    assert_same(&encode(gpu, &jobs, 2), &blocks, |job| &images[job].name);
}

#[test]
#[ignore = "needs a GPU or a software Vulkan"]
fn lossless_blocks_equal_the_cpus() {
    for coder in CODERS {
        check_lossless(&GPU, &random_images(1, if coder == Coder::Ht { 300 } else { 40 }, coder, Loss::None), 3);
    }
}

#[test]
#[ignore = "needs a GPU or a software Vulkan"]
fn lossy_coefficients_and_blocks_agree_with_the_cpus() {
    for (coder, quality) in CODERS.into_iter().flat_map(|coder| [(coder, 40.0), (coder, 97.0)]) {
        let count = if coder == Coder::Ht { 80 } else { 15 };
        check_in_two_steps(&GPU, &random_images(quality as u64, count, coder, Loss::Quality(quality)));
    }
}

/// Without levels, the samples are the coefficients. The deepest noise has more bytes than compaction first expects.
#[test]
#[ignore = "needs a GPU or a software Vulkan"]
fn the_worst_blocks_fit_their_rooms() {
    let mut random = Rng::with_seed(2);
    // Those of 128 columns and about 24 planes are the most that the usual `Cleanup` takes.
    for (bits, widest) in [(1, 1024), (8, 1024), (27, 1024), (22, 128), (23, 128), (24, 128)] {
        let blocks = [[64, 64], [widest, 4096 / widest], [4, 1024]];
        let shapes = blocks.into_iter().flat_map(|block| Content::ALL.map(|content| (block, content)));
        let image = |(block, content): ([u32; 2], _)| {
            let settings = Settings { levels: Some(0), block: Some(block), ..Settings::default() };
            Image::new(
                &mut random,
                &Description::new(2 * block[0], block[1], 1, Depth { bits, signed: true }),
                &settings,
                content,
            )
        };
        check_in_two_steps(&GPU, &shapes.map(image).collect::<Result<Vec<_>>>().unwrap());
    }
}

#[test]
#[ignore = "needs a GPU or a software Vulkan"]
fn any_rectangle_is_coded_down_to_any_pass() {
    let (mut random, images) = (Rng::with_seed(3), random_images(3, 60, Coder::Ht, Loss::None));
    let buffers = place(&GPU, &images);
    let kept: Vec<_> = GPU.analyse(&jobs(&images, &buffers), 1).into_iter().map(Result::unwrap).collect();
    let vary = |image: &Image| {
        let mut plan = image.blueprint.plan().clone();
        for block in &mut plan.blocks {
            let (left, top) = (random.u16(..block.width) / 2, random.u16(..block.height) / 2);
            let (width, height) = (random.u16(1..=block.width - left), random.u16(1..=block.height - top));
            let plane = random.u8(..plan.bands[block.band as usize].planes.min(6));
            let passes = if plane > 0 { random.u8(..4) } else { 1 };
            let style = undula_format::plan::Style(block.style.0 | random.u8(..2) << 3);
            *block = Block {
                x: block.x + left as u32,
                y: block.y + top as u32,
                width,
                height,
                plane,
                passes,
                style,
                ..*block
            };
        }
        plan
    };
    let plans: Vec<_> = images.iter().map(vary).collect();
    let jobs = plans.iter().zip(&kept).map(|(plan, coefficients)| CodeJob { plan, coefficients, measure: false });
    let blocks = code_on_both(&GPU, &images, &jobs.collect::<Vec<_>>());
    assert!(blocks.iter().flatten().flatten().filter(|block| block.passes == 3).count() > 100);
}

#[test]
#[ignore = "needs a GPU or a software Vulkan"]
fn lossy_blocks_do_not_depend_on_the_layout() {
    let (width, height) = (130, 70);
    let settings = Settings { loss: Loss::Quality(100.0), ..Settings::default() };
    let blueprint = Blueprint::new(&Description::new(width, height, 3, BYTE), &settings).unwrap();
    let mut pixels = vec![0; (3 * width * height) as usize];
    Rng::with_seed(9).fill(&mut pixels);
    let planes: Vec<_> = (0..3).flat_map(|channel| pixels.iter().skip(channel).step_by(3).copied()).collect();
    let rasters = [Raster::interleaved(SampleType::U8, width, 3), Raster::planar(SampleType::U8, [[width, height]; 3])];
    let job = |raster, bytes| EncodeJob { plan: blueprint.plan(), raster, pixels: Pixels::Host(bytes), measure: false };
    let results = encode(&GPU, &[job(&rasters[0], &pixels), job(&rasters[1], &planes)], 1);
    assert!(results[0].is_ok() && results[0] == results[1]);
}

#[test]
#[ignore = "needs a GPU or a software Vulkan"]
fn images_that_pass_the_memory_limit_are_divided() {
    let (gpu, mut random) = (open(), Rng::with_seed(4));
    gpu.set_memory_limit(600 << 10);
    for loss in [Loss::None, Loss::Quality(90.0)] {
        let image = |(tile, levels, origin)| {
            let description = Description { origin, ..Description::new(301, 263, 3, BYTE) };
            let settings = Settings { loss, tile, levels, block: Some([32, 32]), ..Settings::default() };
            Image::new(&mut random, &description, &settings, Content::Noise).unwrap()
        };
        let shapes = [
            (None, Some(2), [0, 0]),
            (None, Some(7), [37, 5]),
            (Some([70, 200]), None, [1, 1]),
            (None, Some(0), [3, 0]),
        ];
        let images = shapes.map(image);
        check_in_two_steps(&gpu, &images);
        let buffers = place(&gpu, &images);
        assert!(count_in("launches", || _ = encode(&gpu, &jobs(&images, &buffers), 1)) > 100);
        check_ranges(&gpu, &images);
        let whole = encode(&GPU, &jobs(&images, &place(&GPU, &images)), 1);
        assert_same(&encode(&gpu, &jobs(&images, &vec![None; images.len()]), 2), &whole, |job| &images[job].name);
    }
}

fn check_ranges(gpu: &Gpu, images: &[Image]) {
    let buffers = place(gpu, images);
    let (jobs, on_cpu): (Vec<_>, Vec<_>) = (jobs(images, &buffers).into_iter().zip(images))
        .map(|(EncodeJob { raster, pixels, .. }, image)| {
            let windows = &image.windows;
            (RangeJob { raster, pixels, windows }, undula_cpu::RangeJob { raster, pixels: image.bytes(), windows })
        })
        .unzip();
    for ((found, expected), image) in
        gpu.sample_range(&jobs, 2).into_iter().zip(undula_cpu::sample_range(SimdLevel::best(), 1, &on_cpu)).zip(images)
    {
        assert_eq!(found.ok(), expected.ok(), "{}", image.name);
    }
}

#[test]
#[ignore = "needs a GPU or a software Vulkan"]
fn the_range_of_samples_is_found() {
    check_ranges(&GPU, &random_images(5, 100, Coder::Ht, Loss::None));
}

#[test]
#[ignore = "needs a GPU or a software Vulkan"]
fn a_bad_job_fails_alone() {
    let (mut random, mut images) = (Rng::with_seed(6), random_images(6, 90, Coder::Ht, Loss::None));
    for image in &mut images {
        let component = random.usize(..image.windows.len());
        if let Some((x, y)) = random.choice(image.windows[component].points().collect::<Vec<_>>()) {
            let end = (image.raster.components[component].index(x, y) + 1) * image.raster.sample.size();
            image.bytes_mut()[end - 1] = 0xA5;
        }
    }
    check_lossless(&GPU, &images, 2);
    let (buffers, elsewhere) = (place(&GPU, &images), open().upload(images[2].bytes()).unwrap());
    let mut jobs = jobs(&images, &buffers);
    let before = encode(&GPU, &jobs, 2);
    let strays =
        before.iter().filter(|result| result.as_ref().is_err_and(|error| error.cause().contains("has the value")));
    assert!((10..80).contains(&strays.count()));
    let short = GPU.upload(&[]).unwrap();
    (jobs[0].pixels, jobs[1].pixels, jobs[2].pixels) =
        (Pixels::Device(&short), Pixels::Host(&[]), Pixels::Device(&elsewhere));
    let after = encode(&GPU, &jobs, 2);
    assert!(after[..3].iter().all(|result| result.as_ref().is_err_and(|error| error.kind() == ErrorKind::Request)));
    assert_eq!(after[3..], before[3..]);
}

#[test]
#[ignore = "needs a GPU or a software Vulkan"]
fn launches_do_not_depend_on_the_number_of_images() {
    let image =
        Image::new(&mut Rng::with_seed(7), &Description::new(70, 50, 3, BYTE), &Settings::default(), Content::Smooth)
            .unwrap();
    let buffers: Vec<_> = (0..40).map(|_| GPU.upload(image.bytes()).unwrap()).collect();
    let job = |buffer| EncodeJob {
        plan: image.blueprint.plan(),
        raster: &image.raster,
        pixels: Pixels::Device(buffer),
        measure: false,
    };
    let jobs: Vec<_> = buffers.iter().map(job).collect();
    let launches = |jobs| {
        count_in("launches", || {
            let results = encode(&GPU, jobs, 1);
            assert!(results.iter().all(|result| result.is_ok() && *result == results[0]));
        })
    };
    assert_eq!(launches(&jobs[..2]), launches(&jobs));
}

fn check_recoding(gpu: &Gpu, cases: &[Case]) {
    let whole =
        |case: &Case| Case::new(&case.name, case.bytes.clone(), Request { raw: true, ..Request::default() }).ok();
    let cases: Vec<_> = cases.iter().filter_map(whole).collect();
    let plans: Vec<Plan> = cases.iter().map(|case| case.plan().unwrap_or_default()).collect();
    for coder in CODERS {
        let (jobs, on_cpu): (Vec<_>, Vec<_>) =
            plans.iter().map(|plan| (RecodeJob { plan, coder }, undula_cpu::RecodeJob { plan, coder })).unzip();
        let expected = gather(jobs.len(), |finish| undula_cpu::recode(SimdLevel::best(), 1, &on_cpu, finish));
        assert_same(&gather(jobs.len(), |finish| gpu.recode(&jobs, 3, finish)), &expected, |job| &cases[job].name);
    }
}

#[test]
#[ignore = "needs a GPU or a software Vulkan"]
fn recoded_blocks_equal_the_cpus() {
    let (gpu, mut random, mut cases) = (open(), Rng::with_seed(8), fixtures());
    for mut case in fixtures() {
        let at = random.usize(case.bytes.len() / 2..case.bytes.len() - 8);
        case.bytes[at..at + 6].fill(0xF7);
        cases.push(case);
    }
    check_recoding(&gpu, &cases);
    gpu.set_memory_limit(100 << 10);
    check_recoding(&gpu, &cases[..12]);
}
