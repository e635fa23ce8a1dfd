//! What doctor found out about one topic.

use pmcount::Error;
use serde::Serialize;

#[derive(Clone, Copy, PartialEq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Topic {
    Cpu,
    Guest,
    Pmu,
    Registers,
    Permissions,
    UserReads,
    Fence,
    IrqEvent,
    SpecLockMap,
    NmiWatchdog,
    Translation,
    Stepping,
    Governor,
    Turbo,
    Smt,
    IsolatedCpus,
    Aslr,
}

impl Topic {
    pub fn title(self) -> &'static str {
        match self {
            Self::Cpu => "CPU",
            Self::Guest => "guest",
            Self::Pmu => "PMU",
            Self::Registers => "free registers",
            Self::Permissions => "permissions",
            Self::UserReads => "user reads",
            Self::Fence => "fence",
            Self::IrqEvent => "IRQ event",
            Self::SpecLockMap => "SpecLockMap",
            Self::NmiWatchdog => "NMI watchdog",
            Self::Translation => "translation",
            Self::Stepping => "stepping",
            Self::Governor => "governor",
            Self::Turbo => "turbo",
            Self::Smt => "SMT",
            Self::IsolatedCpus => "isolated CPUs",
            Self::Aslr => "ASLR",
        }
    }

    /// Whether it moves times, cycles and misses, but not instruction counts.
    pub fn moves_timing(self) -> bool {
        matches!(
            self,
            Self::Governor | Self::Turbo | Self::Smt | Self::IsolatedCpus
        )
    }
}

#[derive(Serialize)]
#[serde(tag = "status", rename_all = "snake_case")]
pub enum FindingStatus {
    Fine,
    Problem { fix: Fix },
    Unknown,
    NotApplicable,
}

#[derive(Serialize)]
pub struct Fix {
    pub command: String,
    /// Where to run it, or what else it takes.
    pub note: Option<&'static str>,
}

#[derive(Serialize)]
pub struct Finding {
    #[serde(flatten)]
    pub status: FindingStatus,
    pub detail: String,
    /// The library's own message, if a trial was refused.
    pub error: Option<String>,
}

/// A finding with its topic.
#[derive(Serialize)]
pub struct TopicFinding {
    pub topic: Topic,
    #[serde(flatten)]
    pub finding: Finding,
}

impl Finding {
    fn new(status: FindingStatus, detail: impl Into<String>) -> Self {
        Self {
            status,
            detail: detail.into(),
            error: None,
        }
    }

    pub fn fine(detail: impl Into<String>) -> Self {
        Self::new(FindingStatus::Fine, detail)
    }

    pub fn problem(detail: impl Into<String>, command: impl Into<String>) -> Self {
        let fix = Fix {
            command: command.into(),
            note: None,
        };
        Self::new(FindingStatus::Problem { fix }, detail)
    }

    pub fn unknown(detail: impl Into<String>) -> Self {
        Self::new(FindingStatus::Unknown, detail)
    }

    pub fn not_applicable(detail: impl Into<String>) -> Self {
        Self::new(FindingStatus::NotApplicable, detail)
    }

    /// Adds a note to a problem's fix.
    pub fn noting(mut self, note: &'static str) -> Self {
        if let FindingStatus::Problem { fix } = &mut self.status {
            fix.note = Some(note);
        }
        self
    }

    pub fn because(self, error: &Error) -> Self {
        Self {
            error: Some(error.to_string()),
            ..self
        }
    }

    pub fn is_problem(&self) -> bool {
        matches!(self.status, FindingStatus::Problem { .. })
    }
}
