//! What the commands do with volumes. Each is held in memory, and its slices are one batch.

use crate::Usage;
use crate::args::Common;
use crate::batch::one_by_one;
use crate::coding::{self, Coding};
use crate::console::Console;
use crate::inputs::{Input, Kind};
use crate::output::Output;
use crate::places::Places;
use crate::read::Reading;
use crate::write::Format;
use anyhow::{Result, anyhow, bail, ensure};
use std::ops::Range;
use undula::{Decoder, Depth, Encoder, ErrorKind, Frame, Pixels, Request, Settings, Warning};
use undula_containers::volume::{self, Geometry, Opening, Reader, Selection, Volume, VolumeInfo};

pub const NEEDS_VOLUME: &str = "it is a volume, and the output holds one picture: write .jpvol or .tif";

pub const VOLUMES: Kind = Kind {
    name: ".jpvol, NIfTI, TIFF or NumPy",
    extensions: &[&["jpvol", "nii", "tif", "tiff", "npy"]],
    has_content: |path| volume::is_volume(path.into()),
};

pub fn is_volume(input: &Input) -> bool {
    volume::is_volume(input.source())
}

pub fn open<'a>(input: &'a Input, opening: &Opening) -> Result<Reader<'a>> {
    Reader::open_with(input.source(), opening).map_err(|error| match error.kind() {
        ErrorKind::NotJpeg2000 if !input.path.is_dir() => anyhow!("not a {} file (at byte 0)", VOLUMES.name),
        _ => error.into(),
    })
}

pub struct Decode<'a> {
    pub decoder: Decoder,
    pub opening: Opening<'a>,
    pub request: &'a Request,
    pub slices: Option<Range<u32>>,
    pub places: &'a Places<'a>,
    pub format: Format,
    pub console: &'a Console,
}

impl Decode<'_> {
    /// `as_picture` decodes an input with a request, and reports the outcome.
    pub fn run(&self, inputs: &[Input], before: usize, as_picture: impl Fn(Input, &Request) -> Result<()>) {
        one_by_one(inputs, before, self.console, |input| {
            Output::check(&self.places.path(input), self.places.force)?;
            match self.format {
                Format::Nii | Format::NiiGz | Format::Tif | Format::Tiff | Format::Npy => self.write(input),
                _ => self.write_slice(input, &as_picture),
            }
        });
    }

    fn write(&self, input: &Input) -> Result<Vec<Warning>> {
        let (reader, selection) = (open(input, &self.opening)?, Selection::of(self.request, self.slices.clone())?);
        if self.format.is_nifti() {
            reader.header().select(&selection)?.check_nifti()?;
        }
        let volume = reader.decode(&self.decoder, &selection)?;
        let write = |outputs: &[Output]| match self.format {
            Format::Npy => Ok(volume.write_npy_as(outputs[0].append()?, reader.is_picture() && self.slices.is_none())?),
            Format::Nii | Format::NiiGz => Ok(volume.write_nifti(outputs[0].append()?, self.format == Format::NiiGz)?),
            _ => outputs[0].write_seekable(|file| Ok(volume.write_tiff(file)?)),
        };
        tracing::info_span!("write").in_scope(|| self.places.write(&[self.places.path(input)], |_| false, write))?;
        let has_more = volume.header.geometry != Geometry::default() || !volume.header.rescale.is_empty();
        if self.format == Format::Npy && has_more {
            self.console.warn(input, "NPY holds the stored samples, without geometry or rescale; NIfTI and TIFF can");
        }
        Ok(volume.warnings)
    }

    /// The writers of pictures take a codestream, so the slice becomes a lossless one.
    fn write_slice(&self, input: &Input, as_picture: impl Fn(Input, &Request) -> Result<()>) -> Result<Vec<Warning>> {
        let Request { reduce, region, layers, partial, .. } = *self.request;
        let (reader, selection) =
            (open(input, &self.opening)?, Selection { reduce, region, slices: self.slices.clone(), layers, partial });
        if let count @ 2.. = reader.header().select(&selection)?.shape.slices {
            bail!(
                "it has {count} slices, and the output holds one: write .nii, .tif or .npy, or choose it with --slices"
            );
        }
        let volume = reader.decode(&self.decoder, &selection)?;
        let (description, raster) = volume.header.describe();
        let frame = Frame { description: &description, raster: &raster, pixels: Pixels::Host(volume.slice(0)) };
        let piped = Some(Encoder::from(self.decoder).encode(frame, &Settings::default())?.into());
        let slice = Input { path: input.path.clone(), piped, parts: Vec::new(), stem: input.stem.clone() };
        as_picture(slice, &Request { reduce: 0, region: None, layers: None, ..self.request.clone() })?;
        Ok(volume.warnings)
    }
}

/// `encode` and `transcode` alike, to `.jpvol` or to a TIFF stack.
pub fn encode(
    coding: &Coding,
    (places, format): (Places, coding::Format),
    reading: Reading,
    common: &Common,
    console: &Console,
) -> Result<()> {
    let is_plain = reading.page.is_none() && !reading.raw && reading.colour_space.is_none();
    ensure!(is_plain, Usage("--page, --raw and --colour-space are for pictures, and the output is a volume".into()));
    let (settings, inputs) = (coding.settings(format)?, crate::dicom::list(&coding.inputs, &VOLUMES, true, console)?);
    places.check_distinct(&inputs, "encode")?;
    let encoder = common.encoder()?;
    one_by_one(&inputs, 0, console, |input| {
        Output::check(&places.path(input), places.force)?;
        let reader = open(input, &common.opening())?;
        let (file, warnings) = if format.is_jpvol() || reading.bits.is_some() {
            let mut volume = reader.decode(&encoder.decoder(), &Selection::default())?;
            volume.header.depth.bits = reading.bits.unwrap_or(volume.header.depth.bits);
            let encode = if format.is_jpvol() { Volume::encode } else { Volume::encode_tiff };
            (encode(&volume, &encoder, &settings)?, volume.warnings)
        } else {
            reader.transcode_tiff(&encoder, &settings)?
        };
        places.save(input, &file).map(|()| warnings)
    });
    Ok(())
}

pub fn describe(info: &VolumeInfo) -> Vec<(&'static str, String)> {
    let list = |numbers: &[f64], between| {
        numbers.iter().map(|&number| (number as f32).to_string()).collect::<Vec<_>>().join(between)
    };
    let VolumeInfo { width, height, slices, samples_per_voxel, bits, signed, .. } = *info;
    let mut lines = vec![
        ("container", info.container.into()),
        ("size", format!("{width} × {height} × {slices}")),
        ("channels", format!("{} ({samples_per_voxel})", Depth { bits, signed })),
    ];
    lines.extend(info.dicom.iter().flat_map(crate::dicom::describe));
    lines.extend(info.slabs.map(|count| ("slabs", count.to_string())));
    lines.extend(info.reversible.map(|exact| ("coding", if exact { "lossless" } else { "with loss" }.into())));
    lines.extend(info.spacing.map(|spacing| ("spacing", format!("{} mm", list(&spacing, " × ")))));
    lines.extend(info.orientation.map(|both| ("orientation", format!("{} (LPS)", list(both.as_flattened(), ", ")))));
    lines.extend(info.positions.first().map(|first| ("origin", format!("{} mm (LPS)", list(first, ", ")))));
    lines.extend(info.rescale.first().map(|first| match info.rescale.iter().all(|one| one == first) {
        true => ("rescale", format!("slope {}", list(first, ", intercept "))),
        false => ("rescale", "differs from slice to slice".into()),
    }));
    lines
}
