use crate::build::{Page, file, kinds};
use crate::decoders;
use std::io::{self, Read};
use std::ops::Range;
use std::sync::Mutex;
use undula::{Decoder, ErrorKind, ReadAt, Region, Request, Source};
use undula_containers::slide::{Format, Patch, Slide, is_slide};

/// They overlap, start anywhere, and reach over the edges.
fn patches(page: &Page) -> Vec<Patch> {
    let mut random = fastrand::Rng::with_seed(1);
    let any = |_| Patch::new(0, page.size.map(|side| random.u32(..side)), [(); 2].map(|()| random.u32(1..70)));
    (0..24).map(any).chain([page.whole(0), Patch::new(0, [33, 1], [1, 1])]).collect()
}

#[test]
fn patches_of_every_coding_are_exact_and_missing_tiles_are_white() {
    for (name, page) in kinds() {
        let (file, patches) = (file(std::slice::from_ref(&page)), patches(&page));
        let slide = Slide::open(&file).unwrap();
        assert_eq!(is_slide(&file), page.compression != 1, "{name}");
        for decoder in decoders() {
            // Alone, a patch takes only a window of each tile.
            let alone = patches[..3].iter().map(|patch| (slide.read(&decoder, patch), patch));
            for (pixels, patch) in slide.read_batch(&decoder, &patches).into_iter().zip(&patches).chain(alone) {
                let pixels = pixels.unwrap();
                assert!(pixels.samples.bytes() == page.expected(patch.region), "{name}, {decoder:?}, {patch:?}");
                assert_eq!(pixels.warnings, [], "{name}");
            }
            assert_eq!(slide.verify(&decoder, drop).unwrap(), []);
        }
    }
}

#[cfg(feature = "gpu")]
#[test]
fn patches_stay_on_a_gpu() {
    for decoder in decoders().into_iter().filter(|decoder| decoder.device().is_gpu()) {
        for (name, page) in kinds() {
            let (file, patches) = (file(std::slice::from_ref(&page)), patches(&page));
            for (result, patch) in
                Slide::open(&file).unwrap().read_batch_on_gpu(&decoder, &patches).into_iter().zip(&patches)
            {
                let buffer = result.unwrap().0;
                let mut pixels = vec![0; buffer.len()];
                buffer.download(&mut pixels).unwrap();
                assert!(pixels == page.expected(patch.region), "{name}, {patch:?}");
            }
        }
    }
}

#[test]
fn levels_follow_the_first_picture_or_are_its_sub_directories() {
    for is_sub_directory in [false, true] {
        let plain = |page| Page { description: "scanner".into(), is_sub_directory, ..page };
        let first = Page { is_sub_directory: false, ..plain(Page::classic([130, 70])) };
        let label = Page { description: "Label".into(), ..Page::classic([65, 35]) };
        let pages = [first, plain(Page::classic([32, 17])), plain(Page::classic([65, 35])), label];
        let file = file(&pages);
        let slide = Slide::open(&file).unwrap();
        let info = slide.info();
        assert_eq!((info.format, info.levels.len(), info.associated[0].name), (Format::Tiff, 3, "label"));
        for (level, page) in [&pages[0], &pages[2], &pages[1]].into_iter().enumerate() {
            let pixels = slide.read(&Decoder::default(), &page.whole(level)).unwrap();
            assert!(pixels.samples.bytes() == page.expected(page.whole(level).region));
        }
    }
}

#[test]
fn a_reduction_takes_the_nearest_level_and_then_the_wavelet() {
    let pages = [Page::classic([130, 70]), Page::classic([32, 17])];
    let file = file(&pages);
    let slide = Slide::open(&file).unwrap();
    let select = |reduce, region| slide.select(&Request { reduce, region, ..Request::default() });
    let region = Some(Region { x: 70, y: 9, width: 60, height: 20 });
    assert_eq!(select(1, region).unwrap(), Patch { reduce: 1, ..Patch::new(0, [35, 5], [30, 10]) });
    assert_eq!(select(2, region).unwrap(), Patch::new(1, [18, 3], [14, 5]));
    assert_eq!(select(3, None).unwrap(), Patch { reduce: 1, ..Patch::new(1, [0, 0], [16, 9]) });
    for refused in [select(8, None), select(40, None), select(0, Some(Region { x: 1, y: 0, width: 130, height: 1 }))] {
        assert_eq!(refused.unwrap_err().kind(), ErrorKind::Request);
    }
    let halve = |tile: &(Vec<u8>, _)| undula::decode(&tile.0, &Request { reduce: 1, ..Request::default() }).unwrap();
    let tiles = pages[0].tiles.iter().map(|tile| (Vec::new(), halve(tile).samples.bytes().to_vec())).collect();
    let (half, patch) =
        (Page { size: [65, 35], tile: [16, 16], tiles, ..pages[0].clone() }, select(1, region).unwrap());
    for decoder in decoders() {
        assert!(slide.read(&decoder, &patch).unwrap().samples.bytes() == half.expected(patch.region));
    }
}

#[test]
fn a_bad_tile_fails_only_the_patches_over_it() {
    let mut page = Page::classic([100, 70]);
    page.tiles[6].0.truncate(400);
    page.tiles[3] = Page::ycbcr([1, 1], 1).tiles.remove(0);
    page.tiles[3].0[11] = 16;
    let file = file(std::slice::from_ref(&page));
    let slide = Slide::open(&file).unwrap();
    let corners = [[60, 30], [0, 0], [100, 0], [90, 0]];
    for decoder in decoders() {
        let results = slide.read_batch(&decoder, &corners.map(|corner| Patch::new(0, corner, [20, 20])));
        let error = |index: usize| results[index].as_ref().unwrap_err();
        assert!(error(0).cause().starts_with("level 0, tile 2,1: cut short"), "{}", error(0));
        assert!(results[1].as_ref().unwrap().samples.bytes() == page.expected(Patch::new(0, [0, 0], [20, 20]).region));
        assert_eq!((error(2).kind(), error(3).kind()), (ErrorKind::Request, ErrorKind::Damaged));
        assert!(slide.verify(&decoder, drop).is_err());
    }
}

#[test]
fn a_bad_jpeg_tile_fails_only_the_patches_over_it() {
    let mut page = Page::jpeg("colour", 6);
    let length = page.tiles[1].0.len();
    page.tiles[1].0.drain(40..length - 200);
    page.tiles[3] = Page::whole_jpeg("colour_progressive", 6).tiles.remove(0);
    let file = file(std::slice::from_ref(&page));
    let (slide, patches) =
        (Slide::open(&file).unwrap(), [[0, 20], [40, 0], [91, 9]].map(|at| Patch::new(0, at, [40, 40])));
    for decoder in decoders() {
        for (index, (result, patch)) in slide.read_batch(&decoder, &patches).into_iter().zip(patches).enumerate() {
            match result {
                Ok(pixels) => assert!(index != 1 && pixels.samples.bytes() == page.expected(patch.region)),
                Err(error) => assert!(index == 1 && error.cause().starts_with("level 0, tile 1,0: "), "{error}"),
            }
        }
    }
}

#[test]
fn a_source_is_told_of_all_the_tiles_of_a_batch_at_once() {
    struct Remote(Vec<u8>, Mutex<Vec<Vec<Range<u64>>>>);
    impl ReadAt for Remote {
        fn size(&self) -> u64 {
            self.0.len() as u64
        }

        fn read_at(&self, offset: u64, buffer: &mut [u8]) -> io::Result<()> {
            (&self.0[offset as usize..]).read_exact(buffer)
        }

        fn expect(&self, ranges: &dyn Fn() -> Vec<Range<u64>>) -> io::Result<()> {
            self.1.lock().unwrap().push(ranges());
            Ok(())
        }
    }
    let page = Page::classic([100, 70]);
    let remote = Remote(file(std::slice::from_ref(&page)), Mutex::default());
    Slide::open(Source::Seekable(&remote))
        .unwrap()
        .read(&Decoder::default(), &Patch::new(0, [40, 0], [9, 40]))
        .unwrap();
    let told = remote.1.into_inner().unwrap();
    let tiles = told[0].iter().map(|range| &remote.0[range.start as usize..range.end as usize]);
    assert!(told.len() == 1 && tiles.eq([1, 5].map(|index| &page.tiles[index].0[..])));
}

#[test]
fn a_stack_of_one_size_is_no_slide() {
    let file = file(&[Page::classic([40, 40]), Page::classic([40, 40])]);
    assert!(!is_slide(&file));
    assert_eq!(Slide::open(&file).err().unwrap().kind(), ErrorKind::Unsupported);
}

#[test]
fn damaged_directories_never_panic() {
    let below = Page { is_sub_directory: true, ..Page::classic([20, 10]) };
    let (good, mut random) = (file(&[Page::classic([40, 20]), below]), fastrand::Rng::with_seed(2));
    let mut refusals = 0;
    for _ in 0..1500 {
        let mut file = good.clone();
        (0..2).for_each(|_| file[good.len() - random.usize(1..230)] = [0, 1, 255, random.u8(..)][random.usize(..4)]);
        let outcome = Slide::open(&file).and_then(|slide| {
            slide.read(&Decoder::default(), &Patch::new(0, [0, 0], [40, 20]))?;
            slide.verify(&Decoder::default(), drop)
        });
        refusals += usize::from(outcome.is_err());
    }
    assert!(refusals > 500, "{refusals}");
}
