//! What `undula.open` and the plug-ins for pydicom and Dask need of the extension. Their logic is in Python.

mod archive;
mod frame;
mod reader;
mod remote;

use pyo3::prelude::*;

/// None of them joins `__all__`.
pub fn add_to(module: &Bound<PyModule>) -> PyResult<()> {
    module.setattr("_Reader", module.py().get_type::<reader::Reader>())?;
    module.setattr("_decode_frame", wrap_pyfunction!(frame::_decode_frame, module)?)?;
    module.setattr("_list_archive", wrap_pyfunction!(archive::_list_archive, module)?)?;
    module.setattr("_convert_archive", wrap_pyfunction!(archive::_convert_archive, module)?)?;
    module.setattr("_sweep_archive", wrap_pyfunction!(archive::_sweep_archive, module)?)
}
