//! The bit-planes and the quantiser step of each band (T.800 A.6.4, Annex E).

use crate::fields::Fields;
use crate::{Orientation, Result, Wavelet};
use std::sync::Arc;

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Quantisation {
    pub guard_bits: u8,
    /// 0 for exponents alone, 1 if all steps follow from the first, and 2 if each is given.
    style: u8,
    /// An exponent of 5 bits above a mantissa of 11. All empty `Arc`s share one count, which threads would fight over.
    steps: Option<Arc<[u16]>>,
}

impl Quantisation {
    pub(crate) fn read(mut fields: Fields) -> Result<Self> {
        let style = fields.u8()?;
        let steps = match style & 31 {
            0 => fields.rest.iter().map(|&byte| (byte as u16 >> 3) << 11).collect(),
            1 | 2 => fields.rest.as_chunks().0.iter().copied().map(u16::from_be_bytes).collect(),
            _ => return Err(fields.unsupported("deadzone or trellis-coded quantisation (JPEG 2000 Part 2)")),
        };
        Ok(Self { guard_bits: style >> 5, style: style & 31, steps: Some(steps) })
    }

    /// With a step for each band, from the coarsest.
    pub(crate) fn new(wavelet: Wavelet, guard_bits: u8, steps: Arc<[u16]>) -> Self {
        Self { guard_bits, style: if wavelet == Wavelet::Reversible { 0 } else { 2 }, steps: Some(steps) }
    }

    /// A step that would then need more than 30 bit-planes becomes the finest that does not.
    pub(crate) fn with_guard_bits(&self, guard_bits: u8) -> Self {
        let most = u16::from(crate::plan::MOST_PLANES + 1 - guard_bits);
        let limited = |&step: &u16| if step >> 11 > most { most << 11 } else { step };
        Self { guard_bits, style: self.style, steps: self.steps.as_ref().map(|all| all.iter().map(limited).collect()) }
    }

    pub(crate) fn write(&self, out: &mut Vec<u8>) {
        out.push(self.guard_bits << 5 | self.style);
        for step in self.steps.as_deref().unwrap_or_default() {
            out.extend(&step.to_be_bytes()[..if self.style == 0 { 1 } else { 2 }]);
        }
    }

    /// The magnitude bit-planes and the step of a band, unless the marker is too short to have them.
    #[inline]
    pub(crate) fn band(&self, resolution: usize, orientation: Orientation, bits: u8) -> Option<(u8, f32)> {
        let (finer, derived) = (resolution.saturating_sub(1), self.style == 1);
        let step = *self.steps.as_ref()?.get(if derived { 0 } else { 3 * finer + orientation as usize })?;
        let exponent = (step >> 11) as i32 - if derived { finer as i32 } else { 0 };
        let range = bits as i32 + (orientation as i32 + 1) / 2;
        let size = (1.0 + (step & 0x7FF) as f32 / 2048.0) * f32::from_bits(((127 + range - exponent) as u32) << 23);
        Some(((self.guard_bits as i32 + exponent - 1).max(0) as u8, size))
    }
}
