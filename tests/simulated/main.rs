//! Hardware events on the simulated x86 PMU of `tests/support/simulator`.

use std::process::ExitCode;

cfg_if::cfg_if! {
    if #[cfg(linux_x86_64)] {
        mod bare;
        mod choosing;
        #[cfg(feature = "cli")]
        mod cli;
        mod cost;
        mod cpus;
        mod dead;
        mod demands;
        mod disturbed;
        mod exact;
        mod fallback;
        mod groups;
        mod hardware_suite;
        mod hybrid;
        mod inherited;
        mod kernel_quirks;
        mod loss;
        mod names;
        mod profiler;
        mod quickstart;
        mod refusals;
        mod repeats;
        mod rig_kernel;
        mod rig_peers;
        mod rig_reads;
        #[cfg(has_translator)]
        mod translated;
        mod workload;

        use support::needs::Need;
        use support::topics;

        fn main() -> ExitCode {
            let tests = topics![
                choosing,
                #[cfg(feature = "cli")]
                cli,
                cost,
                cpus,
                dead,
                demands,
                disturbed,
                exact,
                fallback,
                groups,
                hardware_suite,
                hybrid,
                inherited,
                kernel_quirks,
                loss,
                names,
                profiler,
                quickstart,
                refusals,
                repeats,
                rig_kernel,
                rig_peers,
                rig_reads,
                #[cfg(has_translator)]
                translated,
            ];
            support::run!(tests.into_iter().map(|test| test.needing(Need::Simulator)))
        }
    } else {
        fn main() -> ExitCode {
            support::ignore_rig("needs x86-64 Linux")
        }
    }
}
