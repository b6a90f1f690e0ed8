//! The lane operations on AVX2, which AVX-512 has too.

use super::ops::{MqLanes, Octets, Words, look_up};
use super::packing;
use super::schedule::BreakEven;
use fearless_simd::{prelude::*, *};
use std::arch::{asm, x86_64::*};
use std::sync::LazyLock;

/// AMD's processors before Zen 3 (family 0x19), and Hygon's, take up to 300 cycles for `pext` and `pdep`.
static SLOW_PEXT: LazyLock<bool> = LazyLock::new(|| {
    let (vendor, signature) = (__cpuid(0).ebx.to_le_bytes(), __cpuid(1).eax);
    matches!(&vendor, b"Auth" | b"Hygo") && (signature >> 8 & 15) + (signature >> 20 & 255) < 0x19
});

macro_rules! apply {
    ($simd:ident, $intrinsic:ident, $($operand:expr),*) => {{
        // SAFETY: the token proves that AVX2 is present.
        u8x32::simd_from($simd, unsafe { $intrinsic($($operand.to_bytes().into()),*) }).bitcast()
    }};
}

macro_rules! avx2_operations {
    () => {
        const BREAK_EVEN: BreakEven = BreakEven { significance: 7, refinement: 3 };
        const ENCODER_BREAK_EVEN: usize = 6;
        const PICK_WRAPS: bool = true;

        #[inline(always)]
        fn choose<V: Bytes<Bytes = Octets<Self>>>(self, mask: V, set: V, clear: V) -> V {
            apply!(self, _mm256_blendv_epi8, clear, set, mask)
        }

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
        fn opaque<V: Bytes<Bytes = Octets<Self>>>(self, value: V) -> V {
            apply!(self, opaque, value)
        }

        #[inline(always)]
        fn pack_masks(self, masks: Words<Self>) -> Octets<Self> {
            apply!(self, _mm256_packs_epi16, masks[0], masks[1])
        }

        #[inline(always)]
        fn multiply_high(self, a: u16x16<Self>, b: u16x16<Self>) -> u16x16<Self> {
            apply!(self, _mm256_mulhi_epu16, a, b)
        }

        #[inline(always)]
        fn lowest_ones(self, mask: u32, count: u32) -> u32 {
            if *SLOW_PEXT {
                return packing::lowest_ones(mask, count);
            }
            // SAFETY: the token proves that BMI2 is present.
            unsafe { _pdep_u32(((1u64 << count) - 1) as u32, mask) }
        }

        #[inline(always)]
        fn squeeze(self, pairs: Octets<Self>, rows: Octets<Self>) -> [u64; 4] {
            if *SLOW_PEXT {
                return packing::squeeze(self, pairs, rows);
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
            if *SLOW_PEXT {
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
    avx2_operations!();
}

impl MqLanes for Avx512 {
    avx2_operations!();
}

#[inline]
#[target_feature(enable = "avx2")]
fn opaque(mut value: __m256i) -> __m256i {
    // SAFETY: there is no instruction.
    unsafe { asm!("/* {} */", inout(ymm_reg) value, options(nomem, nostack, preserves_flags)) };
    value
}
