//! Threads change no sample and no byte.

use std::mem::MaybeUninit;
use undula::{
    Coder, Decoder, Depth, Description, Encoder, Frame, Loss, Pixels, Raster, Region, Request, SampleType, Settings,
};

const SIZE: [u32; 2] = [1301, 1100];

/// Ramps, with some noise.
fn pixels() -> Vec<u8> {
    let (mut random, row) = (fastrand::Rng::with_seed(3), 3 * SIZE[0]);
    (0..row * SIZE[1]).map(|at| ((at % row / 19 + at / row / 7) as u8).wrapping_add(random.u8(..4))).collect()
}

fn with_frame(work: impl FnOnce(Frame)) {
    let description = Description::new(SIZE[0], SIZE[1], 3, Depth { bits: 8, signed: false });
    let raster = Raster::interleaved(SampleType::U8, SIZE[0], 3);
    work(Frame { description: &description, raster: &raster, pixels: Pixels::Host(&pixels()) });
}

#[test]
fn cells_and_runs_give_what_one_thread_does() {
    let region = Some(Region { x: 67, y: 131, width: 1111, height: 900 });
    let requests = [Request::default(), Request { region, planar: true, ..Request::default() }];
    let usual = Settings::default;
    let all = [
        usual(),
        Settings { loss: Loss::Quality(80.0), block: Some([16, 32]), ..usual() },
        Settings { loss: Loss::Quality(40.0), coder: Coder::Classic, ..usual() },
        Settings { levels: Some(0), colour_transform: false, ..usual() },
        Settings { tile: Some([1200, 1000]), precincts: vec![[64, 64]], ..usual() },
    ];
    with_frame(|frame| {
        for settings in all {
            let file = Encoder::default().threads(1).encode(frame, &settings).unwrap();
            let decode = |threads: usize, requests: &[Request]| -> Vec<_> {
                let batch = requests.iter().map(|request| (&file, request.clone()));
                Decoder::default()
                    .threads(threads)
                    .decode_batch(batch)
                    .into_iter()
                    .map(|image| image.unwrap().samples)
                    .collect()
            };
            let expected = decode(1, &requests);
            for threads in [2, 7] {
                assert!(Encoder::default().threads(threads).encode(frame, &settings).unwrap() == file, "{settings:?}");
                assert!(decode(threads, &requests[..1]) == expected[..1], "{threads}: {settings:?}");
                assert!(decode(threads, &requests[1..]) == expected[1..], "{threads}: {settings:?}");
            }
            assert!(decode(5, &requests) == expected, "{settings:?}");
        }
    });
}

#[test]
fn a_lent_file_is_the_same() {
    with_frame(|frame| {
        for loss in [Loss::None, Loss::Rate(1.0)] {
            let (encoder, settings) = (Encoder::default().threads(3), Settings { loss, ..Settings::default() });
            let lent = encoder.encode_with(frame, &settings, |file| {
                let mut bytes = vec![MaybeUninit::new(0); file.size()];
                file.copy_to(&mut bytes);
                // SAFETY: all were initialised from the start.
                unsafe { bytes.assume_init_ref() }.to_vec()
            });
            assert!(lent.unwrap() == encoder.encode(frame, &settings).unwrap());
        }
    });
}
