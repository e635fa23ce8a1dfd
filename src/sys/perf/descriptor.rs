//! One perf event descriptor.

use std::os::fd::{AsRawFd, FromRawFd, OwnedFd, RawFd};

use perf_event_open_sys::{bindings, ioctls, perf_event_open};

use super::request::{Attributes, Inherit, Modifiers, PerfTarget};
use crate::sys::os::Errno;

const LEADER_FORMAT: u32 = bindings::PERF_FORMAT_GROUP
    | bindings::PERF_FORMAT_TOTAL_TIME_ENABLED
    | bindings::PERF_FORMAT_TOTAL_TIME_RUNNING;
const MEMBER_FORMAT: u32 = bindings::PERF_FORMAT_TOTAL_TIME_ENABLED;

/// The `rdpmc` term of Arm's PMUs. Without `long` beside it, every register is 32 bits wide.
const USER_READ_CONFIG1: u64 = if cfg!(linux_aarch64) { 1 << 1 } else { 0 };

#[derive(Debug)]
pub(crate) struct EventFd(OwnedFd);

impl EventFd {
    /// Opens a disabled leader, or an enabled member of `leader`'s group.
    ///
    /// Toggling the leader alone then starts and stops the whole group at one instant, which
    /// `PERF_IOC_FLAG_GROUP` does not.
    pub fn open(
        wanted: &Attributes,
        scope: PerfTarget,
        leader: Option<&Self>,
    ) -> Result<Self, Errno> {
        let mut attr = bindings::perf_event_attr {
            type_: wanted.pmu_type,
            size: size_of::<bindings::perf_event_attr>() as u32,
            config: wanted.config[0],
            read_format: leader.map_or(LEADER_FORMAT, |_| MEMBER_FORMAT).into(),
            ..Default::default()
        };
        attr.config1 = wanted.config[1]
            | if wanted.user_reads {
                USER_READ_CONFIG1
            } else {
                0
            };
        attr.config2 = wanted.config[2];
        attr.config3 = wanted.config[3];
        if wanted.pmu_type == bindings::PERF_TYPE_BREAKPOINT {
            // The address and the length share their fields with `config1` and `config2`.
            attr.bp_type = std::mem::take(&mut attr.config) as u32;
            attr.config1 = wanted.config[1];
        }
        let has = |modifier| wanted.modifiers.has(modifier);
        attr.set_exclude_guest(has(Modifiers::ONLY_HOST).into());
        attr.set_exclude_host(has(Modifiers::ONLY_GUEST).into());
        attr.set_exclude_idle(has(Modifiers::NOT_IDLE).into());
        attr.set_exclude_user((!has(Modifiers::USER)).into());
        attr.set_exclude_kernel((!has(Modifiers::KERNEL)).into());
        attr.set_exclude_hv((!has(Modifiers::HYPERVISOR)).into());
        attr.set_inherit((wanted.inherit != Inherit::Nothing).into());
        attr.set_inherit_thread((wanted.inherit == Inherit::Threads).into());
        if leader.is_none() {
            attr.set_disabled(1);
            attr.set_exclusive(has(Modifiers::EXCLUSIVE).into());
            attr.set_enable_on_exec(wanted.enable_on_exec.into());
            attr.set_pinned(has(Modifiers::PINNED).into());
        }
        let (pid, cpu) = match scope {
            PerfTarget::ThisThread => (0, -1),
            PerfTarget::Thread(id) => (id, -1),
            PerfTarget::Cpu(number) => (-1, number),
        };
        let group = leader.map_or(-1, Self::raw);
        let flags = bindings::PERF_FLAG_FD_CLOEXEC.into();
        // SAFETY: `attr` is a live, writable attribute block whose `size` is its own.
        let fd = Errno::check(unsafe { perf_event_open(&mut attr, pid, cpu, group, flags) })?;
        // SAFETY: the kernel just made this descriptor, and nothing else owns it.
        Ok(Self(unsafe { OwnedFd::from_raw_fd(fd) }))
    }

    #[inline]
    pub fn enable(&self) -> Result<(), Errno> {
        enable(self.raw())
    }

    #[inline]
    pub fn disable(&self) -> Result<(), Errno> {
        // SAFETY: this request takes no pointer.
        Errno::check(unsafe { ioctls::DISABLE(self.raw(), 0) }).map(drop)
    }

    /// A leader gives the member count, the enabled and running times and each member's value. A
    /// member gives its own value and enabled time. Returns how many bytes the kernel wrote.
    #[inline]
    pub fn read(&self, words: &mut [u64]) -> Result<usize, Errno> {
        // Not `libc::read`, which gets longer once the process has a second thread.
        // SAFETY: the buffer is writable for the length given, and any bytes make a valid `u64`.
        let bytes = unsafe {
            libc::syscall(
                libc::SYS_read,
                self.raw(),
                words.as_mut_ptr(),
                size_of_val(words),
            )
        };
        Errno::check(bytes).map(|bytes| bytes as usize)
    }

    #[inline]
    pub(crate) fn raw(&self) -> RawFd {
        self.0.as_raw_fd()
    }
}

#[inline]
pub(crate) fn enable(leader: RawFd) -> Result<(), Errno> {
    // SAFETY: this request takes no pointer.
    Errno::check(unsafe { ioctls::ENABLE(leader, 0) }).map(drop)
}
