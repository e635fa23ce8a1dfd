//! The series of runs, and what a failure or an interruption does to it.

use std::process::ExitStatus;

use anyhow::ensure;
use pmcount::__program::{Collector, defer_interruptions, interruption};

use super::arguments::Arguments;
use super::process;
use super::progress::Progress;
use super::runner::{Run, Runner};
use super::streams;
use super::witness::{CAUSE, Coverage};

#[derive(Default)]
pub struct Ending {
    pub status: ExitStatus,
    /// Whether every run that was asked for is in the results.
    pub is_complete: bool,
    /// How many of the runs in the results failed.
    pub failed_runs: u64,
    /// Whether a part of a translated command ran natively, and so is missing from the results.
    pub has_gaps: bool,
    /// What a reader of the results needs to know.
    pub notes: Vec<String>,
}

impl Ending {
    fn add(&mut self, run: Run, collector: &mut Collector) {
        if let Some(translated) = run.translated() {
            self.has_gaps |= !translated.gaps().is_empty();
            let explain =
                |gap| format!("the counts are incomplete: {gap}, so it went on uncounted");
            self.notes.extend(translated.gaps().iter().map(explain));
            self.notes
                .extend(translated.left_threads_running().then(|| {
                    "the command left processes running, which are counted only until its end"
                        .to_owned()
                }));
        }
        run.add_to(collector);
    }
}

/// Runs the command until the repeats are done or something stops them. After an error, too,
/// `collector` and `ending` hold what there is.
pub fn make(
    arguments: &Arguments,
    runner: &mut Runner,
    collector: &mut Collector,
    ending: &mut Ending,
) -> anyhow::Result<()> {
    // A request to stop that comes between two runs must not lose the results so far.
    defer_interruptions();
    let total = arguments.warm_up + arguments.repeat;
    let progress = Progress::start(total, !arguments.no_progress);
    if total > 1 {
        let notes = streams::used_up_inputs(runner.input(), &arguments.command);
        ending.notes.extend(notes);
    }
    for at in 0..total {
        let which = match at.checked_sub(arguments.warm_up) {
            Some(at) => format!("run {} of {}", at + 1, arguments.repeat),
            None => format!("warm-up run {} of {}", at + 1, arguments.warm_up),
        };
        if let Some(status) = interruption() {
            ending.status = status;
            ending.notes.push(format!("interrupted before {which}"));
            return Ok(());
        }
        progress.begin(at, &which);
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
            "{:?} ran ({status}), but none of it was counted: {CAUSE}; count a plain copy of it",
            arguments.command[0]
        );
        if coverage == Coverage::Partial {
            ending.notes.push(format!(
                "the counts may be too low, as the command used far more CPU time than was \
                 counted: {CAUSE}"
            ));
        }
        if was_interrupted || !(status.success() || arguments.ignore_failure) {
            // A run that was cut short would be mistaken for the minimum, so it is shown only if
            // there is no other run.
            let shown = if collector.runs() == 0 && coverage != Coverage::Nothing {
                ending.add(run, collector);
                ending.failed_runs += u64::from(!status.success());
                "the figures are that run's"
            } else {
                "it is left out of the figures"
            };
            let loses_more = at + 1 < total || arguments.output.is_some();
            ending.status = status;
            ending.notes.push(match (was_interrupted, loses_more) {
                (true, _) => format!("{which} was interrupted; {shown}"),
                (_, false) => format!("{which} failed ({status}); {shown}"),
                (_, true) => {
                    format!("{which} failed ({status}); {shown}; --ignore-failure would go on")
                }
            });
            return Ok(());
        }
        if at >= arguments.warm_up {
            ending.add(run, collector);
            if !status.success() {
                ending.failed_runs += 1;
                ending.status = status;
            }
        }
    }
    let failed = ending.failed_runs;
    ending.notes.extend((failed > 0).then(|| {
        format!(
            "{failed} of {} runs failed (the last with {})",
            arguments.repeat, ending.status
        )
    }));
    ending.is_complete = true;
    Ok(())
}
