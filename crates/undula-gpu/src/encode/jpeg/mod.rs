//! Jobs whose samples come from a JPEG. The device decodes sequential Huffman scans, and the host any others.

mod decode;
mod merge;
mod stage;

pub use merge::Launches;
pub use stage::{Staged, upload};

use super::part::{Goal, Order};
use super::work::{Work, hull};
use crate::slot::no_room;
use crate::{Buffer, Gpu};
use undula_format::encode::Finish;
use undula_format::{Error, ErrorKind, Plan, Rect, Result, Wavelet};
use undula_jpeg::{Frame, Grid, Jpeg, SimdLevel};

/// Kernels count a scan's bits in a word.
const MOST_BYTES: usize = 500 << 20;

#[derive(Clone, Copy)]
pub enum JpegBlocks<'a> {
    File(&'a Jpeg<'a>),
    /// For each component, at least its [`Frame::blocks`].
    Grids(&'a Frame, &'a [Grid<'a>]),
}

/// The plan's coordinates are the JPEG's. With the 5/3 wavelet its samples are libjpeg-turbo's, and with the 9/7 they
/// are never rounded.
#[derive(Clone, Copy)]
pub struct JpegJob<'a> {
    pub plan: &'a Plan<'a>,
    pub blocks: JpegBlocks<'a>,
    /// Whether the components stay as they are stored, each at its own size. Else they become pixels.
    pub planes: bool,
    /// Whether the passes of classic blocks are wanted.
    pub measure: bool,
}

impl Gpu {
    /// As [`Self::encode`]. A damaged JPEG fails with the error of [`Jpeg::coefficients`].
    pub fn encode_jpegs(&self, jobs: &[JpegJob], threads: usize, finish: Finish) {
        let orders = jobs.iter().map(|job| job.order(Goal::Blocks { measure: job.measure }));
        self.collect(&orders.collect::<Vec<_>>(), threads, finish);
    }

    /// As [`Self::analyse`].
    pub fn analyse_jpegs(&self, jobs: &[JpegJob], threads: usize) -> Vec<Result<Buffer>> {
        self.keep(jobs.iter().map(|job| job.order(Goal::Coefficients)).collect(), threads)
    }
}

/// The samples of a job.
#[derive(Clone, Copy)]
pub struct Source<'a> {
    blocks: JpegBlocks<'a>,
    planes: bool,
}

/// The first level of a tile-component, which the JPEG's kernel runs.
#[derive(Clone, Copy)]
pub struct FirstLevel {
    /// In [`Work::words`].
    pub at: u32,
    pub component: usize,
    pub window: Rect,
    pub wavelet: Wavelet,
    pub colour_transform: bool,
    /// If not, its samples are its only band.
    pub lifts: bool,
}

/// Gives the first three components of each tile one window, since their colours may be mixed.
pub fn join_windows(plan: &Plan, windows: &mut [Rect]) {
    for tile in &plan.tiles {
        let finest = plan.tile_components[tile.components.clone()].iter().take(3).map(|one| one.resolutions.end - 1);
        let all = finest.clone().fold(Rect::default(), |all, index| hull(all, windows[index]));
        finest.for_each(|index| windows[index] = all);
    }
}

impl<'a> JpegJob<'a> {
    fn order(&'a self, goal: Goal) -> Order<'a> {
        Order { plan: self.plan, samples: None, jpeg: Some(self), kept: None, goal }
    }

    pub(super) fn source(&self) -> Source<'a> {
        Source { blocks: self.blocks, planes: self.planes }
    }

    /// The kernels trust this.
    pub(super) fn check(&self, work: &Work) -> Result<()> {
        let (frame, plan) = (self.source().frame(), self.plan);
        match self.blocks {
            JpegBlocks::File(_) => frame.check()?,
            JpegBlocks::Grids(_, grids) => frame.check_grids(grids)?,
        }
        let count = frame.components.len();
        let fits = plan.tiles.iter().all(|tile| {
            let all = &plan.tile_components[tile.components.clone()];
            let is_whole = all.iter().map(|one| one.component).eq(0..count);
            let is_alike = all.iter().take(3).all(|one| (one.wavelet, one.window) == (all[0].wavelet, all[0].window));
            if self.planes { !tile.colour_transform } else { is_whole && is_alike }
        });
        let is_inside = |level: &FirstLevel| {
            let [width, height] = if self.planes { frame.size(level.component) } else { [frame.width, frame.height] };
            level.window.x.end <= width && level.window.y.end <= height
        };
        if !fits || !work.first_levels.iter().all(|level| level.component < count && is_inside(level)) {
            return Err(Error::refused("the plan does not describe the JPEG's image"));
        }
        if self.source().staged_bytes(&work.first_levels) > MOST_BYTES { Err(no_room()) } else { Ok(()) }
    }
}

impl<'a> Source<'a> {
    fn frame(&self) -> &'a Frame {
        match self.blocks {
            JpegBlocks::File(jpeg) => &jpeg.frame,
            JpegBlocks::Grids(frame, _) => frame,
        }
    }

    /// The error that a status word stands for.
    pub fn explain(&self) -> Error {
        let found = match self.blocks {
            JpegBlocks::File(jpeg) => jpeg.coefficients(SimdLevel::best(), 1).err(),
            JpegBlocks::Grids(..) => None,
        };
        found.unwrap_or_else(|| Error::new(ErrorKind::Device, "the GPU failed to decode a JPEG that has no fault"))
    }

    /// A component has the first numbers of samples, across and down, to the second of the encoded image.
    fn ratio(&self, component: usize) -> [[u32; 2]; 2] {
        let own = self.frame().components[component].sampling.map(u32::from);
        [own, if self.planes { own } else { self.frame().largest_sampling() }]
    }
}
