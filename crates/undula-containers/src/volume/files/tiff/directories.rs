//! What the directories of a stack may state before the `tiff` crate reads them.

use crate::content::Content;
use crate::errors::damaged;
use crate::tiff_walk::Walk;
use undula::{Limit, Result};

/// The tags that are read of every page. Pages may share the values of others, such as a profile, however long.
const READ: [u16; 20] =
    [254, 256, 257, 258, 259, 262, 273, 277, 278, 279, 284, 317, 322, 323, 324, 325, 338, 339, 347, 530];
/// ImageDescription and the resolutions, which are read of the first page.
const READ_ONCE: [u16; 3] = [270, 282, 283];
/// ImageLength and SamplesPerPixel, which the crate multiplies in 32 bits.
const FACTORS: [u16; 2] = [257, 277];

/// Refuses a file whose first `most` pages state more than it can hold.
pub fn check(content: &Content, most: usize) -> Result<()> {
    let mut walk = Walk::new(content)?;
    for page in 0..most {
        let Some(entries) = walk.next_page()? else { break };
        let mut factors = [1; 2];
        for entry in &entries {
            match entry.kind {
                // The crate skips it, but in BigTIFF would lose its place.
                None if walk.word == 8 => return Err(damaged(format_args!("the tag {} has no known type", entry.tag))),
                Some(_) if READ.contains(&entry.tag) || page == 0 && READ_ONCE.contains(&entry.tag) => {
                    walk.admit(entry)?
                }
                _ => continue,
            }
            if let Some(index) = FACTORS.iter().position(|&tag| tag == entry.tag) {
                factors[index] = walk.values(entry)?.get(..entry.size() as usize).map_or(0, |one| walk.number(one));
            }
        }
        Limit::Components.check(factors[1])?;
        if factors[0].saturating_mul(factors[1]) > u32::MAX.into() {
            return Err(damaged("a page has more rows than TIFF can count"));
        }
    }
    Ok(())
}
