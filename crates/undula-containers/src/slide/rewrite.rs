//! Writes the directories of a BigTIFF file.

use super::damaged;
use super::page::{Field, Page};
use std::collections::BTreeSet;
use std::io::{Seek, Write};
use tiff::encoder::{DirectoryEncoder, TiffEncoder, TiffKindBig};
use tiff::tags::{Tag, Type};
use tiff::{Directory, TiffError};
use undula::{Error, Result};

/// The tags whose values are places in the old file, other than those that a [`Page`] holds apart: of free space, and
/// of the streams and the tables of old-style JPEG.
const PLACES: [u16; 7] = [288, 289, 513, 514, 519, 520, 521];

pub struct Writer<W: Write + Seek> {
    encoder: TiffEncoder<W, TiffKindBig>,
    /// The tags that were left out.
    pub dropped: BTreeSet<u16>,
}

/// Appends a tile or a strip, which may be empty.
pub type Append<'a> = &'a mut dyn FnMut(&[u8]) -> Result<()>;

impl<W: Write + Seek> Writer<W> {
    pub fn new(out: W) -> Result<Self> {
        Ok(Self { encoder: TiffEncoder::new_big(out).map_err(convert)?, dropped: BTreeSet::new() })
    }

    /// Writes the chunks that `fill` gives, and then the tags of `page`. It returns the offset of the directory, which
    /// joins the file's chain unless it is a sub-directory.
    pub fn write(&mut self, page: &Page, children: &[u64], fill: impl FnOnce(Append) -> Result<()>) -> Result<u64> {
        let mut pointers = vec![(Tag::SubIfd, Type::IFD8, children.to_vec())];
        for (tag, linked) in &page.links {
            let at = self.write(&Page { is_sub_directory: true, ..linked.clone() }, &[], no_chunks)?;
            pointers.push((Tag::from_u16_exhaustive(*tag), Type::IFD8, vec![at]));
        }
        let directory =
            if page.is_sub_directory { self.encoder.extra_directory() } else { self.encoder.image_directory() };
        let (mut directory, mut offsets, mut lengths) = (directory.map_err(convert)?, Vec::new(), Vec::new());
        fill(&mut |bytes| {
            offsets.push(if bytes.is_empty() { 0 } else { directory.write_data(bytes).map_err(convert)? });
            lengths.push(bytes.len() as u64);
            Ok(())
        })?;
        pointers
            .extend(page.chunk_tags().into_iter().zip([offsets, lengths]).map(|(tag, all)| (tag, Type::LONG8, all)));
        for (tag, kind, values) in pointers.iter().filter(|one| !one.2.is_empty()) {
            add(&mut directory, *tag, *kind, bytemuck::cast_slice(values))?;
        }
        for (&tag, Field { kind, bytes }) in &page.fields {
            if PLACES.contains(&tag) || matches!(kind, Type::IFD | Type::IFD8) {
                self.dropped.insert(tag);
            } else {
                add(&mut directory, Tag::from_u16_exhaustive(tag), *kind, bytes)?;
            }
        }
        align(&mut directory)?;
        Ok(directory.finish_with_offsets().map_err(convert)?.offset)
    }
}

fn convert(error: TiffError) -> Error {
    match error {
        TiffError::IoError(error) => error.into(),
        error => damaged(error),
    }
}

fn no_chunks(_: Append) -> Result<()> {
    Ok(())
}

fn add<W: Write + Seek>(
    directory: &mut DirectoryEncoder<W, TiffKindBig>,
    tag: Tag,
    kind: Type,
    bytes: &[u8],
) -> Result<()> {
    align(directory)?;
    let entry = directory.write_entry_bytes(kind, bytes).map_err(convert)?;
    directory.extend_from(&Directory::from_iter([(tag, entry)]));
    Ok(())
}

/// Values and directories start at even offsets.
fn align<W: Write + Seek>(directory: &mut DirectoryEncoder<W, TiffKindBig>) -> Result<()> {
    let end = directory.write_data(&[0u8; 0][..]).map_err(convert)?;
    directory.write_data(&[0u8][..end as usize % 2]).map(drop).map_err(convert)
}
