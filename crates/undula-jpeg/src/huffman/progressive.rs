//! The blocks of a progressive scan (T.81 G.1.2).

use super::lookup::Lookup;
use crate::bits::Bits;
use crate::coefficients::{BlockDecoder, refine};
use crate::scan::Fault;
use crate::{Block, Interval, Scan};
use undula_format::dct::ZIGZAG;

pub struct Progressive<'a> {
    scan: &'a Scan<'a>,
    /// For each component of the scan.
    tables: Vec<Lookup>,
    dc: [i16; 4],
    /// The blocks still to come that have no new coefficient in the band.
    empty_blocks: u32,
}

impl<'a> Progressive<'a> {
    pub fn new(scan: &'a Scan<'a>) -> Self {
        let class = (scan.band.start > 0) as usize;
        let tables = scan.components.iter().map(|component| Lookup::new(component.tables[class])).collect();
        Self { scan, tables, dc: [0; 4], empty_blocks: 0 }
    }

    /// The next run of zeros and the number after it, unless the band has ended.
    #[inline(always)]
    fn next(&mut self, bits: &mut Bits) -> Result<Option<(usize, i16)>, Fault> {
        let [length, symbol] = self.tables[0].peek(bits)?;
        let (run, value) = (symbol >> 4, bits.take_after(length, symbol & 15));
        if value == 0 && run < 15 {
            self.empty_blocks = (1 << run) + bits.take(run);
            return Ok(None);
        }
        Ok(Some((run.into(), value)))
    }

    #[inline(always)]
    fn first_ac(&mut self, bits: &mut Bits, block: &mut Block) -> Result<(), Fault> {
        let mut places = ZIGZAG[self.scan.band.clone()].iter();
        while self.empty_blocks == 0
            && places.len() > 0
            && let Some((run, value)) = self.next(bits)?
        {
            block[*places.nth(run).ok_or(Fault::Run)? as usize % 64] = value << self.scan.shift;
        }
        Ok(())
    }

    #[inline(always)]
    fn refine_ac(&mut self, bits: &mut Bits, block: &mut Block) -> Result<(), Fault> {
        let (band, shift) = (self.scan.band.clone(), self.scan.shift);
        // With a bit for each place of the zig-zag, a run of zeros is crossed without looking at them.
        let in_band = (u64::MAX >> (64 - band.len())) << band.start;
        let is_set = |mask: u64, &place: &u8| mask << 1 | (block[place as usize] != 0) as u64;
        let mut old = ZIGZAG.iter().rev().fold(0, is_set) & in_band;
        let mut zeros = !old & in_band;
        let correct = |bits: &mut Bits, block: &mut Block, places: u64| {
            for at in undula_simd::set_bits(places) {
                refine(&mut block[ZIGZAG[at] as usize % 64], bits.take(1) != 0, shift);
            }
        };
        while self.empty_blocks == 0
            && old | zeros != 0
            && let Some((run, value)) = self.next(bits)?
        {
            (0..run).for_each(|_| zeros &= zeros.wrapping_sub(1));
            if zeros == 0 || !matches!(value, -1..=1) {
                return Err(if zeros == 0 { Fault::Run } else { Fault::Code });
            }
            let passed = zeros ^ (zeros - 1);
            correct(bits, block, old & passed);
            block[ZIGZAG[zeros.trailing_zeros() as usize] as usize % 64] = value << shift;
            (old, zeros) = (old & !passed, zeros & !passed);
        }
        correct(bits, block, old);
        Ok(())
    }
}

impl BlockDecoder for Progressive<'_> {
    fn restart(&mut self, _: &mut Bits) {
        (self.dc, self.empty_blocks) = ([0; 4], 0);
    }

    #[inline(always)]
    fn decode(&mut self, bits: &mut Bits, component: usize, block: &mut Block) -> Result<(), Fault> {
        match (self.scan.band.start, self.scan.refines) {
            (0, false) => {
                self.dc[component] = self.dc[component].wrapping_add(self.tables[component].difference(bits)?);
                block[0] |= self.dc[component] << self.scan.shift;
            }
            (0, true) => block[0] |= (bits.take(1) as i16) << self.scan.shift,
            (_, false) => self.first_ac(bits, block)?,
            (_, true) => self.refine_ac(bits, block)?,
        }
        self.empty_blocks = self.empty_blocks.saturating_sub(1);
        Ok(())
    }

    #[inline(always)]
    fn check(&self, interval: &Interval, at: usize, is_last: bool) -> Result<(), Fault> {
        interval.check(at, is_last)
    }
}
