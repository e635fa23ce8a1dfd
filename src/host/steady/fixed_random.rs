//! Repeatable answers to `getrandom`.
//!
//! The bytes depend only on how many calls of the same length and flags the thread has made. So they
//! do not depend on how threads and processes interleave, nor on which thread happens to seed some
//! other library, and a caller that retries gets new ones.

use std::collections::HashMap;
use std::io::PipeReader;
use std::sync::mpsc::Sender;

use super::outcome::Refusal;
use crate::sys::Errno;
use crate::sys::launch::{Answer, Listener, Request, random_by_syscall};
use crate::sys::procfs::{self, OS_RELEASE, Stat};

/// What one call returns at most, as in older kernels.
const LONGEST: usize = (1 << 25) - 1;
const CHUNK: usize = 1 << 16;

/// Puts this thread and all that it starts under a listener, which `server` must [`serve`].
pub(super) fn install(server: Sender<Listener>) -> Result<(), Refusal> {
    let version = procfs::kernel_version().map_err(Refusal::unreadable(OS_RELEASE))?;
    // Before that, a listener never learns that its last caller has gone.
    if version < (5, 9) {
        return Err(Refusal::OldKernel);
    }
    let listener = Listener::install().map_err(|errno| match errno {
        Errno(libc::EBUSY) => Refusal::ListenerTaken,
        _ => Refusal::Call("seccomp", errno),
    })?;
    server.send(listener).map_err(|_| Refusal::NoEffect)?;
    let mut bytes = [0; 24];
    random_by_syscall(&mut bytes).map_err(Refusal::call("getrandom"))?;
    let is_fixed = stream(bytes.len(), 0, 0).take(bytes.len()).eq(bytes);
    is_fixed.then_some(()).ok_or(Refusal::CannotWrite)
}

/// Answers until `until` is closed. Returns how many calls had to be given real random bytes.
pub(super) fn serve(listener: &Listener, until: &PipeReader) -> u64 {
    let (mut callers, mut missed) = (Callers::default(), 0);
    while let Some(request) = listener.next(Some(until)) {
        if request.length == 0 || !are_valid(request.flags) {
            listener.answer(&request, Answer::AskKernel);
            continue;
        }
        let caller = callers.get(request.thread);
        if caller.is_seeding_vdso(&request) {
            listener.answer(&request, Answer::Fail(Errno(libc::ENOSYS)));
            continue;
        }
        let calls = caller
            .calls
            .entry((request.length, request.flags))
            .or_default();
        match fill(listener, &request, *calls) {
            // A call that a signal interrupted comes again, and must get the same bytes.
            Ok(length) => *calls += u64::from(listener.answer(&request, Answer::Filled(length))),
            Err(Errno(libc::EFAULT)) => _ = listener.answer(&request, Answer::AskKernel),
            Err(_) => missed += u64::from(listener.answer(&request, Answer::AskKernel)),
        }
    }
    missed
}

fn are_valid(flags: u32) -> bool {
    // The three flags are 1, 2 and 4, and the last two exclude each other.
    flags < 6
}

fn fill(listener: &Listener, request: &Request, call: u64) -> Result<usize, Errno> {
    let length = request.length.min(LONGEST);
    let mut bytes = stream(request.length, request.flags, call).take(length);
    let mut filled = 0;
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

/// SplitMix64. Saved counts depend on these bytes, so they must stay the same in every version.
fn stream(length: usize, flags: u32, call: u64) -> impl Iterator<Item = u8> {
    let mix = |word: u64| {
        let word = (word ^ word >> 30).wrapping_mul(0xbf58_476d_1ce4_e5b9);
        let word = (word ^ word >> 27).wrapping_mul(0x94d0_49bb_1331_11eb);
        word ^ word >> 31
    };
    let seed = mix(mix((length as u64) << 3 | u64::from(flags)) ^ call);
    (1..).flat_map(move |at: u64| {
        mix(seed.wrapping_add(at.wrapping_mul(0x9e37_79b9_7f4a_7c15))).to_le_bytes()
    })
}

#[derive(Default)]
struct Callers {
    threads: HashMap<u32, Caller>,
    prune_at: usize,
}

impl Callers {
    fn get(&mut self, thread: u32) -> &mut Caller {
        if self.threads.len() > self.prune_at {
            self.threads
                .retain(|thread, caller| start_time(*thread) == caller.started);
            self.prune_at = 2 * self.threads.len() + 1024;
        }
        let (caller, started) = (self.threads.entry(thread).or_default(), start_time(thread));
        if caller.started != started {
            *caller = Caller {
                started,
                ..Caller::default()
            };
        }
        caller
    }
}

#[derive(Default)]
struct Caller {
    /// Tells this thread from an earlier one with the same id.
    started: Option<u64>,
    /// By length and flags.
    calls: HashMap<(usize, u32), u64>,
    /// The instruction and buffer of the last call that was found to seed the vDSO.
    seeding: Option<(usize, usize)>,
}

impl Caller {
    /// The vDSO's `getrandom` fetches a key, at times that the kernel chooses, into a droppable
    /// page that threads hand on to each other. If that fails it makes the caller's system call.
    fn is_seeding_vdso(&mut self, request: &Request) -> bool {
        const KEY_BYTES: usize = 32;
        let site = Some((request.instruction, request.buffer));
        let is_seeding = (request.length, request.flags) == (KEY_BYTES, 0)
            && (self.seeding == site
                || procfs::parse_smaps(&read_of(request.thread, "smaps").unwrap_or_default())
                    .iter()
                    .any(|it| it.range.contains(&request.buffer) && it.has(&["dp"])));
        if is_seeding {
            self.seeding = site;
        }
        is_seeding
    }
}

fn start_time(thread: u32) -> Option<u64> {
    Stat::parse(read_of(thread, "stat")?.as_bytes())?.start_time()
}

fn read_of(thread: u32, file: &str) -> Option<String> {
    procfs::read(format!("/proc/{thread}/task/{thread}/{file}")).ok()
}
