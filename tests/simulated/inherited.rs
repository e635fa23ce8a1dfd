//! Children that exit while an event waits, on a kernel that then forgets the wait.

use std::process::Command;

use pmcount::{Counter, Missing};
use simulator::Disturbance::LeaveCoreType;
use simulator::{Machine, guest};
use support::{Test, trial};

use super::workload::{in_forked_child, spin};

fn a_turn_that_a_child_missed_leaves_no_value() {
    let builder = Counter::builder(["branches"; 4])
        .inherit(true)
        .multiplex(true);
    let mut group = builder.group().unwrap();
    // The parent's own first turn outlasts its part of the region.
    let (_, counts) = group.measure(|| in_forked_child(spin::<15_000>));
    for (_, count) in counts.iter() {
        assert_eq!(count.missing(), Some(Missing::Multiplexed), "{counts:?}");
        assert!(
            count.estimate().unwrap().abs_diff(15_000) < 3_000,
            "{counts:?}"
        );
    }
}

fn a_child_that_ends_on_another_type_of_core_leaves_no_value() {
    let builder = Counter::builder("r00c4,instructions").inherit(true);
    let mut group = builder.group().unwrap();
    let (_, counts) = group.measure(|| in_forked_child(spin::<500>));
    assert!(counts[0].value() >= Some(500), "{counts:?}");
    let (_, counts) = group.measure(|| {
        in_forked_child(|| {
            guest::disturb_now(&[LeaveCoreType]);
            spin::<500>();
        })
    });
    assert_eq!(counts[0].missing(), Some(Missing::OtherCoreType));
    assert!(counts[1].value() > Some(1000), "{counts:?}");
}

fn a_command_that_another_handle_starves_has_no_value() {
    let open = || {
        let builder = Counter::builder(["branches"; 2]).inherit(true);
        builder.enable_on_exec(true).group().unwrap()
    };
    let (first, second) = (open(), open());
    assert_eq!(second.read().unwrap()[0].value(), Some(0));
    assert!(Command::new("true").status().unwrap().success());
    assert!(first.read().unwrap()[0].value() > Some(0));
    assert_eq!(second.read().unwrap()[0].missing(), Some(Missing::NeverRan));
}

fn an_event_that_never_waits_stays_exact() {
    let mut group = Counter::builder("branches,page-faults")
        .inherit(true)
        .group()
        .unwrap();
    let region = || in_forked_child(spin::<500>);
    let switched = group.measure(region).1;
    group.enable().unwrap();
    for counts in [switched, group.measure(region).1, group.read().unwrap()] {
        assert!(
            counts[0].value() >= Some(500) && counts[1].value() > Some(0),
            "{counts:?}"
        );
    }
}

pub fn tests() -> Vec<Test> {
    let small = || {
        Machine::amd_zen2()
            .general_registers(2)
            .loses_time_at_exit(true)
    };
    vec![
        trial("no_wait", small(), an_event_that_never_waits_stays_exact),
        trial(
            "turns",
            small().rotation_period(20_000),
            a_turn_that_a_child_missed_leaves_no_value,
        ),
        trial(
            "core_types",
            Machine::intel_alder_lake().loses_time_at_exit(true),
            a_child_that_ends_on_another_type_of_core_leaves_no_value,
        ),
        trial(
            "starved",
            small().rotation_period(u64::MAX),
            a_command_that_another_handle_starves_has_no_value,
        ),
    ]
}
