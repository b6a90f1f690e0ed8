//! The parser, the entropy decoders and the transform, against libjpeg-turbo.

mod damage;
#[path = "../../../../tests/support/jpeg.rs"]
mod files;
mod pixels;
#[path = "../../../../tests/support/mod.rs"]
mod shared;
mod syntax;

use undula_format::{Result, Span};
use undula_jpeg::{Blocks, Colours, Context, Frame, Jpeg, Rows, Sample, SimdLevel};

fn read(file: &[u8]) -> Result<Jpeg<'_>> {
    Jpeg::read(file, &Context::default())
}

/// Signed samples of these rows, for each component that the rows give.
fn samples<T: Sample>(
    mut rows: Rows<T>,
    count: usize,
    width: u32,
    ys: impl Iterator<Item = u32>,
) -> Result<Vec<Vec<T>>> {
    let (mut planes, mut lines) = (vec![Vec::new(); count], vec![vec![T::zeroed(); width as usize + 15]; count]);
    for y in ys {
        rows.read(y, &mut lines.iter_mut().map(|line| &mut line[..]).collect::<Vec<_>>())?;
        planes.iter_mut().zip(&lines).for_each(|(plane, line)| plane.extend(&line[..width as usize]));
    }
    Ok(planes)
}

fn whole<T: Sample>(level: SimdLevel, frame: &Frame, blocks: Blocks, colours: Colours) -> Result<Vec<Vec<T>>> {
    let count = frame.components.len();
    let rows = Rows::new(level, frame, blocks, colours, 0..count, Span::new(0, frame.width));
    samples(rows, count, frame.width, 0..frame.height)
}

/// Straight from the scan where that is possible, which must agree with the way through all the coefficients.
fn pixels_at(level: SimdLevel, threads: usize, jpeg: &Jpeg) -> Result<Vec<Vec<i32>>> {
    let converted = |blocks: Blocks| whole::<i16>(level, &jpeg.frame, blocks, Colours::Converted);
    let planes = jpeg.coefficients(level, threads).and_then(|all| converted(Blocks::Grids(&all.grids())));
    if let Some(stream) = jpeg.stream(level, threads)? {
        assert!(converted(Blocks::Stream(stream.into())) == planes);
    }
    let shift = 1 << (jpeg.frame.precision - 1);
    Ok(planes?.iter().map(|plane| plane.iter().map(|&sample| sample as i32 + shift).collect()).collect())
}

fn pixels(file: &[u8]) -> Result<Vec<Vec<i32>>> {
    pixels_at(SimdLevel::best(), 1, &read(file)?)
}
