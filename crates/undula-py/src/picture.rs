//! What `info` gives for a picture: the fields of the command's JSON, without the time that JSON would take.

use crate::arrays::Form;
use pyo3::prelude::*;
use pyo3::types::PyDict;
use undula::{ChannelInfo, ComponentInfo, Info};

/// A dict of some fields of `$from`, and of further values.
macro_rules! dict {
    ($py:expr, $from:expr => $($field:ident),*; $($name:ident: $value:expr),*) => {{
        let dict = PyDict::new($py);
        $(dict.set_item(pyo3::intern!($py, stringify!($field)), &$from.$field)?;)*
        $(dict.set_item(pyo3::intern!($py, stringify!($name)), $value)?;)*
        PyResult::Ok(dict)
    }};
}

pub fn dict<'py>(py: Python<'py>, info: &Info, form: &Form) -> PyResult<Bound<'py, PyDict>> {
    let channel = |one: &ChannelInfo| dict!(py, one => bits, signed, role;);
    let component = |one: &ComponentInfo| dict!(py, one => width, height, bits, signed, subsampling;);
    let metadata = &info.metadata;
    dict!(py, info => container, file_size, width, height, palette, coder, reversible, colour_transform, levels, layers,
            block_size, tile_size, tiles, origin, comments;
        shape: form.shape(py)?,
        dtype: form.dtype(py)?,
        channels: info.channels.iter().map(channel).collect::<PyResult<Vec<_>>>()?,
        components: info.components.iter().map(component).collect::<PyResult<Vec<_>>>()?,
        colour_space: info.colour_space.to_string(),
        stored_colour_space: info.stored_colour_space.to_string(),
        progression: info.progression.to_string(),
        icc_profile: &metadata.icc_profile,
        capture_resolution: metadata.capture_resolution,
        display_resolution: metadata.display_resolution,
        xml: &metadata.xml,
        gml: &metadata.gml,
        xmp: &metadata.xmp,
        exif: &metadata.exif,
        geo_jp2: &metadata.geo_jp2,
        warnings: info.warnings.iter().map(ToString::to_string).collect::<Vec<_>>()
    )
}
