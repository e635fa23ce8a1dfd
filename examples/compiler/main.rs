//! A small query-based compiler, with each query in a profiler span. docs/profiling.md uses it.
//!
//! ```text
//! fn gcd(a: int, b: int): int = if b == 0 then a else gcd(b, a % b);
//! const coprime = gcd(35, 12) == 1;
//! ```
//!
//! `PMCOUNT_PROFILE=run.pmprof cargo run --release --example compiler`
//!
//! Its counts repeat exactly, because each module has a fixed thread, its hasher has no seed, and
//! its queries neither allocate nor wait.

mod check;
mod database;
mod diagnostic;
mod evaluate;
mod generate;
mod index;
mod parse;
mod resolve;

use std::error::Error;
use std::fs::File;
use std::io::{self, Read, Write};
use std::process::ExitCode;
use std::{env, thread};

use pmcount::Profiler;

use database::{Database, Queries, Source};
use resolve::Lookup;

const USAGE: &str = "\
usage: compiler [--regress] [--size MODULES | FILE...]

Compiles each FILE as a module and prints its constants.

  --size MODULES   with no FILE, generate this many modules: 1 to 10000 (default 5)
  --regress        make one query dearer, as a careless change would";

const WORKERS: usize = 3;
const STACK_BYTES: usize = 16 << 20;
const MAX_SOURCE_BYTES: usize = 1 << 20;

struct Options {
    size: usize,
    files: Vec<String>,
    lookup: Lookup,
}

fn main() -> ExitCode {
    if env::args_os().any(|argument| argument == "--help" || argument == "-h") {
        println!("{USAGE}");
        return ExitCode::SUCCESS;
    }
    match options().map(|options| run(&options)) {
        Ok(Ok(status)) => status,
        Ok(Err(error)) => {
            eprintln!("compiler: {error}");
            ExitCode::FAILURE
        }
        Err(problem) => {
            eprintln!("compiler: {problem}\n\n{USAGE}");
            ExitCode::from(2)
        }
    }
}

fn run(options: &Options) -> Result<ExitCode, Box<dyn Error>> {
    let sources: Vec<Source> = match &options.files[..] {
        [] => (0..options.size).map(generate::module).collect(),
        files => files.iter().map(|it| read(it)).collect::<Result<_, _>>()?,
    };

    let profiler = Profiler::from_env()?;
    let queries = Queries::new(&profiler);
    let mut modules: Vec<_> = sources
        .iter()
        .map(|source| Database::new(source, &profiler, queries, options.lookup))
        .collect();
    modules.iter_mut().for_each(Database::index);
    thread::scope(|scope| {
        let share = modules.len().div_ceil(WORKERS);
        for (number, share) in modules.chunks_mut(share).enumerate() {
            thread::Builder::new()
                .name(format!("worker-{number}"))
                .stack_size(STACK_BYTES)
                .spawn_scoped(scope, || share.iter_mut().for_each(Database::compile))?;
        }
        io::Result::Ok(())
    })?;
    profiler.finish()?;

    let (mut status, mut stdout) = (ExitCode::SUCCESS, io::stdout().lock());
    for module in &modules {
        for (name, value) in module.constants() {
            writeln!(stdout, "{name} = {value}")?;
        }
        for diagnostic in module.diagnostics() {
            eprintln!("{}", diagnostic.render(module.source));
            status = ExitCode::FAILURE;
        }
    }
    Ok(status)
}

fn options() -> Result<Options, String> {
    let mut options = Options {
        size: 5,
        files: Vec::new(),
        lookup: Lookup::Table,
    };
    let mut arguments = env::args_os().skip(1);
    while let Some(argument) = arguments.next() {
        match argument.to_str() {
            Some("--regress") => options.lookup = Lookup::Scan,
            Some("--size") => {
                let size = arguments.next().and_then(|it| it.to_str()?.parse().ok());
                options.size = size
                    .filter(|size| (1..=10_000).contains(size))
                    .ok_or("--size takes a number from 1 to 10000")?;
            }
            Some(file) if !file.starts_with('-') => options.files.push(file.to_owned()),
            _ => return Err(format!("cannot use the argument {argument:?}")),
        }
    }
    Ok(options)
}

fn read(path: &str) -> Result<Source, String> {
    let mut text = String::new();
    let limit = MAX_SOURCE_BYTES as u64 + 1;
    match File::open(path).and_then(|file| file.take(limit).read_to_string(&mut text)) {
        Err(error) => Err(format!("cannot read {path:?}: {error}")),
        Ok(length) if length > MAX_SOURCE_BYTES => Err(format!("{path:?} is over 1 MiB")),
        Ok(_) => Ok(Source {
            name: path.to_owned(),
            text,
        }),
    }
}
