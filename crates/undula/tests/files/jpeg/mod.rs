//! From JPEG to JPEG 2000.

mod bands;
#[path = "../../../../../tests/support/jpeg.rs"]
pub mod files;
mod oracle;
mod peers;
mod results;
mod unusual;

use crate::support::{self as shared, *};
use files::*;
use undula::{Container, Encoder, Error, Loss, Request, Settings, Transcoded};

fn jph() -> Settings {
    Settings { container: Container::File, ..Settings::default() }
}

fn lossy(quality: f64) -> Settings {
    Settings { loss: Loss::Quality(quality), ..jph() }
}

fn keeping_chroma() -> Settings {
    Settings { keep_chroma: true, ..jph() }
}

fn encoders() -> impl Iterator<Item = (&'static str, Encoder)> {
    TARGETS.iter().map(|target| (&target.name[..], target.decoder.into()))
}

fn transcode(file: &[u8], settings: &Settings) -> Result<Transcoded, Error> {
    Encoder::default().transcode(file, settings)
}

/// A batch without loss, whose bytes must be the same on every device.
#[track_caller]
fn transcode_everywhere(files: &[Vec<u8>], settings: &Settings) -> Vec<Transcoded> {
    let all = |encoder: Encoder| encoder.transcode_batch(files, settings).into_iter().map(Result::unwrap);
    let first: Vec<_> = all(Encoder::default()).collect();
    for (name, encoder) in encoders() {
        let differing = all(encoder).zip(&first).position(|(ours, first)| ours.bytes != first.bytes);
        assert_eq!(differing, None, "{name}");
    }
    first
}

fn picture(file: &[u8]) -> Planes {
    planes(&undula::decode(file, &Request::default()).unwrap())
}

fn psnr(ours: &Planes, truth: &Pnm) -> f64 {
    let (ours, theirs) = (ours.concat(), truth.planes.concat());
    assert_eq!(ours.len(), theirs.len());
    let squares: f64 = ours.iter().zip(theirs).map(|(a, b)| ((a - b) as f64).powi(2)).sum();
    10.0 * ((truth.most as f64).powi(2) * ours.len() as f64 / squares).log10()
}
