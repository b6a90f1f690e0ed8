//! The operations that measure quality. The crates of the CPU and the GPU test the scores themselves.

use crate::support::clips::Clip;
use crate::support::{executors, fixture, planes};
use undula::Pixels;
use undula::compare::{Comparison, ErrorMap, Picture, Y4m};
use undula::{Comparer, Decoder, ErrorKind, Image, Metric, Request, Result};

/// A picture, and the same with errors.
fn pictures(decoder: Decoder) -> [Image; 2] {
    let file = fixture("large.j2k");
    let mut pictures = [(); 2].map(|()| decoder.decode(&file, &Request::default()).unwrap());
    pictures[1].samples.bytes_mut().iter_mut().step_by(14).for_each(|byte| *byte ^= 5);
    pictures
}

fn compare_clips(decoder: Decoder, files: [&[u8]; 2]) -> Result<Comparison> {
    let comparer = Comparer::new(decoder, &[Metric::Psnr, Metric::Motion], None)?;
    comparer.compare_clips([Y4m::new(files[0])?, Y4m::new(files[1])?], |_, _| Ok(()))
}

#[test]
fn psnr_and_the_map_cover_all_samples() {
    let [reference, distorted] = pictures(Decoder::default());
    let channels = planes(&reference).into_iter().zip(planes(&distorted));
    let errors: Vec<Vec<u32>> = channels.map(|(a, b)| a.iter().zip(b).map(|(a, b)| a.abs_diff(b)).collect()).collect();
    let mean = errors.concat().iter().map(|error| f64::from(error * error)).sum::<f64>() / errors.concat().len() as f64;
    let expected = 10.0 * (f64::from(reference.layout.channels[0].depth.most()).powi(2) / mean).log10();
    for target in executors() {
        let comparer = Comparer::new(target.decoder, &[Metric::Psnr], None).unwrap();
        let scores = comparer.compare(&reference, &distorted).unwrap().mean;
        assert!((scores.get("psnr").unwrap() - expected).abs() < 1e-9, "{}: {scores:?}", target.name);
        assert_eq!(scores.get("peak_error"), errors.concat().into_iter().max().map(f64::from));
    }
    let mut map = ErrorMap::default();
    map.add(&Picture::from(&reference), &Picture::from(&distorted)).unwrap();
    let largest = |at: usize| errors.iter().map(|channel| channel[at] as u16).max().unwrap();
    assert_eq!(map.errors, (0..errors[0].len()).map(largest).collect::<Vec<_>>());
}

#[test]
fn pairs_of_a_batch_fail_alone_and_say_why() {
    let [large, other] = pictures(Decoder::default());
    let tiny = undula::decode(&fixture("one_row.j2k"), &Request::default()).unwrap();
    let short = Picture { pixels: Pixels::Host(&large.samples.bytes()[1..]), ..Picture::from(&large) };
    let pairs = [(&large, &tiny), (&large, &other), (&tiny, &tiny)].map(|(a, b)| (a.into(), b.into()));
    let pairs = [&pairs[..], &[(short, Picture::from(&large))]].concat();
    for target in executors() {
        let results = Comparer::new(target.decoder, &[Metric::Ssim], None).unwrap().compare_batch(&pairs);
        let error = |at: usize| results[at].as_ref().unwrap_err().to_string();
        assert!([&pairs[0].0, &pairs[0].1].iter().all(|frame| error(0).contains(&frame.shape.to_string())));
        assert!(results[1].as_ref().unwrap().get("ssim").unwrap() < 1.0);
        assert!(error(2).starts_with("ssim needs at least 11x11"), "{}", error(2));
        assert!(error(3).contains("do not lie in its buffer"), "{}", error(3));
    }
}

#[test]
fn a_streamed_clip_has_the_scores_of_the_whole() {
    // More frames than are held at once.
    let clips = Clip::synthetic([15, 9], true, 10, 300, 5.0);
    let files = clips.each_ref().map(Clip::y4m);
    let header = Y4m::new(&files[0][..]).unwrap();
    let frames = clips[0].frames.iter().zip(&clips[1].frames);
    let pairs: Vec<_> = frames.map(|(a, b)| (header.frame(Pixels::Host(a)), header.frame(Pixels::Host(b)))).collect();
    for target in executors() {
        let whole =
            Comparer::new(target.decoder, &[Metric::Motion, Metric::Psnr], None).unwrap().compare_sequence(&pairs);
        let streamed = compare_clips(target.decoder, [&files[0], &files[1]]).unwrap();
        assert!(
            streamed.frames[1..].iter().all(|frame| frame.get("motion") > Some(0.0) && frame.get("psnr_cb").is_some())
        );
        assert_eq!(streamed, whole.unwrap(), "{}", target.name);
    }
}

#[test]
fn bad_clips_are_errors() {
    let clip = |size, frames| Clip::synthetic(size, true, 8, frames, 0.0)[0].y4m();
    let whole = clip([16, 8], 3);
    let error = |other: &[u8]| compare_clips(Decoder::default(), [&whole, other]).unwrap_err();
    assert!(error(&clip([16, 8], 5)).to_string().contains("has 3 frames, and the other 5"));
    assert!(error(&clip([18, 8], 3)).to_string().contains("and the other 18x8"));
    assert_eq!(error(&whole[..whole.len() - 1]).kind(), ErrorKind::Truncated);
    for header in ["", "YUV4MPEG2 W16\n", "YUV4MPEG2 W0 H8\n", "YUV4MPEG2 W16 H8 C420p99\n", "YUV4MPEG2 W16 H8\nfoo\n"]
    {
        assert_eq!(error(header.as_bytes()).kind(), ErrorKind::Damaged, "{header}");
    }
    for (side, kind) in [(100_000, ErrorKind::Truncated), (16_000_000, ErrorKind::TooLarge)] {
        let huge = format!("YUV4MPEG2 W{side} H{side}\nFRAME\nabc");
        assert_eq!(compare_clips(Decoder::default(), [huge.as_bytes(); 2]).unwrap_err().kind(), kind);
    }
}

#[cfg(feature = "gpu")]
#[test]
fn pictures_on_a_gpu_are_compared_there() {
    for target in crate::support::gpus() {
        let ([reference, distorted], file) = (pictures(target.decoder), fixture("large.j2k"));
        let resident = target.decoder.decode_on_gpu(&file, &Request::default()).unwrap();
        let comparer = |decoder| Comparer::new(decoder, &[Metric::Psnr, Metric::Moments], None).unwrap();
        let expected = comparer(target.decoder).compare(&reference, &distorted).unwrap();
        for decoder in [target.decoder, Decoder::new(undula::Device::Auto).unwrap()] {
            assert_eq!(comparer(decoder).compare(&resident, &distorted).unwrap(), expected);
        }
        assert_eq!(comparer(Decoder::default()).compare(&resident, &distorted).unwrap_err().kind(), ErrorKind::Request);
    }
}
