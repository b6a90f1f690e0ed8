//! The cleanup pass of one block (T.814 7.3). Each step is a loop of its own: all of a quad's work is too long a chain
//! for the processor to overlap with the next.

use super::bits::{Raw, Words, Writer};
use super::planes::{BOUNDS, FIRST, Indices, Part, Planes, QUADS, Symbols};
use super::runs::Runs;
use super::samples::Padded;
use super::{contexts, exponents, magsgn, mel, stuff, vlc};
use crate::rows::Buffer;
use undula_simd::{Lanes, vectorized};

pub struct Cleanup {
    runs: Runs,
    planes: Buffer,
    indices: Buffer,
    symbols: Symbols,
    words: Words,
    /// Before stuffing.
    magsgn: Raw,
    vlc: Raw,
    suffix: [u8; 4096],
}

impl Default for Cleanup {
    fn default() -> Self {
        let (runs, planes, indices, words, magsgn, vlc) = Default::default();
        Self { runs, planes, indices, symbols: [[0; _]; 2], words, magsgn, vlc, suffix: [0; _] }
    }
}

impl Cleanup {
    /// Returns the length of the segment, which is 0 for a block of zeros.
    pub fn encode<S: Lanes>(&mut self, s: S, samples: &Padded, out: &mut [u8]) -> usize {
        let Self { runs, planes, indices, symbols, words, .. } = self;
        let (planes, indices): (&mut Planes, &mut Indices) =
            (planes.array::<u8, _, _>(), &mut indices.array::<u16, _, 1>()[0]);
        if !vectorized!(s, runs.list(s, samples.narrow, planes)) {
            return 0;
        }
        let (runs, across) = (&*runs, QUADS * runs.across);
        let (top, rest) = (Part { across, runs: runs.across }, Part { across, runs: runs.count - runs.across });
        vectorized!(s, exponents::find(s, samples, runs, planes));
        vectorized!(s, {
            let (planes, indices, symbols) = (&mut *planes, &mut *indices, &mut *symbols);
            contexts::find::<S, true>(s, top, planes, indices, symbols);
            contexts::find::<S, false>(s, rest, planes, indices, symbols);
            planes[BOUNDS][FIRST + QUADS * runs.count..][..64].fill(0);
        });
        vectorized!(s, {
            let (planes, indices, mut writer) = (&mut *planes, &*indices, Writer::new(words));
            // The place of the suffix length.
            writer.put(0xFFF, 12);
            vlc::write::<S, true>(s, top, planes, indices, &mut writer);
            vlc::write::<S, false>(s, rest, planes, indices, &mut writer);
            writer.finish(s, 0, &mut self.vlc)
        });
        vectorized!(s, {
            let mut writer = Writer::new(words);
            magsgn::write(s, samples, runs, planes, &mut writer, out.as_ptr());
            writer.finish(s, 0xFF, &mut self.magsgn)
        });
        self.join_streams(s, out)
    }

    /// Codes MEL, and stuffs the three streams into a segment.
    fn join_streams<S: Lanes>(&mut self, s: S, out: &mut [u8]) -> usize {
        vectorized!(s, {
            let words = self.runs.complete(&mut self.symbols);
            let (whole, spare) = stuff::vlc(s, &self.vlc, &mut self.suffix);
            let prefix = stuff::magsgn(s, &self.magsgn, out);
            let (length, mel_mask) = vectorized!(s, mel::write(&self.symbols, words, &mut out[prefix..]));

            // The partial bytes of MEL and VLC share one, if they agree and it holds no length bits.
            let (mut end, mut start) = (prefix + length, self.suffix.len() - whole);
            let (mel, vlc, vlc_mask) = (out[end], self.suffix[start - 1], !(0xFF << spare));
            let clash = vlc & mel_mask & !mel | mel & vlc_mask & !vlc;
            if clash == 0 && mel | vlc != 0xFF && whole > 1 {
                out[end] |= vlc;
                end += (mel_mask | vlc_mask != 0) as usize;
            } else {
                (end, start) = (end + (mel_mask != 0) as usize, start - (spare != 0) as usize);
            }
            let length = end + self.suffix.len() - start;
            out[end..length].copy_from_slice(&self.suffix[start..]);
            let suffix = length - prefix;
            (out[length - 2], out[length - 1]) = (out[length - 2] & 0xF0 | suffix as u8 & 15, (suffix >> 4) as u8);
            length
        })
    }
}
