//! How well three counts predict the time of published crates.

use std::collections::HashMap;
use std::error::Error;
use std::process::Command;
use std::{env, fs};

use plotters::prelude::*;

use crate::benchmarks::{KEPT_OUT, TUNING};
use crate::measuring::Figures;
use crate::verdict;

pub const CHILD: &str = "--child";
const PREDICTORS: [&str; 3] = ["instructions", "gungraun's formula", "modelled cycles"];
const PLOT: &str = "target/models.svg";

struct Row {
    nanoseconds: f64,
    counts: [f64; PREDICTORS.len()],
}

pub fn serve(name: &str, runs: usize) {
    let (_, prepare) = TUNING
        .iter()
        .chain(&KEPT_OUT)
        .find(|it| it.0 == name)
        .unwrap();
    let mut work = prepare();
    (0..runs).for_each(|_| work());
}

/// The cycles that gungraun estimates from cachegrind's figures, with its sizes of cache.
fn gungrauns_cycles(name: &str, runs: usize) -> f64 {
    let file = tempfile::NamedTempFile::new().unwrap();
    let mut valgrind = Command::new(env::var_os("VALGRIND").unwrap_or("valgrind".into()));
    valgrind.args(["--tool=cachegrind", "--cache-sim=yes", "--LL=8388608,16,64"]);
    valgrind.args(["--I1=32768,8,64", "--D1=32768,8,64"]);
    valgrind.arg(format!("--cachegrind-out-file={}", file.path().display()));
    valgrind
        .arg(env::current_exe().unwrap())
        .args([CHILD, name, &runs.to_string()]);
    let output = valgrind.output().expect("Valgrind must be installed");
    assert!(output.status.success(), "{output:?}");
    let text = fs::read_to_string(file.path()).unwrap();
    let words = |start| {
        text.lines()
            .find_map(|it| it.strip_prefix(start))
            .unwrap()
            .split_whitespace()
    };
    let counts: HashMap<_, _> = words("events:").zip(words("summary:")).collect();
    let sum = |events: [&str; 3]| {
        events
            .map(|it| counts[it].parse::<f64>().unwrap())
            .iter()
            .sum::<f64>()
    };
    let (accesses, l1_misses) = (sum(["Ir", "Dr", "Dw"]), sum(["I1mr", "D1mr", "D1mw"]));
    let ram_hits = sum(["ILmr", "DLmr", "DLmw"]);
    (accesses - l1_misses) + 5.0 * (l1_misses - ram_hits) + 35.0 * ram_hits
}

pub fn report() -> bool {
    let benchmarks = || TUNING.iter().chain(&KEPT_OUT);
    let figures = Figures::of_each(&mut Vec::from_iter(benchmarks().map(|it| it.1())));
    println!(
        "{:<28} {:>6}  nanoseconds for each of: {PREDICTORS:?}",
        "benchmark", "ms"
    );
    let rows = Vec::from_iter(benchmarks().zip(figures).map(|((name, _), it)| {
        let gungraun = gungrauns_cycles(name, 2) - gungrauns_cycles(name, 1);
        let (nanoseconds, counts) = (it.nanoseconds, [it.instructions, gungraun, it.cycles]);
        println!(
            "{name:<28} {:>6.2}  {:.3?}",
            nanoseconds / 1e6,
            counts.map(|it| nanoseconds / it)
        );
        Row {
            nanoseconds,
            counts,
        }
    }));

    // Each predictor gets one scale, from the half that is for tuning.
    let (tuning, kept_out) = rows.split_at(TUNING.len());
    let log_ratios = |rows: &[Row], at: usize| {
        Vec::from_iter(rows.iter().map(|it| (it.nanoseconds / it.counts[at]).ln()))
    };
    let mean = |values: &[f64]| values.iter().sum::<f64>() / values.len() as f64;
    let scales = [0, 1, 2].map(|at| mean(&log_ratios(tuning, at)));
    println!("\nThe factor by which the predicted time is off");
    println!("predictor           tuning: mean  worst  kept out: mean  worst");
    let errors = [0, 1, 2].map(|at| {
        let [[a, b], [c, d]] = [tuning, kept_out].map(|rows| {
            let errors = Vec::from_iter(
                log_ratios(rows, at)
                    .iter()
                    .map(|it| (it - scales[at]).abs()),
            );
            [mean(&errors), errors.into_iter().fold(0.0, f64::max)].map(f64::exp)
        });
        println!(
            "{:<19} {a:>12.2} {b:>6.2} {c:>15.2} {d:>6.2}",
            PREDICTORS[at]
        );
        c
    });
    plot(kept_out, scales).unwrap();
    let is_met = errors[2] < errors[0].min(errors[1]);
    println!(
        "Ours is the closest on the half kept out: {}. The plot is {PLOT}.",
        verdict(is_met)
    );
    is_met
}

fn plot(rows: &[Row], scales: [f64; PREDICTORS.len()]) -> Result<(), Box<dyn Error>> {
    fs::create_dir_all("target")?;
    let page = SVGBackend::new(PLOT, (960, 340)).into_drawing_area();
    page.fill(&WHITE)?;
    for (at, area) in page.split_evenly((1, PREDICTORS.len())).iter().enumerate() {
        let axis = || (0.1..20.0).log_scale();
        let mut chart = ChartBuilder::on(area)
            .caption(PREDICTORS[at], ("sans-serif", 18))
            .margin(10)
            .x_label_area_size(40)
            .y_label_area_size(50)
            .build_cartesian_2d(axis(), axis())?;
        (chart.configure_mesh().max_light_lines(0))
            .x_desc("predicted ms")
            .y_desc("measured ms")
            .draw()?;
        chart.draw_series(LineSeries::new([(0.1, 0.1), (20.0, 20.0)], BLACK))?;
        let point = |it: &Row| (it.counts[at] * scales[at].exp() / 1e6, it.nanoseconds / 1e6);
        chart.draw_series(
            rows.iter()
                .map(|it| Circle::new(point(it), 3, BLUE.filled())),
        )?;
    }
    Ok(page.present()?)
}
