//! From JPEG to JPEG 2000, with no image in between.

mod bands;
mod describe;
mod rows;

pub use bands::{Bands, CodeBlock, DctImage};
pub(super) use rows::{Source, sample_range, sources};

use super::executor::Feed;
use super::{Encoder, Transcoded};
use crate::{Threads, and_then_batch};
use describe::{describe, keeps_planes};
use undula_format::encode::Settings;
use undula_format::{Error, Result};
use undula_jpeg::{Context, Frame, Grid, Jpeg};

/// Fewer bytes are parsed before another thread would wake.
const LEAST_FOR_THREADS: usize = 1 << 20;

/// Samples that are made of DCT blocks.
#[derive(Clone, Copy)]
pub struct Dct<'a> {
    pub origin: Origin<'a>,
    /// Whether the components stay as they are stored, each at its own size. Else they become pixels.
    pub planes: bool,
}

#[derive(Clone, Copy)]
pub enum Origin<'a> {
    File(&'a Jpeg<'a>),
    Grids(&'a Frame, &'a [Grid<'a>]),
}

impl<'a> Dct<'a> {
    fn frame(&self) -> &'a Frame {
        match self.origin {
            Origin::File(jpeg) => &jpeg.frame,
            Origin::Grids(frame, _) => frame,
        }
    }
}

impl Encoder {
    /// [`Self::transcode_batch`] for JPEGs from a container, which may hold their tables and name their colours.
    pub fn transcode_jpegs(&self, jpegs: &[(&[u8], Context)], settings: &Settings) -> Vec<Result<Transcoded>> {
        let mut results = vec![Transcoded::default(); jpegs.len()];
        let outcomes = self.transcode_jpegs_into(jpegs, settings, &mut results);
        outcomes.into_iter().zip(results).map(|(outcome, result)| outcome.map(|()| result)).collect()
    }

    /// Replaces what `results` hold, and keeps their memory, as [`Self::encode_batch_into`] does.
    ///
    /// # Panics
    /// If there is not one result for each JPEG.
    pub fn transcode_jpegs_into(
        &self,
        jpegs: &[(&[u8], Context)],
        settings: &Settings,
        results: &mut [Transcoded],
    ) -> Vec<Result<()>> {
        assert_eq!(jpegs.len(), results.len(), "each JPEG needs a result");
        if jpegs.is_empty() {
            return Vec::new();
        }
        let bytes: usize = jpegs.iter().map(|jpeg| jpeg.0.len()).sum();
        let is_small = jpegs.len() == 1 || bytes < LEAST_FOR_THREADS;
        let span = tracing::info_span!("JPEG parsing").entered();
        let parsed = Threads::run(if is_small { Some(1) } else { self.0.threads }, |threads| {
            threads.map(jpegs, |(bytes, context)| {
                let (jpeg, mut notes) = (Jpeg::read(bytes, context)?, Vec::new());
                let planes = keeps_planes(&jpeg.frame, settings)?;
                let description = describe(&jpeg.frame, &jpeg.metadata, planes, settings, &mut notes)?;
                Ok::<_, Error>((jpeg, planes, description, notes))
            })
        });
        drop(span);
        let feeds = parsed.iter().zip(results).zip(jpegs).map(|((parsed, result), (bytes, _))| {
            let (jpeg, planes, description, notes) =
                parsed.as_ref().map_err(Clone::clone).inspect_err(|_| *result = Transcoded::default())?;
            (result.source_size, result.warnings, result.notes) =
                (bytes.len() as u64, jpeg.warnings.clone(), notes.clone());
            Ok(((description, Feed::Dct(Dct { origin: Origin::File(jpeg), planes: *planes })), &mut result.bytes))
        });
        and_then_batch(feeds, |feeds| {
            let (feeds, files): (Vec<_>, Vec<_>) = feeds.into_iter().unzip();
            self.encode_feeds(&feeds, settings, files.into_iter())
        })
    }
}
