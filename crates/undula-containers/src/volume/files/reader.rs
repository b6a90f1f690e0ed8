//! An open volume, whatever holds it.

use super::jpvol::{self, Jpvol};
use super::{nifti, npy, tiff};
use crate::content::Content;
#[cfg(feature = "dicom")]
use crate::dicom;
use crate::tiff_walk;
use crate::volume::{MOST_WARNINGS, Selection, Shape, Slice, Slices, Stack, Volume, VolumeHeader, batch};
use undula::format::slab::SLICES;
use undula::format::stop;
use undula::{Decoder, Encoder, Item, Request, Result, Settings, Source, Warning};

/// About how many bytes of samples [`Reader::verify`] holds at a time.
const VERIFIED_BYTES: usize = 256 << 20;
const VERIFIED_SLICES: usize = 4096;

/// A volume of which only the header has been read, except that compressed NIfTI has been inflated.
pub struct Reader<'a> {
    pub(super) container: &'static str,
    pub(super) stored: Stored<'a>,
    #[cfg(feature = "dicom")]
    pub(super) dicom: Option<dicom::Summary>,
    is_picture: bool,
}

/// What only DICOM needs to be opened.
#[derive(Clone, Copy, Debug, Default)]
pub struct Opening<'a> {
    /// The codestreams' own samples: no sign, colour or palette is taken from the elements.
    pub raw: bool,
    /// The UID or the number of a series, for a folder that has several.
    pub series: Option<&'a str>,
    /// Its threads read the files of a folder.
    pub decoder: Decoder,
}

pub(super) enum Stored<'a> {
    Slices(Stack<'a>),
    Slabs(Jpvol<'a>),
}

/// Whether a file cannot be taken for a picture: `.jpvol`, NIfTI, a TIFF stack, or a file or a folder of DICOM. A pipe
/// is not looked into.
pub fn is_volume(source: Source) -> bool {
    let has_volume = |content: Content| {
        let start = content.first(24).unwrap_or_default();
        #[cfg(feature = "dicom")]
        if !matches!(*start, [0xFF, 0x4F, ..] | [0, 0, 0, 12, b'j', ..]) && dicom::is_dicom(source) {
            return true;
        }
        let is_stack = tiff_walk::has_signature(&start) && tiff::is_stack(&content);
        jpvol::has_signature(&start) || is_stack || start.get(4..6) != Some(b"jP") && nifti::has_signature(&content)
    };
    match source {
        #[cfg(feature = "dicom")]
        Source::Path(path) if !path.is_file() => dicom::Series::is_in(path),
        #[cfg(not(feature = "dicom"))]
        Source::Path(path) if !path.is_file() => false,
        _ => Content::open(source).is_ok_and(has_volume),
    }
}

/// A JPEG 2000 picture, as a volume of one slice.
struct Picture<'a>(Content<'a>);

impl Slices for Picture<'_> {
    fn slice(&self, _: u32) -> Result<Slice<'_>> {
        self.0.first(u64::MAX).map(Slice::Jpeg2000)
    }
}

fn picture(content: Content) -> Result<Stack> {
    let layout = Item::open(&*content.first(u64::MAX)?, Request::default())?.layout().clone();
    let (first, channels) = (layout.channels[0], layout.channels.len() as u32);
    let mut header =
        VolumeHeader::new(Shape { width: first.width, height: first.height, slices: 1, channels }, layout.sample);
    if layout.channels.iter().all(|channel| channel.depth == first.depth) {
        header.depth = first.depth;
    }
    Ok(Stack { header, slices: Box::new(Picture(content)), warnings: Vec::new() })
}

impl<'a> Reader<'a> {
    /// Goes by the content. Beside what [`is_volume`] finds, it takes a NumPy array, and a TIFF or JPEG 2000 picture as
    /// one slice.
    pub fn open(source: impl Into<Source<'a>>) -> Result<Self> {
        Self::open_with(source, &Opening::default())
    }

    /// [`Self::open`], with the choices that DICOM has.
    #[cfg_attr(not(feature = "dicom"), allow(unused_variables))]
    pub fn open_with(source: impl Into<Source<'a>>, opening: &Opening) -> Result<Self> {
        let source = source.into();
        #[cfg(feature = "dicom")]
        if matches!(source, Source::Path(path) if path.is_dir()) {
            return Self::of_dicom(source, opening, true);
        }
        let content = Content::open(source)?;
        let start = content.first(24)?.into_owned();
        // DICOM's mark comes after a preamble, which may look like a TIFF.
        #[cfg(feature = "dicom")]
        if !jpvol::has_signature(&start) && dicom::is_dicom(source) {
            return Self::of_dicom(source, opening, false);
        }
        let _span = tracing::info_span!("headers").entered();
        Ok(if jpvol::has_signature(&start) {
            Self::new("jpvol", Stored::Slabs(Jpvol::open(content)?))
        } else if tiff_walk::has_signature(&start) {
            Self::of_stack("TIFF", tiff::open(content)?)
        } else if start.starts_with(super::npy_header::SIGNATURE) {
            Self::of_stack("NumPy", npy::open(content)?)
        } else if nifti::has_signature(&content) {
            Self::of_stack("NIfTI", nifti::open(content)?)
        } else {
            Self::of_stack("JPEG 2000", picture(content)?)
        })
    }

    #[cfg(feature = "dicom")]
    fn of_dicom(source: Source<'a>, opening: &Opening, is_folder: bool) -> Result<Self> {
        let series = dicom::Series::open(source, opening.series, &opening.decoder)?;
        let (dicom, stack) = (Some(series.summary()?), series.into_stack(opening.raw)?);
        let is_picture = !is_folder && stack.header.shape.slices == 1;
        Ok(Self { dicom, is_picture, ..Self::of_stack("DICOM", stack) })
    }

    /// `container` names what holds the slices.
    pub fn of_stack(container: &'static str, stack: Stack<'a>) -> Self {
        Self::new(container, Stored::Slices(stack))
    }

    fn new(container: &'static str, stored: Stored<'a>) -> Self {
        Self {
            container,
            stored,
            #[cfg(feature = "dicom")]
            dicom: None,
            is_picture: false,
        }
    }

    /// Whether its array has no axis of slices, as for a DICOM file of one frame.
    pub fn is_picture(&self) -> bool {
        self.is_picture
    }

    /// Those of the header. Decoding gives them again.
    pub fn warnings(&self) -> &[Warning] {
        if let Stored::Slices(stack) = &self.stored { &stack.warnings } else { &[] }
    }

    pub fn header(&self) -> &VolumeHeader {
        match &self.stored {
            Stored::Slices(stack) => &stack.header,
            Stored::Slabs(file) => &file.head.header,
        }
    }

    /// All slices are decoded as one batch, and only their bytes are read.
    pub fn decode(&self, decoder: &Decoder, selection: &Selection) -> Result<Volume> {
        Volume::filled(self.header().select(selection)?, |out| self.decode_into(decoder, selection, out))
    }

    /// `out` has the size that [`VolumeHeader::select`] gives, and the alignment of its samples.
    pub fn decode_into(&self, decoder: &Decoder, selection: &Selection, out: &mut [u8]) -> Result<Vec<Warning>> {
        match &self.stored {
            Stored::Slices(stack) => stack.decode_into(decoder, selection, out),
            Stored::Slabs(file) => {
                self.header().select(selection)?.check_size(out.len())?;
                let failures = file.decode_into(decoder, selection, out)?;
                let warnings = file.judge(&failures, selection.partial)?;
                failures.iter().for_each(|failure| out[failure.bytes.clone()].fill(0));
                Ok(warnings)
            }
        }
    }

    /// [`Self::decode_into`] for many files, whose slices are one batch. Each fails alone.
    pub fn decode_batch_into(
        decoder: &Decoder,
        jobs: Vec<(&Self, &Selection, &mut [u8])>,
    ) -> Vec<Result<Vec<Warning>>> {
        Self::together(
            jobs,
            |jobs| batch::decode_into(decoder, jobs),
            |one, selection, out| one.decode_into(decoder, selection, out),
        )
    }

    /// The slabs of one `.jpvol` are a batch already.
    fn together<'j, Out, R>(
        jobs: Vec<(&'j Self, &'j Selection, Out)>,
        of_stacks: impl FnOnce(Vec<(&'j Stack<'a>, &'j Selection, Out)>) -> Vec<R>,
        of_slabs: impl Fn(&Self, &Selection, Out) -> R,
    ) -> Vec<R> {
        let mut stacks = Vec::new();
        let sort = |(reader, selection, out): (&'j Self, _, _)| match &reader.stored {
            Stored::Slices(stack) => {
                stacks.push((stack, selection, out));
                None
            }
            Stored::Slabs(_) => Some(of_slabs(reader, selection, out)),
        };
        let done: Vec<_> = jobs.into_iter().map(sort).collect();
        let mut results = of_stacks(stacks).into_iter();
        done.into_iter().filter_map(|done| done.or_else(|| results.next())).collect()
    }

    /// Decodes every sample in bounded memory, and keeps none. The error names every damaged slab.
    pub fn verify(&self, decoder: &Decoder) -> Result<Vec<Warning>> {
        let (count, together) = (self.header().shape.slices, VERIFIED_BYTES / self.header().slice_bytes().max(1));
        let unit = if matches!(self.stored, Stored::Slabs(_)) { SLICES } else { 1 };
        let together = together.clamp(1, VERIFIED_SLICES).next_multiple_of(unit);
        let (mut warnings, mut failures) = (Vec::new(), Vec::new());
        for first in (0..count).step_by(together) {
            stop::check()?;
            let slices = Some(first..count.min(first.saturating_add(together as u32)));
            let selection = Selection { slices, ..Selection::default() };
            let part = Volume::filled(self.header().select(&selection)?, |out| match &self.stored {
                Stored::Slices(stack) => stack.decode_into(decoder, &selection, out),
                Stored::Slabs(file) => {
                    failures.extend(file.decode_into(decoder, &selection, out)?);
                    Ok(Vec::new())
                }
            })?;
            let new: Vec<_> = part.warnings.into_iter().filter(|warning| !warnings.contains(warning)).collect();
            warnings.extend(new);
            warnings.truncate(MOST_WARNINGS);
        }
        if let Stored::Slabs(file) = &self.stored { file.judge(&failures, false) } else { Ok(warnings) }
    }

    /// Gives a TIFF file with a JPEG 2000 page for each slice. Slices that are JPEG 2000 already are transcoded.
    pub fn transcode_tiff(&self, encoder: &Encoder, settings: &Settings) -> Result<(Vec<u8>, Vec<Warning>)> {
        if let Stored::Slices(stack) = &self.stored
            && let Some(file) = stack.transcode_tiff(encoder, settings)?
        {
            return Ok((file, stack.warnings.clone()));
        }
        let volume = self.decode(&encoder.decoder(), &Selection::default())?;
        Ok((volume.encode_tiff(encoder, settings)?, volume.warnings))
    }
}

#[cfg(feature = "gpu")]
impl Reader<'_> {
    /// [`Self::decode_batch_into`], for buffers on the decoder's GPU.
    pub fn decode_batch_into_gpu(
        decoder: &Decoder,
        jobs: Vec<(&Self, &Selection, undula::GpuBuffer)>,
    ) -> Vec<Result<Vec<Warning>>> {
        let jobs = jobs.into_iter().map(|(reader, selection, out)| (reader, selection, Some(out))).collect();
        let of_slabs = |one: &Self, selection: &Selection, out| one.decode_on_gpu(decoder, selection, out);
        let results = Self::together(jobs, |jobs| batch::decode_on_gpu(decoder, jobs), of_slabs);
        results.into_iter().map(|result| result.map(|(_, warnings)| warnings)).collect()
    }

    /// Leaves the samples on the decoder's GPU, in `out` or in a new buffer. Slices that the host has to make, because
    /// they are not JPEG 2000 or need correcting, are uploaded.
    pub fn decode_on_gpu(
        &self,
        decoder: &Decoder,
        selection: &Selection,
        out: Option<undula::GpuBuffer>,
    ) -> Result<(undula::GpuBuffer, Vec<Warning>)> {
        let file = match &self.stored {
            Stored::Slices(stack) => return stack.decode_on_gpu(decoder, selection, out),
            Stored::Slabs(file) => file,
        };
        let (is_given, out) = (out.is_some(), self.header().select(selection)?.gpu_buffer(decoder, out)?);
        let failures = file.decode_with(decoder, selection, |jobs| {
            decoder.decode_slabs_into_gpu(jobs.into_iter().map(|(slab, bytes)| (slab, out.slice(bytes))).collect())
        })?;
        let warnings = file.judge(&failures, selection.partial)?;
        if failures.is_empty() {
            return Ok((out, warnings));
        }
        let mut bytes = undula::format::limit::zeroed(out.len())?;
        out.download(&mut bytes)?;
        failures.iter().for_each(|failure| bytes[failure.bytes.clone()].fill(0));
        Ok((if is_given { out.upload(&bytes).map(|()| out)? } else { out.gpu().upload(&bytes)? }, warnings))
    }
}
