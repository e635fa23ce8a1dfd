//! What is found out once about the process, before any region, since it takes locks or allocates.

pub(crate) mod objects;
pub(crate) mod procfs;

use std::ops::Range;
use std::sync::OnceLock;

use super::switch::{VectorState, way_out};
use crate::sys::os::raw::syscall;
use crate::sys::procfs::max_map_count;
use crate::translate::arch::build_decoder_tables;
use crate::translate::host::PAGE_BYTES;
use objects::{LoadedObject, loaded_objects};

pub(super) struct Process {
    /// The pages of code that cannot be unloaded.
    pub lasting_code: Vec<Range<u64>>,
    pub vector_state: VectorState,
    /// For all the translators. Most of those that the kernel allows must be left to the program.
    pub max_mappings: usize,
}

static PROCESS: OnceLock<Process> = OnceLock::new();

impl Process {
    pub fn get() -> &'static Self {
        extern "C" fn before_fork() {
            Process::get_or_build();
        }
        PROCESS.get().unwrap_or_else(|| {
            // A child that was forked in the middle of the building would wait for its end forever.
            // SAFETY: the handler is a plain function, which libc forgets if this library is unloaded.
            unsafe { libc::pthread_atfork(Some(before_fork), None, None) };
            Self::get_or_build()
        })
    }

    fn get_or_build() -> &'static Self {
        PROCESS.get_or_init(|| {
            build_decoder_tables();
            let objects = lasting_objects();
            Self {
                lasting_code: objects.iter().flat_map(|it| &it.code).map(pages).collect(),
                vector_state: VectorState::of_this_cpu(),
                max_mappings: max_map_count() / 3,
            }
        })
    }
}

fn pages(bytes: &Range<u64>) -> Range<u64> {
    bytes.start - bytes.start % PAGE_BYTES..bytes.end.next_multiple_of(PAGE_BYTES)
}

/// The dynamic loader lists objects in the order of loading, and itself among those that the
/// program started with. So none up to itself can be unloaded. Nor can this crate's, while it runs.
fn lasting_objects() -> Vec<LoadedObject> {
    // SAFETY: `getauxval` takes no pointer.
    let [loader, vdso] =
        [libc::AT_BASE, libc::AT_SYSINFO_EHDR].map(|key| unsafe { libc::getauxval(key) });
    let objects = loaded_objects();
    let loader_at = objects
        .iter()
        .position(|object| loader != 0 && object.base == loader);
    let always_there = [way_out as *const () as u64, vdso];
    let lasts = |(at, object): &(usize, LoadedObject)| {
        *at <= loader_at.unwrap_or(0)
            || object.code.iter().any(|code| {
                always_there
                    .iter()
                    .any(|address| pages(code).contains(address))
            })
    };
    objects
        .into_iter()
        .enumerate()
        .filter(lasts)
        .map(|(_, object)| object)
        .collect()
}

/// The copy of a call changes its return address, which a shadow stack would not allow.
pub(super) fn has_shadow_stack() -> bool {
    const ARCH_SHSTK_STATUS: u64 = 0x5005;
    const ARCH_SHSTK_SHSTK: u64 = 1;
    let mut features = 0_u64;
    // SAFETY: the call writes one word. Older kernels refuse it.
    let _ = unsafe {
        syscall(
            libc::SYS_arch_prctl,
            [ARCH_SHSTK_STATUS, &raw mut features as u64],
        )
    };
    features & ARCH_SHSTK_SHSTK != 0
}
