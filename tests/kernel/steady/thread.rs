//! Pinning and priority.

use std::fs;

use pmcount::host::{Measure, Steady};
use support::process::{allowed_cpus, deny_syscall, pin_to};
use support::{Test, tests};

pub fn tests() -> Vec<Test> {
    tests![
        pins_to_an_allowed_cpu_and_undoes_it,
        keeps_within_a_mask_without_the_first_cpu: TwoCpus,
        guards_are_dropped_in_any_order: TwoCpus,
        an_absent_cpu_is_refused,
        priority_is_as_reported_and_undone,
        every_refusal_has_its_reason: SeccompFilters,
        a_call_that_only_pretends_is_refused: SeccompFilters + TwoCpus,
    ]
}

fn affinity() -> String {
    let status = fs::read_to_string("/proc/thread-self/status").unwrap();
    let list = status
        .lines()
        .find_map(|line| line.strip_prefix("Cpus_allowed_list:"));
    list.unwrap().trim().to_owned()
}

fn policy() -> i32 {
    // SAFETY: takes no pointer.
    unsafe { libc::syscall(libc::SYS_sched_getscheduler, 0) as i32 }
}

fn set_policy(policy: i32, priority: i32) -> bool {
    // SAFETY: the kernel's `sched_param` is one int.
    unsafe { libc::syscall(libc::SYS_sched_setscheduler, 0, policy, &raw const priority) == 0 }
}

fn pins_to_an_allowed_cpu_and_undoes_it() {
    let before = affinity();
    let steadied = Steady::new().apply();
    let cpu = steadied.cpu().unwrap();
    assert_eq!(affinity(), cpu.to_string());
    assert_eq!(
        steadied.to_string(),
        format!("pinning: applied (CPU {cpu})")
    );
    drop(steadied);
    assert_eq!(affinity(), before);
}

fn keeps_within_a_mask_without_the_first_cpu() {
    let second = allowed_cpus()[1];
    pin_to(second);
    assert_eq!(Steady::new().apply().cpu(), Some(second as u32));
    assert_eq!(affinity(), second.to_string());
}

fn guards_are_dropped_in_any_order() {
    let (before, cpus) = (affinity(), allowed_cpus());
    for (dropped, remaining) in [(0, 1), (1, 0)] {
        let mut guards = Vec::from([0, 1].map(|at| Steady::new().cpu(cpus[at] as u32).apply()));
        assert_eq!(affinity(), cpus[1].to_string());
        drop(guards.remove(dropped));
        assert_eq!(affinity(), cpus[remaining].to_string());
        drop(guards);
        assert_eq!(affinity(), before);
    }
}

fn an_absent_cpu_is_refused() {
    let before = affinity();
    for cpu in [8191, u32::MAX] {
        let steadied = Steady::new().cpu(cpu).apply();
        assert_eq!((steadied.cpu(), affinity()), (None, before.clone()));
        let reason = steadied.outcomes()[0].refusal().unwrap();
        assert!(
            reason.starts_with(&format!("CPU {cpu} is absent")),
            "{reason}"
        );
    }
}

fn priority_is_as_reported_and_undone() {
    let is_allowed = set_policy(libc::SCHED_RR, 1);
    assert!(set_policy(libc::SCHED_BATCH, 0));
    let [outer, inner] = [(); 2].map(|()| Steady::new().realtime(true).apply());
    let outcome = outer.outcomes()[1].clone();
    assert_eq!(
        (outcome.measure(), outcome.is_applied()),
        (Measure::Realtime, is_allowed)
    );
    drop(outer);
    if is_allowed {
        assert_eq!(policy(), libc::SCHED_RR);
    } else {
        assert!(outcome.to_string().contains("ulimit -r"), "{outcome}");
    }
    drop(inner);
    assert_eq!(policy(), libc::SCHED_BATCH);

    if set_policy(libc::SCHED_FIFO, 1) {
        let steadied = Steady::new().realtime(true).apply();
        assert_eq!(policy(), libc::SCHED_FIFO);
        drop(steadied);
        assert_eq!(policy(), libc::SCHED_FIFO);
    }
}

fn reasons_when_calls_give(errno: i32) -> Vec<String> {
    for call in [
        libc::SYS_sched_setaffinity,
        libc::SYS_mlock2,
        libc::SYS_sched_setscheduler,
    ] {
        deny_syscall(call, errno);
    }
    let steadied = Steady::new().lock_memory(true).realtime(true).apply();
    assert_eq!(steadied.outcomes().len(), 3);
    steadied
        .outcomes()
        .iter()
        .map(|outcome| outcome.refusal().unwrap())
        .collect()
}

fn every_refusal_has_its_reason() {
    let calls = ["sched_setaffinity", "mlock2", "sched_setscheduler"];
    for (reason, call) in reasons_when_calls_give(libc::ENOSYS).iter().zip(calls) {
        assert!(
            reason.starts_with(call) && reason.contains("not implemented"),
            "{reason}"
        );
    }
}

fn a_call_that_only_pretends_is_refused() {
    for reason in reasons_when_calls_give(0) {
        assert!(reason.contains("changed nothing"), "{reason}");
    }
}
