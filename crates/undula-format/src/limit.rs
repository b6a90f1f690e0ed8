//! What a file may ask of this process.

use crate::error::{Error, ErrorKind, Result};
use bytemuck::Zeroable;
use std::fmt::Display;
use std::str::FromStr;
use std::sync::atomic::{AtomicU64, Ordering};

/// A bound that readers check before they allocate or loop. Its value holds for the whole process.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Limit {
    /// The samples of one result: an image, a region or a volume.
    Samples,
    /// The samples of a result, for each byte of its file. It bounds the code-blocks of a short file too.
    Expansion,
    /// The components of an image.
    Components,
    /// The tiles of an image or of a slide's level, or the frames of a file.
    Tiles,
    /// The packets of a codestream.
    Packets,
    /// The code-blocks of a codestream.
    Blocks,
    /// The depth of boxes within boxes, or of DICOM sequences.
    Nesting,
    /// The bytes of one buffer whose size a file states.
    Memory,
}

static VALUES: [AtomicU64; Limit::ALL.len()] = {
    let mut values = [const { AtomicU64::new(0) }; Limit::ALL.len()];
    let mut index = 0;
    while index < values.len() {
        values[index] = AtomicU64::new(Limit::ALL[index].default_value());
        index += 1;
    }
    values
};

impl Limit {
    pub const ALL: [Self; 8] = [
        Self::Samples,
        Self::Expansion,
        Self::Components,
        Self::Tiles,
        Self::Packets,
        Self::Blocks,
        Self::Nesting,
        Self::Memory,
    ];

    pub const fn name(self) -> &'static str {
        match self {
            Self::Samples => "samples",
            Self::Expansion => "expansion",
            Self::Components => "components",
            Self::Tiles => "tiles",
            Self::Packets => "packets",
            Self::Blocks => "blocks",
            Self::Nesting => "nesting",
            Self::Memory => "memory",
        }
    }

    pub const fn default_value(self) -> u64 {
        match self {
            Self::Samples => 1 << 38,
            Self::Expansion => 1 << 22,
            Self::Components => 1 << 14,
            Self::Tiles => 1 << 24,
            Self::Packets => 1 << 28,
            Self::Blocks => 1 << 27,
            Self::Nesting => 64,
            Self::Memory => 1 << 36,
        }
    }

    pub fn get(self) -> u64 {
        VALUES[self as usize].load(Ordering::Relaxed)
    }

    pub fn set(self, value: u64) {
        // Plans number their bands and precincts in 32 bits.
        let value = if self == Self::Blocks { value.min(1 << 30) } else { value };
        VALUES[self as usize].store(value, Ordering::Relaxed);
    }

    /// Fails if `count` is over the limit. Work it out with saturating arithmetic.
    #[inline]
    pub fn check(self, count: u64) -> Result<()> {
        if count <= self.get() { Ok(()) } else { Err(self.passed_by(count)) }
    }

    /// Checks a result of `samples` that a file of `file_bytes` is to give.
    pub fn check_result(samples: u64, file_bytes: u64) -> Result<()> {
        Self::Samples.check(samples)?;
        Self::check_expansion(samples, file_bytes)
    }

    /// Checks that a file of `file_bytes` is long enough for so many samples.
    pub fn check_expansion(samples: u64, file_bytes: u64) -> Result<()> {
        Self::Expansion.check(samples.div_ceil(file_bytes.max(1)))
    }

    /// Checks that a file of `file_bytes` is long enough for so many blocks, each of which takes memory.
    pub fn check_blocks(blocks: u64, file_bytes: u64) -> Result<()> {
        // By default, 2^18 blocks and 256 more for each byte.
        let allowed = (file_bytes as u128 + 1024).saturating_mul(Self::Expansion.get().into()) >> 14;
        if blocks as u128 <= allowed {
            return Ok(());
        }
        Err(Self::Expansion.error(format_args!("{blocks} blocks from {file_bytes} bytes")))
    }

    #[cold]
    fn passed_by(self, count: u64) -> Error {
        let unit = match self {
            Self::Expansion => "samples for each byte of the file",
            Self::Tiles => "tiles or frames",
            Self::Blocks => "code-blocks",
            Self::Nesting => "levels of nesting",
            Self::Memory => "bytes in one buffer",
            _ => self.name(),
        };
        self.error(format_args!("{count} {unit}"))
    }

    #[cold]
    fn error(self, excess: impl Display) -> Error {
        let (name, value) = (self.name(), self.get());
        let remedy = format_args!("raise it with --limit {name}=N, or set_limits({name}=N) in Python");
        Error::new(ErrorKind::TooLarge, format_args!("too large: {excess}, and the {name} limit is {value}; {remedy}"))
    }
}

impl FromStr for Limit {
    type Err = Error;

    fn from_str(name: &str) -> Result<Self> {
        let unknown = || Error::refused(format_args!("the limits are {}", Self::ALL.map(Self::name).join(", ")));
        Self::ALL.into_iter().find(|limit| limit.name() == name).ok_or_else(unknown)
    }
}

/// `count` zeros within [`Limit::Memory`], or an error where there is no memory for them.
///
/// The pages are not touched, so they cost nothing until the file has shown that it fills them.
pub fn zeroed<T: Zeroable>(count: usize) -> Result<Vec<T>> {
    let bytes = (count as u64).saturating_mul(size_of::<T>() as u64);
    Limit::Memory.check(bytes)?;
    bytemuck::try_zeroed_vec(count).map_err(|()| Error::no_memory(bytes))
}
