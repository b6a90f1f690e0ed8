//! Takes a batch through as many rounds as it needs. One is enough, unless memory runs short.

use crate::Gpu;
use crate::part::{Bytes, Part, merge};
use crate::round::{Outcome, Round};
use crate::schedule::Limits;
use undula_format::{Error, ErrorKind, Rect, Result, Warning};

/// One thread parses a part. So where threads would be idle, an image is cut into strips of at least so many tiles.
const STRIP_TILES: u64 = 32;

/// The result of each of `items`. Those without a part succeed.
pub fn decode(gpu: &Gpu, mut pending: Vec<Part>, items: usize, threads: usize) -> Vec<Result<Vec<Warning>>> {
    let mut limits = Limits::of(gpu, pending.iter().all(|part| part.is_ht));
    let mut results = vec![Ok(Vec::new()); items];
    let threads_each = (threads / pending.len().max(1)) as u64;
    while !pending.is_empty() {
        let mut parts = std::mem::take(&mut pending);
        let most_samples = |part: &Part| {
            let strips = |tiles: Rect| (tiles.area() / STRIP_TILES).min(tiles.height().into()).min(threads_each).max(1);
            let strips = if threads_each > 1 { part.tiles().map_or(1, strips) as usize } else { 1 };
            limits.samples.min(part.samples.div_ceil(strips))
        };
        let is_large = |part: &mut Part| part.samples > most_samples(part) || part.span().len() >= limits.span;
        for part in parts.extract_if(.., is_large).collect::<Vec<_>>() {
            let (index, samples) = (part.index, most_samples(&part));
            if let Err(error) = split(part, samples, limits, &mut parts) {
                results[index] = Err(error);
            }
        }
        let (outcomes, mut crowded) = (Round::run(gpu, &parts, limits, threads), false);
        for (mut part, outcome) in parts.into_iter().zip(outcomes) {
            match outcome {
                Outcome::Decoded { warnings, .. } => merge(&mut results[part.index], Ok(warnings)),
                Outcome::Failed(error) => merge(&mut results[part.index], Err(error)),
                Outcome::NoRoom(error) if limits.reduced().is_none() => merge(&mut results[part.index], Err(error)),
                Outcome::NoRoom(_) => {
                    crowded = true;
                    pending.push(part);
                }
                Outcome::NeedsBytes(bytes) => {
                    part.bytes = Bytes::Known(bytes);
                    pending.push(part);
                }
                Outcome::Waiting => unreachable!("every chunk is launched or fails"),
            }
        }
        pending.retain(|part| results[part.index].is_ok());
        if let Some(reduced) = limits.reduced().filter(|_| crowded) {
            limits = reduced;
            gpu.release_memory();
        }
    }
    results
}

fn split<'a>(part: Part<'a>, samples: usize, limits: Limits, parts: &mut Vec<Part<'a>>) -> Result<()> {
    let strips = part.split(samples)?;
    if strips.iter().any(|strip| strip.span().len() > limits.span) {
        return Err(Error::new(
            ErrorKind::TooLarge,
            "the planes lie too far apart for the GPU: ask for interleaved pixels",
        ));
    }
    parts.extend(strips);
    Ok(())
}
