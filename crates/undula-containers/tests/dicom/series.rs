//! Folders as volumes.

use super::*;
use tempfile::TempDir;
use undula_containers::volume::Rescale;

/// Coronal: its normal points to the back. Every sample is `value`.
pub fn slice(position: [f64; 3], value: u16) -> Made {
    let made = Made::image("MONOCHROME2", 16, 12, false).with(tags::SERIES_INSTANCE_UID, "UI", "2.25.7");
    let made = made.with(tags::IMAGE_POSITION_PATIENT, "DS", position.map(|axis| axis.to_string()).join("\\"));
    let made = made.with(tags::IMAGE_ORIENTATION_PATIENT, "DS", "1\\0\\0\\0\\0\\-1").with(
        tags::PIXEL_SPACING,
        "DS",
        "0.5\\0.25",
    );
    made.with(tags::PIXEL_DATA, "OW", bytemuck::cast_slice(&[value; PIXELS]))
}

pub fn folder(files: &[(&str, Vec<u8>)]) -> TempDir {
    let folder = tempfile::tempdir().unwrap();
    for (name, bytes) in files {
        std::fs::create_dir_all(folder.path().join(name).parent().unwrap()).unwrap();
        std::fs::write(folder.path().join(name), bytes).unwrap();
    }
    folder
}

fn at(positions: [[f64; 3]; 3]) -> Result<Volume> {
    let [a, b, c] = positions.map(|position| slice(position, 0).file(".1"));
    load(folder(&[("a", a), ("b", b), ("c", c)]).path(), false)
}

#[test]
fn slices_are_sorted_by_position_and_keep_their_own_rescale() {
    let file = |depth: f64, value: u16| {
        slice([1.0, depth, 3.0], value).with(tags::RESCALE_SLOPE, "DS", value.to_string()).file(".1")
    };
    let directory = Made::default().sequence(tags::DIRECTORY_RECORD_SEQUENCE, &[Made::default()]).file(".1");
    let folder = folder(&[
        ("1", file(4.0, 3)),
        ("10", convert(&file(-1.0, 1), None).unwrap().bytes),
        ("more/2", file(1.5, 2)),
        ("DICOMDIR", directory),
        ("notes.txt", b"no image".into()),
    ]);
    let Volume { header, samples, warnings } = load(folder.path(), false).unwrap();
    assert_eq!((samples, warnings), (Samples::U16([[1; PIXELS], [2; PIXELS], [3; PIXELS]].concat()), vec![]));
    assert_eq!(header.rescale, [1.0, 2.0, 3.0].map(|slope| Rescale { slope, intercept: 0.0 }));
    assert_eq!((header.geometry.spacing, header.geometry.positions[0]), (Some([0.25, 0.5, 2.5]), [1.0, -1.0, 3.0]));
}

#[test]
fn gaps_and_tilt_are_recorded_and_repeated_positions_refused() {
    let gap = [[0.0, 0.0, 0.0], [0.0, 1.0, 0.0], [0.0, 3.0, 0.0]];
    let tilt = [[0.0, 0.0, 0.0], [0.0, 1.0, 1.0], [0.0, 2.0, 2.0]];
    for (positions, words) in [(gap, "from 1.000 to 2.000 mm"), (tilt, "tilt of 45.0°")] {
        let volume = at(positions).unwrap();
        assert!(volume.header.geometry.positions == positions && volume.warnings[0].message.contains(words));
    }
    assert_fails(at([gap[1], gap[0], gap[1]]), "a and c have the same position");
}

#[test]
fn several_series_are_named_and_one_can_be_chosen() {
    let other = slice([0.0; 3], 2).with(tags::SERIES_INSTANCE_UID, "UI", "2.25.8").with(tags::SERIES_NUMBER, "IS", "4");
    let other = other.with(tags::SERIES_DESCRIPTION, "LO", "Scout");
    let folder = folder(&[("a", slice([0.0; 3], 1).file(".1")), ("b", other.file(".1"))]);
    assert_fails(load(folder.path(), false), "2.25.7 (1 file); 2.25.8 (4, Scout, 1 file)");
    for choice in ["4", "2.25.8"] {
        let series = Series::open_path(folder.path(), Some(choice), &Decoder::default()).unwrap();
        assert_eq!(series.summary().unwrap().series_uid.unwrap(), "2.25.8");
    }
}

#[test]
fn a_slice_that_is_damaged_or_lies_in_another_plane_is_never_passed_over() {
    let (first, second) = (slice([0.0; 3], 1).file(".1"), slice([0.0, 1.0, 0.0], 1));
    let axial = second.clone().with(tags::IMAGE_ORIENTATION_PATIENT, "DS", "1\\0\\0\\0\\1\\0").file(".1");
    let whole = second.file(".1");
    let without_pixels = whole[..whole.len() - 2 * PIXELS - 12].to_vec();
    for (bad, words) in
        [(axial, "b: its orientation"), (whole[..400].to_vec(), "b: cut short"), (without_pixels, "b: ")]
    {
        assert_fails(load(folder(&[("a", first.clone()), ("b", bad)]).path(), false), words);
    }
}

#[test]
fn the_frames_of_an_enhanced_file_have_their_places_in_functional_groups() {
    let group =
        |sequence, tag, text: &str| Made::default().sequence(sequence, &[Made::default().with(tag, "DS", text)]);
    let frames =
        ["0\\0\\5", "0\\0\\7"].map(|text| group(tags::PLANE_POSITION_SEQUENCE, tags::IMAGE_POSITION_PATIENT, text));
    let shared = group(tags::PLANE_ORIENTATION_SEQUENCE, tags::IMAGE_ORIENTATION_PATIENT, "1\\0\\0\\0\\1\\0");
    let made = Made::image("MONOCHROME2", 8, 8, false).with(tags::NUMBER_OF_FRAMES, "IS", "2");
    let made =
        made.with(tags::PIXEL_SPACING, "DS", "1\\1").sequence(tags::SHARED_FUNCTIONAL_GROUPS_SEQUENCE, &[shared]);
    let file = made.sequence(tags::PER_FRAME_FUNCTIONAL_GROUPS_SEQUENCE, &frames).native(&[0u8; 2 * PIXELS]);
    assert_eq!(load(&file, false).unwrap().header.geometry.spacing, Some([1.0, 1.0, 2.0]));
}

#[test]
fn a_volume_becomes_a_series_and_comes_back() {
    let mut volume = at([[0.1, 0.0, 0.0], [0.1, 1.25, 0.0], [0.1, 2.5, 0.0]]).unwrap();
    volume.samples = Samples::U16(ramp(3 * PIXELS, 0..4096));
    volume.header.rescale = [0.5, 1e-7, 3.0].map(|slope| Rescale { slope, intercept: -1024.0 }).into();
    let files = dicom::series_files(&Encoder::default(), &volume, &Conversion::default()).unwrap();
    assert_eq!(
        load(folder(&["z", "y", "x"].into_iter().zip(files).collect::<Vec<_>>()).path(), false).unwrap(),
        volume
    );
}
