//! The formats that are a line of text and then the samples: PGM and PPM, PGX, and NumPy's.

use super::{Strips, write_big_endian};
use crate::output::Output;
use anyhow::Result;
use std::io::Write;
use undula::{Channel, Warning};
use undula_containers::volume::NpyHeader;

pub fn write_pnm(pixels: &impl Strips, output: &Output) -> Result<Vec<Warning>> {
    let (layout, mut out) = (pixels.layout(), output.append()?);
    let (Channel { width, height, .. }, size) = (layout.channels[0], layout.sample.size());
    let most = layout.channels.iter().map(|channel| channel.depth.most()).max().unwrap_or(0);
    writeln!(out, "P{}\n{width} {height}\n{most}", if layout.channels.len() == 1 { 5 } else { 6 })?;
    let warnings = pixels.for_each_strip(|_, bytes| Ok(write_big_endian(&mut out, bytes, size, size)?))?;
    out.flush()?;
    Ok(warnings)
}

/// The layout is planar.
pub fn write_pgx(pixels: &impl Strips, outputs: &[Output]) -> Result<Vec<Warning>> {
    let (whole, mut is_first) = (pixels.layout(), true);
    // A reader takes the closing of a pipe for its end, so the first output stays open.
    let mut first = outputs[0].append()?;
    pixels.for_each_strip(|strip, bytes| {
        for (index, (channel, output)) in strip.channels.iter().zip(outputs).enumerate() {
            let out = if index == 0 { &mut first } else { &mut output.append()? };
            let (Channel { width, height, depth, .. }, size) = (whole.channels[index], whole.sample.size());
            if is_first {
                writeln!(out, "PG ML {} {} {width} {height}", if depth.signed { '-' } else { '+' }, depth.bits)?;
            }
            let plane = &bytes[channel.offset * size..][..width as usize * channel.height as usize * size];
            write_big_endian(out, plane, size, usize::from(depth.bits.div_ceil(8)).next_power_of_two())?;
            out.flush()?;
        }
        is_first = false;
        Ok(())
    })
}

pub fn write_npy(pixels: &impl Strips, output: &Output) -> Result<Vec<Warning>> {
    let (layout, mut out) = (pixels.layout(), output.append()?);
    let Channel { width, height, .. } = layout.channels[0];
    let axes = [height, width, layout.channels.len() as u32];
    NpyHeader::write(&mut out, layout.sample, &axes[..if axes[2] > 1 { 3 } else { 2 }])?;
    let warnings = pixels.for_each_strip(|_, bytes| Ok(out.write_all(bytes)?))?;
    out.flush()?;
    Ok(warnings)
}
