//! Each CPU gets the right interrupt event, a refusal or a caveat.

use pmcount::{Builder, Caveat, Counter, ErrorKind};
use simulator::Disturbance::Interrupt;
use simulator::{AMD, HYGON, INTEL, Machine, Quantity, guest};
use support::{Test, trial};

use super::refusals::assert_refused;
use super::workload::spin;

const IRQS: &str = "instructions-minus-irqs:u";
const R0420: &str = "instructions-minus-r0420:u";

fn assert_subtracts(builder: Builder, caveats: &[Caveat]) {
    let reader = builder.reader().unwrap();
    assert_eq!(reader.caveats(), caveats);
    guest::disturb_every(150, &[Interrupt]);
    assert_eq!(reader.measure(spin::<300>).1.value(), Some(601));
}

/// The refusal names the CPU and both ways forward, and plain counting still works.
fn assert_subtraction_refused(event: &str, words: &[&str]) {
    let words = [words, &[event, "`instructions:u`", "irq_event"]].concat();
    assert_refused(
        Counter::builder(event).reader(),
        ErrorKind::NoIrqEvent,
        &words,
    );
    guest::calm();
    let reader = Counter::builder("instructions:u").reader().unwrap();
    assert_eq!(reader.measure(spin::<10>).1.value(), Some(21));
}

fn assert_caveats(expected: &[Caveat]) {
    assert_eq!(
        Counter::builder("instructions").reader().unwrap().caveats(),
        expected
    );
    assert_eq!(
        Counter::builder("branches,cycles")
            .group()
            .unwrap()
            .caveats(),
        expected
    );
    assert_eq!(
        Counter::builder("page-faults").reader().unwrap().caveats(),
        []
    );
}

/// A machine on which only `config` counts interrupts, and whose timer ticks.
fn with_irq_event(machine: Machine, config: u64) -> Machine {
    let wrong = |machine: Machine, code| machine.raw_event(code, Quantity::Loads);
    let machine = [0x01cb, 0x002c, 0x00cf].into_iter().fold(machine, wrong);
    machine
        .raw_event(config, Quantity::Interrupts)
        .randomly(700, Interrupt)
}

fn subtraction_trials() -> Vec<Test> {
    let (listed, unlisted): (&[_], &[_]) = (&[], &[Caveat::UnlistedIrqEvent]);
    let models = [
        ("core2", INTEL, 6, 0x17, 0x00c8, listed),
        ("haswell", INTEL, 6, 0x3c, 0x01cb, unlisted),
        ("granite_rapids", INTEL, 6, 0xad, 0x01cb, listed),
        ("bulldozer", AMD, 0x15, 0x01, 0x00cf, listed),
        ("zen5", AMD, 0x1a, 0x44, 0x002c, listed),
        ("checked::nehalem", INTEL, 6, 0x1a, 0x011d, unlisted),
        ("checked::tiger_lake", INTEL, 6, 0x8c, 0x01cb, unlisted),
        ("checked::diamond_rapids", INTEL, 19, 0x01, 0x01cb, unlisted),
        ("checked::dhyana", HYGON, 0x18, 0x00, 0x002c, unlisted),
    ];
    let subtracts = |(name, vendor, family, model, config, caveats)| {
        let machine = with_irq_event(Machine::model(vendor, family, model), config);
        trial(format!("subtracts::{name}"), machine, move || {
            assert_subtracts(Counter::builder(IRQS), caveats)
        })
    };
    models.map(subtracts).into()
}

pub fn tests() -> Vec<Test> {
    let (intel, amd) = (Machine::intel_skylake, Machine::amd_zen2);
    let candidate = |quantity| {
        Machine::intel_tiger_lake()
            .raw_event(0x01cb, quantity)
            .randomly(700, Interrupt)
    };
    let silvermont = || Machine::model(INTEL, 6, 0x37).raw_event(0x01cb, Quantity::OneIn(9));
    let stranger = || Machine::model("CentaurHauls", 7, 0x3b);
    let mut trials = subtraction_trials();
    for (name, quantity) in [
        ("nothing", Quantity::Nothing),
        ("loads", Quantity::Loads),
        ("stalls", Quantity::OneIn(500)),
    ] {
        trials.push(trial(
            format!("refused::candidate_counts_{name}"),
            candidate(quantity),
            || {
                assert_subtraction_refused(IRQS, &["Tiger Lake", "r01cb", "did not steady"]);
            },
        ));
    }
    trials.extend([
        trial(
            "refused::no_interrupts_to_check_with",
            Machine::intel_tiger_lake(),
            || {
                assert_subtraction_refused(IRQS, &["Tiger Lake", "inconclusive"]);
            },
        ),
        trial(
            "refused::known_to_count_something_else",
            silvermont(),
            || {
                assert_subtraction_refused(IRQS, &["Silvermont", "stalls"]);
            },
        ),
        trial("refused::unknown_vendor", stranger(), || {
            assert_subtraction_refused(IRQS, &["CentaurHauls"])
        }),
        trial("refused::r0420_on_intel", intel(), || {
            assert_subtraction_refused(R0420, &["Skylake"])
        }),
        trial(
            "the_override_is_used",
            with_irq_event(stranger(), 0x0777),
            || {
                assert_subtracts(
                    Counter::builder(IRQS).irq_event(0x0777),
                    &[Caveat::UnlistedIrqEvent],
                );
            },
        ),
        trial("r0420::zen2", with_irq_event(amd(), 0x0420), || {
            assert_subtracts(Counter::builder(R0420), &[Caveat::UnlistedIrqEvent]);
        }),
        trial(
            "r0420::checked_on_zen3",
            with_irq_event(Machine::model(AMD, 0x19, 0x21), 0x0420),
            || {
                assert_subtracts(Counter::builder(R0420), &[Caveat::UnlistedIrqEvent]);
            },
        ),
        trial("caveats::none_on_bare_zen", amd(), || assert_caveats(&[])),
        trial(
            "caveats::none_in_an_intel_guest",
            intel().guest(true),
            || assert_caveats(&[]),
        ),
        trial("caveats::spec_lock_map", amd().spec_lock_map(true), || {
            assert_caveats(&[Caveat::SpecLockMap])
        }),
        trial("caveats::amd_guest", amd().guest(true), || {
            assert_caveats(&[Caveat::AmdGuest])
        }),
        trial(
            "caveats::atom_erratum",
            Machine::model(INTEL, 6, 0x86),
            || {
                assert_caveats(&[Caveat::InterruptReturnErratum]);
            },
        ),
    ]);
    trials.into_iter().map(Test::release_only).collect()
}
