//! All that a file tells before its first tile.

use crate::codestream::MainHeader;
use crate::jp2::{self, Boxes};
use crate::picture::Picture;
use crate::{Error, ErrorKind, Input, Reader, Result, Warning};

#[derive(Clone, Debug)]
pub struct Header {
    /// `None` for a bare codestream.
    pub boxes: Option<Boxes>,
    pub codestream: MainHeader,
    pub picture: Picture,
    pub warnings: Vec<Warning>,
}

impl Header {
    /// Goes by the content, never by a name.
    pub fn read(input: Input) -> Result<Self> {
        let (mut reader, mut warnings) = (Reader::new(input), Vec::new());
        let first = reader.bytes(0, 132)?;
        let starts = |signature: &[u8]| !first.is_empty() && first.iter().zip(signature).all(|(a, b)| a == b);
        let boxes = if starts(&MainHeader::SIGNATURE) {
            None
        } else if starts(&jp2::SIGNATURE) && first.get(16..24) != Some(b"ftypjpvl") {
            Some(Boxes::read(&mut reader, &mut warnings)?)
        } else {
            return Err(Error::new(ErrorKind::NotJpeg2000, describe_other(first)).at(0));
        };
        let codestream = MainHeader::read(&mut reader, boxes.as_ref().map_or(0, |boxes| boxes.codestream_start))?;
        let picture = Picture::new(&codestream, boxes.as_ref(), &mut warnings);
        Ok(Self { boxes, codestream, picture, warnings })
    }
}

/// Names the formats that are mistaken for JPEG 2000.
fn describe_other(first: &[u8]) -> String {
    let format = match first {
        [] => return "the file is empty".into(),
        [0xFF, 0xD8, 0xFF, ..] => "a JPEG file",
        [0xFF, 0x0A, ..] | [0, 0, 0, 12, b'J', b'X', b'L', ..] => "a JPEG XL file",
        [0x89, b'P', b'N', b'G', ..] => "a PNG file",
        [b'I', b'I', 42 | 43, 0, ..] | [b'M', b'M', 0, 42 | 43, ..] => "a TIFF file",
        [b'%', b'P', b'D', b'F', ..] => "a PDF file",
        _ if first.get(16..24) == Some(b"ftypjpvl") => "a .jpvol volume",
        [0, 0, 0, 12, b'j', b'P', b' ', b' ', ..] => "a JP2 file whose line endings were converted, as if it were text",
        _ if first.get(128..) == Some(b"DICM") => "a DICOM file",
        _ => return "not a JPEG 2000 file".into(),
    };
    format!("not a JPEG 2000 file, but {format}")
}
