//! Stepping and translation, on the real CPU. Neither needs perf events.

use std::process::ExitCode;

cfg_if::cfg_if! {
    if #[cfg(linux_x86_64)] {
        mod agreement;
        #[cfg(feature = "cli")]
        mod callgrind;
        mod code;
        #[cfg(feature = "cli")]
        mod command;
        mod compared;
        mod container;
        mod counting;
        #[cfg(feature = "criterion")]
        mod criterion;
        mod engine;
        mod handlers;
        #[cfg(all(feature = "cli", target_env = "gnu"))]
        mod portable;
        mod sandboxes;
        mod signals;
        mod tasks;
        mod translated;

        use std::time::Duration;

        use support::topics;

        const DEADLINE: Duration = Duration::from_secs(120);

        fn main() -> ExitCode {
            if let Some(status) = agreement::run_if_asked().or_else(sandboxes::run_if_asked) {
                return status;
            }
            #[cfg(all(feature = "cli", target_env = "gnu"))]
            if let Some(status) = portable::run_if_asked() {
                return status;
            }
            let tests = topics![
                agreement,
                #[cfg(feature = "cli")]
                command,
                compared,
                container,
                counting,
                sandboxes,
                signals,
                tasks,
                translated,
            ];
            let tests = tests.into_iter().map(|test| test.deadline(DEADLINE));
            #[cfg(feature = "criterion")]
            let tests = tests.chain(topics![criterion]);
            #[cfg(feature = "cli")]
            let tests = tests.chain(topics![callgrind]);
            #[cfg(all(feature = "cli", target_env = "gnu"))]
            let tests = tests.chain(topics![portable]);
            support::run!(tests)
        }
    } else {
        fn main() -> ExitCode {
            support::ignore_rig("needs x86-64 Linux")
        }
    }
}
