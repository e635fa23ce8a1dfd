//! How much the cost of a 4 MB sum varies under each steadying measure. See docs/figures.md.
//!
//! `cargo bench --features cli --bench study_noise`

#[path = "../common/mod.rs"]
mod common;
mod conditions;
mod sums;
mod variation;

use std::collections::BTreeSet;
use std::env;
use std::process::ExitCode;

use pmcount::Counter;

use common::{Bars, Result, Rig, Study, Table};
use conditions::{CONDITIONS, Condition, REQUEST_VARIABLE};
use sums::Run;
use variation::Variation;

/// A condition and its runs.
type Sample = (&'static Condition, Vec<Run>);

fn main() -> ExitCode {
    let Ok(request) = env::var(REQUEST_VARIABLE) else {
        return common::main("noise", study);
    };
    match one_run(&request) {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("{error}");
            ExitCode::FAILURE
        }
    }
}

fn one_run(request: &str) -> Result<()> {
    let run = sums::run(&serde_json::from_str(request)?)?;
    println!("{}", serde_json::to_string(&run)?);
    Ok(())
}

fn study(study: &Study) -> Result<()> {
    let (runs, sums) = match study.rig {
        Rig::Host => (10, 100),
        Rig::Qemu => (3, 10),
        Rig::Simulated => {
            return Err("the simulated PMU's cycles have no noise: use `--rig host`".into());
        }
    };
    let (event, unit) = match Counter::builder("cycles:u").reader() {
        Ok(_) => ("cycles:u", "cycles"),
        Err(error) => {
            println!("Using wall-time: {error}");
            ("wall-time", "ns")
        }
    };

    let mut samples: Vec<Sample> = CONDITIONS.iter().map(|it| (it, Vec::new())).collect();
    for round in 0..runs {
        // Interleaved, each round from another start, so that drift falls on all alike.
        for turn in 0..samples.len() {
            let (condition, runs) = &mut samples[(round + turn) % CONDITIONS.len()];
            runs.push(condition.run(event, sums)?);
        }
    }

    let title = format!("Variation of `{event}` over {runs} runs of {sums} sums");
    study.print(&title, &summary(&samples, unit));
    for (condition, runs) in &samples {
        for refusal in refusals(runs) {
            println!("In `{}`, {refusal}", condition.name);
        }
    }
    study.write_csv("", &every_sum(&samples, event))?;
    study.write_bars("", &plot(&samples, event))
}

fn refusals(runs: &[Run]) -> BTreeSet<&String> {
    runs.iter().flat_map(|run| &run.refusals).collect()
}

fn name((condition, runs): &Sample) -> String {
    let refused = runs.iter().map(|run| run.refusals.len()).max();
    match refused.unwrap_or(0) {
        0 => condition.name.to_owned(),
        refused => format!("{} ({refused} refused)", condition.name),
    }
}

fn summary(samples: &[Sample], unit: &str) -> Table {
    let mut table = Table::new([
        "Measures",
        &format!("Least sum, {unit}"),
        "CV, median run",
        "CV, worst run",
        "Published CV",
        "CV of means",
        "CV of minima",
        "Published CV of minima",
    ]);
    let percent = |value: f64| format!("{value:.2}%");
    for sample @ (condition, runs) in samples {
        let (ours, theirs) = (Variation::of(runs), condition.published);
        table.row([
            name(sample),
            ours.minimum.to_string(),
            percent(ours.within_median_run()),
            percent(ours.within_worst_run()),
            theirs.map_or("-".into(), |it| percent(it.within_run)),
            percent(ours.of_means),
            percent(ours.of_minima),
            theirs.map_or("-".into(), |it| percent(it.of_minima)),
        ]);
    }
    table
}

fn every_sum(samples: &[Sample], event: &str) -> Table {
    let mut table = Table::new(["measures", "refused", "event", "run", "sum", "count"]);
    for (condition, runs) in samples {
        for (run_number, run) in (1..).zip(runs) {
            for (sum_number, count) in (1..).zip(&run.counts) {
                table.row([
                    condition.name.to_owned(),
                    run.refusals.len().to_string(),
                    event.to_owned(),
                    u32::to_string(&run_number),
                    u32::to_string(&sum_number),
                    count.to_string(),
                ]);
            }
        }
    }
    table
}

fn plot(samples: &[Sample], event: &str) -> Bars {
    let bars = |estimator: &'static str, figure: fn(&Variation) -> f64| {
        samples.iter().map(move |sample| {
            let value = figure(&Variation::of(&sample.1));
            (format!("{estimator}: {}", name(sample)), value)
        })
    };
    Bars {
        title: format!("Coefficient of variation of the sum's {event}"),
        unit: "%".into(),
        bars: bars("Within a run", Variation::within_median_run)
            .chain(bars("Of the minima", |it| it.of_minima))
            .collect(),
    }
}
