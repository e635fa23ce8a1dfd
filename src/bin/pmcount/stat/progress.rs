//! A progress bar that appears on a terminal, once the runs have taken a while.

use std::io::{self, IsTerminal};
use std::sync::mpsc::{self, RecvTimeoutError, Sender};
use std::thread::{self, JoinHandle};
use std::time::Duration;

use indicatif::{ProgressBar, ProgressDrawTarget, ProgressStyle};

const PATIENCE: Duration = Duration::from_secs(1);
/// The bar is redrawn seldom, as drawing competes with the command for a CPU.
const REDRAWS_A_SECOND: u8 = 4;

pub struct RunProgress {
    bar: ProgressBar,
    /// The thread that draws, which ends when the sender is dropped.
    painter: Option<(Sender<()>, JoinHandle<()>)>,
}

impl RunProgress {
    pub fn start(runs: usize, is_wanted: bool) -> Self {
        let template = match runs {
            1 => "{spinner} {msg}, {elapsed} so far",
            _ => "{bar:30} {msg}, {elapsed} so far, about {eta} left",
        };
        let style = ProgressStyle::with_template(template).expect("the template is a constant");
        let bar = ProgressBar::with_draw_target(Some(runs as u64), ProgressDrawTarget::hidden())
            .with_style(style);
        let painter = (is_wanted && io::stderr().is_terminal()).then(|| paint(bar.clone()));
        Self {
            bar,
            painter: painter.and_then(Result::ok),
        }
    }

    pub fn begin(&self, finished: usize, run: &str) {
        self.bar.set_message(run.to_owned());
        self.bar.set_position(finished as u64);
    }
}

fn paint(bar: ProgressBar) -> io::Result<(Sender<()>, JoinHandle<()>)> {
    let (sender, ended) = mpsc::channel();
    let thread = thread::Builder::new().spawn(move || {
        let lasts = |time| ended.recv_timeout(time) == Err(RecvTimeoutError::Timeout);
        if lasts(PATIENCE) {
            bar.set_draw_target(ProgressDrawTarget::stderr_with_hz(REDRAWS_A_SECOND));
            bar.tick();
            while lasts(Duration::from_secs(1) / REDRAWS_A_SECOND.into()) {
                bar.tick();
            }
            bar.finish_and_clear();
        }
    })?;
    Ok((sender, thread))
}

impl Drop for RunProgress {
    fn drop(&mut self) {
        if let Some((sender, thread)) = self.painter.take() {
            drop(sender);
            // The results matter more than a bar that could not be drawn.
            let _ = thread.join();
        }
    }
}
