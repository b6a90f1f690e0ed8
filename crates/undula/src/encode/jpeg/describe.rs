//! What the new file says of a JPEG's image, and what is refused because it could not say so.

use undula_format::encode::{Container, Description, Settings};
use undula_format::jp2::{ColourSpace, MetadataBox};
use undula_format::picture::Role;
use undula_format::{Depth, Error, Result};
use undula_jpeg::{Colour, Frame, Metadata};

/// Pixels that are not square, but have no size, get this many to a metre across: 72 to an inch.
const NOMINAL_RESOLUTION: f64 = 72.0 / 0.0254;

fn chroma_refused(reason: &str) -> Error {
    Error::refused(format_args!("the chroma cannot be kept, since {reason}: transcode without keeping it"))
}

/// Whether the JPEG's planes are coded in place of its pixels. Where those are the same, it is the pixels.
pub fn keeps_planes(frame: &Frame, settings: &Settings) -> Result<bool> {
    if !settings.keep_chroma {
        return Ok(false);
    }
    if settings.container == Container::Codestream {
        return Err(Error::refused("a bare codestream cannot say what kept chroma planes hold: write JPH or JP2"));
    }
    let steps: Option<Vec<_>> = (0..frame.components.len()).map(|index| frame.subsampling(index)).collect();
    let steps = steps.ok_or_else(|| chroma_refused("one of its sampling factors does not divide the largest"))?;
    let differ = frame.colour.is_ycc() || steps.iter().any(|&step| step != [1, 1]);
    match frame.colour {
        Colour::Cmyk { .. } | Colour::Ycck { .. } if differ => Err(chroma_refused("readers would not show its inks")),
        _ => Ok(differ),
    }
}

/// `notes` gets what is left out.
pub fn describe(
    frame: &Frame,
    metadata: &Metadata,
    planes: bool,
    settings: &Settings,
    notes: &mut Vec<String>,
) -> Result<Description> {
    let (count, depth) = (frame.components.len(), Depth { bits: frame.precision, signed: false });
    let shown = match frame.colour {
        Colour::Grey => ColourSpace::Grey,
        Colour::YCbCr | Colour::Rgb => ColourSpace::Rgb,
        Colour::Cmyk { .. } | Colour::Ycck { .. } => ColourSpace::Cmyk,
        Colour::Unknown => ColourSpace::Unspecified,
    };
    let mut description = Description::new(frame.width, frame.height, count, depth);
    description.roles.fill(if shown == ColourSpace::Unspecified { Role::Other } else { Role::Colour });
    description.colour_space = if planes && frame.colour == Colour::YCbCr { ColourSpace::Sycc } else { shown };
    if planes {
        for (index, component) in description.components.iter_mut().enumerate() {
            let steps = frame.subsampling(index).expect("planes are kept only then");
            component.subsampling = steps.map(|step| step as _);
            // A sample of JPEG stands in the middle of its pixels; one of JPEG 2000 on the first of them.
            description.registration.push(steps.map(|step| (0x8000 - 0x8000 / step) as u16));
        }
    }

    match &metadata.icc_profile {
        // Viewers of the JPEG pass over such a profile too.
        Some(profile) if ColourSpace::of_profile(profile) != Some(shown) => {
            notes.push(format!("the ICC profile is left out, since it does not describe {shown} samples"));
        }
        Some(_) if description.colour_space == ColourSpace::Sycc => {
            return Err(chroma_refused("an sYCC file would lose the ICC profile"));
        }
        profile => description.icc_profile = profile.clone(),
    }
    for (uuid, data) in [(MetadataBox::EXIF, metadata.exif), (MetadataBox::XMP, metadata.xmp)] {
        description.metadata.extend(data.map(|data| MetadataBox { kind: *b"uuid", content: [&uuid, data].concat() }));
    }
    crate::describe::check_orientation(&description, settings.container)?;
    description.comments = metadata.comments.clone();
    description.capture_resolution = metadata.resolution;
    description.display_resolution = metadata.aspect.map(|aspect| [NOMINAL_RESOLUTION, NOMINAL_RESOLUTION * aspect]);
    if settings.container == Container::Codestream && description.has_metadata() {
        notes.push("a bare codestream cannot hold the EXIF, XMP or resolution".into());
    }
    notes.extend(metadata.unread.iter().map(|name| format!("the JPEG's {name} is not carried over")));
    Ok(description)
}
