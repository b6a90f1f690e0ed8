//! The devices to test. The tests of DICOM include this file too.

use undula::{Decoder, Device, Result};
use undula_containers::volume::{Reader, Selection, Volume};

/// Those that UNDULA_DEVICES names.
pub fn decoders() -> Vec<Decoder> {
    let names = std::env::var("UNDULA_DEVICES").unwrap_or("cpu".into());
    let devices = names.split(',').map(|name| name.split('/').next().unwrap().parse::<Device>().unwrap());
    devices
        .filter(|device| cfg!(feature = "gpu") || *device == Device::Cpu)
        .map(|one| Decoder::new(one).unwrap())
        .collect()
}

/// On a GPU, also checks that the samples that stay there are the same.
pub fn decode_on(decoder: &Decoder, reader: &Reader, selection: &Selection) -> Result<Volume> {
    let volume = reader.decode(decoder, selection)?;
    #[cfg(feature = "gpu")]
    if decoder.device() != Device::Cpu {
        let (buffer, warnings) = reader.decode_on_gpu(decoder, selection, None).unwrap();
        let mut bytes = vec![0; buffer.len()];
        buffer.download(&mut bytes).unwrap();
        assert!(bytes == volume.samples.bytes() && warnings == volume.warnings);
    }
    Ok(volume)
}

pub fn values(samples: &undula::Samples) -> Vec<i64> {
    use undula::Samples::*;
    fn widen<T: Copy + Into<i64>>(samples: &[T]) -> Vec<i64> {
        samples.iter().map(|&sample| sample.into()).collect()
    }
    match samples {
        U8(samples) => widen(samples),
        I8(samples) => widen(samples),
        U16(samples) => widen(samples),
        I16(samples) => widen(samples),
        U32(samples) => widen(samples),
        I32(samples) => widen(samples),
    }
}

pub fn peak_error(a: &Volume, b: &Volume) -> u64 {
    assert_eq!((a.header.shape, a.header.sample), (b.header.shape, b.header.sample));
    values(&a.samples).into_iter().zip(values(&b.samples)).map(|(a, b)| a.abs_diff(b)).max().unwrap()
}
