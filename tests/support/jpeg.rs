//! The JPEG fixtures, and libjpeg-turbo as a peer. The tests of several crates include this file beside `mod.rs`.

// Each of those crates uses a part of it.
#![allow(dead_code)]

use super::shared::{number, root};
use std::io::Write;
use std::ops::Range;
use std::process::{Command, Stdio};

pub const SOF0: u8 = 0xC0;
pub const DHT: u8 = 0xC4;
pub const SOS: u8 = 0xDA;
pub const DQT: u8 = 0xDB;
pub const APP0: u8 = 0xE0;
pub const APP1: u8 = 0xE1;
pub const APP2: u8 = 0xE2;
pub const APP14: u8 = 0xEE;

/// The first ones have the same coefficients.
pub const JPEGS: [&str; 13] = [
    "colour",
    "colour_restarts",
    "colour_scans",
    "colour_progressive",
    "colour_arithmetic",
    "colour_both",
    "deep",
    "deep_progressive",
    "grey",
    "rgb",
    "mixed",
    "cmyk",
    "ycck",
];

/// As cjpeg takes them.
pub const SAMPLINGS: [&str; 12] =
    ["1x1", "2x1", "1x2", "2x2", "4x1", "1x4", "4x2", "2x4", "3x2", "2x2,2x1,1x2", "1x1,2x2,1x1", "4x1,2x1,1x2"];

pub fn jpeg(name: &str) -> Vec<u8> {
    std::fs::read(root().join(format!("tests/jpeg/{name}.jpg"))).unwrap()
}

/// libjpeg-turbo's pixels of a fixture.
pub fn expected(name: &str) -> Pnm {
    let stem = name.split('_').next().unwrap();
    Pnm::read(&std::fs::read(root().join(format!("tests/jpeg/{stem}.pnm"))).unwrap())
}

#[derive(Clone, Debug, PartialEq)]
pub struct Pnm {
    pub size: [u32; 2],
    pub most: i32,
    pub planes: Vec<Vec<i32>>,
}

impl Pnm {
    pub fn read(mut file: &[u8]) -> Self {
        let mut line = || loop {
            let line = file.split_off(..=file.iter().position(|&byte| byte == b'\n').unwrap()).unwrap();
            if line[0] != b'#' {
                break str::from_utf8(line).unwrap().trim();
            }
        };
        let (_, (width, height), most) = (line(), line().split_once(' ').unwrap(), line().parse().unwrap());
        let size = [width, height].map(|side| side.parse().unwrap());
        let samples: Vec<_> = file.chunks(1 + (most > 255) as usize).map(|bytes| number(bytes) as i32).collect();
        let count = samples.len() / (size[0] * size[1]) as usize;
        Self {
            size,
            most,
            planes: (0..count).map(|at| samples[at..].iter().step_by(count).copied().collect()).collect(),
        }
    }

    /// Of grey or RGB.
    pub fn file(&self) -> Vec<u8> {
        let ([width, height], kind) = (self.size, 5 + self.planes.len() / 3);
        let samples = (0..self.planes[0].len()).flat_map(|at| self.planes.iter().map(move |plane| plane[at]));
        let bytes = samples.flat_map(|sample| sample.to_be_bytes().into_iter().skip(3 - (self.most > 255) as usize));
        format!("P{kind}\n{width} {height}\n{}\n", self.most).bytes().chain(bytes).collect()
    }

    /// RGB waves that reach both ends of the range, with noise in every other group of columns.
    pub fn drawn(size: [u32; 2], bits: u8) -> Self {
        let (most, mut random) = ((1 << bits) - 1, fastrand::Rng::with_seed(1));
        let mut sample = |channel: u32, at: u32| {
            let (x, y) = (at % size[0], (at / size[0]) as f32);
            let wave = (0.13 * ((channel + 1) * x) as f32 + 2.0 * (0.17 * y + channel as f32).sin()).sin();
            let level = 0.5 + 0.55 * wave + (random.f32() - 0.5) * (x / 20 % 2) as f32;
            (level.clamp(0.0, 1.0) * most as f32) as i32
        };
        let planes = (0..3).map(|channel| (0..size[0] * size[1]).map(|at| sample(channel, at)).collect()).collect();
        Self { size, most, planes }
    }
}

/// Runs a program as a filter.
pub fn pipe(command: &str, input: &[u8]) -> Vec<u8> {
    let mut words = command.split_whitespace();
    let mut program = Command::new(words.next().unwrap());
    let mut child = program.args(words).stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().expect(command);
    let mut stdin = child.stdin.take().unwrap();
    let output = std::thread::scope(|scope| {
        scope.spawn(move || stdin.write_all(input));
        child.wait_with_output().unwrap()
    });
    assert!(output.status.success(), "{command}");
    output.stdout
}

pub fn djpeg(file: &[u8]) -> Pnm {
    Pnm::read(&pipe("djpeg", file))
}

/// The marker segments up to the first scan header, with their markers.
pub fn segments(file: &[u8]) -> Vec<(u8, Range<usize>)> {
    let after = |start: usize| (file[start + 1], start..start + 2 + number(&file[start + 2..start + 4]));
    std::iter::successors(Some(after(2)), |(marker, bytes)| (*marker != SOS).then(|| after(bytes.end))).collect()
}

pub fn find(file: &[u8], marker: u8) -> Range<usize> {
    segments(file).into_iter().find(|segment| segment.0 == marker).unwrap().1
}

/// The file without the segments of some kinds, and those segments as a stream of their own.
pub fn take_out(file: &[u8], markers: &[u8]) -> (Vec<u8>, Vec<u8>) {
    let mut streams = [file[..2].to_vec(), file[..2].to_vec()];
    for (marker, bytes) in segments(file) {
        streams[markers.contains(&marker) as usize].extend(&file[bytes]);
    }
    ([&streams[0], &file[find(file, SOS).end..]].concat(), [&streams[1], &[0xFF, 0xD9][..]].concat())
}

pub fn insert(file: &[u8], at: usize, bytes: &[u8]) -> Vec<u8> {
    [&file[..at], bytes, &file[at..]].concat()
}
