//! `undula verify`.

use crate::args::Common;
use crate::batch::{self, Pixels, Sink, one_by_one};
use crate::console::{Console, Progress};
use crate::inputs::{self, DECODABLE, Input};
use crate::write::Strips;
use crate::{slides, volumes};
use anyhow::Result;
use std::path::PathBuf;
use undula::{Request, Warning};
use undula_containers::slide::Slide;
use undula_containers::volume::Opening;

struct Verdicts<'a>(&'a Console);

impl Sink for Verdicts<'_> {
    fn take(&self, _: &Input, pixels: &Pixels) -> Result<Vec<Warning>> {
        pixels.for_each_strip(|_, _| Ok(()))
    }

    fn succeeded(&self, input: &Input, warnings: &[Warning]) -> Result<()> {
        let verdict = if warnings.is_empty() { "ok" } else { "ok, with warnings" };
        if self.0.is_quiet() { Ok(()) } else { self.0.print(format_args!("{input}: {verdict}")) }
    }
}

pub fn run(paths: &[PathBuf], common: &Common, console: &Console) -> Result<()> {
    let (decoder, verdicts) = (common.decoder()?, Verdicts(console));
    let (slides, others) = inputs::split(inputs::list(paths, &DECODABLE, console)?, slides::is_slide);
    let (volumes, pictures) = inputs::split(others, volumes::is_volume);
    let request = Request { raw: true, planar: true, ..Request::default() };
    batch::run((decoder, common), &pictures, &request, &verdicts, console)?;
    one_by_one(&volumes, pictures.len(), console, |input| {
        let warnings = volumes::open(input, &Opening::default())?.verify(&decoder)?;
        verdicts.succeeded(input, &warnings).map(|()| warnings)
    });
    one_by_one(&slides, pictures.len() + volumes.len(), console, |input| {
        let mut progress = Progress::new(console);
        let warnings = Slide::open(input.source())?.verify(&decoder, |share| progress.advance(share))?;
        verdicts.succeeded(input, &warnings).map(|()| warnings)
    });
    Ok(())
}
