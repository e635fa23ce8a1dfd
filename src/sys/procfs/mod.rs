//! The formats of `/proc`.
//!
//! [`Mapping`] and [`Stat`] parse borrowed bytes and never allocate, because the translator uses
//! them while the program may be inside `malloc`.

mod maps;

use std::fmt::Display;
use std::path::Path;
use std::str::FromStr;
use std::{fs, io};

pub(crate) use maps::Mapping;
pub(crate) use maps::{SmapsEntry, parse_size, parse_smaps};

/// The file that holds the kernel's version.
pub(crate) const OS_RELEASE: &str = "/proc/sys/kernel/osrelease";

/// Reads a file as text, although the paths and names in it need not be UTF-8.
pub(crate) fn read(path: impl AsRef<Path>) -> io::Result<String> {
    fs::read(path).map(|bytes| String::from_utf8_lossy(&bytes).into_owned())
}

/// The number in a file of `/proc/sys/kernel`.
pub fn kernel_setting(name: &str) -> Option<i32> {
    let text = read(format!("/proc/sys/kernel/{name}")).ok()?;
    text.trim().parse().ok()
}

/// How many mappings a process may have.
#[cfg(has_translator)]
pub(crate) fn max_map_count() -> usize {
    const DEFAULT: usize = 65530;
    let text = read("/proc/sys/vm/max_map_count").unwrap_or_default();
    text.trim().parse().unwrap_or(DEFAULT)
}

/// The kernel's major and minor version. One that cannot be parsed counts as older than any.
pub(crate) fn kernel_version() -> io::Result<(u32, u32)> {
    let release = read(OS_RELEASE)?;
    let mut numbers = release.split(|c: char| !c.is_ascii_digit());
    let mut next = || numbers.next()?.parse().ok();
    Ok(next().zip(next()).unwrap_or_default())
}

/// The ids of the threads of a process, given by its id or as `self`.
pub fn threads_of(process: impl Display) -> impl Iterator<Item = u32> {
    let entries = fs::read_dir(format!("/proc/{process}/task")).into_iter();
    (entries.flatten().flatten()).filter_map(|entry| entry.file_name().to_str()?.parse().ok())
}

/// The ids of this process's threads, apart from the calling one.
pub(crate) fn other_threads() -> Vec<u32> {
    Vec::from_iter(threads_of("self").filter(|id| *id != super::os::thread_id()))
}

/// The processes that a thread of this process has started and not waited for.
pub(crate) fn children_of(thread: u32) -> Vec<u32> {
    let text = read(format!("/proc/self/task/{thread}/children")).unwrap_or_default();
    text.split_whitespace().flat_map(str::parse).collect()
}

/// Whether a thread, or a process's first thread, is running or waiting for a CPU.
pub(crate) fn is_runnable(task: u32) -> bool {
    let stat = fs::read(format!("/proc/{task}/task/{task}/stat")).unwrap_or_default();
    Stat::parse(&stat).and_then(|stat| stat.state()) == Some('R')
}

/// A file of `name: value` lines, such as `status`, `cpuinfo` or `meminfo`.
#[derive(Debug, Default)]
pub struct Fields(String);

impl Fields {
    /// Reads `/proc/NAME`. A file that cannot be read has no fields.
    pub fn read(name: impl Display) -> Self {
        Self(read(format!("/proc/{name}")).unwrap_or_default())
    }

    /// The status of a process or thread, given by its id, or as `self` or `thread-self`.
    pub fn status(task: impl Display) -> Self {
        Self::read(format_args!("{task}/status"))
    }

    /// The value on the first line with this name.
    pub fn get(&self, name: &str) -> Option<&str> {
        let mut fields = self.0.lines().filter_map(|line| line.split_once(':'));
        fields.find_map(|(key, value)| (key.trim() == name).then_some(value.trim()))
    }

    /// The value's word at `position`, counted from 0.
    pub fn word<T: FromStr>(&self, name: &str, position: usize) -> Option<T> {
        let mut words = self.get(name)?.split_whitespace();
        words.nth(position)?.parse().ok()
    }

    /// In a status, the id of the task's tracer, if it has one.
    pub fn tracer(&self) -> Option<u32> {
        self.word("TracerPid", 0).filter(|id| *id != 0)
    }

    /// In a status, whether the task is under seccomp.
    pub fn has_seccomp(&self) -> Option<bool> {
        self.word("Seccomp", 0).map(|mode: u32| mode != 0)
    }
}

/// The fields of a task's `stat` file that follow its name.
pub(crate) struct Stat<'a>(&'a str);

impl<'a> Stat<'a> {
    /// The name is in brackets and may hold any bytes, brackets too.
    pub fn parse(bytes: &'a [u8]) -> Option<Self> {
        let after_name = bytes.rsplit(|byte| *byte == b')').next()?;
        str::from_utf8(after_name).ok().map(Self)
    }

    /// A letter, such as `R` for running.
    pub fn state(&self) -> Option<char> {
        self.field(3)
    }

    pub fn parent(&self) -> Option<u32> {
        self.field(4)
    }

    /// The kernel's `PF_` flags.
    pub fn flags(&self) -> Option<u32> {
        self.field(9)
    }

    /// The start in clock ticks since boot, which tells a task from an earlier one with the same id.
    pub fn start_time(&self) -> Option<u64> {
        self.field(22)
    }

    /// The bounds of the code, the start of the stack, and the outer bounds of the arguments and the
    /// environment. Those that may not be read are 0 or 1.
    pub fn layout(&self) -> [u64; 5] {
        [26, 27, 28, 48, 51].map(|number| self.field(number).unwrap_or(0))
    }

    /// `number` is as in proc(5), where the name is field 2.
    fn field<T: FromStr>(&self, number: usize) -> Option<T> {
        self.0.split_whitespace().nth(number - 3)?.parse().ok()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_name_cannot_pass_for_fields() {
        let line = b"7 (a) Z 1 \xff) S 4 5 6 7 8 9 10 11 12 13 14 15 16 17 18 19 20 21 22 23\n";
        let stat = Stat::parse(line).unwrap();
        assert_eq!((stat.state(), stat.parent()), (Some('S'), Some(4)));
        assert_eq!((stat.flags(), stat.start_time()), (Some(9), Some(22)));
    }
}
