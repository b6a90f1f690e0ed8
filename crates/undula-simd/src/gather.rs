//! Look-ups in a table of 1,024 words, on x86.

use crate::{each, load, recast};
use fearless_simd::{prelude::*, *};
use std::arch::{asm, x86_64::*};
use std::sync::LazyLock;

/// For 32 lanes, that is so on Intel's processors. On AMD's, inserts are quicker.
pub static INSTRUCTION_IS_QUICKER: LazyLock<bool> = LazyLock::new(|| __cpuid(0).ebx.to_le_bytes() == *b"Genu");

/// # Safety
/// Every index is under 1,024.
#[inline(always)]
pub unsafe fn by_instruction(s: Avx512, table: &[u16; 1025], index: &[u16]) -> u32x16<Avx512> {
    let (index, table): (u32x16<Avx512>, _) = (load::<_, u16x32<Avx512>>(s, index).bitcast(), table.as_ptr().cast());
    // SAFETY: the token proves that AVX-512 is present. Each load takes an entry that the caller bounds, and the next.
    let [even, odd] = unsafe {
        [
            _mm512_i32gather_epi32::<2>((index & 0xFFFF).into(), table),
            _mm512_i32gather_epi32::<2>((index >> 16).into(), table),
        ]
    };
    u32x16::simd_from(s, even) & 0xFFFF | u32x16::simd_from(s, odd) << 16
}

/// # Safety
/// AVX2 is present, and every index is under 1,024.
#[inline(always)]
pub unsafe fn by_inserts<S: Simd, V: SimdBase<S, Element = u16>>(
    s: S,
    table: &[u16; 1025],
    index: &[u16],
    used: usize,
) -> V {
    let index = &index[..V::LEN];
    let [a, b, c, d] = each!(first in [0, 8, 16, 24] => match first == 0 || first < used.min(V::LEN) {
        // SAFETY: the caller promises both.
        true => u16x8::simd_from(s, unsafe { gather8(table, index[first..].as_ptr()) }),
        false => u16x8::splat(s, 0),
    });
    if V::LEN == 16 { recast(s, a.combine(b)) } else { recast(s, a.combine(b).combine(c.combine(d))) }
}

/// Written out, because the compiler either takes the indices from the vector by shuffles, or loads them all at once
/// and spills.
///
/// # Safety
/// `index` points to eight indices under 1,024.
#[inline]
#[target_feature(enable = "avx2")]
unsafe fn gather8(table: &[u16; 1025], index: *const u16) -> __m128i {
    let result;
    // SAFETY: reads only those indices and their entries.
    unsafe {
        asm!(
            "vpxor {result}, {result}, {result}",
            ".irp lane, 0, 2, 4, 6",
            r"mov {odd:e}, [{index} + 2 * \lane]",
            "movzx {even:e}, {odd:x}",
            "shr {odd:e}, 16",
            r"vpinsrw {result}, {result}, word ptr [{table} + 2 * {even}], \lane",
            r"vpinsrw {result}, {result}, word ptr [{table} + 2 * {odd}], \lane + 1",
            ".endr",
            table = in(reg) table,
            index = in(reg) index,
            even = out(reg) _,
            odd = out(reg) _,
            result = out(xmm_reg) result,
            options(pure, readonly, nostack),
        );
    }
    result
}
