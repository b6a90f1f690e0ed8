//! The 9/7 wavelet in fixed point, against floats.

use super::support::{Image, decode, encode_one, random_description, random_settings};
use crate::{EncodeJob, SimdLevel};
use fastrand::Rng;
use undula_format::Depth;
use undula_format::encode::{Blueprint, Description, Loss, Settings};

/// The sizes and squared errors of the files with floats and with fixed point. Threads and strides must not change it.
fn sizes_and_errors(random: &mut Rng, image: &Image, settings: &Settings) -> [[f64; 2]; 2] {
    let (blueprint, best) = (Blueprint::new(&image.description, settings).unwrap(), SimdLevel::best());
    let buffers = [image.random_buffer(random), image.random_buffer(random)];
    let job = |index: usize| EncodeJob { allows_fixed_point: true, ..buffers[index].job(&blueprint) };
    let files = [buffers[0].job(&blueprint), job(0)].map(|job| encode_one(best, 1, &blueprint, job));
    assert!(encode_one(best, 3, &blueprint, job(1)) == files[1], "threads or strides change the bytes");
    let error = |file: &[u8]| {
        decode(file).iter().zip(image.planes.concat()).map(|(a, b)| f64::from(a - b).powi(2)).sum::<f64>()
    };
    let errors = files.each_ref().map(|file| error(file));
    for level in SimdLevel::available() {
        let own = error(&encode_one(level, 1, &blueprint, job(1)));
        assert!(own <= 1.02 * errors[0] + 3000.0, "{}: {own} for {}", level.name(), errors[0]);
    }
    [files.map(|file| file.len() as f64), errors]
}

#[test]
fn fixed_point_is_as_good_as_floats() {
    let (mut totals, mut differing) = ([0.0; 4], 0);
    for seed in 0..200 {
        let mut random = Rng::with_seed(seed);
        let description = random_description(&mut random, 8);
        let loss = Loss::Quality(random.u8(80..=91).into());
        let settings = Settings { loss, levels: Some(random.u8(3..7)), ..random_settings(&mut random) };
        println!("{seed}: {description:?} {settings:?}");
        let image = Image::random(&mut random, description);
        let found = sizes_and_errors(&mut random, &image, &settings);
        totals.iter_mut().zip(found.as_flattened()).for_each(|(total, own)| *total += own);
        differing += usize::from(found[1][0] != found[1][1]);
    }
    let [size, fixed_size, error, fixed_error] = totals;
    assert!(differing > 10, "{differing}");
    assert!(fixed_size < 1.001 * size && fixed_error < 1.004 * error, "{totals:?}");
}

/// The largest sums come from extreme samples with the signs of the filters' taps, across and down.
#[test]
fn no_sum_wraps() {
    let (mut random, mut differing) = (Rng::with_seed(97), 0);
    for index in 0..24 {
        let (width, height) = (random.u32(150..160), random.u32(150..160));
        let usual = Description::new(width, height, [1, 3][index % 2], Depth { bits: 8, signed: false });
        let description = Description { origin: [random.u32(..4), random.u32(..4)], ..usual };
        let [across, down] = [0; 2].map(|_| {
            Vec::from_iter((0..200).scan(false, |sign, _| {
                *sign ^= random.usize(..6) <= index % 5;
                Some(*sign)
            }))
        });
        let plane = |own: usize| {
            let sample =
                |(x, y): (u32, u32)| 255 * i32::from(across[x as usize] ^ down[y as usize] ^ (own == index / 2 % 4));
            description.area().points().map(sample).collect()
        };
        let image = Image { planes: (0..description.components.len()).map(plane).collect(), description };
        let [_, errors] =
            sizes_and_errors(&mut random, &image, &Settings { loss: Loss::Quality(90.0), ..Settings::default() });
        differing += usize::from(errors[0] != errors[1]);
    }
    assert!(differing > 12, "only {differing} had fixed point");
}
