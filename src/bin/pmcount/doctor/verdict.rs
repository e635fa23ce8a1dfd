//! The closing word: what can be counted, and how far to trust it.

use pmcount::Caveat;
use serde::Serialize;

use super::access::Access;
use super::finding::{FindingStatus, TopicFinding};
use super::hardware::HardwareReport;
use super::loops::PathTrial;
use crate::shared::output::grouped;

#[derive(Serialize)]
pub struct MachineVerdict {
    software_events: bool,
    hardware_events: bool,
    instructions_minus_irqs: bool,
    instructions_translated: bool,
    instructions_stepped: bool,
    caveats: Vec<String>,
    pub summary: Vec<String>,
}

impl MachineVerdict {
    pub fn new(
        findings: &[TopicFinding],
        access: &Access,
        hardware: &HardwareReport,
        can_translate: bool,
        can_step: bool,
    ) -> Self {
        let hardware_events = hardware.refusal().is_none();
        let mut summary = vec![
            match (hardware_events, access.user_mode) {
                (true, _) => "This machine counts hardware and software events.",
                (false, true) => {
                    "This machine counts software events, such as task-clock and page-faults, but \
                     no hardware events."
                }
                (false, false) => "No perf event can be counted here; wall-time still works.",
            }
            .to_owned(),
        ];
        if hardware_events {
            summary.push(accuracy(&hardware.trials));
        } else if can_translate {
            summary.push("For exact instruction counts, use instructions-translated:u.".to_owned());
        } else if can_step {
            summary.push(
                "For exact instruction counts of small regions, use instructions-stepped:u."
                    .to_owned(),
            );
        }
        summary.extend((hardware.caveats().iter()).map(|caveat| format!("Note that {caveat}.")));
        summary.push(steadiness(findings));
        Self {
            software_events: access.user_mode,
            hardware_events,
            instructions_minus_irqs: hardware.subtracts_irqs(),
            instructions_translated: can_translate,
            instructions_stepped: can_step,
            caveats: hardware.caveats().iter().map(Caveat::to_string).collect(),
            summary,
        }
    }
}

fn worst_error(trial: &PathTrial) -> Option<u64> {
    trial
        .loops
        .iter()
        .map(|known| known.worst_error.unsigned_abs())
        .max()
}

/// Judges by the subtracting reader, unless the plain one did better on loops at least as long.
fn accuracy(trials: &[PathTrial]) -> String {
    let longest = |trial: &PathTrial| trial.loops.last().map_or(0, |known| known.instructions);
    let first = |subtracts| {
        trials
            .iter()
            .find(|trial| trial.subtracts_irqs == subtracts && !trial.loops.is_empty())
    };
    let best = match (first(false), first(true)) {
        (Some(plain), Some(minus))
            if worst_error(plain) < worst_error(minus) && longest(plain) >= longest(minus) =>
        {
            plain
        }
        (_, Some(trial)) | (Some(trial), None) => trial,
        (None, None) => {
            return "No known loop could be counted, so the accuracy is unknown.".to_owned();
        }
    };
    let event = if best.subtracts_irqs {
        "instructions-minus-irqs:u"
    } else {
        "instructions:u"
    };
    let loops = format!(
        "known loops of up to {} instructions",
        grouped(longest(best))
    );
    match worst_error(best).unwrap_or_default() {
        0 => format!("{event} was exact on {loops}."),
        error if best.good_to_1_percent.is_some() => {
            format!("{event} was off by at most {} on {loops}.", grouped(error))
        }
        _ => format!("Do not trust instruction counts: {event} was off by 1% or more on {loops}."),
    }
}

fn steadiness(findings: &[TopicFinding]) -> String {
    let timing = || findings.iter().filter(|entry| entry.topic.moves_timing());
    let problems = timing().filter(|entry| entry.finding.is_problem());
    let problems = Vec::from_iter(problems.map(|entry| entry.topic.title())).join(", ");
    if !problems.is_empty() {
        format!("Expect times, cycles and misses to vary (see {problems}).")
    } else if timing().any(|entry| matches!(entry.finding.status, FindingStatus::Unknown)) {
        "Times, cycles and misses may not be steady.".to_owned()
    } else {
        "The machine is set up for steady times and cycles.".to_owned()
    }
}
