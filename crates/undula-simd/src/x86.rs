//! The lane operations on AVX2 and AVX-512, for vectors of 256 and 512 bits.

use crate::{Lanes, Signed, bytes, each, gather, recast, table};
use fearless_simd::{prelude::*, *};
use std::arch::{asm, x86_64::*};

/// Applies an intrinsic to whole vectors, and gives the type that the caller wants. The second is for 512 bits, which
/// AVX2 takes in halves.
#[macro_export]
macro_rules! intrinsic {
    ($s:ident, $narrow:path, $wide:path; $first:expr $(, $other:expr)*) => {{
        let mut result = $first.to_bytes();
        assert!(size_of_val(&result) >= 32);
        if size_of_val(&result) == 64 && $s.level().as_avx512().is_some() {
            $crate::intrinsic!(@part $s, u8x64, $wide, result, 0, $first $(, $other)*);
        } else {
            for at in [0, 32].into_iter().take(size_of_val(&result) / 32) {
                $crate::intrinsic!(@part $s, u8x32, $narrow, result, at, $first $(, $other)*);
            }
        }
        $crate::recast($s, result)
    }};
    (@part $s:ident, $type:ident, $intrinsic:path, $result:ident, $at:expr $(, $operand:expr)*) => {{
        // SAFETY: the token proves that the instruction set is present.
        #[allow(clippy::macro_metavars_in_unsafe, reason = "its callers pass intrinsics and vectors")]
        let part = unsafe { $intrinsic($($crate::load::<_, $type<_>>($s, &$operand.to_bytes().as_slice()[$at..]).into()),*) };
        $crate::store($type::simd_from($s, part), &mut $result.as_mut_slice()[$at..]);
    }};
}

macro_rules! shared_operations {
    () => {
        #[inline(always)]
        fn pick<V: SimdBase<Self, Element = u8>>(self, table: V, index: V) -> V {
            intrinsic!(self, _mm256_shuffle_epi8, _mm512_shuffle_epi8; table, index)
        }

        #[inline(always)]
        fn pick_by_nibble<V: SimdInt<Self, Element = u8>>(self, table: V, index: V) -> V {
            self.pick(table, index)
        }

        #[inline(always)]
        fn zip<const SIZE: usize, V: SimdBase<Self>>(self, a: V, b: V) -> [V; 2] {
            match SIZE {
                1 => [
                    intrinsic!(self, _mm256_unpacklo_epi8, _mm512_unpacklo_epi8; a, b),
                    intrinsic!(self, _mm256_unpackhi_epi8, _mm512_unpackhi_epi8; a, b),
                ],
                2 => [
                    intrinsic!(self, _mm256_unpacklo_epi16, _mm512_unpacklo_epi16; a, b),
                    intrinsic!(self, _mm256_unpackhi_epi16, _mm512_unpackhi_epi16; a, b),
                ],
                4 => [
                    intrinsic!(self, _mm256_unpacklo_epi32, _mm512_unpacklo_epi32; a, b),
                    intrinsic!(self, _mm256_unpackhi_epi32, _mm512_unpackhi_epi32; a, b),
                ],
                _ => [
                    intrinsic!(self, _mm256_unpacklo_epi64, _mm512_unpacklo_epi64; a, b),
                    intrinsic!(self, _mm256_unpackhi_epi64, _mm512_unpackhi_epi64; a, b),
                ],
            }
        }

        #[inline(always)]
        fn pack16<V: SimdBase<Self, Element = u16>>(self, a: V, b: V) -> V::ByteVector {
            intrinsic!(self, _mm256_packus_epi16, _mm512_packus_epi16; a, b)
        }

        #[inline(always)]
        fn pack32<V: SimdNarrow<Self, Element = u32>>(self, a: V, b: V) -> V::Narrowed {
            intrinsic!(self, _mm256_packus_epi32, _mm512_packus_epi32; a, b)
        }

        #[inline(always)]
        fn pack32_signed<V: SimdNarrow<Self, Element = i32>>(self, a: V, b: V) -> V::Narrowed {
            intrinsic!(self, _mm256_packs_epi32, _mm512_packs_epi32; a, b)
        }

        #[inline(always)]
        fn pack16_signed<V: SimdNarrow<Self, Element = i16>>(self, a: V, b: V) -> V::Narrowed {
            intrinsic!(self, _mm256_packs_epi16, _mm512_packs_epi16; a, b)
        }

        #[inline(always)]
        fn pair_products8<V: SimdIntWiden<Self, Element = u8>>(self, a: V, b: V) -> V::Widened {
            intrinsic!(self, _mm256_maddubs_epi16, _mm512_maddubs_epi16; a, b)
        }

        #[inline(always)]
        fn pair_products16<V: SimdIntWiden<Self, Element = u16>>(self, a: V, b: V) -> V::Widened {
            intrinsic!(self, _mm256_madd_epi16, _mm512_madd_epi16; a, b)
        }

        #[inline(always)]
        fn average8<V: SimdInt<Self, Element = u8>>(self, a: V, b: V) -> V {
            intrinsic!(self, _mm256_avg_epu8, _mm512_avg_epu8; a, b)
        }

        #[inline(always)]
        fn average16<V: SimdInt<Self, Element = u16>>(self, a: V, b: V) -> V {
            intrinsic!(self, _mm256_avg_epu16, _mm512_avg_epu16; a, b)
        }

        #[inline(always)]
        fn rounded_quarter<V: SimdInt<Self, Element = i16>>(self, a: V) -> V {
            intrinsic!(self, _mm256_mulhrs_epi16, _mm512_mulhrs_epi16; a, V::splat(self, 1 << 13))
        }

        #[inline(always)]
        fn rounded_product(self, a: Self::i16s, b: Self::i16s) -> Self::i16s {
            intrinsic!(self, _mm256_mulhrs_epi16, _mm512_mulhrs_epi16; a, b)
        }

        #[inline(always)]
        fn high_product(self, a: Self::i16s, b: Self::i16s) -> Self::i16s {
            intrinsic!(self, _mm256_mulhi_epi16, _mm512_mulhi_epi16; a, b)
        }

        #[inline(always)]
        fn constant<V: SimdBase<Self>>(self, constant: V) -> V {
            intrinsic!(self, opaque256, opaque512; constant)
        }

        #[inline(always)]
        fn weigh_pairs(self, values: Self::u8s, weights: Self::i8s) -> Self::i16s {
            intrinsic!(self, _mm256_maddubs_epi16, _mm512_maddubs_epi16; values, weights)
        }

        #[inline(always)]
        fn close_gaps(self, halves: Self::u64s, gaps: Self::u64s) -> Self::u64s {
            let joined: Self::u64s = intrinsic!(self, shift_left32, _mm512_sllv_epi32; halves, gaps);
            intrinsic!(self, shift_right64, _mm512_srlv_epi64; joined, gaps)
        }

        #[inline(always)]
        fn with_sign<V: SimdInt<Self, Element = i16>>(self, a: V, sign: V) -> V {
            intrinsic!(self, _mm256_sign_epi16, with_sign512; a, sign)
        }

        #[inline(always)]
        fn shift_left64<V: SimdInt<Self, Element = u64>>(self, value: V, count: V) -> V {
            intrinsic!(self, shift_left64, _mm512_sllv_epi64; value, count)
        }

        #[inline(always)]
        fn shifted_out64<V: SimdInt<Self, Element = u64>>(self, value: V, count: V) -> V {
            intrinsic!(self, shift_right64, _mm512_srlv_epi64; value, V::splat(self, 64) - count)
        }

        #[inline(always)]
        fn round_to_int<V: SimdFloat<Self, Element = f32>>(self, values: V) -> Signed<Self, V::Bits> {
            intrinsic!(self, round256, round512; values)
        }

        #[inline(always)]
        fn saturate_to_bytes(self, [a, b, c, d]: [i32x8<Self>; 4]) -> i8x32<Self> {
            let bytes = self.pack16_signed(self.pack32_signed(a, b), self.pack32_signed(c, d));
            let order: i32x8<Self> = [0, 4, 1, 5, 2, 6, 3, 7].simd_into(self);
            // SAFETY: the token proves that AVX2 is present.
            unsafe { _mm256_permutevar8x32_epi32(bytes.into(), order.into()) }.simd_into(self)
        }

        #[inline(always)]
        fn prefetch<T>(self, address: *const T) {
            // SAFETY: a prefetch cannot fault.
            unsafe { _mm_prefetch::<_MM_HINT_T0>(address.cast()) }
        }
    };
}

impl Lanes for Avx2 {
    shared_operations!();

    #[inline(always)]
    fn split_to_bytes(self, vectors: [Self::i16s; 4]) -> [Self::i8s; 2] {
        if Self::i8s::LEN > 32 {
            let [a, b, c, d] = vectors;
            return a.saturating_narrow(b).deinterleave(c.saturating_narrow(d)).into();
        }
        let [a, b, c, d]: [i16x16<Self>; 4] = each!(i in [0, 1, 2, 3] => recast(self, vectors[i]));
        let (first, second) =
            (self.pack16_signed(a, b).to_bytes().split(), self.pack16_signed(c, d).to_bytes().split());
        let order = self.constant(table(self, bytes!(|i| i % 8 * 2 + i / 8)));
        let parts =
            self.zip::<4, _>(self.pick(first.0.combine(second.0), order), self.pick(first.1.combine(second.1), order));
        each!(i in [0, 1] => recast(self, parts[i]))
    }

    #[inline(always)]
    fn funnel<V: SimdInt<Self, Element = u32>>(self, low: V, high: V, count: V) -> V {
        let high: V = intrinsic!(self, shift_left32, _mm512_sllv_epi32; high, V::splat(self, 32) - count);
        low >> count | high
    }

    #[inline(always)]
    unsafe fn gather<V: SimdBase<Self, Element = u16>>(self, table: &[u16; 1025], index: &[u16], used: usize) -> V {
        // SAFETY: the token proves that AVX2 is present, and the caller bounds the indices.
        unsafe { gather::by_inserts(self, table, index, used) }
    }
}

impl Lanes for Avx512 {
    shared_operations!();

    #[inline(always)]
    fn split_to_bytes(self, [a, b, c, d]: [Self::i16s; 4]) -> [Self::i8s; 2] {
        // Each packed vector gets its even lanes in one half, and its odd ones in the other.
        let order = u8x64::from_fn(self, |at| (at % 32 / 16 * 8 + at % 16 / 4 * 16 + at % 4 * 2 + at / 32) as u8);
        let [first, second] =
            [self.pack16_signed(a, b).swizzle_dyn(order).split(), self.pack16_signed(c, d).swizzle_dyn(order).split()];
        [first.0.combine(second.0), first.1.combine(second.1)]
    }

    #[inline(always)]
    fn funnel<V: SimdInt<Self, Element = u32>>(self, low: V, high: V, count: V) -> V {
        intrinsic!(self, _mm256_shrdv_epi32, _mm512_shrdv_epi32; low, high, count)
    }

    #[inline(always)]
    unsafe fn gather<V: SimdBase<Self, Element = u16>>(self, table: &[u16; 1025], index: &[u16], used: usize) -> V {
        // SAFETY: the token proves that AVX-512 is present, and the caller bounds the indices.
        unsafe {
            match V::LEN == 32 && used > 16 && *gather::INSTRUCTION_IS_QUICKER {
                true => recast(self, gather::by_instruction(self, table, index)),
                false => gather::by_inserts(self, table, index, used),
            }
        }
    }
}

#[inline]
#[target_feature(enable = "avx512bw")]
fn with_sign512(a: __m512i, sign: __m512i) -> __m512i {
    let a = _mm512_maskz_mov_epi16(_mm512_test_epi16_mask(sign, sign), a);
    _mm512_mask_sub_epi16(a, _mm512_movepi16_mask(sign), _mm512_setzero_si512(), a)
}

#[inline]
#[target_feature(enable = "avx2")]
fn round256(values: __m256i) -> __m256i {
    _mm256_cvtps_epi32(_mm256_castsi256_ps(values))
}

#[inline]
#[target_feature(enable = "avx512f")]
fn round512(values: __m512i) -> __m512i {
    _mm512_cvtps_epi32(_mm512_castsi512_ps(values))
}

macro_rules! opaque {
    ($name:ident, $feature:literal, $type:ty, $class:ident) => {
        #[inline]
        #[target_feature(enable = $feature)]
        fn $name(mut value: $type) -> $type {
            // SAFETY: it has no instruction.
            unsafe { asm!("/* {} */", inout($class) value, options(pure, nomem, nostack, preserves_flags)) };
            value
        }
    };
}
opaque!(opaque256, "avx2", __m256i, ymm_reg);
opaque!(opaque512, "avx512f", __m512i, zmm_reg);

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
shift!(shift_left32, "vpsllvd {}, {}, {}");
shift!(shift_left64, "vpsllvq {}, {}, {}");
shift!(shift_right64, "vpsrlvq {}, {}, {}");
