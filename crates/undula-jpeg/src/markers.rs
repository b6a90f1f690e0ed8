//! The marker segments of a stream, one after another (T.81 B.1).

use undula_format::fields::Fields;
use undula_format::{Error, ErrorKind, Result, Warning};

pub const DHT: u8 = 0xC4;
pub const DAC: u8 = 0xCC;
pub const RST0: u8 = 0xD0;
pub const RST7: u8 = 0xD7;
pub const SOI: u8 = 0xD8;
pub const EOI: u8 = 0xD9;
pub const SOS: u8 = 0xDA;
pub const DQT: u8 = 0xDB;
pub const DNL: u8 = 0xDC;
pub const DRI: u8 = 0xDD;
const TEM: u8 = 0x01;

/// Whether the data starts as JPEG does.
pub fn is_jpeg(data: &[u8]) -> bool {
    data.starts_with(&[0xFF, SOI])
}

/// The next run of 0xFF from `from`: where it starts, and where the byte after it stands.
pub fn next_escape(data: &[u8], from: usize) -> Option<(usize, usize)> {
    let start = from + memchr::memchr(0xFF, data.get(from..)?)?;
    Some((start, start + data[start..].iter().position(|&byte| byte != 0xFF)?))
}

pub struct Markers<'a> {
    data: &'a [u8],
    pub at: usize,
}

impl<'a> Markers<'a> {
    pub fn new(data: &'a [u8]) -> Result<Self> {
        let error = || Error::new(ErrorKind::NotJpeg2000, "not JPEG: it does not start with an SOI marker");
        if is_jpeg(data) { Ok(Self { data, at: 2 }) } else { Err(error()) }
    }

    /// The next marker that says something, past stuffed zeros and restarts.
    fn find(&self) -> Option<(usize, usize)> {
        let escapes = std::iter::successors(next_escape(self.data, self.at), |last| next_escape(self.data, last.1));
        escapes.into_iter().find(|&(_, code)| !matches!(self.data[code], 0 | RST0..=RST7))
    }

    /// The next marker and its fields, unless the data has ended.
    pub fn next(&mut self, warnings: &mut Vec<Warning>) -> Result<Option<(u8, Fields<'a>)>> {
        let Some((start, code)) = self.find() else { return Ok(None) };
        if start > self.at && warnings.len() < 16 {
            let message = format_args!("{} stray bytes stand between two JPEG segments", start - self.at);
            warnings.push(Warning::new(self.at as u64, message));
        }
        let (marker, offset) = (self.data[code], code as u64 - 1);
        let name = match marker {
            DHT => "DHT",
            DAC => "DAC",
            0xC0..=0xCF => "SOF",
            SOS => "SOS",
            DQT => "DQT",
            DNL => "DNL",
            DRI => "DRI",
            0xDE..=0xFE => "a JPEG segment",
            EOI | TEM => {
                self.at = code + 1;
                return Ok(Some((marker, Fields { rest: &[], offset, name: "" })));
            }
            _ => return Err(Error::damaged(offset, format_args!("the JPEG marker FF{marker:02X} is out of place"))),
        };
        let rest = &self.data[code + 1..];
        let length = rest.first_chunk().map_or(2, |&length| u16::from_be_bytes(length) as usize);
        if length > rest.len() {
            let cause = format_args!("{name} lacks {} bytes", length - rest.len());
            return Err(Error::truncated(self.data.len() as u64, cause));
        }
        let mut fields = Fields { rest: &rest[..length], offset, name };
        fields.take(2)?;
        self.at = code + 1 + length;
        Ok(Some((marker, fields)))
    }

    /// Takes the entropy-coded data that follows a scan header.
    pub fn entropy_coded(&mut self) -> &'a [u8] {
        let end = self.find().map_or(self.data.len(), |(start, _)| start);
        &self.data[std::mem::replace(&mut self.at, end)..end]
    }
}
