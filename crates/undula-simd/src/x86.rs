//! The lane operations on AVX2, which AVX-512 has too.

use super::Lanes;
use fearless_simd::{prelude::*, *};
use std::arch::{asm, x86_64::*};

macro_rules! binary {
    ($simd:ident, $intrinsic:ident, $a:expr, $b:expr) => {{
        let (a, b) = ($a.to_bytes().into(), $b.to_bytes().into());
        // SAFETY: the token proves that AVX2 is present.
        u8x32::simd_from($simd, unsafe { $intrinsic(a, b) }).bitcast()
    }};
}

macro_rules! avx2_operations {
    () => {
        #[inline(always)]
        fn pick(self, table: u8x32<Self>, index: u8x32<Self>) -> u8x32<Self> {
            binary!(self, _mm256_shuffle_epi8, table, index)
        }

        #[inline(always)]
        fn zip<const SIZE: usize, V: Bytes<Bytes = u8x32<Self>>>(self, a: V, b: V) -> [V; 2] {
            let (a, b) = (a.to_bytes(), b.to_bytes());
            match SIZE {
                1 => [binary!(self, _mm256_unpacklo_epi8, a, b), binary!(self, _mm256_unpackhi_epi8, a, b)],
                2 => [binary!(self, _mm256_unpacklo_epi16, a, b), binary!(self, _mm256_unpackhi_epi16, a, b)],
                4 => [binary!(self, _mm256_unpacklo_epi32, a, b), binary!(self, _mm256_unpackhi_epi32, a, b)],
                _ => [binary!(self, _mm256_unpacklo_epi64, a, b), binary!(self, _mm256_unpackhi_epi64, a, b)],
            }
        }

        #[inline(always)]
        fn pack16(self, a: u16x16<Self>, b: u16x16<Self>) -> u8x32<Self> {
            binary!(self, _mm256_packus_epi16, a, b)
        }

        #[inline(always)]
        fn pack32(self, a: u32x8<Self>, b: u32x8<Self>) -> u16x16<Self> {
            binary!(self, _mm256_packus_epi32, a, b)
        }

        #[inline(always)]
        fn pack32_signed(self, a: i32x8<Self>, b: i32x8<Self>) -> i16x16<Self> {
            binary!(self, _mm256_packs_epi32, a, b)
        }

        #[inline(always)]
        fn pack16_signed(self, a: i16x16<Self>, b: i16x16<Self>) -> i8x32<Self> {
            binary!(self, _mm256_packs_epi16, a, b)
        }

        #[inline(always)]
        fn pair_products8(self, factors: u8x32<Self>, values: u8x32<Self>) -> u16x16<Self> {
            binary!(self, _mm256_maddubs_epi16, factors, values)
        }

        #[inline(always)]
        fn pair_products16(self, factors: u16x16<Self>, values: u16x16<Self>) -> u32x8<Self> {
            binary!(self, _mm256_madd_epi16, factors, values)
        }

        #[inline(always)]
        fn rounded_quarter(self, a: i16x16<Self>) -> i16x16<Self> {
            binary!(self, _mm256_mulhrs_epi16, a, i16x16::splat(self, 1 << 13))
        }

        #[inline(always)]
        fn where_set(self, test: u8x32<Self>, value: u8) -> u8x32<Self> {
            binary!(self, _mm256_sign_epi8, u8x32::splat(self, value), test)
        }

        #[inline(always)]
        fn shift_left64(self, value: u64x4<Self>, count: u64x4<Self>) -> u64x4<Self> {
            binary!(self, shift_left64, value, count)
        }

        #[inline(always)]
        fn shifted_out64(self, value: u64x4<Self>, count: u64x4<Self>) -> u64x4<Self> {
            binary!(self, shift_right64, value, u64x4::splat(self, 64) - count)
        }

        #[inline(always)]
        fn average8(self, a: u8x32<Self>, b: u8x32<Self>) -> u8x32<Self> {
            binary!(self, _mm256_avg_epu8, a, b)
        }

        #[inline(always)]
        fn average16(self, a: u16x16<Self>, b: u16x16<Self>) -> u16x16<Self> {
            binary!(self, _mm256_avg_epu16, a, b)
        }

        #[inline(always)]
        fn with_sign(self, a: i16x16<Self>, sign: i16x16<Self>) -> i16x16<Self> {
            binary!(self, _mm256_sign_epi16, a, sign)
        }

        #[inline(always)]
        fn funnel(self, low: u32x8<Self>, high: u32x8<Self>, count: u32x8<Self>) -> u32x8<Self> {
            // SAFETY: the token proves that AVX2 is present.
            let high = unsafe { shift_left(high.into(), (u32x8::splat(self, 32) - count).into()) };
            low >> count | u32x8::simd_from(self, high)
        }

        #[inline(always)]
        fn round_to_int(self, values: f32x8<Self>) -> i32x8<Self> {
            // SAFETY: the token proves that AVX2 is present.
            unsafe { _mm256_cvtps_epi32(values.into()) }.simd_into(self)
        }

        #[inline(always)]
        fn saturate_to_bytes(self, [a, b, c, d]: [i32x8<Self>; 4]) -> i8x32<Self> {
            let first: u8x32<Self> = binary!(self, _mm256_packs_epi32, a, b);
            let second: u8x32<Self> = binary!(self, _mm256_packs_epi32, c, d);
            let bytes: u8x32<Self> = binary!(self, _mm256_packs_epi16, first, second);
            let order: i32x8<Self> = [0, 4, 1, 5, 2, 6, 3, 7].simd_into(self);
            binary!(self, _mm256_permutevar8x32_epi32, bytes, order)
        }

        #[inline(always)]
        fn prefetch<T>(self, address: *const T) {
            // SAFETY: a prefetch cannot fault.
            unsafe { _mm_prefetch::<_MM_HINT_T0>(address.cast()) }
        }

        #[inline(always)]
        unsafe fn gather(self, table: &[u16; 1024], index: &[u16; 16]) -> u16x16<Self> {
            // SAFETY: the token proves that AVX2 is present, and the caller bounds the indices.
            unsafe { _mm256_set_m128i(gather8(table, index[8..].as_ptr()), gather8(table, index.as_ptr())) }
                .simd_into(self)
        }
    };
}

impl Lanes for Avx2 {
    avx2_operations!();
}

impl Lanes for Avx512 {
    avx2_operations!();
}

/// A count of the lane's width gives 0. From the intrinsics, the compiler makes three instructions.
macro_rules! shift {
    ($name:ident, $instruction:literal) => {
        #[inline]
        #[target_feature(enable = "avx2")]
        fn $name(value: __m256i, count: __m256i) -> __m256i {
            let result;
            // SAFETY: touches only its operands.
            unsafe {
                asm!($instruction, lateout(ymm_reg) result, in(ymm_reg) value, in(ymm_reg) count,
                    options(pure, nomem, nostack, preserves_flags));
            }
            result
        }
    };
}
shift!(shift_left, "vpsllvd {}, {}, {}");
shift!(shift_left64, "vpsllvq {}, {}, {}");
shift!(shift_right64, "vpsrlvq {}, {}, {}");

/// On Zen 3, inserts from memory beat `vpgatherdd`. Written out, because the compiler either takes
/// the indices from the vector by shuffles, or loads them all at once and spills.
///
/// # Safety
/// `index` points to eight indices under 1,024.
#[inline]
#[target_feature(enable = "avx2")]
unsafe fn gather8(table: &[u16; 1024], index: *const u16) -> __m128i {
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
