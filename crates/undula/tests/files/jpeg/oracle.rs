//! The way from DCT blocks to bands in `f64`, by the definitions of T.81 A.3.3 and T.800 Annexes F and G.

use super::Planes;
use std::f64::consts::{FRAC_1_SQRT_2, PI};
use undula::format::Span;
use undula::jpeg::{Block, Colour, Component, Context, Frame, Grid, Jpeg};
use undula::{Orientation, SimdLevel};
use undula_jpeg::{Blocks, Colours, Rows};

/// Row by row.
pub type Plane = Vec<Vec<f64>>;

pub struct Image {
    pub frame: Frame,
    /// With how many make a row.
    blocks: Vec<(Vec<Block>, usize)>,
}

impl Image {
    pub fn read(file: &[u8]) -> Self {
        let jpeg = Jpeg::read(file, &Context::default()).unwrap();
        let all = jpeg.coefficients(SimdLevel::best(), 1).unwrap();
        Self { blocks: all.grids().iter().map(|grid| (grid.blocks.to_vec(), grid.across)).collect(), frame: jpeg.frame }
    }

    /// With no spare blocks. Some samples pass their range.
    pub fn random([width, height]: [u32; 2], precision: u8, colour: Colour, samplings: &[[u8; 2]]) -> Self {
        let mut random = fastrand::Rng::with_seed(width.into());
        let mut steps = || [(); 64].map(|()| random.u16(1..8) << (precision - 8));
        let components = samplings.iter().map(|&sampling| Component { sampling, steps: steps() }).collect();
        let frame = Frame { width, height, precision, colour, components };
        let mut block = |_| std::array::from_fn(|at| random.i16(-120..=120) / (1 + at as i16 / 3));
        let grid = |index| {
            let [across, down] = frame.blocks(index);
            ((0..across * down).map(&mut block).collect(), across as usize)
        };
        Self { blocks: (0..samplings.len()).map(grid).collect(), frame }
    }

    pub fn grids(&self) -> Vec<Grid<'_>> {
        self.blocks.iter().map(|(blocks, across)| Grid { blocks, across: *across }).collect()
    }

    /// The tests of `undula-jpeg` hold these against libjpeg-turbo.
    fn integers(&self, colours: Colours, component: usize) -> Plane {
        let (frame, grids) = (&self.frame, self.grids());
        let [width, height] =
            if colours == Colours::Stored { frame.size(component) } else { [frame.width, frame.height] };
        let (blocks, x) = (Blocks::Grids(&grids), Span::new(0, width));
        let mut rows = Rows::<i16>::new(SimdLevel::best(), frame, blocks, colours, component..component + 1, x);
        let row = |y| {
            let mut line = vec![0; width as usize + 15];
            rows.read(y, &mut [&mut line]).unwrap();
            line[..width as usize].iter().map(|&sample| sample.into()).collect()
        };
        (0..height).map(row).collect()
    }

    /// Unsigned, and checked against the definition.
    pub fn exact_planes(&self) -> Planes {
        let plane = |component| {
            let [ours, truth] =
                [self.integers(Colours::Stored, component), self.plane(component)].map(|one| one.concat());
            assert!(ours.len() == truth.len() && ours.iter().zip(truth).all(|(a, b)| (a - b).abs() < 1.5));
            ours.iter().map(|&sample| sample as i32 + (1 << (self.frame.precision - 1))).collect()
        };
        (0..self.blocks.len()).map(plane).collect()
    }

    fn plane(&self, component: usize) -> Plane {
        let ((blocks, across), steps) = (&self.blocks[component], self.frame.components[component].steps);
        let wave = |at: usize, frequency: usize| match frequency {
            0 => FRAC_1_SQRT_2 / 2.0,
            _ => ((2 * (at % 8) + 1) as f64 * frequency as f64 * PI / 16.0).cos() / 2.0,
        };
        let sample = |x: usize, y: usize| {
            let terms = blocks[y / 8 * across + x / 8].iter().zip(steps).enumerate();
            let terms =
                terms.map(|(at, (&value, step))| value as f64 * step as f64 * wave(x, at % 8) * wave(y, at / 8));
            let half = (1 << (self.frame.precision - 1)) as f64;
            terms.sum::<f64>().clamp(-half, half - 1.0)
        };
        let [width, height] = self.frame.size(component).map(|side| side as usize);
        (0..height).map(|y| (0..width).map(|x| sample(x, y)).collect()).collect()
    }

    /// Of factors 1 and 2, and more than 4 pixels across.
    fn upsampled(&self, component: usize) -> Plane {
        let stretch = |rows: Plane, factor: u32, length: u32| {
            let double = |row: &Vec<f64>| {
                let far = |at: usize| row[(at / 2 + 2 * (at % 2)).saturating_sub(1).min(row.len() - 1)];
                (0..length as usize).map(|at| 0.75 * row[at / 2] + 0.25 * far(at)).collect()
            };
            transposed(&if factor == 1 { rows } else { rows.iter().map(double).collect() })
        };
        let [across, down] = self.frame.subsampling(component).unwrap();
        stretch(stretch(self.plane(component), across, self.frame.width), down, self.frame.height)
    }

    /// What the wavelet gets of grey, YCbCr or RGB.
    pub fn components(&self, is_reversible: bool, keeps_chroma: bool) -> Vec<Plane> {
        let plane = |index| match (is_reversible, keeps_chroma) {
            (true, true) => self.integers(Colours::Stored, index),
            (true, false) => self.integers(Colours::Converted, index),
            (false, true) => self.plane(index),
            (false, false) => self.upsampled(index),
        };
        let mut planes: Vec<_> = (0..self.blocks.len()).map(plane).collect();
        if let [red, green, blue] = &mut planes[..]
            && !keeps_chroma
            && (is_reversible || self.frame.colour == Colour::Rgb)
        {
            for ((r, g), b) in red.iter_mut().flatten().zip(green.iter_mut().flatten()).zip(blue.iter_mut().flatten()) {
                let y = 0.299 * *r + 0.587 * *g + 0.114 * *b;
                (*r, *g, *b) = match is_reversible {
                    true => (((*r + 2.0 * *g + *b) / 4.0).floor(), *b - *g, *r - *g),
                    false => (y, (*b - y) / 1.772, (*r - y) / 1.402),
                };
            }
        }
        planes
    }
}

fn transposed(plane: &Plane) -> Plane {
    (0..plane[0].len()).map(|x| plane.iter().map(|row| row[x]).collect()).collect()
}

fn lift(line: &mut [f64], is_reversible: bool) {
    const WEIGHTS: [f64; 4] = [-1.586134342059924, -0.052980118572961, 0.882911075530934, 0.443506852043971];
    const GAIN: f64 = 1.230174104914001;
    let last = line.len() - 1;
    if last == 0 {
        return;
    }
    for (step, weight) in WEIGHTS.into_iter().enumerate().take(if is_reversible { 2 } else { 4 }) {
        for at in (1 - step % 2..=last).step_by(2) {
            let sum = line[at.abs_diff(1)] + line[last - last.abs_diff(at + 1)];
            line[at] += match (is_reversible, step) {
                (true, 0) => -(sum / 2.0).floor(),
                (true, _) => ((sum + 2.0) / 4.0).floor(),
                _ => weight * sum,
            };
        }
    }
    if !is_reversible {
        line.iter_mut().zip([1.0 / GAIN, GAIN].iter().cycle()).for_each(|(value, gain)| *value *= gain);
    }
}

/// From the coarsest, each row by row.
pub fn bands(mut plane: Plane, levels: u8, is_reversible: bool) -> Vec<Vec<f64>> {
    let mut bands = Vec::new();
    for _ in 0..levels {
        for _ in 0..2 {
            plane = transposed(&plane);
            plane.iter_mut().for_each(|line| lift(line, is_reversible));
        }
        let band = |orientation: Orientation| -> Plane {
            let [x, y] = orientation.is_high().map(usize::from);
            plane.iter().skip(y).step_by(2).map(|row| row.iter().skip(x).step_by(2).copied().collect()).collect()
        };
        bands.splice(0..0, Orientation::of_resolution(1).iter().map(|&orientation| band(orientation).concat()));
        plane = band(Orientation::Ll);
    }
    [vec![plane.concat()], bands].concat()
}
