//! Joins the shares that packets bring into the segments of each block.

use super::Packets;
use super::contribution::left_in_segment;
use super::precinct::Found;
use crate::gather::Gather;
use crate::plan::{Band, Block, Coder, MOST_PLANES, Segment, too_deep};
use crate::{Error, Plan, Result};

impl Packets {
    /// Gives the blocks of the latest tile their passes and bytes.
    #[inline(never)]
    pub fn assemble(&mut self, plan: &mut Plan, gather: &mut Gather, layers: u16) -> Result<()> {
        // With one layer, the shares of a block are together already.
        if layers > 1 {
            self.found.sort_by_key(|found| found.block);
        }
        for shares in self.found.chunk_by(|a, b| a.block == b.block) {
            // Nearly every block comes in one share, and gets a copy of the code that knows it.
            match shares {
                [only] => assemble_block(std::slice::from_ref(only), plan, gather)?,
                _ => assemble_block(shares, plan, gather)?,
            }
        }
        Ok(())
    }
}

#[inline(always)]
fn assemble_block(shares: &[Found], plan: &mut Plan, gather: &mut Gather) -> Result<()> {
    let Plan { blocks, bands, segments, origins, data, .. } = plan;
    let block = &mut blocks[shares[0].block as usize];
    let used = match shares[shares.len() - 1].share.coder {
        Some(Coder::Classic) => shares,
        Some(Coder::Ht) => last_ht_set(shares, block)?,
        None => return Ok(()),
    };
    set_passes(used, block, &bands[block.band as usize], segments)?;
    block.start = gather.place(data, origins, used.iter().map(|found| (found.offset, found.share.length)));
    Ok(())
}

/// The shares of the last HT set that is not empty, without its refinement passes if they are (T.814 B.3).
#[inline(always)]
fn last_ht_set<'s>(shares: &'s [Found], block: &mut Block) -> Result<&'s [Found]> {
    let is_cleanup = |found: &Found| found.share.first_pass.is_multiple_of(3);
    let cleanup = shares.iter().rposition(|found| is_cleanup(found) && found.share.length > 0);
    let set = &shares[cleanup.expect("bytes in a cleanup pass are what shows an HT block")..];
    if !(2..65535).contains(&set[0].share.length) {
        return Err(Error::damaged(set[0].offset, "the cleanup pass of an HT code-block has an impossible length"));
    }
    block.coder = Coder::Ht;
    let refinements = set[1..].iter().take_while(|found| !is_cleanup(found));
    let has_bytes = refinements.clone().any(|found| found.share.length > 0);
    Ok(&set[..1 + if has_bytes { refinements.count() } else { 0 }])
}

#[inline(always)]
fn set_passes(shares: &[Found], block: &mut Block, band: &Band, segments: &mut Vec<Segment>) -> Result<()> {
    let (first, first_segment) = (&shares[0], segments.len());
    let damaged = |fault: &str| Error::damaged(first.offset, format_args!("a code-block {fault}"));
    let (mut segment, mut left) = (Segment::default(), 0);
    for Found { share, .. } in shares {
        if left == 0 {
            segments.extend((block.segment_count > 0).then(|| std::mem::take(&mut segment)));
            left = left_in_segment(block.coder, block.style, share.first_pass.into());
            block.segment_count += 1;
        }
        left = left.saturating_sub(share.passes.into());
        block.length = block.length.checked_add(share.length).ok_or_else(|| damaged("is too long"))?;
        segment = Segment { length: segment.length + share.length, passes: segment.passes + share.passes };
        block.passes += share.passes;
    }
    if block.segment_count > 1 {
        block.first_segment = first_segment as u32;
        segments.push(segment);
    }

    let plane = band.planes as i32 - 1 - first.zero_planes as i32 - first.share.first_pass as i32 / 3;
    if block.passes as i32 > 3 * plane + 1 {
        return Err(damaged("has more passes than its band has bit-planes"));
    }
    if plane >= 62 || plane - band.roi_shift as i32 >= MOST_PLANES as i32 {
        return Err(too_deep(first.offset));
    }
    block.plane = plane as u8;
    Ok(())
}
