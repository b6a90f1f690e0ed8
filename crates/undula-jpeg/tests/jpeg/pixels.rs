//! The samples of valid files.

use super::*;
use files::*;

#[test]
fn fixtures_give_the_pixels_of_libjpeg_turbo_at_every_level() {
    for (name, level) in JPEGS.into_iter().flat_map(|name| SimdLevel::available().map(move |level| (name, level))) {
        let file = jpeg(name);
        let jpeg = read(&file).unwrap();
        assert!(pixels_at(level, 2, &jpeg).unwrap() == expected(name).planes, "{name} at {}", level.name());
        assert!(jpeg.warnings.is_empty(), "{name}");
    }
}

#[test]
fn floats_stay_near_the_integers() {
    for (name, level) in JPEGS.into_iter().flat_map(|name| SimdLevel::available().map(move |level| (name, level))) {
        let file = jpeg(name);
        let jpeg = read(&file).unwrap();
        let all = jpeg.coefficients(level, 1).unwrap();
        let floats = whole::<f32>(level, &jpeg.frame, Blocks::Grids(&all.grids()), Colours::Converted).unwrap();
        let Pnm { most, planes, .. } = expected(name);
        for (float, integer) in floats.concat().into_iter().zip(planes.concat()) {
            assert!((float - (integer - most / 2 - 1) as f32).abs() < 3.0, "{name}: {float} and {integer}");
        }
    }
}

#[test]
fn any_window_in_any_order_is_a_part_of_the_whole() {
    let (level, mut random) = (SimdLevel::best(), fastrand::Rng::with_seed(2));
    for name in ["colour", "colour_restarts", "mixed", "ycck"] {
        let file = jpeg(name);
        let jpeg = read(&file).unwrap();
        let (frame, all, own) = (&jpeg.frame, jpeg.coefficients(level, 1).unwrap(), jpeg.blocks(level, 1).unwrap());
        let grids = all.grids();
        let truth = whole::<i16>(level, frame, Blocks::Grids(&grids), Colours::Transformed).unwrap();
        for _ in 0..200 {
            let blocks = if random.bool() { own.clone() } else { Blocks::Grids(&grids) };
            let (left, first) = (random.u32(..frame.width), random.usize(..truth.len()));
            let (x, wanted) =
                (Span::new(left, random.u32(left..frame.width) + 1), first..random.usize(first..truth.len()) + 1);
            let ys: Vec<_> = (0..12).map(|_| random.u32(..frame.height)).collect();
            let rows = Rows::new(level, frame, blocks, Colours::Transformed, wanted.clone(), x);
            let ours: Vec<Vec<i16>> = samples(rows, wanted.len(), x.len(), ys.iter().copied()).unwrap();
            for (ours, truth) in ours.into_iter().zip(&truth[wanted]) {
                let theirs = ys.iter().flat_map(|y| x.range().map(move |x| truth[(y * frame.width + x) as usize]));
                assert!(theirs.eq(ours), "{name}: {x:?} of rows {ys:?}");
            }
        }
    }
}

/// libjpeg-turbo refuses these.
#[test]
fn a_sampling_that_does_not_divide_the_largest_repeats_samples() {
    let (level, file) = (SimdLevel::best(), jpeg("colour"));
    let jpeg = read(&file).unwrap();
    let all = jpeg.coefficients(level, 1).unwrap();
    let mut frame = Frame { colour: undula_jpeg::Colour::Unknown, width: 35, height: 29, ..jpeg.frame };
    frame.components.iter_mut().zip([[3, 4], [2, 3], [1, 1]]).for_each(|(component, new)| component.sampling = new);
    let blocks = Blocks::Grids(&all.grids());
    let [width, height] = frame.size(1);
    let stored = Rows::<i16>::new(level, &frame, blocks.clone(), Colours::Stored, 1..2, Span::new(0, width));
    let stored = samples(stored, 1, width, 0..height).unwrap();
    let repeated = (0..35 * 29).map(|at| stored[0][(at / 35 * 3 / 4 * width + at % 35 * 2 / 3) as usize]);
    assert!(repeated.eq(whole::<i16>(level, &frame, blocks, Colours::Converted).unwrap().remove(1)));
}

#[test]
#[ignore = "needs libjpeg-turbo 3"]
fn every_coding_and_sampling_gives_the_pixels_of_libjpeg_turbo() {
    let codings = ["", "-optimize -restart 3B", "-progressive", "-progressive -restart 1", "-arithmetic -restart 5B"];
    let codings = [&codings[..], &["-arithmetic -progressive"]].concat();
    let mut random = fastrand::Rng::with_seed(3);
    for (sampling, coding) in SAMPLINGS.iter().flat_map(|sampling| codings.iter().map(move |coding| (sampling, coding)))
    {
        for (bits, longest) in [(8, 6), (8, 40), (8, 200), (12, 70)] {
            let (size, quality) = ([(); 2].map(|()| random.u32(1..longest)), random.choice([25, 60, 90, 100]).unwrap());
            let command = format!("cjpeg -precision {bits} -quality {quality} -sample {sampling} {coding}");
            let file = pipe(&command, &Pnm::drawn(size, bits).file());
            assert!(pixels(&file).unwrap() == djpeg(&file).planes, "{command} at {size:?}");
        }
    }
}

#[test]
#[ignore = "needs libjpeg-turbo 3"]
fn threads_agree_on_a_large_scan_and_on_its_damage() {
    let (level, mut random) = (SimdLevel::best(), fastrand::Rng::with_seed(4));
    for options in ["", "-rgb", "-grayscale -quality 100", "-restart 7", "-sample 1x1 -optimize"] {
        let mut file = pipe(&format!("cjpeg {options}"), &Pnm::drawn([701, 650], 8).file());
        assert!(pixels_at(level, 5, &read(&file).unwrap()).unwrap() == djpeg(&file).planes, "{options}");
        let jpeg = read(&file).unwrap();
        let [all, sought] =
            [Blocks::Whole(jpeg.coefficients(level, 1).unwrap().into()), jpeg.blocks(level, 1).unwrap()]
                .map(|blocks| {
                    Rows::<i16>::new(level, &jpeg.frame, blocks, Colours::Converted, 0..1, Span::new(600, 620))
                })
                .map(|rows| samples(rows, 1, 20, [300, 40, 649, 301, 0].into_iter()));
        assert!(all == sought, "{options}");
        for _ in 0..10 {
            let at = random.usize(1000..file.len() - 2);
            let before = std::mem::replace(&mut file[at], random.u8(..255));
            let [one, five] = [1, 5].map(|threads| read(&file)?.coefficients(level, threads));
            assert!(one == five, "{options}: byte {at}");
            file[at] = before;
        }
    }
}

/// The arithmetic coder drops many zeros from the end of these.
#[test]
#[ignore = "needs libjpeg-turbo 3"]
fn flat_arithmetic_files_are_not_taken_for_cut_ones() {
    for (options, level) in ["", "-progressive"].into_iter().flat_map(|one| [0, 77, 128, 255].map(|level| (one, level)))
    {
        for busy_rows in [0, 30] {
            let mut image = Pnm::drawn([512; 2], 8);
            image.planes.iter_mut().for_each(|plane| plane[512 * busy_rows..].fill(level));
            let file = pipe(&format!("cjpeg -arithmetic {options}"), &image.file());
            assert!(pixels(&file).unwrap() == djpeg(&file).planes, "{level} {options}");
        }
    }
}
