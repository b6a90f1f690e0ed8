//! Turns one part's plan into the records of its blocks and jobs. Their places count from the part's own start.

mod blocks;
mod levels;
mod pixels;
mod placement;

pub use blocks::{Key, Route};
pub use placement::Placement;

use crate::slot::no_room;
use bytemuck::Pod;
use undula_format::layout::{Channel, Origin};
use undula_format::{Layout, Plan, Result};
use undula_kernels::Kernel;
use undula_kernels::records::{self, GUARD_WORDS, Job};

#[derive(Default)]
pub struct Work {
    pub blocks: Vec<(Key, records::Block)>,
    pub jobs: Vec<JobEntry>,
    /// The records of the jobs.
    pub words: Vec<u32>,
    pub coefficient_words: u64,
    /// Of the planes that its rendering reads.
    pub plane_words: u64,
}

/// The jobs of one launch. Stages run in their order.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct Stage {
    /// A wavelet level is 0 if it is a component's last, -1 before that, and so on. 1 stores, and 2 renders.
    pub turn: i8,
    pub kernel: Kernel,
    pub into_scratch: bool,
}

#[derive(Clone, Copy)]
pub struct JobEntry {
    pub stage: Stage,
    /// In [`Work::words`].
    pub at: u32,
    pub width: u32,
    pub height: u32,
}

struct Builder<'b> {
    plan: &'b Plan<'b>,
    placement: Placement,
    /// Of the blocks that are packed, by block; empty if none is.
    packed_starts: Vec<u32>,
    /// The layout that components are stored in, and for each component its channel.
    direct: &'b Layout,
    channels: Vec<Option<&'b Channel>>,
    /// Whether that is the first stage of a rendering. If not, its first byte is `output`.
    into_scratch: bool,
    output: usize,
    work: Work,
}

impl Work {
    /// The layout starts at byte `output` of the chunk's pixels. That may wrap around, for a strip that starts later.
    pub fn new(plan: &Plan, layout: &Layout, placement: Placement, output: usize) -> Result<Self> {
        let (direct, into_scratch) = (layout.direct(), layout.rendering.is_some());
        let mut channels = vec![None; direct.windows.len()];
        for channel in &direct.channels {
            if let Origin::Component(component) = channel.origin {
                channels[component] = Some(channel);
            }
        }
        let levels = plan.resolutions.len();
        let (blocks, jobs, words) =
            (Vec::with_capacity(plan.blocks.len()), Vec::with_capacity(levels), Vec::with_capacity(36 * levels));
        let (work, packed_starts) = (Self { blocks, jobs, words, ..Self::default() }, placement.packed_starts(plan));
        let mut builder = Builder { plan, placement, packed_starts, direct, channels, into_scratch, output, work };
        for tile in &plan.tiles {
            let (colour, others) =
                plan.tile_components[tile.components.clone()].split_at(if tile.colour_transform { 3 } else { 0 });
            for group in colour.chunks(3).chain(others.chunks(1)) {
                builder.add_components(group)?;
            }
        }
        if let Some(rendering) = &layout.rendering {
            builder.add_rendering(layout, rendering);
        }
        let fits = builder.work.coefficient_words.max(builder.work.words.len() as u64) < 1 << 30;
        fits.then_some(builder.work).ok_or_else(no_room)
    }

    /// Room for coefficients, on cache lines of its own.
    fn reserve(&mut self, words: u64) -> u32 {
        let start = self.coefficient_words;
        self.coefficient_words += words.next_multiple_of(GUARD_WORDS.into());
        start as u32
    }

    /// Its other records are then pushed. Jobs start at multiples of four words.
    fn begin_job(&mut self, stage: Stage, width: u32, height: u32, inputs: usize) {
        self.words.resize(self.words.len().next_multiple_of(4), 0);
        self.jobs.push(JobEntry { stage, at: self.words.len() as u32, width, height });
        self.push(&Job { width, height, inputs: inputs as u32, ..Job::default() });
    }

    #[inline]
    fn push(&mut self, record: &impl Pod) {
        self.words.extend_from_slice(bytemuck::cast_slice(std::slice::from_ref(record)));
    }
}
