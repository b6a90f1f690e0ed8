//! Reads every marker segment of a JPEG, and checks that its scans make a whole image (T.81 Annex B, G.1.1.1).

use crate::markers::*;
use crate::metadata::Applications;
use crate::tables::{TYPICAL, Tables};
use crate::{Colour, Component, Frame, Metadata, Scan, ScanComponent};
use undula_format::fields::Fields;
use undula_format::{Error, Limit, Result, Warning};

#[derive(Clone, Debug)]
pub struct Jpeg<'a> {
    pub frame: Frame,
    pub coding: Coding,
    /// If it is not progressive, each component is in exactly one.
    pub scans: Vec<Scan<'a>>,
    pub metadata: Metadata<'a>,
    pub warnings: Vec<Warning>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Coding {
    pub progressive: bool,
    /// Else it is Huffman coding.
    pub arithmetic: bool,
}

/// What a container, such as TIFF or DICOM, knows of a JPEG inside it.
#[derive(Clone, Copy, Debug, Default)]
pub struct Context<'a> {
    /// A stream that holds only tables, such as TIFF's JPEGTables.
    pub tables: Option<&'a [u8]>,
    /// It overrides what the JPEG's own segments suggest.
    pub colour: Option<Colour>,
}

/// For each coefficient of a component, the lowest bit that has been coded.
type Progress = [Option<u8>; 64];

#[derive(Default)]
struct Parser<'a> {
    tables: Tables<'a>,
    applications: Applications<'a>,
    interval: u32,
    frame: Option<Frame>,
    coding: Coding,
    identifiers: Vec<u8>,
    step_selectors: Vec<u8>,
    progress: Vec<Progress>,
    scans: Vec<Scan<'a>>,
    warnings: Vec<Warning>,
}

impl<'a> Jpeg<'a> {
    /// It decodes no entropy-coded data, so damage there is found later.
    pub fn read(data: &'a [u8], context: &Context<'a>) -> Result<Self> {
        let mut parser = Parser::default();
        if let Some(tables) = context.tables {
            let named = |error: Error| Error::new(error.kind(), format_args!("in the separate tables: {error}"));
            parser.read(tables).map_err(named)?;
            if parser.frame.is_some() {
                return Err(named(Error::damaged(0, "they hold an image")));
            }
            let tables = Tables { conditioning: Tables::default().conditioning, ..parser.tables };
            parser = Parser { tables, ..Parser::default() };
        }
        let end = parser.read(data)?;
        parser.finish(end.unwrap_or(data.len() as u64), end.is_some(), context.colour)
    }
}

impl<'a> Parser<'a> {
    /// Returns the offset of EOI, if there is one.
    fn read(&mut self, data: &'a [u8]) -> Result<Option<u64>> {
        let mut markers = Markers::new(data)?;
        while let Some((marker, mut fields)) = markers.next(&mut self.warnings)? {
            match marker {
                EOI => return Ok(Some(fields.offset)),
                DQT => self.tables.read_steps(fields)?,
                DHT => self.tables.read_huffman(fields)?,
                DAC => self.tables.read_conditioning(fields)?,
                DRI => self.interval = fields.u16()?.into(),
                SOS => self.read_scan(fields, markers.at as u64, markers.entropy_coded())?,
                DNL => {
                    if let Some(Frame { height: height @ 0, .. }) = &mut self.frame {
                        *height = fields.u16()?.into();
                    }
                }
                0xC0..=0xC2 | 0xC9 | 0xCA => self.read_frame(marker, fields)?,
                0xC3 | 0xCB => return Err(fields.unsupported("lossless JPEG, which has no DCT")),
                0xC5..=0xCF | 0xDE | 0xDF => return Err(fields.unsupported("hierarchical JPEG")),
                0xF7 | 0xF8 => return Err(fields.unsupported("JPEG-LS")),
                0xF0..=0xFD => return Err(fields.unsupported(format_args!("the JPEG extension FF{marker:02X}"))),
                _ => self.applications.read(marker, fields),
            }
        }
        Ok(None)
    }

    fn read_frame(&mut self, marker: u8, mut fields: Fields) -> Result<()> {
        fields.require(self.frame.is_none(), "comes twice")?;
        let (precision, height, width, count) = (fields.u8()?, fields.u16()?, fields.u16()?, fields.u8()? as usize);
        fields.require(matches!(precision, 8 | 12), "has a precision other than 8 or 12")?;
        fields.require(width > 0 && count > 0, "has an empty image")?;
        fields.require(fields.rest.len() == 3 * count, "has the wrong length")?;
        if count > 4 {
            return Err(fields.unsupported(format_args!("a JPEG of {count} components")));
        }
        let mut components = Vec::new();
        for &[identifier, sampling, steps] in fields.rest.as_chunks().0 {
            let sampling = [sampling >> 4, sampling & 15];
            fields.require(matches!(sampling, [1..=4, 1..=4]), "has a sampling factor outside 1 to 4")?;
            components.push(Component { sampling: if count == 1 { [1, 1] } else { sampling }, steps: [0; 64] });
            self.identifiers.push(identifier);
            self.step_selectors.push(steps);
        }
        self.coding = Coding { progressive: marker & 2 != 0, arithmetic: marker & 8 != 0 };
        self.progress = vec![[None; 64]; count];
        let (width, height) = (width.into(), height.into());
        self.frame = Some(Frame { width, height, precision, colour: Colour::Unknown, components });
        Ok(())
    }

    fn read_scan(&mut self, mut fields: Fields, offset: u64, data: &'a [u8]) -> Result<()> {
        let frame = self.frame.as_mut().ok_or_else(|| fields.invalid("comes before SOF"))?;
        if self.scans.is_empty() {
            frame.colour = self.applications.colour(&self.identifiers);
        }
        let count = fields.u8()? as usize;
        fields.require(count > 0 && fields.rest.len() == 2 * count + 3, "has the wrong length")?;
        let entries = fields.take(2 * count)?.as_chunks().0;
        let (start, end, bits) = (fields.u8()? as usize, fields.u8()? as usize + 1, fields.u8()?);
        let (band, before, shift) =
            if self.coding.progressive { (start..end, bits >> 4, bits & 15) } else { (0..64, 0, 0) };
        if self.coding.progressive {
            let is_band = if start == 0 { end == 1 } else { start < end && end <= 64 && count == 1 };
            fields.require(is_band && shift <= 13 && (before == 0 || before == shift + 1), "has an impossible band")?;
        } else if (start, end, bits) != (0, 64, 0) {
            self.warnings.push(Warning::new(fields.offset, "the band of a sequential JPEG scan is not 0 to 63"));
        }

        let (mut components, refines) = (Vec::<ScanComponent>::new(), before != 0);
        for &[identifier, selectors] in entries {
            // Some writers give all components one identifier.
            let is_named = |&index: &usize| {
                self.identifiers[index] == identifier && components.iter().all(|other| other.index != index)
            };
            let index = (0..self.identifiers.len()).find(is_named);
            let index = index.ok_or_else(|| fields.invalid("names a component that SOF lacks"))?;

            let progress = &mut self.progress[index];
            if progress[0].is_none() {
                fields.require(band.start == 0, "has AC coefficients before any DC")?;
                let steps = self.tables.steps.get(self.step_selectors[index] as usize).copied().flatten();
                let missing = "needs a quantisation table that is missing; a container may hold it";
                frame.components[index].steps = steps.ok_or_else(|| fields.invalid(missing))?;
            }
            let follows = progress[band.clone()].iter().all(|&lowest| lowest == refines.then_some(before));
            fields.require(follows, "repeats or skips bits of the scans before it")?;
            progress[band.clone()].fill(Some(shift));

            let (mut selectors, mut tables) = ([selectors as usize >> 4, selectors as usize & 15], [TYPICAL[0][0]; 2]);
            for (class, is_used) in [band.start == 0 && !refines, band.end > 1].into_iter().enumerate() {
                selectors[class] *= is_used as usize;
                match self.tables.huffman[class].get(selectors[class]) {
                    Some(Some(table)) => tables[class] = *table,
                    Some(None) if self.coding.arithmetic => {}
                    _ => return Err(fields.invalid("needs a table that is missing; a container may hold it")),
                }
            }
            components.push(ScanComponent { index, blocks: frame.components[index].sampling, tables, selectors });
        }
        let (interval, conditioning) = (self.interval, self.tables.conditioning);
        self.scans.push(Scan { components, mcus: [0; 2], interval, band, shift, refines, data, offset, conditioning });
        Ok(())
    }

    fn finish(self, end: u64, has_eoi: bool, colour: Option<Colour>) -> Result<Jpeg<'a>> {
        let Self { frame, coding, mut scans, mut warnings, progress, applications, .. } = self;
        let mut frame = match frame {
            Some(frame) if frame.height > 0 && !scans.is_empty() => frame,
            _ if has_eoi => return Err(Error::damaged(end, "the JPEG holds no image")),
            _ => return Err(Error::truncated(end, "the JPEG ends before its image")),
        };
        // libjpeg-turbo makes up what is missing of the first ten coefficients, and takes zeros for the rest.
        let needed = if has_eoi { 10 } else { 64 };
        let is_whole =
            |count: usize| progress.iter().all(|progress| progress[..count].iter().all(|&bit| bit == Some(0)));
        if !is_whole(needed) {
            return Err(Error::truncated(end, format_args!("the JPEG lacks scans after its first {}", scans.len())));
        } else if !is_whole(64) {
            warnings.push(Warning::new(end, "the scans of the JPEG leave some high frequencies unfinished"));
        } else if !has_eoi && coding.arithmetic {
            return Err(Error::truncated(end, "the JPEG has no EOI marker"));
        } else if !has_eoi {
            warnings.push(Warning::new(end, "the JPEG has no EOI marker"));
        }

        let count = frame.components.len() as u64;
        Limit::Components.check(count)?;
        Limit::Samples.check(frame.width as u64 * frame.height as u64 * count)?;
        for scan in &mut scans {
            scan.lay_out(&frame);
            check_length(scan, &frame, coding)?;
        }
        frame.colour = colour.unwrap_or(frame.colour);
        frame.check()?;
        Ok(Jpeg { frame, coding, scans, metadata: applications.finish()?, warnings })
    }
}

/// Bounds the memory that a small file can ask for. Huffman coding spends at least a bit on a block, and arithmetic
/// coding next to nothing on a blank one.
fn check_length(scan: &Scan, frame: &Frame, coding: Coding) -> Result<()> {
    let (bytes, Frame { width, height, .. }) = (scan.data.len() as u64, frame);
    let blocks = scan.mcu_count() as u64 * scan.blocks_in_mcu() as u64;
    if scan.band.start > 0 || scan.refines || blocks <= 8 * bytes {
        Ok(())
    } else if coding.arithmetic {
        // By halves, so that a blank photograph of 24 megapixels passes.
        Limit::check_blocks(blocks / 2, bytes).map_err(|error| error.at(scan.offset))
    } else {
        let cause = format_args!("a JPEG scan of {bytes} bytes cannot hold {width} x {height} pixels");
        Err(Error::truncated(scan.offset + bytes, cause))
    }
}
