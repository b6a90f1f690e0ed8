//! From compressed files to compressed files.

use super::executor::Feed;
use super::output::Files;
use super::task::Task;
use super::{Encoder, Pixels};
use crate::auto::Load;
use crate::batch::bounded_runs;

use crate::source::Opened;
use crate::{Item, Source, Threads, and_then_batch};
use undula_format::encode::{Blueprint, CodedBlock, Description, Raster, Settings, Strides};
use undula_format::plan::Block;
use undula_format::{Error, Header, Input, Layout, Plan, Request, Result, Warning};
use undula_jpeg::{Context, is_jpeg};

/// The most bytes of files, or of decoded samples, that are worked on at once.
const GROUP_BYTES: u64 = 256 << 20;
/// Fewer files are parsed before another thread would wake.
const LEAST_FOR_THREADS: usize = 8;

/// The result of a transcode.
#[derive(Clone, Debug, Default)]
pub struct Transcoded {
    pub bytes: Vec<u8>,
    /// Of the source, in bytes.
    pub source_size: u64,
    /// The faults of the source that reading went past.
    pub warnings: Vec<Warning>,
    /// What is not kept as it was, such as quality layers.
    pub notes: Vec<String>,
}

/// A damaged HT block may hold a magnitude of `1 << planes`, which no classic block of its band can.
fn check_planes(plan: &Plan, coded: &[CodedBlock]) -> Result<()> {
    let is_over = |(block, coded): &(&Block, &CodedBlock)| coded.passes > 0 && coded.plane >= plan.band(block).planes;
    let Some((block, _)) = plan.blocks.iter().zip(coded).find(is_over) else { return Ok(()) };
    Err(plan.damaged_block(block, "has a coefficient of more bit-planes than its band"))
}

impl Encoder {
    /// Writes a JPEG 2000 file again with `settings.coder`, block by block, so that every sample decodes as before.
    /// Settings that need other blocks, such as a rate or tiles, take the way through the decoded samples.
    ///
    /// Of a JPEG it codes the pixels that libjpeg-turbo gives, or with `settings.keep_chroma` the planes, or with loss
    /// the samples of a floating-point inverse DCT.
    pub fn transcode<'a>(&self, source: impl Into<Source<'a>>, settings: &Settings) -> Result<Transcoded> {
        self.transcode_batch([source], settings).remove(0)
    }

    /// The sources may differ in every way. Each has its own result, and fails alone.
    pub fn transcode_batch<'a, S: Into<Source<'a>>>(
        &self,
        sources: impl IntoIterator<Item = S>,
        settings: &Settings,
    ) -> Vec<Result<Transcoded>> {
        let (mut sources, mut results) = (sources.into_iter().peekable(), Vec::new());
        while sources.peek().is_some() {
            let (mut group, mut bytes) = (Vec::new(), 0);
            while let Some(source) = sources.next_if(|_| bytes < GROUP_BYTES) {
                let opened = source.into().open(true);
                bytes += opened.as_ref().map_or(0, |opened| opened.input().size());
                group.push(opened);
            }
            results.extend(and_then_batch(group, |opened| self.transcode_group(&opened, settings)));
        }
        results
    }

    fn transcode_group(&self, opened: &[Opened], settings: &Settings) -> Vec<Result<Transcoded>> {
        let files = opened.iter().map(|opened| match opened.input() {
            Input::Memory(bytes) => bytes,
            Input::Seekable(_) => unreachable!("it was read whole"),
        });
        let (jpegs, others): (Vec<_>, Vec<_>) = files.clone().partition(|file| is_jpeg(file));
        let jpegs: Vec<_> = jpegs.into_iter().map(|file| (file, Context::default())).collect();
        let others = if others.is_empty() { Vec::new() } else { self.transcode_jpeg_2000(others, settings) };
        let mut results = [others, self.transcode_jpegs(&jpegs, settings)].map(Vec::into_iter);
        files.filter_map(|file| results[is_jpeg(file) as usize].next()).collect()
    }

    fn transcode_jpeg_2000(&self, files: Vec<&[u8]>, settings: &Settings) -> Vec<Result<Transcoded>> {
        let raw = Request { raw: true, planar: true, ..Request::default() };
        let items = self.0.open_batch(files.iter().map(|&bytes| (bytes, raw.clone())));
        let items = files.into_iter().zip(items).map(|(bytes, item)| {
            let item = item?;
            let refusal = "only a JPEG has chroma planes to keep; JPEG 2000 keeps its components anyway";
            if settings.keep_chroma { Err(Error::refused(refusal)) } else { Ok((Input::Memory(bytes), item)) }
        });
        and_then_batch(items, |items| match settings.allows_recoding() {
            true => self.recode(&items, settings),
            false => bounded_runs(&items, GROUP_BYTES, |(_, item)| item.layout().bytes() as u64)
                .flat_map(|items| self.encode_again(items, settings))
                .collect(),
        })
    }

    fn recode(&self, items: &[(Input, Item)], settings: &Settings) -> Vec<Result<Transcoded>> {
        let planned = Threads::run(if items.len() < LEAST_FOR_THREADS { Some(1) } else { self.0.threads }, |threads| {
            threads.map(items, |(input, item)| {
                let plan = Plan::new(*input, item.header(), item.request(), item.layout())?;
                let mut result = Transcoded::of(item, plan.warnings.clone());
                let blueprint = Blueprint::recoding(*input, item.header(), settings, &mut result.notes)?;
                Ok(((plan, blueprint, Load::decoding(item)), result))
            })
        });
        and_then_batch(planned, |planned| {
            let (jobs, mut results): (Vec<_>, Vec<_>) = planned.into_iter().unzip();
            let loads = jobs.iter().flat_map(|job| [job.2, Load { coder: settings.coder, ..job.2 }]);
            let files = results.iter_mut().map(|result| &mut result.bytes).collect();
            let outcomes = self.run(loads, &jobs, files, |executor, jobs, files| {
                let (plans, files): (Vec<_>, _) =
                    (jobs.iter().map(|job| &job.0).collect(), Files::new(files, executor.threads));
                executor.recode(&plans, settings.coder, |index, coded| {
                    check_planes(plans[index], coded.blocks).and_then(|()| files.write(index, &jobs[index].1, coded))
                })
            });
            outcomes.into_iter().zip(results).map(|(outcome, result)| outcome.map(|()| result)).collect()
        })
    }

    fn encode_again(&self, items: &[(Input, Item)], settings: &Settings) -> Vec<Result<Transcoded>> {
        let images = self.0.decode_items(items.iter().map(|(_, item)| item).collect());
        let planned = items.iter().zip(images).map(|((input, item), image)| {
            let (image, header): (_, &Header) = (image?, item.header());
            let mut result = Transcoded::of(item, image.warnings);
            let blueprint = Blueprint::reencoding(*input, header, settings, &mut result.notes)?;
            Ok(((Description::of(header), blueprint, raster_of(&image.layout), image.samples), result))
        });
        and_then_batch(planned, |planned| {
            let (sources, mut results): (Vec<_>, Vec<_>) = planned.into_iter().unzip();
            let tasks = sources.iter().zip(&mut results).map(|((description, blueprint, raster, samples), result)| {
                let feed = Feed::Raster(raster, Pixels::Host(samples.bytes()));
                (Task { description, blueprint, feed }, &mut result.bytes)
            });
            let outcomes = self.run_tasks(tasks.collect(), settings, None);
            outcomes.into_iter().zip(results).map(|(outcome, result)| outcome.map(|()| result)).collect()
        })
    }
}

impl Transcoded {
    fn of(item: &Item, more: Vec<Warning>) -> Self {
        Self { source_size: item.file_size(), warnings: item.with_header_warnings(more), ..Self::default() }
    }
}

/// Of a layout of all the raw components.
fn raster_of(layout: &Layout) -> Raster {
    let strides = layout.channels.iter().zip(&layout.windows).map(|(channel, window)| {
        let (across, down) = (channel.step as isize, (channel.step * channel.width as usize) as isize);
        let offset = channel.offset as isize - window.x.start as isize * across - window.y.start as isize * down;
        Strides { offset, across, down }
    });
    Raster { sample: layout.sample, components: strides.collect() }
}
