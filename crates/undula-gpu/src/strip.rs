//! Cuts an item that is too large into regions of whole rows.

use crate::Item;
use undula_format::{Layout, Region, Request, Result};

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
