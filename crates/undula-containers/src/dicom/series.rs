//! The frames of a file, or of the files of a folder, in the order of a volume.

use super::file::is_named_dicom;
use super::placement::{Placement, geometry};
use super::{Attributes, DicomFile, damaged, is_dicom, syntax, tags, within};
use crate::bounded;
use crate::volume::{Geometry, Rescale};
use serde::Serialize;
use std::path::{Path, PathBuf};
use undula::format::stop;
use undula::{Decoder, Error, ErrorKind, Limit, Result, Source};
use walkdir::WalkDir;

/// Only the elements have been read.
pub struct Series<'a> {
    /// Each with its name in the folder, which is empty for a file on its own.
    pub(super) files: Vec<(String, DicomFile<'a>)>,
    /// The file and the frame of each slice.
    pub(super) slices: Vec<(usize, u32)>,
    pub(super) geometry: Geometry,
    pub(super) rescale: Vec<Rescale>,
    pub(super) warnings: Vec<String>,
}

/// What the first file of a series says of it. Nothing here names the patient.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Summary {
    pub files: usize,
    /// The UID and its name.
    pub transfer_syntax: String,
    pub transfer_syntax_name: &'static str,
    pub modality: Option<String>,
    pub series_uid: Option<String>,
    pub photometric: &'static str,
    pub bits_allocated: u8,
    pub bits_stored: u8,
    /// Whether the elements or the first frame show that the pixels have ever been coded with loss.
    pub lossy: bool,
}

impl Series<'static> {
    /// Of a file or a folder. `choice` is the UID or the number of a series, for a folder that has several.
    pub fn open_path(path: &Path, choice: Option<&str>, decoder: &Decoder) -> Result<Self> {
        let _span = tracing::info_span!("headers").entered();
        if !path.is_dir() {
            return Self::new(vec![(String::new(), DicomFile::open_path(path)?)]);
        }
        let entries = WalkDir::new(path).follow_links(true).sort_by_file_name().into_iter();
        let entries = entries.filter(|entry| entry.as_ref().map_or(true, |entry| entry.file_type().is_file()));
        let path_of = |entry: Result<walkdir::DirEntry, walkdir::Error>| {
            stop::check()?;
            entry.map(walkdir::DirEntry::into_path).map_err(|error| Error::new(ErrorKind::Io, error))
        };
        let paths = entries.map(path_of).collect::<Result<Vec<PathBuf>>>()?;
        let files = decoder.map(&paths, |file| {
            stop::check()?;
            let name = file.strip_prefix(path).unwrap_or(file).display().to_string();
            member(name, DicomFile::open_path(file))
        });
        let files = files.into_iter().filter_map(Result::transpose).collect::<Result<Vec<_>>>()?;
        Self::new(choose(files, choice)?)
    }

    /// Whether a folder has a DICOM file at any depth.
    pub fn is_in(folder: &Path) -> bool {
        let mut entries = WalkDir::new(folder).follow_links(true).into_iter().flatten();
        // After a stop, opening it says so.
        folder.is_dir() && entries.any(|entry| stop::check().is_err() || is_dicom(entry.path()))
    }
}

/// A file of a folder, unless it is no image. One that is damaged may be a slice, so it is never passed over.
pub fn member(name: String, opened: Result<DicomFile<'_>>) -> Result<Option<(String, DicomFile<'_>)>> {
    match opened {
        Ok(file) if file.has_pixels() || file.data.get(tags::BITS_ALLOCATED).is_some() => Ok(Some((name, file))),
        Err(error) if error.kind() != ErrorKind::NotJpeg2000 || is_named_dicom(name.as_ref()) => {
            Err(within(name, error))
        }
        _ => Ok(None),
    }
}

/// The files of one series.
pub fn choose<'a>(
    mut files: Vec<(String, DicomFile<'a>)>,
    choice: Option<&str>,
) -> Result<Vec<(String, DicomFile<'a>)>> {
    let uid = |file: &(String, DicomFile)| file.1.data.text(tags::SERIES_INSTANCE_UID);
    let list = |files: &[(String, DicomFile)]| -> Vec<String> {
        let describe = |series: &[(String, DicomFile)]| {
            let facts =
                [tags::SERIES_NUMBER, tags::MODALITY, tags::SERIES_DESCRIPTION].map(|tag| series[0].1.data.text(tag));
            let facts = facts
                .into_iter()
                .flatten()
                .chain([format!("{} file{}", series.len(), if series.len() == 1 { "" } else { "s" })])
                .collect::<Vec<_>>();
            format!("{} ({})", uid(&series[0]).as_deref().unwrap_or("no UID"), facts.join(", "))
                .escape_debug()
                .to_string()
        };
        files.chunk_by(|a, b| uid(a) == uid(b)).map(describe).collect()
    };
    files.sort_by_cached_key(uid);
    let all = list(&files);
    files.retain(|file| {
        choice.is_none()
            || [uid(file), file.1.data.text(tags::SERIES_NUMBER)].iter().any(|name| name.as_deref() == choice)
    });
    match (&list(&files)[..], choice) {
        ([_], _) => Ok(files),
        ([], Some(choice)) if !all.is_empty() => {
            Err(Error::refused(format_args!("it has no series {choice}, but {}", all.join("; "))))
        }
        ([], _) => Err(Error::refused("the folder holds no DICOM image")),
        (several, _) => {
            let (count, names) = (several.len(), several.join("; "));
            Err(Error::refused(format_args!(
                "it holds {count} series, so choose one by its UID or its number: {names}"
            )))
        }
    }
}

impl<'a> Series<'a> {
    /// As [`Series::open_path`].
    pub fn open(source: impl Into<Source<'a>>, choice: Option<&str>, decoder: &Decoder) -> Result<Self> {
        match source.into() {
            Source::Path(path) => Series::open_path(path, choice, decoder),
            source => Self::new(vec![(String::new(), DicomFile::open(source)?)]),
        }
    }

    /// The frames of one file keep their order. Those of several are sorted by position.
    pub fn new(files: Vec<(String, DicomFile<'a>)>) -> Result<Self> {
        let (mut slices, mut warnings) = (Vec::<((usize, u32), Placement)>::new(), Vec::new());
        for (index, (name, file)) in files.iter().enumerate() {
            let mut add = || {
                let image = file.image()?;
                let model = if index == 0 { "the first frame" } else { &files[0].0 };
                let unlike =
                    |error| Error::refused(format_args!("{error} from that of {model}, so they make no volume"));
                if !are_alike(image, files[0].1.image()?) {
                    return Err(unlike(Error::refused("its size or type differs")));
                }
                Limit::Tiles.check(slices.len() as u64 + u64::from(image.frames))?;
                bounded::reserve(&mut slices, image.frames as usize)?;
                for (frame, placement) in (0..).zip(Placement::all(&file.data, image.frames)) {
                    let placement = placement?;
                    let parallel = slices.first().map_or(Ok(()), |first| placement.check_parallel(&first.1));
                    match parallel {
                        Err(error) if files.len() > 1 => return Err(unlike(error)),
                        Err(_) if warnings.is_empty() => {
                            warnings.push("its frames differ in orientation or spacing, and so are no volume".into())
                        }
                        _ => {}
                    }
                    slices.push(((index, frame), placement));
                }
                Ok(())
            };
            add().map_err(|error| if name.is_empty() { error } else { within(name, error) })?;
        }
        if slices.is_empty() {
            return Err(damaged("a series needs a file"));
        }
        let are_parallel = warnings.is_empty();
        if files.len() > 1 {
            sort(&mut slices, &files, &mut warnings)?;
        }
        let (slices, placements): (Vec<_>, Vec<_>) = slices.into_iter().unzip();
        let geometry =
            if are_parallel { geometry(&placements, |warning| warnings.push(warning)) } else { Geometry::default() };
        let rescale = placements.iter().map(|slice| slice.rescale.unwrap_or(Rescale::IDENTITY));
        let rescale =
            if placements.iter().any(|slice| slice.rescale.is_some()) { rescale.collect() } else { Vec::new() };
        if files[0].1.data.get(tags::MODALITY_LUT_SEQUENCE).is_some() {
            warnings.push("its Modality LUT is neither applied nor carried".into());
        }
        Ok(Self { files, slices, geometry, rescale, warnings })
    }

    /// That of the first slice.
    pub fn first(&self) -> &DicomFile<'a> {
        &self.files[self.slices[0].0].1
    }

    pub fn summary(&self) -> Result<Summary> {
        let (file, image) = (self.first(), self.first().image()?);
        Ok(Summary {
            files: self.files.len(),
            transfer_syntax: file.syntax.clone(),
            transfer_syntax_name: syntax::name(&file.syntax)?,
            modality: file.data.text(tags::MODALITY),
            series_uid: file.data.text(tags::SERIES_INSTANCE_UID),
            photometric: image.photometric.name(),
            bits_allocated: image.bits_allocated,
            bits_stored: image.depth.bits,
            lossy: file.data.text(tags::LOSSY_IMAGE_COMPRESSION).as_deref() == Some("01")
                || file.frame(0).is_ok_and(|frame| frame.loss.is_some()),
        })
    }
}

/// Whether they can be slices of one volume. Three samples always become RGB.
fn are_alike(a: &Attributes, b: &Attributes) -> bool {
    let form = |image: &Attributes| (image.columns, image.rows, image.sample(), image.samples);
    form(a) == form(b) && (a.samples == 3 || a.photometric == b.photometric)
}

/// By position, or by Instance Number where there is none.
fn sort(
    slices: &mut [((usize, u32), Placement)],
    files: &[(String, DicomFile)],
    warnings: &mut Vec<String>,
) -> Result<()> {
    let has_positions = slices.iter().all(|slice| slice.1.height(&slice.1).is_some());
    let numbers: Vec<_> = files.iter().map(|file| file.1.data.integer(tags::INSTANCE_NUMBER)).collect();
    let number = |slice: &((usize, u32), Placement)| (numbers[slice.0.0], slice.0.1);
    if has_positions {
        let plane = Placement { position: None, ..slices[0].1 };
        let height = |slice: &(_, Placement)| slice.1.height(&plane).unwrap_or(0.0);
        slices.sort_by(|a, b| height(a).total_cmp(&height(b)));
    } else {
        slices.sort_by_cached_key(number);
        warnings.push("its slices have no positions, and are in the order of their Instance Numbers".into());
    }
    for pair in slices.windows(2) {
        let fault = match has_positions {
            true if pair[0].1.is_level_with(&pair[1].1) => "have the same position",
            false if number(&pair[0]) == number(&pair[1]) || number(&pair[0]).0.is_none() => {
                "have no positions or numbers to order them by"
            }
            _ => continue,
        };
        let [first, second] = [0, 1].map(|side| &files[pair[side].0.0].0);
        return Err(Error::refused(format_args!("{first} and {second} {fault}, so the series is not one volume")));
    }
    Ok(())
}
