//! The conversion of one file: the way that its frames take, and what they have become.

use super::coding::Coded;
use super::{Conversion, elements};
use crate::dicom::write::{self, PixelData};
use crate::dicom::{Attributes, Codec, DataSet, DicomFile, Photometric, Syntax, tags, within};
use crate::volume::MOST_WARNINGS;
use std::io::{BufWriter, Seek, Write};
use std::path::Path;
use tempfile::SpooledTempFile;
use undula::format::stop;
use undula::{Coder, Container, Decoder, Depth, Error, Loss, Order, Result, Settings};

/// The side that the lowest resolution may have in the RPCL syntax (PS3.5 10.18.1).
const THUMBNAIL: u32 = 64;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Route {
    /// Uncompressed pixels stay byte for byte.
    Keep,
    Decode,
    /// The blocks of lossy JPEG 2000 go to the other coder.
    Recode,
    Encode,
}

pub struct Job<'a> {
    pub file: &'a DicomFile<'a>,
    pub attributes: Attributes,
    pub syntax: Syntax,
    pub route: Route,
    pub settings: Settings,
    pub keeps_ybr: bool,
    pub warnings: Vec<String>,
    /// The Lossy Image Compression Method that the source's frames show, and that of this conversion.
    pub losses: [Option<&'static str>; 2],
    /// Of the new frames.
    pub photometric: Option<Photometric>,
    pub bits_stored: u8,
    pub keeps_high_bit: bool,
    pub source_bytes: u64,
    pub lengths: Vec<u64>,
    /// For each frame, that of its samples, unless they were coded with loss.
    pub digests: Vec<Option<u64>>,
    spool: SpooledTempFile,
    /// Samples of one bit that do not fill a byte yet.
    bits: Vec<u8>,
}

impl<'a> Job<'a> {
    pub fn new(file: &'a DicomFile<'a>, conversion: &Conversion, folder: Option<&Path>) -> Result<Self> {
        let (attributes, mut warnings) =
            (*file.image()?, file.warnings.iter().map(ToString::to_string).collect::<Vec<_>>());
        let mut settings =
            Settings { container: Container::Codestream, keep_chroma: false, ..conversion.settings.clone() };
        settings.coder = conversion.syntax.and_then(Syntax::coder).unwrap_or(settings.coder);
        let (codec, loss) = match Syntax::of_uid(&file.syntax) {
            Some(Syntax::Uncompressed) => (Codec::Native, None),
            known => {
                let first = file.frame(0)?;
                (first.codec, if known.is_some_and(Syntax::allows_loss) { first.loss_in_full()? } else { first.loss })
            }
        };
        let states_loss = file.data.text(tags::LOSSY_IMAGE_COMPRESSION).as_deref() == Some("01")
            && Syntax::of_uid(&file.syntax).is_some_and(Syntax::allows_loss);
        let is_lossy_2000 = codec == Codec::Jpeg2000 && (loss.is_some() || states_loss);
        let [lossless, lossy] = match settings.coder {
            Coder::Ht => [Syntax::Htj2kLossless, Syntax::Htj2k],
            Coder::Classic => [Syntax::J2kLossless, Syntax::J2k],
        };
        let mut syntax =
            conversion.syntax.unwrap_or(if is_lossy_2000 || settings.loss != Loss::None { lossy } else { lossless });
        let is_labels = file.data.get(tags::SEGMENTATION_TYPE).is_some() || attributes.depth.bits == 1;
        if attributes.photometric == Photometric::Palette && syntax == lossy || is_labels && settings.loss != Loss::None
        {
            warnings.push("its samples are indices or labels, and so it gets the lossless syntax".into());
            (syntax, settings.loss) = (lossless, Loss::None);
        }
        if conversion.syntax.is_none() && attributes.depth.bits > Depth::MOST_BITS {
            warnings.push(format!(
                "it stores {} bits, more than can be coded, and is left uncompressed",
                attributes.depth.bits
            ));
            (syntax, settings.loss) = (Syntax::Uncompressed, Loss::None);
        }
        // Its parts would need new UIDs that they share, and each is converted by itself.
        let is_part = file.data.text(tags::CONCATENATION_UID).is_some();
        let rule = "it is a part of a concatenation, which can be converted only without new loss";
        Error::require(!is_part || settings.loss == Loss::None, rule)?;
        let route = match syntax {
            Syntax::Uncompressed if codec == Codec::Native => Route::Keep,
            Syntax::Uncompressed => Route::Decode,
            _ if is_lossy_2000 && syntax == lossy && settings.allows_recoding() => Route::Recode,
            _ => Route::Encode,
        };
        if syntax == Syntax::Htj2kRpcl {
            let sides = [attributes.columns, attributes.rows];
            let needed = sides.map(|side| side.div_ceil(THUMBNAIL).next_power_of_two().ilog2());
            settings.levels = Some(sides[0].min(sides[1]).ilog2().min(5).max(needed[0]).max(needed[1]) as u8);
            (settings.order, settings.tlm, settings.tile_parts.resolutions) = (Some(Order::Rpcl), true, true);
        }
        if route == Route::Encode && attributes.depth.bits > Depth::MOST_BITS {
            let (bits, most) = (attributes.depth.bits, Depth::MOST_BITS);
            return Err(Error::refused(format_args!(
                "it stores {bits} bits, and at most {most} can be coded: leave it uncompressed"
            )));
        }
        if route == Route::Decode {
            let bits = attributes.frame_samples() * u64::from(attributes.bits_allocated);
            write::check_length(bits.saturating_mul(attributes.frames.into()) / 8)?;
        }
        if route != Route::Keep {
            check_no_excess(file, &attributes)?;
        }
        Ok(Self {
            file,
            attributes,
            syntax,
            route,
            settings,
            keeps_ybr: conversion.settings.keep_chroma,
            warnings,
            losses: [loss, None],
            photometric: None,
            bits_stored: attributes.depth.bits,
            keeps_high_bit: matches!(route, Route::Keep | Route::Recode),
            source_bytes: 0,
            lengths: Vec::new(),
            digests: Vec::new(),
            spool: super::spool(folder),
            bits: Vec::new(),
        })
    }

    pub fn blame(&self, frame: u32, error: Error) -> Error {
        if self.attributes.frames == 1 { error } else { within(format_args!("frame {frame}"), error) }
    }

    /// Takes the next frame.
    pub fn add(&mut self, mut coded: Coded) -> Result<()> {
        self.photometric = Some(match (self.photometric.unwrap_or(coded.photometric), coded.photometric) {
            (known, new) if known == new => new,
            // A rate may leave some frames lossless.
            (Photometric::YbrRct, Photometric::YbrIct) | (Photometric::YbrIct, Photometric::YbrRct) => {
                Photometric::YbrIct
            }
            _ => return Err(Error::refused("its colours are not those of the frames before it")),
        });
        for warning in coded.warnings {
            if self.warnings.len() < MOST_WARNINGS && !self.warnings.contains(&warning) {
                self.warnings.push(warning);
            }
        }
        self.losses = [0, 1].map(|step| self.losses[step].or(coded.losses[step]));
        self.bits_stored = self.bits_stored.max(coded.bits_stored);
        self.keeps_high_bit |= coded.is_unmasked;
        self.source_bytes += coded.source_bytes;
        self.digests.push(coded.digest);
        let is_last = self.digests.len() == self.attributes.frames as usize;
        if self.route == Route::Decode && self.attributes.bits_allocated == 1 {
            self.bits.append(&mut coded.bytes);
            let count = if is_last { self.bits.len() } else { self.bits.len() / 8 * 8 };
            let byte = |bits: &[u8]| bits.iter().rev().fold(0, |byte, bit| byte << 1 | bit & 1);
            coded.bytes = self.bits.drain(..count).as_slice().chunks(8).map(byte).collect();
        }
        match self.route {
            Route::Keep => Ok(()),
            Route::Decode => self.append(&coded.bytes, is_last),
            Route::Recode | Route::Encode => self.append(&coded.bytes, true),
        }
    }

    fn append(&mut self, bytes: &[u8], ends_value: bool) -> Result<()> {
        self.spool.write_all(bytes)?;
        let is_padded = ends_value && self.spool.stream_position()? % 2 == 1;
        self.spool.write_all(&[0][..usize::from(is_padded)])?;
        self.lengths.push(bytes.len() as u64 + u64::from(is_padded));
        Ok(())
    }

    /// After the last frame. Gives the elements that were written.
    pub fn write(&mut self, decoder: &Decoder, out: &mut (impl Write + Seek)) -> Result<DataSet> {
        let (file, mut out) = (self.file, BufWriter::with_capacity(1 << 18, out));
        let length = if self.route == Route::Keep { file.native_length() } else { 0 };
        for start in (0..length).step_by(super::BATCH_BYTES) {
            stop::check()?;
            let end = length.min(start + super::BATCH_BYTES as u64);
            self.append(&file.native(start..end)?, end == length)?;
        }
        let (mut data, is_compressed) = (elements::rewrite(self, decoder)?, self.syntax != Syntax::Uncompressed);
        let table = write::index_frames(&mut data, is_compressed.then_some(&self.lengths));
        out.write_all(&write::head(&file.preamble, &file.meta, &data, self.syntax)?)?;
        let mut spool = std::mem::replace(&mut self.spool, super::spool(None));
        spool.rewind()?;
        let pixels = PixelData { lengths: &self.lengths, bytes: &mut spool };
        write::data_set(&data, is_compressed.then_some(&table), pixels, &mut out)?;
        Ok(out.flush().map(|()| data)?)
    }
}

/// Bytes after the last frame may be frames that Number of Frames does not count.
fn check_no_excess(file: &DicomFile, attributes: &Attributes) -> Result<()> {
    let (end, length) =
        (attributes.native_bits().saturating_mul(attributes.frames.into()).div_ceil(8), file.native_length());
    if length > end.saturating_add(1) && file.native(end..length)?.iter().any(|&byte| byte != 0) {
        let excess = length - end;
        return Err(Error::refused(format_args!(
            "Pixel Data has {excess} bytes after its last frame, which compressing would lose"
        )));
    }
    Ok(())
}
