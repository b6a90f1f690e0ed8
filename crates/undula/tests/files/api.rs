//! Batches, buffers, sources and errors.

use crate::support::*;
use std::io::Cursor;
use undula::{Decoder, ErrorKind, Item, PixelFormat, Request, Samples, Seekable};

#[test]
fn a_bad_item_fails_alone() {
    let (good, other, damaged) = (fixture("rgb.jhc"), fixture("signed.j2k"), damaged_block());
    let files = [&good[..], &[], &damaged, &other, &good[..900], b"GIF89a", &good];
    for Target { name, decoder } in TARGETS.iter() {
        let results = decoder.decode_batch(files.map(|file| (file, raw())));
        let outcomes: Vec<_> =
            results.iter().map(|one| one.as_ref().map(planes).map_err(|error| error.kind())).collect();
        let (foreign, ok) = (Err(ErrorKind::NotJpeg2000), |file: &[u8]| Ok(samples_of(file)));
        let expected = [
            ok(&good),
            foreign.clone(),
            Err(ErrorKind::Damaged),
            ok(&other),
            Err(ErrorKind::Truncated),
            foreign,
            ok(&good),
        ];
        assert!(outcomes == expected, "{name}");
    }
}

#[test]
fn more_files_than_may_be_open_are_one_batch() {
    let (path, request) = (fixture_path("grey.j2k"), Request { reduce: 2, ..raw() });
    let folder = tempfile::tempdir().unwrap();
    let padded = folder.path().join("padded.j2k");
    std::fs::write(&padded, [fixture("grey.j2k"), vec![0; 1 << 17]].concat()).unwrap();
    let expected = undula::decode(&path, &request).unwrap().samples;
    let results = undula::decode_batch(std::iter::repeat_n((&padded, request), 3000));
    assert!(results.len() == 3000 && results.into_iter().all(|image| image.unwrap().samples == expected));
}

#[test]
fn the_callers_buffer_is_filled_and_checked() {
    let file = fixture("12_bits.j2k");
    let item = Item::open(&file, Request::default()).unwrap();
    for Target { decoder, .. } in TARGETS.iter() {
        let mut out = vec![u16::MAX; item.layout().samples() + 1];
        assert_eq!(decoder.decode_into(&item, &mut out).unwrap_err().kind(), ErrorKind::Request);
        let misaligned = &mut bytemuck::cast_slice_mut::<_, u8>(&mut out)[1..][..item.layout().bytes()];
        assert_eq!(decoder.decode_into(&item, misaligned).unwrap_err().kind(), ErrorKind::Request);
        out.pop();
        assert_eq!(decoder.decode_into(&item, &mut out), Ok(vec![]));
        assert_eq!(Samples::U16(out), undula::decode(&file, &raw()).unwrap().samples);
    }
}

#[test]
fn pixels_are_interleaved_unless_planar() {
    let (file, bytes) =
        (fixture("rgb.jhc"), |samples: Vec<i32>| Samples::U8(samples.iter().map(|&one| one as u8).collect()));
    let rgb = samples_of(&file);
    let interleaved = (0..61 * 47).flat_map(|at| [rgb[0][at], rgb[1][at], rgb[2][at]]).collect();
    assert_eq!(undula::decode(&file, &Request::default()).unwrap().samples, bytes(interleaved));
    assert_eq!(undula::decode(&file, &Request { planar: true, ..raw() }).unwrap().samples, bytes(rgb.concat()));
}

#[test]
fn a_pixel_format_scales_and_fills() {
    let (file, format) = (fixture("12_bits.j2k"), |format| Request { format: Some(format), ..Request::default() });
    let grey: Vec<i32> =
        samples_of(&file)[0].iter().map(|&one| (f64::from(one) / 4095.0 * 255.0).round() as i32).collect();
    assert_decodes(&file, &format(PixelFormat::Rgba8), &[grey.clone(), grey.clone(), grey, vec![255; 61 * 47]], &[]);

    let file = fixture("rgb.jhc");
    let wide: Planes = samples_of(&file).iter().map(|plane| plane.iter().map(|one| one * 257).collect()).collect();
    assert_decodes(&file, &format(PixelFormat::Rgb16), &wide, &[]);
}

#[test]
fn a_reader_is_a_source_from_where_it_stands() {
    let mut reader = Cursor::new([b"prefix".to_vec(), fixture("rgb.j2k")].concat());
    reader.set_position(6);
    let image = undula::decode(&Seekable::new(reader).unwrap(), &raw()).unwrap();
    assert_eq!(planes(&image), samples_of(&fixture("rgb.j2k")));
    assert_eq!(undula::decode("no such file", &raw()).unwrap_err().kind(), ErrorKind::Io);
}

#[test]
fn a_huge_declared_size_is_an_error() {
    let mut file = fixture("rgb.jhc");
    for side in [1 << 24, u32::MAX] {
        set_numbers(&mut file[IMAGE_SIZE..], &[side, side]);
        set_numbers(&mut file[TILE_SIZE..], &[side, side]);
        for Target { decoder, .. } in TARGETS.iter() {
            assert_eq!(decoder.decode(&file, &raw()).unwrap_err().kind(), ErrorKind::TooLarge);
        }
    }
}

#[test]
fn verify_finds_what_decoding_finds() {
    let file = fixture("rgb.jhc");
    for Target { decoder, .. } in TARGETS.iter() {
        assert_eq!(decoder.verify(&file), Ok(vec![]));
        assert!(decoder.verify(&file[..file.len() - 2]).unwrap()[0].message.contains("EOC"));
        assert_eq!(decoder.verify(&damaged_block()).unwrap_err().kind(), ErrorKind::Damaged);
    }
}

#[test]
fn many_threads_may_decode_at_once() {
    let files = ["rgb.j2k", "rgb.jhc", "large.j2k"].map(|name| (fixture(name), samples_of(&fixture(name))));
    std::thread::scope(|scope| {
        for threads in [0, 0, 1, 2, 2] {
            let (decoder, files) = (Decoder::default().threads(threads), &files);
            scope.spawn(move || {
                for (file, expected) in files.iter().cycle().take(30) {
                    assert!(planes(&decoder.decode(file, &raw()).unwrap()) == *expected);
                }
            });
        }
    });
}
