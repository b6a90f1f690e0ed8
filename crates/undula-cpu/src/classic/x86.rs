//! The lane operations on AVX2 and AVX-512.

use super::ops::{MqLanes, Octets, Words, look_up};
use super::packing;
use super::schedule::BreakEven;
use fearless_simd::{prelude::*, *};
use std::arch::{asm, x86_64::*};
use std::hint::select_unpredictable;
use std::sync::LazyLock;
use undula_simd::{bytes, intrinsic, load, ones};

/// AMD's processors before Zen 3 (family 0x19), and Hygon's, take up to 300 cycles for `pext` and `pdep`.
static SLOW_PEXT: LazyLock<bool> = LazyLock::new(|| {
    let (vendor, signature) = (__cpuid(0).ebx.to_le_bytes(), __cpuid(1).eax);
    matches!(&vendor, b"Auth" | b"Hygo") && (signature >> 8 & 15) + (signature >> 20 & 255) < 0x19
});

macro_rules! apply {
    ($simd:ident, $intrinsic:path, $($operand:expr),*) => {{
        // SAFETY: the token proves that the instruction set is present.
        u8x32::simd_from($simd, unsafe { $intrinsic($($operand.to_bytes().into()),*) }).bitcast()
    }};
}

macro_rules! shared_operations {
    () => {
        const PICK_WRAPS: bool = true;

        #[inline(always)]
        fn weigh(self, weight: Octets<Self>, flag: Octets<Self>) -> Octets<Self> {
            apply!(self, _mm256_sign_epi8, weight, flag)
        }

        #[inline(always)]
        fn top_bits(self, mask: Octets<Self>) -> u32 {
            // SAFETY: the token proves that AVX2 is present.
            unsafe { _mm256_movemask_epi8(mask.into()) as u32 }
        }

        #[inline(always)]
        fn pack_masks(self, masks: Words<Self>) -> Octets<Self> {
            apply!(self, _mm256_packs_epi16, masks[0], masks[1])
        }

        #[inline(always)]
        fn lowest_ones(self, mask: u64, count: u32) -> u64 {
            if !Self::VBMI && *SLOW_PEXT {
                return packing::lowest_ones(mask, count);
            }
            // SAFETY: the token proves that BMI2 is present.
            unsafe { _pdep_u64(_bzhi_u64(!0, select_unpredictable(count < 64, count, 64)), mask) }
        }

        #[inline(always)]
        fn squeeze(self, pairs: Octets<Self>, rows: Octets<Self>) -> [u64; 4] {
            if !Self::VBMI && *SLOW_PEXT {
                // Or the words of the other branch would be put into a vector and taken out again.
                return std::hint::black_box(packing::squeeze(self, pairs, rows)).map(std::hint::black_box);
            }
            let masks = look_up(self, const { packing::pairs(3) }, rows);
            // Through memory, so that the words are not taken out of the vectors by shuffles.
            let words = [*pairs.bitcast::<u64x4<Self>>(), *masks.bitcast::<u64x4<Self>>()];
            let [mut words, masks] = *std::hint::black_box(&words);
            for i in 0..4 {
                // SAFETY: the token proves that BMI2 is present.
                words[i] = unsafe { _pext_u64(words[i], masks[i]) };
            }
            words
        }

        #[inline(always)]
        fn spread(self, bits: [u64; 4], rows: &[u8; 32], to: &mut [u8; 32]) {
            if !Self::VBMI && *SLOW_PEXT {
                return packing::spread(self, bits, rows, to);
            }
            for (i, to) in to.as_chunks_mut().0.iter_mut().enumerate() {
                // SAFETY: the token proves that BMI2 is present.
                *to = unsafe { _pdep_u64(bits[i], packing::eight(rows, i) << 4) }.to_le_bytes();
            }
        }
    };
}

impl MqLanes for Avx2 {
    const BREAK_EVEN: BreakEven = BreakEven { significance: 10, refinement: 3 };
    const ENCODER_BREAK_EVEN: usize = 6;

    shared_operations!();

    #[inline(always)]
    fn choose<V: Bytes<Bytes = Octets<Self>>>(self, mask: V, set: V, clear: V) -> V {
        apply!(self, _mm256_blendv_epi8, clear, set, mask)
    }

    #[inline(always)]
    fn select_in_cell(self, mask: Self::U8, set: Self::U8, clear: Self::U8) -> Self::U8 {
        self.choose(self.opaque(mask), set, clear)
    }

    #[inline(always)]
    fn opaque<V: Bytes<Bytes = Octets<Self>>>(self, value: V) -> V {
        apply!(self, opaque, value)
    }

    #[inline(always)]
    fn shift_in<V: SimdInt<Self, Element = u16>>(self, high: V, low: V, scale: V) -> V {
        let carried: V = intrinsic!(self, _mm256_mulhi_epu16, _mm512_mulhi_epu16; low, scale);
        (high * scale) | carried
    }
}

impl MqLanes for Avx512 {
    const BREAK_EVEN: BreakEven = BreakEven { significance: 10, refinement: 3 };
    const ENCODER_BREAK_EVEN: usize = 4;
    const VBMI: bool = true;

    shared_operations!();

    // Masks stay in vectors. On Intel's cores, a compare into a mask register takes three cycles, and so does each
    // choice of bytes by one.

    #[inline(always)]
    fn equal8(self, a: Octets<Self>, b: Octets<Self>) -> Octets<Self> {
        apply!(self, hidden, ones(a.simd_eq(b)))
    }

    #[inline(always)]
    fn equal16(self, a: u16x16<Self>, b: u16x16<Self>) -> u16x16<Self> {
        apply!(self, hidden, ones(a.simd_eq(b)))
    }

    #[inline(always)]
    fn greater8(self, a: Octets<Self>, b: Octets<Self>) -> Octets<Self> {
        apply!(self, hidden, ones(a.cast_signed().simd_gt(b.cast_signed())))
    }

    #[inline(always)]
    fn select<V: Bytes<Bytes = Octets<Self>>>(self, mask: V, set: V, clear: V) -> V {
        apply!(self, _mm256_ternarylogic_epi32::<0xCA>, mask, set, clear)
    }

    #[inline(always)]
    fn select_in_cell(self, mask: Self::U8, set: Self::U8, clear: Self::U8) -> Self::U8 {
        intrinsic!(self, _mm256_ternarylogic_epi32::<0xCA>, _mm512_ternarylogic_epi32::<0xCA>; mask, set, clear)
    }

    #[inline(always)]
    fn look_up64(self, table: &[u8; 64], index: Octets<Self>) -> Octets<Self> {
        let [low, high]: [Octets<Self>; 2] = [load(self, table), load(self, &table[32..])];
        apply!(self, look_up64, low, high, index)
    }

    #[inline(always)]
    fn choose<V: Bytes<Bytes = Octets<Self>>>(self, mask: V, set: V, clear: V) -> V {
        self.select(self.greater8(u8x32::splat(self, 0), mask.to_bytes()).bitcast(), set, clear)
    }

    #[inline(always)]
    fn raise(self, bytes: Octets<Self>, bit: u32) -> Octets<Self> {
        let mask: Octets<Self> = apply!(self, _mm256_gf2p8affine_epi64_epi8::<0>, bytes, u8x32::splat(self, 1 << bit));
        apply!(self, hidden, mask)
    }

    #[inline(always)]
    fn raise_in_nibble(self, nibbles: Octets<Self>, bit: u32) -> Octets<Self> {
        const MASKS: [[u8; 16]; 4] = [
            bytes!(|i| i % 2 * 255),
            bytes!(|i| i / 2 % 2 * 255),
            bytes!(|i| i / 4 % 2 * 255),
            bytes!(|i| i / 8 * 255),
        ];
        look_up(self, MASKS[bit as usize], nibbles)
    }

    #[inline(always)]
    fn opaque<V: Bytes<Bytes = Octets<Self>>>(self, value: V) -> V {
        apply!(self, opaque_of_32, value)
    }

    #[inline(always)]
    fn shift_in<V: SimdInt<Self, Element = u16>>(self, high: V, low: V, scale: V) -> V {
        intrinsic!(self, _mm256_shldv_epi16, _mm512_shldv_epi16; high, low, scale)
    }
}

/// The compiler would widen the intrinsic to 512 bits, which closes one of Intel's three vector ports.
#[inline]
#[target_feature(enable = "avx512vl,avx512vbmi")]
fn look_up64(mut low: __m256i, high: __m256i, index: __m256i) -> __m256i {
    // SAFETY: touches only its operands.
    unsafe {
        asm!("vpermt2b {:y}, {:y}, {:y}", inout(zmm_reg) low, in(zmm_reg) index, in(zmm_reg) high,
            options(pure, nomem, nostack, preserves_flags));
    }
    low
}

#[inline]
#[target_feature(enable = "avx2")]
fn opaque(mut value: __m256i) -> __m256i {
    // SAFETY: there is no instruction.
    unsafe { asm!("/* {} */", inout(ymm_reg) value, options(nomem, nostack, preserves_flags)) };
    value
}

/// The same in any of the 32 registers.
#[inline]
#[target_feature(enable = "avx512vl")]
fn opaque_of_32(mut value: __m256i) -> __m256i {
    // SAFETY: there is no instruction.
    unsafe { asm!("/* {:y} */", inout(zmm_reg) value, options(nomem, nostack, preserves_flags)) };
    value
}

/// The same, but free to move or to go.
#[inline]
#[target_feature(enable = "avx512vl")]
fn hidden(mut value: __m256i) -> __m256i {
    // SAFETY: there is no instruction.
    unsafe { asm!("/* {:y} */", inout(zmm_reg) value, options(pure, nomem, nostack, preserves_flags)) };
    value
}
