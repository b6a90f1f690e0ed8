//! Frames of lossless JPEG and of JPEG-LS.
//!
//! `jpeg-decoder` and `pure_jpegls` are right for one scan without restarts or a point transform. Each restart interval
//! of each scan starts afresh, so it is handed to them as an image of its own.

use super::cells::{blank, reinterpret, update};
use super::segments::{self, END, LOSSLESS_FRAME, LS_FRAME, SCAN, START};
use super::{Cells, Codec, Frame};
use crate::dicom::{damaged, unsupported};
use undula::{Depth, Result};

const HUFFMAN_TABLES: u8 = 0xC4;
const RESTART_INTERVAL: u8 = 0xDD;
const LS_PARAMETERS: u8 = 0xF8;

/// What the scans so far have set and given.
struct State<'a> {
    frame: &'a Frame<'a>,
    identifiers: Vec<u8>,
    /// The segments of tables and parameters, whole.
    tables: Vec<u8>,
    interval: usize,
    values: Vec<u16>,
    is_coded: [bool; 3],
}

pub fn decode(frame: &Frame) -> Result<Cells> {
    let attributes = &frame.attributes;
    let (identifiers, tables, values) = (Vec::new(), Vec::new(), vec![0; attributes.pixels() * attributes.samples]);
    let (mut state, mut rest) =
        (State { frame, identifiers, tables, interval: 0, values, is_coded: [false; 3] }, &*frame.bytes);
    while state.is_coded[..attributes.samples].contains(&false) {
        match segments::next(&mut rest)? {
            (LOSSLESS_FRAME | LS_FRAME, content) => {
                state.identifiers = content.iter().copied().skip(6).step_by(3).collect()
            }
            (marker @ (HUFFMAN_TABLES | LS_PARAMETERS), content) => put(&mut state.tables, marker, content),
            (RESTART_INTERVAL, content) => {
                state.interval = content.iter().fold(0, |sum, &byte| sum << 8 | usize::from(byte))
            }
            (SCAN, header) => state.scan(header, &mut rest)?,
            (END, _) => return Err(damaged("the JPEG lacks the scan of a component")),
            _ => {}
        }
    }
    let (mut samples, depth) = (blank(attributes)?, Depth { signed: attributes.depth.signed, ..frame.depth });
    update(&mut samples, |at, _| reinterpret(state.values[at].into(), depth));
    // Without loss, writers code whole cells, with whatever lies above Bits Stored.
    match frame.loss.is_none() && depth.bits > attributes.depth.bits {
        true => Cells::masked(samples, frame.colour, attributes, depth.bits),
        false => Ok(Cells::new(samples, frame.colour, depth)),
    }
}

fn put(stream: &mut Vec<u8>, marker: u8, content: &[u8]) {
    stream.extend([0xFF, marker].into_iter().chain((content.len() as u16 + 2).to_be_bytes()));
    stream.extend(content);
}

impl State<'_> {
    fn scan(&mut self, header: &[u8], rest: &mut &[u8]) -> Result<()> {
        let (attributes, is_ls) = (self.frame.attributes, self.frame.codec == Codec::JpegLs);
        let (width, height) = (attributes.columns as usize, attributes.rows as usize);
        let &[count @ 1..=3, ref entries @ .., mode, order, shift] = header else {
            return Err(damaged("the JPEG has no valid scan header"));
        };
        let position = |entry: &[u8; 2]| self.identifiers.iter().position(|&identifier| identifier == entry[0]);
        let components: Option<Vec<usize>> = entries.as_chunks().0.iter().map(position).collect();
        let components =
            components.filter(|all| all.len() == usize::from(count) && all.iter().all(|&one| one < attributes.samples));
        let components = components.ok_or_else(|| damaged("a scan of the JPEG names no component of its frame"))?;
        if is_ls && count > 1 {
            return Err(unsupported("colour JPEG-LS whose components are interleaved"));
        }
        if is_ls && (entries[1] != 0 || shift != 0) {
            return Err(unsupported("JPEG-LS with a mapping table or a point transform"));
        }
        let bits = self.frame.depth.bits.checked_sub(shift).filter(|&bits| bits >= 2);
        let bits = bits.ok_or_else(|| damaged("the point transform of the JPEG leaves too few bits"))?;
        let rows = match self.interval {
            0 => height,
            lines if is_ls => lines,
            samples if samples % width == 0 => samples / width,
            _ => return Err(unsupported("lossless JPEG that restarts inside a row")),
        };
        for (index, top) in (0..height).step_by(rows).enumerate() {
            if index > 0 {
                let fill = rest.iter().take_while(|&&byte| byte == 0xFF).count();
                let marker = rest.split_off(..=fill).and_then(|bytes| bytes.last());
                if marker != Some(&(0xD0 + (index - 1) as u8 % 8)) {
                    return Err(damaged("the JPEG lacks a restart marker"));
                }
            }
            let is_marker = |pair: &[u8]| pair[0] == 0xFF && pair[1] >= if is_ls { 0x80 } else { 1 };
            let length = rest.windows(2).position(is_marker).ok_or_else(|| damaged("the JPEG is cut short"))?;
            let (size, mut stream) = ([width, rows.min(height - top)], vec![0xFF, START]);
            let mut fields =
                [&[bits][..], &(size[1] as u16).to_be_bytes(), &(width as u16).to_be_bytes(), &[count]].concat();
            fields.extend(entries.iter().step_by(2).flat_map(|&identifier| [identifier, 0x11, 0]));
            put(&mut stream, if is_ls { LS_FRAME } else { LOSSLESS_FRAME }, &fields);
            stream.extend(&self.tables);
            put(&mut stream, SCAN, &[&[count], entries, &[mode, if count == 1 { 0 } else { order }, 0]].concat());
            stream.extend(rest.split_off(..length).unwrap_or_default());
            let decoded = if is_ls { jpeg_ls(stream, size) } else { lossless(stream, bits) }?;
            if decoded.len() != size[0] * size[1] * components.len()
                || decoded.iter().any(|&value| u32::from(value) >> bits != 0)
            {
                return Err(damaged("the samples of the JPEG do not suit its header"));
            }
            let pixels = self.values[top * width * attributes.samples..].chunks_exact_mut(attributes.samples);
            for (pixel, values) in pixels.zip(decoded.chunks_exact(components.len())) {
                components.iter().zip(values).for_each(|(&component, value)| pixel[component] = value << shift);
            }
        }
        components.iter().for_each(|&component| self.is_coded[component] = true);
        Ok(())
    }
}

fn lossless(mut stream: Vec<u8>, bits: u8) -> Result<Vec<u16>> {
    // The decoder would make up zeros for data that ends early. It meets these ones first, which are no code.
    stream.extend([0xFF, 0].repeat(16).into_iter().chain([0xFF, END]));
    let decoded = jpeg_decoder::Decoder::new(&stream[..]).decode();
    let bytes = decoded.map_err(|error| damaged(format_args!("lossless JPEG: {error}")))?;
    Ok(match bits {
        8 => bytes.into_iter().map(u16::from).collect(),
        _ => bytes.as_chunks().0.iter().map(|&pair| u16::from_ne_bytes(pair)).collect(),
    })
}

fn jpeg_ls(mut stream: Vec<u8>, [width, height]: [usize; 2]) -> Result<Vec<u16>> {
    stream.extend([0xFF, END]);
    let decoded = jpegls::decode(&stream, width as u32, height as u32);
    decoded.map(|(values, ..)| values).map_err(|error| damaged(format_args!("JPEG-LS: {error}")))
}
