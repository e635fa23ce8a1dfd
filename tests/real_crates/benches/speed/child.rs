//! Timing in a fresh copy of this program, which times itself so that start-up is left out.

use std::env;
use std::ffi::OsString;
use std::process::Command;

use crate::{first_region, throughput};

pub const FLAG: &str = "--child";

#[derive(Clone, Copy, Debug)]
pub enum Task {
    Warm,
    FirstPlain,
    FirstTranslated,
}

impl Task {
    pub fn seconds(self, subject: &str) -> f64 {
        self.seconds_by(Command::new(env::current_exe().unwrap()), subject)
    }

    fn seconds_by(self, mut command: Command, subject: &str) -> f64 {
        let output = command
            .args([FLAG, &format!("{self:?}"), subject])
            .output()
            .unwrap();
        assert!(output.status.success(), "{command:?}: {output:?}");
        String::from_utf8(output.stdout).unwrap().parse().unwrap()
    }
}

pub fn serve(task: &str, subject: &str) {
    let mut tasks = [Task::Warm, Task::FirstPlain, Task::FirstTranslated].into_iter();
    let seconds = match tasks.find(|it| format!("{it:?}") == task).unwrap() {
        Task::Warm => throughput::warm_seconds(subject),
        Task::FirstPlain => first_region::plain_seconds(subject),
        Task::FirstTranslated => first_region::translated_seconds(subject),
    };
    print!("{seconds}");
}

pub struct Valgrind(OsString);

impl Valgrind {
    /// Prints its version, or why it is left out.
    pub fn find() -> Option<Self> {
        let program = env::var_os("VALGRIND").unwrap_or("valgrind".into());
        let output = Command::new(&program).arg("--version").output();
        let output = output
            .inspect_err(|error| println!("No Valgrind: {program:?}: {error}"))
            .ok()?;
        let version = String::from_utf8_lossy(&output.stdout);
        println!("{}", version.trim());
        Some(Self(program))
    }

    pub fn seconds(&self, task: Task, subject: &str) -> f64 {
        self.seconds_in("cachegrind", "no", task, subject)
    }

    pub fn callgrind_seconds(&self, task: Task, subject: &str) -> f64 {
        self.seconds_in("callgrind", "no", task, subject)
    }

    /// With its models of the caches and of branches.
    pub fn simulating_seconds(&self, task: Task, subject: &str) -> f64 {
        self.seconds_in("cachegrind", "yes", task, subject)
    }

    fn seconds_in(&self, tool: &str, simulates: &str, task: Task, subject: &str) -> f64 {
        let mut command = Command::new(&self.0);
        command.args([
            &format!("--tool={tool}"),
            &format!("--cache-sim={simulates}"),
            &format!("--branch-sim={simulates}"),
            &format!("--{tool}-out-file=/dev/null"),
        ]);
        command.arg(env::current_exe().unwrap());
        task.seconds_by(command, subject)
    }
}
