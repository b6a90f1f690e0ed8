//! A volume whose slices are stored one by one, and decoded as one batch.

use super::{Selection, Volume, VolumeHeader, batch};
use std::borrow::Cow;
use undula::{Decoder, Image, Result, Warning};

/// Writes the samples of a decoded image, as the volume's header describes them, to a buffer of their size.
pub type Correction<'a> = Box<dyn Fn(Image, &mut [u8]) -> Result<()> + Send + Sync + 'a>;

/// A slice as its container holds it.
pub enum Slice<'a> {
    /// A codestream or a JP2 file that decodes to the volume's type and channels.
    Jpeg2000(Cow<'a, [u8]>),
    /// One whose container overrules it on the type, the sign or the colours.
    Corrected(Cow<'a, [u8]>, Correction<'a>),
    /// The whole slice, as in [`Volume::slice`].
    Samples(Cow<'a, [u8]>),
}

/// The container of a [`Stack`].
pub trait Slices: Send + Sync {
    /// It is called for the slices that are wanted, from several threads.
    fn slice(&self, index: u32) -> Result<Slice<'_>>;

    /// What an error calls the slice.
    fn name(&self, index: u32) -> String {
        format!("slice {index}")
    }
}

/// A volume that has not been decoded.
pub struct Stack<'a> {
    pub header: VolumeHeader,
    pub slices: Box<dyn Slices + 'a>,
    /// What is wrong with the container.
    pub warnings: Vec<Warning>,
}

impl Slice<'_> {
    pub(super) fn file(&self) -> Option<&[u8]> {
        match self {
            Self::Jpeg2000(bytes) | Self::Corrected(bytes, _) => Some(bytes),
            Self::Samples(_) => None,
        }
    }
}

impl Stack<'_> {
    /// Decodes the selection into a new buffer.
    pub fn decode(&self, decoder: &Decoder, selection: &Selection) -> Result<Volume> {
        Volume::filled(self.header.select(selection)?, |out| self.decode_into(decoder, selection, out))
    }

    /// `out` has the size that [`VolumeHeader::select`] gives.
    pub fn decode_into(&self, decoder: &Decoder, selection: &Selection, out: &mut [u8]) -> Result<Vec<Warning>> {
        batch::decode_into(decoder, vec![(self, selection, out)]).remove(0)
    }

    /// Leaves the samples on the decoder's GPU, in `out` or in a new buffer. Slices that are not JPEG 2000, or that
    /// need correcting, are uploaded from the host.
    #[cfg(feature = "gpu")]
    pub fn decode_on_gpu(
        &self,
        decoder: &Decoder,
        selection: &Selection,
        out: Option<undula::GpuBuffer>,
    ) -> Result<(undula::GpuBuffer, Vec<Warning>)> {
        batch::decode_on_gpu(decoder, vec![(self, selection, out)]).remove(0)
    }
}
