//! What a test can need from the machine. The kernel is asked directly, so that a fault in the
//! crate cannot switch its own tests off.

use std::process::Command;
use std::sync::OnceLock;
use std::{fs, io};

use perf_event_open_sys::bindings as abi;

use crate::probe::{self, Probe};
use crate::{interrupts, process};

pub(crate) const HAS_USER_READS: bool = cfg!(any(target_arch = "x86_64", target_arch = "aarch64"));
/// The harness sets it, as this crate does not see the features of pmcount.
pub(crate) static HAS_TRANSLATOR: OnceLock<bool> = OnceLock::new();

pub const ALLOCATORS: [&str; 2] = [
    "/usr/lib/x86_64-linux-gnu/libjemalloc.so.2",
    "/usr/lib/x86_64-linux-gnu/libmimalloc.so.2",
];

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Need {
    /// Software events in user mode.
    PerfEvents,
    Pmu,
    NoPmu,
    /// A PMU that counts branches, which an emulator's may not.
    Branches,
    /// A PMU whose registers user space may read.
    Rdpmc,
    /// A raw event that is seen to count interrupts.
    InterruptEvent,
    NoInterruptEvent,
    KernelMode,
    NoKernelMode,
    /// Counting everything on a CPU.
    WholeCpu,
    NoWholeCpu,
    TwoCpus,
    /// Process 1 belongs to another user.
    ForeignProcess,
    SeccompFilters,
    /// ASLR is on, and a process may turn it off for itself.
    Personality,
    /// Permission to lock as much memory as a test has mapped.
    RoomToLock,
    /// The `perf` program, to compare with.
    Perf,
    /// Permission to mount tracefs, in a namespace of the test's own.
    Tracefs,
    /// Debug registers that perf events may use.
    Breakpoints,
    /// A libpfm4 that knows Zen 4.
    Libpfm,
    /// The time stamp counter, as an event of the PMU `msr`.
    TimeStampEvent,
    /// Permission to trace a child and filter its system calls, which the simulated PMU needs.
    Simulator,
    /// The guest that `tests/arm64/run` boots.
    QemuGuest,
    /// `qemu-x86_64`, which emulates one program.
    QemuUser,
    /// Leaves out the run as an ordinary user.
    Root,
    X86,
    /// An optimized build, for tests of exact lengths.
    Release,
    /// An architecture that the blocks of known length are written for.
    Assembly,
    /// A build with the feature `translate`, on x86-64.
    Translator,
    /// Valgrind's `callgrind_annotate`.
    CallgrindAnnotate,
    Chromium,
    Strace,
    /// The shared libraries of [`ALLOCATORS`].
    Allocators,
    /// `cc`, to build a shared library.
    Compiler,
    /// `objcopy`, `strip`, `dwp` and `xz`, to move a library's symbols elsewhere.
    Binutils,
    /// Permission to mount over `/usr/lib/debug`, in a namespace of the test's own.
    DebugFolder,
    /// A CPU and a kernel that can check return addresses.
    ShadowStack,
    /// `PR_SET_MDWE`, from Linux 6.3.
    DenyWriteExecute,
    /// Syscall user dispatch that `ptrace` can change, from Linux 6.4.
    UserDispatch,
    /// A userfaultfd that also holds up the kernel's writes, outside any sandbox.
    WriteFaults,
    /// A libc that registers each thread for restartable sequences.
    Rseq,
    Xsave,
    /// Transactional memory, for `xbegin`.
    Rtm,
    /// They make execute-only memory unreadable.
    ProtectionKeys,
}

impl Need {
    pub(crate) fn first_unmet(needs: &[Self]) -> Option<String> {
        needs.iter().find_map(|need| need.unmet())
    }

    /// Why this process does not have it, if it does not.
    pub fn unmet(self) -> Option<String> {
        let needs = |what: &str, outcome: io::Result<Probe>| {
            outcome.err().map(|error| format!("needs {what}: {error}"))
        };
        let unless = |holds: bool, what: &str| (!holds).then(|| format!("needs {what}"));
        let faults = (abi::PERF_TYPE_SOFTWARE, abi::PERF_COUNT_SW_PAGE_FAULTS);
        let hardware = |config| open((abi::PERF_TYPE_HARDWARE, config), Reach::UserMode);
        let fails_with = |outcome: io::Result<Probe>, errno| {
            outcome.is_err_and(|error| error.raw_os_error() == Some(errno))
        };
        match self {
            Self::PerfEvents => needs("perf events", open(faults, Reach::UserMode)),
            Self::Pmu => needs("a PMU", hardware(abi::PERF_COUNT_HW_INSTRUCTIONS)),
            Self::NoPmu => unless(
                fails_with(hardware(abi::PERF_COUNT_HW_INSTRUCTIONS), libc::ENOENT),
                "a machine without a PMU",
            ),
            Self::Branches => needs(
                "a branch counter",
                hardware(abi::PERF_COUNT_HW_BRANCH_INSTRUCTIONS),
            ),
            Self::Rdpmc => unless(
                HAS_USER_READS
                    && hardware(abi::PERF_COUNT_HW_INSTRUCTIONS)
                        .is_ok_and(|event| event.map().offers_rdpmc())
                    && fs::read_to_string("/proc/sys/kernel/perf_user_access")
                        .map_or(true, |access| access.trim() == "1"),
                if cfg!(target_arch = "aarch64") {
                    "user-space reads (sysctl kernel.perf_user_access=1)"
                } else {
                    "user-space reads (rdpmc)"
                },
            ),
            Self::InterruptEvent => unless(
                interrupts::some_event_counts_them(),
                "an event that counts interrupts",
            ),
            Self::NoInterruptEvent => unless(
                !interrupts::some_event_counts_them(),
                "a PMU with no event that counts interrupts",
            ),
            Self::KernelMode => needs("to count kernel mode", open(faults, Reach::KernelMode)),
            Self::NoKernelMode => unless(
                fails_with(open(faults, Reach::KernelMode), libc::EACCES),
                "kernel mode to be forbidden",
            ),
            Self::WholeCpu => needs("to count a whole CPU", open(faults, Reach::WholeCpu)),
            Self::NoWholeCpu => unless(
                fails_with(open(faults, Reach::WholeCpu), libc::EACCES),
                "whole CPUs to be forbidden",
            ),
            Self::TwoCpus => unless(process::allowed_cpus().len() >= 2, "two CPUs"),
            Self::ForeignProcess => unless(
                fs::read_link("/proc/1/exe")
                    .is_err_and(|e| e.kind() == io::ErrorKind::PermissionDenied),
                "another user's process",
            ),
            Self::SeccompFilters => unless(
                fs::read_to_string("/proc/self/status").is_ok_and(|text| text.contains("Seccomp:")),
                "seccomp filters",
            ),
            Self::Personality => unless(
                fs::read("/proc/sys/kernel/randomize_va_space").is_ok_and(|text| text == b"2\n")
                    // SAFETY: takes no pointer, and the second call undoes the first.
                    && unsafe {
                        let before = libc::personality(libc::ADDR_NO_RANDOMIZE as libc::c_ulong);
                        before >= 0 && libc::personality(before as libc::c_ulong) >= 0 && before == 0
                    },
                "ASLR that can be turned off",
            ),
            Self::RoomToLock => unless(
                // SAFETY: takes no pointer, and the second call undoes the first.
                unsafe { libc::mlockall(libc::MCL_CURRENT) == 0 && libc::munlockall() == 0 },
                "a higher `ulimit -l`",
            ),
            Self::Perf => unless(
                (Command::new("perf").arg("--version").output())
                    .is_ok_and(|it| it.status.success()),
                "the perf program",
            ),
            Self::Tracefs => unless(
                process::holds_in_a_child(crate::tracefs::mount),
                "to mount tracefs",
            ),
            Self::Breakpoints => needs("debug registers", open_breakpoint()),
            Self::Libpfm => unless(libpfm_knows_zen4(), "libpfm4 4.13 or later"),
            Self::TimeStampEvent => needs("the msr PMU", open_time_stamp_event()),
            Self::Simulator => simulator_obstacle(),
            Self::Release => unless(!cfg!(debug_assertions), "a release build"),
            Self::QemuGuest => unless(
                std::env::var_os("PMCOUNT_QEMU_GUEST").is_some(),
                "the guest of tests/arm64/run",
            ),
            Self::QemuUser => unless(
                cfg!(target_arch = "x86_64")
                    && Command::new("qemu-x86_64").arg("-version").output().is_ok(),
                "qemu-x86_64, on x86-64",
            ),
            Self::Translator => unless(
                *HAS_TRANSLATOR.get().expect("the harness has started"),
                "the feature `translate`",
            ),
            Self::CallgrindAnnotate => unless(
                Command::new("callgrind_annotate")
                    .arg("--version")
                    .output()
                    .is_ok(),
                "callgrind_annotate, from Valgrind",
            ),
            Self::Chromium => unless(
                Command::new("chromium").arg("--version").output().is_ok(),
                "chromium",
            ),
            Self::Strace => unless(Command::new("strace").arg("-V").output().is_ok(), "strace"),
            Self::Allocators => unless(
                ALLOCATORS
                    .iter()
                    .all(|it| std::path::Path::new(it).exists()),
                "Debian's jemalloc and mimalloc",
            ),
            Self::Compiler => unless(
                (Command::new("cc").arg("--version").output()).is_ok_and(|it| it.status.success()),
                "cc",
            ),
            Self::Binutils => unless(
                ["objcopy", "strip", "dwp", "xz"]
                    .iter()
                    .all(|it| Command::new(it).arg("--version").output().is_ok()),
                "objcopy, strip, dwp and xz",
            ),
            Self::DebugFolder => unless(
                process::holds_in_a_child(crate::tracefs::empty_debug_folder),
                "to mount over /usr/lib/debug",
            ),
            Self::ShadowStack => unless(
                process::holds_in_a_child(|| process::exit_after_shadow_stack(|| ())),
                "shadow stacks",
            ),
            Self::DenyWriteExecute => unless(
                process::holds_in_a_child(process::deny_write_execute),
                "PR_SET_MDWE",
            ),
            Self::UserDispatch => {
                let release = fs::read_to_string("/proc/sys/kernel/osrelease").unwrap_or_default();
                let version = Vec::from_iter(
                    release
                        .split(['.', '-'])
                        .map_while(|it| it.parse::<u32>().ok()),
                );
                unless(version >= vec![6, 4], "Linux 6.4")
            }
            Self::WriteFaults => unless(
                fs::read_to_string("/proc/self/status").is_ok_and(|it| it.contains("Seccomp:\t0"))
                    // SAFETY: takes no pointer, and the second call undoes the first.
                    && unsafe { libc::close(libc::syscall(libc::SYS_userfaultfd, 0) as i32) == 0 },
                "a full userfaultfd",
            ),
            Self::Rseq => unless(
                process::rseq_offset().is_some(),
                "a libc that registers rseq",
            ),
            Self::Xsave => unless(cpu_has("xsave"), "xsave"),
            Self::Rtm => unless(cpu_has("rtm"), "a CPU with RTM"),
            Self::ProtectionKeys => unless(cpu_has("ospke"), "protection keys"),
            Self::Root => unless(process::is_root(), "root"),
            Self::X86 => unless(cfg!(target_arch = "x86_64"), "x86-64"),
            Self::Assembly => unless(
                cfg!(any(target_arch = "x86_64", target_arch = "aarch64")),
                "x86-64 or aarch64",
            ),
        }
    }
}

#[cfg(target_arch = "x86_64")]
fn simulator_obstacle() -> Option<String> {
    static OBSTACLE: std::sync::LazyLock<Option<&str>> = std::sync::LazyLock::new(|| {
        if !process::may_trace() {
            return Some("needs ptrace");
        }
        let probe = simulator::Machine::intel_skylake().run(Command::new("true"));
        let is_forbidden =
            probe.is_err_and(|error| error.kind() == io::ErrorKind::PermissionDenied);
        is_forbidden.then_some("ptrace or seccomp is forbidden here")
    });
    OBSTACLE.map(str::to_owned)
}

#[cfg(not(target_arch = "x86_64"))]
fn simulator_obstacle() -> Option<String> {
    Need::X86.unmet()
}

fn cpu_has(flag: &str) -> bool {
    fs::read_to_string("/proc/cpuinfo")
        .is_ok_and(|text| text.split_whitespace().any(|word| word == flag))
}

/// Its version number stays at 4.0, so this looks for the table's name in the file that the loader finds.
fn libpfm_knows_zen4() -> bool {
    // SAFETY: the name is a C string, and libpfm4 does nothing as it loads.
    unsafe { libc::dlopen(c"libpfm.so.4".as_ptr(), libc::RTLD_LAZY) };
    let maps = fs::read_to_string("/proc/self/maps").unwrap();
    let line = maps.lines().find(|line| line.contains("/libpfm.so"));
    let library = line.and_then(|line| fs::read(&line[line.find('/')?..]).ok());
    let table = b"amd64_fam19h_zen4";
    library.is_some_and(|bytes| bytes.windows(table.len()).any(|it| it == table))
}

fn open_breakpoint() -> io::Result<Probe> {
    let mut attr = probe::attributes(abi::PERF_TYPE_BREAKPOINT, 0);
    (attr.bp_type, attr.config1, attr.config2) = (abi::HW_BREAKPOINT_W, 0x1000, 4);
    attr.set_exclude_kernel(1);
    Probe::open(attr)
}

fn open_time_stamp_event() -> io::Result<Probe> {
    let pmu_type = fs::read_to_string("/sys/bus/event_source/devices/msr/type")?;
    let mut attr = probe::attributes(pmu_type.trim().parse().unwrap(), 0);
    // This PMU cannot leave any mode out.
    attr.set_exclude_hv(0);
    attr.set_exclude_kernel(0);
    Probe::open(attr)
}

#[derive(PartialEq)]
enum Reach {
    UserMode,
    KernelMode,
    WholeCpu,
}

fn open((pmu_type, config): (u32, u32), reach: Reach) -> io::Result<Probe> {
    let mut attr = probe::attributes(pmu_type, config.into());
    attr.set_disabled(1);
    attr.set_exclude_kernel((reach != Reach::KernelMode).into());
    match reach {
        Reach::WholeCpu => Probe::open_on(attr, -1, process::allowed_cpus()[0] as i32),
        _ => Probe::open(attr),
    }
}
