//! Random images, settings and requests, for the property tests and for fuzzing.

use fastrand::Rng;
use undula::{
    Coder, ColourSpace, Component, Container, Depth, Description, Layers, Order, PIXEL_FORMATS, Region, Request,
    Settings, TileParts,
};

/// It has fewer pixels than a square of `most`, which is at least 7. Some are wide enough for blocks over 64.
pub fn description(rng: &mut Rng, most: u32) -> Description {
    let mut side = || if rng.u8(..4) == 0 { rng.u32(1..6) } else { rng.u32(6..most) };
    let (width, height) = (side(), side());
    let (width, height) =
        if rng.u8(..4) == 0 { (8 * width - rng.u32(..8), height.div_ceil(8)) } else { (width, height) };
    let depth = |rng: &mut Rng| Depth { bits: if rng.bool() { 8 } else { rng.u8(1..=27) }, signed: rng.u8(..4) == 0 };
    let mut description = Description::new(width, height, rng.usize(1..=5), depth(rng));
    description.origin = match rng.u8(..12) {
        0..3 => [rng.u32(..70), rng.u32(..70)],
        3 => [rng.u32(..1 << 31), rng.u32(..1 << 31)],
        4 => [width, height].map(|side| u32::MAX - side - rng.u32(..3)),
        _ => [0, 0],
    };
    if rng.u8(..4) == 0 && width.min(height) > 3 {
        description.colour_space = ColourSpace::Unspecified;
        for component in &mut description.components[1..] {
            *component = Component { depth: depth(rng), subsampling: [rng.u32(1..=3), rng.u32(1..=3)] };
        }
    }
    description
}

/// Without loss.
pub fn settings(rng: &mut Rng, coder: Coder) -> Settings {
    let across = rng.u32(2..=10);
    let order = Order::ALL[rng.usize(..5)];
    Settings {
        coder,
        container: if rng.bool() { Container::File } else { Container::Codestream },
        tile: rng.bool().then(|| [rng.u32(9..70), rng.u32(9..70)]),
        precincts: (0..rng.u8(..3)).map(|_| [4 << rng.u8(..5), 4 << rng.u8(..5)]).collect(),
        block: rng.bool().then(|| [1 << across, 1 << rng.u32(2..=12 - across)]),
        levels: rng.bool().then(|| rng.u8(..8)),
        order: Some(order),
        layers: Layers::Count(if coder == Coder::Classic { rng.u16(1..5) } else { 1 }),
        tile_parts: TileParts {
            resolutions: rng.bool() && matches!(order, Order::Lrcp | Order::Rlcp | Order::Rpcl),
            components: rng.bool() && matches!(order, Order::Lrcp | Order::Cprl),
            layers: rng.bool() && matches!(order, Order::Lrcp | Order::Rlcp),
        },
        tlm: rng.bool(),
        plt: rng.bool(),
        sop: rng.bool(),
        eph: rng.bool(),
        colour_transform: rng.u8(..4) > 0,
        ..Settings::default()
    }
}

pub fn coder(rng: &mut Rng) -> Coder {
    if rng.bool() { Coder::Ht } else { Coder::Classic }
}

/// Inside a picture that has pixels, with sides of up to 200.
pub fn region(rng: &mut Rng, size: [u32; 2]) -> Region {
    let [(x, width), (y, height)] = size.map(|side| {
        let start = rng.u32(..side.max(1));
        (start, rng.u32(1..=(side - start).clamp(1, 200)))
    });
    Region { x, y, width, height }
}

/// The image may refuse it.
pub fn request(rng: &mut Rng, size: [u32; 2], channels: usize) -> Request {
    let mut seldom = || rng.u8(..4) == 0;
    let [reduce, layers, components, format] = [(); 4].map(|()| seldom());
    Request {
        reduce: if reduce { rng.u32(1..4) } else { 0 },
        region: rng.bool().then(|| region(rng, size)),
        layers: layers.then(|| rng.u32(1..4)),
        components: components.then(|| (0..rng.u8(1..4)).map(|_| rng.usize(..channels)).collect()),
        raw: !format && rng.bool(),
        partial: rng.bool(),
        planar: rng.bool(),
        format: format.then(|| PIXEL_FORMATS[rng.usize(..PIXEL_FORMATS.len())].1),
    }
}
