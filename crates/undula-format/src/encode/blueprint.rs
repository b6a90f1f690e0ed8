//! All of a file that is settled before any block is coded.

use super::sequence::Sequence;
use super::steps::{self, ByLevel, FRACTION_PLANES, band_places};
use super::{Container, Description, Layers, Loss, Settings, TileParts, markers, step_for_quality};
use crate::Limit;
use crate::allowance::Allowance;
use crate::codestream::{Coding, Order, Partition, Siz};
use crate::error::Error;
use crate::jp2::{ColourSpace, Wrapper};
use crate::picture::Role;
use crate::plan::{Band, Coder, Style};
use crate::skeleton::Skeleton;
use crate::{Depth, Plan, Rect, Result, Span, Wavelet};
use std::collections::BTreeMap;
use std::sync::Arc;

/// The side of the tiles that a huge image gets by default.
const HUGE_IMAGE_TILE: u32 = 1024;

pub(super) const LOSSY_PALETTE: &str = "the indices of a palette cannot be coded with loss: turn them into RGB first";

/// It serves any number of images of one description.
#[derive(Clone, Debug)]
pub struct Blueprint {
    pub(super) fixed: Arc<Fixed>,
    pub(super) sequence: Arc<Sequence>,
    pub(super) coding: Coding,
    plan: Plan<'static>,
}

/// What does not change with the quantiser step.
#[derive(Clone, Debug)]
pub(super) struct Fixed {
    pub siz: Siz,
    pub coder: Coder,
    /// Whole COM and CRG segments.
    pub annotations: Vec<u8>,
    /// Of the tiles that have something of their own, by index.
    pub tile_headers: BTreeMap<usize, OwnHeader>,
    pub tile_parts: TileParts,
    pub tlm: bool,
    pub plt: bool,
    pub wrapper: Option<Wrapper>,
    pub layers: Layers,
    /// The most bytes of the file.
    pub budget: Option<u64>,
}

#[derive(Clone, Debug, Default)]
pub(super) struct OwnHeader {
    pub coding: Option<Coding>,
    pub annotations: Vec<u8>,
}

impl Fixed {
    pub fn new(mut siz: Siz, settings: &Settings) -> Self {
        siz.capabilities = if settings.coder == Coder::Ht { 0x4000 } else { 0 };
        let Settings { coder, tile_parts, tlm, plt, .. } = *settings;
        let budget = if let Loss::Rate(rate) = settings.loss { Some(bytes_at(rate, &siz)) } else { None };
        let (annotations, tile_headers, wrapper) = Default::default();
        let layers = settings.layers.clone();
        Self { siz, coder, annotations, tile_headers, tile_parts, tlm, plt, wrapper, layers, budget }
    }
}

pub(super) fn bytes_at(rate: f64, siz: &Siz) -> u64 {
    (rate * siz.image.area() as f64 / 8.0) as u64
}

pub(super) fn block_style(coder: Coder) -> Style {
    if coder == Coder::Ht { Style::HT } else { Style::default() }
}

pub(super) fn bare_refused(lost: &str) -> crate::Error {
    Error::refused(format_args!("a bare codestream cannot hold {lost}, so the picture would change: write JPH or JP2"))
}

impl Blueprint {
    /// With a quality, the step suits samples that span their whole depth. With a rate, it is yet to be found.
    pub fn new(description: &Description, settings: &Settings) -> Result<Self> {
        settings.check()?;
        description.check()?;
        if description.palette.is_some() && settings.loss != Loss::None {
            return Err(Error::refused(LOSSY_PALETTE));
        }
        let wrapper = match (settings.container, description.needs_boxes_for()) {
            (Container::File, _) => Some(Wrapper::new(description, settings.coder)?),
            (Container::Codestream, Some(lost)) => return Err(bare_refused(&lost)),
            (Container::Codestream, None) => None,
        };
        Self::of_samples(description, settings, wrapper, markers::annotations(description))
    }

    pub(super) fn of_samples(
        description: &Description,
        settings: &Settings,
        wrapper: Option<Wrapper>,
        annotations: Vec<u8>,
    ) -> Result<Self> {
        let is_huge = settings.tile.is_none() && description.samples() > Settings::MOST_UNTILED_SAMPLES;
        let siz = tiled(description, if is_huge { Some(huge_image_tile(description)) } else { settings.tile })?;
        let coding = choose_coding(description, settings, &siz);
        let (tlm, plt) = (settings.tlm || is_huge, settings.plt || is_huge);
        Self::build(Fixed { wrapper, annotations, tlm, plt, ..Fixed::new(siz, settings) }, coding)
    }

    pub(super) fn build(fixed: Fixed, coding: Coding) -> Result<Self> {
        let mut sequence = Sequence::default();
        let plan = plan_rows(&fixed, &coding, fixed.siz.tiles().y, Some(&mut sequence))?;
        Ok(Self { fixed: Arc::new(fixed), sequence: Arc::new(sequence), coding, plan })
    }

    /// What an executor codes.
    pub fn plan(&self) -> &Plan<'static> {
        &self.plan
    }

    pub fn siz(&self) -> &Siz {
        &self.fixed.siz
    }

    pub fn coder(&self) -> Coder {
        self.fixed.coder
    }

    /// The most bytes that the file may have.
    pub fn budget(&self) -> Option<u64> {
        self.fixed.budget
    }

    /// Whether writing needs the [`Pass`](super::Pass) records of the blocks.
    pub fn measures(&self) -> bool {
        measures(&self.fixed)
    }

    /// The plan of some rows of tiles. Its blocks are a run of those of the whole.
    pub fn plan_of_rows(&self, rows: Span) -> Plan<'static> {
        plan_rows(&self.fixed, &self.coding, rows, None).expect("the whole was planned")
    }

    /// The same file as if no loss had been asked for.
    pub fn without_loss(&self) -> Self {
        let (fixed, mut coding) = (Fixed { budget: None, ..Fixed::clone(&self.fixed) }, self.coding.clone());
        coding.components.iter_mut().for_each(|component| component.partition.wavelet = Wavelet::Reversible);
        count_planes(&mut coding, self.siz());
        let plan = plan_rows(&fixed, &coding, self.siz().tiles().y, None).expect("only the wavelet differs");
        Self { fixed: Arc::new(fixed), sequence: self.sequence.clone(), coding, plan }
    }

    /// With room for what the transform of [`slab`](crate::slab) gains, if the samples have no more than its bits.
    pub fn for_slabs(&self) -> Self {
        let mut coding = self.coding.clone();
        for component in &mut coding.components {
            component.quantisation = component.quantisation.with_guard_bits(crate::slab::GUARD_BITS);
        }
        let plan = plan_rows(&self.fixed, &coding, self.siz().tiles().y, None).expect("only the planes differ");
        Self { fixed: self.fixed.clone(), sequence: self.sequence.clone(), coding, plan }
    }

    /// With another quantiser step for the 9/7 components, in units of a sample of the first. The others' steps are
    /// in proportion to their depths.
    pub fn with_step(&self, step: f64) -> Self {
        let mut stepped = self.clone();
        stepped.set_steps([step; 3]);
        stepped
    }

    pub(super) fn set_steps(&mut self, steps: ByLevel<f64>) {
        let values = (1u64 << self.siz().components[0].depth.bits) as f64;
        quantise(&mut self.coding, steps.map(|step| step / values));
        let mut bands = std::mem::take(&mut self.plan.bands);
        for place in band_places(&self.plan).filter(|place| place.component.wavelet == Wavelet::Irreversible) {
            let (band, own) = (&mut bands[place.band], place.component);
            let quantisation = &self.coding.components[own.component].quantisation;
            let found = quantisation.band(place.resolution, band.orientation, own.depth.bits);
            (band.planes, band.step) = found.expect("every band has a step");
            add_fraction(&self.fixed, band);
        }
        self.plan.bands = bands;
    }
}

/// Returns the planes that it adds.
fn add_fraction(fixed: &Fixed, band: &mut Band) -> u8 {
    let planes = if measures(fixed) && band.wavelet == Wavelet::Irreversible { FRACTION_PLANES } else { 0 };
    (band.planes, band.step) = (band.planes + planes, band.step / (1 << planes) as f32);
    planes
}

fn measures(fixed: &Fixed) -> bool {
    fixed.coder == Coder::Classic && (fixed.budget.is_some() || fixed.layers.count() > 1)
}

fn plan_rows(fixed: &Fixed, main: &Coding, rows: Span, mut sequence: Option<&mut Sequence>) -> Result<Plan<'static>> {
    let siz = &fixed.siz;
    let windows: Vec<Rect> = siz.components.iter().map(|component| component.samples(siz.image)).collect();
    let mut skeleton = Skeleton::new(siz, main, 0, &windows);
    if sequence.is_some() {
        // At once, and not after many tiles have been planned.
        let [across, down] = main.components[0].partition.block_log2;
        Limit::Blocks
            .check(windows.iter().fold(0, |sum: u64, window| sum.saturating_add(window.area() >> (across + down))))?;
        skeleton.allowance = Some(Allowance::of_file(u64::MAX));
    }
    for (column, row) in (Rect { y: rows, ..siz.tiles() }).points() {
        let own = fixed.tile_headers.get(&siz.tiles().index_of(column, row)).and_then(|own| own.coding.as_ref());
        let (area, coding) = (siz.tile(column, row), own.unwrap_or(main));
        let precincts = skeleton.add_tile(area, coding, 0)?;
        if let Some(sequence) = &mut sequence {
            sequence.add_tile(area, coding, &skeleton, precincts, fixed.tile_parts)?;
        }
    }
    let mut plan = skeleton.plan;
    for band in &mut plan.bands {
        let plane = add_fraction(fixed, band);
        for block in &mut plan.blocks[band.blocks.clone()] {
            (block.coder, block.plane, block.passes) = (fixed.coder, plane, 1);
        }
    }
    Ok(plan)
}

/// The sides double until there are few enough tiles.
fn huge_image_tile(description: &Description) -> [u32; 2] {
    let count = |side: u32| description.area().map(|span| span.cells(side.ilog2())).area();
    let side = (0..).map(|doublings| HUGE_IMAGE_TILE << doublings).find(|&side| count(side) <= 65535);
    [side.expect("tiles of 2^25 cover any image"); 2]
}

fn tiled(description: &Description, tile: Option<[u32; 2]>) -> Result<Siz> {
    let image = description.area();
    let tile_size = tile.unwrap_or([image.x.end, image.y.end]);
    let tile_origin = [0, 1].map(|axis| description.origin[axis] / tile_size[axis] * tile_size[axis]);
    let siz = Siz { capabilities: 0, image, tile_size, tile_origin, components: description.components.clone() };
    match siz.tiles().area() {
        ..=65535 => Ok(siz),
        count => Err(Error::refused(format_args!(
            "the image would have {count} tiles, and the most is 65,535: make them larger"
        ))),
    }
}

fn choose_coding(description: &Description, settings: &Settings, siz: &Siz) -> Coding {
    let Description { components, roles, colour_space, width, height, .. } = description;
    let mut coding = Coding::new(components.len());
    coding.layers = settings.layers.count() as u16;
    coding.order = settings.order.unwrap_or(if coding.layers > 1 { Order::Lrcp } else { Order::Rpcl });
    (coding.sop, coding.eph) = (settings.sop, settings.eph);
    coding.colour_transform = settings.colour_transform
        && *colour_space == ColourSpace::Rgb
        && components.get(1..3).is_some_and(|others| others.iter().all(|other| *other == components[0]));

    let shortest = siz.tile_size.into_iter().fold(*width.min(height), u32::min);
    let levels = settings.levels.unwrap_or(shortest.ilog2().min(5) as u8);
    let block_log2 = settings.block.map_or([6, 6], |block| block.map(|side| side.ilog2() as u8));
    let mut partition = Partition { levels, block_log2, style: block_style(settings.coder), ..Partition::default() };
    let sizes = settings.precincts.iter().chain(settings.precincts.last().into_iter().cycle());
    for (exponents, [across, down]) in partition.precincts[..=levels as usize].iter_mut().rev().zip(sizes) {
        *exponents = (down.ilog2() << 4 | across.ilog2()) as u8;
    }
    for (coded, role) in coding.components.iter_mut().zip(roles) {
        let is_exact = settings.loss == Loss::None || matches!(role, Role::Alpha | Role::PremultipliedAlpha);
        coded.partition =
            Partition { wavelet: if is_exact { Wavelet::Reversible } else { Wavelet::Irreversible }, ..partition };
    }
    count_planes(&mut coding, siz);
    if settings.loss != Loss::None {
        let quality = if let Loss::Quality(quality) = settings.loss { quality } else { 90.0 };
        let values = (1u64 << components[0].depth.bits) as f64;
        quantise(&mut coding, [step_for_quality(quality, values - 1.0) / values; 3]);
    }
    coding
}

/// Gives the 5/3 components the bit-planes that any samples need.
fn count_planes(coding: &mut Coding, siz: &Siz) {
    let has_rct = coding.colour_transform && coding.components[0].partition.wavelet == Wavelet::Reversible;
    // The RCT adds a bit, for which the deepest samples have no room.
    coding.colour_transform &= !has_rct || siz.components[0].depth.bits < Depth::MOST_BITS;
    for (coded, component) in coding.components.iter_mut().zip(&siz.components) {
        if coded.partition.wavelet == Wavelet::Reversible {
            // All get that bit, so that one QCD serves every component of a depth.
            let bits = (component.depth.bits + has_rct as u8).min(Depth::MOST_BITS);
            coded.quantisation = steps::lossless(coded.partition.levels, bits);
        }
    }
}

/// The steps are shares of each component's declared range.
fn quantise(coding: &mut Coding, steps: ByLevel<f64>) {
    let quantisation = steps::lossy(coding.components[0].partition.levels, steps);
    for component in coding.components.iter_mut().filter(|one| one.partition.wavelet == Wavelet::Irreversible) {
        component.quantisation = quantisation.clone();
    }
}
