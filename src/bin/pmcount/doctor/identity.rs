//! Which machine this is. Nothing here names its owner.

use std::env::consts;

use pmcount::__program::diagnosis::{Fields, cpu_model};
use serde::Serialize;

use super::files;
use super::finding::Finding;

#[derive(Serialize)]
pub struct System {
    pub pmcount: &'static str,
    pub os: &'static str,
    pub kernel: Option<String>,
    pub architecture: &'static str,
    microcode: Option<String>,
    online_cpus: Option<usize>,
    /// An unoptimized build has longer brackets.
    debug_build: bool,
}

impl System {
    pub fn describe() -> Self {
        Self {
            pmcount: env!("CARGO_PKG_VERSION"),
            os: consts::OS,
            kernel: files::parsed("/proc/sys/kernel/osrelease", files::short).ok(),
            architecture: consts::ARCH,
            microcode: Fields::read("cpuinfo")
                .get("microcode")
                .and_then(files::short),
            online_cpus: files::cpus(super::noise::ONLINE)
                .ok()
                .map(|cpus| cpus.len()),
            debug_build: cfg!(debug_assertions),
        }
    }
}

pub fn cpu() -> Finding {
    let unnamed = || Finding::unknown("/proc/cpuinfo does not name it");
    cpu_model().map_or_else(unnamed, Finding::fine)
}

pub fn guest(is_guest: Option<bool>) -> Finding {
    match is_guest {
        Some(true) => Finding::fine("yes, under a hypervisor"),
        Some(false) => Finding::fine("no, bare metal"),
        None => Finding::unknown("only an x86 CPU says so"),
    }
}
