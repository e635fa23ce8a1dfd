//! Collecting the events and options, and refusing those that conflict.

use super::choice::{self, Choice};
use super::group_set::GroupSet;
use super::plan::Wanted;
use super::refusal::{Conflict, Refusal};
use super::{Counter, Group, GroupReader, Reader, Target, environment, instrumented};
use crate::error::{Error, Result};
use crate::event;
use crate::event::{Event, IntoEvents};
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
#[derive(Clone, Debug)]
#[must_use = "nothing is counted until the builder's last call"]
pub struct Builder {
    wanted: Result<Vec<Wanted>>,
    choice: Choice,
    options: Options,
}

#[derive(Clone, Debug, Default)]
pub(super) struct Options {
    pub target: Target,
    pub inherit: bool,
    pub enable_on_exec: bool,
    pub multiplex: bool,
    pub fence: Fence,
    pub require_rdpmc: bool,
    pub pin_to_core_type: bool,
    pub irq_event: Option<u64>,
    pub step_limit: Option<u64>,
    pub calls: bool,
    /// Why a choice went against other events, for the handle to tell.
    pub passed_over: Vec<Error>,
}

impl Builder {
    pub(super) fn new(events: impl IntoEvents) -> Self {
        let required = |(event, braces)| Wanted {
            event,
            optional: false,
            braces,
        };
        let wanted =
            event::collect_grouped(events).map(|events| events.into_iter().map(required).collect());
        Self {
            wanted,
            choice: Choice::All,
            options: Options::default(),
        }
    }

    pub(super) fn first_of(events: impl IntoEvents) -> Self {
        let builder = Self::new(events);
        Self {
            choice: Choice::FirstOf(builder.wanted.as_ref().map_or(0, Vec::len)),
            ..builder
        }
    }

    /// The same options, for other events.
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
            self.choice = Choice::Environment;
        }
        self.options.step_limit = environment::step_limit()?.or(self.options.step_limit);
        self.options.calls = environment::calls()?.unwrap_or(self.options.calls);
        Ok(self)
    }

    pub(crate) fn is_from_environment(&self) -> bool {
        self.choice == Choice::Environment
    }

    /// Makes the builder's choice of events, by what `open` accepts. The builders that `open` is
    /// given have no choice left.
    pub(crate) fn choose<H>(self, open: impl Fn(Self) -> Result<H>) -> Result<H> {
        self.choose_for(Room::Several, open)
    }

    fn choose_for<H>(self, room: Room, open: impl Fn(Self) -> Result<H>) -> Result<H> {
        let open_these = |wanted: &[Wanted], passed_over: &[Error]| {
            open(Self {
                wanted: Ok(wanted.to_vec()),
                choice: Choice::All,
                options: Options {
                    passed_over: passed_over.to_vec(),
                    ..self.options
                },
            })
        };
        let wanted = self.wanted.as_deref().map_err(Clone::clone);
        match self.choice {
            Choice::All => open(self),
            Choice::FirstOf(candidates) => {
                let (candidates, rest) = wanted?.split_at(candidates);
                choice::first_of(candidates, rest, open_these)
            }
            Choice::Environment => wanted
                .and_then(|wanted| match (wanted, room) {
                    ([_], _) => open_these(wanted, &[]),
                    (_, Room::One) => choice::first_of(wanted, &[], open_these),
                    (_, Room::Several) => choice::most_of(wanted, open_these),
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
        let wanted = self.wanted.as_ref().map_err(Clone::clone)?;
        Ok(wanted.iter().map(|wanted| wanted.event).collect())
    }

    /// Keeps the first mention of each event that `keep` accepts, which must be at least one.
    /// The builder must have no choice left.
    pub(crate) fn keeping(mut self, keep: impl Fn(Event) -> bool) -> Self {
        if let Ok(wanted) = &mut self.wanted {
            let mut seen = Vec::new();
            wanted.retain(|wanted| {
                let is_new = !seen.contains(&wanted.event);
                seen.push(wanted.event);
                is_new && keep(wanted.event)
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
    pub fn optional(mut self, events: impl IntoEvents) -> Self {
        self.wanted = self.wanted.and_then(|mut wanted| {
            for event in event::collect(events)? {
                if !wanted.iter().any(|listed| listed.event == event) {
                    wanted.push(Wanted {
                        event,
                        optional: true,
                        braces: None,
                    });
                }
                wanted
                    .iter_mut()
                    .for_each(|listed| listed.optional |= listed.event == event);
            }
            // The longer list must keep to the limit too.
            event::collect(wanted.iter().map(|listed| listed.event).collect::<Vec<_>>())?;
            Ok(wanted)
        });
        self
    }

    /// Chooses what to watch. The default is the thread that opens the handle.
    pub fn target(mut self, target: Target) -> Self {
        self.options.target = target;
        self
    }

    /// Also counts the threads and child processes that the target starts after the handle is opened.
    ///
    /// A reader can inherit only [translated](Event::INSTRUCTIONS_TRANSLATED) events. It then counts the
    /// threads that a region starts, but no process.
    pub fn inherit(mut self, inherit: bool) -> Self {
        self.options.inherit = inherit;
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
    pub fn multiplex(mut self, multiplex: bool) -> Self {
        self.options.multiplex = multiplex;
        self
    }

    /// Chooses the instruction that precedes a reader's `rdpmc`.
    pub fn fence(mut self, fence: Fence) -> Self {
        self.options.fence = fence;
        self
    }

    /// Makes it an error for a reader to fall back to `read(2)` for any event.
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
    pub fn calls(mut self, trace: bool) -> Self {
        self.options.calls = trace;
        self
    }

    /// Opens one event, disabled.
    ///
    /// # Errors
    /// If a name is bad, options conflict, or the machine cannot count the event; see
    /// [`ErrorKind`](crate::ErrorKind).
    pub fn open(self) -> Result<Counter> {
        self.choose_for(Room::One, |it| {
            GroupSet::open(it.checked(Handle::Counter)?, &it.options).map(Counter::new)
        })
    }

    /// Opens several events that start, stop and are read together, disabled.
    ///
    /// # Errors
    /// As [`open`](Self::open), and if the events do not fit in the registers at once.
    pub fn group(self) -> Result<Group> {
        self.choose(|it| GroupSet::open(it.checked(Handle::Group)?, &it.options).map(Group::new))
    }

    /// Opens one event for cheap reads on this thread. It counts from now on.
    ///
    /// # Errors
    /// As [`open`](Self::open). Any target but this thread is a conflict.
    pub fn reader(self) -> Result<Reader> {
        self.choose_for(Room::One, |it| {
            Reader::open(it.checked(Handle::Reader)?, &it.options)
        })
    }

    /// Opens up to [`GroupReader::MAX_EVENTS`] events for cheap reads on this thread.
    ///
    /// # Errors
    /// As [`reader`](Self::reader), and if the events do not fit in the registers at once.
    pub fn group_reader(self) -> Result<GroupReader> {
        self.choose(|it| GroupReader::open(it.checked(Handle::GroupReader)?, &it.options))
    }

    /// The cheapest handle that can take these events and options.
    pub(crate) fn fit(&self) -> Fit {
        let wanted = self.wanted.as_deref().unwrap_or_default();
        let needs_reader = wanted
            .iter()
            .any(|it| it.event.is_counted_only_in_regions());
        match wanted.len() {
            2.. if needs_reader => Fit::GroupReader,
            _ if needs_reader => Fit::Reader,
            _ if self.options.conflict_with_reader().is_some() => Fit::Group,
            ..=1 => Fit::Reader,
            2..=GroupReader::MAX_EVENTS => Fit::GroupReader,
            _ => Fit::Group,
        }
    }

    fn checked(&self, handle: Handle) -> Result<&[Wanted]> {
        let wanted = self.wanted.as_ref().map_err(Clone::clone)?;
        let instrumented = (wanted.iter()).find_map(|it| Some((it.event, it.event.instrument()?)));
        if let Some((event, instrument)) = instrumented {
            instrumented::check_request(event, instrument, wanted, handle, &self.options)?;
        }
        let conflict = match handle {
            Handle::Counter | Handle::Reader if wanted.len() > 1 => {
                Some(Conflict::SeveralEvents(wanted.len()))
            }
            _ if instrumented.is_some() => None,
            Handle::Counter | Handle::Group => self.options.conflict_with_meter(),
            Handle::Reader | Handle::GroupReader => self.options.conflict_with_reader(),
        };
        conflict.map_or(Ok(wanted), |conflict| {
            Err(Refusal::Conflict(conflict).of(wanted[0].event))
        })
    }
}

pub(crate) enum Fit {
    Reader,
    GroupReader,
    Group,
}

/// How many events a handle takes.
#[derive(Clone, Copy)]
enum Room {
    One,
    Several,
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Handle {
    Counter,
    Group,
    Reader,
    GroupReader,
}

impl Options {
    fn conflict_with_meter(&self) -> Option<Conflict> {
        if self.fence != Fence::Auto || self.require_rdpmc || self.pin_to_core_type {
            Some(Conflict::NotAReader)
        } else {
            ((self.inherit || self.enable_on_exec) && matches!(self.target, Target::Cpu(_)))
                .then_some(Conflict::CpuInherits)
        }
    }

    fn conflict_with_reader(&self) -> Option<Conflict> {
        if self.target != Target::ThisThread {
            Some(Conflict::ReaderTarget(self.target))
        } else if self.inherit || self.enable_on_exec {
            Some(Conflict::ReaderInherits)
        } else {
            self.multiplex.then_some(Conflict::ReaderMultiplexes)
        }
    }
}
