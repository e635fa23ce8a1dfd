//! What Linux was seen to do on arm64, played to the x86 read.

use pmcount::{Counter, ErrorKind, Fallback, Missing, ReadPath};
use simulator::Disturbance::Overflow;
use simulator::{Machine, guest};
use support::process::disable_own_events;
use support::{Test, trial};

use super::refusals::assert_refused;
use super::workload::nops;

fn a_page_that_promises_reads_may_name_no_register() {
    let reader = Counter::builder("instructions").reader().unwrap();
    assert_eq!(reader.path(), ReadPath::Syscall(Fallback::UserReadsOff));
    assert_eq!(reader.measure(nops::<9>).1.value(), Some(9));
}

fn the_bits_above_the_width_may_be_anything() {
    let readers = Counter::builder("instructions-minus-irqs:u,instructions")
        .group_reader()
        .unwrap();
    guest::disturb_every(331, &[Overflow]);
    for _ in 0..10 {
        assert!(
            readers
                .measure(nops::<9>)
                .1
                .iter()
                .all(|(_, count)| count.value() == Some(9))
        );
    }
}

fn a_group_may_open_and_be_one_too_large() {
    Counter::builder(["branches"; 6]).group().unwrap();
    let error = assert_refused(
        Counter::builder(["branches"; 7]).group(),
        ErrorKind::TooManyEvents,
        &["7 registers"],
    );
    assert_eq!(error.errno(), None, "the kernel itself refused it");
}

fn prctl_switches_a_reader_off() {
    let reader = Counter::builder("instructions").reader().unwrap();
    disable_own_events();
    assert_eq!(reader.measure(nops::<9>).1.missing(), Some(Missing::Lost));
    assert_eq!(reader.measure(nops::<9>).1.value(), Some(9));
}

pub fn tests() -> Vec<Test> {
    let amd = Machine::amd_zen2;
    let trials = [
        trial(
            "no_register",
            amd().withholds_registers(true),
            a_page_that_promises_reads_may_name_no_register,
        ),
        trial(
            "upper_bits",
            amd().width(32).noisy_upper_bits(true),
            the_bits_above_the_width_may_be_anything,
        ),
        trial(
            "one_too_large",
            amd().overlooks_disabled_leaders(true),
            a_group_may_open_and_be_one_too_large,
        ),
        trial("prctl", amd(), prctl_switches_a_reader_off),
    ];
    trials.map(Test::release_only).into()
}
