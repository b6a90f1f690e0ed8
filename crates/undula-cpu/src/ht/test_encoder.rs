//! A cleanup pass encoder for tests. It is valid, but neither quick nor as short as it could be.

use super::plain::Exponents;
use undula_format::tables::{CXT_VLC, MEL_EXPONENTS};

#[derive(Default)]
struct Bits(Vec<u8>);

impl Bits {
    /// From the lowest bit.
    fn put(&mut self, value: u32, count: u32) {
        self.0.extend((0..count).map(|bit| (value >> bit & 1) as u8));
    }

    /// Bytes that fill from the lowest bit, or the highest. `is_full` sees the byte before and the first seven bits.
    fn pack(&self, mut previous: u8, from_top: bool, is_full: impl Fn(u8, u8) -> bool) -> Vec<u8> {
        let (mut bytes, mut rest) = (Vec::new(), &self.0[..]);
        while !rest.is_empty() {
            let byte = |count: usize| {
                let bit = |i: usize| rest.get(i).unwrap_or(&0) << if from_top { count - 1 - i } else { i };
                (0..count).map(bit).sum::<u8>()
            };
            let count = if is_full(previous, byte(7)) { 7 } else { 8 };
            previous = byte(count);
            bytes.push(previous);
            rest = rest.get(count..).unwrap_or_default();
        }
        bytes
    }
}

fn encode_mel(symbols: &[bool]) -> Bits {
    let (mut bits, mut state, mut run) = (Bits::default(), 0usize, 0u32);
    for &one in symbols {
        let exponent = MEL_EXPONENTS[state];
        run += !one as u32;
        if one {
            bits.put(0, 1);
            (0..exponent).rev().for_each(|bit| bits.put(run >> bit, 1));
            (state, run) = (state.saturating_sub(1), 0);
        } else if run == 1 << exponent {
            bits.put(1, 1);
            (state, run) = ((state + 1).min(12), 0);
        }
    }
    bits.put(1, 1);
    bits
}

/// The prefix and the suffix of an offset, each with its length.
fn u_code(u: u32) -> [(u32, u32); 2] {
    match u {
        0 => [(0, 0), (0, 0)],
        1 | 2 => [(u, u), (0, 0)],
        3 | 4 => [(4, 3), (u - 3, 1)],
        _ => [(0, 3), (u - 5, 5)],
    }
}

pub fn encode_cleanup(samples: &[i32], width: usize, height: usize) -> Vec<u8> {
    let (mut magsgn, mut vlc, mut symbols) = (Bits::default(), Bits(vec![1; 4]), Vec::new());
    let mut exponents = Exponents::new(width, height);
    for (left, y) in (0..height).step_by(2).flat_map(|y| (0..width).step_by(4).map(move |x| (x, y))) {
        let mut offsets = [0; 2];
        for (x, u) in [left, left + 2].into_iter().zip(&mut offsets).filter(|(x, _)| *x < width) {
            let values = [0, 1, 2, 3].map(|n| {
                let sample = *samples.get((y + n % 2) * width + x + n / 2).filter(|_| x + n / 2 < width)?;
                (sample != 0).then(|| 2 * (sample.unsigned_abs() - 1) + (sample < 0) as u32)
            });
            let own = values.map(|value| value.map_or(0, |value| (value | 1).ilog2() + 1));
            let pattern = |test: &dyn Fn(u32) -> bool| (0..4).map(|n| (test(own[n]) as u8) << n).sum::<u8>();
            let (rho, context) = (pattern(&|exponent| exponent > 0), exponents.context((x, y)));
            let kappa = exponents.kappa((x, y), rho);
            let bound = own.into_iter().fold(kappa, u32::max);
            let at_bound = pattern(&|exponent| exponent == bound && bound > kappa);
            *u = bound - kappa;
            (0..4).for_each(|n| exponents.set((x, y), n, own[n]));
            symbols.extend((context == 0).then_some(rho != 0));
            if context == 0 && rho == 0 {
                continue;
            }
            let mut codes = CXT_VLC[(y > 0) as usize].iter().skip(context).step_by(8);
            let code = codes.find(|code| (code.rho, code.u_off == 1, code.e_1) == (rho, *u > 0, code.e_k & at_bound));
            let code = code.expect("every quad has a codeword");
            vlc.put(code.bits.into(), code.length.into());
            for (n, value) in values.into_iter().enumerate() {
                value.inspect(|&value| magsgn.put(value, bound - (code.e_k as u32 >> n & 1)));
            }
        }
        let mut codes = offsets.map(u_code);
        if let (0, [first @ (1..), second @ (1..)]) = (y, offsets) {
            symbols.push(first > 2 && second > 2);
            match (first > 2, second > 2) {
                (true, true) => codes = offsets.map(|u| u_code(u - 2)),
                (true, false) => codes[1] = [(second - 1, 1), (0, 0)],
                _ => {}
            }
        }
        [codes[0][0], codes[1][0], codes[0][1], codes[1][1]].into_iter().for_each(|(bits, count)| vlc.put(bits, count));
    }
    // A spare byte keeps each forward stream from ending in 0xFF.
    let forward =
        |bits: &Bits, from_top: bool| [bits.pack(0, from_top, |previous, _| previous == 0xFF), vec![0]].concat();
    let mut suffix = forward(&encode_mel(&symbols), true);
    suffix.extend(vlc.pack(0xFF, false, |previous, seven| previous > 0x8F && seven == 0x7F).into_iter().rev());
    let length = suffix.len() + 1;
    suffix[length - 2] = suffix[length - 2] & 0xF0 | length as u8 & 15;
    [forward(&magsgn, false), suffix, vec![(length >> 4) as u8]].concat()
}
