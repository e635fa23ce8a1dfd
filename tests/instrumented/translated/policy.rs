//! Systems that restrict generated code.

use std::fs;

use pmcount::{Counter, ErrorKind, Missing};
use support::{Test, tests};
use support::{assert_refused, process, value};

use crate::code::chain;
use crate::engine::{Engine, assert_healthy, translator};

pub fn tests() -> Vec<Test> {
    tests![
        a_shadow_stack_is_refused: Translator + ShadowStack,
        deny_write_execute_is_refused: Translator + DenyWriteExecute,
        a_filter_against_executable_memory_is_refused: Translator + SeccompFilters,
        a_policy_that_comes_after_opening_ends_the_count: Translator + SeccompFilters,
        a_policy_that_comes_inside_a_region_ends_the_count: Translator + DenyWriteExecute,
        user_dispatch_inside_a_region_ends_the_count: Translator + UserDispatch,
        a_lack_of_memory_is_refused: Translator + SeccompFilters,
        no_mapping_is_ever_writable_and_executable: Translator + SeccompFilters,
    ]
}

fn assert_cannot_open(kind: ErrorKind, cause: &str) {
    let event = Engine::Translated.event();
    assert_refused(Counter::builder(event).reader(), kind, &[event, cause]);
}

fn deny_executable_memory() {
    process::filter_protection(
        libc::PROT_EXEC,
        libc::SECCOMP_RET_ERRNO | libc::EPERM as u32,
    );
}

fn a_shadow_stack_is_refused() {
    process::exit_after_shadow_stack(|| assert_cannot_open(ErrorKind::Unsupported, "shadow stack"));
}

fn deny_write_execute_is_refused() {
    assert!(process::deny_write_execute());
    assert_cannot_open(ErrorKind::PermissionDenied, "executable");
    assert_healthy(&Engine::Stepped.reader());
}

fn a_filter_against_executable_memory_is_refused() {
    deny_executable_memory();
    assert_cannot_open(ErrorKind::PermissionDenied, "executable");
}

fn a_policy_that_comes_after_opening_ends_the_count() {
    let (reader, code) = (translator(), chain(50));
    assert_healthy(&reader);
    deny_executable_memory();
    for _ in 0..3 {
        let (result, count) = code.measure(&reader, 0);
        assert_eq!((result, count.missing()), (50, Some(Missing::NoMemory)));
    }
    assert_cannot_open(ErrorKind::PermissionDenied, "executable");
}

fn a_policy_that_comes_inside_a_region_ends_the_count() {
    let (reader, code) = (translator(), chain(50));
    for _ in 0..3 {
        let (results, count) = reader.measure(|| (process::deny_write_execute(), code.call(0)));
        assert_eq!(
            (results, count.missing()),
            ((true, 50), Some(Missing::NoMemory))
        );
    }
}

fn user_dispatch_inside_a_region_ends_the_count() {
    const SET_DISPATCH: libc::c_int = 59;
    // The calls of libc are allowed, and any other would kill the process.
    let libc_code = libc::getppid as *const () as usize - (4 << 20);
    // SAFETY: with no selector, the calls take no pointer.
    let (results, count) = translator().measure(|| unsafe {
        let on = libc::prctl(SET_DISPATCH, 1_usize, libc_code, 8_usize << 20, 0_usize);
        let has_parent = libc::getppid() > 0;
        let off = libc::prctl(SET_DISPATCH, 0_usize, 0_usize, 0_usize, 0_usize);
        (on, has_parent, off)
    });
    assert_eq!(
        (results, count.missing()),
        ((0, true, 0), Some(Missing::Untranslatable))
    );
}

fn a_lack_of_memory_is_refused() {
    process::deny_syscall(libc::SYS_mmap, libc::ENOMEM);
    let error = Counter::builder(Engine::Translated.event())
        .reader()
        .err()
        .unwrap();
    assert!(error.to_string().contains("memory"), "{error}");
}

fn no_mapping_is_ever_writable_and_executable() {
    process::filter_protection(
        libc::PROT_WRITE | libc::PROT_EXEC,
        libc::SECCOMP_RET_KILL_PROCESS,
    );
    let (reader, code) = (translator(), chain(5_000));
    let (maps, count) = reader.measure(|| {
        code.call(0);
        fs::read_to_string("/proc/self/maps").unwrap()
    });
    assert!(
        maps.contains(" r-xp ") && !maps.contains(" rwx") && !maps.contains(" -wx"),
        "{maps}"
    );
    value(count);
}
