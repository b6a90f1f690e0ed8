//! The memory that lanes read and write at places of their own, eight bytes at a time.

use super::ops::{LANES, MqLanes, Octets};
use fearless_simd::{prelude::*, *};
use undula_simd::join;

/// A power of two, so that a mask keeps a place in bounds.
pub const SIZE: usize = 1 << 19;

/// The spare bytes cover an access at the last place.
pub type Arena = [u8; SIZE + 64];

/// A place in the arena for each lane. Each is under [`SIZE`].
#[derive(Clone, Copy, Default)]
#[repr(align(32))]
pub struct Places([u32; LANES]);

impl Places {
    #[inline(always)]
    pub fn get(&self, lane: usize) -> usize {
        self.0[lane] as usize
    }

    #[inline(always)]
    pub fn set(&mut self, lane: usize, place: usize) {
        self.0[lane] = (place % SIZE) as u32;
    }

    #[inline(always)]
    pub fn advance<S: Simd>(&mut self, by: Octets<S>) {
        for lane in 0..LANES {
            self.0[lane] = (self.0[lane] + by[lane] as u32) % SIZE as u32;
        }
    }

    /// Tells the compiler what [`Places::set`] and [`Places::advance`] ensure.
    #[inline(always)]
    fn bounded(&self, lane: usize) -> usize {
        // SAFETY: the field is private, and every write to it is modulo `SIZE`.
        unsafe { std::hint::assert_unchecked(self.get(lane) < SIZE) };
        self.get(lane)
    }

    /// Eight bytes from lanes 2i and 2i + 1, interleaved, and the same for the upper 16 lanes.
    /// Transposing all eight such vectors gives one vector for each byte.
    #[inline(always)]
    pub fn gather_pair<S: MqLanes>(&self, s: S, arena: &Arena, i: usize, skip: usize) -> Octets<S> {
        let from = |lane: usize| &arena[self.bounded(lane) + skip..];
        s.zip::<1, _>(join(s, from(2 * i), from(2 * i + 16)), join(s, from(2 * i + 1), from(2 * i + 17)))[0]
    }

    /// Writes byte n of every lane from vector n.
    #[inline(always)]
    pub fn scatter<S: MqLanes>(&self, s: S, arena: &mut Arena, bytes: &[Octets<S>; 8]) {
        let mut twos = [[bytes[0]; 2]; 4];
        for (i, two) in twos.iter_mut().enumerate() {
            *two = s.zip::<1, _>(bytes[2 * i], bytes[2 * i + 1]);
        }
        for i in 0..2 {
            let fours = (s.zip::<2, _>(twos[0][i], twos[1][i]), s.zip::<2, _>(twos[2][i], twos[3][i]));
            for j in 0..2 {
                for (k, eights) in s.zip::<4, _>(fours.0[j], fours.1[j]).into_iter().enumerate() {
                    let (eights, first) = (eights.bitcast::<u64x4<S>>(), 8 * i + 4 * j + 2 * k);
                    for (n, lane) in [first, first + 1, first + 16, first + 17].into_iter().enumerate() {
                        arena[self.bounded(lane)..][..8].copy_from_slice(&eights[n].to_ne_bytes());
                    }
                }
            }
        }
    }
}
