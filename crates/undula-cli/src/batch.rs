//! Takes inputs through the decoder in bounded memory: small ones in batches, and large ones in strips. The other
//! commands make their batches in the same way.

use crate::args::Common;
use crate::console::Console;
use crate::inputs::Input;
use crate::write::Strips;
use anyhow::{Result, anyhow};
use memmap2::MmapMut;
use rayon::prelude::*;
use undula::{
    Decoder, ErrorKind, Item, Layout, Limit, Request, STRIP_BYTES, Warning, alone, and_then_batch, each_alone,
};

/// The most headers that are held at a time. The device is chosen for all of them together.
const MOST_ITEMS: usize = 8192;
/// About the most bytes of small images that are held at a time.
const BATCH_BYTES: usize = 128 << 20;
/// Of each image in a batch's memory.
const ALIGNMENT: usize = 64;
const HUGE_PAGE: usize = 2 << 20;

/// What becomes of each picture.
pub trait Sink: Sync {
    /// Refuses an item before it is decoded.
    fn check(&self, _: &Input, _: &Item) -> Result<()> {
        Ok(())
    }

    fn take(&self, input: &Input, pixels: &Pixels) -> Result<Vec<Warning>>;

    /// Called in the order of the inputs. An error ends the command.
    fn succeeded(&self, _: &Input, _: &[Warning]) -> Result<()> {
        Ok(())
    }
}

/// A picture that has been decoded, or that is decoded while it is read.
pub struct Pixels<'a> {
    pub item: &'a Item<'a>,
    decoded: Option<(&'a [u8], Vec<Warning>)>,
    decoder: Decoder,
    console: &'a Console,
}

impl Strips for Pixels<'_> {
    fn layout(&self) -> &Layout {
        self.item.layout()
    }

    fn for_each_strip(&self, mut each: impl FnMut(&Layout, &[u8]) -> Result<()> + Send) -> Result<Vec<Warning>> {
        let mut each = |layout: &Layout, bytes: &[u8]| {
            tracing::info_span!("write").in_scope(|| each(layout, bytes))?;
            self.console.advance(bytes.len() as f64 / self.item.layout().bytes() as f64);
            Ok(())
        };
        match &self.decoded {
            Some((bytes, warnings)) => each(self.item.layout(), bytes).map(|()| warnings.clone()),
            None => self.decoder.decode_strips(self.item, STRIP_BYTES, each),
        }
    }
}

pub fn run(
    (decoder, common): (Decoder, &Common),
    inputs: &[Input],
    request: &Request,
    sink: &dyn Sink,
    console: &Console,
) -> Result<()> {
    console.start(inputs.len());
    let threads = common.threads.map_or(0, usize::from);
    for inputs in inputs.chunks(MOST_ITEMS) {
        let opened = each_alone(inputs, |inputs| {
            common.in_our_pool(decoder).open_batch(inputs.iter().map(|&input| (input.source(), request.clone())))
        });
        let check = |(item, input): (undula::Result<_>, _)| {
            let item = item?;
            alone(|| sink.check(input, &item)).map(|()| (input, item))
        };
        let items = opened.into_iter().zip(inputs).map(check).collect::<Vec<Result<_>>>();
        let decoder = common.in_our_pool(decoder.threads(threads).choose(items.iter().flatten().map(|(_, item)| item)));
        let size = |(_, item): &(_, Item)| item.layout().bytes();
        for (result, input) in in_batches(items, size, |batch| decode(decoder, &batch, sink, console)).zip(inputs) {
            match result {
                Ok(warnings) => {
                    warnings.iter().for_each(|warning| console.warn(input, warning));
                    sink.succeeded(input, &warnings)?;
                }
                Err(error) => console.fail(input, &error),
            }
        }
    }
    Ok(())
}

/// For volumes and slides, each of which fails alone. `before` counts the other inputs of the command, which are done.
pub fn one_by_one(inputs: &[Input], before: usize, console: &Console, work: impl Fn(&Input) -> Result<Vec<Warning>>) {
    console.start(before + inputs.len());
    for input in inputs {
        match undula::alone(|| work(input)) {
            Ok(warnings) => {
                warnings.iter().for_each(|warning| console.warn(input, warning));
                console.advance(1.0);
            }
            Err(error) => console.fail(input, &error),
        }
    }
}

/// A lone item starts no threads: on many cores, that takes longer than all the rest for a small picture.
pub fn in_parallel<T: Send, R: Send>(
    items: impl IntoIterator<Item = T>,
    work: impl Fn(T) -> R + Sync + Send,
) -> Vec<R> {
    let items: Vec<T> = items.into_iter().collect();
    if items.len() < 2 { items.into_iter().map(work).collect() } else { items.into_par_iter().map(work).collect() }
}

/// Runs `work` on some of the good items at a time, as the results are wanted. `size` gives the bytes of its samples.
pub fn in_batches<T, R>(
    items: Vec<Result<T>>,
    size: impl Fn(&T) -> usize,
    work: impl Fn(Vec<T>) -> Vec<Result<R>>,
) -> impl Iterator<Item = Result<R>> {
    let mut items = items.into_iter();
    let next_batch = move || {
        let count = batch_length(items.as_slice().iter().map(|item| item.as_ref().map_or(0, &size)));
        (items.len() > 0).then(|| and_then_batch(items.by_ref().take(count), &work))
    };
    std::iter::from_fn(next_batch).flatten()
}

/// Divides inputs that are read whole into groups that can be held together.
pub fn by_file_size(mut inputs: &[Input]) -> impl Iterator<Item = &[Input]> {
    std::iter::from_fn(move || {
        let count = batch_length(inputs.iter().take(MOST_ITEMS).map(Input::size));
        inputs.split_off(..count)
    })
}

/// Whether a picture of this size needs strips, or is more than one buffer may hold.
fn goes_alone(size: usize) -> bool {
    size > STRIP_BYTES || size as u64 > Limit::Memory.get()
}

/// How many of the next items, of these sizes, go together.
fn batch_length(sizes: impl Iterator<Item = usize>) -> usize {
    let totals = sizes.take_while(|&size| !goes_alone(size)).scan(0, |total, size| {
        *total += size;
        Some(*total)
    });
    totals.take_while(|&total| total <= BATCH_BYTES).count().max(1)
}

fn decode(decoder: Decoder, batch: &[(&Input, Item)], sink: &dyn Sink, console: &Console) -> Vec<Result<Vec<Warning>>> {
    let take = |(input, item): &(&Input, Item), decoded: undula::Result<Option<(&[u8], _)>>| {
        let taken = decoded
            .map_err(Into::into)
            .and_then(|decoded| alone(|| sink.take(input, &Pixels { item, decoded, decoder, console })));
        taken.map_err(|error| match error.downcast_ref().map(undula::Error::kind) {
            Some(ErrorKind::Truncated) if !item.request().partial => {
                anyhow!("{error}; decode --partial gives what arrived")
            }
            _ => error,
        })
    };
    if let [one] = batch
        && one.1.layout().bytes() > STRIP_BYTES
    {
        return vec![take(one, Ok(None))];
    }
    let mut memory = match BatchMemory::new(batch.iter().map(|one| one.1.layout().bytes())) {
        Ok(memory) => memory,
        Err(error) => return batch.iter().map(|_| Err(anyhow!("{error}"))).collect(),
    };
    let mut outs = memory.parts();
    let results = each_alone(batch.iter().zip(&mut outs), |jobs| {
        decoder.decode_batch_into(jobs.iter_mut().map(|(one, out)| (&one.1, &mut ***out)).collect())
    });
    let decoded = results.into_iter().zip(outs).map(|(result, out)| result.map(|warnings| Some((&*out, warnings))));
    in_parallel(batch.iter().zip(decoded), |(one, decoded)| take(one, decoded))
}

/// The samples of a batch, in huge pages: the faults of small ones would take about as long as coding HT blocks.
pub struct BatchMemory {
    memory: MmapMut,
    sizes: Vec<usize>,
}

impl BatchMemory {
    pub fn new(sizes: impl Iterator<Item = usize>) -> undula::Result<Self> {
        let sizes: Vec<_> = sizes.collect();
        sizes.iter().try_for_each(|&size| Limit::Memory.check(size as u64))?;
        let bytes: usize = sizes.iter().map(|size| size.next_multiple_of(ALIGNMENT)).sum();
        // Linux aligns a mapping only if it is whole huge pages.
        let bytes = if bytes < HUGE_PAGE / 8 { bytes } else { bytes.next_multiple_of(HUGE_PAGE) };
        let memory = MmapMut::map_anon(bytes).map_err(|_| undula::Error::no_memory(bytes as u64))?;
        #[cfg(target_os = "linux")]
        let _ = memory.advise(memmap2::Advice::HugePage);
        Ok(Self { memory, sizes })
    }

    pub fn parts(&mut self) -> Vec<&mut [u8]> {
        let mut rest = &mut self.memory[..];
        let part = |&size: &usize| {
            &mut rest.split_off_mut(..size.next_multiple_of(ALIGNMENT)).expect("there is room for each")[..size]
        };
        self.sizes.iter().map(part).collect()
    }
}
