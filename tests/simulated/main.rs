//! Tests on the simulated x86 PMU of `tests/sim`.

use std::process::ExitCode;

#[cfg(linux_x86_64)]
#[path = "../sim/mod.rs"]
mod sim;

/// Declares a module for each topic, and runs the `trials()` of them all.
macro_rules! topics {
    ($($topic:ident),* $(,)?) => {
        $(#[cfg(linux_x86_64)] mod $topic;)*

        #[cfg(linux_x86_64)]
        fn main() -> ExitCode {
            let mut trials = Vec::new();
            $(trials.extend($topic::trials().into_iter().map(|it| it.under(stringify!($topic))));)*
            sim::main(trials)
        }
    };
}

#[cfg(linux_x86_64)]
mod bare;
#[cfg(linux_x86_64)]
mod workload;

topics!(rig_kernel, rig_peers, rig_reads);

#[cfg(not(linux_x86_64))]
fn main() -> ExitCode {
    use libtest_mimic::{Arguments, Completion, Trial};
    let ignored = || Ok(Completion::ignored_with("the rig needs x86-64 Linux"));
    let trials = vec![Trial::ignorable_test("simulated_pmu", ignored)];
    libtest_mimic::run(&Arguments::from_args(), trials).exit_code()
}
