//! Prints scores.

use crate::console::Console;
use anyhow::Result;
use serde::Serialize;
use undula::compare::{Comparison, Scores};

fn cell(name: &str, value: Option<f64>) -> String {
    let decimals = if name == Scores::PEAK_ERROR { 0 } else { 6 };
    value.map_or(format!("{:>14}", "-"), |value| format!("{value:>14.decimals$}"))
}

/// A row for each score.
pub fn frames(comparison: &Comparison, json: bool, console: &Console) -> Result<()> {
    if json {
        return console.print(serde_json::to_string(comparison)?);
    }
    let count = comparison.frames.len();
    if count > 1 {
        console.print(format_args!("{:<12}{:>14}{:>14}{:>14}", format!("{count} frames"), "all", "least", "most"))?;
    }
    comparison.mean.iter().try_for_each(|(name, mean)| {
        let values = || comparison.frames.iter().filter_map(|frame| frame.get(name));
        let cells = [Some(mean), values().reduce(f64::min), values().reduce(f64::max)].map(|value| cell(name, value));
        console.print(format_args!("{name:<12}{}", cells[..if count > 1 { 3 } else { 1 }].concat()))
    })
}

/// A row for each pair of files.
pub fn files(names: &[String], comparison: &Comparison, json: bool, console: &Console) -> Result<()> {
    #[derive(Serialize)]
    struct Named<'a> {
        name: &'a str,
        #[serde(flatten)]
        scores: &'a Scores,
    }
    #[derive(Serialize)]
    struct All<'a> {
        #[serde(flatten)]
        mean: &'a Scores,
        frames: Vec<Named<'a>>,
    }
    let (mean, rows) = (&comparison.mean, names.iter().map(String::as_str).zip(&comparison.frames));
    if json {
        let frames = rows.map(|(name, scores)| Named { name, scores }).collect();
        return console.print(serde_json::to_string(&All { mean, frames })?);
    }
    let Some(width) = names.iter().map(|name| name.chars().count().max(4)).max() else { return Ok(()) };
    console.print(format_args!(
        "{:width$}{}",
        "file",
        mean.iter().map(|one| format!("{:>14}", one.0)).collect::<String>()
    ))?;
    rows.chain([("all", mean)]).try_for_each(|(file, scores)| {
        let cells: String = mean.iter().map(|(name, _)| cell(name, scores.get(name))).collect();
        console.print(format_args!("{file:width$}{cells}"))
    })
}
