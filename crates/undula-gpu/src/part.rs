//! The unit that is parsed and decoded as one: a whole item, or a strip of one that is too large.

use crate::{Buffer, Item};
use std::ops::Range;
use undula_format::{Input, Layout, Plan, Region, Request, Result, Warning};

/// Some rows of an item.
pub struct Strip {
    pub request: Request,
    pub layout: Layout,
    /// The `offset` of each channel, if it lay in the item's buffer.
    pub offsets: Vec<usize>,
}

impl Strip {
    /// Cuts an item into strips of about `most_samples`, as far as its rows allow.
    pub fn split(item: &Item, most_samples: usize) -> Result<Vec<Self>> {
        let (picture, components) = (item.header.picture.area, &item.header.codestream.siz.components);
        let whole = Region { x: 0, y: 0, width: picture.width(), height: picture.height() };
        let whole = item.request.region.unwrap_or(whole);
        // With so many rows, no channel of a strip is empty.
        let least = components.iter().map(|component| u64::from(component.subsampling[1])).max().unwrap_or(1)
            << item.request.reduce;
        let count =
            (item.layout.samples().div_ceil(most_samples.max(1)) as u64).min(u64::from(whole.height) / least).max(1);
        let edge = |index: u64| whole.y + (u64::from(whole.height) * index / count) as u32;
        let mut next: Vec<_> = item.layout.channels.iter().map(|channel| channel.offset).collect();
        let strip = |index| {
            let region = Some(Region { y: edge(index), height: edge(index + 1) - edge(index), ..whole });
            let request = Request { region, planar: item.layout.planar, ..item.request.clone() };
            let (layout, offsets) = (item.header.layout(&request)?, next.clone());
            for (next, channel) in next.iter_mut().zip(&layout.channels) {
                *next += channel.width as usize * channel.height as usize * channel.step;
            }
            Ok(Self { request, layout, offsets })
        };
        (0..count).map(strip).collect()
    }
}

pub struct Part<'a> {
    /// Of its item in the batch.
    pub index: usize,
    item: &'a Item<'a>,
    /// These replace the item's. The layout's offsets are those in the item's buffer.
    strip: Option<Box<(Request, Layout)>>,
    pub output: &'a Buffer,
    /// Those that it decodes or stores, whichever are more.
    pub samples: usize,
    pub bytes: Bytes<'a>,
    pub is_ht: bool,
}

/// What a part uploads.
#[derive(Clone, Copy)]
pub enum Bytes<'a> {
    /// Nearly all of the file is needed as it lies, so it is uploaded while it is parsed.
    File(&'a [u8]),
    /// Only its blocks: a generous guess at their length, or what it has proved to be.
    Guessed(usize),
    Known(usize),
}

impl Bytes<'_> {
    pub fn len(self) -> usize {
        match self {
            Self::File(file) => file.len(),
            Self::Guessed(length) | Self::Known(length) => length,
        }
    }
}

impl<'a> Part<'a> {
    pub fn new(index: usize, item: &'a Item<'a>, output: &'a Buffer) -> Self {
        Self::of_strip(index, item, None, output)
    }

    fn of_strip(index: usize, item: &'a Item<'a>, strip: Option<Box<(Request, Layout)>>, output: &'a Buffer) -> Self {
        let (request, layout) = strip.as_deref().map_or((item.request, item.layout), |strip| (&strip.0, &strip.1));
        let (main, samples) = (&item.header.codestream, layout.samples().max(layout.direct().samples()));
        let is_whole =
            request.region.is_none() && request.reduce == 0 && layout.direct().channels.len() == layout.windows.len();
        let bytes = match item.input {
            Input::Memory(file) if is_whole && main.coding.layers == 1 => Bytes::File(file),
            input => Bytes::Guessed(
                input.size().min(samples.saturating_mul(layout.direct().sample.size()) as u64 + (64 << 10)) as usize,
            ),
        };
        Self { index, item, strip, output, samples, bytes, is_ht: main.siz.capabilities & 1 << 14 != 0 }
    }

    pub fn item(&self) -> Item<'_> {
        self.strip.as_deref().map_or(*self.item, |(request, layout)| Item { request, layout, ..*self.item })
    }

    pub fn plan(&self) -> Result<Plan<'_>> {
        let Item { input, header, request, layout } = self.item();
        Plan::new(input, header, request, layout)
    }

    pub fn split(&self, most_samples: usize) -> Result<impl Iterator<Item = Self>> {
        Ok(Strip::split(&self.item(), most_samples)?.into_iter().map(|Strip { request, mut layout, offsets }| {
            layout.channels.iter_mut().zip(offsets).for_each(|(channel, offset)| channel.offset = offset);
            Self::of_strip(self.index, self.item, Some(Box::new((request, layout))), self.output)
        }))
    }

    /// The bytes that it writes among, in its output's allocation.
    pub fn span(&self) -> Range<usize> {
        let Some((_, layout)) = self.strip.as_deref() else { return self.output.range.clone() };
        let (first, last) = (&layout.channels[0], &layout.channels[layout.channels.len() - 1]);
        let end = last.offset + (last.width as usize * last.height as usize * last.step).saturating_sub(last.step - 1);
        let place = |sample: usize| self.output.range.start + sample * layout.sample.size();
        place(first.offset)..place(end)
    }
}

/// Adds a part's result to its item's. The first error stands.
pub fn merge(item: &mut Result<Vec<Warning>>, part: Result<Vec<Warning>>) {
    match (item.as_mut(), part) {
        (Ok(known), Ok(mut warnings)) => {
            warnings.retain(|warning| !known.contains(warning));
            known.extend(warnings);
        }
        (Ok(_), Err(error)) => *item = Err(error),
        (Err(_), _) => {}
    }
}
