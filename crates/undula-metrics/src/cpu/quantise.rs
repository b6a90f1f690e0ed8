//! The loss of an encode, without its block coder.

use super::Cpu;
use fearless_simd::{prelude::*, *};
use undula_format::plan::Band;
use undula_format::{Plan, Wavelet};
use undula_simd::SimdLevel;

/// Of one task.
const RUN: usize = 1 << 16;

/// From the coefficients that an encoder keeps to the values that decoding gives, if each plan is coded down to its
/// lowest bit-plane. Both are laid out as [`Plan::band_starts`] says.
pub fn quantise(level: SimdLevel, threads: usize, jobs: Vec<(&Plan, &[u32], &mut [i32])>) {
    let (cpu, mut runs) = (Cpu { level, is_parallel: threads > 1 }, Vec::new());
    for (plan, mut kept, mut values) in jobs {
        for band in &plan.bands {
            let own =
                kept.split_off(..band.window.area() as usize).zip(values.split_off_mut(..band.window.area() as usize));
            let (kept, values) = own.expect("the buffers suit the plan");
            runs.extend(kept.chunks(RUN).zip(values.chunks_mut(RUN)).map(|(kept, values)| (band, kept, values)));
        }
    }
    cpu.map(runs, &|(band, kept, values)| match band.wavelet {
        Wavelet::Reversible => values.copy_from_slice(bytemuck::cast_slice(kept)),
        Wavelet::Irreversible => simd!(cpu, s => quantise_run(s, band, kept, values)),
    });
}

#[inline(always)]
fn quantise_run<S: Simd>(s: S, band: &Band, kept: &[u32], values: &mut [i32]) {
    let ((vectors, rest), (places, last)) = (kept.as_chunks(), values.as_chunks_mut());
    let (scale, most, mut padded) = (band.step.recip(), (1 << band.planes) - 1, [0; 8]);
    for (to, words) in places.iter_mut().zip(vectors) {
        *to = *half_steps(u32x8::simd_from(s, *words), scale, most);
    }
    padded[..rest.len()].copy_from_slice(rest);
    last.copy_from_slice(&half_steps(u32x8::simd_from(s, padded), scale, most).as_slice()[..rest.len()]);
}

#[inline(always)]
fn half_steps<S: Simd>(words: u32x8<S>, scale: f32, most: i32) -> i32x8<S> {
    let magnitude = (words.bitcast::<f32x8<S>>().abs() * scale).min(most as f32).to_int::<i32x8<S>>().min(most);
    let sign = words.cast_signed() >> 31;
    ((magnitude + magnitude + magnitude.min(1)) ^ sign) - sign
}
