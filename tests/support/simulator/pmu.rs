//! Puts groups of events in registers, and makes them count.

use std::collections::{BTreeMap, HashMap};

use nix::unistd::Pid;

use super::decode::{Instruction, Kind};
use super::event::{Event, EventKey, Source, State};
use super::{AMD, Defect, Disturbance, Machine, Quantity};

const FIXED: u32 = 1 << 30;
const METRICS: u32 = 1 << 29;
/// A model: the kernel-mode instructions of any syscall.
const SYSCALL_COST: u64 = 200;

/// The PMU as one thread meets it.
#[derive(Default)]
pub struct Context {
    /// In the order of opening.
    pub events: Vec<EventKey>,
    /// Instructions so far, which are also nanoseconds.
    clock: u64,
    /// Turns of multiplexing so far.
    turns: usize,
    multiplexing: bool,
    moves: u32,
    lost: bool,
    on_other_core_type: bool,
    /// Whether its affinity leaves out the first type of core, and the second.
    shuns_core_type: [bool; 2],
}

pub struct Pmu {
    pub machine: Machine,
    pub events: BTreeMap<EventKey, Event>,
    pub contexts: HashMap<Pid, Context>,
    pub random: fastrand::Rng,
    /// The real CPU to which the guest is confined.
    cpu: usize,
    pub(super) opened: u64,
}

impl Pmu {
    pub fn new(machine: Machine, cpu: usize) -> Self {
        Self {
            random: fastrand::Rng::with_seed(machine.seed),
            machine,
            events: BTreeMap::new(),
            contexts: HashMap::new(),
            cpu,
            opened: 0,
        }
    }

    pub fn event(&mut self, key: EventKey) -> (&mut Event, &Machine) {
        (
            self.events.get_mut(&key).expect("a live event"),
            &self.machine,
        )
    }

    pub fn keys_of(&self, thread: Pid) -> Vec<EventKey> {
        self.contexts
            .get(&thread)
            .map_or(Vec::new(), |it| it.events.clone())
    }

    fn events_of(&self, thread: Pid) -> impl Iterator<Item = &Event> {
        let keys = self
            .contexts
            .get(&thread)
            .into_iter()
            .flat_map(|it| &it.events);
        keys.map(|key| &self.events[key])
    }

    /// The leader, then its members.
    pub fn group(&self, leader: EventKey) -> Vec<EventKey> {
        let members = self
            .events
            .range(leader..)
            .filter(|(_, it)| it.leader == leader);
        members.map(|(key, _)| *key).collect()
    }

    /// Error state counts too: the thread must go on being stepped for the PMU to come back.
    pub fn is_counting(&self, thread: Pid) -> bool {
        self.events_of(thread).any(|event| {
            event.quantity().is_some()
                && event.state != State::Off
                && self.events[&event.leader].state != State::Off
        })
    }

    /// A register for each quantity, or `None` if they do not fit. Each move changes the choice.
    pub fn assign(&self, quantities: &[Quantity], moves: u32, on_atom: bool) -> Option<Vec<u32>> {
        let general = (self.machine.atom_general_registers)
            .filter(|_| on_atom)
            .unwrap_or(self.machine.general_registers);
        let shuns_fixed = moves % 2 == 1 && quantities.len() <= general as usize;
        let mut registers = Vec::new();
        let mut used = 0;
        for quantity in quantities {
            let fixed = match quantity {
                Quantity::Instructions if !shuns_fixed => Some(FIXED),
                Quantity::Cycles if !shuns_fixed => Some(FIXED | 1),
                Quantity::ReferenceCycles => Some(FIXED | 2),
                Quantity::Slots if registers.contains(&(FIXED | 3)) => return None,
                Quantity::Slots => Some(FIXED | 3),
                Quantity::TopdownMetric => {
                    registers.push(METRICS);
                    continue;
                }
                _ => None,
            };
            match fixed.filter(|it| self.machine.fixed_registers && !registers.contains(it)) {
                Some(register) => registers.push(register),
                None if used == general || *quantity == Quantity::ReferenceCycles => return None,
                None => {
                    registers.push((used + moves) % general);
                    used += 1;
                }
            }
        }
        Some(registers)
    }

    /// Takes a thread's events off the PMU, and puts back those that are on and fit.
    pub fn reschedule(&mut self, thread: Pid) {
        let placed = self.choose_groups(thread);
        for key in self.keys_of(thread) {
            let leader_on = self.events[&self.events[&key].leader].state == State::On;
            let place = placed.get(&key);
            let (event, machine) = self.event(key);
            let was_enabled = event.enabled;
            if !machine.has(Defect::SwitchDropsCounts) {
                event.update(machine);
            }
            event.enabled = leader_on && event.state == State::On;
            if event.running {
                event.enabled_until_waiting = event.own.enabled;
            }
            event.running = place.is_some();
            event.register = place.copied().flatten();
            match &mut event.source {
                Source::Hardware(_) => event.arm(machine),
                Source::Software(software) => software.set_running(event.running),
            }
            if was_enabled || event.enabled {
                event.publish(machine);
            }
        }
    }

    /// The events that run, each hardware one with its register. Pinned groups choose first.
    fn choose_groups(&mut self, thread: Pid) -> BTreeMap<EventKey, Option<u32>> {
        let Some(context) = self.contexts.get(&thread) else {
            return BTreeMap::new();
        };
        let (lost, away, moves) = (context.lost, context.on_other_core_type, context.moves);
        let leaders = context.events.iter().copied().filter(|key| {
            let event = &self.events[key];
            event.leader == *key
                && event.state == State::On
                && event.cpu.is_none_or(|it| it == self.cpu)
        });
        let (pinned, mut flexible): (Vec<_>, Vec<_>) =
            leaders.partition(|key| self.events[key].attr.pinned() != 0);
        let first = context.turns % flexible.len().max(1);
        flexible.rotate_left(first);

        let mut quantities = Vec::from_iter(self.machine.watchdog.then_some(Quantity::Cycles));
        let mut chosen = Vec::new();
        let mut multiplexing = false;
        for leader in pinned.iter().chain(&flexible) {
            let mut members = self.group(*leader);
            members.retain(|key| self.events[key].state == State::On);
            let mut wanted = quantities.clone();
            wanted.extend(members.iter().filter_map(|key| self.events[key].quantity()));
            let needs_pmu = wanted.len() > quantities.len();
            if needs_pmu && away != members.iter().any(|key| self.events[key].is_on_atom()) {
                continue;
            }
            if !needs_pmu || !(lost || multiplexing) && self.assign(&wanted, moves, away).is_some()
            {
                quantities = wanted;
                chosen.extend(members);
            } else if pinned.contains(leader) {
                self.event(*leader).0.state = State::Error;
            } else {
                multiplexing = true;
            }
        }
        self.contexts.entry(thread).or_default().multiplexing = multiplexing;
        let registers = self.assign(&quantities, moves, away).unwrap_or_default();
        let mut registers = registers.into_iter().skip(self.machine.watchdog.into());
        let place = |key| {
            (
                key,
                self.events[&key].quantity().and_then(|_| registers.next()),
            )
        };
        chosen.into_iter().map(place).collect()
    }

    /// What `rdpmc` gives, or `None` if there is no such register.
    pub fn read_register(&mut self, thread: Pid, register: u32) -> Option<u64> {
        let fixed = self.machine.fixed_registers && (FIXED..FIXED + 4).contains(&register);
        let garbage = self.random.u64(..) & self.machine.register_mask();
        let noise = if self.machine.noisy_upper_bits {
            self.random.u64(..) & !self.machine.register_mask()
        } else {
            0
        };
        if self.machine.has(Defect::BlankRegisters) {
            return Some(0);
        }
        let holder = self
            .events_of(thread)
            .find(|it| it.register == Some(register));
        (fixed || register < self.machine.general_registers)
            .then(|| holder.map_or(garbage, |event| event.raw) | noise)
    }

    pub fn retire(&mut self, thread: Pid, instruction: Instruction) {
        let machine = &self.machine;
        let traps = matches!(
            instruction.kind,
            Kind::Rdpmc | Kind::Cpuid | Kind::PosedCpuid
        );
        let reentry = u64::from(traps && machine.guest && machine.vendor == AMD);
        let speculated = if instruction.locked && machine.spec_lock_map {
            self.random.u64(..4)
        } else {
            0
        };
        let context = self.contexts.entry(thread).or_default();
        context.clock += 1;
        let clock = context.clock;
        let turns = context.multiplexing && clock.is_multiple_of(machine.rotation_period);
        context.turns += usize::from(turns);
        let extra = u64::from(machine.has(Defect::ExtraInstructions) && clock.is_multiple_of(2));
        let per_branch = 1 + u64::from(machine.has(Defect::ExtraBranches));

        self.count(thread, Mode::User, 1, |quantity| match quantity {
            Quantity::Instructions => 1 + reentry + speculated + extra,
            Quantity::Branches => per_branch * u64::from(instruction.branches) + reentry,
            Quantity::Loads => instruction.loads.into(),
            Quantity::Stores => instruction.stores.into(),
            Quantity::Cycles | Quantity::ReferenceCycles => 1 + u64::from(instruction.loads),
            Quantity::LockedInstructions => instruction.locked.into(),
            Quantity::OneIn(period) => clock.is_multiple_of(period).into(),
            Quantity::Slots => 4,
            Quantity::TopdownMetric => 1,
            Quantity::Interrupts | Quantity::Nothing => 0,
        });
        if instruction.kind == Kind::Syscall && !self.machine.has(Defect::IgnoresKernelMode) {
            self.count(thread, Mode::Kernel, 0, |quantity| match quantity {
                Quantity::Instructions | Quantity::Cycles | Quantity::ReferenceCycles => {
                    SYSCALL_COST
                }
                Quantity::Branches | Quantity::Loads | Quantity::Stores => SYSCALL_COST / 5,
                _ => 0,
            });
        }
        if turns {
            self.reschedule(thread);
        }
    }

    fn count(&mut self, thread: Pid, mode: Mode, time: u64, amount: impl Fn(Quantity) -> u64) {
        let leaks = self.machine.has(Defect::CountsOtherThreads);
        let contexts = self.contexts.iter().filter(|it| leaks || *it.0 == thread);
        for key in contexts.flat_map(|it| &it.1.events) {
            let event = self.events.get_mut(key).expect("a live event");
            event.own.enabled += time * u64::from(event.enabled);
            event.own.running += time * u64::from(event.running);
            let excluded = match mode {
                Mode::User => event.attr.exclude_user(),
                Mode::Kernel => event.attr.exclude_kernel(),
            };
            match event.quantity() {
                _ if self.machine.counts_nothing => {}
                Some(Quantity::Instructions) if self.machine.stuck_instructions => {}
                Some(quantity) if event.running && excluded == 0 => {
                    event.advance(&self.machine, amount(quantity));
                }
                _ => {}
            }
        }
    }

    pub fn disturb(&mut self, thread: Pid, disturbance: Disturbance) {
        let context = self.contexts.entry(thread).or_default();
        match disturbance {
            Disturbance::Interrupt if self.machine.has(Defect::CostlyInterrupts) => {
                let cost = |it| 1000 * u64::from(it == Quantity::Instructions);
                return self.count(thread, Mode::User, 0, cost);
            }
            Disturbance::Interrupt => {
                let counts = |it| matches!(it, Quantity::Instructions | Quantity::Interrupts);
                return self.count(thread, Mode::User, 0, |quantity| counts(quantity).into());
            }
            Disturbance::Overflow => return self.overflow(thread),
            Disturbance::Signal => return,
            Disturbance::ContextSwitch => {}
            Disturbance::MoveRegisters => context.moves += 1,
            Disturbance::LosePmu => context.lost = true,
            Disturbance::ReturnPmu => context.lost = false,
            Disturbance::LeaveCoreType => context.on_other_core_type = true,
            Disturbance::ReturnToCoreType => context.on_other_core_type = false,
        }
        self.reschedule(thread);
    }

    /// The CPUs that a thread of a roaming machine may run on.
    pub fn affinity(&mut self, thread: Pid) -> Vec<usize> {
        let shuns = self.contexts.entry(thread).or_default().shuns_core_type;
        let kinds = (0..2).filter(|kind| !shuns[*kind]);
        kinds.map(|kind| self.cpu + kind).collect()
    }

    /// Moves the thread if it must move. False if no CPU is allowed.
    pub fn set_affinity(&mut self, thread: Pid, allows: impl Fn(usize) -> bool) -> bool {
        let shuns = [self.cpu, self.cpu + 1].map(|cpu| !allows(cpu));
        match shuns {
            [true, true] => return false,
            [true, false] => self.disturb(thread, Disturbance::LeaveCoreType),
            [false, true] => self.disturb(thread, Disturbance::ReturnToCoreType),
            [false, false] => {}
        }
        self.contexts.entry(thread).or_default().shuns_core_type = shuns;
        true
    }

    fn overflow(&mut self, thread: Pid) {
        let period = self.machine.period();
        for key in self.keys_of(thread) {
            let period_left = self.random.u64(period.div_ceil(2)..=period);
            let (event, machine) = self.event(key);
            if event.register.is_some() {
                event.overflow_now(machine, period_left);
            }
        }
    }
}

#[derive(Clone, Copy)]
enum Mode {
    User,
    Kernel,
}
