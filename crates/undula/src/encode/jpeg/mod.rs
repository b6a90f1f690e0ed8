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
use undula_format::Result;
use undula_format::encode::Settings;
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
        if jpegs.is_empty() {
            return Vec::new();
        }
        let bytes: usize = jpegs.iter().map(|jpeg| jpeg.0.len()).sum();
        let is_small = jpegs.len() == 1 || bytes < LEAST_FOR_THREADS;
        let span = tracing::info_span!("JPEG parsing").entered();
        let parsed = Threads::run(if is_small { Some(1) } else { self.0.threads }, |threads| {
            threads.map(jpegs, |(bytes, context)| {
                let mut jpeg = Jpeg::read(bytes, context)?;
                let (source_size, warnings) = (bytes.len() as u64, std::mem::take(&mut jpeg.warnings));
                let mut result = Transcoded { source_size, warnings, ..Transcoded::default() };
                let planes = keeps_planes(&jpeg.frame, settings)?;
                let description = describe(&jpeg.frame, &jpeg.metadata, planes, settings, &mut result.notes)?;
                Ok(((jpeg, planes, description), result))
            })
        });
        drop(span);
        and_then_batch(parsed, |parsed| {
            let (sources, mut results): (Vec<_>, Vec<_>) = parsed.into_iter().unzip();
            let feeds = sources.iter().map(|(jpeg, planes, description)| {
                (description, Feed::Dct(Dct { origin: Origin::File(jpeg), planes: *planes }))
            });
            let files = results.iter_mut().map(|result| &mut result.bytes);
            let outcomes = self.encode_feeds(&feeds.collect::<Vec<_>>(), settings, files);
            outcomes.into_iter().zip(results).map(|(outcome, result)| outcome.map(|()| result)).collect()
        })
    }
}
