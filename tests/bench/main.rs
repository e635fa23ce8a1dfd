//! `pmcount bench`, on real Cargo projects. Cargo runs offline, so `.ci/install` fetches their crates.

use std::process::ExitCode;

cfg_if::cfg_if! {
    if #[cfg(has_translator)] {
        mod failures;
        mod gate;
        mod harnesses;
        mod history;
        mod page;
        mod project;

        fn main() -> ExitCode {
            support::run!(support::topics![failures, gate, harnesses, history, page])
        }
    } else {
        fn main() -> ExitCode {
            support::ignore_rig("needs x86-64 Linux")
        }
    }
}
