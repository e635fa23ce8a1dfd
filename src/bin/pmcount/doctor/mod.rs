//! `pmcount doctor`: what this machine can count, and how far to trust it.

mod access;
mod engines;
mod files;
mod finding;
mod hardware;
mod hosted;
mod identity;
mod loops;
mod noise;
mod registers;
mod text;
mod verdict;

use std::process::ExitCode;
use std::time::{Duration, Instant};

use pmcount::__program::diagnosis::Processor;
use serde::Serialize;

use crate::output;
use finding::{Finding, Topic};

/// When the known loops stop, counted from the start. It leaves room for a slow machine to finish
/// its last loop within 5 s.
const TIME_LIMIT: Duration = Duration::from_millis(2500);

/// Say what this machine can count and how far to trust it. Changes nothing.
#[derive(clap::Args)]
#[command(after_help = "The exit status is 0 whenever there is a diagnosis, whatever it says.")]
pub struct Arguments {
    /// Print JSON, to attach to a bug report
    #[arg(long)]
    json: bool,
}

#[derive(Serialize)]
struct Diagnosis {
    system: identity::System,
    /// What a job can do, if this is a hosted CI runner.
    in_ci: Option<String>,
    findings: Vec<Entry>,
    permissions: access::Access,
    pmus: Vec<registers::Pmu>,
    stepped_nanoseconds_per_instruction: Option<u64>,
    paths: Vec<loops::Trial>,
    verdict: verdict::Verdict,
}

#[derive(Serialize)]
struct Entry {
    topic: Topic,
    #[serde(flatten)]
    finding: Finding,
}

pub fn run(arguments: Arguments) -> anyhow::Result<ExitCode> {
    let diagnosis = diagnose();
    if arguments.json {
        output::print_json("pmcount-doctor", 1, &diagnosis)?;
    } else {
        output::print(|out| text::write(out, &diagnosis))?;
    }
    Ok(ExitCode::SUCCESS)
}

fn diagnose() -> Diagnosis {
    let deadline = Instant::now() + TIME_LIMIT;
    let processor = Processor::detect();
    let processor = processor.as_ref();
    let guest = identity::is_guest(processor);
    let in_guest = guest == Some(true);
    let (translated, can_translate) = engines::translation();
    let (stepped, step_cost) = engines::stepping();
    let hardware = hardware::Hardware::examine(deadline);
    let access = access::Access::examine(hardware.refusal());

    let findings = [
        (Topic::Cpu, identity::cpu(processor)),
        (Topic::Guest, identity::guest(guest)),
        (Topic::Pmu, hardware.pmu(in_guest)),
        (Topic::Registers, hardware.registers()),
        (Topic::Permissions, access.finding()),
        (Topic::UserReads, hardware.user_reads()),
        (Topic::Fence, hardware.fence()),
        (Topic::IrqEvent, hardware.irq_event(processor)),
        (Topic::SpecLockMap, hardware.spec_lock_map(processor)),
        (Topic::NmiWatchdog, noise::watchdog(hardware.is_absent())),
        (Topic::Translation, translated),
        (Topic::Stepping, stepped),
        (Topic::Governor, noise::governor(in_guest)),
        (Topic::Turbo, noise::turbo(in_guest)),
        (Topic::Smt, noise::smt(in_guest)),
        (Topic::IsolatedCpus, noise::isolated_cpus()),
        (Topic::Aslr, noise::aslr()),
    ];
    let mut findings = Vec::from(findings.map(|(topic, finding)| Entry { topic, finding }));
    let in_ci = hosted::is_runner(guest).then(|| {
        let counter = hosted::Counter::best(&hardware, can_translate, step_cost.is_some());
        hosted::keep_fixes_in_reach(&mut findings, &hardware, counter);
        counter.advice()
    });
    Diagnosis {
        system: identity::System::describe(),
        verdict: verdict::Verdict::new(
            &findings,
            &access,
            &hardware,
            can_translate,
            step_cost.is_some(),
        ),
        in_ci,
        findings,
        permissions: access,
        pmus: hardware.pmus,
        stepped_nanoseconds_per_instruction: step_cost,
        paths: hardware.trials,
    }
}
