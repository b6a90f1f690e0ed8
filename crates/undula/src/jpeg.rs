//! JPEG as a source: what a container knows of one, its pixels, its DCT blocks, and the wavelet bands that those give.
//!
//! [`Encoder::transcode`](crate::Encoder::transcode) takes a JPEG file as it is, and needs none of this.
//!
//! ```
//! use undula::jpeg::{Context, DctImage, Jpeg};
//! use undula::{Encoder, Loss, Settings, SimdLevel};
//!
//! # std::env::set_current_dir("../..").unwrap();
//! let file = std::fs::read("tests/jpeg/colour.jpg")?;
//! let jpeg = Jpeg::read(&file, &Context::default())?;
//! let coefficients = jpeg.coefficients(SimdLevel::best(), 1)?;
//! let image = DctImage { frame: &jpeg.frame, grids: &coefficients.grids() };
//! let settings = Settings { loss: Loss::Quality(85.0), ..Settings::default() };
//! let bands = Encoder::default().dct_to_bands(&[image], &settings).remove(0)?;
//! assert_eq!(bands.floats()?.len(), 45 * 37 * 3);
//! # Ok::<(), undula::Error>(())
//! ```

mod decode;

pub use crate::encode::jpeg::{Bands, CodeBlock, DctImage};
pub use undula_jpeg::{Block, Coefficients, Colour, Component, Context, Frame, Grid, Jpeg, is_jpeg};
