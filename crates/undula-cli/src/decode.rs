//! `undula decode`: which file goes where.

use crate::Usage;
use crate::args::{Common, Decode};
use crate::batch::{self, Pixels, Sink};
use crate::console::Console;
use crate::dicom;
use crate::inputs::{self, DECODABLE, Input};
use crate::output::Output;
use crate::places::Places;
use crate::write::{Format, Picture};
use crate::{slides, volumes};
use anyhow::{Result, ensure};
use std::path::PathBuf;
use undula::{Item, Warning};
use undula_containers::volume::Opening;

struct Files<'a> {
    places: Places<'a>,
    format: Format,
    console: &'a Console,
}

pub fn run(args: &Decode, common: &Common, console: &Console) -> Result<()> {
    let (several, has_series) = dicom::arrangement(&args.inputs, &args.output, args.format, Format::is_nifti);
    let (places, format) = Places::new(&args.output, several, args.format, common.force)?;
    let request = args.request(format);
    ensure!(!request.raw || request.format.is_none(), Usage("PGX holds raw samples, and so takes no --pixels".into()));
    let inputs = dicom::list(&args.inputs, &DECODABLE, has_series, console)?;
    places.check_distinct(&inputs, "decode")?;
    let (decoder, files, slices) = (common.decoder()?, Files { places, format, console }, args.slices.clone());
    let are_volumes = format.is_nifti() || slices.is_some();
    let (slides, inputs) =
        if slices.is_some() { (Vec::new(), inputs) } else { inputs::split(inputs, slides::is_slide) };
    let (volumes, pictures) =
        if are_volumes { (inputs, Vec::new()) } else { inputs::split(inputs, volumes::is_volume) };
    batch::run((decoder, common), &pictures, &request, &files, console)?;
    let opening = Opening { raw: request.raw, ..common.opening() };
    let decode =
        volumes::Decode { decoder, opening, request: &request, slices, places: &files.places, format, console };
    decode.run(&volumes, pictures.len(), |slice, request| {
        batch::run((decoder, common), &[slice], request, &files, console)
    });
    let decode = slides::Decode { decoder, request: &request, places: &files.places, format, console };
    decode.run(&slides, pictures.len() + volumes.len());
    Ok(())
}

impl Files<'_> {
    /// One, but for PGX, which has a file for each component.
    fn paths(&self, input: &Input, item: &Item) -> Result<Vec<PathBuf>> {
        let (path, count) = (self.places.path(input), item.layout().channels.len());
        if self.format != Format::Pgx {
            return Ok(vec![path]);
        }
        if Output::is_stream(&path) {
            ensure!(count == 1, "a PGX stream holds one component of the {count}: choose it with --components");
            return Ok(vec![path]);
        }
        let chosen = item.request().components.as_ref();
        let numbered = |index: usize| crate::read::pgx::numbered(&path, chosen.map_or(index, |chosen| chosen[index]));
        Ok((0..count).map(numbered).collect())
    }
}

impl Sink for Files<'_> {
    fn check(&self, input: &Input, item: &Item) -> Result<()> {
        self.format.check(&Picture::of(item))?;
        self.paths(input, item)?.iter().try_for_each(|path| Output::check(path, self.places.force))
    }

    fn take(&self, input: &Input, pixels: &Pixels) -> Result<Vec<Warning>> {
        let (paths, picture) = (self.paths(input, pixels.item)?, Picture::of(pixels.item));
        let write = |outputs: &[Output]| self.format.write(&picture, pixels, outputs);
        let warnings = self.places.write(&paths, anyhow::Error::is::<undula::Error>, write)?;
        picture.notes.into_inner().iter().for_each(|note| self.console.warn(input, note));
        Ok(warnings)
    }
}
