//! One image of a batch, of which only the header has been read.

use crate::batch::merge_warnings;
use crate::source::{Opened, Source};
use std::sync::Arc;
use undula_format::layout::{Channel, Origin};
use undula_format::{Error, Header, Input, Layout, Request, Result, Warning};

/// A file up to this size takes one read, which is quicker than several smaller ones.
const SMALL_FILE: u64 = 64 << 10;
/// A file over this size is never read at once.
const HUGE_FILE: u64 = 256 << 20;

/// An image and what is wanted of it. Its [`Layout`] tells the size of the result before anything is decoded.
#[derive(Clone)]
pub struct Item<'a> {
    source: Source<'a>,
    /// All of a path that has been read already, as a pipe must be.
    content: Option<Arc<Vec<u8>>>,
    file_size: u64,
    pub(crate) header: Arc<Header>,
    request: Request,
    pub(crate) layout: Layout,
}

/// What decoding an item reads.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Access {
    Borrowed,
    WholeFile,
    PartsOfFile,
}

impl<'a> Item<'a> {
    /// Reads the header, and checks the request against it.
    pub fn open(source: impl Into<Source<'a>>, request: Request) -> Result<Self> {
        Self::open_reading(source.into(), request, None)
    }

    /// For an image that is decoded at once. A small file is read whole now, and not opened again.
    pub(crate) fn open_alone(source: Source<'a>, request: Request) -> Result<Self> {
        let most = if needs_all(&request) { 16 * SMALL_FILE } else { SMALL_FILE };
        Self::open_reading(source, request, matches!(source, Source::Path(_)).then_some(most))
    }

    fn open_reading(source: Source<'a>, request: Request, most: Option<u64>) -> Result<Self> {
        let opened = source.open_reading(most)?;
        let (header, file_size) = (Header::read(opened.input())?, opened.input().size());
        let content = if let Opened::Whole(bytes) = opened { Some(Arc::new(bytes)) } else { None };
        Self { source, content, file_size, layout: header.layout(&request)?, header: Arc::new(header), request }
            .checked()
    }

    /// [`Self::open`] after another item of a batch. Tiles and slices mostly have the same header, and then share it.
    pub(crate) fn open_after(before: Option<&Self>, source: Source<'a>, request: &Request) -> Result<Self> {
        if let (Some(before @ Self { source: Source::Memory(known), .. }), Source::Memory(file)) = (before, source)
            && before.header.boxes.is_none()
            && before.request == *request
            // With the marker that ends it.
            && file.starts_with(&known[..before.header.codestream.end as usize + 2])
        {
            return Self { source, file_size: file.len() as u64, ..before.clone() }.checked();
        }
        Self::open(source, request.clone())
    }

    /// Another request of the same image, without reading its header again.
    pub fn with_request(&self, request: Request) -> Result<Self> {
        let (layout, header, content) = (self.header.layout(&request)?, self.header.clone(), self.content.clone());
        Self { request, layout, header, content, ..*self }.checked()
    }

    fn checked(self) -> Result<Self> {
        self.layout.check_limits(self.file_size).map(|()| self)
    }

    /// For a container which says that the components are Y, Cb and Cr: they decode to RGB.
    pub fn into_sycc(self) -> Result<Self> {
        let mut header = Arc::unwrap_or_clone(self.header);
        let is_convertible = matches!(&header.picture.channels[..], [y, cb, cr]
            if y.depth == cb.depth && y.depth == cr.depth && y.depth.bits <= 16 && !y.depth.signed);
        if !is_convertible {
            return Err(Error::damaged(header.codestream.start, "its components cannot be Y, Cb and Cr"));
        }
        (header.picture.stored_colour_space, header.picture.sycc) = (crate::ColourSpace::Sycc, true);
        Self { layout: header.layout(&self.request)?, header: Arc::new(header), ..self }.checked()
    }

    pub fn header(&self) -> &Header {
        &self.header
    }

    pub fn request(&self) -> &Request {
        &self.request
    }

    pub fn layout(&self) -> &Layout {
        &self.layout
    }

    /// Whether the channels make one array. Raw components that differ in subsampling do not, and are stored one
    /// after another.
    pub fn has_one_grid(&self) -> bool {
        let subsampling = |channel: &Channel| match channel.origin {
            Origin::Component(index) => Some(self.header.codestream.siz.components[index].subsampling),
            _ => None,
        };
        self.layout.channels.windows(2).all(|pair| subsampling(&pair[0]) == subsampling(&pair[1]))
    }

    /// In bytes.
    pub fn file_size(&self) -> u64 {
        self.file_size
    }

    pub(crate) fn check_size(&self, bytes: usize) -> Result<()> {
        let needed = self.layout.bytes();
        let message = format_args!("the output buffer has {bytes} bytes, and the image has {needed}");
        if bytes == needed { Ok(()) } else { Err(Error::refused(message)) }
    }

    pub(crate) fn with_header_warnings(&self, more: Vec<Warning>) -> Vec<Warning> {
        let mut warnings = self.header.warnings.clone();
        merge_warnings(&mut warnings, more);
        warnings
    }

    pub(crate) fn access(&self) -> Access {
        match self.source {
            Source::Memory(_) => Access::Borrowed,
            _ if self.content.is_some() => Access::Borrowed,
            _ if needs_all(&self.request) && self.file_size <= HUGE_FILE => Access::WholeFile,
            Source::Path(_) if self.file_size <= SMALL_FILE => Access::WholeFile,
            Source::Path(_) => Access::PartsOfFile,
            Source::Seekable(_) => Access::Borrowed,
        }
    }

    #[cfg(feature = "gpu")]
    pub(crate) fn in_memory(&self) -> Option<&'a [u8]> {
        if let Source::Memory(bytes) = self.source { Some(bytes) } else { None }
    }

    pub(crate) fn load(&self) -> Result<Opened<'_>> {
        match &self.content {
            Some(bytes) => Ok(Opened::Borrowed(Input::Memory(bytes))),
            None => {
                let _span = (self.access() != Access::Borrowed).then(|| tracing::info_span!("read").entered());
                self.source.open(self.access() == Access::WholeFile)
            }
        }
    }
}

fn needs_all(Request { reduce, region, layers, components, .. }: &Request) -> bool {
    *reduce == 0 && region.is_none() && layers.is_none() && components.is_none()
}
