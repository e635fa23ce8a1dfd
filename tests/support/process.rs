//! Forks, and changes that a test makes to its own process.

use std::io::{self, PipeWriter, Read, Write};
use std::os::unix::process::ExitStatusExt;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::process::ExitStatus;
use std::sync::OnceLock;
use std::time::Duration;
use std::{fs, mem, ptr};

const NOBODY: u32 = 65534;

fn check(status: libc::c_int) -> io::Result<()> {
    if status < 0 {
        Err(io::Error::last_os_error())
    } else {
        Ok(())
    }
}

pub fn is_root() -> bool {
    // SAFETY: takes no pointer.
    unsafe { libc::geteuid() == 0 }
}

/// Gives up root for good.
pub fn become_nobody() -> io::Result<()> {
    // SAFETY: the one pointer is to an empty list.
    unsafe {
        check(libc::setgroups(0, ptr::null()))?;
        check(libc::setgid(NOBODY))?;
        check(libc::setuid(NOBODY))?;
        // A change of user clears this flag, which a process that started as that user has.
        check(libc::prctl(libc::PR_SET_DUMPABLE, 1 as libc::c_ulong))
    }
}

/// A forked child that waits to be released.
pub struct Child {
    pid: libc::pid_t,
    gate: PipeWriter,
}

impl Child {
    /// The caller must have no other thread that could hold a lock that `body` takes.
    pub fn fork(body: impl FnOnce()) -> Self {
        let (mut waiting, gate) = io::pipe().unwrap();
        // SAFETY: the child runs `body` and exits, without returning into the caller.
        let pid = unsafe { libc::fork() };
        check(pid).unwrap();
        if pid == 0 {
            drop(gate);
            let released = waiting.read_exact(&mut [0]).is_ok();
            let passed = released && catch_unwind(AssertUnwindSafe(body)).is_ok();
            // SAFETY: takes no pointer.
            unsafe { libc::_exit((!passed).into()) }
        }
        Self { pid, gate }
    }

    pub fn id(&self) -> u32 {
        self.pid as u32
    }

    /// Lets the child run, and checks that it ends without a panic or a signal.
    #[track_caller]
    pub fn run(self) {
        assert_eq!(
            self.status().into_raw(),
            0,
            "the forked child's wait status"
        );
    }

    /// Lets the child run, and gives the way in which it ended.
    pub fn status(mut self) -> ExitStatus {
        self.gate.write_all(&[0]).unwrap();
        let mut status = 0;
        // SAFETY: `status` is writable.
        check(unsafe { libc::waitpid(self.pid, &mut status, 0) }).unwrap();
        ExitStatus::from_raw(status)
    }
}

/// The CPUs that this process was allowed before it first pinned itself.
pub fn allowed_cpus() -> &'static [usize] {
    static CPUS: OnceLock<Vec<usize>> = OnceLock::new();
    CPUS.get_or_init(affinity)
}

fn affinity() -> Vec<usize> {
    // SAFETY: zeroes are an empty set, the size is the set's, and every index is inside it.
    unsafe {
        let mut set: libc::cpu_set_t = mem::zeroed();
        check(libc::sched_getaffinity(0, size_of_val(&set), &mut set)).unwrap();
        (0..8 * size_of_val(&set))
            .filter(|&cpu| libc::CPU_ISSET(cpu, &set))
            .collect()
    }
}

/// Moves this thread to one of the allowed CPUs, and keeps it there.
pub fn pin_to(cpu: usize) {
    // SAFETY: zeroes are an empty set, and the size is the set's.
    unsafe {
        let mut set: libc::cpu_set_t = mem::zeroed();
        libc::CPU_SET(cpu, &mut set);
        check(libc::sched_setaffinity(0, size_of_val(&set), &set)).unwrap();
    }
}

pub fn current_cpu() -> usize {
    // SAFETY: takes no pointer.
    usize::try_from(unsafe { libc::sched_getcpu() }).unwrap()
}

/// How long this thread has been on a CPU.
pub fn cpu_time() -> Duration {
    let mut now = libc::timespec::default();
    // SAFETY: `now` is writable.
    check(unsafe { libc::clock_gettime(libc::CLOCK_THREAD_CPUTIME_ID, &mut now) }).unwrap();
    Duration::new(now.tv_sec as u64, now.tv_nsec as u32)
}

/// Keeps this thread busy until it has been on a CPU for `duration`.
pub fn burn(duration: Duration) {
    let end = cpu_time() + duration;
    while cpu_time() < end {}
}

/// Sets this process's soft limit on descriptors.
pub fn limit_descriptors(limit: u32) {
    let mut limits = libc::rlimit {
        rlim_cur: 0,
        rlim_max: 0,
    };
    // SAFETY: `limits` is readable and writable.
    unsafe {
        check(libc::getrlimit(libc::RLIMIT_NOFILE, &mut limits)).unwrap();
        limits.rlim_cur = limits.rlim_max.min(limit.into());
        check(libc::setrlimit(libc::RLIMIT_NOFILE, &limits)).unwrap();
    }
}

/// Ends this process after `delay`, whatever it does with its signals and its alarm.
pub fn kill_after(delay: Duration) {
    // SAFETY: zeros are valid for all three, and each pointer is to a live value or is optional.
    unsafe {
        let (mut event, mut timer, mut times): (libc::sigevent, libc::timer_t, libc::itimerspec) =
            mem::zeroed();
        event.sigev_notify = libc::SIGEV_SIGNAL;
        event.sigev_signo = libc::SIGKILL;
        times.it_value.tv_sec = delay.as_secs() as libc::time_t;
        check(libc::timer_create(
            libc::CLOCK_MONOTONIC,
            &mut event,
            &mut timer,
        ))
        .unwrap();
        check(libc::timer_settime(timer, 0, &times, ptr::null_mut())).unwrap();
    }
}

/// Makes a system call fail from now on in this process, as a container's seccomp filter does.
pub fn deny_syscall(number: libc::c_long, errno: i32) {
    filter_syscall(number, 0, libc::SECCOMP_RET_ERRNO | errno as u32);
}

/// Gives a seccomp `verdict` on each call that asks for memory with all of `protection`.
pub fn filter_protection(protection: libc::c_int, verdict: u32) {
    for number in [libc::SYS_mmap, libc::SYS_mprotect, libc::SYS_pkey_mprotect] {
        filter_syscall(number, protection as u32, verdict);
    }
}

/// Gives `verdict` on a system call whose third argument has all of `bits`.
fn filter_syscall(number: libc::c_long, bits: u32, verdict: u32) {
    const THIRD_ARGUMENT: usize = mem::offset_of!(libc::seccomp_data, args) + 16;
    let step = |code: u32, jf, k| libc::sock_filter {
        code: code as u16,
        jt: 0,
        jf,
        k,
    };
    let load = |offset| step(libc::BPF_LD | libc::BPF_W | libc::BPF_ABS, 0, offset);
    let skip_unless =
        |value, steps| step(libc::BPF_JMP | libc::BPF_JEQ | libc::BPF_K, steps, value);
    let mut steps = [
        load(0),
        skip_unless(number as u32, 4),
        load(THIRD_ARGUMENT as u32),
        step(libc::BPF_ALU | libc::BPF_AND | libc::BPF_K, 0, bits),
        skip_unless(bits, 1),
        step(libc::BPF_RET | libc::BPF_K, 0, verdict),
        step(libc::BPF_RET | libc::BPF_K, 0, libc::SECCOMP_RET_ALLOW),
    ];
    let program = libc::sock_fprog {
        len: steps.len() as u16,
        filter: steps.as_mut_ptr(),
    };
    let [zero, one, filter] = [0, 1, libc::SECCOMP_MODE_FILTER].map(libc::c_ulong::from);
    // SAFETY: `program` and the steps that it points to outlive the call, which copies them.
    unsafe {
        check(libc::prctl(
            libc::PR_SET_NO_NEW_PRIVS,
            one,
            zero,
            zero,
            zero,
        ))
        .unwrap();
        check(libc::prctl(
            libc::PR_SET_SECCOMP,
            filter,
            &raw const program,
        ))
        .unwrap();
    }
}

/// What each of a process's descriptors refers to, sorted.
pub fn descriptors(pid: u32) -> Vec<String> {
    let entries = fs::read_dir(format!("/proc/{pid}/fd")).unwrap();
    let targets = entries.filter_map(|entry| fs::read_link(entry.unwrap().path()).ok());
    let mut targets: Vec<_> = targets.map(|target| target.display().to_string()).collect();
    targets.sort();
    targets
}

/// How many perf events a process has open.
pub fn open_events(pid: u32) -> usize {
    descriptors(pid)
        .iter()
        .filter(|target| target.contains("perf_event"))
        .count()
}

/// The size of this process's address space, in pages.
pub fn mapped_pages() -> u64 {
    let statm = fs::read_to_string("/proc/self/statm").unwrap();
    statm.split(' ').next().unwrap().parse().unwrap()
}

/// Switches off every event that this thread opened, without telling their owners.
pub fn disable_own_events() {
    // SAFETY: takes no pointer.
    check(unsafe { libc::prctl(libc::PR_TASK_PERF_EVENTS_DISABLE) }).unwrap();
}

pub fn thread_id() -> u32 {
    // SAFETY: takes no pointer.
    unsafe { libc::gettid() as u32 }
}

pub fn may_trace() -> bool {
    // SAFETY: takes no pointer.
    holds_in_a_child(|| unsafe { libc::ptrace(libc::PTRACE_TRACEME, 0, 0, 0) == 0 })
}

/// Tries something that cannot be undone. It may only make system calls.
pub fn holds_in_a_child(attempt: impl FnOnce() -> bool) -> bool {
    let mut status = -1;
    // SAFETY: the child makes system calls and exits, and `status` is writable.
    unsafe {
        let child = libc::fork();
        if child == 0 {
            libc::_exit((!attempt()).into());
        }
        libc::waitpid(child, &mut status, 0);
    }
    status == 0
}

/// Forbids this process to make written memory executable, and says whether the kernel can.
pub fn deny_write_execute() -> bool {
    const PR_SET_MDWE: libc::c_int = 65;
    let [zero, refuse_exec_gain]: [libc::c_ulong; 2] = [0, 1];
    // SAFETY: takes no pointer.
    unsafe { libc::prctl(PR_SET_MDWE, refuse_exec_gain, zero, zero, zero) == 0 }
}

/// Runs `body` with a shadow stack and exits, with 0 if there is one. No older frame can be returned to.
pub fn exit_after_shadow_stack(body: fn()) -> ! {
    #[allow(unused_mut, unused_assignments, reason = "only x86-64 has one")]
    let mut status = -1_i64;
    #[cfg(target_arch = "x86_64")]
    // SAFETY: this is `arch_prctl(ARCH_SHSTK_ENABLE, ARCH_SHSTK_SHSTK)`, and this function never returns.
    unsafe {
        std::arch::asm!("syscall", inout("rax") libc::SYS_arch_prctl => status, in("rdi") 0x5001_u64, in("rsi") 1_u64, out("rcx") _, out("r11") _);
    }
    let passed = status == 0 && catch_unwind(body).is_ok();
    // SAFETY: takes no pointer.
    unsafe { libc::_exit((!passed).into()) }
}

/// Where libc keeps a thread's `struct rseq`, from the thread pointer, if it registered one.
pub fn rseq_offset() -> Option<isize> {
    // SAFETY: glibc gives these two symbols these types.
    unsafe {
        let find = |name: &std::ffi::CStr| libc::dlsym(libc::RTLD_DEFAULT, name.as_ptr());
        let size = find(c"__rseq_size").cast::<u32>().as_ref()?;
        find(c"__rseq_offset")
            .cast::<isize>()
            .as_ref()
            .copied()
            .filter(|_| *size > 0)
    }
}
