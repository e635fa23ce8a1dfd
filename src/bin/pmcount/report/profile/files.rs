//! The files of a report: what they say about their runs.

use std::path::Path;

use anyhow::ensure;
use pmcount::profile::{EventInfo, Profile, ThreadInfo};

use crate::shared::output;

#[derive(serde::Serialize)]
pub struct ProfileFile {
    pub path: String,
    pub process_id: u32,
    /// How many of the threads are its own.
    pub threads: usize,
}

/// All that the profiles hold apart from their spans.
pub struct Files {
    pub list: Vec<ProfileFile>,
    pub events: Vec<EventInfo>,
    /// The names of the events that are left out of the report.
    pub hidden: Vec<String>,
    /// The CPU, or empty if it is not known or not the same in all files.
    pub cpu: String,
    /// The threads of every file, in the order of the files.
    pub threads: Vec<ThreadInfo>,
    pub caveats: Vec<String>,
    pub warnings: Vec<String>,
    is_several: bool,
    first_cpu: String,
}

impl Files {
    pub fn new(first: &Profile, number: usize) -> Self {
        Self {
            list: Vec::new(),
            events: first.events().to_vec(),
            hidden: Vec::new(),
            cpu: first.cpu().to_owned(),
            threads: Vec::new(),
            caveats: Vec::new(),
            warnings: Vec::new(),
            is_several: number > 1,
            first_cpu: first.cpu().to_owned(),
        }
    }

    pub fn shows(&self, event: &EventInfo) -> bool {
        !self.hidden.iter().any(|it| it == event.name())
    }

    /// Refuses a profile whose counts cannot be added to the first one's.
    pub fn check(&self, path: &Path, profile: &Profile) -> anyhow::Result<()> {
        let Some(ProfileFile { path: first, .. }) = self.list.first() else {
            return Ok(());
        };
        let names =
            |events: &[EventInfo]| Vec::from_iter(events.iter().map(EventInfo::name)).join(",");
        let (ours, theirs) = (names(&self.events), names(profile.events()));
        ensure!(
            ours == theirs && self.events.len() == profile.events().len(),
            "cannot add up {first:?}, which has `{ours}`, and {path:?}, which has `{theirs}`; \
             record them with the same list of events, or report on each alone"
        );
        for (ours, theirs) in self.events.iter().zip(profile.events()) {
            let name = ours.name();
            ensure!(
                ours.unit() == theirs.unit(),
                "cannot add up {first:?} and {path:?}, as `{name}` has two units"
            );
            ensure!(
                ours.is_corrected() == theirs.is_corrected(),
                "cannot add up {first:?} and {path:?}, as the profiler's own cost is taken off \
                 `{name}` in only one"
            );
        }
        Ok(())
    }

    /// Takes a profile that has been read to its end, and prints its notes.
    pub fn add(&mut self, path: &Path, profile: &Profile) {
        let path = path.display().to_string();
        for caveat in profile.caveats() {
            if !self.caveats.contains(caveat) {
                output::note(format_args!("{path}: {caveat}"));
                self.caveats.push(caveat.clone());
            }
        }
        let mut warnings = output::profile_warnings(profile);
        if profile.cpu() != self.first_cpu {
            let (cpu, first) = (profile.cpu(), &self.first_cpu);
            warnings.push(format!("it is from {cpu}, and the first file from {first}"));
            self.cpu.clear();
        }
        for warning in warnings {
            let in_full = format!("{path}: {warning}");
            output::warning(&in_full);
            self.warnings
                .push(if self.is_several { in_full } else { warning });
        }
        self.threads.extend_from_slice(profile.threads());
        self.list.push(ProfileFile {
            path,
            process_id: profile.process_id(),
            threads: profile.threads().len(),
        });
    }
}
