//! Look-up tables for the VLC stream. Each field lies where the kernel needs it, so that most cost one mask.

use undula_format::tables::{CXT_VLC, Codeword};

pub(super) const QUAD_ENTRIES: u32 = 2 * 1024;
pub(super) const ENTRIES: u32 = QUAD_ENTRIES + 6 * 64;

/// The entries for quads, then those for residuals.
pub fn tables() -> Vec<u32> {
    (0..ENTRIES).map(|index| index.checked_sub(QUAD_ENTRIES).map_or_else(|| quad(index), residual)).collect()
}

/// The index is `later row << 10 | context << 7 | next 7 bits`. In later rows the context's bits are reordered to
/// (nw or n, ne or nf, w or sw), which makes the two from above adjacent.
///
/// | bits | field |
/// | --- | --- |
/// | 0–2 | length |
/// | 7–9 | its share of the next quad's context |
/// | 10, 22 | gamma |
/// | 12–15, 28–31 | the states of the left and the right column |
/// | 16–17 | significance of the bottom samples |
/// | 18, 19 | `u_off` |
fn quad(index: u32) -> u32 {
    let (later, context, bits) = (index >> 10, index >> 7 & 7, index & 127);
    let context = if later == 0 { context } else { context & 1 | (context & 2) << 1 | (context & 4) >> 1 };
    let Codeword { rho, u_off, e_k, e_1, length, .. } = CXT_VLC[later as usize][(bits << 3 | context) as usize];
    let [rho, u_off, e_k, e_1, length] = [rho, u_off, e_k, e_1, length].map(u32::from);
    let state = |n: u32| if e_k >> n & 1 != 0 { 1 + 2 * (e_1 >> n & 1) } else { 2 * (rho >> n & 1) };
    let next = if later == 0 { u32::from(rho & 3 != 0) | rho >> 2 << 1 } else { u32::from(rho >> 2 != 0) << 2 };
    let gamma = u32::from(rho.count_ones() > 1);
    let states = state(0) << 12 | state(1) << 14 | state(2) << 28 | state(3) << 30;
    length | next << 7 | gamma << 10 | gamma << 22 | states | (rho >> 1 & 1) << 16 | rho >> 3 << 17 | (3 * u_off) << 18
}

/// The index is `mode << 6 | next 6 bits`. Modes 0 to 3 are the two `u_off` flags of a pair; in the first row, 4
/// and 5 replace 3 when the MEL symbol is 0 and 1 (7.3.6). The extension of U-VLC is left out, because a residual
/// that has one is over any block's limit.
///
/// | bits | field |
/// | --- | --- |
/// | 0–4, 16–20 | masks of the suffixes |
/// | 5–7, 21–23 | the values before the suffixes |
/// | 29–31, 8–12 | where the suffixes start |
/// | 24–28 | the whole length |
fn residual(index: u32) -> u32 {
    let (mode, bits) = (index / 64, index % 64);
    let (mut used, mut base, mut suffix) = (0, [0; 2], [0; 2]);
    for quad in (0..2).filter(|quad| mode >= 3 || mode >> quad & 1 != 0) {
        if mode == 4 && quad == 1 && base[0] > 2 {
            base[1] = 1 + (bits >> used & 1);
            used += 1;
        } else {
            let zeros = (bits >> used | 8).trailing_zeros();
            used += (zeros + 1).min(3);
            base[quad] = [1, 2, 3, 5][zeros as usize] + if mode == 5 { 2 } else { 0 };
            suffix[quad] = [0, 0, 1, 5][zeros as usize];
        }
    }
    let half = |quad: usize| ((1 << suffix[quad]) - 1) | base[quad] << 5;
    let second_start = used + suffix[0];
    half(0) | half(1) << 16 | used << 29 | second_start << 8 | (second_start + suffix[1]) << 24
}
