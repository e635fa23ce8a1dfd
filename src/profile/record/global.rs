//! The process-wide profiler, which the macros record to, and switching one on from the environment.

use std::ffi::OsString;
use std::path::PathBuf;
use std::sync::OnceLock;
use std::sync::atomic::{AtomicU64, Ordering};

use super::label::Label;
use super::pause;
use super::profiler::{Profiler, Span};
use super::sink::FinishCause;
use crate::counter::Counter;
use crate::counter::environment::variable;
use crate::error::{Error, Result};
use crate::event::Event;
use crate::profile::error::ProfileError;
use crate::sys;

/// A disabled profiler is never stored here, so that one test tells whether to record.
static GLOBAL: OnceLock<Profiler> = OnceLock::new();

impl Profiler {
    /// Makes this the process-wide profiler, which [`span!`](crate::span!), [`hit!`](crate::hit!) and
    /// [`blocked!`](crate::blocked!) record to. Installing a disabled profiler does nothing.
    ///
    /// Keep the result in `main`. The profile is finished when that is dropped, or else by
    /// `process::exit`. It is marked as cut short after a panic in `main`, and if the process exits
    /// with an error without having called [`finish`](Installed::finish).
    ///
    /// ```
    /// fn parse() {
    ///     let _span = pmcount::span!("parse");
    /// }
    ///
    /// let profile = pmcount::Profiler::from_env()?.install()?;
    /// parse();
    /// profile.finish()?;
    /// # Ok::<(), pmcount::Error>(())
    /// ```
    ///
    /// # Errors
    /// If the process has installed one before, even one that has finished.
    #[doc(alias("set_global_default"))]
    pub fn install(self) -> Result<Installed> {
        extern "C" fn finish_at_exit() {
            // The thread keeps its counters, as it may be inside a translated span.
            let _ = Profiler::global()
                .sink()
                .map(|sink| sink.finish(FinishCause::Implied));
        }

        if self.is_enabled() {
            (GLOBAL.set(self.clone())).map_err(|_| Error::new(ProfileError::Installed))?;
            sys::at_process_exit(finish_at_exit);
        }
        Ok(Installed(self))
    }

    /// The [installed](Self::install) profiler, or a disabled one while there is none.
    #[inline]
    pub fn global() -> &'static Self {
        static DISABLED: Profiler = Profiler::disabled();
        installed().unwrap_or(&DISABLED)
    }
}

/// Finishes the [installed](Profiler::install) profiler when it is dropped.
#[derive(Debug)]
#[must_use = "the profile ends when this is dropped; keep it with `let _profile = ...`"]
pub struct Installed(Profiler);

impl Installed {
    /// Finishes the profile now, and reports a failure, which dropping cannot.
    ///
    /// # Errors
    /// As [`Profiler::finish`].
    pub fn finish(self) -> Result<()> {
        self.0.finish()
    }
}

impl Drop for Installed {
    fn drop(&mut self) {
        let _ = self.0.end(FinishCause::Implied);
    }
}

/// The process-wide profiler, if it records.
#[inline(always)]
pub fn installed() -> Option<&'static Profiler> {
    GLOBAL.get()
}

/// What a macro gives while profiling is off.
#[inline(always)]
pub fn no_span() -> Span {
    Span(None)
}

/// One use of a macro, which keeps its label.
#[derive(Debug)]
pub struct MacroSite {
    text: &'static str,
    /// The label's bits, or 0 until it is made.
    label: AtomicU64,
}

impl MacroSite {
    /// A site whose label is yet to be made.
    pub const fn new(text: &'static str) -> Self {
        Self {
            text,
            label: AtomicU64::new(0),
        }
    }

    /// Its label in the installed profiler.
    #[inline(always)]
    pub fn label(&self) -> Label {
        match self.label.load(Ordering::Acquire) {
            0 => self.make_label(),
            bits => Label(bits),
        }
    }

    #[cold]
    #[inline(never)]
    fn make_label(&self) -> Label {
        let mut label = Label::UNKNOWN;
        pause::outside_spans(&mut || {
            label = Profiler::global().intern(self.text);
            // A span in an allocator can find the lock taken, and must try again next time.
            if label.is_known() {
                self.label.store(label.0, Ordering::Release);
            }
        });
        label
    }
}

/// The steadiest first. Translation and stepping change how the program runs, so they are used only
/// when asked for.
const DEFAULT_EVENTS: [Event; 3] = [
    Event::INSTRUCTIONS_MINUS_IRQS,
    Event::INSTRUCTIONS,
    Event::WALL_TIME,
];

impl Profiler {
    /// A profiler that is [disabled](Self::disabled) unless `PMCOUNT_PROFILE` is set.
    ///
    /// | Variable | Meaning |
    /// |---|---|
    /// | `PMCOUNT_PROFILE` | The file to write. `%p` stands for the process id |
    /// | `PMCOUNT_EVENT` | The events. The default is the first of `instructions-minus-irqs:u`, `instructions:u` and `wall-time` that the machine has |
    /// | `PMCOUNT_STEP_LIMIT` | The [step limit](crate::Builder::step_limit) of an outermost span |
    ///
    /// Of a list, each event is taken in turn if it can be counted beside those taken so far, and the
    /// profile's caveats say why any is left out. So `instructions-minus-irqs:u,instructions-translated:u`
    /// counts with the PMU where there is one, and by translation where there is none.
    ///
    /// ```
    /// let profiler = pmcount::Profiler::from_env()?;
    /// assert_eq!(profiler.is_enabled(), std::env::var_os("PMCOUNT_PROFILE").is_some());
    /// # Ok::<(), pmcount::Error>(())
    /// ```
    ///
    /// # Errors
    /// As [`create`](Self::create), and if a variable is malformed.
    pub fn from_env() -> Result<Self> {
        let Some(path) = variable("PMCOUNT_PROFILE") else {
            return Ok(Self::disabled());
        };
        let mut builder = Counter::first_of(DEFAULT_EVENTS).with_environment()?;
        if !builder.is_from_environment() {
            // Nobody named the events that are passed over, so the profile need not explain them.
            let event = builder.clone().reader()?.event();
            builder = builder.with_events(event);
        }
        Self::with_builder(with_process_id(path), builder)
    }
}

/// The id is padded, as an allocation whose size followed its length would shift the whole heap.
fn with_process_id(path: OsString) -> PathBuf {
    let id = std::process::id();
    let digits: String = (0..7)
        .rev()
        .filter_map(|place| char::from_digit(id / 10_u32.pow(place) % 10, 10))
        .collect();
    path.into_string()
        .map_or_else(PathBuf::from, |path| path.replace("%p", &digits).into())
}
