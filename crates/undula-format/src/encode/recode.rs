//! The blueprint of a JPEG 2000 file that is written again: with its own blocks in another coder, or from its samples.

use super::blueprint::{Fixed, LOSSY_PALETTE, OwnHeader, bare_refused, block_style};
use super::{Blueprint, Container, Description, Loss, Settings, markers};
use crate::codestream::Coding;
use crate::codestream::tile_header::TileHeader;
use crate::codestream::tile_parts::TileParts;
use crate::error::Error;
use crate::faults::Faults;
use crate::jp2::Wrapper;
use crate::plan::Style;
use crate::{Header, Input, Reader, Result};

impl Blueprint {
    /// Its plan has the blocks of the file's whole, raw plan, in their order. `notes` gets what is not kept as it is.
    pub fn recoding(input: Input, header: &Header, settings: &Settings, notes: &mut Vec<String>) -> Result<Self> {
        settings.check()?;
        let (main, mut reader, mut faults) = (&header.codestream, Reader::new(input), Faults::new(false));
        let mut fixed = Fixed::new(main.siz.clone(), settings);
        fixed.wrapper = wrapper(input, header, settings, notes)?;
        fixed.annotations = main.annotations.clone();
        fixed.tlm |= main.has_tile_part_lengths();
        let (coding, parts) = (recoded(&main.coding, settings), TileParts::walk(&mut reader, main, &mut faults)?);
        let (mut layers, mut is_divided) = (main.coding.layers, false);
        for index in 0..main.siz.tiles().area() as usize {
            let tile = TileHeader::read(&mut reader, main, &[], parts.of_tile(index), &mut faults)?;
            fixed.plt |= !tile.packet_lengths.is_empty();
            (layers, is_divided) = (layers.max(tile.coding.layers), is_divided || tile.bodies.len() > 1);
            let own = match &tile.coding {
                std::borrow::Cow::Owned(own) => Some(recoded(own, settings)).filter(|own| differs(own, &coding)),
                std::borrow::Cow::Borrowed(_) => None,
            };
            if own.is_some() || !tile.annotations.is_empty() {
                fixed.tile_headers.insert(index, OwnHeader { coding: own, annotations: tile.annotations });
            }
        }
        if layers > 1 {
            notes.push(format!("its {layers} quality layers are merged into one"));
        }
        if is_divided && settings.tile_parts == Default::default() {
            notes.push("the parts of each tile are joined".into());
        }
        Self::build(fixed, coding)
    }

    /// For the file's raw samples, with its boxes and its comments.
    pub fn reencoding(input: Input, header: &Header, settings: &Settings, notes: &mut Vec<String>) -> Result<Self> {
        settings.check()?;
        if settings.loss != Loss::None && header.picture.channels.iter().any(|channel| !channel.palette.is_empty()) {
            return Err(Error::refused(LOSSY_PALETTE));
        }
        let wrapper = wrapper(input, header, settings, notes)?;
        Self::of_samples(&Description::of(header), settings, wrapper, header.codestream.annotations.clone())
    }
}

fn recoded(coding: &Coding, settings: &Settings) -> Coding {
    let mut coding = coding.clone();
    coding.progressions.clear();
    (coding.layers, coding.order) = (1, settings.order.unwrap_or(coding.order));
    (coding.sop, coding.eph) = (coding.sop || settings.sop, coding.eph || settings.eph);
    coding.colour_transform &= coding.components.len() >= 3;
    for partition in coding.components.iter_mut().map(|component| &mut component.partition) {
        // It decides which samples the last significance pass holds, so it stays.
        partition.style = Style(partition.style.0 & Style::CAUSAL.0 | block_style(settings.coder).0);
    }
    coding
}

fn differs(tile: &Coding, main: &Coding) -> bool {
    let written = |coding| {
        let mut bytes = Vec::new();
        markers::coding(coding, None, &mut bytes);
        bytes
    };
    written(tile) != written(main)
}

fn wrapper(input: Input, header: &Header, settings: &Settings, notes: &mut Vec<String>) -> Result<Option<Wrapper>> {
    let description = Description::of(header);
    match (settings.container, &header.boxes) {
        (Container::File, Some(boxes)) => Wrapper::around(input, boxes, settings.coder, notes).map(Some),
        (Container::File, None) => Wrapper::new(&description, settings.coder).map(Some),
        (Container::Codestream, None) => Ok(None),
        (Container::Codestream, Some(_)) => {
            if !header.picture.shows_components(description.components.len()) {
                return Err(bare_refused("its palette or its order of channels"));
            }
            if let Some(lost) = description.needs_boxes_for() {
                return Err(bare_refused(&lost));
            }
            notes.extend(description.has_metadata().then(|| "a bare codestream cannot hold its metadata".into()));
            Ok(None)
        }
    }
}
