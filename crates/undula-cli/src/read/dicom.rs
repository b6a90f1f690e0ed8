//! A DICOM file of one frame, as a picture.

use super::{Order, Picture, Reading, Rows};
use crate::inputs::Input;
use crate::volumes;
use anyhow::{Result, ensure};
use std::ops::Range;
use undula::SampleType;
use undula_containers::volume::{Opening, Selection, Volume};

pub fn open(input: &Input, reading: Reading) -> Result<Picture> {
    let opening = Opening { raw: reading.raw, ..Opening::default() };
    let reader = volumes::open(input, &opening)?;
    ensure!(reader.header().shape.slices == 1, volumes::NEEDS_VOLUME);
    let volume = reader.decode(&opening.decoder, &Selection::default())?;
    let (shape, depth, sample) = (volume.header.shape, volume.header.depth, volume.header.sample);
    let lost = "the output has the pixels without the DICOM elements; transcode keeps those".into();
    let notes = volume.warnings.iter().map(ToString::to_string).chain([lost]).collect();
    let size = [shape.width, shape.height].map(u64::from);
    Ok(Picture { sample, notes, ..Picture::new(size, shape.channels.into(), depth, Order::Pixels, volume)? })
}

impl Rows for Volume {
    fn read(&mut self, rows: Range<u32>, _: SampleType, out: &mut [u8]) -> Result<()> {
        let start = rows.start as usize * (out.len() / rows.len());
        out.copy_from_slice(&self.slice(0)[start..][..out.len()]);
        Ok(())
    }
}
