//! The command line of `pmcount bench`.

use std::num::{NonZeroU64, NonZeroUsize};
use std::path::PathBuf;

use super::selection::Selection;
use crate::diff;

/// Count a Cargo project's benchmarks as they are, and compare them with a commit
#[derive(clap::Args)]
#[command(mut_arg("events", |it| it.value_delimiter(',').help(
    "Count these translated events [default: instructions-translated:u,cycles-modelled:u]"
)))]
#[command(mut_arg("ignore_failure", |it| it.hide(true)))]
#[command(mut_arg("ignore_uncounted", |it| it.hide(true)))]
pub struct BenchArguments {
    #[command(flatten)]
    pub selection: Selection,
    /// Count this commit too, and compare with it
    #[arg(long, value_name = "REF")]
    pub base: Option<String>,
    /// Count each commit from A to B in place of the working tree, and name those that made a
    /// benchmark slower
    #[arg(long, value_name = "A..B", conflicts_with = "base")]
    pub commits: Option<String>,
    /// Save the results, for `diff`, `report` and `export`. With --base, give it twice to save the
    /// base's in the first file
    #[arg(short, long, value_name = "FILE")]
    pub output: Vec<PathBuf>,
    /// Count this many benchmarks side by side [default: one for each CPU]
    #[arg(short, long, value_name = "N")]
    pub jobs: Option<NonZeroUsize>,
    /// Give up on a benchmark after this long
    #[arg(long, value_name = "SECONDS", default_value = "300")]
    pub timeout: NonZeroU64,
    #[command(flatten, next_help_heading = "Comparing")]
    pub comparing: diff::DiffOptions,
    #[command(flatten, next_help_heading = "Cargo's options")]
    pub cargo: CargoOptions,
}

#[derive(clap::Args)]
pub struct CargoOptions {
    /// Only this package; can be repeated
    #[arg(short, long, value_name = "SPEC")]
    package: Vec<String>,
    /// All packages of the workspace
    #[arg(long, visible_alias = "all")]
    workspace: bool,
    /// With --workspace, leave this package out
    #[arg(long, value_name = "SPEC")]
    exclude: Vec<String>,
    /// Only this benchmark target; can be repeated
    #[arg(long, value_name = "NAME")]
    bench: Vec<String>,
    /// Only the library's own `#[bench]` functions
    #[arg(long)]
    lib: bool,
    /// Only this binary's `#[bench]` functions; can be repeated
    #[arg(long, value_name = "NAME")]
    bin: Vec<String>,
    /// Only this test target's `#[bench]` functions; can be repeated
    #[arg(long, value_name = "NAME")]
    test: Vec<String>,
    /// All targets, even those that `cargo bench` leaves out
    #[arg(long)]
    all_targets: bool,
    /// Turn these features on
    #[arg(short = 'F', long)]
    features: Vec<String>,
    /// Turn all features on
    #[arg(long)]
    all_features: bool,
    /// Leave the default features off
    #[arg(long)]
    no_default_features: bool,
    /// Build with this profile
    #[arg(long, value_name = "NAME", default_value = "bench")]
    pub profile: String,
    /// Build for this target, which must be x86-64 Linux
    #[arg(long, value_name = "TRIPLE")]
    pub target: Option<String>,
    /// The project's Cargo.toml
    #[arg(long, value_name = "PATH")]
    pub manifest_path: Option<PathBuf>,
    /// Fail if Cargo.lock would change
    #[arg(long)]
    locked: bool,
    /// Use no network
    #[arg(long)]
    offline: bool,
    /// Both --locked and --offline
    #[arg(long)]
    frozen: bool,
}

impl CargoOptions {
    /// The options that every Cargo command takes.
    pub fn common(&self) -> Vec<String> {
        flags(&[
            ("--locked", self.locked),
            ("--offline", self.offline),
            ("--frozen", self.frozen),
        ])
    }

    pub fn features(&self) -> Vec<String> {
        let chosen = flags(&[
            ("--all-features", self.all_features),
            ("--no-default-features", self.no_default_features),
        ]);
        [chosen, each("--features", &self.features)].concat()
    }

    pub fn profile_and_target(&self) -> Vec<String> {
        let profile = vec![format!("--profile={}", self.profile)];
        [profile, each("--target", self.target.as_slice())].concat()
    }

    /// The options that choose packages and their targets.
    pub fn targets(&self) -> Vec<String> {
        [
            each("--package", &self.package),
            each("--exclude", &self.exclude),
            each("--bench", &self.bench),
            each("--bin", &self.bin),
            each("--test", &self.test),
            flags(&[
                ("--workspace", self.workspace),
                ("--lib", self.lib),
                ("--all-targets", self.all_targets),
            ]),
        ]
        .concat()
    }
}

fn flags(flags: &[(&str, bool)]) -> Vec<String> {
    let given = flags.iter().filter(|(_, is_given)| *is_given);
    given.map(|&(flag, _)| flag.to_owned()).collect()
}

fn each(option: &str, values: &[String]) -> Vec<String> {
    values.iter().map(|it| format!("{option}={it}")).collect()
}
