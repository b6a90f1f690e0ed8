//! Codes a chunk's HT blocks.

use crate::chunk::Merger;
use crate::launcher::Launch;
use std::sync::LazyLock;
use undula_kernels::encode::Step;
use undula_kernels::encode::ht::{needs_roomy, tables};
use undula_kernels::encode::records::Uncoded;
use undula_kernels::{Kernel, TEAM};

/// The blocks have their rooms. The last `refined` of them have more than a cleanup pass.
pub fn add_launches(merger: &mut Merger, blocks: &[Uncoded], refined: u32) {
    static TABLES: LazyLock<Vec<u32>> = LazyLock::new(tables);
    let (list, count) = (merger.append(bytemuck::cast_slice(blocks)), blocks.len() as u32);
    tracing::info!(ht_blocks = count);
    let (tables, refined_list) = (merger.append(&TABLES), list + (count - refined) * Uncoded::WORDS);
    let cleanup = Step::Cleanup { roomy: blocks.iter().any(needs_roomy) };
    merger.launch(Launch::new(Kernel::Encode(cleanup), count * TEAM, &[list, count, tables]));
    merger.launch(Launch::new(Kernel::Encode(Step::Suffix), count, &[list, count]));
    merger.launch(Launch::new(Kernel::Encode(Step::Refinement), refined * TEAM, &[refined_list, refined]));
}
