//! Decoding into CUDA arrays.

use super::{CudaArray, import, is_on_cuda};
use crate::arguments::invalid;
use crate::arrays::Form;
use crate::decode::{Call, Destination, Filled, Object, Outcome, check_apart};
use crate::members::{self, Member};
use crate::{calls, errors};
use pyo3::prelude::*;
use undula::{Device, GpuImage, Item, and_then_batch};

impl<'py> Call<'_, 'py> {
    pub fn is_cuda(&self) -> bool {
        matches!(self.decoder.device(), Device::Cuda(_))
    }

    pub fn allocate_on_cuda(&self, form: &Form) -> PyResult<undula::Result<Object<'py>>> {
        let decoder = self.decoder;
        match calls::run(self.py, || decoder.gpu()?.allocate(form.bytes()?))? {
            Ok(buffer) => CudaArray::object(self.py, buffer, form.clone()).map(Ok),
            Err(error) => Ok(Err(error)),
        }
    }

    /// Of pictures.
    pub fn each_on_cuda(&self, items: &[undula::Result<Member>]) -> PyResult<Vec<Filled<'py>>> {
        let items: Vec<_> = items.iter().filter_map(|item| item.as_ref().map(Member::picture).transpose()).collect();
        let decoder = self.decoder;
        let images = calls::batch(self.py, items.len(), |own| {
            let opened = items[own].iter().map(|item| item.map_err(Clone::clone));
            and_then_batch(opened, |items| decoder.decode_items_on_gpu(items))
        })?;
        let present = |(item, image): (Result<&Item, &undula::Error>, undula::Result<GpuImage>)| match (item, image) {
            (Ok(item), Ok(image)) => Ok(Ok((CudaArray::present(self.py, item, &image)?, image.warnings))),
            (Err(error), _) => Ok(Err(error.clone())),
            (_, Err(error)) => Ok(Err(error)),
        };
        items.into_iter().zip(images).map(present).collect()
    }

    /// `None` if the arrays are in host memory.
    pub fn fill_if_on_cuda(&self, destinations: &[Destination]) -> PyResult<Option<Vec<Outcome>>> {
        if !destinations.first().is_some_and(|first| is_on_cuda(&first.array)) {
            return Ok(None);
        }
        if !self.is_cuda() || !destinations.iter().all(|one| is_on_cuda(&one.array)) {
            return Err(invalid(r#"out is on a CUDA device, which needs device="cuda" and all of out there"#));
        }
        let gpu = self.decoder.gpu().map_err(|error| errors::unnamed(self.py, &error))?;
        let imports =
            destinations.iter().map(|one| import(&gpu, &one.array, &one.form)).collect::<PyResult<Vec<_>>>()?;
        let addresses = imports
            .iter()
            .filter_map(|(buffer, _)| buffer.cuda_pointer().map(|at| at as usize..at as usize + buffer.len()));
        check_apart(addresses.collect(), std::iter::empty())?;
        let jobs = destinations.iter().zip(&imports).flat_map(|(one, (buffer, _))| {
            let size = one.items[0].bytes();
            one.items
                .iter()
                .enumerate()
                .map(move |(index, item)| (item, buffer.slice(index * size..(index + 1) * size)))
        });
        let (decoder, jobs): (_, Vec<_>) = (self.decoder, jobs.collect());
        let of_volumes = |jobs| undula_containers::volume::Reader::decode_batch_into_gpu(&decoder, jobs);
        let decode = |own: std::ops::Range<usize>| {
            members::decode(jobs[own].iter().cloned(), |jobs| decoder.decode_batch_into_gpu(jobs), of_volumes)
        };
        calls::batch(self.py, jobs.len(), decode).map(Some)
    }
}
