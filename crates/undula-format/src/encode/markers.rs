//! Writes the marker segments of the main and the tile-part headers (T.800 Annex A, T.814 Annex A).

use super::{Blueprint, Description};
use crate::codestream::marker::{CAP, COC, COD, COM, CRG, PLT, QCC, QCD, RGN, SOC, TLM, write};
use crate::codestream::{Coding, Partition};
use crate::error::Error;
use crate::plan::Coder;
use crate::{Result, Wavelet};

/// What a segment holds beside its length and its index.
const MOST_INDEX_BYTES: usize = 65532;

pub fn annotations(description: &Description) -> Vec<u8> {
    let mut out = Vec::new();
    if !description.registration.is_empty() {
        let shifts = description.registration.as_flattened();
        write(&mut out, CRG, |out| out.extend(shifts.iter().flat_map(|shift| shift.to_be_bytes())));
    }
    for text in &description.comments {
        write(&mut out, COM, |out| out.extend([0, 1].iter().chain(text.as_bytes())));
    }
    out
}

/// All of it but TLM.
pub fn main_header(blueprint: &Blueprint, out: &mut Vec<u8>) {
    out.extend(SOC.to_be_bytes());
    blueprint.siz().write(out);
    if blueprint.coder() == Coder::Ht {
        write(out, CAP, |out| out.extend([0, 2, 0, 0].into_iter().chain(ht_capabilities(blueprint).to_be_bytes())));
    }
    coding(&blueprint.coding, None, out);
    out.extend(&blueprint.fixed.annotations);
}

/// Ccap15 (T.814 A.3). Every block is HT, with one HT set.
fn ht_capabilities(blueprint: &Blueprint) -> u16 {
    let (bands, tiles) = (&blueprint.plan().bands, &blueprint.fixed.tile_headers);
    let has_roi = bands.iter().any(|band| band.roi_shift > 0);
    let differs_by_tile = tiles.values().any(|tile| tile.coding.is_some());
    let is_irreversible = bands.iter().any(|band| band.wavelet == Wavelet::Irreversible);
    let magnitude_bits = match bands.iter().map(|band| band.planes as u16).max().unwrap_or(0) {
        planes @ ..28 => planes.saturating_sub(8),
        planes => (19 + (planes - 27).div_ceil(4)).min(31),
    };
    (has_roi as u16) << 12 | (differs_by_tile as u16) << 11 | (is_irreversible as u16) << 5 | magnitude_bits
}

/// For the main header, or for a tile that overrides `main`.
pub fn coding(coding: &Coding, main: Option<&Coding>, out: &mut Vec<u8>) {
    let first = &coding.components[0];
    write(out, COD, |out| {
        out.push(has_precincts(&first.partition) as u8 | (coding.sop as u8) << 1 | (coding.eph as u8) << 2);
        out.push(coding.order as u8);
        out.extend(coding.layers.to_be_bytes());
        out.push(coding.colour_transform as u8);
        partition(&first.partition, out);
    });
    write(out, QCD, |out| first.quantisation.write(out));
    for (index, component) in coding.components.iter().enumerate() {
        let mut write_own = |marker, fill: &dyn Fn(&mut Vec<u8>)| {
            write(out, marker, |out| {
                out.extend(&(index as u16).to_be_bytes()[(coding.components.len() < 257) as usize..]);
                fill(out);
            });
        };
        if component.partition != first.partition {
            write_own(COC, &|out| {
                out.push(has_precincts(&component.partition) as u8);
                partition(&component.partition, out);
            });
        }
        if component.quantisation != first.quantisation {
            write_own(QCC, &|out| component.quantisation.write(out));
        }
        if component.roi_shift != main.map_or(0, |main| main.components[index].roi_shift) {
            write_own(RGN, &|out| out.extend([0, component.roi_shift]));
        }
    }
}

fn has_precincts(partition: &Partition) -> bool {
    partition.precincts != Partition::default().precincts
}

fn partition(partition: &Partition, out: &mut Vec<u8>) {
    let Partition { levels, wavelet, block_log2: [across, down], style, precincts } = *partition;
    out.extend([levels, across - 2, down - 2, style.0, (wavelet == Wavelet::Reversible) as u8]);
    if has_precincts(partition) {
        out.extend(&precincts[..=levels as usize]);
    }
}

/// Of the tile and the length of each tile-part (A.7.1).
pub fn tile_part_lengths(parts: &[(u16, u32)], out: &mut Vec<u8>) -> Result<()> {
    for (index, parts) in parts.chunks((MOST_INDEX_BYTES - 1) / 6).enumerate() {
        let index = u8::try_from(index).map_err(|_| Error::refused("there are more tile-parts than TLM can list"))?;
        write(out, TLM, |out| {
            out.extend([index, 0x60]);
            parts.iter().for_each(|(tile, length)| out.extend(tile.to_be_bytes().iter().chain(&length.to_be_bytes())));
        });
    }
    Ok(())
}

/// Seven bits to a byte, with the top bit set in all but the last. None is split between segments (A.7.3).
pub fn packet_lengths(lengths: impl Iterator<Item = u64>, out: &mut Vec<u8>) -> Result<()> {
    let (mut lengths, mut indices) = (lengths.peekable(), 0..=u8::MAX);
    while lengths.peek().is_some() {
        let index = indices.next().ok_or_else(|| Error::refused("a tile-part has more packets than PLT can list"))?;
        write(out, PLT, |out| {
            out.push(index);
            let end = out.len() + MOST_INDEX_BYTES - 10;
            while let Some(length) = lengths.next_if(|_| out.len() <= end) {
                let groups = (0..=length.ilog2() / 7).rev();
                out.extend(groups.map(|group| (length >> (7 * group)) as u8 & 0x7F | ((group > 0) as u8) << 7));
            }
        });
    }
    Ok(())
}
