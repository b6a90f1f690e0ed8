//! Stands in for the `gpu` module in a build for the CPU alone.

use crate::{Device, DeviceInfo, Item, Threads};
use undula_format::{Error, ErrorKind, Result, Warning};

pub enum Gpu {}

pub fn open(device: Device) -> Result<Gpu> {
    let message = format!("device {device} is not available: this undula was built without its `gpu` feature");
    Err(Error::new(ErrorKind::Device, message))
}

pub fn is_started() -> bool {
    false
}

pub fn best() -> Option<Device> {
    None
}

pub fn devices() -> Vec<DeviceInfo> {
    let missing = |device| DeviceInfo { device, description: open(device).map(|gpu| match gpu {}), software: false };
    vec![missing(Device::Cuda(0)), missing(Device::Wgpu)]
}

pub fn decode_to_host(gpu: &Gpu, _: Threads, _: Vec<(&Item, &mut [u8])>) -> Vec<Result<Vec<Warning>>> {
    match *gpu {}
}

pub fn announce(gpu: &Gpu) {
    match *gpu {}
}
