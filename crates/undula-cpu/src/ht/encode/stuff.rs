//! Bit stuffing (T.814 7.1). In MagSgn and VLC it is rare, so it comes after packing,
//! and each run between two stuffed bits is one shifted copy.

use super::bits::Raw;
use fearless_simd::prelude::*;
use undula_simd::{Lanes, each, load, store};

/// A vector of bytes from a bit position.
#[inline(always)]
fn bytes_at<S: Lanes>(s: S, raw: &Raw, byte: usize, shift: usize) -> S::u8s {
    let [low, high] =
        each!(i in [0, 1] => load::<S, S::u8s>(s, &raw.bytes[byte as u16 as usize + i..]).bitcast::<S::u64s>());
    let [right, left] = each!(count in [shift, 8 - shift] => S::u64s::splat(s, count as u64));
    (low >> right | high << left).to_bytes()
}

/// Stuffs MagSgn, which ones follow, and returns the bytes written.
#[inline(always)]
pub fn magsgn<S: Lanes>(s: S, raw: &Raw, out: &mut [u8]) -> usize {
    let (bits, lanes) = (raw.bits, S::u8s::LEN);
    let (mut read, mut written) = (0, 0);
    while read < bits {
        let (left, mut at) = ((bits - read).div_ceil(8), 0);
        let run = loop {
            let bytes = bytes_at(s, raw, read / 8 + at, read % 8);
            store(bytes, &mut out[written + at..written + at + lanes]);
            let full = bytes.simd_eq(0xFF).to_bitmask();
            if full != 0 || at + lanes >= left {
                break at + full.trailing_zeros() as usize;
            }
            at += lanes;
        };
        // A final 0xFF is implied.
        if run + 1 >= left {
            return written + run.min(left);
        }
        read += 8 * (run + 1);
        let next = &raw.bytes[(read / 8) as u16 as usize..];
        out[written + run + 1] = (u16::from_le_bytes([next[0], next[1]]) >> (read % 8)) as u8 & 0x7F;
        (read, written) = (read + 7, written + run + 2);
    }
    written
}

/// Stuffs VLC, which zeros follow, backwards from the end of `out`. The first byte is 0xFF.
/// Returns the number of whole bytes, and of bits in the next one.
#[inline(always)]
pub fn vlc<S: Lanes>(s: S, raw: &Raw, out: &mut [u8]) -> (usize, usize) {
    let (bits, lanes) = (raw.bits, S::u8s::LEN);
    // At the start, the byte before a run is the real one. Later it was stuffed, and is under 0x90.
    let (mut read, mut written, mut first) = (8, 1, !0);
    loop {
        let (left, mut at) = (bits - read, 0);
        let run = loop {
            let previous = bytes_at(s, raw, read / 8 + at - 1, read % 8);
            let bytes = bytes_at(s, raw, read / 8 + at, read % 8);
            let end = out.len() - written - at;
            store(bytes.reverse(), &mut out[end - lanes..end]);
            let stuffed = (previous.simd_ge(0x90) & (bytes | 0x80).simd_eq(0xFF)).to_bitmask() & first;
            if stuffed != 0 || 8 * (at + lanes) > left {
                break at + stuffed.trailing_zeros() as usize;
            }
            (at, first) = (at + lanes, !0);
        };
        if 8 * run + 7 > left {
            return (written + left / 8, left % 8);
        }
        (read, written, first) = (read + 8 * run + 7, written + run + 1, !1);
        out[out.len() - written] = 0x7F;
    }
}
