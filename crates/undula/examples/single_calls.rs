//! Prints the microseconds of single calls on an 8-bit file, for crates/undula-bench/python_calls.py.

use std::hint::black_box;
use std::time::{Duration, Instant};
use undula::{Depth, Description, Frame, Pixels, Raster, Request, SampleType, Settings};

/// The median over a twentieth of a second.
fn time<R>(name: &str, call: impl Fn() -> undula::Result<R>) -> undula::Result<()> {
    let (first, mut times) = (Instant::now(), Vec::new());
    while first.elapsed() < Duration::from_millis(50) {
        let start = Instant::now();
        black_box(call()?);
        times.push(start.elapsed());
    }
    times.sort();
    println!("{name}: {}", times[times.len() / 2].as_secs_f64() * 1e6);
    Ok(())
}

fn main() -> undula::Result<()> {
    let path = std::env::args().nth(1).expect("usage: single_calls FILE");
    let (data, request) = (std::fs::read(&path)?, Request::default());
    let (image, info) = (undula::decode(&data, &request)?, undula::info(&data)?);
    let description = Description::new(info.width, info.height, info.channels.len(), Depth { bits: 8, signed: false });
    let raster = Raster::interleaved(SampleType::U8, info.width, info.channels.len());
    let frame = Frame { description: &description, raster: &raster, pixels: Pixels::Host(image.samples.bytes()) };
    time("decode", || undula::decode(&data, &request))?;
    time("decode a path", || undula::decode(&*path, &request))?;
    time("encode", || undula::encode(frame, &Settings::default()))?;
    time("info", || undula::info(&data))?;
    time("info of a path", || undula::info(&*path))
}
