//! Instructions, on the simulated PMU.

use std::env;
use std::hint::black_box;
use std::process::Command;

use perf_event::events::Hardware;
use pmcount::profile::Profile;
use pmcount::{Counter, Fence, Profiler};
use simulator::{Machine, guest};

use crate::peers::{IoctlGroup, Spans, UserRead};

const GUEST_VARIABLE: &str = "PMCOUNT_BENCH_GUEST";

#[derive(PartialEq)]
pub enum Role {
    Host,
    Guest,
}

pub fn run() -> Role {
    if env::var_os(GUEST_VARIABLE).is_some() {
        print_table();
        return Role::Guest;
    }
    let mut command = Command::new(env::current_exe().unwrap());
    command.env(GUEST_VARIABLE, "1");
    match Machine::intel_skylake().run_attached(command) {
        Ok((status, _)) => assert!(status.success(), "the simulated run ended with {status}"),
        Err(error) => println!("The simulated PMU cannot run here: {error}"),
    }
    Role::Host
}

/// What an empty bracket adds to its own count, and what it costs the code around it.
struct Cost {
    added: u64,
    whole: u64,
}

fn cost(mut bracket: impl FnMut() -> u64) -> Cost {
    let marks = guest::stepped(|| guest::tally_of(|| black_box(0_u64)))
        .1
        .instructions;
    let mut once = || guest::stepped(|| guest::tally_of(&mut bracket));
    once();
    let (added, tally) = once();
    Cost {
        added,
        whole: tally.instructions - marks,
    }
}

fn print_table() {
    println!(
        "{:<58}{:>9}{:>8}{:>8}",
        "Instructions (simulated PMU, user mode)", "added", "whole", "ratio"
    );
    let peer = UserRead::open(Hardware::INSTRUCTIONS)
        .map(|peer| cost(|| peer.bracket().unwrap()))
        .unwrap();
    let row = |name: &str, cost: &Cost| {
        let ratio = cost.added as f64 / peer.added as f64;
        println!("  {name:<56}{:>9}{:>8}{ratio:>8.2}", cost.added, cost.whole);
    };
    row("perf-event2 read_user, no fence", &peer);
    for event in ["instructions:u", "instructions-minus-irqs:u"] {
        row(&format!("measureme span, {event}"), &measureme_span(event));
        row(&format!("pmcount span, {event}, cpuid"), &span(event));
        for fence in [Fence::Cpuid, Fence::Mfence, Fence::None] {
            row(
                &format!("pmcount read, {event}, {fence}"),
                &two_reads(event, fence),
            );
        }
        let reader = Counter::builder(event).reader().unwrap();
        row(
            &format!("pmcount measure, {event}, cpuid"),
            &cost(|| reader.measure(|| ()).1.value().unwrap()),
        );
    }
    for (name, first) in [
        ("four events", "instructions"),
        ("four events, minus irqs", "instructions-minus-irqs"),
    ] {
        row(
            &format!("pmcount read, {name}, cpuid"),
            &two_group_reads(first),
        );
    }

    let mut peer = IoctlGroup::open(&[Hardware::INSTRUCTIONS]).unwrap();
    row(
        "perf-event2 reset, enable, disable, read",
        &cost(|| peer.bracket()[&peer.members[0]]),
    );
    let mut group = Counter::builder("instructions").group().unwrap();
    row(
        "pmcount Group::measure",
        &cost(|| group.measure(|| ()).1[0].value().unwrap()),
    );
}

fn measureme_span(event: &str) -> Cost {
    let spans = guest::unobserved(|| Spans::open(event)).unwrap();
    let Cost { whole, .. } = cost(|| {
        spans.bracket();
        0
    });
    Cost {
        added: guest::unobserved(|| spans.least()),
        whole,
    }
}

fn span(event: &str) -> Cost {
    let file = guest::unobserved(|| tempfile::NamedTempFile::new().unwrap());
    let profiler = Profiler::create(&file, event).unwrap();
    let label = profiler.label("span");
    let Cost { whole, .. } = cost(|| {
        drop(profiler.span(label));
        0
    });
    guest::unobserved(|| {
        profiler.finish().unwrap();
        let mut profile = Profile::open(&file).unwrap();
        let summary = profile.summary().unwrap();
        assert_eq!(profile.warnings(), []);
        let span = &summary.labels()[0];
        Cost {
            added: span.self_amounts()[0].value().unwrap() / span.calls(),
            whole,
        }
    })
}

fn two_reads(event: &str, fence: Fence) -> Cost {
    let reader = Counter::builder(event).fence(fence).reader().unwrap();
    cost(|| {
        let start = reader.read();
        reader.read().since(start).value().unwrap()
    })
}

fn two_group_reads(first: &str) -> Cost {
    let readers = Counter::builder([first, "cycles,branches,cache-misses"])
        .fence(Fence::Cpuid)
        .group_reader()
        .unwrap();
    cost(|| {
        let start = readers.read();
        readers.read().since(start)[0].value().unwrap()
    })
}
