//! `undula transcode`.

use crate::args::Common;
use crate::batch;
use crate::coding::Coding;
use crate::console::{Console, size_change};
use crate::inputs::{self, Input, JPEG_2000, Kind};
use crate::output::Output;
use crate::places::Places;
use crate::read::{PICTURES, first_bytes};
use crate::{slides, volumes};
use anyhow::{Result, anyhow};
use undula::{ErrorKind, Settings, Transcoded, alone, and_then_batch, each_alone};

pub const COMPRESSED: Kind = Kind {
    name: "JPEG or JPEG 2000",
    extensions: &[JPEG_2000.extensions[0], &["jpg", "jpeg", "jpe", "jfif"]],
    has_content: |path| undula::jpeg::is_jpeg(&first_bytes(path)) || (JPEG_2000.has_content)(path),
};

pub fn run(coding: &Coding, keep_chroma: bool, common: &Common, console: &Console) -> Result<()> {
    let several = coding.arrangement().0;
    let (places, format) = Places::new(&coding.output, several, coding.format, common.force)?;
    let are_slides = || coding.inputs.iter().all(undula_containers::slide::is_slide);
    if format.is_svs() || format.holds_volume() && !format.is_jpvol() && are_slides() {
        let settings = Settings { keep_chroma, ..coding.settings(format)? };
        return slides::transcode(&coding.inputs, &places, &settings, common, console);
    }
    if format.holds_volume() {
        return volumes::encode(coding, (places, format), Default::default(), common, console);
    }
    anyhow::ensure!(several || !coding.inputs[0].is_dir(), crate::Usage(volumes::NEEDS_VOLUME.into()));
    let settings = Settings { keep_chroma, ..coding.settings(format)? };
    let inputs = inputs::list(&coding.inputs, &COMPRESSED, console)?;
    places.check_distinct(&inputs, "transcode")?;
    let (encoder, mut sizes) = (common.encoder()?, Vec::new());
    let save = |(result, input): (undula::Result<Transcoded>, &Input)| {
        let result = result.map_err(|error| match error.kind() {
            ErrorKind::NotJpeg2000 if slides::is_slide(input) => anyhow!(slides::NEEDS_SLIDE),
            ErrorKind::NotJpeg2000 if undula_containers::dicom::is_dicom(input.source()) => {
                anyhow!("it is DICOM: write .dcm, or take its pixels out with undula encode")
            }
            ErrorKind::NotJpeg2000 if volumes::is_volume(input) => anyhow!(volumes::NEEDS_VOLUME),
            ErrorKind::NotJpeg2000 if input.path.is_file() && (PICTURES.has_content)(&input.path) => {
                anyhow!("it is not {}: use undula encode", COMPRESSED.name)
            }
            _ => error.into(),
        })?;
        places.save(input, &result.bytes).map(|()| result)
    };
    console.start(inputs.len());
    for inputs in batch::by_file_size(&inputs) {
        let wanted = inputs.iter().map(|input| Output::check(&places.path(input), places.force).map(|()| input));
        let results = and_then_batch(wanted, |inputs| {
            let sources = inputs.iter().map(|input| input.source());
            let results = each_alone(sources, |sources| encoder.transcode_batch(sources.iter().copied(), &settings));
            batch::in_parallel(results.into_iter().zip(inputs), |one| alone(|| save(one)))
        });
        for (result, input) in results.into_iter().zip(inputs) {
            match result {
                Ok(Transcoded { bytes, source_size, warnings, notes }) => {
                    warnings.iter().map(ToString::to_string).chain(notes).for_each(|text| console.warn(input, text));
                    sizes.push([source_size, bytes.len() as u64]);
                    console.advance(1.0);
                }
                Err(error) => console.fail(input, &error),
            }
        }
    }
    if !sizes.is_empty() {
        let [before, after] = [0, 1].map(|side| sizes.iter().map(|pair| pair[side]).sum::<u64>());
        let count = sizes.len();
        let name =
            if let [input] = &inputs[..] { input.to_string() } else { format!("{count} of {} files", inputs.len()) };
        console.note(format_args!("{name}: {}", size_change(before, after)));
    }
    Ok(())
}
