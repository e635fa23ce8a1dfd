//! The kernel's settings that take a register, or make runs differ.

use std::collections::{BTreeMap, BTreeSet};

use pmcount::__program::diagnosis::parse_cpu_list;

use super::files::{self, Unread, cpu_list};
use super::finding::Finding;

pub const ONLINE: &str = "/sys/devices/system/cpu/online";
const CPU: &str = "/sys/devices/system/cpu";

pub fn watchdog(no_pmu: bool) -> Finding {
    match files::switch("/proc/sys/kernel/nmi_watchdog") {
        Ok(false) => Finding::fine("off"),
        Ok(true) if no_pmu => {
            Finding::not_applicable("on, but there is no register for it to hold")
        }
        Ok(true) => Finding::problem(
            "on: it holds a register on every CPU",
            "sudo sysctl kernel.nmi_watchdog=0",
        ),
        Err(unread) if unread.is_not_offered("/proc/sys/kernel/osrelease") => {
            Finding::not_applicable("this kernel has none")
        }
        Err(unread) => unread.into(),
    }
}

/// The finding for a frequency setting that the kernel does not have.
const OUT_OF_REACH: &str = "up to the host or the firmware: the kernel has no setting";

pub fn governor() -> Result<Finding, Unread> {
    const PERFORMANCE: &str = "performance";
    const GOVERNORS: [&str; 6] = [
        PERFORMANCE,
        "powersave",
        "ondemand",
        "conservative",
        "schedutil",
        "userspace",
    ];
    let mut users = BTreeMap::<&str, BTreeSet<u32>>::new();
    for cpu in files::cpus(ONLINE)? {
        let path = format!("{CPU}/cpu{cpu}/cpufreq/scaling_governor");
        match files::parsed(&path, |text| {
            GOVERNORS.into_iter().find(|name| *name == text)
        }) {
            Ok(governor) => _ = users.entry(governor).or_default().insert(cpu),
            Err(unread) if unread.is_not_offered(ONLINE) => {}
            Err(unread) => return Err(unread),
        }
    }
    if users.is_empty() {
        return Ok(Finding::unknown(OUT_OF_REACH));
    }
    users.remove(PERFORMANCE);
    let others = (users.iter()).map(|(name, cpus)| format!("{name} on CPUs {}", cpu_list(cpus)));
    let others = Vec::from_iter(others).join(", ");
    Ok(match users.is_empty() {
        true => Finding::fine(PERFORMANCE),
        false => Finding::problem(
            format!("{others}: the clock may not stay at full speed"),
            format!("echo {PERFORMANCE} | sudo tee {CPU}/cpu*/cpufreq/scaling_governor"),
        ),
    })
}

pub fn turbo() -> Finding {
    for (file, off) in [("intel_pstate/no_turbo", true), ("cpufreq/boost", false)] {
        let path = format!("{CPU}/{file}");
        match files::switch(&path) {
            Ok(setting) if setting == off => return Finding::fine("off"),
            Ok(_) => {
                let command = format!("echo {} | sudo tee {path}", u8::from(off));
                return Finding::problem("on: the clock varies with heat and load", command);
            }
            Err(unread) if unread.is_not_offered(ONLINE) => {}
            Err(unread) => return unread.into(),
        }
    }
    Finding::unknown(OUT_OF_REACH)
}

pub fn smt(may_be_guest: bool) -> Finding {
    match files::switch(&format!("{CPU}/smt/active")) {
        Ok(true) => Finding::problem(
            "on: two threads share a core and its caches",
            format!("echo off | sudo tee {CPU}/smt/control"),
        ),
        Ok(false) if may_be_guest => Finding::unknown("off here, but a host may share its cores"),
        Ok(false) => Finding::fine("off"),
        Err(unread) => unread.into(),
    }
}

pub fn isolated_cpus() -> Result<Finding, Unread> {
    let isolated = files::cpus(&format!("{CPU}/isolated"))?;
    let online = files::cpus(ONLINE)?;
    if !isolated.is_empty() {
        return Ok(Finding::fine(cpu_list(&isolated)));
    }
    // Isolating one thread of a core is of little use.
    let last_core = online.last().map(|last| {
        let siblings = format!("{CPU}/cpu{last}/topology/thread_siblings_list");
        let siblings = files::parsed(&siblings, |text| {
            parse_cpu_list(text).filter(|cpus| cpus.contains(last))
        });
        siblings.unwrap_or_else(|_| [*last].into())
    });
    let Some(spare) = last_core.filter(|core| !online.is_subset(core)) else {
        return Ok(Finding::not_applicable("none, and no core to spare"));
    };
    let command = format!(
        "sudo sed -i '$a GRUB_CMDLINE_LINUX=\"$GRUB_CMDLINE_LINUX isolcpus={}\"' \
         /etc/default/grub && sudo update-grub",
        cpu_list(&spare)
    );
    let finding = Finding::problem("none: other tasks can run on every CPU", command);
    Ok(
        finding
            .noting("or add it with grubby; then reboot. Only for a machine kept for benchmarks"),
    )
}

pub fn aslr() -> Finding {
    const ADDR_NO_RANDOMIZE: u32 = 0x0004_0000;
    let personality = files::parsed("/proc/self/personality", |text| {
        u32::from_str_radix(text, 16).ok()
    });
    let level = files::parsed("/proc/sys/kernel/randomize_va_space", |text| {
        text.parse::<u8>().ok().filter(|level| *level <= 2)
    });
    match level {
        Ok(0) => Finding::fine("off"),
        _ if personality.is_ok_and(|flags| flags & ADDR_NO_RANDOMIZE != 0) => {
            Finding::fine("off for this process and its children")
        }
        Ok(_) => Finding::problem(
            "on: code that hashes or sorts addresses differs from run to run",
            "pmcount run -- COMMAND",
        )
        .noting("turns it off for that command alone"),
        Err(unread) => unread.into(),
    }
}
