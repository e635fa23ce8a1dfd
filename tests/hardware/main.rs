//! Hardware events on a real PMU. Without one they are ignored, or fail if `PMCOUNT_REQUIRE_PMU=1`.

use std::process::ExitCode;

cfg_if::cfg_if! {
    if #[cfg(has_perf)] {
        mod capacity;
        mod disturbances;
        mod interrupts;
        mod known_loops;
        mod registers;
        mod workload;

        use support::needs::Need;
        use support::topics;

        fn main() -> ExitCode {
            let tests = topics![known_loops, registers, interrupts, capacity, disturbances];
            support::run!(tests.into_iter().map(|test| test.needing(Need::PerfEvents)))
        }
    } else {
        fn main() -> ExitCode {
            support::ignore_rig("needs Linux")
        }
    }
}
