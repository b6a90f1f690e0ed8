//! What a caller wants of an encode.

use crate::Result;
use crate::codestream::Order;
use crate::error::Error;
use crate::plan::Coder;

/// The default is a lossless HT codestream. Sizes are across, then down.
#[derive(Clone, Debug, PartialEq)]
pub struct Settings {
    pub coder: Coder,
    pub loss: Loss,
    /// For a target of VMAF: the file of its model, if not the usual one.
    pub model: Option<std::path::PathBuf>,
    pub container: Container,
    /// By default an image is one tile, unless it has more than [`Settings::MOST_UNTILED_SAMPLES`]. Then it gets tiles
    /// of 1,024 pixels a side, TLM and PLT, so that it is written and read in bounded memory.
    pub tile: Option<[u32; 2]>,
    /// Powers of two, from the finest resolution. The last serves all the coarser ones.
    pub precincts: Vec<[u32; 2]>,
    /// Powers of two from 4 to 1,024, with at most 4,096 samples in all. The default is 64 × 64.
    pub block: Option<[u32; 2]>,
    /// Of the wavelet. The default is 5, or fewer for a side under 32.
    pub levels: Option<u8>,
    /// The default is RPCL, or LRCP with several layers.
    pub order: Option<Order>,
    pub layers: Layers,
    pub tile_parts: TileParts,
    /// The markers that index tile-parts and packets, and those that frame each packet's header.
    pub tlm: bool,
    pub plt: bool,
    pub sop: bool,
    pub eph: bool,
    /// Whether RGB goes through the RCT or the ICT.
    pub colour_transform: bool,
    /// For a JPEG source: code its Y, Cb and Cr planes as they are.
    pub keep_chroma: bool,
}

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum Loss {
    #[default]
    None,
    /// From 1 to 100, much like JPEG's scale. Above 8 bits it follows the range that the samples use.
    Quality(f64),
    /// The most bits a pixel, of the whole file. If lossless coding fits, there is no loss.
    Rate(f64),
    /// The smallest file that has at least this score, by the name of its metric.
    Target { metric: &'static str, value: f64 },
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Container {
    #[default]
    Codestream,
    /// JPH for the HT coder and JP2 for the classic one, or JPX for colours that those cannot name.
    File,
}

/// Quality layers, which only the classic coder has.
#[derive(Clone, Debug, PartialEq)]
pub enum Layers {
    /// Each about doubles the bytes of those before it. With more than 9, the first has 1/256 of all.
    Count(u16),
    /// The rising bits a pixel at which all layers but the last end. The last has the rest.
    Rates(Vec<f64>),
}

/// A tile gets a new part wherever one of these changes from a packet to the next.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct TileParts {
    pub resolutions: bool,
    pub components: bool,
    pub layers: bool,
}

impl Default for Settings {
    fn default() -> Self {
        Self {
            coder: Coder::Ht,
            loss: Loss::None,
            model: None,
            container: Container::Codestream,
            tile: None,
            precincts: Vec::new(),
            block: None,
            levels: None,
            order: None,
            layers: Layers::Count(1),
            tile_parts: TileParts::default(),
            tlm: false,
            plt: false,
            sop: false,
            eph: false,
            colour_transform: true,
            keep_chroma: false,
        }
    }
}

impl Layers {
    pub const MOST: usize = 100;

    pub fn count(&self) -> usize {
        match self {
            Self::Count(count) => *count as usize,
            Self::Rates(rates) => rates.len() + 1,
        }
    }
}

impl Settings {
    pub const MOST_UNTILED_SAMPLES: u64 = 1 << 27;

    /// Refuses what would suit no image.
    pub fn check(&self) -> Result<()> {
        let sides = |size: &[u32; 2], least, most| {
            size.iter().all(|side| side.is_power_of_two() && (least..=most).contains(side))
        };
        let is_rate = |rate: &f64| rate.is_finite() && *rate > 0.0;
        match self.loss {
            Loss::None | Loss::Target { .. } => {}
            Loss::Quality(quality) => {
                Error::require((1.0..=100.0).contains(&quality), "the quality must be from 1 to 100")?
            }
            Loss::Rate(rate) => Error::require(is_rate(&rate), "the rate must be more than 0 bits a pixel")?,
        }
        Error::require(self.tile.is_none_or(|tile| !tile.contains(&0)), "a tile must have pixels")?;
        Error::require(
            self.precincts.iter().all(|precinct| sides(precinct, 2, 1 << 15)),
            "the sides of a precinct must be powers of two from 2 to 32,768",
        )?;
        Error::require(
            self.block.is_none_or(|block| sides(&block, 4, 1024) && block[0] * block[1] <= 4096),
            "the sides of a code-block must be powers of two from 4 to 1,024, with at most 4,096 samples in all",
        )?;
        Error::require(self.levels.is_none_or(|levels| levels <= 32), "there can be at most 32 wavelet levels")?;
        Error::require((1..=Layers::MOST).contains(&self.layers.count()), "there must be from 1 to 100 layers")?;
        Error::require(
            self.layers.count() == 1 || self.coder == Coder::Classic,
            "only the classic coder has quality layers",
        )?;
        let Layers::Rates(rates) = &self.layers else { return Ok(()) };
        let all = rates.iter().chain(if let Loss::Rate(rate) = &self.loss { Some(rate) } else { None });
        Error::require(
            rates.iter().all(is_rate) && all.is_sorted_by(|a, b| a < b),
            "the rates of the layers must rise from more than 0, and stay under that of the whole",
        )
    }

    /// Whether a JPEG 2000 file can meet these with the coefficients and the blocks that it has.
    pub fn allows_recoding(&self) -> bool {
        let Self { loss, tile, precincts, block, levels, layers, colour_transform, .. } = self;
        let keeps_blocks = tile.is_none() && precincts.is_empty() && block.is_none() && levels.is_none();
        keeps_blocks && *loss == Loss::None && layers.count() == 1 && *colour_transform
    }
}
