//! Which machine this is. Nothing here names its owner.

use std::env::consts;

use pmcount::__program::diagnosis::{Cpu, Fields, cpu_model};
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

/// Where there is no `cpuid`, the firmware can show that this is a guest, but cannot show that it is
/// not.
pub fn is_guest(cpu: &Cpu) -> Option<bool> {
    const SIGNS: [(&str, &str); 5] = [
        ("/sys/hypervisor/type", "xen"),
        (
            "/sys/firmware/devicetree/base/compatible",
            "linux,dummy-virt",
        ),
        ("/sys/class/dmi/id/sys_vendor", "QEMU"),
        ("/sys/class/dmi/id/product_name", "Virtual"),
        ("/sys/class/dmi/id/product_name", "VMware"),
    ];
    let shows = |(path, sign): &(&str, &str)| {
        files::parsed(path, |text| text.contains(sign).then_some(())).is_ok()
    };
    let by_cpuid = cfg!(has_cpuid).then_some(cpu.is_guest);
    by_cpuid.or_else(|| SIGNS.iter().any(shows).then_some(true))
}

pub fn guest(is_guest: Option<bool>) -> Finding {
    match is_guest {
        Some(true) => Finding::fine("yes, under a hypervisor"),
        Some(false) => Finding::fine("no, bare metal"),
        None => Finding::unknown("the firmware names no hypervisor, which does not rule one out"),
    }
}
