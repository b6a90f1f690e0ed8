//! Encodes an image of any size in bounded memory, some rows of tiles at a time.

use super::executor::{Executor, Feed, Job};

use super::task::{follows_range, range_windows, step_for_range};
use super::{Encoder, Frame, Pixels};
use crate::auto::Load;
use std::io::{BufWriter, Read, Seek, SeekFrom, Write};
use std::iter::once;
use std::ops::Range;
use std::sync::{Mutex, PoisonError};
use undula_format::encode::{
    Assembly, Blueprint, Coded, CodedBlock, Description, Estimate, Fitting, Loss, Measure, Raster, Settings,
};
use undula_format::limit::zeroed;
use undula_format::{Error, ErrorKind, Rect, Result, SampleType, Span};

/// Rows of small tiles are taken together up to this many samples.
const STRIP_SAMPLES: u64 = 32 << 20;
/// One strip in so many finds the step for a rate, before the whole is tried.
const SAMPLED_STRIPS: usize = 8;
const BUFFER_BYTES: usize = 1 << 20;

type ReadRows<'a> = &'a mut (dyn FnMut(Range<u32>, &mut [u8]) -> Result<()> + Send);

impl Encoder {
    /// Encodes an image that need not fit in memory, and returns the size of its file. The components are not subsampled.
    ///
    /// `read` fills a buffer with some rows, counted from the top, of interleaved samples. It is asked from the top down:
    /// once, or several times for a rate or for the quality of deep samples. Coded blocks wait in `spool`, such as a
    /// temporary file, and `out` gets nothing until all are coded. Memory is bounded by a row of tiles,
    /// except for a target.
    pub fn encode_strips(
        &self,
        (description, sample): (&Description, SampleType),
        settings: &Settings,
        mut read: impl FnMut(Range<u32>, &mut [u8]) -> Result<()> + Send,
        spool: impl Read + Write + Seek + Send,
        mut out: impl Write,
    ) -> Result<u64> {
        let blueprint = Blueprint::new(description, settings)?;
        if description.components.iter().any(|component| component.subsampling != [1, 1]) {
            return Err(Error::refused("subsampled components cannot be encoded in strips"));
        }
        // The metrics take whole pictures.
        let most_samples = if matches!(settings.loss, Loss::Target { .. }) { u64::MAX } else { STRIP_SAMPLES };
        let mut strips = Strips::new(description, sample, &blueprint, most_samples, &mut read)?;
        if let [whole] = strips.rows[..] {
            let (raster, bytes) = strips.read(whole)?;
            let file = self.encode(Frame { description, raster: &raster, pixels: Pixels::Host(bytes) }, settings)?;
            out.write_all(&file)?;
            return Ok(file.len() as u64);
        }
        let (load, spool) = (once(Load::encoding(description, settings)), Mutex::new(Spool::new(spool)));
        let assembly = Self(self.0.choose_for(load.clone())).execute(load, |executor| match settings.loss {
            Loss::Rate(_) => strips.fit(executor, &blueprint, &spool),
            Loss::Quality(quality) if follows_range(description) => {
                let step = step_for_range(quality, strips.range(executor)?);
                strips.code(executor, &blueprint.with_step(step), &spool).map(|coded| coded.0)
            }
            _ => strips.code(executor, &blueprint, &spool).map(|coded| coded.0),
        })??;
        drop(strips);
        spool.into_inner().unwrap_or_else(PoisonError::into_inner).drain(&assembly, out)?;
        Ok(assembly.size())
    }
}

struct Strips<'a> {
    description: &'a Description,
    sample: SampleType,
    /// The rows of tiles of each strip, and its part of the image.
    rows: Vec<(Span, Rect)>,
    read: ReadRows<'a>,
    /// In words, so that any sample is aligned.
    buffer: Vec<u32>,
}

impl<'a> Strips<'a> {
    fn new(
        description: &'a Description,
        sample: SampleType,
        blueprint: &Blueprint,
        most_samples: u64,
        read: ReadRows<'a>,
    ) -> Result<Self> {
        let (siz, tile_rows) = (blueprint.siz(), blueprint.siz().tiles().height());
        let row = description.width as u64 * description.components.len() as u64;
        let together = (most_samples / row / siz.tile_size[1] as u64).clamp(1, tile_rows.into()) as u32;
        let strip = |first: u32| {
            let rows = Span::new(first, tile_rows.min(first + together));
            (rows, Rect { y: siz.tile(0, first).y.hull(siz.tile(0, rows.end - 1).y), ..siz.image })
        };
        let rows: Vec<_> = (0..tile_rows).step_by(together as usize).map(strip).collect();
        let tallest = rows.iter().map(|(_, area)| area.height() as usize).max().unwrap_or(0);
        let buffer = zeroed((row as usize * sample.size()).saturating_mul(tallest).div_ceil(4))?;
        Ok(Self { description, sample, rows, read, buffer })
    }

    fn read(&mut self, (_, area): (Span, Rect)) -> Result<(Raster, &[u8])> {
        let _span = tracing::info_span!("read").entered();
        let (top, channels) = (self.description.origin[1], self.description.components.len());
        let bytes =
            &mut bytemuck::cast_slice_mut(&mut self.buffer)[..area.area() as usize * channels * self.sample.size()];
        (self.read)(area.y.start - top..area.y.end - top, bytes)?;
        let mut raster = Raster::interleaved(self.sample, area.width(), channels);
        for strides in &mut raster.components {
            strides.offset -= area.x.start as isize * strides.across + area.y.start as isize * strides.down;
        }
        Ok((raster, bytes))
    }

    fn range(&mut self, executor: &Executor) -> Result<[i64; 2]> {
        self.rows.clone().into_iter().try_fold([i64::MAX, i64::MIN], |[least, most], strip| {
            let (windows, (raster, bytes)) = (range_windows(self.description, strip.1), self.read(strip)?);
            let own = executor.sample_range(&[(Feed::Raster(&raster, Pixels::Host(bytes)), &windows)]).remove(0)?;
            Ok([least.min(own[0]), most.max(own[1])])
        })
    }

    /// Returns the bytes of the strip's blocks.
    fn code_strip(
        &mut self,
        executor: &Executor,
        blueprint: &Blueprint,
        strip: (Span, Rect),
        take: impl Fn(Coded) -> Result<()> + Sync,
    ) -> Result<Estimate> {
        let (plan, (raster, bytes)) = (blueprint.plan_of_rows(strip.0), self.read(strip)?);
        let job = Job { plan: &plan, input: Feed::Raster(&raster, Pixels::Host(bytes)), measure: blueprint.measures() };
        executor.encode(&[job], |_, coded| take(coded).map(|()| Estimate::of(&plan, &plan, coded.blocks))).remove(0)
    }

    /// Fills the spool, and lays the file out.
    fn code<S: Write + Seek + Send>(
        &mut self,
        executor: &Executor,
        blueprint: &Blueprint,
        spool: &Mutex<Spool<S>>,
    ) -> Result<(Assembly, Estimate)> {
        let spool = || spool.lock().unwrap_or_else(PoisonError::into_inner);
        spool().clear()?;
        let mut all = Estimate::default();
        for strip in self.rows.clone() {
            all.add(self.code_strip(executor, blueprint, strip, |coded| spool().add(coded))?, 1.0);
        }
        let spool = spool();
        Ok((blueprint.assemble(&spool.blocks, &spool.measures)?, all))
    }

    /// From strips that are spread over the image.
    fn estimate(&mut self, executor: &Executor, blueprint: &Blueprint) -> Result<Estimate> {
        let first = (SAMPLED_STRIPS / 2).min(self.rows.len() / 2);
        let chosen: Vec<_> = self.rows[first..].iter().copied().step_by(SAMPLED_STRIPS).collect();
        let scale =
            self.description.area().area() as f64 / chosen.iter().map(|strip| strip.1.area() as f64).sum::<f64>();
        let mut all = Estimate::default();
        for strip in chosen {
            all.add(self.code_strip(executor, blueprint, strip, |_| Ok(()))?, scale);
        }
        Ok(all)
    }

    fn fit<S: Write + Seek + Send>(
        &mut self,
        executor: &Executor,
        blueprint: &Blueprint,
        spool: &Mutex<Spool<S>>,
    ) -> Result<Assembly> {
        let (budget, lossless) = (blueprint.budget().expect("a rate is set"), blueprint.without_loss());
        let (mut fitting, mut best) = (Fitting::new(blueprint), None);
        while fitting.sampled(&self.estimate(executor, fitting.trial())?) {}
        if fitting.is_nearly_lossless() || self.estimate(executor, &lossless)?.exact / 2.0 <= budget as f64 {
            let (assembly, _) = self.code(executor, &lossless, spool)?;
            if assembly.size() <= budget {
                return Ok(assembly);
            }
        }
        loop {
            let (assembly, blocks) = self.code(executor, fitting.trial(), spool)?;
            let is_best = fitting.is_better(assembly.size());
            best = if is_best { Some(fitting.trial().clone()) } else { best };
            match (fitting.tried(assembly.size(), &blocks, [false; 3])?, &best) {
                (true, _) => {}
                // The spool holds only the latest.
                (false, Some(best)) if !is_best => return self.code(executor, best, spool).map(|coded| coded.0),
                (false, _) => return Ok(assembly),
            }
        }
    }
}

/// The blocks of the strips so far. Each strip is one of the buffers that they name.
struct Spool<S> {
    file: S,
    /// Where each strip's bytes start, and then where they end.
    starts: Vec<u64>,
    blocks: Vec<CodedBlock>,
    measures: Vec<Measure>,
}

impl<S: Write + Seek> Spool<S> {
    fn new(file: S) -> Self {
        Self { file, starts: vec![0], blocks: Vec::new(), measures: Vec::new() }
    }

    fn clear(&mut self) -> Result<()> {
        self.starts.truncate(1);
        self.blocks.clear();
        self.measures.clear();
        Ok(self.file.rewind()?)
    }

    fn add(&mut self, coded: Coded) -> Result<()> {
        let _span = tracing::info_span!("spool").entered();
        let (mut file, mut start) = (BufWriter::with_capacity(BUFFER_BYTES, &mut self.file), 0u32);
        let (buffer, earlier) = (self.starts.len() - 1, self.measures.len() as u32);
        for block in coded.blocks {
            file.write_all(if block.passes > 0 { coded.bytes(block) } else { &[] })?;
            self.blocks.push(CodedBlock {
                buffer: buffer as u32,
                start,
                first_pass: earlier + block.first_pass,
                ..*block
            });
            let too_large =
                || Error::new(ErrorKind::TooLarge, "too large: a row of tiles passes 4 GiB; make tiles smaller");
            start = start.checked_add(block.length).ok_or_else(too_large)?;
        }
        self.starts.push(self.starts[buffer] + start as u64);
        self.measures.extend(coded.measures());
        Ok(file.flush()?)
    }

    /// Tiles come in the order of their strips, so each strip is read back once.
    fn drain(mut self, assembly: &Assembly, out: impl Write) -> Result<()>
    where
        S: Read,
    {
        let _span = tracing::info_span!("write").entered();
        let (mut out, mut bytes, mut loaded) = (BufWriter::with_capacity(BUFFER_BYTES, out), Vec::new(), None);
        for piece in assembly.pieces() {
            if let Some(own) = assembly.own_bytes(piece) {
                out.write_all(own)?;
                continue;
            }
            if loaded.replace(piece.buffer) != Some(piece.buffer) {
                let [start, end] = [0, 1].map(|edge| self.starts[piece.buffer as usize + edge]);
                bytes.resize((end - start) as usize, 0);
                self.file.seek(SeekFrom::Start(start))?;
                self.file.read_exact(&mut bytes)?;
            }
            out.write_all(&bytes[piece.start as usize..][..piece.length as usize])?;
        }
        Ok(out.flush()?)
    }
}
