//! Images for the encoders' tests.

use crate::support::*;
use fastrand::Rng;
use undula::{Depth, Description, Encoder, Frame, Image, Pixels, Raster, Result, SampleType, Settings};

pub const U8: Depth = Depth { bits: 8, signed: false };

#[derive(Clone)]
pub struct Picture {
    pub description: Description,
    pub planes: Planes,
    raster: Raster,
    bytes: Vec<u8>,
}

impl Picture {
    /// `sample` takes the component, and x and y on its grid.
    pub fn new(description: Description, mut sample: impl FnMut(usize, u32, u32) -> i32) -> Self {
        let windows: Vec<_> = description.components.iter().map(|one| one.samples(description.area())).collect();
        let planes =
            windows.iter().enumerate().map(|(c, window)| window.points().map(|(x, y)| sample(c, x, y)).collect());
        let planes: Planes = planes.collect();
        let kind = SampleType::fitting(description.components.iter().map(|component| component.depth));
        let mut raster = Raster::planar(kind, windows.iter().map(|window| [window.width(), window.height()]));
        for (strides, window) in raster.components.iter_mut().zip(&windows) {
            strides.offset -= window.x.start as isize + window.y.start as isize * strides.down;
        }
        let bytes =
            planes.iter().flatten().flat_map(|sample| sample.to_le_bytes().into_iter().take(kind.size())).collect();
        Self { description, planes, raster, bytes }
    }

    /// Waves, an edge and some noise, over the middle of each component's range.
    pub fn natural(description: Description, seed: u64) -> Self {
        let (mut rng, components) = (Rng::with_seed(seed), description.components.clone());
        Self::new(description, |component, x, y| {
            let (x, y, depth) = (x as f64, y as f64, components[component].depth);
            let waves = (x * y / 700.0 + component as f64).sin() * (y / 23.0).cos() + (x + 0.3 * y > 70.0) as u8 as f64;
            let share = 0.35 + 0.25 * waves + 0.08 * rng.f64() * rng.f64();
            depth.least() + (share * (depth.most() - depth.least()) as f64) as i32
        })
    }

    pub fn of(image: &Image) -> Self {
        let mut planes: Vec<_> = planes(image).into_iter().map(Vec::into_iter).collect();
        Self::new(Description::of(&image.header), |component, _, _| planes[component].next().unwrap())
    }

    pub fn frame(&self) -> Frame<'_> {
        Frame { description: &self.description, raster: &self.raster, pixels: Pixels::Host(&self.bytes) }
    }

    pub fn encode(&self, settings: &Settings) -> Result<Vec<u8>> {
        undula::encode(self.frame(), settings)
    }

    /// Over all samples, against the first component's whole range.
    pub fn psnr(&self, decoded: &Planes) -> f64 {
        let pairs = || self.planes.iter().flatten().zip(decoded.iter().flatten());
        let error = pairs().map(|(a, b)| (a.abs_diff(*b) as f64).powi(2)).sum::<f64>() / pairs().count() as f64;
        let depth = self.description.components[0].depth;
        10.0 * (((depth.most() - depth.least()) as f64).powi(2) / error).log10()
    }
}

impl Target {
    pub fn encoder(&self) -> Encoder {
        self.decoder.into()
    }
}
