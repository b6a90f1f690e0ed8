//! Decodes the wanted slices of any number of stacks as one batch. Each stack fails alone.

use super::{MOST_WARNINGS, Selection, Slice, Stack, VolumeHeader};
use std::ops::Range;
use std::sync::{Mutex, PoisonError};
use undula::format::stop;
use undula::{Decoder, Error, ErrorKind, Item, Result, Warning, and_then_batch};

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
            return Err(Error::new(ErrorKind::Damaged, "damaged: its size is not that of the volume's slices"));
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
        Err(Error::new(error.kind(), format_args!("{}: {error}", self.stack.slices.name(index))))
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
            false => {
                Err(Error::new(ErrorKind::Damaged, "damaged: its size or type is not that of the volume's slices"))
            }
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

#[cfg(feature = "gpu")]
pub use on_gpu::decode_on_gpu;

#[cfg(feature = "gpu")]
mod on_gpu {
    use super::*;
    use undula::GpuBuffer;

    type Filled = Result<(GpuBuffer, Vec<Warning>)>;
    /// With its slices, and the buffer that is given for it.
    type Job<'a> = (&'a Wanted<'a>, Vec<Result<Slice<'a>>>, Option<GpuBuffer>);

    /// A stack with slices that are not JPEG 2000, or that need correcting, is made on the host and uploaded.
    pub fn decode_on_gpu(decoder: &Decoder, jobs: Vec<(&Stack, &Selection, Option<GpuBuffer>)>) -> Vec<Filled> {
        let checked = jobs.into_iter().map(|(stack, selection, out)| Ok((Wanted::new(stack, selection)?, out)));
        and_then_batch(checked, |jobs| {
            let (all, outs): (Vec<_>, Vec<_>) = jobs.into_iter().unzip();
            let places: Vec<_> = all.iter().flat_map(Wanted::places).collect();
            let read = || decoder.map(&places, |&(wanted, index)| wanted.read(index));
            let (mut slices, mut kinds, mut order) =
                (tracing::info_span!("read").in_scope(read).into_iter(), [Vec::new(), Vec::new()], Vec::new());
            for (wanted, out) in all.iter().zip(outs) {
                let own: Vec<_> = slices.by_ref().take(wanted.range.len()).collect();
                let kind = usize::from(own.iter().all(|slice| matches!(slice, Ok(Slice::Jpeg2000(_)))));
                kinds[kind].push((wanted, own, out));
                order.push(kind);
            }
            let [on_host, direct] = kinds;
            let mut results = [through_host(decoder, on_host), directly(decoder, &direct)].map(Vec::into_iter);
            order.into_iter().filter_map(|kind| results[kind].next()).collect()
        })
    }

    fn directly(decoder: &Decoder, jobs: &[Job]) -> Vec<Filled> {
        let allocated = jobs.iter().map(|job| Ok((job, job.0.part.gpu_buffer(decoder, job.2.clone())?)));
        and_then_batch(allocated, |jobs| {
            let slices = jobs.iter().flat_map(|(job, _)| job.1.iter().flatten().map(|slice| (job.0, slice)));
            let outs = jobs.iter().flat_map(|(job, out)| {
                let size = job.0.part.slice_bytes();
                (0..job.1.len()).map(move |index| out.slice(index * size..(index + 1) * size))
            });
            let items = open(decoder, slices);
            let ready = items.iter().zip(outs).map(|(item, out)| Ok((item.as_ref().map_err(Clone::clone)?, out)));
            let decode =
                |ready: Vec<_>| if ready.is_empty() { Vec::new() } else { decoder.decode_batch_into_gpu(ready) };
            let mut results = and_then_batch(ready, decode).into_iter();
            jobs.iter().map(|(job, out)| Ok((out.clone(), job.0.merge(&mut results)?))).collect()
        })
    }

    fn through_host(decoder: &Decoder, jobs: Vec<Job>) -> Vec<Filled> {
        let allocated = jobs.into_iter().map(|job| {
            job.2.as_ref().map_or(Ok(()), |out| job.0.part.check_size(out.len()))?;
            Ok((job.0.part.blank()?, job))
        });
        and_then_batch(allocated, |jobs| {
            let (mut samples, mut jobs): (Vec<_>, Vec<_>) = jobs.into_iter().unzip();
            let slices: Vec<_> = jobs.iter_mut().flat_map(|job| job.1.drain(..).map(Some).map(Mutex::new)).collect();
            let take =
                |number: usize, _| slices[number].lock().ok().and_then(|mut one| one.take()).expect("it is taken once");
            let (all, outs) = (jobs.iter().map(|job| job.0), samples.iter_mut().map(undula::Samples::bytes_mut));
            let results = fill(decoder, &all.collect::<Vec<_>>(), outs.collect(), take);
            let upload = |((warnings, samples), job): ((Outcome, undula::Samples), &Job)| match (warnings?, &job.2) {
                (warnings, Some(out)) => out.upload(samples.bytes()).map(|()| (out.clone(), warnings)),
                (warnings, None) => Ok((decoder.gpu()?.upload(samples.bytes())?, warnings)),
            };
            results.into_iter().zip(samples).zip(&jobs).map(upload).collect()
        })
    }
}
