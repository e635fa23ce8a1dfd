//! The translator's speed, beside native code and Valgrind.
//!
//! `cargo bench -- [--no-valgrind] [WORKLOAD | fixed | many | models | code | threads]...`. Valgrind is `$VALGRIND`, or on the path.

mod child;
mod clock;
mod first_region;
mod functions;
mod many_functions;
mod models;
mod other_code;
mod small_regions;
mod threads;
mod throughput;

use std::env;
use std::process::ExitCode;

use child::Valgrind;
use pmcount_real_crates::workloads::{WORKLOADS, Workload};

const INSTRUCTIONS: &str = "instructions-translated:u";
/// Selects the costs that do not grow with a region's length.
const FIXED: &str = "fixed";
/// Selects the program with very many functions.
const MANY: &str = "many";
/// Selects the other events, on every workload.
const MODELS: &str = "models";
/// Selects code that is not in the program's own text.
const CODE: &str = "code";
const THREADS: &str = "threads";
const NO_VALGRIND: &str = "--no-valgrind";

fn main() -> ExitCode {
    let arguments = Vec::from_iter(env::args().skip(1).filter(|it| it != "--bench"));
    let mut names = Vec::from_iter(arguments.iter().map(String::as_str));
    if let [child::FLAG, task, subject] = names[..] {
        child::serve(task, subject);
        return ExitCode::SUCCESS;
    }
    let wants_valgrind = !names.contains(&NO_VALGRIND);
    names.retain(|name| *name != NO_VALGRIND);
    let is_known = |name: &str| {
        [FIXED, MANY, MODELS, CODE, THREADS].contains(&name) || Workload::named(name).is_some()
    };
    if let Some(unknown) = names.iter().find(|name| !is_known(name)) {
        let known = WORKLOADS.map(|workload| workload.name).join(", ");
        eprintln!(
            "`{unknown}` is none of {known}, {FIXED}, {MANY}, {MODELS}, {CODE}, {THREADS} and {NO_VALGRIND}"
        );
        return ExitCode::FAILURE;
    }
    let valgrind = wants_valgrind.then(Valgrind::find).flatten();
    let is_wanted = |name| names.is_empty() || names.contains(&name);
    let workloads = Vec::from_iter(WORKLOADS.iter().filter(|it| is_wanted(it.name)));
    println!("Each figure is the least CPU time of several tries.");
    if !workloads.is_empty() {
        throughput::report(&workloads, valgrind.as_ref());
        functions::report(&workloads, valgrind.as_ref());
    }
    if is_wanted(FIXED) {
        first_region::report(valgrind.as_ref());
        small_regions::report();
    }
    if is_wanted(MANY) {
        many_functions::report();
    }
    if is_wanted(MODELS) {
        models::report(valgrind.as_ref());
    }
    if is_wanted(CODE) {
        other_code::report();
    }
    if is_wanted(THREADS) {
        threads::report();
    }
    ExitCode::SUCCESS
}

fn verdict(is_met: bool) -> &'static str {
    if is_met { "met" } else { "MISSED" }
}

/// A peer's figure, if the peer ran.
fn cell(figure: Option<f64>) -> String {
    figure.map_or("-".to_owned(), |figure| format!("{figure:.2}"))
}
