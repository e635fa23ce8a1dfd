//! Collecting the events and options, and refusing those that conflict.

use super::ioctl::{Counter, Group, GroupSet};
use super::reader::{GroupReader, Reader};
use super::refusal::{Conflict, Refusal};
use super::request::{
    HandleKind, ListMeaning, Options, Reach, RequestedEvent, Target, choice, environment,
};
use crate::error::{Error, Result};
use crate::event::{self, Event, IntoEvents};
use crate::sys::Fence;

/// The events and options of a handle that is yet to be opened. [`Counter::builder`] and
/// [`Counter::first_of`] make one.
///
/// | Last call | Events | Read | Targets |
/// |---|---|---|---|
/// | [`open`](Self::open) | one | through the kernel | any |
/// | [`group`](Self::group) | up to 1,024 | through the kernel | any |
/// | [`reader`](Self::reader) | one | `rdpmc` | this thread |
/// | [`group_reader`](Self::group_reader) | up to 16 | `rdpmc` | this thread |
///
/// Bad names and options surface at the last call.
///
/// ```
/// use pmcount::{Counter, Target};
///
/// let group = Counter::builder("task-clock,page-faults")
///     .optional("instructions")
///     .target(Target::ThisProcess)
///     .group()?;
/// # Ok::<(), pmcount::Error>(())
/// ```
///
/// # Hybrid CPUs
///
/// An event is opened on each type of core, and the counts are added, so a group must fit every type
/// that the thread may run on. With only one type online or visible, the CPU is treated like any other.
/// A reader uses `read(2)`, because a visit to another type of core leaves no trace in the registers.
/// Instruction counts stay exact when the thread moves, unless it moves in the middle of a read, which
/// gives no value.
///
/// Some events can be counted on only one type of core:
///
/// - A raw code means something different on each type, so it is opened on the P cores alone. Name another
///   type with `cpu_atom/.../`.
/// - One type may lack the event, or its interrupt event may fail the check.
/// - Older Arm kernels, such as 6.1, count events other than `instructions` and `cycles` on one type only.
///
/// A region that ran on another type then has no value and no estimate. In a
/// `GroupReader` that goes for all of its hardware events.
///
/// # What a handle takes
///
/// | What | How much |
/// |---|---|
/// | Descriptors | One for each event and thread, or two for an event that subtracts. `inherit` and topdown metrics can add a few for each thread. All are close-on-exec |
/// | Locked memory | One page for each descriptor that is read with `rdpmc`. `pmcount stat` takes 132 KiB for each CPU |
/// | Memory kept until exit | One page, and about 100 bytes for each distinct event list given to `group()` or `group_reader()` |
///
/// A group is tried on the calling thread to see whether it fits the registers. A reader that is open
/// there can get a group refused that would fit its real target. Events of different PMUs, such as
/// `msr/tsc/` and `cycles`, are switched on one after the other. Under gVisor and QEMU's user mode, each
/// read makes a system call to detect a fork.
#[doc(alias = "perf_event_attr")]
#[derive(Clone, Debug)]
#[must_use = "nothing is counted until the builder's last call"]
pub struct Builder {
    requested: Result<Vec<RequestedEvent>>,
    choice: ListMeaning,
    options: Options,
}

impl Counter {
    /// Starts describing any of the crate's handles.
    ///
    /// `events` is an [`Event`], a string in the syntax of `perf stat -e` such as
    /// `"instructions,cycles"`, or a slice of either.
    ///
    /// ```
    /// let counter = pmcount::Counter::builder("faults").open()?;
    /// assert_eq!(counter.event(), pmcount::Event::PAGE_FAULTS);
    /// # Ok::<(), pmcount::Error>(())
    /// ```
    #[doc(alias("new", "by_name"))]
    pub fn builder(events: impl IntoEvents) -> Builder {
        Builder::new(events)
    }

    /// Like [`builder`](Self::builder), for the first of `events` that this machine can count with
    /// the handle and the options that are asked for.
    ///
    /// The handle's `event` or `events` says which that is, and its `absent` says why not those
    /// before it. A bad name anywhere in the list is an error. If no event opens, the error gives
    /// each reason and has the kind of the first.
    ///
    /// ```
    /// let events = "instructions-minus-irqs:u,instructions-translated:u,wall-time";
    /// let reader = pmcount::Counter::first_of(events).reader()?;
    /// assert!(reader.measure(|| ()).1.value().is_some());
    /// println!("counting {}", reader.event());
    /// for reason in reader.absent() {
    ///     println!("{reason}");
    /// }
    /// # Ok::<(), pmcount::Error>(())
    /// ```
    pub fn first_of(events: impl IntoEvents) -> Builder {
        let builder = Builder::new(events);
        Builder {
            choice: ListMeaning::FirstOf(builder.requested.as_ref().map_or(0, Vec::len)),
            ..builder
        }
    }
}

impl Builder {
    fn new(events: impl IntoEvents) -> Self {
        let required = |(event, braces)| RequestedEvent {
            event,
            optional: false,
            braces,
        };
        let requested =
            event::collect_grouped(events).map(|events| events.into_iter().map(required).collect());
        Self {
            requested,
            choice: ListMeaning::All,
            options: Options::default(),
        }
    }

    /// Replaces the events, and keeps the options.
    pub(crate) fn with_events(self, events: impl IntoEvents) -> Self {
        Self {
            options: self.options,
            ..Self::new(events)
        }
    }

    /// Lets environment variables replace the events, the step limit and the tracing of calls.
    pub(crate) fn with_environment(mut self) -> Result<Self> {
        if let Some(events) = environment::events()? {
            self = self.with_events(events);
            self.choice = ListMeaning::Environment;
        }
        self.options.step_limit = environment::step_limit()?.or(self.options.step_limit);
        self.options.calls = environment::calls()?.unwrap_or(self.options.calls);
        Ok(self)
    }

    pub(crate) fn is_from_environment(&self) -> bool {
        self.choice == ListMeaning::Environment
    }

    /// Whose work a benchmark counts with these options. `None` if it is meant to ignore the rest.
    pub(crate) fn reach(&self) -> Option<Reach> {
        let Options {
            target,
            inherit,
            declines_inherit,
            ..
        } = self.options;
        let is_whole_process = target == Target::ThisProcess;
        let is_ours = is_whole_process || target == Target::ThisThread;
        (is_ours && !declines_inherit).then_some(Reach {
            running_threads: is_whole_process,
            new_threads: is_whole_process || inherit,
            new_children: inherit,
        })
    }

    pub(crate) fn targets_this_process(&self) -> bool {
        self.options.target == Target::ThisProcess
    }

    /// Resolves `first_of` or `PMCOUNT_EVENT` by trying lists of events with `open`. Each builder
    /// that `open` gets has a plain list.
    pub(crate) fn choose<H>(self, open: impl Fn(Self) -> Result<H>) -> Result<H> {
        self.choose_for(HandleKind::Group, open)
    }

    fn choose_for<H>(self, handle: HandleKind, open: impl Fn(Self) -> Result<H>) -> Result<H> {
        let open_these = |requested: &[RequestedEvent], passed_over: &[Error]| {
            open(Self {
                requested: Ok(requested.to_vec()),
                choice: ListMeaning::All,
                options: Options {
                    passed_over: passed_over.to_vec(),
                    ..self.options
                },
            })
        };
        let requested = self.list();
        match self.choice {
            ListMeaning::All => open(self),
            ListMeaning::FirstOf(candidates) => {
                let (candidates, rest) = requested?.split_at(candidates);
                choice::first_of(candidates, rest, open_these)
            }
            ListMeaning::Environment => requested
                .and_then(|requested| match (requested, handle) {
                    ([_], _) => open_these(requested, &[]),
                    (_, HandleKind::Counter | HandleKind::Reader) => {
                        choice::first_of(requested, &[], open_these)
                    }
                    _ => choice::most_of(requested, open_these),
                })
                .map_err(environment::blame),
        }
    }

    /// Refuses what a reader takes but a profiler does not.
    pub(crate) fn check_for_profiler(&self) -> Result<()> {
        match self.options.inherit {
            true => Err(Refusal::Conflict(Conflict::ProfilerInherits).of(self.events()?[0])),
            false => Ok(()),
        }
    }

    pub(crate) fn events(&self) -> Result<Vec<Event>> {
        Ok(self.list()?.iter().map(|it| it.event).collect())
    }

    fn list(&self) -> Result<&[RequestedEvent]> {
        self.requested.as_deref().map_err(Clone::clone)
    }

    /// Keeps the first mention of each event that `keep` accepts, which must be at least one. Call
    /// this only on a builder with a plain list, as [`choose`](Self::choose) gives.
    pub(crate) fn keeping(mut self, keep: impl Fn(Event) -> bool) -> Self {
        if let Ok(requested) = &mut self.requested {
            let mut seen = Vec::new();
            requested.retain(|requested| {
                let is_new = !seen.contains(&requested.event);
                seen.push(requested.event);
                is_new && keep(requested.event)
            });
        }
        self
    }

    /// Marks events as optional, and appends those that are not in the list yet.
    ///
    /// Where the machine lacks an optional event or forbids it, opening succeeds, the event's count
    /// is [`Missing::Absent`](crate::Missing::Absent), and the handle's `absent` says why. That goes
    /// for a PMU, an alias or a vendor's name that is unknown here too, but a misspelt generic name
    /// is an error.
    ///
    /// After [`Counter::first_of`], appended events are counted beside the one that is chosen. If the
    /// last candidate is optional, it is absent where no candidate can be counted.
    ///
    /// ```
    /// let group = pmcount::Counter::builder("page-faults").optional("no_such_pmu/event=1/").group()?;
    /// assert_eq!(group.read()?[1].missing(), Some(pmcount::Missing::Absent));
    /// assert_eq!(group.absent().len(), 1);
    /// # Ok::<(), pmcount::Error>(())
    /// ```
    pub fn optional(mut self, events: impl IntoEvents) -> Self {
        self.requested = self.requested.and_then(|mut requested| {
            for event in event::collect(events)? {
                if !requested.iter().any(|listed| listed.event == event) {
                    requested.push(RequestedEvent {
                        event,
                        optional: true,
                        braces: None,
                    });
                }
                requested
                    .iter_mut()
                    .for_each(|listed| listed.optional |= listed.event == event);
            }
            // The longer list must keep to the limit too.
            event::collect(Vec::from_iter(requested.iter().map(|it| it.event)))?;
            Ok(requested)
        });
        self
    }

    /// Chooses what to watch. The default is the thread that opens the handle.
    ///
    /// ```
    /// use pmcount::{Counter, Target};
    ///
    /// let mut faults = Counter::builder("page-faults").target(Target::ThisProcess).open()?;
    /// faults.enable()?;
    /// std::thread::spawn(|| vec![1_u8; 64 << 20]).join().unwrap();
    /// assert!(faults.read()?.value() > Some(0));
    /// # Ok::<(), pmcount::Error>(())
    /// ```
    #[doc(alias("pid", "tid", "cpu", "observe_pid", "one_cpu"))]
    pub fn target(mut self, target: Target) -> Self {
        self.options.target = target;
        self
    }

    /// Also counts the threads and child processes that the target starts after the handle is opened.
    ///
    /// A reader can inherit only [translated](Event::INSTRUCTIONS_TRANSLATED) events. It then counts the
    /// threads that a region starts, but no process.
    ///
    /// Repeats and criterion benchmarks count other threads unasked. With `inherit(false)` they count
    /// their target alone, and do not look for work that was done elsewhere.
    ///
    /// ```
    /// let mut faults = pmcount::Counter::builder("page-faults").inherit(true).open()?;
    /// let (_, count) = faults.measure(|| std::process::Command::new("true").status());
    /// assert!(count.value() > Some(10));
    /// # Ok::<(), pmcount::Error>(())
    /// ```
    pub fn inherit(mut self, inherit: bool) -> Self {
        self.options.inherit = inherit;
        self.options.declines_inherit = !inherit;
        self
    }

    /// Has the kernel start counting in each task of the target when it next executes a program.
    ///
    /// With [`inherit`](Self::inherit), this counts a command from its first instruction, and nothing
    /// of the thread that starts it. `wall-time` runs from the opening of the handle.
    ///
    /// ```
    /// let faults = pmcount::Counter::builder("page-faults").inherit(true).enable_on_exec(true).open()?;
    /// std::process::Command::new("true").status().unwrap();
    /// assert!(faults.read()?.value() > Some(0));
    /// # Ok::<(), pmcount::Error>(())
    /// ```
    pub fn enable_on_exec(mut self, enable: bool) -> Self {
        self.options.enable_on_exec = enable;
        self
    }

    /// Lets a [`Group`] have more hardware events than there are registers.
    ///
    /// They are split into groups that take turns; events in one `{...}` stay together.
    /// A count that missed part of the region then has
    /// an [`estimate`](crate::Count::estimate) but no value. Software events stay exact.
    #[doc(alias = "scale")]
    pub fn multiplex(mut self, multiplex: bool) -> Self {
        self.options.multiplex = multiplex;
        self
    }

    /// Chooses the instruction that precedes a reader's `rdpmc`.
    #[doc(alias = "serialize")]
    pub fn fence(mut self, fence: Fence) -> Self {
        self.options.fence = fence;
        self
    }

    /// Makes it an error for a reader to fall back to `read(2)` for any event.
    ///
    /// ```
    /// let refused = pmcount::Counter::builder("page-faults").require_rdpmc(true).reader();
    /// assert_eq!(refused.unwrap_err().kind(), pmcount::ErrorKind::Unsupported);
    /// # Ok::<(), pmcount::Error>(())
    /// ```
    pub fn require_rdpmc(mut self, require: bool) -> Self {
        self.options.require_rdpmc = require;
        self
    }

    /// On a hybrid CPU, keeps the thread on one type of core while the reader lives, so that it can use
    /// `rdpmc`. Elsewhere it does nothing.
    ///
    /// The type is the one that an event names, or else the first that the thread may run on: on Intel,
    /// the performance cores. Threads started meanwhile inherit the affinity, and changing it
    /// meanwhile makes counts wrong.
    pub fn pin_to_core_type(mut self, pin: bool) -> Self {
        self.options.pin_to_core_type = pin;
        self
    }

    /// Names the raw event (`umask << 8 | event`) that `instructions-minus-irqs:u` subtracts, in
    /// place of the one chosen for the CPU. It is taken on trust, with a
    /// [caveat](crate::Caveat::DeadIrqEvent) if it does not count at all.
    pub fn irq_event(mut self, config: u64) -> Self {
        self.options.irq_event = Some(config);
        self
    }

    /// Sets the most instructions that [`instructions-stepped:u`](crate::Event::INSTRUCTIONS_STEPPED)
    /// counts in one region. The default is 2,000,000, which takes about 20 s in a virtual machine.
    ///
    /// A longer region finishes at full speed and has no value.
    pub fn step_limit(mut self, instructions: u64) -> Self {
        self.options.step_limit = Some(instructions);
        self
    }

    /// Also traces calls wherever [`Functions`](crate::functions::Functions) are kept for
    /// `instructions-translated:u`, which gives inclusive counts and a call tree.
    ///
    /// The counts are the same, and a region takes longer. Other events ignore it. A region with more
    /// than 1,000,000 call paths has no tree.
    #[doc(alias = "call_graph")]
    pub fn trace_calls(mut self, trace: bool) -> Self {
        self.options.calls = trace;
        self
    }

    /// Opens one event, disabled.
    ///
    /// ```
    /// let faults = pmcount::Counter::builder("page-faults").open()?;
    /// assert!(!faults.is_enabled());
    /// # Ok::<(), pmcount::Error>(())
    /// ```
    ///
    /// # Errors
    /// If a name is bad, options conflict, or the machine cannot count the event; see
    /// [`ErrorKind`](crate::ErrorKind).
    #[doc(alias("build", "perf_event_open"))]
    pub fn open(self) -> Result<Counter> {
        self.choose_for(HandleKind::Counter, |it| {
            GroupSet::open(it.checked(HandleKind::Counter)?, &it.options).map(Counter::new)
        })
    }

    /// Opens several events that start, stop and are read together, disabled.
    ///
    /// Each distinct list of events is kept until the process ends.
    ///
    /// ```
    /// let group = pmcount::Counter::builder("task-clock,page-faults").group()?;
    /// assert_eq!(group.events().len(), 2);
    /// # Ok::<(), pmcount::Error>(())
    /// ```
    ///
    /// # Errors
    /// As [`open`](Self::open), and if the events do not fit in the registers at once.
    #[doc(alias = "build_group")]
    pub fn group(self) -> Result<Group> {
        self.choose(|it| {
            GroupSet::open(it.checked(HandleKind::Group)?, &it.options).map(Group::new)
        })
    }

    /// Opens one event for cheap reads on this thread. It counts from now on.
    ///
    /// ```
    /// let reader = pmcount::Counter::builder("wall-time").reader()?;
    /// assert_eq!(reader.path(), pmcount::ReadPath::Clock);
    /// # Ok::<(), pmcount::Error>(())
    /// ```
    ///
    /// # Errors
    /// As [`open`](Self::open). Any target but this thread is a conflict.
    pub fn reader(self) -> Result<Reader> {
        self.choose_for(HandleKind::Reader, |it| {
            Reader::open(it.checked(HandleKind::Reader)?, &it.options)
        })
    }

    /// Opens up to [`GroupReader::MAX_EVENTS`] events for cheap reads on this thread.
    ///
    /// ```
    /// let readers = pmcount::Counter::builder("page-faults,wall-time").group_reader()?;
    /// assert_eq!(readers.events().len(), 2);
    /// # Ok::<(), pmcount::Error>(())
    /// ```
    ///
    /// # Errors
    /// As [`reader`](Self::reader), and if the events do not fit in the registers at once.
    pub fn group_reader(self) -> Result<GroupReader> {
        self.choose(|it| GroupReader::open(it.checked(HandleKind::GroupReader)?, &it.options))
    }

    /// Whether a reader, which has the cheapest read, can take these events and options.
    pub(crate) fn suits_a_reader(&self) -> bool {
        let requested = self.list().unwrap_or_default();
        let needs_reader = (requested.iter()).any(|it| it.event.instrument().is_some());
        let fits = requested.len() <= GroupReader::MAX_EVENTS;
        needs_reader || fits && self.options.conflict_with_reader().is_none()
    }

    fn checked(&self, handle: HandleKind) -> Result<&[RequestedEvent]> {
        let requested = self.list()?;
        match Conflict::find(requested, handle, &self.options) {
            Some((event, conflict)) => Err(Refusal::Conflict(conflict).of(event)),
            None => Ok(requested),
        }
    }
}
