//! The `.jpvol` format.

use super::*;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use undula::{Coder, ErrorKind, Item, ReadAt, Request, Source};

fn fixture(name: &str) -> Vec<u8> {
    std::fs::read(support::root().join("tests/volumes").join(name)).unwrap()
}

/// The content of each box of a kind, and where that starts.
fn boxes<'a>(file: &'a [u8], kind: &[u8; 4]) -> Vec<(usize, &'a [u8])> {
    let (mut found, mut at) = (Vec::new(), 0);
    while at < file.len() {
        let (header, length) = match support::number(&file[at..at + 4]) {
            1 => (16, support::number(&file[at + 8..at + 16])),
            length => (8, length),
        };
        found.extend((&file[at + 4..at + 8] == kind).then(|| (at + header, &file[at + header..at + length])));
        at += length;
    }
    found
}

/// Files of version 1 must open for ever, so these are never made again.
#[test]
fn the_first_files_still_decode() {
    let mut expected = placed(ramps([21, 13, 19, 1], 12));
    expected.header.rescale[18].slope = 0.25;
    for decoder in decoders() {
        assert_eq!(decode(&decoder, &fixture("lossless.jpvol"), &Selection::default()).unwrap(), expected);
        let lossy = decode(&decoder, &fixture("lossy.jpvol"), &Selection::default()).unwrap();
        assert!(peak_error(&lossy, &whole(&fixture("lossy.npy"))) <= 1);
    }
}

/// The inverse transform in the words of docs/jpvol.md.
fn inverse_along_z(x: &mut [f64], is_exact: bool) {
    let n = x.len();
    for d in [4, 2, 1].into_iter().filter(|&d| d < n) {
        let sum = |x: &[f64], z: usize| x[z.abs_diff(d)] + x[if z + d < n { z + d } else { z - d }];
        for z in (0..n).step_by(2 * d) {
            x[z] = if is_exact { x[z] - ((sum(x, z) + 2.0) / 4.0).floor() } else { x[z] * 0.75 - sum(x, z) / 3.0 };
        }
        for z in (d..n).step_by(2 * d) {
            x[z] = if is_exact { x[z] + (sum(x, z) / 2.0).floor() } else { x[z] / 0.75 + sum(x, z) / 2.0 };
        }
    }
}

#[test]
fn files_follow_the_specification() {
    let decoder = Decoder::default();
    for (count, loss) in (1..=16).flat_map(|count| [(count, Loss::None), (count, Loss::Quality(100.0))]) {
        let volume = ramps([19, 11, count, 3], 8);
        let file = encode(&volume, loss);
        let (lengths, mut rest) = boxes(&file, b"vslb")[0].1.split_at(8 * count as usize);
        let planes = lengths.chunks(8).map(|length| rest.split_off(..support::number(length)).unwrap());
        let planes: Vec<_> = planes.map(|plane| Item::open(plane, Request::default()).unwrap()).collect();
        let mut planes: Vec<_> = decoder.coefficients(planes.iter().collect()).into_iter().flatten().collect();
        for at in 0..planes[0].values().unwrap().len() {
            let mut column: Vec<f64> = planes.iter().map(|plane| plane.values().unwrap()[at].into()).collect();
            inverse_along_z(&mut column, loss == Loss::None);
            planes.iter_mut().zip(column).for_each(|(plane, x)| plane.values_mut().unwrap()[at] = x.round() as i32);
        }
        let images = decoder.synthesize(&planes.iter().collect::<Vec<_>>()).into_iter().flatten();
        let samples = Samples::U8(images.flat_map(|image| image.samples.bytes().to_vec()).collect());
        assert!(peak_error(&Volume { samples, ..volume }, &whole(&file)) <= u64::from(loss != Loss::None), "{count}");
    }
}

#[test]
fn extreme_samples_return_exactly_with_the_same_bytes_on_every_device() {
    let mut random = fastrand::Rng::with_seed(7);
    let cases = [
        ([1, 1, 1, 1], 1),
        ([37, 1, 2, 2], 3),
        ([35, 33, 16, 3], 8),
        ([33, 34, 19, 1], 16),
        ([2, 70, 37, 5], 12),
        ([34, 33, 13, 3], 24),
    ];
    for ((size, bits), pattern) in cases.into_iter().flat_map(|case| (0..3).map(move |pattern| (case, pattern))) {
        // The signs of the filters that gain the most, along each axis.
        let sign = |at: u32| u32::from(matches!(at % 16, 0 | 1 | 7..=9 | 15));
        let volume = draw(size, Depth { bits, signed: pattern == 1 }, |[x, y, z, channel]| match pattern {
            0 => ((x + y + z + channel) % 2).wrapping_neg(),
            1 => ((sign(x) + sign(y) + u32::from(matches!(z % 8, 3..=5)) + channel) % 2).wrapping_neg(),
            _ => random.u32(..),
        });
        let file = encode(&volume, Loss::None);
        for decoder in decoders() {
            assert!(volume.encode(&decoder.into(), &Settings::default()).unwrap() == file, "{size:?}");
            assert!(decode(&decoder, &file, &Selection::default()).unwrap() == volume, "{size:?} {pattern}");
        }
        let lossy = whole(&encode(&volume, Loss::Quality(100.0)));
        assert!(peak_error(&lossy, &volume) <= 1 + (1 << bits) / 100, "{size:?} {pattern}");
    }
}

#[test]
fn tiles_and_threads_change_no_sample() {
    let volume = ramps([70, 45, 35, 1], 12);
    let settings = Settings { tile: Some([32, 32]), levels: Some(2), block: Some([16, 16]), ..Settings::default() };
    for decoder in decoders() {
        let file = volume.encode(&decoder.threads(1).into(), &settings).unwrap();
        assert!(decode(&decoder.threads(3), &file, &Selection::default()).unwrap() == volume);
    }
}

/// The CPU streams blocks of up to 64 columns through the transform, and stores wider ones first.
#[test]
fn the_width_of_the_blocks_changes_no_sample() {
    let volume = ramps([150, 75, 18, 1], 12);
    let part = Selection { region: Some(Region { x: 69, y: 37, width: 70, height: 31 }), ..slices(5..17) };
    for (loss, selection) in
        [(Loss::None, Selection::default()), (Loss::None, part.clone()), (Loss::Quality(70.0), part)]
    {
        let [narrow, usual, wide] = [[8, 32], [64, 64], [128, 32]].map(|block| {
            let file =
                volume.encode(&Encoder::default(), &Settings { loss, block: Some(block), ..Settings::default() });
            decode(&Decoder::default(), &file.unwrap(), &selection).unwrap()
        });
        assert!(narrow == wide && usual == wide);
    }
}

#[test]
fn loss_follows_the_quality_and_the_rate() {
    let volume = ramps([64, 48, 21, 4], 12);
    let alpha = |volume: &Volume| values(&volume.samples).into_iter().skip(3).step_by(4).collect::<Vec<_>>();
    let (fine, coarse) = (encode(&volume, Loss::Quality(98.0)), encode(&volume, Loss::Quality(50.0)));
    let errors = [&fine, &coarse].map(|file| peak_error(&whole(file), &volume));
    assert!(coarse.len() < fine.len() && 0 < errors[0] && errors[0] < errors[1], "{errors:?}");
    // A quality means about the same as for pictures.
    let pages = volume.encode_tiff(&Encoder::default(), &Settings { loss: Loss::Quality(98.0), ..Settings::default() });
    assert!(2 * errors[0] <= 3 * peak_error(&whole(&pages.unwrap()), &volume));
    assert!(alpha(&whole(&coarse)) == alpha(&volume));
    let (grey, settings) = (ramps([64, 48, 21, 1], 12), Settings { loss: Loss::Rate(1.5), ..Settings::default() });
    for decoder in decoders() {
        assert!(peak_error(&decode(&decoder, &coarse, &Selection::default()).unwrap(), &whole(&coarse)) <= 1);
        let file = grey.encode(&decoder.into(), &settings).unwrap();
        let share = file.len() as f64 / (1.5 * 64.0 * 48.0 * 21.0 / 8.0);
        assert!((0.95..=1.0).contains(&share) && peak_error(&whole(&file), &grey) < 100, "{share}");
    }
    assert!(encode(&grey, Loss::Rate(16.0)) == encode(&grey, Loss::None));
}

#[test]
fn what_cannot_be_held_is_refused() {
    let refusal = |volume: &Volume, settings| volume.encode(&Encoder::default(), &settings).unwrap_err().to_string();
    let mut volume = ramps([8, 8, 3, 1], 12);
    assert!(refusal(&volume, Settings { coder: Coder::Classic, ..Settings::default() }).contains("HT"));
    assert!(refusal(&volume, Settings { loss: Loss::Rate(0.01), ..Settings::default() }).contains("rate"));
    assert!(refusal(&ramps([8, 8, 3, 1], 27), Settings::default()).contains("24 bits hold only"));
    volume.header.geometry.positions = vec![[0.0; 3]; 2];
    assert!(refusal(&volume, Settings::default()).contains("each slice"));
    let error = undula::decode(&fixture("lossless.jpvol"), &Request::default()).unwrap_err();
    assert!(error.kind() == ErrorKind::NotJpeg2000 && error.cause().contains("volume"));
}

#[test]
fn a_range_of_slices_reads_only_its_slabs() {
    struct Counted(Vec<u8>, AtomicU64);
    impl ReadAt for Counted {
        fn size(&self) -> u64 {
            self.0.len() as u64
        }

        fn read_at(&self, offset: u64, buffer: &mut [u8]) -> std::io::Result<()> {
            self.1.fetch_add(buffer.len() as u64, Relaxed);
            buffer.copy_from_slice(&self.0[offset as usize..][..buffer.len()]);
            Ok(())
        }
    }
    let volume = ramps([40, 30, 64, 1], 12);
    let file = Counted(encode(&volume, Loss::None), 0.into());
    let part = Reader::open(Source::Seekable(&file)).unwrap().decode(&Decoder::default(), &slices(35..40)).unwrap();
    assert!(part.slice(0) == volume.slice(35));
    let slabs = boxes(&file.0, b"vslb");
    assert!(file.1.into_inner() as usize <= slabs[2].1.len() + 2 * slabs[0].0);
}

#[test]
fn a_damaged_slab_is_named_and_the_others_decode() {
    let volume = ramps([40, 30, 50, 1], 12);
    let mut file = encode(&volume, Loss::None);
    let at = boxes(&file, b"vslb")[1].0 + 900;
    file[at] ^= 4;
    file.pop();
    for decoder in decoders() {
        let names = ["slab 1 (slices 16..32): damaged", "slab 3 (slices 48..50): cut short"];
        let errors =
            [decode(&decoder, &file, &Selection::default()).err(), Reader::open(&file).unwrap().verify(&decoder).err()];
        assert!(errors.iter().all(|error| names.iter().all(|name| error.as_ref().unwrap().cause().contains(name))));
        assert!(decode(&decoder, &file, &slices(32..48)).unwrap().slice(15) == volume.slice(47));
        let rest = decode(&decoder, &file, &Selection { partial: true, ..slices(2..50) }).unwrap();
        assert!(rest.warnings.len() == 2 && rest.warnings[0].message.contains(names[0]));
        for z in 2..50 {
            let is_lost = (16..32).contains(&z) || z >= 48;
            assert!(if is_lost {
                rest.slice(z - 2).iter().all(|&byte| byte == 0)
            } else {
                rest.slice(z - 2) == volume.slice(z)
            });
        }
    }
}

#[test]
fn every_changed_or_missing_byte_is_an_error() {
    let file = encode(&placed(ramps([6, 5, 3, 1], 8)), Loss::None);
    let fails = |file: &[u8]| decode(&Decoder::default(), file, &Selection::default()).is_err();
    for at in 0..file.len() {
        for flip in [1, 0x80] {
            let mut changed = file.clone();
            changed[at] ^= flip;
            assert!(fails(&changed) && fails(&file[..at]), "{at}");
        }
    }
}

#[test]
fn unknown_boxes_are_skipped_and_later_versions_refused() {
    let volume = ramps([6, 5, 3, 1], 8);
    let file = encode(&volume, Loss::None);
    let (index, extra) = (boxes(&file, b"vidx")[0].0, support::boxed(b"xml ", b"<note/>"));
    let mut grown = [&file[..index - 8], &extra, &file[index - 8..]].concat();
    let (index, end) = (index + extra.len(), index + extra.len() + 20);
    grown[index..index + 8].copy_from_slice(&(end as u64 + 4).to_be_bytes());
    let checksum = crc32fast::hash(&grown[..end]);
    grown[end..end + 4].copy_from_slice(&checksum.to_be_bytes());
    assert_eq!(whole(&grown), volume);
    grown[41] = 2;
    assert!(
        Reader::open(&grown)
            .is_err_and(|error| error.kind() == ErrorKind::Unsupported && error.cause().contains("version 2"))
    );
}

#[test]
#[ignore = "needs the test data"]
fn real_volumes_are_smaller_than_their_slices() {
    let saving = |name: &str| {
        let volume = whole(&std::fs::read(support::data_path(&format!("bench/{name}.tif"))).unwrap());
        let file = encode(&volume, Loss::None);
        assert!(whole(&file) == volume);
        1.0 - file.len() as f64 / apart(&volume).concat().len() as f64
    };
    let mut savings = ["ct_body_20", "ct_head_phantom_32", "mr_head_t1_48"].map(saving);
    savings.sort_by(f64::total_cmp);
    assert!(savings.iter().zip([0.035, 0.08, 0.10]).all(|(&saving, least)| saving >= least), "{savings:?}");
}
