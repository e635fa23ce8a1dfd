//! A thread that moves between two types of core.

use pmcount::{Builder, Count, Counter, ErrorKind, Fallback, Missing, ReadPath};
use simulator::Disturbance::{Interrupt, LeaveCoreType, LosePmu, ReturnPmu, ReturnToCoreType};
use simulator::{Disturbance, Machine, Quantity, guest};
use support::process::allowed_cpus;
use support::{Test, trial};

use super::refusals::assert_refused;
use super::workload::spin;

const SUBTRACTING: &str = "instructions-minus-irqs:u";

/// The same instructions, wherever they run.
#[inline(never)]
fn journey(stops: [Disturbance; 3]) {
    for stop in std::hint::black_box(stops) {
        guest::disturb_now(&[stop]);
        spin::<100>();
    }
}

const STAY: [Disturbance; 3] = [ReturnToCoreType; 3];
const VISIT: [Disturbance; 3] = [ReturnToCoreType, LeaveCoreType, ReturnToCoreType];
const EMIGRATE: [Disturbance; 3] = [ReturnToCoreType, LeaveCoreType, LeaveCoreType];
const ABROAD: [Disturbance; 3] = [LeaveCoreType; 3];

/// From the first type to the second, staying there, back again, and there and back.
fn on_every_route(mut measure: impl FnMut([Disturbance; 3]) -> Count) -> [u64; 5] {
    [STAY, EMIGRATE, ABROAD, STAY, VISIT].map(|route| {
        let count = measure(route);
        assert_eq!(count.coverage(), 1.0, "{count:?}");
        count.value().unwrap()
    })
}

fn readers_are_exact_on_every_route() {
    let reader = Counter::builder("instructions").reader().unwrap();
    let readers = Counter::builder("page-faults,branches,instructions")
        .group_reader()
        .unwrap();
    assert_eq!(reader.path(), ReadPath::Syscall(Fallback::HybridCpu));
    let counts = on_every_route(|route| reader.measure(|| journey(route)).1);
    assert!(
        counts == [counts[0]; 5] && (603..900).contains(&counts[0]),
        "{counts:?}"
    );
    assert_eq!(
        on_every_route(|route| readers.measure(|| journey(route)).1[2]),
        counts
    );
    let branches = on_every_route(|route| readers.measure(|| journey(route)).1[1]);
    assert!(
        branches == [branches[0]; 5] && branches[0] >= 300,
        "{branches:?}"
    );
}

fn a_migration_at_any_boundary_gives_n_or_no_value() {
    let reader = Counter::builder("instructions").reader().unwrap();
    for (from, to) in [
        (ReturnToCoreType, LeaveCoreType),
        (LeaveCoreType, ReturnToCoreType),
    ] {
        let (mut exact, mut missing) = (0, 0);
        for boundary in (0..700).step_by(11) {
            guest::disturb_now(&[from]);
            guest::disturb_after(boundary, &[to]);
            match reader.measure(spin::<50>).1 {
                count if count.value() == Some(101) => exact += 1,
                count if count.missing() == Some(Missing::Unsettled) => missing += 1,
                count => panic!("{count:?} at {boundary}"),
            }
            guest::calm();
        }
        assert!(
            exact > 10 && missing > 0,
            "{exact} exact, {missing} missing"
        );
    }
}

fn groups_add_the_types_unscaled() {
    let mut group = Counter::builder("instructions,task-clock,branches")
        .group()
        .unwrap();
    let mut counter = Counter::builder("instructions").open().unwrap();
    let assert_close = |counts: [u64; 5]| {
        let (least, most) = (counts.iter().min().unwrap(), counts.iter().max().unwrap());
        // The copies are switched one after the other, so the bracket is longer on one type.
        assert!(*least > 603 && most - least < 150, "{counts:?}");
    };
    assert_close(on_every_route(|route| counter.measure(|| journey(route)).1));
    assert_close(on_every_route(|route| {
        group.measure(|| journey(route)).1[0]
    }));
    assert!(
        group
            .read()
            .unwrap()
            .iter()
            .all(|(_, count)| count.value() > Some(0))
    );
    counter.enable().unwrap();
    assert_close(on_every_route(|route| counter.measure(|| journey(route)).1));
}

fn many_pauses_do_not_hide_a_missed_stretch() {
    let mut counter = Counter::builder("instructions").open().unwrap();
    guest::disturb_now(&[LeaveCoreType]);
    (0..20).for_each(|_| assert!(counter.measure(|| ()).1.value().is_some()));
    counter.measure(|| journey([LosePmu, ReturnPmu, ReturnPmu]));
    assert_eq!(
        counter.read().unwrap().missing(),
        Some(Missing::Multiplexed)
    );
}

fn multiplexed_events_are_scaled_once() {
    let mut group = Counter::builder(["branches"; 12])
        .multiplex(true)
        .group()
        .unwrap();
    let (_, counts) = group.measure(|| (0..12).for_each(|_| journey(VISIT)));
    for (_, count) in counts.iter() {
        assert_eq!(count.missing(), Some(Missing::Multiplexed));
        assert!(count.estimate().unwrap().abs_diff(3_800) < 600, "{count}");
    }
}

/// `events` counts on the first type alone.
fn assert_says_so(builder: fn(&str) -> Builder, events: &str) {
    let reader = builder(events).reader().unwrap();
    let mut group = builder(&format!("instructions,{events}")).group().unwrap();
    assert!(reader.measure(|| journey(STAY)).1.value().is_some());
    let (alone, counts) = (
        reader.measure(|| journey(VISIT)).1,
        group.measure(|| journey(VISIT)).1,
    );
    assert_eq!(
        [alone, counts[1]].map(|count| (count.estimate(), count.missing())),
        [(None, Some(Missing::OtherCoreType)); 2]
    );
    assert!(counts[0].value() > Some(603));
}

fn subtraction_follows_the_thread() {
    let reader = Counter::builder(SUBTRACTING)
        .irq_event(0x01cb)
        .reader()
        .unwrap();
    let measure = |route| reader.measure(|| journey(route)).1;
    let quiet = measure(STAY).value().unwrap();
    guest::disturb_randomly(60, &[Interrupt]);
    assert_eq!(on_every_route(measure), [quiet; 5]);
}

fn a_pinned_reader_uses_rdpmc() {
    let affinity = || nix::sched::sched_getaffinity(nix::unistd::Pid::from_raw(0)).unwrap();
    let before = affinity();
    let pinned = || Counter::builder("instructions").pin_to_core_type(true);
    let (first, second) = (pinned().reader().unwrap(), pinned().group_reader().unwrap());
    assert_eq!([first.path(), second.path()], [ReadPath::Rdpmc; 2]);
    drop(first);
    assert!(affinity().is_set(allowed_cpus()[0]).unwrap());
    assert_eq!(second.measure(spin::<50>).1[0].value(), Some(101));
    drop(second);
    assert_eq!(affinity(), before);
    assert_refused(pinned().group(), ErrorKind::Conflict, &["pin_to_core_type"]);
}

fn one_live_pmu_is_read_with_rdpmc() {
    let reader = Counter::builder("instructions").reader().unwrap();
    assert_eq!(reader.path(), ReadPath::Rdpmc);
    assert!(reader.measure(spin::<50>).1.value() >= Some(100));
}

fn unknown_pmus_are_read_through_the_kernel() {
    let reader = Counter::builder("instructions").reader().unwrap();
    assert_eq!(reader.path(), ReadPath::Syscall(Fallback::HybridCpu));
}

/// With the watchdog's register taken, the second type is one short.
fn a_group_must_fit_each_type() {
    let builder = || Counter::builder("cycles,branches,branches");
    let kind = ErrorKind::TooManyEvents;
    assert_refused(builder().group(), kind, &["3 registers"]);
    assert_refused(builder().group_reader(), kind, &["3 registers"]);

    let mut on_first_type = Counter::builder("r00c4").open().unwrap();
    let mut group = builder().multiplex(true).group().unwrap();
    let count = on_first_type.measure(spin::<50>).1;
    assert!(
        count.value().is_some(),
        "the trial did not come back: {count}"
    );
    guest::disturb_now(&[LeaveCoreType]);
    let counts = group.measure(spin::<2000>).1;
    assert!(counts.iter().all(|(_, count)| count.estimate() > Some(0)));
}

fn trials_of_sysfs() -> [Test; 4] {
    let with = |files: &[(&str, &str)]| {
        let add = |machine: Machine, (path, text): &(&str, &str)| {
            machine.file(&format!("/sys/bus/event_source/devices/{path}"), text)
        };
        files.iter().fold(Machine::intel_alder_lake(), add)
    };
    let (no_core, no_atom) = (("cpu_core/cpus", ""), ("cpu_atom/cpus", ""));
    let uneven = with(&[])
        .roams(true)
        .atom_general_registers(2)
        .watchdog(true);
    [
        trial(
            "one_pmu::e_cores_off",
            with(&[no_atom]),
            one_live_pmu_is_read_with_rdpmc,
        ),
        trial(
            "one_pmu::guest",
            with(&[no_core, no_atom, ("cpu/type", "4")]),
            one_live_pmu_is_read_with_rdpmc,
        ),
        trial(
            "one_pmu::unknown",
            with(&[no_core, no_atom]),
            unknown_pmus_are_read_through_the_kernel,
        ),
        trial(
            "a_group_must_fit_each_type",
            uneven,
            a_group_must_fit_each_type,
        ),
    ]
}

pub fn tests() -> Vec<Test> {
    let hybrid = Machine::intel_alder_lake;
    let plain = |events: &str| Counter::builder(events);
    let trials = [
        trial(
            "readers_are_exact_on_every_route",
            hybrid(),
            readers_are_exact_on_every_route,
        ),
        trial(
            "a_migration_at_any_boundary",
            hybrid(),
            a_migration_at_any_boundary_gives_n_or_no_value,
        ),
        trial(
            "groups_add_the_types_unscaled",
            hybrid(),
            groups_add_the_types_unscaled,
        ),
        trial(
            "many_pauses_do_not_hide_a_missed_stretch",
            hybrid(),
            many_pauses_do_not_hide_a_missed_stretch,
        ),
        trial(
            "multiplexed_events_are_scaled_once",
            hybrid().rotation_period(130),
            multiplexed_events_are_scaled_once,
        ),
        trial("says_so::raw_code", hybrid(), move || {
            assert_says_so(plain, "r00c4")
        }),
        trial(
            "says_so::event_of_one_type",
            hybrid().without_atom_event(0, 4),
            move || assert_says_so(plain, "branches"),
        ),
        trial(
            "says_so::irq_event_of_one_type",
            hybrid().randomly(300, Interrupt),
            move || assert_says_so(plain, SUBTRACTING),
        ),
        trial(
            "subtraction_follows_the_thread",
            hybrid().atom_raw_event(0x01cb, Quantity::Interrupts),
            subtraction_follows_the_thread,
        ),
        trial(
            "a_pinned_reader_uses_rdpmc",
            hybrid(),
            a_pinned_reader_uses_rdpmc,
        ),
    ];
    let exact = trials.map(Test::release_only);
    exact.into_iter().chain(trials_of_sysfs()).collect()
}
