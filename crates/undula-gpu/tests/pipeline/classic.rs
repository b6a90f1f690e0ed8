//! Classic blocks of every style, shape and depth. Any bytes decode to something, so they need no encoder.

use crate::support::{Case, GPU, check_batch};
use fastrand::Rng;
use undula_format::plan::{MOST_PLANES, Style};
use undula_format::{ErrorKind, Request};

/// An image of one block in each band.
#[derive(Debug)]
struct Recipe {
    levels: u8,
    block_log2: [u8; 2],
    block: [u32; 2],
    style: Style,
    reversible: bool,
    roi_shift: u8,
    plane: u8,
    passes: u8,
}

impl Recipe {
    fn random(random: &mut Rng, style: Style) -> Self {
        let across = if random.bool() { 6 } else { random.u8(2..=10) };
        let block_log2 = [across, 12 - across];
        let block = block_log2.map(|log2| if random.u8(..3) == 0 { 1 << log2 } else { random.u32(1..=1 << log2) });
        // The wavelet has no room for the deepest coefficients.
        let (levels, reversible) = (random.u8(..4).min(1), random.u8(..4) > 0);
        let is_deep = levels == 0 && reversible;
        let depth = if is_deep { MOST_PLANES } else { [12, 20][usize::from(reversible)] };
        let roi_shift = if random.u8(..4) == 0 { random.u8(1..=depth + 2) } else { 0 };
        let plane = random.u8(..depth) + if is_deep && random.u8(..4) > 0 { roi_shift } else { 0 };
        // Each segmentation symbol is right once in 16 times.
        let most = (3 * plane + 1).min(if style.has(Style::SEGMENTATION_SYMBOLS) { 3 } else { 164 });
        let passes = if random.bool() { most } else { random.u8(1..=most) };
        Self { levels, block_log2, block, style, reversible, roi_shift, plane, passes }
    }

    /// With 7 guard bits. For the 9/7 wavelet it makes a step of 8 or more, so that a wrong half step shows.
    fn exponent(&self) -> u8 {
        (if self.reversible { 24 } else { 13 }).max(self.plane.saturating_sub(self.roi_shift + 5))
    }

    /// The passes of each segment (T.800 Table D.9).
    fn segments(&self) -> Vec<u32> {
        let (style, passes) = (self.style, Vec::from_iter(0..u32::from(self.passes)));
        let goes_on = |one: &u32, next: &u32| !style.has(Style::TERMINATE) && style.is_raw(*one) == style.is_raw(*next);
        passes.chunk_by(goes_on).map(|segment| segment.len() as u32).collect()
    }

    /// B.10.
    fn packet(&self, random: &mut Rng, blocks: usize) -> Vec<u8> {
        let (mut header, mut body) = (String::from("1"), Vec::new());
        for _ in 0..blocks {
            header += &format!("1{}1", "0".repeat((self.exponent() + 5 + self.roi_shift - self.plane).into()));
            header += &match self.passes {
                1 => "0".into(),
                2 => "10".into(),
                3..=5 => format!("11{:02b}", self.passes - 3),
                6..=36 => format!("1111{:05b}", self.passes - 6),
                _ => format!("111111111{:07b}", self.passes - 37),
            };
            header += "11111110";
            for passes in self.segments() {
                let length = random.u32(..=passes * (4 + self.block[0] * self.block[1] / 8)) >> random.u32(..4);
                header += &format!("{length:00$b}", 10 + passes.ilog2() as usize);
                body.extend(garbage(random, length as usize));
            }
        }
        let (mut bytes, mut bits) = (Vec::new(), header.bytes().map(|digit| digit - b'0').peekable());
        while bits.peek().is_some() || bytes.last() == Some(&0xFF) {
            let count = if bytes.last() == Some(&0xFF) { 7 } else { 8 };
            bytes.push((0..count).fold(0, |byte, _| byte << 1 | bits.next().unwrap_or(0)));
        }
        [bytes, body].concat()
    }

    fn case(&self, random: &mut Rng) -> Case {
        let segment = |code: u8, body: &[u8]| [&[0xFF, code], &(body.len() as u16 + 2).to_be_bytes(), body].concat();
        let [width, height] = self.block.map(|side| side << self.levels);
        let grids = [width, height, 0, 0, width, height, 0, 0].map(u32::to_be_bytes);
        let depth = 0x80 | if self.reversible { 26 } else { 15 };
        let ([across, down], bands) = (self.block_log2.map(|log2| log2 - 2), 1 + 3 * usize::from(self.levels));
        let (kind, step) =
            if self.reversible { (0, &[self.exponent() << 3][..]) } else { (2, &[self.exponent() << 3, 0][..]) };
        let bytes = [
            vec![0xFF, 0x4F],
            segment(0x51, &[&[0, 0], grids.as_flattened(), &[0, 1, depth, 1, 1]].concat()),
            segment(0x52, &[0, 0, 0, 1, 0, self.levels, across, down, self.style.0, self.reversible.into()]),
            segment(0x5C, &[vec![7 << 5 | kind], step.repeat(bands)].concat()),
            segment(0x5E, &[0, 0, self.roi_shift]),
            segment(0x90, &[0, 0, 0, 0, 0, 0, 0, 1]),
            vec![0xFF, 0x93],
            self.packet(random, 1),
            if self.levels > 0 { self.packet(random, 3) } else { Vec::new() },
            vec![0xFF, 0xD9],
        ];
        let case = Case::new(&format!("{self:?}"), bytes.concat(), Request::default()).unwrap();
        assert!(
            case.plan().unwrap().blocks.iter().all(|block| (block.plane, block.passes) == (self.plane, self.passes))
        );
        case
    }
}

/// With more stuffed bytes and carries than chance would give, and mostly without markers, which end a segment.
fn garbage(random: &mut Rng, length: usize) -> Vec<u8> {
    let (kind, has_markers, mut last) = (random.u8(..8), random.u8(..8) == 0, 0);
    let byte = |_| {
        let byte = match kind {
            0 if random.u8(..16) > 0 => 0,
            1 | 2 if random.bool() => 0xFF,
            2 => random.u8(0x7F..=0x80),
            _ => random.u8(..),
        };
        last = if last == 0xFF && byte > 0x8F && !has_markers { 0x7F + (byte & 1) } else { byte };
        last
    };
    (0..length).map(byte).collect()
}

fn error_kinds(cases: &[Case]) -> Vec<Option<ErrorKind>> {
    cases.iter().map(|case| case.on_cpu().err().map(|error| error.kind())).collect()
}

#[test]
#[ignore = "needs a GPU or a software Vulkan"]
fn blocks_of_every_style_shape_and_depth_agree_with_the_cpu() {
    let random = &mut Rng::with_seed(3);
    let cases: Vec<_> = (0..640).map(|index| Recipe::random(random, Style(index as u8 % 32)).case(random)).collect();
    assert!(error_kinds(&cases).iter().filter(|kind| kind.is_none()).count() > 600);
    check_batch(&GPU, &cases, 3);
}

#[test]
#[ignore = "needs a GPU or a software Vulkan"]
fn a_wrong_segmentation_symbol_fails_its_item_alone() {
    let random = &mut Rng::with_seed(4);
    let case = |index: u8| Recipe { levels: 0, ..Recipe::random(random, Style(32 + index % 32)) }.case(random);
    let cases: Vec<_> = (0..255).map(case).collect();
    let kinds = error_kinds(&cases);
    assert!(kinds.contains(&None) && kinds.contains(&Some(ErrorKind::Damaged)));
    check_batch(&GPU, &cases, 3);
}

#[test]
#[ignore = "needs a GPU or a software Vulkan"]
fn a_region_of_interest_may_take_62_planes_if_its_background_fits() {
    let random = &mut Rng::with_seed(5);
    let case = |index: u8| {
        let (plane, block) = (30 + index % 32, [1 + u32::from(index) % 5, 3]);
        let (block_log2, style, passes) = ([6, 6], Style(0), (3 * plane + 1).min(164));
        Recipe { levels: 0, block_log2, block, style, reversible: true, roi_shift: 36, plane, passes }.case(random)
    };
    let cases: Vec<_> = (0..96).map(case).collect();
    let kinds = error_kinds(&cases);
    assert!(kinds.contains(&None) && kinds.contains(&Some(ErrorKind::Unsupported)));
    check_batch(&GPU, &cases, 3);
}
