//! Answering the calls that the listener receives.

use std::cell::Cell;
use std::fs::{self, File};
use std::io::{self, PipeReader};
use std::os::unix::fs::FileExt;
use std::sync::mpsc::Sender;
use std::time::{Duration, Instant};

use super::family::{Family, FamilyThread};
use super::series::{Draw, RandomSeries};
use crate::host::steady::outcome::{SteadyRefusal, Unfixed};
use crate::sys::Errno;
use crate::sys::launch::{Answer, Listener, Notification, NotifiedCall, Until, random_by_syscall};
use crate::sys::procfs::{self, OS_RELEASE};

/// What one call returns at most, as in older kernels.
const LONGEST: usize = (1 << 25) - 1;
const CHUNK: usize = 1 << 16;
/// How long threads that are exiting with the command may take.
const GRACE: Duration = Duration::from_millis(100);

thread_local! {
    static HAS_LISTENER: Cell<bool> = const { Cell::new(false) };
}

/// Whether what this thread starts gets fixed bytes from `getrandom`.
#[cfg(has_translator)]
pub(in crate::program) fn is_in_force() -> bool {
    use crate::host::steady::record::{AnyMeasure, Measures};
    HAS_LISTENER.get()
        || (Measures::inherited().applied()).any(|it| it == AnyMeasure::Random.name())
}

/// Puts this thread and all that it starts under a listener, which `server` must [`serve`].
pub(in crate::program) fn install(server: Sender<Listener>) -> Result<(), SteadyRefusal> {
    let version = procfs::kernel_version().map_err(SteadyRefusal::unreadable(OS_RELEASE))?;
    // Before that, a listener never learns that its last caller has gone.
    if version < (5, 9) {
        return Err(SteadyRefusal::OldKernel);
    }
    let listener = Listener::install().map_err(|errno| match errno {
        Errno(libc::EBUSY) => SteadyRefusal::ListenerTaken,
        _ => SteadyRefusal::Call("seccomp", errno),
    })?;
    server.send(listener).map_err(|_| SteadyRefusal::NoEffect)?;
    let mut bytes = [0; 24];
    random_by_syscall(&mut bytes).map_err(SteadyRefusal::call("getrandom"))?;
    let expected = RandomSeries::FIRST.bytes(Draw::Call(bytes.len(), 0), 0);
    let is_fixed = expected.take(bytes.len()).eq(bytes);
    HAS_LISTENER.set(is_fixed);
    is_fixed.then_some(()).ok_or(SteadyRefusal::CannotWrite)
}

/// Answers until `until` is closed, and leaves any later calls to the kernel.
pub(in crate::program) fn serve(listener: Listener, until: &PipeReader) -> Unfixed {
    let standby = listener.start_standby();
    let mut server = Server {
        listener: &listener,
        family: Family::new(),
        missed: 0,
    };
    server.run(Until::Closed(until));
    server.run(Until::Time(Instant::now() + GRACE));
    let (calls, cargo) = (server.missed, server.family.has_run_cargo());
    let descendants = standby.is_ok_and(|it| it.take_over(listener));
    Unfixed {
        calls,
        cargo,
        descendants,
    }
}

struct Server<'a> {
    listener: &'a Listener,
    family: Family,
    missed: u64,
}

impl Server<'_> {
    fn run(&mut self, until: Until<'_>) {
        while let Some(request) = self.listener.next(until) {
            match self.fix(&request) {
                // A call that a signal interrupted comes again, and must get the same bytes.
                Ok((answer, draw)) => {
                    if self.listener.answer(&request, answer)
                        && let Some(draw) = draw
                    {
                        self.family.count(request.thread(), draw);
                    }
                }
                Err(_) => {
                    self.missed += u64::from(self.listener.answer(&request, Answer::AskKernel))
                }
            }
        }
    }

    /// The answer, and what it takes from the thread's series.
    fn fix(&mut self, request: &Notification) -> io::Result<(Answer, Option<Draw>)> {
        const UNFIXED: io::Result<(Answer, Option<Draw>)> = Ok((Answer::AskKernel, None));
        let draw = match request.call() {
            // The three flags are 1, 2 and 4, and the last two exclude each other.
            NotifiedCall::Random { length, flags, .. } if length > 0 && flags < 6 => {
                Draw::Call(length, flags)
            }
            NotifiedCall::Random { .. } => return UNFIXED,
            NotifiedCall::BeginProgram => Draw::AtStart,
            NotifiedCall::BeginTask => {
                self.family.fixed_thread(request);
                return UNFIXED;
            }
            NotifiedCall::Clone => {
                self.family.expect_thread(request);
                return UNFIXED;
            }
        };
        let Some(thread) = self.family.fixed_thread(request) else {
            return UNFIXED;
        };
        let bytes = thread.next_bytes(draw);
        let answer = match draw {
            Draw::Call(..) if is_seeding_vdso(thread, request) => {
                return Ok((Answer::Fail(Errno(libc::ENOSYS)), None));
            }
            Draw::Call(length, _) => match fill(self.listener, request, length, bytes) {
                Ok(length) => Answer::Return(length),
                Err(Errno(libc::EFAULT)) => return UNFIXED,
                Err(Errno(errno)) => return Err(io::Error::from_raw_os_error(errno)),
            },
            Draw::AtStart => {
                // A process that cannot be written to is reported if it asks for bytes.
                _ = replace_starting_bytes(request.thread(), bytes);
                Answer::AskKernel
            }
        };
        Ok((answer, Some(draw)))
    }
}

fn fill(
    listener: &Listener,
    request: &Notification,
    length: usize,
    bytes: impl Iterator<Item = u8>,
) -> Result<usize, Errno> {
    let length = length.min(LONGEST);
    let (mut bytes, mut filled) = (bytes.take(length), 0);
    while filled < length {
        let chunk: Vec<u8> = bytes.by_ref().take(CHUNK).collect();
        match listener.fill(request, filled, &chunk) {
            Ok(written) if written == chunk.len() => filled += written,
            Ok(written) => return Ok(filled + written),
            Err(errno) if filled == 0 => return Err(errno),
            Err(_) => break,
        }
    }
    Ok(filled)
}

/// The kernel gives each program 16 random bytes, from which Go and others seed their maps.
fn replace_starting_bytes(thread: u32, bytes: impl Iterator<Item = u8>) -> io::Result<()> {
    const AT_RANDOM: usize = 25;
    let vector = fs::read(format!("/proc/{thread}/auxv"))?;
    let words = Vec::from_iter(
        vector
            .as_chunks()
            .0
            .iter()
            .map(|it| usize::from_ne_bytes(*it)),
    );
    let mut entries = words.as_chunks().0.iter();
    let Some([_, address]) = entries.find(|[key, _]| *key == AT_RANDOM) else {
        return Ok(());
    };
    let memory = File::options()
        .write(true)
        .open(format!("/proc/{thread}/mem"))?;
    memory.write_all_at(&Vec::from_iter(bytes.take(16)), *address as u64)
}

/// The vDSO's `getrandom` fetches a key, at times that the kernel chooses, into a droppable page that
/// threads hand on to each other. If that fails it makes the caller's system call.
fn is_seeding_vdso(thread: &mut FamilyThread, request: &Notification) -> bool {
    const KEY_BYTES: usize = 32;
    let NotifiedCall::Random {
        buffer,
        length: KEY_BYTES,
        flags: 0,
        instruction,
    } = request.call()
    else {
        return false;
    };
    let site = Some((instruction, buffer));
    let is_seeding = thread.vdso_seeding == site || {
        let mappings = procfs::read(format!("/proc/{}/smaps", request.thread()));
        (procfs::parse_smaps(&mappings.unwrap_or_default()).iter())
            .any(|it| it.range.contains(&buffer) && it.has(&["dp"]))
    };
    if is_seeding {
        thread.vdso_seeding = site;
    }
    is_seeding
}
