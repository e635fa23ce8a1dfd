//! The thread's CPU and priority, which are given back in whatever order guards are dropped.

use std::cell::RefCell;
use std::collections::BTreeSet;

use super::outcome::{Effect, SteadyRefusal};
use super::quiet;
use crate::counter::undo::{Stack, Undo};
use crate::sys::Scheduling;
use crate::sys::{self, Errno};

thread_local! {
    static POLICIES: Stack<Scheduling> = const { RefCell::new(Vec::new()) };
}

pub(crate) struct Pin {
    pub cpu: u32,
    _undo: Undo<BTreeSet<u32>>,
}

impl Pin {
    /// Pins the thread to `cpu`, or else to the quietest one.
    pub fn to(cpu: Option<u32>) -> Result<Self, SteadyRefusal> {
        let allowed = || sys::allowed_cpus().map_err(SteadyRefusal::call("sched_getaffinity"));
        let before = allowed()?;
        let candidates = cpu.map_or_else(|| quiet::best_first(&before), |cpu| vec![cpu]);
        let mut refusal = SteadyRefusal::NoEffect;
        for cpu in candidates {
            match sys::allow_cpus(&[cpu].into()) {
                Ok(()) => {
                    let undo = Undo::affinity(before);
                    let pinned = allowed()? == [cpu].into();
                    return pinned
                        .then_some(Self { cpu, _undo: undo })
                        .ok_or(SteadyRefusal::NoEffect);
                }
                Err(Errno(libc::EINVAL)) => refusal = SteadyRefusal::NoSuchCpu(cpu),
                Err(errno) => return Err(SteadyRefusal::Call("sched_setaffinity", errno)),
            }
        }
        Err(refusal)
    }
}

pub(crate) struct Priority {
    was_realtime: bool,
    _undo: Undo<Scheduling>,
}

impl Priority {
    /// A thread that has a real-time priority keeps the one that it has.
    pub fn raise() -> Result<Self, SteadyRefusal> {
        let current = || Scheduling::current().map_err(SteadyRefusal::call("sched_getscheduler"));
        let before = current()?;
        if !before.is_realtime() {
            before
                .lowest_realtime()
                .set()
                .map_err(|errno| match errno {
                    Errno(libc::EPERM) => SteadyRefusal::NoRealtime,
                    _ => SteadyRefusal::Call("sched_setscheduler", errno),
                })?;
        }
        let raised = Self {
            was_realtime: before.is_realtime(),
            // Lowering one's own priority needs no privilege.
            _undo: Undo::new(&POLICIES, before, |before| _ = before.set()),
        };
        current()?
            .is_realtime()
            .then_some(raised)
            .ok_or(SteadyRefusal::NoEffect)
    }

    pub fn effect(&self) -> Effect {
        if self.was_realtime {
            Effect::Already
        } else {
            Effect::Plain
        }
    }
}
