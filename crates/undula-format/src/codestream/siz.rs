//! The image, its tiles and its components on the reference grid (T.800 A.5.1, B.2, B.3).

use super::marker;
use crate::fields::Fields;
use crate::{Depth, Limit, Rect, Result, Span};

#[derive(Clone, Debug, PartialEq)]
pub struct Siz {
    /// Rsiz: the profile, and bit 14 for HTJ2K.
    pub capabilities: u16,
    pub image: Rect,
    /// Across, then down, as in all such pairs.
    pub tile_size: [u32; 2],
    pub tile_origin: [u32; 2],
    pub components: Vec<Component>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Component {
    pub depth: Depth,
    pub subsampling: [u32; 2],
}

impl Component {
    /// Its samples in a part of the reference grid.
    #[inline]
    pub fn samples(&self, area: Rect) -> Rect {
        if self.subsampling == [1, 1] { area } else { area.zip(self.subsampling, Span::subsample) }
    }
}

impl Siz {
    pub(crate) fn read(mut fields: Fields) -> Result<Self> {
        let capabilities = fields.u16()?;
        if capabilities & 0x8000 != 0 && capabilities & 0x0FFF != 0 {
            return Err(marker::part_2(fields.offset, capabilities.trailing_zeros() as usize));
        }
        let mut pair = || Ok::<_, crate::Error>([fields.u32()?, fields.u32()?]);
        let (end, start, tile_size, tile_origin) = (pair()?, pair()?, pair()?, pair()?);
        let image = Rect { x: Span::new(start[0], end[0]), y: Span::new(start[1], end[1]) };
        fields.require(!image.is_empty(), "gives an empty image")?;
        for axis in 0..2 {
            let holds_corner = start[axis].checked_sub(tile_origin[axis]).is_some_and(|gap| gap < tile_size[axis]);
            fields.require(holds_corner, "puts the first tile outside the image")?;
        }
        let count = fields.u16()?;
        fields.require((1..=16384).contains(&count), "must give from 1 to 16,384 components")?;
        let components = (0..count).map(|_| {
            let (depth, subsampling) = (Depth::from_byte(fields.u8()?), [fields.u8()?, fields.u8()?].map(u32::from));
            fields.require(depth.bits <= 38, "gives more than 38 bits")?;
            fields.require(!subsampling.contains(&0), "gives a subsampling of 0")?;
            if depth.bits > Depth::MOST_BITS {
                let feature = format_args!("samples of {} bits; the most is {}", depth.bits, Depth::MOST_BITS);
                return Err(fields.unsupported(feature));
            }
            Ok(Component { depth, subsampling })
        });
        let siz = Self { capabilities, image, tile_size, tile_origin, components: components.collect::<Result<_>>()? };
        fields.require(siz.tiles().area() <= 65535, "gives more than 65,535 tiles")?;
        Limit::Components.check(count.into())?;
        Limit::Tiles.check(siz.tiles().area())?;
        Ok(siz)
    }

    pub(crate) fn write(&self, out: &mut Vec<u8>) {
        marker::write(out, marker::SIZ, |out| {
            let Rect { x, y } = self.image;
            out.extend(self.capabilities.to_be_bytes());
            let pairs = [[x.end, y.end], [x.start, y.start], self.tile_size, self.tile_origin];
            out.extend(pairs.as_flattened().iter().flat_map(|field| field.to_be_bytes()));
            out.extend((self.components.len() as u16).to_be_bytes());
            for Component { depth, subsampling: [across, down] } in &self.components {
                out.extend([depth.to_byte(), *across as u8, *down as u8]);
            }
        });
    }

    /// The columns and rows of all tiles.
    pub fn tiles(&self) -> Rect {
        self.tiles_in(self.image)
    }

    /// The columns and rows of the tiles that touch a part of the image, which is not empty.
    pub fn tiles_in(&self, area: Rect) -> Rect {
        area.zip([0, 1], |span, axis| {
            let tile = |at: u32| (at - self.tile_origin[axis]) / self.tile_size[axis];
            Span::new(tile(span.start), tile(span.end - 1) + 1)
        })
    }

    /// A tile's part of the image.
    pub fn tile(&self, column: u32, row: u32) -> Rect {
        self.image.zip([(0, column), (1, row)], |image, (axis, index)| {
            let start = self.tile_origin[axis] + index * self.tile_size[axis];
            image.intersect(Span::new(start, start.saturating_add(self.tile_size[axis])))
        })
    }
}
