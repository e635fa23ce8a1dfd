//! The benchmark harnesses: how each one lists its benchmarks, runs one, and reads the clock.

mod bencher;
mod calibrated;
mod criterion;
mod divan;
mod libtest;
mod listing;

use std::fs::File;
use std::path::Path;

use anyhow::Context;
use object::read::elf::ElfFile64;
use object::{LittleEndian, Object, ObjectSection, ReadCache};
use serde::{Deserialize, Serialize};

use super::problem::Problem;
use super::sampler::Protocol;
pub use listing::{Executable, Listed, Listing};

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
pub enum Harness {
    Criterion,
    Divan,
    Bencher,
    Libtest,
}

/// How to run one benchmark.
pub struct Invocation {
    pub arguments: Vec<String>,
    pub protocol: Box<dyn Protocol + Send>,
}

impl Harness {
    /// Cargo does not tell a target's harness, and running an unknown program to ask it could do
    /// anything. So this looks for a symbol that each harness has.
    pub fn of(executable: &Path) -> Result<Self, Problem> {
        let symbols = symbol_names(executable)
            .with_context(|| format!("cannot read the symbols of {executable:?}"))?;
        let marks = [
            (Self::Criterion, criterion::SYMBOLS),
            (Self::Divan, divan::SYMBOLS),
            (Self::Bencher, bencher::SYMBOLS),
            (Self::Libtest, libtest::SYMBOLS),
        ];
        let found = (marks.iter()).find(|(_, marks)| marks.iter().any(|it| symbols.contains(it)));
        found.map(|(harness, _)| *harness).ok_or_else(|| {
            Problem::uncountable(match symbols.is_empty() {
                true => "its symbols were stripped, by a flag that is not in the profile",
                false => "its harness is none of criterion, divan, libtest and bencher",
            })
        })
    }

    pub fn list(self, program: &Executable) -> Listing {
        let mut benchmarks = Vec::new();
        let outcome = match self {
            Self::Criterion => criterion::list(program, &mut benchmarks),
            Self::Divan => divan::list(program, &mut benchmarks),
            Self::Bencher => bencher::list(program, &mut benchmarks),
            Self::Libtest => libtest::list(program, &mut benchmarks),
        };
        Listing {
            benchmarks,
            problem: outcome.err(),
        }
    }

    /// The run takes a sample of `iterations`, where the harness has to be told beforehand.
    /// `target` is the name of the benchmark's crate.
    pub fn invocation(self, benchmark: &Listed, target: &str, iterations: u64) -> Invocation {
        let (arguments, protocol) = match self {
            Self::Criterion => criterion::run(benchmark, target),
            Self::Divan => divan::run(benchmark, iterations),
            Self::Bencher => bencher::run(benchmark, iterations),
            Self::Libtest => libtest::run(benchmark, iterations),
        };
        Invocation {
            arguments,
            protocol,
        }
    }

    /// The variables to set, or to remove, for listing and running.
    pub fn variables(self) -> &'static [(&'static str, Option<&'static str>)] {
        match self {
            Self::Criterion => criterion::VARIABLES,
            Self::Libtest => libtest::VARIABLES,
            Self::Divan | Self::Bencher => &[],
        }
    }
}

fn symbol_names(executable: &Path) -> anyhow::Result<String> {
    let contents = ReadCache::new(File::open(executable)?);
    let file = ElfFile64::<LittleEndian, _>::parse(&contents)?;
    let names = file.section_by_name(".strtab").map(|it| it.data());
    Ok(String::from_utf8_lossy(names.transpose()?.unwrap_or_default()).into_owned())
}
