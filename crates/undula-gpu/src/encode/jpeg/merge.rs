//! The records and launches that take a chunk's JPEGs to the bands of their first wavelet level, or to pixels.

use super::stage::StagedScan;
use super::{FirstLevel, Source, Staged};
use crate::chunk::Merger;
use crate::launcher::Launch;
use crate::work::origin;
use bytemuck::{Pod, bytes_of, cast_slice};
use std::collections::BTreeMap;
use undula_format::Wavelet;
use undula_format::dct::{Upsampling, ZIGZAG};
use undula_jpeg::{Colour, HuffmanTable, ScanComponent};
use undula_kernels::encode::records::Visit;
use undula_kernels::jpeg::records::{Blocks, Canvas, Feed, Scan, Stretch, Swath, flag};
use undula_kernels::jpeg::{PIECE_WORDS, SWATH_STEP, Step, table};
use undula_kernels::records::COLUMNS;
use undula_kernels::{Kernel, TEAM};

/// So many of the latest tables are looked through before one is added again.
const REMEMBERED: usize = 8;
/// A launch of so many teams fills a large GPU.
const ENOUGH_TEAMS: u32 = 1024;

#[derive(Default)]
pub struct Launches<'a> {
    scratch_words: u64,
    tables: Vec<(HuffmanTable<'a>, u32)>,
    steps: Vec<(&'a [u16; 64], u32)>,
    /// Each scan as a whole, and as teams share it.
    scans: Vec<Stretch>,
    stretches: Vec<Stretch>,
    /// The places of the `Blocks` of the scans.
    predicted: Vec<u32>,
    /// With all their rows.
    swaths: BTreeMap<Step, Vec<Swath>>,
}

fn append(merger: &mut Merger, records: &[impl Pod]) -> u32 {
    merger.append(cast_slice(records))
}

fn place_of<K: PartialEq>(known: &mut Vec<(K, u32)>, key: K, add: impl FnOnce() -> u32) -> u32 {
    let found = known.iter().rev().take(REMEMBERED).find(|(other, _)| *other == key).map(|(_, place)| *place);
    found.unwrap_or_else(|| known.push_mut((key, add())).1)
}

impl<'a> Launches<'a> {
    /// Its room in the scratch buffer starts after so many words.
    pub fn new(scratch_words: u64) -> Self {
        Self { scratch_words, ..Self::default() }
    }

    /// `visit` is that of any of the `levels`, but for their places among the words of their work.
    pub fn add(
        &mut self,
        merger: &mut Merger,
        source: Source<'a>,
        staged: &Staged<'a>,
        levels: &[FirstLevel],
        visit: Visit,
    ) {
        let (blocks, mut rest) = (self.add_blocks(merger, source, staged, visit.part), levels);
        while let Some(first) = rest.first() {
            let mixed = colour_flags(source, first) & (flag::TO_RGB | flag::TRANSFORM) != 0;
            let group = rest.split_off(..if mixed { 3 } else { 1 }).expect("mixed components have one window");
            let visit = |merger: &mut Merger, level: &FirstLevel| {
                append(merger, &[Visit { level: visit.level + level.at, ..visit }])
            };
            let (feed, (left, top)) = (add_feeds(merger, source, group, &blocks, visit), origin(first.window));
            let (width, end) = (first.window.x.end - left, (first.window.y.end - top).div_ceil(2));
            let columns = (0..width.saturating_sub(2 * COLUMNS).max(1)).step_by(SWATH_STEP as usize);
            let swaths = self.swaths.entry(Step::Level { exact: first.wavelet == Wavelet::Reversible, mixed });
            swaths.or_default().extend(columns.map(|column| Swath { feed, column, first: 0, end }));
        }
    }

    /// `levels` are all the components, with the area of `canvas`, whose coordinates are still the image's.
    pub fn add_pixels(
        &mut self,
        merger: &mut Merger,
        source: Source<'a>,
        staged: &Staged<'a>,
        levels: &[FirstLevel],
        (part, canvas): (u32, Canvas),
    ) {
        let (blocks, (x, y)) = (self.add_blocks(merger, source, staged, part), origin(levels[0].window));
        let (left, right, first, end) = (canvas.left - x, canvas.right - x, canvas.top - y, levels[0].window.y.end - y);
        for group in levels.chunks(if levels.len() < 3 { 1 } else { 3 }) {
            let canvas =
                append(merger, &[Canvas { channel: group[0].component as u32, left, right, top: first, ..canvas }]);
            let feed = add_feeds(merger, source, group, &blocks, |_, _| canvas);
            let swaths = (0..right).step_by((COLUMNS * TEAM) as usize).map(|column| Swath { feed, column, first, end });
            self.swaths.entry(Step::Pixels { mixed: group.len() == 3 }).or_default().extend(swaths);
        }
    }

    fn add_blocks(&mut self, merger: &mut Merger, source: Source<'a>, staged: &Staged<'a>, part: u32) -> [Blocks; 4] {
        let (frame, mut blocks) = (source.frame(), [Blocks::default(); 4]);
        match staged {
            Staged::Scans(scans) => scans.iter().for_each(|scan| self.add_scan(merger, scan, part, &mut blocks)),
            Staged::Grids(places) => {
                for (component, (blocks, &index)) in blocks.iter_mut().zip(places).enumerate() {
                    let mcus_across = frame.blocks(component)[0];
                    *blocks = Blocks { index, across: 1, down: 1, mcu_blocks: 1, mcus_across, ..*blocks };
                }
            }
        }
        for (blocks, component) in blocks.iter_mut().zip(&frame.components) {
            let entry = |place: u8| u32::from(component.steps[place as usize]) | u32::from(place) << 16;
            blocks.steps = place_of(&mut self.steps, &component.steps, || merger.append(&ZIGZAG.map(entry)));
        }
        blocks
    }

    /// A place wraps around only if the chunk then fails for want of room.
    fn take(&mut self, words: u64) -> u32 {
        self.scratch_words += words;
        (self.scratch_words - words) as u32
    }

    fn add_scan(&mut self, merger: &mut Merger, staged: &StagedScan<'a>, part: u32, all: &mut [Blocks; 4]) {
        let StagedScan { scan, data, bits, intervals, interval_count, pieces } = *staged;
        let (mcus, mcu_blocks) = (scan.mcu_count(), scan.blocks_in_mcu() as u32);
        let (blocks, interval_mcus) = (mcus * mcu_blocks, scan.interval.min(mcus));
        let (states, index) = (self.take((pieces * PIECE_WORDS).into()), self.take(2 * u64::from(blocks)));
        let mut units = Vec::with_capacity(mcu_blocks as usize);
        for &ScanComponent { index: component, blocks, tables, .. } in &scan.components {
            let places = tables.map(|one| {
                let codes = one.codes().map(|code| (code.bits, code.length, code.symbol));
                place_of(&mut self.tables, one, || merger.append(&table(codes)))
            });
            let ([across, down], first, mcus_across) = (blocks.map(u32::from), units.len() as u32, scan.mcus[0]);
            let (table, steps) = (places[1], 0);
            all[component] = Blocks {
                index,
                across,
                down,
                first,
                mcu_blocks,
                mcus_across,
                mcus,
                interval_mcus,
                data,
                bits,
                table,
                steps,
            };
            self.predicted.push(append(merger, &all[component..=component]));
            units.extend((0..across * down).map(|_| places));
        }
        // Blocks with the same tables look alike, so a decoder that starts from a guess could never tell them apart.
        let repeats = |period: &usize| units.chunks(*period).all(|run| run == &units[..*period]);
        let period = (1..units.len()).find(repeats).unwrap_or(units.len());
        let (interval_blocks, tables, period) = (interval_mcus * mcu_blocks, &units[..period], period as u32);
        let record =
            Scan { data, intervals, interval_count, interval_blocks, blocks, period, pieces, states, index, part };
        let scan = merger.append(&[cast_slice(bytes_of(&record)), tables.as_flattened()].concat());
        let stretch = |first_piece: u32| Stretch { scan, first_piece, end_piece: pieces.min(first_piece + TEAM) };
        self.stretches.extend((0..pieces).step_by(TEAM as usize).map(stretch));
        self.scans.push(Stretch { scan, first_piece: 0, end_piece: pieces });
    }

    pub fn finish(self, merger: &mut Merger) {
        let launch = |merger: &mut Merger, step: Step, list: u32, count: usize, fresh: bool| {
            let count = count as u32;
            merger.launch(Launch::new(Kernel::Jpeg(step), count * step.threads(), &[list, count, fresh.into()]));
        };
        merger.need_scratch(self.scratch_words);
        let (scans, stretches) = (append(merger, &self.scans), append(merger, &self.stretches));
        launch(merger, Step::Follow, stretches, self.stretches.len(), true);
        if self.stretches.len() > self.scans.len() {
            launch(merger, Step::Follow, stretches, self.stretches.len(), false);
            launch(merger, Step::Follow, scans, self.scans.len(), false);
        }
        launch(merger, Step::Locate, stretches, self.stretches.len(), false);
        let predicted = merger.append(&self.predicted);
        launch(merger, Step::Predict, predicted, self.predicted.len(), false);
        for (&step, whole) in &self.swaths {
            // A strip decodes a row of blocks above and below its own, but short ones fill the GPU.
            let all = whole.iter().map(|swath| swath.end).sum::<u32>() * (step.threads() / TEAM);
            let pairs = (all / ENOUGH_TEAMS).next_power_of_two().clamp(16, 128);
            let strips = whole.iter().flat_map(|&swath| {
                let strip = move |first: u32| Swath { first, end: swath.end.min(first + pairs), ..swath };
                (swath.first..swath.end).step_by(pairs as usize).map(strip)
            });
            let strips: Vec<_> = strips.collect();
            let list = append(merger, &strips);
            launch(merger, step, list, strips.len(), false);
        }
    }
}

/// The records of one component, or of three that are mixed. `target` gives the place of each one's visit or canvas.
fn add_feeds(
    merger: &mut Merger,
    source: Source,
    group: &[FirstLevel],
    blocks: &[Blocks; 4],
    target: impl Fn(&mut Merger, &FirstLevel) -> u32,
) -> u32 {
    let mut feeds = [0; 3 * Feed::PITCH as usize];
    for (level, words) in group.iter().zip(feeds.chunks_mut(Feed::PITCH as usize)) {
        let (head, tail) = words.split_at_mut(Feed::WORDS as usize);
        head.copy_from_slice(cast_slice(bytes_of(&feed(source, level, target(merger, level)))));
        tail.copy_from_slice(cast_slice(bytes_of(&blocks[level.component])));
    }
    merger.append(&feeds[..group.len() * Feed::PITCH as usize])
}

fn colour_flags(source: Source, level: &FirstLevel) -> u32 {
    let (colour, transforms) = (source.frame().colour, level.colour_transform);
    // The ICT would only undo the conversion.
    if source.planes || (transforms && level.wavelet == Wavelet::Irreversible && colour == Colour::YCbCr) {
        return 0;
    }
    (flag::TO_RGB * u32::from(colour.is_ycc() && level.component < 3))
        | (flag::INVERT * u32::from(colour.inverts(level.component)))
        | (flag::TRANSFORM * u32::from(transforms))
}

fn feed(source: Source, level: &FirstLevel, visit: u32) -> Feed {
    let (frame, (left, top)) = (source.frame(), origin(level.window));
    let ([width, height], precision) = (frame.size(level.component), frame.precision.into());
    let [own, full] = source.ratio(level.component).map(|[across, down]| across | down << 16);
    let upsampling = if source.planes { Upsampling::Repeat } else { frame.upsampling(level.component) };
    let (roundings, shift) = upsampling.rounding();
    let [even_rounding, odd_rounding] = roundings.map(|rounding| (rounding as u32) << (4 - shift));
    let doubling = match upsampling {
        Upsampling::Repeat => 0,
        Upsampling::DoubleAcross => flag::DOUBLE_ACROSS,
        Upsampling::DoubleDown => flag::DOUBLE_DOWN,
        Upsampling::DoubleBoth => flag::DOUBLE_ACROSS | flag::DOUBLE_DOWN,
    };
    let flags = doubling | colour_flags(source, level) | if level.lifts { 0 } else { flag::NO_LEVELS };
    Feed { visit, left, top, width, height, own, full, even_rounding, odd_rounding, precision, flags }
}
