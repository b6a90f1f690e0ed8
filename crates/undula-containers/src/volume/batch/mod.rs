//! Decodes the wanted slices of any number of stacks as one batch. Each stack fails alone.

#[cfg(feature = "gpu")]
mod gpu;

#[cfg(feature = "gpu")]
pub use gpu::decode_on_gpu;

use super::{MOST_WARNINGS, Selection, Slice, Stack, VolumeHeader};
use crate::errors::{damaged, within};
use std::ops::Range;
use std::sync::{Mutex, PoisonError};
use undula::format::stop;
use undula::{Decoder, Error, Item, Result, Warning, and_then_batch};

type Outcome = Result<Vec<Warning>>;

/// What is asked of one stack.
pub struct Wanted<'a> {
    stack: &'a Stack<'a>,
    selection: &'a Selection,
    /// Of the result.
    part: VolumeHeader,
    range: Range<u32>,
}

/// One slice of it.
type Place<'a> = (&'a Wanted<'a>, u32);

impl<'a> Wanted<'a> {
    pub fn new(stack: &'a Stack, selection: &'a Selection) -> Result<Self> {
        Ok(Self {
            stack,
            selection,
            part: stack.header.select(selection)?,
            range: selection.range(stack.header.shape)?,
        })
    }

    fn places(&self) -> impl Iterator<Item = Place<'_>> {
        self.range.clone().map(move |index| (self, index))
    }

    fn read(&self, index: u32) -> Result<Slice<'a>> {
        stop::check().and_then(|()| self.stack.slices.slice(index))
    }

    fn crop(&self, samples: &[u8], out: &mut [u8]) -> Result<()> {
        let header = &self.stack.header;
        Error::require(self.selection.reduce == 0, "only JPEG 2000 can be reduced: transcode the volume first")?;
        if samples.len() != header.slice_bytes() {
            return Err(damaged("its size is not that of the volume's slices"));
        }
        let ([columns, rows], shape) = (self.selection.window(header.shape)?, header.shape);
        let voxel = shape.channels as usize * header.sample.size();
        let (start, length) = (columns.start as usize * voxel, columns.len() * voxel);
        let lines = samples.chunks(shape.width as usize * voxel).skip(rows.start as usize);
        out.chunks_mut(length).zip(lines).for_each(|(out, line)| out.copy_from_slice(&line[start..][..length]));
        Ok(())
    }

    /// Takes a result for each of its slices. Gives the first error, or each kind of warning once.
    fn merge(&self, results: &mut impl Iterator<Item = Outcome>) -> Outcome {
        let (mut warnings, mut failure) = (self.stack.warnings.clone(), None);
        for (index, result) in self.range.clone().zip(results) {
            for warning in result.map_err(|error| _ = failure.get_or_insert((index, error))).unwrap_or_default() {
                if warnings.len() < MOST_WARNINGS && warnings.iter().all(|known| known.message != warning.message) {
                    warnings.push(warning);
                }
            }
        }
        let Some((index, error)) = failure else { return Ok(warnings) };
        Err(within(self.stack.slices.name(index), error))
    }

    /// Its slices, if each is JPEG 2000 that decodes straight to the volume's samples.
    #[cfg(feature = "volume")]
    pub fn codestreams(&self, decoder: &Decoder) -> Option<Vec<Slice<'a>>> {
        let read = |&(_, index): &Place| self.read(index).ok().filter(|slice| matches!(slice, Slice::Jpeg2000(_)));
        read(&(self, self.range.start))?;
        let slices = decoder.map(&self.places().collect::<Vec<_>>(), read).into_iter().collect::<Option<Vec<_>>>()?;
        let is_bare = |item: &Result<Item>| item.as_ref().is_ok_and(|item| item.header().boxes.is_none());
        let are_bare = open(decoder, slices.iter().map(|slice| (self, slice))).iter().all(is_bare);
        are_bare.then_some(slices)
    }
}

/// The slices are JPEG 2000.
fn open<'s>(
    decoder: &Decoder,
    slices: impl Iterator<Item = (&'s Wanted<'s>, &'s Slice<'s>)> + Clone,
) -> Vec<Result<Item<'s>>> {
    let files = slices.clone().map(|(wanted, slice)| (slice.file().unwrap_or_default(), wanted.selection.request()));
    let check = |(item, (wanted, slice)): (Result<Item<'s>>, (&Wanted, &Slice))| {
        let (item, VolumeHeader { shape, sample, .. }) = (item?, &wanted.part);
        let has_type = item.layout().sample == *sample && item.layout().channels.len() == shape.channels as usize;
        match item.layout().size() == Some((shape.width, shape.height))
            && (has_type || matches!(slice, Slice::Corrected(..)))
        {
            true => Ok(item),
            false => Err(damaged("its size or type is not that of the volume's slices")),
        }
    };
    decoder.open_batch(files).into_iter().zip(slices).map(check).collect()
}

/// Each buffer has the size that [`VolumeHeader::select`] gives.
pub fn decode_into(decoder: &Decoder, jobs: Vec<(&Stack, &Selection, &mut [u8])>) -> Vec<Outcome> {
    let checked = jobs.into_iter().map(|(stack, selection, out)| {
        let wanted = Wanted::new(stack, selection)?;
        wanted.part.check_size(out.len()).map(|()| (wanted, out))
    });
    and_then_batch(checked, |jobs| {
        let (all, outs): (Vec<_>, Vec<_>) = jobs.into_iter().unzip();
        fill(decoder, &all.iter().collect::<Vec<_>>(), outs, |_, (wanted, index)| wanted.read(index))
    })
}

/// `read` takes the number of a slice in the batch, and its place.
fn fill<'a>(
    decoder: &Decoder,
    all: &[&'a Wanted<'a>],
    outs: Vec<&mut [u8]>,
    read: impl Fn(usize, Place<'a>) -> Result<Slice<'a>> + Sync + Send,
) -> Vec<Outcome> {
    let outs = all.iter().zip(outs).flat_map(|(wanted, out)| out.chunks_mut(wanted.part.slice_bytes()).map(Mutex::new));
    let mut jobs: Vec<_> = all.iter().flat_map(|wanted| wanted.places()).zip(outs).enumerate().collect();
    // Slices that the host makes are cropped at once, so that only a few are held whole.
    let left = tracing::info_span!("read").in_scope(|| {
        decoder.map(&jobs, |(number, (place, out))| match read(*number, *place)? {
            Slice::Samples(samples) => {
                place.0.crop(&samples, &mut out.lock().unwrap_or_else(PoisonError::into_inner)).map(|()| None)
            }
            slice => Ok(Some(slice)),
        })
    });
    let mut results: Vec<Outcome> =
        left.iter().map(|slice| slice.as_ref().map(|_| Vec::new()).map_err(Clone::clone)).collect();
    let coded = jobs.iter_mut().zip(&left).filter_map(|((number, (place, out)), slice)| {
        Some((*number, place.0, slice.as_ref().ok()?.as_ref()?, out.get_mut().unwrap_or_else(PoisonError::into_inner)))
    });
    let (coded, mut direct, mut corrected): (Vec<_>, _, _) = (coded.collect(), Vec::new(), Vec::new());
    let items = open(decoder, coded.iter().map(|job| (job.1, job.2)));
    for ((number, _, slice, out), item) in coded.into_iter().zip(&items) {
        match (item, slice) {
            (Err(error), _) => results[number] = Err(error.clone()),
            (Ok(item), Slice::Corrected(_, correct)) => corrected.push(((number, correct, out), item)),
            (Ok(item), _) => direct.push((number, (item, &mut **out))),
        }
    }
    if !direct.is_empty() {
        let (numbers, jobs): (Vec<_>, Vec<_>) = direct.into_iter().unzip();
        numbers.into_iter().zip(decoder.decode_batch_into(jobs)).for_each(|(number, result)| results[number] = result);
    }
    if !corrected.is_empty() {
        let (jobs, items): (Vec<_>, Vec<_>) = corrected.into_iter().unzip();
        for ((number, correct, out), image) in jobs.into_iter().zip(decoder.decode_items(items)) {
            results[number] = stop::check().and(image).and_then(|image| {
                let warnings = image.warnings.clone();
                correct(image, out).map(|()| warnings)
            });
        }
    }
    let mut results = results.into_iter();
    all.iter().map(|wanted| wanted.merge(&mut results)).collect()
}
