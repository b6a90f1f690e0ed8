//! PGX, the format of the conformance tests (T.803 B.2.6): a file for each component.

use super::stored::{Packing, Plane, Planes};
use super::{Content, Order, Picture};
use crate::console::Console;
use crate::inputs::Input;
use anyhow::{Context, Result};
use std::collections::HashSet;
use std::path::{Path, PathBuf};
use undula::{Depth, SampleType};

/// `x_0.pgx` for `x.pgx` and 0.
pub fn numbered(path: &Path, index: usize) -> PathBuf {
    let mut name = path.with_extension("").into_os_string();
    name.push(format!("_{index}.pgx"));
    name.into()
}

fn without(path: &Path, suffix: &str) -> Option<PathBuf> {
    Some(path.with_file_name(path.file_name()?.to_str()?.strip_suffix(suffix)?))
}

/// Whether these are `x_0.pgx`, `x_1.pgx` and so on, in any order.
pub fn is_one_set(paths: &[PathBuf]) -> bool {
    let whole = paths.iter().find_map(|path| whole_of(path));
    whole.is_some_and(|whole| {
        let listed: HashSet<_> = paths.iter().collect();
        (0..paths.len()).all(|index| listed.contains(&numbered(&whole, index)))
    })
}

/// `x.pgx` for `x_0.pgx`.
fn whole_of(path: &Path) -> Option<PathBuf> {
    without(path, "_0.pgx").map(|stem| stem.with_added_extension("pgx"))
}

/// Makes one input of `x_0.pgx`, `x_1.pgx` and so on, where they are all among the inputs or `x.pgx` stands for them.
pub fn join_sets(inputs: &mut Vec<Input>, console: &Console) {
    let (listed, mut joined): (HashSet<_>, HashSet<_>) =
        (inputs.iter().map(|input| input.path.clone()).collect(), [].into());
    for input in inputs.iter_mut().filter(|input| input.path.extension().is_some_and(|extension| extension == "pgx")) {
        if let Some(whole) = whole_of(&input.path) {
            input.parts = (0..).map(|index| numbered(&whole, index)).take_while(|path| listed.contains(path)).collect();
            let next = numbered(&whole, input.parts.len());
            if next.exists() {
                console.warn(
                    input,
                    format_args!("{} is left out: {} stands for the whole set", next.display(), whole.display()),
                );
            }
            joined.extend(input.parts.iter().skip(1).cloned());
            input.stem = without(&input.stem, "_0").unwrap_or(input.stem.clone());
        } else if !input.path.exists() {
            input.parts = (0..).map(|index| numbered(&input.path, index)).take_while(|path| path.exists()).collect();
        }
    }
    inputs.retain(|input| !joined.contains(&input.path));
}

/// Its size and its depth, and its samples.
fn read_part(content: &Content) -> Result<(([u32; 2], Depth), Plane)> {
    let start = content.bytes(0, 256)?;
    let line = start.split_inclusive(|&byte| byte == b'\n').next().unwrap_or_default();
    let (size, depth, big_endian) = str::from_utf8(line)
        .ok()
        .and_then(parse)
        .context("damaged: the first line is not like \"PG ML + 8 640 480\" (at byte 0)")?;
    let packing = Packing { bits: depth.bits.next_power_of_two().max(8).into(), signed: depth.signed, big_endian };
    let plane = Plane::new(content, line.len() as u64, packing, size[0].into(), size[1].into())?;
    plane.check_end()?;
    Ok(((size, super::codable(depth)), plane))
}

/// The sign is optional, and writers differ on the spaces around it.
fn parse(line: &str) -> Option<([u32; 2], Depth, bool)> {
    let (order, rest) = line.strip_prefix("PG")?.trim_start().split_at_checked(2)?;
    let rest = rest.trim_start();
    let numbers = rest.strip_prefix(['+', '-']).unwrap_or(rest).split_ascii_whitespace().map(|word| word.parse().ok());
    let [bits @ 1..=32, width @ (1..), height @ (1..)] = numbers.collect::<Option<Vec<u32>>>()?[..] else {
        return None;
    };
    let depth = Depth { bits: bits as u8, signed: rest.starts_with('-') };
    matches!(order, "ML" | "LM").then_some(([width, height], depth, order == "ML"))
}

pub(super) fn open(contents: &[Content]) -> Result<Picture> {
    let read = |(index, content)| match contents.len() {
        1 => read_part(content),
        _ => read_part(content).with_context(|| format!("component {index}")),
    };
    let (forms, planes): (Vec<_>, Vec<_>) = contents.iter().enumerate().map(read).collect::<Result<_>>()?;
    let description = undula::describe::planes(&forms)?;
    let sample = SampleType::fitting(forms.iter().map(|form| form.1));
    let rows = Planes(planes.into_iter().zip(description.components.iter().map(|one| one.subsampling[1])).collect());
    Ok(Picture {
        description,
        sample,
        notes: Vec::new(),
        order: Order::Planes,
        rows: Box::new(rows),
        flips: Vec::new(),
    })
}
