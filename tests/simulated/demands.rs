//! What some PMUs demand of a request is added to it.

use nix::errno::Errno;
use pmcount::{Counter, Counts, ErrorKind, ReadPath};
use simulator::Disturbance::LeaveCoreType;
use simulator::{Machine, Quantity, guest};
use support::{Test, trial};

use super::refusals::{assert_always_refused, assert_refused};
use super::workload::spin;

/// What a group and a group reader count in a loop of 1,001 instructions.
fn counted_by_both(events: &str) -> [Vec<u64>; 2] {
    let values = |counts: Counts| counts.iter().map(|(_, it)| it.value().unwrap()).collect();
    let builder = || Counter::builder(events);
    let by_group = values(builder().group().unwrap().measure(spin::<500>).1);
    let by_readers = values(builder().group_reader().unwrap().measure(spin::<500>).1);
    [by_group, by_readers]
}

fn guests_are_left_out() {
    for counts in counted_by_both("instructions-minus-irqs:u,page-faults,branches") {
        assert!(counts[0] >= 1000 && counts[2] >= 500, "{counts:?}");
    }
    let errno = Some(Errno::EOPNOTSUPP);
    assert_always_refused("cycles:G", ErrorKind::Unsupported, errno, &["cycles"]);
    let errno = Some(Errno::EINVAL);
    assert_always_refused(
        &["branches"; 5].join(","),
        ErrorKind::TooManyEvents,
        errno,
        &[],
    );
}

fn a_metric_gets_its_leader() {
    for events in [
        "topdown-retiring,instructions",
        "topdown-be-bound,instructions-minus-irqs:u,topdown-retiring,page-faults",
    ] {
        for counts in counted_by_both(events) {
            // A reader takes its own cost off instructions alone.
            assert!(counts[0] >= counts[1] && counts[1] >= 1000, "{counts:?}");
        }
    }
    for counts in counted_by_both("instructions,topdown-retiring,slots") {
        assert_eq!(counts[2], 4 * counts[1]);
    }
    let mut group = Counter::builder("topdown-retiring,instructions")
        .group()
        .unwrap();
    let counts = group.measure(spin::<500>).1;
    assert_eq!(counts[0], counts[1]);
    drop(group);

    let optional = Counter::builder("topdown-retiring").optional("topdown-retiring");
    let reader = optional.reader().unwrap();
    assert!(reader.measure(spin::<500>).1.value() >= Some(1000));
    let path = reader.path();
    assert!(matches!(path, ReadPath::Syscall(why) if why.to_string().contains("topdown")));
}

fn metrics_take_turns_with_other_events() {
    let events = format!("slots,{},topdown-retiring", ["branches"; 9].join(","));
    let mut group = Counter::builder(events).multiplex(true).group().unwrap();
    let counts = group.measure(spin::<2000>).1;
    assert!(counts[10].estimate() > Some(3000), "{counts:?}");
}

fn metrics_share_their_leaders_levels() {
    for events in [
        "topdown-retiring:u,topdown-be-bound:k",
        "slots:uk,topdown-retiring",
    ] {
        assert_refused(
            Counter::builder(events).group(),
            ErrorKind::Conflict,
            &["same modifiers"],
        );
    }
}

fn only_one_type_of_core_needs_the_leader() {
    let mut counter = Counter::builder("topdown-retiring").open().unwrap();
    assert!(counter.measure(spin::<500>).1.value() >= Some(1000));
    guest::disturb_now(&[LeaveCoreType]);
    assert!(counter.measure(spin::<500>).1.value() >= Some(1000));
}

fn the_same_code_elsewhere_takes_one_register() {
    Counter::builder(["r8000"; 6]).group().unwrap();
}

pub fn tests() -> Vec<Test> {
    let topdown = || Machine::intel_tiger_lake().with_topdown();
    let listed = Machine::intel_skylake;
    let atom = "/sys/bus/event_source/devices/cpu_atom";
    let hybrid = Machine::intel_alder_lake()
        .with_topdown()
        .file(&format!("{atom}/format/event"), "config:0-7")
        .file(&format!("{atom}/events/topdown-retiring"), "event=0xc2")
        .atom_raw_event(0xc2, Quantity::Instructions);
    vec![
        trial(
            "exclude_guest",
            listed().needs_exclude_guest(true),
            guests_are_left_out,
        ),
        trial(
            "slots::added",
            listed().with_topdown(),
            a_metric_gets_its_leader,
        ),
        trial(
            "slots::multiplexed",
            topdown().rotation_period(200),
            metrics_take_turns_with_other_events,
        ),
        trial(
            "slots::levels",
            topdown(),
            metrics_share_their_leaders_levels,
        ),
        trial(
            "slots::hybrid",
            hybrid,
            only_one_type_of_core_needs_the_leader,
        ),
        trial(
            "slots::not_on_amd",
            Machine::amd_zen2(),
            the_same_code_elsewhere_takes_one_register,
        ),
    ]
}
