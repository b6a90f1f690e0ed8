//! `undula info`.

use crate::console::Console;
use crate::inputs::{self, Input};
use crate::{slides, volumes};
use anyhow::Result;
use serde::Serialize;
use std::path::PathBuf;
use undula::{Depth, Info};
use undula_containers::slide::Slide;
use undula_containers::volume::Opening;

pub fn run(paths: &[PathBuf], json: bool, opening: &Opening, console: &Console) -> Result<()> {
    for input in crate::dicom::list(paths, &inputs::DECODABLE, true, console)? {
        match undula::alone(|| lines(&input, json, opening, console)) {
            Ok(lines) => lines.iter().try_for_each(|line| console.print(line))?,
            Err(error) => console.error(format_args!("{input}: {error}")),
        }
    }
    Ok(())
}

fn lines(input: &Input, json: bool, opening: &Opening, console: &Console) -> Result<Vec<String>> {
    if slides::is_slide(input) {
        let slide = Slide::open(input.source())?;
        return show(input, slides::describe(slide.info()), json.then_some(slide.info()));
    }
    if volumes::is_volume(input) {
        let reader = volumes::open(input, opening)?;
        reader.warnings().iter().for_each(|warning| console.warn(input, warning));
        let info = reader.info();
        return show(input, volumes::describe(&info), json.then_some(info));
    }
    let info = undula::info(input.source())?;
    info.warnings.iter().for_each(|warning| console.warn(input, warning));
    show(input, describe(&info), json.then_some(info))
}

/// One line of `json` if there is one, and else the table.
fn show(input: &Input, lines: Vec<(&str, String)>, json: Option<impl Serialize>) -> Result<Vec<String>> {
    #[derive(Serialize)]
    struct Named<T> {
        file: String,
        #[serde(flatten)]
        info: T,
    }
    if let Some(info) = json {
        return Ok(vec![serde_json::to_string(&Named { file: input.to_string(), info })?]);
    }
    let rows = lines.iter().map(|(name, text)| format!("  {name:<13}{text}"));
    Ok(std::iter::once(input.to_string()).chain(rows).collect())
}

fn describe(info: &Info) -> Vec<(&'static str, String)> {
    let (metadata, pair) = (&info.metadata, |[across, down]: [u32; 2]| format!("{across} × {down}"));
    let channels =
        info.channels.iter().map(|one| format!("{} {}", Depth { bits: one.bits, signed: one.signed }, one.role));
    let components = info
        .components
        .iter()
        .map(|one| format!("{} of {}", Depth { bits: one.bits, signed: one.signed }, pair([one.width, one.height])));
    let samples: f64 = info.components.iter().map(|one| f64::from(one.width) * f64::from(one.height)).sum();
    let stored = match (info.palette, info.stored_colour_space) {
        (true, _) => ", through a palette".into(),
        (_, stored) if stored != info.colour_space => format!(", stored as {stored}"),
        _ => String::new(),
    };
    let wavelet = if info.reversible { "reversible 5/3" } else { "irreversible 9/7" };
    let transform = if info.colour_transform { ", with a colour transform" } else { "" };
    let rate = 8.0 * info.file_size as f64 / samples;
    let mut lines = vec![
        ("container", format!("{}, {} bytes, {rate:.2} bits a sample", info.container, info.file_size)),
        ("size", pair([info.width, info.height])),
        ("colour", format!("{}{stored}", info.colour_space)),
        ("channels", runs(channels.collect())),
        ("components", runs(components.collect())),
        ("coder", format!("{}, in blocks of {}", info.coder, pair(info.block_size))),
        ("wavelet", format!("{wavelet}{transform}")),
        ("levels", info.levels.to_string()),
        ("layers", info.layers.to_string()),
        ("progression", info.progression.to_string()),
        ("tiles", format!("{} of {}", pair(info.tiles), pair(info.tile_size))),
    ];
    lines.extend((info.origin != [0, 0]).then(|| ("origin", format!("{}, {}", info.origin[0], info.origin[1]))));
    for (kind, pixels) in [("captured", metadata.capture_resolution), ("to display", metadata.display_resolution)] {
        let per_inch = pixels.map(|pixels| pixels.map(|per_metre| per_metre * 0.0254));
        lines.extend(per_inch.map(|[x, y]| ("resolution", format!("{x:.1} × {y:.1} pixels an inch, {kind}"))));
    }
    let binary = [("ICC profile", &metadata.icc_profile), ("EXIF", &metadata.exif), ("GeoJP2", &metadata.geo_jp2)];
    let texts = [("XML", &metadata.xml[..]), ("GMLJP2", &metadata.gml), ("XMP", metadata.xmp.as_slice())];
    let binary = binary.into_iter().filter_map(|(name, bytes)| Some((name, bytes.as_ref()?.len())));
    let texts = texts.into_iter().flat_map(|(name, texts)| texts.iter().map(move |text| (name, text.len())));
    lines.extend(binary.chain(texts).map(|(name, size)| (name, format!("{size} bytes"))));
    lines.extend(info.comments.iter().map(|comment| ("comment", comment.clone())));
    lines
}

/// As in `u8 colour (3), u1 alpha`.
fn runs(parts: Vec<String>) -> String {
    let run = |run: &[String]| if run.len() > 1 { format!("{} ({})", run[0], run.len()) } else { run[0].clone() };
    parts.chunk_by(|a, b| a == b).map(run).collect::<Vec<_>>().join(", ")
}
