//! The constants, sizes and edge rules of the metrics, for every executor.
//!
//! All but PSNR and CIEDE2000 work on planes whose samples are shifted up to 16 bits. Where libvmaf rounds to so few
//! bits that the score shows it, the executors round at the same places, in integers. The rest is in 32-bit floats.

pub mod adm;
pub mod colour;
pub mod hvs;
pub mod ssim;
pub mod vif;

/// Whether the mirror image before the first sample, and the one after the last, repeat that sample.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Edges(pub bool, pub bool);

impl Edges {
    /// The sample that stands in for the one at `at`.
    #[inline(always)]
    pub fn mirror(self, at: isize, length: usize) -> usize {
        let last = length as isize - 1;
        let at = if at < 0 { -at - self.0 as isize } else { at };
        (if at > last { 2 * last - at + self.1 as isize } else { at }).max(0) as usize
    }
}

pub fn area([width, height]: [u32; 2]) -> f64 {
    width as f64 * height as f64
}
