//! The HT block encoder as T.814 clause 7 implies it, a bit at a time. It fixes what the standard leaves free, and is
//! the oracle for the lanes.

use crate::ht::plain::Exponents;
use undula_format::encode::{CODEWORDS, codeword_index};
use undula_format::plan::{Block, Style};
use undula_format::tables::MEL_EXPONENTS;

#[derive(Default)]
struct Bits(Vec<u8>);

#[derive(Clone, Copy, PartialEq)]
enum Stream {
    /// Fills bytes from the lowest bit. After 0xFF, a byte takes seven bits.
    Forward,
    /// The same from the highest bit.
    Mel,
    /// Fills bytes from the lowest bit. After one over 0x8F, and at the start, seven ones fill a byte.
    Backward,
}

/// A stream's whole bytes in the order they were made, and the next one, with a mask of the bits that it needs.
struct Packed {
    whole: Vec<u8>,
    last: u8,
    mask: u8,
}

impl Bits {
    /// From the lowest bit.
    fn put(&mut self, value: u32, count: u32) {
        self.0.extend((0..count).map(|bit| (value >> bit & 1) as u8));
    }

    fn pack(&self, stream: Stream) -> Packed {
        let (mut whole, mut last, mut count) = (Vec::new(), 0, 0);
        for bit in &self.0 {
            last |= bit << if stream == Stream::Mel { 7 - count } else { count };
            count += 1;
            let stuffed = match stream {
                Stream::Forward => whole.last() == Some(&0xFF),
                Stream::Mel => false,
                Stream::Backward => whole.last().is_none_or(|&previous| previous > 0x8F) && last == 0x7F,
            };
            if count == 8 - stuffed as u32 {
                count = (stream == Stream::Mel && last == 0xFF) as u32;
                whole.push(std::mem::take(&mut last));
            }
        }
        let mask = if stream == Stream::Mel { !(0xFF >> count) } else { !(0xFF << count) };
        Packed { whole, last, mask }
    }
}

impl Packed {
    /// With zeros to fill the last byte.
    fn padded(mut self) -> Vec<u8> {
        self.whole.extend((self.mask != 0).then_some(self.last));
        self.whole
    }
}

/// 7.3.3. A run that is left open ends as if it were full.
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
    bits.put(1, (run > 0) as u32);
    bits
}

/// The prefix and the suffix of an offset, each with its length (7.3.6).
fn u_code(u: u32) -> [(u32, u32); 2] {
    match u {
        0 => [(0, 0), (0, 0)],
        1 | 2 => [(u, u), (0, 0)],
        3 | 4 => [(4, 3), (u - 3, 1)],
        _ => [(0, 3), (u - 5, 5)],
    }
}

/// The cleanup segment of signed samples in raster order. Those past the block's edges count as zeros.
pub fn encode_cleanup(samples: &[i32], width: usize, height: usize) -> Vec<u8> {
    // Four ones keep the place of the suffix length's low bits.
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
            let tops = pattern(&|exponent| exponent == bound && bound > kappa);
            *u = bound - kappa;
            (0..4).for_each(|n| exponents.set((x, y), n, own[n]));
            symbols.extend((context == 0).then_some(rho != 0));
            let code = CODEWORDS[(y > 0) as usize][codeword_index(context as u8, rho, tops)];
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
    [prefix(magsgn.pack(Stream::Forward)), suffix(encode_mel(&symbols).pack(Stream::Mel), vlc.pack(Stream::Backward))]
        .concat()
}

/// Ones fill MagSgn's last byte, but for a stuffed bit. A last byte of 0xFF is implied.
fn prefix(mut magsgn: Packed) -> Vec<u8> {
    magsgn.last |= !magsgn.mask & if magsgn.whole.last() == Some(&0xFF) { 0x7F } else { 0xFF };
    let mut bytes = magsgn.padded();
    bytes.pop_if(|last| *last == 0xFF);
    bytes
}

/// The last bytes of MEL and VLC are one, if they agree on the bits that both need, do not make 0xFF, and VLC's
/// is not its first, which takes the length.
fn suffix(mut mel: Packed, mut vlc: Packed) -> Vec<u8> {
    let fused = mel.last | vlc.last;
    if fused & mel.mask == mel.last && fused & vlc.mask == vlc.last && fused != 0xFF && !vlc.whole.is_empty() {
        (mel.last, mel.mask, vlc.mask) = (fused, mel.mask | vlc.mask, 0);
    }
    let mut bytes = mel.padded();
    bytes.extend(vlc.padded().into_iter().rev());
    let length = bytes.len() + 1;
    bytes[length - 2] = bytes[length - 2] & 0xF0 | length as u8 & 15;
    bytes.push((length >> 4) as u8);
    bytes
}

/// The segment of the SigProp pass (7.4) and, with three passes, the MagRef pass (7.5). Zeros fill the last byte of
/// each, and they share none. A byte of zeros follows a SigProp stream that ends in 0xFF, or stands for no bytes.
fn encode_refinement(samples: &[i32], block: &Block) -> Vec<u8> {
    let (width, height, causal) = (block.width as usize, block.height as usize, block.style.has(Style::CAUSAL));
    let mut significant: Vec<bool> = samples.iter().map(|sample| sample.unsigned_abs() >> block.plane != 0).collect();
    let (mut sigprop, mut magref) = (Bits::default(), Bits::default());
    for (left, top) in (0..height).step_by(4).flat_map(|y| (0..width).step_by(4).map(move |x| (x, y))) {
        let mut signs = Vec::new();
        for (x, y) in (left..width.min(left + 4)).flat_map(|x| (top..height.min(top + 4)).map(move |y| (x, y))) {
            let bit = samples[y * width + x].unsigned_abs() >> (block.plane - 1) & 1;
            let rows = y.saturating_sub(1)..height.min(y + 2).min(if causal { top + 4 } else { height });
            let mut near = rows.flat_map(|y| (x.saturating_sub(1)..width.min(x + 2)).map(move |x| y * width + x));
            if significant[y * width + x] {
                magref.put(bit, (block.passes == 3) as u32);
            } else if near.any(|index| significant[index]) {
                sigprop.put(bit, 1);
                significant[y * width + x] = bit == 1;
                signs.extend((bit == 1).then_some((samples[y * width + x] < 0) as u8));
            }
        }
        sigprop.0.extend(signs);
    }
    let (mut bytes, backward) = (sigprop.pack(Stream::Forward).padded(), magref.pack(Stream::Backward).padded());
    if bytes.last().map_or(backward.is_empty(), |&last| last == 0xFF) {
        bytes.push(0);
    }
    bytes.extend(backward.into_iter().rev());
    bytes
}

/// The cleanup and refinement segments of a block, from its signed samples in raster order. Both are empty if no
/// sample reaches the block's plane.
pub fn encode_block(samples: &[i32], block: &Block) -> [Vec<u8>; 2] {
    let coarse: Vec<i32> = samples.iter().map(|sample| sample / (1 << block.plane)).collect();
    if block.passes == 0 || coarse.iter().all(|&sample| sample == 0) {
        return Default::default();
    }
    let refinement = if block.passes > 1 { encode_refinement(samples, block) } else { Vec::new() };
    [encode_cleanup(&coarse, block.width.into(), block.height.into()), refinement]
}
