//! The members of a batch: pictures, and DICOM files and other volumes.

use crate::arrays::Form;
use crate::decode::{Call, Outcome};
use crate::{calls, volumes};
use pyo3::prelude::*;
use undula::{Decoder, Error, ErrorKind, Item, Request, Result, Source};
use undula_containers::slide;
use undula_containers::volume::{self, Opening, Reader, Selection};

// Nearly all are pictures, which a box would cost an allocation each.
#[allow(clippy::large_enum_variant)]
pub enum Member<'a> {
    Picture(Item<'a>),
    Volume(Box<(Reader<'a>, Selection, Form)>),
}

impl<'a> Member<'a> {
    pub fn picture(&self) -> Option<&Item<'a>> {
        if let Self::Picture(item) = self { Some(item) } else { None }
    }

    pub fn form(&self) -> Form {
        match self {
            Self::Picture(item) => Form::of(item),
            Self::Volume(volume) => volume.2.clone(),
        }
    }

    pub fn bytes(&self) -> usize {
        match self {
            Self::Picture(item) => item.layout().bytes(),
            Self::Volume(volume) => volume.2.axes.iter().product::<usize>() * volume.2.sample.size(),
        }
    }

    /// Of a source that is no picture, for the reason `refusal`.
    fn of_volume(decoder: Decoder, source: Source<'a>, request: &Request, refusal: Error) -> Result<Self> {
        if slide::is_slide(source) {
            return Err(Error::refused(
                "it is a slide, which no batch takes: Slide.read_patches reads many parts of one",
            ));
        }
        if !volume::is_volume(source) {
            return Err(refusal);
        }
        let reader = Reader::open_with(source, &Opening { raw: request.raw, series: None, decoder })?;
        let selection = Selection::of(request, None)?;
        let form = volumes::form(&reader.header().select(&selection)?, reader.is_picture());
        Ok(Self::Volume(Box::new((reader, selection, form))))
    }
}

impl<'a> Call<'a, '_> {
    /// Reads the header of each source. Pictures pay nothing for the others.
    pub fn members(&self, requests: &[Request]) -> PyResult<Vec<Result<Member<'a>>>> {
        let (decoder, sources) = (self.decoder, self.sources);
        let mut members: Vec<_> = self.open(requests)?.into_iter().map(|item| item.map(Member::Picture)).collect();
        let may_be_volume = |index: usize, error: &Error| match error.kind() {
            ErrorKind::Io => sources[index].path().is_some(),
            kind => kind == ErrorKind::NotJpeg2000,
        };
        let refused =
            members.iter().enumerate().filter_map(|(index, member)| Some((index, member.as_ref().err()?.clone())));
        let others: Vec<_> = refused.filter(|(index, error)| may_be_volume(*index, error)).collect();
        if !others.is_empty() {
            let open = |(index, refusal): &(usize, Error)| {
                undula::alone(|| {
                    Member::of_volume(decoder, sources[*index].source(), &requests[*index], refusal.clone())
                })
            };
            let opened = calls::run(self.py, || decoder.map(&others, open))?;
            others.iter().zip(opened).for_each(|(other, member)| members[other.0] = member);
        }
        Ok(members)
    }
}

/// Hands the pictures to one function and the volumes to another, and keeps the order.
pub fn decode<'a, Out>(
    jobs: impl Iterator<Item = (&'a Member<'a>, Out)>,
    of_pictures: impl FnOnce(Vec<(&'a Item<'a>, Out)>) -> Vec<Outcome>,
    of_volumes: impl FnOnce(Vec<(&'a Reader<'a>, &'a Selection, Out)>) -> Vec<Outcome>,
) -> Vec<Outcome> {
    let (mut pictures, mut volumes, mut places) = (Vec::new(), Vec::new(), Vec::new());
    for (index, (member, out)) in jobs.enumerate() {
        match member {
            Member::Picture(item) => pictures.push((item, out)),
            Member::Volume(volume) => {
                volumes.push((&volume.0, &volume.1, out));
                places.push(index);
            }
        }
    }
    if volumes.is_empty() {
        return of_pictures(pictures);
    }
    let count = pictures.len() + volumes.len();
    let mut pictures = if pictures.is_empty() { Vec::new() } else { of_pictures(pictures) }.into_iter();
    let mut volumes = places.into_iter().zip(of_volumes(volumes)).peekable();
    let next = |index| volumes.next_if(|volume| volume.0 == index).map(|volume| volume.1).or_else(|| pictures.next());
    (0..count).filter_map(next).collect()
}
