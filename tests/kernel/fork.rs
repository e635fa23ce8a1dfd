//! A forked child shares the parent's descriptors, and must neither use nor disturb them.

use pmcount::{Counter, ErrorKind};
use support::handle::Kind;
use support::pages::{FreshPages, fault_in_code_and_stack, take_faults};
use support::process::{self, Child};
use support::{Test, tests};
use support::{assert_refused, assert_within};

pub fn tests() -> Vec<Test> {
    tests![
        inherited_handles_run_the_work_and_give_no_value,
        a_child_cannot_stop_or_reset_the_parents_counters,
        a_reading_from_before_the_fork_gives_no_value,
        a_child_opens_handles_of_its_own,
        the_parent_counts_on_after_a_child_drops_its_handle,
    ]
}

/// A fork makes the parent fault again on the pages that it writes to.
const COPY_ON_WRITE: u64 = 100;

fn inherited_handles_run_the_work_and_give_no_value() {
    for kind in Kind::ALL {
        for event in ["page-faults", "task-clock"] {
            let mut handle = kind.open(event);
            let child = Child::fork(|| {
                let mut runs = 0;
                let count = handle.measure(|| runs += 1)[0];
                assert_eq!(
                    (runs, count.value(), count.estimate()),
                    (1, None, None),
                    "{kind:?}"
                );
                assert_eq!(count.missing(), Some(pmcount::Missing::Forked), "{kind:?}");
            });
            child.run();
        }
    }
}

fn a_child_cannot_stop_or_reset_the_parents_counters() {
    let mut counter = Counter::builder("page-faults").open().unwrap();
    let mut group = Counter::builder("page-faults,minor-faults")
        .group()
        .unwrap();
    counter.enable().unwrap();
    group.enable().unwrap();
    take_faults(1000);
    let child = Child::fork(|| {
        for result in [
            counter.enable(),
            counter.reset(),
            counter.read().map(drop),
            counter.disable(),
            group.enable(),
            group.reset(),
            group.read().map(drop),
            group.disable(),
        ] {
            assert_refused(result, ErrorKind::Forked, &["fork"]);
        }
    });
    child.run();
    take_faults(1000);
    assert_within(counter.read().unwrap(), 2000..=2000 + COPY_ON_WRITE);
    assert_within(group.read().unwrap()[1], 2000..=2000 + COPY_ON_WRITE);
}

fn a_reading_from_before_the_fork_gives_no_value() {
    let reader = Counter::builder("page-faults").reader().unwrap();
    let readers = Counter::builder("page-faults,task-clock")
        .group_reader()
        .unwrap();
    let (start, starts) = (reader.read(), readers.read());
    let child = Child::fork(|| {
        assert_eq!(reader.read().since(start).value(), None);
        assert_eq!(readers.read().since(starts)[1].value(), None);
        let own = Counter::builder("page-faults").reader().unwrap();
        take_faults(100);
        assert_eq!(own.read().since(start).value(), None);
    });
    child.run();
    assert_within(reader.read().since(start), 0..=COPY_ON_WRITE);
}

fn a_child_opens_handles_of_its_own() {
    for kind in Kind::ALL {
        let mut inherited = kind.open("page-faults");
        let child = Child::fork(|| {
            fault_in_code_and_stack();
            let mut own = kind.open("page-faults");
            let mut pages = FreshPages::new(100);
            own.measure(|| ());
            assert_eq!(own.values(|| pages.touch(100)), [Some(100)], "{kind:?}");
            // A handle of the child's own does not bring the parent's back to life.
            assert_eq!(inherited.values(|| ()), [None], "{kind:?}");
        });
        child.run();
    }
}

fn the_parent_counts_on_after_a_child_drops_its_handle() {
    for kind in Kind::ALL {
        let mut handle = Some(kind.open("page-faults"));
        let child = Child::fork(|| {
            take_faults(5000);
            handle = None;
            assert_eq!(process::open_events(std::process::id()), 0, "{kind:?}");
        });
        let counts = handle.unwrap().measure(|| {
            child.run();
            take_faults(1000);
        });
        assert_within(counts[0], 1000..=1000 + COPY_ON_WRITE);
    }
}
