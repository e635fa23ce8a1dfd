//! `--label`, which leaves spans out of a profile as it is read.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use anyhow::{bail, ensure};
use pmcount::__program::{matches, select_labels};
use pmcount::profile::Profile;

#[derive(clap::Args)]
pub struct LabelFilter {
    /// Keep only a profile's spans with this label, in which `*` is any text; can be repeated
    #[arg(long = "label", value_name = "PATTERN")]
    patterns: Vec<LabelPattern>,
}

#[derive(Clone)]
struct LabelPattern {
    text: String,
    has_matched: Arc<AtomicBool>,
}

impl From<String> for LabelPattern {
    fn from(text: String) -> Self {
        Self {
            text,
            has_matched: Arc::default(),
        }
    }
}

impl LabelFilter {
    pub fn is_given(&self) -> bool {
        !self.patterns.is_empty()
    }

    pub fn apply(&self, profile: &mut Profile) {
        if !self.is_given() {
            return;
        }
        let patterns = self.patterns.clone();
        select_labels(profile, move |label| {
            let mut is_kept = false;
            for pattern in patterns.iter().filter(|it| matches(&it.text, label)) {
                pattern.has_matched.store(true, Relaxed);
                is_kept = true;
            }
            is_kept
        });
    }

    /// Call it once every profile is read. A mistyped label must not pass for one that cost nothing.
    pub fn check_matched(&self) -> anyhow::Result<()> {
        match (self.patterns.iter()).find(|it| !it.has_matched.load(Relaxed)) {
            Some(LabelPattern { text, .. }) => bail!(
                "no label matches `{text}`; --label takes one whole label in its exact case, with \
                 `*` for any text"
            ),
            None => Ok(()),
        }
    }

    pub fn refuse_for_results(&self, file: &std::path::Path) -> anyhow::Result<()> {
        ensure!(
            !self.is_given(),
            "--label needs a profile, and {file:?} holds saved results"
        );
        Ok(())
    }
}
