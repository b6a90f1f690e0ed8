//! The text on a stack's first page: ImageJ's keys, and more of the same form for what those cannot say.

use crate::volume::files::{damaged, unsupported};
use crate::volume::{Rescale, VolumeHeader};
use undula::Result;

pub fn write(header: &VolumeHeader) -> String {
    let (geometry, count) = (&header.geometry, header.shape.slices);
    // ImageJ has no pages of other channels.
    let maker = if matches!(header.shape.channels, 1 | 3) { "ImageJ=1.11a\n" } else { "" };
    let mut text = format!("{maker}images={count}\nslices={count}\n");
    text.extend(geometry.spacing.map(|[.., step]| format!("unit=mm\nspacing={step}\n")));
    let rescale: Vec<_> = header.rescale.iter().flat_map(|one| [one.slope, one.intercept]).collect();
    let lists = [
        ("bits", &[f64::from(header.depth.bits)][..]),
        ("spacing", geometry.spacing.as_slice().as_flattened()),
        ("orientation", geometry.orientation.as_slice().as_flattened().as_flattened()),
        ("positions", geometry.positions.as_flattened()),
        ("rescale", &rescale),
    ];
    for (key, numbers) in lists.into_iter().filter(|list| !list.1.is_empty()) {
        text += &format!("undula_{key}={}\n", numbers.iter().map(f64::to_string).collect::<Vec<_>>().join(" "));
    }
    text
}

/// `resolution` is that of the page, in pixels for each of the text's units.
pub fn read(text: &str, resolution: Option<[f64; 2]>, header: &mut VolumeHeader) -> Result<()> {
    let value = |key: &str| text.lines().find_map(|line| line.strip_prefix(key)?.strip_prefix('='));
    let count = |key| value(key).and_then(|count| count.parse::<u32>().ok());
    if text.starts_with("ImageJ=") {
        if let Some(images) = count("images").filter(|&images| images != header.shape.slices) {
            return Err(unsupported(format_args!("a stack of {images} pictures in {} pages", header.shape.slices)));
        }
        if ["channels", "slices", "frames"].into_iter().filter(|key| count(key) > Some(1)).count() > 1 {
            return Err(unsupported("a stack with several of channels, slices and frames: split it first"));
        }
        let millimetres = match value("unit") {
            Some("nm") => Some(1e-6),
            Some("micron" | "um" | "µm" | "\\u00B5m") => Some(1e-3),
            Some("mm") => Some(1.0),
            Some("cm") => Some(10.0),
            _ => None,
        };
        let step = value("spacing").and_then(|step| step.parse().ok()).map_or(1.0, f64::abs);
        let spacing =
            millimetres.zip(resolution).map(|(unit, [across, down])| [unit / across, unit / down, unit * step]);
        header.geometry.spacing = spacing.filter(|spacing| spacing.iter().all(|one| one.is_normal()));
    }
    let numbers = |key: &str| {
        let words = value(&format!("undula_{key}")).unwrap_or_default().split_whitespace();
        words
            .map(|word| word.parse::<f64>().map_err(|_| damaged(format_args!("its {key}"))))
            .collect::<Result<Vec<_>>>()
    };
    let vectors = |key| numbers(key).map(|all| all.as_chunks::<3>().0.to_vec());
    header.depth.bits = count("undula_bits").and_then(|bits| bits.try_into().ok()).unwrap_or(header.depth.bits);
    header.geometry.spacing = vectors("spacing")?.pop().or(header.geometry.spacing);
    header.geometry.orientation = vectors("orientation")?.try_into().ok();
    header.geometry.positions = vectors("positions")?;
    header.rescale =
        numbers("rescale")?.as_chunks().0.iter().map(|&[slope, intercept]| Rescale { slope, intercept }).collect();
    header.check().map_err(damaged)
}
