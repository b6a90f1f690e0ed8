//! The command `compare`.

mod load;
mod map;
mod report;
mod slides;

use crate::Usage;
use crate::args::Common;
use crate::console::Console;
use crate::inputs::{self, Input, is_dash};
use crate::output::Output;
use anyhow::{Context, Result, ensure};
use load::Opened;
use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use undula::compare::{Comparison, ErrorMap, Model, Picture, Scores};
use undula::{Comparer, Metric, and_then_batch};
use undula_containers::volume::Opening;

/// The most pairs of a folder or a volume that are held at once, and about the most bytes of their files.
const GROUP_PAIRS: usize = 256;
const GROUP_BYTES: u64 = 32 << 20;

#[derive(clap::Args)]
#[command(after_help = "Examples:
  undula compare scan.png scan.jph --map errors.png
  undula compare originals/ archive/ --metric psnr,ms_ssim --json
  undula compare master.y4m copy.y4m --metric vmaf --model vmaf_v0.6.1.json")]
pub struct Args {
    /// A picture, a volume, a slide, a DICOM file or series, a Y4M clip, a folder, or - for standard input
    reference: PathBuf,
    /// One of the same shape; the files of two folders are paired by their names without the extension
    distorted: PathBuf,
    /// psnr, ssim, ms_ssim, psnr_hvs, ciede2000, moments, vif, adm, motion or vmaf [default: psnr,ssim]
    #[arg(long, value_name = "NAME,...", value_delimiter = ',')]
    metric: Vec<Metric>,
    /// The VMAF model, as libvmaf's JSON [default: vmaf_v0.6.1.json in libvmaf's folders]
    #[arg(long, value_name = "FILE")]
    model: Option<PathBuf>,
    /// The depth of the samples, which sets the peak [default: the lesser of the two files']
    #[arg(long, value_parser = clap::value_parser!(u8).range(1..=16))]
    bits: Option<u8>,
    /// Draw each pixel's largest error; for two folders, into a folder
    #[arg(long, value_name = "OUT.png")]
    map: Option<PathBuf>,
    /// Print one JSON object, with the means and the scores of each frame
    #[arg(long)]
    json: bool,
}

struct Run<'a> {
    args: &'a Args,
    comparer: Comparer,
    opening: Opening<'a>,
    console: &'a Console,
    force: bool,
}

pub fn run(args: &Args, common: &Common, console: &Console) -> Result<()> {
    let (paths, usage) = ([&args.reference, &args.distorted], |text: &str| Usage(text.into()));
    ensure!(!paths.iter().all(|path| is_dash(path)), usage("standard input can be read only once"));
    ensure!(
        !args.map.as_deref().is_some_and(is_dash),
        usage("the scores go to standard output, so --map needs a file")
    );
    for path in paths.iter().filter(|path| !is_dash(path)) {
        path.metadata().with_context(|| path.display().to_string())?;
    }
    let [is_folder, is_other_folder] =
        paths.map(|path| path.is_dir() && !load::is_volume(path) && !load::is_slide(path));
    ensure!(is_folder == is_other_folder, usage("a folder can be compared only with a folder"));
    let (decoder, model) = (common.decoder()?, args.model.as_ref().map(Model::read).transpose()?);
    let metrics = if args.metric.is_empty() { &[Metric::Psnr, Metric::Ssim] } else { &args.metric[..] };
    let comparer = Comparer::new(decoder, metrics, model.map(Arc::new))?.bits(args.bits);
    let mut run =
        Run { args, comparer, opening: Opening { decoder, ..common.opening() }, console, force: common.force };
    if is_folder {
        let (names, scores): (Vec<_>, _) = run.folders()?.into_iter().unzip();
        return report::files(&names, &Comparison::new(scores), args.json, console);
    }
    console.start(1);
    args.map.iter().try_for_each(|map| Output::check(map, run.force))?;
    let comparison = run.sequence(run.open([paths[0], paths[1]])?, args.map.as_deref())?;
    report::frames(&comparison, args.json, console)
}

impl Run<'_> {
    /// Two clips, two volumes, two slides or two pictures.
    fn sequence(&self, opened: [Opened; 2], map_path: Option<&Path>) -> Result<Comparison> {
        if let ([Opened::Slide(reference), Opened::Slide(distorted)], None) = (&opened, map_path)
            && let Some(comparison) = self.in_windows([reference, distorted])?
        {
            return Ok(comparison);
        }
        let mut map = map_path.map(|_| ErrorMap::default());
        let mut watch = |reference: &Picture, distorted: &Picture, count: Option<u64>| {
            self.console.advance(count.map_or(0.0, |count| 1.0 / count as f64));
            map.as_mut().map_or(Ok(()), |map| map.add(reference, distorted))
        };
        let comparison = match opened {
            [Opened::Clip(reference, count), Opened::Clip(distorted, other)] => {
                let (count, [width, height]) = (count.or(other), reference.shape().size());
                let comparer = self.comparer.choose(count.unwrap_or(0) as f64 * width as f64 * height as f64);
                comparer.compare_clips([*reference, *distorted], |a, b| watch(a, b, count))?
            }
            [reference, distorted] => {
                let extents = reference.extent().zip(distorted.extent());
                let ((count, bytes), (other, more)) =
                    extents.context("the shapes differ: a Y4M clip can be compared only with another")?;
                ensure!(count == other, "the shapes differ: the reference has {count} pages, and the other {other}");
                let (mut sequence, mut last) = (self.comparer.sequence(), None::<load::Loaded>);
                let together = ((GROUP_BYTES * count as u64 / (bytes + more).max(1)) as usize).clamp(1, GROUP_PAIRS);
                for group in (0..count).step_by(together).map(|first| first..count.min(first + together)) {
                    let (mut ours, theirs) =
                        (self.load_frames(&reference, group.clone())?, self.load_frames(&distorted, group)?);
                    let pairs: Vec<_> = ours.iter().zip(&theirs).map(|(a, b)| (a.picture(), b.picture())).collect();
                    sequence.push(last.as_ref().map(load::Loaded::picture).as_ref(), &pairs)?;
                    pairs.iter().try_for_each(|(a, b)| watch(a, b, Some(count as u64)))?;
                    last = ours.pop();
                }
                sequence.finish()?
            }
        };
        map.zip(map_path).map(|(map, path)| map::write(&map, path, self.force)).transpose()?;
        Ok(comparison)
    }

    /// The name and the mean scores of each pair that could be compared.
    fn folders(&mut self) -> Result<Vec<(String, Scores)>> {
        let (pairs, mut results) = (self.pair_files()?, Vec::new());
        let sizes: Vec<_> = pairs.iter().map(|pair| pair.iter().map(load::size).sum::<u64>()).collect();
        self.console.start(pairs.len());
        let mut done = 0;
        while done < pairs.len() {
            let totals = sizes[done..].iter().take(GROUP_PAIRS).scan(0, |total, size| {
                *total += size;
                Some(*total)
            });
            let group = &pairs[done..][..totals.take_while(|total| *total <= GROUP_BYTES).count().max(1)];
            let scores = self.group(group, (pairs.len() - done) as f64 / group.len() as f64);
            for ([reference, distorted], scores) in group.iter().zip(scores) {
                match scores {
                    Ok(scores) => results.push((reference.stem.display().to_string(), scores)),
                    Err(error) if error.is::<load::Unreadable>() => self.console.error(format_args!("{error:#}")),
                    Err(error) => self.console.error(format_args!("{reference} and {distorted}: {error:#}")),
                }
            }
            done += group.len();
        }
        Ok(results)
    }

    /// Single pictures are one batch. The device is chosen for so many groups like this one.
    fn group(&mut self, pairs: &[[Input; 2]], groups: f64) -> Vec<Result<Scores>> {
        let map_path =
            |pair: &[Input; 2]| Some(self.args.map.as_ref()?.join(&pair[0].stem).with_added_extension("png"));
        let (mut results, mut stills) = (Vec::new(), Vec::new());
        for pair in pairs {
            let mut compare_now = || {
                let path = map_path(pair);
                if let Some(path) = &path {
                    Output::check(path, self.force)?;
                    path.parent().map(std::fs::create_dir_all).transpose()?;
                }
                let opened = self.open([&pair[0].path, &pair[1].path])?;
                if path.is_none() && opened.iter().all(Opened::is_still) {
                    stills.push(pair.each_ref().map(|input| (input, None)));
                    return Ok(None);
                }
                Ok(Some(self.sequence(opened, path.as_deref())?.mean))
            };
            results.push(undula::alone(&mut compare_now).transpose());
        }
        let scores = and_then_batch(self.load(&stills), |loaded| {
            let frames: Vec<_> = loaded.iter().map(|[a, b]| (a.picture(), b.picture())).collect();
            let pixels = frames.iter().map(|pair| pair.0.shape.size().map(f64::from).iter().product::<f64>());
            self.comparer = self.comparer.choose(groups * pixels.sum::<f64>());
            undula::each_alone(frames, |frames| self.comparer.compare_batch(frames))
                .into_iter()
                .map(|scores| Ok(scores?))
                .collect()
        });
        self.console.advance(scores.len() as f64);
        let mut scores = scores.into_iter();
        results.into_iter().map(|result| result.or_else(|| scores.next()).expect("one for each still")).collect()
    }

    /// A file without exactly one partner fails.
    fn pair_files(&self) -> Result<Vec<[Input; 2]>> {
        let (folders, mut by_name) = ([&self.args.reference, &self.args.distorted], BTreeMap::<_, [Vec<_>; 2]>::new());
        for (side, folder) in folders.into_iter().enumerate() {
            for input in inputs::list(std::slice::from_ref(folder), &load::COMPARABLE, self.console)? {
                by_name.entry(input.stem.clone()).or_default()[side].push(input);
            }
        }
        let pair = |(name, sides): (PathBuf, [Vec<Input>; 2])| {
            if let Some(side) = sides.iter().position(|found| found.len() != 1) {
                let (count, folder) = (sides[side].len(), folders[side].display());
                self.console.error(format_args!("{}: {folder} has {count} files of this name", name.display()));
                return None;
            }
            Some(sides.map(|mut found| found.remove(0)))
        };
        Ok(by_name.into_iter().filter_map(pair).collect())
    }
}
