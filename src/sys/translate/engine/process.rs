//! What is found out once about the process, before any region, since it takes locks or allocates.

use std::ffi::{c_int, c_void};
use std::ops::Range;
use std::slice;
use std::sync::OnceLock;

use super::switch::{VectorState, step_out};
use crate::sys::raw::syscall;
use crate::translate::build_decoder_tables;
use crate::translate::program::PAGE_BYTES;

pub(super) struct Process {
    /// The pages of code that cannot be unloaded.
    pub lasting_code: Vec<Range<u64>>,
    /// What the loader made read-only in those objects once it had filled it in.
    pub link_tables: Vec<Range<u64>>,
    pub vector_state: VectorState,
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
                lasting_code: objects.iter().flat_map(|it| it.code.clone()).collect(),
                link_tables: objects
                    .iter()
                    .flat_map(|it| it.link_tables.clone())
                    .collect(),
                vector_state: VectorState::of_this_cpu(),
            }
        })
    }
}

struct Object {
    base: u64,
    code: Vec<Range<u64>>,
    link_tables: Vec<Range<u64>>,
}

/// The dynamic loader lists objects in the order of loading, and itself among those that the
/// program started with. So none up to itself can be unloaded. Nor can this crate's, while it runs.
fn lasting_objects() -> Vec<Object> {
    // SAFETY: `getauxval` takes no pointer.
    let [loader, vdso] =
        [libc::AT_BASE, libc::AT_SYSINFO_EHDR].map(|key| unsafe { libc::getauxval(key) });
    let objects = loaded_objects();
    let loader_at = objects
        .iter()
        .position(|object| loader != 0 && object.base == loader);
    let always_there = [step_out as *const () as u64, vdso];
    let lasts = |(at, object): &(usize, Object)| {
        *at <= loader_at.unwrap_or(0)
            || object
                .code
                .iter()
                .any(|code| always_there.iter().any(|address| code.contains(address)))
    };
    objects
        .into_iter()
        .enumerate()
        .filter(lasts)
        .map(|(_, object)| object)
        .collect()
}

fn loaded_objects() -> Vec<Object> {
    unsafe extern "C" fn add(
        info: *mut libc::dl_phdr_info,
        _: usize,
        objects: *mut c_void,
    ) -> c_int {
        // SAFETY: the loader describes a loaded object, and passes on the pointer given below.
        let (base, headers, objects) = unsafe {
            let headers = slice::from_raw_parts((*info).dlpi_phdr, (*info).dlpi_phnum.into());
            (
                (*info).dlpi_addr,
                headers,
                &mut *objects.cast::<Vec<Object>>(),
            )
        };
        let is_code = |header: &&libc::Elf64_Phdr| {
            header.p_type == libc::PT_LOAD && header.p_flags & libc::PF_X != 0
        };
        let bytes = |header: &libc::Elf64_Phdr| {
            let start = base.wrapping_add(header.p_vaddr);
            start..start + header.p_filesz
        };
        let pages = |Range { start, end }: Range<u64>| {
            start - start % PAGE_BYTES..end.next_multiple_of(PAGE_BYTES)
        };
        let code = headers
            .iter()
            .filter(is_code)
            .map(bytes)
            .map(pages)
            .collect();
        let is_table = |header: &&libc::Elf64_Phdr| header.p_type == libc::PT_GNU_RELRO;
        let link_tables = headers.iter().filter(is_table).map(bytes).collect();
        objects.push(Object {
            base,
            code,
            link_tables,
        });
        0
    }

    let mut objects = Vec::new();
    // SAFETY: the callback gets the pointer that it expects, which outlives the call.
    unsafe { libc::dl_iterate_phdr(Some(add), (&raw mut objects).cast()) };
    objects
}

/// A copy of a `call` is a `push` and a `jmp`, which a shadow stack would not follow.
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
