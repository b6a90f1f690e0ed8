//! The files of `dicom/expected.tsv`.

use super::*;
use sha2::{Digest, Sha256};

#[test]
#[ignore = "needs the data folder"]
fn every_file_has_its_samples_and_keeps_them_in_every_syntax() {
    let table = std::fs::read_to_string(support::data_path("dicom/expected.tsv")).unwrap();
    let rows: Vec<Vec<&str>> = table.lines().map(|line| line.split('\t').collect()).collect();
    assert!(rows.len() > 20);
    for row in &rows[1..] {
        let field = |name: &str| row[rows[0].iter().position(|&column| column == name).unwrap()];
        let (name, number) = (field("file"), |name| field(name).parse::<u32>().unwrap());
        let bytes = std::fs::read(support::data_path(&format!("dicom/{name}"))).unwrap();
        let raw = load(&bytes, true).unwrap_or_else(|error| panic!("{name}: {error}"));
        let (shape, samples, count) = (raw.header.shape, values(&raw.samples), number("samples") as usize);
        let found = [shape.width, shape.height, shape.slices, shape.channels];
        assert_eq!(found, ["columns", "rows", "frames", "samples"].map(number), "{name}");
        assert_eq!(open(&bytes).syntax, field("transfer_syntax"));
        if field("sha256") != "-" {
            let frames = samples.chunks(samples.len() / shape.slices as usize);
            let planes =
                frames.flat_map(|frame| (0..count).flat_map(move |first| frame[first..].iter().step_by(count)));
            let digest = Sha256::digest(planes.flat_map(|&sample| (sample as i32).to_le_bytes()).collect::<Vec<_>>());
            assert_eq!(digest.iter().map(|byte| format!("{byte:02x}")).collect::<String>(), field("sha256"), "{name}");
        }
        for (first, expected) in field("means").split(',').enumerate() {
            let sum: f64 = samples[first..].iter().step_by(count).map(|&sample| sample as f64).sum();
            let mean = sum * count as f64 / samples.len() as f64;
            assert!((mean - expected.parse::<f64>().unwrap()).abs() < 0.05, "{name}: {mean} is not {expected}");
        }
        println!("{name}");
        assert_shows(&bytes, &load_on_cpu(&bytes).unwrap().samples);
    }
}
