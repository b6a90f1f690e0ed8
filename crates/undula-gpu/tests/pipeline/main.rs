//! The batch pipeline against the CPU's results.

mod classic;
mod classic_encode;
mod counts;
mod encode;
mod faults;
mod images;
mod jpeg;
#[path = "../../../../tests/support/jpeg.rs"]
mod jpegs;
#[path = "../../../../tests/support/mod.rs"]
mod shared;
mod steps;
mod support;

use counts::count;
use fastrand::Rng;
use support::{Case, GPU, check_batch, data, download, fixtures, items, open};
use undula_format::{ErrorKind, PixelFormat, Region, Request, Wavelet};
use undula_gpu::{Api, Gpu};

#[test]
fn a_missing_device_is_an_error() {
    assert_eq!(Gpu::cuda(1000).err().map(|error| error.kind()), Some(ErrorKind::Device));
}

#[test]
#[ignore = "needs a GPU or a software Vulkan"]
fn one_batch_mixes_all_kinds_of_image() {
    check_batch(&GPU, &fixtures(), 3);
}

#[test]
#[ignore = "needs a GPU or a software Vulkan, and the test data"]
fn conformance_and_wild_files_agree_with_the_cpu() {
    check_batch(&GPU, &data("conformance"), 3);
    check_batch(&GPU, &data("wild"), 1);
}

/// Converting the format would magnify the difference that the 9/7 wavelet is allowed.
fn random_requests(cases: &[Case], rounds: usize) -> Vec<Case> {
    let mut random = Rng::with_seed(1);
    let vary = |case: &Case| {
        let area = case.header.picture.area;
        let (x, y) = (random.u32(..area.width()), random.u32(..area.height()));
        let region =
            Region { x, y, width: random.u32(1..=area.width() - x), height: random.u32(1..=area.height() - y) };
        let exact = case.plan().ok()?.tile_components.iter().all(|one| one.wavelet == Wavelet::Reversible);
        let formats = [PixelFormat::Grey8, PixelFormat::Grey16, PixelFormat::Rgb8, PixelFormat::Rgba16];
        let request = Request {
            reduce: random.u32(..5).saturating_sub(2),
            region: random.bool().then_some(region),
            components: (random.u8(..5) == 0).then(|| vec![random.usize(..case.layout.channels.len())]),
            raw: random.u8(..4) == 0,
            planar: random.bool(),
            format: random.choice(formats).filter(|_| exact && random.u8(..3) == 0),
            ..Request::default()
        };
        Case::new(&case.name, case.bytes.clone(), request).ok()
    };
    cases.iter().cycle().take(rounds * cases.len()).filter_map(vary).collect()
}

#[test]
#[ignore = "needs a GPU or a software Vulkan"]
fn stacked_outputs_are_written_exactly() {
    const UNTOUCHED: usize = 4;
    let cases = random_requests(&fixtures(), 8);
    let mut end = 0usize;
    let place = |case: &Case| {
        let start = (end + UNTOUCHED).next_multiple_of(case.layout.sample.size());
        end = start + case.layout.bytes();
        start..end
    };
    let ranges: Vec<_> = cases.iter().map(place).collect();
    let all = GPU.allocate(end + UNTOUCHED).unwrap();
    let outputs: Vec<_> = ranges.iter().map(|range| all.slice(range.clone())).collect();
    let mut before = download(&all);
    let results = GPU.decode_into(&items(&cases), &outputs, 3);
    let after = download(&all);
    for ((case, range), result) in cases.iter().zip(ranges).zip(results) {
        case.check(result.map(|_| after[range.clone()].to_vec()));
        before[range.clone()].copy_from_slice(&after[range]);
    }
    assert!(before == after, "bytes between the outputs changed");
}

#[test]
#[ignore = "needs a GPU or a software Vulkan"]
fn images_larger_than_the_memory_limit_go_in_strips() {
    let (gpu, cases) = (open(), random_requests(&fixtures(), 2));
    gpu.set_memory_limit(1 << 16);
    assert!(cases.iter().filter(|case| case.layout.bytes() > 1 << 14).count() >= 3);
    check_batch(&gpu, &cases, 3);
    let mut outputs: Vec<_> = cases.iter().map(|case| vec![0; case.layout.bytes()]).collect();
    let results =
        gpu.decode_to_host(&items(&cases), &mut outputs.iter_mut().map(|one| &mut one[..]).collect::<Vec<_>>(), 3);
    for ((case, output), result) in cases.iter().zip(outputs).zip(results) {
        case.check(result.map(|_| output));
    }
}

#[test]
#[ignore = "needs a GPU or a software Vulkan, and the test data"]
fn an_image_of_many_tiles_is_shared_among_threads() {
    let mut cases = data("conformance");
    cases.retain(|case| case.header.codestream.siz.tiles().area() >= 64);
    assert!(!cases.is_empty());
    cases.chunks(1).for_each(|case| check_batch(&GPU, case, 4));
}

#[test]
#[ignore = "needs a GPU or a software Vulkan"]
fn more_threads_than_slots_all_finish() {
    let (gpu, case) = (open(), fixtures().into_iter().find(|case| case.name == "no_levels.jhc").unwrap());
    // Two slots, and a chunk for each item.
    gpu.set_memory_limit(16 * case.layout.samples());
    let pool = rayon::ThreadPoolBuilder::new().num_threads(8).build().unwrap();
    (0..30).for_each(|_| pool.install(|| check_batch(&gpu, &vec![case.clone(); 7], 8)));
}

#[test]
#[ignore = "needs a GPU or a software Vulkan"]
fn a_wrong_output_fails_its_item_alone() {
    let case = fixtures().into_iter().find(|case| case.layout.sample.size() == 2).unwrap();
    let (bytes, all) = (case.layout.bytes(), GPU.allocate(case.layout.bytes() + 2).unwrap());
    let outputs = [all.slice(0..bytes - 2), all.slice(1..bytes + 1), all.slice(2..bytes + 2)];
    let results = GPU.decode_into(&[case.item(); 3], &outputs, 1);
    let kinds: Vec<_> = results.iter().map(|result| result.as_ref().err().map(|error| error.kind())).collect();
    assert_eq!(kinds, [Some(ErrorKind::Request), Some(ErrorKind::Request), None]);
    case.check(Ok(download(&outputs[2])));
}

#[test]
#[ignore = "needs a GPU or a software Vulkan"]
fn only_memory_of_a_cuda_device_can_be_wrapped() {
    let case = fixtures().into_iter().find(|case| case.name == "rgb.jhc").unwrap();
    let (bytes, host) = (case.layout.bytes(), vec![0u8; 16]);
    // SAFETY: the memory outlives the buffer.
    assert_eq!(unsafe { GPU.wrap_cuda(host.as_ptr() as u64, 16) }.unwrap_err().kind(), ErrorKind::Request);
    let own = GPU.allocate(bytes + 3).unwrap().slice(3..bytes + 3);
    assert_eq!(own.cuda_pointer().is_some(), GPU.adapter().api == Api::Cuda);
    if let Some(pointer) = own.cuda_pointer() {
        // SAFETY: as above.
        let wrapped = unsafe { GPU.wrap_cuda(pointer, bytes) }.unwrap();
        case.check(GPU.decode_into(&[case.item()], &[wrapped], 1).remove(0).map(|_| download(&own)));
    }
}

/// Changes bytes of one block in each copy.
fn check_damaged(cases: &[Case], copies: usize) {
    let mut random = Rng::with_seed(2);
    let damage = |case: &Case| {
        let (plan, mut damaged) = (case.plan().ok()?, case.clone());
        let blocks: Vec<_> =
            plan.blocks.iter().filter(|block| block.length > 0 && block.start < plan.data.len()).collect();
        let block = random.choice(blocks)?;
        for _ in 0..random.u32(1..4) {
            let reach = if random.bool() { block.length } else { block.length.min(12) };
            let byte = [0xFF, 0x7F, random.u8(..), random.u8(..)][random.usize(..4)];
            damaged.bytes[block.start + (block.length - 1 - random.u32(..reach)) as usize] = byte;
        }
        Some(damaged)
    };
    let cases: Vec<_> = cases.iter().cycle().take(copies).filter_map(damage).collect();
    let mut failures = 0;
    for (case, result) in cases.iter().zip(GPU.decode(&items(&cases), 3)) {
        failures += usize::from(result.is_err());
        assert_eq!(
            result.as_ref().err().map(|error| error.offset()),
            case.on_cpu().err().map(|error| error.offset()),
            "{}",
            case.name
        );
        case.check(result.map(|decoded| download(&decoded.pixels)));
    }
    assert!((copies / 10..copies * 9 / 10).contains(&failures), "{failures} of {copies} failed");
}

#[test]
#[ignore = "needs a GPU or a software Vulkan"]
fn damaged_blocks_end_as_on_the_cpu() {
    check_damaged(&fixtures(), 600);
}

#[test]
#[ignore = "needs a GPU or a software Vulkan, and the test data"]
fn damaged_refinement_passes_end_as_on_the_cpu() {
    let mut cases = data("conformance");
    cases.retain(|case| {
        case.layout.samples() < 300_000 && case.plan().unwrap().blocks.iter().any(|block| block.passes > 1)
    });
    check_damaged(&cases, 100);
}

#[test]
#[ignore = "needs a GPU or a software Vulkan"]
fn more_images_take_no_more_launches_and_a_part_takes_fewer_bytes() {
    let case = fixtures().into_iter().find(|case| case.name == "rgb.jhc").unwrap();
    let launches = count("launches", &vec![case.clone(); 1]);
    assert!(launches > 0);
    assert_eq!(count("launches", &vec![case.clone(); 30]), launches);

    let reduced = Case::new(&case.name, case.bytes.clone(), Request { reduce: 2, ..Request::default() }).unwrap();
    let (whole, part) = (count("uploaded_bytes", &vec![case; 30]), count("uploaded_bytes", &vec![reduced; 30]));
    assert!(part < whole / 2, "{part} of {whole}");
}
