//! When counting is broken off, the answer is right or there is none.

use pmcount::{Count, Counter, ErrorKind, Missing};
use simulator::Disturbance::{self, ContextSwitch, Interrupt, LosePmu, MoveRegisters, ReturnPmu};
use simulator::{Machine, guest};
use support::{Test, trial};

use super::disturbed::bracket_length;
use super::workload::{FreshPages, in_forked_child, spin};

const SUBTRACTED: &str = "instructions-minus-irqs:u";
/// The instructions in [`region`].
const LENGTH: u64 = 7;

#[inline(always)]
fn region() {
    spin::<3>();
}

/// Says whether there is a value, after checking that it is the right one.
fn is_right_or_missing(count: Count, reason: Missing) -> bool {
    assert!(
        count.value() == Some(LENGTH) || count.missing() == Some(reason),
        "{count:?}"
    );
    assert_eq!(count.estimate(), count.value());
    count.value().is_some()
}

/// Takes the PMU away at each boundary of `measure`. After one more read it must count again.
fn sweep(boundaries: u64, loss: &[Disturbance], measure: impl Fn() -> Count, read: impl Fn()) {
    let mut outcomes = [0; 2];
    guest::at_first_boundaries(boundaries, loss, &measure, |_, count| {
        outcomes[usize::from(is_right_or_missing(count, Missing::Lost))] += 1;
        guest::disturb_now(&[ReturnPmu]);
        read();
    });
    assert!(
        outcomes[0] > LENGTH && outcomes[1] > 0,
        "missing and right: {outcomes:?}"
    );
    assert_eq!(measure().value(), Some(LENGTH));
}

fn sweep_reader(event: &str, loss: &[Disturbance]) {
    let reader = Counter::builder(event).reader().unwrap();
    sweep(
        u64::MAX,
        loss,
        || reader.measure(region).1,
        || _ = reader.read(),
    );
}

fn sweep_group_reader() {
    let readers = Counter::builder("cycles,instructions-minus-irqs:u")
        .group_reader()
        .unwrap();
    let measure = || readers.measure(region).1[1];
    sweep(
        bracket_length(&readers),
        &[LosePmu, ReturnPmu],
        measure,
        || _ = readers.read(),
    );
}

fn assert_sometimes_missing(reason: Missing, measure: impl Fn() -> Count) {
    let right = (0..40)
        .filter(|_| is_right_or_missing(measure(), reason))
        .count();
    assert!((5..40).contains(&right), "{right} of 40 had a value");
}

fn random_losses(events: &str, mean: u64) {
    let readers = Counter::builder(events).group_reader().unwrap();
    guest::disturb_randomly(mean, &[LosePmu]);
    guest::disturb_randomly(300, &[ReturnPmu, Interrupt, MoveRegisters]);
    assert_sometimes_missing(Missing::Lost, || readers.measure(region).1[0]);
}

fn a_loss_between_two_reads_is_remembered() {
    let reader = Counter::builder("instructions").reader().unwrap();
    let before = reader.read();
    guest::disturb_now(&[LosePmu]);
    assert_eq!(reader.measure(region).1.missing(), Some(Missing::Lost));
    guest::disturb_now(&[ReturnPmu]);
    let recovering = reader.read();
    assert_eq!(reader.measure(region).1.value(), Some(LENGTH));
    for start in [before, recovering] {
        assert_eq!(reader.read().since(start).missing(), Some(Missing::Lost));
    }
}

fn software_events_outlast_a_loss() {
    let readers = Counter::builder("instructions,page-faults,wall-time")
        .group_reader()
        .unwrap();
    let pages = FreshPages::new(100);
    let ((), counts) = readers.measure(|| {
        guest::disturb_now(&[LosePmu]);
        pages.touch();
    });
    assert_eq!(counts[0].missing(), Some(Missing::Lost));
    assert!(
        matches!(counts[1].value(), Some(100..105)) && counts[2].value().is_some(),
        "{counts:?}"
    );
}

fn a_read_gives_up_after_64_attempts() {
    let reader = Counter::builder("instructions").reader().unwrap();
    let readers = Counter::builder("instructions,branches")
        .group_reader()
        .unwrap();
    let (start, starts) = (reader.read(), readers.read());
    guest::disturb_every(1, &[ContextSwitch]);
    let ((end, ends), ran) = guest::tally_of(|| (reader.read(), readers.read()));
    guest::calm();
    assert_eq!(ran.rdpmc, 64 + 2 * 64);
    assert_eq!(end.since(start).missing(), Some(Missing::Unsettled));
    assert_eq!(ends.since(starts)[1].missing(), Some(Missing::Unsettled));
    assert_eq!(reader.measure(region).1.value(), Some(LENGTH));
    assert_eq!(readers.measure(region).1[0].value(), Some(LENGTH));
}

fn a_forked_child_leaves_the_counters_alone() {
    let reader = Counter::builder(SUBTRACTED).reader().unwrap();
    let readers = Counter::builder("instructions,branches")
        .group_reader()
        .unwrap();
    let mixed = Counter::builder("branches,page-faults")
        .group_reader()
        .unwrap();
    let mut counter = Counter::builder("instructions").open().unwrap();
    counter.enable().unwrap();
    let start = reader.read();
    let mut handles = Some((reader, readers, mixed, counter));
    let status = in_forked_child(|| {
        let (reader, readers, mixed, mut counter) = handles.take().unwrap();
        let counts = || {
            [
                reader.measure(region).1,
                readers.measure(region).1[1],
                mixed.measure(region).1[1],
                counter.measure(region).1,
            ]
        };
        let (counts, ran) = guest::stepped(|| guest::tally_of(counts));
        assert_eq!(counts.map(|it| it.missing()), [Some(Missing::Forked); 4]);
        assert_eq!((ran.syscalls, ran.rdpmc), (0, 0));
        assert_eq!(counter.disable().unwrap_err().kind(), ErrorKind::Forked);
        let own = Counter::builder("instructions").reader().unwrap();
        drop((reader, readers, mixed, counter));
        assert_eq!(own.measure(region).1.value(), Some(LENGTH));
    });
    assert!(status.success(), "{status}");
    let (reader, _, _, counter) = handles.unwrap();
    assert!(reader.read().since(start).value().is_some());
    assert_eq!(reader.measure(region).1.value(), Some(LENGTH));
    assert!(counter.read().unwrap().value() < counter.read().unwrap().value());
}

fn a_pinned_counter_remembers_a_loss_across_a_pause() {
    let mut counter = Counter::builder("instructions:uD").open().unwrap();
    counter.enable().unwrap();
    guest::disturb_now(&[LosePmu, ReturnPmu]);
    counter.disable().unwrap();
    counter.enable().unwrap();
    assert_eq!(counter.read().unwrap().missing(), Some(Missing::Lost));
    assert!(counter.measure(spin::<50>).1.value() > Some(101));
}

pub fn tests() -> Vec<Test> {
    let (intel, amd) = (Machine::intel_skylake, Machine::amd_zen2);
    let trials = [
        trial(
            "a_pinned_counter_remembers_a_loss",
            amd(),
            a_pinned_counter_remembers_a_loss_across_a_pause,
        ),
        trial("brief_loss_at_every_boundary", intel(), || {
            sweep_reader("instructions", &[LosePmu, ReturnPmu]);
            sweep_reader(SUBTRACTED, &[LosePmu, ReturnPmu]);
        }),
        trial("lasting_loss_at_every_boundary", amd(), || {
            sweep_reader("instructions", &[LosePmu]);
            sweep_reader(SUBTRACTED, &[LosePmu]);
        }),
        trial("group_loss_at_every_boundary", amd(), sweep_group_reader),
        trial("random_losses::rdpmc", intel().seed(1), || {
            random_losses("instructions-minus-irqs:u,cycles", 1000)
        }),
        trial("random_losses::mixed", amd().seed(2), || {
            random_losses("instructions-minus-irqs:u,page-faults", 2000)
        }),
        trial(
            "random_losses::syscall",
            amd().user_reads(false).seed(3),
            || random_losses(SUBTRACTED, 2000),
        ),
        trial(
            "a_loss_between_two_reads_is_remembered",
            intel(),
            a_loss_between_two_reads_is_remembered,
        ),
        trial(
            "software_events_outlast_a_loss",
            intel(),
            software_events_outlast_a_loss,
        ),
        trial(
            "a_read_gives_up_after_64_attempts",
            amd(),
            a_read_gives_up_after_64_attempts,
        ),
        trial(
            "a_forked_child_leaves_the_counters_alone",
            amd(),
            a_forked_child_leaves_the_counters_alone,
        ),
    ];
    trials.map(Test::release_only).into()
}
