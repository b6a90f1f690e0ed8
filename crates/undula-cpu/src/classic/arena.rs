//! The memory that lanes read and write at places of their own, eight bytes at a time.

use super::ops::{LANES, MqLanes, Octets};
use fearless_simd::{prelude::*, *};
use undula_simd::{each, join, load, store};

/// A power of two, so that a mask keeps a place in bounds.
pub const SIZE: usize = 1 << 19;

/// The spare bytes cover an access at the last place.
pub type Arena = [u8; SIZE + 128];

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
    pub fn advance<S: MqLanes>(&mut self, s: S, by: Octets<S>) {
        for (places, by) in self.0.chunks_exact_mut(8).zip(by.as_chunks::<8>().0) {
            let sum = load::<S, u32x8<S>>(s, places) + u32x8::from_fn(s, |lane| by[lane].into());
            store(s.opaque(sum & (SIZE as u32 - 1)), places);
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
    #[inline(always)]
    pub fn gather_pair<S: MqLanes>(&self, s: S, arena: &Arena, i: usize, skip: usize) -> Octets<S> {
        let [a, b, c, d] = each!(lane in [0, 16, 1, 17] => &arena[self.bounded(2 * i + lane) + skip..]);
        s.zip::<1, _>(join(s, a, b), join(s, c, d))[0]
    }

    /// Writes byte n of every lane from vector n.
    #[inline(always)]
    pub fn scatter<S: MqLanes>(&self, s: S, arena: &mut Arena, bytes: &[Octets<S>; 8]) {
        let twos = each!(i in [0, 2, 4, 6] => s.zip::<1, _>(bytes[i], bytes[i + 1]));
        let top = each!(i in [0, 1] => s.zip::<2, _>(twos[0][i], twos[1][i]));
        let bottom = each!(i in [0, 1] => s.zip::<2, _>(twos[2][i], twos[3][i]));
        let eights = each!(i in [0, 1, 2, 3] => s.zip::<4, _>(top[i / 2][i % 2], bottom[i / 2][i % 2]));
        // Through memory, so that the words are not taken out of the vectors by shuffles.
        for (i, eights) in std::hint::black_box(&eights).as_flattened().iter().enumerate() {
            for (lane, eight) in [0, 1, 16, 17].into_iter().zip(eights.as_chunks::<8>().0) {
                arena[self.bounded(2 * i + lane)..][..8].copy_from_slice(eight);
            }
        }
    }
}
