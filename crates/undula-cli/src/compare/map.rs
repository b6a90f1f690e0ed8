//! A picture of where the error is.

use crate::output::Output;
use anyhow::{Context, Result};
use std::path::Path;
use undula::compare::ErrorMap;

/// Black is no error. From there it goes through red and yellow to white, which is the peak error.
pub fn write(map: &ErrorMap, path: &Path, force: bool) -> Result<()> {
    let peak = u32::from(map.errors.iter().copied().max().unwrap_or(0));
    // The root keeps small errors visible beside a large one.
    let heat = |error: u32| (255.0 * (f64::from(error) / f64::from(peak.max(1))).sqrt()).ceil() as u8;
    let heats: Vec<_> = (0..=peak).map(heat).collect();
    let colours = (0..=255).flat_map(|heat: i32| [0, 255, 510].map(|start| (3 * heat - start).clamp(0, 255) as u8));
    let write = || {
        let output = Output::create(path)?;
        let mut encoder = png::Encoder::new(output.append()?, map.size[0], map.size[1]);
        encoder.set_color(png::ColorType::Indexed);
        encoder.set_palette(colours.collect::<Vec<_>>());
        encoder.set_compression(png::Compression::Fast);
        encoder.add_text_chunk("Comment".into(), format!("White is an error of {peak}"))?;
        let mut writer = encoder.write_header()?;
        writer.write_image_data(&map.errors.iter().map(|error| heats[usize::from(*error)]).collect::<Vec<_>>())?;
        writer.finish()?;
        anyhow::Ok(output.commit(force)?)
    };
    write().with_context(|| format!("cannot write {}", path.display()))
}
