//! From streams to coefficients, and from those to pixels.

use crate::support::*;
use undula::{Coefficients, Decoder, ErrorKind, Item, Orientation, Region, Request};

fn coefficients(decoder: &Decoder, file: &[u8]) -> Coefficients {
    decoder.coefficients(vec![&Item::open(file, raw()).unwrap()]).remove(0).unwrap()
}

#[test]
fn two_steps_give_the_pixels_of_one_for_a_mixed_batch() {
    let (rows, region) = (fixtures(), Some(Region { x: 3, y: 0, width: 9, height: 1 }));
    let requests = [Request::default(), Request { region, ..raw() }, Request { reduce: 1, layers: Some(1), ..raw() }];
    let items = rows.iter().flat_map(|row| requests.iter().flat_map(|request| Item::open(&row.path, request.clone())));
    let items: Vec<Item> = items.filter(|item| item.request().reduce <= item.info().levels.into()).collect();
    for Target { name, decoder } in TARGETS.iter() {
        let all: Vec<_> = decoder.coefficients(items.iter().collect()).into_iter().map(Result::unwrap).collect();
        let images = decoder.synthesize(&all.iter().collect::<Vec<_>>());
        assert_eq!(images.len(), items.len());
        for (index, (two, one)) in images.into_iter().zip(decoder.decode_items(items.iter().collect())).enumerate() {
            let (two, one) = (two.unwrap(), one.unwrap());
            assert!(two.samples == one.samples && two.warnings == one.warnings, "{name}: item {index}");
        }
    }
}

#[test]
fn the_coarsest_band_is_the_smallest_picture() {
    for Target { decoder, .. } in TARGETS.iter() {
        // The last is lossy, and so its values have a step.
        for (name, most) in [("grey.j2k", 0), ("checks.jhc", 0), ("checks.j2k", 1)] {
            let (file, all) = (fixture(name), coefficients(decoder, &fixture(name)));
            let (bands, values) = (all.bands(), all.values().unwrap());
            assert!(bands.len() == 10 && bands[9].resolution == 3 && bands[9].values.end == values.len());
            assert_eq!((bands[0].orientation, bands[0].area.width(), bands[0].area.height()), (Orientation::Ll, 8, 6));
            let sample = |&value: &i32| ((value as f32 * bands[0].step).round() as i32 + 128).clamp(0, 255);
            let samples: Vec<i32> = values[bands[0].values.clone()].iter().map(sample).collect();
            let smallest = undula::decode(&file, &Request { reduce: 3, ..raw() }).unwrap();
            assert!(peak_error(&samples, &planes(&smallest)[0]) <= most, "{name}");
        }
    }
}

#[test]
fn edited_coefficients_change_the_picture() {
    let file = fixture("14_bits.jhc");
    for Target { name, decoder } in TARGETS.iter() {
        // A constant in the coarsest band is a constant in the picture. The second needs more than 16 bits.
        for (change, expected) in
            [(100, samples_of(&file)[0].iter().map(|one| one + 100).collect()), (1 << 16, vec![16383; 61 * 47])]
        {
            let mut all = coefficients(decoder, &file);
            let coarsest = all.bands().remove(0).values;
            all.values_mut().unwrap()[coarsest].iter_mut().for_each(|value| *value += change);
            assert!(planes(&decoder.synthesize(&[&all]).remove(0).unwrap()) == [expected], "{name}: {change}");
        }
    }
}

#[test]
fn each_step_may_take_another_device() {
    let (file, cpu) = (fixture("rgb.j2k"), Decoder::default());
    let on_cpu = coefficients(&cpu, &file);
    for Target { name, decoder } in TARGETS.iter() {
        let own = coefficients(decoder, &file);
        assert!(own.values() == on_cpu.values() && own.bands() == on_cpu.bands(), "{name}");
        for image in cpu.synthesize(&[&own]).into_iter().chain(decoder.synthesize(&[&on_cpu, &own])) {
            assert!(planes(&image.unwrap()) == samples_of(&file), "{name}");
        }
    }
}

#[test]
fn a_bad_item_fails_alone_in_the_first_step() {
    let (good, damaged) = (fixture("rgb.jhc"), damaged_block());
    let items = [&damaged[..], &good[..900], &good].map(|file| Item::open(file, raw()).unwrap());
    for Target { decoder, .. } in TARGETS.iter() {
        let kinds =
            decoder.coefficients(items.iter().collect()).into_iter().map(|one| one.err().map(|error| error.kind()));
        assert_eq!(Vec::from_iter(kinds), [Some(ErrorKind::Damaged), Some(ErrorKind::Truncated), None]);
    }
}

#[cfg(feature = "gpu")]
#[test]
fn coefficients_stay_on_the_gpu_until_they_are_edited() {
    let file = fixture("rgb.jhc");
    let on_cpu = coefficients(&Decoder::default(), &file);
    assert!(on_cpu.gpu_values().is_none());
    for Target { decoder, .. } in gpus() {
        let (mut own, mut values) = (coefficients(decoder, &file), vec![0; on_cpu.values().unwrap().len()]);
        own.gpu_values().unwrap().download(bytemuck::cast_slice_mut::<i32, u8>(&mut values)).unwrap();
        assert!(values == *on_cpu.values().unwrap());
        own.values_mut().unwrap();
        assert!(own.gpu_values().is_none());
    }
}
