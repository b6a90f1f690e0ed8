//! Frames of JPEG with a DCT, with the samples that libjpeg-turbo gives.

use super::cells::{blank, reinterpret, update, value};
use super::{Cells, Frame};
use crate::dicom::{Photometric, damaged};
use undula::jpeg::{Colour, Context, Jpeg};
use undula::{Decoder, Depth, Region, Result};

pub fn decode(frame: &Frame, keeps_ybr: bool) -> Result<Cells> {
    let (attributes, converts) = (&frame.attributes, frame.colour == Photometric::YbrFull && !keeps_ybr);
    let context = Context { colour: Some(if converts { Colour::YCbCr } else { Colour::Unknown }), tables: None };
    let jpeg = Jpeg::read(&frame.bytes, &context)?;
    let (width, height, count) = (jpeg.frame.width, jpeg.frame.height, jpeg.frame.components.len());
    // A DNL segment may give the height only after the first scan.
    if (width, height, count) != (attributes.columns, attributes.rows, attributes.samples) {
        return Err(damaged(format_args!("the JPEG is {width} × {height} × {count}, which its elements do not say")));
    }
    let whole = Region { x: 0, y: 0, width, height };
    let mut samples = Decoder::default().threads(1).decode_jpegs(&[(&jpeg, whole)]).remove(0)?;
    let depth = Depth { signed: attributes.depth.signed, ..frame.depth };
    if depth.signed || samples.bytes().len() != attributes.frame_bytes() {
        let decoded = std::mem::replace(&mut samples, blank(attributes)?);
        update(&mut samples, |at, _| reinterpret(value(&decoded, at), depth));
    }
    let cells = Cells::new(samples, if converts { Photometric::Rgb } else { frame.colour }, depth);
    Ok(Cells { warnings: jpeg.warnings.iter().map(|warning| warning.message.clone()).collect(), ..cells })
}
