//! Writes the boxes around a codestream.

use super::{Boxes, ColourSpace, Place, SIGNATURE};
use crate::encode::{Description, Palette};
use crate::picture::Role;
use crate::plan::Coder;
use crate::{Error, Input, Reader, Result};

type Kind = [u8; 4];
const JP2: Kind = *b"jp2 ";
const JPH: Kind = *b"jph ";
const JPX: Kind = *b"jpx ";

/// Whole boxes: those before the codestream's, and those after it.
#[derive(Clone, Debug, Default)]
pub struct Wrapper {
    before: Vec<u8>,
    pub after: Vec<u8>,
}

fn write_header(out: &mut Vec<u8>, kind: &Kind, content: u64) {
    let short = u32::try_from(content + 8).ok();
    out.extend(short.unwrap_or(1).to_be_bytes().iter().chain(kind));
    if short.is_none() {
        out.extend((content + 16).to_be_bytes());
    }
}

fn write_box(out: &mut Vec<u8>, kind: &Kind, content: &[u8]) {
    write_header(out, kind, content.len() as u64);
    out.extend(content);
}

fn brand_of(coder: Coder) -> Kind {
    if coder == Coder::Ht { JPH } else { JP2 }
}

/// The signature and the file type. A new JPX file must say what its reader needs (T.801 M.11.1).
fn start(brand: Kind, compatible: &[Kind], needs_requirements: bool) -> Vec<u8> {
    let mut out = SIGNATURE.to_vec();
    write_box(&mut out, b"ftyp", [&[brand, [0; 4]], compatible].concat().as_flattened());
    if needs_requirements {
        // Masks of one byte, and one feature: 1, a codestream without the extensions of Part 2.
        write_box(&mut out, b"rreq", &[1, 0x80, 0x80, 0, 1, 0, 1, 0x80, 0, 0]);
    }
    out
}

impl Wrapper {
    pub fn new(description: &Description, coder: Coder) -> Result<Self> {
        let Description { width, height, components, roles, icc_profile, .. } = description;
        // A JP2 file must name a colour space, so one that is unknown gets the likeliest.
        let space = match description.colour_space {
            ColourSpace::Unspecified if roles.starts_with(&[Role::Colour; 3]) => ColourSpace::Rgb,
            ColourSpace::Unspecified => ColourSpace::Grey,
            space => space,
        };
        let (colour, is_basic) = match icc_profile {
            Some(profile) if is_restricted(profile) => ([&[2, 0, 0], &profile[..]].concat(), true),
            Some(profile) => ([&[3, 0, 0], &profile[..]].concat(), coder == Coder::Ht && space.colours() != Some(4)),
            None => {
                let number =
                    space.number().ok_or_else(|| Error::refused(format_args!("{space} needs an ICC profile")))?;
                let ranges = description.lab_ranges.filter(|_| space == ColourSpace::CieLab);
                let ranges = ranges.into_iter().flat_map(|ranges| ranges.into_iter().chain([D50]));
                let fields = [number].into_iter().chain(ranges).flat_map(u32::to_be_bytes);
                ([1, 0, 0].into_iter().chain(fields).collect(), (16..=18).contains(&number))
            }
        };
        let depths: Vec<u8> = components.iter().map(|component| component.depth.to_byte()).collect();
        let depth = if depths.iter().all(|&depth| depth == depths[0]) { depths[0] } else { 0xFF };
        let is_unknown = description.colour_space == ColourSpace::Unspecified;
        let has_rights = description.metadata.iter().any(|one| &one.kind == b"jp2i");
        let (count, flags) = ((components.len() as u16).to_be_bytes(), [depth, 7, is_unknown as u8, has_rights as u8]);
        let mut header = Vec::new();
        write_box(&mut header, b"ihdr", &[&height.to_be_bytes()[..], &width.to_be_bytes(), &count, &flags].concat());
        if depth == 0xFF {
            write_box(&mut header, b"bpcc", &depths);
        }
        write_box(&mut header, b"colr", &colour);
        if let Some(palette) = &description.palette {
            write_box(&mut header, b"pclr", &entries(palette));
            let mapping = (0..palette.columns.len() as u8).flat_map(|column| [0, 0, 1, column]);
            write_box(&mut header, b"cmap", &mapping.collect::<Vec<_>>());
        }
        let colours = space.colours().unwrap_or(0);
        if roles.len() > colours {
            write_box(&mut header, b"cdef", &definitions(roles, colours));
        }
        let mut resolutions = Vec::new();
        for (kind, pixels) in [(b"resc", description.capture_resolution), (b"resd", description.display_resolution)] {
            if let Some([across, down]) = pixels {
                let (down, across) = (fraction(down)?, fraction(across)?);
                write_box(&mut resolutions, kind, &[&down[..4], &across[..4], &[down[4], across[4]]].concat());
            }
        }
        if !resolutions.is_empty() {
            write_box(&mut header, b"res ", &resolutions);
        }
        let brand = if is_basic { brand_of(coder) } else { JPX };
        let mut before = start(brand, &[brand], !is_basic);
        write_box(&mut before, b"jp2h", &header);
        description.metadata.iter().for_each(|one| write_box(&mut before, &one.kind, &one.content));
        Ok(Self { before, after: Vec::new() })
    }

    /// The boxes of a file, for a codestream of `coder` in the place of its first.
    pub fn around(input: Input, boxes: &Boxes, coder: Coder, notes: &mut Vec<String>) -> Result<Self> {
        let (mut reader, mut at) = (Reader::new(input), SIGNATURE.len() as u64);
        let (mut kept, mut compatible, mut has_passed) = (Self::default(), Vec::new(), false);
        // `Boxes::read` has found the codestream, so whatever is no box comes after it, and is junk.
        while let Some(place) = Place::read(&mut reader, at, input.size()).or_else(junk)?
            && place.content.end <= input.size()
        {
            at = place.content.end;
            match &place.kind {
                b"jp2c" if !has_passed => has_passed = true,
                b"ftyp" => {
                    let kinds = place.fields(&mut reader, "the ftyp box")?.rest.as_chunks().0;
                    compatible = kinds.get(2..).unwrap_or_default().to_vec();
                }
                b"iptr" | b"cidx" | b"fidx" => {
                    notes.push(format!("its {} box indexes the old bytes, and is left out", place.kind.escape_ascii()));
                }
                b"ftbl" => return Err(Error::unsupported(place.start, "rewriting a fragmented codestream (JPX)")),
                kind => {
                    let out = if has_passed { &mut kept.after } else { &mut kept.before };
                    write_box(out, kind, place.fields(&mut reader, "a box")?.rest);
                }
            }
        }
        // JPH allows ways of giving the colours that JP2 lacks.
        let outgrows_jp2 = boxes.brand == JPH && coder == Coder::Classic && !matches!(boxes.colour_method, 1 | 2);
        let brand = if boxes.brand == JPX || outgrows_jp2 { JPX } else { brand_of(coder) };
        let was_basic = compatible.iter().any(|kind| matches!(*kind, JP2 | JPH)) && !outgrows_jp2;
        // The profiles are about the old codestream.
        compatible.retain(|kind| !matches!(kind, b"jp2 " | b"jph " | b"jpxb" | b"J2P0" | b"J2P1") && *kind != brand);
        compatible.insert(0, brand);
        compatible.extend((brand == JPX && was_basic).then_some(brand_of(coder)));
        Ok(Self { before: [start(brand, &compatible, outgrows_jp2), kept.before].concat(), after: kept.after })
    }

    pub fn size(&self) -> usize {
        self.before.len() + 8 + self.after.len()
    }

    /// All that precedes a codestream of this length.
    pub fn write_start(&self, codestream: u64, out: &mut Vec<u8>) {
        out.extend(&self.before);
        write_header(out, b"jp2c", codestream);
    }
}

/// The illuminant of CIELab in TIFF and ICC (T.801 Table M.30).
const D50: u32 = 0x0044_3530;

fn junk<T>(error: Error) -> Result<Option<T>> {
    if error.kind() == crate::ErrorKind::Io { Err(error) } else { Ok(None) }
}

/// Whether JP2 takes the profile: one of curves and a matrix, for input or display (I.3.2).
fn is_restricted(profile: &[u8]) -> bool {
    let (words, _) = profile.as_chunks::<4>();
    let count = words.get(32).map_or(0, |count| u32::from_be_bytes(*count) as usize);
    let has_table = words.iter().skip(33).step_by(3).take(count).any(|tag| tag.starts_with(b"A2B"));
    let is_simple = |words: &[Kind]| {
        matches!(words, [class, space, connection]
        if matches!(class, b"scnr" | b"mntr") && matches!(space, b"GRAY" | b"RGB ") && connection == b"XYZ ")
    };
    words.get(3..6).is_some_and(is_simple) && !has_table
}

/// I.5.3.4.
fn entries(Palette { depth, columns }: &Palette) -> Vec<u8> {
    let mut out = (columns[0].len() as u16).to_be_bytes().to_vec();
    out.push(columns.len() as u8);
    out.resize(3 + columns.len(), depth.to_byte());
    for entry in (0..columns[0].len()).flat_map(|row| columns.iter().map(move |column| column[row])) {
        out.extend(&(entry & ((1 << depth.bits) - 1)).to_be_bytes()[4 - depth.bits.div_ceil(8) as usize..]);
    }
    out
}

/// I.5.3.6.
fn definitions(roles: &[Role], colours: usize) -> Vec<u8> {
    let entries = roles.iter().enumerate().flat_map(|(index, role)| match role {
        _ if index < colours => [index as u16, 0, index as u16 + 1],
        Role::Alpha => [index as u16, 1, 0],
        Role::PremultipliedAlpha => [index as u16, 2, 0],
        Role::Colour | Role::Other => [index as u16, u16::MAX, u16::MAX],
    });
    [roles.len() as u16].into_iter().chain(entries).flat_map(u16::to_be_bytes).collect()
}

/// The nearest numerator, denominator and power of ten (I.5.3.7), by continued fractions. Whole dots an inch are exact.
fn fraction(value: f64) -> Result<[u8; 5]> {
    if !(1e-100..1e100).contains(&value) {
        return Err(Error::refused(format_args!("{value} pixels a metre is no resolution")));
    }
    let nearest = |exponent: i32| {
        let scaled = value / 10f64.powi(exponent);
        let (mut rest, mut earlier, mut best) = (scaled, [0.0, 1.0], [1.0, 0.0]);
        while let next = [0, 1].map(|part| rest.floor() * best[part] + earlier[part])
            && next.iter().all(|part| *part <= 65535.0)
        {
            (rest, earlier, best) = (1.0 / rest.fract(), best, next);
        }
        ((best[0] / best[1] / scaled - 1.0).abs(), best.map(|part| (part as u16).to_be_bytes()), exponent)
    };
    let magnitude = value.log10() as i32;
    let choices = (magnitude - 3..=magnitude + 2).map(nearest);
    let (_, [above, below], exponent) = choices.min_by(|a, b| a.0.total_cmp(&b.0)).expect("there are six");
    Ok([above[0], above[1], below[0], below[1], exponent as u8])
}
