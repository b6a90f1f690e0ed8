//! One frame: what it really holds, where its label and its codestream disagree, and its samples.

mod cells;
mod dct;
mod jpeg2000;
mod jpeg_ls;
mod native;
mod predictive;
mod rle;
mod segments;

pub use cells::Cells;
pub(super) use cells::{difference, range, to_little_endian, update, value, values};
pub(super) use jpeg2000::cells_of;

use super::{Attributes, Photometric, damaged, syntax};
use std::borrow::Cow;
use undula::{Decoder, Depth, Limit, Request, Result, and_then_batch};

/// The content tells which, not the transfer syntax.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Codec {
    Native,
    Rle,
    /// JPEG with a DCT.
    Jpeg,
    LosslessJpeg,
    JpegLs,
    /// With either block coder.
    Jpeg2000,
}

/// A frame that has been read and examined, but not decoded.
pub struct Frame<'a> {
    pub codec: Codec,
    /// Its fragments joined. JPEG 2000 is a bare codestream, and native samples are little-endian.
    pub bytes: Cow<'a, [u8]>,
    /// Those of its file.
    pub attributes: Attributes,
    /// What the decoded components hold. Three are RGB, also after JPEG 2000's own transform, or YBR_FULL.
    pub colour: Photometric,
    /// The codestream's, which governs.
    pub depth: Depth,
    pub is_subsampled: bool,
    /// Whether the codestream has the RCT or the ICT.
    pub has_transform: bool,
    /// The Lossy Image Compression Method, if the header shows loss.
    pub loss: Option<&'static str>,
    pub warnings: Vec<String>,
    /// A warning on which other readers may decide otherwise, and that therefore stops a conversion.
    pub doubt: Option<String>,
    /// Of `bytes`, for native samples of one bit.
    first_bit: usize,
}

/// Whether a fragment is the first of a frame.
pub(super) fn is_start(bytes: &[u8]) -> bool {
    matches!(bytes, [0xFF, 0xD8, 0xFF, ..] | [0xFF, 0x4F, 0xFF, 0x51, ..] | [0, 0, 0, 12, b'j', b'P', b' ', b' ', ..])
}

/// The first fragment of each frame, and then the count of fragments. `begins` is [`is_start`] of each fragment.
pub(super) fn starts(
    frames: u32,
    is_rle: bool,
    begins: impl ExactSizeIterator<Item = Result<bool>>,
) -> Result<Vec<usize>> {
    let (count, mut starts) = (begins.len(), vec![0]);
    if count == frames as usize {
        return Ok((0..=count).collect());
    }
    for (index, begins) in begins.enumerate().skip(1) {
        starts.extend((is_rle || begins?).then_some(index));
    }
    match starts.len() {
        found if found == frames as usize => Ok(starts.into_iter().chain([count]).collect()),
        found => Err(damaged(format_args!("Number of Frames is {frames}, but Pixel Data holds {found}"))),
    }
}

impl<'a> Frame<'a> {
    fn new(attributes: Attributes, codec: Codec, bytes: Cow<'a, [u8]>) -> Self {
        let colour = match attributes.photometric {
            Photometric::YbrFull422 => Photometric::YbrFull,
            Photometric::YbrRct | Photometric::YbrIct => Photometric::Rgb,
            other => other,
        };
        let (depth, is_subsampled, has_transform, warnings) = (attributes.depth, false, false, Vec::new());
        let (loss, doubt, first_bit) = (None, None, 0);
        Self { codec, bytes, attributes, colour, depth, is_subsampled, has_transform, loss, warnings, doubt, first_bit }
    }

    pub(super) fn native(attributes: Attributes, bytes: Cow<'a, [u8]>, first_bit: usize) -> Result<Self> {
        let is_subsampled = attributes.photometric == Photometric::YbrFull422;
        if is_subsampled && (attributes.columns % 2 == 1 || attributes.is_planar) {
            return Err(damaged("uncompressed YBR_FULL_422 must be interleaved, and of an even width"));
        }
        Ok(Self { first_bit, is_subsampled, ..Self::new(attributes, Codec::Native, bytes) }.with_label_checked())
    }

    /// Examines a compressed frame of the transfer syntax `uid`.
    pub fn compressed(attributes: Attributes, uid: &str, bytes: Cow<'a, [u8]>) -> Result<Self> {
        let (samples, length) = (attributes.frame_samples(), bytes.len() as u64);
        let mut frame = Self::new(attributes, Codec::Rle, bytes);
        match *frame.bytes {
            _ if uid == syntax::RLE => {}
            [0xFF, 0xD8, ..] => segments::examine(&mut frame)?,
            _ => jpeg2000::examine(&mut frame)?,
        }
        Limit::check_expansion(samples, length)?;
        // No encoder can do with less: two bytes for 128, a bit for each sample, or a bit for each line.
        let least = match frame.codec {
            Codec::Rle => attributes.frame_bytes() as u64 / 64,
            Codec::LosslessJpeg => samples / 8,
            Codec::JpegLs => u64::from(attributes.rows) / 8,
            _ => 0,
        };
        if length < least {
            return Err(damaged(format_args!("{length} bytes cannot hold a frame of {samples} samples")));
        }
        Ok(frame.with_label_checked())
    }

    fn with_label_checked(mut self) -> Self {
        let label = self.attributes.photometric;
        let needs_transform = matches!(label, Photometric::YbrRct | Photometric::YbrIct);
        if needs_transform && !self.has_transform && self.colour == Photometric::Rgb {
            self.overrule_label(Photometric::Rgb, "has no colour transform", false);
        }
        self
    }

    fn overrule_label(&mut self, colour: Photometric, evidence: &str, is_sure: bool) {
        let label = self.attributes.photometric.name();
        let name = if self.is_subsampled && colour == Photometric::YbrFull { Photometric::YbrFull422 } else { colour };
        let message = format!("it is labelled {label}, but {evidence}, and is taken as {}", name.name());
        self.doubt = (!is_sure).then(|| message.clone());
        self.warnings.push(message);
        self.colour = colour;
    }

    /// Takes what a codestream says of itself, if that suits the attributes.
    fn adopt(&mut self, codec: Codec, size: [u32; 2], components: usize, depth: Depth) -> Result<()> {
        let Attributes { columns, rows, samples, bits_allocated, .. } = self.attributes;
        if (size, components) != ([columns, rows], samples) {
            let ([width, height], stated) = (size, format!("{columns} × {rows} × {samples}"));
            return Err(damaged(format_args!("the codestream is {width} × {height} × {components}, not {stated}")));
        }
        if depth.bits > bits_allocated.max(8) {
            return Err(damaged(format_args!("the codestream has {} bits, of {bits_allocated} allocated", depth.bits)));
        }
        (self.codec, self.depth) = (codec, depth);
        Ok(())
    }

    /// Whether native bytes are the picture as they are.
    pub(super) fn is_plain(&self) -> bool {
        let Attributes { bits_allocated, depth, is_planar, .. } = self.attributes;
        let has_whole_cells = bits_allocated == depth.bits && bits_allocated > 1 && cfg!(target_endian = "little");
        has_whole_cells && !is_planar && self.colour != Photometric::YbrFull
    }

    /// Decodes anything but JPEG 2000. A JPEG with a DCT becomes RGB in libjpeg-turbo's way, unless `keeps_ybr`.
    pub(super) fn other_cells(&self, keeps_ybr: bool) -> Result<Cells> {
        match self.codec {
            Codec::Native => native::decode(self),
            Codec::Rle => rle::decode(self),
            Codec::Jpeg => dct::decode(self, keeps_ybr),
            Codec::LosslessJpeg | Codec::JpegLs => predictive::decode(self),
            Codec::Jpeg2000 => unreachable!("it is decoded in batches"),
        }
    }
}

/// The stored values of frames, which may come from different files. Those in JPEG 2000 are decoded as one batch.
/// YBR_FULL stays as it is, but in a JPEG with a DCT only if `keeps_ybr`.
pub fn decode_frames(decoder: &Decoder, frames: &[&Frame], keeps_ybr: bool) -> Vec<Result<Cells>> {
    let is_ours = |frame: &Frame| frame.codec == Codec::Jpeg2000;
    let (ours, others): (Vec<&Frame>, Vec<&Frame>) = frames.iter().partition(|frame| is_ours(frame));
    let raw = Request { raw: true, ..Request::default() };
    let images = decoder.decode_batch(ours.iter().map(|frame| (&*frame.bytes, raw.clone())));
    let images = images.into_iter().zip(ours).map(|(image, frame)| Ok((image?, frame)));
    let ours = and_then_batch(images, |images| {
        decoder.map_owned(images, |(image, frame)| cells_of(image, &frame.attributes, frame.colour))
    });
    let mut results = [decoder.map(&others, |frame| frame.other_cells(keeps_ybr)), ours].map(Vec::into_iter);
    frames.iter().filter_map(|frame| results[usize::from(is_ours(frame))].next()).collect()
}
