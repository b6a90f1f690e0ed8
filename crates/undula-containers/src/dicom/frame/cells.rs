//! The stored values of a frame, and the arithmetic on them.

use crate::dicom::{Attributes, Photometric, damaged, unsupported};
use undula::format::layout::sycc_to_rgb;
use undula::{Depth, Limit, Result, Samples, with_samples};

/// The stored values of a frame, in the type of [`Attributes::sample`], with the samples of a pixel together.
#[derive(Clone, Debug, PartialEq)]
pub struct Cells {
    pub samples: Samples,
    pub colour: Photometric,
    /// The range that the samples have.
    pub depth: Depth,
    /// The cells with the bits outside Bits Stored, if those hold anything, such as an overlay.
    pub unmasked: Option<Samples>,
    pub warnings: Vec<String>,
}

/// Gives each sample the low bits of `value(index, sample)`.
#[inline]
pub fn update(samples: &mut Samples, mut value: impl FnMut(usize, i64) -> i64) {
    with_samples!(samples, all => for (at, one) in all.iter_mut().enumerate() {
        *one = value(at, (*one).into()) as _;
    })
}

#[inline]
pub fn value(samples: &Samples, at: usize) -> i64 {
    with_samples!(samples, all => all[at].into())
}

pub fn values(samples: &Samples) -> impl ExactSizeIterator<Item = i64> {
    (0..with_samples!(samples, all => all.len())).map(|at| value(samples, at))
}

/// The least and the most.
pub fn range(samples: &Samples) -> [i64; 2] {
    with_samples!(samples, all => [all.iter().copied().min(), all.iter().copied().max()].map(|end| end.map_or(0, i64::from)))
}

/// The mean squared difference between the two, and the variance of the first.
pub fn difference(first: &Samples, second: &Samples) -> [f64; 2] {
    let mean = |terms: &mut dyn Iterator<Item = f64>| terms.sum::<f64>() / values(first).len() as f64;
    let centre = mean(&mut values(first).map(|value| value as f64));
    let error = mean(&mut values(first).zip(values(second)).map(|(a, b)| ((a - b) as f64).powi(2)));
    [error, mean(&mut values(first).map(|value| (value as f64 - centre).powi(2)))]
}

/// From the host's byte order, or back to it.
pub fn to_little_endian(bytes: &mut [u8], size: usize) {
    if cfg!(target_endian = "big") {
        crate::dicom::parse::swap_bytes(bytes, size);
    }
}

/// The low bits of `value`, as a number of that depth.
#[inline]
pub fn reinterpret(value: i64, depth: Depth) -> i64 {
    let spare = 64 - depth.bits;
    if depth.signed { value << spare >> spare } else { ((value << spare) as u64 >> spare) as i64 }
}

pub fn blank(attributes: &Attributes) -> Result<Samples> {
    Limit::Samples.check(attributes.frame_samples())?;
    Samples::zeroed(attributes.sample(), attributes.pixels() * attributes.samples)
}

impl Cells {
    pub(super) fn new(samples: Samples, colour: Photometric, depth: Depth) -> Self {
        Self { samples, colour, depth, unmasked: None, warnings: Vec::new() }
    }

    /// Of whole cells of `bits`, of which only those up to High Bit count (PS3.5 8.1.1).
    pub(super) fn masked(samples: Samples, colour: Photometric, attributes: &Attributes, bits: u8) -> Result<Self> {
        let (depth, mut cells) = (attributes.depth, Self::new(samples, colour, attributes.depth));
        if depth.bits == bits {
            return Ok(cells);
        }
        let shift = (attributes.high_bit + 1).checked_sub(depth.bits).filter(|_| attributes.high_bit < bits);
        let shift = shift.ok_or_else(|| damaged("High Bit does not suit Bits Stored"))?;
        if shift > 0 && values(&cells.samples).any(|cell| cell & ((1 << shift) - 1) != 0) {
            return Err(unsupported("cells with bits below their samples, since High Bit may be wrong"));
        }
        let [least, most] = range(&cells.samples);
        if shift == 0 && [least, most].map(|end| reinterpret(end, depth)) == [least, most] {
            return Ok(cells);
        }
        // Negative values may have zeros in place of copies of their sign.
        if shift > 0 || least < 0 || most >> depth.bits != 0 {
            cells.unmasked.insert(blank(attributes)?).bytes_mut().copy_from_slice(cells.samples.bytes());
        }
        update(&mut cells.samples, |_, cell| reinterpret(cell >> shift, depth));
        Ok(cells)
    }

    /// Turns YBR_FULL into RGB.
    pub fn into_picture(mut self) -> Result<Self> {
        if self.colour == Photometric::YbrFull {
            if self.depth.signed || self.depth.bits > 16 {
                return Err(unsupported(format_args!("YBR_FULL with samples of {}", self.depth)));
            }
            let bits = self.depth.bits;
            with_samples!(&mut self.samples, all => for pixel in all.as_chunks_mut::<3>().0 {
                *pixel = sycc_to_rgb(pixel.map(|sample| i64::from(sample) as i32), bits).map(|sample| sample as _);
            });
            self.colour = Photometric::Rgb;
        }
        Ok(self)
    }
}
