//! Bit stuffing (T.814 7.1). In MagSgn and VLC it is rare, so it comes after packing,
//! and each run between two stuffed bits is one shifted copy.

use super::bits::Raw;
use fearless_simd::{prelude::*, *};
use undula_simd::{Lanes, each, load, store};

/// The 32 bytes from a bit position.
#[inline(always)]
fn bytes_at<S: Lanes>(s: S, raw: &[u8], byte: usize, shift: usize) -> u8x32<S> {
    let raw = &raw[byte..byte + 33];
    shifted(s, raw, &raw[1..], shift)
}

/// `next` starts a byte later.
#[inline(always)]
fn shifted<S: Lanes>(s: S, bytes: &[u8], next: &[u8], shift: usize) -> u8x32<S> {
    let (low, high) = (load::<S, u8x32<S>>(s, bytes), load::<S, u8x32<S>>(s, next));
    (low.bitcast::<u64x4<S>>() >> shift as u32 | high.bitcast::<u64x4<S>>() << (8 - shift as u32)).to_bytes()
}

/// Stuffs MagSgn, which ones follow, and returns the bytes written.
#[inline(always)]
pub fn magsgn<S: Lanes>(s: S, raw: &Raw, out: &mut [u8]) -> usize {
    let (bits, raw) = (raw.bits, &raw.bytes[..]);
    let (mut read, mut written) = (0, 0);
    while read < bits {
        let left = (bits - read).div_ceil(8);
        let (count, mut run) = (left.div_ceil(32), left);
        let chunks = each!(skip in [0, 1] => &raw[read / 8..][..32 * count + 1][skip..].as_chunks::<32>().0[..count]);
        for (index, out) in out[written..].as_chunks_mut::<32>().0[..count].iter_mut().enumerate() {
            let bytes = shifted(s, &chunks[0][index], &chunks[1][index], read % 8);
            bytes.store_array(out);
            let full = bytes.simd_eq(0xFF).to_bitmask() as u32;
            if full != 0 {
                run = 32 * index + full.trailing_zeros() as usize;
                break;
            }
        }
        // A final 0xFF is implied.
        if run + 1 >= left {
            return written + run.min(left);
        }
        read += 8 * (run + 1);
        out[written + run + 1] = (u16::from_le_bytes([raw[read / 8], raw[read / 8 + 1]]) >> (read % 8)) as u8 & 0x7F;
        (read, written) = (read + 7, written + run + 2);
    }
    written
}

/// Stuffs VLC, which zeros follow, backwards from the end of `out`. The first byte is 0xFF.
/// Returns the number of whole bytes, and of bits in the next one.
#[inline(always)]
pub fn vlc<S: Lanes>(s: S, raw: &Raw, out: &mut [u8]) -> (usize, usize) {
    let (bits, raw) = (raw.bits, &raw.bytes[..]);
    // At the start, the byte before a run is the real one. Later it was stuffed, and is under 0x90.
    let (mut read, mut written, mut first) = (8, 1, !0);
    loop {
        let (left, mut at) = (bits - read, 0);
        let run = loop {
            let previous = bytes_at(s, raw, read / 8 + at - 1, read % 8);
            let bytes = bytes_at(s, raw, read / 8 + at, read % 8);
            let end = out.len() - written - at;
            store(bytes.reverse(), &mut out[end - 32..]);
            let stuffed = (previous.simd_ge(0x90) & (bytes | 0x80).simd_eq(0xFF)).to_bitmask() as u32 & first;
            if stuffed != 0 || 8 * (at + 32) > left {
                break at + stuffed.trailing_zeros() as usize;
            }
            (at, first) = (at + 32, !0);
        };
        if 8 * run + 7 > left {
            return (written + left / 8, left % 8);
        }
        (read, written, first) = (read + 8 * run + 7, written + run + 1, !1);
        out[out.len() - written] = 0x7F;
    }
}
