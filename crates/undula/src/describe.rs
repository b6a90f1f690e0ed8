//! What to assume of samples that come with little said about them.

use undula_format::codestream::Component;
use undula_format::encode::{Container, Description};
use undula_format::jp2::{ColourSpace, MetadataBox};
use undula_format::picture::Role;
use undula_format::{Depth, Error, Result, SampleType};

/// The whole of the type, or 24 bits of one that has more than can be coded.
pub fn usual_depth(sample: SampleType) -> Depth {
    Depth { bits: (8 * sample.size() as u8).min(24), signed: sample.is_signed() }
}

/// Of components with these sizes and depths. The largest give the size of the picture, and the others their
/// subsampling. Only one or three that are not subsampled get a colour space.
pub fn planes(planes: &[([u32; 2], Depth)]) -> Result<Description> {
    let whole = [0, 1].map(|axis| planes.iter().map(|plane| plane.0[axis]).fold(0, u32::max));
    let [width, height] = whole;
    let component = |(index, &(size, depth)): (usize, &([u32; 2], Depth))| match [0, 1]
        .map(|axis| (1..=255).find(|&step| whole[axis].div_ceil(step) == size[axis]))
    {
        [Some(across), Some(down)] => Ok(Component { depth, subsampling: [across, down] }),
        _ => {
            let own = format_args!("component {index} has {} × {} samples", size[0], size[1]);
            Err(Error::refused(format_args!("{own}, which is no subsampling of {width} × {height}")))
        }
    };
    let components = planes.iter().enumerate().map(component).collect::<Result<Vec<_>>>()?;
    let is_usual = matches!(planes.len(), 1 | 3) && planes.iter().all(|plane| plane.0 == whole);
    let mut described = Description { width, height, components, ..Description::default() };
    let usual = if planes.len() == 1 { ColourSpace::Grey } else { ColourSpace::Rgb };
    set_colour_space(&mut described, if is_usual { usual } else { ColourSpace::Unspecified });
    Ok(described)
}

/// Gives the colour space that the user chose. Without one, three components with subsampled chroma are named sYCC
/// where there are boxes, since that is what decoders take them for where there are none.
pub fn colours(described: &mut Description, chosen: Option<ColourSpace>, container: Container) {
    let has_chroma = matches!(&described.components[..], [y, cb, cr]
        if y.subsampling == [1, 1] && cb.subsampling != [1, 1] && cb.subsampling == cr.subsampling);
    let is_unnamed = described.colour_space == ColourSpace::Unspecified && container == Container::File;
    if let Some(space) = chosen.or((has_chroma && is_unnamed).then_some(ColourSpace::Sycc)) {
        set_colour_space(described, space);
    }
}

/// Refuses a bare codestream for a picture that its EXIF has viewers turn or mirror.
pub fn check_orientation(described: &Description, container: Container) -> Result<()> {
    let is_turned = |exif: &[u8]| {
        let read = exif::Reader::new().continue_on_error(true).read_raw(exif.to_vec());
        let orientation =
            |exif: exif::Exif| exif.get_field(exif::Tag::Orientation, exif::In::PRIMARY)?.value.get_uint(0);
        matches!(read.or_else(|error| error.distill_partial_result(drop)).ok().and_then(orientation), Some(2..=8))
    };
    let mut exif = described.metadata.iter().filter_map(|one| one.uuid_data(&MetadataBox::EXIF));
    if container == Container::Codestream && exif.any(is_turned) {
        let lost = "a bare codestream cannot hold its EXIF orientation, so the picture would change: write JPH or JP2";
        return Err(Error::refused(lost));
    }
    Ok(())
}

/// Alpha stays alpha only where it follows the colours.
fn set_colour_space(described: &mut Description, space: ColourSpace) {
    let colours = space.colours().unwrap_or(0);
    let role = |index| match described.roles.get(index) {
        _ if index < colours => Role::Colour,
        Some(&alpha @ (Role::Alpha | Role::PremultipliedAlpha)) if index == colours => alpha,
        _ => Role::Other,
    };
    let channels = described.palette.as_ref().map_or(described.components.len(), |palette| palette.columns.len());
    described.roles = (0..channels).map(role).collect();
    described.colour_space = space;
}
