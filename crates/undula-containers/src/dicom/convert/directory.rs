//! A DICOMDIR (PS3.3 annex F), brought up to date with the files that it lists.

use super::draft::folder_of;
use crate::dicom::write::{self, PixelData};
use crate::dicom::{DataSet, DicomFile, Syntax, Tag, VR, Value, damaged, tags};
use std::collections::HashMap;
use std::path::Path;
use undula::format::stop;
use undula::{Decoder, Error, Result};

/// Each is the offset in the file of a record, or 0.
const LINKS: [Tag; 5] = [
    tags::OFFSET_OF_THE_FIRST_DIRECTORY_RECORD_OF_THE_ROOT_DIRECTORY_ENTITY,
    tags::OFFSET_OF_THE_LAST_DIRECTORY_RECORD_OF_THE_ROOT_DIRECTORY_ENTITY,
    tags::OFFSET_OF_THE_NEXT_DIRECTORY_RECORD,
    tags::OFFSET_OF_REFERENCED_LOWER_LEVEL_DIRECTORY_ENTITY,
    // The retired link to a record that several others share.
    Tag(0x0004, 0x1504),
];
const OF_FILE: [Tag; 2] = [tags::REFERENCED_TRANSFER_SYNTAX_UID_IN_FILE, tags::REFERENCED_SOP_INSTANCE_UID_IN_FILE];
/// What a record may repeat of its file, among the elements that a conversion changes.
const KEYS: [Tag; 6] = [
    tags::SOP_INSTANCE_UID,
    tags::IMAGE_TYPE,
    tags::PHOTOMETRIC_INTERPRETATION,
    tags::LOSSY_IMAGE_COMPRESSION,
    tags::LOSSY_IMAGE_COMPRESSION_RATIO,
    tags::LOSSY_IMAGE_COMPRESSION_METHOD,
];

pub fn is_directory(file: &DicomFile) -> bool {
    !file.has_pixels() && !file.records.is_empty()
}

/// Whether `new` is `old`, but for what [`rewrite`] changes.
pub fn descends(new: &DicomFile, old: &DicomFile) -> bool {
    new.data.agrees(&old.data, &[&LINKS[..], &OF_FILE, &KEYS].concat())
}

/// The outputs of a run. A directory's names are only looked up here, and so can never lead to another file.
pub struct Outputs<'a>(HashMap<String, &'a Path>);

fn name_of<'a>(folder: &Path, parts: impl Iterator<Item = &'a str>) -> String {
    let folders = folder.components().filter(|part| part.as_os_str() != ".");
    let name: String = folders.map(|part| format!("{}/", part.as_os_str().display())).collect();
    parts.fold(name, |name, part| name + part + "/")
}

impl<'a> Outputs<'a> {
    pub fn new(places: impl Iterator<Item = &'a Path> + Clone) -> Self {
        let named = places.map(|place| (name_of(place, std::iter::empty()), place));
        // A disc's names are capitals, which some systems show as small letters.
        Self(named.clone().map(|(name, place)| (name.to_uppercase(), place)).chain(named).collect())
    }

    fn find(&self, directory: &Path, record: &DataSet) -> Option<&'a Path> {
        let name = name_of(folder_of(directory), record.texts(tags::REFERENCED_FILE_ID).iter().map(String::as_str));
        self.0.get(&name).or_else(|| self.0.get(&name.to_uppercase())).copied()
    }
}

/// What a record of the file at `place` should say.
fn facts(place: &Path) -> Option<DataSet> {
    let DicomFile { mut data, syntax, .. } = DicomFile::open_path(place).ok().filter(DicomFile::has_pixels)?;
    data.0.retain(|element| KEYS.contains(&element.tag));
    data.set_text(OF_FILE[0], VR::UI, syntax);
    data.text(tags::SOP_INSTANCE_UID).inspect(|uid| data.set_text(OF_FILE[1], VR::UI, uid));
    Some(data)
}

/// The bytes for `place`, unless nothing changes; and how many records name no output.
pub fn rewrite(
    decoder: &Decoder,
    file: &DicomFile,
    place: &Path,
    outputs: &Outputs,
) -> Result<(Option<Vec<u8>>, usize)> {
    let (mut data, mut missing) = (file.data.clone(), 0);
    let find = |record: &DataSet| {
        let found = outputs.find(place, record);
        missing += usize::from(found.is_none() && record.bytes(tags::REFERENCED_FILE_ID).is_some());
        found
    };
    let listed: Vec<_> = records(&mut data).iter().map(find).collect();
    let mut distinct: Vec<_> = listed.iter().copied().flatten().collect();
    distinct.sort_unstable();
    distinct.dedup();
    let read = decoder.map(&distinct, |&place| Some((place, facts(place)?)));
    stop::check()?;
    let known: HashMap<_, _> = read.into_iter().flatten().collect();
    for (record, place) in records(&mut data).iter_mut().zip(listed) {
        for element in place.and_then(|place| known.get(place)).iter().flat_map(|facts| &facts.0) {
            if element.tag == OF_FILE[0] || record.get(element.tag).is_some() {
                record.set(element.tag, element.vr, element.value.clone());
            }
        }
    }
    if data == file.data {
        return Ok((None, missing));
    }
    // The links have fixed lengths, so a first copy shows where the records will be.
    let offsets = DicomFile::from_bytes(bytes(file, &data)?)?.records;
    let relink = |data: &mut DataSet| {
        for element in data.0.iter_mut().filter(|element| LINKS.contains(&element.tag)) {
            if let Value::Bytes(bytes) = &mut element.value
                && let Ok(old @ 1..) = bytes[..].try_into().map(u32::from_le_bytes)
            {
                let index =
                    file.records.binary_search(&old.into()).map_err(|_| damaged("a link leads to no record"))?;
                let new = offsets.get(index).and_then(|&offset| u32::try_from(offset).ok());
                bytes.copy_from_slice(&new.ok_or_else(|| damaged("its records cannot be linked"))?.to_le_bytes());
            }
        }
        Result::<()>::Ok(())
    };
    relink(&mut data)?;
    records(&mut data).iter_mut().try_for_each(relink)?;
    let bytes = bytes(file, &data)?;
    let new = DicomFile::open(&bytes)?;
    let is_sound = new.data.agrees(&data, &[]) && new.records == offsets && descends(&new, file);
    Error::require(is_sound, "the new directory failed its verification").map(|()| (Some(bytes), missing))
}

fn records(data: &mut DataSet) -> &mut [DataSet] {
    let sequence = data.0.iter_mut().find(|element| element.tag == tags::DIRECTORY_RECORD_SEQUENCE);
    if let Some(Value::Items(records)) = sequence.map(|element| &mut element.value) { records } else { &mut [] }
}

fn bytes(file: &DicomFile, data: &DataSet) -> Result<Vec<u8>> {
    let mut bytes = write::head(&file.preamble, &file.meta, data, Syntax::Uncompressed)?;
    write::data_set(data, None, PixelData { lengths: &[], bytes: &mut std::io::empty() }, &mut bytes).map(|()| bytes)
}
