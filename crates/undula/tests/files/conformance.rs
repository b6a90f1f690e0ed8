//! The conformance suites, files from many encoders, and our own fixtures, against their expected samples.

use crate::support::*;
use sha2::{Digest, Sha256};
use std::io::Cursor;
use std::path::Path;
use std::process::Command;
use undula::{Image, Request};

fn sha256(samples: impl Iterator<Item = i32>) -> String {
    let bytes: Vec<u8> = samples.flat_map(i32::to_le_bytes).collect();
    Sha256::digest(bytes).iter().map(|byte| format!("{byte:02x}")).collect()
}

fn parse_pgx(file: &[u8]) -> Vec<i32> {
    let (header, data) = file.split_at(file.iter().position(|&byte| byte == b'\n').unwrap() + 1);
    let header = str::from_utf8(header).unwrap();
    let bits: usize = header.split(|c: char| !c.is_ascii_digit()).find_map(|word| word.parse().ok()).unwrap();
    let (size, signed) = (bits.div_ceil(8).next_power_of_two(), header.contains('-'));
    let low_first = header.contains("LM");
    let sample = |bytes: &[u8]| {
        let byte = |index: usize| bytes[if low_first { size - 1 - index } else { index }];
        let high = if signed { byte(0) as i8 as i32 } else { byte(0) as i32 };
        (1..size).fold(high, |value, index| value << 8 | byte(index) as i32)
    };
    data.chunks_exact(size).map(sample).collect()
}

#[test]
#[ignore = "needs the test data"]
fn conformance_codestreams_are_within_their_limits() {
    let rows = table(&data_path("conformance/manifest.tsv"));
    let reference = |row: &Row| {
        let packed = std::fs::read(row.path.parent()?.join(&row.cells["reference"])).ok()?;
        let mut pgx = Vec::new();
        lzma_rs::xz_decompress(&mut &packed[..], &mut pgx).unwrap();
        Some(parse_pgx(&pgx))
    };
    let rows: Vec<_> = rows.iter().map(|row| (row, reference(row))).collect();
    let files: Vec<_> =
        rows.chunk_by(|a, b| (&a.0.path, &a.0.cells["reduce"]) == (&b.0.path, &b.0.cells["reduce"])).collect();
    let request = |row: &Row| Request { reduce: row.cells["reduce"].parse().unwrap(), ..raw() };
    let batch: Vec<_> = files.iter().map(|rows| (rows[0].0.path.as_path(), request(rows[0].0))).collect();
    check_batch(&*TARGETS, &batch, |index, image| {
        files[index].iter().try_for_each(|(Row { cells, .. }, reference)| {
            let component: usize = cells["component"].parse().unwrap();
            let ours: Vec<i32> = image.channel(component).collect();
            let Some(reference) = reference else {
                return ensure!(sha256(ours.into_iter()) == cells["reference_sha256"], "component {component} differs");
            };
            ensure!(ours.len() == reference.len(), "component {component} has {} samples", ours.len())?;
            let squares = ours.iter().zip(reference).map(|(a, b)| (a.abs_diff(*b) as f64).powi(2));
            let (peak, mse) = (peak_error(&ours, reference), squares.sum::<f64>() / ours.len() as f64);
            let (most_peak, most_mse) = (&cells["max_peak"], &cells["max_mse"]);
            ensure!(
                peak <= most_peak.parse().unwrap() && mse <= most_mse.parse().unwrap(),
                "component {component}: peak {peak} (at most {most_peak}), MSE {mse:.3} (at most {most_mse})"
            )
        })
    });
}

fn check_expected(row: &Row, image: &Image) -> Result<(), String> {
    let (cells, channels, siz) = (&row.cells, &image.layout.channels, &image.header.codestream.siz);
    let list = |each: &dyn Fn(usize) -> String| (0..channels.len()).map(each).collect::<Vec<_>>().join(",");
    let found = [
        ("width", siz.image.width().to_string()),
        ("height", siz.image.height().to_string()),
        ("components", channels.len().to_string()),
        ("depths", list(&|index| channels[index].depth.to_string())),
        ("subsampling", list(&|index| siz.components[index].subsampling.map(|step| step.to_string()).join("x"))),
    ];
    for (column, value) in found {
        ensure!(cells.get(column).is_none_or(|expected| *expected == value), "{column} is {value}")?;
    }
    if !row.is_lossy() {
        let hash = sha256((0..channels.len()).flat_map(|index| image.channel(index)));
        return ensure!(hash == cells["sha256"], "the samples differ");
    }
    cells["means"].split(',').enumerate().try_for_each(|(index, expected)| {
        let mean = image.channel(index).map(f64::from).sum::<f64>() / image.channel(index).len() as f64;
        // The decoders behind the tables round differently, which moves a mean by a fraction of a step.
        let slack = 0.1 * f64::from(1 << channels[index].depth.bits.saturating_sub(12));
        let close = (mean - expected.parse::<f64>().unwrap()).abs() <= slack;
        ensure!(close, "the mean of component {index} is {mean:.3}, not {expected}")
    })
}

fn raw_batch(rows: &[Row]) -> Vec<(&Path, Request)> {
    rows.iter().map(|row| (row.path.as_path(), raw())).collect()
}

fn check_table(rows: &[Row]) {
    check_batch(&*TARGETS, &raw_batch(rows), |index, image| check_expected(&rows[index], image));
}

#[test]
fn fixtures_give_their_source_samples() {
    check_table(&fixtures());
}

#[test]
#[ignore = "needs the test data"]
fn conformance_jp2_files_give_their_samples() {
    check_table(&table(&data_path("conformance/jp2.tsv")));
}

#[test]
#[ignore = "needs the test data"]
fn wild_files_give_their_samples() {
    check_table(&table(&data_path("wild/expected.tsv")));
}

#[test]
#[ignore = "needs the test data"]
fn conformance_jp2_files_match_their_renderings() {
    let (numbers, path) = ([2, 3, 4, 9], |name: String| data_path(&format!("conformance/{name}")));
    let paths = numbers.map(|number| path(format!("file{number}.jp2")));
    check_batch(&*TARGETS, &paths.each_ref().map(|path| (path.as_path(), Request::default())), |index, image| {
        let png = std::fs::read(path(format!("ref/jp2_{}_every8th.png", numbers[index]))).unwrap();
        let mut reader = png::Decoder::new(Cursor::new(png)).read_info().unwrap();
        let mut reference = vec![0; reader.output_buffer_size().unwrap()];
        let channels = reader.next_frame(&mut reference).unwrap().color_type.samples();
        let (planes, width) = (planes(image), image.layout.channels[0].width as usize);
        (0..channels).try_for_each(|channel| {
            let rows = planes[channel % planes.len()].chunks(width).step_by(8);
            let ours: Vec<i32> = rows.flat_map(|row| row.iter().copied().step_by(8)).collect();
            let theirs: Vec<i32> = reference[channel..].iter().step_by(channels).map(|&byte| byte.into()).collect();
            let peak = peak_error(&ours, &theirs);
            ensure!(peak <= 4, "channel {channel} is off by {peak}")
        })
    });
}

fn decode_with_openjpeg(path: &Path) -> Planes {
    let (file, folder) = (std::fs::read(path).unwrap(), tempfile::tempdir().unwrap());
    let item = undula::Item::open(&file, raw()).unwrap();
    let main = &item.header().codestream;
    // Without the boxes it applies no palette or profile.
    std::fs::write(folder.path().join("in.j2k"), &file[main.start as usize..]).unwrap();
    let run = |options: &[&str]| {
        let mut command = Command::new("opj_decompress");
        let output = command.args(["-i", "in.j2k", "-o", "out.pgx"]).args(options).current_dir(&folder).output();
        assert!(output.expect("opj_decompress is on the PATH").status.success(), "{}", path.display());
    };
    // It would take subsampled components for sYCC, unless it gets them one by one.
    let together = main.coding.colour_transform && main.siz.components.len() >= 3;
    if together {
        run(&[]);
    }
    let component = |index: usize| {
        if !together {
            run(&["-c", &index.to_string()]);
        }
        parse_pgx(&std::fs::read(folder.path().join(format!("out_{}.pgx", index * together as usize))).unwrap())
    };
    (0..main.siz.components.len()).map(component).collect()
}

#[test]
#[ignore = "needs the test data and OpenJPEG's opj_decompress"]
fn lossy_files_match_openjpeg() {
    let rows = table(&data_path("wild/expected.tsv")).into_iter().chain(fixtures());
    let rows: Vec<Row> = rows.filter(Row::is_lossy).collect();
    let references: Vec<Planes> = rows.iter().map(|row| decode_with_openjpeg(&row.path)).collect();
    check_batch(executors(), &raw_batch(&rows), |index, image| {
        planes(image).iter().zip(&references[index]).enumerate().try_for_each(|(component, (ours, theirs))| {
            // OpenJPEG's 9/7 gains have five digits, which shows in deep samples.
            let most = 1 << image.layout.channels[component].depth.bits.saturating_sub(14);
            let peak = peak_error(ours, theirs);
            ensure!(peak <= most, "component {component} is off by {peak}")
        })
    });
}
