//! The unit that is parsed and decoded as one: a whole item, or a strip of one that is too large.

use crate::strip::Strip;
use crate::work::{Placement, Steps};
use crate::{Buffer, Item};
use std::borrow::Cow;
use std::ops::Range;
use undula_format::plan::Style;
use undula_format::{Input, Layout, Plan, Rect, Request, Result, Warning};

/// About how many pixels a region's blocks are wider and higher than it.
const BLOCK_REACH: u64 = 128;

pub struct Part<'a> {
    /// Of its item in the batch.
    pub index: usize,
    subject: Subject<'a>,
    pub steps: Steps,
    pub output: &'a Buffer,
    /// Those that it decodes or stores, whichever are more.
    pub samples: usize,
    pub bytes: Bytes<'a>,
    pub is_ht: bool,
}

enum Subject<'a> {
    Item(&'a Item<'a>),
    /// With what replaces the item's request and layout. The layout's offsets are those in the item's buffer.
    Strip(&'a Item<'a>, Box<(Request, Layout)>),
    /// For one of two steps, which are never cut into strips.
    Planned(&'a Plan<'a>, &'a Layout),
}

/// What a part uploads.
#[derive(Clone, Copy)]
pub enum Bytes<'a> {
    /// Nearly all of the file is needed as it lies, so it is uploaded while it is parsed.
    File(&'a [u8]),
    /// Coefficients that are on the device already.
    Resident(&'a Buffer),
    /// Only its blocks: a generous guess at their length, or what it has proved to be.
    Guessed(usize),
    Known(usize),
}

impl Bytes<'_> {
    pub fn len(self) -> usize {
        match self {
            Self::File(file) => file.len(),
            Self::Resident(buffer) => buffer.len(),
            Self::Guessed(length) | Self::Known(length) => length,
        }
    }
}

impl<'a> Subject<'a> {
    fn item(&self) -> Option<(&'a Item<'a>, Item<'_>)> {
        match *self {
            Self::Item(item) => Some((item, *item)),
            Self::Strip(item, ref strip) => Some((item, Item { request: &strip.0, layout: &strip.1, ..*item })),
            Self::Planned(..) => None,
        }
    }
}

impl<'a> Part<'a> {
    pub fn new(index: usize, item: &'a Item<'a>, output: &'a Buffer) -> Self {
        Self::of_file(index, Subject::Item(item), output)
    }

    fn of_file(index: usize, subject: Subject<'a>, output: &'a Buffer) -> Self {
        let (whole, Item { header, request, layout, .. }) = subject.item().expect("the subject is a file");
        let (main, direct) = (&header.codestream, layout.direct());
        let samples = layout.samples().max(direct.samples());
        let (picture, reach) = (header.picture.area, BLOCK_REACH << request.reduce.min(32));
        // How many times its own area a region takes blocks from, and which share of the picture that is.
        let (excess, share) = request.region.map_or((1.0, 1.0), |region| {
            let side = |own: u32, all: u32| (u64::from(own) + reach).min(all.into()) as f64;
            let area = side(region.width, picture.width()) * side(region.height, picture.height());
            (area / (f64::from(region.width) * f64::from(region.height)), area / picture.area() as f64)
        });
        let is_whole = share >= 0.75 && request.reduce == 0 && direct.channels.len() == layout.windows.len();
        let guess = (excess * samples as f64 * direct.sample.size() as f64) as u64 + (64 << 10);
        let bytes = match whole.input {
            Input::Memory(file) if is_whole && main.coding.layers == 1 => Bytes::File(file),
            input => Bytes::Guessed(input.size().min(guess) as usize),
        };
        let is_ht = main.siz.capabilities & 1 << 14 != 0;
        Self { index, subject, steps: Steps::Both, output, samples, bytes, is_ht }
    }

    /// With `values` it takes the second step, and else the first.
    pub fn planned(
        index: usize,
        (plan, layout): (&'a Plan<'a>, &'a Layout),
        values: Option<Bytes<'a>>,
        output: &'a Buffer,
    ) -> Self {
        let steps = if values.is_some() { Steps::Second } else { Steps::First };
        let bytes = values.unwrap_or_else(|| Bytes::Known(Placement::packed_bytes(plan, None)));
        let samples = layout.samples().max(layout.direct().samples());
        let is_ht = plan.blocks.first().is_some_and(|block| block.style.has(Style::HT));
        Self { index, subject: Subject::Planned(plan, layout), steps, output, samples, bytes, is_ht }
    }

    pub fn layout(&self) -> &Layout {
        match &self.subject {
            Subject::Item(Item { layout, .. }) | Subject::Planned(_, layout) => layout,
            Subject::Strip(_, strip) => &strip.1,
        }
    }

    pub fn plan(&self) -> Result<Cow<'_, Plan<'_>>> {
        if let Subject::Planned(plan, _) = self.subject {
            return Ok(Cow::Borrowed(plan));
        }
        let (_, Item { input, header, request, layout }) = self.subject.item().expect("the subject is a file");
        Plan::new(input, header, request, layout).map(Cow::Owned)
    }

    /// Of a whole item: the grid of its tiles.
    pub fn tiles(&self) -> Option<Rect> {
        let Subject::Item(item) = self.subject else { return None };
        item.request.region.is_none().then(|| item.header.codestream.siz.tiles())
    }

    /// Its strips, or itself if it cannot have any.
    pub fn split(self, most_samples: usize) -> Result<Vec<Self>> {
        let Some((whole, item)) = self.subject.item() else { return Ok(vec![self]) };
        let part = |Strip { request, mut layout, offsets }| {
            layout.channels.iter_mut().zip(offsets).for_each(|(channel, offset)| channel.offset = offset);
            Self::of_file(self.index, Subject::Strip(whole, Box::new((request, layout))), self.output)
        };
        Ok(Strip::split(&item, most_samples)?.into_iter().map(part).collect())
    }

    /// The bytes that it writes among, in its output's allocation.
    pub fn span(&self) -> Range<usize> {
        if !matches!(self.subject, Subject::Strip(..)) {
            return self.output.range.clone();
        }
        let layout = self.layout();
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
