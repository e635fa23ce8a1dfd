//! The other crates' brackets, written as their documentation has them.

use std::error::Error;

use measureme::{EventId, Profiler, StringId};
use perf_event::events::Event;
use perf_event::{Builder, Counter, Group, GroupData, Sampler};
use tempfile::TempDir;

pub struct IoctlGroup {
    group: Group,
    pub members: Vec<Counter>,
}

impl IoctlGroup {
    pub fn open(events: &[impl Event + Copy]) -> std::io::Result<Self> {
        let mut group = Group::new()?;
        let members = events
            .iter()
            .map(|event| group.add(&Builder::new(*event)))
            .collect::<Result<_, _>>()?;
        Ok(Self { group, members })
    }

    #[inline]
    pub fn bracket(&mut self) -> GroupData {
        self.group.reset().unwrap();
        self.group.enable().unwrap();
        self.group.disable().unwrap();
        self.group.read().unwrap()
    }
}

pub struct UserRead(Sampler);

impl UserRead {
    pub fn open(event: impl Event) -> std::io::Result<Self> {
        let mut sampler = Builder::new(event).pinned(true).build()?.sampled(4096)?;
        sampler.enable()?;
        Ok(Self(sampler))
    }

    #[inline]
    pub fn bracket(&self) -> Option<u64> {
        let start = self.0.read_user().count();
        let end = self.0.read_user().count();
        Some(end?.wrapping_sub(start?))
    }
}

pub struct Spans {
    profiler: Profiler,
    label: StringId,
    directory: TempDir,
}

impl Spans {
    pub fn open(counter: &str) -> Result<Self, Box<dyn Error + Send + Sync>> {
        let directory = tempfile::tempdir()?;
        let counter = measureme::counters::Counter::by_name(counter)?;
        let profiler = Profiler::with_counter(directory.path().join("run"), counter)?;
        Ok(Self {
            label: profiler.alloc_string("span"),
            profiler,
            directory,
        })
    }

    #[inline]
    pub fn bracket(&self) {
        drop(self.profiler.start_recording_interval_event(
            self.label,
            EventId::from_label(self.label),
            0,
        ));
    }

    /// The least that any span recorded.
    #[cfg(linux_x86_64)]
    pub fn least(self) -> u64 {
        drop(self.profiler);
        let profile = analyzeme::ProfilingData::new(&self.directory.path().join("run")).unwrap();
        profile
            .iter()
            .filter_map(|span| span.duration())
            .min()
            .unwrap()
            .as_nanos() as u64
    }
}
