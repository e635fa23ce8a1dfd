//! Attaching to every thread of a process, once each, while it may be starting more.
//!
//! A thread that starts during the attempt may or may not have inherited its parent's counters, and
//! nothing tells which. So an attempt stands only if, afterwards, there is an instant at which every
//! live thread is one that it attached to. Any later thread descends from those.

use std::collections::BTreeSet;
use std::fs;
use std::io;
use std::path::PathBuf;
use std::thread;
use std::time::{Duration, Instant};

use crate::counter::perf::diagnosis;
use crate::counter::refusal::Refusal;
use crate::counter::request::Target;
use crate::error::{Error, ErrorKind, Result};
use crate::event::Event;
use crate::sys::procfs::Stat;
use crate::sys::{Errno, PerfTarget};

const GIVE_UP_AFTER: Duration = Duration::from_secs(5);
/// How long unknown threads get to exit before the attempt is repeated.
const GRACE: Duration = Duration::from_millis(2);
/// The first this many attempts also wait for any `clone` that is under way. Later ones do not,
/// because that wait never ends for a process that starts threads without a pause.
const STRICT_ATTEMPTS: u32 = 20;
const CLONE_WAIT: Duration = Duration::from_millis(50);
/// A thread that has run for this long is past the `clone` that it may have been in.
const CLONE_NANOS: u64 = 200_000;

/// Calls `attach` for each thread of `pid`, and says whether a thread in the middle of `clone` was ruled
/// out. `event` is for errors.
pub(super) fn attach_to_all<T>(
    pid: i32,
    target: Target,
    event: Event,
    attach: impl Fn(PerfTarget) -> Result<T>,
) -> Result<(Vec<T>, bool)> {
    let explain = |error: io::Error| {
        let refusal = match Errno::from(error) {
            errno @ Errno(libc::EMFILE | libc::ENFILE) => diagnosis::out_of_descriptors(errno),
            Errno(libc::ENOENT | libc::ESRCH) if proc_is_ours() => Refusal::NoSuchProcess(target),
            errno => Refusal::NoThreadList(target, errno),
        };
        refusal.of(event)
    };
    if !proc_is_ours() {
        return Err(explain(io::Error::from_raw_os_error(libc::ENOENT)));
    }
    let tasks = Tasks(PathBuf::from(format!("/proc/{pid}/task")));
    let started = Instant::now();
    let mut strict_attempts = 0..STRICT_ATTEMPTS;
    while started.elapsed() < GIVE_UP_AFTER {
        let known = tasks.list().map_err(explain)?;
        let is_gone = |error: &Error| error.kind() == ErrorKind::NoSuchProcess;
        let attached: Result<Vec<T>> = (known.iter().map(|id| attach(PerfTarget::Thread(*id))))
            .filter(|attached| !attached.as_ref().is_err_and(is_gone))
            .collect();
        let attached = match attached {
            // If a thread starts another after the leader opened, the kernel refuses the next
            // member. The errno is ENODEV if the new thread took the context and has exited.
            Err(error)
                if matches!(error.errno(), Some(libc::EINVAL | libc::ENODEV))
                    && attach(PerfTarget::ThisThread).is_ok() =>
            {
                continue;
            }
            Ok(attached) if attached.is_empty() && tasks.list().map_err(explain)? == known => {
                return Err(Refusal::NoSuchProcess(target).of(event));
            }
            attached => attached?,
        };
        if !tasks.come_down_to(&known).map_err(explain)? {
            continue;
        }
        let is_strict = strict_attempts.next().is_some();
        let is_certain = is_strict && tasks.wait_out_clones(&known);
        if !is_strict || tasks.come_down_to(&known).map_err(explain)? {
            return Ok((attached, is_certain));
        }
    }
    Err(Refusal::ThreadsKeepStarting(target).of(event))
}

/// A `/proc` from another pid namespace would name the wrong threads.
fn proc_is_ours() -> bool {
    fs::read_link("/proc/self")
        .is_ok_and(|id| id.as_os_str() == std::process::id().to_string().as_str())
}

/// A process's `task` directory.
struct Tasks(PathBuf);

impl Tasks {
    fn list(&self) -> io::Result<BTreeSet<i32>> {
        let mut ids = BTreeSet::new();
        for entry in fs::read_dir(&self.0)? {
            ids.extend(entry?.file_name().to_string_lossy().parse::<i32>());
        }
        Ok(ids)
    }

    /// The directory has a link for each thread, and two more.
    fn count(&self) -> io::Result<u64> {
        #[cfg(unix)]
        return Ok(
            std::os::unix::fs::MetadataExt::nlink(&fs::metadata(&self.0)?).saturating_sub(2),
        );
        #[cfg(not(unix))]
        Err(io::ErrorKind::Unsupported.into())
    }

    /// Whether, within the grace period, there is an instant with no thread but `known` ones.
    fn come_down_to(&self, known: &BTreeSet<i32>) -> io::Result<bool> {
        let started = Instant::now();
        loop {
            // A listing can skip threads while others exit, but the count is taken at one
            // instant. If that many known threads are alive later, they were all there were.
            let threads = self.count()?;
            let alive = self.list()?;
            if alive.intersection(known).count() as u64 >= threads
                && (threads > 0 || alive.is_subset(known))
            {
                return Ok(true);
            }
            if started.elapsed() > GRACE {
                return Ok(false);
            }
            thread::yield_now();
        }
    }

    /// A new thread inherits counters early in `clone` but is listed only at its end, so one that
    /// missed them can still be invisible. This waits until each thread has slept or run on.
    fn wait_out_clones(&self, known: &BTreeSet<i32>) -> bool {
        let deadline = Instant::now() + CLONE_WAIT;
        let this_thread = fs::read_link("/proc/thread-self").ok();
        let is_this = |id: i32| (this_thread.iter()).any(|path| path.ends_with(id.to_string()));
        let others = known.iter().filter(|id| !is_this(**id));
        let mut busy: Vec<(i32, u64)> = others
            .filter_map(|id| Some((*id, self.busy_nanos(*id)?)))
            .collect();
        while !busy.is_empty() && Instant::now() < deadline {
            thread::sleep(Duration::from_nanos(CLONE_NANOS));
            busy.retain(|(id, before)| {
                self.busy_nanos(*id)
                    .is_some_and(|now| now < before + CLONE_NANOS)
            });
        }
        busy.is_empty()
    }

    /// A thread's time on a CPU, unless it is asleep or gone.
    fn busy_nanos(&self, id: i32) -> Option<u64> {
        let read = |file| fs::read(self.0.join(id.to_string()).join(file)).ok();
        if !matches!(Stat::parse(&read("stat")?)?.state()?, 'R' | 'D') {
            return None;
        }
        let times = String::from_utf8(read("schedstat")?).ok()?;
        times.split(' ').next()?.parse().ok()
    }
}
