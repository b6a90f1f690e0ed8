//! The colour specification box (T.800 I.5.3.3, T.801 M.11.7.2, T.814 D.4).

use super::Boxes;
use crate::Result;
use crate::fields::Fields;
use std::fmt;

/// What the colour channels hold. An ICC profile may tell more exactly.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum ColourSpace {
    /// The file does not say.
    #[default]
    Unspecified,
    Grey,
    Rgb,
    Sycc,
    Cmyk,
    CieLab,
    /// One that is neither converted nor fit to be shown as grey or RGB.
    Other {
        name: &'static str,
        colours: usize,
    },
}

impl ColourSpace {
    /// How many channels it takes.
    pub fn colours(self) -> Option<usize> {
        match self {
            Self::Unspecified => None,
            Self::Grey => Some(1),
            Self::Rgb | Self::Sycc | Self::CieLab => Some(3),
            Self::Cmyk => Some(4),
            Self::Other { colours, .. } => Some(colours),
        }
    }

    fn other(name: &'static str, colours: usize) -> Option<Self> {
        Some(Self::Other { name, colours })
    }

    fn enumerated(number: u32) -> Option<Self> {
        match number {
            0 => Self::other("bi-level with 1 for black", 1),
            1 | 3 | 4 => Self::other("YCbCr", 3),
            9 => Self::other("PhotoYCC", 3),
            11 => Self::other("CMY", 3),
            12 => Some(Self::Cmyk),
            13 => Self::other("YCCK", 4),
            14 => Some(Self::CieLab),
            15 | 17 => Some(Self::Grey),
            16 => Some(Self::Rgb),
            18 => Some(Self::Sycc),
            19 => Self::other("CIEJab", 3),
            20 => Self::other("e-sRGB", 3),
            21 => Self::other("ROMM-RGB", 3),
            22 | 23 => Self::other("YPbPr", 3),
            24 => Self::other("e-sYCC", 3),
            _ => None,
        }
    }

    /// Its number in a colr box.
    pub(super) fn number(self) -> Option<u32> {
        (0..=24).rev().find(|&number| Self::enumerated(number) == Some(self))
    }

    pub fn of_profile(profile: &[u8]) -> Option<Self> {
        match profile.get(16..20)? {
            b"GRAY" => Some(Self::Grey),
            b"RGB " => Some(Self::Rgb),
            b"CMYK" => Some(Self::Cmyk),
            b"Lab " => Some(Self::CieLab),
            b"XYZ " => Self::other("XYZ", 3),
            b"YCbr" => Self::other("YCbCr", 3),
            b"CMY " => Self::other("CMY", 3),
            _ => None,
        }
    }

    /// From the code points of ITU-T H.273. Full-range BT.601 is the matrix of sYCC.
    fn parameterised(mut fields: Fields) -> Result<Option<Self>> {
        fields.take(4)?;
        Ok(match (fields.u16()?, fields.u8()? >= 0x80) {
            (0, _) => Some(Self::Rgb),
            (5 | 6, true) => Some(Self::Sycc),
            _ => Self::other("YCbCr", 3),
        })
    }
}

impl fmt::Display for ColourSpace {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Unspecified => "unspecified",
            Self::Grey => "grey",
            Self::Rgb => "RGB",
            Self::Sycc => "sYCC",
            Self::Cmyk => "CMYK",
            Self::CieLab => "CIELab",
            Self::Other { name, .. } => name,
        })
    }
}

impl Boxes {
    pub(super) fn read_colour(&mut self, mut fields: Fields) -> Result<()> {
        if self.colour_space != ColourSpace::Unspecified {
            return Ok(());
        }
        let method = fields.take(3)?[0];
        let space = match method {
            1 => ColourSpace::enumerated(fields.u32()?),
            2 | 3 => ColourSpace::of_profile(fields.rest),
            5 => ColourSpace::parameterised(fields)?,
            // The standard has readers pass over the methods that they do not know.
            _ => return Ok(()),
        };
        self.colour_space = space.ok_or_else(|| fields.unsupported("the colour space of a colr box"))?;
        if let (1, ColourSpace::CieLab, Some(values)) =
            (method, self.colour_space, fields.rest.as_chunks().0.first_chunk())
        {
            self.lab_ranges = Some(values.map(u32::from_be_bytes));
        }
        self.colour_method = method;
        self.icc_profile = matches!(method, 2 | 3).then(|| fields.rest.to_vec());
        Ok(())
    }
}
