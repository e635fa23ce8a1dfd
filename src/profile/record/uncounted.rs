//! Running the user's own work inside a pause.
//!
//! The file may have no other record between a pause and its resume. So while the work runs, new
//! spans are ignored, and the end of an open span waits until the pause is over.

use std::cell::RefCell;
use std::mem::ManuallyDrop;
use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};
use std::rc::Rc;
use std::thread;

use super::profiler::{Profiler, Span};
use super::recorder::Recorder;
use super::{local, pause};
use crate::sys::{EndReceiver, Stamp};

thread_local! {
    /// The spans that were dropped during the work. It is empty at other times, so it needs no
    /// destructor.
    static DROPPED: ManuallyDrop<RefCell<Vec<Span>>> =
        const { ManuallyDrop::new(RefCell::new(Vec::new())) };
}

impl Profiler {
    /// Runs `work`, and charges it to none of this thread's open spans, in any event or profiler.
    /// Use it for logging, or for a check that only some builds make.
    ///
    /// Spans that begin inside `work` are not recorded, and one that is dropped inside it ends when
    /// `work` does. The call itself adds a few instructions, however long `work` is. Under
    /// `instructions-stepped:u` the work is still stepped, and counts towards the step limit. A
    /// disabled profiler only runs `work`.
    ///
    /// ```
    /// # use pmcount::{Profiler, profile::Profile};
    /// # let folder = tempfile::tempdir().unwrap();
    /// # let path = folder.path().join("run.pmprof");
    /// let profiler = Profiler::create(&path, "page-faults")?;
    /// let span = profiler.span(profiler.label("parse"));
    /// // This touches thousands of new pages.
    /// let dump = profiler.uncounted(|| vec![1_u8; 32 << 20]);
    /// drop(span);
    /// profiler.finish()?;
    ///
    /// let summary = Profile::open(&path)?.summary()?;
    /// let faults = summary.labels()[0].total_amounts()[0].value().unwrap();
    /// assert!(faults < 10);
    /// # Ok::<(), pmcount::Error>(())
    /// ```
    #[doc(alias("pause", "suspend", "exclude"))]
    #[inline(never)]
    pub fn uncounted<T>(&self, work: impl FnOnce() -> T) -> T {
        if !self.is_enabled() {
            return work();
        }
        let (mut work, mut outcome) = (Some(work), None);
        pause::outside_spans(&mut || outcome = work.take().map(run_without_records));
        let (result, dropped_spans) = outcome.expect("a pause always runs its work");
        drop(dropped_spans);
        result.unwrap_or_else(|panic| resume_unwind(panic))
    }
}

/// Catches a panic, so that the pause always gets its resume. Also returns the spans that the caller
/// must end.
fn run_without_records<T>(work: impl FnOnce() -> T) -> (thread::Result<T>, Vec<Span>) {
    let result = local::with_recorders_hidden(|in_span| {
        let _diversions: Vec<_> = (in_span.iter())
            .map(|recorder| recorder.entries.relay.divert_ends::<EndLater>())
            .collect();
        catch_unwind(AssertUnwindSafe(work))
    });
    (result, DROPPED.with(|dropped| dropped.take()))
}

enum EndLater {}

impl EndReceiver<Recorder> for EndLater {
    fn end(recorder: Rc<Recorder>, end_tag: u32, _: Option<Stamp>) {
        DROPPED.with(|dropped| dropped.borrow_mut().push(Span(Some((recorder, end_tag)))));
    }
}
