//! The transform step alone.

use super::oracle::{self, Image};
use super::*;
use undula::ErrorKind;
use undula::jpeg::{Colour, DctImage, Frame, Grid};

const SIZES: [[u32; 2]; 7] = [[8, 8], [16, 16], [24, 16], [15, 13], [16, 23], [1050, 19], [9, 1031]];

#[test]
fn bands_agree_with_the_oracle_on_every_device() {
    let kinds: [(u8, Colour, &[[u8; 2]]); 6] = [
        (8, Colour::Grey, &[[1, 1]]),
        (12, Colour::Grey, &[[1, 1]]),
        (8, Colour::YCbCr, &[[2, 2], [1, 1], [1, 1]]),
        (8, Colour::YCbCr, &[[2, 2], [2, 1], [1, 2]]),
        (8, Colour::YCbCr, &[[1, 1]; 3]),
        (8, Colour::Rgb, &[[1, 1]; 3]),
    ];
    let of_size = |size| kinds.map(|(precision, colour, samplings)| Image::random(size, precision, colour, samplings));
    let images: Vec<_> = SIZES.into_iter().flat_map(of_size).collect();
    let grids: Vec<_> = images.iter().map(Image::grids).collect();
    let batch: Vec<_> =
        images.iter().zip(&grids).map(|(image, grids)| DctImage { frame: &image.frame, grids }).collect();

    for (loss, levels, keep_chroma) in [
        (Loss::None, 1, false),
        (Loss::None, 5, false),
        (Loss::None, 2, true),
        (Loss::Quality(80.0), 1, false),
        (Loss::Quality(80.0), 5, false),
        (Loss::Quality(80.0), 2, true),
    ] {
        let (settings, is_reversible) =
            (Settings { loss, levels: Some(levels), keep_chroma, ..jph() }, loss == Loss::None);
        let truth = |image: &Image| -> Vec<_> {
            let components = image.components(is_reversible, keep_chroma && image.frame.colour == Colour::YCbCr);
            components.into_iter().flat_map(|plane| oracle::bands(plane, levels, is_reversible)).collect()
        };
        let truths: Vec<_> = images.iter().map(truth).collect();
        for (device, encoder) in encoders() {
            for (index, (bands, truth)) in encoder.dct_to_bands(&batch, &settings).into_iter().zip(&truths).enumerate()
            {
                let bands = bands.unwrap();
                #[cfg(feature = "gpu")]
                assert_eq!(
                    bands.gpu_values().map(|values| values.len() / 4),
                    (!device.starts_with("cpu")).then(|| truth.concat().len())
                );
                let values: Vec<f64> = match is_reversible {
                    true => bands.integers().unwrap().iter().map(|&value| value.into()).collect(),
                    false => bands.floats().unwrap().iter().map(|&value| value.into()).collect(),
                };
                #[cfg(feature = "gpu")]
                {
                    let found = bands.gpu_values().map(|buffer| {
                        let mut words = vec![0u32; buffer.len() / 4];
                        buffer.download(bytemuck::cast_slice_mut(&mut words)).unwrap();
                        let value =
                            |word: u32| if is_reversible { (word as i32).into() } else { f32::from_bits(word).into() };
                        words.into_iter().map(value).collect::<Vec<f64>>()
                    });
                    assert!(found.as_ref() == encoder.decoder().device().is_gpu().then_some(&values), "{device}");
                }
                assert!(bands.bands().iter().map(|band| band.values.len()).eq(truth.iter().map(Vec::len)));
                let error = values.iter().zip(truth.concat()).map(|(a, b)| (a - b).abs()).fold(0.0, f64::max);
                assert!(error <= if is_reversible { 0.0 } else { 0.02 }, "{device}: {error} in {index}, {settings:?}");
            }
        }
    }
}

#[test]
fn code_blocks_are_those_of_the_file() {
    let image = Image::random([150, 70], 8, Colour::YCbCr, &[[2, 1], [1, 1], [1, 1]]);
    let batch = [DctImage { frame: &image.frame, grids: &image.grids() }];
    for ((device, encoder), settings) in encoders().flat_map(|one| [(one, jph()), (one, lossy(70.0))]) {
        let (bands, file) =
            (encoder.dct_to_bands(&batch, &settings).remove(0), encoder.encode_dct(&batch, &settings).remove(0));
        let (bands, file, decoder) = (bands.unwrap(), file.unwrap(), undula::Decoder::default());
        let coded = decoder.coefficients(vec![&undula::Item::open(&file, raw()).unwrap()]).remove(0).unwrap();
        let (places, values, blocks) = (coded.bands(), coded.values().unwrap(), bands.code_blocks().unwrap());
        assert_eq!(blocks.iter().map(|block| block.values.len()).sum::<usize>(), values.len());
        for block in blocks {
            // The decoder's 9/7 values are in half steps.
            let (band, unit) = (&places[block.band], if settings.loss == Loss::None { 1 } else { 2 });
            assert_eq!(bands.bands()[block.band].step, band.step * unit as f32);
            let theirs = block.area.points().map(|(x, y)| values[band.values.start + band.area.index_of(x, y)] / unit);
            assert!(theirs.eq(block.values), "{device}: {:?} of band {}", block.area, block.band);
        }
    }
}

#[test]
fn grids_that_do_not_suit_their_frame_fail_alone() {
    let image = Image::random([17, 17], 8, Colour::Grey, &[[1, 1]]);
    let (frame, grids) = (&image.frame, &image.grids());
    let batch = [
        DctImage { frame, grids: &[Grid { blocks: &grids[0].blocks[1..], ..grids[0] }] },
        DctImage { frame, grids: &[Grid { across: 2, ..grids[0] }] },
        DctImage { frame, grids: &[] },
        DctImage { frame: &Frame { precision: 9, ..frame.clone() }, grids },
        DctImage { frame, grids },
    ];
    for (_, encoder) in encoders() {
        let mut results = encoder.dct_to_bands(&batch, &jph());
        assert_eq!(results.pop().unwrap().unwrap().floats().unwrap_err().kind(), ErrorKind::Request);
        assert!(results.iter().all(|result| result.as_ref().is_err_and(|error| error.kind() == ErrorKind::Request)));
    }
}
