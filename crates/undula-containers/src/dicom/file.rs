//! A DICOM file (PS3.10): its elements in memory, and its frames on demand.

use super::parse::{Encoding, Parser, Place, swap_bytes};
use super::{Attributes, DataSet, Frame, Syntax, VR, damaged, frame, syntax, tags, unsupported};
use crate::bounded;
use flate2::bufread::DeflateDecoder;
use std::borrow::Cow;
use std::fs::File;
use std::io::{BufReader, Read};
use std::ops::Range;
use std::path::{Path, PathBuf};
use undula::format::{Input, Reader, stop};
use undula::{Error, ErrorKind, Limit, Opened, ReadAt, Result, Seekable, Source, Warning};

pub(super) const PREAMBLE: usize = 128;
pub(super) const MARK: &[u8] = b"DICM";

/// Its elements are in memory, and its frames are read when they are wanted.
pub struct DicomFile<'a> {
    pub preamble: [u8; PREAMBLE],
    /// The elements of group 2.
    pub meta: DataSet,
    pub data: DataSet,
    /// The UID of the transfer syntax.
    pub syntax: String,
    pub warnings: Vec<Warning>,
    /// In bytes.
    pub size: u64,
    pub(super) store: Store<'a>,
    pub(super) place: Option<Place>,
    /// Where each record starts, if it is a DICOMDIR.
    pub(super) records: Vec<u64>,
    image: Result<Frames>,
}

struct Frames {
    attributes: Attributes,
    /// The first fragment of each, and then the count of fragments.
    starts: Vec<usize>,
}

pub(super) enum Store<'a> {
    Memory(Cow<'a, [u8]>),
    Seekable(&'a dyn ReadAt),
    /// It is open only while it is read, since a series may have thousands of files.
    Path(PathBuf),
}

impl Store<'_> {
    fn with_input<R>(&self, read: impl FnOnce(Input) -> Result<R>) -> Result<R> {
        match self {
            Self::Memory(bytes) => read(Input::Memory(bytes)),
            Self::Seekable(file) => read(Input::Seekable(*file)),
            Self::Path(path) => read(Input::Seekable(&Seekable::new(File::open(path)?)?)),
        }
    }

    /// Joins the ranges.
    pub fn read(&self, ranges: &[Range<u64>]) -> Result<Cow<'_, [u8]>> {
        if let (Self::Memory(bytes), [range]) = (self, ranges) {
            return Ok(bytes[range.start as usize..range.end as usize].into());
        }
        self.with_input(|input| {
            let mut joined = Vec::new();
            bounded::reserve(&mut joined, ranges.iter().map(|range| (range.end - range.start) as usize).sum())?;
            for range in ranges {
                let (start, length) = (joined.len(), (range.end - range.start) as usize);
                match input {
                    Input::Memory(bytes) => joined.extend_from_slice(&bytes[range.start as usize..][..length]),
                    Input::Seekable(file) => {
                        joined.resize(start + length, 0);
                        file.read_at(range.start, &mut joined[start..])?;
                    }
                }
            }
            Ok(joined.into())
        })
    }
}

/// Goes by the content. A pipe is never read, and so is not DICOM.
pub fn is_dicom<'a>(source: impl Into<Source<'a>>) -> bool {
    let store = match source.into() {
        Source::Memory(bytes) => Store::Memory(bytes.into()),
        Source::Seekable(file) => Store::Seekable(file),
        Source::Path(path) if path.is_file() => Store::Path(path.into()),
        Source::Path(_) => return false,
    };
    store.with_input(first_element).is_ok()
}

/// Hidden files, such as those that macOS puts beside others, do not count.
pub(super) fn is_named_dicom(path: &Path) -> bool {
    let is_hidden = path.file_name().is_some_and(|name| name.as_encoded_bytes().starts_with(b"."));
    !is_hidden && path.extension().is_some_and(|extension| extension.eq_ignore_ascii_case("dcm"))
}

/// Old files have no preamble, and begin with an element of group 2 or 8.
fn first_element(input: Input) -> Result<u64> {
    match Reader::new(input).bytes(0, PREAMBLE + MARK.len())? {
        start if start.get(PREAMBLE..) == Some(MARK) => Ok(start.len() as u64),
        [2, 0, 0..=2, 0, b'U' | b'O', b'L' | b'B' | b'I', ..] => Ok(0),
        [8, 0, 0..=0x18, 0, _, 0, 0, 0, ..] | [8, 0, 0..=0x18, 0, b'A'..=b'Z', b'A'..=b'Z', _, 0, ..] => Ok(0),
        [0, 8, 0, 0..=0x18, b'A'..=b'Z', b'A'..=b'Z', 0, ..] => Ok(0),
        _ => Err(Error::new(ErrorKind::NotJpeg2000, "not a DICOM file")),
    }
}

impl DicomFile<'static> {
    /// [`Self::open`] of a path that need not outlive the result.
    pub fn open_path(path: &Path) -> Result<Self> {
        if !path.metadata()?.is_file()
            && let Opened::Whole(piped) = Source::Path(path).open(true)?
        {
            return Self::from_bytes(piped);
        }
        Self::read(Store::Path(path.into()))
    }

    /// [`Self::open`] of bytes that the result keeps.
    pub fn from_bytes(bytes: Vec<u8>) -> Result<Self> {
        Self::read(Store::Memory(bytes.into()))
    }
}

impl<'a> DicomFile<'a> {
    /// Reads every element but Pixel Data.
    pub fn open(source: impl Into<Source<'a>>) -> Result<Self> {
        match source.into() {
            Source::Memory(bytes) => Self::read(Store::Memory(bytes.into())),
            Source::Seekable(file) => Self::read(Store::Seekable(file)),
            Source::Path(path) => DicomFile::open_path(path),
        }
    }

    fn read(store: Store<'a>) -> Result<Self> {
        let (mut file, inflated) = store.with_input(Self::parse)?;
        file.store = inflated.filter(|_| file.has_pixels()).map_or(store, |bytes| Store::Memory(bytes.into()));
        file.image = file.find_frames();
        Ok(file)
    }

    /// Also gives the data set, if it was deflated.
    fn parse(input: Input) -> Result<(Self, Option<Vec<u8>>)> {
        let (start, mut preamble, mut warnings) = (first_element(input)?, [0; PREAMBLE], Vec::new());
        let mut parser = Parser::new(input, 0)?;
        if start > 0 {
            preamble.copy_from_slice(parser.peek(PREAMBLE)?);
        }
        parser.at = start;
        let meta = parser.meta()?;
        let syntax = match (meta.text(tags::TRANSFER_SYNTAX_UID), parser.is_explicit()?) {
            (Some(uid), _) => uid,
            (None, true) if parser.peek(1)? == [0] => syntax::BIG_ENDIAN.into(),
            (None, true) => Syntax::Uncompressed.uid().into(),
            (None, false) => syntax::IMPLICIT.into(),
        };
        if !syntax.starts_with(syntax::IMPLICIT) {
            return Err(unsupported(format_args!("the private transfer syntax {}", syntax.escape_debug())));
        }
        let inflated = (syntax == syntax::DEFLATED).then(|| inflate(input, parser.at)).transpose()?;
        let mut parser = match &inflated {
            Some(bytes) => Parser::new(Input::Memory(bytes), 0)?,
            None => parser,
        };
        let encoding = match parser.is_explicit()? {
            true if syntax == syntax::BIG_ENDIAN => Encoding::BigEndian,
            true => Encoding::Explicit,
            false => Encoding::Implicit,
        };
        if (encoding == Encoding::Implicit) != (syntax == syntax::IMPLICIT) {
            warnings.push(Warning::new(parser.at, "the transfer syntax is wrong about whether the elements have VRs"));
        }
        let (data, place, records) = (parser.data_set(encoding)?, parser.pixels, parser.records);
        let (store, image) = (Store::Memory(Cow::default()), Err(Error::refused("it has not been read")));
        Ok((
            Self { preamble, meta, data, syntax, warnings, size: input.size(), store, place, records, image },
            inflated,
        ))
    }

    fn find_frames(&self) -> Result<Frames> {
        let Some(place) = &self.place else {
            let has_floats = self.has_float_pixels();
            return Err(if has_floats {
                unsupported("floating-point pixels")
            } else {
                Error::refused("it holds no image")
            });
        };
        let (name, attributes) = (syntax::name(&self.syntax)?, Attributes::of(&self.data)?);
        Limit::Tiles.check(attributes.frames.into())?;
        let samples = attributes.frame_samples().saturating_mul(attributes.frames.into());
        Limit::check_expansion(samples, self.size)?;
        let starts = match (place, syntax::is_native(&self.syntax)) {
            (Place::Native(range, _), true) => self.check_native(&attributes, range).map(|()| Vec::new())?,
            (Place::Fragments(fragments), false) => self.store.with_input(|input| {
                let mut reader = Reader::new(input);
                let begins = |range: &Range<u64>| {
                    stop::check()?;
                    reader.bytes(range.start, (range.end - range.start).min(8) as usize).map(frame::is_start)
                };
                frame::starts(attributes.frames, self.syntax == syntax::RLE, fragments.iter().map(begins))
            })?,
            _ => return Err(damaged(format_args!("its Pixel Data is not of its transfer syntax, {name}"))),
        };
        Ok(Frames { attributes, starts })
    }

    fn check_native(&self, attributes: &Attributes, range: &Range<u64>) -> Result<()> {
        let needed = attributes.native_bits().saturating_mul(attributes.frames.into()).div_ceil(8);
        let (length, bits) = (range.end - range.start, attributes.bits_allocated);
        let has_words = self.data.get(tags::PIXEL_DATA).is_some_and(|element| element.vr == VR::OW);
        if self.syntax == syntax::BIG_ENDIAN && (bits == 32 || bits == 16 && !has_words) {
            return Err(unsupported(format_args!("big-endian samples of {bits} bits that are not one word each")));
        }
        if length < needed {
            return Err(Error::truncated(range.end, format_args!("Pixel Data lacks {} bytes", needed - length)));
        }
        if attributes.photometric == super::Photometric::YbrFull422 && length >= (needed / 2 * 3).max(needed + 2) {
            return Err(damaged("it is labelled YBR_FULL_422, but has three samples for each pixel"));
        }
        Ok(())
    }

    /// Whether it has Pixel Data, which may still be unreadable.
    pub fn has_pixels(&self) -> bool {
        self.place.is_some()
    }

    pub(super) fn has_float_pixels(&self) -> bool {
        [tags::FLOAT_PIXEL_DATA, tags::DOUBLE_FLOAT_PIXEL_DATA].into_iter().any(|tag| self.data.get(tag).is_some())
    }

    /// The error says why there is no image that can be read.
    pub fn image(&self) -> Result<&Attributes> {
        self.image.as_ref().map(|frames| &frames.attributes).map_err(Clone::clone)
    }

    /// Counted from 0. Only its own header is examined.
    pub fn frame(&self, index: u32) -> Result<Frame<'_>> {
        let Frames { attributes, starts } = self.image.as_ref().map_err(Clone::clone)?;
        stop::check()?;
        if index >= attributes.frames {
            return Err(Error::refused(format_args!("there is no frame {index} among its {}", attributes.frames)));
        }
        if let Some(Place::Fragments(fragments)) = &self.place {
            let bytes = self.store.read(&fragments[starts[index as usize]..starts[index as usize + 1]])?;
            return Frame::compressed(*attributes, &self.syntax, bytes);
        }
        let [start, end] = [index, index + 1].map(|index| u64::from(index) * attributes.native_bits());
        Frame::native(*attributes, self.native(start / 8..end.div_ceil(8))?, (start % 8) as usize)
    }

    /// Of uncompressed Pixel Data, or else 0.
    pub(super) fn native_length(&self) -> u64 {
        if let Some(Place::Native(range, _)) = &self.place { range.end - range.start } else { 0 }
    }

    /// A part of uncompressed Pixel Data, little-endian.
    pub(super) fn native(&self, part: Range<u64>) -> Result<Cow<'_, [u8]>> {
        let Some(Place::Native(range, is_swapped)) = &self.place else { return Ok(Cow::default()) };
        let unit = 1 + u64::from(*is_swapped);
        let (start, end) = (part.start - part.start % unit, part.end.next_multiple_of(unit));
        if range.start + end > range.end {
            return Err(damaged("Pixel Data ends inside a word"));
        }
        let mut bytes = self.store.read(&[Range { start: range.start + start, end: range.start + end }])?;
        if *is_swapped {
            swap_bytes(bytes.to_mut(), 2);
            bytes = bytes[(part.start - start) as usize..(part.end - start) as usize].to_vec().into();
        }
        Ok(bytes)
    }
}

/// The data set that starts at `start`.
fn inflate(input: Input, start: u64) -> Result<Vec<u8>> {
    struct Rest<'a>(Reader<'a>, u64);
    impl Read for Rest<'_> {
        fn read(&mut self, buffer: &mut [u8]) -> std::io::Result<usize> {
            let count = self.0.bytes(self.1, buffer.len()).map_err(std::io::Error::other)?.read(buffer)?;
            self.1 += count as u64;
            Ok(count)
        }
    }
    let deflated = BufReader::with_capacity(64 << 10, Rest(Reader::new(input), start));
    bounded::inflate(&mut DeflateDecoder::new(deflated), u64::MAX, input.size())
}
