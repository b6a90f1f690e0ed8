//! Decodes a chunk's HT blocks into their planes.

use crate::chunk::Merger;
use crate::launcher::Launch;
use crate::work::{Key, Route};
use std::sync::LazyLock;
use undula_format::plan::{Band, Block, Coder};
use undula_format::{Orientation, Plan};
use undula_kernels::ht::{INTERLEAVED, LANES, STEP_COLUMNS, runs, tables};
use undula_kernels::{Kernel, TEAM};

/// Whether a block goes through the kernel `Refine`, which works on 32-bit coefficients.
#[inline]
pub fn is_refined(block: &Block, band: &Band) -> bool {
    block.coder == Coder::Ht && (block.passes > 1 || band.roi_shift > 0)
}

/// A block's key, and the `detail` of its record.
#[inline]
pub fn describe(plan: &Plan, block: &Block, band: &Band, narrow: bool) -> (Key, u32) {
    // LL is stored in 32 bits. If it has so few planes, the other bands are narrow, and it need not cost a launch.
    let narrow = narrow || band.orientation == Orientation::Ll && band.planes <= 12;
    let route = match (u32::from(block.width) > STEP_COLUMNS, narrow, is_refined(block, band)) {
        (false, _, true) => Route::Refined,
        (false, true, _) => Route::Narrow,
        (false, false, _) => Route::Wide,
        (true, _, true) => Route::BroadRefined,
        (true, true, _) => Route::BroadNarrow,
        (true, false, _) => Route::BroadWide,
    };
    let rank = 255 - runs(block.width.into(), block.height.into()).min(255) as u16;
    let cleanup =
        if block.segment_count > 1 { plan.segments[block.first_segment as usize].length } else { block.length };
    (Key { route, rank }, cleanup)
}

pub fn add_launches(merger: &mut Merger) {
    static TABLES: LazyLock<Vec<u32>> = LazyLock::new(tables);
    let all = merger.blocks(Route::Narrow..=Route::BroadNarrow);
    if all.count == 0 {
        return;
    }
    tracing::info!(ht_blocks = all.count);
    let tables = merger.append(&TABLES);
    let shapes = [
        (false, Route::Narrow..=Route::Refined, [Route::Narrow..=Route::Narrow, Route::Wide..=Route::Refined]),
        (
            true,
            Route::BroadRefined..=Route::BroadNarrow,
            [Route::BroadNarrow..=Route::BroadNarrow, Route::BroadRefined..=Route::BroadWide],
        ),
    ];
    for (broad, routes, formats) in shapes {
        let list = merger.blocks(routes);
        let runs =
            merger.records(list).iter().map(|block| runs(block.size & 0xFFFF, block.size >> 16)).max().unwrap_or(0);
        merger.need_scratch(4 * u64::from(runs) * u64::from(list.count.next_multiple_of(INTERLEAVED)));
        merger.launch(Launch::new(Kernel::Vlc { broad }, list.count, &[list.at, list.count, runs, tables]));
        for (narrow, routes) in [true, false].into_iter().zip(formats) {
            let own = merger.blocks(routes);
            let first = own.index - list.index;
            merger.launch(Launch::new(
                Kernel::MagSgn { broad, narrow },
                own.count * LANES,
                &[list.at, first, first + own.count, runs],
            ));
        }
    }
    let refined = merger.blocks(Route::Refined..=Route::BroadRefined);
    merger.launch(Launch::new(Kernel::Refine, refined.count * TEAM, &[refined.at, refined.count]));
}
