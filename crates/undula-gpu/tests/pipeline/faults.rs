//! A device that is full, a call that is stopped, and a process that runs for long.

use crate::images::{Content, Image, Owned, assert_same, gather};
use crate::support::{Case, check_batch, download, items, open};
use fastrand::Rng;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed};
use undula_format::encode::{Description, Settings};
use undula_format::plan::Coder;
use undula_format::{Depth, Error, ErrorKind, Input, ReadAt, Request, Result, stop};
use undula_gpu::{EncodeJob, Gpu, Item, Pixels};
use undula_metrics::{Colour, Metric, Pair, Scorer, Shape, View};

const BYTE: Depth = Depth { bits: 8, signed: false };

/// A batch of each kind of work, all of one grey picture.
struct Work {
    image: Image,
    cases: Vec<Case>,
}

impl Work {
    fn new(coder: Coder, side: u32, count: usize) -> Self {
        let (description, settings) =
            (Description::new(side, side, 1, BYTE), Settings { coder, levels: Some(2), ..Settings::default() });
        let image = Image::new(&mut Rng::with_seed(5), &description, &settings, Content::Sparse).unwrap();
        let (pixels, file) = (undula_cpu::Pixels::Raster(&image.raster, image.bytes()), std::sync::Mutex::default());
        let job =
            undula_cpu::EncodeJob { plan: image.blueprint.plan(), pixels, measure: false, allows_fixed_point: false };
        undula_cpu::encode(undula_cpu::SimdLevel::best(), 1, &[job], &|_, coded| {
            image.blueprint.write(&coded.unwrap(), &mut file.lock().unwrap()).unwrap()
        });
        Self { cases: vec![Case::new("drawn", file.into_inner().unwrap(), Request::default()).unwrap(); count], image }
    }

    fn decode(&self, gpu: &Gpu) -> Vec<Result<Vec<u8>>> {
        let mut outputs: Vec<_> = self.cases.iter().map(|case| vec![0; case.layout.bytes()]).collect();
        let slices = &mut Vec::from_iter(outputs.iter_mut().map(Vec::as_mut_slice));
        let results = gpu.decode_to_host(&items(&self.cases), slices, 3);
        results.into_iter().zip(outputs).map(|(result, output)| result.map(|_| output)).collect()
    }

    fn jobs(&self) -> Vec<EncodeJob<'_>> {
        let (plan, raster, pixels) =
            (self.image.blueprint.plan(), &self.image.raster, Pixels::Host(self.image.bytes()));
        let job = |index| EncodeJob { plan, raster, pixels, measure: crate::images::measures(index) };
        (0..self.cases.len()).map(job).collect()
    }

    fn encode(&self, gpu: &Gpu) -> Vec<Result<Vec<Owned>>> {
        gather(self.cases.len(), |finish| gpu.encode(&self.jobs(), 3, finish))
    }

    fn measure(&self, gpu: &Gpu) -> Vec<Result<String>> {
        let shape =
            &Shape { sizes: vec![self.cases[0].layout.size().unwrap().into()], depth: BYTE, colour: Colour::Grey };
        let inverted: Vec<_> = self.image.bytes().iter().map(|byte| !byte).collect();
        let [reference, distorted] = [self.image.bytes(), &inverted]
            .map(|bytes| View { raster: &self.image.raster, pixels: Pixels::Host(bytes) });
        let pairs = vec![Pair { shape, reference, distorted, previous: None }; self.cases.len()];
        let results = gpu.measure(Scorer::new(&[Metric::Ssim], None).unwrap().wanted(), &pairs, 3);
        results.into_iter().map(|sums| sums.map(|sums| format!("{:?}", sums.ssim))).collect()
    }
}

fn is_full(error: &Error) -> bool {
    error.kind() == ErrorKind::TooLarge && error.to_string().contains("the GPU's memory is full")
}

/// Each result is right or a clear error. With half of the memory that the batch took, all are right.
fn check_with_less_memory<T: PartialEq>(gpu: &Gpu, name: &str, run: impl Fn() -> Vec<Result<T>>) {
    gpu.release_memory();
    let (expected, usual) = (run(), gpu.memory_in_use());
    assert!(expected.iter().all(Result::is_ok), "{name}");
    for cap in [0, usual / 10, usual / 2] {
        gpu.set_memory_cap(cap);
        for (found, expected) in run().iter().zip(&expected) {
            let is_excused = cap < usual / 2 && found.as_ref().is_err_and(is_full);
            assert!(is_excused || cap > 0 && found == expected, "{name}, {cap} of {usual}: {:?}", found.as_ref().err());
        }
        assert!(gpu.memory_in_use() <= cap && !gpu.is_lost(), "{name}");
    }
    gpu.set_memory_cap(usize::MAX);
}

#[test]
#[ignore = "needs a GPU or a software Vulkan"]
fn work_goes_on_in_less_memory_or_fails_clearly() {
    let gpu = &open();
    for (coder, side, count) in [(Coder::Ht, 256, 12), (Coder::Ht, 1000, 1), (Coder::Classic, 128, 24)] {
        let work = Work::new(coder, side, count);

        check_with_less_memory(gpu, &format!("decoding {coder:?} of {side}"), || work.decode(gpu));
        check_with_less_memory(gpu, &format!("encoding {coder:?} of {side}"), || work.encode(gpu));
    }
    let work = Work::new(Coder::Ht, 128, 16);
    check_with_less_memory(gpu, "measuring", || work.measure(gpu));
    assert!(gpu.memory_in_use() == 0);
}

/// With UNDULA_FILL it takes all of the device's memory, so it must run alone. Else a cap stands for that.
#[test]
#[ignore = "needs a GPU or a software Vulkan"]
fn a_device_that_others_have_filled_recovers() {
    let (gpu, is_real) = (&open(), std::env::var_os("UNDULA_FILL").is_some());
    let (side, count, spare, cap) =
        if is_real { (2000, 60, 400 << 20, usize::MAX) } else { (99, 3, 8 << 20, 40 << 20) };
    let works = [Coder::Ht, Coder::Classic].map(|coder| Work::new(coder, side, count));
    let run = |work: &Work| (work.decode(gpu), work.encode(gpu), work.measure(gpu));
    let expected = works.each_ref().map(run);
    works[0].cases[0].check(expected[0].0[0].clone());
    gpu.set_memory_cap(cap);
    let (mut ballast, sizes) = (Vec::new(), [spare, spare / 16, 1 << 19]);
    let spare = gpu.allocate(spare).unwrap();
    for bytes in sizes {
        let full = loop {
            match gpu.allocate(bytes) {
                Ok(buffer) => ballast.push(buffer),
                Err(error) => break error,
            }
        };
        assert!(is_full(&full), "{full}");
    }
    let (decoded, encoded, measured) = run(&works[0]);
    let errors = decoded.into_iter().filter_map(Result::err).chain(encoded.into_iter().filter_map(Result::err));
    errors.chain(measured.into_iter().filter_map(Result::err)).for_each(|error| assert!(is_full(&error), "{error}"));
    drop(spare);
    assert!(works.each_ref().map(run) == expected);
}

/// Sets a flag when it is read.
struct Alarm<'a>(&'a [u8], &'static AtomicBool);

impl ReadAt for Alarm<'_> {
    fn size(&self) -> u64 {
        self.0.len() as u64
    }

    fn read_at(&self, offset: u64, buffer: &mut [u8]) -> std::io::Result<()> {
        self.1.store(true, Relaxed);
        buffer.copy_from_slice(&self.0[offset as usize..][..buffer.len()]);
        Ok(())
    }
}

#[test]
#[ignore = "needs a GPU or a software Vulkan"]
fn a_stopped_call_starts_no_more_chunks_and_leaves_the_device_usable() {
    static STOP: AtomicBool = AtomicBool::new(false);
    let is_stopped = |error: &Error| error.kind() == ErrorKind::Interrupted;
    let gpu = &open();
    stop::obey(Some(&STOP));
    // Each item takes a chunk.
    gpu.set_memory_limit(16 * 64 * 64);
    let work = Work::new(Coder::Ht, 64, 12);
    let (alarm, mut batch) = (Alarm(&work.cases[3].bytes, &STOP), items(&work.cases));
    batch[3] = Item { input: Input::Seekable(&alarm), ..batch[3] };
    let mut results = gpu.decode(&batch, 1);
    assert!(results.drain(4..).all(|result| result.is_err_and(|error| is_stopped(&error))));
    assert!(work.measure(gpu).iter().all(|result| result.as_ref().is_err_and(is_stopped)));
    STOP.store(false, Relaxed);
    results.into_iter().take(3).for_each(|result| work.cases[0].check(result.map(|decoded| download(&decoded.pixels))));

    let (expected, stopped) = (work.encode(gpu), AtomicUsize::new(0));
    gpu.encode(&work.jobs(), 1, &|_, coded| {
        STOP.store(true, Relaxed);
        stopped.fetch_add(coded.is_err_and(|error| is_stopped(&error)).into(), Relaxed);
    });
    assert!(STOP.swap(false, Relaxed) && (9..12).contains(&stopped.into_inner()));
    assert_same(&work.encode(gpu), &expected, |_| "after a stop");
    check_batch(gpu, &work.cases, 1);
}

#[cfg(target_os = "linux")]
#[test]
#[ignore = "needs a GPU or a software Vulkan"]
fn memory_stays_flat_over_many_calls() {
    use crate::shared::{damaged_block, fixture};
    // Other tests would add to the memory of this process.
    let Ok(calls) = std::env::var("UNDULA_CALLS").map(|calls| calls.parse::<usize>().unwrap()) else {
        let mut alone = std::process::Command::new(std::env::current_exe().unwrap());
        let said = alone.args(["--ignored", "memory_stays_flat"]).env("UNDULA_CALLS", "300").output().unwrap().stdout;
        return assert!(said.windows(12).any(|words| words == b"ok. 1 passed"), "{}", String::from_utf8_lossy(&said));
    };
    let resident_kib = || {
        let status = std::fs::read_to_string("/proc/self/status").unwrap();
        status.split_whitespace().skip_while(|word| *word != "VmRSS:").nth(1).unwrap().parse::<usize>().unwrap()
    };
    let (gpu, works) = (&open(), [Coder::Ht, Coder::Classic].map(|coder| Work::new(coder, 16, 2)));
    let files = [damaged_block(), fixture("rgb.jhc")[..900].to_vec(), fixture("no_levels.jhc")];
    let mixed = files.map(|file| Case::new("mixed", file, Request::default()).unwrap());
    let call = |index: usize| match (index % 10, &works[index % 2]) {
        (0 | 1, work) => assert!(work.decode(gpu).iter().all(Result::is_ok)),
        (2 | 3, work) => assert!(work.encode(gpu).iter().all(Result::is_ok)),
        (4, work) => assert!(work.measure(gpu).iter().all(Result::is_ok)),
        (5, _) => assert!(gpu.allocate(isize::MAX as usize).is_err()),
        (6, work) if index % 100 == 6 => {
            gpu.set_memory_cap(200 << 10);
            assert!(work.encode(gpu).iter().all(Result::is_err));
            gpu.set_memory_cap(usize::MAX);
        }
        _ => assert!(gpu.decode(&items(&mixed), 2).iter().map(Result::is_ok).eq([false, false, true])),
    };
    let after = |calls: usize| {
        (0..calls).for_each(call);
        [resident_kib(), gpu.memory_in_use() >> 10]
    };
    let (warm, last) = (after(100), after(calls));
    println!("KiB of the process and of the device: {warm:?} when warm, and {last:?} after {calls} more calls");
    assert!(last[0] <= warm[0] + 4096 && last[1] <= warm[1]);
    gpu.release_memory();
    assert_eq!(gpu.memory_in_use(), 0);
}
