//! A small repository whose benchmarks use libtest, which needs no other crate and so builds quickly.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use support::folder::{Folder, Run};

pub const LIBRARY: &str = "
#[inline(always)]
pub fn checksum(bytes: &[u8]) -> u32 {
    bytes.iter().fold(0, |sum, &byte| std::hint::black_box(sum + byte as u32))
}

#[inline(never)]
pub fn text(bytes: &[u8]) -> usize {
    std::str::from_utf8(bytes).unwrap().to_uppercase().len()
}
";
const SUITE: &str = r#"
#[bench]
fn pack(b: &mut test::Bencher) {
    b.iter(|| small::checksum(test::black_box(&[1; 200])));
}

// What this runs depends on where its data lies, and a path comes before that.
#[bench]
fn shout(b: &mut test::Bencher) {
    test::black_box(env!("CARGO_MANIFEST_DIR"));
    assert!(!is_x86_feature_detected!("avx512f"), "it sees the real CPU");
    let data = test::black_box(b"the quick brown fox jumps over the lazy dog, again and again");
    b.iter(|| small::text(data) + small::text(&data.to_vec()[1..]));
}
"#;

/// Lists test functions, which run on threads of the harness.
macro_rules! trials {
    ($($body:ident),* $(,)?) => {
        vec![$(support::host_trial(stringify!($body), $body).needing(support::needs::Need::Simulator)),*]
    };
}
pub(crate) use trials;

pub struct Project {
    pub root: PathBuf,
    pub outside: Folder,
}

/// A command that is ended if it hangs, in which Cargo is offline and takes `#![feature(test)]`.
pub fn command(program: &str, folder: &Path) -> Command {
    let mut command = Command::new("timeout");
    command.args(["1800", program]).current_dir(folder);
    command
        .env("CARGO_NET_OFFLINE", "true")
        .env("RUSTC_BOOTSTRAP", "1")
        .env("RUST_BACKTRACE", "0");
    command
        .env("GIT_CONFIG_GLOBAL", "/dev/null")
        .env_remove("CARGO_TARGET_DIR");
    command.env("XDG_CACHE_HOME", env!("CARGO_TARGET_TMPDIR"));
    command
}

pub fn bench_in(folder: &Path, arguments: &[&str]) -> Command {
    let mut bench = command(env!("CARGO_BIN_EXE_pmcount"), folder);
    bench.arg("bench").args(arguments);
    bench
}

impl Project {
    pub fn new() -> Self {
        Self::at("small")
    }

    /// It has one commit.
    pub fn at(path: &str) -> Self {
        let outside = Folder::new();
        let project = Self {
            root: outside.path(path),
            outside,
        };
        project.write(
            "Cargo.toml",
            "[package]\nname = 'small'\nedition = '2024'\n",
        );
        project.write(".gitignore", "/target\nCargo.lock\n");
        project.write(".gitattributes", "/benches export-ignore\n");
        project.write("src/lib.rs", LIBRARY);
        project.write_suite("");
        project.shell("git init --quiet").exits(0);
        project.commit();
        project
    }

    pub fn write(&self, path: &str, text: &str) {
        let path = self.root.join(path);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, text).unwrap();
    }

    /// The usual two benchmarks, and `more`.
    pub fn write_suite(&self, more: &str) {
        self.write(
            "benches/suite.rs",
            &format!("#![feature(test)]\nextern crate test;\n{SUITE}{more}"),
        );
    }

    pub fn slow_down(&self) {
        self.write("src/lib.rs", &LIBRARY.replace("as u32)", "as u32 * 3 % 7)"));
    }

    pub fn commit(&self) {
        self.shell("git add . && git -c user.name=test -c user.email= commit -qm change")
            .exits(0);
    }

    pub fn shell(&self, script: &str) -> Run {
        Run::of(command("sh", &self.root).args(["-ec", script]))
    }

    /// The size and time of every file outside the target folder, git's own among them.
    pub fn state(&self) -> String {
        let script = "find . -path ./target -prune -o -type f -printf '%p %s %T@\\n' | sort";
        self.shell(script).exits(0).stdout
    }

    pub fn bench(&self, arguments: &[&str]) -> Run {
        Run::of(&mut bench_in(&self.root, arguments))
    }

    pub fn gate(&self, more: &[&str]) -> Run {
        self.bench(&[&["--base", "HEAD", "--max-increase", "1%"], more].concat())
    }
}
