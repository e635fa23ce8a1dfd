//! Running code before `main`, and the command line that the C library hands to such code.

use std::ffi::{CStr, c_char};
use std::panic::{self, AssertUnwindSafe};
use std::ptr;
use std::sync::atomic::{AtomicPtr, Ordering};

/// Has a `fn()` called before `main`, on Linux.
macro_rules! at_process_start {
    ($hook:path) => {
        const _: () = {
            extern "C" fn call() {
                $hook();
            }

            // SAFETY: the section holds pointers to functions, which may ignore their arguments.
            #[allow(unsafe_code)]
            #[cfg_attr(target_os = "linux", unsafe(link_section = ".init_array"))]
            #[used]
            static HOOK: extern "C" fn() = call;
        };
    };
}
pub(crate) use at_process_start;

/// The null pointer that ends the array of arguments. The environment's array follows it.
static END_OF_ARGUMENTS: AtomicPtr<*const c_char> = AtomicPtr::new(ptr::null_mut());

#[cfg(all(target_os = "linux", target_env = "gnu"))]
const _: () = {
    extern "C" fn remember(count: libc::c_int, arguments: *mut *const c_char) {
        END_OF_ARGUMENTS.store(arguments.wrapping_add(count as usize), Ordering::Relaxed);
    }

    // SAFETY: glibc calls the section's functions with `argc` and `argv`.
    #[unsafe(link_section = ".init_array")]
    #[used]
    static HOOK: extern "C" fn(libc::c_int, *mut *const c_char) = remember;
};

#[cfg(all(target_os = "linux", target_env = "musl"))]
const _: () = {
    fn remember() {
        unsafe extern "C" {
            static mut environ: *mut *const c_char;
        }
        // SAFETY: no other thread has started.
        let (variables, top) = unsafe { (environ, libc::getauxval(libc::AT_RANDOM) as usize) };
        // An earlier constructor may have moved the variables off the stack, by setting one.
        if ((&raw const top).addr()..top).contains(&variables.addr()) {
            END_OF_ARGUMENTS.store(variables.wrapping_sub(1), Ordering::Relaxed);
        }
    }

    at_process_start!(remember);
};

/// Runs `work` while `env::args` gives the program's name and `argument` alone, which is the way to
/// set an option that a library takes only from the command line. Returns whether it did. That needs
/// Linux, and a command line with an argument to replace. Other threads see that line too meanwhile.
pub(crate) fn with_only_argument(argument: &'static CStr, work: impl FnOnce()) -> bool {
    let (end, count) = (
        END_OF_ARGUMENTS.load(Ordering::Relaxed),
        std::env::args_os().len(),
    );
    if end.is_null() || count < 2 {
        return false;
    }
    // SAFETY: the kernel's array lasts as long as the process and is writable. It has `count`
    // pointers before its end, so both slots are in it. Whatever they hold is null or a C string.
    let slots = [1, 2].map(|at| unsafe { AtomicPtr::from_ptr(end.sub(count).add(at).cast()) });
    let first = slots[0].swap(argument.as_ptr().cast_mut(), Ordering::Relaxed);
    let second = slots[1].swap(ptr::null_mut(), Ordering::Relaxed);
    let outcome = panic::catch_unwind(AssertUnwindSafe(work));
    slots[1].store(second, Ordering::Relaxed);
    slots[0].store(first, Ordering::Relaxed);
    outcome.unwrap_or_else(|payload| panic::resume_unwind(payload));
    true
}
