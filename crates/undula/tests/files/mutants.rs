//! Damaged files among good ones, on each GPU. UNDULA_MUTANTS gives their number, and UNDULA_SEED picks others.

use crate::jpeg::files::{JPEGS, jpeg};
use crate::support::*;
use fastrand::Rng;
use std::ops::Range;
use undula::format::{Input, Plan};
use undula::{Coder, Decoder, Encoder, Image, Item, Layers, Region, Request, Result, Settings};

const MUTANTS: usize = 200;
/// Mutants of one batch.
const BATCH: usize = 400;
/// A larger image only takes long.
const MOST_SAMPLES: usize = 1 << 20;

/// A good file, and the kinds of place in it.
struct Seed {
    bytes: Vec<u8>,
    /// Of its markers, of its packets' headers, and of its blocks. A kind that it lacks is left out.
    places: Vec<Vec<Range<usize>>>,
}

fn with_plan<T>(file: &[u8], look: impl FnOnce(&Plan) -> T) -> Result<T> {
    let item = Item::open(file, raw())?;
    Plan::new(Input::Memory(file), item.header(), item.request(), item.layout()).map(|plan| look(&plan))
}

impl Seed {
    fn of_codestream(bytes: Vec<u8>) -> Self {
        let in_place = |plan: &Plan| -> Vec<_> {
            let blocks = plan.blocks.iter().filter(|block| block.length > 0 && block.start < bytes.len());
            blocks.map(|block| block.start..block.start + block.length as usize).collect()
        };
        let mut blocks = with_plan(&bytes, in_place).unwrap();
        blocks.sort_by_key(|block| block.start);
        // Blocks that are spread over layers lie among the headers.
        let data = find_segment(&bytes, SOT).end + 2..bytes.len() - 2;
        let (starts, ends) = (blocks.iter().map(|block| block.end), blocks.iter().map(|block| block.start));
        let between = [data.start].into_iter().chain(starts).zip(ends.chain([data.end])).map(|(start, end)| start..end);
        let headers = between.filter(|range| !range.is_empty()).collect();
        let places = [std::iter::once(2..data.start).collect(), headers, blocks.clone(), blocks];
        Self { places: places.into_iter().filter(|kind: &Vec<_>| !kind.is_empty()).collect(), bytes }
    }

    fn of_jpeg(bytes: Vec<u8>) -> Self {
        let scans = bytes.windows(2).position(|marker| marker == [0xFF, 0xDA]).unwrap();
        Self { places: [2..scans + 14, scans..bytes.len()].map(|range| vec![range]).into(), bytes }
    }

    fn mutant(&self, random: &mut Rng) -> Vec<u8> {
        let (mut bytes, kind) = (self.bytes.clone(), random.choice(&self.places).unwrap());
        for _ in 0..1 << random.u32(..6).saturating_sub(3) {
            let place = random.choice(kind).unwrap();
            // The last bytes of an HT block say where its streams meet.
            let reach = if random.u8(..4) == 0 { place.len().min(8) } else { place.len() };
            let at = place.end - 1 - random.usize(..reach);
            let run = at..place.end.min(at + (1 << random.u32(..12)));
            match random.u8(..8) {
                0 | 1 => bytes[at] ^= 1 << random.u8(..8),
                2 => bytes[at] = bytes[at].wrapping_add([1, 255][random.usize(..2)]),
                3 => bytes[at] = random.choice([0, 0x7F, 0x80, 0x8F, 0x90, 0xFF]).unwrap(),
                4 => bytes[run].fill(random.choice([0, 0x7F, 0xFE, 0xFF]).unwrap()),
                5 => random.fill(&mut bytes[run]),
                _ => bytes[at] = random.u8(..),
            }
        }
        bytes.truncate(if random.u8(..40) == 0 { random.usize(..bytes.len()) } else { usize::MAX });
        bytes
    }
}

/// The fixtures, and what recoding makes of them: HT with refinement passes, and classic layers.
fn codestreams() -> Vec<Seed> {
    let mut files: Vec<_> = fixtures().iter().map(|row| fixture(row.name())).collect();
    files.retain(|file| Item::open(file, raw()).unwrap().layout().samples() < 100_000);
    let layered = Settings { layers: Layers::Count(4), ..recoding(Coder::Classic) };
    let recoded = [recoding(Coder::Ht), layered].map(|settings| undula::transcode_batch(&files, &settings));
    files.extend(recoded.into_iter().flatten().flatten().map(|file| file.bytes));

    let kinds =
        |plan: &Plan| Vec::from_iter(plan.blocks.iter().map(|block| (block.coder, block.style.0, block.passes)));
    let kinds: Vec<_> = files.iter().flat_map(|file| with_plan(file, kinds).unwrap()).collect();
    assert!((1..=3).all(|passes| kinds.iter().any(|kind| (kind.0, kind.2) == (Coder::Ht, passes))));
    assert!((0..6).all(|bit| kinds.iter().any(|kind| kind.0 == Coder::Classic && kind.1 >> bit & 1 != 0)));
    files.into_iter().map(Seed::of_codestream).collect()
}

fn recoding(coder: Coder) -> Settings {
    Settings { coder, container: undula::Container::Codestream, ..Settings::default() }
}

fn setting(name: &str, default: usize) -> usize {
    std::env::var(name).map_or(default, |number| number.parse().unwrap())
}

/// A file of a batch, which is good if it is its seed's.
struct Member {
    bytes: Vec<u8>,
    is_good: bool,
    request: Request,
}

/// Gives `check` batches in which every fifth file is good. It returns how many have failed.
fn in_batches(seeds: &[Seed], count: usize, check: impl Fn(&[Member], &mut Rng) -> usize) {
    let (random, mut failed) = (&mut Rng::with_seed(setting("UNDULA_SEED", 9) as u64), 0);
    for first in (0..count).step_by(BATCH) {
        let (mut batch, mut wanted) = (Vec::new(), BATCH.min(count - first));
        while wanted > 0 {
            let (seed, is_good) = (random.choice(seeds).unwrap(), batch.len() % 5 == 0);
            let bytes = if is_good { seed.bytes.clone() } else { seed.mutant(random) };
            let region = Some(Region { x: 1, y: 0, width: 3, height: 1 });
            let requests = [Request { reduce: 1, ..raw() }, Request { region, ..raw() }, Request::default()];
            let request = requests.get(random.usize(..12)).cloned().filter(|_| !is_good).unwrap_or(raw());
            let samples = match bytes.starts_with(&[0xFF, 0xD8]) {
                true => undula::jpeg::Jpeg::read(&bytes, &Default::default())
                    .map_or(0, |jpeg| 4 * jpeg.frame.width as usize * jpeg.frame.height as usize),
                false => Item::open(&bytes, raw()).map_or(0, |item| item.layout().samples()),
            };
            if samples <= MOST_SAMPLES && (is_good || bytes != seed.bytes) {
                wanted -= usize::from(!is_good);
                batch.push(Member { bytes, is_good, request });
            }
        }
        failed += check(&batch, random);
    }
    println!("{failed} of {count} mutants failed");
    assert!((count / 10..count * 9 / 10).contains(&failed));
}

/// A GPU recodes HT blocks by what their band allows, and the CPU by what they hold.
fn is_deep(file: &[u8]) -> bool {
    with_plan(file, |plan| plan.bands.iter().any(|band| band.planes > 30)).unwrap()
}

/// Every GPU must fail where the CPU does, and else give what it gives.
fn compare<T>(
    batch: &[Member],
    run: impl Fn(Decoder) -> Vec<Result<T>>,
    agree: impl Fn(&Member, &T, &T) -> bool,
) -> usize {
    let expected = run(Decoder::default());
    for Target { name, decoder } in gpus() {
        for ((member, found), expected) in batch.iter().zip(run(*decoder)).zip(&expected) {
            let is_right = match (&found, expected) {
                (Ok(found), Ok(expected)) => agree(member, found, expected),
                // Of several faults, each may name another.
                (Err(found), Err(_)) => !member.is_good && found.kind() != undula::ErrorKind::Device,
                (Err(found), Ok(_)) if found.cause().ends_with("more than 30 bit-planes") => is_deep(&member.bytes),
                // The CPU leaves out the rows of a block that lie below a region.
                (Err(found), Ok(_)) => member.request.region.is_some() && found.offset().is_some(),
                (Ok(_), Err(_)) => false,
            };
            if !is_right {
                let path = std::env::temp_dir().join("undula-mutant");
                std::fs::write(&path, &member.bytes).unwrap();
                let errors = [found.as_ref().err(), expected.as_ref().err()];
                panic!("{name} and the CPU differ on {}, with {:?}: {errors:?}", path.display(), member.request);
            }
        }
    }
    expected.iter().filter(|result| result.is_err()).count()
}

#[test]
fn mutated_streams_decode_as_on_the_cpu() {
    let agree = |member: &Member, found: &Image, expected: &Image| {
        // Wild coefficients magnify the rounding of the 9/7 wavelet without bound.
        let is_lossy = |plan: &Plan| plan.bands.iter().any(|band| band.wavelet != undula::format::Wavelet::Reversible);
        found.samples == expected.samples
            || member.is_good && crate::devices::check_agreement(found, &planes(expected)).is_ok()
            || !member.is_good && with_plan(&member.bytes, is_lossy).unwrap_or(true)
    };
    in_batches(&codestreams(), setting("UNDULA_MUTANTS", MUTANTS), |batch, _| {
        let items = || batch.iter().map(|member| (&member.bytes, member.request.clone()));
        compare(batch, |decoder| decoder.decode_batch(items()), agree)
    });
}

#[test]
fn mutated_streams_and_jpegs_transcode_as_on_the_cpu() {
    let jpegs = JPEGS.map(|name| Seed::of_jpeg(jpeg(name)));
    for seeds in [&codestreams()[..], &jpegs] {
        in_batches(seeds, setting("UNDULA_MUTANTS", MUTANTS) / 8, |batch, random| {
            let coder = if random.bool() { Coder::Ht } else { Coder::Classic };
            let settings = Settings { coder, container: undula::Container::File, ..Settings::default() };
            let run = |decoder| Encoder::from(decoder).transcode_batch(batch.iter().map(|one| &one.bytes), &settings);
            compare(batch, run, |_, found, expected| found.bytes == expected.bytes)
        });
    }
}

#[test]
fn a_magnitude_that_only_ht_can_hold_is_not_recoded() {
    let mut file = fixture("tall.jhc");
    (file[7310], file[8391]) = (251, 175);
    for Target { name, decoder } in executors() {
        let error = Encoder::from(*decoder).transcode(&file, &recoding(Coder::Classic)).unwrap_err();
        assert!(error.to_string().contains("more bit-planes than its band"), "{name}: {error}");
    }
}

/// A file in memory takes the parser's short cuts, and a seekable one does not.
#[test]
fn mutated_streams_parse_alike_from_memory_and_from_a_reader() {
    let (seeds, random) = (codestreams(), &mut Rng::with_seed(4));
    for _ in 0..10 * setting("UNDULA_MUTANTS", MUTANTS) {
        let file = random.choice(&seeds).unwrap().mutant(random);
        let Ok(item) = Item::open(&file, Request { partial: random.bool(), ..raw() }) else { continue };
        let blocks = |input| {
            let plan = Plan::new(input, item.header(), item.request(), item.layout())?;
            let blocks =
                plan.blocks.iter().map(|block| (block.coder, block.plane, block.passes, plan.bytes(block).to_vec()));
            Ok::<_, undula::Error>((blocks.collect::<Vec<_>>(), plan.warnings))
        };
        let reader = undula::Seekable::new(std::io::Cursor::new(&file)).unwrap();
        assert!(
            item.layout().samples() > MOST_SAMPLES || blocks(Input::Memory(&file)) == blocks(Input::Seekable(&reader))
        );
    }
}
