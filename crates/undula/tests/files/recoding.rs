//! From one block coder to the other and back, with no change to any decoded sample.

use crate::pictures::*;
use crate::support::*;
use std::path::{Path, PathBuf};
use undula::format::plan::Style;
use undula::{Coder, Container, Description, Encoder, Header, Image, Layers, Loss, Request, Settings, TileParts};

fn coder_of(header: &Header) -> Coder {
    if header.codestream.coding.components[0].partition.style.has(Style::HT) { Coder::Ht } else { Coder::Classic }
}

fn other(coder: Coder) -> Coder {
    if coder == Coder::Ht { Coder::Classic } else { Coder::Ht }
}

fn to_file(coder: Coder) -> Settings {
    Settings { coder, container: Container::File, ..Settings::default() }
}

/// A file on its way, with what it decoded to at first.
struct Recoded<'a> {
    path: &'a Path,
    file: Vec<u8>,
    samples: Image,
    picture: Image,
    coder: Coder,
}

impl Recoded<'_> {
    fn next_settings(&self) -> Settings {
        let container = if self.samples.header.boxes.is_some() { Container::File } else { Container::Codestream };
        Settings { coder: other(self.coder), container, ..Settings::default() }
    }

    fn check(&self) -> Result<(), String> {
        let decode = |request| undula::decode(&self.file, &request).map_err(|error| error.to_string());
        let (again, first) = (decode(raw())?, &self.samples);
        ensure!(coder_of(&again.header) == self.coder && again.samples == first.samples, "it changes samples")?;
        ensure!(again.warnings.len() <= first.warnings.len(), "it adds to {:?}", again.warnings)?;
        ensure!(Description::of(&again.header) == Description::of(&first.header), "it changes boxes")?;
        ensure!(again.header.codestream.comments == first.header.codestream.comments, "it loses comments")?;
        ensure!(decode(Request::default())?.samples == self.picture.samples, "it changes the picture")
    }
}

/// The CPU's files must decode as the originals do, and every other executor must give their bytes.
fn assert_recode_there_and_back(paths: &[PathBuf]) {
    assert!(!paths.is_empty());
    let open = |path| {
        let file = std::fs::read(path).unwrap();
        let [samples, picture] = [raw(), Request::default()].map(|request| undula::decode(&file, &request).unwrap());
        Recoded { path, coder: coder_of(&samples.header), file, samples, picture }
    };
    let (mut all, mut failures): (Vec<_>, _) = (paths.iter().map(PathBuf::as_path).map(open).collect(), Vec::new());
    all.sort_by_key(|one| (one.coder == Coder::Ht, one.samples.header.boxes.is_some()));
    for batch in all.chunk_by_mut(|a, b| a.next_settings() == b.next_settings()) {
        for _ in 0..2 {
            let settings = batch[0].next_settings();
            let recode = |encoder: Encoder| -> Vec<_> {
                let results = encoder.transcode_batch(batch.iter().map(|one| &one.file), &settings);
                results.into_iter().map(|result| result.map(|result| result.bytes)).collect()
            };
            let others: Vec<_> = executors().map(|target| (&target.name, recode(target.encoder()))).collect();
            for (index, file) in recode(Encoder::default()).into_iter().enumerate() {
                let (one, differs) = (&mut batch[index], others.iter().find(|other| other.1[index] != file));
                (one.file, one.coder) =
                    (file.unwrap_or_else(|error| panic!("{:?}: {error}", one.path)), settings.coder);
                let fault = differs.map(|other| format!("{} gives other bytes", other.0)).or(one.check().err());
                failures.extend(fault.map(|fault| format!("{:?} to {:?}: {fault}", one.path, one.coder)));
            }
        }
    }
    assert!(failures.is_empty(), "{} failures:\n{}", failures.len(), failures.join("\n"));
}

#[test]
fn fixtures_recode_there_and_back() {
    assert_recode_there_and_back(&fixtures().into_iter().map(|row| row.path).collect::<Vec<_>>());
}

#[test]
#[ignore = "needs the test data"]
fn conformance_and_wild_files_recode_there_and_back() {
    let tables = ["conformance/manifest.tsv", "conformance/jp2.tsv", "wild/expected.tsv"];
    let mut paths: Vec<_> = tables.iter().flat_map(|name| table(&data_path(name))).map(|row| row.path).collect();
    paths.sort();
    paths.dedup();
    assert_recode_there_and_back(&paths);
}

#[test]
fn recoding_merges_layers_says_so_and_rewrites_the_indexes() {
    let picture = Picture::natural(Description::new(200, 170, 3, U8), 0);
    let (layers, tile_parts) = (Layers::Count(4), TileParts { layers: true, ..TileParts::default() });
    let settings = Settings {
        loss: Loss::Rate(1.0),
        tile: Some([96, 96]),
        layers,
        tile_parts,
        tlm: true,
        plt: true,
        ..to_file(Coder::Classic)
    };
    let original = [picture.encode(&settings).unwrap(), boxed(b"abcd", b"unknown to us")].concat();
    let recoded = undula::transcode(&original, &to_file(Coder::Ht)).unwrap();
    assert!(recoded.notes[0].contains("4 quality layers"), "{:?}", recoded.notes);
    assert!(recoded.bytes.ends_with(b"unknown to us") && recoded.bytes[20..24] == *b"jph ");
    // A wrong TLM or PLT would be a warning.
    for Target { name, decoder } in TARGETS.iter() {
        let [before, after] = [&original, &recoded.bytes].map(|file| decoder.decode(file, &raw()).unwrap());
        assert!(after.warnings.is_empty(), "{name}: {:?}", after.warnings);
        assert!(planes(&after) == planes(&before), "{name}: the samples differ");
    }
    let back = undula::transcode(&recoded.bytes, &to_file(Coder::Classic)).unwrap();
    assert!(samples_of(&back.bytes) == samples_of(&original));
    assert!(samples_of(&recoded.bytes) == samples_of(&original));
    let header = undula::decode(&recoded.bytes, &raw()).unwrap().header;
    let stream = &recoded.bytes[header.codestream.start as usize..];
    assert!(
        header.codestream.siz.capabilities == 0x4000
            && find_segment(stream, TLM).start < find_segment(stream, PLT).start
    );
}

#[test]
fn a_bare_codestream_is_refused_where_the_picture_would_change() {
    let grey = Picture::natural(Description::new(9, 9, 1, U8), 0).encode(&Settings::default()).unwrap();
    let [pclr, cmap] = palette();
    let error = undula::transcode(&jp2(&grey, &[colr(16), pclr, cmap], &[]), &Settings::default()).unwrap_err();
    assert!(error.to_string().contains("palette"), "{error}");
    let bare = undula::transcode(&jp2(&grey, &[colr(17), resolution()], &[]), &Settings::default()).unwrap();
    assert!(bare.bytes == grey && bare.notes[0].contains("metadata"));
}

#[test]
fn other_blocks_or_a_rate_go_through_the_samples() {
    let mut description = Description::new(130, 90, 3, U8);
    (description.origin, description.icc_profile) = ([5, 70], Some(icc(2, b"RGB ").1));
    let picture = Picture::natural(description, 0);
    let original = picture.encode(&to_file(Coder::Classic)).unwrap();
    for settings in [
        Settings { tile: Some([64, 64]), ..to_file(Coder::Ht) },
        Settings { loss: Loss::Rate(2.0), ..to_file(Coder::Ht) },
    ] {
        assert!(undula::transcode(&original, &settings).unwrap().bytes == picture.encode(&settings).unwrap());
    }
}

#[test]
fn a_damaged_file_fails_alone() {
    let (good, bad) = (fixture("no_levels.jhc"), damaged_block());
    for target in TARGETS.iter() {
        let results = target
            .encoder()
            .transcode_batch([&good[..], &bad, &good[..good.len() / 2], &good], &to_file(Coder::Classic));
        assert_eq!(
            results.iter().map(Result::is_ok).collect::<Vec<_>>(),
            [true, false, false, true],
            "{}",
            target.name
        );
    }
}
