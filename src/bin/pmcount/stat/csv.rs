//! The results in the fields of `perf stat -x`.

use std::io::{self, Write};

use pmcount::__program::EventRuns;
use pmcount::{Event, Unit};

use super::moments::Moments;
use super::text;

/// A line for each event. A `stamp` comes first on each.
pub fn write(
    out: &mut dyn Write,
    events: &[EventRuns],
    runs: usize,
    separator: &str,
    stamp: Option<&str>,
) -> io::Result<()> {
    let separator = if separator == r"\t" { "\t" } else { separator };
    let quoted = |field: String| match field.contains(separator) || field.contains('"') {
        true => format!("\"{}\"", field.replace('"', "\"\"")),
        false => field,
    };
    for event in events {
        let fields = stamp
            .map(str::to_owned)
            .into_iter()
            .chain(fields(event, runs));
        writeln!(
            out,
            "{}",
            Vec::from_iter(fields.map(quoted)).join(separator)
        )?;
    }
    Ok(())
}

fn fields(counted: &EventRuns, runs: usize) -> Vec<String> {
    let event = counted.event;
    let (scale, unit) = match (event, event.unit()) {
        (Event::TASK_CLOCK | Event::CPU_CLOCK, _) => (1e-6, "msec"),
        (_, Unit::Nanoseconds) => (1.0, "ns"),
        (_, Unit::Bytes) => (1.0, "bytes"),
        _ => (event.scale(), event.scaled_unit().unwrap_or_default()),
    };
    let moments = Moments::of(&counted.figures);
    let value = match moments {
        None => "<not counted>".to_owned(),
        Some(it) if scale == 1.0 => it.rounded_mean.to_string(),
        Some(it) => format!("{:.2}", it.mean * scale),
    };
    let mut fields = vec![value, unit.to_owned(), text::label(event)];
    if runs > 1 {
        // The standard error, as a share of the mean.
        let error = moments
            .and_then(|it| Some(it.variance_of_mean?.sqrt() / it.mean.max(f64::MIN_POSITIVE)));
        fields.push(error.map_or_else(String::new, |share| format!("{:.2}%", share * 100.0)));
    }
    let coverage = match counted.time_enabled.is_zero() {
        true => 1.0,
        false => counted.time_running.div_duration_f64(counted.time_enabled),
    };
    // Rounded down, so that no estimate shows as 100%.
    let percent = (coverage.min(1.0) * 10_000.0).floor() / 100.0;
    let metric = (counted.metric.as_ref()).and_then(|it| Some((it.value()?, it.name())));
    fields.extend([
        (counted.time_running.as_nanos() / runs as u128).to_string(),
        format!("{percent:.2}"),
        metric.map_or_else(String::new, |(value, _)| format!("{value:.6}")),
        metric.map_or("", |(_, name)| name).to_owned(),
    ]);
    fields
}
