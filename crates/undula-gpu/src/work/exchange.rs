//! The jobs that copy bands between their planes and the unpadded buffer that lies between two steps.

use super::blocks::Area;
use super::{Builder, Stage};
use crate::launcher::Wiring;
use undula_format::plan::Band;
use undula_kernels::Kernel;
use undula_kernels::records::{Component, Output};

impl Builder<'_> {
    pub(super) fn add_exports(&mut self) {
        for (band, start) in self.plan.bands.iter().zip(self.plan.band_starts()) {
            if let Some(area) = self.add_band(band, false) {
                let from = (area.at(band.window.x.start, band.window.y.start), area.pitch);
                self.add_copy(Wiring::Usual, band, from, ((self.output / 4 + start) as u32, band.window.width()));
            }
        }
    }

    /// The band's values lie from word `start` of the chunk's bytes.
    pub(super) fn add_import(&mut self, band: &Band, start: usize) -> Option<Area> {
        let area = self.add_area(band, false)?;
        let to = (area.at(band.window.x.start, band.window.y.start), area.pitch);
        self.add_copy(Wiring::Import, band, (start as u32, band.window.width()), to);
        Some(area)
    }

    /// Stores the values as samples whose range is the whole word. Each end is a start and a pitch.
    fn add_copy(&mut self, wiring: Wiring, band: &Band, (start, pitch): (u32, u32), to: (u32, u32)) {
        let stage = Stage { turn: i8::MIN, kernel: Kernel::Store, wiring };
        self.work.begin_job(stage, band.window.width(), band.window.height(), 1);
        self.work.push(&Component { start, pitch, reversible: 1, ..Component::default() });
        let (least, most) = (i32::MIN as u32, i32::MAX as u32);
        self.work.push(&Output { word: to.0, step: 4, pitch: 4 * to.1, size: 4, least, most, ..Output::default() });
    }
}
