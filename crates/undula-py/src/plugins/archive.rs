//! The work of an archive, as values that can be pickled.

use crate::arguments::invalid;
use crate::calls;
use crate::settings::{Operation, Options};
use pyo3::prelude::*;
use pyo3::types::PyDict;
use std::ffi::OsString;
use std::path::PathBuf;
use undula_cli::archive::{self, Route, Work};
use undula_containers::dicom::{Done, Outcome};

/// The source, the output, the route and the size.
type Plain = (OsString, OsString, usize, u64);
/// A path, and why it has no output.
type Failure = (OsString, String);

const ROUTES: [Route; 3] = [Route::Picture, Route::Slide, Route::Other];

#[pyfunction]
#[pyo3(signature = (folder, output, **options))]
pub fn _list_archive(
    py: Python<'_>,
    folder: PathBuf,
    output: PathBuf,
    options: Option<&Bound<PyDict>>,
) -> PyResult<(Vec<Plain>, Vec<Failure>)> {
    let Options { decoder, settings, .. } = Options::parse(py, options, Operation::Transcode)?;
    let (works, failed) = calls::run(py, || archive::list(&decoder, &folder, &output, &settings))?;
    let works = works.into_iter().map(|work| (work.source.into(), work.output.into(), work.route as usize, work.size));
    Ok((works.collect(), failed.into_iter().map(|(path, error)| (path.into(), error.to_string())).collect()))
}

/// For each file, what was done and the warnings, or "failed" and the reason.
#[pyfunction]
#[pyo3(signature = (works, force, **options))]
pub fn _convert_archive(
    py: Python<'_>,
    works: Vec<Plain>,
    force: bool,
    options: Option<&Bound<PyDict>>,
) -> PyResult<Vec<(&'static str, Vec<String>)>> {
    let options = Options::parse(py, options, Operation::Transcode)?;
    let work = |(source, output, route, size): Plain| {
        let route = *ROUTES.get(route).ok_or_else(|| invalid("there is no such route"))?;
        Ok(Work { source: source.into(), output: output.into(), route, size })
    };
    let works = works.into_iter().map(work).collect::<PyResult<Vec<_>>>()?;
    let (encoder, conversion) = (options.decoder.into(), options.conversion());
    let results = calls::batch(py, works.len(), |part| archive::convert(&encoder, &works[part], &conversion, force))?;
    let plain = |result: undula::Result<Outcome>| match result {
        Ok(Outcome { done: Done::Converted, warnings, .. }) => ("converted", warnings),
        Ok(Outcome { done: Done::Copied, warnings, .. }) => ("copied", warnings),
        Ok(Outcome { done: Done::Before, warnings, .. }) => ("done_before", warnings),
        Err(error) => ("failed", vec![error.to_string()]),
    };
    Ok(results.into_iter().map(plain).collect())
}

#[pyfunction]
pub fn _sweep_archive(py: Python<'_>, output: PathBuf) -> PyResult<()> {
    calls::run(py, || archive::sweep(&output))
}
