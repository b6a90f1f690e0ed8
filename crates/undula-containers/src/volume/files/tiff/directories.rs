//! A walk through the directories before the `tiff` crate reads them, since it allocates and multiplies what they state.

use crate::volume::files::content::Content;
use crate::volume::files::damaged;
use std::collections::HashSet;
use undula::format::stop;
use undula::{Limit, Result};

/// The bytes of a value of each type, or 0 for a type that has no meaning.
const SIZES: [u64; 19] = [0, 1, 1, 2, 4, 8, 1, 1, 2, 4, 8, 4, 8, 4, 0, 0, 8, 8, 8];
/// The tags that are read of every page. Pages may share the values of others, such as a profile, however long.
const READ: [u64; 20] =
    [254, 256, 257, 258, 259, 262, 273, 277, 278, 279, 284, 317, 322, 323, 324, 325, 338, 339, 347, 530];
/// ImageDescription and the resolutions, which are read of the first page.
const READ_ONCE: [u64; 3] = [270, 282, 283];
/// ImageLength and SamplesPerPixel.
const FACTORS: [u64; 2] = [257, 277];

/// Refuses a file whose first `most` directories state more than it can hold.
pub fn check(content: &Content, most: usize) -> Result<()> {
    let start = content.bytes(0, 8)?;
    let number = |bytes: &[u8]| match start[0] {
        b'I' => bytes.iter().rev().fold(0, |sum, &byte| sum << 8 | u64::from(byte)),
        _ => bytes.iter().fold(0, |sum, &byte| sum << 8 | u64::from(byte)),
    };
    let read = |at: u64, length: u64| content.bytes(at, length).map(|bytes| number(&bytes));
    // The bytes of an offset, of the count of entries, and of an entry.
    let (word, counter, entry) = if number(&start[2..4]) == 43 { (8, 8, 20) } else { (4, 2, 12) };
    // Short values are often shared too.
    let mut budget = content.size().saturating_mul(8);
    let mut spend = |bytes: u64| {
        budget = budget.checked_sub(bytes).ok_or_else(|| damaged("its tags have more values than the file"))?;
        Result::<()>::Ok(())
    };
    let (mut at, mut seen) = (read(word, word)?, HashSet::new());
    while at != 0 && seen.len() < most && seen.insert(at) {
        stop::check()?;
        Limit::Tiles.check(seen.len() as u64)?;
        let length = read(at, counter)?.saturating_mul(entry);
        spend(length)?;
        let (bytes, mut factors) = (content.bytes(at + counter, length + word)?, [1; 2]);
        for fields in bytes[..length as usize].chunks(entry as usize) {
            let (tag, kind, (count, value)) =
                (number(&fields[..2]), number(&fields[2..4]), fields[4..].split_at(word as usize));
            let (size, count) = (SIZES.get(kind as usize).copied().unwrap_or(0), number(count));
            if size == 0 && word == 8 {
                return Err(damaged(format_args!("the tag {tag} has no known type")));
            }
            if READ.contains(&tag) || seen.len() == 1 && READ_ONCE.contains(&tag) {
                spend(count.saturating_mul(size))?;
            }
            if let Some(index) = FACTORS.iter().position(|&factor| factor == tag).filter(|_| size > 0) {
                let stated = if size <= word { number(&value[..size as usize]) } else { read(number(value), size)? };
                factors[index] = stated;
            }
        }
        Limit::Components.check(factors[1])?;
        if factors[0].saturating_mul(factors[1]) > u32::MAX.into() {
            return Err(damaged("a page has more rows than TIFF can count"));
        }
        at = number(&bytes[length as usize..]);
    }
    Ok(())
}
