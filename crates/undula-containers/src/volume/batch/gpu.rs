//! The same batch, with its results on a GPU.

use super::{Outcome, Wanted, fill, open};
use crate::volume::{Selection, Slice, Stack};
use std::sync::Mutex;
use undula::{Decoder, GpuBuffer, Result, Samples, Warning, and_then_batch};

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
        let decode = |ready: Vec<_>| if ready.is_empty() { Vec::new() } else { decoder.decode_batch_into_gpu(ready) };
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
        let (all, outs) = (jobs.iter().map(|job| job.0), samples.iter_mut().map(Samples::bytes_mut));
        let results = fill(decoder, &all.collect::<Vec<_>>(), outs.collect(), take);
        let upload = |((warnings, samples), job): ((Outcome, Samples), &Job)| match (warnings?, &job.2) {
            (warnings, Some(out)) => out.upload(samples.bytes()).map(|()| (out.clone(), warnings)),
            (warnings, None) => Ok((decoder.gpu()?.upload(samples.bytes())?, warnings)),
        };
        results.into_iter().zip(samples).zip(&jobs).map(upload).collect()
    })
}
