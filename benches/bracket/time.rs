//! Time, on whatever this machine has.

use perf_event::events::{Event, Hardware, Software};
use pmcount::{Counter, Fence, Profiler};

use crate::peers::{IoctlGroup, Spans, UserRead};
use crate::race::{entrant, race};

pub fn run() {
    ioctl_groups(
        "page-faults,task-clock",
        &[Software::PAGE_FAULTS, Software::TASK_CLOCK],
    );
    wall_time();
    match Counter::builder("instructions")
        .require_rdpmc(true)
        .reader()
    {
        Ok(_) => {
            ioctl_groups(
                "instructions,cycles",
                &[Hardware::INSTRUCTIONS, Hardware::CPU_CYCLES],
            );
            user_reads();
        }
        Err(error) => println!("\nHardware events are not timed: {error}"),
    }
}

fn ioctl_groups(names: &str, events: &[impl Event + Copy]) {
    let (Ok(mut peer), Ok(mut group)) = (IoctlGroup::open(events), Counter::builder(names).group())
    else {
        return println!("\n{names} cannot be counted here.");
    };
    assert_eq!(peer.members.len(), group.events().len());
    let entrants = vec![
        entrant("perf-event2 reset, enable, disable, read", || {
            peer.bracket()
        }),
        entrant("pmcount Group::measure", || group.measure(|| ())),
    ];
    race(&format!("Time (this machine): {names}"), entrants);
}

fn wall_time() {
    let (spans, reader) = (
        Spans::open("wall-time").unwrap(),
        Counter::builder("wall-time").reader().unwrap(),
    );
    let file = tempfile::NamedTempFile::new().unwrap();
    let profiler = Profiler::create(&file, "wall-time").unwrap();
    let label = profiler.label("span");
    let entrants = vec![
        entrant("measureme span", || spans.bracket()),
        entrant("pmcount span", || drop(profiler.span(label))),
        entrant("pmcount Reader::measure", || reader.measure(|| ())),
    ];
    race("Time (this machine): wall-time", entrants);
}

fn user_reads() {
    let mut entrants = Vec::new();
    if let Ok(peer) = UserRead::open(Hardware::INSTRUCTIONS) {
        entrants.push(entrant("perf-event2 read_user, no fence", move || {
            peer.bracket()
        }));
    }
    for fence in [Fence::Auto, Fence::None] {
        if let Ok(reader) = Counter::builder("instructions").fence(fence).reader() {
            let name = format!(
                "pmcount Reader::measure, {}",
                reader.fence().unwrap_or(fence)
            );
            entrants.push(entrant(name, move || reader.measure(|| ())));
        }
    }
    // measureme remembers its register, so it must open after everything that could move it.
    if let Ok(spans) = Spans::open("instructions:u") {
        entrants.push(entrant("measureme span, cpuid", move || spans.bracket()));
    }
    race("Time (this machine): instructions:u", entrants);
}
