//! One event: its count, its register and its page, kept as Linux keeps them.

use nix::unistd::Pid;
use perf_event_open_sys::bindings::perf_event_attr;

use super::page::{Contents, Page};
use super::software::Software;
use super::{Defect, Machine, Quantity};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct EventKey(pub u64);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum State {
    Off,
    On,
    /// A pinned leader that did not get on the PMU. Only ENABLE ends this.
    Error,
}

pub enum Source {
    Hardware(Quantity),
    Software(Software),
}

#[derive(Clone, Copy, Default)]
pub struct Totals {
    pub count: u64,
    pub enabled: u64,
    pub running: u64,
}

impl Totals {
    pub fn add(&mut self, other: Self) {
        self.count = self.count.wrapping_add(other.count);
        self.enabled += other.enabled;
        self.running += other.running;
    }
}

pub struct Event {
    pub attr: perf_event_attr,
    pub source: Source,
    pub thread: Pid,
    /// The only CPU on which it counts.
    pub cpu: Option<usize>,
    pub leader: EventKey,
    /// The event that this one was inherited from.
    pub parent: Option<EventKey>,
    /// The number that the ID ioctl and reads report.
    pub id: u64,
    pub state: State,
    /// It and its leader are both on.
    pub enabled: bool,
    /// Its group is on the PMU.
    pub running: bool,
    /// The number that `rdpmc` takes, while it has a register.
    pub register: Option<u32>,
    pub raw: u64,
    pub page: Option<Page>,
    pub own: Totals,
    pub of_exited_children: Totals,
    /// Its enabled time when it last left the PMU.
    pub enabled_until_waiting: u64,
    /// The register as last seen: sign-extended after arming, zero-extended after an update.
    previous: u64,
    period_left: i64,
}

impl Event {
    pub fn new(key: EventKey, attr: perf_event_attr, source: Source, thread: Pid) -> Self {
        Self {
            attr,
            source,
            thread,
            cpu: None,
            leader: key,
            parent: None,
            id: key.0,
            state: if attr.disabled() == 0 {
                State::On
            } else {
                State::Off
            },
            enabled: false,
            running: false,
            register: None,
            raw: 0,
            page: None,
            own: Totals::default(),
            of_exited_children: Totals::default(),
            enabled_until_waiting: 0,
            previous: 0,
            period_left: 0,
        }
    }

    pub fn quantity(&self) -> Option<Quantity> {
        match self.source {
            Source::Hardware(quantity) => Some(quantity),
            Source::Software(_) => None,
        }
    }

    pub fn is_on_atom(&self) -> bool {
        let is_generic = self.attr.type_ < perf_event_open_sys::bindings::PERF_TYPE_RAW;
        let pmu = if is_generic {
            (self.attr.config >> 32) as u32
        } else {
            self.attr.type_
        };
        pmu == super::machine::ATOM_TYPE
    }

    /// Brings the count up to date. The page is left alone.
    pub fn update(&mut self, machine: &Machine) {
        if let Source::Software(software) = &mut self.source {
            self.own.count += software.take();
        } else if self.register.is_some() {
            let delta = self.raw.wrapping_sub(self.previous) & machine.register_mask();
            self.own.count += delta;
            self.period_left -= delta as i64;
            self.previous = self.raw;
        }
    }

    /// Programs the register with minus what is left of the period.
    pub fn arm(&mut self, machine: &Machine) {
        if self.period_left <= 0 {
            let period = machine.period() as i64;
            self.period_left = period + self.period_left % period;
        }
        self.previous = self.period_left.wrapping_neg() as u64;
        self.raw = self.previous & machine.register_mask();
    }

    /// Re-arms the register ahead of time, `period_left` short of its next overflow.
    pub fn overflow_now(&mut self, machine: &Machine, period_left: u64) {
        self.update(machine);
        self.period_left = period_left as i64;
        self.arm(machine);
        self.publish(machine);
    }

    pub fn advance(&mut self, machine: &Machine, amount: u64) {
        let (raw, carried) = self.raw.overflowing_add(amount);
        self.raw = raw & machine.register_mask();
        if carried || self.raw != raw {
            self.update(machine);
            if machine.has(Defect::OverflowDropsCounts) {
                self.own.count = self.own.count.saturating_sub(machine.period() / 2);
            }
            self.arm(machine);
            self.publish(machine);
        }
    }

    pub fn publish(&mut self, machine: &Machine) {
        let user_reads = machine.user_reads && self.quantity().is_some();
        let register = self
            .register
            .filter(|_| user_reads && !machine.withholds_registers);
        if let Some(page) = &mut self.page {
            page.publish(&Contents {
                index: register.map_or(0, |number| number + 1),
                offset: self
                    .own
                    .count
                    .wrapping_sub(register.map_or(0, |_| self.previous)),
                time_enabled: self.own.enabled,
                time_running: self.own.running,
                user_reads,
                width: machine.width as u16,
            });
        }
    }
}
