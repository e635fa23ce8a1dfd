//! The series of runs and what a failure or an interruption does to it, or counting with no command.

use std::ops::ControlFlow;
use std::thread;
use std::time::{Duration, Instant};

use anyhow::ensure;
use indicatif::ProgressBar;
use pmcount::__program::{Coverage, defer_interruptions, interruption, is_used_up};

use super::events::Choice;
use super::intervals::{IntervalPrinting, Laps};
use super::progress;
use super::runner::{Run, Runner, Setup};
use super::tally::{DROPPED_COUNTERS, Tally};
use super::watched::CoverageCheck;
use super::{process, streams};

/// A command, and its results.
pub struct Subject<'a> {
    pub runner: Runner<'a>,
    pub tally: Tally,
}

/// Runs the commands in turn, until the repeats are done or something stops them. After an error,
/// too, the tallies hold what there is.
pub fn make(setup: &Setup, subjects: &mut [Subject]) -> anyhow::Result<()> {
    // A request to stop that comes between two runs must not lose the results so far.
    defer_interruptions();
    let total = (setup.warm_up + setup.repeat) * subjects.len();
    let shows_progress = !setup.options.no_progress && setup.intervals.is_none();
    progress::with_bar(total, shows_progress, |bar| {
        make_all(setup, subjects, total, bar)
    })
}

fn make_all(
    setup: &Setup,
    subjects: &mut [Subject],
    total: usize,
    bar: &ProgressBar,
) -> anyhow::Result<()> {
    for Subject { runner, tally } in subjects.iter_mut().filter(|_| total > 1) {
        tally.note(streams::used_up_inputs(&runner.input, &runner.command));
    }
    let unread = |it: &Subject| streams::unread_pipes(&it.runner.input, &it.runner.command);
    let pipes = Vec::from_iter(subjects.iter().map(unread));
    let mut previous = 0;
    for step in 0..total {
        let (round, turn) = round_and_turn(step, subjects.len());
        if let Ok([next, previous]) = subjects.get_disjoint_mut([turn, previous]) {
            next.runner.launcher.follow(&previous.runner.launcher);
        }
        previous = turn;
        if step > 0 && pipes[turn].iter().any(|pipe| is_used_up(*pipe)) {
            let detail = "an earlier run read a pipe to its end, so later ones had no input";
            (subjects[turn].tally).note_gap("the input was used up", detail);
        }
        bar.set_message(setup.name_of(round));
        bar.set_position(step as u64);
        let loses_more = step + 1 < total || setup.saves;
        if subjects[turn].run(setup, round, loses_more)?.is_break() {
            return Ok(());
        }
    }
    for Subject { tally, .. } in subjects {
        let (failed, runs, status) = (tally.failed_runs, setup.repeat, tally.status);
        let note = || format!("{failed} of {runs} runs failed (the last with {status})");
        tally.note((failed > 0).then(note));
        tally.is_complete = true;
    }
    Ok(())
}

/// Each round starts one command later, so that none has the advantage of a fixed place.
fn round_and_turn(step: usize, commands: usize) -> (usize, usize) {
    let round = step / commands;
    (round, (step + round) % commands)
}

impl Setup<'_> {
    fn name_of(&self, round: usize) -> String {
        match round.checked_sub(self.warm_up) {
            Some(at) => format!("run {} of {}", at + 1, self.repeat),
            None => format!("warm-up run {} of {}", round + 1, self.warm_up),
        }
    }
}

impl Subject<'_> {
    fn run(
        &mut self,
        setup: &Setup,
        round: usize,
        loses_more: bool,
    ) -> anyhow::Result<ControlFlow<()>> {
        let (Self { runner, tally }, which) = (self, setup.name_of(round));
        if let Some(status) = interruption() {
            tally.status = status;
            tally.note([format!("interrupted before {which}")]);
            return Ok(ControlFlow::Break(()));
        }
        let run @ Run {
            coverage, ended, ..
        } = runner.run()?;
        let status = ended.status;
        // A signal can reach this process just after the command has died of it.
        let was_interrupted =
            ended.was_interrupted || interruption().is_some() || process::died_of_ctrl_c(status);
        // A signal can end a command before its first instruction.
        ensure!(
            coverage != Coverage::Nothing || was_interrupted,
            "{:?} ran ({status}), but none of it was counted: {DROPPED_COUNTERS}; count a plain copy of it",
            runner.command[0]
        );
        if was_interrupted || !(status.success() || setup.options.ignores_failure()) {
            // A run that was cut short would be mistaken for the minimum, so it is shown only if
            // there is no other run.
            let is_wanted = setup.shows_lone_failure && tally.collector.runs() == 0;
            let shown = if is_wanted && coverage != Coverage::Nothing {
                tally.add(run);
                "the figures are that run's"
            } else {
                "it is left out of the figures"
            };
            tally.status = status;
            tally.note([match (was_interrupted, loses_more) {
                (true, _) => format!("{which} was interrupted; {shown}"),
                (_, false) => format!("{which} failed ({status}); {shown}"),
                (_, true) => {
                    format!("{which} failed ({status}); {shown}; --ignore-failure would go on")
                }
            }]);
            return Ok(ControlFlow::Break(()));
        }
        if round >= setup.warm_up {
            tally.add(run);
        }
        Ok(ControlFlow::Continue(()))
    }
}

/// How soon an exit or a signal is noticed.
const POLL: Duration = Duration::from_millis(20);

/// Counts running processes or the machine, until they have exited or a signal asks for the end.
pub fn count_attached(
    choice: &Choice,
    intervals: Option<&IntervalPrinting>,
    tally: &mut Tally,
) -> anyhow::Result<()> {
    defer_interruptions();
    let mut counters = choice.watched.open(&choice.builder)?;
    let check = CoverageCheck::start(&choice.watched, &choice.builder)?;
    let start = Instant::now();
    counters.start()?;
    let mut laps = intervals.map(Laps::start);
    while interruption().is_none() && !choice.watched.has_ended() {
        match &mut laps {
            Some(laps) if laps.is_unread => break,
            Some(laps) if laps.until_next().is_zero() => laps.print(&mut counters)?,
            _ => thread::sleep(laps.as_ref().map_or(POLL, Laps::until_next).min(POLL)),
        }
    }
    counters.stop()?;
    tally.note_coverage(check.end());
    tally
        .collector
        .push(&counters.read()?, start.elapsed(), None);
    tally.note(counters.caveats());
    tally.is_complete = true;
    laps.map_or(Ok(()), |mut laps| laps.print(&mut counters))
}
