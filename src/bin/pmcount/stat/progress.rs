//! What another thread does during runs, such as drawing a progress bar once they have taken a while.

use std::io::{self, IsTerminal};
use std::sync::mpsc::{self, RecvTimeoutError};
use std::time::Duration;
use std::{panic, thread};

use indicatif::{ProgressBar, ProgressDrawTarget, ProgressStyle};

const PATIENCE: Duration = Duration::from_secs(1);
/// The bar is redrawn seldom, as drawing competes with the command for a CPU.
const REDRAWS_A_SECOND: u8 = 4;

/// Does `work`, and `aside` on another thread if one can be started. `aside` gets a function that waits
/// for the time given, and says whether the work is still going on.
pub fn beside<T, U: Send>(
    work: impl FnOnce() -> T,
    aside: impl FnOnce(&dyn Fn(Duration) -> bool) -> U + Send,
) -> (T, io::Result<U>) {
    let (working, ended) = mpsc::channel::<()>();
    let lasts = move |time| ended.recv_timeout(time) == Err(RecvTimeoutError::Timeout);
    thread::scope(|scope| {
        let other = thread::Builder::new().spawn_scoped(scope, move || aside(&lasts));
        let outcome = work();
        drop(working);
        let joined = other.map(|it| it.join().unwrap_or_else(|it| panic::resume_unwind(it)));
        (outcome, joined)
    })
}

/// Gives `work` a bar for this many runs, which is drawn only if it is wanted and there is a terminal.
pub fn with_bar<T>(runs: usize, is_wanted: bool, work: impl FnOnce(&ProgressBar) -> T) -> T {
    let template = match runs {
        1 => "{spinner} {msg}, {elapsed} so far",
        _ => "{bar:30} {msg}, {elapsed} so far, about {eta} left",
    };
    let style = ProgressStyle::with_template(template).expect("the template is a constant");
    let bar = ProgressBar::with_draw_target(Some(runs as u64), ProgressDrawTarget::hidden())
        .with_style(style);
    let paint = |lasts: &dyn Fn(Duration) -> bool| {
        if lasts(PATIENCE) {
            bar.set_draw_target(ProgressDrawTarget::stderr_with_hz(REDRAWS_A_SECOND));
            bar.tick();
            while lasts(Duration::from_secs(1) / REDRAWS_A_SECOND.into()) {
                bar.tick();
            }
            bar.finish_and_clear();
        }
    };
    match is_wanted && io::stderr().is_terminal() {
        // The results matter more than a bar that could not be drawn.
        true => beside(|| work(&bar), paint).0,
        false => work(&bar),
    }
}
