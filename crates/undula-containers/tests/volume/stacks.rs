//! NIfTI, TIFF and NumPy files. tests/peers has them beside other software.

use super::*;
use std::io::Cursor;
use undula::Coder;
use undula_containers::volume::is_volume;

fn nifti(volume: &Volume, gzip: bool) -> undula::Result<Vec<u8>> {
    let mut file = Vec::new();
    volume.write_nifti(&mut file, gzip).map(|()| file)
}

fn tiff(volume: &Volume) -> Vec<u8> {
    let mut file = Cursor::new(Vec::new());
    volume.write_tiff(&mut file).map(|()| file.into_inner()).unwrap()
}

fn npy(volume: &Volume) -> Vec<u8> {
    let mut file = Vec::new();
    volume.write_npy(&mut file).map(|()| file).unwrap()
}

#[test]
fn tiff_keeps_everything() {
    let classic = Settings { coder: Coder::Classic, ..Settings::default() };
    for (size, bits, signed) in [([7, 5, 3, 1], 12, true), ([7, 5, 3, 3], 8, false), ([3, 3, 2, 2], 24, true)] {
        let mut volume = placed(draw(size, Depth { bits, signed }, |[x, y, z, c]| 977 * x + 131 * y + 17 * z + c));
        volume.header.rescale[1].slope = 0.1;
        volume.header.geometry.positions[1][2] += 0.3;
        let coded = volume.encode_tiff(&Encoder::default(), &classic).unwrap();
        let (recoded, _) =
            Reader::open(&coded).unwrap().transcode_tiff(&Encoder::default(), &Settings::default()).unwrap();
        for file in [tiff(&volume), coded, recoded] {
            assert!(is_volume((&file).into()));
            assert_eq!(whole(&file), volume);
        }
        assert_eq!(whole(&npy(&volume)).samples, volume.samples);
    }
}

#[test]
fn nifti_keeps_the_geometry_and_the_rescale() {
    let volume = placed(ramps([7, 5, 4, 1], 16));
    let numbers = |Geometry { spacing, orientation, positions }: Geometry| {
        [&[spacing.unwrap()][..], &orientation.unwrap(), &positions].concat().into_flattened()
    };
    for gzip in [false, true] {
        let file = nifti(&volume, gzip).unwrap();
        let read = whole(&file);
        assert!(
            is_volume((&file).into()) && read.samples == volume.samples && read.header.rescale == volume.header.rescale
        );
        let mut pairs = numbers(read.header.geometry).into_iter().zip(numbers(volume.header.geometry.clone()));
        assert!(pairs.all(|(a, b)| (a - b).abs() < 1e-5));
    }
    let plain = ramps([7, 5, 4, 3], 8);
    let file = nifti(&plain, false).unwrap();
    assert_eq!(whole(&file), plain);
    let part = Selection { region: Some(Region { x: 2, y: 4, width: 3, height: 1 }), ..slices(1..2) };
    for decoder in decoders() {
        assert!(decode(&decoder, &file, &part).unwrap().samples.bytes() == &plain.slice(1)[3 * 30..3 * 33]);
    }
}

#[test]
fn nifti_refuses_gaps_and_repeats() {
    let mut volume = placed(ramps([7, 5, 4, 1], 8));
    volume.header.geometry.positions[3][2] += 2.0;
    assert!(nifti(&volume, false).unwrap_err().cause().contains("gaps"));
    volume.header.geometry.positions = vec![[1.0; 3]; 4];
    assert!(nifti(&volume, false).unwrap_err().cause().contains("repeated"));
}

#[test]
fn a_damaged_page_is_named() {
    let mut file = ramps([7, 5, 4, 1], 8).encode_tiff(&Encoder::default(), &Settings::default()).unwrap();
    let at = (0..file.len()).filter(|&at| file[at..].starts_with(&[0xFF, 0x4F, 0xFF, 0x51])).nth(2).unwrap();
    file[at] = 0;
    assert!(decode(&Decoder::default(), &file, &Selection::default()).unwrap_err().cause().starts_with("slice 2: "));
    assert_eq!(decode(&Decoder::default(), &file, &slices(3..4)).unwrap().header.shape.slices, 1);
}

#[test]
fn damaged_files_never_panic() {
    let (volume, mut random) = (placed(ramps([7, 5, 3, 1], 12)), fastrand::Rng::with_seed(3));
    let coded = volume.encode_tiff(&Encoder::default(), &Settings::default()).unwrap();
    for file in [nifti(&volume, false).unwrap(), nifti(&volume, true).unwrap(), tiff(&volume), coded, npy(&volume)] {
        assert!(decode(&Decoder::default(), &file[..file.len() - 9], &Selection::default()).is_err());
        for _ in 0..1500 {
            let mut changed = file.clone();
            changed[random.usize(..file.len())] = random.u8(..);
            if let Ok(reader) = Reader::open(&changed)
                && reader.header().bytes() < 1 << 20
                && let Ok(read) = reader.decode(&Decoder::default(), &Selection::default())
            {
                read.check().unwrap();
            }
        }
    }
}

#[test]
fn pages_cannot_share_their_bytes_without_end() {
    let mut file = ramps([7, 5, 600, 1], 8).encode_tiff(&Encoder::default(), &Settings::default()).unwrap();
    // StripByteCounts, as one LONG.
    let entries: Vec<_> = (0..file.len()).filter(|&at| file[at..].starts_with(&[0x17, 1, 4, 0, 1, 0, 0, 0])).collect();
    let half = file.len() as u32 / 2;
    entries.iter().for_each(|&at| file[at + 8..at + 12].copy_from_slice(&half.to_le_bytes()));
    assert!(Reader::open(&file).is_err_and(|error| error.cause().contains("overlap")));
    entries.iter().for_each(|&at| file[at + 4..at + 8].copy_from_slice(&(half / 4).to_le_bytes()));
    assert!(Reader::open(&file).is_err_and(|error| error.cause().contains("more values")));
}

#[test]
fn volumes_of_every_kind_share_a_batch_and_a_bad_one_fails_alone() {
    let volume = ramps([12, 6, 3, 1], 12);
    let coded = volume.encode_tiff(&Encoder::default(), &Settings::default()).unwrap();
    let mut bad = coded.clone();
    bad[(0..coded.len()).rfind(|&at| coded[at..].starts_with(&[0xFF, 0x4F, 0xFF, 0x51])).unwrap()] = 0;
    let files = [npy(&volume), coded.clone(), bad, encode(&volume, Loss::None), coded, tiff(&volume)];
    let (readers, part) = (files.each_ref().map(|file| Reader::open(file).unwrap()), slices(1..3));
    let expected = [volume.slice(1), volume.slice(2)].concat();
    let check = |results: Vec<undula::Result<_>>, all: &[u8]| {
        assert!(results.len() == 6 && results[2].as_ref().unwrap_err().cause().starts_with("slice 2: "));
        assert!(
            results
                .iter()
                .zip(all.chunks(expected.len()))
                .filter(|(result, out)| result.is_ok() && *out == expected)
                .count()
                == 5
        );
    };
    for decoder in decoders() {
        let mut all = vec![0u16; 3 * expected.len()];
        let all: &mut [u8] = bytemuck::cast_slice_mut(&mut all);
        let jobs = readers.iter().zip(all.chunks_mut(expected.len())).map(|(reader, out)| (reader, &part, out));
        check(Reader::decode_batch_into(&decoder, jobs.collect()), all);
        #[cfg(feature = "gpu")]
        if decoder.device() != undula::Device::Cpu {
            let (buffer, size) = (decoder.gpu().unwrap().upload(&vec![0; all.len()]).unwrap(), expected.len());
            let jobs = (0..6).map(|at| (&readers[at], &part, buffer.slice(at * size..(at + 1) * size)));
            let results = Reader::decode_batch_into_gpu(&decoder, jobs.collect());
            buffer.download(all).unwrap();
            check(results, all);
        }
    }
}
