//! Video clips for the tests of the metrics.

// Each crate that includes this uses a part of it.
#![allow(dead_code)]

use std::path::PathBuf;
use std::process::Command;

/// Planar YCbCr, in little-endian samples.
#[derive(Clone)]
pub struct Clip {
    pub sizes: Vec<[u32; 2]>,
    pub bits: u8,
    pub frames: Vec<Vec<u8>>,
}

impl Clip {
    /// `sample` takes the frame, the plane and the place in it, and gives a value on a scale of 8 bits.
    pub fn new(
        [width, height]: [u32; 2],
        subsampled: bool,
        bits: u8,
        frames: usize,
        mut sample: impl FnMut(usize, usize, u32, u32) -> f32,
    ) -> Self {
        let chroma = [width, height].map(|side| side.div_ceil(1 + subsampled as u32));
        let (sizes, levels) = (vec![[width, height], chroma, chroma], (1 << bits) as f32);
        let frame = |frame| {
            let mut bytes = Vec::new();
            for (plane, [width, height]) in sizes.iter().enumerate() {
                for at in 0..width * height {
                    let value = sample(frame, plane, at % width, at / width) * levels / 256.0;
                    bytes.extend(&(value.round().min(levels - 1.0) as u16).to_le_bytes()[..bits.div_ceil(8).into()]);
                }
            }
            bytes
        };
        Self { frames: (0..frames).map(frame).collect(), sizes, bits }
    }

    /// Moving waves, edges and texture, and the same with some of the detail lost and noise added.
    pub fn synthetic(size: [u32; 2], subsampled: bool, bits: u8, frames: usize, noise: f32) -> [Self; 2] {
        [(1.0, 0.0), (1.0 - noise / 20.0, noise)].map(|(detail, noise)| {
            let mut random = fastrand::Rng::with_seed(7);
            Self::new(size, subsampled, bits, frames, |frame, plane, x, y| {
                let (x, y) = (x as f32 + 1.5 * frame as f32, y as f32 + 11.0 * plane as f32);
                let waves = 70.0 * (x / 23.0 + (y / 31.0).sin()).sin() * (y / 17.0).cos();
                let edges = 25.0 * ((x / 9.0).sin() * (y / 7.0 + x / 40.0).sin()).signum();
                let texture = 30.0 * (x / 50.0).sin().max(0.0) * (random.f32() - 0.5);
                128.0 + waves + detail * (edges + texture) + noise * (random.f32() - 0.5)
            })
        })
    }

    /// The reference and the distorted clip of Netflix, from their bytes.
    pub fn netflix(bytes: &[u8]) -> Self {
        let frames = bytes.chunks(576 * 324 * 3 / 2).map(<[u8]>::to_vec).collect();
        Self { sizes: vec![[576, 324], [288, 162], [288, 162]], bits: 8, frames }
    }

    pub fn y4m(&self) -> Vec<u8> {
        let ([width, height], chroma) = (self.sizes[0], if self.sizes[1] == self.sizes[0] { 444 } else { 420 });
        let depth = if self.bits == 8 { String::new() } else { format!("p{}", self.bits) };
        let header = format!("YUV4MPEG2 W{width} H{height} F25:1 Ip A1:1 C{chroma}{depth}\n");
        let frames = self.frames.iter().flat_map(|frame| [b"FRAME\n", &frame[..]]);
        [header.as_bytes()].into_iter().chain(frames).collect::<Vec<_>>().concat()
    }
}

/// That of the Python package imageio-ffmpeg, which has libvmaf.
pub fn ffmpeg() -> PathBuf {
    let script = "import imageio_ffmpeg; print(imageio_ffmpeg.get_ffmpeg_exe())";
    let output = Command::new("python3").args(["-c", script]).output().unwrap();
    assert!(output.status.success(), "pip install imageio-ffmpeg");
    String::from_utf8(output.stdout).unwrap().trim().into()
}

/// A made-up VMAF model, whose score rises with VIF and ADM, to 100 where nothing is lost.
pub const MODEL: &[u8] = br#"{"model_dict": {
    "model_type": "LIBSVMNUSVR", "norm_type": "linear_rescale", "score_clip": [0, 100],
    "feature_names": ["VMAF_integer_feature_adm2_score", "VMAF_integer_feature_vif_scale1_score"],
    "slopes": [0.01, 1, 1], "intercepts": [0, 0, 0],
    "model": "kernel_type rbf\ngamma 0.5\nrho 0\nSV\n2.72 1:2 2:2\n"}}"#;
