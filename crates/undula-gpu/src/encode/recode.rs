//! Recoding: the block decoders leave each block in a plane of its own, where an encoder takes it.

use super::part::{Part, Selection, selected};
use super::reads::Piece;
use super::work::{Work, take};
use crate::work::{self, Area, explain_damage};
use undula_format::plan::{Band, Block, Coder, MOST_PLANES};
use undula_format::{Error, Plan, Result, Wavelet};
use undula_kernels::encode::records::{Uncoded, flag};
use undula_kernels::records::Damage;

/// The blocks that have passes, each with the start of its bytes if all follow one another from `first`.
fn packed<'p>(plan: &'p Plan, selection: Selection<'p>, first: usize) -> impl Iterator<Item = (&'p Block, usize)> {
    let blocks = selected(plan, selection).filter(|(_, block)| block.passes > 0);
    blocks.scan(first, |end, (_, block)| Some((block, std::mem::replace(end, *end + block.length as usize))))
}

fn take_plane(end: &mut u64, block: &Block) -> Area {
    let pitch = u32::from(block.width).next_multiple_of(8);
    Area { start: take(end, (pitch * u32::from(block.height)).into()), pitch, x: block.x, y: block.y, narrow: false }
}

pub fn add_blocks(work: &mut Work, plan: &Plan, selection: Selection, coder: Coder) -> Result<()> {
    for (block, start) in packed(plan, selection, 0) {
        let band = plan.band(block);
        // The magnitudes of an HT block may reach `1 << band.planes`.
        let planes = if block.coder == Coder::Ht { band.planes } else { block.plane + 1 };
        if planes > MOST_PLANES {
            return Err(plan.too_deep_block(block));
        }
        let planes = (planes + u8::from(block.coder == Coder::Ht)).min(MOST_PLANES);
        let (Area { start: source, pitch, .. }, (plane, passes)) =
            (take_plane(&mut work.coefficient_words, block), block.stop());
        let flags = if band.wavelet == Wavelet::Irreversible { flag::HALVED } else { 0 };
        let begun = Uncoded { source, pitch, flags, ..Uncoded::default() };
        work.add_block(&Block { plane, passes, coder, ..*block }, band, planes, begun);
        work.coded_bytes = start + block.length as usize;
    }
    Ok(())
}

/// The decoders' work for a part whose bytes go to `at`, and whose planes start `first_word` after theirs do.
pub fn decoding<'a>(part: &Part<'a>, at: usize, first_word: u32, pieces: &mut Vec<Piece<'a>>) -> work::Work {
    let (plan, mut end, mut work) = (part.order.plan, first_word.into(), work::Work::default());
    for (block, at) in packed(plan, part.work.selection.as_deref(), at) {
        let band = Band { roi_shift: 0, ..plan.band(block).clone() };
        work.add_block(plan, &band, block, at as u32, take_plane(&mut end, block), true);
        let (buffer, start) = plan.buffer(block);
        pieces.push(Piece { from: &buffer[start..][..block.length as usize], at, rows: None });
    }
    work
}

/// The error that a status word stands for.
pub fn explain(plan: &Plan, selection: Selection, at: usize, status: u32) -> Error {
    let (start, damage) = Damage::from_status(status);
    let found = packed(plan, selection, at).take_while(|(_, at)| *at <= start as usize).last();
    explain_damage(plan, found.expect("a status word names a block of its part").0, damage)
}
