//! Runs each test in a process of its own, as root and as an ordinary user, and reports it as
//! ignored, with the reason, where the machine lacks what it needs.
//!
//! A test is alone in its process and on the main thread, so it may fork, count the whole process,
//! list descriptors, and lower its own limits.

use std::env;
use std::process::{Command, ExitCode, Output};
use std::time::Duration;

use libtest_mimic::{Arguments, Completion, Failed, Trial};

use super::needs::Need;
use super::{pages, probe, process};

/// Names the one test that this process is to run.
const CHILD_VARIABLE: &str = "PMCOUNT_TEST_CHILD";
const REQUIRE_PMU_VARIABLE: &str = "PMCOUNT_REQUIRE_PMU";
/// A child's exit status when it cannot run its test. Its output is then the reason.
const IGNORED: u8 = 77;

/// What holds for every test of a target.
pub struct Suite {
    pub needs: &'static [Need],
    /// Ends a test that hangs.
    pub deadline: Duration,
}

pub struct Test {
    name: &'static str,
    needs: &'static [Need],
    body: fn(),
}

/// Lists test functions, each with what it needs beyond its suite's needs: `tests![a, b: Pmu + X86]`.
macro_rules! tests {
    ($($body:ident $(: $first:ident $(+ $more:ident)*)?),* $(,)?) => {
        &[$($crate::support::suite::Test::new(
            concat!(module_path!(), "::", stringify!($body)),
            &[$($crate::support::needs::Need::$first $(, $crate::support::needs::Need::$more)*)?],
            $body,
        )),*]
    };
}
pub(crate) use tests;

#[derive(Clone, Copy, PartialEq)]
enum User {
    Root,
    Ordinary,
}

impl Test {
    pub const fn new(name: &'static str, needs: &'static [Need], body: fn()) -> Self {
        Self { name, needs, body }
    }

    /// Root is never refused, so a test of a refusal has no variant for it.
    fn users(&self) -> &'static [User] {
        let refusals = [Need::NoKernelMode, Need::NoWholeCpu, Need::ForeignProcess];
        match self.needs.iter().any(|need| refusals.contains(need)) {
            true => &[User::Ordinary],
            false if self.needs.contains(&Need::Root) => &[User::Root],
            false => &[User::Root, User::Ordinary],
        }
    }

    fn name_for(&self, user: User) -> String {
        let name = self
            .name
            .split_once("::")
            .map_or(self.name, |(_target, name)| name);
        match user {
            User::Root => format!("{name}::as_root"),
            User::Ordinary => format!("{name}::as_user"),
        }
    }

    fn run_here(&self, suite: &Suite, user: User) -> ExitCode {
        if let Some(reason) = self.obstacle(suite, user) {
            print!("{reason}");
            return ExitCode::from(IGNORED);
        }
        process::kill_after(suite.deadline);
        if self.needs.contains(&Need::Pmu) {
            probe::stay_on_one_core_type();
        }
        pages::fault_in_code_and_stack();
        (self.body)();
        ExitCode::SUCCESS
    }

    /// Becomes `user`, and says why the test cannot run if it cannot.
    fn obstacle(&self, suite: &Suite, user: User) -> Option<String> {
        let started_as_root = process::is_root();
        // Checked as the user who started the tests: the other may be denied all perf events.
        let required = env::var_os(REQUIRE_PMU_VARIABLE).is_some_and(|value| value == "1");
        for need in self.needs.iter().filter(|_| required) {
            if *need == Need::Pmu || *need == Need::Rdpmc && cfg!(has_user_reads) {
                assert_eq!(need.unmet(), None, "{REQUIRE_PMU_VARIABLE} is set");
            }
        }
        match (user, started_as_root) {
            (User::Root, false) => return Some("needs root".to_owned()),
            (User::Ordinary, true) => {
                if let Err(error) = process::become_nobody() {
                    return Some(format!("needs an ordinary user: {error}"));
                }
            }
            _ => {}
        }
        suite
            .needs
            .iter()
            .chain(self.needs)
            .find_map(|need| need.unmet())
    }
}

/// The `main` of a test target that needs perf events.
pub fn run(topics: &[&'static [Test]]) -> ExitCode {
    let suite = Suite {
        needs: &[Need::PerfEvents],
        deadline: Duration::from_secs(600),
    };
    run_as(&suite, topics)
}

/// The `main` of any test target.
pub fn run_as(suite: &Suite, topics: &[&'static [Test]]) -> ExitCode {
    let tests = topics.iter().copied().flatten();
    let mut variants = tests.flat_map(|test| test.users().iter().map(move |&user| (test, user)));
    if let Ok(name) = env::var(CHILD_VARIABLE) {
        let chosen = variants.find(|(test, user)| test.name_for(*user) == name);
        let (test, user) = chosen.unwrap_or_else(|| panic!("no test is named {name}"));
        return test.run_here(suite, user);
    }
    let trials = variants.map(|(test, user)| {
        let name = test.name_for(user);
        Trial::ignorable_test(name.clone(), move || run_in_child(&name))
    });
    libtest_mimic::run(&Arguments::from_args(), trials.collect()).exit_code()
}

/// From inside a test, runs this target's tests afresh.
pub fn command() -> Command {
    let mut command = Command::new("/proc/self/exe");
    command.env_remove(CHILD_VARIABLE);
    command
}

fn run_in_child(name: &str) -> Result<Completion, Failed> {
    let Output {
        status,
        stdout,
        stderr,
    } = Command::new(env::current_exe()?)
        .env(CHILD_VARIABLE, name)
        .output()?;
    let printed = String::from_utf8_lossy(&[stdout, stderr].concat()).into_owned();
    match status.code() {
        // No test prints, so this also checks that the library never does.
        Some(0) if printed.is_empty() => Ok(Completion::Completed),
        Some(code) if code == i32::from(IGNORED) => Ok(Completion::ignored_with(printed)),
        _ => Err(format!("{status}, after printing:\n{printed}").into()),
    }
}
