//! The handle that a program records spans with.

use std::fmt;
use std::num::NonZeroU32;
use std::path::Path;
use std::rc::Rc;
use std::sync::Arc;
use std::sync::atomic::{AtomicU32, Ordering};

use super::label::{Argument, Label};
use super::recorder::Recorder;
use super::sink::{FinishCause, Sink};
use super::{local, pause};
use crate::counter::instrumented::Engine;
use crate::counter::{Builder, Counter, Handle, ReadPath};
use crate::cpu::Cpu;
use crate::error::Result;
use crate::event::{Event, IntoEvents};
use crate::profile::format::{EventInfo, Header};
use crate::sys::Relay;

/// Records what each span of a program costs, on any number of threads, to a file.
///
/// Each thread gets its own counters at its first span, and gives them back when it ends. A span
/// takes no lock and allocates nothing. The profiler's own cost is measured, and taken off
/// instruction and branch counts when the file is read.
///
/// ```
/// use pmcount::Profiler;
/// use pmcount::profile::Profile;
///
/// # let folder = tempfile::tempdir().unwrap();
/// # let path = folder.path().join("run.pmprof");
/// // With a PMU, try "instructions-minus-irqs:u,page-faults".
/// let profiler = Profiler::create(&path, "wall-time,page-faults")?;
/// let typeck = profiler.label("typeck");
/// for item in 0..3 {
///     let _span = profiler.span_with(typeck, item);
///     // ... the query's work ...
/// }
/// profiler.finish()?;
///
/// let summary = Profile::open(&path)?.summary()?;
/// assert_eq!(summary.get("typeck").map(|label| label.calls()), Some(3));
/// # Ok::<(), pmcount::Error>(())
/// ```
///
/// # Accuracy
///
/// A self count of user-mode instructions is right to within 6, plus 6 for each direct child, which
/// allows for your code's moves around each call. Allow 12 for a child that is a macro, a hit or a
/// blocked span.
///
/// A profiler that was made on the main thread checks the process's CPU time at the end. If children and
/// threads with no span used over 2 ms, and over 5% as much as the other threads, the profile says so.
/// An installed profiler also marks its profile as cut short if the program exits with an error before
/// `finish`. That needs glibc and a regular file.
///
/// # What is left out of the counts
///
/// Writing the buffer, making labels and starting a thread are left out of every event, in other
/// profilers' spans too. Another profiler's spans, its creation and its `finish` count as your code.
/// Translation is on only while a thread has a span open.
///
/// # Unusual cases
///
/// - If spans are dropped out of order, each instruction goes to the open span that began last.
/// - Writing out a thread's full buffer takes the file's lock. A write error never disturbs the
///   program, and `finish` returns it.
/// - A thread that cannot open its counters, or an optional event, has no value for them, and the
///   profile says why.
/// - Another profiler's label shows as `(unknown label)`.
/// - A crash, or `process::exit` without `finish`, loses what was still buffered. The rest can be read,
///   with a warning. An [installed](Self::install) profiler is finished by `process::exit`.
/// - A forked child records nothing, and leaves the parent's file alone. A program that is executed
///   inherits `PMCOUNT_PROFILE`, so put `%p` in it.
/// - A span in a thread-local's destructor may come after the thread gave its counters back. The thread
///   then opens new ones, and appears a second time under the name `(exiting)`. The `tracing` layer may
///   leave such a span out.
#[doc(alias("SelfProfiler", "self-profile", "perf-record"))]
#[derive(Clone, Default)]
pub struct Profiler {
    /// Unique in the process, or `None` if disabled.
    pub(super) key: Option<NonZeroU32>,
    owner: Option<Arc<Owner>>,
}

/// Shared by the clones of a profiler but not by its threads, so that the last clone ends the file.
struct Owner(Arc<Sink>);

impl Drop for Owner {
    fn drop(&mut self) {
        // A destructor cannot report an error. Callers who want it use `finish`.
        let _ = self.0.finish(FinishCause::Implied);
        local::release_finished();
    }
}

impl Profiler {
    /// Starts a profile of up to 16 events, replacing any file at `path`.
    ///
    /// Hardware events, software events and `wall-time` can be mixed. With no PMU, count
    /// `instructions-translated:u`, alone or with other translated and modelled events.
    /// `instructions-stepped:u` works alone.
    ///
    /// ```
    /// # use pmcount::{Profiler, profile::Profile};
    /// # let folder = tempfile::tempdir().unwrap();
    /// # let path = folder.path().join("run.pmprof");
    /// let profiler = Profiler::create(&path, "wall-time,page-faults")?;
    /// profiler.finish()?;
    /// assert_eq!(Profile::open(&path)?.events()[1].name(), "page-faults:u");
    /// # Ok::<(), pmcount::Error>(())
    /// ```
    ///
    /// # Errors
    /// If the events cannot be counted, in which case the file is not touched, or if the file cannot
    /// be created or another profiler is writing it.
    #[doc(alias("with_counter"))]
    pub fn create(path: impl AsRef<Path>, events: impl IntoEvents) -> Result<Self> {
        Self::with_builder(path, Counter::builder(events))
    }

    /// Like [`create`](Self::create), with the events and options of a reader's builder. Optional
    /// events that are absent are left out, and the profile's caveats say why. That of
    /// [`Counter::first_of`] chooses once, here, for all threads.
    ///
    /// ```
    /// # use pmcount::{Profiler, profile::Profile};
    /// # let folder = tempfile::tempdir().unwrap();
    /// # let path = folder.path().join("run.pmprof");
    /// let builder = pmcount::Counter::first_of("instructions:u,wall-time");
    /// Profiler::with_builder(&path, builder)?.finish()?;
    /// assert_eq!(Profile::open(&path)?.events().len(), 1);
    /// # Ok::<(), pmcount::Error>(())
    /// ```
    ///
    /// # Errors
    /// As [`create`](Self::create).
    pub fn with_builder(path: impl AsRef<Path>, builder: Builder) -> Result<Self> {
        let (header, builder, engine) = builder.choose(describe)?;
        let key = NonZeroU32::new(header.key);
        let sink = Sink::create(path.as_ref(), header, builder, engine)?;
        Ok(Self {
            key,
            owner: Some(Arc::new(Owner(Arc::new(sink)))),
        })
    }

    /// A profiler that records nothing. Each of its spans costs a branch at either end.
    ///
    /// ```
    /// let profiler = pmcount::Profiler::disabled();
    /// let _span = profiler.span(profiler.label("parse"));
    /// assert!(!profiler.is_enabled());
    /// # Ok::<(), pmcount::Error>(())
    /// ```
    pub const fn disabled() -> Self {
        Self {
            key: None,
            owner: None,
        }
    }

    /// Whether spans are recorded, so that work on their arguments can be skipped if not.
    #[inline]
    pub fn is_enabled(&self) -> bool {
        self.key.is_some()
    }

    /// The label for `text`, which is the same each time.
    ///
    /// This takes a lock, so keep the labels of hot spans. Its cost is left out of any open span,
    /// another profiler's too.
    /// Each distinct text stays in memory until `finish`. The limits are 1 MiB of text and
    /// 16,777,216 labels; `finish` reports a label that was past them.
    ///
    /// ```
    /// # use pmcount::{Profiler, profile::Profile};
    /// # let folder = tempfile::tempdir().unwrap();
    /// # let path = folder.path().join("run.pmprof");
    /// # let profiler = Profiler::create(&path, "wall-time")?;
    /// let parse = profiler.label("parse");
    /// assert_eq!(parse, profiler.label("parse"));
    /// assert_ne!(parse, profiler.label("typeck"));
    /// # Ok::<(), pmcount::Error>(())
    /// ```
    #[doc(alias("alloc_string", "intern"))]
    #[must_use]
    #[inline(never)]
    pub fn label(&self, text: &str) -> Label {
        let mut label = Label::UNKNOWN;
        if self.is_enabled() {
            pause::outside_spans(&mut || label = self.intern(text));
        }
        label
    }

    pub(super) fn intern(&self, text: &str) -> Label {
        self.sink().map_or(Label::UNKNOWN, |sink| sink.label(text))
    }

    pub(super) fn sink(&self) -> Option<&Arc<Sink>> {
        self.owner.as_deref().map(|Owner(sink)| sink)
    }

    /// Opens a span, which lasts until it is dropped.
    ///
    /// ```
    /// # use pmcount::{Profiler, profile::Profile};
    /// # let folder = tempfile::tempdir().unwrap();
    /// # let path = folder.path().join("run.pmprof");
    /// # let profiler = Profiler::create(&path, "wall-time")?;
    /// let span = profiler.span(profiler.label("parse"));
    /// drop(span);
    /// profiler.finish()?;
    /// assert_eq!(Profile::open(&path)?.summary()?.labels()[0].label(), "parse");
    /// # Ok::<(), pmcount::Error>(())
    /// ```
    #[doc(alias("start_recording_interval_event", "generic_activity"))]
    #[inline(always)]
    pub fn span(&self, label: Label) -> Span {
        Span(self.recorder().map(|recorder| {
            let end_tag = recorder.entries.relay.begin(&recorder, label.0);
            (recorder, end_tag)
        }))
    }

    /// Opens a span with an argument, such as the query's key: a `u64` or a [`Label`].
    ///
    /// ```
    /// # use pmcount::{Profiler, profile::Profile};
    /// # let folder = tempfile::tempdir().unwrap();
    /// # let path = folder.path().join("run.pmprof");
    /// # let profiler = Profiler::create(&path, "wall-time")?;
    /// drop(profiler.span_with(profiler.label("parse"), profiler.label("main.rs")));
    /// profiler.finish()?;
    ///
    /// let mut profile = Profile::open(&path)?;
    /// let record = profile.next_record()?.unwrap();
    /// assert_eq!(record.argument().unwrap().to_string(), "main.rs");
    /// # Ok::<(), pmcount::Error>(())
    /// ```
    #[doc(alias("from_label_and_arg", "generic_activity_with_arg"))]
    #[inline(always)]
    pub fn span_with(&self, label: Label, argument: impl Into<Argument>) -> Span {
        let Argument { kind, bits } = argument.into();
        Span(self.recorder().map(|recorder| {
            let end_tag = (recorder.entries.begin_with)(&recorder, label.0 | u64::from(kind), bits);
            (recorder, end_tag)
        }))
    }

    /// Writes every thread's spans and closes the file. Spans that are still open are marked
    /// unfinished, and later ones are ignored. A second call gives the same result.
    ///
    /// Dropping the last clone does the same, but cannot report a failure. If either happens during a
    /// panic, the profile is marked as [cut short](crate::profile::Warning::CutShort). So is one
    /// that was only dropped, if the process then exits with an error.
    ///
    /// ```
    /// # use pmcount::{Profiler, profile::Profile};
    /// # let folder = tempfile::tempdir().unwrap();
    /// # let path = folder.path().join("run.pmprof");
    /// # let profiler = Profiler::create(&path, "wall-time")?;
    /// let _still_open = profiler.span(profiler.label("main"));
    /// profiler.finish()?;
    /// assert_eq!(Profile::open(&path)?.summary()?.labels()[0].unfinished(), 1);
    /// # Ok::<(), pmcount::Error>(())
    /// ```
    ///
    /// # Errors
    /// If any write failed, as on a full disk; if labels or parents were past a limit; or in a forked child.
    pub fn finish(&self) -> Result<()> {
        self.end(FinishCause::Asked)
    }

    pub(super) fn end(&self, ending: FinishCause) -> Result<()> {
        let outcome = self.sink().map_or(Ok(()), |sink| sink.finish(ending));
        local::release_finished();
        outcome
    }

    #[inline(always)]
    pub(super) fn recorder(&self) -> Option<Rc<Recorder>> {
        local::current(self.key?).or_else(|| self.find_recorder())
    }
}

/// Tries the events on this thread. Returns the header, a builder for those that are present, and
/// their engine.
fn describe(builder: Builder) -> Result<(Header, Builder, Option<Engine>)> {
    static KEYS: AtomicU32 = AtomicU32::new(0);

    builder.check_for_profiler()?;
    let builder = builder.keeping(|_| true);
    let counters = Handle::open_reader(builder.clone())?;
    let engine = counters.engine();
    let (columns, absent, caveats) = (counters.columns(), counters.absent(), counters.caveats());
    let present: Vec<_> = builder
        .events()?
        .into_iter()
        .zip(columns)
        .filter(|(_, column)| column.path != ReadPath::Absent)
        .collect();
    if let ([], [error, ..]) = (&present[..], absent) {
        return Err(error.clone());
    }
    let events = present.iter().map(|(event, column)| EventInfo {
        name: event.to_string(),
        path: column.path.to_string(),
        unit: event.unit(),
        is_corrected: column.correctable,
        is_interruptible: column.is_interruptible(),
    });
    let header = Header {
        pid: std::process::id(),
        key: KEYS.fetch_add(1, Ordering::Relaxed) % u32::MAX + 1,
        cpu: Cpu::detect().to_string(),
        events: events.collect(),
        caveats: caveats
            .iter()
            .map(ToString::to_string)
            .chain(absent.iter().map(ToString::to_string))
            .collect(),
    };
    let is_present = |event: Event| present.iter().any(|(present, _)| *present == event);
    Ok((header, builder.keeping(is_present), engine))
}

impl fmt::Debug for Profiler {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Profiler")
            .field("enabled", &self.is_enabled())
            .finish_non_exhaustive()
    }
}

/// A region of one thread, which ends when this is dropped: after a panic too, and in any order.
///
/// ```compile_fail,E0277
/// let profiler = pmcount::Profiler::disabled();
/// let span = profiler.span(profiler.label("parse"));
/// std::thread::spawn(move || drop(span));
/// ```
#[doc(alias("TimingGuard"))]
#[must_use = "a span ends when it is dropped; keep it with `let _span = ...`"]
pub struct Span(pub(super) Option<(Rc<Recorder>, u32)>);

impl Drop for Span {
    #[inline(always)]
    fn drop(&mut self) {
        if let Some((recorder, end_tag)) = self.0.take() {
            Relay::end(recorder, |it| &it.entries.relay, end_tag);
        }
    }
}

// A panic cannot leave a recorder half changed.
impl std::panic::UnwindSafe for Span {}
impl std::panic::RefUnwindSafe for Span {}

impl fmt::Debug for Span {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Span").finish_non_exhaustive()
    }
}
