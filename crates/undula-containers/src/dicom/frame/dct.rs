//! Frames of JPEG with a DCT, with the samples that libjpeg-turbo gives.

use super::cells::{blank, reinterpret, update};
use super::{Cells, Frame};
use crate::dicom::{Photometric, damaged};
use undula::format::Span;
use undula::{Depth, Result, SimdLevel};
use undula_jpeg::{Colour, Colours, Context, Jpeg, Rows};

pub fn decode(frame: &Frame, keeps_ybr: bool) -> Result<Cells> {
    let (attributes, level) = (&frame.attributes, SimdLevel::best());
    let converts = frame.colour == Photometric::YbrFull && !keeps_ybr;
    let context = Context { colour: Some(if converts { Colour::YCbCr } else { Colour::Unknown }), tables: None };
    let jpeg = Jpeg::read(&frame.bytes, &context)?;
    if jpeg.frame.height != attributes.rows {
        return Err(damaged(format_args!("the JPEG has {} rows, not {}", jpeg.frame.height, attributes.rows)));
    }
    let (width, count) = (attributes.columns as usize, attributes.samples);
    let (blocks, columns) = (jpeg.blocks(level, 1)?, Span::new(0, attributes.columns));
    let mut rows = Rows::<i16>::new(level, &jpeg.frame, blocks, Colours::Converted, 0..count, columns);
    let (mut lines, mut values) = (vec![vec![0; width.next_multiple_of(16)]; count], Vec::new());
    for y in 0..attributes.rows {
        rows.read(y, &mut lines.iter_mut().map(Vec::as_mut_slice).collect::<Vec<_>>())?;
        (0..width).for_each(|x| values.extend(lines.iter().map(|line| line[x])));
    }
    let (mut samples, depth) = (blank(attributes)?, Depth { signed: attributes.depth.signed, ..frame.depth });
    update(&mut samples, |at, _| reinterpret(i64::from(values[at]) + (1 << (depth.bits - 1)), depth));
    let cells = Cells::new(samples, if converts { Photometric::Rgb } else { frame.colour }, depth);
    Ok(Cells { warnings: jpeg.warnings.iter().map(|warning| warning.message.clone()).collect(), ..cells })
}
