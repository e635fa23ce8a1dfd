//! Counting one benchmark. Each run is a new process, steadied as by `pmcount stat --portable`.

use std::collections::{BTreeSet, HashMap, HashSet};
use std::io;
use std::num::NonZeroU64;

use anyhow::Context;
use pmcount::__program::{
    BenchmarkSample, CommandTranslator, CpuChoice, Launch, SAMPLES_FOR_NOISE, Setting, Translated,
    TranslationOptions, Unwinder, counted_benchmark, events_of,
};
use pmcount::bench::Summary;
use pmcount::{Counter, Event};
use serde::{Deserialize, Serialize};

use super::harness::{Executable, Harness, Listed};
use super::length;
use super::problem::{Problem, ProblemKind};
use super::reads::{is_clock, plain_name};
use super::sampler::{BenchSample, Goal, Protocol, Sampler};
use super::selection::Id;
use super::transcript::Transcript;

#[derive(Serialize, Deserialize)]
pub struct Benchmark {
    pub id: Id,
    pub program: Executable,
    pub harness: Harness,
    pub listed: Listed,
    pub events: Vec<String>,
    pub own_crates: BTreeSet<String>,
}

#[derive(Serialize, Deserialize)]
pub struct Counted {
    pub summary: Summary,
    /// Whether something that it started may still be running.
    pub left_processes: bool,
}

struct BenchRunner<'a> {
    benchmark: &'a Benchmark,
    /// Those that were asked for, and the instructions, which decide a sample's length.
    events: Vec<Event>,
    unwinder: &'a mut Unwinder,
    left_processes: bool,
    settings: Vec<Setting>,
}

struct BenchmarkRun {
    sample: BenchSample,
    translated: Translated,
    protocol: Box<dyn Protocol + Send>,
}

/// The run that finds the sample's length and the one that records it show whether the count repeats.
/// If it does not, more runs give its noise.
pub fn count(benchmark: &Benchmark, unwinder: &mut Unwinder) -> Result<Counted, Problem> {
    let names = benchmark.events.join(",");
    let events = events_of(&Counter::builder(names.as_str())).context("bad events")?;
    let mut runner = BenchRunner {
        benchmark,
        events: [&events[..], &[Event::INSTRUCTIONS_TRANSLATED]].concat(),
        unwinder,
        left_processes: false,
        settings: Vec::new(),
    };
    let trial = runner.find_length()?;
    let first = runner.record(trial.iterations)?;
    let repeats = first.sample.iterations == trial.iterations
        && (events.iter().filter(|it| !it.is_modelled()))
            .all(|&event| first.sample.totals.of(event) == trial.totals.of(event));
    let mut samples = vec![runner.without_reads(first)?];
    while !repeats && samples.len() < SAMPLES_FOR_NOISE {
        let run = runner.record(trial.iterations)?;
        samples.push(runner.without_reads(run)?);
    }

    let Benchmark { id, own_crates, .. } = benchmark;
    let id = [&*id.package, &id.target, &benchmark.listed.name];
    let summary = counted_benchmark(id, &events, &samples, &runner.settings, |it| {
        is_in(own_crates, it)
    });
    let refused = runner.settings.iter().filter(|it| !it.is_applied());
    let summary = summary.context("its counts are too large")?;
    Ok(Counted {
        summary: refused
            .map(Setting::to_string)
            .fold(summary, Summary::with_note),
        left_processes: runner.left_processes,
    })
}

/// Whether the function, or the trait that it implements for another's type, is in one of the crates.
fn is_in(crates: &BTreeSet<String>, function: &str) -> bool {
    let of_trait = (function.strip_prefix('<')).and_then(|it| Some(it.rsplit_once(" as ")?.1));
    let of_type = function
        .trim_start_matches(['<', '&'])
        .trim_start_matches("mut ");
    let krate = |path: &str| {
        path.split_once("::")
            .is_some_and(|it| crates.contains(it.0))
    };
    krate(of_type) || of_trait.is_some_and(krate)
}

impl BenchRunner<'_> {
    fn find_length(&mut self) -> Result<BenchSample, Problem> {
        let mut asked = length::FEWEST;
        loop {
            let sample = self.run(Goal::Length(asked))?.sample;
            let wanted = length::wanted(sample.iterations, sample.effort);
            // A harness may give fewer than were asked for, and would do so again.
            if wanted <= sample.iterations.max(asked) {
                return Ok(sample);
            }
            asked = wanted;
        }
    }

    fn record(&mut self, mut iterations: u64) -> Result<BenchmarkRun, Problem> {
        loop {
            let run = self.run(Goal::Addresses(iterations))?;
            match run.sample.addresses {
                Some(_) => return Ok(run),
                // Waits that vary have made the harness stop sooner than before.
                None if run.sample.iterations < iterations => iterations = run.sample.iterations,
                None => {
                    return Err(Problem::uncountable(
                        "its harness ran more iterations than were asked for",
                    ));
                }
            }
        }
    }

    /// Each stretch has the end of one read of the clock, the start of another, and the timing loop's
    /// own start and end. Those run once in it, and the iterations' instructions far more often.
    fn without_reads(&mut self, run: BenchmarkRun) -> Result<BenchmarkSample, Problem> {
        const SEVERAL: u64 = 8;
        let BenchSample {
            iterations,
            stretches,
            holders,
            addresses,
            ..
        } = run.sample;
        let has_long_stretches = iterations >= SEVERAL * stretches;
        let mut addresses = addresses.unwrap_or_default();
        let mut plain_names = HashMap::new();
        // An instruction comes up once for each of its costs, and a loop's first turn may have its own.
        let mut in_loop = HashSet::new();
        addresses.take_off(|path, offset, runs| {
            in_loop.extend((runs > stretches).then(|| (path.to_owned(), offset)));
            0
        });
        addresses.take_off(|path, offset, runs| {
            let symbol = self.unwinder.symbol_at(path, offset).unwrap_or_default();
            let name = plain_names
                .entry(symbol)
                .or_insert_with_key(|it| plain_name(it));
            let is_around_loop = has_long_stretches
                && runs == stretches
                && holders.contains(name)
                && !in_loop.contains(&(path.to_owned(), offset));
            match is_around_loop || is_clock(name) || run.protocol.wraps_clock(name) {
                true => stretches,
                false => 0,
            }
        });
        Ok(BenchmarkSample {
            run: run.translated,
            addresses,
            iterations: NonZeroU64::new(iterations).context("it ran no iteration")?,
        })
    }

    fn run(&mut self, goal: Goal) -> Result<BenchmarkRun, Problem> {
        let Benchmark {
            id,
            program,
            harness,
            listed,
            ..
        } = self.benchmark;
        let invocation = harness.invocation(listed, &id.target, goal.iterations());
        let mut command = program.command();
        command.args(invocation.arguments).stdout(io::stderr());
        let options = TranslationOptions {
            is_portable: true,
            keeps_functions: matches!(goal, Goal::Addresses(_)),
            traces_calls: false,
        };
        let mut launch = Launch {
            fixed_addresses: true,
            untimed_purge: true,
            fixed_random: true,
            portable: true,
            has_fixed_cpu: true,
            placement: CpuChoice::Anywhere,
            realtime: false,
            tells_command: false,
        };
        let transcript = Transcript::of_this_process().context("cannot follow its output")?;
        self.unwinder.forget_threads();
        let mut sampler = Sampler::new(invocation.protocol, goal, self.unwinder, transcript);
        let mut translated = None;
        // The models are slow, and have no say in a sample's length.
        let mut events = self.events.clone();
        events.retain(|it| options.keeps_functions || !it.is_modelled());
        let ended = CommandTranslator::new(&mut command, &events, options).and_then(|translator| {
            let report = |settings: &[Setting]| self.settings = settings.to_vec();
            launch.run(&mut command, report, &mut |command, started| {
                let (status, run) = translator.run_watched(command, started, &mut sampler)?;
                translated = Some(run);
                Ok(status)
            })
        });
        let status = ended.context("cannot run it")?.status;
        let translated = translated.context("it was not translated")?;
        self.left_processes |= translated.left_threads_running();

        let output = sampler.output();
        match sampler.ending.take() {
            Some(ending) => ending?,
            None if status.success() && sampler.protocol.reports_nothing(&output) => {
                return Err(Problem::new(
                    ProblemKind::Empty,
                    "it gives its harness nothing to time",
                ));
            }
            None if status.success() => {}
            None => {
                return Err(
                    Problem::failure(format!("it ended with {status}")).with_output(&output)
                );
            }
        }
        if let Some(gap) = translated.gaps().first() {
            return Err(Problem::uncountable(format!(
                "{gap}, so it went on uncounted"
            )));
        }
        let sample = sampler.take_sample().ok_or_else(|| {
            Problem::failure("it ended before its harness had timed it").with_output(&output)
        })?;
        sampler.protocol.check(&output)?;
        Ok(BenchmarkRun {
            sample,
            translated,
            protocol: sampler.protocol,
        })
    }
}
