//! The coding parameters of an image or a tile: COD, COC, QCD, QCC, RGN and POC (T.800 A.6).

use super::marker::{self, COC, COD, POC, QCC, QCD, RGN};
use super::quantisation::Quantisation;
use crate::fields::Fields;
use crate::plan::Style;
use crate::{Error, Result, Wavelet};
use std::fmt;
use std::ops::Range;
use std::str::FromStr;

#[derive(Clone, Debug)]
pub struct Coding {
    pub order: Order,
    pub layers: u16,
    pub colour_transform: bool,
    pub sop: bool,
    pub eph: bool,
    pub components: Vec<ComponentCoding>,
    /// If there are any, they replace `order`.
    pub progressions: Vec<Progression>,
    progressions_scope: Scope,
    /// How many markers have been for all components.
    sweeps: usize,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct ComponentCoding {
    pub partition: Partition,
    pub quantisation: Quantisation,
    pub roi_shift: u8,
    /// Of the markers that set `partition` and `quantisation`; 0 for none.
    ranks: [u8; 2],
}

/// How a component is cut into bands, precincts and blocks.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Partition {
    pub levels: u8,
    pub wavelet: Wavelet,
    pub block_log2: [u8; 2],
    pub style: Style,
    /// For each resolution: the exponent down above that across.
    pub(crate) precincts: [u8; 33],
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Order {
    Lrcp,
    Rlcp,
    Rpcl,
    Pcrl,
    Cprl,
}

/// The packets of these resolutions and components, below this layer, that have not come before.
#[derive(Clone, Debug)]
pub struct Progression {
    pub order: Order,
    pub resolutions: Range<usize>,
    pub components: Range<usize>,
    pub layers: u16,
}

/// The header that a marker stands in.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Scope {
    Main,
    Tile,
}

impl Coding {
    pub(crate) const MARKERS: [u16; 6] = [COD, COC, QCD, QCC, RGN, POC];

    pub(crate) fn new(components: usize) -> Self {
        Self {
            order: Order::Lrcp,
            layers: 0,
            colour_transform: false,
            sop: false,
            eph: false,
            components: vec![ComponentCoding::default(); components],
            progressions: Vec::new(),
            progressions_scope: Scope::Main,
            sweeps: 0,
        }
    }

    /// A marker that the main header must have and lacks.
    pub(crate) fn missing(&self) -> Option<&'static str> {
        let unquantised = self.components.iter().any(|component| component.ranks[1] == 0);
        (self.layers == 0).then_some("COD").or(unquantised.then_some("QCD"))
    }

    /// Applies one of [`Self::MARKERS`].
    pub(crate) fn apply(&mut self, marker: u16, mut fields: Fields, scope: Scope) -> Result<()> {
        if marker == POC {
            return self.add_progressions(fields, scope);
        }
        let for_all = matches!(marker, COD | QCD);
        let mut chosen = 0..self.components.len();
        if for_all {
            // A few bytes each, they would take time for every component without end.
            self.sweeps += 1;
            fields.require(self.sweeps <= 8 || self.sweeps * chosen.end <= 1 << 16, "is repeated too often")?;
        } else {
            let index = self.component_index(&mut fields)?;
            fields.require(index < chosen.end, "names a component that the image lacks")?;
            chosen = index..index + 1;
        }
        // A tile's markers override the main header's; within each, one component's override those for all.
        let rank = 1 + 2 * scope as u8 + !for_all as u8;
        match marker {
            COD | COC => {
                let flags = fields.u8()?;
                if for_all {
                    self.read_progression(flags, &mut fields)?;
                }
                let partition = Partition::read(flags & 1 != 0, fields)?;
                for component in self.components[chosen].iter_mut().filter(|component| component.ranks[0] <= rank) {
                    (component.partition, component.ranks[0]) = (partition, rank);
                }
            }
            QCD | QCC => {
                let quantisation = Quantisation::read(fields)?;
                for component in self.components[chosen].iter_mut().filter(|component| component.ranks[1] <= rank) {
                    (component.quantisation, component.ranks[1]) = (quantisation.clone(), rank);
                }
            }
            _ if fields.u8()? != 0 => return Err(marker::part_2(fields.offset, 10)),
            _ => self.components[chosen.start].roi_shift = fields.u8()?,
        }
        Ok(())
    }

    fn component_index(&self, fields: &mut Fields) -> Result<usize> {
        Ok(fields.number(if self.components.len() < 257 { 1 } else { 2 })? as usize)
    }

    fn read_progression(&mut self, flags: u8, fields: &mut Fields) -> Result<()> {
        if flags & 0x18 != 0 {
            return Err(fields.unsupported("an offset code-block partition (JPEG 2000 Part 2)"));
        }
        fields.require(flags < 8, "has unknown flags")?;
        (self.sop, self.eph) = (flags & 2 != 0, flags & 4 != 0);
        (self.order, self.layers) = (Order::read(fields)?, fields.u16()?);
        fields.require(self.layers > 0, "gives no layers")?;
        self.colour_transform = match fields.u8()? {
            transform @ ..2 => transform == 1,
            _ => return Err(marker::part_2(fields.offset, 8)),
        };
        Ok(())
    }

    fn add_progressions(&mut self, mut fields: Fields, scope: Scope) -> Result<()> {
        if std::mem::replace(&mut self.progressions_scope, scope) != scope {
            self.progressions.clear();
        }
        while !fields.rest.is_empty() {
            fields.require(self.progressions.len() < 1 << 14, "gives more than 16,384 progressions")?;
            let (resolution, component) = (fields.u8()? as usize, self.component_index(&mut fields)?);
            let (layers, resolution_end) = (fields.u16()?, fields.u8()? as usize);
            let component_end = match self.component_index(&mut fields)? {
                0 => usize::MAX,
                end => end,
            };
            let (resolutions, components) = (resolution..resolution_end, component..component_end);
            self.progressions.push(Progression { order: Order::read(&mut fields)?, resolutions, components, layers });
        }
        Ok(())
    }
}

impl Default for Partition {
    fn default() -> Self {
        let (wavelet, style) = (Wavelet::default(), Style::default());
        Self { levels: 0, wavelet, block_log2: [6, 6], style, precincts: [0xFF; 33] }
    }
}

impl Partition {
    fn read(has_precincts: bool, mut fields: Fields) -> Result<Self> {
        let (levels, across, down, style) = (fields.u8()?, fields.u8()?, fields.u8()?, Style(fields.u8()?));
        if levels >= 0x80 {
            return Err(marker::part_2(fields.offset, 5));
        }
        fields.require(levels <= 32, "gives more than 32 wavelet levels")?;
        fields.require(across.saturating_add(down) <= 8, "gives code-blocks of more than 4,096 samples")?;
        fields.require(style.has(Style::HT) || !style.has(Style::MIXED), "gives an unknown code-block style")?;
        let wavelet = match fields.u8()? {
            0 => Wavelet::Irreversible,
            1 => Wavelet::Reversible,
            _ => return Err(marker::part_2(fields.offset, 6)),
        };
        let mut partition = Self { levels, wavelet, block_log2: [across + 2, down + 2], style, ..Self::default() };
        if has_precincts {
            let sizes = fields.take(levels as usize + 1)?;
            fields
                .require(sizes[1..].iter().all(|size| size & 15 > 0 && size >> 4 > 0), "gives too small precincts")?;
            partition.precincts[..sizes.len()].copy_from_slice(sizes);
        }
        Ok(partition)
    }

    /// On the grid of a resolution.
    #[inline]
    pub fn precinct_log2(&self, resolution: usize) -> [u32; 2] {
        [self.precincts[resolution] as u32 & 15, self.precincts[resolution] as u32 >> 4]
    }

    /// The size of a precinct, and of a block, in the bands of a resolution (B.6, B.7).
    #[inline]
    pub(crate) fn band_cells_log2(&self, resolution: usize) -> ([u32; 2], [u32; 2]) {
        let precinct = self.precinct_log2(resolution).map(|log2| log2 - (resolution > 0) as u32);
        (precinct, [0, 1].map(|axis| precinct[axis].min(self.block_log2[axis].into())))
    }
}

impl Order {
    pub const ALL: [Self; 5] = [Self::Lrcp, Self::Rlcp, Self::Rpcl, Self::Pcrl, Self::Cprl];

    fn read(fields: &mut Fields) -> Result<Self> {
        let order = Self::ALL.get(fields.u8()? as usize).copied();
        order.ok_or_else(|| fields.invalid("gives an unknown progression order"))
    }
}

impl fmt::Display for Order {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(["LRCP", "RLCP", "RPCL", "PCRL", "CPRL"][*self as usize])
    }
}

impl FromStr for Order {
    type Err = Error;

    fn from_str(name: &str) -> Result<Self> {
        let order = Self::ALL.into_iter().find(|order| order.to_string().eq_ignore_ascii_case(name));
        order.ok_or_else(|| {
            Error::refused(format_args!("unknown progression {name:?}: use LRCP, RLCP, RPCL, PCRL or CPRL"))
        })
    }
}
