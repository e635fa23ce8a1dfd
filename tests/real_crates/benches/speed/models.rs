//! What the events other than instructions and branches cost, beside cachegrind with its models on.

use pmcount::Counter;
use pmcount_real_crates::workloads::{Size, WORKLOADS};

use crate::child::{Task, Valgrind};
use crate::clock::{least, seconds};
use crate::throughput::geometric_mean;
use crate::{INSTRUCTIONS, cell, verdict};

const ROUNDS: usize = 3;
const TRIES: usize = 4;
const BESIDE_INSTRUCTIONS: [&str; 4] = [
    "",
    ",loads-translated,stores-translated,syscalls-translated",
    ",allocations-translated,allocated-bytes-translated",
    ",cycles-modelled,l1-misses-modelled,llc-misses-modelled,branch-misses-modelled",
];

pub fn report(valgrind: Option<&Valgrind>) {
    println!("\nOther events, warm; each column is a ratio of times");
    println!(
        "workload     +loads etc./instructions  +allocations/instructions  models/native  cachegrind/models"
    );
    let readers = BESIDE_INSTRUCTIONS.map(|more| {
        Counter::builder(format!("{INSTRUCTIONS}{more}"))
            .group_reader()
            .unwrap()
    });
    let (mut accesses, mut leads) = (Vec::new(), Vec::new());
    for workload in &WORKLOADS {
        let mut work = workload.prepare(Size::Large);
        let (mut native, mut best) = (f64::INFINITY, [f64::INFINITY; 4]);
        for _ in 0..ROUNDS {
            native = native.min(least(TRIES, || seconds(&mut work)));
            for (readers, best) in readers.iter().zip(&mut best) {
                let mut count = || assert!(readers.measure(&mut work).1[0].value().is_some());
                *best = best.min(least(TRIES, || seconds(&mut count)));
            }
        }
        let [alone, with_accesses, with_allocations, with_models] = best;
        let lead =
            valgrind.map(|it| it.simulating_seconds(Task::Warm, workload.name) / with_models);
        println!(
            "{:<12} {:>24.2} {:>26.2} {:>14.2} {:>18}",
            workload.name,
            with_accesses / alone,
            with_allocations / alone,
            with_models / native,
            cell(lead),
        );
        accesses.push(with_accesses / alone);
        leads.extend(lead);
    }
    let mean = geometric_mean(&accesses);
    println!(
        "loads, stores and system calls: geometric mean {mean:.2} (at most 1.1: {})",
        verdict(mean <= 1.1)
    );
    if !leads.is_empty() {
        let mean = geometric_mean(&leads);
        println!(
            "lead over cachegrind: geometric mean {mean:.1} (at least 5: {}; goal of 10: {})",
            verdict(mean >= 5.0),
            verdict(mean >= 10.0),
        );
    }
}
