//! Each kind of handle against work whose count is known.

use std::thread;
use std::time::{Duration, Instant};

use pmcount::{Counter, Event, Fallback, GroupReader, Missing, ReadPath};
use support::handle::{Kind, each};
use support::pages::FreshPages;
use support::{Test, tests};
use support::{assert_within, process, value};

pub fn tests() -> Vec<Test> {
    tests![
        each_fresh_page_is_one_fault,
        counts_come_in_the_order_asked_for,
        the_largest_lists_count_in_every_member,
        members_of_different_software_pmus_always_count,
        measure_hands_back_the_result,
        only_wall_time_runs_during_sleep,
        task_clock_includes_system_time,
        each_sleep_is_a_context_switch: KernelMode,
        each_move_is_a_migration: KernelMode + TwoCpus,
        modifiers_split_user_from_kernel_faults: KernelMode,
        readings_nest,
        readings_out_of_order_or_of_another_reader_give_no_value,
        readers_say_which_path_they_take,
        software_events_stay_exact_when_multiplexing_is_allowed,
    ]
}

const MILLISECOND: u64 = 1_000_000;

fn each_fresh_page_is_one_fault() {
    for kind in Kind::ALL {
        let mut handle = kind.open("page-faults");
        for faults in [100, 0, 1, 1000] {
            let mut pages = FreshPages::new(1000);
            assert_eq!(
                handle.values(|| pages.touch(faults)),
                [Some(faults)],
                "{kind:?}"
            );
        }
    }
}

fn counts_come_in_the_order_asked_for() {
    for kind in Kind::OF_SEVERAL {
        let mut handle = kind.open("major-faults, Faults ,dummy,minor-faults:u,page-faults");
        let mut pages = FreshPages::new(100);
        assert_eq!(
            handle.values(|| pages.touch(100)),
            [0, 100, 0, 100, 100].map(Some),
            "{kind:?}"
        );
    }
    let events = [Event::WALL_TIME, Event::MAJOR_FAULTS, Event::PAGE_FAULTS];
    let mut pages = FreshPages::new(7);
    let (_, counts) = Counter::builder(events)
        .group()
        .unwrap()
        .measure(|| pages.touch(7));
    assert!(counts.iter().map(|(event, _)| event).eq(events));
    assert_eq!(counts.get(Event::PAGE_FAULTS).map(value), Some(7));
    assert_eq!(counts.get("major-faults").map(value), Some(0));
    assert_eq!(counts.get(Event::TASK_CLOCK), None);
}

fn the_largest_lists_count_in_every_member() {
    process::limit_descriptors(4096);
    for (kind, events) in [
        (Kind::Group, 1024),
        (Kind::GroupReader, GroupReader::MAX_EVENTS),
    ] {
        let mut handle = kind.open(&vec!["page-faults"; events].join(","));
        let mut pages = FreshPages::new(10);
        assert_eq!(
            handle.values(|| pages.touch(10)),
            vec![Some(10); events],
            "{kind:?}"
        );
    }
}

/// Such members read 0 in a short region if they are enabled one by one after their leader.
fn members_of_different_software_pmus_always_count() {
    for kind in Kind::OF_SEVERAL {
        for (events, faults, clock) in [
            ("faults,task-clock", 0, 1),
            ("task-clock,faults", 1, 0),
            ("cpu-clock,faults", 1, 0),
        ] {
            let mut handle = kind.open(events);
            let mut pages = FreshPages::new(200);
            for _ in 0..200 {
                let counts = handle.measure(|| pages.touch(1));
                assert_eq!(value(counts[faults]), 1, "{kind:?} of {events}");
                assert!(value(counts[clock]) > 0, "{kind:?} of {events}");
            }
        }
    }
}

fn measure_hands_back_the_result() {
    let builder = || Counter::builder("page-faults");
    let text = String::from("moved in and out");
    let (text, _) = builder().open().unwrap().measure(move || text + " 1");
    let (text, _) = builder().group().unwrap().measure(move || text + " 2");
    let (text, _) = builder().reader().unwrap().measure(move || text + " 3");
    let (text, _) = builder()
        .group_reader()
        .unwrap()
        .measure(move || text + " 4");
    assert_eq!(text, "moved in and out 1 2 3 4");
}

fn only_wall_time_runs_during_sleep() {
    let nap = || thread::sleep(Duration::from_millis(20));
    for kind in Kind::ALL {
        let mut handle = kind.open("wall-time");
        let started = Instant::now();
        let count = handle.measure(nap)[0];
        assert_within(
            count,
            20 * MILLISECOND..=started.elapsed().as_nanos() as u64,
        );
    }
    for kind in Kind::OF_SEVERAL {
        let mut handle = kind.open("task-clock,wall-time");
        // A hypervisor can stall a running thread, so one try may be mostly on the CPU.
        let mostly_asleep = (0..20).any(|_| {
            let counts = handle.measure(nap);
            value(counts[0]) < value(counts[1]) / 2
        });
        assert!(mostly_asleep, "{kind:?}");
    }
}

/// `burn` spends most of its time in system calls. The kernel's two clocks differ a little.
fn task_clock_includes_system_time() {
    for kind in Kind::ALL {
        let mut handle = kind.open("task-clock");
        let started = Instant::now();
        let count = handle.measure(|| process::burn(Duration::from_millis(10)))[0];
        assert_within(
            count,
            8 * MILLISECOND..=started.elapsed().as_nanos() as u64 * 11 / 10,
        );
    }
}

fn each_sleep_is_a_context_switch() {
    for kind in Kind::ALL {
        let mut handle = kind.open("context-switches");
        // Preemption adds switches, and a sleep that is over before it starts makes none.
        let exact = (0..50).any(|_| {
            let naps = || (0..5).for_each(|_| thread::sleep(Duration::from_millis(1)));
            handle.values(naps) == [Some(5)]
        });
        assert!(exact, "{kind:?}");
    }
}

fn each_move_is_a_migration() {
    let cpus = process::allowed_cpus();
    process::pin_to(cpus[0]);
    for kind in Kind::ALL {
        let moves = || {
            [1, 0, 1, 0]
                .into_iter()
                .for_each(|at| process::pin_to(cpus[at]))
        };
        assert_eq!(
            kind.open("cpu-migrations").values(moves),
            [Some(4)],
            "{kind:?}"
        );
    }
}

fn modifiers_split_user_from_kernel_faults() {
    for kind in Kind::OF_SEVERAL {
        let mut handle = kind.open("faults:u,faults:k,faults:uk");
        let mut pages = FreshPages::new(40);
        let work = || {
            pages.touch(30);
            pages.touch_in_kernel(10);
        };
        assert_eq!(handle.values(work), [30, 10, 40].map(Some), "{kind:?}");
    }
}

fn readings_nest() {
    let reader = Counter::builder("page-faults").reader().unwrap();
    let readers = Counter::builder("major-faults,page-faults")
        .group_reader()
        .unwrap();
    let mut pages = FreshPages::new(111);
    let (outer, outers) = (reader.read(), readers.read());
    pages.touch(1);
    let inner = reader.read();
    pages.touch(10);
    let (_, innermost) = reader.measure(|| pages.touch(100));
    let (end, ends) = (reader.read(), readers.read());
    assert_eq!(
        [end.since(outer), end.since(inner), innermost].map(value),
        [111, 110, 100]
    );
    assert_eq!([0, 1].map(|at| value(ends.since(outers)[at])), [0, 111]);
}

fn readings_out_of_order_or_of_another_reader_give_no_value() {
    let builder = || Counter::builder("page-faults");
    let [reader, other] = [(); 2].map(|()| builder().reader().unwrap());
    let [readers, others] = [(); 2].map(|()| builder().group_reader().unwrap());
    let (start, starts) = (reader.read(), readers.read());
    FreshPages::new(5).touch(5);
    assert_eq!(
        start.since(reader.read()).missing(),
        Some(Missing::Reversed)
    );
    assert_eq!(
        starts.since(readers.read())[0].missing(),
        Some(Missing::Reversed)
    );
    assert_eq!(
        other.read().since(start).missing(),
        Some(Missing::OtherReader)
    );
    assert_eq!(
        others.read().since(starts)[0].missing(),
        Some(Missing::OtherReader)
    );

    // The new reader is likely to get the old one's descriptor and memory.
    drop(reader);
    let successor = builder().reader().unwrap();
    FreshPages::new(100).touch(100);
    assert_eq!(
        successor.read().since(start).missing(),
        Some(Missing::OtherReader)
    );
}

fn readers_say_which_path_they_take() {
    let syscall = ReadPath::Syscall(Fallback::SoftwareEvent);
    let reader = Counter::builder("page-faults").reader().unwrap();
    assert_eq!(
        (reader.path(), reader.fence(), reader.caveats()),
        (syscall, None, &[][..])
    );
    assert_eq!(reader.overhead().value(), Some(0));

    let readers = Counter::builder("wall-time,task-clock")
        .group_reader()
        .unwrap();
    assert!(readers.paths().eq([ReadPath::Clock, syscall]));
    // A clock's overhead varies, so it is reported and left in.
    assert!(value(readers.overhead()[1]) > 0);
    for count in each(&readers.measure(|| ()).1) {
        assert_eq!(count.value(), count.raw());
    }
}

fn software_events_stay_exact_when_multiplexing_is_allowed() {
    let builder = Counter::builder(["page-faults"; 40]).multiplex(true);
    let mut pages = FreshPages::new(10);
    assert_eq!(
        Kind::Group
            .build(builder)
            .unwrap()
            .values(|| pages.touch(10)),
        [Some(10); 40]
    );
}
