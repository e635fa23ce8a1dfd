//! Starts a program on the rig, and collects its outcome.

use std::fs::File;
use std::io::{self, Read, Seek};
use std::os::unix::process::CommandExt;
use std::process::{Command, ExitStatus, Stdio};
use std::sync::Mutex;
use std::sync::mpsc::{self, RecvTimeoutError};
use std::thread;

use nix::errno::Errno;
use nix::sched::{CpuSet, sched_getaffinity, sched_getcpu, sched_setaffinity};
use nix::sys::ptrace;
use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;

use super::overlay::Overlay;
use super::pmu::Pmu;
use super::syscalls::TRACED;
use super::tracer::Tracer;
use super::{Machine, Tally};

#[derive(Debug)]
pub struct Outcome {
    pub status: ExitStatus,
    pub stdout: String,
    pub stderr: String,
    /// Summed over all threads and processes.
    pub tally: Tally,
}

impl Machine {
    /// Runs a program to its end, and captures its output.
    pub fn run(&self, mut command: Command) -> io::Result<Outcome> {
        let (stdout, stderr) = (tempfile::tempfile()?, tempfile::tempfile()?);
        command
            .stdin(Stdio::null())
            .stdout(stdout.try_clone()?)
            .stderr(stderr.try_clone()?);
        let (status, tally) = self.run_attached(command)?;
        Ok(Outcome {
            status,
            stdout: text_of(stdout)?,
            stderr: text_of(stderr)?,
            tally,
        })
    }

    /// Runs a program with the standard streams that `command` has.
    pub fn run_attached(&self, command: Command) -> io::Result<(ExitStatus, Tally)> {
        let (started, guest) = mpsc::channel();
        thread::scope(|scope| {
            // A thread of its own: it is pinned, and waits for any child. Its end kills the guest.
            let tracer = scope.spawn(move || self.launch(command, &started));
            let mut timed_out = false;
            if let Ok(pid) = guest.recv() {
                timed_out = guest.recv_timeout(self.timeout) == Err(RecvTimeoutError::Timeout);
                if timed_out {
                    kill(pid, Signal::SIGKILL).ok();
                }
            }
            let result = tracer
                .join()
                .map_err(|_| io::Error::other("the rig panicked"))?;
            if timed_out {
                let message = format!("the guest was killed after {:?}", self.timeout);
                return Err(io::Error::new(io::ErrorKind::TimedOut, message));
            }
            result
        })
    }

    fn launch(
        &self,
        mut command: Command,
        started: &mpsc::Sender<Pid>,
    ) -> io::Result<(ExitStatus, Tally)> {
        let cpu = Seat::take()?;
        let tracer = Tracer::new(Pmu::new(self.clone(), cpu.0), Overlay::new(self, cpu.0)?)?;
        let filter = seccomp_filter();
        // SAFETY: the closure only makes syscalls, which is safe between fork and exec.
        unsafe { command.pre_exec(move || Ok(submit_to_tracing(&filter)?)) };
        let pid = Pid::from_raw(command.spawn()?.id() as i32);
        started.send(pid).ok();
        Ok(tracer.trace(pid)?)
    }
}

/// The CPU that a tracer shares with its guest, which makes each step several times faster.
struct Seat(usize);

static TAKEN_SEATS: Mutex<Vec<usize>> = Mutex::new(Vec::new());

impl Seat {
    /// Pins the calling thread to the CPU with the fewest other tracers of this process.
    fn take() -> nix::Result<Self> {
        let this_thread = Pid::from_raw(0);
        let (allowed, current) = (sched_getaffinity(this_thread)?, sched_getcpu()?);
        let mut taken = TAKEN_SEATS.lock().unwrap();
        let cpu = (0..CpuSet::count())
            .filter(|cpu| allowed.is_set(*cpu) == Ok(true))
            .min_by_key(|cpu| {
                (
                    taken.iter().filter(|it| *it == cpu).count(),
                    *cpu != current,
                )
            })
            .unwrap_or(current);
        let mut only = CpuSet::new();
        only.set(cpu)?;
        sched_setaffinity(this_thread, &only)?;
        taken.push(cpu);
        Ok(Self(cpu))
    }
}

impl Drop for Seat {
    fn drop(&mut self) {
        let mut taken = TAKEN_SEATS.lock().unwrap();
        if let Some(position) = taken.iter().position(|cpu| *cpu == self.0) {
            taken.swap_remove(position);
        }
    }
}

fn seccomp_filter() -> Vec<libc::sock_filter> {
    let statement = |code: u32, k, jt| libc::sock_filter {
        code: code as u16,
        jt,
        jf: 0,
        k,
    };
    let load_number = statement(libc::BPF_LD | libc::BPF_W | libc::BPF_ABS, 0, 0);
    let jumps_to_trace = TRACED.iter().enumerate().map(|(position, number)| {
        let distance = (TRACED.len() - position) as u8;
        statement(
            libc::BPF_JMP | libc::BPF_JEQ | libc::BPF_K,
            *number as u32,
            distance,
        )
    });
    let verdicts = [libc::SECCOMP_RET_ALLOW, libc::SECCOMP_RET_TRACE];
    let verdicts = verdicts.map(|verdict| statement(libc::BPF_RET | libc::BPF_K, verdict, 0));
    [load_number]
        .into_iter()
        .chain(jumps_to_trace)
        .chain(verdicts)
        .collect()
}

fn submit_to_tracing(filter: &[libc::sock_filter]) -> nix::Result<()> {
    ptrace::traceme()?;
    nix::sys::prctl::set_no_new_privs()?;
    let program = libc::sock_fprog {
        len: filter.len() as u16,
        filter: filter.as_ptr().cast_mut(),
    };
    let mode = libc::c_ulong::from(libc::SECCOMP_MODE_FILTER);
    // SAFETY: `program` describes a live slice, which the kernel only reads.
    Errno::result(unsafe { libc::prctl(libc::PR_SET_SECCOMP, mode, &raw const program) }).map(drop)
}

fn text_of(mut file: File) -> io::Result<String> {
    let mut bytes = Vec::new();
    file.rewind()?;
    file.read_to_end(&mut bytes)?;
    Ok(String::from_utf8_lossy(&bytes).into_owned())
}
