//! Exact answers on a real arm64 kernel. `tests/arm64/run` runs these in a guest of their own, where
//! counts have no noise and system settings may be changed. Anywhere else they are ignored.

use std::process::ExitCode;

cfg_if::cfg_if! {
    if #[cfg(has_perf)] {
        mod exact;
        mod limits;
        #[cfg(feature = "cli")]
        mod program;

        use support::needs::Need;
        use support::topics;

        fn main() -> ExitCode {
            let tests = topics![
                exact,
                limits,
                #[cfg(feature = "cli")]
                program,
            ];
            support::run!(tests.into_iter().map(|test| test.needing(Need::PerfEvents)))
        }
    } else {
        fn main() -> ExitCode {
            support::ignore_rig("needs Linux")
        }
    }
}
