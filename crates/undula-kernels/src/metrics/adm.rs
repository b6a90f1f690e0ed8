//! One scale of ADM. A thread makes its own coefficients, and only the masking passes through shared memory.

use super::tile::*;
use super::{Pass, Stage, THREADS};
use crate::prelude::*;
use crate::words::shift_signed;
use undula_metrics::define::adm::{EDGES, FILTERS, LEAST_TURN, MASKING};

/// Filters four values from the one at `at`. They are integers at the `first` scale, and floats after it.
#[cube]
fn filter(values: &Array<u32>, #[comptime] at: usize, #[comptime] high: usize, #[comptime] first: bool) -> u32 {
    if first {
        let mut sum = 0x8000u32;
        #[unroll]
        for tap in 0..4usize {
            sum += values[comptime![at + tap]] * comptime![FILTERS[high][tap] as u32];
        }
        shift_signed(sum, 16u32)
    } else {
        let mut sum = 0.0f32;
        #[unroll]
        for tap in 0..4usize {
            sum += f32::reinterpret(values[comptime![at + tap]]) * comptime![FILTERS[high][tap] as f32 / 32768.0];
        }
        u32::reinterpret(sum)
    }
}

/// For each frame: the low band, then the three others.
#[cube]
fn wavelet(tile: &Tile, plane: &[u32], x: u32, y: u32, bands: &mut Array<f32>, #[comptime] first: bool) {
    let mut lines = Array::<u32>::new(16usize);
    #[unroll]
    for across in 0..4usize {
        let mut column = Array::<u32>::new(8usize);
        #[unroll]
        for down in 0..4usize {
            let place = tile.place(2 * x + across as u32 - 1, 2 * y + down as u32 - 1, comptime![EDGES]) as usize;
            column[down] = if first { (plane[place] & 0xFFFF) - 0x8000 } else { plane[2 * place] };
            column[down + 4] = if first { (plane[place] >> 16) - 0x8000 } else { plane[2 * place + 1] };
        }
        #[unroll]
        for line in 0..4usize {
            lines[comptime![4 * line + across]] = filter(&column, comptime![line / 2 * 4], comptime![line % 2], first);
        }
    }
    #[unroll]
    for band in 0..8usize {
        let value = filter(&lines, comptime![band / 2 * 4], comptime![band % 2], first);
        bands[band] = if first { signed_to_float(value) } else { f32::reinterpret(value) };
    }
}

/// The pass's `first` and `second` are the borders that do not count. The weights and the gain limit follow it.
#[cube(launch)]
pub fn adm(records: &[u32], plane: &[u32], low: &mut [f32], sums: &mut [f32], at: u32, #[comptime] first: bool) {
    let stage = comptime![Stage::Adm { first }];
    let tile = Tile::find(records, at, stage);
    let mut line = Shared::<[f32]>::new_slice(comptime![THREADS as usize]);
    // The masking of three rows, each summed across.
    let mut near = zeros::<f32>(3usize);
    // Of the row before: the kept detail less its own masking, and the reference's.
    let mut before = zeros::<f32>(6usize);
    let mut totals = zeros::<f32>(6usize);
    let thread = UNIT_POS_X as usize;
    let columns = tile.pass.columns;
    let rows = tile.pass.rows;
    let x = tile.left + UNIT_POS_X - 1;
    let is_own = x >= tile.left && x < tile.right;
    let counts = is_own && x >= tile.pass.first && x + tile.pass.first < columns;
    for step in tile.top..tile.bottom + 2 {
        let mut bands = Array::<f32>::new(8usize);
        let y = step - 1;
        wavelet(
            &tile,
            plane,
            mirror(x, columns, comptime![EDGES]),
            mirror(y, rows, comptime![EDGES]),
            &mut bands,
            first,
        );
        if is_own && y >= tile.top && y < tile.bottom {
            let place = 2 * ((tile.frame * rows + y) * columns + x) as usize;
            low[place] = bands[0];
            low[place + 1] = bands[4];
        }
        let along = bands[1] * bands[5] + bands[2] * bands[6];
        let aside = bands[1] * bands[6] - bands[2] * bands[5];
        let is_aligned = along >= 0.0f32 && aside * aside <= along * along * LEAST_TURN;
        let gain = select(is_aligned, float_at(records, at + comptime![Pass::WORDS + 3]), 1.0f32);
        let mut kept = Array::<f32>::new(3usize);
        let mut added = 0.0f32;
        #[unroll]
        for band in 0..3usize {
            let weight = float_at(records, at + comptime![Pass::WORDS + band as u32]);
            let most = bands[band + 1] * gain;
            let value = min(max(bands[band + 5], min(most, 0.0f32)), max(most, 0.0f32));
            added += (bands[band + 5] - value).abs() * weight * MASKING;
            kept[band] = value.abs() * weight;
        }
        line[thread] = added;
        sync_cube();
        if counts {
            slide::<f32>(&mut near, line[thread - 1] + added + line[thread + 1], 3usize);
            let row_counts = step >= max(tile.top, tile.pass.second) + 2 && step + tile.pass.second < rows + 2;
            #[unroll]
            for band in 0..6usize {
                let threshold = if comptime![band < 3] { near[0] + near[1] + near[2] } else { 0.0f32.runtime() };
                let visible = select(row_counts, max(before[band] - threshold, 0.0f32), 0.0f32);
                totals[band] += visible * visible * visible;
                before[band] = if comptime![band < 3] { kept[band] - added } else { bands[comptime![band - 2]].abs() };
            }
        }
        sync_cube();
    }
    tile.finish::<f32>(&totals, sums, stage);
}
