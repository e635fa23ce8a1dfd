//! `pmcount aggregate`: how much several runs of the same work differ, and where.
//!
//! Runs are read one at a time and folded into the first, so memory does not grow with their number.

mod alignment;
mod intervals;
mod matching;
mod noise;
mod run;
mod spread;
mod track;

use std::collections::BTreeSet;
use std::path::PathBuf;
use std::process::ExitCode;

use pmcount::Unit;

use crate::shared::comparable::{EventKind, Provenance};
use crate::shared::printer::Medium;
use crate::shared::{output, reading, source};
use alignment::Alignment;
use intervals::IntervalNoise;
use noise::{EventNoise, Noise};
use run::{Labels, ProfiledRun};
use spread::Spreads;

/// Show the noise between profiles of the same work, by label and by interval
#[derive(clap::Args)]
pub struct AggregateArguments {
    /// Two or more profiles, or a folder of them; one can be `-`, for standard input
    #[arg(value_name = "RUN", required = true)]
    runs: Vec<PathBuf>,
    /// Show only these events; can be repeated [default: all]
    #[arg(short, long, value_name = "EVENTS")]
    event: Vec<String>,
    /// How many labels, noisy intervals and divergences to show. JSON has all labels and divergences
    #[arg(long, value_name = "N", default_value_t = 10)]
    top: usize,
    /// Print a versioned JSON object
    #[arg(long)]
    json: bool,
}

pub fn run(mut arguments: AggregateArguments) -> anyhow::Result<ExitCode> {
    let files = arguments
        .runs
        .iter()
        .map(|path| match source::is_folder(path) {
            true => source::in_folder(path),
            false => Ok(vec![path.clone()]),
        });
    arguments.runs = files.collect::<Result<Vec<_>, _>>()?.concat();
    if arguments.runs.len() < 2 {
        output::error(&anyhow::anyhow!("noise needs two or more profiles"));
        return Ok(ExitCode::from(output::USAGE));
    }
    let noise = measure(&arguments)?;
    if arguments.json {
        output::print_json("pmcount-aggregate", 1, &noise)?;
    } else {
        Medium::Terminal.print(&noise::document(&noise, arguments.top))?;
    }
    noise.warnings.iter().for_each(output::warning);
    Ok(ExitCode::SUCCESS)
}

fn measure(arguments: &AggregateArguments) -> anyhow::Result<Noise> {
    let (mut labels, mut spreads, mut alignment) =
        (Labels::default(), Spreads::default(), Alignment::default());
    let mut first: Option<Provenance> = None;
    let mut events: Vec<EventKind> = Vec::new();
    let (mut warnings, mut caveats, mut files) = (Vec::new(), BTreeSet::new(), BTreeSet::new());
    for path in &arguments.runs {
        let mut profile = reading::profile(path)?;
        let origin = Provenance::of_profile(path.display().to_string(), &profile);
        let reference = first.as_ref().unwrap_or(&origin);
        events = reference.shared_events(&origin, &arguments.event)?;
        warnings.extend(reference.mismatches(&origin, &events));
        if path.canonicalize().is_ok_and(|file| !files.insert(file)) {
            warnings.push(format!(
                "{} is given more than once, and a run always agrees with itself",
                origin.file
            ));
        }
        let run = ProfiledRun::read(&mut profile, &origin, &events, &mut labels)?;
        warnings.extend(
            output::profile_warnings(&profile)
                .iter()
                .map(|warning| format!("{}: {warning}", origin.file)),
        );
        caveats.extend(profile.caveats().iter().cloned());
        spreads.add(&run, events.len());
        alignment.add(run.tracks, events.len(), &labels);
        first.get_or_insert(origin);
    }
    caveats.iter().for_each(output::note);
    warnings.extend(alignment.warnings());
    let noise_of = |(at, event): (usize, &EventKind)| EventNoise {
        name: event.name.clone(),
        unit: event.unit_name.clone(),
        measured_in: event.unit.unwrap_or(Unit::Count),
        labels: spreads.of_event(at, &labels),
        intervals: IntervalNoise::of(&alignment.tracks, at, &labels, arguments.top),
    };
    Ok(Noise {
        runs: arguments
            .runs
            .iter()
            .map(|path| path.display().to_string())
            .collect(),
        events: events.iter().enumerate().map(noise_of).collect(),
        divergences: alignment.divergences,
        warnings,
    })
}
