//! The marker segments that JPEG (T.81) and JPEG-LS (T.87) share, as far as they tell what a frame is.

use super::{Codec, Frame};
use crate::dicom::{Photometric, damaged, unsupported};
use undula::{Depth, Result};

pub const LOSSLESS_FRAME: u8 = 0xC3;
pub const LS_FRAME: u8 = 0xF7;
pub const START: u8 = 0xD8;
pub const END: u8 = 0xD9;
pub const SCAN: u8 = 0xDA;

/// The next marker with its content, from the start of `rest`.
pub fn next<'a>(rest: &mut &'a [u8]) -> Result<(u8, &'a [u8])> {
    let mut read = || {
        let fill = rest.iter().take_while(|&&byte| byte == 0xFF).count();
        let marker = *rest.split_off(..=fill).filter(|_| fill > 0)?.last()?;
        if matches!(marker, START | END) {
            return Some((marker, &[][..]));
        }
        let length = u16::from_be_bytes(*rest.first_chunk()?);
        Some((marker, rest.split_off(..usize::from(length))?.get(2..)?))
    };
    read().ok_or_else(|| damaged("the JPEG is cut short, or has bytes that are no marker segment"))
}

pub fn examine(frame: &mut Frame) -> Result<()> {
    let (mut rest, mut header, mut is_ybr) = (&*frame.bytes, None, None);
    let scan = loop {
        match next(&mut rest)? {
            (SCAN, scan) => break scan,
            (0xE0, content) if content.starts_with(b"JFIF\0") => is_ybr = Some(true),
            (0xEE, [b'A', b'd', b'o', b'b', b'e', .., transform]) => is_ybr = is_ybr.or(Some(*transform != 0)),
            (0xE8, [b'm', b'r', b'f', b'x', 1..=255]) => return Err(unsupported("JPEG-LS with a colour transform")),
            (0xC4 | 0xC8 | 0xCC, _) => {}
            (marker @ (0xC0..=0xCF | LS_FRAME), content) => header = Some((marker, content)),
            _ => {}
        }
    };
    let Some((marker, &[bits @ 2..=16, h0, h1, w0, w1, _, ref components @ ..])) = header else {
        return Err(damaged("the JPEG has no valid frame header"));
    };
    let components = components.as_chunks::<3>().0;
    let is_subsampled = components.iter().any(|component| component[1] != components[0][1]);
    let is_ybr = is_ybr.or(components.iter().map(|component| component[0]).eq(*b"RGB").then_some(false));
    let (codec, loss) = match (marker, scan) {
        (LOSSLESS_FRAME, [.., 0]) => (Codec::LosslessJpeg, None),
        (LOSSLESS_FRAME, _) => (Codec::LosslessJpeg, Some("ISO_10918_1")),
        (LS_FRAME, [.., 0, _, 0]) => (Codec::JpegLs, None),
        (LS_FRAME, _) => (Codec::JpegLs, Some("ISO_14495_1")),
        _ => (Codec::Jpeg, Some("ISO_10918_1")),
    };
    // A height of 0 is given later, by a DNL segment.
    let height = Some(u16::from_be_bytes([h0, h1]).into()).filter(|&height| height > 0 || codec != Codec::Jpeg);
    let size = [u16::from_be_bytes([w0, w1]).into(), height.unwrap_or(frame.attributes.rows)];
    frame.adopt(codec, size, components.len(), Depth { bits, signed: false })?;
    (frame.loss, frame.is_subsampled) = (loss, is_subsampled);
    match (frame.colour, is_ybr) {
        _ if codec != Codec::Jpeg && is_subsampled => return Err(unsupported("subsampled JPEG without a DCT")),
        _ if codec != Codec::Jpeg => {}
        (Photometric::Rgb, None | Some(true)) if is_subsampled => {
            frame.overrule_label(Photometric::YbrFull, "its JPEG is subsampled", true);
        }
        (Photometric::Rgb, Some(true)) => frame.overrule_label(Photometric::YbrFull, "its JPEG says YCbCr", false),
        (Photometric::YbrFull, Some(false)) => frame.overrule_label(Photometric::Rgb, "its JPEG says RGB", false),
        _ => {}
    }
    Ok(())
}
