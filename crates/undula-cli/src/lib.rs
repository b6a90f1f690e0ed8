//! The `undula` command, as a library, so that the Python package can install it too.

#![deny(unsafe_code)]

pub mod archive;
mod args;
mod batch;
mod coding;
mod compare;
mod console;
mod decode;
mod dicom;
mod encode;
mod info;
mod inputs;
mod output;
mod places;
mod read;
mod signals;
mod slides;
mod transcode;
mod verify;
mod volumes;
mod write;

use anyhow::Result;
use args::{Cli, Command, Common};
use clap::{CommandFactory, Parser};
use console::{Console, printable};
use std::ffi::OsString;
use std::io::{self, Write};
use std::time::Instant;
use undula::{Decoder, Encoder, Profile};
use undula_containers::volume::Opening;

/// A mistake in the arguments, found before any work is done.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
struct Usage(String);

/// Runs the command, and gives its exit status. The first argument is the program's name.
///
/// It is meant to be all that a process does: it sets up the global threads, and handles the signals that end it.
pub fn run(args: impl IntoIterator<Item = impl Into<OsString>>) -> u8 {
    let args: Vec<OsString> = args.into_iter().map(Into::into).collect();
    let Cli { command, common } = match Cli::try_parse_from(&args) {
        Ok(cli) => cli,
        Err(error) => {
            // It would quote the arguments as they are, and a shell may have made those from the names of files.
            let error = Cli::try_parse_from(args.iter().map(|arg| printable(arg.display()))).err().unwrap_or(error);
            _ = error.print();
            return error.exit_code() as u8;
        }
    };
    signals::handle();
    // The message may quote a file. It is printed, escaped, as the error of its item.
    std::panic::set_hook(Box::new(|panic| {
        _ = panic.location().map(|place| writeln!(io::stderr(), "undula: a panic at {place}"));
    }));
    common.limit.iter().for_each(|(limit, value)| limit.set(*value));
    let (console, start) = (Console::new(common.quiet), Instant::now());
    let profile = common.profile.then(Profile::start).and_then(Result::ok);
    let result = undula::alone(|| dispatch(command, &common, &console));
    console.finish();
    if let Some(profile) = profile {
        let mut report = profile.report();
        report.stages.push(("elapsed", start.elapsed()));
        _ = write!(io::stderr(), "{report}");
    }
    match result {
        Ok(()) => console.has_failures().into(),
        // The reader has seen enough, as `head` does.
        Err(error) if error.downcast_ref().map(io::Error::kind) == Some(io::ErrorKind::BrokenPipe) => 1,
        Err(error) => {
            console.error(format_args!("{error:#}"));
            if error.is::<Usage>() { 2 } else { 1 }
        }
    }
}

/// The samples of a PNG, TIFF, PNM, PGX or NumPy file, as `encode` reads them. It is for fuzzing.
#[doc(hidden)]
pub fn read_picture(file: &[u8], raw: bool) -> Result<Vec<u8>> {
    let named = inputs::Input::new("-".into(), "-".as_ref(), &read::PICTURES);
    let input = inputs::Input { piped: Some(file.to_vec().into()), ..named };
    let mut picture = read::Picture::open(&input, read::Reading { raw, ..Default::default() })?;
    let mut samples = undula::format::limit::zeroed::<u8>(picture.bytes())?;
    picture.read(0..picture.description.height, &mut samples)?;
    Ok(samples)
}

fn dispatch(command: Command, common: &Common, console: &Console) -> Result<()> {
    match command {
        Command::Decode(args) => decode::run(&args, common, console),
        Command::Encode { coding, reading } if dicom::is_output(&coding) => {
            dicom::encode(&coding, reading, common, console)
        }
        Command::Transcode { keep_chroma, coding } if dicom::is_kept(&coding) => {
            dicom::transcode(&coding, keep_chroma, common, console)
        }
        Command::Encode { coding, reading } => encode::run(&coding, reading, common, console),
        Command::Transcode { keep_chroma, coding } => transcode::run(&coding, keep_chroma, common, console),
        Command::Compare(args) => compare::run(&args, common, console),
        Command::Info { inputs, json } => info::run(&inputs, json, &common.opening(), console),
        Command::Verify { inputs } => verify::run(&inputs, common, console),
        Command::Devices => undula::devices().into_iter().try_for_each(|one| {
            let description = one.description.unwrap_or_else(|error| format!("not available: {error}"));
            console.print(format_args!("{:<8}{description}", one.device))
        }),
        Command::Completions { shell } => {
            // The library panics where it cannot write.
            let mut script = Vec::new();
            clap_complete::generate(shell, &mut Cli::command(), "undula", &mut script);
            Ok(io::stdout().write_all(&script).and_then(|()| io::stdout().flush())?)
        }
    }
}

impl Common {
    fn decoder(&self) -> Result<Decoder> {
        if let Some(count) = self.threads {
            // Reading, coding and writing share this pool.
            rayon::ThreadPoolBuilder::new().num_threads(count.get()).build_global()?;
        }
        Ok(Decoder::new(self.device)?)
    }

    fn opening(&self) -> Opening<'_> {
        Opening { series: self.series.as_deref(), ..Opening::default() }
    }

    fn encoder(&self) -> Result<Encoder> {
        Ok(self.in_our_pool(self.decoder()?).into())
    }

    /// A pool of the decoder's own would read each strip on another thread, whose allocator then keeps that memory.
    fn in_our_pool(&self, decoder: Decoder) -> Decoder {
        decoder.threads(self.threads.is_some_and(|count| count.get() == 1).into())
    }
}
