//! The two steps on a GPU.

use super::{Coefficients, Values};
use crate::{Decoder, GpuBuffer, GpuImage, Item, Threads, gpu};
use undula_format::Result;
use undula_gpu::Synthesis;

impl Coefficients {
    /// The values as `i32`, while they are on a GPU.
    pub fn gpu_values(&self) -> Option<&GpuBuffer> {
        if let Values::Gpu(buffer) = &self.values { Some(buffer) } else { None }
    }
}

impl Decoder {
    pub(super) fn coefficients_on_gpu(&self, items: Vec<&Item>) -> Vec<Result<Coefficients>> {
        let jobs = items.iter().map(|&item| (item, ())).collect();
        let results = self.on_gpu(jobs, |gpu, items, _, threads| gpu.decode_coefficients(items, threads));
        let finish = |(result, item): (Result<undula_gpu::Coefficients>, _)| {
            result.map(|decoded| Coefficients::new(item, decoded.outline, Values::Gpu(decoded.values)))
        };
        results.into_iter().zip(items).map(finish).collect()
    }

    /// [`Self::synthesize`], with results that stay on the GPU.
    pub fn synthesize_on_gpu(&self, batch: &[&Coefficients]) -> Vec<Result<GpuImage>> {
        let items = batch.iter().map(|one| {
            let values = match &one.values {
                Values::Host(values) => undula_gpu::Values::Host(values),
                Values::Gpu(buffer) => undula_gpu::Values::Device(buffer),
            };
            Synthesis { outline: &one.outline, layout: &one.layout, values }
        });
        let items: Vec<_> = items.collect();
        let buffers = match self.gpu() {
            Ok(device) => {
                gpu::announce(&device);
                Threads::drive(self.threads, |threads| device.synthesize(&items, threads.0))
            }
            Err(error) => vec![Err(error); items.len()],
        };
        let finish = |(samples, one): (Result<GpuBuffer>, &&Coefficients)| {
            let (layout, header, warnings) = (one.layout.clone(), one.header.clone(), one.warnings.clone());
            Ok(GpuImage { samples: samples?, layout, header, warnings })
        };
        buffers.into_iter().zip(batch).map(finish).collect()
    }
}
