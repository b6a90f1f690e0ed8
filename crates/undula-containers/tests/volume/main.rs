//! Volumes, on each device that UNDULA_DEVICES names.

mod devices;
mod jpvol;
mod stacks;
#[path = "../../../../tests/support/mod.rs"]
mod support;

use devices::*;
use undula::{Decoder, Depth, Encoder, Loss, Region, SampleType, Samples, Settings};
use undula_containers::volume::{Geometry, Reader, Rescale, Selection, Shape, Volume, VolumeHeader};

/// `value` takes x, y, z and the channel, and counts from the least sample.
fn draw([width, height, slices, channels]: [u32; 4], depth: Depth, mut value: impl FnMut([u32; 4]) -> u32) -> Volume {
    let sample = SampleType::fitting([depth].into_iter());
    let header = VolumeHeader { depth, ..VolumeHeader::new(Shape { width, height, slices, channels }, sample) };
    let mut samples = Samples::zeroed(sample, header.bytes() / sample.size()).unwrap();
    for (at, bytes) in (0..).zip(samples.bytes_mut().chunks_mut(sample.size())) {
        let place =
            [at / channels % width, at / channels / width % height, at / channels / width / height, at % channels];
        let word = (value(place) % (1 << depth.bits)) as i32 + depth.least();
        bytes.copy_from_slice(&word.to_le_bytes()[..sample.size()]);
    }
    Volume { header, samples, warnings: Vec::new() }
}

/// Ramps with a little texture, which differ along every axis. The fixtures depend on it.
fn ramps(size: [u32; 4], bits: u8) -> Volume {
    let fold = |at: u32| (at % 256) ^ (at / 256 % 2 * 255);
    draw(size, Depth { bits, signed: false }, |[x, y, z, channel]| {
        (fold(5 * x + 3 * y + 7 * z + 60 * channel) << (bits - 8)) ^ ((x * y + z * z) % 4)
    })
}

/// Oblique and tilted, with a rescale that all slices share.
fn placed(mut volume: Volume) -> Volume {
    let slices = volume.header.shape.slices;
    volume.header.geometry = Geometry {
        spacing: Some([0.5, 0.75, 2.5]),
        orientation: Some([[0.6, 0.8, 0.0], [-0.8, 0.6, 0.0]]),
        positions: (0..slices).map(|z| [-100.25, 30.0 + 1.5 * f64::from(z), 7.0 + 2.0 * f64::from(z)]).collect(),
    };
    volume.header.rescale = vec![Rescale { slope: 0.5, intercept: -1024.0 }; slices as usize];
    volume
}

fn encode(volume: &Volume, loss: Loss) -> Vec<u8> {
    volume.encode(&Encoder::default(), &Settings { loss, ..Settings::default() }).unwrap()
}

fn decode(decoder: &Decoder, file: &[u8], selection: &Selection) -> undula::Result<Volume> {
    decode_on(decoder, &Reader::open(file)?, selection)
}

fn whole(file: &[u8]) -> Volume {
    decode(&Decoder::default(), file, &Selection::default()).unwrap()
}

fn slices(range: std::ops::Range<u32>) -> Selection {
    Selection { slices: Some(range), ..Selection::default() }
}

/// Each slice as a lossless HT codestream.
fn apart(volume: &Volume) -> Vec<Vec<u8>> {
    let (description, raster) = volume.header.describe();
    let frame =
        |z| undula::Frame { description: &description, raster: &raster, pixels: undula::Pixels::Host(volume.slice(z)) };
    (0..volume.header.shape.slices).map(|z| undula::encode(frame(z), &Settings::default()).unwrap()).collect()
}

#[test]
fn a_selection_equals_that_of_each_slice_alone() {
    let volume = ramps([75, 53, 21, 1], 12);
    let stack = volume.encode_tiff(&Encoder::default(), &Settings::default()).unwrap();
    let (files, jpvol) = (apart(&volume), encode(&volume, Loss::None));
    let region = Some(Region { x: 13, y: 7, width: 41, height: 30 });
    for (reduce, region, range) in [(0, region, 15..17), (2, None, 0..21), (1, region, 3..20), (0, None, 20..21)] {
        let selection = Selection { reduce, region, ..slices(range.clone()) };
        let alone = range.map(|z| undula::decode(&files[z as usize], &selection.request()).unwrap());
        let expected: Vec<u8> = alone.flat_map(|image| image.samples.bytes().to_vec()).collect();
        for decoder in decoders() {
            for file in [&stack, &jpvol] {
                assert!(decode(&decoder, file, &selection).unwrap().samples.bytes() == expected, "{selection:?}");
            }
        }
    }
    for file in [&stack, &jpvol] {
        let outside = Selection { region: Some(Region { x: 70, y: 0, width: 6, height: 1 }), ..Selection::default() };
        for selection in [slices(20..22), slices(3..3), outside, Selection { reduce: 40, ..Selection::default() }] {
            assert_eq!(decode(&Decoder::default(), file, &selection).unwrap_err().kind(), undula::ErrorKind::Request);
        }
    }
}

#[test]
fn the_voxels_of_a_part_keep_their_place() {
    let region = Some(Region { x: 3, y: 8, width: 20, height: 10 });
    let part =
        placed(ramps([40, 30, 5, 1], 8)).header.select(&Selection { reduce: 1, region, ..slices(2..4) }).unwrap();
    assert_eq!((part.shape.width, part.shape.height, part.rescale.len()), (10, 5, 2));
    assert_eq!(part.geometry.spacing, Some([1.0, 1.5, 2.5]));
    // The first voxel was column 4 and row 8 of slice 2.
    let expected = [-100.25 + 2.0 * 0.6 - 6.0 * 0.8, 33.0 + 2.0 * 0.8 + 6.0 * 0.6, 11.0];
    assert!(part.geometry.positions[0].iter().zip(expected).all(|(a, b)| (a - b).abs() < 1e-9));
}
