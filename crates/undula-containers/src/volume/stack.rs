//! A volume whose slices are stored one by one, and decoded as one batch.

use super::{MOST_WARNINGS, Selection, Volume, VolumeHeader};
use std::borrow::Cow;
#[cfg(any(feature = "gpu", feature = "volume"))]
use std::ops::Range;
use std::sync::{Mutex, PoisonError};
use undula::format::stop;
use undula::{Decoder, Error, ErrorKind, Image, Item, Result, Warning};

/// Writes the samples of a decoded image, as the volume's header describes them, to a buffer of their size.
pub type Correction<'a> = Box<dyn Fn(Image, &mut [u8]) -> Result<()> + Send + Sync + 'a>;

/// A slice as its container holds it.
pub enum Slice<'a> {
    /// A codestream or a JP2 file that decodes to the volume's type and channels.
    Jpeg2000(Cow<'a, [u8]>),
    /// One whose container overrules it on the type, the sign or the colours.
    Corrected(Cow<'a, [u8]>, Correction<'a>),
    /// The whole slice, as in [`Volume::slice`].
    Samples(Cow<'a, [u8]>),
}

/// The container of a [`Stack`].
pub trait Slices: Send + Sync {
    /// It is called for the slices that are wanted, from several threads.
    fn slice(&self, index: u32) -> Result<Slice<'_>>;

    /// What an error calls the slice.
    fn name(&self, index: u32) -> String {
        format!("slice {index}")
    }
}

/// A volume that has not been decoded.
pub struct Stack<'a> {
    pub header: VolumeHeader,
    pub slices: Box<dyn Slices + 'a>,
    /// What is wrong with the container.
    pub warnings: Vec<Warning>,
}

impl Slice<'_> {
    pub(super) fn file(&self) -> Option<&[u8]> {
        match self {
            Self::Jpeg2000(bytes) | Self::Corrected(bytes, _) => Some(bytes),
            Self::Samples(_) => None,
        }
    }
}

impl Stack<'_> {
    pub fn decode(&self, decoder: &Decoder, selection: &Selection) -> Result<Volume> {
        Volume::filled(self.header.select(selection)?, |out| self.decode_into(decoder, selection, out))
    }

    /// `out` has the size that [`VolumeHeader::select`] gives.
    pub fn decode_into(&self, decoder: &Decoder, selection: &Selection, out: &mut [u8]) -> Result<Vec<Warning>> {
        let (part, range) = (self.header.select(selection)?, selection.range(self.header.shape)?);
        part.check_size(out.len())?;
        // Slices that the host makes are cropped at once, so that only a few are held whole.
        let outs: Vec<_> = range.zip(out.chunks_mut(part.slice_bytes()).map(Mutex::new)).collect();
        let slices = self.each(decoder, &outs, |(index, out)| {
            let mut out = out.lock().unwrap_or_else(PoisonError::into_inner);
            (*index, self.slices.slice(*index).and_then(|slice| self.crop(slice, selection, &mut out)))
        })?;
        drop(outs);
        self.fill(decoder, &slices, selection, out)
    }

    /// Leaves the samples on the decoder's GPU, in `out` or in a new buffer. Slices that are not JPEG 2000, or that
    /// need correcting, are uploaded from the host, and so only to a new buffer.
    #[cfg(feature = "gpu")]
    pub fn decode_on_gpu(
        &self,
        decoder: &Decoder,
        selection: &Selection,
        out: Option<undula::GpuBuffer>,
    ) -> Result<(undula::GpuBuffer, Vec<Warning>)> {
        let (part, range) = (self.header.select(selection)?, selection.range(self.header.shape)?);
        let (slices, size) = (self.read(decoder, range.clone())?, part.slice_bytes());
        if !slices.iter().all(|slice| matches!(slice, Slice::Jpeg2000(_))) {
            if out.is_some() {
                return Err(Error::refused("these slices come from the host, and cannot fill a given buffer on a GPU"));
            }
            let volume = Volume::filled(part, |out| {
                let crop =
                    |((index, slice), out)| self.crop(slice, selection, out).map_err(|error| self.blame(index, error));
                let slices = range.zip(slices).zip(out.chunks_mut(size)).map(crop).collect::<Result<Vec<_>>>()?;
                self.fill(decoder, &slices, selection, out)
            })?;
            return Ok((decoder.gpu()?.upload(volume.samples.bytes())?, volume.warnings));
        }
        let items = self.open_direct(decoder, &slices, selection)?.expect("all are JPEG 2000");
        let out = part.gpu_buffer(decoder, out)?;
        let jobs = items.iter().enumerate().map(|(index, item)| (item, out.slice(index * size..(index + 1) * size)));
        let results = decoder.decode_batch_into_gpu(jobs.collect());
        Ok((out, self.merge(range.zip(results))?))
    }

    #[cfg(any(feature = "gpu", feature = "volume"))]
    pub(super) fn read(&self, decoder: &Decoder, range: Range<u32>) -> Result<Vec<Slice<'_>>> {
        self.each(decoder, &range.collect::<Vec<_>>(), |&index| (index, self.slices.slice(index)))
    }

    /// `read` gives the index of a slice, and the slice.
    fn each<'s, T: Sync>(
        &self,
        decoder: &Decoder,
        jobs: &[T],
        read: impl Fn(&T) -> (u32, Result<Slice<'s>>) + Sync + Send,
    ) -> Result<Vec<Slice<'s>>> {
        let _span = tracing::info_span!("read").entered();
        let read = |job| {
            let (index, slice) = stop::check().map(|()| read(job))?;
            slice.map_err(|error| self.blame(index, error))
        };
        decoder.map(jobs, read).into_iter().collect()
    }

    /// `None` unless every slice decodes straight to the volume's samples.
    #[cfg(any(feature = "gpu", feature = "volume"))]
    pub(super) fn open_direct<'s>(
        &self,
        decoder: &Decoder,
        slices: &'s [Slice],
        selection: &Selection,
    ) -> Result<Option<Vec<Item<'s>>>> {
        if !slices.iter().all(|slice| matches!(slice, Slice::Jpeg2000(_))) {
            return Ok(None);
        }
        let (part, range) = (self.header.select(selection)?, selection.range(self.header.shape)?);
        let check = |(index, item): (u32, Result<Item<'s>>)| {
            item.and_then(|item| check_fit(&item, &part, true).map(|()| item)).map_err(|error| self.blame(index, error))
        };
        range.zip(open(decoder, slices, selection)).map(check).collect::<Result<_>>().map(Some)
    }

    /// Decodes the slices that [`Self::crop`] has left.
    fn fill(&self, decoder: &Decoder, slices: &[Slice], selection: &Selection, out: &mut [u8]) -> Result<Vec<Warning>> {
        let (part, range) = (self.header.select(selection)?, selection.range(self.header.shape)?);
        let items = open(decoder, slices, selection);
        let (mut items, mut direct, mut corrected) = (items.iter(), Vec::new(), Vec::new());
        for ((index, slice), out) in range.zip(slices).zip(out.chunks_mut(part.slice_bytes())) {
            let mut item = || items.next().expect("one for each file").as_ref().map_err(Clone::clone);
            let sorted = match slice {
                Slice::Samples(_) => Ok(()),
                Slice::Jpeg2000(_) => {
                    item().and_then(|item| check_fit(item, &part, true).map(|()| direct.push((index, (item, out)))))
                }
                Slice::Corrected(_, correct) => item().and_then(|item| {
                    check_fit(item, &part, false).map(|()| corrected.push((index, item, correct, out)))
                }),
            };
            sorted.map_err(|error| self.blame(index, error))?;
        }
        let (indices, jobs): (Vec<u32>, Vec<_>) = direct.into_iter().unzip();
        let mut results = Vec::new();
        if !jobs.is_empty() {
            results.extend(indices.into_iter().zip(decoder.decode_batch_into(jobs)));
        }
        if !corrected.is_empty() {
            let images = decoder.decode_items(corrected.iter().map(|job| job.1).collect());
            results.extend(corrected.into_iter().zip(images).map(|((index, _, correct, out), image)| {
                let finish = |image: Image| {
                    let warnings = image.warnings.clone();
                    correct(image, out).map(|()| warnings)
                };
                (index, image.and_then(finish))
            }));
        }
        self.merge(results)
    }

    /// The first error, or each kind of warning once.
    fn merge(&self, results: impl IntoIterator<Item = (u32, Result<Vec<Warning>>)>) -> Result<Vec<Warning>> {
        let mut warnings = self.warnings.clone();
        for (index, result) in results {
            for warning in result.map_err(|error| self.blame(index, error))? {
                if warnings.len() < MOST_WARNINGS && warnings.iter().all(|known| known.message != warning.message) {
                    warnings.push(warning);
                }
            }
        }
        Ok(warnings)
    }

    fn blame(&self, index: u32, error: Error) -> Error {
        Error::new(error.kind(), format_args!("{}: {error}", self.slices.name(index)))
    }

    /// Moves the wanted part of [`Slice::Samples`] to `out`. Other slices stay as they are.
    fn crop<'s>(&self, slice: Slice<'s>, selection: &Selection, out: &mut [u8]) -> Result<Slice<'s>> {
        let Slice::Samples(samples) = slice else { return Ok(slice) };
        if selection.reduce > 0 {
            return Err(Error::refused("only JPEG 2000 can be reduced: transcode the volume first"));
        }
        if samples.len() != self.header.slice_bytes() {
            return Err(Error::new(ErrorKind::Damaged, "damaged: its size is not that of the volume's slices"));
        }
        let ([columns, rows], shape) = (selection.window(self.header.shape)?, self.header.shape);
        let voxel = shape.channels as usize * self.header.sample.size();
        let (start, length) = (columns.start as usize * voxel, columns.len() * voxel);
        let lines = samples.chunks(shape.width as usize * voxel).skip(rows.start as usize);
        out.chunks_mut(length).zip(lines).for_each(|(out, line)| out.copy_from_slice(&line[start..][..length]));
        Ok(Slice::Samples(Cow::default()))
    }
}

/// An item for each slice that is JPEG 2000.
fn open<'s>(decoder: &Decoder, slices: &'s [Slice], selection: &Selection) -> Vec<Result<Item<'s>>> {
    decoder.open_batch(slices.iter().filter_map(Slice::file).map(|file| (file, selection.request())))
}

fn check_fit(item: &Item, part: &VolumeHeader, needs_type: bool) -> Result<()> {
    let (layout, shape) = (item.layout(), part.shape);
    let has_type = layout.sample == part.sample && layout.channels.len() == shape.channels as usize;
    if layout.size() == Some((shape.width, shape.height)) && (has_type || !needs_type) {
        return Ok(());
    }
    Err(Error::new(ErrorKind::Damaged, "damaged: its size or type is not that of the volume's slices"))
}
