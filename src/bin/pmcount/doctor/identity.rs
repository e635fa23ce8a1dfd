//! Which machine this is. Nothing here names its owner.

use std::env::consts;

use pmcount::__program::diagnosis::Processor;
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
            microcode: cpuinfo("microcode"),
            online_cpus: files::cpus(super::noise::ONLINE)
                .ok()
                .map(|cpus| cpus.len()),
            debug_build: cfg!(debug_assertions),
        }
    }
}

fn cpuinfo(name: &str) -> Option<String> {
    files::field("/proc/cpuinfo", name)
}

pub fn cpu(processor: Option<&Processor>) -> Finding {
    // Most arm64 kernels give numbers and no name.
    let numbers = || {
        let (implementer, part) = (cpuinfo("CPU implementer")?, cpuinfo("CPU part")?);
        Some(format!("implementer {implementer}, part {part}"))
    };
    let name = processor.map(|processor| processor.name.clone());
    name.or_else(|| cpuinfo("model name"))
        .or_else(numbers)
        .map_or_else(
            || Finding::unknown("/proc/cpuinfo does not name it"),
            Finding::fine,
        )
}

/// Where there is no `cpuid`, the firmware can show that this is a guest, but cannot show that it is
/// not.
pub fn is_guest(processor: Option<&Processor>) -> Option<bool> {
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
    let by_cpuid = processor.map(|processor| processor.is_guest);
    by_cpuid.or_else(|| SIGNS.iter().any(shows).then_some(true))
}

pub fn guest(is_guest: Option<bool>) -> Finding {
    match is_guest {
        Some(true) => Finding::fine("yes, under a hypervisor"),
        Some(false) => Finding::fine("no, bare metal"),
        None => Finding::unknown("the firmware names no hypervisor, which does not rule one out"),
    }
}
