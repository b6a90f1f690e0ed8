//! What each command does with a whole slide.

use crate::args::Common;
use crate::batch::one_by_one;
use crate::console::{Console, Progress, size_change};
use crate::inputs::{self, Input, Kind};
use crate::output::Output;
use crate::places::Places;
use crate::read::first_bytes;
use crate::write::{Format, Picture, Strips};
use anyhow::{Result, ensure};
use std::path::PathBuf;
use undula::{Decoder, Layout, Metadata, Request, Settings, Warning};
use undula_containers::slide::{self, Patch, Slide, SlideInfo};

pub const EXTENSIONS: &[&str] = &["svs"];
pub const NEEDS_SLIDE: &str = "it is a whole slide: write .svs";
const SLIDES: Kind = Kind { name: "slide", extensions: &[EXTENSIONS], has_content: |path| slide::is_slide(path) };

/// An SVS file whose directories are damaged is one too, so that its error says that.
pub fn is_slide(input: &Input) -> bool {
    let is_named = input.path.is_file() && input.path.extension().is_some_and(|extension| extension == EXTENSIONS[0]);
    slide::is_slide(input.source()) || is_named && first_bytes(&input.path).starts_with(b"II")
}

/// A patch that is decoded while it is written.
struct Window<'a> {
    slide: &'a Slide<'a>,
    patch: Patch,
    layout: Layout,
    decoder: Decoder,
    console: &'a Console,
}

impl Strips for Window<'_> {
    fn layout(&self) -> &Layout {
        &self.layout
    }

    fn for_each_strip(&self, mut each: impl FnMut(&Layout, &[u8]) -> Result<()> + Send) -> Result<Vec<Warning>> {
        let mut progress = Progress::new(self.console);
        self.slide.read_strips(&self.decoder, &self.patch, |layout, bytes| {
            progress.advance(bytes.len() as f64 / self.layout.bytes() as f64);
            tracing::info_span!("write").in_scope(|| each(layout, bytes))
        })
    }
}

pub struct Decode<'a> {
    pub decoder: Decoder,
    pub request: &'a Request,
    pub places: &'a Places<'a>,
    pub format: Format,
    pub console: &'a Console,
}

impl Decode<'_> {
    pub fn run(&self, inputs: &[Input], before: usize) {
        let Self { decoder, request, places, format, console } = *self;
        one_by_one(inputs, before, console, |input| {
            ensure!(format != Format::Pgx && !format.is_nifti(), "a slide decodes to PNG, TIFF, PNM or .npy");
            let slide = &Slide::open(input.source())?;
            let (patch, info) = (slide.select(request)?, slide.info());
            let window = Window { slide, patch, layout: slide.layout(&patch)?, decoder, console };
            let step = f64::from(request.reduce).exp2();
            let capture_resolution = info.microns_per_pixel.map(|both| both.map(|microns| 1e6 / microns / step));
            let mut metadata = Metadata::default();
            (metadata.icc_profile, metadata.capture_resolution) = (info.icc_profile.clone(), capture_resolution);
            let (mut picture, path) = (Picture::plain(&window.layout, metadata), places.path(input));
            if info.premultiplied {
                picture.roles[3] = undula::Role::PremultipliedAlpha;
            }
            format.check(&picture)?;
            Output::check(&path, places.force)?;
            places
                .write(&[path], anyhow::Error::is::<undula::Error>, |outputs| format.write(&picture, &window, outputs))
        });
    }
}

pub fn transcode(
    paths: &[PathBuf],
    places: &Places,
    settings: &Settings,
    common: &Common,
    console: &Console,
) -> Result<()> {
    let inputs = inputs::list(paths, &SLIDES, console)?;
    places.check_distinct(&inputs, "transcode")?;
    let encoder = common.encoder()?;
    one_by_one(&inputs, 0, console, |input| {
        let (path, mut bar) = (places.path(input), Progress::new(console));
        Output::check(&path, places.force)?;
        let slide = Slide::open(input.source())?;
        let progress = |share| {
            bar.advance(share);
            Ok(())
        };
        let conversion = if Output::is_stream(&path) {
            Output::create(&path)?.write_seekable(|file| Ok(slide.transcode(&encoder, settings, file, progress)?))?
        } else {
            let like = Some(&*input.path).filter(|path| path.is_file());
            slide.transcode_to(&encoder, settings, (&path, like), places.force, progress)?
        };
        conversion.notes.iter().for_each(|note| console.warn(input, note));
        console.note(format_args!("{input}: {}", size_change(slide.info().file_size, conversion.size)));
        Ok(conversion.warnings)
    });
    Ok(())
}

pub fn describe(info: &SlideInfo) -> Vec<(&'static str, String)> {
    let pair = |[across, down]: [u32; 2]| format!("{across} × {down}");
    let mut lines = vec![
        ("container", format!("{} slide, {} bytes", info.format, info.file_size)),
        ("size", pair([info.width, info.height])),
        ("channels", format!("{} ({})", info.depth(), info.channels)),
    ];
    lines.extend(info.levels.iter().enumerate().map(|(number, level)| {
        let (size, tiles, tile) = (pair(level.size()), pair(level.tiles()), pair(level.tile_size));
        let missing =
            if level.missing_tiles > 0 { format!(", {} missing", level.missing_tiles) } else { String::new() };
        (
            "level",
            format!("{number}: {size}, 1:{:.2}, {tiles} {} tiles of {tile}{missing}", level.downsample, level.codec),
        )
    }));
    lines.extend(info.associated.iter().map(|one| (one.name, pair([one.width, one.height]))));
    lines.extend(info.microns_per_pixel.map(|[x, y]| ("pixel", format!("{} × {} µm", x as f32, y as f32))));
    lines.extend(info.magnification.map(|power| ("objective", format!("{power}×"))));
    lines.extend(info.icc_profile.as_ref().map(|profile| ("ICC profile", format!("{} bytes", profile.len()))));
    let texts = info.description.iter().flat_map(|text| text.lines());
    lines.extend(texts.map(|line| ("description", line.into())));
    lines
}
