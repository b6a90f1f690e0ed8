//! Against libjpeg-turbo, OpenJPEG and OpenJPH.

use super::*;
use undula::Coder;

/// Runs a program that turns one file into another, which are named `IN.EXTENSION` and `OUT.EXTENSION` in the command.
fn convert(command: &str, input: &[u8]) -> Vec<u8> {
    let (folder, words) = (tempfile::tempdir().unwrap(), command.split(' '));
    let path = |stem| folder.path().join(words.clone().find(|word| word.starts_with(stem)).unwrap());
    std::fs::write(path("IN."), input).unwrap();
    let mut program = std::process::Command::new(words.clone().next().unwrap());
    let output = program.args(words.clone().skip(1)).current_dir(&folder).output().expect(command);
    assert!(output.status.success(), "{command}: {output:?}");
    std::fs::read(path("OUT.")).unwrap()
}

/// Where there is an ICC profile it gets the codestream alone, since some builds would apply the profile.
fn openjpeg(file: &[u8]) -> Pnm {
    let start = file.windows(8).position(|bytes| bytes == b"jp2c\xFF\x4F\xFF\x51").unwrap() + 4;
    Pnm::read(&match undula::info(file).unwrap().metadata.icc_profile {
        Some(_) => convert("opj_decompress -i IN.j2k -o OUT.pnm", &file[start..]),
        None => convert("opj_decompress -i IN.jp2 -o OUT.pnm", file),
    })
}

fn real_file(name: &str) -> Vec<u8> {
    std::fs::read(data_path("jpeg").join(name)).unwrap()
}

#[test]
#[ignore = "needs the test data, libjpeg-turbo 3 and OpenJPEG"]
fn openjpeg_shows_the_pixels_of_libjpeg_turbo_for_real_files() {
    let rows = table(&data_path("jpeg/index.tsv"));
    let mut files: Vec<_> = rows.iter().map(|row| real_file(row.name())).collect();
    files.extend(unusual::careless_files().into_iter().filter(|file| file.1.is_none()).map(|file| file.0));
    for settings in [jph(), Settings { coder: Coder::Classic, ..jph() }] {
        for (index, (result, file)) in transcode_everywhere(&files, &settings).iter().zip(&files).enumerate() {
            let (info, truth) = (undula::info(&result.bytes).unwrap(), djpeg(file));
            let row = |column: &str| rows.get(index).map_or("", |row| &row.cells[column]);
            // Each peer turns inks into RGB with a rounding of its own.
            let error = peak_error(&openjpeg(&result.bytes).planes.concat(), &truth.planes.concat());
            assert!(error <= (row("components") == "4") as u32, "{}: {error}", row("file"));
            assert_eq!(info.metadata.icc_profile.is_some(), row("features").contains("icc"), "{}", row("file"));
            assert!(info.metadata.exif.is_some() || !row("features").contains("exif"), "{}", row("file"));
        }
    }
}

#[test]
#[ignore = "needs libjpeg-turbo 3 and OpenJPEG"]
fn openjpeg_shows_the_pixels_of_libjpeg_turbo_at_odd_and_tiny_sizes() {
    let sizes = [[1, 1], [2, 2], [3, 5], [4, 1], [5, 3], [1, 17], [17, 1], [8, 9], [15, 13], [33, 31], [47, 65]];
    let cjpeg = |sampling| sizes.map(|size| pipe(&format!("cjpeg -sample {sampling}"), &Pnm::drawn(size, 8).file()));
    let files: Vec<_> = SAMPLINGS.into_iter().flat_map(cjpeg).collect();
    let [pixels, planes] = [jph(), keeping_chroma()].map(|settings| transcode_everywhere(&files, &settings));
    for (index, file) in files.iter().enumerate() {
        let case = (SAMPLINGS[index / sizes.len()], sizes[index % sizes.len()]);
        assert!(openjpeg(&pixels[index].bytes) == djpeg(file), "{case:?}");
        assert!(samples_of(&planes[index].bytes) == oracle::Image::read(file).exact_planes(), "{case:?}");
    }
}

#[test]
#[ignore = "needs libjpeg-turbo 3"]
fn a_large_jpeg_is_the_same_on_every_device_and_with_any_threads() {
    let image = Pnm::drawn([1100, 700], 8).file();
    for (options, tile) in [("", None), ("-restart 1", None), ("-progressive", None), ("-sample 2x1", Some([300, 256]))]
    {
        let files = [pipe(&format!("cjpeg {options}"), &image)];
        let result = transcode_everywhere(&files, &Settings { tile, ..jph() }).remove(0);
        assert!(picture(&result.bytes) == djpeg(&files[0]).planes, "{options}");
        transcode_everywhere(&files, &Settings { tile, ..keeping_chroma() });
    }
}

#[test]
#[ignore = "needs the test data, libjpeg-turbo 3 and OpenJPH"]
fn lossy_results_are_as_good_as_openjphs_at_the_same_size() {
    for name in
        ["bicycles_restarts.jpg", "rocket.jpg", "flower_crop_422.jpg", "flower_crop_grey.jpg", "flower_crop_rgb.jpg"]
    {
        let file = take_out(&real_file(name), &[APP2]).0;
        let (truth, mut reached) = (djpeg(&file), Vec::new());
        let extension = if truth.planes.len() == 3 { "ppm" } else { "pgm" };
        for step in (0..14).map(|index| 0.01 * 1.35f64.powi(index)) {
            let theirs = convert(&format!("ojph_compress -i IN.{extension} -o OUT.j2c -qstep {step}"), &truth.file());
            let wanted = psnr(&picture(&theirs), &truth);
            if !(29.0..43.0).contains(&wanted) {
                continue;
            }
            let at =
                |quality| transcode(&file, &Settings { loss: Loss::Quality(quality), ..Settings::default() }).unwrap();
            let narrow = |[low, high]: [f64; 2], _| {
                let middle = (low + high) / 2.0;
                if at(middle).bytes.len() <= theirs.len() { [middle, high] } else { [low, middle] }
            };
            let ours = at((0..14).fold([1.0, 100.0], narrow)[0]).bytes;
            let found = psnr(&picture(&ours), &truth);
            println!("{name}: {wanted:.2} dB, {:+.3}", found - wanted);
            assert!(ours.len() <= theirs.len() && found > wanted - 0.1, "{name}: {found} dB, not {wanted}");
            reached.push(wanted);
        }
        assert!(reached[0] > 41.0 && reached[reached.len() - 1] < 31.0, "{name}: {reached:?}");
    }
}
