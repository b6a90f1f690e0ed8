//! Turns one part's plan into the records of its blocks and jobs. Their places count from the part's own start.

mod blocks;
mod exchange;
mod levels;
mod pixels;
mod placement;

pub use blocks::{Area, Key, Route};
pub use levels::{gain, origin};
pub use placement::{Placement, explain_damage};

use crate::launcher::Wiring;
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
    pub wiring: Wiring,
}

#[derive(Clone, Copy)]
pub struct JobEntry {
    pub stage: Stage,
    /// In [`Work::words`].
    pub at: u32,
    pub width: u32,
    pub height: u32,
}

/// Where the bands come from.
enum Bands {
    /// With the starts of the blocks that are packed, by block; empty if none is.
    Blocks(Placement, Vec<u32>),
    /// Values among the chunk's bytes: the first word of all, and from there that of each band.
    Imported(usize, Vec<usize>),
}

struct Builder<'b> {
    plan: &'b Plan<'b>,
    bands: Bands,
    /// The layout that components are stored in, and for each component its channel.
    direct: &'b Layout,
    channels: Vec<Option<&'b Channel>>,
    /// Where that layout lies. With the usual wiring, its first byte is `output`.
    wiring: Wiring,
    output: usize,
    work: Work,
}

/// What a part does with its plan.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Steps {
    Both,
    /// From blocks to coefficients, as `undula_format::coefficients` lays them out.
    First,
    /// From those to pixels. They take the place of the file.
    Second,
}

impl Work {
    /// The result starts at byte `output` of the chunk's pixels. That may wrap around, for a strip that starts later.
    pub fn new(plan: &Plan, layout: &Layout, steps: Steps, placement: Placement, output: usize) -> Result<Self> {
        let direct = layout.direct();
        // Kernels count a job's bytes in signed words. Only rows that cannot be cut into strips come to more.
        if steps != Steps::First && [layout, direct].iter().any(|one| one.samples() >= (1 << 31) / one.sample.size()) {
            return Err(no_room());
        }
        let mut channels = vec![None; direct.windows.len()];
        for channel in &direct.channels {
            if let Origin::Component(component) = channel.origin {
                channels[component] = Some(channel);
            }
        }
        let bands = match placement.file.filter(|_| steps == Steps::Second) {
            Some(start) => Bands::Imported(start / 4, plan.band_starts()),
            None => Bands::Blocks(placement, placement.packed_starts(plan)),
        };
        let (wiring, levels) =
            (layout.rendering.as_ref().map_or(Wiring::Usual, |_| Wiring::IntoScratch), plan.resolutions.len());
        let (jobs, words) = (Vec::with_capacity(levels), Vec::with_capacity(36 * levels));
        let work = Self { blocks: Vec::with_capacity(plan.blocks.len()), jobs, words, ..Self::default() };
        let mut builder = Builder { plan, bands, direct, channels, wiring, output, work };
        if steps == Steps::First {
            builder.add_exports()
        } else {
            builder.add_picture(layout)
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

#[cfg(test)]
mod tests {
    use super::*;
    use undula_format::{Header, Input, Request};

    #[test]
    fn a_part_whose_bytes_overflow_a_word_is_refused() {
        let header = Header::read(Input::Memory(include_bytes!("../../../../tests/fixtures/grey.j2k"))).unwrap();
        let mut layout = header.layout(&Request::default()).unwrap();
        for (width, fits) in [(8 << 20, true), (9 << 20, false)] {
            (layout.channels[0].width, layout.channels[0].height) = (width, 255);
            let work = Work::new(&Plan::default(), &layout, Steps::Both, Placement { file: None, packed: 0 }, 0);
            assert_eq!(work.is_ok(), fits);
        }
    }
}
