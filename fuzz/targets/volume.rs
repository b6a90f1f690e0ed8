//! `.jpvol`, NIfTI, TIFF stacks and NumPy arrays, and writing what they hold.

#![no_main]

use fastrand::Rng;
use std::io::Cursor;
use undula::{Decoder, Encoder, Result, Settings};
use undula_containers::volume::{Reader, Volume, is_volume};
use undula_fuzz::shared::number;
use undula_fuzz::{Parts, choices, read_volume, seeds, start, usual_settings};

fn write(volume: &Volume, format: u8, settings: &Settings) -> Result<Vec<u8>> {
    let mut out = Cursor::new(Vec::new());
    match format {
        0 | 1 => volume.write_nifti(&mut out, format == 1)?,
        2 => volume.write_npy(&mut out)?,
        3 => volume.write_tiff(&mut out)?,
        4 => return volume.encode_tiff(&Encoder::default(), settings),
        _ => return volume.encode(&Encoder::default(), settings),
    }
    Ok(out.into_inner())
}

fn seeds() -> Vec<Vec<u8>> {
    let rng = &mut Rng::with_seed(1);
    (0..90).flat_map(|index| write(&seeds::volume(rng), index % 9, &usual_settings(rng))).collect()
}

/// Makes the checksums of a `.jpvol` right, so that damage reaches the code behind them.
fn mend(file: &mut [u8]) -> Option<()> {
    let mut at = 12;
    while file.get(at + 4..at + 8)? != b"vidx" {
        at += number(&file[at..at + 4]).max(8);
    }
    let end = (at + number(&file[at..at + 4])).checked_sub(4).filter(|end| end + 4 <= file.len())?;
    for entry in (at + 8..end.checked_sub(19)?).step_by(20).take(8) {
        let [offset, length] = [entry, entry + 8].map(|field| number(&file[field..field + 8]));
        let checksum = file.get(offset..offset.saturating_add(length)).map_or(0, crc32fast::hash);
        file[entry + 16..][..4].copy_from_slice(&checksum.to_be_bytes());
    }
    let checksum = crc32fast::hash(&file[..end]);
    file[end..][..4].copy_from_slice(&checksum.to_be_bytes());
    Some(())
}

libfuzzer_sys::fuzz_target!(init: start(seeds), |input: &[u8]| {
    let (rng, mut file) = (&mut choices(input), input.to_vec());
    if rng.u8(..16) > 0 && file.get(20..24) == Some(b"jpvl") {
        mend(&mut file);
    }
    let parts = Parts(&file);
    let source = parts.source(rng);
    is_volume(source);
    let Ok(reader) = Reader::open(source) else { return };
    match rng.u8(..8) {
        0 => drop(reader.verify(&Decoder::default())),
        1 => drop(reader.transcode_tiff(&Encoder::default(), &usual_settings(rng))),
        2 => drop(read_volume(&reader, rng).map(|volume| write(&volume, rng.u8(..6), &usual_settings(rng)))),
        _ => drop(read_volume(&reader, rng)),
    }
});
