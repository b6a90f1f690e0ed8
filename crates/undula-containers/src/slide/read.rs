//! Reads batches of patches into host memory.

use super::patch::{Cut, Rows, Target, within};
use super::tile::{Coding, Tile, TileId};
use super::{Container, MOST_WARNINGS, Patch, Slide};
use std::sync::{LazyLock, Mutex, PoisonError};
use std::thread::available_parallelism;
use undula::format::{Rect, stop};
use undula::jpeg::Jpeg;
use undula::{Decoder, Encoder, Item, Layout, Region, Result, Samples, Settings, Warning, and_then_batch};

/// About the most bytes of decoded tiles that are held at a time, for each core, and for a GPU.
const GROUP_BYTES: usize = 4 << 20;
const GPU_GROUP_BYTES: usize = 120 << 20;
/// About the bytes of a strip, unless a row of tiles has more.
const STRIP_BYTES: usize = 32 << 20;
/// The most bytes of a row of tiles that are one strip, for each byte of the slide.
const STRIP_EXPANSION: u64 = 1024;

/// A patch in host memory.
#[derive(Clone, Debug)]
pub struct Pixels {
    pub samples: Samples,
    pub layout: Layout,
    /// The faults of its tiles that decoding went past.
    pub warnings: Vec<Warning>,
}

/// What has become of each patch of a batch.
pub(super) type Outcomes = Vec<Result<Vec<Warning>>>;
pub(super) type Decoded<T> = Result<(T, Vec<Warning>)>;

impl Slide<'_> {
    /// Decodes one patch into a new buffer.
    pub fn read(&self, decoder: &Decoder, patch: &Patch) -> Result<Pixels> {
        self.read_batch(decoder, &[*patch]).remove(0)
    }

    /// The patches may differ in every way, and overlap. Each has its own result: a bad tile fails those over it.
    pub fn read_batch(&self, decoder: &Decoder, patches: &[Patch]) -> Vec<Result<Pixels>> {
        let blank = |patch: &Patch| {
            let layout = self.layout(patch)?;
            Ok((*patch, Samples::zeroed(layout.sample, layout.samples())?, layout))
        };
        and_then_batch(patches.iter().map(blank), |mut blanks| {
            let jobs = blanks.iter_mut().map(|(patch, samples, _)| (*patch, samples.bytes_mut()));
            let results = self.read_batch_into(decoder, jobs.collect()).into_iter().zip(blanks);
            results
                .map(|(warnings, (_, samples, layout))| Ok(Pixels { samples, layout, warnings: warnings? }))
                .collect()
        })
    }

    /// Each buffer has the size of its patch's [`layout`](Self::layout). After an error it holds no picture.
    pub fn read_batch_into(&self, decoder: &Decoder, jobs: Vec<(Patch, &mut [u8])>) -> Vec<Result<Vec<Warning>>> {
        let checked = jobs.into_iter().map(|(patch, out)| self.check_size(&patch, out.len()).map(|()| (patch, out)));
        and_then_batch(checked, |jobs| {
            let (patches, outs): (Vec<_>, Vec<_>) =
                jobs.into_iter().map(|(patch, out)| (patch, Mutex::new(out))).unzip();
            let (cuts, pixel) = (self.cuts(&patches), self.info.pixel_bytes());
            let each_row = |target: &Target, write: &mut dyn FnMut(&mut [u8])| {
                let rows = Rows::new(target.area, patches[target.patch].region.width, pixel);
                let mut out = outs[target.patch].lock().unwrap_or_else(PoisonError::into_inner);
                out[rows.range].chunks_mut(rows.pitch).for_each(|row| write(&mut row[..rows.width]));
            };
            let blank = |target| stop::check().map(|()| each_row(target, &mut |row| row.fill(self.info.background())));
            if let Err(error) = cuts.background.iter().try_for_each(blank) {
                return vec![Err(error); patches.len()];
            }
            let mut outcomes = vec![Ok(Vec::new()); patches.len()];
            for group in self.groups(&cuts.tiles, group_bytes(decoder)) {
                let decoded: Vec<_> = group.iter().zip(self.decode_cuts(decoder, group)).collect();
                let _span = tracing::info_span!("paste").entered();
                decoder.map(&decoded, |(cut, decoded)| {
                    let Ok((samples, _)) = decoded else { return };
                    for (target, taken) in &cut.targets {
                        let from = Rows::new(within(*taken, cut.window), cut.window.width(), pixel);
                        let mut lines = samples.bytes()[from.range].chunks(from.pitch);
                        each_row(target, &mut |row| {
                            row.copy_from_slice(&lines.next().unwrap_or_default()[..from.width])
                        });
                    }
                });
                decoded.iter().for_each(|(cut, decoded)| self.record(&mut outcomes, cut, decoded));
            }
            outcomes
        })
    }

    /// Hands `each` the rows of a patch from top to bottom, in bounded memory. A strip is a picture of its own.
    pub fn read_strips<E: From<undula::Error>>(
        &self,
        decoder: &Decoder,
        patch: &Patch,
        mut each: impl FnMut(&Layout, &[u8]) -> Result<(), E>,
    ) -> Result<Vec<Warning>, E> {
        let row_bytes = self.layout(patch)?.bytes() / patch.region.height as usize;
        let level = &self.info.levels[patch.level];
        let (side, inside) = (level.tile_size[1] >> patch.reduce, level.height.div_ceil(1 << patch.reduce));
        // Tiles are decoded more than once rather than let a small file take much memory.
        let most =
            (self.info.file_size.saturating_mul(STRIP_EXPANSION).max(STRIP_BYTES as u64) / row_bytes as u64).max(1);
        let side = most.min(side.into()) as u32;
        let rows = side * (STRIP_BYTES / row_bytes / side as usize).max(1) as u32;
        let (mut y, end) = (patch.region.y, patch.region.y + patch.region.height);
        let (mut buffer, mut warnings) = (Samples::U8(Vec::new()), Vec::new());
        while y < end {
            // A strip must start inside the level, so the last one has all that lies below it.
            let next = Some(y / side * side + rows).filter(|&next| next < end.min(inside)).unwrap_or(end);
            let strip = Patch { region: Region { y, height: next - y, ..patch.region }, ..*patch };
            let layout = self.layout(&strip)?;
            if buffer.bytes().len() < layout.bytes() {
                buffer = Samples::zeroed(layout.sample, layout.samples())?;
            }
            let out = &mut buffer.bytes_mut()[..layout.bytes()];
            merge(&mut warnings, self.read_batch_into(decoder, vec![(strip, &mut *out)]).remove(0)?);
            each(&layout, out)?;
            y = next;
        }
        Ok(warnings)
    }

    /// Decodes every tile of every level, keeps none, and gives the faults that decoding went past. `progress` gets the
    /// share of the work that each step was.
    pub fn verify(&self, decoder: &Decoder, mut progress: impl FnMut(f64)) -> Result<Vec<Warning>> {
        let (mut warnings, total) = (Vec::new(), self.stored_count() as f64);
        for (number, level) in self.info.levels.iter().enumerate() {
            let patch = |index| {
                let corner = [0, 1].map(|axis| level.place(index)[axis] * level.tile_size[axis]);
                Patch::new(number, corner, level.visible(index))
            };
            for indices in self.stored_tiles(number).chunks(self.group_length(number, group_bytes(decoder))) {
                let group = self.cuts(&indices.iter().copied().map(patch).collect::<Vec<_>>()).tiles;
                for (cut, decoded) in group.iter().zip(self.decode_cuts(decoder, &group)) {
                    self.note(&mut warnings, cut.id, &decoded.map_err(|error| self.blame(cut.id, &error))?.1);
                }
                progress(group.len() as f64 / total);
            }
        }
        if let Container::Tiff(slide) = &self.container {
            slide.check_associated()?;
        }
        Ok(warnings)
    }

    pub(super) fn stored_count(&self) -> u64 {
        self.info.levels.iter().map(|level| level.tile_count() - level.missing_tiles).sum()
    }

    /// How many tiles of a level go through the codec together, if they may take so many bytes.
    pub(super) fn group_length(&self, level: usize, bytes: usize) -> usize {
        (bytes / self.info.tile_bytes(level)).clamp(1, 4096)
    }

    pub(super) fn groups<'c>(&self, cuts: &'c [Cut], bytes: usize) -> impl Iterator<Item = &'c [Cut]> {
        cuts.chunks(cuts.iter().map(|cut| self.group_length(cut.id.0, bytes)).min().unwrap_or(1))
    }

    pub(super) fn record<T>(&self, outcomes: &mut Outcomes, cut: &Cut, decoded: &Decoded<T>) {
        for (target, _) in &cut.targets {
            match (&mut outcomes[target.patch], decoded) {
                (Ok(warnings), Ok((_, more))) => self.note(warnings, cut.id, more),
                (outcome @ Ok(_), Err(error)) => *outcome = Err(self.blame(cut.id, error)),
                (Err(_), _) => {}
            }
        }
    }

    fn decode_cuts(&self, decoder: &Decoder, cuts: &[Cut]) -> Vec<Decoded<Samples>> {
        let decode = |items: Vec<&Item>| {
            decoder.decode_items(items).into_iter().map(|image| image.map(|one| (one.samples, one.warnings))).collect()
        };
        self.decode_with(
            decoder,
            cuts,
            decode,
            |jpegs| decoder.decode_jpegs(jpegs),
            |plain| plain.into_iter().map(Ok).collect(),
        )
    }

    /// `decode` takes the tiles in JPEG 2000, `decode_jpegs` those in JPEG, and `place` the windows of the rest. Where a
    /// wavelet has to reduce those others, they are first coded as HT, without loss and on the same device.
    pub(super) fn decode_with<T: Send>(
        &self,
        decoder: &Decoder,
        cuts: &[Cut],
        decode: impl FnOnce(Vec<&Item>) -> Vec<Decoded<T>>,
        decode_jpegs: impl FnOnce(&[(&Jpeg, Region)]) -> Vec<Result<T>>,
        place: impl FnOnce(Vec<Samples>) -> Vec<Result<T>>,
    ) -> Vec<Decoded<T>> {
        let tiles = self.tiles(decoder, &Vec::from_iter(cuts.iter().map(|cut| cut.id))).into_iter().zip(cuts);
        let tiles: Vec<Result<_>> = tiles.map(|(tile, cut)| Ok((cut, tile?))).collect();
        let needs_coding = |cut: &Cut, tile: &Tile| cut.reduce > 0 && !matches!(tile.coding, Coding::Jpeg2000 { .. });
        let to_code = tiles.iter().flatten().filter(|(cut, tile)| needs_coding(cut, tile));
        // Fewer levels than a reduction would not do, and more would only take time.
        let levels = Some(to_code.clone().map(|(cut, _)| cut.reduce as u8).fold(1, u8::max));
        let to_code: Vec<(TileId, &Tile)> = to_code.map(|(cut, tile)| (cut.id, tile)).collect();
        let mut coded = self
            .code_tiles(&Encoder::from(*decoder), &to_code, &Settings { levels, ..Settings::default() })
            .into_iter();
        let tiles = tiles.into_iter().map(|tile| match tile? {
            (cut, tile) if needs_coding(cut, &tile) => {
                let coded = coded.next().expect("one for each tile")?;
                let (bytes, warnings) = (coded.bytes.into(), coded.warnings);
                Ok((cut, Tile { bytes, warnings, coding: Coding::Jpeg2000 { is_ycc: false } }))
            }
            kept => Ok(kept),
        });
        and_then_batch(tiles, |tiles| {
            let (mut ours, mut jpegs, mut plain) = (Vec::new(), Vec::new(), Vec::new());
            for (cut, tile) in &tiles {
                match &tile.coding {
                    Coding::Jpeg2000 { .. } => ours.push((cut, tile)),
                    Coding::Jpeg(context) => jpegs.push((cut, tile, context)),
                    Coding::Samples => plain.push((cut, tile)),
                }
            }
            let items = decoder.map(&ours, |(cut, tile)| self.window(cut.id, tile, cut.reduce, cut.window));
            let mut ours = unless_empty(items, |items| decode(items.iter().collect()));
            let parsed = decoder.map(&jpegs, |(cut, tile, context)| {
                let Rect { x, y } = cut.window;
                Ok((
                    self.jpeg(cut.id, &tile.bytes, context)?,
                    Region { x: x.start, y: y.start, width: x.len(), height: y.len() },
                ))
            });
            let mut jpegs = unless_empty(parsed, |jpegs| {
                let results = decode_jpegs(&Vec::from_iter(jpegs.iter().map(|(jpeg, region)| (jpeg, *region))));
                results.into_iter().zip(jpegs).map(|(pixels, (jpeg, _))| Ok((pixels?, jpeg.warnings))).collect()
            });
            let mut plain = unless_empty(decoder.map(&plain, |(cut, tile)| self.crop(cut.id, tile, cut.window)), place);
            let result = |(_, tile): &(_, Tile)| {
                let decoded = match tile.coding {
                    Coding::Jpeg2000 { .. } => ours.next(),
                    Coding::Jpeg(_) => jpegs.next(),
                    Coding::Samples => plain.next().map(|pixels| Ok((pixels?, Vec::new()))),
                };
                decoded.expect("one for each tile").map(|(pixels, warnings)| (pixels, tile.with_warnings(warnings)))
            };
            tiles.iter().map(result).collect()
        })
    }
}

/// For tiles whose results come to the host.
pub(super) fn group_bytes(decoder: &Decoder) -> usize {
    static CORES: LazyLock<usize> = LazyLock::new(|| available_parallelism().map_or(1, usize::from).min(32));
    if decoder.device().is_gpu() { GPU_GROUP_BYTES } else { GROUP_BYTES * *CORES }
}

/// [`and_then_batch`], for a step that should not run, or name its device, for nothing.
fn unless_empty<A, B>(
    items: Vec<Result<A>>,
    step: impl FnOnce(Vec<A>) -> Vec<Result<B>>,
) -> impl Iterator<Item = Result<B>> {
    and_then_batch(items, |items| if items.is_empty() { Vec::new() } else { step(items) }).into_iter()
}

/// Adds those whose fault is new, whichever tile they name.
fn merge(warnings: &mut Vec<Warning>, more: Vec<Warning>) {
    for warning in more {
        let fault = warning.message.split_once(": ").map_or("", |parts| parts.1);
        if warnings.len() < MOST_WARNINGS && !warnings.iter().any(|known| known.message.ends_with(fault)) {
            warnings.push(warning);
        }
    }
}
