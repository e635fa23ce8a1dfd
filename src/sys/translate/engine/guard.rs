//! Starting, pausing and ending the translation of this thread, and reading its totals.
//!
//! Each operation steps out, does its work natively and steps back in. So what a region counts of
//! it is the same few instructions every time, however much work there is.

use std::cell::Cell;
use std::marker::PhantomData;
use std::panic::{RefUnwindSafe, UnwindSafe};
use std::ptr;
use std::sync::atomic::{AtomicU64, Ordering};

use super::dispatcher::dispatch;
use super::ending::{is_orphan, stop_counting};
use super::pool::translator::{Detail, Shared, Translator};
use super::process::Process;
use super::switch::step_in;
use super::{family, handlers, pages, pool, process};
use crate::sys::missing::Missing;
use crate::sys::step_state;
use crate::sys::translate::types::{CannotTranslate, Request, Totals};
use crate::translate::layout::TableSize;

thread_local! {
    /// Constant and without a destructor, so that a signal handler may use it.
    static THREAD: GuardState = const {
        GuardState {
            latest: Cell::new(None),
            innermost: Cell::new(None),
            failure: Cell::new(Missing::NotTranslating),
            guards: Cell::new(0),
            stretches: AtomicU64::new(0),
        }
    };
}

type Hold = Result<&'static Translator, Missing>;

struct GuardState {
    /// The translator that is likeliest to be warm.
    latest: Cell<Option<&'static Shared>>,
    /// What the newest guard holds. It explains a reading that finds the thread running natively.
    /// A signal may come between any two stores, so each cell is one word that is valid alone.
    innermost: Cell<Option<&'static Translator>>,
    failure: Cell<Missing>,
    guards: Cell<usize>,
    stretches: AtomicU64,
}

impl GuardState {
    fn innermost(&self) -> Hold {
        self.innermost.get().ok_or(self.failure.get())
    }

    fn replace_innermost(&self, hold: Hold) -> Hold {
        let before = self.innermost();
        self.failure
            .set(hold.err().unwrap_or(Missing::NotTranslating));
        self.innermost.set(hold.ok());
        before
    }
}

/// Does `work` natively. It gets the translator that the thread was running in, and returns the one
/// to go on in.
#[inline(always)]
pub(super) fn natively<T>(
    work: impl FnOnce(Option<&'static Translator>) -> (Option<&'static Translator>, T),
) -> T {
    let (next, result) = work(Translator::step_out());
    if let Some(translator) = next {
        // SAFETY: the thread has stepped out, and each `work` returns a translator that it holds.
        unsafe { step_in(translator.held.enter.get()) };
    }
    result
}

/// While any lives, its thread runs translated, unless something has ended that.
pub(crate) struct Translation {
    pub(super) hold: Hold,
    outer: Hold,
    inherits: bool,
    this_thread: PhantomData<*const ()>,
}

// A panic cannot leave a translator half changed: all such work is done outside the user's code.
impl UnwindSafe for Translation {}
impl RefUnwindSafe for Translation {}

impl Translation {
    /// If translation cannot start, readings say why.
    #[inline(never)]
    pub fn begin(request: Request) -> Self {
        natively(|running| {
            let translation = Self::join_or_start(running, request, Detail::Totals);
            (translation.hold.ok(), translation)
        })
    }

    /// The detail is for a thread that was running natively. A region that is open keeps its own.
    #[inline(always)]
    pub(super) fn join_or_start(
        running: Option<&'static Translator>,
        request: Request,
        detail: Detail,
    ) -> Self {
        let running = running.filter(|translator| !dismiss_if_orphan(translator));
        if let Some(translator) = running {
            translator.held.guards.update(|guards| guards + 1);
        }
        let hold = running.map_or_else(|| start(detail), Ok);
        if let Ok(translator) = hold {
            translator.count_also(request.quantities);
            translator
                .held
                .inheriting_guards
                .update(|guards| guards + u32::from(request.inherit));
        }
        Self::new(hold, hold, request.inherit)
    }

    fn new(hold: Hold, explanation: Hold, inherits: bool) -> Self {
        THREAD.with(|thread| {
            thread.guards.update(|guards| guards + 1);
            Self {
                hold,
                outer: thread.replace_innermost(explanation),
                inherits,
                this_thread: PhantomData,
            }
        })
    }

    /// Returns whether the thread still holds the translator.
    fn release(&self, running: Option<&'static Translator>) -> bool {
        THREAD.with(|thread| {
            thread.guards.update(|guards| guards - 1);
            let _ = thread.replace_innermost(if thread.guards.get() == 0 {
                Err(Missing::NotTranslating)
            } else {
                self.outer
            });
        });
        let Ok(translator) = self.hold else {
            return false;
        };
        let held = &translator.held;
        if self.inherits {
            held.inheriting_guards.update(|guards| guards - 1);
            if held.inheriting_guards.get() == 0 {
                held.stretches[1].set(None);
                family::disown(translator);
            }
        }
        held.guards.update(|guards| guards - 1);
        if held.guards.get() > 0 {
            return true;
        }
        let stop_watching = || self.holds(running).then(|| translator.stop_watching());
        if stop_watching().is_none() || !translator.is_in_burst() {
            handlers::unwrap_unless_needed(&**translator);
            stop_watching();
        }
        THREAD.with(|thread| {
            if thread
                .innermost()
                .is_ok_and(|innermost| ptr::eq(innermost, translator))
            {
                let _ = thread.replace_innermost(Err(held.stop.get().unwrap_or(Missing::Escaped)));
            }
        });
        translator.membership.release();
        false
    }

    pub(super) fn holds(&self, translator: Option<&'static Translator>) -> bool {
        self.hold.ok().map(ptr::from_ref) == translator.map(ptr::from_ref)
    }
}

impl Drop for Translation {
    #[inline(never)]
    fn drop(&mut self) {
        natively(|running| {
            let goes_on = self.release(running) || !self.holds(running);
            (running.filter(|_| goes_on), ())
        });
    }
}

#[inline]
fn start(detail: Detail) -> Hold {
    if step_state::is_stepping() {
        return Err(Missing::BadNesting);
    }
    let mut held = THREAD
        .with(|thread| thread.latest.get())
        .and_then(Shared::try_hold);
    loop {
        let acquire = || {
            pool::acquire(Process::get(), dispatch, TableSize::Large).map_err(|_| Missing::NoMemory)
        };
        let translator = held.take().map_or_else(acquire, Ok)?;
        // One that a fork has spoilt stays held for good.
        if let Some(absence) = translator.begin_stretch(detail) {
            handlers::wrap_after(absence);
            THREAD.with(|thread| thread.latest.set(Some(translator)));
            return Ok(translator);
        }
    }
}

/// A thread that was left translated has had no check for stale copies since, so it starts afresh.
fn dismiss_if_orphan(translator: &Translator) -> bool {
    let is_orphan = is_orphan(translator);
    if is_orphan {
        family::leave(translator, None);
        translator.membership.release();
    }
    is_orphan
}

/// While one lives, its thread runs natively and nothing is counted. The stretch is not broken.
pub(crate) struct Suspension(Translation);

impl Suspension {
    #[inline(never)]
    pub fn begin() -> Self {
        natively(|running| {
            if let Some(translator) = running {
                translator.held.guards.update(|guards| guards + 1);
                translator.stop_watching();
            }
            let idle = Err(Missing::NotTranslating);
            (
                None,
                Self(Translation::new(running.map_or(idle, Ok), idle, false)),
            )
        })
    }
}

impl Drop for Suspension {
    #[inline(never)]
    fn drop(&mut self) {
        natively(|running| {
            let suspended = self.0.hold.ok();
            // A region that began meanwhile and is still open cannot be followed beside this one.
            if let Some(other) = running.filter(|_| suspended.is_some()) {
                other.held.stop.set(Some(Missing::Escaped));
            }
            (
                suspended
                    .filter(|it| it.resume_watching().map(handlers::wrap_after).is_some())
                    .or(running),
                (),
            )
        });
    }
}

/// The totals of this thread and, if `request` inherits, of the threads that the region started.
#[inline(never)]
pub(crate) fn totals(request: Request) -> Result<Totals, Missing> {
    natively(|running| {
        let totals = running.map_or_else(
            || Err(why_native()),
            |translator| totals_of(translator, request),
        );
        (running, totals)
    })
}

fn totals_of(translator: &Translator, request: Request) -> Result<Totals, Missing> {
    let held = &translator.held;
    // Some other reader's region may be open, which counts less than this one needs.
    if !held.wanted.get().includes(request.quantities)
        || (request.inherit && held.inheriting_guards.get() == 0)
    {
        return Err(Missing::NotTranslating);
    }
    translator.check_descendants(request)?;
    let mut totals = translator.totals(request.quantities);
    if request.inherit {
        totals += family::totals_below(translator)?;
    }
    let stretch = &held.stretches[usize::from(request.inherit)];
    let number = stretch
        .get()
        .unwrap_or_else(|| THREAD.with(|thread| thread.stretches.fetch_add(1, Ordering::Relaxed)));
    stretch.set(Some(number));
    Ok(Totals {
        values: totals,
        stretch: number,
    })
}

#[cold]
pub(super) fn why_native() -> Missing {
    let explain = |translator: &Translator| translator.held.stop.get().unwrap_or(Missing::Escaped);
    THREAD
        .with(|thread| thread.innermost())
        .map_or_else(|stop| stop, explain)
}

/// Ends any translation of this thread. The stepper would otherwise count the copies.
pub(crate) fn make_way_for_stepping() {
    if let Some(translator) = Translator::step_out() {
        stop_counting(translator, Some(Missing::BadNesting));
    }
}

pub(crate) fn check() -> Result<(), CannotTranslate> {
    let _suspension = Suspension::begin();
    if process::has_shadow_stack() {
        return Err(CannotTranslate::ShadowStack);
    }
    handlers::expect_cancellation();
    handlers::unwrap_at_exit();
    let translator = pool::acquire(Process::get(), dispatch, TableSize::Large)?;
    translator.membership.release();
    pages::try_executable_page().map_err(CannotTranslate::ExecutableMemory)
}
