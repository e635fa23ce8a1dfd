//! What a query system records besides calls: cache hits, waiting, and parents on other threads.

use std::num::NonZeroU32;

use super::label::{Argument, Label};
use super::pause::pause;
use super::profiler::{Profiler, Span};
use crate::profile::format::{PauseCause, Role, tag};

/// A span that other threads can name as their parent, from [`Profiler::current_span`].
#[derive(Clone, Copy, Debug)]
pub struct ParentSpan(Option<(NonZeroU32, u32)>);

impl Profiler {
    /// Records that the result of `label` came from a cache. A hit costs as much as an empty span, and
    /// is not a call.
    ///
    /// ```
    /// # use pmcount::{Profiler, profile::Profile};
    /// # let folder = tempfile::tempdir().unwrap();
    /// # let path = folder.path().join("run.pmprof");
    /// # let profiler = Profiler::create(&path, "wall-time")?;
    /// let typeck = profiler.label("typeck");
    /// drop(profiler.span(typeck));
    /// profiler.hit(typeck);
    /// profiler.hit_with(typeck, 7);
    /// profiler.finish()?;
    ///
    /// let summary = Profile::open(&path)?.summary()?;
    /// assert_eq!((summary.labels()[0].calls(), summary.labels()[0].hits()), (1, 2));
    /// # Ok::<(), pmcount::Error>(())
    /// ```
    #[doc(alias("record_instant_event", "query_cache_hit"))]
    #[inline(always)]
    pub fn hit(&self, label: Label) {
        drop(self.span(label.in_role(Role::Hit)));
    }

    /// Like [`hit`](Self::hit), with an argument.
    #[inline(always)]
    pub fn hit_with(&self, label: Label, argument: impl Into<Argument>) {
        drop(self.span_with(label.in_role(Role::Hit), argument));
    }

    /// Opens a span in which this thread waits for another to finish `label`. It adds to that label's
    /// amounts, and is not a call. A sleeping thread runs no instructions, so record `wall-time` too.
    ///
    /// ```
    /// # use pmcount::{Profiler, profile::Profile};
    /// # let folder = tempfile::tempdir().unwrap();
    /// # let path = folder.path().join("run.pmprof");
    /// # let profiler = Profiler::create(&path, "wall-time")?;
    /// let waiting = profiler.blocked(profiler.label("typeck"));
    /// std::thread::sleep(std::time::Duration::from_millis(1));
    /// drop(waiting);
    /// profiler.finish()?;
    ///
    /// let summary = Profile::open(&path)?.summary()?;
    /// assert!(summary.labels()[0].blocked_amounts()[0].counted() >= 1_000_000);
    /// # Ok::<(), pmcount::Error>(())
    /// ```
    #[doc(alias("query_blocked"))]
    #[inline(always)]
    pub fn blocked(&self, label: Label) -> Span {
        self.span(label.in_role(Role::Blocked))
    }

    /// Like [`blocked`](Self::blocked), with an argument.
    #[inline(always)]
    pub fn blocked_with(&self, label: Label, argument: impl Into<Argument>) -> Span {
        self.span_with(label.in_role(Role::Blocked), argument)
    }

    /// This thread's innermost open span, for other threads to work [under](Self::span_under).
    ///
    /// This writes to the file, so call it once for a batch of tasks. The write is left out of any open
    /// span. The limit is 67,108,864 calls; `finish` reports more.
    #[must_use]
    #[inline(never)]
    pub fn current_span(&self) -> ParentSpan {
        let mut number = None;
        if let Some(recorder) = self.recorder() {
            pause(&recorder, PauseCause::Label, &mut || {
                number = (recorder.thread.get())
                    .and_then(|thread| recorder.sink.add_parent(*thread, &recorder.buffer));
            });
        }
        ParentSpan(self.key.zip(number))
    }

    /// Opens a span whose parent is `parent`, which may have ended. That decides its place in a call
    /// tree or a flame graph, and changes no span's amounts.
    ///
    /// It is an ordinary span if `parent` is from another profiler, or was taken with no span open.
    ///
    /// ```
    /// # use pmcount::{Profiler, profile::Profile};
    /// # let folder = tempfile::tempdir().unwrap();
    /// # let path = folder.path().join("run.pmprof");
    /// # let profiler = Profiler::create(&path, "wall-time")?;
    /// let (build, check) = (profiler.label("build"), profiler.label("check"));
    /// let _build = profiler.span(build);
    /// let parent = profiler.current_span();
    /// std::thread::scope(|scope| {
    ///     scope.spawn(|| {
    ///         let _check = profiler.span_under(parent, check);
    ///     });
    /// });
    /// # Ok::<(), pmcount::Error>(())
    /// ```
    #[inline(always)]
    pub fn span_under(&self, parent: ParentSpan, label: Label) -> Span {
        self.name_next_parent(parent);
        self.span(label)
    }

    /// Like [`span_under`](Self::span_under), with an argument.
    #[inline(always)]
    pub fn span_under_with(
        &self,
        parent: ParentSpan,
        label: Label,
        argument: impl Into<Argument>,
    ) -> Span {
        let argument = argument.into();
        self.name_next_parent(parent);
        self.span_with(label, argument)
    }

    /// The thread's next span takes this record, so nothing of the user's may run in between.
    #[inline(never)]
    fn name_next_parent(&self, parent: ParentSpan) {
        if let Some((_, number)) = parent.0.filter(|(key, _)| Some(*key) == self.key)
            && let Some(recorder) = self.recorder()
        {
            pause(&recorder, PauseCause::Label, &mut || {
                let (buffer, events) = (&recorder.buffer, &recorder.sink.header.events);
                buffer.prepare(number << tag::BITS | tag::UNDER, None);
                let committed = buffer.commit(false, 0, events.iter().map(|_| 0));
                let _ = committed.map_err(|full| buffer.settle(full));
            });
        }
    }
}
