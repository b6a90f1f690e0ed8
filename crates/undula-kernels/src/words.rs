//! Operations on 32-bit words.

use crate::prelude::*;

/// For an operand of `gpu_asm!`, which would take the address of a value that came from a variable.
#[cube]
#[allow(unused_variables)]
pub fn read<T: CubePrimitive>(value: T) -> T {
    intrinsic!(|scope| value.read_value(scope).into())
}

/// Bits `shift % 32` and up of `high:low`.
#[cube]
pub fn funnel(low: u32, high: u32, shift: u32) -> u32 {
    if comptime![is_cuda()] {
        let bits: u32;
        gpu_asm!("shf.r.wrap.b32 {}, {}, {}, {};", out(_) bits, in(_) read::<u32>(low), in(_) read::<u32>(high), in(_) read::<u32>(shift), options(pure, nomem));
        bits
    } else {
        low >> (shift & 31) | high << 1 << (!shift & 31)
    }
}

/// The same for shifts from 0 to 32.
#[cube]
pub fn funnel_to_32(low: u32, high: u32, shift: u32) -> u32 {
    if comptime![is_cuda()] {
        let bits: u32;
        gpu_asm!("shf.r.clamp.b32 {}, {}, {}, {};", out(_) bits, in(_) read::<u32>(low), in(_) read::<u32>(high), in(_) read::<u32>(shift), options(pure, nomem));
        bits
    } else {
        select(shift < 32, funnel(low, high, shift), high)
    }
}

/// The high word of `high:low << shift % 32`.
#[cube]
pub fn funnel_left(low: u32, high: u32, shift: u32) -> u32 {
    if comptime![is_cuda()] {
        let bits: u32;
        gpu_asm!("shf.l.wrap.b32 {}, {}, {}, {};", out(_) bits, in(_) read::<u32>(low), in(_) read::<u32>(high), in(_) read::<u32>(shift), options(pure, nomem));
        bits
    } else {
        high << (shift & 31) | low >> 1 >> (!shift & 31)
    }
}

/// Byte n of the result is the byte of `high:low` that nibble n of `order` names.
#[cube]
pub fn permute(low: u32, high: u32, #[comptime] order: u32) -> u32 {
    if comptime![is_cuda()] {
        let bytes: u32;
        gpu_asm!("prmt.b32 {}, {}, {}, {order};", out(_) bytes, in(_) read::<u32>(low), in(_) read::<u32>(high), options(pure, nomem));
        bytes
    } else {
        let mut bytes = 0u32;
        #[unroll]
        for to in 0..4u32 {
            let from = comptime![order >> (4 * to) & 7];
            let word = if comptime![from < 4] { low } else { high };
            bytes |= (word >> comptime![from % 4 * 8] & 0xFF) << comptime![8 * to];
        }
        bytes
    }
}

#[cube]
pub fn low_halves(first: u32, second: u32) -> u32 {
    if comptime![is_cuda()] { permute(first, second, 0x5410u32) } else { first & 0xFFFF | second << 16 }
}

#[cube]
pub fn swap_bytes(word: u32) -> u32 {
    permute(word, word, 0x0123u32)
}

/// The lowest `count` bits, for any count.
#[cube]
pub fn low_ones(count: i32) -> u32 {
    funnel_to_32(u32::MAX, 0u32, clamp(32 - count, 0, 32) as u32)
}

#[cube]
pub fn byte_at(bytes: &[u32], at: u32) -> u32 {
    bytes[(at / 4) as usize] >> (at % 4 * 8) & 0xFF
}

/// A shift that keeps the sign.
#[cube]
pub fn shift_signed(word: u32, shift: u32) -> u32 {
    (word as i32 >> shift as i32) as u32
}

/// The low half of a word, or with `half` 1 the high one, as a signed value.
#[cube]
pub fn signed_half(word: u32, #[comptime] half: usize) -> u32 {
    shift_signed(word << comptime![16 - 16 * half as u32], 16u32)
}

/// The leading zeros of a word that is not zero.
#[cube]
pub fn lead(word: u32) -> u32 {
    if comptime![is_cuda()] {
        let zeros: u32;
        gpu_asm!("bfind.shiftamt.u32 {}, {};", out(_) zeros, in(_) read::<u32>(word), options(pure, nomem));
        zeros
    } else {
        word.leading_zeros()
    }
}
