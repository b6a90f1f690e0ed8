//! The arithmetic that turns JPEG's 8 × 8 blocks into samples, for every device.
//!
//! The integer transform gives libjpeg-turbo's samples. Each coefficient is multiplied by its step. Then the columns,
//! and after them the rows, are multiplied by [`INTEGER_BASIS`] in wrapping 32-bit arithmetic, and shifted right by
//! [`integer_shifts`] with halves rounded up. At 8 bits, the products with the steps wrap to 16 bits and the results of
//! the columns saturate to 16 bits; no encoder's output comes near either. Both transforms clamp their samples to the
//! signed range of the depth.

/// The place in a block, row by row, of each coefficient of the zig-zag sequence (T.81 Figure A.6).
pub const ZIGZAG: [u8; 64] = {
    let (mut places, mut count, mut step) = ([0; 64], 0, 0);
    while count < 64 {
        let (diagonal, along) = (step / 8, step % 8);
        let row = if diagonal % 2 == 1 { along } else { 7 - along };
        if row <= diagonal && diagonal - row < 8 {
            places[count] = 8 * row + diagonal - row;
            count += 1;
        }
        step += 1;
    }
    places
};

/// The weight of each frequency in samples 0 to 3, times √8, with 13 bits of fraction. Sample `7 - n` has the weights
/// of sample `n`, with the odd frequencies negated. They are the sums of the rounded factors of the
/// Loeffler-Ligtenberg-Moschytz flow graph, so equal cosines may differ by 1 or 2.
pub const INTEGER_BASIS: [[i16; 8]; 4] = [
    [8192, 11363, 10703, 9633, 8192, 6437, 4433, 2260],
    [8192, 9633, 4433, -2259, -8192, -11362, -10704, -6436],
    [8192, 6437, -4433, -11362, -8192, 2261, 10704, 9633],
    [8192, 2260, -10703, -6436, 8192, 9633, -4433, -11363],
];

/// After the columns, and after the rows.
#[inline(always)]
pub const fn integer_shifts(precision: u8) -> [u32; 2] {
    if precision == 8 { [11, 18] } else { [12, 17] }
}

/// The same weights for the floating-point transform, which needs no scaling (T.81 A.3.3).
pub const FLOAT_BASIS: [[f32; 8]; 4] = {
    // Half the cosines of 1 to 7 sixteenths of π.
    let [a, b, c, d, e, f, g] =
        [0.490_392_63, 0.461_939_75, 0.415_734_8, 0.353_553_38, 0.277_785_12, 0.191_341_71, 0.097_545_16];
    [[d, a, b, c, d, e, f, g], [d, c, f, -g, -d, -a, -b, -e], [d, e, -f, -a, -d, g, b, c], [d, g, -b, -e, d, c, -f, -a]]
};

/// The weights of Cr in red, of Cb and Cr in green, and of Cb in blue, with 16 bits of fraction. A colour is
/// `y + ((sum + 32768) >> 16)`, clamped. Floats use [`YCC_WEIGHTS`](crate::layout::YCC_WEIGHTS).
pub const RGB_WEIGHTS: [i32; 4] = [91881, -22554, -46802, 116130];

/// How a component comes to the size of the image.
///
/// On an axis that is doubled, a sample is 3 times the nearest one plus the next nearest, which at an edge of the
/// component is the nearest again. The sum is divided once, after both axes; see [`Upsampling::rounding`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Upsampling {
    /// Sample `n` of an axis is the component's sample `n * sampling / largest sampling`.
    Repeat,
    DoubleAcross,
    DoubleDown,
    DoubleBoth,
}

impl Upsampling {
    /// For integers: what is added at even and at odd places, and the shift. The place is the column, but for
    /// `DoubleDown` the row. Floats are divided by `1 << shift`.
    #[inline(always)]
    pub const fn rounding(self) -> ([i16; 2], u32) {
        match self {
            Self::Repeat => ([0, 0], 0),
            Self::DoubleAcross | Self::DoubleDown => ([1, 2], 2),
            Self::DoubleBoth => ([8, 7], 4),
        }
    }
}
