//! The options that `encode` and `transcode` share.

use crate::Usage;
use crate::places::Extension;
use anyhow::Result;
use clap::builder::{PossibleValue, PossibleValuesParser, TypedValueParser};
use clap::{Args, ValueEnum};
use std::path::PathBuf;
use undula::names::{self, CODERS, Names};
use undula::{Coder, Layers, Loss, Order, Settings, TileParts};
use undula_containers::dicom::{SYNTAXES, Syntax};

/// One of [`names::FORMATS`], or one that holds a slide or a volume.
#[derive(Clone, Copy, PartialEq)]
pub struct Format(&'static str);

impl ValueEnum for Format {
    fn value_variants<'a>() -> &'a [Self] {
        &[
            Self("jph"),
            Self("jhc"),
            Self("jp2"),
            Self("j2k"),
            Self("j2c"),
            Self("svs"),
            Self::DICOM,
            Self("jpvol"),
            Self("tif"),
            Self("tiff"),
        ]
    }

    fn to_possible_value(&self) -> Option<PossibleValue> {
        Some(self.0.into())
    }
}

impl Extension for Format {
    const USUAL: &str = "jph, jp2, jhc, j2k or j2c, for a slide svs, or for a volume jpvol or tif";
}

impl Format {
    pub const DICOM: Self = Self("dcm");

    pub fn is_svs(self) -> bool {
        self.0 == "svs"
    }

    pub fn is_jpvol(self) -> bool {
        self.0 == "jpvol"
    }

    pub fn holds_volume(self) -> bool {
        matches!(self.0, "jpvol" | "tif" | "tiff")
    }
}

#[derive(Args)]
pub struct Coding {
    /// Files, folders, or - for standard input
    #[arg(required = true, value_name = "IN")]
    pub inputs: Vec<PathBuf>,
    /// A file, - for standard output, or a folder for several inputs
    #[arg(short, long, value_name = "OUT")]
    pub output: PathBuf,
    /// The format, where OUT has no extension to give it: jph and jhc are HT, jp2 and j2k classic, and j2c either
    #[arg(long, ignore_case = true)]
    pub format: Option<Format>,
    /// The transfer syntax of DICOM outputs [default: htj2k for lossy JPEG 2000, and else htj2k-lossless]
    #[arg(long, ignore_case = true, value_name = "NAME", value_parser = named(&SYNTAXES), conflicts_with = "coder")]
    pub syntax: Option<Syntax>,
    /// The block coder [default: that of the format, or ht]
    #[arg(long, ignore_case = true, value_parser = named(&CODERS))]
    coder: Option<Coder>,
    /// Code with loss, on a scale like JPEG's
    #[arg(long, value_name = "1..100", group = "loss")]
    quality: Option<f64>,
    /// Make the file no larger than this, with loss unless lossless coding fits
    #[arg(long, value_name = "BITS_PER_PIXEL", group = "loss")]
    rate: Option<f64>,
    /// Make the smallest file that has this score, as in psnr=45, ssim=0.98 or vmaf=93
    #[arg(long, value_name = "METRIC=VALUE", group = "loss", value_parser = undula::compare::target)]
    target: Option<Loss>,
    /// The model for a target of VMAF, as libvmaf's JSON [default: vmaf_v0.6.1.json in libvmaf's folders]
    #[arg(long, value_name = "FILE", requires = "target")]
    model: Option<PathBuf>,
    #[command(flatten)]
    structure: Structure,
}

#[derive(Args)]
#[command(next_help_heading = "Codestream options")]
struct Structure {
    /// The size of a tile, as in 1024 or 1024x512 [default: one tile, or 1024 for a huge picture]
    #[arg(long, value_name = "SIZE", value_parser = size)]
    tile: Option<[u32; 2]>,
    /// The sizes of precincts, from the finest resolution; the last serves all the coarser ones
    #[arg(long, value_name = "SIZE,...", value_parser = size, value_delimiter = ',')]
    precincts: Vec<[u32; 2]>,
    /// The size of a code-block [default: 64]
    #[arg(long, value_name = "SIZE", value_parser = size)]
    block: Option<[u32; 2]>,
    /// The levels of the wavelet [default: 5, or fewer for a small picture]
    #[arg(long, value_name = "N")]
    levels: Option<u8>,
    /// The order of the packets: LRCP, RLCP, RPCL, PCRL or CPRL [default: RPCL, or LRCP with layers]
    #[arg(long, value_name = "ORDER")]
    progression: Option<Order>,
    /// Quality layers of the classic coder, each of which about doubles the bytes
    #[arg(long, value_name = "N", default_value = "1")]
    layers: u16,
    /// Quality layers that end at these rising bits a pixel, and one more with the rest
    #[arg(long, value_name = "RATE,...", value_delimiter = ',', conflicts_with = "layers")]
    layer_rates: Option<Vec<f64>>,
    /// Start a tile-part at each new resolution (R), component (C) or layer (L), as in R or RC
    #[arg(long, value_name = "BY", value_parser = names::tile_parts)]
    tile_parts: Option<TileParts>,
    /// Index the tile-parts in TLM markers
    #[arg(long)]
    tlm: bool,
    /// Index the packets in PLT markers
    #[arg(long)]
    plt: bool,
    /// Start each packet with an SOP marker
    #[arg(long)]
    sop: bool,
    /// End each packet's header with an EPH marker
    #[arg(long)]
    eph: bool,
    /// Code red, green and blue as they are
    #[arg(long)]
    no_colour_transform: bool,
}

impl Coding {
    /// As [`crate::dicom::arrangement`].
    pub fn arrangement(&self) -> (bool, bool) {
        crate::dicom::arrangement(&self.inputs, &self.output, self.format, Format::holds_volume)
    }

    pub fn settings(&self, format: Format) -> Result<Settings> {
        let usage = |error: undula::Error| Usage(error.to_string());
        let (is_bare, coder) = (
            format.holds_volume() || format.is_svs() || format == Format::DICOM,
            self.syntax.map_or(self.coder, Syntax::coder),
        );
        let (container, coder) = names::format(if is_bare { "j2c" } else { format.0 }, coder).map_err(usage)?;
        let structure = &self.structure;
        let settings = Settings {
            coder,
            container,
            loss: self.quality.map(Loss::Quality).or(self.rate.map(Loss::Rate)).or(self.target).unwrap_or_default(),
            model: self.model.clone(),
            tile: structure.tile,
            precincts: structure.precincts.clone(),
            block: structure.block,
            levels: structure.levels,
            order: structure.progression,
            layers: structure.layer_rates.clone().map_or(Layers::Count(structure.layers), Layers::Rates),
            tile_parts: structure.tile_parts.unwrap_or_default(),
            tlm: structure.tlm,
            plt: structure.plt,
            sop: structure.sop,
            eph: structure.eph,
            colour_transform: !structure.no_colour_transform,
            ..Settings::default()
        };
        settings.check().map_err(usage)?;
        Ok(settings)
    }
}

pub fn named<T: Copy + Send + Sync>(names: &'static Names<T>) -> impl TypedValueParser<Value = T> {
    PossibleValuesParser::new(names.entries.iter().map(|entry| entry.0)).try_map(|name| names.get(&name))
}

fn size(text: &str) -> Result<[u32; 2], &'static str> {
    let (width, height) = text.split_once(['x', 'X', '×']).unwrap_or((text, text));
    let sides = width.trim().parse().ok().zip(height.trim().parse().ok());
    sides.map(Into::into).ok_or("expected a side, or a width and a height, as in 256 or 256x128")
}
