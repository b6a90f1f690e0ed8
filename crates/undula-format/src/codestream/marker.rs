//! Markers and their segments (T.800 A.1).

use crate::fields::Fields;
use crate::{Error, Reader, Result};

pub const SOC: u16 = 0xFF4F;
pub const CAP: u16 = 0xFF50;
pub const SIZ: u16 = 0xFF51;
pub const COD: u16 = 0xFF52;
pub const COC: u16 = 0xFF53;
pub const TLM: u16 = 0xFF55;
pub const PLT: u16 = 0xFF58;
pub const QCD: u16 = 0xFF5C;
pub const QCC: u16 = 0xFF5D;
pub const RGN: u16 = 0xFF5E;
pub const POC: u16 = 0xFF5F;
pub const PPM: u16 = 0xFF60;
pub const PPT: u16 = 0xFF61;
pub const CRG: u16 = 0xFF63;
pub const COM: u16 = 0xFF64;
pub const SOT: u16 = 0xFF90;
pub const SOP: u16 = 0xFF91;
pub const EPH: u16 = 0xFF92;
pub const SOD: u16 = 0xFF93;
pub const EOC: u16 = 0xFFD9;

/// What the low bits of Rsiz announce when its top bit is set (T.801 Table A.2).
pub const EXTENSIONS: [&str; 12] = [
    "a variable DC offset",
    "variable scalar quantisation",
    "trellis-coded quantisation",
    "visual masking",
    "single-sample overlap",
    "arbitrary decomposition styles",
    "arbitrary wavelet kernels",
    "arbitrary symmetric wavelet kernels",
    "a multiple component transform",
    "a non-linear point transform",
    "regions of interest of arbitrary shape",
    "precinct-dependent quantisation",
];

pub fn part_2(offset: u64, extension: usize) -> Error {
    Error::unsupported(offset, format_args!("{} (JPEG 2000 Part 2)", EXTENSIONS[extension]))
}

/// Appends a marker with the fields that `fill` appends, which are at most 65,533 bytes.
pub fn write(out: &mut Vec<u8>, marker: u16, fill: impl FnOnce(&mut Vec<u8>)) {
    out.extend(marker.to_be_bytes());
    let start = out.len();
    out.extend([0, 0]);
    fill(out);
    let length = u16::try_from(out.len() - start).expect("the fields fit a marker segment");
    out[start..][..2].copy_from_slice(&length.to_be_bytes());
}

/// The marker at `offset`, or `None` where the file ends.
#[inline]
pub fn peek(reader: &mut Reader, offset: u64) -> Result<Option<u16>> {
    Ok(reader.bytes(offset, 2)?.try_into().ok().map(u16::from_be_bytes))
}

/// Reads the marker at `*offset` with its segment, and moves past them. SOT, SOD and EOC stay where they are,
/// and have no fields here.
pub fn read<'r>(reader: &'r mut Reader, offset: &mut u64) -> Result<(u16, Fields<'r>)> {
    let start = *offset;
    let cut =
        |end: u64, size: u64| Error::truncated(size, format_args!("a header lacks at least {} bytes", end - size));
    let size = reader.input().size();
    let marker = peek(reader, start)?.ok_or_else(|| cut(start + 2, size))?;
    let mut fields = Fields { rest: &[], offset: start, name: name(marker) };
    match marker {
        SOT | SOD | EOC => return Ok((marker, fields)),
        0xFF30..=0xFF3F => *offset += 2,
        ..0xFF01 | SOC => return Err(Error::damaged(start, format_args!("a header has {marker:04X} for a marker"))),
        0xFF54 => return Err(fields.unsupported("a volume (JPEG 2000 Part 10)")),
        0xFF65 => return Err(fields.unsupported("encryption (JPEG 2000 Part 8)")),
        0xFF5A | 0xFF5B => return Err(part_2(start, 11)),
        0xFF70..=0xFF79 => return Err(part_2(start, [0, 3, 5, 5, 8, 8, 9, 8, 8, 6][marker as usize & 15])),
        _ => {
            let length = peek(reader, start + 2)?.ok_or_else(|| cut(start + 4, size))? as usize;
            fields.require(length >= 2, "has a length under 2")?;
            *offset += 2 + length as u64;
            if *offset > size {
                return Err(cut(*offset, size));
            }
            fields.rest = reader.bytes(start + 4, length - 2)?;
        }
    }
    Ok((marker, fields))
}

fn name(marker: u16) -> &'static str {
    match marker {
        CAP => "the CAP marker",
        SIZ => "the SIZ marker",
        COD => "the COD marker",
        COC => "the COC marker",
        QCD => "the QCD marker",
        QCC => "the QCC marker",
        RGN => "the RGN marker",
        POC => "the POC marker",
        PPM => "the PPM marker",
        PPT => "the PPT marker",
        _ => "a marker",
    }
}
