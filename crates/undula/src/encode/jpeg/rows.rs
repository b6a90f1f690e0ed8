//! DCT blocks as the rows that the CPU's wavelet pulls.

use super::{Dct, Origin};
use crate::encode::executor::{Feed, Job};
use crate::{SimdLevel, Threads};
use std::ops::Range;
use std::sync::{Mutex, PoisonError};
use undula_cpu::{Lines, RowReader, RowSource};
use undula_format::{Plan, Rect, Result, Span};
use undula_jpeg::{Blocks, Colours, Frame, Rows, Sample};

pub struct Source<'a> {
    level: SimdLevel,
    dct: Dct<'a>,
    colours: Colours,
    samples: u64,
    /// With the samples that are yet to be read. It goes with the last reader, so a batch holds few at a time.
    decoded: Mutex<Option<(Result<Blocks<'a>>, u64)>>,
}

impl<'a> Dct<'a> {
    fn blocks(&self, level: SimdLevel, threads: usize) -> Result<Blocks<'a>> {
        match self.origin {
            Origin::File(jpeg) => jpeg.blocks(level, threads),
            Origin::Grids(_, grids) => Ok(Blocks::Grids(grids)),
        }
    }

    fn colours(&self, transforms: bool) -> Colours {
        match (self.planes, transforms) {
            (true, _) => Colours::Stored,
            (_, true) => Colours::Transformed,
            _ => Colours::Converted,
        }
    }
}

/// One for each job that has blocks. Those that are too large for one thread are opened now, on all of them: a
/// reader cannot do that, since other threads of the pool may be waiting for it.
pub fn sources<'a>(level: SimdLevel, threads: Threads, jobs: &[Job<Feed<'a>>]) -> Vec<Source<'a>> {
    let jobs: Vec<_> = jobs
        .iter()
        .filter_map(|job| if let Feed::Dct(dct) = job.input { Some((job.plan, dct)) } else { None })
        .collect();
    let samples = |plan: &Plan| plan.tile_components.iter().map(|one| one.window.area()).sum::<u64>();
    let share = jobs.iter().map(|job| samples(job.0)).sum::<u64>() / threads.0 as u64;
    threads.map(&jobs, |&(plan, dct)| {
        let samples = samples(plan);
        let decoded = (samples > share).then(|| {
            let _span = tracing::info_span!("JPEG entropy decoding, ahead").entered();
            (dct.blocks(level, threads.0), samples)
        });
        let colours = dct.colours(plan.tiles.iter().any(|tile| tile.colour_transform));
        Source { level, dct, colours, samples, decoded: decoded.into() }
    })
}

impl RowSource for Source<'_> {
    fn open(&self, components: Range<usize>, window: Rect) -> Result<Box<dyn RowReader + '_>> {
        let mut decoded = self.decoded.lock().unwrap_or_else(PoisonError::into_inner);
        let (blocks, unread) = decoded.take().unwrap_or_else(|| (self.dct.blocks(self.level, 1), self.samples));
        let unread = unread.saturating_sub(window.area() * components.len() as u64);
        *decoded = (unread > 0).then(|| (blocks.clone(), unread));
        let opened = Opened {
            level: self.level,
            frame: self.dct.frame(),
            colours: self.colours,
            blocks: blocks?,
            components,
            x: window.x,
        };
        Ok(Box::new(Reader { opened, integers: None, floats: None, narrow: Vec::new() }))
    }
}

struct Opened<'a> {
    level: SimdLevel,
    frame: &'a Frame,
    colours: Colours,
    blocks: Blocks<'a>,
    components: Range<usize>,
    x: Span,
}

/// The first row tells the kind of samples.
struct Reader<'a> {
    opened: Opened<'a>,
    integers: Option<Rows<'a, i16>>,
    floats: Option<Rows<'a, f32>>,
    /// For lines that are wide.
    narrow: Vec<i16>,
}

impl<'a> Opened<'a> {
    fn read<T: Sample>(&self, rows: &mut Option<Rows<'a, T>>, y: u32, lines: &mut [T], pitch: usize) -> Result<()> {
        let Self { level, frame, colours, blocks, components, x } = self;
        let new = || Rows::new(*level, frame, blocks.clone(), *colours, components.clone(), *x);
        let mut lines = lines.chunks_mut(pitch);
        rows.get_or_insert_with(new).read(y, &mut [(); 4].map(|()| lines.next().unwrap_or_default()))
    }
}

impl RowReader for Reader<'_> {
    fn read(&mut self, y: u32, lines: Lines, pitch: usize) -> Result<()> {
        match lines {
            Lines::Narrow(lines) => self.opened.read(&mut self.integers, y, lines, pitch),
            Lines::Float(lines) => self.opened.read(&mut self.floats, y, lines, pitch),
            Lines::Wide(lines) => {
                let width = (self.opened.x.len() as usize).next_multiple_of(16);
                self.narrow.resize(width * self.opened.components.len(), 0);
                self.opened.read(&mut self.integers, y, &mut self.narrow, width)?;
                for (wide, narrow) in lines.chunks_mut(pitch).zip(self.narrow.chunks(width)) {
                    wide.iter_mut().zip(narrow).for_each(|(wide, &narrow)| *wide = narrow.into());
                }
                Ok(())
            }
        }
    }
}

/// The least and the most sample of the integer transform, in a window of each component. It runs on the host for
/// every device.
pub fn sample_range(level: SimdLevel, dct: &Dct, windows: &[Rect]) -> Result<[i64; 2]> {
    let _span = tracing::info_span!("JPEG sample range, on the host").entered();
    let (mut range, mut end, blocks) = ([i16::MAX, i16::MIN], 0, dct.blocks(level, 1)?);
    for alike in windows.chunk_by(|a, b| a == b) {
        let (Rect { x, y }, components) = (alike[0], end..end + alike.len());
        end = components.end;
        if alike[0].is_empty() {
            continue;
        }
        let mut lines = vec![vec![0; x.len() as usize + 15]; alike.len()];
        let mut lines: Vec<_> = lines.iter_mut().map(Vec::as_mut_slice).collect();
        let mut rows = Rows::new(level, dct.frame(), blocks.clone(), dct.colours(false), components, x);
        for y in y.range() {
            rows.read(y, &mut lines)?;
            let samples = lines.iter().flat_map(|line| &line[..x.len() as usize]);
            range = samples.fold(range, |[least, most], &sample| [least.min(sample), most.max(sample)]);
        }
    }
    Ok(range.map(|sample| sample as i64 + (1 << (dct.frame().precision - 1))))
}
