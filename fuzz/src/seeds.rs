//! Small files from our own encoder, and the fixtures for what it does not write.

use crate::random;
use crate::shared::{self, boxed, cdef, colr, gml, icc, jp2, palette, resolution, uuid};
use fastrand::Rng;
use undula::format::jp2::MetadataBox;
use undula::{Coder, Depth, Description, Frame, Loss, Pixels, Raster, SampleType, Settings};
use undula_containers::volume::{Geometry, Rescale, Shape, Volume, VolumeHeader};

/// Ramps with some noise.
pub fn encode(rng: &mut Rng, description: &Description, settings: &Settings) -> undula::Result<Vec<u8>> {
    let windows = Vec::from_iter(description.components.iter().map(|one| one.samples(description.area())));
    let mut raster = Raster::planar(SampleType::I32, windows.iter().map(|window| [window.width(), window.height()]));
    let mut samples = Vec::new();
    for ((strides, window), one) in raster.components.iter_mut().zip(&windows).zip(&description.components) {
        strides.offset -= window.x.start as isize + window.y.start as isize * strides.down;
        let ramp = |at| (at % window.width()) << one.depth.bits.saturating_sub(6) ^ rng.u32(..4);
        let ramp = (0..window.area() as u32).map(ramp);
        samples.extend(ramp.map(|value| one.depth.least() + (value % (1 << one.depth.bits)) as i32));
    }
    undula::encode(
        Frame { description, raster: &raster, pixels: Pixels::Host(bytemuck::cast_slice(&samples)) },
        settings,
    )
}

pub fn jpeg2000() -> Vec<Vec<u8>> {
    let (rng, mut files) = (&mut Rng::with_seed(1), Vec::new());
    for index in 0..120 {
        let (coder, loss) = (random::coder(rng), [Loss::None, Loss::Quality(50.0), Loss::Rate(4.0)][index % 3]);
        let (description, settings) = (random::description(rng, 40), Settings { loss, ..random::settings(rng, coder) });
        let Ok(file) = encode(rng, &description, &settings) else { continue };
        // Classic blocks that were cut become HT blocks with refinement passes.
        let recoded = undula::transcode(&file, &Settings::default()).ok().filter(|_| coder == Coder::Classic);
        files.extend(recoded.map(|recoded| recoded.bytes).into_iter().chain([file]));
    }
    let [grey, four] = [1, 4].map(|channels| {
        encode(rng, &Description::new(9, 7, channels, Depth { bits: 8, signed: false }), &Settings::default()).unwrap()
    });
    let ([pclr, cmap], roles) = (palette(), cdef(&[(0, 3), (0, 2), (0, 1), (1, 0)]));
    let metadata = [gml("<a/>"), boxed(b"xml ", b"<b/>"), uuid(MetadataBox::EXIF, b"II*\0\x08\0\0\0\0\0\0\0\0\0")];
    files.push(jp2(&grey, &[colr(16), pclr, cmap, resolution()], &metadata));
    files.push(jp2(&four, &[icc(2, b"RGB ").0, roles, boxed(b"bpcc", &[7; 4])], &[]));
    files.extend([12, 14, 18].map(|space| jp2(&four, &[colr(space)], &[])));
    let fixtures =
        shared::fixture_path("").read_dir().unwrap().map(|entry| std::fs::read(entry.unwrap().path()).unwrap());
    files.extend(fixtures.filter(|file| file.len() < 8000));
    files
}

/// With a place in space, and a rescale.
pub fn volume(rng: &mut Rng) -> Volume {
    let depth = Depth { bits: rng.choice([8, 12, 16, 20]).unwrap(), signed: rng.bool() };
    let (slices, channels) = (rng.choice([1, 3, 18]).unwrap(), rng.choice([1, 1, 3]).unwrap());
    let shape = Shape { width: rng.u32(3..12), height: rng.u32(3..8), slices, channels };
    let mut header = VolumeHeader { depth, ..VolumeHeader::new(shape, SampleType::fitting([depth].into_iter())) };
    header.geometry = Geometry {
        spacing: Some([0.5, 0.75, 2.0]),
        orientation: Some([[0.6, 0.8, 0.0], [-0.8, 0.6, 0.0]]),
        positions: (0..slices).map(|z| [1.0, 2.0, 2.0 * f64::from(z)]).collect(),
    };
    header.rescale = vec![Rescale { slope: 0.5, intercept: -1024.0 }; slices as usize];
    let mut samples = undula::Samples::zeroed(header.sample, header.bytes() / header.sample.size()).unwrap();
    samples.bytes_mut().iter_mut().step_by(header.sample.size()).for_each(|byte| *byte = rng.u8(..16));
    Volume { header, samples, warnings: Vec::new() }
}
