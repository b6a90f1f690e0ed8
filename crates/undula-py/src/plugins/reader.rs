//! The open file behind a `LazyArray`.

use super::remote::{Cache, File};
use crate::arguments::{self, invalid};
use crate::arrays::{Form, HostArray, type_name};
use crate::decode::Object;
use crate::sources::Held;
use crate::{calls, errors};
use pyo3::prelude::*;
use std::sync::Arc;
use undula::format::slab::SLICES;
use undula::{Decoder, Error, ErrorKind, Item, Region, Request, Result, SampleType, Source, Warning};
use undula_containers::dicom::{self, DicomFile, Series};
use undula_containers::slide::{self, Patch, Slide};
use undula_containers::volume::{self, Opening, Selection, Shape};

#[pyclass(module = "undula._undula", name = "_Reader", frozen)]
pub struct Reader {
    /// It borrows from `origin`, and is dropped first.
    content: Content<'static>,
    origin: Arc<Origin>,
}

enum Origin {
    Local(Held),
    Remote(Arc<Cache>, Vec<File>),
}

enum Content<'a> {
    Image(Box<Item<'a>>),
    Slide(Box<Slide<'a>>),
    Volume(Box<volume::Reader<'a>>),
}

/// The shape of a level, and the height and the width of its tiles.
type Level = (Vec<usize>, [u32; 2]);
/// A start and an end.
type Span = (u32, u32);

#[pymethods]
impl Reader {
    /// With `files`, `src` is the cache that reads them.
    #[new]
    fn new(src: &Object, files: Option<Vec<(String, u64)>>, series: Option<&str>) -> PyResult<Self> {
        let (py, remote) = (src.py(), files.map(|files| Cache::open(src.clone().unbind(), files)));
        let origin = Arc::new(match remote {
            Some((cache, files)) => Origin::Remote(cache, files),
            None => Origin::Local(Held::all([src.clone()])?.remove(0)),
        });
        // SAFETY: the content is stored beside this allocation, is dropped before it, and lends nothing for longer.
        let borrowed = unsafe { &*Arc::as_ptr(&origin) };
        let content = calls::run(py, || borrowed.open(series))?;
        // A look at what kind of file it is takes a failed read for a no.
        origin.exception().map_or(Ok(()), Err)?;
        Ok(Self { content: origin.blame(py, content)?, origin })
    }

    /// The levels, the type, and how many slices are decoded together, or 0 without an axis of slices.
    #[getter]
    fn form(&self) -> (Vec<Level>, &'static str, usize) {
        (self.content.levels(), type_name(self.content.sample()), self.content.slab())
    }

    /// Decodes these slices, if there are any, rows and columns of a level. It also gives the warnings.
    fn read<'py>(
        &self,
        py: Python<'py>,
        level: u32,
        spans: Vec<Span>,
        device: &str,
        threads: Option<i64>,
    ) -> PyResult<(Object<'py>, Vec<String>)> {
        let (content, decoder) = (&self.content, arguments::decoder(py, device, threads)?);
        let (slices, window) = match spans[..] {
            _ if spans.iter().any(|span| span.0 >= span.1) => return Err(invalid("a span is empty")),
            [rows, columns] => ((0, 1), [columns, rows]),
            [slices, rows, columns] => (slices, [columns, rows]),
            _ => return Err(invalid("there must be two or three spans")),
        };
        let axes = spans.iter().map(|span| (span.1 - span.0) as usize).chain(content.channel_axis()).collect();
        let form = Form { axes, sample: content.sample() };
        let array = self.origin.blame(py, HostArray::empty(py, &form)?.ok_or_else(|| form.too_large()))?;
        let mut host = HostArray::borrow(&array, &form)?;
        // SAFETY: the array is new, and nothing else refers to it yet.
        let out = unsafe { host.bytes() };
        let warnings = calls::run(py, || {
            // An image announces its own reads.
            if let (Origin::Remote(cache, _), Content::Slide(_) | Content::Volume(_)) = (&*self.origin, content) {
                cache.rehearse(|| content.read(&Decoder::default().threads(1), level, slices, window, out))?;
            }
            content.read(&decoder, level, slices, window, out)
        })?;
        Ok((array, self.origin.blame(py, warnings)?.iter().map(ToString::to_string).collect()))
    }
}

impl Origin {
    fn open(&self, series: Option<&str>) -> Result<Content<'_>> {
        let source = match self {
            Self::Local(held) => held.source(),
            Self::Remote(_, files) => match &files[..] {
                [file] if file.name.is_empty() => Source::Seekable(file),
                files => return open_series(files, series).map(|reader| Content::Volume(reader.into())),
            },
        };
        Ok(if slide::is_slide(source) {
            Content::Slide(Slide::open(source)?.into())
        } else if volume::is_volume(source) {
            Content::Volume(volume::Reader::open_with(source, &Opening { series, ..Opening::default() })?.into())
        } else {
            Content::Image(Item::open(source, Request::default())?.into())
        })
    }

    fn exception(&self) -> Option<PyErr> {
        if let Self::Remote(cache, _) = self { cache.take_exception() } else { None }
    }

    fn blame<T>(&self, py: Python<'_>, result: Result<T>) -> PyResult<T> {
        result.map_err(|error| match self {
            Self::Local(held) => errors::exception(py, &error, held, None),
            Self::Remote(..) => {
                let own = self.exception().filter(|_| error.kind() == ErrorKind::Io);
                own.unwrap_or_else(|| errors::unnamed(py, &error))
            }
        })
    }
}

fn open_series<'a>(files: &'a [File], series: Option<&str>) -> Result<volume::Reader<'a>> {
    if files
        .iter()
        .find(|file| dicom::is_dicom(Source::Seekable(*file)))
        .is_some_and(|first| slide::is_slide(Source::Seekable(first)))
    {
        return Err(Error::refused("a remote DICOM slide is opened level by level: give the URL of a file"));
    }
    let open = |file: &'a File| dicom::member(file.name.clone(), DicomFile::open(Source::Seekable(file)));
    let files = Decoder::default().map(files, open).into_iter().filter_map(Result::transpose).collect::<Result<_>>()?;
    Ok(volume::Reader::of_stack("DICOM", Series::new(dicom::choose(files, series)?)?.into_stack(false)?))
}

impl Content<'_> {
    fn sample(&self) -> SampleType {
        match self {
            Self::Image(item) => item.layout().sample,
            Self::Slide(slide) => slide.info().sample(),
            Self::Volume(reader) => reader.header().sample,
        }
    }

    fn channel_axis(&self) -> Option<usize> {
        let channels = match self {
            Self::Image(item) => item.layout().channels.len(),
            Self::Slide(slide) => slide.info().channels,
            Self::Volume(reader) => reader.header().shape.channels as usize,
        };
        (channels > 1).then_some(channels)
    }

    fn slab(&self) -> usize {
        match self {
            Self::Volume(reader) if !reader.is_picture() => reader.info().slabs.map_or(1, |_| SLICES),
            _ => 0,
        }
    }

    fn levels(&self) -> Vec<Level> {
        let level = |sides: &[u32], [across, down]: [u32; 2]| {
            (sides.iter().map(|&side| side as usize).chain(self.channel_axis()).collect(), [down, across])
        };
        match self {
            Self::Image(item) => {
                let info = item.info();
                let halved = |reduce: u32| {
                    let (width, height) =
                        item.header().layout(&Request { reduce, ..Request::default() }).ok()?.size()?;
                    Some(level(&[height, width], info.tile_size.map(|side| side.div_ceil(1 << reduce))))
                };
                (0..=u32::from(info.levels).min(31)).map_while(halved).collect()
            }
            Self::Slide(slide) => {
                slide.info().levels.iter().map(|one| level(&[one.height, one.width], one.tile_size)).collect()
            }
            Self::Volume(reader) => {
                let Shape { width, height, slices, .. } = reader.header().shape;
                vec![level(&[slices, height, width][reader.is_picture().into()..], [width, height])]
            }
        }
    }

    /// `window` has the columns and the rows.
    fn read(
        &self,
        decoder: &Decoder,
        level: u32,
        slices: Span,
        window: [Span; 2],
        out: &mut [u8],
    ) -> Result<Vec<Warning>> {
        let region = |[(x, right), (y, bottom)]: [Span; 2]| Region { x, y, width: right - x, height: bottom - y };
        match self {
            Self::Image(item) => {
                // A level starts at the origin of the image, halved and rounded up (T.800 B.5).
                let (area, scale) = (item.header().picture.area, 1u64 << level.min(31));
                let in_full = [(area.x, window[0]), (area.y, window[1])].map(|(all, (start, end))| {
                    let place = |at: u32| (u64::from(all.start).div_ceil(scale) + u64::from(at)) * scale;
                    let [start, end] = [start, end].map(|at| place(at).min(all.end.into()) as u32 - all.start);
                    (start, end)
                });
                let request = Request { reduce: level, region: Some(region(in_full)), ..Request::default() };
                decoder.decode_batch_into(vec![(&item.with_request(request)?, out)]).remove(0)
            }
            Self::Slide(slide) => {
                let patch = Patch { level: level as usize, reduce: 0, region: region(window) };
                slide.read_batch_into(decoder, vec![(patch, out)]).remove(0)
            }
            Self::Volume(reader) => {
                let (region, slices) = (Some(region(window)), Some(slices.0..slices.1));
                reader.decode_into(decoder, &Selection { region, slices, ..Selection::default() }, out)
            }
        }
    }
}
