//! Runs one call: reads the headers, finds memory for the results, and decodes without the GIL.

use crate::arguments::invalid;
use crate::arrays::{self, Form, HostArray};
use crate::members::{self, Member};
use crate::sources::Held;
use crate::{calls, errors};
use pyo3::prelude::*;
use std::ops::Range;
use undula::{Decoder, Error, Item, Request, Source, Warning, and_then_batch};
use undula_containers::volume::Reader;

pub type Object<'py> = Bound<'py, PyAny>;
pub type Outcome = undula::Result<Vec<Warning>>;
pub type Filled<'py> = undula::Result<(Object<'py>, Vec<Warning>)>;

pub struct Call<'a, 'py> {
    pub py: Python<'py>,
    pub decoder: Decoder,
    pub sources: &'a [Held],
    pub is_batch: bool,
}

/// An array, and the items that fill it one after another.
#[derive(Clone)]
pub struct Destination<'a, 'py> {
    pub array: Object<'py>,
    pub form: Form,
    pub items: &'a [Member<'a>],
}

impl<'a, 'py> Call<'a, 'py> {
    /// A result for each item, in `outs` if they are given.
    pub fn each(
        &self,
        items: &[undula::Result<Member>],
        outs: Option<Vec<Object<'py>>>,
    ) -> PyResult<Vec<PyResult<Object<'py>>>> {
        let results = match outs {
            Some(outs) if outs.len() != items.len() => {
                return Err(invalid(format_args!("out has {} arrays for {} items", outs.len(), items.len())));
            }
            Some(outs) => self.fill_each(items.iter().zip(outs).map(|(item, out)| {
                let item = item.as_ref().map_err(Clone::clone)?;
                check_one_size(item).map(|()| (item, out))
            }))?,
            #[cfg(feature = "gpu")]
            None if self.is_cuda() && items.iter().flatten().all(|item| item.picture().is_some()) => {
                self.each_on_cuda(items)?
            }
            None => {
                let allocate = |item| match Result::as_ref(item) {
                    #[cfg(feature = "gpu")]
                    Ok(item)
                        if self.is_cuda()
                            && let Err(error) = check_one_size(item) =>
                    {
                        Ok(Err(error))
                    }
                    Ok(item) => self.allocate(&Member::form(item)).map(|array| array.map(|array| (item, array))),
                    Err(error) => Ok(Err(Error::clone(error))),
                };
                self.fill_each(items.iter().map(allocate).collect::<PyResult<Vec<_>>>()?.into_iter())?
            }
        };
        let finish = |(index, result): (usize, Filled<'py>)| {
            let (array, warnings) = self.blame(index, result)?;
            self.warn(index, &warnings).map(|()| array)
        };
        Ok(results.into_iter().enumerate().map(finish).collect())
    }

    /// One array with a leading batch axis.
    pub fn stacked(&self, items: Vec<undula::Result<Member>>, out: Option<Object<'py>>) -> PyResult<Object<'py>> {
        let items = items.into_iter().enumerate().map(|(index, item)| self.blame(index, item));
        let items = items.collect::<PyResult<Vec<_>>>()?;
        let mut form = Member::form(items.first().ok_or_else(|| invalid("an empty batch cannot be stacked"))?);
        for (index, item) in items.iter().enumerate() {
            self.blame(index, check_one_size(item))?;
            let own = Member::form(item);
            if own != form {
                let message = format!("it is {own}, and cannot be stacked with item 0, which is {form}");
                self.blame(index, Err(Error::refused(message)))?
            }
        }
        form.axes.insert(0, items.len());
        let array = match out {
            Some(out) => out,
            None => self.allocate(&form)?.map_err(|error| errors::unnamed(self.py, &error))?,
        };
        let outcomes = self.fill(&[Destination { array: array.clone(), form, items: &items }])?;
        outcomes.into_iter().enumerate().try_for_each(|(index, one)| self.warn(index, &self.blame(index, one)?))?;
        Ok(array)
    }

    /// Reads the header of each source.
    pub fn open(&self, requests: &[Request]) -> PyResult<Vec<undula::Result<Item<'a>>>> {
        let (decoder, sources) = (self.decoder, self.sources);
        let open = |own: Range<usize>| decoder.open_batch(own.map(|at| (sources[at].source(), requests[at].clone())));
        let open = || calls::apart(sources.len(), open);
        if let [only] = sources { only.look(self.py, open) } else { calls::run(self.py, open) }
    }

    fn allocate(&self, form: &Form) -> PyResult<undula::Result<Object<'py>>> {
        #[cfg(feature = "gpu")]
        if self.is_cuda() {
            return self.allocate_on_cuda(form);
        }
        Ok(HostArray::empty(self.py, form)?.ok_or_else(|| form.too_large()))
    }

    fn fill_each<'i>(
        &self,
        pairs: impl Iterator<Item = undula::Result<(&'i Member<'i>, Object<'py>)>>,
    ) -> PyResult<Vec<Filled<'py>>> {
        let destination =
            |(item, array)| Destination { array, form: Member::form(item), items: std::slice::from_ref(item) };
        let destinations: Vec<_> = pairs.map(|pair| pair.map(destination)).collect();
        let good: Vec<_> = destinations.iter().flatten().cloned().collect();
        let present = |(outcome, one): (Outcome, Destination<'_, 'py>)| {
            let array = match one.items[0].picture() {
                Some(item) => arrays::present(one.array, item)?,
                None => one.array,
            };
            Ok(outcome.map(|warnings| (array, warnings)))
        };
        let results = self.fill(&good)?.into_iter().zip(good).map(present).collect::<PyResult<_>>()?;
        Ok(and_then_batch(destinations, |_| results))
    }

    /// The outcome of each item of each destination.
    fn fill(&self, destinations: &[Destination<'_, 'py>]) -> PyResult<Vec<Outcome>> {
        #[cfg(feature = "gpu")]
        if let Some(outcomes) = self.fill_if_on_cuda(destinations)? {
            return Ok(outcomes);
        }
        let arrays = destinations.iter().map(|one| HostArray::borrow(&one.array, &one.form));
        let mut arrays = arrays.collect::<PyResult<Vec<_>>>()?;
        let inputs = self.sources.iter().filter_map(|held| match held.source() {
            Source::Memory(bytes) => Some(bytes.as_ptr().addr()..bytes.as_ptr().addr() + bytes.len()),
            _ => None,
        });
        check_apart(arrays.iter().map(HostArray::addresses).collect(), inputs)?;
        let jobs = destinations.iter().zip(&mut arrays).flat_map(|(one, array)| {
            // SAFETY: no other array of this call overlaps it. Other threads must leave it alone during the call.
            one.items.iter().zip(unsafe { array.bytes() }.chunks_mut(one.items[0].bytes()))
        });
        let (decoder, mut jobs): (_, Vec<_>) = (self.decoder, jobs.collect());
        calls::batch(self.py, jobs.len(), |own| {
            let jobs = jobs[own].iter_mut().map(|(item, out)| (*item, &mut **out));
            members::decode(
                jobs,
                |jobs| decoder.decode_batch_into(jobs),
                |jobs| Reader::decode_batch_into(&decoder, jobs),
            )
        })
    }

    fn blame<T>(&self, index: usize, result: undula::Result<T>) -> PyResult<T> {
        result.map_err(|error| errors::exception(self.py, &error, &self.sources[index], self.is_batch.then_some(index)))
    }

    fn warn(&self, index: usize, warnings: &[Warning]) -> PyResult<()> {
        errors::warn(self.py, warnings, &self.sources[index], self.is_batch.then_some(index))
    }
}

fn check_one_size(item: &Member) -> undula::Result<()> {
    let refused = || Error::refused("raw components of different sizes cannot fill one array");
    item.picture().is_none_or(Item::has_one_grid).then_some(()).ok_or_else(refused)
}

pub fn check_apart(mut outputs: Vec<Range<usize>>, mut inputs: impl Iterator<Item = Range<usize>>) -> PyResult<()> {
    outputs.sort_unstable_by_key(|range| range.start);
    let meets_an_output = |input: Range<usize>| {
        outputs
            .get(outputs.partition_point(|output| output.end <= input.start))
            .is_some_and(|next| next.start < input.end)
    };
    if outputs.windows(2).any(|pair| pair[0].end > pair[1].start) || inputs.any(meets_an_output) {
        return Err(invalid("out overlaps a source or another output"));
    }
    Ok(())
}
