//! What the decoded channels mean, and the metadata that is still true of them.

use std::cell::RefCell;
use undula::format::layout::Origin;
use undula::{ColourSpace, Description, Header, Item, Layout, Metadata, Request, Role};

pub struct Picture<'a> {
    /// A part of a slide has none, and `given` for its metadata.
    pub item: Option<&'a Item<'a>>,
    given: Metadata,
    pub layout: &'a Layout,
    pub space: ColourSpace,
    /// Of each channel. The colours come first.
    pub roles: Vec<Role>,
    /// Whether the colours are those that the file describes, and so those of its ICC profile.
    own_colours: bool,
    /// Across and down.
    pub grid: [Axis; 2],
    /// What the user should know of the output.
    pub notes: RefCell<Vec<String>>,
}

/// Pixel `i` of the output lies at `start + i * step` of the whole picture.
#[derive(Clone, Copy, PartialEq)]
pub struct Axis {
    pub start: f64,
    pub step: f64,
}

impl<'a> Picture<'a> {
    pub fn of(item: &'a Item) -> Self {
        let (header, layout, request) = (item.header(), item.layout(), item.request());
        let (whole, count) = (&header.picture, layout.channels.len());
        let colours = whole.channels.iter().filter(|channel| channel.role == Role::Colour).count();
        let chosen = |index: usize| request.components.as_ref().map_or(index, |chosen| chosen[index]);
        // The channel of the whole picture that each of ours is, if any.
        let same_as = |index: usize| match request.raw {
            true if whole.sycc => None,
            true => whole.channels.iter().position(|one| one.component == chosen(index) && one.palette.is_empty()),
            false => Some(chosen(index)),
        };
        let usual_colours = if matches!(count, 3 | 4) { 3 } else { 1 };
        let usual_roles =
            |last| (0..count).map(|index| if index < usual_colours { Role::Colour } else { last }).collect();
        let (space, roles, own_colours) = if request.format.is_some() {
            let premultiplied = whole.channels.iter().any(|channel| channel.role == Role::PremultipliedAlpha);
            let alpha = if premultiplied { Role::PremultipliedAlpha } else { Role::Alpha };
            (ColourSpace::Unspecified, usual_roles(alpha), usual_colours == colours)
        } else if (1..=count).contains(&colours) && (0..colours).all(|index| same_as(index) == Some(index)) {
            let role = |index| same_as(index).map_or(Role::Other, |own| whole.channels[own].role);
            (whole.colour_space(), (0..count).map(role).collect(), true)
        } else if usual_colours == 3 && !is_grey_or_rgb(whole.colour_space()) {
            (ColourSpace::Other { name: "of these channels", colours: 3 }, usual_roles(Role::Other), false)
        } else {
            (ColourSpace::Unspecified, usual_roles(Role::Other), false)
        };
        let grid = [0, 1].map(|axis| grid_axis(header, layout, request, axis));
        Self {
            item: Some(item),
            given: Metadata::default(),
            layout,
            space,
            roles,
            own_colours,
            grid,
            notes: RefCell::default(),
        }
    }

    /// Grey or RGB, with or without alpha.
    pub fn plain(layout: &'a Layout, given: Metadata) -> Self {
        let Description { colour_space: space, roles, .. } =
            Description::new(1, 1, layout.channels.len(), layout.channels[0].depth);
        let grid = [Axis { start: 0.0, step: 1.0 }; 2];
        Self { item: None, given, layout, space, roles, own_colours: true, grid, notes: RefCell::default() }
    }

    pub fn colours(&self) -> usize {
        self.roles.iter().take_while(|&&role| role == Role::Colour).count()
    }

    pub fn is_grey_or_rgb(&self) -> bool {
        is_grey_or_rgb(self.space)
    }

    /// Whether the output has the pixels of the whole picture.
    pub fn is_whole(&self) -> bool {
        let Some(area) = self.item.map(|item| item.header().picture.area) else { return true };
        self.layout.size() == Some((area.width(), area.height())) && self.grid == [Axis { start: 0.0, step: 1.0 }; 2]
    }

    /// For CIELab that is not coded as ICC codes it: L, a and b at the least and the most that a sample can be.
    pub fn lab_ranges(&self) -> Option<[f64; 6]> {
        let boxes = self.item?.header().boxes.as_ref().filter(|boxes| boxes.icc_profile.is_none())?;
        let channels = self.layout.channels.first_chunk::<3>().filter(|_| self.space == ColourSpace::CieLab)?;
        let [l, a, b] = channels.map(|channel| f64::from(channel.depth.bits).exp2());
        // T.801 M.11.7.4 has the defaults: a range and an offset for each channel.
        let fields = boxes.lab_ranges.map_or([100.0, 0.0, 170.0, a / 2.0, 200.0, b * 0.375], |own| own.map(f64::from));
        let most = f64::from(8 * self.layout.sample.size() as u32).exp2() - 1.0;
        let end = |index: usize| {
            let (range, offset) = (fields[index / 2 * 2], fields[index / 2 * 2 + 1]);
            range * ([0.0, most][index % 2] - offset) / ([l, a, b][index / 2] - 1.0)
        };
        let ranges = std::array::from_fn(end);
        (ranges != [0.0, 100.0, -128.0, 127.0, -128.0, 127.0]).then_some(ranges)
    }

    pub fn note(&self, note: impl Into<String>) {
        self.notes.borrow_mut().push(note.into());
    }

    pub fn metadata(&self) -> Metadata {
        let mut metadata = self.item.map_or_else(|| self.given.clone(), |item| Metadata::of(item.header()));
        metadata.icc_profile.take_if(|_| !self.own_colours);
        for resolution in [&mut metadata.capture_resolution, &mut metadata.display_resolution].into_iter().flatten() {
            resolution.iter_mut().zip(self.grid).for_each(|(per_metre, axis)| *per_metre /= axis.step);
        }
        if !self.is_whole() && !std::mem::take(&mut metadata.gml).is_empty() && metadata.geo_jp2.is_none() {
            self.note("the GMLJP2 georeferencing is that of the whole picture, and is left out");
        }
        let most_bits = 8 * self.layout.sample.size() as u8;
        let is_short_alpha =
            |(role, channel): (&Role, &undula::Channel)| *role == Role::Alpha && channel.depth.bits < most_bits;
        if self.roles.iter().zip(&self.layout.channels).any(is_short_alpha) {
            self.note("alpha stays unscaled, and so looks too transparent; --pixels scales it");
        }
        metadata
    }
}

fn is_grey_or_rgb(space: ColourSpace) -> bool {
    matches!(space, ColourSpace::Grey | ColourSpace::Rgb | ColourSpace::Unspecified)
}

fn grid_axis(header: &Header, layout: &Layout, request: &Request, axis: usize) -> Axis {
    let (picture, pixel) = (&header.picture, f64::from(header.picture.subsampling[axis]));
    let sample = match layout.channels[0].origin {
        Origin::Component(index) if request.raw => header.codestream.siz.components[index].subsampling[axis].into(),
        _ => pixel,
    };
    let step = sample / pixel * f64::from(request.reduce).exp2();
    let origin = f64::from([picture.area.x.start, picture.area.y.start][axis]);
    let corner = request.region.map_or(0, |region| [region.x, region.y][axis]);
    Axis { start: ((origin + f64::from(corner)) / step).ceil() * step - origin, step }
}
