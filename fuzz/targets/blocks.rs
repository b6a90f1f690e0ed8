//! The lane decoders against the plain ones, for several blocks at once.
//!
//! An input is a list of blocks. Each is a header, then its segments, each after its length. Any bytes give blocks
//! that packet headers could have given.

#![no_main]

use undula::format::plan::{Band, Block, Coder, MOST_PLANES, Segment, Style};
use undula::format::{Input, Plan, Wavelet};
use undula::{Item, Orientation, Request};
use undula_fuzz::{seeds, start};

/// Of samples times passes. The plain decoders are slow.
const MOST_WORK: usize = 1 << 15;
const ORIENTATIONS: [Orientation; 4] = [Orientation::Ll, Orientation::Hl, Orientation::Lh, Orientation::Hh];

fn work(block: &Block) -> usize {
    (block.width as usize * block.height as usize).max(64) * block.passes as usize
}

/// Adds a block to the plan, and tells how many times it is to be decoded.
fn read(input: &mut &[u8], plan: &mut Plan) -> Option<usize> {
    let [kind, style, w0, w1, h0, h1, plane, passes, spare, roi_shift, copies] =
        *input.split_off(..11)?.first_chunk()?;
    let width = 1 + u16::from_le_bytes([w0, w1]) % 1024;
    let height = 1 + u16::from_le_bytes([h0, h1]) % (4096 / width.next_power_of_two().max(4));
    let (coder, style) = (if kind & 1 == 0 { Coder::Classic } else { Coder::Ht }, Style(style % 64));
    let roi_shift = if kind & 16 == 0 { 0 } else { roi_shift % 62 };
    let plane = plane % (MOST_PLANES + roi_shift).min(62);
    let passes = 1 + passes % (3 * plane + 1).min(if coder == Coder::Ht { 3 } else { u8::MAX });

    let (start, first_segment, mut first) = (plan.gathered.len(), plan.segments.len(), 0);
    for end in 1..=passes {
        let ends_classic = style.has(Style::TERMINATE) || style.is_raw(end.into()) != style.is_raw(first.into());
        if end == passes || if coder == Coder::Ht { end == 1 } else { ends_classic } {
            let length = u16::from_le_bytes(*input.split_off(..2)?.first_chunk()?) as usize;
            let bytes = input.split_off(..length.min(input.len()))?;
            (coder == Coder::Classic || bytes.len() > usize::from(end == 1)).then_some(())?;
            plan.gathered.extend(bytes);
            plan.segments.push(Segment { length: bytes.len() as u32, passes: end - first });
            first = end;
        }
    }
    let (length, segment_count) = ((plan.gathered.len() - start) as u32, (plan.segments.len() - first_segment) as u8);
    let (band, first_segment) = (plan.bands.len() as u32, first_segment as u32);
    plan.blocks.push(Block {
        start,
        length,
        x: 0,
        y: 0,
        band,
        first_segment,
        width,
        height,
        segment_count,
        passes,
        plane,
        coder,
        style,
    });
    plan.bands.push(Band {
        orientation: ORIENTATIONS[kind as usize >> 2 & 3],
        wavelet: if kind & 2 == 0 { Wavelet::Reversible } else { Wavelet::Irreversible },
        window: Default::default(),
        blocks: 0..0,
        blocks_across: 0,
        planes: (plane + 1 + spare % 40).min(37 + roi_shift),
        roi_shift,
        step: 1.0,
    });
    Some(1 + copies as usize % 40)
}

fn write(plan: &Plan, block: &Block, copies: u8, out: &mut Vec<u8>) {
    let (band, mut bytes) = (plan.band(block), plan.bytes(block));
    let kind = block.coder as u8 | u8::from(band.wavelet != Wavelet::Reversible) << 1 | (band.orientation as u8) << 2;
    out.extend([kind | u8::from(band.roi_shift > 0) << 4, block.style.0]);
    out.extend([block.width - 1, block.height - 1].map(u16::to_le_bytes).as_flattened());
    out.extend([block.plane, block.passes - 1, band.planes - block.plane - 1, band.roi_shift, copies]);
    for Segment { length, .. } in plan.segments(block) {
        out.extend((length as u16).to_le_bytes().iter().chain(bytes.split_off(..length as usize).unwrap()));
    }
}

/// Some blocks of each file.
fn seeds() -> Vec<Vec<u8>> {
    let of_file = |file: Vec<u8>| {
        let item = Item::open(&file, Request { raw: true, ..Request::default() }).unwrap();
        let plan = Plan::new(Input::Memory(&file), item.header(), item.request(), item.layout()).unwrap();
        let (blocks, mut out) = (plan.blocks.iter().rev().filter(|block| block.passes > 0).step_by(3), Vec::new());
        blocks.zip([0, 11, 0, 3]).for_each(|(block, copies)| write(&plan, block, copies, &mut out));
        out
    };
    seeds::jpeg2000().into_iter().map(of_file).collect()
}

libfuzzer_sys::fuzz_target!(init: start(seeds), |input: &[u8]| {
    let (mut input, mut plan, mut copies) = (input, Plan::default(), Vec::new());
    while plan.blocks.iter().map(work).sum::<usize>() < MOST_WORK && let Some(count) = read(&mut input, &mut plan) {
        copies.push(count.min(1 + 4 * MOST_WORK / work(&plan.blocks[copies.len()])));
    }
    // The blocks take turns, so that each has others beside it.
    let round = |round| copies.iter().enumerate().filter(move |(_, count)| round < **count).map(|(index, _)| index);
    undula_cpu::oracle::assert_lanes_agree(&plan, (0..40).flat_map(round));
});
