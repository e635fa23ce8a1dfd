//! Running programs under each kind of clock.

use std::fs::File;
use std::os::fd::AsRawFd;
use std::process::Command;
use std::sync::LazyLock;

use support::folder::{Folder, Run};
use support::needs::Need;

static PROGRAM: LazyLock<File> =
    LazyLock::new(|| File::open(env!("CARGO_BIN_EXE_pmcount")).unwrap());

/// An ordinary user may be unable to enter the build directory, so the program is opened before.
pub fn open_program() {
    LazyLock::force(&PROGRAM);
}

/// An event, and the work of `timed.c` that it counts.
#[derive(Clone, Copy)]
pub struct Source {
    pub event: &'static str,
    /// The amount of work, and its kind unless that is the loop.
    pub work: &'static str,
    /// What that work counts.
    pub count: i64,
}

pub const TRANSLATED: Source = Source {
    event: "instructions-translated:u",
    work: "1000000",
    count: 2_000_000,
};
pub const BRANCHES: Source = Source {
    event: "branches-translated:u",
    work: "1000000",
    count: 1_000_000,
};
pub const FAULTS: Source = Source {
    event: "page-faults:u",
    work: "2000 pages",
    count: 2000,
};
pub const PMU: Source = Source {
    event: "instructions:u",
    ..TRANSLATED
};

/// Lists functions of a [`Source`], each once for each back end and once for the guest's exact PMU.
macro_rules! on_each_source {
    ($($body:ident),* $(,)?) => {{
        use support::{Test, needs::Need::*};
        use crate::rig::{FAULTS, PMU, TRANSLATED, builds_c};
        let name = |body, source| format!("{body}::{source}");
        vec![$(
            Test::isolated(&name(stringify!($body), "translated"), &[Translator, Simulator, Compiler], || $body(TRANSLATED)),
            Test::isolated(&name(stringify!($body), "faults"), &[PerfEvents, builds_c()], || $body(FAULTS)),
            Test::isolated(&name(stringify!($body), "pmu"), &[QemuGuest, Pmu], || $body(PMU)),
        )*]
    }};
}
pub(crate) use on_each_source;

/// The arm64 guest has no compiler, and is given `timed` ready built.
pub fn builds_c() -> Need {
    match Need::QemuGuest.unmet() {
        None => Need::QemuGuest,
        Some(_) => Need::Compiler,
    }
}

pub struct Rig(pub Folder);

impl Rig {
    pub fn new() -> Self {
        Self(Folder::new())
    }

    /// A folder with the program `timed`, which `options` are for the compiler of.
    pub fn with_timed(options: &str) -> Self {
        let rig = Self::new();
        if builds_c() == Need::QemuGuest {
            std::fs::copy("/timed", rig.0.path("timed")).unwrap();
        } else {
            rig.0.write("timed.c", include_str!("timed.c"));
            rig.run(&format!("cc -O1 -pthread {options} timed.c -o timed"))
                .exits(0);
        }
        rig
    }

    /// Spaces part the words. A first word of `pmcount` stands for the program under test.
    pub fn command(&self, line: &str) -> Command {
        let mut words = line.split_whitespace();
        let mut command = Command::new(match words.next().unwrap() {
            "pmcount" => format!("/proc/self/fd/{}", PROGRAM.as_raw_fd()),
            other => other.to_owned(),
        });
        command.args(words).current_dir(self.0.path(""));
        command.env("TMPDIR", self.0.path(""));
        command
    }

    pub fn run(&self, line: &str) -> Run {
        Run::of(&mut self.command(line))
    }

    /// The numbers that `timed` prints under the clock.
    #[track_caller]
    pub fn readings(&self, source: Source, options: &str, arguments: &str) -> Vec<i64> {
        let line = format!(
            "pmcount run -q --clock {} {options} ./timed {arguments}",
            source.event
        );
        let run = self.run(&line).exits(0);
        assert_eq!(run.stderr, "");
        (run.stdout.split_whitespace().map(|it| it.parse().unwrap())).collect()
    }
}
