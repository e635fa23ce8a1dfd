//! What every subcommand prints with: results on stdout, notes on stderr, and users' text kept inert.

use std::collections::HashMap;
use std::fmt::Display;
use std::io::{self, BufWriter, Write};

use anyhow::Context;
use pmcount::__program::{Escaped, Grouped};
use pmcount::Unit;
use pmcount::profile::{Profile, Warning};
use serde::Serialize;

/// The exit status for a mistake in the command line.
pub const USAGE: u8 = 2;
/// The exit status when a limit was exceeded.
pub const LIMIT_EXCEEDED: u8 = 3;

/// Writes to stdout. A reader that has gone away, such as `head`, is no error, and does not change
/// the exit status.
pub fn print(write: impl FnOnce(&mut dyn Write) -> io::Result<()>) -> anyhow::Result<()> {
    let mut stdout = io::BufWriter::new(io::stdout().lock());
    match write(&mut stdout).and_then(|()| stdout.flush()) {
        Err(error) if error.kind() == io::ErrorKind::BrokenPipe => Ok(()),
        outcome => outcome.context("cannot write to standard output"),
    }
}

/// Prints `body`'s fields in an object that says what it is.
pub fn print_json(format: &str, version: u32, body: &impl Serialize) -> anyhow::Result<()> {
    #[derive(Serialize)]
    struct Versioned<'a, T> {
        format: &'a str,
        version: u32,
        #[serde(flatten)]
        body: &'a T,
    }
    let versioned = Versioned {
        format,
        version,
        body,
    };
    print(|out| write_json(out, &versioned))
}

/// Writes indented JSON, and ends its line.
pub fn write_json(out: &mut dyn Write, value: &impl Serialize) -> io::Result<()> {
    // The pieces are tiny, and each would otherwise be a dynamic call.
    let mut out = BufWriter::with_capacity(1 << 16, out);
    serde_json::to_writer_pretty(&mut out, value)?;
    writeln!(out)?;
    out.flush()
}

pub fn note(message: impl Display) {
    to_stderr("note", message);
}

pub fn warning(message: impl Display) {
    to_stderr("warning", message);
}

pub fn error(error: &anyhow::Error) {
    to_stderr("error", format_args!("{error:#}"));
}

fn to_stderr(level: &str, message: impl Display) {
    // With stderr gone there is nobody to tell.
    let _ = writeln!(io::stderr(), "{level}: {}", inert(&message.to_string()));
}

/// A profile's warnings in words. One that several threads share is given once, with their number.
pub fn profile_warnings(profile: &Profile) -> Vec<String> {
    let (mut shared, mut positions) = (Vec::new(), HashMap::new());
    for warning in profile.warnings() {
        let cause = match warning {
            Warning::NoCounters { thread, reason, .. } => Some((thread, ("counts", reason))),
            Warning::EventAbsent { thread, reason, .. } => {
                Some((thread, ("value for an event", reason)))
            }
            _ => None,
        };
        let next = shared.len();
        match cause.map_or(next, |(_, cause)| *positions.entry(cause).or_insert(next)) {
            at if at == next => shared.push((warning, cause, 0)),
            at => shared[at].2 += 1,
        }
    }
    let in_words = shared
        .into_iter()
        .map(|(warning, cause, more)| match cause {
            Some((thread, (lack, reason))) if more > 0 => format!(
                "thread {thread} and {} more have no {lack}: {}",
                grouped(more),
                reason.escape_debug()
            ),
            _ => warning.to_string(),
        });
    in_words.collect()
}

/// Text with the characters that a terminal would act on written as escapes.
pub fn inert(text: &str) -> String {
    Escaped(text).to_string()
}

/// A count in full, as in `1,234,567`, or a time or a size to four digits, as in `1.235 ms`.
pub fn quantity(amount: u64, unit: Unit) -> String {
    let (step, names): (f64, _) = match unit {
        Unit::Nanoseconds => (1000.0, ["ns", "µs", "ms", "s"]),
        Unit::Bytes => (1024.0, ["B", "KiB", "MiB", "GiB"]),
        _ => return grouped(amount),
    };
    let Some(power) = (1..4).rfind(|&power| amount as f64 >= step.powi(power)) else {
        return format!("{amount} {}", names[0]);
    };
    let (scaled, name) = (amount as f64 / step.powi(power), names[power as usize]);
    format!(
        "{scaled:.*} {name}",
        3_usize.saturating_sub(scaled.log10() as usize)
    )
}

pub fn grouped(number: u64) -> String {
    Grouped(number).to_string()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn counts_print_in_full_and_times_in_their_unit() {
        assert_eq!(
            [0, 999, 1_002_030].map(|count| quantity(count, Unit::Count)),
            ["0", "999", "1,002,030"]
        );
        let times =
            [999, 1_234_567, 12_345_678_900].map(|nanos| quantity(nanos, Unit::Nanoseconds));
        assert_eq!(times, ["999 ns", "1.235 ms", "12.35 s"]);
        let sizes = [1023, 1536, 5 << 30].map(|bytes| quantity(bytes, Unit::Bytes));
        assert_eq!(sizes, ["1023 B", "1.500 KiB", "5.000 GiB"]);
    }
}
