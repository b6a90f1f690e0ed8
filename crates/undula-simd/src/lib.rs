//! The instruction sets, and the helpers that all vector code shares.

#[cfg(target_arch = "x86_64")]
mod gather;
mod lanes;
mod prefetch;
mod steps;
mod wide;
#[cfg(target_arch = "x86_64")]
mod x86;

use fearless_simd::{prelude::*, *};
pub use lanes::{Lanes, Signed};
pub use prefetch::Prefetch;
use std::sync::LazyLock;
pub use steps::Steps;
pub use wide::{Wide, row_count};

/// Rows of whole blocks are padded to this many coefficients.
pub const ROW_ALIGN: usize = 32;

/// What every processor of the architecture has. From scalar code, the compiler finds few of SSE2's vectors.
#[cfg(target_arch = "x86_64")]
pub type Portable = Sse2;
#[cfg(not(target_arch = "x86_64"))]
pub type Portable = Fallback;

/// An instruction set that this processor has.
#[derive(Clone, Copy, Debug)]
pub struct SimdLevel(pub Token);

#[derive(Clone, Copy, Debug)]
pub enum Token {
    Portable(Portable),
    #[cfg(target_arch = "x86_64")]
    Avx2(Avx2),
    #[cfg(target_arch = "x86_64")]
    Avx512(Avx512),
    #[cfg(target_arch = "aarch64")]
    Neon(Neon),
}

impl SimdLevel {
    /// From the portable one to the best.
    pub fn available() -> impl Iterator<Item = Self> {
        let tokens = [
            #[cfg(target_arch = "x86_64")]
            Level::new().as_sse2().map(Token::Portable),
            #[cfg(not(target_arch = "x86_64"))]
            Some(Token::Portable(Fallback::new())),
            #[cfg(target_arch = "x86_64")]
            Level::new().as_avx2().map(Token::Avx2),
            #[cfg(target_arch = "x86_64")]
            Level::new().as_avx512().map(Token::Avx512),
            #[cfg(target_arch = "aarch64")]
            Level::new().as_neon().map(Token::Neon),
        ];
        tokens.into_iter().flatten().map(Self)
    }

    /// Or the one that the variable `UNDULA_SIMD` names, if the processor has that.
    pub fn best() -> Self {
        static BEST: LazyLock<SimdLevel> = LazyLock::new(|| {
            let wanted = std::env::var("UNDULA_SIMD").unwrap_or_default();
            let named = SimdLevel::available().find(|level| level.name() == wanted);
            named.or_else(|| SimdLevel::available().last()).expect("the portable level is always there")
        });
        *BEST
    }

    pub fn name(self) -> &'static str {
        match self.0 {
            Token::Portable(_) => "portable",
            #[cfg(target_arch = "x86_64")]
            Token::Avx2(_) => "avx2",
            #[cfg(target_arch = "x86_64")]
            Token::Avx512(_) => "avx512",
            #[cfg(target_arch = "aarch64")]
            Token::Neon(_) => "neon",
        }
    }
}

/// Runs `$body` with `$s` as the token of a [`SimdLevel`].
#[macro_export]
macro_rules! with_token {
    ($level:expr, $s:ident => $body:expr) => {
        match $level.0 {
            $crate::Token::Portable($s) => $body,
            #[cfg(target_arch = "x86_64")]
            $crate::Token::Avx2($s) => $body,
            #[cfg(target_arch = "x86_64")]
            $crate::Token::Avx512($s) => $body,
            #[cfg(target_arch = "aarch64")]
            $crate::Token::Neon($s) => $body,
        }
    };
}

/// Compiles `$body` as a function of its own, with the instruction set of the token `$s`.
#[macro_export]
macro_rules! vectorized {
    ($s:ident, $body:expr) => {
        $crate::vectorize_apart(
            $s,
            #[inline(always)]
            || $body,
        )
    };
}

/// Only a pointer goes through the calls. A copy of the closure would load its fields in pairs, and so stall on the
/// stores that have just made them.
#[inline(always)]
pub fn vectorize_apart<S: Simd, R>(s: S, body: impl FnOnce() -> R) -> R {
    let body = &mut Some(body);
    apart(move || {
        s.vectorize(
            #[inline(always)]
            move || body.take().expect("it runs once")(),
        )
    })
}

/// A loop that shares its function with other work gets worse registers.
#[inline(never)]
pub fn apart<R>(body: impl FnOnce() -> R) -> R {
    body()
}

/// A 16-byte constant, from an expression in its index.
#[macro_export]
macro_rules! bytes {
    (|$index:ident| $value:expr) => {
        const {
            let (mut bytes, mut $index) = ([0u8; 16], 0u8);
            while $index < 16 {
                bytes[$index as usize] = $value;
                $index += 1;
            }
            bytes
        }
    };
}

/// An array from an expression in its index. A closure might not be inlined, and would then lose the instruction set.
#[macro_export]
macro_rules! each {
    ($index:ident in [$($at:expr),*] => $value:expr) => {
        [$({
            let $index: usize = $at;
            $value
        }),*]
    };
}

/// Looks bytes up in a table of 16. See [`Lanes::pick`].
#[inline(always)]
pub fn pick<S: Lanes, V: SimdBase<S, Element = u8, Block = u8x16<S>>>(s: S, bytes: [u8; 16], index: V) -> V {
    s.pick(V::block_splat(bytes.simd_into(s)), index)
}

/// 255 where a mask is set.
#[inline(always)]
pub fn ones<S: Simd, M: SimdMask<S>>(mask: M) -> <M::Ints as SimdInt<S>>::Unsigned {
    mask.to_vector().cast_unsigned()
}

/// A 16-byte table in both halves of 256 bits, for [`Lanes::pick`].
#[inline(always)]
pub fn table<S: Simd>(s: S, bytes: [u8; 16]) -> u8x32<S> {
    u8x32::block_splat(bytes.simd_into(s))
}

/// The bits of a vector as another of its size, where the types cannot show that.
#[inline(always)]
pub fn recast<S: Simd, A: SimdBase<S>, B: SimdBase<S>>(s: S, vector: A) -> B {
    B::from_bytes(B::ByteVector::from_slice(s, vector.to_bytes().as_slice()))
}

/// The first 16 bytes of two places, as the halves of one vector.
#[inline(always)]
pub fn join<S: Simd>(s: S, low: &[u8], high: &[u8]) -> u8x32<S> {
    u8x16::from_slice(s, &low[..16]).combine(u8x16::from_slice(s, &high[..16]))
}

/// The same for a native vector, and as many of the places as it has blocks.
#[inline(always)]
pub fn join_blocks<S: Simd>(s: S, [a, b, c, d]: [&[u8]; 4]) -> S::u8s {
    match S::u8s::LEN {
        16 => load(s, a),
        32 => recast(s, join(s, a, b)),
        _ => recast(s, join(s, a, b).combine(join(s, c, d))),
    }
}

/// The first elements of a slice.
#[inline(always)]
pub fn load<S: Simd, V: SimdBase<S>>(s: S, from: &[V::Element]) -> V {
    V::from_slice(s, &from[..V::LEN])
}

#[inline(always)]
pub fn store<S: Simd, V: SimdBase<S>>(vector: V, to: &mut [V::Element]) {
    vector.store_slice(&mut to[..V::LEN]);
}

/// The positions of the ones, from the lowest.
#[inline(always)]
pub fn set_bits(mut mask: u64) -> impl Iterator<Item = usize> {
    std::iter::from_fn(move || {
        let bit = (mask != 0).then_some(mask.trailing_zeros() as usize);
        mask &= mask.wrapping_sub(1);
        bit
    })
}
