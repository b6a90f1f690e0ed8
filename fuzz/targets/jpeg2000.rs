//! JPEG 2000 files: their boxes, codestream and packets, and every way to decode them, which must all agree.

#![no_main]

use fastrand::Rng;
use std::sync::LazyLock;
use undula::format::{Input, Plan};
use undula::{Decoder, ErrorKind, Image, Item, Request, Result, Samples, Settings, SimdLevel, Source};
use undula_fuzz::{Parts, assert_same, choices, random, seeds, shared, start, usual_settings};

/// A file of each coder, with its samples.
static GOOD: LazyLock<[(Vec<u8>, Samples); 2]> = LazyLock::new(|| {
    ["checks.jhc", "checks.j2k"]
        .map(shared::fixture)
        .map(|file| (file.clone(), decode(&file, &Request::default()).unwrap()))
});

fn samples(image: Result<Image>) -> Result<Samples> {
    image.map(|image| image.samples)
}

fn decode<'a>(source: impl Into<Source<'a>>, request: &Request) -> Result<Samples> {
    samples(undula::decode(source, request))
}

fn between_good_files(file: &[u8], request: &Request, rng: &mut Rng) -> Result<Samples> {
    let (good, expected) = &GOOD[rng.usize(..2)];
    let mut results =
        undula::decode_batch([(&good[..], Request::default()), (file, request.clone()), (good, Request::default())]);
    let own = results.remove(1);
    assert!(results.into_iter().all(|image| image.unwrap().samples == *expected));
    samples(own)
}

/// The public API keeps a small image on one thread.
fn in_stripes(file: &[u8], item: &Item) -> Result<Samples> {
    let (layout, plan) = (item.layout(), Plan::new(Input::Memory(file), item.header(), item.request(), item.layout())?);
    let mut samples = Samples::zeroed(layout.sample, layout.samples())?;
    let mut jobs = [undula_cpu::Job { plan: &plan, layout, out: samples.bytes_mut(), result: Ok(()) }];
    undula_cpu::decode(SimdLevel::best(), 3, &mut jobs);
    let [undula_cpu::Job { result, .. }] = jobs;
    result.map(|()| samples)
}

fn check_decoding(file: &[u8], item: Item, rng: &mut Rng) {
    let (decoder, request) = (Decoder::default().threads(1), item.request());
    let expected = decode(file, request);
    match rng.u8(..8) {
        0 => assert_same(expected, between_good_files(file, request, rng)),
        1 => assert_same(expected, in_stripes(file, &item)),
        // It decodes whole blocks, where one step stops at the last row that it needs, and so it finds more damage.
        2 if let Ok(coefficients) = decoder.coefficients(vec![&item]).remove(0) => {
            assert_same(expected, samples(decoder.synthesize(&[&coefficients]).remove(0)))
        }
        3 => drop(decoder.decode_strips(&item, item.layout().bytes() / 3 + 1, |_, _| Result::<()>::Ok(()))),
        4 => drop(item.into_sycc().map(|item| decoder.decode_items(vec![&item]))),
        // A new thread has none of the buffers that earlier inputs have left.
        5 => assert_same(
            expected,
            std::thread::scope(|scope| scope.spawn(|| samples(decoder.decode(file, request))).join()).unwrap(),
        ),
        _ => assert_same(expected, decode(Source::Seekable(&Parts(file)), request)),
    }
}

fn check_transcoding(file: &[u8], rng: &mut Rng) {
    let settings = Settings { keep_chroma: false, ..usual_settings(rng) };
    let Ok(transcoded) = undula::transcode(file, &settings) else { return };
    let raw = Request { raw: true, ..Request::default() };
    match decode(&transcoded.bytes, &raw) {
        Err(error) => assert_eq!(error.kind(), ErrorKind::TooLarge, "{error}"),
        Ok(samples) if settings.allows_recoding() => assert_same(Ok(samples), decode(file, &raw)),
        Ok(_) => {}
    }
}

libfuzzer_sys::fuzz_target!(init: start(seeds::jpeg2000), |file: &[u8]| {
    let (rng, info) = (&mut choices(file), undula::info(file));
    let json = |info: Result<undula::Info>| info.map(|info| serde_json::to_string(&info).unwrap());
    assert_same(json(info.clone()), json(undula::info(Source::Seekable(&Parts(file)))));
    let Ok(info) = info else { return };
    let request = random::request(rng, [info.width, info.height], info.channels.len());
    if rng.u8(..4) == 0 {
        check_transcoding(file, rng);
    } else if let Ok(item) = Item::open(file, request).or_else(|_| Item::open(file, Request::default())) {
        check_decoding(file, item, rng);
    }
});
