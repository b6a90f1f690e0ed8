//! The palette, component mapping and channel definition boxes (T.800 I.5.3.4 to I.5.3.6).

use crate::fields::Fields;
use crate::picture::{PictureChannel, Role};
use crate::{Depth, Error, Result};

/// Each box comes with its offset.
#[derive(Clone, Debug, Default)]
pub struct ChannelBoxes {
    palette: Option<(u64, Vec<Column>)>,
    /// For each channel: its component, and its column of the palette.
    mapping: Option<(u64, Vec<Mapping>)>,
    definitions: Option<(u64, Vec<Definition>)>,
}

#[derive(Clone, Debug)]
struct Column {
    depth: Depth,
    entries: Vec<i32>,
}

#[derive(Clone, Debug)]
struct Mapping {
    component: usize,
    column: Option<usize>,
}

#[derive(Clone, Debug)]
struct Definition {
    channel: usize,
    role: Role,
    colour: u16,
}

impl ChannelBoxes {
    pub fn read_palette(&mut self, mut fields: Fields) -> Result<()> {
        let (entries, count) = (fields.u16()?, fields.u8()?);
        fields.require(entries > 0 && count > 0, "is empty")?;
        let column = |&byte: &u8| Column { depth: Depth::from_byte(byte), entries: Vec::new() };
        let mut columns: Vec<Column> = fields.take(count.into())?.iter().map(column).collect();
        fields.require(columns.iter().all(|column| column.depth.bits <= Depth::MOST_BITS), "has too deep entries")?;
        for _ in 0..entries {
            for Column { depth, entries } in &mut columns {
                let (value, spare) = (fields.number(depth.bits.div_ceil(8).into())? as u32, 32 - depth.bits);
                entries.push(if depth.signed {
                    (value << spare) as i32 >> spare
                } else {
                    (value << spare >> spare) as i32
                });
            }
        }
        self.palette = Some((fields.offset, columns));
        Ok(())
    }

    pub fn read_mapping(&mut self, mut fields: Fields) -> Result<()> {
        let mut mapping = Vec::new();
        while !fields.rest.is_empty() || mapping.is_empty() {
            let (component, kind, column) = (fields.u16()?.into(), fields.u8()?, fields.u8()?.into());
            fields.require(kind < 2 && mapping.len() < 16384, "has an unknown kind of mapping, or too many")?;
            mapping.push(Mapping { component, column: (kind == 1).then_some(column) });
        }
        self.mapping = Some((fields.offset, mapping));
        Ok(())
    }

    pub fn read_definitions(&mut self, mut fields: Fields) -> Result<()> {
        let definitions = (0..fields.u16()?).map(|_| {
            let (channel, kind, colour) = (fields.u16()?.into(), fields.u16()?, fields.u16()?);
            let role = [Role::Colour, Role::Alpha, Role::PremultipliedAlpha].get(kind as usize).copied();
            Ok(Definition { channel, role: role.unwrap_or(Role::Other), colour })
        });
        let definitions = definitions.collect::<Result<_>>()?;
        self.definitions = Some((fields.offset, definitions));
        Ok(())
    }

    /// The channels that the palette makes of the components, if there is one.
    pub fn map(&self, components: &[PictureChannel]) -> Result<Option<Vec<PictureChannel>>> {
        let (offset, mapping) = match (&self.mapping, &self.palette) {
            (Some(mapping), _) => mapping,
            (None, Some((offset, _))) => return Err(Error::damaged(*offset, "the pclr box comes without a cmap box")),
            (None, None) => return Ok(None),
        };
        // Each channel gets a copy of its column.
        let entries = self.palette.as_ref().map_or(0, |palette| palette.1[0].entries.len());
        if entries * mapping.len() > 1 << 22 {
            return Err(Error::damaged(*offset, "the cmap box has too many channels for a palette of this size"));
        }
        let channels = mapping.iter().map(|mapping| {
            let mut channel = components.get(mapping.component)?.clone();
            if let Some(column) = mapping.column {
                let column = self.palette.as_ref()?.1.get(column)?;
                (channel.depth, channel.palette) = (column.depth, column.entries.clone());
            }
            Some(channel)
        });
        let channels = channels.collect::<Option<_>>().map(Some);
        channels.ok_or_else(|| Error::damaged(*offset, "the cmap box names a component or a palette that is not there"))
    }

    /// Gives the channels their roles, and puts the colours first and in their order. Tells whether there is a cdef.
    pub fn define(&self, channels: &mut Vec<PictureChannel>, colours: Option<usize>) -> Result<bool> {
        let Some((offset, definitions)) = &self.definitions else { return Ok(false) };
        let broken = |fault: &str| Error::damaged(*offset, format_args!("the cdef box {fault}"));
        let (mut roles, mut placed) = (vec![None; channels.len()], Vec::new());
        for definition in definitions {
            let role = roles.get_mut(definition.channel).ok_or_else(|| broken("names a channel that is not there"))?;
            *role = role.filter(|&role| role == Role::Colour).or(Some(definition.role));
            if definition.role == Role::Colour {
                // Some writers name no colour, or the whole image, for a channel that is in its usual place.
                let colour = if matches!(definition.colour, 0 | u16::MAX) {
                    definition.channel + 1
                } else {
                    definition.colour.into()
                };
                placed.push((colour, definition.channel));
            }
        }
        // A JPH file may leave out the colours that are in their usual places.
        for index in 0..colours.unwrap_or(0).min(roles.len()) {
            if roles[index].is_none() && placed.iter().all(|placed| placed.0 != index + 1) {
                roles[index] = Some(Role::Colour);
                placed.push((index + 1, index));
            }
        }
        placed.sort_unstable();
        let in_order = placed.iter().zip(1..).all(|(placed, colour)| placed.0 == colour);
        if !in_order || placed.len() < colours.unwrap_or(0).min(channels.len()) {
            return Err(broken("does not give each colour one channel"));
        }
        let with_role = |index: usize, role: Role| PictureChannel { role, ..channels[index].clone() };
        let others = roles.iter().enumerate().filter(|(_, role)| **role != Some(Role::Colour));
        let others = others.map(|(index, role)| with_role(index, role.unwrap_or(Role::Other)));
        *channels = placed.iter().map(|placed| with_role(placed.1, Role::Colour)).chain(others).collect();
        Ok(true)
    }
}
