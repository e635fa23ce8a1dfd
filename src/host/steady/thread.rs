//! The thread's CPU and priority, which are given back in whatever order guards are dropped.

use std::cell::RefCell;

use super::outcome::{Attempt, Effect, SteadyRefusal};
use super::quiet;
use crate::counter::undo::{Confinement, Stack, Undo};
use crate::sys::{self, Errno, Scheduling};

thread_local! {
    static POLICIES: Stack<Scheduling> = const { RefCell::new(Vec::new()) };
}

/// Pins the thread to `cpu`, or else to the quietest one.
pub(crate) fn pin(cpu: Option<u32>) -> Attempt<Confinement> {
    let allowed = || sys::allowed_cpus().map_err(SteadyRefusal::call("sched_getaffinity"));
    let before = allowed()?;
    let candidates = cpu.map_or_else(|| quiet::best_first(&before), |cpu| vec![cpu]);
    let mut refusal = SteadyRefusal::NoEffect;
    for cpu in candidates {
        match sys::allow_cpus(&[cpu].into()) {
            Ok(()) => {
                let taken = (Undo::affinity(before), Effect::Cpu(cpu));
                let is_pinned = allowed()? == [cpu].into();
                return is_pinned.then_some(taken).ok_or(SteadyRefusal::NoEffect);
            }
            Err(Errno(libc::EINVAL)) => refusal = SteadyRefusal::NoSuchCpu(cpu),
            Err(errno) => return Err(SteadyRefusal::Call("sched_setaffinity", errno)),
        }
    }
    Err(refusal)
}

/// A thread that has a real-time priority keeps the one that it has.
pub(crate) fn raise_priority() -> Attempt<Undo<Scheduling>> {
    let current = || Scheduling::current().map_err(SteadyRefusal::call("sched_getscheduler"));
    let before = current()?;
    let effect = match (!before.is_realtime()).then(|| before.lowest_realtime().set()) {
        None => Effect::Already,
        Some(Ok(())) => Effect::Plain,
        Some(Err(Errno(libc::EPERM))) => return Err(SteadyRefusal::NoRealtime),
        Some(Err(errno)) => return Err(SteadyRefusal::Call("sched_setscheduler", errno)),
    };
    // Lowering one's own priority needs no privilege.
    let taken = (Undo::new(&POLICIES, before, |it| _ = it.set()), effect);
    let is_raised = current()?.is_realtime();
    is_raised.then_some(taken).ok_or(SteadyRefusal::NoEffect)
}
