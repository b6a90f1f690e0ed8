//! PSNR-HVS with contrast masking (Ponomarenko and others), in the variant of Xiph's Daala that libvmaf has: blocks
//! that overlap by one sample, and an integer DCT of the samples at their own depth.

use super::area;
use crate::Shape;

pub const BLOCK: u32 = 8;
pub const STEP: u32 = 7;

/// The DCT's five rotations. Each is three shears, and each shear is rounded to an integer.
pub const ROTATIONS: [[f32; 3]; 5] = {
    const UNIT: f32 = 1.0 / 32768.0;
    [
        [-13573.0 * UNIT, 23170.0 * UNIT, -13573.0 * UNIT],
        [-21895.0 * UNIT, 30274.0 * UNIT, -21895.0 * UNIT],
        [19195.0 * UNIT, 23170.0 * UNIT, -29956.0 * UNIT],
        [3227.0 * UNIT, -6393.0 * UNIT, 3227.0 * UNIT],
        [9940.0 * UNIT, -18205.0 * UNIT, 9940.0 * UNIT],
    ]
};

/// For Y, Cb and Cr, in millionths: the rows of a symmetric matrix, each up to the diagonal.
const SENSITIVITIES: [[u32; 36]; 3] = [
    [
        1619387, 2290159, 1943218, 2085098, 2047931, 1343290, 1483661, 1687311, 1092056, 772820, 1002275, 1230567,
        875749, 605636, 448996, 678297, 868920, 670883, 483094, 352889, 270321, 466225, 612810, 501732, 380429, 283007,
        215018, 168870, 326509, 436406, 372504, 295774, 226951, 174081, 136154, 109084,
    ],
    [
        1911131, 2460742, 1585293, 1182842, 1213633, 978712, 1149826, 1381900, 1026245, 861318, 1050171, 1331002,
        1031451, 801821, 676555, 898019, 1174285, 960060, 751438, 605503, 514674, 747254, 996404, 849823, 685399,
        550020, 454353, 389235, 615106, 830890, 731221, 608695, 495805, 407050, 342354, 295531,
    ],
    [
        2038720, 2625023, 1691129, 1261809, 1171806, 944982, 1110198, 1334274, 990876, 831633, 1013978, 1285130,
        995903, 774187, 653239, 867069, 1133815, 926973, 725540, 584635, 496937, 721500, 962064, 820535, 661777,
        531064, 438695, 375820, 593907, 802255, 706020, 587717, 478717, 393022, 330555, 285345,
    ],
];

/// For each coefficient: the eye's sensitivity, the weight of its energy in the block's mask, and how much of it the
/// mask hides. The mean neither masks nor is masked.
pub fn tables(plane: usize) -> [[f32; 3]; 64] {
    std::array::from_fn(|at| {
        let (row, column) = ((at / 8).max(at % 8), (at / 8).min(at % 8));
        let sensitivity = SENSITIVITIES[plane][row * (row + 1) / 2 + column] as f32 / 1e6;
        let masking = (0.388_574_6 * sensitivity).powi(2);
        if at == 0 { [sensitivity, 0.0, 0.0] } else { [sensitivity, masking, 1.0 / masking] }
    })
}

/// The mask is the root of the weighted energy, times this, times the share of the variance that lies within the
/// block's quarters.
pub const MASK_SCALE: f32 = (16.0 / 15.0) / (64.0 / 63.0) / 1024.0;

pub fn blocks(size: [u32; 2]) -> [u32; 2] {
    size.map(|side| (side - BLOCK) / STEP + 1)
}

/// libvmaf adds all terms to one 32-bit float, which rounds each to its last digit and so drops the small ones. That
/// moves the score of a large frame by far more than any other rounding. To do the same in parallel, an executor adds
/// each run of blocks to this many floats, which start at [`start`], and [`total`] picks the one that is due.
pub const CANDIDATES: usize = 24;

/// Zero, then rising powers of two.
pub fn start(candidate: usize, bits: u8) -> f32 {
    if candidate == 0 { 0.0 } else { (1u64 << (candidate + 5 + bits.clamp(8, 16) as usize)) as f32 }
}

/// Takes what each run of blocks added to the candidates, in raster order. Past the size of a 4K frame the float
/// starts again, since it would come to drop every term.
pub fn total(runs: &[[f32; CANDIDATES]], size: [u32; 2], bits: u8) -> f64 {
    let restarts = (area(blocks(size)) / (1 << 18) as f64).ceil() as usize;
    let add = |runs: &[[f32; CANDIDATES]]| {
        let (mut sum, mut due) = (0.0, 0);
        for run in runs {
            while due + 1 < CANDIDATES && start(due + 1, bits) as f64 <= sum + run[due] as f64 / 2.0 {
                due += 1;
            }
            sum += run[due] as f64;
        }
        sum
    };
    runs.chunks(runs.len().div_ceil(restarts).max(1)).map(add).sum()
}

/// Infinite if nothing visible differs.
pub fn score(sums: &[f64; 3], shape: &Shape) -> f64 {
    let weights: &[f64] = if shape.colours() == 1 { &[1.0] } else { &[0.8, 0.1, 0.1] };
    let planes = weights.iter().zip(sums).zip(&shape.sizes);
    let error: f64 = planes.map(|((weight, sum), size)| weight * sum / (64.0 * area(blocks(*size)))).sum();
    10.0 * ((((1 << shape.depth.bits) - 1) as f64).powi(2) / error).log10()
}
