//! What concerns the whole process: devices, limits, forks and the command.

use crate::arguments::invalid;
use crate::calls;
use pyo3::exceptions::PyTypeError;
use pyo3::prelude::*;
use pyo3::types::{IntoPyDict, PyDict};
use std::ffi::OsString;
use std::io::Write;
use undula::Limit;

/// The exit status of a Rust program that panics.
const PANIC_STATUS: u8 = 101;

/// The devices that can be used here: a dict from each name to a description.
#[pyfunction]
pub fn devices(py: Python<'_>) -> PyResult<Bound<'_, PyDict>> {
    let all = calls::run(py, undula::devices)?.into_iter();
    all.filter_map(|one| Some((one.device.to_string(), one.description.ok()?))).into_py_dict(py)
}

/// What a file may ask of this process: a dict from the name of each limit to its value.
#[pyfunction]
pub fn limits(py: Python<'_>) -> PyResult<Bound<'_, PyDict>> {
    Limit::ALL.map(|limit| (limit.name(), limit.get())).into_py_dict(py)
}

/// Changes the limits that are named, as in `set_limits(samples=10**9)`. `limits` has their names.
///
/// They hold for all threads, and for workers that are forked later. A spawned worker starts with the defaults.
#[pyfunction]
#[pyo3(signature = (**values))]
pub fn set_limits(values: Option<&Bound<PyDict>>) -> PyResult<()> {
    let parse = |(name, value): (Bound<PyAny>, Bound<PyAny>)| {
        let unknown = |error| PyTypeError::new_err(format!("argument '{name}': {error}"));
        let (limit, value): (Limit, i128) = (name.to_string().parse().map_err(unknown)?, value.extract()?);
        Ok((limit, value.try_into().map_err(|_| invalid(format_args!("{name} cannot be {value}")))?))
    };
    let values = values.into_iter().flatten().map(parse).collect::<PyResult<Vec<_>>>()?;
    values.into_iter().for_each(|(limit, value)| limit.set(value));
    Ok(())
}

/// Runs the command, and returns its exit status. The first argument is the program's name.
#[pyfunction]
fn _run_command(py: Python<'_>, args: Vec<OsString>) -> u8 {
    let status = py.detach(|| calls::caught(|| undula_cli::run(args))).unwrap_or(PANIC_STATUS);
    _ = std::io::stdout().flush();
    status
}

pub fn start(module: &Bound<PyModule>) -> PyResult<()> {
    let py = module.py();
    // Unlike `add`, this keeps it out of `__all__`.
    module.setattr("_run_command", wrap_pyfunction!(_run_command, module)?)?;
    if cfg!(unix) {
        let hooks = [
            ("before", wrap_pyfunction!(calls::before_fork, module)?),
            ("after_in_child", wrap_pyfunction!(calls::after_fork_in_child, module)?),
        ];
        py.import("os")?.call_method("register_at_fork", (), Some(&hooks.into_py_dict(py)?))?;
    }
    #[cfg(feature = "gpu")]
    {
        // Not the working directory, for which an empty entry stands: a library there is anybody's.
        let folders = py.import("sys")?.getattr("path")?.try_iter()?.filter_map(|folder| folder.ok()?.extract().ok());
        undula::find_nvrtc_among(folders.filter(|folder: &std::path::PathBuf| folder.is_absolute()).collect());
    }
    Ok(())
}
