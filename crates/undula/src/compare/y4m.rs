//! Clips in YUV4MPEG2, read a few frames at a time.

use super::{Colour, Comparer, Comparison, Picture, Shape};
use crate::{Depth, Error, Limit, Pixels, Result, SampleType};
use std::io::{BufRead, Read};
use undula_format::encode::Raster;

/// Of the frames of one clip that are held at once, unless a single frame has more.
const HELD_BYTES: usize = 48 << 20;
const MOST_LINE_BYTES: u64 = 4096;

/// A YUV4MPEG2 clip, of which the header has been read.
pub struct Y4m<R> {
    reader: R,
    shape: Shape,
    raster: Raster,
    /// How many bytes have been read.
    offset: u64,
}

impl Y4m<()> {
    pub const SIGNATURE: &[u8] = b"YUV4MPEG";
}

/// The shape that the fields of a header give.
fn parse(header: &str) -> Option<Shape> {
    let field = |letter| header.split_whitespace().skip(1).find_map(|field| field.strip_prefix(letter));
    let side = |letter| field(letter)?.parse::<u32>().ok().filter(|side| (1..=1 << 24).contains(side));
    let (size, format) = ([side('W')?, side('H')?], field('C').unwrap_or("420"));
    let layouts = [("420", [2, 2]), ("422", [2, 1]), ("444", [1, 1]), ("411", [4, 1]), ("mono", [0, 0])];
    let (rest, steps) = layouts.into_iter().find_map(|(name, steps)| Some((format.strip_prefix(name)?, steps)))?;
    let bits = match rest {
        "" | "jpeg" | "mpeg2" | "paldv" | "alpha" => 8,
        _ => rest.trim_start_matches('p').parse().ok().filter(|bits| (8..=16).contains(bits))?,
    };
    let (mut sizes, colour) = (vec![size], if steps[0] == 0 { Colour::Grey } else { Colour::YCbCr });
    if colour == Colour::YCbCr {
        sizes.extend([[0, 1].map(|axis| size[axis].div_ceil(steps[axis])); 2]);
        sizes.extend((rest == "alpha").then_some(size));
    }
    Some(Shape { sizes, depth: Depth { bits, signed: false }, colour })
}

fn read_line(reader: &mut impl BufRead) -> Result<Vec<u8>> {
    let mut line = Vec::new();
    reader.take(MOST_LINE_BYTES).read_until(b'\n', &mut line)?;
    Ok(line)
}

impl<R: BufRead> Y4m<R> {
    /// Reads the header.
    pub fn new(mut reader: R) -> Result<Self> {
        let line = read_line(&mut reader)?;
        let is_whole = line.starts_with(Y4m::SIGNATURE) && line.ends_with(b"\n");
        let shape = parse(&String::from_utf8_lossy(&line)).filter(|_| is_whole);
        let shape = shape.ok_or_else(|| Error::damaged(0, "the Y4M header lacks a size or a known format"))?;
        let raster = Raster::planar(SampleType::fitting([shape.depth].into_iter()), shape.sizes.iter().copied());
        let clip = Self { reader, shape, raster, offset: line.len() as u64 };
        Limit::Samples.check((clip.frame_bytes() / clip.raster.sample.size()) as u64)?;
        Limit::Memory.check(clip.frame_bytes() as u64)?;
        Ok(clip)
    }

    pub fn shape(&self) -> &Shape {
        &self.shape
    }

    pub fn frame_bytes(&self) -> usize {
        let samples = self.shape.sizes.iter().map(|[width, height]| *width as u64 * *height as u64);
        usize::try_from(samples.sum::<u64>() * self.raster.sample.size() as u64).unwrap_or(usize::MAX)
    }

    /// Replaces `samples` by the next frame's. False at the end of the clip.
    pub fn read(&mut self, samples: &mut Vec<u8>) -> Result<bool> {
        undula_format::stop::check()?;
        let (line, length) = (read_line(&mut self.reader)?, self.frame_bytes() as u64);
        if line.is_empty() {
            return Ok(false);
        }
        if !line.starts_with(b"FRAME") {
            return Err(Error::damaged(self.offset, "a Y4M frame does not start with FRAME"));
        }
        samples.clear();
        // It grows as the bytes arrive, so a false size in the header costs nothing.
        let count = (&mut self.reader).take(length).read_to_end(samples)? as u64;
        self.offset += line.len() as u64 + count;
        if count < length {
            return Err(Error::truncated(self.offset, format_args!("a Y4M frame lacks {} bytes", length - count)));
        }
        if cfg!(target_endian = "big") && self.raster.sample.size() == 2 {
            samples.as_chunks_mut::<2>().0.iter_mut().for_each(|sample| sample.reverse());
        }
        Ok(true)
    }

    pub fn frame<'a>(&self, pixels: Pixels<'a>) -> Picture<'a> {
        Picture { shape: self.shape.clone(), raster: self.raster.clone(), pixels }
    }
}

impl Comparer {
    /// Compares two clips in bounded memory. `watch` sees each pair of frames.
    pub fn compare_clips<R: BufRead>(
        &self,
        mut clips: [Y4m<R>; 2],
        mut watch: impl FnMut(&Picture, &Picture) -> Result<()>,
    ) -> Result<Comparison> {
        if clips[0].shape != clips[1].shape {
            return Err(super::picture::different(&clips[0].shape, &clips[1].shape));
        }
        let mut held = vec![[Vec::new(), Vec::new()]; (HELD_BYTES / clips[0].frame_bytes()).clamp(1, 256)];
        let (mut sequence, mut last, mut done) = (self.sequence(), Vec::new(), 0);
        loop {
            let mut count = 0;
            while count < held.len() && read_both(&mut clips, &mut held[count], done + count)? {
                count += 1;
            }
            if count == 0 {
                return sequence.finish();
            }
            Limit::Tiles.check((done + count) as u64)?;
            let frame = |samples| clips[0].frame(Pixels::Host(samples));
            let pairs: Vec<_> = held[..count].iter().map(|[first, second]| (frame(first), frame(second))).collect();
            sequence.push((done > 0).then(|| frame(&last)).as_ref(), &pairs)?;
            pairs.iter().try_for_each(|pair| watch(&pair.0, &pair.1))?;
            std::mem::swap(&mut last, &mut held[count - 1][0]);
            done += count;
        }
    }
}

/// False where both clips end, after so many frames.
fn read_both<R: BufRead>(clips: &mut [Y4m<R>; 2], frames: &mut [Vec<u8>; 2], done: usize) -> Result<bool> {
    let mut read = |index: usize, frames: &mut [Vec<u8>; 2]| {
        clips[index].read(&mut frames[index]).map_err(|error| {
            Error::new(error.kind(), format_args!("{}: {error}", ["the reference", "the distorted clip"][index]))
        })
    };
    let more = [read(0, frames)?, read(1, frames)?];
    if more[0] == more[1] {
        return Ok(more[0]);
    }
    let (longer, mut counts) = (more[1] as usize, more.map(|more| done + more as usize));
    while read(longer, frames)? {
        counts[longer] += 1;
    }
    Err(Error::refused(format_args!(
        "the lengths differ: the reference has {} frames, and the other {}",
        counts[0], counts[1]
    )))
}
