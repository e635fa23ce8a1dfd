//! Code that changes. A stale copy would give an old result, or an old count.

use std::ffi::CString;
use std::fs::{self, File};
use std::os::fd::AsRawFd;
use std::os::unix::fs::FileExt;
use std::process::Command;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::sync::{Barrier, OnceLock};
use std::thread;
use std::time::Duration;

use iced_x86::{Decoder, DecoderOptions};
use support::{Test, tests};
use support::{process, value};

use crate::code::{ANONYMOUS, Code, PAGE, RW, RWX, RX, own_page, routine, version};
use crate::engine::{assert_transparent, translator};
use crate::handlers::{start_timer, swap_handler};

pub fn tests() -> Vec<Test> {
    tests![
        in_memory_that_is_writable_and_executable: Translator,
        between_flips_of_protection: Translator,
        while_it_is_writable_and_then_between_flips: Translator,
        after_a_handler_has_made_it_writable: Translator,
        through_a_second_mapping: Translator,
        by_unmapping_and_mapping: Translator,
        by_mapping_over_it: Translator,
        by_moving_a_mapping_onto_it: Translator,
        by_writing_to_the_mapped_file: Translator,
        by_mapping_another_file: Translator,
        by_discarding_a_private_copy: Translator,
        through_proc_self_mem: Translator + Root,
        in_the_programs_own_text: Translator,
        in_the_programs_own_text_through_proc_self_mem: Translator + Root,
        in_the_programs_own_text_by_a_warm_region: Translator,
        in_the_programs_own_text_while_it_stays_writable: Translator,
        in_the_programs_own_text_with_no_proc: Translator + SeccompFilters,
        in_the_programs_own_text_while_a_span_is_not_counting: Translator,
        by_mapping_over_the_programs_own_text: Translator,
        in_the_programs_own_text_by_another_thread_between_regions: Translator,
        by_another_thread: Translator,
        by_a_thread_that_the_region_starts: Translator,
        by_a_handler_under_a_running_loop: Translator,
        by_a_callee_in_its_callers_page: Translator,
        by_another_thread_under_a_running_loop: Translator,
        at_any_byte_of_a_long_block: Translator,
        at_the_next_instruction_of_the_same_block: Translator,
        at_a_branchs_target_and_a_calls_return: Translator,
        by_loading_another_library_at_the_same_address: Translator + Compiler,
    ]
}

/// Has `install` put one version after another at `code`: between regions, then inside one.
#[track_caller]
fn assert_never_stale(code: Code, install: impl Fn(&[u8])) {
    assert_fresh_between_regions(code, &install);
    let versions = [5, 9, 5, 6].map(version);
    assert_transparent([5, 9, 5, 6].map(|number| [number; 2]), || {
        versions.each_ref().map(|bytes| {
            install(bytes);
            [code.call(0), code.call(0)]
        })
    });
    assert_fresh_between_regions(code, &install);
}

#[track_caller]
fn assert_fresh_between_regions(code: Code, install: &dyn Fn(&[u8])) {
    let reader = translator();
    for number in [1, 2, 20, 1] {
        install(&version(number));
        for _ in 0..2 {
            assert_eq!(
                code.count(&reader, 0),
                (number.into(), u64::from(number) + 2)
            );
        }
    }
}

fn flip(code: Code, bytes: &[u8]) {
    code.protect(PAGE, RW);
    code.write(bytes);
    code.protect(PAGE, RX);
}

fn map_over(code: Code, bytes: &[u8]) {
    code.map_here(PAGE, RW, ANONYMOUS | libc::MAP_FIXED, -1);
    flip(code, bytes);
}

fn file() -> File {
    let file = tempfile::tempfile().unwrap();
    file.set_len(PAGE as u64).unwrap();
    file
}

fn in_memory_that_is_writable_and_executable() {
    let code = Code::map(PAGE, RWX);
    assert_never_stale(code, |bytes| code.write(bytes));
}

fn between_flips_of_protection() {
    let code = Code::map(PAGE, RW);
    assert_never_stale(code, |bytes| flip(code, bytes));
}

fn while_it_is_writable_and_then_between_flips() {
    let code = Code::map(PAGE, RWX);
    assert_transparent([1, 2, 3, 4], || {
        code.protect(PAGE, RWX);
        code.write(&version(1));
        let first = code.call(0);
        let [second, third] = [2, 3].map(|it| (flip(code, &version(it)), code.call(0)).1);
        code.protect(PAGE, RWX);
        code.write(&version(4));
        [first, second, third, code.call(0)]
    });
}

fn after_a_handler_has_made_it_writable() {
    static CODE: OnceLock<Code> = OnceLock::new();
    extern "C" fn unprotect(_: libc::c_int) {
        CODE.get().unwrap().protect(PAGE, RWX);
    }
    let (code, other) = (
        *CODE.get_or_init(|| Code::map(PAGE, RX)),
        Code::map(PAGE, RWX),
    );
    other.write(&version(1));
    swap_handler(libc::SIGSEGV, Some(unprotect as *const () as usize));
    // The other code has the mappings read before the first fault.
    let (seen, count) = translator().measure(|| {
        other.call(0);
        [2, 3].map(|it| (code.write(&version(it)), code.call(0)).1)
    });
    assert_eq!(seen, [2, 3]);
    value(count);
}

fn through_a_second_mapping() {
    let file = file();
    let [code, alias] =
        [RX, RW].map(|access| Code(0).map_here(PAGE, access, libc::MAP_SHARED, file.as_raw_fd()));
    assert_never_stale(code, |bytes| alias.write(bytes));
}

fn by_unmapping_and_mapping() {
    // Far from where the kernel puts mappings, so that the hole stays free.
    let code = Code(0x2000_0000_0000).map_here(PAGE, RW, ANONYMOUS, -1);
    assert_never_stale(code, |bytes| {
        code.unmap(PAGE);
        assert_eq!(code.map_here(PAGE, RW, ANONYMOUS, -1), code);
        flip(code, bytes);
    });
}

fn by_mapping_over_it() {
    let code = Code::map(PAGE, RW);
    assert_never_stale(code, |bytes| map_over(code, bytes));
}

fn by_moving_a_mapping_onto_it() {
    let code = Code::map(PAGE, RW);
    assert_never_stale(code, |bytes| {
        let (new, flags) = (
            Code::copy_of(bytes),
            libc::MREMAP_MAYMOVE | libc::MREMAP_FIXED,
        );
        // SAFETY: both pages are this test's.
        let moved = unsafe { libc::mremap(new.pointer(), PAGE, PAGE, flags, code.pointer()) };
        assert_eq!(moved, code.pointer());
    });
}

fn by_writing_to_the_mapped_file() {
    for sharing in [libc::MAP_SHARED, libc::MAP_PRIVATE] {
        let file = file();
        let code = Code(0).map_here(PAGE, RX, sharing, file.as_raw_fd());
        assert_never_stale(code, |bytes| file.write_all_at(bytes, 0).unwrap());
    }
}

fn by_mapping_another_file() {
    let (code, files) = (Code::map(PAGE, RW), [(); 21].map(|()| file()));
    assert_never_stale(code, |bytes| {
        let file = &files[usize::from(bytes[1])];
        file.write_all_at(bytes, 0).unwrap();
        code.map_here(
            PAGE,
            RX,
            libc::MAP_PRIVATE | libc::MAP_FIXED,
            file.as_raw_fd(),
        );
    });
}

fn by_discarding_a_private_copy() {
    let file = file();
    file.write_all_at(&version(1), 0).unwrap();
    let code = Code(0).map_here(PAGE, RX, libc::MAP_PRIVATE, file.as_raw_fd());
    assert_transparent([2, 1], || {
        flip(code, &version(2));
        let patched = code.call(0);
        // SAFETY: the page is this test's.
        unsafe { libc::madvise(code.pointer(), PAGE, libc::MADV_DONTNEED) };
        [patched, code.call(0)]
    });
}

fn through_proc_self_mem() {
    let memory = File::options().write(true).open("/proc/self/mem").unwrap();
    let code = Code::map(PAGE, RX);
    assert_never_stale(code, |bytes| {
        memory.write_all_at(bytes, code.0 as u64).unwrap()
    });
}

/// A page of the text, once the translator has taken it for code that never changes.
fn trusted_page() -> Code {
    assert_eq!(own_page().count(&translator(), 0).1, 1);
    own_page()
}

fn in_the_programs_own_text() {
    let code = trusted_page();
    // Each order starts in a process of its own, in which the text has never been patched.
    process::Child::fork(|| {
        let reader = translator();
        assert_eq!(code.count(&reader, 0).1, 1);
        let patch_and_run = |number| (code.call(0), flip(code, &version(number)), code.call(0)).2;
        let (results, count) = reader.measure(|| [3, 4].map(patch_and_run));
        assert_eq!(results, [3, 4]);
        value(count);
    })
    .run();
    assert_never_stale(code, |bytes| flip(code, bytes));
}

fn in_the_programs_own_text_through_proc_self_mem() {
    let (reader, code) = (translator(), trusted_page());
    let memory = File::options().write(true).open("/proc/self/mem").unwrap();
    let patch = |bytes: &[u8]| memory.write_all_at(bytes, code.0 as u64).unwrap();
    let (result, count) = reader.measure(|| (code.call(0), patch(&version(3)), code.call(0)).2);
    assert_eq!((result, count.missing()), (3, None));
    assert_never_stale(code, patch);
}

/// With nothing left to translate, only the system call can give the change away.
fn in_the_programs_own_text_by_a_warm_region() {
    let (reader, code) = (translator(), trusted_page());
    let (scratch, patch) = (Code::map(PAGE, RW), routine!("mov eax, 3", "ret"));
    let patch_and_run = |target| {
        let (result, count) =
            reader.measure(|| (code.call(0), flip(target, patch), code.call(0)).2);
        (result, value(count))
    };
    let patch_and_run: &dyn Fn(Code) -> _ = std::hint::black_box(&patch_and_run);
    let unpatched = [scratch; 3].map(patch_and_run)[2].1;
    assert_eq!(patch_and_run(code), (3, unpatched + 1));
}

fn in_the_programs_own_text_while_it_stays_writable() {
    let code = trusted_page();
    code.protect(PAGE, RWX);
    assert_never_stale(code, |bytes| code.write(bytes));
}

fn in_the_programs_own_text_with_no_proc() {
    let code = trusted_page();
    process::deny_syscall(libc::SYS_openat, libc::ENOENT);
    assert_fresh_between_regions(code, &|bytes| flip(code, bytes));
}

fn in_the_programs_own_text_while_a_span_is_not_counting() {
    let (code, file) = (trusted_page(), tempfile::NamedTempFile::new().unwrap());
    let profiler = pmcount::Profiler::create(file.path(), "instructions-translated:u").unwrap();
    let _span = profiler.span(profiler.label("patching"));
    code.call(0);
    profiler.uncounted(|| flip(code, &version(3)));
    assert_eq!(code.call(0), 3);
}

fn by_mapping_over_the_programs_own_text() {
    let code = trusted_page();
    assert_never_stale(code, |bytes| map_over(code, bytes));
}

fn in_the_programs_own_text_by_another_thread_between_regions() {
    let code = trusted_page();
    assert_fresh_between_regions(code, &|bytes| {
        thread::scope(|scope| drop(scope.spawn(|| flip(code, bytes))))
    });
}

fn by_another_thread() {
    let (code, meeting) = (Code::copy_of(&version(1)), Barrier::new(2));
    thread::scope(|scope| {
        scope.spawn(|| {
            for number in 1..=20 {
                meeting.wait();
                flip(code, &version(number));
                meeting.wait();
            }
        });
        let reader = translator();
        let next = |_| (meeting.wait(), meeting.wait(), code.count(&reader, 0)).2;
        let (seen, count) = reader.measure(|| (1..=20).map(next).collect::<Vec<_>>());
        assert_eq!(
            seen,
            (1..=20)
                .map(|number| (number, number + 2))
                .collect::<Vec<_>>()
        );
        value(count);
    });
}

fn by_a_thread_that_the_region_starts() {
    let (code, reader) = (Code::copy_of(&version(1)), translator());
    let (seen, count) = reader.measure(|| {
        let first = code.call(0);
        thread::spawn(move || flip(code, &version(2)))
            .join()
            .unwrap();
        [first, code.call(0)]
    });
    assert_eq!(seen, [1, 2]);
    value(count);
}

fn by_a_handler_under_a_running_loop() {
    static CODE: OnceLock<Code> = OnceLock::new();
    extern "C" fn let_out(_: libc::c_int) {
        flip(*CODE.get().unwrap(), routine!("mov al, 9"));
    }
    let waits = routine!(
        "2: mov al, 0",
        "test al, al",
        "jz 2b",
        "movzx eax, al",
        "ret"
    );
    let (code, reader) = (CODE.get_or_init(|| Code::copy_of(waits)), translator());
    swap_handler(libc::SIGALRM, Some(let_out as *const () as usize));
    start_timer(50_000);
    let (result, instructions) = code.count(&reader, 0);
    assert_eq!((result, instructions % 3), (9, 2));
}

fn by_a_callee_in_its_callers_page() {
    static CODE: OnceLock<Code> = OnceLock::new();
    extern "C" fn patch() {
        flip(
            *CODE.get().unwrap(),
            routine!("push rax", "call rdi", "pop rcx", "mov eax, 9"),
        );
    }
    let calls = routine!("push rax", "call rdi", "pop rcx", "mov eax, 1", "ret");
    let code = *CODE.get_or_init(|| Code::copy_of(calls));
    assert_transparent(9, || {
        flip(code, calls);
        code.call(patch as *const () as u64)
    });
}

fn by_another_thread_under_a_running_loop() {
    // Says that it runs, and loops until its immediate, at offset 4, is no longer 0.
    let waits = routine!(
        "2: mov byte ptr [rdi], 1",
        "mov al, 0",
        "test al, al",
        "jz 2b",
        "movzx eax, al",
        "ret"
    );
    let (code, running) = (Code::map(PAGE, RWX), AtomicBool::new(false));
    code.write(waits);
    thread::scope(|scope| {
        scope.spawn(|| {
            while !running.load(SeqCst) {
                thread::yield_now();
            }
            thread::sleep(Duration::from_millis(5));
            code.at(4).write(&[9]);
        });
        let (result, instructions) = code.count(&translator(), running.as_ptr() as u64);
        assert_eq!((result, instructions % 4), (9, 2));
    });
}

fn at_any_byte_of_a_long_block() {
    let reader = translator();
    for length in [1, 2, 3, 7, 8, 9, 15, 16, 17, 33, 300] {
        // A `stc` among the `nop`s makes it return 1.
        let code = Code::map(2 * PAGE, RWX).at(PAGE - 9);
        code.write(
            &[
                routine!("xor eax, eax"),
                &vec![0x90; length],
                routine!("setc al", "ret"),
            ]
            .concat(),
        );
        for offset in 2..2 + length {
            for (byte, result) in [(0xf9, 1), (0x90, 0)] {
                code.at(offset).write(&[byte]);
                assert_eq!(
                    code.count(&reader, 0),
                    (result, length as u64 + 3),
                    "byte {offset} of {length}"
                );
            }
        }
    }
}

fn at_the_next_instruction_of_the_same_block() {
    let routines = [
        routine!("mov [rip + 2f + 1], dil", "2: mov eax, 0", "ret"),
        routine!(
            "lea rcx, [rip + 2f]",
            "mov [rcx + 1], dil",
            "nop",
            "2: mov eax, 0",
            "ret"
        ),
        routine!(
            "mov eax, edi",
            "lea rdi, [rip + 2f + 1]",
            "stosb",
            "2: mov eax, 0",
            "ret"
        ),
        routine!(
            "mov rdx, rsp",
            "lea rsp, [rip + 2f + 10]",
            "push rdi",
            "mov rsp, rdx",
            "2: mov rax, 0x1122334455667788",
            "ret"
        ),
    ];
    for bytes in routines {
        let code = Code::map(PAGE, RWX);
        code.write(bytes);
        let instructions = Decoder::new(64, bytes, DecoderOptions::NONE)
            .into_iter()
            .count() as u64;
        let reader = translator();
        for number in [1, 2, 2, 3] {
            assert_eq!(code.count(&reader, number), (number, instructions));
        }
    }
    // The store turns a jump into two instructions, through a mapping that looks like plain data.
    let file = file();
    let [code, alias] =
        [RX, RW].map(|access| Code(0).map_here(PAGE, access, libc::MAP_SHARED, file.as_raw_fd()));
    let bytes = routine!(
        "xor eax, eax",
        "mov word ptr [rdi + 7], 0x9090",
        "jmp 2f",
        "inc eax",
        "2: ret"
    );
    let jump = bytes.iter().position(|&byte| byte == 0xeb).unwrap();
    assert_transparent([0, 1], || {
        [PAGE / 2, jump - 7].map(|target| {
            alias.write(bytes);
            code.call(alias.at(target).0 as u64)
        })
    });
}

fn at_a_branchs_target_and_a_calls_return() {
    let routines = [
        routine!(
            "xor eax, eax",
            "mov ecx, 4",
            "2: add eax, 0",
            "mov [rip + 2b + 2], cl",
            "loop 2b",
            "ret"
        ),
        routine!(
            "mov byte ptr [rip + 2f + 1], 0",
            "call 3f",
            "2: mov eax, 0",
            "ret",
            "3: mov byte ptr [rip + 2b + 1], 9",
            "ret"
        ),
    ];
    for bytes in routines {
        let code = Code::map(PAGE, RWX);
        assert_transparent(9, || {
            code.write(bytes);
            code.call(0)
        });
    }
}

fn by_loading_another_library_at_the_same_address() {
    let folder = tempfile::tempdir().unwrap();
    let libraries = [1_u8, 2].map(|number| {
        let (source, library) = (
            folder.path().join("source.s"),
            folder.path().join(format!("{number}.so")),
        );
        let bytes = version(number).map(|byte| byte.to_string()).join(",");
        fs::write(
            &source,
            format!(".globl entry\nentry: .byte {bytes}\n.section .note.GNU-stack,\"\"\n"),
        )
        .unwrap();
        let output = Command::new("cc")
            .args(["-shared", "-nostdlib", "-o"])
            .args([&library, &source])
            .output()
            .unwrap();
        assert!(output.status.success(), "{output:?}");
        CString::new(library.into_os_string().into_encoded_bytes()).unwrap()
    });
    // SAFETY: the libraries have no initializers, and nothing of one is used once it is closed.
    let with_library = |index: usize, work: &dyn Fn(Code) -> (u64, u64)| unsafe {
        let library = libc::dlopen(libraries[index].as_ptr(), libc::RTLD_NOW);
        let code = Code(libc::dlsym(library, c"entry".as_ptr()) as usize);
        let result = work(code);
        assert_eq!(libc::dlclose(library), 0);
        (code, result)
    };
    // The first is loaded before any reader opens, as if the program had started with it.
    let first = with_library(0, &|code| code.count(&translator(), 0));
    let reader = translator();
    let in_turn = || [1, 0, 1, 0].map(|index| with_library(index, &|code| code.count(&reader, 0)));
    let (between, (inside, count)) = (in_turn(), reader.measure(in_turn));
    assert_eq!(first.1, (1, 3));
    for runs in [between, inside] {
        assert_eq!(runs.map(|run| run.1), [(2, 4), (1, 3), (2, 4), (1, 3)]);
        assert!(
            runs.windows(2).any(|pair| pair[0].0 == pair[1].0),
            "no address was used again"
        );
    }
    value(count);
}
