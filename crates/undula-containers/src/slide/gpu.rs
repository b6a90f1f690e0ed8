//! Reads batches of patches into the memory of a GPU.

use super::patch::{Rows, Target, within};
use super::read::Outcomes;
use super::{Patch, Slide};
use undula::{Decoder, GpuBuffer, GpuPiece, GpuPieceSource, Item, Result, Samples, Warning, and_then_batch};

impl Slide<'_> {
    /// [`Self::read_batch`] into new buffers, which lie one after another in one allocation.
    pub fn read_batch_on_gpu(&self, decoder: &Decoder, patches: &[Patch]) -> Vec<Result<(GpuBuffer, Vec<Warning>)>> {
        and_then_batch(patches.iter().map(|patch| Ok((*patch, self.layout(patch)?.bytes()))), |sized| {
            let total = sized.iter().map(|one| one.1).fold(0, usize::saturating_add);
            let all = match decoder.gpu().and_then(|gpu| gpu.allocate(total)) {
                Ok(all) => all,
                Err(error) => return vec![Err(error); sized.len()],
            };
            let place = |end: &mut usize, (patch, bytes)| {
                *end += bytes;
                Some((patch, all.slice(*end - bytes..*end)))
            };
            let jobs: Vec<_> = sized.into_iter().scan(0, place).collect();
            let results = self.read_batch_into_gpu(decoder, jobs.clone()).into_iter().zip(jobs);
            results.map(|(warnings, (_, buffer))| Ok((buffer, warnings?))).collect()
        })
    }

    /// [`Self::read_batch_into`] for buffers on the decoder's GPU. Slices of one buffer are the quickest.
    pub fn read_batch_into_gpu(&self, decoder: &Decoder, jobs: Vec<(Patch, GpuBuffer)>) -> Vec<Result<Vec<Warning>>> {
        let checked = jobs.into_iter().map(|(patch, out)| self.check_size(&patch, out.len()).map(|()| (patch, out)));
        and_then_batch(checked, |jobs| {
            let (patches, outs): (Vec<_>, Vec<_>) = jobs.into_iter().unzip();
            self.fill(decoder, &patches, &outs).unwrap_or_else(|error| vec![Err(error); patches.len()])
        })
    }

    fn fill(&self, decoder: &Decoder, patches: &[Patch], outs: &[GpuBuffer]) -> Result<Outcomes> {
        let (gpu, cuts, pixel) = (decoder.gpu()?, self.cuts(patches), self.info.pixel_bytes());
        let piece = |&Target { patch, area }: &Target, source| {
            let Rows { range, pitch, width } = Rows::new(area, patches[patch].region.width, pixel);
            GpuPiece {
                source,
                target: outs[patch].slice(range),
                target_pitch: pitch,
                width,
                rows: area.height() as usize,
            }
        };
        let background =
            cuts.background.iter().map(|target| piece(target, GpuPieceSource::Fill(self.info.background())));
        gpu.paste(&background.collect::<Vec<_>>())?;
        let mut outcomes = vec![Ok(Vec::new()); patches.len()];
        for group in self.groups(&cuts.tiles, gpu.memory_limit() / 4) {
            let decode = |items: Vec<&Item>| {
                let images = decoder.decode_items_on_gpu(items).into_iter();
                images.map(|image| image.map(|one| (one.samples, one.warnings))).collect()
            };
            let upload = |plain: Vec<Samples>| {
                let (all, mut end) = (gpu.upload(&Vec::from_iter(plain.iter().map(Samples::bytes)).concat()), 0);
                let part = |one: &Samples| {
                    end += one.bytes().len();
                    Ok(all.clone()?.slice(end - one.bytes().len()..end))
                };
                plain.iter().map(part).collect()
            };
            let decoded = self.decode_with(decoder, group, decode, |jpegs| decoder.decode_jpegs_on_gpu(jpegs), upload);
            let mut pieces = Vec::new();
            for (cut, decoded) in group.iter().zip(decoded) {
                self.record(&mut outcomes, cut, &decoded);
                let Ok((samples, _)) = decoded else { continue };
                pieces.extend(cut.targets.iter().map(|(target, taken)| {
                    let from = Rows::new(within(*taken, cut.window), cut.window.width(), pixel);
                    piece(target, GpuPieceSource::Rows(samples.slice(from.range), from.pitch))
                }));
            }
            gpu.paste(&pieces)?;
        }
        Ok(outcomes)
    }
}
