//! DICOM files and series.
//!
//! A [`DicomFile`] has the elements and the frames of one file. A [`Series`] orders the frames of a file or a folder
//! into a volume. [`transcode`] and [`transcode_files`] change the transfer syntax, and [`series_files`] makes a series
//! of a volume.

mod attributes;
pub(crate) mod convert;
mod data_set;
mod export;
mod file;
mod frame;
mod palette;
mod parse;
mod placement;
mod series;
mod slices;
mod syntax;
mod write;

pub use attributes::{Attributes, Photometric};
pub use convert::draft::{Draft, sweep};
pub use convert::{Conversion, Done, Outcome, transcode, transcode_batch, transcode_files, tree};
pub use data_set::{DataSet, Element, Value};
pub use dicom_core::{Tag, VR};
pub use dicom_dictionary_std::tags;
pub use export::series_files;
pub use file::{DicomFile, is_dicom};
pub use frame::{Cells, Codec, Frame, decode_frames};
pub use series::{Series, Summary, choose, member};
pub use syntax::{SYNTAXES, Syntax};

use crate::errors::{damaged, unsupported, within};

/// Of a UUID (PS3.5 B.2).
fn new_uid() -> String {
    format!("2.25.{}", uuid::Uuid::new_v4().as_u128())
}
