//! A folder of any files as a list of work, of which several processes can each convert a part.
//!
//! Each file goes the way that `undula transcode` takes it. Nothing here prints, or handles a signal.

use crate::inputs::Input;
use crate::slides;
use crate::transcode::COMPRESSED;
use std::collections::{HashMap, HashSet};
use std::io::Write;
use std::path::{Path, PathBuf};
use undula::format::stop;
use undula::jpeg::{Context, Jpeg, is_jpeg};
use undula::{Coder, Container, Decoder, Encoder, Error, Item, Request, Result, Settings, Transcoded, and_then_batch};
use undula_containers::dicom::{self, Conversion, Done, Draft, Outcome};
use undula_containers::slide::Slide;
use walkdir::WalkDir;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Route {
    /// JPEG or JPEG 2000.
    Picture,
    /// In TIFF.
    Slide,
    /// DICOM, or a file to copy.
    Other,
}

#[derive(Clone, Debug)]
pub struct Work {
    pub source: PathBuf,
    pub output: PathBuf,
    pub route: Route,
    /// Of the source, in bytes.
    pub size: u64,
}

/// The files under `folder`, and each path that cannot be converted, with the reason. No two have one output, and no
/// output is an original.
pub fn list(
    decoder: &Decoder,
    folder: &Path,
    output: &Path,
    settings: &Settings,
) -> (Vec<Work>, Vec<(PathBuf, Error)>) {
    let (mut pairs, mut failed) = (Vec::new(), Vec::new());
    for pair in dicom::tree(folder, output) {
        pair.map_or_else(|error| failed.push((folder.into(), error)), |pair| pairs.push(pair));
    }
    let mut works = decoder.map(&pairs, |(source, place)| Work::new(source, place, settings));
    let originals: HashSet<_> = decoder.map(&works, |work| work.source.canonicalize()).into_iter().flatten().collect();
    let mut counts = HashMap::<_, usize>::new();
    works.iter().for_each(|work| *counts.entry(work.output.clone()).or_default() += 1);
    works.retain(|work| {
        let fault = match work.output.canonicalize() {
            Ok(place) if originals.contains(&place) => "is an original, which is never replaced",
            _ if counts[&work.output] > 1 => "would be the output of several files",
            _ => return true,
        };
        failed.push((work.source.clone(), Error::refused(format_args!("{} {fault}", work.output.display()))));
        false
    });
    (works, failed)
}

impl Work {
    fn new(source: &Path, place: &Path, settings: &Settings) -> Self {
        let input = Input::new(source.into(), place, &COMPRESSED);
        let extension = match (settings.container, settings.coder) {
            (Container::Codestream, _) => "j2c",
            (Container::File, Coder::Ht) => "jph",
            (Container::File, Coder::Classic) => "jp2",
        };
        let is_svs = place.extension().is_some_and(|own| own.eq_ignore_ascii_case("svs"));
        let (route, output) = if dicom::is_dicom(source) {
            (Route::Other, place.into())
        } else if slides::is_slide(&input) {
            (Route::Slide, if is_svs { place.into() } else { place.with_added_extension("svs") })
        } else if COMPRESSED.has_extension(source) || (COMPRESSED.has_content)(source) {
            (Route::Picture, input.stem.with_added_extension(extension))
        } else {
            (Route::Other, place.into())
        };
        Self { source: source.into(), output, route, size: input.size() as u64 }
    }

    /// An output appears only when it is whole, so one of its source's size counts as the work of an earlier run.
    fn earlier(&self, replaces: bool) -> Option<Result<Outcome>> {
        let size = |path: &Path| match self.route {
            Route::Slide => Slide::open(path).map(|slide| [slide.info().width, slide.info().height]),
            _ => picture_size(path),
        };
        (!replaces && self.output.symlink_metadata().is_ok()).then(|| {
            if self.output.is_file() && size(&self.output).ok() == Some(size(&self.source)?) {
                return Ok(self.outcome(Done::Before, Vec::new()));
            }
            let output = self.output.display();
            Err(Error::refused(format_args!("{output} exists, and is not made of it: force replaces it")))
        })
    }

    fn outcome(&self, done: Done, warnings: Vec<String>) -> Outcome {
        Outcome { done, sizes: [self.size, self.output.metadata().map_or(0, |metadata| metadata.len())], warnings }
    }

    fn converted(&self, warnings: &[undula::Warning], notes: Vec<String>) -> Outcome {
        self.outcome(Done::Converted, warnings.iter().map(ToString::to_string).chain(notes).collect())
    }

    fn save(&self, Transcoded { bytes, warnings, notes, .. }: &Transcoded, replaces: bool) -> Result<Outcome> {
        let mut draft = Draft::new(&self.output, Some(&self.source))?;
        draft.file.write_all(bytes)?;
        draft.commit(&self.output, replaces)?;
        Ok(self.converted(warnings, notes.clone()))
    }

    fn convert_slide(&self, encoder: &Encoder, settings: &Settings, replaces: bool) -> Result<Outcome> {
        let (slide, place) = (Slide::open(&self.source)?, (&*self.output, Some(&*self.source)));
        let made = slide.transcode_to(encoder, settings, place, replaces, |_| stop::check())?;
        Ok(self.converted(&made.warnings, made.notes))
    }
}

fn picture_size(path: &Path) -> Result<[u32; 2]> {
    if is_jpeg(&crate::read::first_bytes(path)) {
        return Jpeg::read(&std::fs::read(path)?, &Context::default()).map(|one| [one.frame.width, one.frame.height]);
    }
    Item::open(path, Request::default()).map(|item| item.header().picture.area).map(|one| [one.width(), one.height()])
}

/// Converts some of what [`list`] gave, with a result for each. It can be repeated, and killed at any moment. The
/// pictures are held in memory together.
pub fn convert(encoder: &Encoder, works: &[Work], conversion: &Conversion, replaces: bool) -> Vec<Result<Outcome>> {
    let (decoder, settings) = (encoder.decoder(), &conversion.settings);
    let earlier = decoder.map(works, |work| if work.route == Route::Other { None } else { work.earlier(replaces) });
    let left = |route| works.iter().zip(&earlier).filter(move |one| one.0.route == route && one.1.is_none());

    let pictures: Vec<_> = left(Route::Picture).map(|one| one.0).collect();
    let sources = pictures.iter().map(|work| &work.source);
    let coded = undula::each_alone(sources, |sources| encoder.transcode_batch(sources.iter().copied(), settings));
    let coded = coded.into_iter().zip(pictures).map(|(result, work)| Ok((result?, work)));
    let pictures = and_then_batch(coded, |coded| decoder.map(&coded, |(file, work)| work.save(file, replaces)));

    let slides =
        left(Route::Slide).map(|one| undula::alone(|| one.0.convert_slide(encoder, settings, replaces))).collect();

    let pairs: Vec<_> = left(Route::Other).map(|(work, _)| (work.source.clone(), work.output.clone())).collect();
    let mut others = vec![None; pairs.len()];
    let ended = dicom::transcode_files(encoder, &pairs, conversion, replaces, |at, result| others[at] = Some(result));
    let others = others.into_iter().filter_map(|result| result.or_else(|| ended.clone().err().map(Err))).collect();

    let mut results = [pictures, slides, others].map(Vec::into_iter);
    let result = |(work, earlier): (&Work, Option<_>)| earlier.or_else(|| results[work.route as usize].next());
    works.iter().zip(earlier).map(result).map(|result| result.expect("one for each")).collect()
}

/// Removes the drafts that killed processes have left under `output`.
pub fn sweep(output: &Path) {
    let folders = WalkDir::new(output).into_iter().flatten().filter(|entry| entry.path().is_dir());
    folders.for_each(|folder| dicom::sweep(folder.path()));
}
