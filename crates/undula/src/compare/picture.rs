//! The samples of one picture, wherever they lie.

use super::{Colour, Shape};
use crate::{ColourSpace, Depth, Frame, Header, Image, Layout, Pixels, Result};
use std::borrow::Cow;
use undula_format::Error;
use undula_format::encode::{Raster, Strides};
use undula_metrics::View;

impl<'a> Pixels<'a> {
    pub(super) fn host(self) -> Result<&'a [u8]> {
        match self {
            Self::Host(bytes) => Ok(bytes),
            #[cfg(feature = "gpu")]
            Self::Gpu(_) => {
                Err(Error::refused("the samples are on a GPU: compare them there, or copy them to the host"))
            }
        }
    }

    pub(super) fn to_host(self) -> Result<Cow<'a, [u8]>> {
        match self {
            Self::Host(bytes) => Ok(bytes.into()),
            #[cfg(feature = "gpu")]
            Self::Gpu(buffer) => {
                let mut bytes = undula_format::limit::zeroed(buffer.len())?;
                buffer.download(&mut bytes).map(|()| bytes.into())
            }
        }
    }

    fn len(self) -> usize {
        match self {
            Self::Host(bytes) => bytes.len(),
            #[cfg(feature = "gpu")]
            Self::Gpu(buffer) => buffer.len(),
        }
    }
}

#[cfg(feature = "gpu")]
impl<'a> From<Pixels<'a>> for undula_gpu::Pixels<'a> {
    fn from(pixels: Pixels<'a>) -> Self {
        match pixels {
            Pixels::Host(bytes) => Self::Host(bytes),
            Pixels::Gpu(buffer) => Self::Device(buffer),
        }
    }
}

/// Samples to compare, on the host or on a GPU.
#[derive(Clone, Debug)]
pub struct Picture<'a> {
    pub shape: Shape,
    /// Each channel's first sample is at (0, 0).
    pub raster: Raster,
    pub pixels: Pixels<'a>,
}

impl<'a> Picture<'a> {
    /// Its channels have these sizes and depths, of which the largest counts. Without a colour space, one or two
    /// channels are grey, and three or four RGB.
    pub fn new(
        channels: impl IntoIterator<Item = ([u32; 2], Depth)>,
        space: ColourSpace,
        raster: Raster,
        pixels: Pixels<'a>,
    ) -> Self {
        let (sizes, depths): (Vec<_>, Vec<_>) = channels.into_iter().unzip();
        let signed = depths.iter().any(|depth| depth.signed);
        let bits = depths.iter().map(|depth| depth.bits + (signed && !depth.signed) as u8).max().unwrap_or(0);
        let colour = match (space, &sizes[..]) {
            (ColourSpace::Grey, _) | (ColourSpace::Unspecified, [_] | [_, _]) => Colour::Grey,
            (ColourSpace::Rgb, [a, b, c, ..]) | (ColourSpace::Unspecified, [a, b, c] | [a, b, c, _])
                if a == b && a == c =>
            {
                Colour::Rgb
            }
            _ => Colour::Other,
        };
        Self { shape: Shape { sizes, depth: Depth { bits, signed }, colour }, raster, pixels }
    }

    /// Of decoded samples.
    pub fn decoded(layout: &Layout, header: &Header, pixels: Pixels<'a>) -> Self {
        let strides = layout.channels.iter().map(|channel| {
            let across = channel.step as isize;
            Strides { offset: channel.offset as isize, across, down: across * channel.width as isize }
        });
        let channels = layout.channels.iter().map(|channel| ([channel.width, channel.height], channel.depth));
        // A request may have left out or converted the colours.
        let is_whole = layout.channels.len() == header.picture.channels.len();
        let space = if is_whole { header.picture.colour_space() } else { ColourSpace::Unspecified };
        Self::new(channels, space, Raster { sample: layout.sample, components: strides.collect() }, pixels)
    }

    /// Samples are never scaled, and PNG or an array cannot name a depth such as 12 bits. So the lesser depth counts.
    pub(super) fn shared_shape(&self, other: &Picture) -> Result<Shape> {
        let (ours, theirs) = (&self.shape, &other.shape);
        if ours.sizes.is_empty() || theirs.sizes.is_empty() {
            return Err(Error::refused("an image has no channels"));
        }
        let is_video = |shape: &Shape| shape.colour == Colour::YCbCr;
        if ours.sizes != theirs.sizes || self.raster.sample != other.raster.sample || is_video(ours) != is_video(theirs)
        {
            return Err(different(ours, theirs));
        }
        let depth = if ours.depth.bits <= theirs.depth.bits { ours.depth } else { theirs.depth };
        let colour = if ours.colour == theirs.colour { ours.colour } else { Colour::Other };
        Ok(Shape { sizes: ours.sizes.clone(), depth, colour })
    }

    pub(super) fn check(&self, shape: &Shape) -> Result<()> {
        View { raster: &self.raster, pixels: () }.extent(shape, self.pixels.len()).map(drop)
    }

    #[cfg(feature = "gpu")]
    pub(super) fn gpu(&self) -> Option<&crate::Gpu> {
        if let Pixels::Gpu(buffer) = self.pixels { Some(buffer.gpu()) } else { None }
    }
}

pub(super) fn different(reference: &Shape, other: &Shape) -> crate::Error {
    Error::refused(format_args!("the shapes differ: the reference is {reference}, and the other {other}"))
}

impl<'a> From<Frame<'a>> for Picture<'a> {
    fn from(Frame { description, raster, pixels }: Frame<'a>) -> Self {
        let (mut raster, components) = (raster.clone(), description.components.iter());
        let areas = components.clone().map(|component| component.samples(description.area()));
        for (strides, area) in raster.components.iter_mut().zip(areas.clone()) {
            strides.offset = strides.index(area.x.start, area.y.start) as isize;
        }
        let channels = areas.zip(components).map(|(area, component)| ([area.width(), area.height()], component.depth));
        Self::new(channels, description.colour_space, raster, pixels)
    }
}

impl<'a> From<&'a Image> for Picture<'a> {
    fn from(image: &'a Image) -> Self {
        Self::decoded(&image.layout, &image.header, Pixels::Host(image.samples.bytes()))
    }
}

#[cfg(feature = "gpu")]
impl<'a> From<&'a crate::GpuImage> for Picture<'a> {
    fn from(image: &'a crate::GpuImage) -> Self {
        Self::decoded(&image.layout, &image.header, Pixels::Gpu(&image.samples))
    }
}
