//! `pmcount run --clock`, with each back end that this machine has. `timed.c` is the program that
//! times itself.

use std::process::ExitCode;

cfg_if::cfg_if! {
    if #[cfg(all(has_tracer, feature = "cli"))] {
        mod counting;
        mod harnesses;
        mod rig;
        mod rustc;
        mod usage;
        mod waiting;

        use std::time::Duration;

        use support::topics;

        fn main() -> ExitCode {
            let tests = topics![counting, usage, waiting];
            let prepared = |test: support::Test| {
                test.deadline(Duration::from_secs(120)).set_up_by(rig::open_program)
            };
            support::run!(tests.into_iter().map(prepared).chain(topics![harnesses, rustc]))
        }
    } else {
        fn main() -> ExitCode {
            support::ignore_rig("needs Linux on x86-64 or arm64, and the feature `cli`")
        }
    }
}
