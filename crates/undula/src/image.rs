//! Decoded samples in host memory.

use crate::Item;
use std::sync::Arc;
use undula_format::limit::zeroed;
use undula_format::{Header, Layout, Result, SampleType, Warning};

/// The result of a decode.
#[derive(Clone, Debug)]
pub struct Image {
    pub samples: Samples,
    /// The size, depth and place in `samples` of each channel.
    pub layout: Layout,
    /// The colour space, the ICC profile and the other metadata.
    pub header: Arc<Header>,
    /// The faults of the file that decoding went past.
    pub warnings: Vec<Warning>,
}

/// In the smallest type that holds every channel.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Samples {
    U8(Vec<u8>),
    I8(Vec<i8>),
    U16(Vec<u16>),
    I16(Vec<i16>),
    U32(Vec<u32>),
    I32(Vec<i32>),
}

/// Runs `$body` with `$vector` as the vector in some [`Samples`], whatever its type.
#[macro_export]
macro_rules! with_samples {
    ($samples:expr, $vector:ident => $body:expr) => {
        match $samples {
            $crate::Samples::U8($vector) => $body,
            $crate::Samples::I8($vector) => $body,
            $crate::Samples::U16($vector) => $body,
            $crate::Samples::I16($vector) => $body,
            $crate::Samples::U32($vector) => $body,
            $crate::Samples::I32($vector) => $body,
        }
    };
}

impl Samples {
    /// An error where they do not fit in memory.
    pub fn zeroed(sample: SampleType, count: usize) -> Result<Self> {
        match sample {
            SampleType::U8 => zeroed(count).map(Self::U8),
            SampleType::I8 => zeroed(count).map(Self::I8),
            SampleType::U16 => zeroed(count).map(Self::U16),
            SampleType::I16 => zeroed(count).map(Self::I16),
            SampleType::U32 => zeroed(count).map(Self::U32),
            SampleType::I32 => zeroed(count).map(Self::I32),
        }
    }

    /// In the host's byte order.
    pub fn bytes(&self) -> &[u8] {
        with_samples!(self, vector => bytemuck::cast_slice(vector))
    }

    pub fn bytes_mut(&mut self) -> &mut [u8] {
        with_samples!(self, vector => bytemuck::cast_slice_mut(vector))
    }

    // Every depth fits an i32, and so the casts lose nothing.
    #[allow(clippy::unnecessary_cast)]
    fn get(&self, index: usize) -> i32 {
        with_samples!(self, vector => vector[index] as i32)
    }
}

impl Image {
    pub(crate) fn blank(item: &Item) -> Result<Self> {
        let layout = item.layout().clone();
        let samples = Samples::zeroed(layout.sample, layout.samples())?;
        Ok(Self { samples, layout, header: item.header.clone(), warnings: Vec::new() })
    }

    /// The samples of one channel, row by row, whatever their type and their order in memory.
    pub fn channel(&self, index: usize) -> impl ExactSizeIterator<Item = i32> {
        let channel = self.layout.channels[index];
        let count = channel.width as usize * channel.height as usize;
        (0..count).map(move |at| self.samples.get(channel.offset + at * channel.step))
    }
}
