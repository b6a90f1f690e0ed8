//! The picture that a file shows: its components with the palette, the channel order and sYCC applied.

use crate::codestream::MainHeader;
use crate::jp2::{Boxes, ColourSpace, ignored};
use crate::{Depth, Rect, Span, Warning};

#[derive(Clone, Debug, PartialEq)]
pub struct Picture {
    /// Its pixels, on a grid that is `subsampling` times coarser than the reference grid.
    pub area: Rect,
    /// What the subsampling of all channels has in common.
    pub subsampling: [u32; 2],
    /// The colours in their order, then the others.
    pub channels: Vec<PictureChannel>,
    /// Of the channels as they are stored.
    pub stored_colour_space: ColourSpace,
    /// Whether decoding turns the first three channels from sYCC into RGB.
    pub sycc: bool,
}

#[derive(Clone, Debug, PartialEq)]
pub struct PictureChannel {
    pub component: usize,
    /// If not empty, the component's samples index it.
    pub palette: Vec<i32>,
    pub depth: Depth,
    pub role: Role,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Role {
    Colour,
    Alpha,
    PremultipliedAlpha,
    /// The file does not say.
    Other,
}

impl Picture {
    pub(crate) fn new(main: &MainHeader, boxes: Option<&Boxes>, warnings: &mut Vec<Warning>) -> Self {
        let components = &main.siz.components;
        let plain = |(component, depth)| PictureChannel { component, palette: Vec::new(), depth, role: Role::Other };
        let mut channels: Vec<_> = components.iter().map(|component| component.depth).enumerate().map(plain).collect();
        let (mut space, mut defined) = (ColourSpace::Unspecified, false);
        if let Some(boxes) = boxes {
            check_declared_size(main, boxes, warnings);
            space = boxes.colour_space;
            // The definitions are about the palette's channels, so they fall with it.
            let result = boxes.channels.map(&channels).and_then(|mapped| {
                if let Some(mapped) = mapped {
                    channels = mapped;
                }
                boxes.channels.define(&mut channels, space.colours())
            });
            defined = result.map_err(|error| warnings.push(ignored(error))).unwrap_or(false);
        }
        if space.colours().is_some_and(|colours| colours > channels.len()) {
            warnings.push(Warning::new(main.start, format_args!("the image has too few channels to be {space}")));
            space = ColourSpace::Unspecified;
        }
        let steps = |index: usize| components[channels[index].component].subsampling;
        let convertible = matches!(&channels[..], [y, cb, cr, ..]
            if y.depth == cb.depth && y.depth == cr.depth && y.depth.bits <= 16 && !y.depth.signed);
        if space == ColourSpace::Unspecified && convertible && channels.len() == 3 {
            // Nothing but chroma is ever subsampled like this.
            if steps(0) == [1, 1] && steps(1) != [1, 1] && steps(1) == steps(2) {
                space = ColourSpace::Sycc;
            }
        }
        let subsampling =
            [0, 1].map(|axis| (0..channels.len()).map(|index| steps(index)[axis]).fold(0, common_divisor));
        if !defined {
            let usual = if matches!(channels.len(), 3 | 4) { 3 } else { (channels.len() < 3) as usize };
            channels[..space.colours().unwrap_or(usual)].iter_mut().for_each(|channel| channel.role = Role::Colour);
        }
        let (area, sycc) =
            (main.siz.image.zip(subsampling, Span::subsample), space == ColourSpace::Sycc && convertible);
        Self { area, subsampling, channels, stored_colour_space: space, sycc }
    }

    /// Whether the channels are the `count` components themselves, in their order.
    pub(crate) fn shows_components(&self, count: usize) -> bool {
        let is_own =
            |(index, channel): (usize, &PictureChannel)| channel.component == index && channel.palette.is_empty();
        self.channels.len() == count && self.channels.iter().enumerate().all(is_own)
    }

    /// Of the decoded pixels. It is sYCC only for samples that are signed, of unequal depth or of more than 16 bits.
    pub fn colour_space(&self) -> ColourSpace {
        if self.sycc { ColourSpace::Rgb } else { self.stored_colour_space }
    }
}

fn check_declared_size(main: &MainHeader, boxes: &Boxes, warnings: &mut Vec<Warning>) {
    let Some((offset, declared)) = boxes.declared else {
        return warnings.push(Warning::new(main.start, "the file has no ihdr box"));
    };
    let (siz, size) = (&main.siz, |area: Rect| [area.width(), area.height(), main.siz.components.len() as u32]);
    // Writers differ on whether a subsampled image has the size of the reference grid.
    if declared != size(siz.image) && siz.components.iter().all(|one| declared != size(one.samples(siz.image))) {
        warnings.push(Warning::new(offset, "the ihdr box disagrees with the codestream, whose size is used"));
    }
}

fn common_divisor(a: u32, b: u32) -> u32 {
    if b == 0 { a } else { common_divisor(b, a % b) }
}
