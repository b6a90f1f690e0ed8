//! Decoding in two steps: from streams to wavelet coefficients, and from a batch of those to pixels.

use crate::part::{Bytes, Part};
use crate::schedule::Limits;
use crate::{Buffer, Gpu, Item, pipeline};
use rayon::prelude::*;
use undula_format::layout::{Channel, Origin};
use undula_format::{Error, ErrorKind, Layout, Plan, Result, stop};

/// The result of the first step.
#[derive(Clone, Debug)]
pub struct Coefficients {
    /// With the warnings of the tile-parts.
    pub outline: Plan<'static>,
    /// An `i32` for each coefficient, as [`Plan::band_starts`] lays them out.
    pub values: Buffer,
}

/// Coefficients, with any values. More may follow them.
#[derive(Clone, Copy)]
pub enum Values<'a> {
    Host(&'a [i32]),
    Device(&'a Buffer),
}

/// One image of the second step. `outline` is that of a plan for `layout`.
#[derive(Clone, Copy)]
pub struct Synthesis<'a> {
    pub outline: &'a Plan<'a>,
    pub layout: &'a Layout,
    pub values: Values<'a>,
}

impl Gpu {
    /// The first step: decodes the blocks, and stops before the inverse wavelet.
    pub fn decode_coefficients(&self, items: &[Item], threads: usize) -> Vec<Result<Coefficients>> {
        let plan = |item| {
            let &Item { input, header, request, layout } = item;
            stop::check()?;
            let plan = Plan::new(input, header, request, layout)?;
            Ok((self.value_bytes(&plan)?, plan.outline(), plan))
        };
        let plans: Vec<Result<_>> =
            if threads > 1 { items.par_iter().map(plan).collect() } else { items.iter().map(plan).collect() };
        let outputs = self.allocate_all(plans.iter().map(|plan| plan.as_ref().map_or(0, |plan| plan.0)));
        let part = |index: usize| {
            let (plan, output) = (&plans[index].as_ref().ok()?.2, outputs[index].as_ref().ok()?);
            Some(Part::planned(index, (plan, items[index].layout), None, output))
        };
        let results = pipeline::decode(self, (0..items.len()).filter_map(part).collect(), items.len(), threads);
        let finish = |((plan, values), result): ((Result<(_, _, _)>, Result<_>), Result<_>)| {
            let coefficients = Coefficients { outline: plan?.1, values: values? };
            result.map(|_| coefficients)
        };
        plans.into_iter().zip(outputs).zip(results).map(finish).collect()
    }

    /// The second step, into new buffers. Its items may differ in every way, and still share their launches.
    pub fn synthesize(&self, items: &[Synthesis], threads: usize) -> Vec<Result<Buffer>> {
        self.synthesize_into(items, self.allocate_all(items.iter().map(|item| item.layout.bytes())), threads)
    }

    /// Each output has the size of its item's layout.
    pub(crate) fn synthesize_into(
        &self,
        items: &[Synthesis],
        outputs: Vec<Result<Buffer>>,
        threads: usize,
    ) -> Vec<Result<Buffer>> {
        let is_shown = |item: &Synthesis| matches!(item.values, Values::Device(buffer) if buffer.is_shown());
        let waits = items.iter().any(is_shown) || outputs.iter().flatten().any(Buffer::is_shown);
        let ready = if waits { self.0.launcher.wait_for_others() } else { Ok(()) };
        let check = |(item, output): (_, &Result<Buffer>)| {
            let item: &Synthesis = item;
            output.iter().try_for_each(|output| self.check_buffer(output, item.layout.sample.size()))?;
            ready.clone().and_then(|()| self.check(item))
        };
        let checked: Vec<_> = items.iter().zip(&outputs).map(check).collect();
        let part = |index: usize| {
            let values = match checked[index].as_ref().ok()? {
                Checked::Host(bytes) => Bytes::File(bytes),
                Checked::Device(buffer) => Bytes::Resident(buffer),
            };
            Some(Part::planned(
                index,
                (items[index].outline, items[index].layout),
                Some(values),
                outputs[index].as_ref().ok()?,
            ))
        };
        let results = pipeline::decode(self, (0..items.len()).filter_map(part).collect(), items.len(), threads);
        checked
            .into_iter()
            .zip(results)
            .zip(outputs)
            .map(|((checked, result), output)| checked.and(result).and(output))
            .collect()
    }

    fn value_bytes(&self, plan: &Plan) -> Result<usize> {
        let (count, most) =
            (plan.bands.iter().map(|band| band.window.area()).sum::<u64>(), Limits::of(self, true).coded / 4);
        let message = format_args!(
            "{count} coefficients are more than the {most} that one item may have on this GPU: take regions"
        );
        if count <= most as u64 { Ok(4 * count as usize) } else { Err(Error::new(ErrorKind::TooLarge, message)) }
    }

    fn check<'a>(&self, item: &Synthesis<'a>) -> Result<Checked<'a>> {
        if !covers(item.outline, item.layout.direct()) {
            return Err(Error::refused("the coefficients belong to another layout"));
        }
        let bytes = self.value_bytes(item.outline)?;
        let values = match item.values {
            Values::Host(values) => values.get(..bytes / 4).map(|values| Checked::Host(bytemuck::cast_slice(values))),
            Values::Device(buffer) => {
                self.check_buffer(buffer, 4)?;
                (bytes <= buffer.len()).then(|| Checked::Device(buffer.slice(0..bytes)))
            }
        };
        values.ok_or_else(|| Error::refused(format_args!("the image needs {} coefficients", bytes / 4)))
    }
}

/// Values that are cut to their length.
enum Checked<'a> {
    Host(&'a [u8]),
    Device(Buffer),
}

/// Whether a plan's tiles fill the channels of a layout, and write nothing outside them.
fn covers(plan: &Plan, layout: &Layout) -> bool {
    let mut filled = vec![0; layout.windows.len()];
    for one in &plan.tile_components {
        match layout.windows.get(one.component) {
            Some(all) if all.is_empty() || all.intersect(one.window) == one.window => {
                filled[one.component] += one.window.area()
            }
            _ => return false,
        }
    }
    let is_filled = |channel: &Channel| matches!(channel.origin, Origin::Component(index) if filled[index] == layout.windows[index].area());
    layout.channels.iter().all(is_filled)
}
