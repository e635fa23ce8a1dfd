//! The evidence for `cycles-modelled:u`. See docs/figures.md.
//!
//! `cargo run --release -- [accuracy | pairs | layout]...`. Valgrind is `$VALGRIND` and the program is
//! `$PMCOUNT`, or else they are on the path.

mod accuracy;
mod benchmarks;
mod layout;
mod measuring;
mod pairs;

use std::env;
use std::process::ExitCode;

/// Prints its findings, and returns whether they are what the manual claims.
type Part = fn() -> bool;

const PARTS: [(&str, Part); 3] = [
    ("accuracy", accuracy::report),
    ("pairs", pairs::report),
    ("layout", layout::report),
];

fn main() -> ExitCode {
    let arguments = Vec::from_iter(env::args().skip(1));
    if let [flag, name, runs] = &arguments[..]
        && flag == accuracy::CHILD
    {
        accuracy::serve(name, runs.parse().unwrap());
        return ExitCode::SUCCESS;
    }
    if let Some(unknown) = arguments
        .iter()
        .find(|it| PARTS.iter().all(|part| part.0 != *it))
    {
        eprintln!("`{unknown}` is none of {:?}", PARTS.map(|it| it.0));
        return ExitCode::FAILURE;
    }
    let is_wanted = |name: &str| arguments.is_empty() || arguments.iter().any(|it| it == name);
    let wanted = PARTS.iter().filter(|it| is_wanted(it.0));
    match wanted.filter(|(_, report)| !report()).count() {
        0 => ExitCode::SUCCESS,
        _ => ExitCode::FAILURE,
    }
}

fn verdict(is_met: bool) -> &'static str {
    if is_met { "met" } else { "MISSED" }
}
