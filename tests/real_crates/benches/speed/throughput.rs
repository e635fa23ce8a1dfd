//! Warm workloads: native, translated and under Valgrind.

use pmcount::Counter;
use pmcount_real_crates::workloads::{Size, Workload};

use crate::child::{Task, Valgrind};
use crate::clock::{least, seconds};
use crate::{INSTRUCTIONS, cell, verdict};

const TRIES: usize = 10;
const VALGRIND_TRIES: usize = 5;

/// Each time is in seconds.
struct Row {
    instructions: u64,
    native: f64,
    translated: f64,
    with_branches: f64,
    valgrind: Option<f64>,
}

impl Row {
    fn measure(workload: &Workload, valgrind: Option<&Valgrind>) -> Self {
        let reader = Counter::builder(INSTRUCTIONS).reader().unwrap();
        let both = format!("{INSTRUCTIONS},branches-translated:u");
        let readers = Counter::builder(both).group_reader().unwrap();
        let mut work = workload.prepare(Size::Large);
        let mut instructions = 0;
        let mut best = [f64::INFINITY; 3];
        // Taking turns spreads the machine's moods over all three, and the first try of each warms it.
        for _ in 0..TRIES {
            let times = [
                least(2, || seconds(&mut work)),
                least(2, || {
                    seconds(|| {
                        let (_, count) = reader.measure(&mut work);
                        instructions = count.value().unwrap_or_else(|| panic!("{count}"));
                    })
                }),
                least(2, || {
                    seconds(|| {
                        let (_, counts) = readers.measure(&mut work);
                        assert!(counts.iter().all(|it| it.1.value().is_some()), "{counts}");
                    })
                }),
            ];
            best = std::array::from_fn(|way| best[way].min(times[way]));
        }
        let [native, translated, with_branches] = best;
        let valgrind = valgrind.map(|valgrind| valgrind.seconds(Task::Warm, workload.name));
        Self {
            instructions,
            native,
            translated,
            with_branches,
            valgrind,
        }
    }

    fn lead_over_valgrind(&self) -> Option<f64> {
        Some(self.valgrind? / self.translated)
    }
}

pub fn warm_seconds(name: &str) -> f64 {
    let mut work = Workload::named(name).unwrap().prepare(Size::Large);
    least(1 + VALGRIND_TRIES, || seconds(&mut work))
}

pub fn report(workloads: &[&Workload], valgrind: Option<&Valgrind>) {
    println!("\nWarm; the last four columns are ratios of times");
    println!(
        "workload     instructions  native ms  translated  +branches  valgrind  valgrind/translated"
    );
    let mut rows = Vec::new();
    for workload in workloads {
        let row = Row::measure(workload, valgrind);
        println!(
            "{:<12} {:>12} {:>10.2} {:>11.2} {:>10.2} {:>9} {:>20}",
            workload.name,
            row.instructions,
            row.native * 1e3,
            row.translated / row.native,
            row.with_branches / row.native,
            cell(row.valgrind.map(|time| time / row.native)),
            cell(row.lead_over_valgrind()),
        );
        rows.push(row);
    }
    report_slowdown(
        "instructions",
        rows.iter().map(|it| it.translated / it.native).collect(),
    );
    report_slowdown(
        "with branches",
        rows.iter().map(|it| it.with_branches / it.native).collect(),
    );
    if let Some(leads) = rows
        .iter()
        .map(Row::lead_over_valgrind)
        .collect::<Option<Vec<_>>>()
    {
        let mean = geometric_mean(&leads);
        let worst = leads.into_iter().fold(f64::INFINITY, f64::min);
        println!(
            "lead over Valgrind: geometric mean {mean:.1} (at least 10: {}), worst {worst:.1} ({})",
            verdict(mean >= 10.0),
            verdict(worst >= 10.0),
        );
    }
}

fn report_slowdown(title: &str, ratios: Vec<f64>) {
    let mean = geometric_mean(&ratios);
    let worst = ratios.into_iter().fold(0.0, f64::max);
    println!(
        "{title}: geometric mean {mean:.2} (at most 1.35: {}; goal of 1.2: {}), worst {worst:.2} (at most 2: {})",
        verdict(mean <= 1.35),
        verdict(mean <= 1.2),
        verdict(worst <= 2.0),
    );
}

pub fn geometric_mean(ratios: &[f64]) -> f64 {
    (ratios.iter().map(|ratio| ratio.ln()).sum::<f64>() / ratios.len() as f64).exp()
}
