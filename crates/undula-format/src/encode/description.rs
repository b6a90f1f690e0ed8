//! All that a file says of an image, apart from its samples and how they are coded.

use crate::codestream::Component;
use crate::error::Error;
use crate::jp2::{ColourSpace, MetadataBox};
use crate::picture::Role;
use crate::{Depth, Header, Rect, Result, Span};

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Description {
    /// On the reference grid. A component has a sample wherever both coordinates are multiples of its subsampling.
    pub width: u32,
    pub height: u32,
    /// Of the top left pixel, usually 0.
    pub origin: [u32; 2],
    /// The colours in their order, then the others.
    pub components: Vec<Component>,
    /// If there is one, the only component indexes it, and cannot be coded with loss.
    pub palette: Option<Palette>,
    /// One for each component, or for each column of the palette. Alpha is always coded without loss.
    pub roles: Vec<Role>,
    pub colour_space: ColourSpace,
    pub icc_profile: Option<Vec<u8>>,
    /// As in [`Boxes`](crate::jp2::Boxes).
    pub lab_ranges: Option<[u32; 6]>,
    /// In pixels a metre, across and down.
    pub capture_resolution: Option<[f64; 2]>,
    pub display_resolution: Option<[f64; 2]>,
    pub metadata: Vec<MetadataBox>,
    /// If not empty, how far the samples of each component are shifted, in 1/65,536 of their distance (CRG).
    pub registration: Vec<[u16; 2]>,
    pub comments: Vec<String>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Palette {
    pub depth: Depth,
    /// For each channel of the picture, the same number of entries: from 1 to 1,024.
    pub columns: Vec<Vec<i32>>,
}

impl Palette {
    fn is_valid(&self) -> bool {
        let Self { depth, columns } = self;
        let entries = columns.first().map_or(0, Vec::len);
        let fits = |entry: &i32| (depth.least()..=depth.most()).contains(entry);
        let has_size =
            (1..=1024).contains(&entries) && columns.len() < 256 && (1..=Depth::MOST_BITS).contains(&depth.bits);
        has_size && columns.iter().all(|column| column.len() == entries && column.iter().all(fits))
    }
}

impl Description {
    /// One to four channels are grey, grey with alpha, RGB, and RGB with alpha. More have no colour space.
    pub fn new(width: u32, height: u32, channels: usize, depth: Depth) -> Self {
        let colour_space = match channels {
            1 | 2 => ColourSpace::Grey,
            3 | 4 => ColourSpace::Rgb,
            _ => ColourSpace::Unspecified,
        };
        let role = |index| match colour_space.colours() {
            Some(colours) if index < colours => Role::Colour,
            Some(_) => Role::Alpha,
            None => Role::Other,
        };
        let components = vec![Component { depth, subsampling: [1, 1] }; channels];
        Self { width, height, components, roles: (0..channels).map(role).collect(), colour_space, ..Self::default() }
    }

    /// Of a file's own components. A palette or an order of channels is not described: such components have no
    /// colour space here.
    pub fn of(header: &Header) -> Self {
        let (siz, picture) = (&header.codestream.siz, &header.picture);
        let usual = Self::new(siz.image.width(), siz.image.height(), siz.components.len(), siz.components[0].depth);
        let origin = [siz.image.x.start, siz.image.y.start];
        let mut described = Self { origin, components: siz.components.clone(), ..usual };
        if header.boxes.is_some() || picture.stored_colour_space != ColourSpace::Unspecified {
            described.roles.fill(Role::Other);
            picture.channels.iter().for_each(|channel| described.roles[channel.component] = channel.role);
            let is_plain = picture.shows_components(siz.components.len());
            described.colour_space = if is_plain { picture.stored_colour_space } else { ColourSpace::Unspecified };
        }
        if let Some(boxes) = &header.boxes {
            described.icc_profile = boxes.icc_profile.clone().filter(|_| described.colour_space.colours().is_some());
            (described.lab_ranges, described.metadata) = (boxes.lab_ranges, boxes.metadata.clone());
            described.capture_resolution = boxes.capture_resolution;
            described.display_resolution = boxes.display_resolution;
        }
        described
    }

    /// On the reference grid.
    pub fn area(&self) -> Rect {
        let span = |start: u32, length| Span::new(start, start.saturating_add(length));
        Rect { x: span(self.origin[0], self.width), y: span(self.origin[1], self.height) }
    }

    pub fn samples(&self) -> u64 {
        self.components.iter().fold(0, |sum, component| sum.saturating_add(component.samples(self.area()).area()))
    }

    /// Whether there is metadata that only boxes can hold.
    pub fn has_metadata(&self) -> bool {
        self.capture_resolution.is_some() || self.display_resolution.is_some() || !self.metadata.is_empty()
    }

    pub(super) fn check(&self) -> Result<()> {
        let (area, count) = (self.area(), self.components.len());
        Error::require(self.width > 0 && self.height > 0, "the image has no pixels")?;
        Error::require((area.width(), area.height()) == (self.width, self.height), "the image reaches past 2^32")?;
        Error::require((1..=16384).contains(&count), "an image must have from 1 to 16,384 components")?;
        for component in &self.components {
            if let bits @ (0 | 28..) = component.depth.bits {
                return Err(Error::refused(format_args!(
                    "samples must have from 1 to {} bits, not {bits}",
                    Depth::MOST_BITS
                )));
            }
            let is_subsampling = component.subsampling.iter().all(|step| (1..=255).contains(step));
            Error::require(is_subsampling, "subsampling must be from 1 to 255")?;
        }
        Error::require(
            self.palette.as_ref().is_none_or(|palette| palette.is_valid() && count == 1),
            "a palette needs one component, and from 1 to 1,024 entries within its depth",
        )?;
        let channels = self.palette.as_ref().map_or(count, |palette| palette.columns.len());
        Error::require(self.roles.len() == channels, "each channel needs a role")?;
        Error::require(
            self.registration.is_empty() || self.registration.len() == count,
            "each component needs a shift",
        )?;
        Error::require(self.registration.len() < 16384, "shifts can be given for at most 16,383 components")?;
        Error::require(
            self.comments.iter().all(|text| text.len() <= 65531),
            "a comment can have at most 65,531 bytes",
        )?;
        let (space, colours) = (self.colour_space, self.colour_space.colours().unwrap_or(0));
        if self.roles.iter().take_while(|&&role| role == Role::Colour).count() < colours {
            return Err(Error::refused(format_args!("{space} needs {colours} colour components, ahead of any others")));
        }
        match self.icc_profile.as_deref().map(ColourSpace::of_profile) {
            Some(None) => {
                Err(Error::refused("the ICC profile is damaged, or of a colour space that a file cannot name"))
            }
            Some(Some(other)) if other != space => {
                Err(Error::refused(format_args!("the ICC profile is for {other}, but the samples are {space}")))
            }
            _ => Ok(()),
        }
    }

    /// What a bare codestream would lose, if that would change the picture.
    pub(super) fn needs_boxes_for(&self) -> Option<String> {
        let steps = |index: usize| self.components[index].subsampling;
        match self.colour_space {
            _ if self.palette.is_some() => Some("its palette".into()),
            _ if self.icc_profile.is_some() => Some("its ICC profile".into()),
            _ if self.roles.contains(&Role::PremultipliedAlpha) => Some("that its alpha is premultiplied".into()),
            // Decoders would take it for sYCC.
            ColourSpace::Rgb if steps(0) != steps(1) => Some("that its subsampled components are RGB".into()),
            ColourSpace::Unspecified | ColourSpace::Grey | ColourSpace::Rgb => None,
            space => Some(format!("that its colours are {space}")),
        }
    }
}
