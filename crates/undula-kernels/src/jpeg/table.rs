//! A Huffman table, as the kernels read it.
//!
//! An *entry* has 16 bits: the length of a code, plus its symbol shifted by 8, or 0 for none. First come the entries
//! for the next [`SHORT_BITS`] bits. Then a word for each longer length has the first 16 bits that lie beyond its
//! codes, shifted by 8, plus what a code and its number differ by, modulo 256. Then the entries, by number.

pub(super) const SHORT_BITS: u32 = 10;
const LENGTHS: u32 = 1 << (SHORT_BITS - 1);
pub(super) const NUMBERED: u32 = LENGTHS + 16 - SHORT_BITS;
/// The number of no code.
pub(super) const NONE: u32 = 256;

/// `codes` rise, and are each its bits from the top, its length and its symbol.
pub fn table(codes: impl Iterator<Item = (u16, u8, u8)>) -> Vec<u32> {
    let mut words = vec![0; (NUMBERED + NONE / 2 + 1) as usize];
    let (short, rest) = words.split_at_mut(LENGTHS as usize);
    let (lengths, numbered) = rest.split_at_mut((NUMBERED - LENGTHS) as usize);
    let [short, numbered] = [short, numbered].map(bytemuck::cast_slice_mut::<u32, u16>);
    for (number, (bits, length, symbol)) in (0u32..).zip(codes) {
        let entry = u16::from_le_bytes([length, symbol]);
        let (bits, spare) = (u32::from(bits), 16 - u32::from(length));
        match u32::from(length).checked_sub(SHORT_BITS + 1) {
            None => short[bits as usize >> (16 - SHORT_BITS)..][..1 << SHORT_BITS >> length].fill(entry),
            Some(long) => {
                lengths[long as usize] = (bits + (1 << spare)) << 8 | number.wrapping_sub(bits >> spare) & 0xFF;
                numbered[number as usize] = entry;
            }
        }
    }
    words
}
