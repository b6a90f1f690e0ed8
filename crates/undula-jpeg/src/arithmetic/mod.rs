//! The blocks of an arithmetic-coded scan, sequential or progressive (T.81 F.2.4, G.1.3).

mod decisions;

use crate::bits::Bits;
use crate::coefficients::{BlockDecoder, refine};
use crate::scan::Fault;
use crate::{Block, Interval, Scan};
use decisions::{Decisions, Estimate};
use undula_format::dct::ZIGZAG;

/// An encoder drops the zeros at the end of its code, so the decoder reads on past the data, and nothing marks a cut.
/// To read this far, it must have been cut, or have a pattern that repeats exactly to the end of the image.
const MOST_DROPPED_BYTES: usize = 16;

pub struct Arithmetic<'a> {
    scan: &'a Scan<'a>,
    decisions: Decisions,
    /// For each table, as Tables F.4 and F.5 lay them out.
    dc_estimates: [[Estimate; 49]; 4],
    ac_estimates: [[Estimate; 245]; 4],
    /// For each component of the scan: its last DC value, and the first estimate for its next.
    dc: [(i16, usize); 4],
}

/// Figures F.23 and F.24, for a number that is at least `least`, a power of 2. `estimates` start at its category.
fn magnitude(decisions: &mut Decisions, bits: &mut Bits, estimates: &mut [Estimate], least: u32) -> Result<u32, Fault> {
    let mut category = 0;
    while decisions.decode(bits, &mut estimates[category]) {
        category += 1;
        if least << category == 0x8000 {
            return Err(Fault::Code);
        }
    }
    let low_bits = 0..(least << category).ilog2();
    Ok(low_bits.fold(1, |value, _| 2 * value + decisions.decode(bits, &mut estimates[category + 14]) as u32))
}

fn signed(negative: bool, less_one: u32) -> i16 {
    (if negative { !less_one } else { less_one + 1 }) as i16
}

impl<'a> Arithmetic<'a> {
    pub fn new(scan: &'a Scan<'a>) -> Self {
        let (dc_estimates, ac_estimates) = ([[Estimate::default(); _]; 4], [[Estimate::default(); _]; 4]);
        Self { scan, decisions: Decisions::default(), dc_estimates, ac_estimates, dc: [(0, 0); 4] }
    }

    fn first_dc(&mut self, bits: &mut Bits, component: usize) -> Result<i16, Fault> {
        let table = self.scan.components[component].selectors[0];
        let (decisions, estimates) = (&mut self.decisions, &mut self.dc_estimates[table]);
        let (dc, context) = &mut self.dc[component];
        let first = std::mem::take(context);
        if decisions.decode(bits, &mut estimates[first]) {
            let negative = decisions.decode(bits, &mut estimates[first + 1]);
            let is_large = decisions.decode(bits, &mut estimates[first + 2 + negative as usize]);
            let less_one = if is_large { magnitude(decisions, bits, &mut estimates[20..], 1)? } else { 0 };
            let bounds = self.scan.conditioning[0][table];
            if less_one >= 1 << (bounds & 15) >> 1 {
                *context = 4 + 4 * negative as usize + 8 * (less_one >= 1 << (bounds >> 4)) as usize;
            }
            *dc = dc.wrapping_add(signed(negative, less_one));
        }
        Ok(*dc)
    }

    fn ac(&mut self, bits: &mut Bits, component: usize, block: &mut Block) -> Result<(), Fault> {
        let (Scan { band, shift, refines, .. }, table) = (self.scan, self.scan.components[component].selectors[1]);
        let (decisions, estimates) = (&mut self.decisions, &mut self.ac_estimates[table]);
        // The band cannot end before a coefficient that earlier scans have found.
        let found = refines.then(|| ZIGZAG[..band.end].iter().rposition(|&place| block[place as usize] != 0));
        let mut may_end = true;
        for at in band.start.max(1)..band.end {
            let (first, coefficient) = (3 * (at - 1), &mut block[ZIGZAG[at] as usize]);
            if may_end && Some(at) > found.flatten() && decisions.decode(bits, &mut estimates[first]) {
                return Ok(());
            }
            if *coefficient != 0 {
                refine(coefficient, decisions.decode(bits, &mut estimates[first + 2]), *shift);
                may_end = true;
                continue;
            }
            may_end = decisions.decode(bits, &mut estimates[first + 1]);
            if may_end {
                let negative = decisions.decode_even(bits);
                let less_one = if *refines || !decisions.decode(bits, &mut estimates[first + 2]) {
                    0
                } else if !decisions.decode(bits, &mut estimates[first + 2]) {
                    1
                } else {
                    let start = if at <= self.scan.conditioning[1][table].into() { 189 } else { 217 };
                    magnitude(decisions, bits, &mut estimates[start..], 2)?
                };
                *coefficient = signed(negative, less_one) << shift;
            }
        }
        if may_end { Ok(()) } else { Err(Fault::Run) }
    }
}

impl BlockDecoder for Arithmetic<'_> {
    fn restart(&mut self, bits: &mut Bits) {
        *self = Self { decisions: Decisions::new(bits), ..Self::new(self.scan) };
    }

    fn decode(&mut self, bits: &mut Bits, component: usize, block: &mut Block) -> Result<(), Fault> {
        if self.scan.band.start == 0 {
            let dc = if self.scan.refines {
                self.decisions.decode_even(bits).into()
            } else {
                self.first_dc(bits, component)?
            };
            block[0] |= dc << self.scan.shift;
        }
        self.ac(bits, component, block)
    }

    fn check(&self, interval: &Interval, at: usize, is_last: bool) -> Result<(), Fault> {
        // A flat area costs next to nothing, but for the later bits of DC, which are not compressed.
        let flat = self.scan.interval as usize >> if self.scan.refines && self.scan.band.start == 0 { 0 } else { 12 };
        match at.div_ceil(8) {
            end if end > interval.bytes.end + MOST_DROPPED_BYTES + flat => Err(Fault::Short),
            end if is_last && end + 2 < interval.data_end => Err(Fault::Long),
            _ => Ok(()),
        }
    }
}
