//! The tables that marker segments define (T.81 B.2.4).

use undula_format::Result;
use undula_format::dct::ZIGZAG;
use undula_format::fields::Fields;

/// No code is a prefix of another, and the symbols of a DC table are under 16.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct HuffmanTable<'a> {
    /// Of the codes of 1 to 16 bits.
    pub counts: &'a [u8],
    /// In the order of their codes. There are at most 256.
    pub symbols: &'a [u8],
}

#[derive(Clone, Copy, Debug)]
pub struct Code {
    /// From the top bit, with zeros after them.
    pub bits: u16,
    pub length: u8,
    pub symbol: u8,
}

impl HuffmanTable<'_> {
    /// In rising order (Annex C).
    pub fn codes(self) -> impl Iterator<Item = Code> {
        let lengths = (1..).zip(self.counts).flat_map(|(length, &count)| std::iter::repeat_n(length, count.into()));
        lengths.zip(self.symbols).scan(0u32, |next, (length, &symbol)| {
            let bits = std::mem::replace(next, *next + (0x10000 >> length)) as u16;
            Some(Code { bits, length, symbol })
        })
    }
}

/// The symbols of the short codes, then all other runs and sizes up to 10, in rising order.
const fn ac_symbols(short: &[u8]) -> [u8; 162] {
    let (mut symbols, mut listed, mut count) = ([0; 162], [false; 256], 0);
    while count < short.len() {
        (symbols[count], listed[short[count] as usize]) = (short[count], true);
        count += 1;
    }
    let mut symbol = 0;
    while count < 162 {
        if !listed[symbol] && matches!(symbol % 16, 1..=10) {
            symbols[count] = symbol as u8;
            count += 1;
        }
        symbol += 1;
    }
    symbols
}

const DC_SYMBOLS: &[u8] = &[0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11];

/// Tables K.3 to K.6: DC and AC, each for luma and for chroma. Motion JPEG frames use them without defining them.
pub const TYPICAL: [[HuffmanTable<'static>; 2]; 2] = [
    [
        HuffmanTable { counts: &[0, 1, 5, 1, 1, 1, 1, 1, 1, 0, 0, 0, 0, 0, 0, 0], symbols: DC_SYMBOLS },
        HuffmanTable { counts: &[0, 3, 1, 1, 1, 1, 1, 1, 1, 1, 1, 0, 0, 0, 0, 0], symbols: DC_SYMBOLS },
    ],
    [
        HuffmanTable {
            counts: &[0, 2, 1, 3, 3, 2, 4, 3, 5, 5, 4, 4, 0, 0, 1, 125],
            symbols: &ac_symbols(
                b"\x01\x02\x03\x00\x04\x11\x05\x12\x21\x31\x41\x06\x13\x51\x61\x07\x22\x71\x14\x32\x81\x91\xA1\x08\
                  \x23\x42\xB1\xC1\x15\x52\xD1\xF0\x24\x33\x62\x72\x82",
            ),
        },
        HuffmanTable {
            counts: &[0, 2, 1, 2, 4, 4, 3, 4, 7, 5, 4, 4, 0, 1, 2, 119],
            symbols: &ac_symbols(
                b"\x00\x01\x02\x03\x11\x04\x05\x21\x31\x06\x12\x41\x51\x07\x61\x71\x13\x22\x32\x81\x08\x14\x42\x91\
                  \xA1\xB1\xC1\x09\x23\x33\x52\xF0\x15\x62\x72\xD1\x0A\x16\x24\x34\xE1\x25\xF1",
            ),
        },
    ],
];

/// The bounds L and U of each DC table of the arithmetic coder, as U × 16 + L, and Kx of each AC table.
pub(crate) type Conditioning = [[u8; 4]; 2];

pub(crate) struct Tables<'a> {
    pub steps: [Option<[u16; 64]>; 4],
    /// DC, then AC.
    pub huffman: [[Option<HuffmanTable<'a>>; 4]; 2],
    pub conditioning: Conditioning,
}

impl Default for Tables<'_> {
    fn default() -> Self {
        let huffman = TYPICAL.map(|[luma, chroma]| [Some(luma), Some(chroma), None, None]);
        Self { steps: [None; 4], huffman, conditioning: [[0x10; 4], [5; 4]] }
    }
}

/// The class or the precision of a table, which is 0 or 1, and its place.
fn destination(fields: &mut Fields) -> Result<(usize, usize)> {
    let byte = fields.u8()? as usize;
    fields.require(byte & !0x13 == 0, "names a table that cannot exist")?;
    Ok((byte >> 4, byte & 3))
}

impl<'a> Tables<'a> {
    pub fn read_steps(&mut self, mut fields: Fields) -> Result<()> {
        while !fields.rest.is_empty() {
            let (wide, place) = destination(&mut fields)?;
            let steps = self.steps[place].insert([0; 64]);
            for at in ZIGZAG {
                steps[at as usize] = fields.number(1 + wide)? as u16;
            }
        }
        Ok(())
    }

    pub fn read_huffman(&mut self, mut fields: Fields<'a>) -> Result<()> {
        while !fields.rest.is_empty() {
            let (class, place) = destination(&mut fields)?;
            let counts = fields.take(16)?;
            let symbols = fields.take(counts.iter().map(|&count| count as usize).sum())?;
            let used = counts.iter().fold(0u32, |used, &count| 2 * used + count as u32);
            fields.require(symbols.len() <= 256 && used <= 0x10000, "has more codes than there can be")?;
            fields.require(class == 1 || symbols.iter().all(|&size| size < 16), "has a DC size over 15")?;
            self.huffman[class][place] = Some(HuffmanTable { counts, symbols });
        }
        Ok(())
    }

    pub fn read_conditioning(&mut self, mut fields: Fields) -> Result<()> {
        while !fields.rest.is_empty() {
            // Some writers list all 16 places of a class, of which a scan can use 4.
            let (name, value) = (fields.u8()? as usize, fields.u8()?);
            fields.require(name < 32 && (name >= 16 || value & 15 <= value >> 4), "has a value out of range")?;
            if let Some(place) = self.conditioning[name >> 4].get_mut(name & 15) {
                *place = value;
            }
        }
        Ok(())
    }
}
