//! The lane operations that `fearless_simd` lacks, in portable forms. `x86` overrides them.
//!
//! "Within halves" means within each 128 bits, where shuffles are cheap on every instruction set.

use fearless_simd::{prelude::*, *};

pub trait Lanes: Simd {
    /// Byte look-up within halves. An index from 128 gives 0; one from 16 to 127 gives anything.
    #[inline(always)]
    fn pick(self, table: u8x32<Self>, index: u8x32<Self>) -> u8x32<Self> {
        let (table, index) = (table.split(), index.split());
        table.0.swizzle_dyn_precise(index.0).combine(table.1.swizzle_dyn_precise(index.1))
    }

    /// Interleaves elements of `SIZE` bytes within halves.
    #[inline(always)]
    fn zip<const SIZE: usize, V: Bytes<Bytes = u8x32<Self>>>(self, a: V, b: V) -> [V; 2] {
        macro_rules! as_halves {
            ($type:ident) => {{
                let (a, b) = (a.bitcast::<$type<Self>>().split(), b.bitcast::<$type<Self>>().split());
                let (low, high) = (a.0.interleave(b.0), a.1.interleave(b.1));
                [low.0.combine(high.0).bitcast(), low.1.combine(high.1).bitcast()]
            }};
        }
        match SIZE {
            1 => as_halves!(u8x32),
            2 => as_halves!(u16x16),
            4 => as_halves!(u32x8),
            _ => as_halves!(u64x4),
        }
    }

    /// Narrows values under 256, within halves.
    #[inline(always)]
    fn pack16(self, a: u16x16<Self>, b: u16x16<Self>) -> u8x32<Self> {
        let (a, b) = (a.split(), b.split());
        a.0.narrow(b.0).combine(a.1.narrow(b.1))
    }

    /// Narrows values under 65,536, within halves.
    #[inline(always)]
    fn pack32(self, a: u32x8<Self>, b: u32x8<Self>) -> u16x16<Self> {
        let (a, b) = (a.split(), b.split());
        a.0.narrow(b.0).combine(a.1.narrow(b.1))
    }

    /// Narrows with saturation, within halves.
    #[inline(always)]
    fn pack32_signed(self, a: i32x8<Self>, b: i32x8<Self>) -> i16x16<Self> {
        let (a, b) = (a.split(), b.split());
        a.0.saturating_narrow(b.0).combine(a.1.saturating_narrow(b.1))
    }

    /// Narrows with saturation, within halves.
    #[inline(always)]
    fn pack16_signed(self, a: i16x16<Self>, b: i16x16<Self>) -> i8x32<Self> {
        let (a, b) = (a.split(), b.split());
        a.0.saturating_narrow(b.0).combine(a.1.saturating_narrow(b.1))
    }

    /// Sums the products of neighbouring lanes. `values` and the sums leave their top bits clear.
    #[inline(always)]
    fn pair_products8(self, factors: u8x32<Self>, values: u8x32<Self>) -> u16x16<Self> {
        let (a, b): (u16x16<Self>, u16x16<Self>) = (factors.bitcast(), values.bitcast());
        (a & 0xFF) * (b & 0xFF) + (a >> 8) * (b >> 8)
    }

    /// The same, for inputs that both leave their top bits clear.
    #[inline(always)]
    fn pair_products16(self, factors: u16x16<Self>, values: u16x16<Self>) -> u32x8<Self> {
        let (a, b): (u32x8<Self>, u32x8<Self>) = (factors.bitcast(), values.bitcast());
        (a & 0xFFFF) * (b & 0xFFFF) + (a >> 16) * (b >> 16)
    }

    /// `(a + 2) >> 2`, without overflow.
    #[inline(always)]
    fn rounded_quarter(self, a: i16x16<Self>) -> i16x16<Self> {
        ((a >> 1) + 1) >> 1
    }

    /// `value` where `test`, which is under 128, is not 0. Elsewhere 0.
    #[inline(always)]
    fn where_set(self, test: u8x32<Self>, value: u8) -> u8x32<Self> {
        !crate::ones(test.simd_eq(0)) & value
    }

    /// For counts under 64.
    #[inline(always)]
    fn shift_left64(self, value: u64x4<Self>, count: u64x4<Self>) -> u64x4<Self> {
        value << count
    }

    /// The bits that [`Self::shift_left64`] loses.
    #[inline(always)]
    fn shifted_out64(self, value: u64x4<Self>, count: u64x4<Self>) -> u64x4<Self> {
        (value >> 1) >> (count ^ 63)
    }

    /// `(a + b + 1) / 2`, without overflow.
    #[inline(always)]
    fn average8(self, a: u8x32<Self>, b: u8x32<Self>) -> u8x32<Self> {
        (a | b) - ((a ^ b) >> 1)
    }

    /// `(a + b + 1) / 2`, without overflow.
    #[inline(always)]
    fn average16(self, a: u16x16<Self>, b: u16x16<Self>) -> u16x16<Self> {
        (a | b) - ((a ^ b) >> 1)
    }

    /// `a * signum(sign)`.
    #[inline(always)]
    fn with_sign(self, a: i16x16<Self>, sign: i16x16<Self>) -> i16x16<Self> {
        a * sign.clamp(-1, 1)
    }

    /// The low word of `(high, low) >> count`, for counts under 32.
    #[inline(always)]
    fn funnel(self, low: u32x8<Self>, high: u32x8<Self>, count: u32x8<Self>) -> u32x8<Self> {
        (low >> count) | ((high << 1) << (count ^ 31))
    }

    /// To the nearest integer, ties to even. Anything for a value that does not fit.
    #[inline(always)]
    fn round_to_int(self, values: f32x8<Self>) -> i32x8<Self> {
        values.round_ties_even().to_int()
    }

    /// Narrows with saturation, keeping the order.
    #[inline(always)]
    fn saturate_to_bytes(self, [a, b, c, d]: [i32x8<Self>; 4]) -> i8x32<Self> {
        a.saturating_narrow(b).saturating_narrow(c.saturating_narrow(d))
    }

    /// Hints that the cache line at `address` is about to be read. Any address is allowed.
    #[inline(always)]
    fn prefetch<T>(self, _address: *const T) {}

    /// `table[index]` for each lane.
    ///
    /// # Safety
    /// Every index is under 1,024.
    #[inline(always)]
    unsafe fn gather(self, table: &[u16; 1024], index: &[u16; 16]) -> u16x16<Self> {
        u16x16::from_fn(self, |lane| table[index[lane] as usize % 1024])
    }
}

impl Lanes for Fallback {}
#[cfg(target_arch = "aarch64")]
impl Lanes for Neon {}
