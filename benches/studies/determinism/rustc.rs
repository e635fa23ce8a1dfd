//! Records the installed rustc's own profiles of `memchr`, by a clock that counts instructions.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result, ensure};

pub const EVENT: &str = "instructions-translated:u";

pub struct Rustc {
    program: PathBuf,
    source: PathBuf,
}

impl Rustc {
    pub fn find() -> Result<Self> {
        let sysroot = output_of(Command::new("rustc").arg("--print=sysroot"))?;
        let mut cargo = support::cargo!().command("metadata");
        cargo.args([
            "--format-version=1",
            "--filter-platform",
            env!("PMCOUNT_TARGET"),
        ]);
        let metadata: serde_json::Value = serde_json::from_str(&output_of(&mut cargo)?)?;
        let mut packages = metadata["packages"].as_array().into_iter().flatten();
        let memchr = packages.find(|it| it["name"] == "memchr");
        let source = memchr.and_then(|it| it["targets"][0]["src_path"].as_str());
        Ok(Self {
            program: Path::new(sysroot.trim()).join("bin/rustc"),
            source: source.context("memchr is no longer a dependency")?.into(),
        })
    }

    /// Checks the crate, as `cargo check` would. Every run has the same paths.
    pub fn record(&self, profile: &Path) -> Result<()> {
        let made = profile.with_file_name("made");
        let mut command = Command::new(env!("CARGO_BIN_EXE_pmcount"));
        command.args(["run", "--clock", EVENT, "--per-thread", "--fixed-random"]);
        command
            .arg(&self.program)
            .arg(&self.source)
            .arg("--out-dir")
            .arg(&made);
        command.args(["--crate-name=memchr", "--crate-type=lib", "--edition=2021"]);
        command.args(["--emit=metadata", "--cap-lints=allow"]);
        command.arg(format!("-Zself-profile={}", made.display()));
        output_of(command.env("RUSTC_BOOTSTRAP", "1"))?;
        let mut files = made.read_dir()?.flatten().map(|it| it.path());
        let recorded = files.find(|it| it.extension() == Some("mm_profdata".as_ref()));
        fs::rename(recorded.context("rustc made no profile")?, profile)?;
        Ok(fs::remove_dir_all(made)?)
    }
}

fn output_of(command: &mut Command) -> Result<String> {
    let output = command
        .output()
        .with_context(|| format!("cannot start {command:?}"))?;
    let errors = String::from_utf8_lossy(&output.stderr);
    ensure!(output.status.success(), "{command:?}: {errors}");
    Ok(String::from_utf8(output.stdout)?)
}
