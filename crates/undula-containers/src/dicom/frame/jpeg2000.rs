//! Frames of JPEG 2000 and HTJ2K (PS3.5 8.2.4 and 8.2.14).

use super::cells::{reinterpret, update, value};
use super::{Cells, Codec, Frame};
use crate::dicom::{Attributes, Photometric, unsupported};
use std::borrow::Cow;
use undula::format::plan::Style;
use undula::format::{Input, Plan, Wavelet};
use undula::{ColourSpace, Depth, Header, Image, Request, Result, Samples};

pub fn examine(frame: &mut Frame) -> Result<()> {
    let header = Header::read(Input::Memory(&frame.bytes))?;
    let (main, picture) = (&header.codestream, &header.picture);
    let (components, first) = (&main.siz.components, main.siz.components[0]);
    let area = first.samples(main.siz.image);
    frame.adopt(Codec::Jpeg2000, [area.width(), area.height()], components.len(), first.depth)?;
    frame.is_subsampled = components.iter().any(|component| component.subsampling != first.subsampling);
    let is_chroma = matches!(components[..], [y, cb, cr] if y.subsampling == [1, 1] && cb == cr);
    let starts_evenly = (main.siz.image.x.start, main.siz.image.y.start) == (0, 0);
    if components.iter().any(|one| one.depth != first.depth) || frame.is_subsampled && !(is_chroma && starts_evenly) {
        return Err(unsupported("a frame whose components differ in more than the subsampling of chroma"));
    }
    let is_own =
        |index: usize| picture.channels[index].component == index && picture.channels[index].palette.is_empty();
    if picture.channels.len() != components.len() || !(0..components.len()).all(is_own) {
        return Err(unsupported("a frame whose JP2 header has a palette or reorders the channels"));
    }
    if frame.is_subsampled && (first.depth.signed || first.depth.bits > 16) {
        return Err(unsupported("a subsampled frame that is not YCbCr of up to 16 unsigned bits"));
    }
    frame.has_transform = main.coding.colour_transform && components.len() == 3;
    if main.coding.components.iter().any(|component| component.partition.wavelet != Wavelet::Reversible) {
        frame.loss = Some(loss_method(&header));
    }
    match frame.colour {
        Photometric::YbrFull if frame.has_transform => {
            frame.overrule_label(Photometric::Rgb, "has a colour transform", false);
        }
        Photometric::Rgb if frame.is_subsampled => {
            frame.overrule_label(Photometric::YbrFull, "is subsampled and has no colour transform", true);
        }
        Photometric::Rgb if !frame.has_transform && picture.stored_colour_space == ColourSpace::Sycc => {
            frame.overrule_label(Photometric::YbrFull, "its JP2 header says sYCC", false);
        }
        _ => {}
    }
    match &mut frame.bytes {
        Cow::Borrowed(bytes) => *bytes = &bytes[main.start as usize..],
        Cow::Owned(bytes) => drop(bytes.drain(..main.start as usize)),
    }
    Ok(())
}

fn loss_method(header: &Header) -> &'static str {
    if header.codestream.coding.components[0].partition.style.has(Style::HT) { "ISO_15444_15" } else { "ISO_15444_1" }
}

impl Frame<'_> {
    /// [`Self::loss`], also of a reversible codestream whose passes stop above the last bit. It reads every packet.
    pub(in crate::dicom) fn loss_in_full(&self) -> Result<Option<&'static str>> {
        if self.codec != Codec::Jpeg2000 || self.loss.is_some() {
            return Ok(self.loss);
        }
        let (input, request) = (Input::Memory(&self.bytes), Request { raw: true, ..Request::default() });
        let header = Header::read(input)?;
        let layout = header.layout(&request)?;
        layout.check_limits(input.size())?;
        let plan = Plan::new(input, &header, &request, &layout)?;
        Ok(plan.blocks.iter().any(|block| block.last_plane() > 0).then(|| loss_method(&header)))
    }
}

/// Gives a decoded codestream, or a part of one, the type and the sign of the attributes, and repeats its chroma.
pub fn cells_of(image: Image, attributes: &Attributes, colour: Photometric) -> Result<Cells> {
    let Image { mut samples, layout, header, warnings } = image;
    let (first, count) = (layout.channels[0], layout.channels.len());
    let depth = Depth { signed: attributes.depth.signed, ..first.depth };
    let is_subsampled = count > 1 && first.step == 1;
    if layout.sample != attributes.sample() || is_subsampled {
        let width = first.width as usize;
        let blank = Samples::zeroed(attributes.sample(), width * first.height as usize * count)?;
        let decoded = std::mem::replace(&mut samples, blank);
        update(&mut samples, |at, _| {
            let place = || {
                let (channel, pixel) = (layout.channels[at % count], at / count);
                let [across, down] = header.codestream.siz.components[at % count].subsampling.map(|step| step as usize);
                channel.offset + (pixel / width / down * channel.width as usize + pixel % width / across) * channel.step
            };
            reinterpret(value(&decoded, if is_subsampled { place() } else { at }), depth)
        });
    }
    let warnings = warnings.into_iter().map(|warning| warning.message).collect();
    Ok(Cells { warnings, ..Cells::new(samples, colour, depth) })
}
