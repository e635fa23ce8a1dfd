//! Readers use `read(2)` where they must, and say so.

use pmcount::{Counter, Fallback, Missing, ReadPath};
use simulator::Disturbance::{Interrupt, MoveRegisters};
use simulator::{Machine, guest};
use support::at_each_stack_alignment;
use support::{Test, trial};

use super::refusals::assert_refused;
use super::workload::spin;

fn denied_user_reads_stay_exact() {
    let reader = Counter::builder("instructions-minus-irqs:u")
        .reader()
        .unwrap();
    let readers = Counter::builder("branches,instructions-minus-irqs:u")
        .group_reader()
        .unwrap();
    assert_eq!(
        [reader.path(), readers.path()],
        [ReadPath::Syscall(Fallback::UserReadsOff); 2]
    );
    guest::disturb_randomly(50, &[Interrupt, MoveRegisters]);
    at_each_stack_alignment(|| {
        assert_eq!(reader.measure(spin::<50>).1.value(), Some(101));
        let counts = readers.measure(spin::<50>).1;
        assert_eq!(
            [counts[0].value(), counts[1].value()],
            [Some(50), Some(101)]
        );
    });
    assert_eq!(guest::tally().rdpmc, 0);
}

fn two_subtractions_stay_exact() {
    let readers = Counter::builder("instructions-minus-irqs:u,instructions-minus-r0420:u")
        .group_reader()
        .unwrap();
    assert_eq!(
        readers.path(),
        ReadPath::Syscall(Fallback::SeveralSubtractions)
    );
    guest::disturb_every(20, &[Interrupt]);
    let counts = readers.measure(spin::<50>).1;
    assert_eq!([counts[0].value(), counts[1].value()], [Some(101); 2]);
}

fn each_event_has_its_own_path() {
    let readers = Counter::builder("page-faults,instructions,wall-time")
        .group_reader()
        .unwrap();
    let expected = [
        ReadPath::Syscall(Fallback::SoftwareEvent),
        ReadPath::Rdpmc,
        ReadPath::Clock,
    ];
    assert_eq!(readers.paths().collect::<Vec<_>>(), expected);
}

fn assert_rdpmc_cannot_be_required(events: &str, reason: &str) {
    let opened = Counter::builder(events).require_rdpmc(true).group_reader();
    assert_refused(
        opened,
        pmcount::ErrorKind::Unsupported,
        &["require_rdpmc", reason],
    );
}

fn a_second_thread_does_not_lengthen_the_read() {
    let reader = Counter::builder("instructions").reader().unwrap();
    guest::unobserved(|| std::thread::spawn(|| ()).join().unwrap());
    assert_eq!(
        reader.measure(super::workload::nops::<7>).1.value(),
        Some(7)
    );
}

fn a_dropped_reader_frees_registers_that_a_child_holds() {
    let fill_the_pmu = || Counter::builder(["branches"; 6]).group_reader();
    let readers = fill_the_pmu().unwrap();
    let (mut waiting, gate) = std::io::pipe().unwrap();
    // SAFETY: the trial has one thread, and the child only waits and exits.
    if unsafe { libc::fork() } == 0 {
        drop(gate);
        let _ = std::io::Read::read(&mut waiting, &mut [0]);
        // SAFETY: takes no pointer.
        unsafe { libc::_exit(0) };
    }
    drop(readers);
    fill_the_pmu().unwrap();
}

fn events_switched_off_have_no_value() {
    let reader = Counter::builder("instructions").reader().unwrap();
    let mut subtracting = Counter::builder("instructions-minus-irqs:u")
        .open()
        .unwrap();
    assert!(subtracting.measure(spin::<50>).1.value() > Some(101));
    // SAFETY: takes no pointer.
    unsafe { libc::prctl(libc::PR_TASK_PERF_EVENTS_DISABLE) };
    let counts = [
        reader.measure(spin::<50>).1,
        subtracting.measure(spin::<50>).1,
    ];
    assert_eq!(
        counts.map(|count| count.missing()),
        [Some(Missing::SwitchedOff); 2]
    );
}

pub fn tests() -> Vec<Test> {
    let (intel, amd) = (Machine::intel_skylake, Machine::amd_zen2);
    vec![
        trial(
            "events_switched_off_have_no_value",
            intel().user_reads(false),
            events_switched_off_have_no_value,
        ),
        trial(
            "a_second_thread_does_not_lengthen_the_read",
            intel().user_reads(false),
            a_second_thread_does_not_lengthen_the_read,
        )
        .release_only(),
        trial(
            "a_dropped_reader_frees_registers_that_a_child_holds",
            amd(),
            a_dropped_reader_frees_registers_that_a_child_holds,
        ),
        trial(
            "denied_user_reads_stay_exact",
            intel().user_reads(false),
            denied_user_reads_stay_exact,
        )
        .release_only(),
        trial(
            "two_subtractions_stay_exact",
            amd(),
            two_subtractions_stay_exact,
        )
        .release_only(),
        trial(
            "each_event_has_its_own_path",
            amd(),
            each_event_has_its_own_path,
        )
        .release_only(),
        trial("required_rdpmc::offered", intel(), || {
            let reader = Counter::builder("instructions")
                .require_rdpmc(true)
                .reader()
                .unwrap();
            assert_eq!(reader.path(), ReadPath::Rdpmc);
            assert_rdpmc_cannot_be_required("instructions,page-faults", "software events");
        }),
        trial("required_rdpmc::denied", intel().user_reads(false), || {
            assert_rdpmc_cannot_be_required("instructions", "user-space reads are off");
        }),
        trial(
            "required_rdpmc::hybrid",
            Machine::intel_alder_lake(),
            || {
                assert_rdpmc_cannot_be_required("instructions", "types of core");
            },
        ),
    ]
}
