//! What a test can need from the machine. The kernel is asked directly, so that a fault in the
//! crate cannot switch its own tests off.

use std::os::fd::{AsRawFd, FromRawFd, OwnedFd};
use std::path::Path;
use std::process::Command;
use std::{fs, io, ptr};

use perf_event_open_sys::bindings::{self as abi, perf_event_attr};

use super::process;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Need {
    /// Software events in user mode.
    PerfEvents,
    Pmu,
    NoPmu,
    /// A PMU that counts branches, which an emulator's may not.
    Branches,
    /// A PMU with one type of core, whose registers user space may read.
    Rdpmc,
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
    /// Permission to trace a child, which the simulated PMU needs.
    Simulator,
    /// The guest that `tests/arm64/run` boots.
    QemuGuest,
    /// Leaves out the run as an ordinary user.
    Root,
    X86,
    /// An optimized build, for tests of exact lengths.
    Release,
    /// An architecture that the blocks of known length are written for.
    Assembly,
    /// A build with the feature `translate`, on x86-64.
    Translator,
    /// `cc`, to build a shared library.
    Compiler,
    /// A CPU and a kernel that can check return addresses.
    ShadowStack,
    /// `PR_SET_MDWE`, from Linux 6.3.
    DenyWriteExecute,
    /// A libc that registers each thread for restartable sequences.
    Rseq,
    Xsave,
    /// Transactional memory, for `xbegin`.
    Rtm,
    /// They make execute-only memory unreadable.
    ProtectionKeys,
}

impl Need {
    /// Why this process does not have it, if it does not.
    pub fn unmet(self) -> Option<String> {
        let needs = |what: &str, outcome: io::Result<OwnedFd>| {
            outcome.err().map(|error| format!("needs {what}: {error}"))
        };
        let unless = |holds: bool, what: &str| (!holds).then(|| format!("needs {what}"));
        let faults = (abi::PERF_TYPE_SOFTWARE, abi::PERF_COUNT_SW_PAGE_FAULTS);
        let hardware = |config| open((abi::PERF_TYPE_HARDWARE, config), Reach::UserMode);
        let fails_with = |outcome: io::Result<OwnedFd>, errno| {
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
                cfg!(has_user_reads)
                    && !Path::new("/sys/bus/event_source/devices/cpu_core").exists()
                    && hardware(abi::PERF_COUNT_HW_INSTRUCTIONS).is_ok_and(offers_rdpmc)
                    && fs::read_to_string("/proc/sys/kernel/perf_user_access")
                        .map_or(true, |access| access.trim() == "1"),
                "rdpmc, on a CPU that is not hybrid",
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
            Self::Simulator => unless(
                cfg!(linux_x86_64) && process::may_trace(),
                "x86-64 and ptrace",
            ),
            Self::Release => unless(!cfg!(debug_assertions), "a release build"),
            Self::QemuGuest => unless(
                std::env::var_os("PMCOUNT_QEMU_GUEST").is_some(),
                "the guest of tests/arm64/run",
            ),
            Self::Translator => unless(cfg!(has_translator), "the feature `translate`"),
            Self::Compiler => unless(
                (Command::new("cc").arg("--version").output()).is_ok_and(|it| it.status.success()),
                "cc",
            ),
            Self::ShadowStack => unless(
                process::holds_in_a_child(|| process::exit_after_shadow_stack(|| ())),
                "shadow stacks",
            ),
            Self::DenyWriteExecute => unless(
                process::holds_in_a_child(process::deny_write_execute),
                "PR_SET_MDWE",
            ),
            Self::Rseq => unless(
                process::rseq_offset().is_some(),
                "a libc that registers rseq",
            ),
            Self::Xsave => unless(cpu_has("xsave"), "xsave"),
            Self::Rtm => unless(cpu_has("rtm"), "a CPU with RTM"),
            Self::ProtectionKeys => unless(cpu_has("ospke"), "protection keys"),
            Self::Root => unless(process::is_root(), "root"),
            Self::X86 => unless(cfg!(linux_x86_64), "x86-64"),
            Self::Assembly => unless(
                cfg!(any(target_arch = "x86_64", target_arch = "aarch64")),
                "x86-64 or aarch64",
            ),
        }
    }
}

fn cpu_has(flag: &str) -> bool {
    fs::read_to_string("/proc/cpuinfo")
        .is_ok_and(|text| text.split_whitespace().any(|word| word == flag))
}

#[derive(PartialEq)]
enum Reach {
    UserMode,
    KernelMode,
    WholeCpu,
}

fn open((pmu_type, config): (u32, u32), reach: Reach) -> io::Result<OwnedFd> {
    let mut attr = perf_event_attr {
        size: abi::PERF_ATTR_SIZE_VER5,
        type_: pmu_type,
        config: config.into(),
        ..Default::default()
    };
    // On arm64, user-space reads must be asked for.
    attr.config1 = u64::from(cfg!(linux_aarch64) && pmu_type == abi::PERF_TYPE_HARDWARE) << 1;
    attr.set_disabled(1);
    attr.set_exclude_hv(1);
    attr.set_exclude_kernel((reach != Reach::KernelMode).into());
    let (pid, cpu) = match reach {
        Reach::WholeCpu => (-1, process::allowed_cpus()[0] as i32),
        _ => (0, -1),
    };
    // SAFETY: `attr` is initialised and at least as long as its size field says.
    match unsafe { perf_event_open_sys::perf_event_open(&mut attr, pid, cpu, -1, 0) } {
        // SAFETY: the descriptor is new, and nothing else owns it.
        fd @ 0.. => Ok(unsafe { OwnedFd::from_raw_fd(fd) }),
        _ => Err(io::Error::last_os_error()),
    }
}

fn offers_rdpmc(event: OwnedFd) -> bool {
    const CAP_USER_RDPMC: u64 = 1 << 2;
    let (length, fd) = (size_of::<abi::perf_event_mmap_page>(), event.as_raw_fd());
    // SAFETY: the kernel chooses the address, and the page is read only while it is mapped.
    unsafe {
        let page = libc::mmap(
            ptr::null_mut(),
            length,
            libc::PROT_READ,
            libc::MAP_SHARED,
            fd,
            0,
        );
        assert_ne!(page, libc::MAP_FAILED, "{}", io::Error::last_os_error());
        let capabilities = (*page.cast::<abi::perf_event_mmap_page>())
            .__bindgen_anon_1
            .capabilities;
        libc::munmap(page, length);
        capabilities & CAP_USER_RDPMC != 0
    }
}
