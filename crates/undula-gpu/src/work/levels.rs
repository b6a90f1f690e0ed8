//! The jobs of the inverse wavelet.

use super::blocks::Area;
use super::{Bands, Builder, Stage};
use crate::launcher::Wiring;
use undula_format::plan::{Resolution, TileComponent};
use undula_format::{Layout, Orientation, Rect, Span, Wavelet};
use undula_kernels::records::{COLUMNS, Level, Output, Plane};
use undula_kernels::{Kernel, Synthesis, Target};

/// A band, or the result of a level.
#[derive(Clone, Copy)]
pub(super) struct Values {
    /// `None` if there are none.
    pub area: Option<Area>,
    /// For the 9/7 wavelet, what turns them into samples.
    pub scale: f32,
    pub coded: bool,
}

/// Where the coordinates of a level's job start.
pub fn origin(window: Rect) -> (u32, u32) {
    (window.x.start / COLUMNS * COLUMNS, window.y.start / 2 * 2)
}

/// What the 9/7 wavelet multiplies one half of a signal by (F.3.7, F.3.8.2).
pub fn gain(span: Span, high: bool) -> f32 {
    match (span.len(), high) {
        (1, false) => 1.0,
        (1, true) => 0.5,
        (_, false) => Wavelet::K,
        (_, true) => 1.0 / Wavelet::K,
    }
}

impl<'b> Builder<'b> {
    pub(super) fn add_picture(&mut self, layout: &Layout) {
        for tile in &self.plan.tiles {
            let components = &self.plan.tile_components[tile.components.clone()];
            let (colour, others) = components.split_at(if tile.colour_transform { 3 } else { 0 });
            colour.chunks(3).chain(others.chunks(1)).for_each(|group| self.add_components(group));
        }
        if let Some(rendering) = &layout.rendering {
            self.add_rendering(layout, rendering);
        }
    }

    /// Takes one component, or the three of a colour transform, from their bands to their samples.
    fn add_components(&mut self, group: &[TileComponent]) {
        let fused = self.fused_target(group);
        let mut lows = [Values { area: None, scale: 1.0, coded: false }; 3];
        for (component, low) in group.iter().zip(&mut lows) {
            let (first, levels) = self.resolutions(component).split_first().expect("a component has a resolution");
            *low = self.add_coded(first.bands.start, false);
            for (level, turn) in levels.iter().zip(1 - levels.len() as i8..1 - fused.is_some() as i8) {
                *low = self.add_inner_level(component.wavelet, level, *low, turn);
            }
        }
        match fused {
            Some(target) => self.add_last_level(group, &lows, target),
            None => self.add_store(group, &lows),
        }
    }

    fn resolutions(&self, component: &TileComponent) -> &'b [Resolution] {
        &self.plan.resolutions[component.resolutions.clone()]
    }

    fn last_level(&self, component: &TileComponent) -> &'b Resolution {
        &self.plan.resolutions[component.resolutions.end - 1]
    }

    /// How the last level can store the samples itself, if it can.
    fn fused_target(&self, group: &[TileComponent]) -> Option<Target> {
        let (first, window) = (self.channels[group[0].component]?, self.last_level(&group[0]).window);
        let follows = |(component, index): (&TileComponent, usize)| {
            let channel = self.channels[component.component];
            channel.is_some_and(|channel| (channel.offset, channel.depth) == (first.offset + index, first.depth))
                && component.resolutions.len() > 1
                && self.last_level(component).window == window
        };
        let suits =
            first.step == group.len() && window.width().min(window.height()) > 1 && group.iter().zip(0..).all(follows);
        match (group.len(), self.direct.sample.size()) {
            (1, 1 | 2) if suits => Some(Target::Grey),
            (3, 1) if suits => Some(Target::Rgb),
            _ => None,
        }
    }

    fn add_coded(&mut self, band: usize, narrow: bool) -> Values {
        let area = match &self.bands {
            Bands::Blocks(..) => self.add_band(&self.plan.bands[band], narrow),
            Bands::Imported(first, starts) => self.add_import(&self.plan.bands[band], first + starts[band]),
        };
        Values { area, scale: self.plan.bands[band].step / 2.0, coded: true }
    }

    fn add_inner_level(&mut self, wavelet: Wavelet, level: &Resolution, low: Values, turn: i8) -> Values {
        let (window, (x, y)) = (level.window, origin(level.window));
        if window.is_empty() {
            return Values { area: None, ..low };
        }
        let pitch = u64::from(window.x.end - x).next_multiple_of(COLUMNS.into());
        let start = self.work.reserve(pitch * u64::from(window.y.end - y).next_multiple_of(2));
        let narrow = self.fits_narrow(level);
        let variant = Synthesis { reversible: wavelet == Wavelet::Reversible, narrow, target: Target::Plane };
        let stage = Stage { turn, kernel: Kernel::Wavelet(variant), wiring: Wiring::Usual };
        let planes = self.add_planes(level, low, narrow);
        self.begin_level(stage, window, window, Output { word: start, pitch: pitch as u32, ..Output::default() });
        self.work.push(&planes);
        Values { area: Some(Area { start, pitch: pitch as u32, x, y, narrow: false }), scale: 1.0, coded: false }
    }

    fn add_last_level(&mut self, group: &[TileComponent], lows: &[Values], target: Target) {
        let narrow = group.iter().all(|component| self.fits_narrow(self.last_level(component)));
        let mut planes = [[Plane::default(); 4]; 3];
        for ((component, low), planes) in group.iter().zip(lows).zip(&mut planes) {
            *planes = self.add_planes(self.last_level(component), *low, narrow);
        }
        let variant = Synthesis { reversible: group[0].wavelet == Wavelet::Reversible, narrow, target };
        let stage = Stage { turn: 0, kernel: Kernel::Wavelet(variant), wiring: self.wiring };
        self.begin_level(stage, self.last_level(&group[0]).window, group[0].window, self.output_of(&group[0]));
        planes[..group.len()].iter().for_each(|planes| self.work.push(planes));
    }

    fn begin_level(&mut self, stage: Stage, window: Rect, stored: Rect, output: Output) {
        let (x, y) = origin(window);
        self.work.begin_job(stage, window.x.end - x, window.y.end - y, 0);
        let (left, top, right, bottom) = (stored.x.start - x, stored.y.start - y, stored.x.end - x, stored.y.end - y);
        self.work.push(&Level { x: window.x.start - x, y: window.y.start - y, left, top, right, bottom });
        self.work.push(&output);
    }

    /// Adds the blocks of a level's three bands, and returns the four planes that it reads.
    fn add_planes(&mut self, level: &Resolution, low: Values, narrow: bool) -> [Plane; 4] {
        let (window, (x, y)) = (level.window, origin(level.window));
        let mut planes = [Plane::default(); 4];
        for orientation in [Orientation::Ll, Orientation::Hl, Orientation::Lh, Orientation::Hh] {
            let band = (orientation as usize).checked_sub(1);
            let values = band.map_or(low, |band| self.add_coded(level.bands.start + band, narrow));
            // The kernel loads a band that has no values too, and ignores them.
            let (start, pitch) = match values.area.filter(|_| !window.band(orientation).is_empty()) {
                Some(area) => (area.at(x / 2, y / 2), area.pitch),
                None => (self.work.reserve(u64::from(window.x.end - x) / 2 + 1), 0),
            };
            let [across, down] = orientation.is_high();
            let gain = values.scale * gain(window.x, across) * gain(window.y, down);
            planes[orientation as usize] = Plane { start, pitch, gain: gain.to_bits(), coded: values.coded.into() };
        }
        planes
    }
}
