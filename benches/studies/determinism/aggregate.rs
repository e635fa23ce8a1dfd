//! Runs `pmcount aggregate --json`, and reads the fields that the study uses.

use std::path::PathBuf;
use std::process::Command;

use anyhow::{Context, Result, ensure};
use serde::Deserialize;

#[derive(Deserialize)]
struct Document {
    warnings: Vec<String>,
    events: [Noise; 1],
}

#[derive(Deserialize)]
pub struct Noise {
    labels: Vec<Label>,
    pub intervals: Intervals,
}

#[derive(Deserialize)]
struct Label {
    #[serde(rename = "self")]
    own: Option<Range>,
}

#[derive(Deserialize)]
pub struct Intervals {
    pub compared: u64,
    pub exact: u64,
    lost: u64,
    unaligned: u64,
    pub distribution: Vec<Bucket>,
    noisiest: Vec<Range>,
}

#[derive(Deserialize)]
pub struct Bucket {
    /// The greatest `max - min` of its intervals.
    pub width: u64,
    pub intervals: u64,
}

#[derive(Clone, Copy, Deserialize)]
struct Range {
    min: u64,
    max: u64,
}

impl Noise {
    /// Fails if any interval could not be compared, since the share would then flatter the event.
    pub fn of(profiles: &[PathBuf]) -> Result<Self> {
        let output = Command::new(env!("CARGO_BIN_EXE_pmcount"))
            .args(["aggregate", "--json"])
            .args(profiles)
            .output()
            .context("cannot start `pmcount aggregate`")?;
        let errors = String::from_utf8_lossy(&output.stderr);
        ensure!(output.status.success(), "`pmcount aggregate`: {errors}");

        let document: Document = serde_json::from_slice(&output.stdout)?;
        for warning in &document.warnings {
            eprintln!("warning: {warning}");
        }
        let [noise] = document.events;
        let it = &noise.intervals;
        ensure!(
            it.compared > 0 && it.lost == 0 && it.unaligned == 0,
            "{} intervals were compared, but {} were lost and {} follow a divergence",
            it.compared,
            it.lost,
            it.unaligned
        );
        Ok(noise)
    }

    /// Half the range of the largest label's self count, in percent of its midpoint.
    pub fn of_largest_label(&self) -> Option<f64> {
        let ranges = self.labels.iter().filter_map(|it| it.own);
        let Range { min, max } = ranges.max_by_key(|it| it.min + it.max)?;
        (max > 0).then(|| 100.0 * (max - min) as f64 / (max + min) as f64)
    }
}

impl Intervals {
    /// Half the range of the noisiest interval.
    pub fn worst(&self) -> f64 {
        let widths = self.noisiest.iter().map(|it| it.max - it.min);
        widths.max().unwrap_or(0) as f64 / 2.0
    }
}
