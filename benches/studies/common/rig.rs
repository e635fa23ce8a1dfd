//! Where a study runs.

use std::{env, fmt, fs};

use super::Result;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Rig {
    Host,
    /// The guest of `tests/arm64/cargo`, whose time and cycles follow its instructions.
    Qemu,
    Simulated,
}

impl Rig {
    pub(super) fn of_this_machine() -> Self {
        match env::var_os("PMCOUNT_QEMU_GUEST") {
            Some(_) => Self::Qemu,
            None => Self::Host,
        }
    }

    pub(super) fn named(name: &str) -> Result<Self> {
        match name {
            "host" => Ok(Self::of_this_machine()),
            "simulated" if cfg!(linux_x86_64) => Ok(Self::Simulated),
            "simulated" => Err("the simulated PMU needs x86-64 Linux".into()),
            _ => Err(format!("unknown rig {name:?}: choose host or simulated").into()),
        }
    }

    pub(super) fn slug(self) -> &'static str {
        match self {
            Self::Host => "host",
            Self::Qemu => "qemu",
            Self::Simulated => "simulated",
        }
    }
}

impl fmt::Display for Rig {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::Host if is_virtual() => "host, a virtual machine",
            Self::Host => "host",
            Self::Qemu => "QEMU",
            Self::Simulated => "simulated PMU",
        })
    }
}

fn is_virtual() -> bool {
    cpu_info("flags").is_some_and(|flags| flags.split(' ').any(|flag| flag == "hypervisor"))
}

pub(super) fn cpu_name() -> String {
    let arch = env::consts::ARCH;
    let arm = || {
        let (maker, part) = (cpu_info("CPU implementer")?, cpu_info("CPU part")?);
        Some(format!("{arch}, implementer {maker}, part {part}"))
    };
    let name = cpu_info("model name").or_else(arm);
    name.unwrap_or_else(|| arch.into())
}

fn cpu_info(field: &str) -> Option<String> {
    let text = fs::read_to_string("/proc/cpuinfo").ok()?;
    let mut fields = text.lines().filter_map(|line| line.split_once(':'));
    let (_, value) = fields.find(|(name, _)| name.trim() == field)?;
    Some(value.trim().replace(char::is_control, " "))
}
