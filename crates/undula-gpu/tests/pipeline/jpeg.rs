//! JPEGs to pixels and to the bands of a wavelet, against the CPU's samples and a plain transform of them.

use crate::counts::count_in;
use crate::jpegs::{JPEGS, Pnm, SAMPLINGS, SOS, expected, find, jpeg, pipe};
use crate::support::{Case, GPU, download, open};
use fastrand::Rng;
use std::sync::Mutex;
use undula_format::encode::{Blueprint, Container, Description, Loss, Settings};
use undula_format::plan::Coder;
use undula_format::{Depth, ErrorKind, Plan, Rect, Request, Result, Span, Wavelet};
use undula_gpu::{Gpu, JpegBlocks, JpegJob};
use undula_jpeg::{Blocks, Colours, Context, Frame, Jpeg, Rows, Sample, SimdLevel};

fn read(file: &[u8]) -> Result<Jpeg<'_>> {
    Jpeg::read(file, &Context::default())
}

fn blueprint(frame: &Frame, settings: &Settings) -> Blueprint {
    let (count, depth) = (frame.components.len(), Depth { bits: frame.precision, signed: false });
    let mut description = Description::new(frame.width, frame.height, count, depth);
    if count == 4 {
        description.roles[3] = undula_format::picture::Role::Other;
    }
    for (index, component) in description.components.iter_mut().enumerate().filter(|_| settings.keep_chroma) {
        component.subsampling = frame.subsampling(index).unwrap();
    }
    let colour_transform = settings.colour_transform && !settings.keep_chroma;
    Blueprint::new(&description, &Settings { colour_transform, container: Container::File, ..settings.clone() })
        .unwrap()
}

/// T.800 F.4.8, in place.
fn lift(line: &mut [f64], start: u32, wavelet: Wavelet) {
    let (last, is_high) = (line.len() - 1, |at: usize| (start as usize + at) % 2 == 1);
    if last == 0 {
        return line[0] *= if is_high(0) { 2.0 } else { 1.0 };
    }
    for step in 0..wavelet.margin() as usize {
        for at in (0..=last).filter(|&at| is_high(at) == (step % 2 == 0)) {
            let sum = line[at.abs_diff(1)] + line[last - last.abs_diff(at + 1)];
            line[at] += match (wavelet, step) {
                (Wavelet::Irreversible, _) => sum * f64::from(Wavelet::LIFTING[step]),
                (_, 0) => -(sum / 2.0).floor(),
                _ => ((sum + 2.0) / 4.0).floor(),
            };
        }
    }
    for (at, value) in line.iter_mut().enumerate().filter(|_| wavelet == Wavelet::Irreversible) {
        *value *= f64::from(Wavelet::K).powi(if is_high(at) { 1 } else { -1 });
    }
}

/// One level. The bands are LL, HL, LH and HH.
fn split(mut rows: Vec<Vec<f64>>, window: Rect, wavelet: Wavelet) -> [Vec<Vec<f64>>; 4] {
    for x in 0..if window.is_empty() { 0 } else { window.width() as usize } {
        let mut column: Vec<_> = rows.iter().map(|row| row[x]).collect();
        lift(&mut column, window.y.start, wavelet);
        rows.iter_mut().zip(column).for_each(|(row, value)| row[x] = value);
    }
    rows.iter_mut().filter(|row| !row.is_empty()).for_each(|row| lift(row, window.x.start, wavelet));
    [0, 1, 2, 3].map(|band| {
        let skipped = [(window.x.start ^ band) % 2, (window.y.start ^ (band / 2)) % 2].map(|count| count as usize);
        let half = |row: &Vec<f64>| row.iter().copied().skip(skipped[0]).step_by(2).collect();
        rows.iter().skip(skipped[1]).step_by(2).map(half).collect()
    })
}

fn samples<T: Sample + Into<f64>>(mut rows: Rows<T>, window: Rect) -> Vec<Vec<f64>> {
    let mut line = vec![T::zeroed(); window.width() as usize + 15];
    let row = |y| {
        rows.read(y, &mut [&mut line]).unwrap();
        line[..window.width() as usize].iter().map(|&sample| sample.into()).collect()
    };
    window.y.range().map(row).collect()
}

fn expected_bands(jpeg: &Jpeg, plan: &Plan, planes: bool) -> Vec<Vec<f64>> {
    let (level, mut bands) = (SimdLevel::best(), vec![Vec::new(); plan.bands.len()]);
    let coefficients = jpeg.coefficients(level, 1).unwrap();
    let grids = coefficients.grids();
    for (tile, index) in plan.tiles.iter().flat_map(|tile| tile.components.clone().map(move |index| (tile, index))) {
        let one = &plan.tile_components[index];
        let pixels = if tile.colour_transform { Colours::Transformed } else { Colours::Converted };
        let (colours, wanted, x): (_, _, Span) =
            (if planes { Colours::Stored } else { pixels }, one.component..one.component + 1, one.window.x);
        let blocks = Blocks::Grids(&grids);
        let mut rows = match one.wavelet {
            Wavelet::Reversible => {
                samples(Rows::<i16>::new(level, &jpeg.frame, blocks, colours, wanted, x), one.window)
            }
            Wavelet::Irreversible => {
                samples(Rows::<f32>::new(level, &jpeg.frame, blocks, colours, wanted, x), one.window)
            }
        };
        let resolutions = &plan.resolutions[one.resolutions.clone()];
        for resolution in resolutions[1..].iter().rev() {
            let [low, highs @ ..] = split(rows, resolution.window, one.wavelet);
            resolution.bands.clone().zip(highs).for_each(|(band, rows)| bands[band] = rows.concat());
            rows = low;
        }
        bands[resolutions[0].bands.start] = rows.concat();
    }
    bands
}

/// As one batch, from the files and from their coefficients.
fn check_bands(gpu: &Gpu, files: &[Vec<u8>], settings: &Settings) {
    let (mut jpegs, planes): (Vec<_>, _) =
        (files.iter().map(|file| read(file).unwrap()).collect(), settings.keep_chroma);
    jpegs.retain(|Jpeg { frame, .. }| {
        !planes || (0..frame.components.len()).all(|one| frame.subsampling(one).is_some())
    });
    let blueprints: Vec<_> = jpegs.iter().map(|jpeg| blueprint(&jpeg.frame, settings)).collect();
    let coefficients = jpegs[0].coefficients(SimdLevel::best(), 1).unwrap();
    let grids = JpegBlocks::Grids(&jpegs[0].frame, &coefficients.grids());
    let inputs = jpegs.iter().map(JpegBlocks::File).zip(0..).chain([(grids, 0)]);
    let job = |(blocks, index): (_, usize)| JpegJob { plan: blueprints[index].plan(), blocks, planes, measure: false };
    for ((_, index), result) in inputs.clone().zip(gpu.analyse_jpegs(&inputs.map(job).collect::<Vec<_>>(), 2)) {
        let (plan, bytes) = (blueprints[index].plan(), download(&result.unwrap()));
        let mut words = bytes.as_chunks().0.iter();
        for (band, expected) in plan.bands.iter().zip(expected_bands(&jpegs[index], plan, planes)) {
            assert_eq!(expected.len() as u64, band.window.area());
            for (at, (expected, &word)) in expected.into_iter().zip(&mut words).enumerate() {
                let is_exact = band.wavelet == Wavelet::Reversible;
                let found =
                    if is_exact { i32::from_le_bytes(word).into() } else { f64::from(f32::from_le_bytes(word)) };
                assert!(
                    (found - expected).abs() < 0.02,
                    "JPEG {index}, {settings:?}, {band:?} at {at}: {found} for {expected}"
                );
            }
        }
    }
}

/// As one batch: the whole of each, and a random area. One that is damaged has the CPU's error.
fn check_pixels(gpu: &Gpu, files: &[Vec<u8>]) {
    let (jpegs, mut random): (Vec<_>, _) = (files.iter().map(|file| read(file).unwrap()).collect(), Rng::with_seed(4));
    let mut jobs = Vec::new();
    for jpeg in &jpegs {
        let whole = Rect { x: Span::new(0, jpeg.frame.width), y: Span::new(0, jpeg.frame.height) };
        let [x, y] = [whole.x.end, whole.y.end].map(|side| {
            let start = random.u32(..side);
            Span::new(start, random.u32(start + 1..=side))
        });
        jobs.extend([(jpeg, whole), (jpeg, Rect { x, y })]);
    }
    for (index, (found, (jpeg, area))) in gpu.decode_jpegs(&jobs, 2).into_iter().zip(jobs).enumerate() {
        let (level, Frame { precision, components, .. }) = (SimdLevel::best(), &jpeg.frame);
        let expected = jpeg.coefficients(level, 1).map(|coefficients| {
            let grids = coefficients.grids();
            let rows = |one| {
                Rows::<i16>::new(level, &jpeg.frame, Blocks::Grids(&grids), Colours::Converted, one..one + 1, area.x)
            };
            let planes: Vec<_> = (0..components.len()).map(|one| samples(rows(one), area).concat()).collect();
            let all = (0..planes[0].len())
                .flat_map(|at| planes.iter().map(move |plane| plane[at] as i32 + (1 << (precision - 1))));
            all.flat_map(|sample| sample.to_le_bytes().into_iter().take(precision.div_ceil(8).into())).collect()
        });
        assert!(found.map(|buffer| download(&buffer)) == expected, "JPEG {}, {area:?}", index / 2);
    }
}

fn results() -> [Settings; 3] {
    let usual = Settings::default();
    [usual.clone(), Settings { keep_chroma: true, ..usual.clone() }, Settings { loss: Loss::Quality(80.0), ..usual }]
}

fn encode(gpu: &Gpu, jpegs: &[Jpeg], settings: &Settings) -> Vec<Result<Vec<u8>>> {
    let blueprints: Vec<_> = jpegs.iter().map(|jpeg| blueprint(&jpeg.frame, settings)).collect();
    let jobs = jpegs.iter().zip(&blueprints).map(|(jpeg, blueprint)| JpegJob {
        plan: blueprint.plan(),
        blocks: JpegBlocks::File(jpeg),
        planes: false,
        measure: false,
    });
    let files = Mutex::new(vec![Ok(Vec::new()); jpegs.len()]);
    gpu.encode_jpegs(&jobs.collect::<Vec<_>>(), 1, &|job, coded| {
        let mut file = Vec::new();
        files.lock().unwrap()[job] = coded.and_then(|coded| blueprints[job].write(&coded, &mut file)).map(|()| file);
    });
    files.into_inner().unwrap()
}

fn cjpeg(size: [u32; 2], options: &str) -> Vec<u8> {
    pipe(&format!("cjpeg {options}"), &Pnm::drawn(size, 8).file())
}

#[test]
#[ignore = "needs a GPU or a software Vulkan"]
fn every_coding_and_colour_gives_the_pixels_and_the_bands() {
    let files = JPEGS.map(jpeg);
    check_pixels(&GPU, &files);
    for settings in results() {
        check_bands(&GPU, &files, &settings);
        check_bands(&GPU, &files[5..], &Settings { tile: Some([21, 17]), colour_transform: false, ..settings.clone() });
        check_bands(&GPU, &files[10..], &Settings { levels: Some(0), tile: Some([30, 36]), ..settings });
    }
}

#[test]
#[ignore = "needs a GPU or a software Vulkan, and libjpeg-turbo's cjpeg"]
fn every_sampling_and_size_gives_the_pixels_and_the_bands() {
    let sizes =
        [[8, 8], [16, 16], [24, 16], [15, 13], [16, 23], [1, 1], [4, 3], [1030, 9], [257, 20], [496, 5], [5, 1030]];
    let all = SAMPLINGS.iter().flat_map(|sampling| sizes.map(|size| (size, sampling))).enumerate();
    let some =
        all.filter(|(index, (size, _))| size[0].max(size[1]) < 100 || index / sizes.len() % 4 == 3 || index % 4 == 0);
    let files: Vec<_> = some.map(|(_, (size, sampling))| cjpeg(size, &format!("-sample {sampling}"))).collect();
    check_pixels(&GPU, &files);
    results().iter().for_each(|settings| check_bands(&GPU, &files, settings));
}

#[test]
#[ignore = "needs a GPU or a software Vulkan, and libjpeg-turbo's cjpeg"]
fn long_scans_fall_into_step() {
    let options = ["-quality 100 -optimize", "-rgb", "-restart 3", "-restart 5B -sample 2x1"];
    let mut files = options.map(|options| cjpeg([200, 120], options)).to_vec();
    // Its codes repeat, so a wrong guess stays wrong.
    let blank = Pnm { size: [1200, 640], most: 255, planes: vec![vec![200; 1200 * 640]; 3] };
    files.push(pipe("cjpeg", &blank.file()));
    assert!(files.iter().all(|file| file.len() > 8000));
    check_bands(&GPU, &files, &Settings { keep_chroma: true, ..Settings::default() });
}

#[test]
#[ignore = "needs a GPU or a software Vulkan, and libjpeg-turbo's cjpeg"]
fn a_large_image_goes_in_parts() {
    let (gpu, files) = (open(), ["", "-progressive"].map(|options| cjpeg([300, 420], options)));
    let jpegs = files.each_ref().map(|file| read(file).unwrap());
    let whole = encode(&gpu, &jpegs[..1], &Settings::default()).remove(0).unwrap();
    gpu.set_memory_limit(3 << 20);
    let in_parts =
        || assert!(encode(&gpu, &jpegs, &Settings::default()).iter().all(|file| file.as_ref() == Ok(&whole)));
    assert!(count_in("jpegs_decoded_on_host", in_parts) > 1);
}

#[test]
#[ignore = "needs a GPU or a software Vulkan"]
fn files_hold_libjpeg_turbos_pixels() {
    let files = JPEGS.map(jpeg);
    for coder in [Coder::Ht, Coder::Classic] {
        let jpegs = files.each_ref().map(|file| read(file).unwrap());
        for (name, file) in JPEGS.iter().zip(encode(&GPU, &jpegs, &Settings { coder, ..Settings::default() })) {
            let Pnm { planes, most, .. } = expected(name);
            let samples = (0..planes[0].len()).flat_map(|at| planes.iter().map(move |plane| plane[at]));
            let bytes = samples.flat_map(|sample| sample.to_le_bytes().into_iter().take(1 + usize::from(most > 255)));
            let decoded = Case::new(name, file.unwrap(), Request::default()).unwrap().on_cpu().unwrap();
            assert!(decoded.into_iter().eq(bytes), "{name}");
        }
    }
}

#[test]
#[ignore = "needs a GPU or a software Vulkan"]
fn damage_fails_alone_with_the_cpus_error() {
    let (mut random, mut files) = (Rng::with_seed(3), Vec::new());
    for original in ["colour", "colour_restarts", "colour_scans", "colour_progressive", "deep"].map(jpeg) {
        let data = find(&original, SOS).end..original.len() - 2;
        for _ in 0..12 {
            let (mut flipped, at) = (original.clone(), random.usize(data.clone()));
            flipped[at] ^= 1 << random.u8(..8);
            let [shorter, longer] = [at + 1, at - 1].map(|from| [&original[..at], &original[from..]].concat());
            files.extend([flipped, shorter, longer, original[..at].to_vec()]);
        }
        files.extend([original[..data.end - 1].to_vec(), original]);
    }
    files.retain(|file| read(file).is_ok());
    check_pixels(&GPU, &files);
    let jpegs: Vec<_> = files.iter().map(|file| read(file).unwrap()).collect();
    let errors = encode(&GPU, &jpegs, &Settings::default()).into_iter().map(Result::err);
    let mut sound = Vec::new();
    for ((found, jpeg), file) in errors.zip(&jpegs).zip(&files) {
        assert_eq!(found, jpeg.coefficients(SimdLevel::best(), 1).err());
        sound.extend(found.is_none().then(|| file.clone()));
    }
    assert!(sound.len() > 20 && sound.len() + 50 < files.len());
    check_bands(&GPU, &sound, &Settings::default());
}

#[test]
#[ignore = "needs a GPU or a software Vulkan"]
fn a_plan_or_coefficients_of_another_image_are_refused() {
    let file = jpeg("colour");
    let jpeg = read(&file).unwrap();
    let (frame, coefficients) = (&jpeg.frame, jpeg.coefficients(SimdLevel::best(), 1).unwrap());
    let (grids, taller) = (coefficients.grids(), Frame { height: 99, ..frame.clone() });
    let [own, other] = [frame, &taller].map(|frame| blueprint(frame, &Settings::default()));
    let jobs = [
        (&own, JpegBlocks::File(&jpeg), true),
        (&other, JpegBlocks::File(&jpeg), false),
        (&other, JpegBlocks::Grids(&taller, &grids), false),
        (&own, JpegBlocks::Grids(frame, &grids[..2]), false),
    ];
    let jobs =
        jobs.map(|(blueprint, blocks, planes)| JpegJob { plan: blueprint.plan(), blocks, planes, measure: false });
    for result in GPU.analyse_jpegs(&jobs, 1) {
        assert_eq!(result.err().map(|error| error.kind()), Some(ErrorKind::Request));
    }
}
