//! Finds test files and changes their bytes. The tests of several crates include this file.

// Each of those crates uses a part of it.
#![allow(dead_code)]

use std::ops::Range;
use std::path::{Path, PathBuf};

/// Cargo runs tests in their crate's folder. A test binary that is run by hand may be anywhere in the repository.
pub fn root() -> PathBuf {
    let here = std::env::current_dir().unwrap();
    here.ancestors().find(|folder| folder.join("tests/fixtures").is_dir()).expect("inside the repository").into()
}

pub fn fixture_path(name: &str) -> PathBuf {
    root().join("tests/fixtures").join(name)
}

pub fn fixture(name: &str) -> Vec<u8> {
    std::fs::read(fixture_path(name)).unwrap()
}

/// In the folder that UNDULA_DATA names, or else in ../shared/data.
pub fn data_path(name: &str) -> PathBuf {
    let folder = std::env::var_os("UNDULA_DATA").unwrap_or("../shared/data".into());
    let path = root().join(folder).join(Path::new(name));
    assert!(path.exists(), "{} is missing: set UNDULA_DATA", path.display());
    path
}

pub const COD: u8 = 0x52;
pub const TLM: u8 = 0x55;
pub const PLT: u8 = 0x58;
pub const QCD: u8 = 0x5C;
pub const COM: u8 = 0x64;
pub const SOT: u8 = 0x90;
pub const SOD: u8 = 0x93;
pub const EOC: [u8; 2] = [0xFF, 0xD9];

/// Offsets of the fields of SIZ in a codestream. Each component has three bytes: Ssiz, XRsiz and YRsiz.
pub const IMAGE_SIZE: usize = 8;
pub const TILE_SIZE: usize = 24;
pub const COMPONENTS: usize = 42;

pub fn number(bytes: &[u8]) -> usize {
    bytes.iter().fold(0, |value, &byte| value << 8 | byte as usize)
}

pub fn set_numbers(bytes: &mut [u8], values: &[u32]) {
    bytes.as_chunks_mut().0.iter_mut().zip(values).for_each(|(field, value)| *field = value.to_be_bytes());
}

/// The first marker segment of a kind in the main header or the first tile-part header.
pub fn find_segment(stream: &[u8], marker: u8) -> Range<usize> {
    let mut at = 2;
    loop {
        assert!(stream[at] == 0xFF && stream[at + 1] != SOD, "no such marker");
        let end = at + 2 + number(&stream[at + 2..at + 4]);
        if stream[at + 1] == marker {
            return at..end;
        }
        at = end;
    }
}

pub fn segment(marker: u8, content: &[u8]) -> Vec<u8> {
    [&[0xFF, marker][..], &(content.len() as u16 + 2).to_be_bytes(), content].concat()
}

/// A codestream in pieces. Each tile-part starts with its SOT.
pub struct Parts {
    pub main: Vec<u8>,
    pub parts: Vec<Vec<u8>>,
}

impl Parts {
    /// Offsets of the fields of SOT.
    pub const TILE: usize = 4;
    pub const LENGTH: usize = 6;
    pub const INDEX: usize = 10;
    pub const COUNT: usize = 11;
    pub const AFTER_SOT: usize = 12;

    pub fn split(stream: &[u8]) -> Self {
        let (main, mut rest) = stream.split_at(find_segment(stream, SOT).start);
        let mut parts = Vec::new();
        while rest != EOC {
            parts.push(rest.split_off(..number(&rest[Self::LENGTH..][..4])).unwrap().to_vec());
        }
        Self { main: main.to_vec(), parts }
    }

    /// Sets each Psot anew.
    pub fn join(mut self) -> Vec<u8> {
        for part in &mut self.parts {
            let length = part.len() as u32;
            set_numbers(&mut part[Self::LENGTH..], &[length]);
        }
        [self.main, self.parts.concat(), EOC.to_vec()].concat()
    }
}

/// Its first block's suffix length is out of range, which only the block decoder can see.
pub fn damaged_block() -> Vec<u8> {
    let mut file = fixture("no_levels.jhc");
    let end = file.len() - 2;
    file[end - 2..end].copy_from_slice(&[0, 0]);
    file
}

pub fn boxed(kind: &[u8; 4], content: &[u8]) -> Vec<u8> {
    [&(content.len() as u32 + 8).to_be_bytes()[..], kind, content].concat()
}

/// A colr box with an enumerated colour space.
pub fn colr(space: u8) -> Vec<u8> {
    boxed(b"colr", &[1, 0, 0, 0, 0, 0, space])
}

/// A colr box, and the ICC profile in it: a header alone, for a space such as `RGB `.
pub fn icc(method: u8, space: &[u8; 4]) -> (Vec<u8>, Vec<u8>) {
    let mut profile = vec![0; 132];
    (profile[3], profile[8]) = (132, 2);
    profile[12..24].copy_from_slice(&[&b"mntr"[..], space, b"XYZ "].concat());
    profile[36..40].copy_from_slice(b"acsp");
    (boxed(b"colr", &[&[method, 0, 0][..], &profile].concat()), profile)
}

/// A cdef box, from each channel's type and association.
pub fn cdef(channels: &[(u8, u8)]) -> Vec<u8> {
    let entries = channels.iter().zip(0..).flat_map(|(&(kind, colour), index)| [0, index, 0, kind, 0, colour]);
    boxed(b"cdef", &[0, channels.len() as u8].into_iter().chain(entries).collect::<Vec<_>>())
}

pub fn palette_entry(index: u8) -> [u8; 3] {
    [index, 255 - index, index.wrapping_mul(7)]
}

/// The pclr and cmap boxes that give component 0 the colours of [`palette_entry`].
pub fn palette() -> [Vec<u8>; 2] {
    let content: Vec<u8> = [1, 0, 3, 7, 7, 7].into_iter().chain((0..=255).flat_map(palette_entry)).collect();
    [boxed(b"pclr", &content), boxed(b"cmap", &[0, 0, 1, 0, 0, 0, 1, 1, 0, 0, 1, 2])]
}

/// A capture resolution of 11,811 pixels a metre across, and 5,900 down.
pub fn resolution() -> Vec<u8> {
    boxed(b"res ", &boxed(b"resc", &[0, 59, 0, 1, 0x2E, 0x23, 0, 1, 2, 0]))
}

pub fn uuid(id: [u8; 16], data: &[u8]) -> Vec<u8> {
    boxed(b"uuid", &[&id[..], data].concat())
}

pub fn gml(document: &str) -> Vec<u8> {
    let root = [boxed(b"lbl ", b"gml.root-instance"), boxed(b"xml ", document.as_bytes())].concat();
    boxed(b"asoc", &[boxed(b"lbl ", b"gml.data"), boxed(b"asoc", &root)].concat())
}

/// Where ihdr's height stands in a file from [`jp2`].
pub const IHDR_HEIGHT: usize = 48;

/// Wraps a codestream that has no offset. `header` follows ihdr inside jp2h, and `others` follow jp2h.
pub fn jp2(stream: &[u8], header: &[Vec<u8>], others: &[Vec<u8>]) -> Vec<u8> {
    let (width, height) = stream[IMAGE_SIZE..][..8].split_at(4);
    let ihdr = boxed(b"ihdr", &[height, width, &stream[COMPONENTS - 2..=COMPONENTS], &[7, 0, 0]].concat());
    let start = [boxed(b"jP  ", b"\r\n\x87\n"), boxed(b"ftyp", b"jp2 \0\0\0\0jp2 ")].concat();
    [start, boxed(b"jp2h", &[ihdr, header.concat()].concat()), others.concat(), boxed(b"jp2c", stream)].concat()
}
