//! A summary of a file's header, and its metadata.

use crate::{Item, Source};
use serde::{Serialize, Serializer};
use std::fmt::Display;
use undula_format::codestream::Order;
use undula_format::jp2::{ColourSpace, MetadataBox};
use undula_format::picture::Role;
use undula_format::plan::Style;
use undula_format::{Header, Result, Warning, Wavelet};

/// What a file holds. Pairs are across, then down. The coding is that of the main header's first component;
/// [`Header`] has all of it.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Info {
    /// `codestream`, or the brand of the boxes: `jp2`, `jph` or `jpx`.
    pub container: String,
    pub file_size: u64,
    pub width: u32,
    pub height: u32,
    /// Of the decoded picture: with the palette and the channel order applied.
    pub channels: Vec<ChannelInfo>,
    /// Of the decoded picture, so RGB where sYCC is stored.
    #[serde(serialize_with = "text")]
    pub colour_space: ColourSpace,
    #[serde(serialize_with = "text")]
    pub stored_colour_space: ColourSpace,
    pub palette: bool,
    /// Of the codestream, as a raw request gets them.
    pub components: Vec<ComponentInfo>,
    /// `ht`, `classic` or `mixed`.
    pub coder: &'static str,
    /// Whether the wavelet is the 5/3. The file is then lossless, unless it was cut to a rate.
    pub reversible: bool,
    pub colour_transform: bool,
    /// The largest `reduce` that every component allows.
    pub levels: u8,
    pub layers: u16,
    #[serde(serialize_with = "text")]
    pub progression: Order,
    pub block_size: [u32; 2],
    pub tile_size: [u32; 2],
    pub tiles: [u32; 2],
    /// Of the image on the reference grid.
    pub origin: [u32; 2],
    pub comments: Vec<String>,
    #[serde(flatten)]
    pub metadata: Metadata,
    /// Those of the header. Decoding may find more.
    #[serde(serialize_with = "texts")]
    pub warnings: Vec<Warning>,
}

/// A channel of the decoded picture.
#[derive(Clone, Copy, Debug, Serialize)]
pub struct ChannelInfo {
    pub bits: u8,
    pub signed: bool,
    /// `colour`, `alpha`, `premultiplied alpha` or `other`.
    pub role: &'static str,
}

/// A component of the codestream.
#[derive(Clone, Copy, Debug, Serialize)]
pub struct ComponentInfo {
    pub width: u32,
    pub height: u32,
    pub bits: u8,
    pub signed: bool,
    pub subsampling: [u32; 2],
}

/// What the boxes say beside the picture. [`Header::boxes`] has them as they are stored.
#[derive(Clone, Debug, Default, Serialize)]
#[non_exhaustive]
pub struct Metadata {
    /// It is carried, never applied.
    #[serde(serialize_with = "size")]
    pub icc_profile: Option<Vec<u8>>,
    /// In pixels a metre.
    pub capture_resolution: Option<[f64; 2]>,
    pub display_resolution: Option<[f64; 2]>,
    /// The XML boxes, but for those of GMLJP2.
    pub xml: Vec<String>,
    /// The documents of GMLJP2.
    pub gml: Vec<String>,
    pub xmp: Option<String>,
    /// A TIFF file without a picture.
    #[serde(serialize_with = "size")]
    pub exif: Option<Vec<u8>>,
    /// A GeoTIFF file, whose tags apply to this picture.
    #[serde(serialize_with = "size")]
    pub geo_jp2: Option<Vec<u8>>,
}

/// Reads only the boxes and the main header.
pub fn info<'a>(source: impl Into<Source<'a>>) -> Result<Info> {
    let opened = source.into().open(false)?;
    Ok(Info::new(&Header::read(opened.input())?, opened.input().size()))
}

impl Item<'_> {
    /// Of the whole file, whatever the request.
    pub fn info(&self) -> Info {
        Info::new(self.header(), self.file_size())
    }
}

impl Info {
    fn new(header: &Header, file_size: u64) -> Self {
        let (picture, siz, coding) = (&header.picture, &header.codestream.siz, &header.codestream.coding);
        let partition = &coding.components[0].partition;
        let channels = picture.channels.iter().map(|channel| {
            let role = match channel.role {
                Role::Colour => "colour",
                Role::Alpha => "alpha",
                Role::PremultipliedAlpha => "premultiplied alpha",
                Role::Other => "other",
            };
            ChannelInfo { bits: channel.depth.bits, signed: channel.depth.signed, role }
        });
        let components = siz.components.iter().map(|component| {
            let (area, depth, subsampling) = (component.samples(siz.image), component.depth, component.subsampling);
            let (width, height) = (area.width(), area.height());
            ComponentInfo { width, height, bits: depth.bits, signed: depth.signed, subsampling }
        });
        Self {
            container: header.boxes.as_ref().map_or("codestream".into(), |boxes| utf8(&boxes.brand).trim().into()),
            file_size,
            width: picture.area.width(),
            height: picture.area.height(),
            channels: channels.collect(),
            colour_space: picture.colour_space(),
            stored_colour_space: picture.stored_colour_space,
            palette: picture.channels.iter().any(|channel| !channel.palette.is_empty()),
            components: components.collect(),
            coder: match (partition.style.has(Style::HT), partition.style.has(Style::MIXED)) {
                (false, _) => "classic",
                (true, false) => "ht",
                (true, true) => "mixed",
            },
            reversible: partition.wavelet == Wavelet::Reversible,
            colour_transform: coding.colour_transform,
            levels: coding.components.iter().map(|component| component.partition.levels).min().unwrap_or(0),
            layers: coding.layers,
            progression: coding.order,
            block_size: partition.block_log2.map(|log2| 1 << log2),
            tile_size: siz.tile_size,
            tiles: [siz.tiles().width(), siz.tiles().height()],
            origin: [siz.image.x.start, siz.image.y.start],
            comments: header.codestream.comments.clone(),
            metadata: Metadata::of(header),
            warnings: header.warnings.clone(),
        }
    }
}

impl Metadata {
    pub fn of(header: &Header) -> Self {
        let Some(boxes) = &header.boxes else { return Self::default() };
        let uuid = |uuid| boxes.metadata.iter().find_map(|one| one.uuid_data(uuid));
        let mut metadata = Self {
            icc_profile: boxes.icc_profile.clone(),
            capture_resolution: boxes.capture_resolution,
            display_resolution: boxes.display_resolution,
            xmp: uuid(&MetadataBox::XMP).map(utf8),
            exif: uuid(&MetadataBox::EXIF).map(|exif| exif.strip_prefix(b"Exif\0\0").unwrap_or(exif).to_vec()),
            geo_jp2: uuid(&MetadataBox::GEO_JP2).map(<[u8]>::to_vec),
            ..Self::default()
        };
        metadata.add_xml(&boxes.metadata, false, 0);
        metadata
    }

    /// GMLJP2 is an association whose first box is the label `gml.data`.
    fn add_xml(&mut self, boxes: &[MetadataBox], is_gml: bool, depth: usize) {
        const MOST_NESTING: usize = 8;
        let is_gml =
            is_gml || boxes.first().is_some_and(|one| &one.kind == b"lbl " && utf8(&one.content) == "gml.data");
        for one in boxes {
            match &one.kind {
                b"xml " if is_gml => self.gml.push(utf8(&one.content)),
                b"xml " => self.xml.push(utf8(&one.content)),
                b"asoc" if depth < MOST_NESTING => self.add_xml(&one.children(), is_gml, depth + 1),
                _ => {}
            }
        }
    }
}

fn utf8(bytes: &[u8]) -> String {
    String::from_utf8_lossy(bytes).trim_end_matches('\0').into()
}

fn text<S: Serializer>(value: &impl Display, serializer: S) -> Result<S::Ok, S::Error> {
    serializer.collect_str(value)
}

fn texts<S: Serializer>(values: &[impl Display], serializer: S) -> Result<S::Ok, S::Error> {
    serializer.collect_seq(values.iter().map(ToString::to_string))
}

fn size<S: Serializer>(bytes: &Option<Vec<u8>>, serializer: S) -> Result<S::Ok, S::Error> {
    match bytes {
        Some(bytes) => serializer.collect_map([("bytes", bytes.len())]),
        None => serializer.serialize_none(),
    }
}
