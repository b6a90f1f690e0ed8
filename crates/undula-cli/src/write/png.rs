//! PNG, with the ICC profile, the resolution, EXIF and XML.

use super::{Picture, Strips, write_big_endian};
use crate::output::Output;
use anyhow::Result;
use png::text_metadata::ITXtChunk;
use png::{BitDepth, ColorType, Compression, Encoder, Info, PixelDimensions, Unit};
use undula::Warning;

const CHUNK_BYTES: usize = 1 << 18;

pub fn write(picture: &Picture, pixels: &impl Strips, output: &Output) -> Result<Vec<Warning>> {
    let (layout, metadata, size) = (picture.layout, picture.metadata(), picture.layout.sample.size());
    let mut info = Info::with_size(layout.channels[0].width, layout.channels[0].height);
    let colour_types = [ColorType::Grayscale, ColorType::GrayscaleAlpha, ColorType::Rgb, ColorType::Rgba];
    info.color_type = colour_types[layout.channels.len() - 1];
    info.bit_depth = if size == 1 { BitDepth::Eight } else { BitDepth::Sixteen };
    info.icc_profile = metadata.icc_profile.map(Into::into);
    info.exif_metadata = metadata.exif.map(Into::into);
    let resolution = metadata.capture_resolution.or(metadata.display_resolution);
    let resolution = resolution.map(|pair| pair.map(|per_metre| per_metre.round() as u32));
    let fits = |pair: &[u32; 2]| pair.iter().all(|per_metre| (1..1 << 31).contains(per_metre));
    info.pixel_dims = resolution.filter(fits).map(|[xppu, yppu]| PixelDimensions { xppu, yppu, unit: Unit::Meter });
    let texts = [("XML:com.adobe.xmp", metadata.xmp.as_slice()), ("XML", &metadata.xml), ("GMLJP2", &metadata.gml)];
    for (name, texts) in texts {
        // Readers keep one text for each keyword.
        let keyword = |index: usize| if index == 0 { name.into() } else { format!("{name} {}", index + 1) };
        info.utf8_text.extend(texts.iter().enumerate().map(|(index, text)| ITXtChunk::new(keyword(index), text)));
    }
    if metadata.geo_jp2.is_some() {
        picture.note("PNG cannot hold the GeoJP2 georeferencing; TIFF can");
    }

    let mut encoder = Encoder::with_info(output.append()?, info)?;
    encoder.set_compression(Compression::Fast);
    let mut writer = encoder.write_header()?;
    let mut stream = writer.stream_writer_with_size(CHUNK_BYTES)?;
    let warnings = pixels.for_each_strip(|_, bytes| Ok(write_big_endian(&mut stream, bytes, size, size)?))?;
    stream.finish()?;
    writer.finish()?;
    Ok(warnings)
}
