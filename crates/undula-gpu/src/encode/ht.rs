//! Codes a chunk's HT blocks.

use crate::chunk::Merger;
use crate::launcher::Launch;
use std::sync::LazyLock;
use undula_kernels::encode::records::Uncoded;
use undula_kernels::encode::{Step, ht::tables};
use undula_kernels::{Kernel, TEAM};

/// The `count` blocks at `list` have their rooms. The last `refined` of them have more than a cleanup pass.
pub fn add_launches(merger: &mut Merger, list: u32, count: u32, refined: u32) {
    static TABLES: LazyLock<Vec<u32>> = LazyLock::new(tables);
    tracing::info!(ht_blocks = count);
    let (tables, refined_list) = (merger.append(&TABLES), list + (count - refined) * Uncoded::WORDS);
    merger.launch(Launch::new(Kernel::Encode(Step::Cleanup), count * TEAM, &[list, count, tables]));
    merger.launch(Launch::new(Kernel::Encode(Step::Suffix), count, &[list, count]));
    merger.launch(Launch::new(Kernel::Encode(Step::Refinement), refined * TEAM, &[refined_list, refined]));
}
