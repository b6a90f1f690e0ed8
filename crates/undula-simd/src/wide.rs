//! Vectors of one or two *rows* of 256 bits, for code that needs at least 32 bytes side by side.

use crate::recast;
use fearless_simd::{prelude::*, *};

/// The vectors of two rows on AVX-512, and of one elsewhere.
pub trait Wide: Simd {
    const ROWS: usize = Self::U8::LEN / 32;

    type U8: SimdInt<Self, Element = u8, ByteVector = Self::U8, Unsigned = Self::U8, Signed = Self::I8>
        + SimdBase<Self, Block = u8x16<Self>, Mask: SimdMask<Self, Ints = Self::I8>>
        + SimdIntWiden<Self, Widened = Self::U16>;
    type I8: SimdInt<Self, Element = i8, ByteVector = Self::U8, Unsigned = Self::U8, Signed = Self::I8>
        + SimdBase<Self, Mask: SimdMask<Self, Ints = Self::I8>>;
    type U16: SimdInt<Self, Element = u16, ByteVector = Self::U8, Unsigned = Self::U16, Signed = Self::I16>
        + SimdBase<Self, Mask: SimdMask<Self, Ints = Self::I16>>
        + SimdIntWiden<Self, Widened = Self::U32>;
    type I16: SimdInt<Self, Element = i16, ByteVector = Self::U8, Unsigned = Self::U16, Signed = Self::I16>
        + SimdBase<Self, Mask: SimdMask<Self, Ints = Self::I16>>
        + SimdIntWiden<Self, Widened = Self::I32>;
    type U32: SimdInt<Self, Element = u32, ByteVector = Self::U8, Unsigned = Self::U32, Signed = Self::I32>
        + SimdNarrow<Self, Narrowed = Self::U16>;
    type I32: SimdInt<Self, Element = i32, ByteVector = Self::U8, Unsigned = Self::U32, Signed = Self::I32>
        + SimdNarrow<Self, Narrowed = Self::I16>;
    type F32: SimdFloat<Self, Element = f32, ByteVector = Self::U8, Bits = Self::U32> + SimdCvtFloat<Self::I32>;

    /// The second is ignored if there is one row.
    #[inline(always)]
    fn join_rows<R: SimdBase<Self, ByteVector = u8x32<Self>>, V: SimdBase<Self>>(self, [first, second]: [R; 2]) -> V {
        match Self::ROWS {
            1 => recast(self, first),
            _ => recast(self, first.to_bytes().combine(second.to_bytes())),
        }
    }

    /// A single row is given twice.
    #[inline(always)]
    fn split_rows<V: SimdBase<Self>, R: SimdBase<Self, ByteVector = u8x32<Self>>>(self, vector: V) -> [R; 2] {
        if Self::ROWS == 1 {
            return [recast(self, vector); 2];
        }
        let (first, second) = recast::<_, _, u8x64<Self>>(self, vector).split();
        [first.bitcast(), second.bitcast()]
    }
}

macro_rules! wide {
    ($simd:ty: $($name:ident = $vector:ident),*) => {
        impl Wide for $simd {
            $(type $name = $vector<Self>;)*
        }
    };
    ($simd:ty) => {
        wide!($simd: U8 = u8x32, I8 = i8x32, U16 = u16x16, I16 = i16x16, U32 = u32x8, I32 = i32x8, F32 = f32x8);
    };
}

wide!(crate::Portable);
#[cfg(target_arch = "aarch64")]
wide!(Neon);
#[cfg(target_arch = "x86_64")]
wide!(Avx2);
#[cfg(target_arch = "x86_64")]
wide!(Avx512: U8 = u8x64, I8 = i8x64, U16 = u16x32, I16 = i16x32, U32 = u32x16, I32 = i32x16, F32 = f32x16);

/// A vector from an expression for each of its rows.
#[macro_export]
macro_rules! rows {
    ($s:ident, |$row:ident| $value:expr) => {{
        let first = {
            let $row: usize = 0;
            $value
        };
        let $row: usize = 1;
        $s.join_rows([first, if $crate::row_count($s) == 1 { first } else { $value }])
    }};
}

#[inline(always)]
pub fn row_count<S: Wide>(_: S) -> usize {
    S::ROWS
}
