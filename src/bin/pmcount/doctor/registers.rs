//! How many hardware events count at once, found by opening ever larger groups.

use pmcount::__program::diagnosis::{CoreType, core_types, known_loop, on_cpus};
use pmcount::{Counter, ErrorKind, Event};
use serde::Serialize;

use super::files::cpu_list;
use super::finding::Finding;

/// More than any PMU has.
const MOST_REGISTERS: usize = 64;

/// The machine's PMU, or on a hybrid CPU that of one type of core.
#[derive(Serialize)]
pub struct PmuCapacity {
    #[serde(flatten)]
    pub core_type: Option<NamedCores>,
    free_registers: Option<usize>,
    /// The event that the groups were made of.
    tried_with: Option<String>,
}

#[derive(Serialize)]
pub struct NamedCores {
    pub name: String,
    pub cpus: String,
}

pub fn examine() -> Vec<PmuCapacity> {
    let of_type = |CoreType { name, cpus, .. }| {
        // A generic event is limited by the type of core that has the fewest registers.
        let own = ["branch-instructions", "br_retired"].map(|alias| format!("{name}/{alias}/u"));
        let own = own.iter().filter_map(|event| event.parse().ok()).collect();
        let found = on_cpus(&cpus, || capacity(own)).flatten();
        let cpus = cpu_list(&cpus);
        PmuCapacity::new(Some(NamedCores { name, cpus }), found)
    };
    let types = core_types();
    if types.is_empty() {
        return vec![PmuCapacity::new(None, capacity(Vec::new()))];
    }
    types.into_iter().map(of_type).collect()
}

impl PmuCapacity {
    fn new(core_type: Option<NamedCores>, found: Option<(Event, usize)>) -> Self {
        Self {
            core_type,
            free_registers: found.map(|(_, free)| free),
            tried_with: found.map(|(event, _)| event.to_string()),
        }
    }
}

/// Branches come before instructions, which can have a fixed register that no other event can use.
fn capacity(preferred: Vec<Event>) -> Option<(Event, usize)> {
    let mut events = preferred
        .into_iter()
        .chain([Event::BRANCHES, Event::INSTRUCTIONS]);
    let event = events.find(|event| fits(*event, 1).is_some())?;
    let mut fitting = 0;
    while fitting < MOST_REGISTERS && fits(event, fitting + 1)? {
        fitting += 1;
    }
    Some((event, fitting))
}

/// `None` if the trial failed for a reason other than a lack of registers.
fn fits(event: Event, size: usize) -> Option<bool> {
    match Counter::builder(vec![event; size]).group() {
        Ok(mut group) => group.measure(|| known_loop(0)).1[0]
            .estimate()
            .map(|_| true),
        Err(error) => {
            matches!(error.kind(), ErrorKind::TooManyEvents | ErrorKind::Busy).then_some(false)
        }
    }
}

pub fn finding(pmus: &[PmuCapacity]) -> Finding {
    let describe = |pmu: &PmuCapacity| {
        let free = pmu
            .free_registers
            .map_or("unknown".to_owned(), |free| free.to_string());
        match &pmu.core_type {
            Some(core) => format!("{free} on {}", core.name),
            None => free,
        }
    };
    let detail = pmus.iter().map(describe).collect::<Vec<_>>().join(", ");
    match pmus.iter().map(|pmu| pmu.free_registers).min().flatten() {
        None => Finding::unknown(format!("{detail}: a trial group could not run")),
        Some(0) => held(format!(
            "{detail}: something else holds the general-purpose ones"
        )),
        Some(_) => Finding::fine(format!("{detail}, by trial")),
    }
}

pub fn held(detail: impl Into<String>) -> Finding {
    Finding::problem(detail, "sudo find /proc/[0-9]*/fd -lname '*perf_event*'")
        .noting("stop the processes that it lists")
}
