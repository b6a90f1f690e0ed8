//! The jobs that store samples in any layout, and that render them.

use super::levels::Values;
use super::{Builder, Stage};
use crate::launcher::Wiring;
use undula_format::layout::{Channel, Origin, Rendering};
use undula_format::plan::TileComponent;
use undula_format::{Layout, Wavelet};
use undula_kernels::Kernel;
use undula_kernels::records::{self, Component, Output};

/// From sample (`x`, `y`) of a channel on. The layout starts at byte `base`.
fn output(layout: &Layout, channel: &Channel, base: usize, x: u32, y: u32) -> Output {
    let (size, depth) = (layout.sample.size(), channel.depth);
    let first = channel.offset + (y as usize * channel.width as usize + x as usize) * channel.step;
    let (byte, step) = (base.wrapping_add(first * size), channel.step * size);
    Output {
        word: (byte / 4) as u32,
        byte: (byte % 4) as u32,
        step: step as u32,
        pitch: (channel.width as usize * step) as u32,
        size: size as u32,
        least: depth.least() as u32,
        most: depth.most() as u32,
        level_shift: depth.level_shift() as u32,
    }
}

impl Builder<'_> {
    /// It stores nothing, if the component feeds no channel.
    pub(super) fn output_of(&self, component: &TileComponent) -> Output {
        let Some(channel) = self.channels[component.component] else { return Output::default() };
        let (own, all) = (component.window, self.direct.windows[component.component]);
        let base = if self.wiring == Wiring::Usual { self.output } else { 0 };
        output(self.direct, channel, base, own.x.start - all.x.start, own.y.start - all.y.start)
    }

    pub(super) fn add_store(&mut self, group: &[TileComponent], results: &[Values]) {
        let (window, stage) = (group[0].window, Stage { turn: 1, kernel: Kernel::Store, wiring: self.wiring });
        self.work.begin_job(stage, window.width(), window.height(), group.len());
        for (component, values) in group.iter().zip(results) {
            let area = values.area.expect("a component's window is not empty");
            self.work.push(&Component {
                start: area.at(window.x.start, window.y.start),
                pitch: area.pitch,
                gain: values.scale.to_bits(),
                coded: values.coded.into(),
                reversible: (component.wavelet == Wavelet::Reversible).into(),
            });
            self.work.push(&self.output_of(component));
        }
    }

    /// Neighbouring channels that are made of the same samples share a job.
    pub(super) fn add_rendering(&mut self, layout: &Layout, rendering: &Rendering) {
        self.work.plane_words = rendering.planes.bytes().div_ceil(4) as u64;
        let recipe = |channel: &Channel| match channel.origin {
            Origin::Luma => (0..3, records::Rendering::LUMA),
            Origin::Source(index) if index < 3 && rendering.sycc => (0..3, index as u32),
            Origin::Source(index) => (index..index + 1, 0),
            Origin::Opaque | Origin::Component(_) => (0..0, 0),
        };
        let kind = |channel: &Channel| (recipe(channel).0, channel.width, channel.height, channel.depth.bits);
        for channels in layout.channels.chunk_by(|one, other| kind(one) == kind(other)).flat_map(|run| run.chunks(3)) {
            let (read, width, height, bits) = kind(&channels[0]);
            let (sources, stage) =
                (&rendering.sources[read], Stage { turn: 2, kernel: Kernel::Render, wiring: Wiring::Usual });
            self.work.begin_job(stage, width, height, sources.len());
            self.work.push(&records::Rendering {
                picks: channels.iter().rfold(0, |picks, channel| picks << 8 | recipe(channel).1),
                channels: channels.len() as u32,
                sycc: (rendering.sycc && sources.len() == 3).into(),
                rescale: if rendering.rescale { bits.into() } else { 0 },
            });
            channels.iter().cycle().take(3).for_each(|one| self.work.push(&output(layout, one, self.output, 0, 0)));
            let mut palette = records::Rendering::FIRST_SOURCE + sources.len() as u32 * records::Source::WORDS;
            for source in sources {
                let (sample, plane, [x, y]) =
                    (rendering.planes.sample, &rendering.planes.channels[source.plane], source.repeat);
                self.work.push(&records::Source {
                    start: (plane.offset * sample.size()) as u32,
                    pitch: plane.width * sample.size() as u32,
                    size: sample.size() as u32,
                    signed: sample.is_signed().into(),
                    factor_x: x.factor,
                    phase_x: x.phase as u32,
                    last_x: x.last,
                    factor_y: y.factor,
                    phase_y: y.phase as u32,
                    last_y: y.last,
                    palette,
                    palette_length: source.palette.len() as u32,
                    least: source.depth.least() as u32,
                    bits: source.depth.bits.into(),
                });
                palette += source.palette.len() as u32;
            }
            self.work.words.extend(sources.iter().flat_map(|source| &source.palette).map(|&entry| entry as u32));
        }
    }
}
