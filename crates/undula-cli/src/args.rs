//! What users type.

use crate::coding::Coding;
use crate::read::Reading;
use crate::write::Format;
use clap::builder::{PossibleValuesParser, TypedValueParser};
use clap::{Args, Parser, Subcommand};
use std::num::{NonZeroU32, NonZeroUsize};
use std::ops::Range;
use std::path::PathBuf;
use undula::{Device, Limit, PIXEL_FORMATS, PixelFormat, Region, Request};

/// JPEG 2000 and HTJ2K on the GPU and the CPU.
#[derive(Parser)]
#[command(name = "undula", version, after_help = "Exit status: 0, 1 if an item failed, 2 for wrong usage.")]
pub struct Cli {
    #[command(subcommand)]
    pub command: Command,
    #[command(flatten)]
    pub common: Common,
}

#[derive(Args)]
#[command(next_help_heading = "Common options")]
pub struct Common {
    /// auto, cpu, cuda, cuda:N or wgpu
    #[arg(long, global = true, default_value = "auto")]
    pub device: Device,
    /// How many CPU threads to use [default: one for each core]
    #[arg(long, global = true, value_name = "N")]
    pub threads: Option<NonZeroUsize>,
    /// Print the device, the counts and the time of each stage
    #[arg(long, global = true)]
    pub profile: bool,
    /// Replace outputs that exist
    #[arg(long, global = true)]
    pub force: bool,
    /// Of a folder with several DICOM series, the one with this UID or Series Number
    #[arg(long, global = true, value_name = "UID")]
    pub series: Option<String>,
    /// Set a limit on what files may ask for: samples, expansion, components, tiles, packets, blocks, nesting or memory
    #[arg(long, global = true, value_name = "NAME=N", value_delimiter = ',', value_parser = limit)]
    pub limit: Vec<(Limit, u64)>,
    /// Print no warnings and no progress
    #[arg(short, long, global = true)]
    pub quiet: bool,
}

#[derive(Subcommand)]
pub enum Command {
    /// Turn JPEG 2000, DICOM, volumes or slides into PNG, TIFF, PGM/PPM, PGX, NumPy or NIfTI files
    #[command(after_help = "Examples:
  undula decode scan.jp2 -o scan.png
  undula decode map.jp2 -o part.tif --region 1000,2000,512,512 --reduce 1
  undula decode head.jpvol -o part.nii.gz --slices 16..48
  undula decode tiles/ -o arrays/ --format npy")]
    Decode(Decode),
    /// Turn PNG, TIFF, PNM, PGX, NumPy, NIfTI or DICOM files into JPEG 2000, without loss unless it is asked for
    #[command(after_help = "Examples:
  undula encode scan.tif -o scan.jph
  undula encode photo.png -o photo.jp2 --quality 85
  undula encode head.nii.gz -o head.jpvol
  undula encode slices/ -o coded/ --format j2c --bits 12")]
    Encode {
        #[command(flatten)]
        coding: Coding,
        #[command(flatten)]
        reading: Reading,
    },
    /// Turn JPEG or JPEG 2000 into either coder of JPEG 2000, in DICOM files too, without loss unless it is asked for
    #[command(after_help = "Examples:
  undula transcode scan.jp2 -o scan.jph
  undula transcode photo.jpg -o photo.jph --keep-chroma
  undula transcode slide.svs -o fast.svs
  undula transcode archive/ -o fast/ --format jph
  undula transcode dicom/ -o fast/ --syntax htj2k-lossless")]
    Transcode {
        /// Code a JPEG's own Y, Cb and Cr planes, at their own sizes
        #[arg(long)]
        keep_chroma: bool,
        #[command(flatten)]
        coding: Coding,
    },
    /// Measure how far a picture, a clip or a folder is from its reference
    Compare(crate::compare::Args),
    /// Show the size, the coding and the metadata of files
    Info {
        /// Files, folders, or - for standard input
        #[arg(required = true, value_name = "FILE")]
        inputs: Vec<PathBuf>,
        /// Print one line of JSON for each file
        #[arg(long)]
        json: bool,
    },
    /// Decode files in full to find damage, and write nothing
    Verify {
        /// Files, folders, or - for standard input
        #[arg(required = true, value_name = "FILE")]
        inputs: Vec<PathBuf>,
    },
    /// List the devices, and say why any is missing
    Devices,
    /// Print the script that completes this command in a shell
    #[command(after_help = "Examples:
  undula completions bash > ~/.local/share/bash-completion/completions/undula
  undula completions fish > ~/.config/fish/completions/undula.fish")]
    Completions { shell: clap_complete::Shell },
}

#[derive(Args)]
pub struct Decode {
    /// Files, folders, or - for standard input
    #[arg(required = true, value_name = "IN")]
    pub inputs: Vec<PathBuf>,
    /// A file, - for standard output, or a folder for several inputs
    #[arg(short, long, value_name = "OUT")]
    pub output: PathBuf,
    /// The format, where OUT has no extension to give it
    #[arg(long, ignore_case = true)]
    pub format: Option<Format>,
    /// Halve the width and the height K times
    #[arg(long, value_name = "K", default_value = "0")]
    reduce: u32,
    /// A window, in full-resolution pixels from the top left corner
    #[arg(long, value_name = "X,Y,W,H", value_parser = region)]
    region: Option<Region>,
    /// Use only the first N quality layers
    #[arg(long, value_name = "N")]
    layers: Option<NonZeroU32>,
    /// These slices of a volume, counted from 0, without B
    #[arg(long, value_name = "A..B", value_parser = slices)]
    pub slices: Option<Range<u32>>,
    /// Keep these channels, counted from 0, in this order
    #[arg(long, value_name = "C,...", value_delimiter = ',')]
    components: Option<Vec<usize>>,
    /// Convert to this pixel format, and scale the samples to its range
    #[arg(long, value_parser = pixel_format(), conflicts_with_all = ["raw", "components"])]
    pixels: Option<PixelFormat>,
    /// The codestream's own samples: no palette, channel order, upsampling or sYCC conversion
    #[arg(long)]
    raw: bool,
    /// Decode what there is of a file that is cut short
    #[arg(long)]
    partial: bool,
}

impl Decode {
    pub fn request(&self, format: Format) -> Request {
        Request {
            reduce: self.reduce,
            region: self.region,
            layers: self.layers.map(NonZeroU32::get),
            components: self.components.clone(),
            raw: self.raw || format == Format::Pgx,
            partial: self.partial,
            planar: format == Format::Pgx,
            format: self.pixels,
        }
    }
}

fn limit(text: &str) -> Result<(Limit, u64), String> {
    let parts = text.split_once('=').and_then(|(name, value)| Some((name, value.trim().parse().ok()?)));
    let (name, value) = parts.ok_or("expected a name and a whole number, as in tiles=100000")?;
    Ok((name.trim().parse().map_err(|error: undula::Error| error.to_string())?, value))
}

fn region(text: &str) -> Result<Region, &'static str> {
    match text.split(',').map(|number| number.trim().parse()).collect::<Result<Vec<_>, _>>().as_deref() {
        Ok(&[x, y, width @ 1..=u32::MAX, height @ 1..=u32::MAX]) => Ok(Region { x, y, width, height }),
        _ => Err("expected X,Y,W,H: four whole numbers, of which W and H are at least 1"),
    }
}

fn slices(text: &str) -> Result<Range<u32>, &'static str> {
    let ends =
        text.split_once("..").and_then(|(start, end)| Some(start.trim().parse().ok()?..end.trim().parse().ok()?));
    ends.filter(|range| !range.is_empty()).ok_or("expected A..B: two whole numbers, of which B is the larger")
}

fn pixel_format() -> impl TypedValueParser<Value = PixelFormat> {
    PossibleValuesParser::new(PIXEL_FORMATS.map(|entry| entry.0)).try_map(|name| undula::pixel_format(&name))
}
