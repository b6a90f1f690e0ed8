//! The lane operations that `fearless_simd` lacks, in portable forms and for vectors of any width. `x86` overrides them.
//!
//! A "block" is 128 bits, within which shuffles are cheap on every instruction set.

use crate::{Wide, recast, store};
use fearless_simd::{prelude::*, *};

/// `$body` for each block of two vectors, as the type that the caller wants.
macro_rules! by_blocks {
    ($s:ident, $type:ident, |$a:ident, $b:ident| $body:expr) => {{
        let (mut result, second) = ($a.to_bytes(), $b.to_bytes());
        for (to, from) in result.as_mut_slice().chunks_exact_mut(16).zip(second.as_slice().chunks_exact(16)) {
            let $a: $type<Self> = u8x16::from_slice($s, to).bitcast();
            let $b: $type<Self> = u8x16::from_slice($s, from).bitcast();
            store($body.to_bytes(), to);
        }
        recast($s, result)
    }};
}

pub trait Lanes: Wide {
    /// Byte look-up within blocks. An index from 128 gives 0; one from 16 to 127 gives anything.
    #[inline(always)]
    fn pick<V: SimdBase<Self, Element = u8>>(self, table: V, index: V) -> V {
        by_blocks!(self, u8x16, |table, index| table.swizzle_dyn_precise(index))
    }

    /// The same by the low four bits of indices under 128.
    #[inline(always)]
    fn pick_by_nibble<V: SimdInt<Self, Element = u8>>(self, table: V, index: V) -> V {
        self.pick(table, index & 15)
    }

    /// Interleaves elements of `SIZE` bytes within blocks.
    #[inline(always)]
    fn zip<const SIZE: usize, V: SimdBase<Self>>(self, a: V, b: V) -> [V; 2] {
        macro_rules! both {
            ($type:ident) => {
                [by_blocks!(self, $type, |a, b| a.zip_low(b)), by_blocks!(self, $type, |a, b| a.zip_high(b))]
            };
        }
        match SIZE {
            1 => both!(u8x16),
            2 => both!(u16x8),
            4 => both!(u32x4),
            _ => both!(u64x2),
        }
    }

    /// Narrows values under 256, within blocks.
    #[inline(always)]
    fn pack16<V: SimdBase<Self, Element = u16>>(self, a: V, b: V) -> V::ByteVector {
        by_blocks!(self, u16x8, |a, b| a.narrow(b))
    }

    /// Narrows values under 65,536, within blocks.
    #[inline(always)]
    fn pack32<V: SimdNarrow<Self, Element = u32>>(self, a: V, b: V) -> V::Narrowed {
        by_blocks!(self, u32x4, |a, b| a.narrow(b))
    }

    /// Narrows with saturation, within blocks.
    #[inline(always)]
    fn pack32_signed<V: SimdNarrow<Self, Element = i32>>(self, a: V, b: V) -> V::Narrowed {
        by_blocks!(self, i32x4, |a, b| a.saturating_narrow(b))
    }

    /// Narrows with saturation, within blocks.
    #[inline(always)]
    fn pack16_signed<V: SimdNarrow<Self, Element = i16>>(self, a: V, b: V) -> V::Narrowed {
        by_blocks!(self, i16x8, |a, b| a.saturating_narrow(b))
    }

    /// Sums the products of neighbouring lanes. `values` and the sums leave their top bits clear.
    #[inline(always)]
    fn pair_products8<V: SimdIntWiden<Self, Element = u8>>(self, factors: V, values: V) -> V::Widened {
        by_blocks!(self, u16x8, |factors, values| (factors & 0xFF) * (values & 0xFF) + (factors >> 8) * (values >> 8))
    }

    /// The same, for inputs that both leave their top bits clear.
    #[inline(always)]
    fn pair_products16<V: SimdIntWiden<Self, Element = u16>>(self, a: V, b: V) -> V::Widened {
        by_blocks!(self, u32x4, |a, b| (a & 0xFFFF) * (b & 0xFFFF) + (a >> 16) * (b >> 16))
    }

    /// `(a + 2) >> 2`, without overflow.
    #[inline(always)]
    fn rounded_quarter<V: SimdInt<Self, Element = i16>>(self, a: V) -> V {
        ((a >> 1) + 1) >> 1
    }

    /// `(a * b + 2^14) >> 15`, where that fits.
    #[inline(always)]
    fn rounded_product(self, a: Self::i16s, b: Self::i16s) -> Self::i16s {
        let (low, high) = a.widening_mul(b);
        ((low + (1 << 14)) >> 15).narrow((high + (1 << 14)) >> 15)
    }

    /// `(a * b) >> 16`.
    #[inline(always)]
    fn high_product(self, a: Self::i16s, b: Self::i16s) -> Self::i16s {
        let (low, high) = a.widening_mul(b);
        (low >> 16).narrow(high >> 16)
    }

    /// Sums the products of neighbouring lanes, which fit 16 bits.
    #[inline(always)]
    fn weigh_pairs(self, values: Self::u8s, weights: Self::i8s) -> Self::i16s {
        let (values, weights): (Self::u16s, Self::i16s) = (values.bitcast(), weights.bitcast());
        (values & 0xFF).cast_signed() * (weights << 8 >> 8) + (values >> 8).cast_signed() * (weights >> 8)
    }

    /// The even lanes and the odd lanes of four vectors, narrowed with saturation.
    #[inline(always)]
    fn split_to_bytes(self, [a, b, c, d]: [Self::i16s; 4]) -> [Self::i8s; 2] {
        a.saturating_narrow(b).deinterleave(c.saturating_narrow(d)).into()
    }

    /// Moves the high half of each lane down over the zeros at the top of the low half, of which there are `gaps`.
    #[inline(always)]
    fn close_gaps(self, halves: Self::u64s, gaps: Self::u64s) -> Self::u64s {
        halves & 0xFFFF_FFFF | (halves >> 32 << 32) >> gaps
    }

    /// For counts under 64.
    #[inline(always)]
    fn shift_left64<V: SimdInt<Self, Element = u64>>(self, value: V, count: V) -> V {
        value << count
    }

    /// The bits that [`Self::shift_left64`] loses.
    #[inline(always)]
    fn shifted_out64<V: SimdInt<Self, Element = u64>>(self, value: V, count: V) -> V {
        (value >> 1) >> (count ^ 63)
    }

    /// `(a + b + 1) / 2`, without overflow.
    #[inline(always)]
    fn average8<V: SimdInt<Self, Element = u8>>(self, a: V, b: V) -> V {
        (a | b) - ((a ^ b) >> 1)
    }

    /// `(a + b + 1) / 2`, without overflow.
    #[inline(always)]
    fn average16<V: SimdInt<Self, Element = u16>>(self, a: V, b: V) -> V {
        (a | b) - ((a ^ b) >> 1)
    }

    /// `a * signum(sign)`.
    #[inline(always)]
    fn with_sign<V: SimdInt<Self, Element = i16>>(self, a: V, sign: V) -> V {
        a * sign.clamp(-1, 1)
    }

    /// The low word of `(high, low) >> count`, for counts under 32.
    #[inline(always)]
    fn funnel<V: SimdInt<Self, Element = u32>>(self, low: V, high: V, count: V) -> V {
        (low >> count) | ((high << 1) << (count ^ 31))
    }

    /// To the nearest integer, ties to even. Anything for a value that does not fit.
    #[inline(always)]
    fn round_to_int<V: SimdFloat<Self, Element = f32>>(self, values: V) -> Signed<Self, V::Bits> {
        let _unused = values;
        by_blocks!(self, f32x4, |values, _unused| values.round_ties_even().to_int::<i32x4<Self>>())
    }

    /// Narrows with saturation, keeping the order.
    #[inline(always)]
    fn saturate_to_bytes(self, [a, b, c, d]: [i32x8<Self>; 4]) -> i8x32<Self> {
        a.saturating_narrow(b).saturating_narrow(c.saturating_narrow(d))
    }

    /// Hints that the cache line at `address` is about to be read. Any address is allowed.
    #[inline(always)]
    fn prefetch<T>(self, _address: *const T) {}

    /// Hides a constant from the compiler, which may otherwise merge shuffles into slower ones.
    #[inline(always)]
    fn constant<V: SimdBase<Self>>(self, constant: V) -> V {
        constant
    }

    /// `table[index]` for at least the first `used` lanes. The table has a spare entry at its end.
    ///
    /// # Safety
    /// Every index is under 1,024.
    #[inline(always)]
    unsafe fn gather<V: SimdBase<Self, Element = u16>>(self, table: &[u16; 1025], index: &[u16], used: usize) -> V {
        debug_assert!(used <= V::LEN);
        V::from_fn(self, |lane| table[index[lane] as usize % 1024])
    }
}

pub type Signed<S, V> = <V as SimdInt<S>>::Signed;

impl Lanes for crate::Portable {}
#[cfg(target_arch = "aarch64")]
impl Lanes for Neon {}
