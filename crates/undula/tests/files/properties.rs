//! Round trips over seeded random geometry, depths and options, on every device. UNDULA_CASES sets how many.

#[allow(dead_code)]
#[path = "../../../../tests/support/random.rs"]
mod random;

use crate::devices::check_agreement;
use crate::encoding::assert_round_trips;
use crate::pictures::*;
use crate::support::*;
use crate::windows::crop;
use fastrand::Rng;
use undula::format::encode::step_for_quality;
use undula::{Coder, Description, ErrorKind, Image, Loss, Request, Result, Settings};

/// Noise in some runs of columns, and nothing in the others, so that blocks without passes lie among the rest.
fn patchy(rng: &mut Rng) -> Picture {
    let (description, runs) = (random::description(rng, 100), rng.u32(..));
    let depths = Vec::from_iter(description.components.iter().map(|component| component.depth));
    Picture::new(description, |component, x, _| {
        let (least, most) = (depths[component].least(), depths[component].most());
        if runs >> (x / 128 % 32) & 1 == 0 { (least + most + 1) / 2 } else { rng.i32(least..=most) }
    })
}

/// Each has a seed, and is a batch of three pictures with its settings.
fn cases(share: u64) -> impl Iterator<Item = (Rng, Vec<Picture>, Settings)> {
    let count = std::env::var("UNDULA_CASES").map_or(24, |count| count.parse().unwrap());
    (0..count / share).map(move |index| {
        println!("case {index}");
        let mut rng = Rng::with_seed(share << 32 | index);
        let mut pictures = Vec::from_iter((0..2).map(|_| Picture::natural(random::description(&mut rng, 100), index)));
        pictures.push(patchy(&mut rng));
        let settings = random::settings(&mut rng, [Coder::Ht, Coder::Classic][index as usize % 2]);
        (rng, pictures, settings)
    })
}

/// All of each file, then a random part of it. Those from the CPU are first checked against each other.
fn assert_decode_alike(rng: &mut Rng, files: &[Vec<u8>]) {
    let mut batch: Vec<(&[u8], Request, Planes)> = Vec::new();
    for file in files {
        let info = undula::info(file).unwrap();
        let reduced = Request { reduce: rng.u8(..=info.levels.min(2)).into(), layers: Some(rng.u32(1..5)), ..raw() };
        let part = Request { region: Some(random::region(rng, [info.width, info.height])), ..reduced.clone() };
        batch.push((file, raw(), samples_of(file)));
        match undula::decode(file, &part) {
            Ok(image) => {
                assert!(planes(&image) == crop(&undula::decode(file, &reduced).unwrap(), &part), "{part:?}");
                batch.push((file, part, planes(&image)));
            }
            // A small region may hold no sample.
            Err(error) => assert_eq!(error.kind(), ErrorKind::Request, "{error}"),
        }
    }
    for Target { name, decoder } in TARGETS.iter() {
        let images = decoder.decode_batch(batch.iter().map(|(file, request, _)| (*file, request.clone())));
        for (image, (_, request, expected)) in images.into_iter().zip(&batch) {
            let checked = image.map_err(|error| error.to_string()).and_then(|image| check_agreement(&image, expected));
            assert_eq!(checked, Ok(()), "{name}: {request:?}");
        }
    }
}

#[test]
fn lossless_files_are_exact() {
    for (mut rng, pictures, settings) in cases(1) {
        assert_decode_alike(&mut rng, &assert_round_trips(&pictures, &settings));
    }
}

/// The root of the mean squared error that rounding does not explain, in quantiser steps. No coefficient is off by more
/// than one.
fn error_in_steps(picture: &Picture, file: &[u8], quality: f64) -> f64 {
    let (mut sum, decoded) = (0.0, samples_of(file));
    for ((ours, theirs), component) in picture.planes.iter().zip(&decoded).zip(&picture.description.components) {
        let step = step_for_quality(quality, f64::from(component.depth.bits).exp2());
        let error = |(a, b): (&i32, &i32)| ((f64::from(a.abs_diff(*b)) - 0.5).max(0.0) / step).powi(2);
        sum += ours.iter().zip(theirs).map(error).sum::<f64>();
    }
    (sum / picture.description.samples() as f64).sqrt()
}

#[test]
fn lossy_files_are_within_a_step_and_recode_without_loss() {
    for (mut rng, pictures, settings) in cases(3) {
        let quality = f64::from(rng.u8(70..=100));
        let (frames, settings) = (
            Vec::from_iter(pictures.iter().map(Picture::frame)),
            Settings { loss: Loss::Quality(quality), ..settings },
        );
        let other = Settings { coder: random::coder(&mut rng), container: settings.container, ..Settings::default() };
        let mut files = Vec::new();
        for target in executors() {
            files = target.encoder().encode_batch(&frames, &settings).into_iter().map(Result::unwrap).collect();
            let recoded = target.encoder().transcode_batch(&files, &other);
            for ((picture, file), recoded) in pictures.iter().zip(&files).zip(recoded) {
                let (error, case) =
                    (error_in_steps(picture, file, quality), (&target.name, &picture.description, &settings));
                assert!(error < 1.0, "{error} steps: {case:?}");
                assert!(samples_of(&recoded.unwrap().bytes) == samples_of(file), "recoding: {case:?}");
            }
        }
        assert_decode_alike(&mut rng, &files);
    }
}

#[test]
fn damage_stays_within_its_item() {
    let (mut batch, mut expected) = (Vec::new(), Vec::new());
    for (mut rng, pictures, settings) in cases(2) {
        for picture in pictures {
            let (good, mut bad) = picture.encode(&settings).map(|file| (file.clone(), file)).unwrap();
            let data = bad.windows(2).position(|pair| pair == [0xFF, SOD]).unwrap();
            (0..rng.u8(1..6)).for_each(|_| bad[rng.usize(data..good.len())] = rng.u8(..));
            batch.extend([bad, good]);
            expected.push(picture.planes);
        }
    }
    let samples = |image: Result<Image>| image.ok().map(|image| planes(&image));
    for Target { name, decoder } in TARGETS.iter() {
        let results =
            Vec::from_iter(decoder.decode_batch(batch.iter().map(|file| (file, raw()))).into_iter().map(samples));
        assert!(results.iter().step_by(2).any(Option::is_none), "{name}: no damage was found");
        for (index, (pair, expected)) in results.chunks(2).zip(&expected).enumerate() {
            assert!(pair[1].as_ref() == Some(expected), "{name}: the good file after damaged file {index}");
        }
    }
}

#[test]
fn a_wide_block_beside_an_empty_one_takes_nothing_from_the_image_before() {
    let (mut rng, description) = (Rng::with_seed(1), Description::new(256, 32, 1, U8));
    let loud = Picture::new(description.clone(), |_, _, _| 255);
    let quiet = Picture::new(description, |_, x, _| if x < 128 { rng.i32(125..132) } else { 128 });
    for picture in [loud, quiet] {
        let file =
            picture.encode(&Settings { block: Some([128, 32]), levels: Some(0), ..Settings::default() }).unwrap();
        assert_decodes(&file, &raw(), &picture.planes, &[]);
    }
}
