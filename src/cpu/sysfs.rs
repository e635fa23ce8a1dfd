//! The folder in which the kernel lists its PMUs. Nothing else in the library reads it.

use std::fs;
use std::path::{Path, PathBuf};

/// The directory that has one entry for each PMU.
#[derive(Clone, Copy)]
pub(crate) struct Sysfs<'a>(pub &'a Path);

/// One PMU.
#[derive(Clone, Debug)]
pub(crate) struct Device {
    pub name: String,
    pub pmu_type: u32,
    /// Whether it lists its cores in `cpus`, as on hybrid CPUs and on Arm. A PMU outside the cores has
    /// `cpumask` instead.
    pub has_some_cores: bool,
    path: PathBuf,
}

impl Sysfs<'_> {
    pub fn system() -> Sysfs<'static> {
        Sysfs(Path::new("/sys/bus/event_source/devices"))
    }

    /// Lists the PMUs, lowest number first.
    pub fn devices(self) -> Vec<Device> {
        let names = words_in(self.0).into_iter();
        let mut devices: Vec<Device> = names.filter_map(|name| self.exactly(name)).collect();
        devices.sort_by_key(|device| device.pmu_type);
        devices
    }

    /// Finds a PMU by its name, in any case.
    pub fn device(self, name: &str) -> Option<Device> {
        self.exactly(name.to_owned())
            .or_else(|| self.exactly(in_any_case(words_in(self.0), name)?))
    }

    /// Whether the folder can be read and shows no PMU of the CPU's own.
    pub fn lacks_core_pmu(self) -> bool {
        fs::read_dir(self.0).is_ok() && !self.devices().iter().any(Device::is_core)
    }

    pub(super) fn exactly(self, name: String) -> Option<Device> {
        let path = is_word(&name).then(|| self.0.join(&name))?;
        let pmu_type = fs::read_to_string(path.join("type")).ok()?;
        Some(Device {
            pmu_type: pmu_type.trim().parse().ok()?,
            has_some_cores: fs::File::open(path.join("cpus")).is_ok(),
            name,
            path,
        })
    }
}

impl Device {
    /// Whether it is x86's `cpu`.
    pub fn has_every_core(&self) -> bool {
        self.name == "cpu"
    }

    pub fn is_core(&self) -> bool {
        self.has_every_core() || self.has_some_cores
    }

    pub fn sysfs(&self) -> Sysfs<'_> {
        Sysfs(self.path.parent().unwrap_or(&self.path))
    }

    pub fn read(&self, file: &str) -> Option<String> {
        let text = fs::read_to_string(self.path.join(file)).ok()?;
        Some(text.trim().to_owned())
    }

    pub fn files_in(&self, folder: &str) -> Vec<String> {
        words_in(&self.path.join(folder))
    }
}

/// Whether this can name a PMU, a term or an alias. Such a word is safe to join to a path.
pub(crate) fn is_word(text: &str) -> bool {
    let inner = |c: char| c.is_ascii_alphanumeric() || "_-.".contains(c);
    !text.is_empty() && !text.starts_with(['.', '-']) && text.chars().all(inner)
}

pub(crate) fn words_in(directory: &Path) -> Vec<String> {
    let entries = fs::read_dir(directory).into_iter().flatten().flatten();
    let names = entries.filter_map(|entry| entry.file_name().into_string().ok());
    let mut words: Vec<String> = names.filter(|name| is_word(name)).collect();
    words.sort();
    words
}

/// Finds `wanted` among `words`, ignoring case. An exact match is preferred.
pub(crate) fn in_any_case(mut words: Vec<String>, wanted: &str) -> Option<String> {
    words.retain(|word| word.eq_ignore_ascii_case(wanted));
    words.into_iter().min_by_key(|word| word != wanted)
}
