//! A test: its name, its body, where it runs and what it needs.

use std::process::Command;
use std::sync::{Arc, Mutex};
use std::time::Duration;
use std::{env, io};

use crate::needs::Need;

/// Names the one test that a second copy of the test program is to run.
pub(super) const CHILD_VARIABLE: &str = "PMCOUNT_TEST_CHILD";

#[derive(Clone)]
pub struct Test {
    pub(super) name: String,
    /// An error is the reason to ignore the test.
    pub(super) body: Arc<dyn Fn() -> Result<(), String> + Send + Sync>,
    pub(super) place: Place,
    pub(super) needs: Vec<Need>,
    pub(super) ignored_because: Option<&'static str>,
}

#[derive(Clone)]
pub(super) enum Place {
    Host,
    Process(Process),
    #[cfg(target_arch = "x86_64")]
    Simulator {
        machine: Box<simulator::Machine>,
        dies_of: Option<i32>,
    },
}

#[derive(Clone)]
pub(super) struct Process {
    pub user: User,
    pub deadline: Duration,
    pub prepare: Arc<dyn Fn(&mut Command) + Send + Sync>,
    pub set_up: fn(),
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum User {
    Root,
    Ordinary,
    /// An ordinary user if possible, who may do less than root.
    Any,
}

/// A test that runs on a thread of the harness. It may start programs, on the simulated PMU too.
pub fn host_trial(name: impl Into<String>, body: impl FnOnce() + Send + 'static) -> Test {
    let body = Mutex::new(Some(body));
    Test::ignorable(name, move || {
        let body = body.lock().unwrap().take();
        body.expect("a test runs once")();
        Ok(())
    })
}

impl Test {
    /// A test that is alone in its process and on the main thread, so it may fork, count the whole
    /// process, list descriptors and lower its own limits. It fails if it prints.
    pub fn isolated(name: &str, needs: &[Need], body: fn()) -> Self {
        let process = Process {
            user: User::Any,
            deadline: Duration::from_secs(600),
            prepare: Arc::new(|_| {}),
            set_up: || {},
        };
        Self {
            place: Place::Process(process),
            needs: needs.to_vec(),
            ..host_trial(name, body)
        }
    }

    /// As [`host_trial`], for a test that learns only by trying whether it can run. It says why not
    /// in an error.
    pub fn ignorable(
        name: impl Into<String>,
        body: impl Fn() -> Result<(), String> + Send + Sync + 'static,
    ) -> Self {
        Self {
            name: name.into(),
            body: Arc::new(body),
            place: Place::Host,
            needs: Vec::new(),
            ignored_because: None,
        }
    }

    /// Puts the test under a heading, as a module would.
    pub fn under(mut self, topic: &str) -> Self {
        self.name = format!("{topic}::{}", self.name);
        self
    }

    /// Adds a need, which is asked for before the others.
    pub fn needing(mut self, need: Need) -> Self {
        self.needs.insert(0, need);
        self
    }

    pub fn ignored_if(mut self, condition: bool, reason: &'static str) -> Self {
        self.ignored_because = self.ignored_because.or(condition.then_some(reason));
        self
    }

    pub fn release_only(self) -> Self {
        self.ignored_if(cfg!(debug_assertions), "holds only in a release build")
    }

    /// Kills an isolated test after this long, in place of ten minutes.
    pub fn deadline(mut self, deadline: Duration) -> Self {
        self.process().deadline = deadline;
        self
    }

    /// Lets the harness change the command that starts an isolated test.
    pub fn prepared_by(mut self, prepare: impl Fn(&mut Command) + Send + Sync + 'static) -> Self {
        self.process().prepare = Arc::new(prepare);
        self
    }

    /// Runs `set_up` in an isolated test's process, before that gives up root.
    pub fn set_up_by(mut self, set_up: fn()) -> Self {
        self.process().set_up = set_up;
        self
    }

    pub(super) fn process(&mut self) -> &mut Process {
        match &mut self.place {
            Place::Process(process) => process,
            _ => panic!("{} is not an isolated test", self.name),
        }
    }

    /// A second copy of the test program, which runs only this test.
    pub(super) fn child(&self) -> io::Result<Command> {
        let mut command = Command::new(env::current_exe()?);
        command.env(CHILD_VARIABLE, &self.name);
        Ok(command)
    }
}
