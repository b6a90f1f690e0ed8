//! The pictures of compressed files.

use super::{Comparer, Picture};
use crate::{Container, Encoder, ErrorKind, Image, Request, Result, Settings, Source, Warning, and_then_batch};

/// A picture on the device that will measure it.
pub enum Decoded {
    Host(Image),
    #[cfg(feature = "gpu")]
    Gpu(crate::GpuImage),
}

impl Decoded {
    pub fn warnings(&self) -> &[Warning] {
        match self {
            Self::Host(image) => &image.warnings,
            #[cfg(feature = "gpu")]
            Self::Gpu(image) => &image.warnings,
        }
    }

    fn warnings_mut(&mut self) -> &mut Vec<Warning> {
        match self {
            Self::Host(image) => &mut image.warnings,
            #[cfg(feature = "gpu")]
            Self::Gpu(image) => &mut image.warnings,
        }
    }
}

impl<'a> From<&'a Decoded> for Picture<'a> {
    fn from(decoded: &'a Decoded) -> Self {
        match decoded {
            Decoded::Host(image) => image.into(),
            #[cfg(feature = "gpu")]
            Decoded::Gpu(image) => image.into(),
        }
    }
}

impl Comparer {
    /// Decodes JPEG 2000 and JPEG files. The picture of a JPEG is that of its lossless transcode.
    pub fn decode(&self, sources: &[Source]) -> Vec<Result<Decoded>> {
        let mut results = self.decode_jpeg_2000(sources.iter().copied());
        let is_other = |at: &usize| results[*at].as_ref().is_err_and(|error| error.kind() == ErrorKind::NotJpeg2000);
        let others: Vec<_> = (0..sources.len()).filter(is_other).collect();
        let settings = Settings { container: Container::File, ..Settings::default() };
        let transcoded = Encoder::from(self.decoder).transcode_batch(others.iter().map(|&at| sources[at]), &settings);
        let decoded = and_then_batch(transcoded, |files| {
            let decoded = self.decode_jpeg_2000(files.iter().map(|file| Source::from(&file.bytes)));
            let warn = |(mut decoded, warnings): (Decoded, _)| {
                *decoded.warnings_mut() = warnings;
                decoded
            };
            decoded.into_iter().zip(files).map(|(decoded, file)| Ok(warn((decoded?, file.warnings)))).collect()
        });
        others.into_iter().zip(decoded).for_each(|(at, decoded)| results[at] = decoded);
        results
    }

    fn decode_jpeg_2000<'a>(&self, sources: impl Iterator<Item = Source<'a>>) -> Vec<Result<Decoded>> {
        let batch = sources.map(|source| (source, Request::default()));
        #[cfg(feature = "gpu")]
        if self.decoder.device.is_gpu() && !self.is_chosen {
            return self.decoder.decode_batch_on_gpu(batch).into_iter().map(|image| image.map(Decoded::Gpu)).collect();
        }
        self.decoder.decode_batch(batch).into_iter().map(|image| image.map(Decoded::Host)).collect()
    }
}
