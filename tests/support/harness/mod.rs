//! The harness of every rig. Unlike Rust's own, it can give a test a process or a simulated PMU,
//! and can find at run time that the machine lacks something, and ignore the test with that reason.
//!
//! # Running a rig
//!
//! A rig is a folder of `tests/` and one test program. A word after its name picks tests.
//!
//! ```sh
//! cargo test --release --all-features --test kernel
//! cargo test --release --all-features --test simulated hybrid::
//! PMCOUNT_REQUIRE_PMU=1 cargo test --release --test hardware
//! tests/arm64/run
//! ```
//!
//! # Adding a test
//!
//! A test is a function that fails by panicking. Each file of a rig is a topic, which lists its
//! tests in a function named `tests`. A new file goes in the `topics!` of its `main.rs` or `mod.rs`.
//!
//! ```ignore
//! pub fn tests() -> Vec<Test> {
//!     tests![a_thread_counts_its_faults, a_move_loses_nothing: TwoCpus + Release]
//! }
//! ```
//!
//! | Listed with | The test runs |
//! |---|---|
//! | `tests!` | In a process of its own, if the machine has each [`Need`] after the colon |
//! | [`trial`] | In a process of its own, on a simulated PMU |
//! | [`host_trial`] | On a thread of the harness, from where it starts other programs |
//!
//! `tests/cli` and `tests/formats` need nothing from the machine, so they use plain `#[test]`. In a
//! rig that attribute does nothing.

mod isolated;
#[cfg(target_arch = "x86_64")]
mod simulated;
mod test;

use std::env;
use std::process::{Command, ExitCode};

use libtest_mimic::{Arguments, Completion, Failed, Trial};

#[cfg(target_arch = "x86_64")]
pub use simulated::trial;
use test::{CHILD_VARIABLE, Place};
pub use test::{Test, host_trial};

use crate::needs::{self, Need};

/// Lists functions that each get a process, with what they need: `tests![a, b: Pmu + X86]`.
#[macro_export]
macro_rules! tests {
    ($($body:ident $(: $first:ident $(+ $more:ident)*)?),* $(,)?) => {
        vec![$($crate::Test::isolated(
            stringify!($body),
            &[$($crate::needs::Need::$first $(, $crate::needs::Need::$more)*)?],
            $body,
        )),*]
    };
}

/// Gathers the `tests()` of these modules, each under its module's name.
#[macro_export]
macro_rules! topics {
    ($($(#[$condition:meta])* $topic:ident),* $(,)?) => {{
        let mut tests = Vec::<$crate::Test>::new();
        $(
            $(#[$condition])*
            tests.extend($topic::tests().into_iter().map(|test| test.under(stringify!($topic))));
        )*
        tests
    }};
}

/// The `main` of a rig. It is a macro because only the rig's own crate sees pmcount's features.
#[macro_export]
macro_rules! run {
    ($tests:expr) => {
        $crate::harness::run($tests, cfg!(has_translator))
    };
}

#[doc(hidden)]
pub fn run(tests: impl IntoIterator<Item = Test>, has_translator: bool) -> ExitCode {
    needs::HAS_TRANSLATOR.set(has_translator).unwrap();
    let tests = tests.into_iter().flat_map(isolated::for_each_user);
    if let Ok(name) = env::var(CHILD_VARIABLE) {
        let mut named = tests.filter(|test| test.name == name);
        let (Some(test), None) = (named.next(), named.next()) else {
            panic!("there must be exactly one test named {name}");
        };
        return run_as_child(&test);
    }
    let trials = tests.map(|test| Trial::ignorable_test(test.name.clone(), move || start(&test)));
    libtest_mimic::run(&Arguments::from_args(), trials.collect()).exit_code()
}

/// From inside a test, starts this rig's harness afresh.
pub fn command() -> Command {
    let mut command = Command::new("/proc/self/exe");
    command.env_remove(CHILD_VARIABLE);
    command
}

fn start(test: &Test) -> Result<Completion, Failed> {
    if let Some(reason) = test.ignored_because {
        return Ok(Completion::ignored_with(reason));
    }
    // An isolated test asks for itself, once it has become its user.
    if !matches!(test.place, Place::Process(_))
        && let Some(reason) = Need::first_unmet(&test.needs)
    {
        return Ok(Completion::ignored_with(reason));
    }
    match &test.place {
        Place::Host => Ok(match (test.body)() {
            Ok(()) => Completion::Completed,
            Err(reason) => Completion::ignored_with(reason),
        }),
        Place::Process(process) => isolated::start(test, process),
        #[cfg(target_arch = "x86_64")]
        Place::Simulator { machine, dies_of } => simulated::start(test, machine, *dies_of),
    }
}

fn run_as_child(test: &Test) -> ExitCode {
    match &test.place {
        Place::Host => panic!("{} has no process of its own", test.name),
        Place::Process(process) => isolated::run_here(test, process),
        #[cfg(target_arch = "x86_64")]
        Place::Simulator { .. } => simulated::run_here(test),
    }
}
