//! What the gate decided, in words.

use std::collections::BTreeSet;

use num_traits::Zero;
use pmcount::__program::counted;

use super::comparison::{Blindness, Comparison};
use super::row::Decision;

/// `None` if there is no gate. It needs no escaping, because it quotes no name.
pub fn of(comparison: &Comparison<'_>) -> Option<String> {
    let outcome = comparison.outcome()?;
    let breaches = breaches(comparison);
    let mut sentences = Vec::new();
    match comparison.outcome_of_limits() {
        Some(Decision::Passed) if outcome != Decision::Passed => {}
        Some(of_limits) => sentences.push(about_limits(comparison, of_limits)),
        None if outcome == Decision::Passed => {
            sentences.push("Passed: nothing has vanished. No limit was given.".to_owned());
        }
        None if breaches.is_none() => {
            sentences.push("Undecided: too much is missing to tell what has vanished.".to_owned());
        }
        None => {}
    }
    if let Some(breaches) = breaches {
        sentences.push(format!("Failed under --strict: {breaches}."));
    } else if !comparison.machines.differences.is_empty() {
        sentences.push("The machines differ, which can change counts.".to_owned());
    } else if comparison.gate.is_strict && !comparison.machines.unrecorded.is_empty() {
        sentences.push("It is not known whether the machines differ.".to_owned());
    }
    Some(sentences.join(" "))
}

/// What `--strict` refuses, if anything.
pub fn breaches(comparison: &Comparison<'_>) -> Option<String> {
    let vanished = match comparison.vanished().count() as u64 {
        0 => None,
        some => Some(format!(
            "{} vanished",
            counted(some, comparison.old.kind.noun())
        )),
    };
    let moved = (!comparison.machines.differences.is_empty()).then(|| "the machines differ".into());
    let breaches = Vec::from_iter(vanished.into_iter().chain(moved));
    (comparison.gate.is_strict && !breaches.is_empty()).then(|| breaches.join(", and "))
}

fn about_limits(comparison: &Comparison<'_>, outcome: Decision) -> String {
    let only = comparison.gate.only_limit();
    let limit_or = |words| only.map_or(words, |limit| limit.size.as_str());
    match outcome {
        Decision::Passed => {
            let doubt = match comparison.blindness {
                None => "",
                Some(Blindness::OnlyFaults) => {
                    " Of what was gated, only faults counted anything, so the gate cannot see a \
                     rise in the work done."
                }
                Some(Blindness::OnlyZeros) => {
                    " Every one is 0 in both files, so the gate cannot see the work done."
                }
            };
            let mut gated = comparison.rows().filter(|(_, row)| row.outcome.is_some());
            let noise = match gated.any(|(_, row)| !row.noise.is_zero()) {
                true => ", plus the noise of those that vary",
                false => "",
            };
            let mut rows = comparison.rows().filter(|_| only.is_some());
            let wider = rows.find_map(|(_, row)| comparison.unusual_limit(row));
            let wider = wider.map_or(String::new(), |it| {
                format!(" ({} in modelled cycles)", it.size)
            });
            format!(
                "Passed: no gated figure rose by more than {}{wider}{noise}.{doubt}",
                limit_or("its limit")
            )
        }
        Decision::Undecided if comparison.overlooks_work => {
            "Undecided: the gate cannot see a rise in the work done. Count instructions, or name \
             the event to gate with --event."
                .to_owned()
        }
        Decision::Undecided => match only {
            Some(limit) => format!("Undecided: too much is missing to check the limit of {limit}."),
            None => "Undecided: too much is missing to check the limits.".to_owned(),
        },
        Decision::Exceeded => {
            let limits = Vec::from_iter(comparison.failures().map(|it| it.1.limit));
            let sizes = BTreeSet::from_iter(limits.iter().flatten().map(|it| it.size.as_str()));
            let size = sizes.first().filter(|_| only.is_some() && sizes.len() == 1);
            match limits.len() {
                1 => format!(
                    "Failed: 1 figure rose by more than {}.",
                    size.unwrap_or(&"its limit")
                ),
                many => format!(
                    "Failed: {many} figures rose by more than {}.",
                    size.unwrap_or(&"their limits")
                ),
            }
        }
    }
}
