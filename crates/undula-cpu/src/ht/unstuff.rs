//! Removes bit stuffing from the MagSgn and VLC streams (T.814 7.1), so that a reader may start at
//! any bit. Both come out running forwards, least significant bit first.

use fearless_simd::{prelude::*, *};
use undula_simd::{Lanes, each};

/// Unstuffed bytes and whatever follows them, so that a load at any 16-bit offset needs no check.
pub type Stream = [u8; REACH];
pub const REACH: usize = 65536 + 16;
/// Readable bytes needed before a stream.
pub const LEAD: usize = 2;
/// The same for the VLC bytes, while they still run backwards.
pub const VLC_LEAD: usize = 32;
/// Readable bytes needed after a stream, and writable ones after its copy.
pub const SLACK: usize = 64;

/// Copies `length` MagSgn bytes, which start at `source[LEAD]`, and adds the byte of ones that an
/// encoder may drop. Returns how many bits that makes.
#[inline(always)]
pub fn magsgn<S: Lanes>(s: S, source: &[u8], length: usize, out: &mut [u8]) -> usize {
    let end = copy::<S, false>(s, source, length, out);
    out[end / 8] |= 0xFF << (end % 8);
    out[end / 8 + 1] = 0xFF;
    end + 8
}

/// Copies the last `length` bytes of `segment`, in reverse. The VLC bits start at bit 4 of `out`.
/// `VLC_LEAD` bytes precede them, and `scratch` has room for them, `LEAD` and `SLACK`.
/// Returns the bit at which they end.
#[inline(always)]
pub fn vlc<S: Lanes>(s: S, segment: &[u8], length: usize, scratch: &mut [u8], out: &mut [u8]) -> usize {
    let chunks = segment.rchunks_exact(32).take(length.div_ceil(32));
    for (from, to) in chunks.zip(scratch[LEAD - 1..].chunks_exact_mut(32)) {
        u8x32::from_slice(s, from).reverse().store_slice(to);
    }
    // The 12 bits that hold the suffix length read as ones.
    scratch[LEAD - 1] = 0xFF;
    scratch[LEAD] |= 0x0F;
    copy::<S, true>(s, scratch, length - 1, out)
}

/// Stuffed bits are rare, so each run between two is one shifted copy. Returns the bits written.
#[inline(always)]
fn copy<S: Lanes, const VLC: bool>(s: S, source: &[u8], length: usize, out: &mut [u8]) -> usize {
    let (mut read, mut written, lanes) = (0, 0, S::U8::LEN);
    while read < length {
        let (source, out, left) = (&source[read..], &mut out[written / 8..], length - read);
        let shift = (written % 8) as u32;
        let first = (out[0] & !(0xFF << shift)) | source[LEAD] << shift;
        // Bit i of `stuffed` is about byte i - 1, so that a run's last partial byte is stored too.
        let (count, mut in_run) = (left / lanes + 1, if VLC || read > 0 { !1 } else { !3 });
        let source = &source[..lanes * count + LEAD];
        let [earlier, previous, current] =
            each!(skip in [0, 1, 2] => source[skip..][..lanes * count].chunks_exact(lanes));
        let chunks = earlier.zip(previous).zip(current).zip(out[..lanes * count].chunks_exact_mut(lanes));
        let mut run = lanes * count;
        for (index, (((earlier, previous), current), out)) in chunks.enumerate() {
            let [earlier, previous, current] =
                each!(i in [0, 1, 2] => S::U8::from_slice(s, [earlier, previous, current][i]));
            let shifted = current.bitcast::<S::U32>() << shift | previous.bitcast::<S::U32>() >> (8 - shift);
            shifted.to_bytes().store_slice(out);
            let stuffed =
                if VLC { earlier.simd_ge(0x90) & (previous | 0x80).simd_eq(0xFF) } else { earlier.simd_eq(0xFF) };
            let stuffed = stuffed.to_bitmask() & std::mem::replace(&mut in_run, !0);
            if stuffed != 0 {
                run = lanes * index + stuffed.trailing_zeros() as usize;
                break;
            }
        }
        out[0] = first;
        written += if run <= left { 8 * run - 1 } else { 8 * left };
        read += run;
    }
    written
}
