//! The files of a report: finding them, and what they say about their runs.

use std::collections::HashSet;
use std::path::{Path, PathBuf};

use anyhow::{Context, ensure};
use pmcount::profile::{EventInfo, Profile, ThreadInfo};

use crate::shared::output;
use crate::shared::reading::is_stdin;

const EXTENSIONS: [&str; 2] = ["pmprof", "mm_profdata"];

/// Puts each folder's profiles in its place. A file that comes up again is left out.
pub fn find(paths: &[PathBuf]) -> anyhow::Result<Vec<PathBuf>> {
    let mut files = Vec::new();
    for path in paths {
        if path.is_dir() && !is_stdin(path) {
            files.extend(in_folder(path)?);
        } else {
            files.push(path.clone());
        }
    }
    let mut seen = HashSet::new();
    files.retain(|file| {
        let is_new = seen.insert(file.canonicalize().unwrap_or_else(|_| file.clone()));
        if !is_new {
            output::note(format_args!("{file:?} is given again, and counts once"));
        }
        is_new
    });
    Ok(files)
}

fn in_folder(folder: &Path) -> anyhow::Result<Vec<PathBuf>> {
    let paths = |entries: std::fs::ReadDir| entries.map(|entry| Ok(entry?.path())).collect();
    let mut files: Vec<PathBuf> =
        (folder.read_dir().and_then(paths)).with_context(|| format!("cannot read {folder:?}"))?;
    files.retain(|file| {
        let extension = file.extension().unwrap_or_default();
        // macOS keeps a file's attributes under this prefix in archives and on foreign disks.
        let is_sidecar =
            (file.file_name()).is_some_and(|it| it.as_encoded_bytes().starts_with(b"._"));
        EXTENSIONS
            .iter()
            .any(|it| extension.eq_ignore_ascii_case(it))
            && !is_sidecar
            && !file.is_dir()
    });
    ensure!(
        !files.is_empty(),
        "the folder {folder:?} has no file that ends in .pmprof or .mm_profdata; folders inside it \
         are not searched"
    );
    files.sort();
    Ok(files)
}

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
            cpu: first.cpu().to_owned(),
            threads: Vec::new(),
            caveats: Vec::new(),
            warnings: Vec::new(),
            is_several: number > 1,
            first_cpu: first.cpu().to_owned(),
        }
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
