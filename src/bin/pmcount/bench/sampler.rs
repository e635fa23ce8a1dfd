//! Taking a sample of a benchmark, from our own counts between its harness's reads of the clock.

use std::collections::BTreeSet;

use pmcount::__program::{
    ClockAnswer, ClockRead, ClockWatcher, EventTotals, RunSnapshot, Unwinder,
};
use pmcount::Event;

use super::length;
use super::problem::Problem;
use super::reads::Read;
use super::transcript::Transcript;

/// What is known of the order in which a harness reads the clock.
pub trait Protocol {
    /// Returns `None` for a read that means nothing to the harness.
    fn on_read(
        &mut self,
        read: &Read,
        watch: &mut Stopwatch<'_, '_>,
    ) -> Result<Option<ClockAnswer>, Problem>;

    /// Compares what we took for the iterations with what the harness has printed.
    fn check(&self, output: &str) -> Result<(), Problem>;

    /// Whether the harness has printed that the benchmark gave it nothing to time.
    fn reports_nothing(&self, _output: &str) -> bool {
        false
    }

    /// Whether the function is the harness's own layer over the clock.
    fn wraps_clock(&self, _function: &str) -> bool {
        false
    }
}

/// What a run is for.
#[derive(Clone, Copy, PartialEq)]
pub enum Goal {
    /// Finding how many iterations are enough, starting from this many.
    Length(u64),
    /// The counts by address of this many iterations.
    Addresses(u64),
}

impl Goal {
    pub fn iterations(self) -> u64 {
        let (Self::Length(iterations) | Self::Addresses(iterations)) = self;
        iterations
    }
}

/// Consecutive iterations. The harness measures them in one stretch, or in several with set-up between.
#[derive(Default)]
pub struct BenchSample {
    pub iterations: u64,
    pub stretches: u64,
    pub totals: EventTotals,
    pub addresses: Option<RunSnapshot>,
    /// The functions that hold the timing loop.
    pub holders: BTreeSet<String>,
    /// What it cost to take, set-up included. See [`length::effort`].
    pub effort: u64,
}

pub struct Sampler<'a> {
    pub protocol: Box<dyn Protocol + Send>,
    unwinder: &'a mut Unwinder,
    state: State,
    /// What ended the run, if it did not end by itself.
    pub ending: Option<Result<(), Problem>>,
}

struct State {
    goal: Goal,
    transcript: Transcript,
    advanced: u64,
    has_harness_read: bool,
    other_reads: u64,
    other_reads_in_a_row: u64,
    current: Option<BenchSample>,
    /// The counts at the start of the open stretch.
    started: Option<(EventTotals, Option<RunSnapshot>)>,
    last: Option<BenchSample>,
}

/// A protocol's controls, at one read of the clock.
pub struct Stopwatch<'a, 'b> {
    state: &'a mut State,
    read: &'a mut ClockRead<'b>,
}

impl<'a> Sampler<'a> {
    pub fn new(
        protocol: Box<dyn Protocol + Send>,
        goal: Goal,
        unwinder: &'a mut Unwinder,
        transcript: Transcript,
    ) -> Self {
        Self {
            protocol,
            unwinder,
            state: State {
                goal,
                transcript,
                advanced: 0,
                has_harness_read: false,
                other_reads: 0,
                other_reads_in_a_row: 0,
                current: None,
                started: None,
                last: None,
            },
            ending: None,
        }
    }

    pub fn take_sample(&mut self) -> Option<BenchSample> {
        self.state.last.take()
    }

    pub fn output(&mut self) -> String {
        self.state.transcript.end()
    }
}

impl ClockWatcher for Sampler<'_> {
    fn on_read(&mut self, counts: &mut ClockRead<'_>) -> ClockAnswer {
        let read = Read::of(counts, self.unwinder, |it| self.protocol.wraps_clock(it));
        let state = &mut self.state;
        let answer = match self.protocol.on_read(
            &read,
            &mut Stopwatch {
                state,
                read: counts,
            },
        ) {
            Ok(Some(answer)) => {
                // What ran before the harness's first read depends on paths and on the environment.
                if !std::mem::replace(&mut state.has_harness_read, true) {
                    counts.cool_models();
                }
                state.other_reads_in_a_row = 0;
                answer
            }
            Ok(None) => ClockAnswer::Advance(state.tick()),
            Err(problem) => {
                self.ending.get_or_insert(Err(problem));
                ClockAnswer::End
            }
        };
        match answer {
            ClockAnswer::Advance(nanoseconds) => state.advanced += nanoseconds,
            ClockAnswer::End => _ = self.ending.get_or_insert(Ok(())),
        }
        answer
    }
}

impl State {
    /// How far the clock moves for a read by the benchmark itself. The steps start small, so that they
    /// do not disturb the harness, and grow, so that a loop which waits for a time soon ends.
    fn tick(&mut self) -> u64 {
        const READS_FOR_EACH_NANOSECOND: u64 = 16;
        self.other_reads += 1;
        self.other_reads_in_a_row += 1;
        1 + self.other_reads_in_a_row / READS_FOR_EACH_NANOSECOND
    }
}

impl Stopwatch<'_, '_> {
    /// What this read shows if the clock is not advanced, in nanoseconds since the program's start.
    pub fn clock(&self) -> u64 {
        self.state.advanced + self.read.waited()
    }

    /// The whole lines that the program has printed since the last call.
    pub fn new_output(&mut self) -> String {
        self.state.transcript.new_lines()
    }

    pub fn begin_sample(&mut self, iterations: u64) {
        let has_addresses = self.state.goal == Goal::Addresses(iterations);
        self.state.started = None;
        self.state.current = Some(BenchSample {
            iterations,
            addresses: has_addresses.then(RunSnapshot::default),
            effort: self.effort(),
            ..BenchSample::default()
        });
    }

    /// Starts a stretch. One that is open starts again.
    pub fn start(&mut self, read: &Read) {
        let Some(sample) = &mut self.state.current else {
            return;
        };
        sample.holders.extend(read.holder().map(str::to_owned));
        let snapshot = sample.addresses.is_some().then(|| self.read.snapshot());
        self.state.started = Some((self.read.totals(), snapshot));
    }

    pub fn stop(&mut self) {
        let state = &mut *self.state;
        let Some((sample, (totals, snapshot))) = state.current.as_mut().zip(state.started.take())
        else {
            return;
        };
        sample.stretches += 1;
        sample.totals = sample.totals + (self.read.totals() - totals);
        if let Some((addresses, before)) = sample.addresses.as_mut().zip(snapshot) {
            *addresses += &self.read.snapshot();
            *addresses -= &before;
        }
    }

    /// Whether the sample has a stretch, and none is open.
    pub fn has_whole_stretches(&self) -> bool {
        let has_some = (self.state.current.as_ref()).is_some_and(|it| it.stretches > 0);
        has_some && self.state.started.is_none()
    }

    /// Returns whether the sample is long enough.
    pub fn end_sample(&mut self) -> bool {
        let Some(mut sample) = self.state.current.take() else {
            return false;
        };
        sample.effort = self.effort().saturating_sub(sample.effort);
        let wanted = match self.state.goal {
            Goal::Length(_) => length::wanted(sample.iterations, sample.effort),
            Goal::Addresses(iterations) => iterations,
        };
        self.state.last.insert(sample).iterations >= wanted
    }

    /// Whether this is a benchmark's first and shortest run, and has time for that many more samples.
    pub fn can_afford(&self, samples: u64) -> bool {
        let is_first = self.state.goal == Goal::Length(length::FEWEST);
        let effort = self
            .state
            .last
            .as_ref()
            .map(|it| it.effort.saturating_mul(samples));
        is_first && effort.is_some_and(length::is_affordable)
    }

    fn effort(&self) -> u64 {
        let instructions = self.read.totals().of(Event::INSTRUCTIONS_TRANSLATED);
        length::effort(
            instructions.unwrap_or(0),
            self.state.other_reads,
            self.read.waited(),
        )
    }
}
