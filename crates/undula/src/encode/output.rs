//! Copies coded blocks into their files, from any thread.

use crate::Threads;
use rayon::prelude::*;
use std::sync::{Mutex, PoisonError};
use undula_format::encode::{Assembly, Blueprint, Coded};
use undula_format::{Error, ErrorKind, Result};

/// A thread copies at least this much, which takes as long as waking it.
const LEAST_SHARE: usize = 256 << 10;

/// The files of a batch.
pub struct Files<'a> {
    files: Vec<Mutex<&'a mut Vec<u8>>>,
    /// How many threads each file has to itself.
    threads: usize,
}

impl<'a> Files<'a> {
    pub fn new(files: &'a mut [&mut Vec<u8>], threads: Threads) -> Self {
        let threads = threads.0.div_ceil(files.len().max(1));
        Self { files: files.iter_mut().map(|file| Mutex::new(&mut **file)).collect(), threads }
    }

    pub fn write(&self, index: usize, blueprint: &Blueprint, coded: Coded) -> Result<()> {
        self.copy(index, &blueprint.assemble(coded.blocks, &coded.measures())?, coded)
    }

    pub fn copy(&self, index: usize, assembly: &Assembly, coded: Coded) -> Result<()> {
        let _span = tracing::info_span!("copy").entered();
        let (mut file, size) =
            (self.files[index].lock().unwrap_or_else(PoisonError::into_inner), assembly.size() as usize);
        let shares = self.threads.min(size / LEAST_SHARE);
        // Memory that is filled already can be shared out as it is.
        if shares < 2 || file.capacity() < size {
            file.clear();
        }
        let more = size.saturating_sub(file.len());
        let too_large = |_| Error::new(ErrorKind::TooLarge, "too large: the file does not fit in memory");
        file.try_reserve_exact(more).map_err(too_large)?;
        if shares < 2 {
            assembly.slices(coded.buffers).for_each(|slice| file.extend_from_slice(slice));
            return Ok(());
        }
        if file.is_empty() {
            // Fresh zeros come from the system, and each thread takes the faults of its own pages.
            **file = vec![0; size];
        }
        file.resize(size, 0);
        let share = size.div_ceil(shares);
        file.par_chunks_mut(share).enumerate().for_each(|(index, mut rest)| {
            let mut before = index * share;
            for slice in assembly.slices(coded.buffers) {
                let own = &slice[before.min(slice.len())..];
                let Some(to) = rest.split_off_mut(..own.len().min(rest.len())) else { break };
                to.copy_from_slice(&own[..to.len()]);
                before = before.saturating_sub(slice.len());
            }
        });
        Ok(())
    }
}
