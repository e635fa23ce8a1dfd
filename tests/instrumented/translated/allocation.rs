//! The dispatcher runs while the program is inside its allocator, or holds a lock.

use std::alloc::{GlobalAlloc, Layout, System};
use std::cell::Cell;
use std::ffi::{c_int, c_void};
use std::hint::black_box;
use std::sync::Barrier;
use std::sync::atomic::Ordering::SeqCst;
use std::{io, ptr, thread};

use nix::sys::signal::{SigSet, Signal};
use pmcount::Reader;
use support::value;
use support::{Test, tests};

use crate::code::{Code, PAGE, RW, RX, chain, version};
use crate::engine::translator;
use crate::handlers::{HANDLED, start_timer, swap_handler};

pub fn tests() -> Vec<Test> {
    tests![
        the_dispatcher_never_allocates: Translator,
        a_region_may_begin_inside_the_allocator: Translator,
        a_handler_may_measure_while_malloc_is_interrupted: Translator,
        other_threads_may_hold_the_runtimes_locks: Translator,
    ]
}

thread_local! {
    static IS_FORBIDDEN: Cell<bool> = const { Cell::new(false) };
    /// Runs inside the next allocation.
    static HOOK: Cell<Option<fn()>> = const { Cell::new(None) };
    static READER: Reader = translator();
    static FRESH_CODE: Cell<Code> = const { Cell::new(Code(0)) };
}

struct Watchful;

#[global_allocator]
static ALLOCATOR: Watchful = Watchful;

fn enter_allocator() {
    if IS_FORBIDDEN.get() {
        std::process::abort();
    }
    if let Some(hook) = HOOK.take() {
        without_allocating(hook);
    }
}

// SAFETY: the system's allocator does the work.
unsafe impl GlobalAlloc for Watchful {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        enter_allocator();
        // SAFETY: the caller's promise.
        unsafe { System.alloc(layout) }
    }

    unsafe fn dealloc(&self, block: *mut u8, layout: Layout) {
        enter_allocator();
        // SAFETY: the caller's promise.
        unsafe { System.dealloc(block, layout) }
    }
}

/// Aborts the process if this thread allocates or frees during `work`.
pub fn without_allocating<T>(work: impl FnOnce() -> T) -> T {
    IS_FORBIDDEN.set(true);
    let result = work();
    IS_FORBIDDEN.set(false);
    result
}

fn the_dispatcher_never_allocates() {
    let (reader, long) = (translator(), chain(20_000));
    let work = || {
        let mut numbers: [u32; 500] =
            std::array::from_fn(|at| (at as u32).wrapping_mul(2_654_435_761));
        black_box(&mut numbers).sort_unstable();
        let mut text = [0_u8; 64];
        io::Write::write_fmt(
            &mut &mut text[..],
            format_args!("{:e}", black_box(0.1_f64).exp()),
        )
        .unwrap();
        let code = Code::map(PAGE, RW);
        code.write(&version(3));
        code.protect(PAGE, RX);
        let sum = long.call(code.call(0));
        code.unmap(PAGE);
        (numbers, text, sum)
    };
    let ((result, nested), count) = without_allocating(|| reader.measure(|| reader.measure(work)));
    assert_eq!(result, work());
    assert!(value(count) > value(nested) && value(nested) > 40_000);
}

fn a_region_may_begin_inside_the_allocator() {
    let first_region_of_a_thread = || {
        READER.with(|_| ());
        FRESH_CODE.set(chain(100));
        HOOK.set(Some(|| {
            HANDLED.store(
                READER.with(|reader| FRESH_CODE.get().count(reader, 0).1),
                SeqCst,
            )
        }));
        drop(black_box(Box::new(1)));
    };
    thread::spawn(first_region_of_a_thread).join().unwrap();
    assert_eq!(HANDLED.load(SeqCst), 202);
}

fn a_handler_may_measure_while_malloc_is_interrupted() {
    const SIGNALS: u64 = 200;
    /// Enters the chain earlier each time, so that there is always a block to translate.
    extern "C" fn measure(_: c_int) {
        let blocks = HANDLED.load(SeqCst) + 1;
        if blocks <= SIGNALS {
            let entry = FRESH_CODE.get().at(5 * (SIGNALS - blocks) as usize);
            assert_eq!(
                READER.with(|reader| entry.count(reader, 0)),
                (blocks, 2 * blocks + 2)
            );
            HANDLED.store(blocks, SeqCst);
        }
    }
    // malloc takes its locks only once there has been a second thread.
    thread::spawn(|| SigSet::from(Signal::SIGALRM).thread_block())
        .join()
        .unwrap()
        .unwrap();
    READER.with(|_| ());
    FRESH_CODE.set(chain(SIGNALS as usize));
    swap_handler(libc::SIGALRM, Some(measure as *const () as usize));
    start_timer(500);
    while HANDLED.load(SeqCst) < SIGNALS {
        drop(black_box(Vec::<u8>::with_capacity(50_000)));
    }
    start_timer(0);
}

fn other_threads_may_hold_the_runtimes_locks() {
    static MEETING: Barrier = Barrier::new(2);
    extern "C" fn hold(_: *mut libc::dl_phdr_info, _: usize, _: *mut c_void) -> c_int {
        let _streams = (io::stdout().lock(), io::stderr().lock());
        MEETING.wait();
        MEETING.wait();
        1
    }
    let (reader, code) = (translator(), chain(100));
    // SAFETY: the callback reads none of its arguments. It runs under the loader's lock.
    let holder = thread::spawn(|| unsafe { libc::dl_iterate_phdr(Some(hold), ptr::null_mut()) });
    MEETING.wait();
    let counted = code.count(&reader, 0);
    let (parsed, count) = reader.measure(|| black_box("2.5e3").parse::<f64>());
    MEETING.wait();
    holder.join().unwrap();
    assert_eq!((counted, parsed), ((100, 202), Ok(2500.0)));
    value(count);
}
