//! Parts of a picture: regions, reductions, layers, components and strips.

use crate::support::*;
use std::sync::atomic::{AtomicUsize, Ordering};
use undula::{Error, ErrorKind, Image, Item, ReadAt, Region, Request, Source};

/// What a region takes from the whole picture at the same reduction, by equations B-12 and B-14.
pub fn crop(whole: &Image, request: &Request) -> Planes {
    let (siz, Region { x, y, width, height }) = (&whole.header.codestream.siz, request.region.unwrap());
    let channel = |(index, samples): (usize, Vec<i32>)| {
        let [across, down] = if request.raw { siz.components[index].subsampling } else { [1, 1] };
        let place = |origin: u32, at: u32, step: u32| {
            ((origin + at).div_ceil(step << request.reduce) - origin.div_ceil(step << request.reduce)) as usize
        };
        let columns = place(siz.image.x.start, x, across)..place(siz.image.x.start, x + width, across);
        let rows = place(siz.image.y.start, y, down)..place(siz.image.y.start, y + height, down);
        let all_rows = samples.chunks(whole.layout.channels[index].width as usize);
        all_rows.take(rows.end).skip(rows.start).flat_map(|row| row[columns.clone()].to_vec()).collect()
    };
    planes(whole).into_iter().enumerate().map(channel).collect()
}

#[test]
fn any_region_at_any_reduction_is_a_crop_of_the_whole() {
    let (mut random, mut compared) = (fastrand::Rng::with_seed(2000), 0);
    for row in fixtures().iter().filter(|row| row.name().starts_with("random")) {
        let (file, info) = (std::fs::read(&row.path).unwrap(), undula::info(&row.path).unwrap());
        let mut requests = Vec::new();
        for _ in 0..16 {
            let (x, y) = (random.u32(..info.width), random.u32(..info.height));
            let region =
                Region { x, y, width: random.u32(1..=info.width - x), height: random.u32(1..=info.height - y) };
            let (reduce, layers) = (random.u32(..=u32::from(info.levels)) / random.u32(1..=2), random.u32(1..=3));
            let whole = Request { reduce, layers: Some(layers), raw: random.bool(), planar: random.bool(), ..raw() };
            requests.extend([whole.clone(), Request { region: Some(region), ..whole }]);
        }
        for Target { name, decoder } in TARGETS.iter() {
            let results = decoder.decode_batch(requests.iter().map(|request| (&file, request.clone())));
            for ([whole, part], request) in results.as_chunks().0.iter().zip(requests.iter().skip(1).step_by(2)) {
                let context = format!("{name}: {}: {request:?}", row.name());
                let expected = whole.as_ref().map(|whole| crop(whole, request));
                match (expected, part) {
                    (Ok(expected), Ok(part)) => {
                        assert!(planes(part) == expected, "{context}");
                        compared += 1;
                    }
                    // A reduction may leave no sample of a small region or image.
                    (Ok(expected), Err(error)) => assert!(expected.iter().any(Vec::is_empty), "{context}: {error}"),
                    (Err(error), _) => assert!(error.to_string().contains("no sample"), "{context}: {error}"),
                }
            }
        }
    }
    assert!(compared > 0);
}

#[test]
fn strips_make_up_the_whole() {
    let mut random = fastrand::Rng::with_seed(7);
    for (row, target) in fixtures().iter().zip(TARGETS.iter().cycle()) {
        let info = undula::info(&row.path).unwrap();
        let region = Region { x: 0, y: info.height / 5, width: info.width, height: info.height - info.height / 5 };
        let (reduce, region) = (random.u32(..=u32::from(info.levels.min(1))), random.bool().then_some(region));
        let item = Item::open(&row.path, Request { reduce, region, raw: random.bool(), ..raw() }).unwrap();
        let whole = target.decoder.decode_items(vec![&item]).remove(0).unwrap();
        let (mut joined, mut strips) = (vec![Vec::new(); whole.layout.channels.len()], 0);
        let warnings = target.decoder.decode_strips(&item, item.layout().bytes() / 4, |layout, bytes| {
            let mut strip = Image { layout: layout.clone(), ..whole.clone() };
            strip.samples.bytes_mut()[..bytes.len()].copy_from_slice(bytes);
            joined.iter_mut().zip(planes(&strip)).for_each(|(all, more)| all.extend(more));
            strips += 1;
            Ok::<_, Error>(())
        });
        assert_eq!(warnings.as_ref(), Ok(&whole.warnings));
        assert!(joined == planes(&whole) && (strips > 1 || info.height < 40), "{}: {}", target.name, row.name());
    }
}

#[test]
fn each_layer_comes_closer() {
    let (file, layers) = (fixture("rgb.j2k"), |count| Request { layers: Some(count), ..raw() });
    let error = |count| peak_error(&planes(&undula::decode(&file, &layers(count)).unwrap())[0], &samples_of(&file)[0]);
    assert!(error(1) > error(2) && error(2) > 0);
    assert_decodes(&file, &layers(3), &samples_of(&file), &[]);
    assert_decodes(&file, &layers(99), &samples_of(&file), &[]);
}

#[test]
fn components_come_in_the_order_asked() {
    for file in [fixture("rgb.jhc"), fixture("five.j2k")] {
        let (all, request) = (samples_of(&file), Request { components: Some(vec![2, 1]), ..Request::default() });
        assert_decodes(&file, &request, &[all[2].clone(), all[1].clone()], &[]);
    }
}

#[test]
fn impossible_requests_are_refused() {
    let region = |x, width| Request { region: Some(Region { x, y: 0, width, height: 1 }), ..raw() };
    let requests = [
        Request { reduce: 4, ..raw() },
        Request { layers: Some(0), ..raw() },
        Request { components: Some(vec![3]), ..raw() },
        region(0, 0),
        region(60, 2),
        region(u32::MAX, 2),
    ];
    let file = fixture("rgb.jhc");
    for Target { decoder, .. } in TARGETS.iter() {
        for result in decoder.decode_batch(requests.iter().map(|request| (&file, request.clone()))) {
            assert_eq!(result.unwrap_err().kind(), ErrorKind::Request);
        }
    }
}

struct Counted(Vec<u8>, AtomicUsize);

impl ReadAt for Counted {
    fn size(&self) -> u64 {
        self.0.len() as u64
    }

    fn read_at(&self, offset: u64, buffer: &mut [u8]) -> std::io::Result<()> {
        self.1.fetch_add(buffer.len(), Ordering::Relaxed);
        buffer.copy_from_slice(&self.0[offset as usize..][..buffer.len()]);
        Ok(())
    }
}

#[test]
fn a_window_reads_little_of_a_seekable_file() {
    let file = Counted(fixture("large.j2k"), AtomicUsize::new(0));
    let request = Request { region: Some(Region { x: 200, y: 200, width: 40, height: 40 }), ..raw() };
    for Target { name, decoder } in TARGETS.iter() {
        let (window, whole) =
            (decoder.decode(Source::Seekable(&file), &request).unwrap(), decoder.decode(&file.0, &raw()).unwrap());
        assert!(planes(&window) == crop(&whole, &request), "{name}");
        let read = file.1.swap(0, Ordering::Relaxed);
        assert!(read < file.0.len() / 8, "{name} read {read} of {} bytes", file.0.len());
    }
}
