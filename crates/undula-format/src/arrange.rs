//! Works out the [`Layout`] that a request gets.

use crate::jp2::ColourSpace;
use crate::layout::{Channel, Origin, Rendering, Repeat, Source};
use crate::picture::Role;
use crate::skeleton::too_few_levels;
use crate::{Depth, Error, ErrorKind, Header, Layout, PixelFormat, Rect, Region, Request, Result, SampleType, Span};

impl Header {
    pub fn layout(&self, request: &Request) -> Result<Layout> {
        if request.layers == Some(0) {
            return Err(Error::refused("at least one layer must be decoded"));
        }
        if request.reduce > 32 {
            return Err(too_few_levels(request.reduce, self.codestream.coding.components[0].partition.levels));
        }
        if request.format.is_some() && (request.raw || request.components.is_some()) {
            return Err(Error::refused("a pixel format cannot be combined with raw samples or a choice of components"));
        }
        let area = self.region(request.region)?;
        let available = if request.raw { self.codestream.siz.components.len() } else { self.picture.channels.len() };
        let chosen = request.components.clone().unwrap_or_else(|| (0..available).collect());
        let mut taken = vec![false; available];
        let is_fresh = |&index: &usize| taken.get_mut(index).is_some_and(|taken| !std::mem::replace(taken, true));
        if chosen.is_empty() || !chosen.iter().all(is_fresh) {
            return Err(Error::refused(format_args!(
                "components must be chosen from 0 to {}, each once",
                available - 1
            )));
        }
        let components = &self.codestream.siz.components;
        let is_raw_picture = !self.picture.sycc
            && self.picture.shows_components(components.len())
            && components.iter().all(|component| component.subsampling == [1, 1]);
        if request.raw || is_raw_picture && request.format.is_none() {
            let window = |index| (index, self.samples(index, area, request.reduce));
            return self.direct(&chosen.into_iter().map(window).collect::<Vec<_>>(), request.planar);
        }
        let origins = match request.format {
            Some(format) => self.origins_for(format)?,
            None => chosen.into_iter().map(Origin::Source).collect(),
        };
        self.rendered(origins, area, request)
    }

    /// On the reference grid.
    fn region(&self, region: Option<Region>) -> Result<Rect> {
        let (image, pixels) = (self.codestream.siz.image, self.picture.area);
        let Some(Region { x, y, width, height }) = region else { return Ok(image) };
        let fits = |start: u32, length: u32, all: Span| length > 0 && start as u64 + length as u64 <= all.len() as u64;
        if !fits(x, width, pixels.x) || !fits(y, height, pixels.y) {
            let (across, down) = (pixels.width(), pixels.height());
            return Err(Error::refused(format_args!(
                "the region {x},{y},{width},{height} is empty or not inside the image of {across} × {down} pixels"
            )));
        }
        let [across, down] = self.picture.subsampling;
        let area = pixels.zip([(x, width, across), (y, height, down)], |all, (start, length, step)| {
            Span::new((all.start + start) * step, (all.start + start + length).saturating_mul(step))
        });
        Ok(area.intersect(image))
    }

    /// A component's samples in a part of the reference grid.
    fn samples(&self, component: usize, area: Rect, reduce: u32) -> Rect {
        self.codestream.siz.components[component].samples(area).map(|span| span.reduce(reduce))
    }

    /// Stores these windows of these components as they are.
    fn direct(&self, chosen: &[(usize, Rect)], planar: bool) -> Result<Layout> {
        let components = &self.codestream.siz.components;
        let mut windows = vec![Rect::default(); components.len()];
        for &(component, window) in chosen {
            windows[component] = window;
        }
        let channels =
            chosen.iter().map(|&(index, window)| (Origin::Component(index), components[index].depth, window));
        let subsampling = |index: usize| components[chosen[index].0].subsampling;
        arrange(channels, planar || (1..chosen.len()).any(|index| subsampling(index) != subsampling(0)), windows)
    }

    /// Sources are the picture's channels here.
    fn origins_for(&self, format: PixelFormat) -> Result<Vec<Origin>> {
        let (channels, space) = (&self.picture.channels, self.picture.colour_space());
        let colours = channels.iter().filter(|channel| channel.role == Role::Colour).count();
        if !matches!((space, colours), (ColourSpace::Grey | ColourSpace::Rgb | ColourSpace::Unspecified, 1 | 3)) {
            let count = channels.len();
            return Err(Error::refused(format_args!(
                "cannot make grey or RGB of {count} channels in the colour space {space}"
            )));
        }
        let mut origins = match (format.channels(), colours) {
            (1, 3) => vec![Origin::Luma],
            (count, _) => (0..count.min(3)).map(|index| Origin::Source(index % colours)).collect(),
        };
        if format.channels() == 4 {
            let marked = channels.iter().position(|one| matches!(one.role, Role::Alpha | Role::PremultipliedAlpha));
            let usual = (self.boxes.is_none() && channels.len() == colours + 1).then_some(colours);
            origins.push(marked.or(usual).map_or(Origin::Opaque, Origin::Source));
        }
        Ok(origins)
    }

    fn rendered(&self, mut origins: Vec<Origin>, area: Rect, request: &Request) -> Result<Layout> {
        let (picture, siz) = (&self.picture, &self.codestream.siz);
        let pixels = area.zip(picture.subsampling, Span::subsample).map(|span| span.reduce(request.reduce));
        let depth = request.format.map(|format| Depth { bits: format.bits(), signed: false });
        let is_colour = |origin: &Origin| matches!(origin, Origin::Luma | Origin::Source(..3));
        let sycc = picture.sycc && origins.iter().any(is_colour);

        // Only the channels that are read become sources, and only their components become planes.
        let (mut used, mut planes) = (Distinct::new(picture.channels.len()), Distinct::new(siz.components.len()));
        if sycc || origins.contains(&Origin::Luma) {
            (0..3).for_each(|channel| _ = used.index_of(channel));
        }
        for origin in &mut origins {
            if let Origin::Source(channel) = origin {
                *channel = used.index_of(*channel);
            }
        }
        let (mut sources, mut windows) = (Vec::new(), Vec::new());
        for channel in used.members.iter().map(|&index| &picture.channels[index]) {
            let steps = siz.components[channel.component].subsampling;
            let all = self.samples(channel.component, siz.image, request.reduce);
            let (x, across) = upsampling(pixels.x, all.x, steps[0] / picture.subsampling[0]);
            let (y, down) = upsampling(pixels.y, all.y, steps[1] / picture.subsampling[1]);
            let plane = planes.index_of(channel.component);
            windows.extend((plane == windows.len()).then_some((channel.component, Rect { x, y })));
            sources.push(Source {
                plane,
                repeat: [across, down],
                palette: channel.palette.clone(),
                depth: channel.depth,
            });
        }

        let rescale = depth.is_some_and(|depth| sources.iter().any(|source| source.depth != depth));
        let is_plain = |source: &Source| source.palette.is_empty() && source.repeat.iter().all(|one| one.factor == 1);
        let in_order = origins.iter().copied().eq((0..windows.len()).map(Origin::Source));
        if in_order && !sycc && !rescale && sources.iter().all(is_plain) {
            return self.direct(&windows, request.planar);
        }
        let planes = self.direct(&windows, true)?;
        let channels = origins.iter().map(|&origin| {
            let own = if let Origin::Source(index) = origin { index } else { 0 };
            (origin, depth.unwrap_or(sources[own].depth), pixels)
        });
        let layout = arrange(channels, request.planar, planes.windows.clone())?;
        Ok(Layout { rendering: Some(Box::new(Rendering { planes, sources, sycc, rescale })), ..layout })
    }
}

/// The samples that `pixels` repeat, of `all` that a component has, and how.
fn upsampling(pixels: Span, all: Span, factor: u32) -> (Span, Repeat) {
    let sample = |pixel: u32| (pixel / factor).min(all.end.saturating_sub(1)).max(all.start);
    let (first, last) = (sample(pixels.start), sample(pixels.end.saturating_sub(1)).max(sample(pixels.start)));
    let window = if pixels.is_empty() { pixels } else { Span::new(first, last + 1).intersect(all) };
    let phase = (pixels.start as i64 - first as i64 * factor as i64) as i32;
    (window, Repeat { factor, phase, last: last - first })
}

/// Gives channels of these sizes their places in the buffer.
fn arrange(channels: impl Iterator<Item = (Origin, Depth, Rect)>, planar: bool, windows: Vec<Rect>) -> Result<Layout> {
    let channel = |(origin, depth, area): (Origin, Depth, Rect)| Channel {
        origin,
        depth,
        width: area.width(),
        height: area.height(),
        offset: 0,
        step: 1,
    };
    let channels: Vec<Channel> = channels.map(channel).collect();
    let area = |channel: &Channel| channel.width as u128 * channel.height as u128;
    if channels.iter().any(|channel| area(channel) == 0) {
        return Err(Error::refused("no sample of a component is left in this region at this reduction"));
    }
    if channels.iter().map(area).sum::<u128>() > isize::MAX as u128 / 4 {
        crate::Limit::Samples.check(channels.iter().map(area).sum::<u128>().try_into().unwrap_or(u64::MAX))?;
        return Err(Error::new(ErrorKind::TooLarge, "too large: the image has more samples than memory can address"));
    }
    let sample = SampleType::fitting(channels.iter().map(|channel| channel.depth));
    let mut layout = Layout { sample, planar, channels, windows, rendering: None };

    let (step, mut offset) = (if layout.planar { 1 } else { layout.channels.len() }, 0);
    for channel in &mut layout.channels {
        (channel.offset, channel.step) = (offset, step);
        offset += if layout.planar { area(channel) as usize } else { 1 };
    }
    Ok(layout)
}

/// Numbers values in the order in which they first appear.
struct Distinct {
    members: Vec<usize>,
    indices: Vec<Option<usize>>,
}

impl Distinct {
    fn new(values: usize) -> Self {
        Self { members: Vec::new(), indices: vec![None; values] }
    }

    fn index_of(&mut self, value: usize) -> usize {
        *self.indices[value].get_or_insert_with(|| {
            self.members.push(value);
            self.members.len() - 1
        })
    }
}
