//! Opens each event, which is the only way to know that it can be counted.

use pmcount::__program::{Code, Entry, codes, is_counted_only_in_regions, is_usage, reason};
use pmcount::{Counter, Event, Target};

pub struct Row {
    pub entry: Entry,
    pub codes: Vec<Code>,
    /// Where the event can be counted, or why it cannot. The reason leaves out the event's name, so
    /// that equal reasons compare equal.
    pub countable: Result<Reach, String>,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Reach {
    Thread,
    WholeCpu,
}

pub fn try_all(entries: Vec<Entry>, home_cpus: &[(u32, u32)]) -> Vec<Row> {
    // The kernel sets the PMU up for the first event and tears it down after the last, slowly.
    let _keeps_the_pmu = Counter::builder(Event::CYCLES).open();
    let row = |entry: Entry| {
        let codes = entry
            .event
            .as_ref()
            .map_or(Vec::new(), |event| codes(*event));
        let home = home_cpus
            .iter()
            .find(|(pmu, _)| codes.iter().any(|code| code.pmu_type == *pmu));
        let opened = entry
            .event
            .clone()
            .and_then(|event| open(event, home.map(|&(_, cpu)| cpu)));
        let countable = opened.map_err(|error| reason(&error));
        Row {
            entry,
            codes,
            countable,
        }
    };
    entries.into_iter().map(row).collect()
}

fn open(event: Event, home_cpu: Option<u32>) -> pmcount::Result<Reach> {
    // `stat` has a command's usage wherever it can time one.
    let builder = Counter::builder(if is_usage(event) {
        Event::WALL_TIME
    } else {
        event
    });
    if is_counted_only_in_regions(event) {
        return builder.reader().map(|_| Reach::Thread);
    }
    match (builder.clone().open(), home_cpu) {
        (Err(_), Some(cpu)) => builder
            .target(Target::Cpu(cpu))
            .open()
            .map(|_| Reach::WholeCpu),
        (outcome, _) => outcome.map(|_| Reach::Thread),
    }
}
