//! Frames of lossless JPEG and of JPEG-LS: their scans and restart intervals.
//!
//! `jpeg-decoder` is right for one scan without restarts or a point transform. Each restart interval of each scan starts
//! afresh, so it is handed to it as an image of its own.

use super::cells::{blank, reinterpret, update};
use super::jpeg_ls::{self, Parameters, Preset};
use super::segments::{self, END, LOSSLESS_FRAME, LS_FRAME, SCAN, START};
use super::{Cells, Codec, Frame};
use crate::bounded;
use crate::dicom::{damaged, unsupported};
use undula::format::{limit, stop};
use undula::{Depth, Result};

const HUFFMAN_TABLES: u8 = 0xC4;
const RESTART_INTERVAL: u8 = 0xDD;
const LS_PARAMETERS: u8 = 0xF8;

/// What the scans so far have set and given.
struct State<'a> {
    frame: &'a Frame<'a>,
    identifiers: Vec<u8>,
    /// The content of a DHT segment for each destination.
    tables: [&'a [u8]; 4],
    preset: Preset,
    interval: usize,
    values: Vec<u16>,
    is_coded: [bool; 3],
}

pub fn decode(frame: &Frame) -> Result<Cells> {
    let (attributes, mut samples) = (&frame.attributes, blank(&frame.attributes)?);
    let values = limit::zeroed(attributes.frame_samples() as usize)?;
    let (identifiers, tables, preset, is_coded) = Default::default();
    let (mut state, mut rest) =
        (State { frame, identifiers, tables, preset, interval: 0, values, is_coded }, &*frame.bytes);
    while state.is_coded[..attributes.samples].contains(&false) {
        match segments::next(&mut rest)? {
            (LOSSLESS_FRAME | LS_FRAME, content) => {
                state.identifiers = content.iter().copied().skip(6).step_by(3).take(attributes.samples).collect()
            }
            (HUFFMAN_TABLES, content) => state.read_tables(content)?,
            (LS_PARAMETERS, content) => jpeg_ls::read_preset(content, &mut state.preset)?,
            (RESTART_INTERVAL, content) => {
                state.interval = content.iter().take(4).fold(0, |sum, &byte| sum << 8 | usize::from(byte))
            }
            (SCAN, header) => state.scan(header, &mut rest)?,
            (END, _) => return Err(damaged("the JPEG lacks the scan of a component")),
            _ => {}
        }
    }
    let depth = Depth { signed: attributes.depth.signed, ..frame.depth };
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

impl<'a> State<'a> {
    fn read_tables(&mut self, mut content: &'a [u8]) -> Result<()> {
        while let Some(&destination) = content.first() {
            let codes: usize = content.iter().skip(1).take(16).map(|&count| usize::from(count)).sum();
            let table = content.split_off(..17 + codes).filter(|_| codes <= 256);
            let table = table.ok_or_else(|| damaged("the JPEG has an invalid Huffman table"))?;
            // The others are for a DCT.
            if let Some(own) = self.tables.get_mut(usize::from(destination)) {
                *own = table;
            }
        }
        Ok(())
    }

    fn scan(&mut self, header: &[u8], rest: &mut &[u8]) -> Result<()> {
        let (attributes, is_ls) = (self.frame.attributes, self.frame.codec == Codec::JpegLs);
        let (width, height) = (attributes.columns as usize, attributes.rows as usize);
        let &[count @ 1..=3, ref entries @ .., mode, order, shift] = header else {
            return Err(damaged("the JPEG has no valid scan header"));
        };
        let position = |entry: &[u8; 2]| self.identifiers.iter().position(|&identifier| identifier == entry[0]);
        let components: Option<Vec<usize>> = entries.as_chunks().0.iter().map(position).collect();
        let components = components.filter(|all| all.len() == usize::from(count) && entries.len() == 2 * all.len());
        let components = components.ok_or_else(|| damaged("a scan of the JPEG names no component of its frame"))?;
        if components.iter().any(|&component| std::mem::replace(&mut self.is_coded[component], true)) {
            return Err(damaged("the JPEG codes a component twice"));
        }
        if is_ls && (entries.iter().skip(1).step_by(2).any(|&table| table != 0) || shift != 0) {
            return Err(unsupported("JPEG-LS with a mapping table or a point transform"));
        }
        if is_ls && count > 1 && !matches!(order, 1 | 2) {
            return Err(damaged("the JPEG-LS does not say how its components are interleaved"));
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
            stop::check()?;
            if index > 0 {
                let fill = rest.iter().take_while(|&&byte| byte == 0xFF).count();
                let marker = rest.split_off(..=fill).and_then(|bytes| bytes.last());
                if marker != Some(&(0xD0 + ((index - 1) % 8) as u8)) {
                    return Err(damaged("the JPEG lacks a restart marker"));
                }
            }
            let is_marker = |pair: &[u8]| pair[0] == 0xFF && pair[1] >= if is_ls { 0x80 } else { 1 };
            let length = rest.windows(2).position(is_marker).ok_or_else(|| damaged("the JPEG is cut short"))?;
            let (data, rows) = (rest.split_off(..length).unwrap_or_default(), rows.min(height - top));
            let size = [width, rows, components.len()];
            // Some rows of the components from `first`.
            let mut put_rows = |y: usize, first: usize, together: usize, decoded: &[u16]| {
                for (index, &component) in components[first..][..together].iter().enumerate() {
                    let values = self.values[(top + y) * width * attributes.samples + component..].iter_mut();
                    let pairs = values.step_by(attributes.samples).zip(decoded[index..].iter().step_by(together));
                    pairs.for_each(|(value, decoded)| *value = decoded << shift);
                }
            };
            if is_ls {
                let parameters = Parameters::new(bits, mode, self.preset)?;
                let put_line = |y, first, line: &[u16]| put_rows(y, first, line.len() / width, line);
                jpeg_ls::decode(data, parameters, size, order == 2, put_line)?;
                continue;
            }
            let mut fields = [&[bits][..], &(rows as u16).to_be_bytes(), &(width as u16).to_be_bytes()].concat();
            fields.push(count);
            fields.extend(entries.iter().step_by(2).flat_map(|&identifier| [identifier, 0x11, 0]));
            let mut stream = vec![0xFF, START];
            put(&mut stream, LOSSLESS_FRAME, &fields);
            put(&mut stream, HUFFMAN_TABLES, &self.tables.concat());
            put(&mut stream, SCAN, &[&[count], entries, &[mode, if count == 1 { 0 } else { order }, 0]].concat());
            put_rows(0, 0, components.len(), &lossless(stream, data, size.iter().product(), bits)?);
        }
        Ok(())
    }
}

/// `stream` has the headers of `count` samples.
fn lossless(mut stream: Vec<u8>, data: &[u8], count: usize, bits: u8) -> Result<Vec<u16>> {
    if data.len() < count / 8 {
        return Err(damaged("the JPEG is too short for its samples"));
    }
    // The decoder aborts if it cannot have this much.
    bounded::reserve(&mut Vec::<u8>::new(), 10 * count + data.len())?;
    stream.extend(data);
    // It would make up zeros for data that ends early. It meets these ones first, which are no code.
    stream.extend([0xFF, 0].repeat(16).into_iter().chain([0xFF, END]));
    let decoded = jpeg_decoder::Decoder::new(&stream[..]).decode();
    let bytes = decoded.map_err(|error| damaged(format_args!("lossless JPEG: {error}")))?;
    let values: Vec<u16> = match bits {
        8 => bytes.into_iter().map(u16::from).collect(),
        _ => bytes.as_chunks().0.iter().map(|&pair| u16::from_ne_bytes(pair)).collect(),
    };
    match values.len() == count && values.iter().all(|&value| u32::from(value) >> bits == 0) {
        true => Ok(values),
        false => Err(damaged("the samples of the JPEG do not suit its header")),
    }
}
