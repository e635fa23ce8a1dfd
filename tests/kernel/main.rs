//! The real kernel, with software events. They have known answers, and need no PMU.

use std::process::ExitCode;

cfg_if::cfg_if! {
    if #[cfg(has_perf)] {
        mod accounting;
        mod choosing;
        #[cfg(feature = "cli")]
        mod cli;
        mod errors;
        mod fork;
        mod known_answers;
        #[cfg(feature = "cli")]
        mod real_rustc;
        mod probes;
        mod recording;
        mod repeats;
        mod resources;
        mod steady;
        mod targets;
        #[cfg(feature = "tracing")]
        mod tracing;

        use support::needs::Need;
        use support::topics;

        fn main() -> ExitCode {
            let counting = topics![
                accounting,
                choosing,
                #[cfg(feature = "cli")]
                cli,
                errors,
                fork,
                known_answers,
                probes,
                recording,
                repeats,
                resources,
                steady,
                targets,
            ];
            let timing = topics![
                #[cfg(feature = "cli")]
                real_rustc,
                #[cfg(feature = "tracing")]
                tracing,
            ];
            let needing_events = |test: support::Test| test.needing(Need::PerfEvents);
            // The arm64 guest has no shell or compiler, and is there for the hardware events.
            if Need::QemuGuest.unmet().is_none() {
                return support::run!(topics![recording].into_iter().map(needing_events));
            }
            support::run!(counting.into_iter().map(needing_events).chain(timing))
        }
    } else {
        fn main() -> ExitCode {
            support::ignore_rig("needs Linux")
        }
    }
}
