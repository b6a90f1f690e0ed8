//! Contexts, bounds and MEL symbols (T.814 7.3.3, 7.3.5, 7.3.7).

use super::planes::{
    BOUNDS, EAST, EXPONENTS, Indices, LOWER, OFFSETS, Part, Planes, QUADS, SIGNIFICANT, Symbols, WEST,
};
use super::vlc::smaller_offsets;
use fearless_simd::prelude::*;
use undula_format::encode::codeword_index;
use undula_simd::{Lanes, bytes, each, load, ones, store};

#[inline(always)]
pub fn find<S: Lanes, const TOP: bool>(
    s: S,
    part: Part,
    planes: &mut Planes,
    indices: &mut Indices,
    symbols: &mut Symbols,
) {
    let (lanes, across, zero) = (S::u8s::LEN, part.across(), S::u8s::splat(s, 0));
    for vector in 0..part.vectors::<TOP>(lanes) {
        let at = part.start::<TOP>() + lanes * vector;
        let [a, b, c, d]: [S::u8s; 4] = each!(n in [0, 1, 2, 3] => load(s, &planes[EXPONENTS + n][at..]));
        let left: [S::u8s; 4] = each!(n in [0, 1, 2, 3] => load(s, &planes[EXPONENTS + n][at - 1..]));
        let [west, east]: [S::u8s; 2] = each!(edge in [WEST, EAST] => load(s, &planes[edge][at..]));
        // The context's first bit joins the digits in the index's low byte.
        let rho = (a.min(1) + b.min(3)) + (c.min(9) + d.min(27));
        let ([first, second, third], kappa) = if TOP {
            ([(left[0] | left[1]) & west, left[2] & west, left[3] & west], S::u8s::splat(s, SIGNIFICANT + 1))
        } else {
            let above = part.start::<true>() + lanes * vector;
            let [under_left, after]: [S::u8s; 2] = each!(i in [0, 1] => load(s, &planes[EXPONENTS + 1][above + i..]));
            let [before, under_right]: [S::u8s; 2] =
                each!(i in [0, 1] => load(s, &planes[EXPONENTS + 3][above + i - 1..]));
            let (north_west, north_east) = (under_left.max(before & west), under_right.max(after & east));
            // Only a quad of two or more significant samples uses the prediction. No such quad has the same digits
            // modulo 16 as one of fewer.
            let drops = bytes!(|i| if matches!(i, 0 | 1 | 3 | 9 | 11) { 255 } else { 1 });
            let drop = s.pick_by_nibble(S::u8s::block_splat(drops.simd_into(s)), rho);
            let kappa = north_west.max(north_east).saturating_sub(drop).max(SIGNIFICANT + 1);
            ([north_west, (left[2] | left[3]) & west, north_east], kappa)
        };
        let context = [first.min(128), second.min(1) | third.min(2)];
        let bound = a.max(b).max(c.max(d)).max(kappa);
        // Without an offset, this matches no exponent.
        let top = bound.simd_eq(kappa).select(!zero, bound);
        let tops = each!(n in [0, 1, 2, 3] => {
            [a, b, c, d][n].simd_eq(top).select(S::u8s::splat(s, codeword_index(0, 0, 1 << n) as u8), zero)
        });
        let low = (context[0] + rho + tops[0]) + (tops[1] + tops[2] + tops[3]);
        for (half, own) in s.zip::<1, _>(low, context[1]).into_iter().enumerate() {
            store(own.bitcast::<S::u16s>(), &mut indices[!TOP as usize * LOWER + lanes * vector + half * lanes / 2..]);
        }
        store(bound - SIGNIFICANT, &mut planes[BOUNDS][at..]);
        store(bound - kappa, &mut planes[OFFSETS][at..]);

        let present = (context[0] | context[1]).simd_eq(0) & (west | east).cast_signed().simd_lt(0);
        for (kind, symbols) in symbols[..2].iter_mut().enumerate() {
            let own = if kind == 0 { present } else { present & rho.simd_ne(0) };
            if TOP {
                let thirds =
                    ones(smaller_offsets::<S>(bound - kappa).simd_gt(2 * kind as u8)).bitcast::<S::u16s>() >> 8;
                let halves: [S::u16s; 2] = ones(own).bitcast::<S::u16s>().interleave(thirds).into();
                each!(half in [0, 1] => {
                    put::<S>(halves[half].bitcast::<S::i8s>().simd_lt(0), &mut symbols[lanes / 8 * (2 * vector + half)..])
                });
            } else {
                put::<S>(own, &mut symbols[across / QUADS * 4 + lanes / 8 * vector..]);
            }
        }
    }
}

#[inline(always)]
fn put<S: Lanes>(bits: S::mask8s, to: &mut [u8]) {
    to[..S::u8s::LEN / 8].copy_from_slice(&bits.to_bitmask().to_le_bytes()[..S::u8s::LEN / 8]);
}
