//! Slides that are put together here, read and transcoded on every device.

mod build;
mod dicom;
mod hostile;
#[path = "../../../../tests/support/jpeg.rs"]
mod jpeg;
#[allow(dead_code)]
#[path = "../dicom/make.rs"]
mod make;
mod read;
#[path = "../../../../tests/support/mod.rs"]
mod shared;
mod transcode;

use undula::{Decoder, Device};

/// UNDULA_DEVICES names the GPUs that must be there. By default it is those that are.
fn decoders() -> Vec<Decoder> {
    let present =
        || undula::devices().into_iter().filter(|one| one.description.is_ok()).map(|one| one.device).collect();
    let named = |names: String| names.split(',').map(|name| name.split('/').next().unwrap().parse().unwrap()).collect();
    let devices: Vec<Device> = std::env::var("UNDULA_DEVICES").map_or_else(|_| present(), named);
    let gpus = devices.into_iter().filter(|device| cfg!(feature = "gpu") && device.is_gpu());
    [Decoder::default()].into_iter().chain(gpus.map(|device| Decoder::new(device).unwrap())).collect()
}
