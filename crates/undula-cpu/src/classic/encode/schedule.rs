//! Deals blocks out to the lanes, the longest first, so that the last ones end together.

use super::Output;
use super::bytes::Writers;
use super::intervals::{Intervals, Step};
use super::job::{CHUNK, GROUP, IDLE, Job};
use super::serial::{Coder, Codeword};
use crate::classic::ops::{LANES, MqLanes};
use fearless_simd::{prelude::*, *};
use undula_simd::{set_bits, vectorized};

/// How many blocks wait for a lane. That is enough to sort all those of a small image.
const MOST_WAITING: usize = 80;

pub struct Schedule {
    /// From the shortest.
    waiting: Vec<Job>,
    spare: Vec<Job>,
    lanes: Box<Lanes>,
    /// A [`Codeword`] for each lane. Few of its pages are ever touched.
    codewords: Vec<u8>,
}

#[derive(Default)]
struct Lanes {
    jobs: [Job; LANES],
    /// A bit for each lane that has a job.
    busy: u32,
    intervals: Intervals,
    /// The groups of a chunk go from one to the other and back, so between chunks the first is in force.
    writers: [Writers; 2],
}

impl Default for Schedule {
    fn default() -> Self {
        let codewords = vec![0; size_of::<[Codeword; LANES]>()];
        Self { waiting: Vec::new(), spare: Vec::new(), lanes: Box::default(), codewords }
    }
}

impl Schedule {
    pub fn spare_job(&mut self) -> Job {
        self.spare.pop().unwrap_or_default()
    }

    pub fn push<S: MqLanes>(&mut self, s: S, job: Job, output: &mut Output) {
        self.waiting.insert(self.waiting.partition_point(|other| other.left() < job.left()), job);
        if S::ENCODER_BREAK_EVEN > LANES {
            return self.flush(s, output);
        }
        if self.waiting.len() > MOST_WAITING {
            self.seat(MOST_WAITING);
            if self.lanes.busy == u32::MAX {
                self.run(s, output);
            }
        }
    }

    pub fn flush<S: MqLanes>(&mut self, s: S, output: &mut Output) {
        loop {
            self.seat(0);
            if (self.lanes.busy.count_ones() as usize) < S::ENCODER_BREAK_EVEN {
                break;
            }
            self.run(s, output);
        }
        self.finish(s, self.lanes.busy, output);
    }

    /// Fills vacant lanes while more than `keep` blocks wait.
    fn seat(&mut self, keep: usize) {
        let lanes = &mut *self.lanes;
        let count = self.waiting.len().saturating_sub(keep).min(lanes.busy.count_zeros() as usize);
        for (lane, job) in set_bits((!lanes.busy).into()).zip(self.waiting.drain(self.waiting.len() - count..)) {
            lanes.jobs[lane] = job;
            lanes.busy |= 1 << lane;
            lanes.intervals.start(lane);
            lanes.writers[0].set(lane, Coder::FIRST.writer);
        }
    }

    /// Until a lane is vacant.
    fn run<S: MqLanes>(&mut self, s: S, output: &mut Output) {
        let (lanes, codewords) = (&mut *self.lanes, codewords(&mut self.codewords));
        let ended = vectorized!(s, lanes.run(s, codewords));
        self.finish(s, ended, output);
    }

    /// Ends the jobs of some lanes on the serial route.
    fn finish<S: MqLanes>(&mut self, s: S, chosen: u32, output: &mut Output) {
        let (lanes, codewords) = (&mut *self.lanes, codewords(&mut self.codewords));
        lanes.busy &= !chosen;
        for lane in set_bits(chosen.into()) {
            let mut job = std::mem::take(&mut lanes.jobs[lane]);
            let mut coder = Coder { writer: lanes.writers[0].get(lane), ..Coder::FIRST };
            lanes.intervals.stop(lane, &mut coder);
            vectorized!(s, coder.finish(&mut job, &mut codewords[lane], output));
            self.spare.push(job);
        }
    }
}

fn codewords(bytes: &mut [u8]) -> &mut [Codeword; LANES] {
    bytes.as_chunks_mut().0.try_into().expect("one for each lane")
}

impl Lanes {
    /// Returns the lanes that have come to their ends.
    #[inline(always)]
    fn run<S: MqLanes>(&mut self, s: S, codewords: &mut [Codeword; LANES]) -> u32 {
        let zeros = [u16x16::splat(s, 0); 2];
        let (mut steps, mut ended) = ([Step { addend: zeros, scale: zeros }; GROUP], 0);
        while ended == 0 {
            // By group: the lanes in which a pass ends with it.
            let (mut ends, mut chunks) = ([0u32; CHUNK / GROUP], [&[IDLE; CHUNK]; LANES]);
            for lane in set_bits(self.busy.into()) {
                let job = &self.jobs[lane % LANES];
                chunks[lane % LANES] = job.symbols().first_chunk().expect("there is padding");
                job.ends().take_while(|&end| end <= CHUNK).for_each(|end| ends[end / GROUP - 1] |= 1 << lane);
            }
            self.intervals.open_chunks(s, std::hint::black_box(&chunks));
            let chunks = chunks.map(|chunk| chunk.as_ptr());
            for group in 0..CHUNK / GROUP {
                // A few at a time, or they would wait for each other.
                for chunk in chunks.as_chunks::<{ LANES * GROUP / CHUNK }>().0[group] {
                    s.prefetch(chunk.wrapping_add(CHUNK + 63));
                    s.prefetch(chunk.wrapping_add(CHUNK + 127));
                }
                let [even, odd] = &mut self.writers;
                let (before, after) = if group % 2 == 0 { (even, odd) } else { (odd, even) };
                vectorized!(s, self.intervals.run(s, group, &mut steps));
                vectorized!(s, after.run(s, before, &steps, codewords));
                for lane in set_bits(ends[group].into()) {
                    self.jobs[lane].record(GROUP * (group + 1), self.intervals.interval(lane), after.get(lane));
                }
            }
            for lane in set_bits(self.busy.into()) {
                let job = &mut self.jobs[lane % LANES];
                job.done += CHUNK;
                ended |= u32::from(job.left() == 0) << lane;
            }
        }
        ended
    }
}
