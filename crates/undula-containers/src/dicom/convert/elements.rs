//! The elements that change with the transfer syntax (PS3.5 8.2, PS3.3 C.7.6.1.1.5).

use super::job::{Job, Route};
use crate::bounded;
use crate::dicom::data_set::decimal;
use crate::dicom::frame::to_little_endian;
use crate::dicom::{Attributes, DataSet, Frame, Photometric, Tag, VR, Value};
use crate::dicom::{decode_frames, new_uid, tags, unsupported, within, write};
use undula::{Decoder, Error, Result};

/// All that a conversion may change, at any depth. Those from [`FIRST_OF_LOSS`] change only if it loses something.
const CHANGING: [Tag; 16] = [
    tags::PIXEL_DATA,
    tags::PHOTOMETRIC_INTERPRETATION,
    tags::PLANAR_CONFIGURATION,
    tags::BITS_STORED,
    tags::HIGH_BIT,
    tags::EXTENDED_OFFSET_TABLE,
    tags::EXTENDED_OFFSET_TABLE_LENGTHS,
    tags::ENCAPSULATED_PIXEL_DATA_VALUE_TOTAL_LENGTH,
    tags::LOSSY_IMAGE_COMPRESSION,
    tags::LOSSY_IMAGE_COMPRESSION_RATIO,
    tags::LOSSY_IMAGE_COMPRESSION_METHOD,
    tags::SOP_INSTANCE_UID,
    tags::IMAGE_TYPE,
    tags::FRAME_TYPE,
    tags::DERIVATION_DESCRIPTION,
    tags::SOURCE_IMAGE_SEQUENCE,
];
const FIRST_OF_LOSS: usize = 11;

/// Whether `new` has every element of `old` that a conversion leaves alone, and is or refers to the same instance.
pub fn descends(new: &DataSet, old: &DataSet, allows_loss: bool) -> bool {
    let source = new.items(tags::SOURCE_IMAGE_SEQUENCE).last().map(|item| item.text(tags::REFERENCED_SOP_INSTANCE_UID));
    let is_derived = allows_loss && source == Some(old.text(tags::SOP_INSTANCE_UID));
    new.agrees(old, if is_derived { &CHANGING } else { &CHANGING[..FIRST_OF_LOSS] })
}

/// Those of the job's output, but for its offset tables.
pub fn rewrite(job: &mut Job, decoder: &Decoder) -> Result<DataSet> {
    let (attributes, mut data) = (job.attributes, job.file.data.clone());
    data.all_items_mut().try_for_each(|item| decode_icons(item, &job.file.syntax, decoder))?;
    let has_words = job.syntax.coder().is_none() && attributes.bits_allocated > 8;
    if job.route != Route::Keep {
        data.set(tags::PIXEL_DATA, if has_words { VR::OW } else { VR::OB }, Value::Pixels);
        describe(&mut data, &attributes, job.photometric.unwrap_or(attributes.photometric));
    } else if data.get(tags::PIXEL_DATA).is_some_and(|element| element.vr != VR::OB || has_words) {
        data.set(tags::PIXEL_DATA, VR::OW, Value::Pixels);
    }
    if job.bits_stored != attributes.depth.bits {
        data.set_short(tags::BITS_STORED, job.bits_stored.into());
    }
    if !job.keeps_high_bit && attributes.high_bit != job.bits_stored - 1 {
        data.set_short(tags::HIGH_BIT, u16::from(job.bits_stored) - 1);
    }
    let uncompressed = attributes.frame_bytes() as f64 * f64::from(attributes.frames);
    // The new syntax may no longer show that there was loss.
    if let Some(method) = job.losses[0].filter(|_| data.text(tags::LOSSY_IMAGE_COMPRESSION).as_deref() != Some("01")) {
        data.set_text(tags::LOSSY_IMAGE_COMPRESSION, VR::CS, "01");
        if data
            .bytes(tags::LOSSY_IMAGE_COMPRESSION_RATIO)
            .or(data.bytes(tags::LOSSY_IMAGE_COMPRESSION_METHOD))
            .is_none()
        {
            add_loss(&mut data, method, uncompressed / job.source_bytes as f64);
        }
    }
    if let Some(method) = job.losses[1] {
        derive(&mut data, method, uncompressed / job.lengths.iter().sum::<u64>() as f64)?;
    }
    if data.get(tags::DIGITAL_SIGNATURES_SEQUENCE).is_some() {
        job.warnings.push("its digital signatures are kept, but no longer hold if they cover Pixel Data".into());
    }
    Ok(data)
}

/// For frames whose samples are interleaved.
fn describe(data: &mut DataSet, old: &Attributes, photometric: Photometric) {
    if photometric != old.photometric {
        data.set_text(tags::PHOTOMETRIC_INTERPRETATION, VR::CS, photometric.name());
    }
    if old.samples > 1 {
        data.set_short(tags::PLANAR_CONFIGURATION, 0);
    }
}

/// Compressed pixels in an item have the syntax of the file. Uncompressed ones suit every syntax (PS3.5 A.4).
fn decode_icons(item: &mut DataSet, syntax: &str, decoder: &Decoder) -> Result<()> {
    item.all_items_mut().try_for_each(|item| decode_icons(item, syntax, decoder))?;
    let Some(Value::Fragments(fragments)) = item.get(tags::PIXEL_DATA).map(|element| &element.value) else {
        return Ok(());
    };
    let decode = || {
        let attributes = Attributes::of(item)?;
        write::check_length(attributes.frame_bytes() as u64)?;
        let frame = Frame::compressed(attributes, syntax, fragments.concat().into())?;
        let cells = decode_frames(decoder, &[&frame], false).remove(0)?;
        match frame.doubt {
            Some(doubt) => Err(Error::refused(doubt)),
            _ if attributes.frames > 1
                || attributes.bits_allocated == 1
                || cells.depth.bits > attributes.depth.bits =>
            {
                Err(unsupported("several frames, single bits, or more bits than are stored"))
            }
            _ => Ok((attributes, cells)),
        }
    };
    let (attributes, cells) = decode().map_err(|error| within("its icon", error))?;
    let mut bytes = bounded::copied(cells.unmasked.unwrap_or(cells.samples).bytes())?;
    to_little_endian(&mut bytes, attributes.sample().size());
    bytes.resize(bytes.len().next_multiple_of(2), 0);
    item.set(tags::PIXEL_DATA, if attributes.bits_allocated > 8 { VR::OW } else { VR::OB }, Value::Bytes(bytes));
    describe(item, &attributes, cells.colour);
    Ok(())
}

/// Puts `text` after what the element holds, in whatever character set that is.
fn extend(data: &mut DataSet, tag: Tag, vr: VR, separator: &str, text: &str) {
    let old = data.bytes(tag).unwrap_or_default();
    let old = old.strip_suffix(b"\0").unwrap_or(old).trim_ascii_end();
    let joined = [old, if old.is_empty() { b"" } else { separator.as_bytes() }, text.as_bytes()].concat();
    data.set_text(tag, vr, joined);
}

fn add_loss(data: &mut DataSet, method: &str, ratio: f64) {
    data.set_text(tags::LOSSY_IMAGE_COMPRESSION, VR::CS, "01");
    extend(data, tags::LOSSY_IMAGE_COMPRESSION_RATIO, VR::DS, "\\", &decimal((ratio * 100.0).round() / 100.0));
    extend(data, tags::LOSSY_IMAGE_COMPRESSION_METHOD, VR::CS, "\\", method);
}

/// Makes it a new instance, which refers to the one that it was.
fn derive(data: &mut DataSet, method: &str, ratio: f64) -> Result<()> {
    /// Of a Short Text.
    const MOST_CHARACTERS: usize = 1024;
    add_loss(data, method, ratio);
    let description = format!("Lossy compression, {method}, ratio {ratio:.2}");
    if data.bytes(tags::DERIVATION_DESCRIPTION).map_or(0, <[u8]>::len) + description.len() + 2 <= MOST_CHARACTERS {
        extend(data, tags::DERIVATION_DESCRIPTION, VR::ST, "; ", &description);
    }
    let mut source = DataSet::default();
    for (to, from) in [
        (tags::REFERENCED_SOP_CLASS_UID, tags::SOP_CLASS_UID),
        (tags::REFERENCED_SOP_INSTANCE_UID, tags::SOP_INSTANCE_UID),
    ] {
        source.set_text(to, VR::UI, data.text(from).unwrap_or_default());
    }
    if data.bytes(tags::SOURCE_IMAGE_SEQUENCE).is_some() {
        return Err(unsupported("adding to a Source Image Sequence that is stored as UN"));
    }
    let sources = [data.items(tags::SOURCE_IMAGE_SEQUENCE), &[source]].concat();
    data.set(tags::SOURCE_IMAGE_SEQUENCE, VR::SQ, Value::Items(sources));
    data.set_text(tags::SOP_INSTANCE_UID, VR::UI, new_uid());
    mark_derived(data, tags::IMAGE_TYPE);
    data.all_items_mut().flat_map(DataSet::all_items_mut).for_each(|group| mark_derived(group, tags::FRAME_TYPE));
    Ok(())
}

fn mark_derived(data: &mut DataSet, tag: Tag) {
    let mut values = data.texts(tag);
    if let Some(first) = values.first_mut() {
        *first = "DERIVED".into();
        data.set_text(tag, VR::CS, values.join("\\"));
    }
}
