//! Copies coded blocks into their files, from any thread.

use crate::Threads;
use std::mem::MaybeUninit;
use std::sync::{Mutex, PoisonError};
use undula_cpu::team;
use undula_format::encode::{Assembly, Blueprint, Coded};
use undula_format::{Error, ErrorKind, Result};

/// What a thread copies at a time.
const SHARE: usize = 128 << 10;

/// A finished file, whose pieces still lie where they were coded.
pub struct Pieces<'a> {
    /// None reaches from one share into the next.
    parts: Vec<&'a [u8]>,
    /// The first part of each share, and then their number.
    firsts: Vec<usize>,
    size: usize,
    threads: usize,
}

impl<'a> Pieces<'a> {
    pub(super) fn new(slices: impl Iterator<Item = &'a [u8]>, threads: usize) -> Self {
        let (mut parts, mut firsts, mut size) = (Vec::with_capacity(slices.size_hint().0 * 9 / 8), Vec::new(), 0);
        for mut slice in slices {
            while !slice.is_empty() {
                firsts.extend((size % SHARE == 0).then_some(parts.len()));
                let part = slice.split_off(..slice.len().min(SHARE - size % SHARE)).unwrap_or_default();
                size += part.len();
                parts.push(part);
            }
        }
        firsts.push(parts.len());
        Self { parts, firsts, size, threads: threads.min(size / (2 * SHARE)) }
    }

    /// In bytes.
    pub fn size(&self) -> usize {
        self.size
    }

    /// Writes every byte of `out`.
    ///
    /// # Panics
    /// If it has another size.
    pub fn copy_to(&self, out: &mut [MaybeUninit<u8>]) {
        self.copy_with(out, |to, from| _ = to.write_copy_of_slice(from));
    }

    fn copy_with<T: Send>(&self, out: &mut [T], copy: fn(&mut [T], &[u8])) {
        assert_eq!(out.len(), self.size, "the buffer must have the size of the file");
        team::for_each(self.threads, out.chunks_mut(SHARE).zip(self.firsts.windows(2)), |(mut rest, own)| {
            for part in &self.parts[own[0]..own[1]] {
                copy(rest.split_off_mut(..part.len()).expect("the parts make up the share"), part);
            }
        });
    }
}

/// Takes a file in place of its vector.
pub type Taker<'a> = &'a (dyn Fn(&Pieces) + Sync);

/// The files of a batch.
pub struct Files<'a> {
    files: Vec<Mutex<&'a mut Vec<u8>>>,
    /// How many threads each file has to itself.
    threads: usize,
    taker: Option<Taker<'a>>,
}

impl<'a> Files<'a> {
    pub fn new(files: &'a mut [&mut Vec<u8>], threads: Threads) -> Self {
        let threads = threads.0.div_ceil(files.len().max(1));
        Self { files: files.iter_mut().map(|file| Mutex::new(&mut **file)).collect(), threads, taker: None }
    }

    pub fn with_taker(self, taker: Option<Taker<'a>>) -> Self {
        Self { taker, ..self }
    }

    pub fn write(&self, index: usize, blueprint: &Blueprint, coded: Coded) -> Result<()> {
        self.copy(index, &blueprint.assemble(coded.blocks, &coded.measures())?, coded)
    }

    pub fn copy(&self, index: usize, assembly: &Assembly, coded: Coded) -> Result<()> {
        let _span = tracing::info_span!("copy").entered();
        let pieces = || Pieces::new(assembly.slices(coded.buffers), self.threads);
        if let Some(take) = self.taker {
            take(&pieces());
            return Ok(());
        }
        let (mut file, size) =
            (self.files[index].lock().unwrap_or_else(PoisonError::into_inner), assembly.size() as usize);
        let is_shared = self.threads > 1 && size >= 4 * SHARE;
        // Memory that is filled already can be shared out as it is.
        if !is_shared || file.capacity() < size {
            file.clear();
        }
        let more = size.saturating_sub(file.len());
        let too_large = |_| Error::new(ErrorKind::TooLarge, "too large: the file does not fit in memory");
        file.try_reserve_exact(more).map_err(too_large)?;
        if !is_shared {
            assembly.slices(coded.buffers).for_each(|slice| file.extend_from_slice(slice));
            return Ok(());
        }
        if file.is_empty() {
            // Fresh zeros come from the system, and each thread takes the faults of its own pages.
            **file = vec![0; size];
        }
        file.resize(size, 0);
        pieces().copy_with(&mut file, <[u8]>::copy_from_slice);
        Ok(())
    }
}
