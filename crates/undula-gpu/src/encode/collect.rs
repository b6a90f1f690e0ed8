//! Turns what was downloaded into the results of jobs.

use super::part::{Goal, Order, Selection, selected};
use super::recode;
use crate::{Gpu, lock};
use std::collections::HashMap;
use std::sync::Mutex;
use undula_format::Result;
use undula_format::encode::{Coded, CodedBlock, Finish, Pass};
use undula_format::plan::Coder;
use undula_kernels::encode::records::Placed;

const PASS_BYTES: usize = 12;

/// What the device made of a part.
#[derive(Clone, Copy)]
pub struct Harvest<'h> {
    pub status: u32,
    /// Where its bytes were among those that its chunk uploaded.
    pub uploaded_at: usize,
    /// A [`Placed`] for each of its blocks that has passes, or the results of its survey.
    pub words: &'h [u32],
    /// All that its chunk downloaded.
    pub bytes: &'h [u8],
}

impl Harvest<'_> {
    pub fn check(&self, gpu: &Gpu, order: &Order, selection: Selection) -> Result<()> {
        match (self.status, order.samples) {
            (0, _) => Ok(()),
            _ if let Some(job) = order.jpeg => Err(job.source().explain()),
            (_, Some((raster, pixels))) => Err(gpu.find_stray_sample(order.plan, raster, pixels)),
            (status, None) => Err(recode::explain(order.plan, selection, self.uploaded_at, status)),
        }
    }

    /// Sets the selected `blocks` that have passes. They lie in buffer 0, which is `bytes`.
    fn unpack(&self, order: &Order, selection: Selection, blocks: &mut [CodedBlock], passes: &mut Vec<Pass>) {
        let coded = selected(order.plan, selection).filter(|(_, block)| block.passes > 0);
        for ((index, block), &Placed { start, mut length, summary }) in coded.zip(bytemuck::cast_slice(self.words)) {
            if summary == 0 {
                continue;
            }
            let (plane, count, refinement) = (summary as u8, (summary >> 8) as u8, (summary >> 16) as u16);
            let first_pass = passes.len() as u32;
            if order.goal == (Goal::Blocks { measure: true }) && block.coder == Coder::Classic {
                length -= u32::from(count) * PASS_BYTES as u32;
                let records = self.bytes[(start + length) as usize..].as_chunks::<PASS_BYTES>().0;
                passes.extend(records[..count.into()].iter().map(|record| {
                    let [gain, ceiling, rest]: [u32; 3] = bytemuck::pod_read_unaligned(record);
                    let (bytes, count, last_byte) = (rest as u16, (rest >> 16) as u8, (rest >> 24) as u8);
                    Pass { gain: gain as i32, ceiling, bytes, count, last_byte }
                }));
            }
            blocks[index] = CodedBlock { buffer: 0, start, length, first_pass, refinement, passes: count, plane };
        }
    }
}

/// The parts so far of a job that has several. Their bytes are copied, so that downloads stay bounded.
#[derive(Default)]
struct Gathered {
    blocks: Vec<CodedBlock>,
    passes: Vec<Pass>,
    buffers: Vec<Vec<u8>>,
}

impl Gathered {
    fn add(&mut self, order: &Order, selection: &[u32], harvest: Harvest) {
        self.blocks.resize(order.plan.blocks.len(), CodedBlock::default());
        harvest.unpack(order, Some(selection), &mut self.blocks, &mut self.passes);
        let mut bytes = Vec::with_capacity(selection.iter().map(|&at| self.blocks[at as usize].length as usize).sum());
        for &index in selection {
            let block = &mut self.blocks[index as usize];
            let from = &harvest.bytes[block.start as usize..][..block.length as usize];
            (block.buffer, block.start) = (self.buffers.len() as u32, bytes.len() as u32);
            bytes.extend_from_slice(from);
        }
        self.buffers.push(bytes);
    }
}

pub struct Collector<'c> {
    gpu: &'c Gpu,
    orders: &'c [Order<'c>],
    finish: Finish<'c>,
    /// By job, with how many of its blocks have come.
    unfinished: Mutex<HashMap<usize, (usize, Result<Gathered>)>>,
}

impl<'c> Collector<'c> {
    pub fn new(gpu: &'c Gpu, orders: &'c [Order<'c>], finish: Finish<'c>) -> Self {
        Self { gpu, orders, finish, unfinished: Mutex::default() }
    }

    pub fn take(&self, job: usize, selection: Selection, harvest: Result<Harvest>) {
        let order = &self.orders[job];
        let harvest = harvest.and_then(|harvest| harvest.check(self.gpu, order, selection).map(|()| harvest));
        match (selection, harvest) {
            (Some(selection), harvest) => self.take_some(job, selection, harvest),
            (None, Err(error)) => (self.finish)(job, Err(error)),
            (None, Ok(harvest)) => {
                let (mut blocks, mut passes) = (vec![CodedBlock::default(); order.plan.blocks.len()], Vec::new());
                harvest.unpack(order, None, &mut blocks, &mut passes);
                (self.finish)(job, Ok(Coded { blocks: &blocks, passes: &passes, buffers: &[harvest.bytes] }));
            }
        }
    }

    fn take_some(&self, job: usize, selection: &[u32], harvest: Result<Harvest>) {
        let (order, mut unfinished) = (&self.orders[job], lock(&self.unfinished));
        let (count, result) = unfinished.entry(job).or_insert_with(|| (0, Ok(Gathered::default())));
        match (result.as_mut(), harvest) {
            (Ok(gathered), Ok(harvest)) => gathered.add(order, selection, harvest),
            (Ok(_), Err(error)) => *result = Err(error),
            (Err(_), _) => {}
        }
        *count += selection.len();
        let whole = (*count == order.plan.blocks.len()).then(|| unfinished.remove(&job)).flatten();
        drop(unfinished);
        match whole {
            Some((_, Ok(Gathered { blocks, passes, buffers }))) => {
                let buffers: Vec<_> = buffers.iter().map(Vec::as_slice).collect();
                (self.finish)(job, Ok(Coded { blocks: &blocks, passes: &passes, buffers: &buffers }));
            }
            Some((_, Err(error))) => (self.finish)(job, Err(error)),
            None => {}
        }
    }
}
