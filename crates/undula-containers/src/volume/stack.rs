//! A volume whose slices are stored one by one, and decoded as one batch.

use super::{Selection, Volume, VolumeHeader, refused};
use std::borrow::Cow;
use undula::{Decoder, Error, ErrorKind, Image, Item, Result, Samples, Warning};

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

impl Stack<'_> {
    pub fn decode(&self, decoder: &Decoder, selection: &Selection) -> Result<Volume> {
        let header = self.header.select(selection)?;
        let mut samples = Samples::zeroed(header.sample, header.bytes() / header.sample.size())?;
        let warnings = self.decode_into(decoder, selection, samples.bytes_mut())?;
        Ok(Volume { header, samples, warnings })
    }

    /// `out` has the size that [`VolumeHeader::select`] gives.
    pub fn decode_into(&self, decoder: &Decoder, selection: &Selection, out: &mut [u8]) -> Result<Vec<Warning>> {
        let (part, range) = (self.header.select(selection)?, selection.range(self.header.shape)?);
        if out.len() != part.bytes() {
            return Err(refused(format_args!("the buffer has {} bytes, and the volume {}", out.len(), part.bytes())));
        }
        let indices: Vec<u32> = range.collect();
        let slices = decoder.map(&indices, |&index| self.slices.slice(index).map_err(|error| self.blame(index, error)));
        let slices = slices.into_iter().collect::<Result<Vec<_>>>()?;
        let files = slices.iter().filter_map(|slice| match slice {
            Slice::Jpeg2000(bytes) | Slice::Corrected(bytes, _) => Some((&**bytes, selection.request())),
            Slice::Samples(_) => None,
        });
        let items = decoder.open_batch(files);
        let (mut items, mut direct, mut corrected) = (items.iter(), Vec::new(), Vec::new());
        for ((&index, slice), out) in indices.iter().zip(&slices).zip(out.chunks_mut(part.slice_bytes())) {
            let mut item = || items.next().expect("one for each file").as_ref().map_err(Clone::clone);
            let sorted = match slice {
                Slice::Samples(bytes) => self.crop(bytes, selection, out),
                Slice::Jpeg2000(_) => {
                    item().and_then(|item| check_fit(item, &part, true).map(|()| direct.push((index, (item, out)))))
                }
                Slice::Corrected(_, correct) => item().and_then(|item| {
                    check_fit(item, &part, false).map(|()| corrected.push((index, item, correct, out)))
                }),
            };
            sorted.map_err(|error| self.blame(index, error))?;
        }
        let mut warnings = self.warnings.clone();
        let (indices, jobs): (Vec<u32>, Vec<_>) = direct.into_iter().unzip();
        for (index, result) in indices.into_iter().zip(decoder.decode_batch_into(jobs)) {
            warnings.extend(result.map_err(|error| self.blame(index, error))?);
        }
        if !corrected.is_empty() {
            let images = decoder.decode_items(corrected.iter().map(|job| job.1).collect());
            for ((index, _, correct, out), image) in corrected.into_iter().zip(images) {
                let image = image.inspect(|image| warnings.extend_from_slice(&image.warnings));
                image.and_then(|image| correct(image, out)).map_err(|error| self.blame(index, error))?;
            }
        }
        warnings.dedup_by(|next, first| next.message == first.message);
        Ok(warnings)
    }

    fn blame(&self, index: u32, error: Error) -> Error {
        Error::new(error.kind(), format_args!("{}: {error}", self.slices.name(index)))
    }

    fn crop(&self, samples: &[u8], selection: &Selection, out: &mut [u8]) -> Result<()> {
        if selection.reduce > 0 {
            return Err(refused("only JPEG 2000 can be reduced: transcode the volume first"));
        }
        if samples.len() != self.header.slice_bytes() {
            return Err(Error::new(ErrorKind::Damaged, "damaged: its size is not that of the volume's slices"));
        }
        let ([columns, rows], shape) = (selection.window(self.header.shape)?, self.header.shape);
        let voxel = shape.channels as usize * self.header.sample.size();
        let (start, length) = (columns.start as usize * voxel, columns.len() * voxel);
        let lines = samples.chunks(shape.width as usize * voxel).skip(rows.start as usize);
        out.chunks_mut(length).zip(lines).for_each(|(out, line)| out.copy_from_slice(&line[start..][..length]));
        Ok(())
    }
}

fn check_fit(item: &Item, part: &VolumeHeader, needs_type: bool) -> Result<()> {
    let (layout, shape) = (item.layout(), part.shape);
    let has_type = layout.sample == part.sample && layout.channels.len() == shape.channels as usize;
    if layout.size() == Some((shape.width, shape.height)) && (has_type || !needs_type) {
        return Ok(());
    }
    Err(Error::new(ErrorKind::Damaged, "damaged: its size or type is not that of the volume's slices"))
}
