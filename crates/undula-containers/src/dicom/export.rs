//! A volume as a new series of Secondary Capture images (PS3.3 A.8.1), one for each slice.

use super::data_set::decimal;
use super::frame::to_little_endian;
use super::write::{self, PixelData};
use super::{Conversion, DataSet, Syntax, VR, Value, new_uid, tags, transcode_batch, within};
use crate::volume::{Shape, Volume, VolumeHeader};
use dicom_dictionary_std::uids;
use undula::{Encoder, Error, Result};

/// So many slices are coded together.
const BATCH_SLICES: usize = 256;

/// The files of the slices, in their order. The series has a study of its own, and its patient is left empty.
pub fn series_files(encoder: &Encoder, volume: &Volume, conversion: &Conversion) -> Result<Vec<Vec<u8>>> {
    volume.check()?;
    let (shared, indices) = (shared_elements(&volume.header)?, (0..volume.header.shape.slices).collect::<Vec<_>>());
    let mut files = Vec::new();
    for indices in indices.chunks(BATCH_SLICES) {
        let plain = encoder.decoder().map(indices, |&index| uncompressed(volume, index, shared.clone()));
        let plain = plain.into_iter().collect::<Result<Vec<_>>>()?;
        for (result, index) in transcode_batch(encoder, &plain, conversion).into_iter().zip(indices) {
            files.push(result.map_err(|error| within(format_args!("slice {index}"), error))?.bytes);
        }
    }
    Ok(files)
}

fn decimals(numbers: &[f64]) -> String {
    numbers.iter().map(|&number| decimal(number)).collect::<Vec<_>>().join("\\")
}

fn shared_elements(header: &VolumeHeader) -> Result<DataSet> {
    let (Shape { width, height, channels, .. }, depth) = (header.shape, header.depth);
    let (Ok(columns), Ok(rows)) = (u16::try_from(width), u16::try_from(height)) else {
        return Err(Error::refused("DICOM cannot hold a side of more than 65,535 pixels"));
    };
    if !matches!((channels, depth.signed), (1, _) | (3, false)) {
        return Err(Error::refused("DICOM holds grey or unsigned RGB: write .jpvol or .npy"));
    }
    let mut data = DataSet::default();
    let texts = [
        (tags::IMAGE_TYPE, VR::CS, "DERIVED\\SECONDARY"),
        (tags::SOP_CLASS_UID, VR::UI, uids::SECONDARY_CAPTURE_IMAGE_STORAGE),
        (tags::STUDY_DATE, VR::DA, ""),
        (tags::STUDY_TIME, VR::TM, ""),
        (tags::ACCESSION_NUMBER, VR::SH, ""),
        (tags::MODALITY, VR::CS, "OT"),
        (tags::CONVERSION_TYPE, VR::CS, "WSD"),
        (tags::REFERRING_PHYSICIAN_NAME, VR::PN, ""),
        (tags::PATIENT_NAME, VR::PN, ""),
        (tags::PATIENT_ID, VR::LO, ""),
        (tags::PATIENT_BIRTH_DATE, VR::DA, ""),
        (tags::PATIENT_SEX, VR::CS, ""),
        (tags::STUDY_INSTANCE_UID, VR::UI, &new_uid()),
        (tags::SERIES_INSTANCE_UID, VR::UI, &new_uid()),
        (tags::STUDY_ID, VR::SH, ""),
        (tags::SERIES_NUMBER, VR::IS, "1"),
        (tags::PHOTOMETRIC_INTERPRETATION, VR::CS, if channels == 1 { "MONOCHROME2" } else { "RGB" }),
    ];
    texts.into_iter().for_each(|(tag, vr, text)| data.set_text(tag, vr, text));
    // Unsigned samples may be held in a signed type, which then takes a bit more.
    let (is_signed, allocated) = (header.sample.is_signed(), 8 * header.sample.size() as u16);
    let stored = (u16::from(depth.bits) + u16::from(is_signed && !depth.signed)).min(allocated);
    let shorts = [
        (tags::SAMPLES_PER_PIXEL, channels as u16),
        (tags::ROWS, rows),
        (tags::COLUMNS, columns),
        (tags::BITS_ALLOCATED, allocated),
        (tags::BITS_STORED, stored),
        (tags::HIGH_BIT, stored - 1),
        (tags::PIXEL_REPRESENTATION, is_signed.into()),
    ];
    let planar = (channels > 1).then_some((tags::PLANAR_CONFIGURATION, 0));
    shorts.into_iter().chain(planar).for_each(|(tag, number)| data.set_short(tag, number));
    if let Some([across, down, between]) = header.geometry.spacing {
        data.set_text(tags::PIXEL_SPACING, VR::DS, decimals(&[down, across]));
        data.set_text(tags::SLICE_THICKNESS, VR::DS, decimal(between));
    }
    match header.geometry.orientation {
        Some(orientation) => {
            data.set_text(tags::IMAGE_ORIENTATION_PATIENT, VR::DS, decimals(orientation.as_flattened()));
            data.set_text(tags::FRAME_OF_REFERENCE_UID, VR::UI, new_uid());
            data.set_text(tags::POSITION_REFERENCE_INDICATOR, VR::LO, "");
        }
        None => data.set_text(tags::PATIENT_ORIENTATION, VR::CS, ""),
    }
    data.set(tags::PIXEL_DATA, if allocated > 8 { VR::OW } else { VR::OB }, Value::Pixels);
    Ok(data)
}

fn uncompressed(volume: &Volume, index: u32, mut data: DataSet) -> Result<Vec<u8>> {
    data.set_text(tags::SOP_INSTANCE_UID, VR::UI, new_uid());
    data.set_text(tags::INSTANCE_NUMBER, VR::IS, (index + 1).to_string());
    if let Some(position) = volume.header.geometry.positions.get(index as usize) {
        data.set_text(tags::IMAGE_POSITION_PATIENT, VR::DS, decimals(position));
    }
    if let Some(rescale) = volume.header.rescale.get(index as usize) {
        data.set_text(tags::RESCALE_INTERCEPT, VR::DS, decimal(rescale.intercept));
        data.set_text(tags::RESCALE_SLOPE, VR::DS, decimal(rescale.slope));
        data.set_text(tags::RESCALE_TYPE, VR::LO, "US");
    }
    let mut samples = volume.slice(index).to_vec();
    to_little_endian(&mut samples, volume.header.sample.size());
    samples.resize(samples.len().next_multiple_of(2), 0);
    let mut file = write::head(&[0; _], &DataSet::default(), &data, Syntax::Uncompressed)?;
    let pixels = PixelData { lengths: &[samples.len() as u64], bytes: &mut &samples[..] };
    write::data_set(&data, None, pixels, &mut file).map(|()| file)
}
