//! Running every check, and collecting what they find.

use std::time::{Duration, Instant};

use pmcount::__program::diagnosis::Cpu;
use pmcount::{Event, Unit};
use serde::Serialize;

use super::finding::{Topic, TopicFinding};
use super::{access, engines, hardware, identity, loops, noise, registers, verdict};
use crate::shared::output::quantity;

/// When the known loops stop, counted from the start. It leaves room for a slow machine to finish
/// its last loop within 5 s.
const TIME_LIMIT: Duration = Duration::from_millis(2500);

#[derive(Serialize)]
pub struct Diagnosis {
    pub system: identity::System,
    /// What a job can do on a hosted runner, whose user cannot change the machine.
    pub in_ci: String,
    pub findings: Vec<TopicFinding>,
    pub permissions: access::Access,
    pub pmus: Vec<registers::PmuCapacity>,
    pub stepped_nanoseconds_per_instruction: Option<u64>,
    pub paths: Vec<loops::PathTrial>,
    pub verdict: verdict::MachineVerdict,
}

pub fn diagnose() -> Diagnosis {
    let deadline = Instant::now() + TIME_LIMIT;
    let cpu = Cpu::detect();
    let guest = cfg!(has_cpuid).then_some(cpu.is_guest);
    let may_be_guest = guest != Some(false);
    let (translated, translation_cost) =
        engines::try_engine(Event::INSTRUCTIONS_TRANSLATED, 1_000_000);
    let (mut stepped, step_cost) = engines::try_engine(Event::INSTRUCTIONS_STEPPED, 500);
    if let Some(cost) = step_cost {
        stepped.detail += &format!(", at {} an instruction", quantity(cost, Unit::Nanoseconds));
    }
    let can_translate = translation_cost.is_some();
    let hardware = hardware::HardwareReport::examine(deadline);
    let access = access::Access::examine(hardware.refusal());

    let findings = [
        (Topic::Cpu, identity::cpu()),
        (Topic::Guest, identity::guest(guest)),
        (Topic::Pmu, hardware.pmu(may_be_guest)),
        (Topic::Registers, hardware.registers()),
        (Topic::Permissions, access.finding()),
        (Topic::UserReads, hardware.user_reads()),
        (Topic::Fence, hardware.fence()),
        (Topic::IrqEvent, hardware.irq_event(&cpu)),
        (Topic::SpecLockMap, hardware.spec_lock_map(&cpu)),
        (Topic::NmiWatchdog, noise::watchdog(hardware.is_absent())),
        (Topic::Translation, translated),
        (Topic::Stepping, stepped),
        (
            Topic::Governor,
            noise::governor().unwrap_or_else(Into::into),
        ),
        (Topic::Turbo, noise::turbo()),
        (Topic::Smt, noise::smt(may_be_guest)),
        (
            Topic::IsolatedCpus,
            noise::isolated_cpus().unwrap_or_else(Into::into),
        ),
        (Topic::Aslr, noise::aslr()),
    ];
    let findings = Vec::from(findings.map(|(topic, finding)| TopicFinding { topic, finding }));
    let event = match (can_translate, hardware.refusal(), step_cost) {
        (true, ..) => Event::INSTRUCTIONS_TRANSLATED,
        (_, None, _) => Event::INSTRUCTIONS,
        (.., Some(_)) => Event::INSTRUCTIONS_STEPPED,
        _ => Event::WALL_TIME,
    };
    let in_ci = format!(
        "A hosted runner allows no fix that needs the host or a restart. Measure {event} there, \
         and compare with a baseline from the same job."
    );
    Diagnosis {
        system: identity::System::describe(),
        verdict: verdict::MachineVerdict::new(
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
