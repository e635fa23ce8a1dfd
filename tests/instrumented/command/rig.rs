//! Building small programs, and running them with and without translation.

use std::fs::{self, File};
use std::os::fd::AsRawFd;
use std::os::unix::process::ExitStatusExt;
use std::process::{Command, ExitStatus};
use std::sync::LazyLock;

use pmcount::bench::Summary;
use support::folder::{Folder, Run};

pub const GUEST: (&str, &str) = ("guest.c", include_str!("guest.c"));
/// The translator's cache is near the program in the first two, and far from it in the third.
pub const LINKINGS: [&str; 3] = ["-pie", "-static", "-static-pie"];
/// What the guest's function `spin` runs, but for a few.
pub const SPIN: u64 = 2_000_000;
const EVENTS: &str = "instructions-translated:u,branches-translated:u";

static PROGRAM: LazyLock<File> =
    LazyLock::new(|| File::open(env!("CARGO_BIN_EXE_pmcount")).unwrap());

/// An ordinary user may be unable to enter the build directory, so it is opened before.
pub fn open_program() {
    LazyLock::force(&PROGRAM);
}

pub struct Rig(pub Folder);

pub struct Counted {
    pub status: ExitStatus,
    pub stdout: Vec<u8>,
    pub stderr: String,
    pub summary: Summary,
}

impl Rig {
    pub fn new() -> Self {
        Self(Folder::new())
    }

    pub fn build(&self, program: &str, (name, source): (&str, &str), options: &str) {
        self.0.write(name, source);
        Run::of(&mut self.command(&format!("cc -O1 -pthread {options} {name} -o {program}")))
            .exits(0);
    }

    pub fn with_guest(linking: &str) -> Self {
        let rig = Self::new();
        rig.build("guest", GUEST, linking);
        rig
    }

    /// Spaces part the words. `pmcount` stands for the program under test.
    pub fn command(&self, line: &str) -> Command {
        let pmcount = format!("/proc/{}/fd/{}", std::process::id(), PROGRAM.as_raw_fd());
        let own = format!("/proc/self/fd/{}", PROGRAM.as_raw_fd());
        let mut words = line.split_whitespace();
        let program = words.next().unwrap();
        let mut command = Command::new(if program == "pmcount" { &own } else { program });
        command.args(words.map(|word| if word == "pmcount" { &pmcount } else { word }));
        command
            .current_dir(self.0.path(""))
            .env("TMPDIR", self.0.path(""));
        command
    }

    pub fn stat(&self, options: &str, line: &str) -> Command {
        self.command(&format!(
            "pmcount stat -e {EVENTS} --keep-purge {options} -- {line}"
        ))
    }

    /// A command that fails is counted too.
    pub fn count(&self, options: &str, line: &str) -> Counted {
        let mut stat = self.stat(&format!("--ignore-failure -o results.json {options}"), line);
        let _ = fs::remove_file(self.0.path("results.json"));
        let mut output = stat.output().unwrap();
        let stderr = String::from_utf8(output.stderr).unwrap();
        let saved = fs::read(self.0.path("results.json")).expect(&stderr);
        let table = output.stdout.windows(9).rposition(|it| it == b"1 run of ");
        output.stdout.truncate(table.unwrap_or(0));
        Counted {
            status: output.status,
            stdout: output.stdout,
            stderr,
            summary: serde_json::from_slice(&saved).unwrap(),
        }
    }

    /// What the command prints, and its instructions as a ptrace stepper counts them.
    pub fn step(&self, line: &str) -> (Vec<u8>, u64) {
        self.build("stepper", ("stepper.c", include_str!("stepper.c")), "");
        let output = self.command(&format!("./stepper {line}")).output().unwrap();
        let instructions = String::from_utf8(output.stderr).unwrap().parse().unwrap();
        (output.stdout, instructions)
    }

    /// Checks that the command prints the same and ends in the same way as it does alone.
    #[track_caller]
    pub fn count_as_native(&self, line: &str) -> Counted {
        let native = self
            .command(&format!("setarch -R {line}"))
            .output()
            .unwrap();
        let counted = self.count("", line);
        let text = |bytes| String::from_utf8_lossy(bytes).into_owned();
        assert_eq!(
            text(&counted.stdout),
            text(&native.stdout),
            "{line}: {}",
            counted.stderr
        );
        let ending = |status: ExitStatus| (status.code(), status.signal());
        assert_eq!(ending(counted.status), ending(native.status), "{line}");
        counted
    }
}

impl Counted {
    /// Instructions and branches.
    pub fn totals(&self) -> [u64; 2] {
        [0, 1].map(|at| self.summary.events()[at].min().unwrap().as_u64().unwrap())
    }

    pub fn in_function(&self, name: &str) -> u64 {
        let functions = self.summary.events()[0].functions().unwrap();
        assert_eq!(functions.total(), self.totals()[0]);
        functions.get(name).map_or(0, |function| function.count())
    }

    #[track_caller]
    pub fn assert_whole(self) -> Self {
        assert_eq!(self.summary.unfinished(), None, "{}", self.stderr);
        self
    }

    #[track_caller]
    pub fn assert_lacks(self, reason: &str) -> Self {
        let is_reason = |note: &String| note.contains("incomplete") && note.contains(reason);
        assert!(
            self.summary.notes().iter().any(is_reason),
            "{}",
            self.stderr
        );
        assert!(self.summary.unfinished().is_some() && self.stderr.contains(reason));
        self
    }
}
