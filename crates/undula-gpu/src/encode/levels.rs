//! The records of the forward wavelet, and of the other kernels that read samples.

use super::jpeg::{FirstLevel, join_windows};
use super::part::{Goal, Order};
use super::reads::Reads;
use super::work::{Work, hull, take, take_area};
use crate::work::{Area, gain, origin};
use bytemuck::Pod;
use undula_format::encode::Raster;
use undula_format::plan::TileComponent;
use undula_format::{Depth, Error, Orientation, Plan, Rect, Result, SampleType, Span, Wavelet};
use undula_kernels::encode::records::{Band, Channel, Level, SURVEY_PAIRS};
use undula_kernels::encode::{Source, Step};
use undula_kernels::records::COLUMNS;

/// The weights of red, green and blue in each component, with how far the sum is shifted down (G.2.1).
const RCT: [([i32; 3], u32); 3] = [([1, 2, 1], 2), ([0, -1, 1], 0), ([1, -1, 0], 0)];
/// G.3.1.
const ICT: [[f32; 3]; 3] = [[0.299, 0.587, 0.114], [-0.168_736, -0.331_264, 0.5], [0.5, -0.418_688, -0.081_312]];

#[derive(Clone, Copy)]
pub struct LevelEntry {
    /// How many levels come before it.
    pub turn: u8,
    pub step: Step,
    /// In [`Work::words`].
    pub at: u32,
    pub width: u32,
    pub height: u32,
}

impl LevelEntry {
    #[inline]
    pub fn threads(&self, pairs: u32) -> u32 {
        self.width.div_ceil(COLUMNS).saturating_mul(self.height.div_ceil(2 * pairs))
    }
}

/// The places in a resolution of some coefficients of its bands.
fn interleaved(rect: Rect, orientation: Orientation) -> Rect {
    let spread = |span: Span, high: bool| Span::new(2 * span.start + high as u32, 2 * (span.end - 1) + high as u32 + 1);
    if rect.is_empty() { rect } else { rect.zip(orientation.is_high(), spread) }
}

/// What each resolution needs, so that the `wanted` part of each band is right.
fn windows(plan: &Plan, wanted: &[Rect]) -> Vec<Rect> {
    let mut windows = vec![Rect::default(); plan.resolutions.len()];
    for component in &plan.tile_components {
        let first = component.resolutions.start;
        windows[first] = wanted[plan.resolutions[first].bands.start];
        for index in component.resolutions.clone().skip(1) {
            let resolution = &plan.resolutions[index];
            let highs = resolution.bands.clone().map(|band| interleaved(wanted[band], plan.bands[band].orientation));
            let made = highs.fold(interleaved(windows[index - 1], Orientation::Ll), hull);
            windows[index] = component.wavelet.window(made, resolution.window);
        }
    }
    windows
}

/// Each tile-component, with those whose samples it is made of and its place among them.
fn components<'p>(plan: &'p Plan) -> impl Iterator<Item = (&'p TileComponent, &'p [TileComponent], usize)> {
    plan.tiles.iter().flat_map(|tile| {
        let all = &plan.tile_components[tile.components.clone()];
        all.iter().enumerate().map(move |(index, component)| match tile.colour_transform && index < 3 {
            true => (component, &all[..3], index),
            false => (component, &all[index..=index], 0),
        })
    })
}

/// What is read of each component.
fn regions(plan: &Plan, raster: &Raster, windows: &[Rect]) -> Result<Vec<Rect>> {
    let mut regions = vec![Rect::default(); raster.components.len()];
    for (component, inputs, _) in components(plan) {
        for input in inputs {
            let region =
                regions.get_mut(input.component).ok_or_else(|| Error::refused("a component has no samples"))?;
            *region = hull(*region, windows[component.resolutions.end - 1]);
        }
    }
    Ok(regions)
}

/// A band's record for a level whose coordinates start at (`x`, `y`) of the band.
fn band_record(area: Area, rect: Rect, (x, y): (u32, u32), gain: f32) -> Band {
    if rect.is_empty() {
        return Band::default();
    }
    let (left, top, right, bottom) = (rect.x.start - x, rect.y.start - y, rect.x.end - x, rect.y.end - y);
    Band { start: area.at(x, y), pitch: area.pitch, left, top, right, bottom, gain: gain.to_bits() }
}

/// What a level reads.
struct Input {
    source: Source,
    channels: Vec<Channel>,
    shift: u32,
}

impl Work {
    pub(super) fn add_levels(&mut self, order: &Order, wanted: &[Rect], areas: &[Area]) -> Result<()> {
        let (plan, mut windows) = (order.plan, windows(order.plan, wanted));
        if let Some((raster, _)) = order.samples {
            self.reads = Reads::new(raster, regions(plan, raster, &windows)?, order.device_pixels().is_none())?;
        } else if order.jpeg.is_some_and(|job| !job.planes) {
            join_windows(plan, &mut windows);
        }
        for (component, inputs, place) in components(plan) {
            let (coarsest, finest) = (component.resolutions.start, component.resolutions.end - 1);
            let (window, reversible) = (windows[finest], component.wavelet == Wavelet::Reversible);
            if window.is_empty() {
                continue;
            }
            let (lifts, first) = (finest > coarsest, self.levels.len());
            let mut input = match order.samples {
                Some((raster, _)) => self.samples(raster.sample, inputs, place, window, lifts),
                None => Input { source: Source::Samples, channels: Vec::new(), shift: 0 },
            };
            let only = plan.resolutions[coarsest].bands.start;
            if order.goal == Goal::Range {
                let threads = window.x.cells(COLUMNS.ilog2()).len() as u64
                    * u64::from(window.y.cells(1).len().div_ceil(SURVEY_PAIRS));
                let band = Band { start: self.coefficient_words as u32, ..Band::default() };
                self.coefficient_words += 2 * threads;
                self.add_level(0, Step::Survey, window, &input, [band; 4], true);
            } else if finest == coarsest {
                let band = band_record(areas[only], wanted[only], origin(window), 1.0);
                self.add_level(0, Step::Convert { reversible }, window, &input, [band; 4], true);
            }
            for index in (coarsest + 1..=finest).rev().take_while(|&index| !windows[index].is_empty()) {
                let (window, low, is_last) = (windows[index], windows[index - 1], index == coarsest + 1);
                let low_area = if is_last { areas[only] } else { take_area(&mut self.low_words, low) };
                let (x, y) = origin(window);
                let bands = [Orientation::Ll, Orientation::Hl, Orientation::Lh, Orientation::Hh].map(|orientation| {
                    let high = (orientation as usize).checked_sub(1).map(|at| plan.resolutions[index].bands.start + at);
                    let (area, rect) = high.map_or((low_area, low), |band| (areas[band], wanted[band]));
                    let [across, down] = orientation.is_high();
                    band_record(area, rect, (x / 2, y / 2), 1.0 / (gain(window.x, across) * gain(window.y, down)))
                });
                let step = Step::Level { reversible, source: input.source };
                self.add_level((finest - index) as u8, step, window, &input, bands, is_last);
                let (x, y) = origin(low);
                input.channels.clear();
                input.channels.push(Channel { word: low_area.at(x, y), down: low_area.pitch, ..Channel::default() });
                input.source = Source::Plane;
            }
            if order.jpeg.is_some() {
                let (at, colour_transform) = (self.levels.remove(first).at, inputs.len() == 3);
                let TileComponent { component, wavelet, .. } = *component;
                self.first_levels.push(FirstLevel { at, component, window, wavelet, colour_transform, lifts });
            }
        }
        // The last band is read a little past its end.
        take(&mut self.low_words, 1);
        Ok(())
    }

    /// Component `place` of those that `inputs` are transformed into.
    fn samples(&self, sample: SampleType, inputs: &[TileComponent], place: usize, window: Rect, lifts: bool) -> Input {
        let strides = |input: &TileComponent| self.reads.strides[input.component];
        let first = strides(&inputs[0]);
        let is_rgb = (lifts && sample == SampleType::U8 && inputs.len() == 3)
            && inputs.iter().zip(0..).all(|(input, index)| {
                let own = strides(input);
                (own.offset.wrapping_sub(first.offset), own.across, own.down) == (index, 3, first.down)
                    && input.depth == Depth { bits: 8, signed: false }
            });
        let (weights, shift) = match (inputs.len(), inputs[place].wavelet) {
            (1, Wavelet::Reversible) => ([1; 3], 0),
            (1, Wavelet::Irreversible) => ([1f32.to_bits(); 3], 0),
            (_, Wavelet::Reversible) => (RCT[place].0.map(|weight| weight as u32), RCT[place].1),
            _ => (ICT[place].map(f32::to_bits), 0),
        };
        let (size, (x, y)) = (sample.size() as isize, origin(window));
        let channel = |(input, weight): (&TileComponent, u32)| {
            let (strides, depth) = (strides(input), input.depth);
            let [x, y] = [(x, strides.across), (y, strides.down)].map(|(at, step)| step.wrapping_mul(at as isize));
            let byte = strides.offset.wrapping_add(x).wrapping_add(y).wrapping_mul(size);
            let [across, down] = [strides.across, strides.down].map(|step| step.wrapping_mul(size) as u32);
            let (flip, least) = (flip(sample), if sample.is_signed() { depth.least() } else { 0 });
            Channel {
                word: (byte >> 2) as u32,
                byte: (byte & 3) as u32,
                across,
                down,
                mask: u32::MAX >> (32 - 8 * size),
                flip,
                middle: flip.wrapping_add_signed(depth.level_shift()),
                least: flip.wrapping_add_signed(least),
                excess: !(depth.most() - least) as u32,
                weight,
            }
        };
        let channels = inputs.iter().zip(weights).filter(|(_, weight)| is_rgb || *weight != 0).map(channel).collect();
        Input { source: if is_rgb { Source::Rgb } else { Source::Samples }, channels, shift }
    }

    fn add_level(&mut self, turn: u8, step: Step, window: Rect, input: &Input, bands: [Band; 4], is_last: bool) {
        let (left, top) = origin(window);
        let (x, y, width, height) =
            (window.x.start - left, window.y.start - top, window.x.end - left, window.y.end - top);
        self.levels.push(LevelEntry { turn, step, at: self.words.len() as u32, width, height });
        self.lifted_samples = self.lifted_samples.saturating_add(if turn == 0 { window.area() } else { 0 });
        let (channels, shift) = (input.channels.len() as u32, input.shift);
        self.push(&[Level { x, y, width, height, channels, shift, coarsest: is_last.into() }]);
        bands.iter().for_each(|band| self.push(&[*band]));
        self.push(&input.channels);
    }

    fn push(&mut self, records: &[impl Pod]) {
        self.words.extend_from_slice(bytemuck::cast_slice(records));
        self.words.resize(self.words.len().next_multiple_of(Level::STRIDE as usize), 0);
    }
}

/// The bit that makes a sample unsigned, which adds as much to it.
pub fn flip(sample: SampleType) -> u32 {
    u32::from(sample.is_signed()) << (8 * sample.size() - 1)
}
