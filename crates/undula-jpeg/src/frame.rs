//! The geometry and the colours of a JPEG image (T.81 A.1), whatever its entropy coding.

use crate::Grid;
use undula_format::dct::Upsampling;
use undula_format::{Error, Result};

/// Quantised coefficients, row by row: the horizontal frequency changes fastest.
pub type Block = [i16; 64];

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Frame {
    pub width: u32,
    pub height: u32,
    /// The bits of a sample: 8 or 12.
    pub precision: u8,
    pub colour: Colour,
    /// From one to four.
    pub components: Vec<Component>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Component {
    /// Its blocks in an MCU, across and down, each from 1 to 4.
    pub sampling: [u8; 2],
    /// The quantisation table, in the order of a [`Block`].
    pub steps: [u16; 64],
}

/// What the components hold.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Colour {
    Grey,
    YCbCr,
    Rgb,
    /// `inverted` is Adobe's way, in which 0 is full ink.
    Cmyk {
        inverted: bool,
    },
    /// CMYK whose first three, each inverted once more, were coded as if they were red, green and blue.
    Ycck {
        inverted: bool,
    },
    /// Any number of components, which are taken as they are.
    Unknown,
}

impl Colour {
    pub fn suits(self, components: usize) -> bool {
        match self {
            Self::Grey => components == 1,
            Self::YCbCr | Self::Rgb => components == 3,
            Self::Cmyk { .. } | Self::Ycck { .. } => components == 4,
            Self::Unknown => true,
        }
    }

    /// Whether the first three components are converted to red, green and blue.
    #[inline(always)]
    pub fn is_ycc(self) -> bool {
        matches!(self, Self::YCbCr | Self::Ycck { .. })
    }

    /// Whether a channel is inverted after that, so that 0 is no ink. A signed sample `x` becomes `-1 - x`.
    #[inline(always)]
    pub fn inverts(self, channel: usize) -> bool {
        match self {
            Self::Cmyk { inverted } => inverted,
            Self::Ycck { inverted } => inverted == (channel == 3),
            _ => false,
        }
    }
}

impl Frame {
    pub fn largest_sampling(&self) -> [u32; 2] {
        [0, 1].map(|axis| self.components.iter().map(|component| component.sampling[axis].into()).max().unwrap_or(1))
    }

    /// The MCUs of an interleaved scan, across and down.
    pub fn mcus(&self) -> [u32; 2] {
        let [across, down] = self.largest_sampling();
        [self.width.div_ceil(8 * across), self.height.div_ceil(8 * down)]
    }

    /// The width and the height of a component.
    pub fn size(&self, component: usize) -> [u32; 2] {
        let (sampling, largest) = (self.components[component].sampling, self.largest_sampling());
        let sides = [self.width, self.height];
        [0, 1].map(|axis| (sides[axis] as u64 * sampling[axis] as u64).div_ceil(largest[axis].into()) as u32)
    }

    /// The blocks of a component that hold samples, across and down.
    pub fn blocks(&self, component: usize) -> [u32; 2] {
        self.size(component).map(|side| side.div_ceil(8))
    }

    /// The same, with those that only fill an MCU.
    pub fn padded_blocks(&self, component: usize) -> [u32; 2] {
        let (sampling, mcus) = (self.components[component].sampling, self.mcus());
        [0, 1].map(|axis| mcus[axis] * sampling[axis] as u32)
    }

    /// The pixels to each sample of a component, across and down, if those are whole numbers.
    pub fn subsampling(&self, component: usize) -> Option<[u32; 2]> {
        let (sampling, largest) = (self.components[component].sampling.map(u32::from), self.largest_sampling());
        let ratios = [0, 1].map(|axis| largest[axis] / sampling[axis]);
        ([0, 1].map(|axis| ratios[axis] * sampling[axis]) == largest).then_some(ratios)
    }

    /// libjpeg-turbo's choice.
    pub fn upsampling(&self, component: usize) -> Upsampling {
        match (self.subsampling(component), self.size(component)[0]) {
            (Some([2, 1]), 3..) => Upsampling::DoubleAcross,
            (Some([1, 2]), _) => Upsampling::DoubleDown,
            (Some([2, 2]), 3..) => Upsampling::DoubleBoth,
            _ => Upsampling::Repeat,
        }
    }

    /// For a frame that was not read from a file.
    pub fn check(&self) -> Result<()> {
        let count = self.components.len();
        let fault = if !matches!([self.width, self.height], [1..=0xFFFF, 1..=0xFFFF]) {
            "a side is outside 1 to 65,535".into()
        } else if !matches!((self.precision, count), (8 | 12, 1..=4)) {
            "it needs a precision of 8 or 12, and 1 to 4 components".into()
        } else if !self.components.iter().all(|component| matches!(component.sampling, [1..=4, 1..=4])) {
            "a sampling factor is outside 1 to 4".into()
        } else if !self.colour.suits(count) {
            format!("the colours {:?} do not suit its {count} components", self.colour)
        } else {
            return Ok(());
        };
        Err(Error::refused(format_args!("not a possible JPEG frame: {fault}")))
    }

    /// The same, and that the grids cover its components.
    pub fn check_grids(&self, grids: &[Grid]) -> Result<()> {
        self.check()?;
        let covers = |(component, grid): (usize, &Grid)| {
            let [across, down] = self.blocks(component).map(|count| count as usize);
            grid.across >= across && grid.across.saturating_mul(down - 1).saturating_add(across) <= grid.blocks.len()
        };
        if grids.len() == self.components.len() && grids.iter().enumerate().all(covers) {
            return Ok(());
        }
        Err(Error::refused("the grids of DCT blocks do not cover the components of their frame"))
    }
}
