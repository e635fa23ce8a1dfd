//! Files in sysfs and procfs that describe the simulated machine.

use std::fs;
use std::io;
use std::path::{Path, PathBuf};

use tempfile::TempDir;

use super::Machine;

const DEVICES: &str = "/sys/bus/event_source/devices";

pub struct Overlay(TempDir);

impl Overlay {
    pub fn new(machine: &Machine, cpu: usize) -> io::Result<Self> {
        let overlay = Self(TempDir::new()?);
        let core = if machine.hybrid { "cpu_core" } else { "cpu" };
        let device_file = |name: String, text: &str| overlay.add(format!("{DEVICES}/{name}"), text);
        device_file(format!("{core}/type"), "4")?;
        device_file(format!("{core}/format/event"), "config:0-7")?;
        device_file(format!("{core}/format/umask"), "config:8-15")?;
        device_file(format!("{core}/events/instructions"), "event=0xc0")?;
        device_file(
            format!("{core}/rdpmc"),
            if machine.user_reads { "1" } else { "0" },
        )?;
        if machine.hybrid {
            device_file("cpu_core/cpus".into(), &cpu.to_string())?;
            device_file(
                "cpu_atom/type".into(),
                &super::machine::ATOM_TYPE.to_string(),
            )?;
            device_file("cpu_atom/cpus".into(), &(cpu + 1).to_string())?;
        }
        overlay.add(
            "/proc/sys/kernel/nmi_watchdog",
            if machine.watchdog { "1" } else { "0" },
        )?;
        overlay.add(
            "/proc/sys/kernel/osrelease",
            if machine.loses_time_at_exit {
                "6.12.9-amd64"
            } else {
                "6.15.0"
            },
        )?;
        for (path, text) in &machine.files {
            overlay.add(path, text)?;
        }
        Ok(overlay)
    }

    fn add(&self, path: impl AsRef<Path>, text: &str) -> io::Result<()> {
        let path = self
            .inside(path.as_ref())
            .ok_or(io::ErrorKind::InvalidInput)?;
        fs::create_dir_all(path.parent().unwrap_or(&path))?;
        fs::write(path, format!("{text}\n"))
    }

    fn inside(&self, path: &Path) -> Option<PathBuf> {
        Some(self.0.path().join(path.strip_prefix("/").ok()?))
    }

    /// The path to use instead. The host's own core PMUs are hidden; other directories stay real,
    /// unless the machine has its own `software` PMU, and so its own list of them.
    pub fn redirect(&self, path: &Path) -> Option<PathBuf> {
        let in_core_pmu = path
            .to_string_lossy()
            .starts_with(&format!("{DEVICES}/cpu"));
        let in_own_list =
            path.starts_with(DEVICES) && self.inside(DEVICES.as_ref())?.join("software").exists();
        self.inside(path)
            .filter(|inside| in_core_pmu || in_own_list || inside.is_file())
    }
}
