//! Hardware events on a real PMU. Without one they are ignored, or fail if `PMCOUNT_REQUIRE_PMU=1`.
//!
//! The tests count loops of known length, and prove that they met the disturbances that pmcount is meant
//! to withstand.
//!
//! | Claim | Proof |
//! |---|---|
//! | Readers use `rdpmc` | They count a loop with `read(2)` forbidden, on each type of core that an event can name |
//! | Counts hold through interrupts | Loops run until the kernel reports 16 preemptions |
//! | Interrupts are subtracted | A plain count of the same loops is at least 16 too high, and subtraction removes three quarters of that. A quarter will do in an AMD guest and on the Atoms with an erratum |
//! | Subtraction is refused only with cause | The suite tries the known raw codes itself. If one counts interrupts, subtraction must open, and otherwise it must not |
//! | Counts hold through overflows | Loops run until a second event's page shows two overflows, which takes 2³² instructions |
//!
//! A 48-bit register, as on x86, would take hours to overflow, so there the reader meets only the other
//! event's overflows. The simulator overflows the reader's own register.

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
