//! Merges the work of a chunk's parts into one buffer of records and one list of launches. How many launches there
//! are depends on the kinds of work and on the wavelet levels, never on the number of images, tiles or blocks.

use crate::launcher::{Launch, Wiring};
use crate::slot::no_room;
use crate::work::{JobEntry, Key, Route, Stage, Work};
use crate::{classic, ht};
use std::ops::RangeInclusive;
use undula_format::Result;
use undula_kernels::ht::LANES;
use undula_kernels::records::{Block, COLUMNS, GUARD_WORDS, Job, TEAM_PIXELS, flag};
use undula_kernels::{Kernel, Synthesis, TEAM, Target};

/// About as many threads as a large GPU runs at once.
pub const ENOUGH_THREADS: u64 = 1 << 16;

pub struct Merged {
    pub launches: Vec<Launch>,
    pub scratch_bytes: usize,
    pub coefficient_bytes: usize,
}

/// Adjacent blocks.
#[derive(Clone, Copy)]
pub struct List {
    /// Of the first, among all blocks and among the words of the records.
    pub index: u32,
    pub at: u32,
    pub count: u32,
}

/// Where a part's own places start: among the records, the coefficients, and the planes that a rendering reads.
#[derive(Clone, Copy)]
struct Bases {
    words: u32,
    coefficients: u32,
    planes: u32,
}

pub struct Merger<'m> {
    words: &'m mut Vec<u32>,
    /// The index of each route's first block, and the number of all.
    firsts: [u32; Route::COUNT + 1],
    launches: Vec<Launch>,
    scratch_words: u64,
    coefficient_words: u64,
    /// Of the scratch buffer, by the encoders.
    reserved_words: u64,
}

/// Fills `words` with the records.
pub fn merge(works: &[Work], chunks_at_once: usize, words: &mut Vec<u32>) -> Result<Merged> {
    let _span = tracing::info_span!("merge").entered();
    Merger::new(works, chunks_at_once, words)?.finish()
}

fn bytes(words: u64) -> Result<usize> {
    Some(words).filter(|words| *words < 1 << 29).map(|words| 4 * words as usize).ok_or_else(no_room)
}

/// A counting sort. Returns [`Merger::firsts`].
fn sort_blocks(works: &[Work], bases: &[Bases], sorted: &mut [Block]) -> [u32; Route::COUNT + 1] {
    let bucket = |key: &Key| ((key.route as usize) << 8) + key.rank as usize;
    let mut next = vec![0; (Route::COUNT << 8) + 1];
    for (key, _) in works.iter().flat_map(|work| &work.blocks) {
        if bucket(key) + 1 >= next.len() {
            next.resize((Route::COUNT << 8) + classic::RANKS, 0);
        }
        next[bucket(key) + 1] += 1;
    }
    (1..next.len()).for_each(|bucket| next[bucket] += next[bucket - 1]);
    let firsts = std::array::from_fn(|route| if route < Route::COUNT { next[route << 8] } else { sorted.len() as u32 });
    for ((work, bases), part) in works.iter().zip(bases).zip(0u32..) {
        for (key, block) in &work.blocks {
            let (target, flags) = (block.target + bases.coefficients, block.flags | part << flag::PART_SHIFT);
            let is_classic = matches!(key.route, Route::Classic | Route::BroadClassic);
            let detail = block.detail + if is_classic { bases.words } else { 0 };
            sorted[next[bucket(key)] as usize] = Block { target, flags, detail, ..*block };
            next[bucket(key)] += 1;
        }
    }
    firsts
}

/// The stages in their order, each with its jobs.
fn group_jobs(works: &[Work], bases: &[Bases]) -> Vec<(Stage, Vec<(JobEntry, Bases)>)> {
    let mut stages: Vec<(Stage, Vec<_>)> = Vec::new();
    for (work, &bases) in works.iter().zip(bases) {
        for &job in &work.jobs {
            match stages.iter_mut().find(|(stage, _)| *stage == job.stage) {
                Some((_, jobs)) => jobs.push((job, bases)),
                None => stages.push((job.stage, vec![(job, bases)])),
            }
        }
    }
    stages.sort_by_key(|(stage, _)| *stage);
    stages
}

impl<'m> Merger<'m> {
    /// With the launches of `works`, which more may follow. Their coefficients start at [`GUARD_WORDS`].
    pub fn new(works: &[Work], chunks_at_once: usize, words: &'m mut Vec<u32>) -> Result<Self> {
        let block_words = works.iter().map(|work| work.blocks.len()).sum::<usize>() * Block::WORDS as usize;
        let mut ends = [block_words as u64, GUARD_WORDS.into(), 0];
        let place = |work: &Work| {
            let [words, coefficients, planes] = ends.map(|end| end as u32);
            let sizes = [work.words.len() as u64, work.coefficient_words, work.plane_words];
            ends.iter_mut().zip(sizes).for_each(|(end, size)| *end += size.next_multiple_of(4));
            Bases { words, coefficients, planes }
        };
        let bases: Vec<_> = works.iter().map(place).collect();
        let (scratch_words, coefficient_words) = (ends[2], ends[1] + u64::from(GUARD_WORDS));
        bytes(ends[0].max(coefficient_words))?;

        words.resize(block_words, 0);
        let firsts = sort_blocks(works, &bases, bytemuck::cast_slice_mut(words));
        let mut merger =
            Self { words, firsts, launches: Vec::new(), scratch_words, coefficient_words, reserved_words: 0 };
        works.iter().for_each(|work| _ = merger.append(&work.words));

        let empty = merger.blocks(Route::Empty..=Route::Empty);
        merger.launch(Launch::new(Kernel::Clear, empty.count * LANES, &[empty.at, empty.count]));
        ht::add_launches(&mut merger);
        classic::add_launches(&mut merger, chunks_at_once);
        group_jobs(works, &bases).iter().for_each(|(stage, jobs)| merger.add_stage(*stage, jobs, chunks_at_once));
        Ok(merger)
    }

    pub fn finish(self) -> Result<Merged> {
        let (scratch_bytes, coefficient_bytes) = (bytes(self.scratch_words)?, bytes(self.coefficient_words)?);
        Ok(Merged { launches: self.launches, scratch_bytes, coefficient_bytes })
    }

    pub fn blocks(&self, routes: RangeInclusive<Route>) -> List {
        let (index, end) = (self.firsts[*routes.start() as usize], self.firsts[*routes.end() as usize + 1]);
        List { index, at: index * Block::WORDS, count: end - index }
    }

    pub fn records(&self, list: List) -> &[Block] {
        bytemuck::cast_slice(&self.words[list.at as usize..][..(list.count * Block::WORDS) as usize])
    }

    /// Returns their place among the records, which is a multiple of four words.
    pub fn append(&mut self, words: &[u32]) -> u32 {
        let at = self.words.len().next_multiple_of(4);
        self.words.resize(at, 0);
        self.words.extend_from_slice(words);
        at as u32
    }

    /// Launches run one after another, so they all use the scratch buffer from its start.
    pub fn need_scratch(&mut self, words: u64) {
        self.scratch_words = self.scratch_words.max(words);
    }

    pub fn need_coefficients(&mut self, words: u64) {
        self.coefficient_words = self.coefficient_words.max(words);
    }

    /// Room in the scratch buffer from the block encoders on, at a multiple of four words and with any content. Its
    /// place wraps around only if the chunk then fails for want of room.
    pub fn reserve(&mut self, words: u64) -> u32 {
        let start = self.reserved_words;
        self.reserved_words += words.next_multiple_of(4);
        self.need_scratch(self.reserved_words);
        start as u32
    }

    pub fn launch(&mut self, launch: Launch) {
        self.launches.extend((launch.threads > 0).then_some(launch));
    }

    /// Lists the job of each team, and tells each job where its part's places start.
    fn add_stage(&mut self, Stage { kernel, wiring, .. }: Stage, jobs: &[(JobEntry, Bases)], chunks_at_once: usize) {
        let threads = |job: &JobEntry, pairs: u32| job.width.div_ceil(COLUMNS) * job.height.div_ceil(2 * pairs);
        let pairs = match kernel {
            Kernel::Wavelet(variant) => {
                // Other chunks' kernels help to fill the device.
                let own = jobs.iter().map(|(job, _)| u64::from(threads(job, 1))).sum::<u64>();
                strip_pairs(variant.reversible, own * chunks_at_once.div_ceil(2) as u64)
            }
            _ => 0,
        };
        let list = self.words.len();
        for (job, bases) in jobs {
            let teams = if pairs > 0 {
                threads(job, pairs).div_ceil(TEAM)
            } else {
                (job.width * job.height).div_ceil(TEAM_PIXELS)
            };
            let (at, first_team) = (bases.words + job.at, (self.words.len() - list) as u32);
            let record: &mut Job =
                &mut bytemuck::cast_slice_mut(&mut self.words[at as usize..][..Job::WORDS as usize])[0];
            let (source, target) = match (kernel, wiring) {
                (Kernel::Wavelet(Synthesis { target: Target::Plane, .. }), _) => {
                    (bases.coefficients, bases.coefficients)
                }
                (Kernel::Render, _) => (bases.planes, 0),
                (_, Wiring::Usual | Wiring::Staged) => (bases.coefficients, 0),
                (_, Wiring::IntoScratch) => (bases.coefficients, bases.planes),
                (_, Wiring::Import) => (0, bases.coefficients),
            };
            *record = Job { first_team, source, target, ..*record };
            self.words.resize(self.words.len() + teams as usize, at);
        }
        let teams = (self.words.len() - list) as u32;
        self.launch(Launch { wiring, ..Launch::new(kernel, teams * TEAM, &[list as u32, teams, pairs]) });
    }
}

/// How many pairs of rows a thread takes. Each strip reads a few rows beyond its own, but short ones fill the GPU.
pub fn strip_pairs(reversible: bool, threads_with_one: u64) -> u32 {
    let most = if reversible { 8 } else { 32 };
    (threads_with_one / ENOUGH_THREADS).next_power_of_two().clamp(2, most) as u32
}
