//! What this user may count, found by trial.

use pmcount::__program::diagnosis::{Fields, allowed_cpus, kernel_setting};
use pmcount::__program::reason;
use pmcount::{Counter, Error, ErrorKind, Target};
use serde::Serialize;

use super::finding::Finding;

#[derive(Serialize)]
pub struct Access {
    paranoid: Option<i32>,
    seccomp_filter: Option<bool>,
    pub user_mode: bool,
    kernel_mode: bool,
    whole_cpus: bool,
    #[serde(skip)]
    refusal: Option<Error>,
}

pub fn is_denial(error: &Error) -> bool {
    matches!(
        error.kind(),
        ErrorKind::PermissionDenied | ErrorKind::Seccomp
    )
}

impl Access {
    /// A security module can deny hardware events alone, hence `hardware_refusal`.
    pub fn examine(hardware_refusal: Option<&Error>) -> Self {
        let refusal_of = |event: &str, target| Counter::builder(event).target(target).open().err();
        let refusal = refusal_of("page-faults:u", Target::ThisThread);
        let cpu = allowed_cpus()
            .and_then(|cpus| cpus.first().copied())
            .unwrap_or(0);
        Self {
            paranoid: kernel_setting("perf_event_paranoid"),
            seccomp_filter: Fields::status("self").has_seccomp(),
            user_mode: refusal.is_none(),
            kernel_mode: refusal_of("page-faults:k", Target::ThisThread).is_none(),
            whole_cpus: refusal_of("page-faults:u", Target::Cpu(cpu)).is_none(),
            refusal: refusal.or_else(|| hardware_refusal.filter(|error| is_denial(error)).cloned()),
        }
    }

    pub fn finding(&self) -> Finding {
        let level = self
            .paranoid
            .map_or("paranoid level unknown".to_owned(), |level| {
                format!("paranoid {level}")
            });
        let Some(error) = &self.refusal else {
            let reach = match (self.kernel_mode, self.whole_cpus) {
                (true, true) => "user mode, kernel mode and whole CPUs",
                (true, false) => "user and kernel mode, but not whole CPUs",
                (false, true) => "user mode and whole CPUs, but not kernel mode",
                (false, false) => "user mode, but not kernel mode or whole CPUs",
            };
            let seccomp = match self.seccomp_filter {
                Some(true) => ", under seccomp",
                Some(false) => ", no seccomp",
                None => "",
            };
            return Finding::fine(format!("counts {reach} ({level}{seccomp})"));
        };
        let finding = match error.kind() {
            ErrorKind::Seccomp => Finding::problem(
                format!("a seccomp filter blocks perf_event_open ({level})"),
                "docker run --cap-add PERFMON IMAGE",
            )
            .noting("in another sandbox, allow the call in its profile"),
            ErrorKind::PermissionDenied if self.paranoid > Some(2) => Finding::problem(
                format!("{level} forbids counting without CAP_SYS_ADMIN"),
                "sudo sysctl kernel.perf_event_paranoid=2",
            ),
            ErrorKind::PermissionDenied => Finding::unknown(format!(
                "counting is denied ({level}); a security module or a sandbox can do that"
            )),
            ErrorKind::DescriptorLimit => Finding::problem(
                "the limit on open files is reached",
                "ulimit -n \"$(ulimit -Hn)\"",
            ),
            ErrorKind::Unsupported => Finding::not_applicable(reason(error)),
            _ => Finding::unknown(reason(error)),
        };
        finding.because(error)
    }
}
