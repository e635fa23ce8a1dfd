//! `pmcount export`: a profile in another tool's format.

mod chrome;
mod destination;
mod escape;
mod flame;
mod measureme;
mod source;
mod stacks;

use std::io::{self, IsTerminal};
use std::num::NonZeroUsize;
use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::ensure;

use self::destination::Destination;
use self::source::Source;
use self::stacks::Stacks;
use crate::shared::output;

/// Convert a profile to a trace, folded stacks, a flame graph or measureme's format.
#[derive(clap::Args)]
pub struct Arguments {
    /// A profile, or rustc's .mm_profdata; `-` is standard input
    file: PathBuf,
    /// What to write
    #[arg(long, short, value_enum)]
    format: Format,
    /// Where to write it; `-` is standard output
    #[arg(long, short, value_name = "OUT", default_value = "-")]
    output: PathBuf,
    /// The event to export [default: the profile's first]
    #[arg(long, short)]
    event: Option<String>,
    /// The most frames in a stack, for `folded` and `svg`; deeper spans go in the last frame's row
    #[arg(long, value_name = "N", default_value = "1000")]
    max_depth: NonZeroUsize,
}

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
enum Format {
    /// Trace JSON for Perfetto and chrome://tracing
    Chrome,
    /// A line for each stack, with its self count
    Folded,
    /// A flame graph
    Svg,
    /// .mm_profdata, for analyzeme and measureme's tools
    Measureme,
}

pub fn run(arguments: Arguments) -> anyhow::Result<ExitCode> {
    let Arguments { file, format, .. } = &arguments;
    let destination = Destination::of(&arguments.output, file)?;
    let is_stdout = matches!(destination, Destination::Stdout);
    ensure!(
        !(*format == Format::Measureme && is_stdout && io::stdout().is_terminal()),
        "measureme's format is binary, and would garble the terminal; add `-o NAME.mm_profdata`"
    );
    let mut source = Source::open(file, arguments.event.as_deref())?;
    let written = destination.write(|out| match format {
        Format::Chrome => chrome::write(&mut source, out),
        Format::Folded => Stacks::of(&mut source, arguments.max_depth)?.write_folded(out),
        Format::Svg => flame::write(&Stacks::of(&mut source, arguments.max_depth)?, &source, out),
        Format::Measureme => measureme::write(&mut source, out),
    });
    // Lost spans may be why there was nothing to write.
    source.print_notes();
    written?;
    let extension = ::measureme::file_header::FILE_EXTENSION;
    let has_extension = arguments.output.extension() == Some(extension.as_ref());
    if *format == Format::Measureme && !is_stdout && !has_extension {
        output::note(format_args!(
            "measureme's tools open only files whose names end in .{extension}"
        ));
    }
    Ok(ExitCode::SUCCESS)
}
