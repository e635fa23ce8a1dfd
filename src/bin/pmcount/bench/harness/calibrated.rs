//! The timing loop of libtest, which bencher copies.
//!
//! It times one iteration, and divides a millisecond by that to get the length of a sample. So the
//! time that we show for that iteration chooses the length. It then takes 50 samples of that length
//! and 50 that are five times as long, in a loop that has clock reads of its own.

use pmcount::__program::{ClockAnswer, Grouped};

use crate::bench::problem::Problem;
use crate::bench::reads::Read;
use crate::bench::sampler::{Protocol, Stopwatch};

const MILLISECOND: u64 = 1_000_000;
const PAST_THE_LAST_ROUND: u64 = 4_000 * MILLISECOND;
const SAMPLES_OF_A_LENGTH: u64 = 50;
const ITERATIONS_IN_A_ROUND: u64 = SAMPLES_OF_A_LENGTH * (1 + 5);
/// Sample 0 is the single iteration, and sample 1 warms up.
const MEASURED_SAMPLE: u64 = 2;
/// We show this time for each iteration that we think there is, and expect it in the report.
const SHOWN_NANOSECONDS: u64 = 7_654_321;

/// The names of a harness and of its two functions that read the clock.
pub struct HarnessNames {
    pub harness: &'static str,
    pub krate: &'static str,
    pub sample: &'static str,
    pub round: &'static str,
}

pub struct Calibrated {
    names: &'static HarnessNames,
    /// How many benchmarks are still to end before ours begins.
    predecessors: usize,
    iterations: u64,
    /// The samples that the current benchmark has ended.
    samples: u64,
    sample_began: Option<u64>,
    is_in_round: bool,
    /// Whether the benchmark is short enough to be run until the harness reports it.
    awaits_report: bool,
    has_begun: bool,
    is_over: bool,
}

impl Calibrated {
    pub fn new(names: &'static HarnessNames, predecessors: usize, iterations: u64) -> Self {
        Self {
            names,
            predecessors,
            iterations,
            samples: 0,
            sample_began: None,
            is_in_round: false,
            awaits_report: false,
            has_begun: false,
            is_over: false,
        }
    }

    fn begin_sample(&mut self, read: &Read, watch: &mut Stopwatch<'_, '_>) -> ClockAnswer {
        self.sample_began = Some(watch.clock());
        if self.predecessors == 0 && self.samples == MEASURED_SAMPLE {
            watch.begin_sample(self.iterations);
            watch.start(read);
        }
        ClockAnswer::Advance(0)
    }

    fn end_sample(&mut self, began: u64, watch: &mut Stopwatch<'_, '_>) -> ClockAnswer {
        let (sample, passed) = (self.samples, watch.clock() - began);
        self.samples += 1;
        let shown = if self.predecessors > 0 {
            MILLISECOND
        } else if sample == 0 {
            // Waits may have made the iteration longer than we would like.
            let shown = passed.max(MILLISECOND / self.iterations);
            self.iterations = (MILLISECOND / shown).max(1);
            shown
        } else {
            let factor = if sample > SAMPLES_OF_A_LENGTH { 5 } else { 1 };
            factor * self.iterations * SHOWN_NANOSECONDS
        };
        if self.predecessors == 0 && sample == MEASURED_SAMPLE {
            watch.stop();
            watch.end_sample();
            self.awaits_report = watch.can_afford(ITERATIONS_IN_A_ROUND);
            if !self.awaits_report {
                return ClockAnswer::End;
            }
        }
        ClockAnswer::Advance(shown.saturating_sub(passed))
    }

    fn end_round(&mut self) -> ClockAnswer {
        self.is_over = self.predecessors == 0;
        self.predecessors = self.predecessors.saturating_sub(1);
        (self.samples, self.is_in_round) = (0, false);
        ClockAnswer::Advance(PAST_THE_LAST_ROUND)
    }
}

impl Protocol for Calibrated {
    fn on_read(
        &mut self,
        read: &Read,
        watch: &mut Stopwatch<'_, '_>,
    ) -> Result<Option<ClockAnswer>, Problem> {
        let function = read.caller_in(&[self.names.krate]);
        let is_sample = function == Some(self.names.sample);
        if !is_sample && function != Some(self.names.round) {
            return Ok(None);
        }
        self.has_begun = true;
        if self.is_over {
            return Ok(Some(ClockAnswer::End));
        }
        let is_sample_due = self.is_in_round == (self.samples > 0);
        let is_round_whole = self.samples == 1 + 2 * SAMPLES_OF_A_LENGTH;
        let answer = match (is_sample, read.is_elapsed, self.sample_began.take()) {
            (true, false, None) if is_sample_due => self.begin_sample(read, watch),
            (true, true, Some(began)) => self.end_sample(began, watch),
            (false, false, None) if self.samples == 1 => {
                self.is_in_round = true;
                ClockAnswer::Advance(0)
            }
            (false, true, None) if is_round_whole => self.end_round(),
            _ => return Err(Problem::unknown_order(self.names.harness)),
        };
        Ok(Some(answer))
    }

    fn reports_nothing(&self, output: &str) -> bool {
        !self.has_begun && output.contains(" ns/iter")
    }

    fn check(&self, output: &str) -> Result<(), Problem> {
        let expected = format!(" {}", Grouped(SHOWN_NANOSECONDS));
        let is_reported = [" ns/iter", ".00 ns/iter"]
            .iter()
            .any(|unit| output.contains(&format!("{expected}{unit}")));
        match is_reported || !self.awaits_report {
            true => Ok(()),
            false => Err(Problem::uncountable(format!(
                "{}'s own report differs from ours, as it does if a benchmark calls `iter` twice",
                self.names.harness
            ))),
        }
    }
}
