//! The simulated PMU and the translator decode instructions apart, and must agree.

use std::collections::BTreeMap;
use std::hint::black_box;

use pmcount::Counter;
use simulator::Machine;
use support::{Test, trial, value};

pub fn tests() -> Vec<Test> {
    vec![trial(
        "loads_and_stores_agree",
        Machine::intel_skylake(),
        || {
            let map = BTreeMap::from_iter((0..100).map(|it| (it, it as f64)));
            let work = |turns| {
                (0..turns)
                    .map(|it| black_box(&map)[&it].sqrt())
                    .sum::<f64>()
            };
            let counts = |events| {
                let readers = Counter::builder(events).group_reader().unwrap();
                let [few, many] = [10, 100].map(|it| readers.measure(|| work(black_box(it))).1);
                [0, 1].map(|at| value(many[at]) - value(few[at]))
            };
            let translated = counts("loads-translated,stores-translated");
            assert_eq!(translated, counts("L1-dcache-loads,L1-dcache-stores"));
            assert!(translated.iter().all(|it| *it >= 90), "{translated:?}");
        },
    )]
}
