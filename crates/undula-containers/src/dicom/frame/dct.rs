//! Frames of JPEG with a DCT, with the samples that libjpeg-turbo gives.

use super::cells::{blank, reinterpret, update_part};
use super::{Cells, Frame};
use crate::dicom::{Photometric, damaged};
use undula::format::{Span, stop};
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
    let (mut samples, depth) = (blank(attributes)?, Depth { signed: attributes.depth.signed, ..frame.depth });
    let (width, count) = (attributes.columns as usize, attributes.samples);
    let (blocks, columns) = (jpeg.blocks(level, 1)?, Span::new(0, attributes.columns));
    let mut rows = Rows::<i16>::new(level, &jpeg.frame, blocks, Colours::Converted, 0..count, columns);
    let (mut lines, mut values) = (vec![vec![0; width.next_multiple_of(16)]; count], vec![0; width * count]);
    for y in 0..attributes.rows {
        stop::check()?;
        rows.read(y, &mut lines.iter_mut().map(Vec::as_mut_slice).collect::<Vec<_>>())?;
        for (first, line) in lines.iter().enumerate() {
            values[first..].iter_mut().step_by(count).zip(line).for_each(|(value, &sample)| *value = sample);
        }
        let row = y as usize * values.len()..(y as usize + 1) * values.len();
        update_part(&mut samples, row, |at, _| reinterpret(i64::from(values[at]) + (1 << (depth.bits - 1)), depth));
    }
    let cells = Cells::new(samples, if converts { Photometric::Rgb } else { frame.colour }, depth);
    Ok(Cells { warnings: jpeg.warnings.iter().map(|warning| warning.message.clone()).collect(), ..cells })
}
