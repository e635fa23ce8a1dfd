//! How many intervals of the example compiler, and of rustc, repeat exactly, for each event. See
//! docs/figures.md.
//!
//! `cargo bench --features cli --bench study_determinism [-- --rig simulated]`

mod aggregate;
#[path = "../common/mod.rs"]
mod common;
mod record;
mod rustc;

use std::process::ExitCode;
use std::thread;

use pmcount::{Counter, ErrorKind};

use aggregate::Noise;
use common::{Bars, Result, Rig, Study, Table};
use record::Compiler;
use rustc::Rustc;

const RUNS: u64 = 10;
const MODULES: usize = 1000;
const EMULATED_MODULES: usize = 100;
/// Where each instruction is stepped: the fewest modules that give every thread some work.
const STEPPED_MODULES: usize = 3;

#[derive(Clone, Copy)]
struct Subject {
    event: &'static str,
    /// The percentage of rustc's intervals that repeated.
    published: Option<f64>,
    /// Whether every interval must repeat where instructions are stepped, with no hardware to blame.
    is_exact: bool,
}

const WALL_TIME: Subject = Subject {
    event: "wall-time",
    published: Some(0.0),
    is_exact: false,
};
const INSTRUCTIONS: Subject = Subject {
    event: "instructions:u",
    published: Some(96.15),
    is_exact: false,
};
const MINUS_IRQS: Subject = Subject {
    event: "instructions-minus-irqs:u",
    published: Some(99.98),
    is_exact: true,
};
const STEPPED: Subject = Subject {
    event: "instructions-stepped:u",
    published: None,
    is_exact: true,
};

const RUSTC_BY_CLOCK: Subject = Subject {
    event: rustc::EVENT,
    published: MINUS_IRQS.published,
    is_exact: false,
};

struct Finding {
    subject: Subject,
    program: String,
    noise: Noise,
}

fn main() -> ExitCode {
    common::main("determinism", study)
}

fn study(study: &Study) -> Result<()> {
    let compiler = Compiler::build()?;
    let mut findings = match study.rig {
        Rig::Simulated => on_simulated_pmu(&compiler)?,
        Rig::Host | Rig::Qemu => on_this_machine(&compiler, study.rig)?,
    };
    if study.rig == Rig::Host && cfg!(has_translator) {
        findings.push(measure_rustc()?);
    }
    let title = format!("Intervals over {RUNS} runs");
    study.print(&title, &summary(&findings));
    study.write_csv("", &distribution(&findings))?;
    study.write_bars("", &plot(&findings))?;

    for Finding { subject, noise, .. } in &findings {
        let differing = noise.intervals.compared - noise.intervals.exact;
        let is_stepped = study.rig == Rig::Simulated || subject.event == STEPPED.event;
        if subject.is_exact && is_stepped && differing > 0 {
            let event = subject.event;
            return Err(format!("{differing} intervals of {event} differ; none should").into());
        }
    }
    Ok(())
}

fn on_this_machine(compiler: &Compiler, rig: Rig) -> Result<Vec<Finding>> {
    let refusal = |subject: Subject| {
        let error = Counter::builder(subject.event).reader().err()?;
        println!("Not run: {error}");
        Some(error.kind())
    };
    let modules = match rig {
        Rig::Qemu => EMULATED_MODULES,
        _ => MODULES,
    };
    let mut plan = Vec::new();
    let mut has_pmu = true;
    for subject in [WALL_TIME, INSTRUCTIONS, MINUS_IRQS] {
        match refusal(subject) {
            None => plan.push((subject, modules)),
            Some(kind) => has_pmu &= kind == ErrorKind::NoIrqEvent,
        }
    }
    if !has_pmu && refusal(STEPPED).is_none() {
        plan.push((STEPPED, STEPPED_MODULES));
    }
    let findings = plan.into_iter();
    findings
        .map(|(subject, modules)| measure(compiler, rig, subject, modules))
        .collect()
}

/// Time means nothing here, so the events can run side by side.
fn on_simulated_pmu(compiler: &Compiler) -> Result<Vec<Finding>> {
    thread::scope(|scope| {
        let threads = [INSTRUCTIONS, MINUS_IRQS].map(|subject| {
            scope.spawn(move || measure(compiler, Rig::Simulated, subject, STEPPED_MODULES))
        });
        let findings = threads.into_iter().map(|thread| thread.join());
        findings.map(|it| it.expect("a run panicked")).collect()
    })
}

fn measure(compiler: &Compiler, rig: Rig, subject: Subject, modules: usize) -> Result<Finding> {
    let event = subject.event;
    println!("Recording {event}");
    let directory = tempfile::tempdir()?;
    let mut profiles = Vec::new();
    let mut disturbances = 0;
    for run in 0..RUNS {
        let profile = directory.path().join(format!("{run}.pmprof"));
        let command = compiler.command(event, modules, &profile);
        disturbances += record::run(rig, command, run).map_err(|it| format!("{event}: {it:#}"))?;
        profiles.push(profile);
    }
    if disturbances > 0 {
        println!("The runs of {event} were disturbed {disturbances} times");
    }
    let noise = Noise::of(&profiles).map_err(|it| format!("{event}: {it:#}"))?;
    Ok(Finding {
        subject,
        program: format!("example of {modules} modules"),
        noise,
    })
}

fn measure_rustc() -> Result<Finding> {
    println!("Recording rustc");
    let (rustc, directory) = (Rustc::find()?, tempfile::tempdir()?);
    let path = |run| directory.path().join(format!("{run}.mm_profdata"));
    let profiles = Vec::from_iter((0..RUNS).map(path));
    profiles.iter().try_for_each(|it| rustc.record(it))?;
    Ok(Finding {
        subject: RUSTC_BY_CLOCK,
        program: "rustc on memchr".into(),
        noise: Noise::of(&profiles)?,
    })
}

/// Rounded down, so that only all of them read as 100%.
fn exact_share(noise: &Noise) -> f64 {
    (noise.intervals.exact * 10_000 / noise.intervals.compared) as f64 / 100.0
}

fn summary(findings: &[Finding]) -> Table {
    let mut table = Table::new([
        "Event",
        "Program",
        "Intervals",
        "Exact",
        "Share",
        "Published",
        "Worst interval",
        "Largest label",
    ]);
    let percent = |value: f64| format!("{value:.2}%");
    for finding @ Finding { subject, noise, .. } in findings {
        let unit = match subject.event == WALL_TIME.event {
            true => " ns",
            false => "",
        };
        let label = noise.of_largest_label();
        table.row([
            subject.event.to_owned(),
            finding.program.clone(),
            noise.intervals.compared.to_string(),
            noise.intervals.exact.to_string(),
            percent(exact_share(noise)),
            subject.published.map_or("-".into(), percent),
            format!("±{}{unit}", noise.intervals.worst()),
            label.map_or("-".into(), |it| format!("±{}%", two_digits(it))),
        ]);
    }
    table
}

fn two_digits(value: f64) -> f64 {
    format!("{value:.1e}").parse().unwrap_or(value)
}

fn distribution(findings: &[Finding]) -> Table {
    let mut table = Table::new(["event", "program", "range_up_to", "intervals"]);
    for finding in findings {
        for bucket in &finding.noise.intervals.distribution {
            table.row([
                finding.subject.event.to_owned(),
                finding.program.clone(),
                bucket.width.to_string(),
                bucket.intervals.to_string(),
            ]);
        }
    }
    table
}

/// The intervals that differ, since a bar of 99.98% would look like one of 100%.
fn plot(findings: &[Finding]) -> Bars {
    let bars = findings.iter().flat_map(|Finding { subject, noise, .. }| {
        let event = subject.event;
        let published = subject.published;
        let published = published.map(|share| (format!("{event}, published"), 100.0 - share));
        [(event.to_owned(), 100.0 - exact_share(noise))]
            .into_iter()
            .chain(published)
    });
    Bars {
        title: format!("Intervals that differ between {RUNS} runs"),
        unit: "%".into(),
        bars: bars.collect(),
    }
}
