//! Reading `doctor --json`.

use std::path::Path;
use std::process::Command;

use serde_json::Value;

/// The path is relative if it can be, as an ordinary user may not cross root's home directory.
pub fn command(program: &str, arguments: &[&str]) -> Command {
    let program = Path::new(program);
    let here = std::env::current_dir().unwrap();
    let mut command = Command::new(program.strip_prefix(here).unwrap_or(program));
    command.arg("doctor").args(arguments);
    command
}

pub struct Report(pub Value);

impl Report {
    /// Also checks what holds of every diagnosis.
    pub fn parse(json: &str) -> Self {
        let report: Value = serde_json::from_str(json).unwrap();
        assert_eq!(
            (&report["format"], &report["version"]),
            (&"pmcount-doctor".into(), &1.into())
        );
        let findings = report["findings"].as_array().unwrap();
        assert_eq!(findings.len(), 17);
        for finding in findings {
            assert_eq!(
                finding["status"] == "problem",
                finding["fix"]["command"].is_string(),
                "{finding}"
            );
        }
        Self(report)
    }

    /// Asserts a topic's status, and that its detail or its fix has `words`.
    #[track_caller]
    pub fn finds(&self, topic: &str, status: &str, words: &str) -> &Self {
        let mut findings = self.0["findings"].as_array().unwrap().iter();
        let finding = findings.find(|finding| finding["topic"] == topic).unwrap();
        let texts = [&finding["detail"], &finding["fix"]["command"]];
        let has_words = texts
            .iter()
            .filter_map(|text| text.as_str())
            .any(|text| text.contains(words));
        assert!(
            finding["status"] == status && has_words,
            "not {status} with {words:?}: {finding:#}"
        );
        self
    }

    #[track_caller]
    pub fn concludes(&self, words: &str) -> &Self {
        let summary = self.0["verdict"]["summary"].to_string();
        assert!(summary.contains(words), "no {words:?} in {summary}");
        self
    }
}
