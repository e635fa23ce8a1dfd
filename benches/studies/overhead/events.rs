//! The events to count, as pmcount and perf-event2 each name them.

use perf_event::Builder;
use perf_event::events::{Cache, CacheId, CacheOp, CacheResult, Event, Hardware, Software};
use pmcount::Counter;

const MOST: usize = 8;

#[derive(Clone, Copy, PartialEq)]
pub enum Family {
    Hardware,
    Software,
}

pub struct Named {
    pub name: &'static str,
    pub peer: Builder<'static>,
}

fn named(name: &'static str, event: impl Event) -> Named {
    let modes = name.split_once(':').map_or("u", |(_, modes)| modes);
    let mut peer = Builder::new(event);
    peer.exclude_user(!modes.contains('u'))
        .exclude_kernel(!modes.contains('k'));
    Named { name, peer }
}

pub fn list(events: &[Named]) -> String {
    events
        .iter()
        .map(|event| event.name)
        .collect::<Vec<_>>()
        .join(",")
}

impl Family {
    pub fn name(self) -> &'static str {
        match self {
            Self::Hardware => "hardware",
            Self::Software => "software",
        }
    }

    /// Up to eight events that this machine counts together. Says why if there are fewer.
    pub fn available(self) -> Vec<Named> {
        let (mut events, mut refusal) = (Vec::new(), None);
        for candidate in self.candidates() {
            events.push(candidate);
            if let Err(error) = Counter::builder(&*list(&events)).group() {
                events.pop();
                refusal.get_or_insert(error);
            }
            if events.len() == MOST {
                return events;
            }
        }
        if let Some(error) = refusal {
            println!(
                "\n{} of {MOST} {} events can be counted: {error}",
                events.len(),
                self.name()
            );
        }
        events
    }

    fn candidates(self) -> Vec<Named> {
        let l1_reads = |result| Cache {
            which: CacheId::L1D,
            operation: CacheOp::READ,
            result,
        };
        match self {
            Self::Hardware => vec![
                named("instructions", Hardware::INSTRUCTIONS),
                named("cycles", Hardware::CPU_CYCLES),
                named("branches", Hardware::BRANCH_INSTRUCTIONS),
                named("branch-misses", Hardware::BRANCH_MISSES),
                named("cache-references", Hardware::CACHE_REFERENCES),
                named("cache-misses", Hardware::CACHE_MISSES),
                named("L1-dcache-loads", l1_reads(CacheResult::ACCESS)),
                named("L1-dcache-load-misses", l1_reads(CacheResult::MISS)),
                // For a PMU with more registers than kinds of event.
                named("instructions:uk", Hardware::INSTRUCTIONS),
                named("cycles:uk", Hardware::CPU_CYCLES),
                named("instructions:k", Hardware::INSTRUCTIONS),
                named("cycles:k", Hardware::CPU_CYCLES),
            ],
            Self::Software => vec![
                named("page-faults", Software::PAGE_FAULTS),
                named("minor-faults", Software::PAGE_FAULTS_MIN),
                named("major-faults", Software::PAGE_FAULTS_MAJ),
                named("alignment-faults", Software::ALIGNMENT_FAULTS),
                named("emulation-faults", Software::EMULATION_FAULTS),
                named("context-switches:uk", Software::CONTEXT_SWITCHES),
                named("cpu-migrations:uk", Software::CPU_MIGRATIONS),
                named("task-clock", Software::TASK_CLOCK),
                named("cpu-clock", Software::CPU_CLOCK),
            ],
        }
    }
}
