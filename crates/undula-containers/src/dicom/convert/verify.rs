//! Reads outputs as any other file is read, and compares them with their sources.

use super::coding::digest;
use super::job::Job;
use super::{batches, elements};
use crate::dicom::frame::difference;
use crate::dicom::{Cells, DataSet, DicomFile, decode_frames, within};
use std::io::{Read, Seek};
use undula::{Decoder, Error, Result, Seekable, and_then_batch};

/// Each comes with the elements that were meant to be written.
pub fn verify<W: Read + Seek + Send>(decoder: &Decoder, written: &mut [(Job, DataSet, W)]) -> Vec<Result<()>> {
    let _span = tracing::info_span!("verify").entered();
    let outputs = written.iter_mut().map(|(job, data, out)| {
        let reader = out.rewind().and_then(|()| Seekable::new(out))?;
        Ok((&*job, &*data, reader))
    });
    let results = and_then_batch(outputs, |outputs| {
        let opened = decoder.map(&outputs, |(job, data, reader)| {
            let file = DicomFile::open(reader)?;
            let has_elements =
                file.data.agrees(data, &[]) && elements::descends(&file.data, &job.file.data, job.losses[1].is_some());
            Error::require(has_elements && file.syntax == job.syntax.uid(), "its elements differ")
                .map(|()| (*job, file))
        });
        and_then_batch(opened, |opened| compare_frames(decoder, &opened))
    });
    let name = |error| within("the output failed its verification, and was not kept", error);
    results.into_iter().map(|result| result.map_err(name)).collect()
}

fn compare_frames(decoder: &Decoder, outputs: &[(&Job, DicomFile)]) -> Vec<Result<()>> {
    let mut results = vec![Ok(()); outputs.len()];
    for mut batch in batches(outputs.iter().map(|output| output.0.attributes).collect()) {
        batch.retain(|&(index, _)| results[index].is_ok());
        let wanted = |&(index, frame): &(usize, u32)| outputs[index].0.digests[frame as usize];
        let new = decode(decoder, batch.iter().map(|&(index, frame)| (&outputs[index].1, frame)), false);
        // Only for frames with loss is the source decoded again.
        let lossy = batch.iter().filter(|frame| wanted(frame).is_none());
        let old = decode(decoder, lossy.map(|&(index, frame)| (outputs[index].0.file, frame)), outputs[0].0.keeps_ybr);
        let mut old = old.into_iter();
        let pairs =
            batch.iter().zip(new).map(|(frame, new)| (wanted(frame), new, wanted(frame).is_none().then(|| old.next())));
        let verdicts = decoder.map(&pairs.collect::<Vec<_>>(), |(wanted, new, old)| {
            let new = new.as_ref().map_err(Clone::clone)?;
            let Some(Some(old)) = old else {
                return Error::require(*wanted == Some(digest(new)), "its samples differ");
            };
            let old = old.as_ref().map_err(Clone::clone)?;
            let [error, variance] = difference(&old.samples, &new.samples);
            // The margin is for frames that are flat already.
            let margin = (f64::from(old.depth.bits).exp2() / 16.0).powi(2);
            Error::require(
                old.colour == new.colour && error <= variance + margin,
                "a flat picture would be nearer to its source",
            )
        });
        for ((index, frame), verdict) in batch.into_iter().zip(verdicts) {
            if results[index].is_ok() {
                results[index] = verdict.map_err(|error| outputs[index].0.blame(frame, error));
            }
        }
    }
    results
}

fn decode<'a>(
    decoder: &Decoder,
    frames: impl Iterator<Item = (&'a DicomFile<'a>, u32)>,
    keeps_ybr: bool,
) -> Vec<Result<Cells>> {
    let read = decoder.map(&frames.collect::<Vec<_>>(), |&(file, index)| file.frame(index));
    and_then_batch(read, |frames| decode_frames(decoder, &frames.iter().collect::<Vec<_>>(), keeps_ybr))
}
