//! Readers use `read(2)` where they must, and say so.

use pmcount::{Counter, Fallback, Path};

use super::refusals::assert_refused;
use super::workload::spin;
use crate::sim::Disturbance::{Interrupt, MoveRegisters};
use crate::sim::{Machine, Trial, guest, trial};

fn denied_user_reads_stay_exact() {
    let reader = Counter::builder("instructions-minus-irqs:u")
        .reader()
        .unwrap();
    let readers = Counter::builder("branches,instructions-minus-irqs:u")
        .group_reader()
        .unwrap();
    assert_eq!(
        [reader.path(), readers.path()],
        [Path::Syscall(Fallback::UserReadsOff); 2]
    );
    guest::disturb_randomly(50, &[Interrupt, MoveRegisters]);
    for _ in 0..5 {
        assert_eq!(reader.measure(spin::<50>).1.value(), Some(101));
        let counts = readers.measure(spin::<50>).1;
        assert_eq!(
            [counts[0].value(), counts[1].value()],
            [Some(50), Some(101)]
        );
    }
    assert_eq!(guest::tally().rdpmc, 0);
}

fn two_subtractions_stay_exact() {
    let readers = Counter::builder("instructions-minus-irqs:u,instructions-minus-r0420:u")
        .group_reader()
        .unwrap();
    assert_eq!(readers.path(), Path::Syscall(Fallback::SeveralSubtractions));
    guest::disturb_every(20, &[Interrupt]);
    let counts = readers.measure(spin::<50>).1;
    assert_eq!([counts[0].value(), counts[1].value()], [Some(101); 2]);
}

fn each_event_has_its_own_path() {
    let readers = Counter::builder("page-faults,instructions,wall-time")
        .group_reader()
        .unwrap();
    let expected = [
        Path::Syscall(Fallback::SoftwareEvent),
        Path::Rdpmc,
        Path::Clock,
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

pub fn trials() -> Vec<Trial> {
    let (intel, amd) = (Machine::intel_skylake, Machine::amd_zen2);
    vec![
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
            assert_eq!(reader.path(), Path::Rdpmc);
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
