//! The names of devices.

use std::fmt;
use std::str::FromStr;
use undula_format::Error;

/// Where to decode. A named device is strict: if it is missing or fails, that is an error.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Device {
    /// The quickest for each call. It never takes a GPU that is emulated in software.
    Auto,
    #[default]
    Cpu,
    /// The NVIDIA GPU with this ordinal.
    Cuda(usize),
    /// The best adapter of Vulkan, Metal or DirectX 12.
    Wgpu,
}

impl Device {
    pub fn is_gpu(self) -> bool {
        !matches!(self, Self::Auto | Self::Cpu)
    }
}

impl FromStr for Device {
    type Err = Error;

    fn from_str(name: &str) -> Result<Self, Error> {
        let device = match name {
            "auto" => Some(Self::Auto),
            "cpu" => Some(Self::Cpu),
            "cuda" => Some(Self::Cuda(0)),
            "wgpu" => Some(Self::Wgpu),
            _ => name.strip_prefix("cuda:").and_then(|ordinal| ordinal.parse().ok()).map(Self::Cuda),
        };
        let unknown = || format!("unknown device {name:?}: use auto, cpu, cuda, cuda:N or wgpu");
        device.ok_or_else(|| Error::refused(unknown()))
    }
}

impl fmt::Display for Device {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Auto => f.pad("auto"),
            Self::Cpu => f.pad("cpu"),
            Self::Cuda(ordinal) => f.pad(&format!("cuda:{ordinal}")),
            Self::Wgpu => f.pad("wgpu"),
        }
    }
}

/// One line of [`devices`].
#[derive(Clone, Debug)]
pub struct DeviceInfo {
    pub device: Device,
    /// What it is, or why it is missing and what to install.
    pub description: Result<String, Error>,
    /// A GPU that is emulated on the CPU.
    pub software: bool,
}

/// The CPU, each CUDA device and the wgpu adapter. A kind that is missing has one entry that says why.
pub fn devices() -> Vec<DeviceInfo> {
    let description = format!("{} threads, {}", crate::Threads::cores(), crate::SimdLevel::best().name());
    let cpu = DeviceInfo { device: Device::Cpu, description: Ok(description), software: false };
    std::iter::once(cpu).chain(crate::gpu::devices()).collect()
}
