//! What became of a measure.

use std::fmt;

use crate::sys::Errno;

/// Something that is done against noise.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Measure {
    /// Keeping the thread on one CPU.
    Pin,
    /// Keeping the process's memory in RAM.
    LockMemory,
    /// Running ahead of all ordinary tasks.
    Realtime,
}

impl fmt::Display for Measure {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::Pin => "pinning",
            Self::LockMemory => "locked memory",
            Self::Realtime => "real-time priority",
        })
    }
}

/// A measure, applied or refused. It prints as one line, with the reason for a refusal.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Outcome {
    pub(super) measure: Measure,
    pub(super) result: Result<Effect, SteadyRefusal>,
}

impl Outcome {
    /// Which measure this is.
    pub fn measure(&self) -> Measure {
        self.measure
    }

    /// Whether the kernel, when asked afterwards, showed the measure in force.
    pub fn is_applied(&self) -> bool {
        self.result.is_ok()
    }

    /// Why it was refused, and the remedy if there is one. The wording may change.
    pub fn refusal(&self) -> Option<String> {
        self.result.as_ref().err().map(SteadyRefusal::to_string)
    }
}

impl fmt::Display for Outcome {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write_line(f, self.measure, &self.result)
    }
}

pub(crate) fn write_line(
    f: &mut fmt::Formatter<'_>,
    measure: impl fmt::Display,
    result: &Result<Effect, SteadyRefusal>,
) -> fmt::Result {
    match result {
        Ok(Effect::Plain) => write!(f, "{measure}: applied"),
        Ok(Effect::Cpu(cpu)) => write!(f, "{measure}: applied (CPU {cpu})"),
        Ok(Effect::Locked(bytes)) => write!(f, "{measure}: applied ({} KiB)", bytes / 1024),
        Ok(Effect::Already) => write!(f, "{measure}: applied (it was already)"),
        Err(refusal) => write!(f, "{measure}: refused: {refusal}"),
    }
}

/// The guard that keeps a measure in force and what the measure did, or why it was refused.
pub(crate) type Attempt<T> = Result<(T, Effect), SteadyRefusal>;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Effect {
    Plain,
    Cpu(u32),
    Locked(usize),
    Already,
}

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub(crate) enum SteadyRefusal {
    #[error("it needs Linux")]
    Unsupported,
    #[error("{0} failed: {1}; a container's seccomp profile may forbid it")]
    Call(&'static str, Errno),
    #[error("cannot read {0}: {1}")]
    Unreadable(&'static str, Errno),
    #[error("the call succeeded but changed nothing, as in some sandboxes")]
    NoEffect,
    #[error(
        "CPU {0} is absent, offline or outside this process's cpuset; `taskset -cp $$` lists \
         others"
    )]
    NoSuchCpu(u32),
    #[error("it needs CAP_SYS_NICE or `ulimit -r 1`, in a cgroup that is given real-time")]
    NoRealtime,
    #[error("locking {0} KiB needs CAP_IPC_LOCK or a higher `ulimit -l`")]
    LockLimit(usize),
    #[error("{0} KiB are mapped but not present, which is over half of the available memory")]
    TooLarge(usize),
    #[error("{0} sets a decay time of its own, which is kept")]
    OwnDecay(&'static str),
    #[error("it needs x86-64 Linux")]
    NotX86,
    #[error("it needs glibc 2.33")]
    OldGlibc,
    #[error("{0} is not UTF-8 text")]
    NotText(&'static str),
    #[error("it needs Linux 5.9")]
    OldKernel,
    #[error(
        "an outer `--fixed-random` or the container already has a seccomp listener, and there can \
         be only one"
    )]
    ListenerTaken,
    #[error("process_vm_writev is not allowed to write the bytes")]
    CannotWrite,
}

impl SteadyRefusal {
    pub fn call(name: &'static str) -> impl Fn(Errno) -> Self {
        move |errno| match cfg!(has_perf) {
            true => Self::Call(name, errno),
            false => Self::Unsupported,
        }
    }

    pub fn unreadable(path: &'static str) -> impl Fn(std::io::Error) -> Self {
        move |error| match cfg!(has_perf) {
            true => Self::Unreadable(path, error.into()),
            false => Self::Unsupported,
        }
    }
}

/// What did not get fixed random bytes.
#[derive(Clone, Copy, Debug, Default)]
pub struct Unfixed {
    /// Requests that were to be fixed, but whose process could not be reached.
    pub calls: u64,
    /// Whether the command ran Cargo, which gets real bytes.
    pub cargo: bool,
    /// Whether it left processes behind, which get real bytes from now on.
    pub descendants: bool,
}
