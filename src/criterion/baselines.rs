//! Noticing benchmarks that share a baseline.
//!
//! Criterion names a folder after the first 64 bytes of each part of a name, with `_` for some
//! punctuation. It keeps such folders apart only within one `Criterion`, and a measurement learns
//! of a name only from the files that criterion leaves.

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};

use super::directory::{self, FolderSnapshot};
use super::failure::fail_run;
use super::run::THIS_RUN;
use crate::text::Escaped;

/// Names the run that last wrote to a folder.
const RUN_FILE: &str = "pmcount-run";

struct BaselineOwner {
    name: String,
    is_of_this_run: bool,
}

/// Whose baseline each folder held when a `Criterion` was made.
pub(super) struct Baselines {
    before: FolderSnapshot,
    owners: BTreeMap<PathBuf, BaselineOwner>,
}

impl Baselines {
    pub fn of(output: &Path) -> Self {
        let before = FolderSnapshot::of(output);
        let owners = before.folders().filter_map(|folder| {
            let run = fs::read_to_string(folder.join(RUN_FILE));
            let owner = BaselineOwner {
                name: directory::name_in(folder).ok()?,
                is_of_this_run: run.is_ok_and(|run| run == THIS_RUN.id),
            };
            Some((folder.clone(), owner))
        });
        let owners = owners.collect();
        Self { before, owners }
    }

    /// Names each benchmark that has since taken another's baseline.
    pub fn check(&self) {
        for folder in self.before.fresh_folders() {
            // If this file cannot be written, a clash is still reported, but as a clash with an
            // earlier run.
            let _ = fs::write(folder.join(RUN_FILE), &THIS_RUN.id);
            if let Some(owner) = self.owners.get(&folder)
                && let Ok(name) = directory::name_in(&folder)
            {
                owner.report_clash(&name);
            }
        }
    }
}

impl BaselineOwner {
    fn report_clash(&self, name: &str) {
        let (ours, theirs) = (Escaped(&self.name), Escaped(name));
        let clash = "share a baseline, so the change that criterion printed means nothing";
        let remedy = "rename one, so that they differ by a letter or digit in their first 64 bytes";
        match (self.name == name, self.is_of_this_run) {
            (true, false) => {}
            (true, true) => eprintln!("pmcount: warning: two benchmarks named `{ours}` {clash}"),
            // One may be the other's new name.
            (false, false) => eprintln!(
                "pmcount: warning: `{ours}` and `{theirs}` {clash}; if both still exist, {remedy}"
            ),
            (false, true) => {
                eprintln!("pmcount: error: `{ours}` and `{theirs}` {clash}; {remedy}");
                fail_run();
            }
        }
    }
}
