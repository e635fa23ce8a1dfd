//! What it costs to keep functions and to trace calls, beside the total alone and callgrind.

use pmcount::Counter;
use pmcount::bench::Repeat;
use pmcount_real_crates::workloads::{Size, Workload};

use crate::child::{Task, Valgrind};
use crate::clock::seconds;
use crate::throughput::geometric_mean;
use crate::{INSTRUCTIONS, cell, verdict};

const TRIES: usize = 5;
/// As many as a criterion benchmark takes. Symbols are resolved once for them all.
const RUNS: usize = 10;

/// Each time is that of one run, in seconds.
struct Row {
    total: f64,
    functions: f64,
    calls: f64,
    callgrind: Option<f64>,
}

impl Row {
    fn measure(workload: &Workload, valgrind: Option<&Valgrind>) -> Self {
        let builder = Counter::builder(INSTRUCTIONS);
        let reader = builder.clone().reader().unwrap();
        let mut work = workload.prepare(Size::Large);
        let mut best = [f64::INFINITY; 3];
        for _ in 0..TRIES {
            // Each way of counting needs copies of its own, so each of the three begins with none.
            let total = seconds(|| (0..RUNS).for_each(|_| drop(reader.measure(&mut work))));
            let [functions, calls] = [false, true].map(|calls| {
                let repeat = Repeat::with_builder(builder.clone().trace_calls(calls));
                let repeat = repeat.warm_up(0).runs(RUNS);
                seconds(|| {
                    let summary = repeat.run(&mut work).unwrap();
                    let functions = summary.events()[0].functions().unwrap();
                    assert_eq!(functions.call_paths().is_some(), calls);
                })
            });
            best = std::array::from_fn(|way| best[way].min([total, functions, calls][way]));
        }
        let [total, functions, calls] = best.map(|time| time / RUNS as f64);
        Self {
            total,
            functions,
            calls,
            callgrind: valgrind.map(|it| it.callgrind_seconds(Task::Warm, workload.name)),
        }
    }
}

pub fn report(workloads: &[&Workload], valgrind: Option<&Valgrind>) {
    println!(
        "\nBy function, over {RUNS} runs, with the translating and the naming; ratios of times"
    );
    println!("workload     functions/total  calls/total  callgrind/calls");
    let (mut costs, mut leads) = (Vec::new(), Vec::new());
    for workload in workloads {
        let row = Row::measure(workload, valgrind);
        let cost = row.functions / row.total;
        let lead = row.callgrind.map(|time| time / row.calls);
        let (name, calls) = (workload.name, row.calls / row.total);
        println!("{name:<12} {cost:>15.2} {calls:>12.2} {:>16}", cell(lead));
        costs.push(cost);
        leads.extend(lead);
    }
    let (mean, worst) = (
        geometric_mean(&costs),
        costs.into_iter().fold(0.0, f64::max),
    );
    println!(
        "functions: geometric mean {mean:.2} (at most 1.2: {}), worst {worst:.2} ({})",
        verdict(mean <= 1.2),
        verdict(worst <= 1.2),
    );
    if let Some(worst) = leads.iter().copied().reduce(f64::min) {
        let mean = geometric_mean(&leads);
        println!(
            "lead of calls over callgrind: geometric mean {mean:.1} (at least 10: {}), worst {worst:.1} ({})",
            verdict(mean >= 10.0),
            verdict(worst >= 10.0),
        );
    }
}
