//! Cut and damaged files.

use super::*;
use files::*;
use undula_format::ErrorKind;

#[test]
fn a_cut_anywhere_is_an_error() {
    for name in &JPEGS[..7] {
        let file = jpeg(name);
        for length in 2..file.len() - 2 {
            let error = pixels(&file[..length]).expect_err(name);
            assert!(error.kind() == ErrorKind::Truncated && error.offset().is_some(), "{name} at {length}: {error}");
        }
    }
}

#[test]
fn a_cut_that_was_closed_with_eoi_is_an_error_or_a_warning() {
    for name in &JPEGS[..5] {
        let file = jpeg(name);
        let lengths = find(&file, SOS).end..file.len() - 3;
        let closed = lengths.clone().map(|length| [&file[..length], &[0xFF, 0xD9]].concat());
        let unseen = closed.filter(|file| pixels(file).is_ok() && read(file).unwrap().warnings.is_empty()).count();
        // Any bytes are a valid arithmetic code, so there a cut can only be inferred.
        assert!(unseen <= if name.ends_with("arithmetic") { lengths.len() / 50 } else { 0 }, "{name}: {unseen}");
    }
}

#[test]
fn damage_is_named() {
    let (plain, restarts) = (jpeg("colour"), jpeg("colour_restarts"));
    let restart = restarts.windows(2).rposition(|two| two == [0xFF, 0xD3]).unwrap();
    let huge = |mut file: Vec<u8>, marker| {
        let size = find(&file, marker).start + 5;
        file[size..size + 4].fill(0xFF);
        file
    };
    for (file, words) in [
        (
            insert(&plain, find(&plain, SOS).end, &[0xFF, 0, 0xFF, 0]),
            "a code that its tables do not allow, in MCU 1 of",
        ),
        (insert(&plain, plain.len() - 2, &[1, 2]), "left over"),
        (insert(&plain, plain.len() - 90, &[0xFF, 0xD0]), "more restart intervals"),
        ([&restarts[..restart], &restarts[restart + 2..]].concat(), "missing or out of order"),
        ([&restarts[..restart - 9], &restarts[restart..]].concat(), "ends a restart interval too early"),
        (take_out(&plain, &[DQT]).0, "quantisation table"),
        (huge(plain.clone(), SOF0), "cannot hold 65535 x 65535"),
        (huge(jpeg("colour_arithmetic"), 0xC9), "too large"),
    ] {
        let error = pixels(&file).expect_err(words);
        assert!(error.cause().contains(words), "{error}");
    }
}

#[test]
fn any_bytes_give_pixels_or_an_error() {
    let (mut random, mut errors) = (fastrand::Rng::with_seed(5), 0);
    for original in JPEGS.map(jpeg) {
        for _ in 0..1500 {
            let (mut file, end) =
                (original.clone(), random.choice([200, 700, usize::MAX]).unwrap().min(original.len()));
            for _ in 0..random.usize(1..4) {
                let at = random.usize(..end);
                file[at] = [0, 0xFF, random.u8(..), file[at] ^ 1 << random.u8(..8)][random.usize(..4)];
            }
            if read(&file).is_ok_and(|jpeg| jpeg.frame.width * jpeg.frame.height > 1 << 18) {
                continue;
            }
            errors += pixels(&file).is_err() as usize;
        }
    }
    assert!(errors > 5000, "{errors}");
}
