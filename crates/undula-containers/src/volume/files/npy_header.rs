//! The header of a NumPy file, for volumes and pictures alike.

use super::plain::Element;
use serde::Deserialize;
use serde_json::Value;
use std::io::{self, Read, Write};
use undula::SampleType;

pub const SIGNATURE: &[u8] = b"\x93NUMPY";

/// The header of a NumPy file.
#[derive(Debug, Deserialize)]
pub struct NpyHeader {
    /// The type of the samples, such as `"<u2"`, or a list of fields.
    pub descr: Value,
    pub fortran_order: bool,
    pub shape: Vec<u64>,
}

impl NpyHeader {
    /// Leaves `file` at the first sample.
    pub fn read(mut file: impl Read) -> Option<Self> {
        let (mut start, mut length) = ([0; 8], [0; 4]);
        file.read_exact(&mut start).ok()?;
        let length_bytes = match start.strip_prefix(SIGNATURE)? {
            [1, 0] => 2,
            [2 | 3, 0] => 4,
            _ => return None,
        };
        file.read_exact(&mut length[..length_bytes]).ok()?;
        let mut text = vec![0; u16::try_from(u32::from_le_bytes(length)).ok()?.into()];
        file.read_exact(&mut text).ok()?;
        // It is a Python dictionary, which differs from JSON only in these.
        let text = String::from_utf8_lossy(&text).replace(char::is_whitespace, "");
        let words =
            [("'", "\""), ("(", "["), (")", "]"), (",]", "]"), (",}", "}"), ("True", "true"), ("False", "false")];
        serde_json::from_str(&words.iter().fold(text, |text, (python, json)| text.replace(python, json))).ok()
    }

    /// `None` unless the samples are integers or booleans.
    pub fn element(&self) -> Option<Element> {
        let (order, kind, bytes) = match *self.descr.as_str()?.as_bytes() {
            [order @ (b'<' | b'>' | b'|'), kind @ (b'b' | b'i' | b'u'), b'1'] => (order, kind, 1),
            [order @ (b'<' | b'>'), kind @ (b'i' | b'u'), size @ (b'2' | b'4' | b'8')] => (order, kind, size - b'0'),
            _ => return None,
        };
        Some(Element { bytes: bytes.into(), signed: kind == b'i', big_endian: order == b'>' })
    }

    pub fn is_boolean(&self) -> bool {
        self.descr.as_str().is_some_and(|descr| descr.ends_with("b1"))
    }

    /// For two or more axes, in C's order and this machine's order of bytes.
    pub fn write(mut out: impl Write, sample: SampleType, axes: &[u32]) -> io::Result<()> {
        let order = if cfg!(target_endian = "big") { '>' } else { '<' };
        let kind = format!("{order}{}{}", if sample.is_signed() { 'i' } else { 'u' }, sample.size());
        let shape = axes.iter().map(u32::to_string).collect::<Vec<_>>().join(", ");
        let header = format!("{{'descr': '{kind}', 'fortran_order': False, 'shape': ({shape}), }}");
        // The samples start at a multiple of 64 bytes. The version, the length and a line feed take five.
        let others = SIGNATURE.len() + 5;
        let padded = (others + header.len()).next_multiple_of(64) - others;
        out.write_all(&[SIGNATURE, &[1, 0], &(padded as u16 + 1).to_le_bytes()].concat())?;
        out.write_all(format!("{header:padded$}\n").as_bytes())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn read(text: &str) -> Option<NpyHeader> {
        NpyHeader::read(&[SIGNATURE, &[2, 0], &(text.len() as u32).to_le_bytes(), text.as_bytes()].concat()[..])
    }

    #[test]
    fn the_spellings_of_other_writers_are_read() {
        for text in [
            "{'descr': '>i2', 'fortran_order': True, 'shape': (3, 4, ), }  \n",
            r#"{"shape":[3,4],"fortran_order":True,"descr":">i2"}"#,
        ] {
            let header = read(text).unwrap();
            let Element { bytes, signed, big_endian } = header.element().unwrap();
            assert!(header.fortran_order && header.shape == [3, 4] && bytes == 2 && signed && big_endian);
        }
    }

    #[test]
    fn nothing_else_passes_for_integers() {
        let with =
            |descr: &str, shape| read(&format!("{{'descr': {descr}, 'fortran_order': False, 'shape': {shape}}}"));
        for descr in ["'<f4'", "'|u2'", "'<i3'", "'<i16'", "'<b2'", "'|O'", "[('a', '<i4')]"] {
            assert!(with(descr, "(1,)").unwrap().element().is_none(), "{descr}");
        }
        assert!(with("'|u1'", "(-1, 2)").is_none() && with("'|u1'", "(1, 2").is_none());
    }
}
