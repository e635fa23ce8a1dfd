//! criterion 0.3 to 0.8, CodSpeed's fork of it, and `pmcount::criterion`.
//!
//! The samples are the rounds of criterion's warm-up, which have 1, 2, 4, ... iterations until the
//! clock has passed the warm-up time. The clock stands still until a round is long enough, so no
//! setting in the suite's code matters, and the run ends before criterion analyses or saves anything.
//!
//! Every `Bencher::iter*` reads the clock around the whole round. Inside that, it reads the clock
//! around each stretch that it measures, except for `iter_custom`, whose routine does so itself.

use pmcount::__program::ClockAnswer;

use super::listing::{Executable, Listed, Printed};
use crate::bench::problem::Problem;
use crate::bench::reads::Read;
use crate::bench::sampler::{Protocol, Stopwatch};

/// The older mangling spells a trait's methods with dots, and only those are sure to outlast inlining.
pub const SYMBOLS: &[&str] = &[
    "9criterion6report",
    "$criterion..report..",
    "criterion_compat_walltime6report",
    "criterion_compat_walltime..report..",
];

pub const VARIABLES: &[(&str, Option<&str>)] = &[
    // Nothing can be saved under this path. Without one, criterion runs Cargo to find its folder.
    ("CRITERION_HOME", Some("/dev/null/criterion")),
    // This makes criterion print its own account of the warm-up.
    ("CRITERION_DEBUG", Some("1")),
    ("CARGO_CRITERION_PORT", None),
    // `pmcount::criterion` then reads the clock, as criterion's own measurement does.
    ("PMCOUNT_EVENT", Some("wall-time")),
    ("PMCOUNT_RESULTS", None),
    ("PMCOUNT_CALLS", None),
];

const CRATES: [&str; 2] = ["criterion", "codspeed_criterion_compat_walltime"];
const WARM_UP_SECONDS: u64 = 100_000;
const PAST_THE_WARM_UP: u64 = 2 * WARM_UP_SECONDS * 1_000_000_000;
const STAND_STILL: ClockAnswer = ClockAnswer::Advance(0);
/// criterion cuts a longer name to this many bytes, and adds `...`.
const LONGEST_TITLE: usize = 100;

pub fn list(program: &Executable, found: &mut Vec<Listed>) -> Result<(), Problem> {
    let printed = Printed::by(program.command().args(["--list", "--noplot"]))?;
    let mut ids: Vec<&str> = Vec::new();
    for title in printed.names() {
        // criterion numbers the benchmarks that repeat a name, and filters them by that name.
        let repeated = (title.rsplit_once(" #"))
            .filter(|(id, number)| number.parse::<u32>().is_ok() && ids.contains(id));
        let id = repeated.map_or(title, |(id, _)| id);
        found.push(Listed {
            name: title.to_owned(),
            filter: pattern_of(id),
            predecessors: ids.iter().filter(|it| **it == id).count(),
        });
        ids.push(id);
    }
    printed.check_status()?;
    let mut lines = printed.stdout.lines().chain(printed.stderr.lines());
    match lines.any(|it| it.starts_with("Benchmarking ")) {
        true => Err(Problem::uncountable(
            "it has a `Criterion` that ignores the command line; call `configure_from_args` on it",
        )),
        false => Ok(()),
    }
}

/// `--exact` came only with criterion 0.5, and does not help with a name that was cut.
fn pattern_of(id: &str) -> String {
    let cut =
        (id.strip_suffix("...")).filter(|start| start.len() > LONGEST_TITLE - size_of::<char>());
    match cut {
        Some(start) => format!("^{}.", regex_syntax::escape(start)),
        None => format!("^{}$", regex_syntax::escape(id)),
    }
}

pub fn run(benchmark: &Listed, target: &str) -> (Vec<String>, Box<dyn Protocol + Send>) {
    let seconds = WARM_UP_SECONDS.to_string();
    let arguments = [
        &["--noplot", "--color", "never", "--save-baseline", "pmcount"][..],
        &["--sample-size", "10", "--warm-up-time", &seconds],
        &[&benchmark.filter],
    ];
    let warm_up = WarmUp {
        announcement: format!("Benchmarking {}", benchmark.name),
        target: target.to_owned(),
        ..WarmUp::default()
    };
    let arguments = arguments.concat().into_iter().map(str::to_owned);
    (arguments.collect(), Box::new(warm_up))
}

#[derive(Default)]
struct WarmUp {
    /// The line that criterion prints when it starts our benchmark.
    announcement: String,
    has_begun: bool,
    target: String,
    /// How many of criterion's own `Instant::now` have not had their `elapsed` yet.
    depth: u8,
    round: Option<Round>,
    /// Our account of the rounds so far.
    expected: Account,
    /// criterion's account, once the warm-up is over.
    reported: Option<Account>,
    /// Whether the routine of `iter_custom` subtracts two `Instant::now`, and calls no `elapsed`.
    subtracts_instants: bool,
}

#[derive(Clone, Copy, Default, PartialEq)]
struct Account {
    iterations: u64,
    nanoseconds: u64,
}

struct Round {
    method: TimingLoop,
    began: u64,
    /// The reads by the routine of `iter_custom`.
    nows: u64,
    elapseds: u64,
}

#[derive(Clone, Copy, PartialEq)]
enum TimingLoop {
    Iter,
    Batched,
    Custom,
}

impl TimingLoop {
    fn of(function: &str) -> Option<Self> {
        let method = (function.strip_prefix("bencher::Bencher::"))
            .or_else(|| function.strip_prefix("bencher::AsyncBencher::"))?;
        let method = method.trim_start_matches("__codspeed_root_frame__");
        match method.split([':', ' ']).next()? {
            "iter" => Some(Self::Iter),
            "iter_custom" => Some(Self::Custom),
            _ => Some(Self::Batched),
        }
    }
}

impl Protocol for WarmUp {
    fn on_read(
        &mut self,
        read: &Read,
        watch: &mut Stopwatch<'_, '_>,
    ) -> Result<Option<ClockAnswer>, Problem> {
        // A suite's own crate may be named `criterion` too.
        let function = read.caller_in(&CRATES).unwrap_or_default();
        let method = TimingLoop::of(function);
        if method.is_none() && !function.starts_with("measurement::WallTime::") {
            return Ok(self.on_other_read(read, watch));
        }
        let answer = match (self.depth, read.is_elapsed, method) {
            (0, false, Some(method)) => self.begin_round(method, read, watch),
            (1, true, Some(_)) => self.end_round(watch)?,
            (1, false, _) => {
                watch.start(read);
                STAND_STILL
            }
            (2, true, _) => {
                watch.stop();
                STAND_STILL
            }
            // A suite may use the measurement for itself.
            (0, _, None) => return Ok(None),
            _ => return Err(Problem::unknown_order("criterion")),
        };
        self.depth = if read.is_elapsed {
            self.depth - 1
        } else {
            self.depth + 1
        };
        Ok(Some(answer))
    }

    fn check(&self, _: &str) -> Result<(), Problem> {
        match self.reported {
            Some(reported) if reported == self.expected => Ok(()),
            _ => Err(Problem::uncountable(
                "criterion's own account of its iterations differs from ours, as it does if a \
                 benchmark calls `iter` twice",
            )),
        }
    }

    fn wraps_clock(&self, function: &str) -> bool {
        function.starts_with("pmcount::") || function.contains("::measurement::WallTime::")
    }
}

impl WarmUp {
    /// Doubling gives each round one more than all the rounds before it.
    fn next_iterations(&self) -> u64 {
        self.expected.iterations + 1
    }

    fn begin_round(
        &mut self,
        method: TimingLoop,
        read: &Read,
        watch: &mut Stopwatch<'_, '_>,
    ) -> ClockAnswer {
        for line in watch.new_output().lines() {
            self.has_begun |= line.ends_with(&self.announcement);
            self.reported = self
                .reported
                .or(account_in(line).filter(|_| self.has_begun));
        }
        if self.reported.is_some() {
            return ClockAnswer::End;
        }
        if self.has_begun {
            watch.begin_sample(self.next_iterations());
            self.round = Some(Round {
                method,
                began: watch.clock(),
                nows: 0,
                elapseds: 0,
            });
            // A suite's own `Measurement` may read no clock. Any other starts the stretch again.
            if method == TimingLoop::Iter {
                watch.start(read);
            }
        }
        STAND_STILL
    }

    fn end_round(&mut self, watch: &mut Stopwatch<'_, '_>) -> Result<ClockAnswer, Problem> {
        // A predecessor's samples all take no time, so criterion gives it up without an analysis.
        let Some(round) = self.round.take() else {
            return Ok(ClockAnswer::Advance(PAST_THE_WARM_UP));
        };
        let is_first = self.expected.iterations == 0;
        self.expected.iterations += self.next_iterations();
        self.expected.nanoseconds += watch.clock() - round.began;
        if round.method == TimingLoop::Iter {
            watch.stop();
        }
        if is_first && [round.nows, round.elapseds] == [2, 0] {
            self.subtracts_instants = true;
            return Ok(STAND_STILL);
        }
        if round.nows != round.elapseds || !watch.has_whole_stretches() {
            return Err(Problem::uncountable(match round.method {
                TimingLoop::Custom => {
                    "the routine of `iter_custom` does not time its work with pairs of \
                     `Instant::now` and `elapsed`, so it is not clear what it measures"
                }
                _ => "its `Measurement` reads no clock, so its set-up cannot be left out",
            }));
        }
        let leap = if watch.end_sample() {
            PAST_THE_WARM_UP
        } else {
            0
        };
        self.expected.nanoseconds += leap;
        Ok(ClockAnswer::Advance(leap))
    }

    fn on_other_read(&mut self, read: &Read, watch: &mut Stopwatch<'_, '_>) -> Option<ClockAnswer> {
        let round = self.round.as_mut()?;
        if read.is_under("EventMeasurement::open") {
            watch.start(read);
        } else if read.is_under("EventMeasurement::close") {
            watch.stop();
        } else if round.method == TimingLoop::Custom && read.caller_in(&[&self.target]).is_some() {
            // Stretches may nest, or overlap on several threads. Their union is measured.
            let was_timing = round.nows > round.elapseds;
            match read.is_elapsed || (self.subtracts_instants && was_timing) {
                true => round.elapseds += 1,
                false => round.nows += 1,
            }
            match (was_timing, round.nows > round.elapseds) {
                (false, true) => watch.start(read),
                (true, false) => watch.stop(),
                _ => {}
            }
            // The routine may divide by the time.
            return Some(ClockAnswer::Advance(1));
        } else {
            return None;
        }
        Some(STAND_STILL)
    }
}

/// Reads `Completed 7 iterations in 900 nanoseconds, ...`.
fn account_in(line: &str) -> Option<Account> {
    let (iterations, rest) = (line.strip_prefix("Completed ")?).split_once(" iterations in ")?;
    let (nanoseconds, _) = rest.split_once(" nanoseconds, estimated")?;
    Some(Account {
        iterations: iterations.parse().ok()?,
        nanoseconds: nanoseconds.parse().ok()?,
    })
}
