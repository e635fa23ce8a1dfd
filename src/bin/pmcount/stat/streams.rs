//! The command's standard input and output, over its runs.

use std::ffi::OsString;
use std::fs::{self, File};
use std::io::{self, BufReader, IsTerminal, PipeWriter, Seek, SeekFrom};
use std::thread;

use pmcount::__program::is_used_up;

use super::process;

const PIPE_BYTES: usize = 1 << 16;

pub enum CommandInput {
    /// A file, and where it stood at first.
    File(File, u64),
    /// A pipe, whose content only the first run gets. It is not read ahead, because that could block
    /// for ever or take input that is meant for the next program of a script.
    Pipe,
    /// A terminal, another device, or nothing.
    Other,
}

impl CommandInput {
    pub fn of_this_process() -> Self {
        let Some(mut file) = process::stdin() else {
            return Self::Other;
        };
        match (file.metadata(), file.stream_position()) {
            (Ok(metadata), Ok(start)) if metadata.is_file() => Self::File(file, start),
            // That takes in the socket with which some shells, and ssh, join programs.
            (_, Err(_)) if !file.is_terminal() => Self::Pipe,
            _ => Self::Other,
        }
    }

    pub fn rewind(&mut self) -> io::Result<()> {
        match self {
            Self::File(file, start) => file.seek(SeekFrom::Start(*start)).map(drop),
            Self::Pipe | Self::Other => Ok(()),
        }
    }
}

/// A note for each pipe that the runs would have to share: standard input, or an argument such as
/// the shell makes of `<(…)`.
pub fn used_up_inputs(input: &CommandInput, command: &[OsString]) -> Vec<String> {
    const LOSS: &str = "is a pipe, so what one run reads, later runs do not get";
    let of_stdin = matches!(input, CommandInput::Pipe).then(|| {
        format!(
            "standard input {LOSS}; redirect a file with `<`, or /dev/null if the command reads \
             nothing"
        )
    });
    let of_arguments = (command.iter().skip(1))
        .filter_map(|argument| argument.to_str()?.rsplit('=').next())
        .filter(|path| !path.starts_with("/dev/std"))
        .filter(|path| fs::metadata(path).is_ok_and(|it| process::is_fifo(it.file_type())))
        .map(|path| format!("{path:?} {LOSS}; if it is input, give a file"));
    of_stdin.into_iter().chain(of_arguments).collect()
}

/// The descriptors of those pipes that still have something to give.
pub fn unread_pipes(input: &CommandInput, command: &[OsString]) -> Vec<i32> {
    let of_arguments = (command.iter().skip(1))
        .filter_map(|argument| argument.to_str()?.rsplit_once("/fd/")?.1.parse().ok());
    let descriptors = matches!(input, CommandInput::Pipe)
        .then_some(0)
        .into_iter()
        .chain(of_arguments);
    descriptors.filter(|it| !is_used_up(*it)).collect()
}

/// A pipe whose content is thrown away. Programs such as grep notice `/dev/null`, and skip work.
pub fn discarding_pipe() -> io::Result<PipeWriter> {
    let (reader, writer) = io::pipe()?;
    let mut reader = BufReader::with_capacity(PIPE_BYTES, reader);
    // Never joined, as a process that the command leaves behind can hold the pipe open.
    thread::Builder::new().spawn(move || io::copy(&mut reader, &mut io::sink()))?;
    Ok(writer)
}
