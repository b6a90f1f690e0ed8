//! Adds up what the workgroups left, in their order.

use super::program::Step;
use undula_metrics::define::hvs;
use undula_metrics::{Metric, Shape, Sums};

pub fn collect(steps: &[Step], words: &[u32], frame: usize, shape: &Shape) -> Sums {
    let mut sums = Sums::default();
    for step in steps {
        let words = &words[step.sums.start + frame * step.sums.len()..][..step.sums.len()];
        let floats: &[f32] = bytemuck::cast_slice(words);
        match step.purpose {
            Some((Metric::Psnr, channel)) => {
                let [high, low, _] = totals(words);
                sums.errors.squares[channel.min(3)] += high * 65536.0 + low;
                sums.errors.peak = words.iter().skip(2).step_by(3).fold(sums.errors.peak, |peak, one| peak.max(*one));
            }
            Some((Metric::Moments, _)) => {
                let [first, high, low, other, other_high, other_low] = totals(words);
                sums.moments = [first, other, high * 65536.0 + low, other_high * 65536.0 + other_low];
            }
            Some((Metric::Ssim, _)) => sums.ssim = totals(floats),
            Some((Metric::MsSsim, scale)) => sums.ms_ssim[scale] = totals(floats),
            Some((Metric::PsnrHvs, plane)) => {
                sums.hvs[plane] = hvs::total(floats.as_chunks().0, shape.sizes[plane], shape.depth.bits)
            }
            Some((Metric::Ciede2000, _)) => [sums.colour] = totals(floats),
            Some((Metric::Vif, scale)) => sums.vif[scale] = totals(floats),
            Some((Metric::Adm, scale)) => sums.adm[scale] = totals(floats),
            Some((Metric::Motion, _)) => [sums.motion] = totals(floats),
            Some((Metric::Vmaf, _)) | None => {}
        }
    }
    sums
}

fn totals<T: Copy + Into<f64>, const N: usize>(parts: &[T]) -> [f64; N] {
    parts.as_chunks::<N>().0.iter().fold([0.0; N], |sums, part| std::array::from_fn(|at| sums[at] + part[at].into()))
}
