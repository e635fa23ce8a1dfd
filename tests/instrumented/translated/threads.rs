//! Threads and processes that begin inside the cache, with and without `inherit`.

use std::process::Command;
use std::sync::Barrier;
use std::thread;

use pmcount::{Count, Counter, Missing, Reader};
use support::assembly::{spin, spin_instructions};
use support::{Test, tests};
use support::{assert_within, process, value};

use crate::code::{Code, PAGE, RW, chain, routine};
use crate::engine::{Engine, assert_healthy, translator};

pub fn tests() -> Vec<Test> {
    tests![
        a_bare_thread_is_counted_exactly_or_not_at_all: Translator,
        children_of_fork_vfork_and_clone_are_never_counted: Translator,
        a_spawned_program_is_never_counted: Translator,
        inherit_counts_joined_threads: Translator,
        inherit_counts_the_threads_of_threads: Translator,
        inherit_counts_many_threads: Translator,
        ten_thousand_live_threads_are_counted_if_there_are_mappings_for_them: Translator,
        inherit_counts_branches: Translator,
        an_inner_region_counts_the_branches_of_the_outer_ones_threads: Translator,
        a_thread_that_escapes_leaves_no_value: Translator,
        so_does_one_that_goes_on_working_after_its_handler: Translator,
        inherit_leaves_out_threads_that_were_there_before: Translator,
        a_thread_that_outlives_its_region_is_not_charged_to_the_next: Translator,
        an_inherited_thread_may_measure_and_panic: Translator,
        only_the_reader_that_inherits_counts_threads: Translator,
        a_failed_clone_changes_nothing: Translator + SeccompFilters,
        many_threads_translate_at_once: Translator,
        a_fork_leaves_other_threads_regions_behind: Translator,
    ]
}

const TURNS: u64 = 2_000_000;
/// More than it takes to start and join a thread, which varies with who waits for whom.
const THREAD_COST: u64 = 50_000;

fn heir() -> Reader {
    Counter::builder(Engine::Translated.event())
        .inherit(true)
        .reader()
        .unwrap()
}

fn work() {
    spin(TURNS);
}

#[track_caller]
fn assert_works(count: Count, works: u64, threads: u64) {
    let least = works * spin_instructions(TURNS);
    assert_within(count, least..=least + (threads + 1) * THREAD_COST);
}

fn a_bare_thread_is_counted_exactly_or_not_at_all() {
    // The argument is a word for the thread's id, with the thread's stack below. The parent runs 17
    // instructions and the child 2,008. They share a thread pointer.
    let starts_and_joins = routine!(
        "mov rsi, rdi",
        "mov r10, rdi",
        "mov dword ptr [r10], 1",
        "mov edi, 0x250f00",
        "mov eax, 56",
        "syscall",
        "test eax, eax",
        "jz 2f",
        "mov rdi, r10",
        "xor esi, esi",
        "mov edx, 1",
        "xor r10d, r10d",
        "mov eax, 202",
        "syscall",
        "mov eax, [rdi + 4]",
        "add eax, [rdi]",
        "ret",
        "2: mov ecx, 1000",
        "3: dec ecx",
        "jnz 3b",
        "mov dword ptr [r10 + 4], 7",
        "xor edi, edi",
        "nop",
        "mov eax, 60",
        "syscall",
    );
    for code in Code::in_each_mode(starts_and_joins) {
        for (reader, expected) in [(translator(), 17), (heir(), 17 + 2_008)] {
            for _ in 0..20 {
                let word = Code::map(16 * PAGE, RW).at(15 * PAGE);
                assert_eq!(code.count(&reader, word.0 as u64), (7, expected));
            }
        }
    }
}

fn children_of_fork_vfork_and_clone_are_never_counted() {
    // Each child spins, and exits with 7 if `rcx` is right. The parent returns the wait status.
    let starts_and_waits = routine!(
        "mov eax, edi",
        "shr rdi, 32",
        "xor esi, esi",
        "syscall",
        "2: test eax, eax",
        "jz 3f",
        "mov edi, eax",
        "lea rsi, [rsp - 8]",
        "xor edx, edx",
        "xor r10d, r10d",
        "mov eax, 61",
        "syscall",
        "mov eax, [rsi]",
        "ret",
        "3: lea rdi, [rip + 2b + 7]",
        "sub rdi, rcx",
        "mov ecx, 100000",
        "4: loop 4b",
        "mov eax, 60",
        "syscall",
    );
    let clone = |flags| libc::SYS_clone | i64::from(flags | libc::SIGCHLD) << 32;
    let calls = [
        libc::SYS_fork,
        libc::SYS_vfork,
        clone(0),
        clone(libc::CLONE_VM | libc::CLONE_VFORK),
        clone(libc::CLONE_VM),
    ];
    for reader in [translator(), heir()] {
        for code in Code::in_each_mode(starts_and_waits) {
            for call in calls {
                assert_eq!(code.count(&reader, call as u64), (7 << 8, 14), "{call:#x}");
            }
        }
    }
}

fn a_spawned_program_is_never_counted() {
    let script = "i=0; while [ $i -lt 2000 ]; do i=$((i + 1)); done; exit 3";
    let (status, count) = heir().measure(|| {
        Command::new("/bin/sh")
            .args(["-c", script])
            .status()
            .unwrap()
    });
    assert_eq!(status.code(), Some(3));
    assert_within(count, 500..=200_000);
}

fn inherit_counts_joined_threads() {
    let reader = heir();
    for _ in 0..3 {
        let ((), count) = reader.measure(|| {
            let threads = [(); 3].map(|()| thread::spawn(work));
            work();
            threads
                .into_iter()
                .for_each(|thread| thread.join().unwrap());
        });
        assert_works(count, 4, 3);
        assert_healthy(&reader);
    }
}

fn inherit_counts_the_threads_of_threads() {
    fn descend(depth: u32) {
        work();
        if depth > 0 {
            thread::spawn(move || descend(depth - 1)).join().unwrap();
        }
    }
    assert_works(heir().measure(|| descend(4)).1, 5, 4);
}

fn inherit_counts_many_threads() {
    const THREADS: u64 = 300;
    let (reader, all_started) = (heir(), Barrier::new(THREADS as usize));
    let at_once = || {
        thread::scope(|scope| {
            (0..THREADS).for_each(|_| drop(scope.spawn(|| (all_started.wait(), work()))))
        })
    };
    assert_works(reader.measure(at_once).1, THREADS, THREADS);
    let in_turn = || (0..THREADS).for_each(|_| thread::spawn(work).join().unwrap());
    assert_works(reader.measure(in_turn).1, THREADS, THREADS);
}

fn ten_thousand_live_threads_are_counted_if_there_are_mappings_for_them() {
    const THREADS: usize = 10_000;
    let all_started = Barrier::new(THREADS);
    let ((), count) = heir().measure(|| {
        thread::scope(|scope| {
            for _ in 0..THREADS {
                let small = thread::Builder::new().stack_size(64 << 10);
                small.spawn_scoped(scope, || all_started.wait()).unwrap();
            }
        })
    });
    let limit = std::fs::read_to_string("/proc/sys/vm/max_map_count").unwrap();
    match limit.trim().parse::<usize>().unwrap() / 6 > THREADS {
        true => assert!(value(count) > 1000 * THREADS as u64),
        false => assert_eq!(count.missing(), Some(Missing::NoMemory)),
    }
    assert_healthy(&heir());
}

fn inherit_counts_branches() {
    let reader = Counter::builder("branches-translated:u")
        .inherit(true)
        .reader()
        .unwrap();
    let count = reader.measure(|| thread::spawn(work).join().unwrap()).1;
    assert_within(count, TURNS..=TURNS + THREAD_COST);
}

/// A thread that works once, between the two meetings.
fn worker(meeting: &'static Barrier) -> thread::JoinHandle<()> {
    thread::spawn(|| {
        meeting.wait();
        work();
        meeting.wait();
    })
}

fn an_inner_region_counts_the_branches_of_the_outer_ones_threads() {
    static MEETING: Barrier = Barrier::new(2);
    let branches = Counter::builder("branches-translated:u").inherit(true);
    let branches = branches.reader().unwrap();
    let (count, _) = heir().measure(|| {
        let worker = worker(&MEETING);
        let (_, count) = branches.measure(|| [MEETING.wait(), MEETING.wait()]);
        worker.join().unwrap();
        count
    });
    assert_within(count, TURNS - 100..=TURNS + THREAD_COST);
}

fn a_thread_that_escapes_leaves_no_value() {
    extern "C" fn exit_thread(_: libc::c_int) {
        // SAFETY: the thread holds nothing that another needs.
        unsafe { libc::syscall(libc::SYS_exit, 0) };
    }
    extern "C" fn raise(_: *mut libc::c_void) -> *mut libc::c_void {
        // SAFETY: the signal has a handler.
        unsafe { libc::raise(libc::SIGUSR1) };
        std::ptr::null_mut()
    }
    // SAFETY: the handler has the right signature.
    unsafe { libc::signal(libc::SIGUSR1, exit_thread as *const () as usize) };
    let reader = heir();
    for _ in 0..20 {
        // SAFETY: the thread is joined once, after it was started.
        let (failure, count) = reader.measure(|| unsafe {
            let (mut thread, none) = (0, std::ptr::null_mut());
            assert_eq!(
                libc::pthread_create(&mut thread, std::ptr::null(), raise, none),
                0
            );
            libc::pthread_join(thread, std::ptr::null_mut())
        });
        assert_eq!((failure, count.missing()), (0, Some(Missing::Escaped)));
    }
    assert_healthy(&reader);
}

fn so_does_one_that_goes_on_working_after_its_handler() {
    static MEETING: Barrier = Barrier::new(2);
    // To the translator, this is no different from code that a `longjmp` has led to.
    extern "C" fn never_return(_: libc::c_int) {
        spin(TURNS);
        MEETING.wait();
        loop {
            thread::park();
        }
    }
    // SAFETY: the handler has the right signature.
    unsafe { libc::signal(libc::SIGUSR1, never_return as *const () as usize) };
    let (_, count) = heir().measure(|| {
        // SAFETY: the signal has a handler.
        thread::spawn(|| unsafe { libc::raise(libc::SIGUSR1) });
        MEETING.wait();
    });
    assert_eq!(count.missing(), Some(Missing::Escaped));
}

fn inherit_leaves_out_threads_that_were_there_before() {
    static MEETING: Barrier = Barrier::new(2);
    let (reader, worker) = (heir(), worker(&MEETING));
    assert_works(reader.measure(|| [MEETING.wait(), MEETING.wait()]).1, 0, 0);
    worker.join().unwrap();
}

fn a_thread_that_outlives_its_region_is_not_charged_to_the_next() {
    static MEETING: Barrier = Barrier::new(2);
    let reader = heir();
    let (survivor, first) = reader.measure(|| worker(&MEETING));
    let ((), second) = reader.measure(|| {
        MEETING.wait();
        MEETING.wait();
        survivor.join().unwrap();
        thread::spawn(work).join().unwrap();
    });
    assert_works(first, 0, 1);
    assert_works(second, 1, 1);

    // Nor does it mind that the thread that started it is gone, with its reader.
    let survivor = thread::spawn(|| heir().measure(|| worker(&MEETING)).0)
        .join()
        .unwrap();
    let meet = || thread::spawn(|| translator().measure(|| [MEETING.wait(), MEETING.wait()]).1);
    assert_works(meet().join().unwrap(), 0, 0);
    survivor.join().unwrap();
}

fn an_inherited_thread_may_measure_and_panic() {
    let code = chain(10);
    let ((inner, panicked), count) = heir().measure(|| {
        let inner = thread::spawn(move || (work(), code.count(&translator(), 0)).1)
            .join()
            .unwrap();
        let failure = thread::spawn(|| {
            work();
            std::panic::resume_unwind(Box::new(()))
        })
        .join();
        (inner, failure.is_err())
    });
    assert_eq!((inner, panicked), ((10, 22), true));
    assert_works(count, 2, 20);
}

fn only_the_reader_that_inherits_counts_threads() {
    let (heir, plain) = (heir(), translator());
    let in_a_thread = || thread::spawn(work).join().unwrap();
    let (((), inner), outer) = heir.measure(|| plain.measure(in_a_thread));
    assert_works(inner, 0, 1);
    assert_works(outer, 1, 1);
    let (((), inner), outer) = plain.measure(|| heir.measure(in_a_thread));
    assert_works(inner, 1, 1);
    assert_works(outer, 0, 1);
}

fn a_failed_clone_changes_nothing() {
    let reader = heir();
    let spawn = || {
        thread::Builder::new()
            .spawn(work)
            .map(|thread| thread.join().unwrap())
            .is_ok()
    };
    // libc then falls back on `clone`.
    process::deny_syscall(libc::SYS_clone3, libc::ENOSYS);
    let (started, count) = reader.measure(spawn);
    assert!(started);
    assert_works(count, 1, 1);

    process::deny_syscall(libc::SYS_clone, libc::EAGAIN);
    let fail = |times| {
        for _ in 0..times {
            let (started, count) = reader.measure(spawn);
            assert!(!started);
            assert_works(count, 0, 1);
        }
        process::mapped_pages()
    };
    let (few, many) = (fail(3), fail(200));
    assert!(many < few + 1000, "{few} pages grew to {many}");
    assert_healthy(&reader);
}

fn many_threads_translate_at_once() {
    let (start, shared) = (Barrier::new(32), chain(500));
    thread::scope(|scope| {
        for index in 0..32 {
            let start = &start;
            scope.spawn(move || {
                start.wait();
                let reader = translator();
                for round in 0..10 {
                    let blocks = 10 * index + round + 1;
                    assert_eq!(shared.count(&reader, 0), (500, 1002));
                    assert_eq!(
                        chain(blocks as usize).count(&reader, 0),
                        (blocks, 2 * blocks + 2)
                    );
                }
            });
        }
    });
}

fn a_fork_leaves_other_threads_regions_behind() {
    assert_healthy(&translator());
    let (long, short) = (chain(50_000), chain(10));
    let busy = thread::spawn(move || value(long.measure(&translator(), 0).1));
    loop {
        process::Child::fork(|| assert_eq!(short.count(&translator(), 0), (10, 22))).run();
        if busy.is_finished() {
            break assert!(busy.join().unwrap() > 100_000);
        }
    }
}
