//! Loads and stores of device memory in other sizes than a word, which WGSL has no pointer casts for.
//!
//! The place of a vector is a multiple of its length.

use crate::prelude::*;
use crate::team::thread_index;
use crate::words::read;

pub type Pair = Vector<u32, Const<2>>;
pub type Four = Vector<u32, Const<4>>;

/// Loads words that the kernel does not write.
#[cube]
pub fn load<N: Size>(words: &[u32], at: u32) -> Vector<u32, N> {
    let count = N::value();
    if comptime![is_cuda()] {
        let from = &words[at as usize];
        let vector: Vector<u32, N>;
        gpu_asm!("ld.global.nc.v{count}.u32 {}, [{}];", out(_) vector, mem_in(_) from, options(explicit_mem));
        vector
    } else {
        let mut vector = Vector::<u32, N>::new(0u32);
        #[unroll]
        for i in 0..count {
            vector.insert(i, words[at as usize + i]);
        }
        vector
    }
}

/// Loads `count` words that the kernel does not write, from any place. They share the sum that makes their address.
#[cube]
pub fn load_run(words: &[u32], at: u32, values: &mut Array<u32>, #[comptime] count: usize) {
    #[unroll]
    for i in 0..count {
        if comptime![is_cuda()] {
            let from = &words[at as usize];
            let offset = comptime![4 * i];
            let word: u32;
            gpu_asm!("ld.global.nc.u32 {}, [{} + {offset}];", out(_) word, mem_in(_) from, options(explicit_mem));
            values[i] = word;
        } else {
            values[i] = words[at as usize + i];
        }
    }
}

/// Loads four words into `values`, from the one at `first`. Unlike [`load`], it sees what this thread has stored.
#[cube]
pub fn reload(words: &[u32], at: u32, values: &mut Array<u32>, #[comptime] first: usize) {
    if comptime![is_cuda()] {
        let from = &words[at as usize];
        let vector: Four;
        gpu_asm!("ld.global.v4.u32 {}, [{}];", out(_) vector, mem_in(_) from, options(explicit_mem));
        #[unroll]
        for i in 0..4usize {
            values[first + i] = vector.extract(i);
        }
    } else {
        #[unroll]
        for i in 0..4usize {
            values[first + i] = words[at as usize + i];
        }
    }
}

/// Stores `count` of `values`, from the one at `first`.
#[cube]
pub fn store(words: &mut [u32], at: u32, values: &Array<u32>, #[comptime] first: usize, #[comptime] count: usize) {
    if comptime![is_cuda()] {
        store_vector::<u32>(&mut words[at as usize], values, first, count);
    } else {
        #[unroll]
        for i in 0..count {
            words[at as usize + i] = values[first + i];
        }
    }
}

/// The same for pixels, which are atomic because threads may share a word.
#[cube]
pub fn store_pixels(
    pixels: &mut [Atomic<u32>],
    at: u32,
    values: &Array<u32>,
    #[comptime] first: usize,
    #[comptime] count: usize,
) {
    if comptime![is_cuda()] {
        store_vector::<Atomic<u32>>(&mut pixels[at as usize], values, first, count);
    } else {
        #[unroll]
        for i in 0..count {
            pixels[at as usize + i].store(values[first + i]);
        }
    }
}

#[cube]
fn store_vector<T: CubePrimitive>(to: &mut T, values: &Array<u32>, #[comptime] first: usize, #[comptime] count: usize) {
    let size!(N) = count;
    let mut vector = Vector::<u32, N>::new(0u32);
    #[unroll]
    for i in 0..count {
        vector.insert(i, values[first + i]);
    }
    gpu_asm!("st.global.v{count}.u32 [{}], {};", mem_out(_) to, in(_) read::<Vector<u32, N>>(vector), options(explicit_mem));
}

/// Stores the bytes of `value` that are all ones in `mask`, and leaves the others to their owners.
#[cube]
pub fn store_masked(pixels: &mut [Atomic<u32>], at: u32, value: u32, mask: u32) {
    if comptime![is_cuda()] {
        let to = &mut pixels[at as usize];
        gpu_asm!(
            "{{ .reg .pred whole, wanted; .reg .b32 bits;",
            "setp.eq.u32 whole, {mask}, -1; @whole st.global.u32 [{to}], {value};",
            "and.b32 bits, {mask}, 0x1; setp.ne.and.u32 wanted, bits, 0, !whole;",
            "@wanted st.global.u8 [{to}], {value};",
            "and.b32 bits, {mask}, 0x100; setp.ne.and.u32 wanted, bits, 0, !whole;",
            "shr.u32 bits, {value}, 8; @wanted st.global.u8 [{to} + 1], bits;",
            "and.b32 bits, {mask}, 0x10000; setp.ne.and.u32 wanted, bits, 0, !whole;",
            "shr.u32 bits, {value}, 16; @wanted st.global.u8 [{to} + 2], bits;",
            "and.b32 bits, {mask}, 0x1000000; setp.ne.and.u32 wanted, bits, 0, !whole;",
            "shr.u32 bits, {value}, 24; @wanted st.global.u8 [{to} + 3], bits; }}",
            to = mem_out(_) to, value = in(_) read::<u32>(value), mask = in(_) read::<u32>(mask), options(explicit_mem),
        );
    } else if mask == u32::MAX {
        pixels[at as usize].store(value);
    } else if mask != 0 {
        pixels[at as usize].fetch_and(!mask);
        pixels[at as usize].fetch_or(value & mask);
    }
}

/// Takes a thread for each vector.
#[cube(launch)]
pub fn fetch(from: &[Four], to: &mut [Four], count: u32) {
    if thread_index() < count {
        to[thread_index() as usize] = from[thread_index() as usize];
    }
}
