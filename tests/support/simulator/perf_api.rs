//! The life of simulated events: open, ioctl, read, inheritance, exec, exit and close.

use nix::errno::Errno;
use nix::unistd::Pid;
use perf_event_open_sys::bindings::{self as perf, perf_event_attr};

use super::Defect;
use super::Quantity;
use super::event::{Event, EventKey, Source, State, Totals};
use super::pmu::Pmu;
use super::software::Software;

/// The arguments of `perf_event_open`, apart from the group.
#[derive(Clone, Copy)]
pub struct Request {
    pub attr: perf_event_attr,
    pub thread: Pid,
    pub cpu: Option<usize>,
}

impl Request {
    pub fn is_hardware(&self) -> bool {
        use perf::{PERF_TYPE_HARDWARE, PERF_TYPE_HW_CACHE, PERF_TYPE_RAW};
        matches!(
            self.attr.type_,
            PERF_TYPE_HARDWARE | PERF_TYPE_HW_CACHE | PERF_TYPE_RAW | super::machine::ATOM_TYPE
        )
    }

    /// An inherited dummy event. Its time is compared with hardware events', so it needs their clock.
    pub fn only_keeps_time(&self) -> bool {
        let dummy = (perf::PERF_TYPE_SOFTWARE, perf::PERF_COUNT_SW_DUMMY.into());
        (self.attr.type_, self.attr.config) == dummy
            && self.attr.inherit() != 0
            && self.attr.pinned() != 0
    }
}

#[derive(Clone, Copy)]
pub enum Command {
    Enable,
    Disable,
    Reset,
}

impl Pmu {
    pub fn open(&mut self, request: Request, leader: Option<EventKey>) -> Result<EventKey, Errno> {
        let Request { attr, thread, cpu } = request;
        let source = if request.is_hardware() {
            self.machine.open_errno.map_or(Ok(()), Err)?;
            if self.machine.needs_exclude_guest && attr.exclude_guest() == 0 {
                return Err(Errno::EOPNOTSUPP);
            }
            Source::Hardware(
                self.machine
                    .quantity(attr.type_, attr.config)
                    .ok_or(Errno::ENOENT)?,
            )
        } else {
            Source::Software(Software::open(&attr, thread)?)
        };
        self.opened += 1;
        // Far from the real kernel's ids, which an adopted leader keeps.
        let key = EventKey(1 << 40 | self.opened);
        let mut event = Event::new(key, attr, source, thread);
        event.cpu = cpu;
        let led_by = leader.and_then(|leader| self.events[&leader].quantity());
        if event.quantity() == Some(Quantity::TopdownMetric) && led_by != Some(Quantity::Slots) {
            return Err(Errno::EINVAL);
        }
        if let Some(leader) = leader {
            self.check_member(&event, leader)?;
            event.leader = leader;
        }
        self.events.insert(key, event);
        self.contexts.entry(thread).or_default().events.push(key);
        self.reschedule(thread);
        Ok(key)
    }

    /// As in Linux, a group need only fit an empty PMU.
    fn check_member(&self, member: &Event, leader_key: EventKey) -> Result<(), Errno> {
        let leader = &self.events[&leader_key];
        let group = self.group(leader_key);
        let events = group.iter().map(|key| &self.events[key]).chain([member]);
        let is_overlooked = self.machine.overlooks_disabled_leaders && leader.state == State::Off;
        let quantities: Vec<_> = events
            .skip(is_overlooked.into())
            .filter_map(Event::quantity)
            .collect();
        let hardware = group
            .iter()
            .map(|key| &self.events[key])
            .filter(|it| it.quantity().is_some());
        let spans_pmus = member.quantity().is_some()
            && hardware
                .clone()
                .any(|it| it.is_on_atom() != member.is_on_atom());
        let valid = leader.leader == leader_key
            && !spans_pmus
            && (leader.thread, leader.cpu) == (member.thread, member.cpu)
            && leader.attr.inherit() == member.attr.inherit()
            && member.attr.pinned() == 0
            && member.attr.exclusive() == 0
            && self.assign(&quantities, 0, member.is_on_atom()).is_some();
        valid.then_some(()).ok_or(Errno::EINVAL)
    }

    /// An event and its inherited copies.
    fn family(&self, key: EventKey) -> Vec<EventKey> {
        let copies = self.events.iter().filter(|(_, it)| it.parent == Some(key));
        [key]
            .into_iter()
            .chain(copies.map(|(copy, _)| *copy))
            .collect()
    }

    pub fn command(&mut self, key: EventKey, command: Command, whole_group: bool) {
        let targets = if whole_group {
            self.group(self.events[&key].leader)
        } else {
            vec![key]
        };
        for key in targets
            .into_iter()
            .flat_map(|it| self.family(it))
            .collect::<Vec<_>>()
        {
            let (event, machine) = self.event(key);
            let thread = event.thread;
            match (command, event.state) {
                (Command::Enable, State::Off | State::Error) => event.state = State::On,
                (Command::Disable, _) if machine.has(Defect::IgnoresDisable) => continue,
                (Command::Disable, State::On) => event.state = State::Off,
                (Command::Reset, _) => {
                    // The register is not re-armed, which spoils a running event's offset.
                    event.update(machine);
                    event.own.count = 0;
                    event.publish(machine);
                    continue;
                }
                _ => continue,
            }
            self.reschedule(thread);
        }
    }

    fn totals(&mut self, key: EventKey) -> Totals {
        let mut totals = self.events[&key].of_exited_children;
        for key in self.family(key) {
            let (event, machine) = self.event(key);
            event.update(machine);
            totals.add(event.own);
        }
        totals
    }

    /// The words that `read` gives: none in error state.
    pub fn read(&mut self, key: EventKey) -> Vec<u64> {
        let event = &self.events[&key];
        if event.state == State::Error {
            return Vec::new();
        }
        let (format, leader) = (event.attr.read_format, event.leader);
        let field = |bit: u32, value: u64| (format & u64::from(bit) != 0).then_some(value);
        let times = |totals: Totals| {
            let enabled = field(perf::PERF_FORMAT_TOTAL_TIME_ENABLED, totals.enabled);
            [
                enabled,
                field(perf::PERF_FORMAT_TOTAL_TIME_RUNNING, totals.running),
            ]
        };
        let trailer = |id| {
            [
                field(perf::PERF_FORMAT_ID, id),
                field(perf::PERF_FORMAT_LOST, 0),
            ]
        };
        let mut words = Vec::new();
        if format & u64::from(perf::PERF_FORMAT_GROUP) == 0 {
            let totals = self.totals(key);
            words.push(Some(totals.count));
            words.extend(times(totals));
            words.extend(trailer(self.events[&key].id));
        } else {
            let group = self.group(leader);
            words.push(Some(group.len() as u64));
            words.extend(times(self.totals(leader)));
            for member in group {
                words.push(Some(self.totals(member).count));
                words.extend(trailer(self.events[&member].id));
            }
        }
        words.into_iter().flatten().collect()
    }

    /// Gives a new thread or process its copies of the events that ask for that.
    pub fn inherit(&mut self, parent: Pid, child: Pid, same_process: bool) {
        if self.machine.has(Defect::IgnoresInherit) {
            return;
        }
        let mut copies = std::collections::BTreeMap::new();
        for key in self.keys_of(parent) {
            let event = &self.events[&key];
            let Event {
                mut attr,
                cpu,
                leader,
                ..
            } = *event;
            if attr.inherit() == 0 || attr.inherit_thread() != 0 && !same_process {
                continue;
            }
            attr.set_disabled((event.state != State::On).into());
            let original = event.parent.unwrap_or(key);
            let request = Request {
                attr,
                thread: child,
                cpu,
            };
            if let Ok(copy) = self.open(request, copies.get(&leader).copied()) {
                self.event(copy).0.parent = Some(original);
                copies.insert(key, copy);
            }
        }
    }

    pub fn exec(&mut self, thread: Pid) {
        for key in self.keys_of(thread) {
            let event = self.event(key).0;
            if event.attr.enable_on_exec() != 0 && event.state == State::Off {
                event.state = State::On;
            }
            event.attr.set_enable_on_exec(0);
        }
        self.reschedule(thread);
    }

    /// A thread's own events stay readable. Inherited ones are added to their originals.
    pub fn exit(&mut self, thread: Pid) {
        let context = self.contexts.remove(&thread).unwrap_or_default();
        for key in context.events {
            let (event, machine) = self.event(key);
            event.update(machine);
            if machine.loses_time_at_exit && event.parent.is_some() && !event.running {
                event.own.enabled = event.enabled_until_waiting;
            }
            (event.enabled, event.running, event.register) = (false, false, None);
            event.publish(machine);
            if let Event {
                parent: Some(parent),
                own,
                ..
            } = *event
            {
                self.events.remove(&key);
                self.event(parent).0.of_exited_children.add(own);
            }
        }
    }

    /// The members of a closed leader go on as events of their own.
    pub fn close(&mut self, key: EventKey) {
        for key in self.family(key) {
            for member in self.group(key) {
                self.event(member).0.leader = member;
            }
            let thread = self.events.remove(&key).expect("a live event").thread;
            if let Some(context) = self.contexts.get_mut(&thread) {
                context.events.retain(|it| *it != key);
            }
            self.reschedule(thread);
        }
    }
}
