use crate::build::{Page, file, kinds};
use crate::decoders;
use std::io::Cursor;
use tiff::tags::Tag;
use undula::{Decoder, Encoder, Error, ErrorKind, Loss, Settings};
use undula_containers::slide::{Format, Slide};

fn transcode(file: &[u8], decoder: Decoder, settings: &Settings) -> Vec<u8> {
    let (mut out, mut done) = (Cursor::new(Vec::new()), 0.0);
    let progress = |share| {
        done += share;
        Ok(())
    };
    let result = Slide::open(file).unwrap().transcode(&decoder.into(), settings, &mut out, progress).unwrap();
    assert!((done - 1.0f64).abs() < 1e-9 && result.warnings.is_empty() && result.size == out.get_ref().len() as u64);
    out.into_inner()
}

fn on_every_device(file: &[u8], settings: &Settings) -> Vec<u8> {
    let mut files: Vec<_> = decoders().into_iter().map(|decoder| transcode(file, decoder, settings)).collect();
    assert!(files.iter().all(|file| *file == files[0]), "the devices differ");
    files.swap_remove(0)
}

fn first_tag(file: &[u8], tag: Tag) -> Vec<u64> {
    tiff::decoder::Decoder::new(Cursor::new(file)).unwrap().find_tag_unsigned_vec(tag).unwrap().unwrap_or_default()
}

fn assert_same_pixels(file: &[u8], level: usize, page: &Page, name: &str) {
    let pixels = Slide::open(file).unwrap().read(&Decoder::default(), &page.whole(level)).unwrap();
    assert!(pixels.samples.bytes() == page.expected(page.whole(level).region), "{name}");
}

#[test]
fn no_pixel_changes_and_missing_tiles_stay_missing() {
    for (name, page) in kinds() {
        let converted = on_every_device(&file(std::slice::from_ref(&page)), &Settings::default());
        assert_same_pixels(&converted, 0, &page, name);
        assert_eq!(Slide::open(&converted).unwrap().info().levels[0].codec, "HTJ2K");
        let tags =
            [Tag::Compression, Tag::PhotometricInterpretation, Tag::JPEGTables].map(|tag| first_tag(&converted, tag));
        assert_eq!(tags, [vec![33005], vec![page.channels.min(2) as u64], vec![]], "{name}");
        let missing = first_tag(&converted, Tag::TileByteCounts).into_iter().map(|length| length == 0);
        assert!(missing.eq(page.tiles.iter().map(|tile| tile.0.is_empty())), "{name}");
    }
}

#[test]
fn kept_chroma_stays_under_compression_33003() {
    let settings = Settings { keep_chroma: true, ..Settings::default() };
    for ((name, page), compression) in kinds().into_iter().zip([33005, 33003, 33003, 33003, 33005]) {
        let converted = on_every_device(&file(std::slice::from_ref(&page)), &settings);
        assert_eq!(first_tag(&converted, Tag::Compression), [compression], "{name}");
        let start = first_tag(&converted, Tag::TileOffsets)[2] as usize;
        assert_eq!(converted[start..start + 2], [0xFF, 0x4F], "{name}");
        // libjpeg-turbo interpolates chroma, and JPEG 2000 readers repeat it.
        if page.photometric != 6 {
            assert_same_pixels(&converted, 0, &page, name);
        }
    }
}

#[test]
fn a_plain_pyramid_becomes_svs_with_its_other_pictures() {
    let plain = |page| Page { description: "scanner".into(), ..page };
    let level = Page { is_sub_directory: true, ..plain(Page::classic([50, 35])) };
    let pages =
        [plain(Page::classic([100, 70])), level, Page { description: "macro".into(), ..Page::classic([60, 20]) }];
    let converted = on_every_device(&file(&pages), &Settings::default());
    let slide = Slide::open(&converted).unwrap();
    let names: Vec<_> = slide.info().associated.iter().map(|one| one.name).collect();
    assert_eq!(
        (slide.info().format, slide.info().levels.len(), &names[..]),
        (Format::Svs, 2, &["macro", "thumbnail"][..])
    );
    (0..2).for_each(|level| assert_same_pixels(&converted, level, &pages[level], "plain"));
    assert!(transcode(&converted, Decoder::default(), &Settings::default()) == converted);
}

#[test]
fn a_pyramid_of_any_samples_gets_a_thumbnail_and_takes_a_quality() {
    for (channels, bits) in [(1, 8), (1, 16), (4, 8), (3, 16)] {
        let page = Page::of(channels, bits);
        let source = file(&[page.clone(), Page { size: [35, 20], tiles: page.tiles[..2].into(), ..page.clone() }]);
        let converted =
            transcode(&source, Decoder::default(), &Settings { loss: Loss::Quality(50.0), ..Settings::default() });
        let mut decoder = tiff::decoder::Decoder::new(Cursor::new(&converted)).unwrap();
        let expected = page.expected(page.whole(0).region);
        let thumbnail =
            decoder.next_image().and_then(|()| decoder.read_image()).unwrap().as_buffer(0).as_bytes().to_vec();
        let row = thumbnail.len() / 20;
        assert!(thumbnail.chunks(row).zip(expected.chunks(2 * row)).all(|(own, whole)| whole.starts_with(own)));
        let lossy = Slide::open(&converted).unwrap().read(&Decoder::default(), &page.whole(0)).unwrap().samples;
        assert!(lossy.bytes().len() == expected.len() && lossy.bytes() != expected);
        assert!(
            channels < 4 || lossy.bytes().iter().zip(&expected).skip(3).step_by(4).all(|(a, b)| a == b),
            "alpha is exact"
        );
    }
}

#[test]
fn a_failure_leaves_no_file_and_keeps_the_old_one() {
    let (folder, good) = (tempfile::tempdir().unwrap(), Page::classic([100, 70]));
    let (path, mut bad) = (folder.path().join("out.svs"), Page::classic([50, 35]));
    bad.tiles[3].0.truncate(300);
    let (good, bad) = (file(std::slice::from_ref(&good)), file(&[good, bad]));
    let save = |file: &Vec<u8>, replaces, step: undula::Result<()>| {
        let slide = Slide::open(file).unwrap();
        slide.transcode_to(&Encoder::default(), &Settings::default(), (&path, None), replaces, |_| step.clone())
    };
    assert!(save(&bad, false, Ok(())).unwrap_err().cause().starts_with("level 1, tile 1,1"));
    assert!(save(&good, false, Err(Error::new(ErrorKind::Io, "stop"))).is_err());
    assert_eq!(folder.path().read_dir().unwrap().count(), 0);
    save(&good, false, Ok(())).unwrap();
    let written = std::fs::read(&path).unwrap();
    assert!(save(&good, false, Ok(())).is_err() && save(&bad, true, Ok(())).is_err());
    assert!(std::fs::read(&path).unwrap() == written && folder.path().read_dir().unwrap().count() == 1);
}
