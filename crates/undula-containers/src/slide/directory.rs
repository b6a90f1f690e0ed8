//! Reads the directories of a TIFF file as pages.

use super::damaged;
use super::page::{Field, Page};
use crate::content::Content;
use crate::tiff_walk::{Entry, Walk};
use tiff::tags::{ByteOrder, Tag};
use undula::{Limit, Result};

/// Tags that point to a directory without a picture: EXIF, GPS and interoperability. Each may have the later ones.
const LINKS: [u16; 3] = [34665, 34853, 40965];

/// Every picture of the file, each before its SubIFDs.
pub fn read_all(content: &Content) -> Result<Vec<Page>> {
    let (mut walk, mut pages) = (Walk::new(content)?, Vec::new());
    let first = walk.next;
    chain(&mut walk, first, 0, &mut pages)?;
    let own = pages.iter().skip(1).take_while(|page| page.is_sub_directory).count();
    pages.iter_mut().skip(1 + own).for_each(|page| page.is_apart = page.is_sub_directory || own > 0);
    Ok(pages)
}

/// The next page, with only the tags that have one value, so that no long value is read.
pub fn glance(walk: &mut Walk) -> Option<Page> {
    let entries = walk.next_page().ok()??;
    page_of(walk, entries.into_iter().filter(|entry| entry.count == 1)).ok()
}

fn page_of(walk: &mut Walk, entries: impl IntoIterator<Item = Entry>) -> Result<Page> {
    let mut page = Page::default();
    for entry in entries {
        // TIFF 6.0 has readers skip a type that they do not know.
        let Some(kind) = entry.kind else { continue };
        walk.admit(&entry)?;
        Limit::Memory.check(walk.spent)?;
        let mut bytes = walk.values(&entry)?;
        walk.order.convert(kind, &mut bytes, ByteOrder::native());
        page.fields.insert(entry.tag, Field { kind, bytes });
    }
    Ok(page)
}

/// With the offset of the next directory.
fn with_links(walk: &mut Walk, at: u64, links: &[u16]) -> Result<(Page, u64)> {
    let (entries, next) = walk.directory(at)?;
    let mut page = page_of(walk, entries)?;
    for tag in LINKS {
        let place = page.fields.remove(&tag).and_then(|field| field.integers().next()).filter(|&place| place > 0);
        if let (Some(place), Some(rank)) = (place, links.iter().position(|&link| link == tag)) {
            page.links.push((tag, with_links(walk, place, &links[rank + 1..])?.0));
        }
    }
    Ok((page, next))
}

/// SubIFDs are often both listed and chained, so a directory that comes again ends the chain.
fn chain(walk: &mut Walk, mut at: u64, depth: u64, pages: &mut Vec<Page>) -> Result<()> {
    while walk.is_new(at)? {
        Limit::Nesting.check(depth)?;
        let (mut page, next) = with_links(walk, at, &LINKS)?;
        let [offsets, lengths] = page.chunk_tags().map(|tag| page.integers(tag));
        if offsets.len() != lengths.len() {
            return Err(damaged("a picture has more offsets than lengths, or fewer").at(at));
        }
        walk.spend(offsets.len() as u64 * 8, at)?;
        Limit::Memory.check(walk.spent)?;
        let chunks = offsets.zip(lengths).map(Into::into).collect();
        page.chunk_tags().iter().for_each(|tag| _ = page.fields.remove(&tag.to_u16()));
        let children = page.fields.remove(&Tag::SubIfd.to_u16());
        pages.push(Page { chunks, is_sub_directory: depth > 0, ..page });
        children.iter().flat_map(Field::integers).try_for_each(|child| chain(walk, child, depth + 1, pages))?;
        at = next;
    }
    Ok(())
}
