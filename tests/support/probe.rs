//! Perf events and sysfs, used without the crate, as a second opinion on the machine.

use std::collections::BTreeSet;
use std::fs::{self, File};
use std::io::{self, Read};
use std::os::fd::{AsRawFd, FromRawFd};
use std::path::Path;
use std::ptr;

use perf_event_open_sys::bindings::{self as abi, perf_event_attr, perf_event_mmap_page};

use crate::{assembly, process};

const DEVICES: &str = "/sys/bus/event_source/devices";

/// An event of this thread in user mode, which counts from the moment it is opened.
pub fn attributes(pmu_type: u32, config: u64) -> perf_event_attr {
    let mut attr = perf_event_attr {
        size: abi::PERF_ATTR_SIZE_VER5,
        type_: pmu_type,
        config,
        ..Default::default()
    };
    // On arm64, user-space reads must be asked for.
    attr.config1 =
        u64::from(cfg!(target_arch = "aarch64") && pmu_type == abi::PERF_TYPE_HARDWARE) << 1;
    attr.set_exclude_hv(1);
    attr.set_exclude_kernel(1);
    attr
}

pub fn instructions() -> perf_event_attr {
    attributes(
        abi::PERF_TYPE_HARDWARE,
        abi::PERF_COUNT_HW_INSTRUCTIONS.into(),
    )
}

pub struct Probe(File);

impl Probe {
    pub fn open(attr: perf_event_attr) -> io::Result<Self> {
        Self::open_on(attr, 0, -1)
    }

    pub fn open_on(mut attr: perf_event_attr, pid: i32, cpu: i32) -> io::Result<Self> {
        // SAFETY: `attr` is initialised and at least as long as its size field says.
        match unsafe { perf_event_open_sys::perf_event_open(&mut attr, pid, cpu, -1, 0) } {
            // SAFETY: the descriptor is new, and nothing else owns it.
            fd @ 0.. => Ok(Self(unsafe { File::from_raw_fd(fd) })),
            _ => Err(io::Error::last_os_error()),
        }
    }

    pub fn count(&self) -> u64 {
        let mut bytes = [0; 8];
        (&self.0).read_exact(&mut bytes).unwrap();
        u64::from_ne_bytes(bytes)
    }

    pub fn map(&self) -> Page {
        let (access, fd) = (libc::PROT_READ, self.0.as_raw_fd());
        // SAFETY: the kernel chooses the address.
        let page = unsafe {
            libc::mmap(
                ptr::null_mut(),
                Page::LENGTH,
                access,
                libc::MAP_SHARED,
                fd,
                0,
            )
        };
        assert_ne!(page, libc::MAP_FAILED, "{}", io::Error::last_os_error());
        Page(page.cast())
    }
}

/// An event's self-monitoring page.
pub struct Page(*mut perf_event_mmap_page);

impl Page {
    const LENGTH: usize = size_of::<perf_event_mmap_page>();

    pub fn offers_rdpmc(&self) -> bool {
        const CAP_USER_RDPMC: u64 = 1 << 2;
        // SAFETY: the page is mapped, and any bits are valid for the field.
        let capabilities = unsafe { (*self.0).__bindgen_anon_1.capabilities };
        capabilities & CAP_USER_RDPMC != 0
    }

    /// The count at which the register overflows next. It is armed with minus what is left until then,
    /// so this is the page's offset.
    pub fn next_overflow(&self) -> u64 {
        // SAFETY: the page is mapped.
        unsafe { (&raw const (*self.0).offset).read_volatile() as u64 }
    }
}

impl Drop for Page {
    fn drop(&mut self) {
        // SAFETY: this is the mapping made in `map`, and nothing points into it.
        unsafe { libc::munmap(self.0.cast(), Self::LENGTH) };
    }
}

/// A PMU that serves some of the CPUs, as on Intel's hybrid parts and Arm's big.LITTLE.
pub struct CoreType {
    pmu_type: u32,
    /// One of its CPUs that this process may use.
    pub cpu: Option<usize>,
}

impl CoreType {
    /// Whether a generic event can be opened for this type, as on arm64 under Linux 6.1 it cannot.
    pub fn can_be_named(&self) -> bool {
        let mut attr = instructions();
        attr.config |= u64::from(self.pmu_type) << 32;
        Probe::open(attr).is_ok()
    }
}

/// Empty unless there are several.
pub fn core_types() -> Vec<CoreType> {
    let listed = fs::read_dir(DEVICES).into_iter().flatten().flatten();
    let mut folders: BTreeSet<_> = listed.map(|entry| entry.path()).collect();
    // The simulated PMU's folders are in no listing.
    folders.extend(["cpu_core", "cpu_atom"].map(|name| Path::new(DEVICES).join(name)));
    let describe = |folder: &Path| {
        let read = |file| fs::read_to_string(folder.join(file)).ok();
        let list = read("cpus").filter(|list| !list.trim().is_empty())?;
        let is_listed = |cpu: &usize| {
            list.trim().split(',').any(|range| {
                let (first, last) = range.split_once('-').unwrap_or((range, range));
                (first.parse().unwrap()..=last.parse().unwrap()).contains(cpu)
            })
        };
        Some(CoreType {
            pmu_type: read("type")?.trim().parse().unwrap(),
            cpu: process::allowed_cpus().iter().copied().find(is_listed),
        })
    };
    let mut types: Vec<_> = folders.iter().filter_map(|it| describe(it)).collect();
    types.sort_by_key(|core| core.pmu_type);
    if types.len() > 1 { types } else { Vec::new() }
}

/// An event that names no type of core counts on one type only: this moves to such a core.
pub fn stay_on_one_core_type() {
    for cpu in core_types().iter().filter_map(|core| core.cpu) {
        process::pin_to(cpu);
        let counts = |probe: Probe| {
            assembly::spin(100);
            probe.count() > 0
        };
        if Probe::open(instructions()).is_ok_and(counts) {
            return;
        }
    }
}
