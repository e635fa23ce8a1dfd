//! Advice for a hosted CI runner, whose user can change the job but not the machine.

use std::env;

use pmcount::{ErrorKind, Event};

use super::finding::{Entry, Finding, Fix, Status, Topic};
use super::hardware::Hardware;

/// Nearly every service sets `CI`. Azure Pipelines, CodeBuild and Cloud Build do not.
const IN_CI: [&str; 5] = [
    "CI",
    "GITHUB_ACTIONS",
    "TF_BUILD",
    "CODEBUILD_BUILD_ID",
    "BUILDER_OUTPUT",
];
const SELF_HOSTED: [(&str, &str); 2] = [
    ("RUNNER_ENVIRONMENT", "self-hosted"),
    ("AGENT_ISSELFHOSTED", "1"),
];

/// A job on bare metal is taken to run on its owner's machine.
pub fn is_runner(is_guest: Option<bool>) -> bool {
    let value = |name| {
        env::var(name)
            .unwrap_or_default()
            .trim()
            .to_ascii_lowercase()
    };
    let is_set = |name| !matches!(value(name).as_str(), "" | "0" | "false" | "no");
    is_guest != Some(false)
        && IN_CI.into_iter().any(is_set)
        && !SELF_HOSTED
            .into_iter()
            .any(|(name, sign)| value(name) == sign)
}

/// The best way to measure work on this runner.
#[derive(Clone, Copy)]
pub enum Counter {
    Hardware,
    Translation,
    Stepping,
    Clock,
}

impl Counter {
    pub fn best(hardware: &Hardware, can_translate: bool, can_step: bool) -> Self {
        match (hardware.refusal(), can_translate, can_step) {
            (None, ..) => Self::Hardware,
            (_, true, _) => Self::Translation,
            (_, _, true) => Self::Stepping,
            _ => Self::Clock,
        }
    }

    fn event(self) -> Event {
        match self {
            Self::Hardware => Event::INSTRUCTIONS,
            Self::Translation => Event::INSTRUCTIONS_TRANSLATED,
            Self::Stepping => Event::INSTRUCTIONS_STEPPED,
            Self::Clock => Event::WALL_TIME,
        }
    }

    pub fn advice(self) -> String {
        let remark = match self {
            Self::Hardware => {
                "which this runner's PMU counts, though the next runner may have none"
            }
            Self::Translation => "which is exact and needs no PMU and no privilege",
            Self::Stepping => "which is exact with no PMU, but slow: keep the regions small",
            Self::Clock => "and allow for much noise, or move the job to an x86-64 Linux runner",
        };
        format!(
            "Measure {}, {remark}. Name it in the code, or set PMCOUNT_EVENT for the job. Run the \
             benchmarks under `pmcount run --`, and compare with a baseline from the same job by \
             `pmcount diff`.",
            self.event()
        )
    }
}

/// Replaces the fixes that take the host, the firmware or a restart.
pub fn keep_fixes_in_reach(findings: &mut [Entry], hardware: &Hardware, counter: Counter) {
    let lacks_pmu = (hardware.refusal())
        .is_some_and(|error| matches!(error.kind(), ErrorKind::NoPmu | ErrorKind::NotCounting));
    for Entry { topic, finding } in findings {
        let Status::Problem { fix } = &mut finding.status else {
            continue;
        };
        match topic {
            Topic::Pmu if lacks_pmu => {
                *fix = Fix {
                    command: format!("export PMCOUNT_EVENT={}", counter.event()),
                    note: Some("hardware events need a runner of your own that has a PMU"),
                }
            }
            Topic::SpecLockMap => {
                *fix = Fix {
                    command: format!("export PMCOUNT_EVENT={}", Event::INSTRUCTIONS_TRANSLATED),
                    note: Some("only the runner's host can turn it off"),
                }
            }
            Topic::IsolatedCpus => {
                *finding = Finding::not_applicable("none, and a job cannot set any aside");
            }
            _ => {}
        }
    }
}
