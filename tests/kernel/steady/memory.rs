//! Locked memory.

use std::hint::black_box;
use std::{fs, ptr};

use pmcount::Counter;
use pmcount::host::{Steadied, Steady};
use support::process::is_root;
use support::{Test, tests};

pub fn tests() -> Vec<Test> {
    tests![
        locked_pages_do_not_fault_and_the_last_guard_unlocks: RoomToLock,
        the_programs_own_locks_stay: RoomToLock,
        the_programs_lock_on_future_mappings_stays: RoomToLock,
        heap_and_stack_grow_past_the_limit: RoomToLock,
        a_limit_that_is_too_low_leaves_nothing_locked,
    ]
}

const BLOCK: usize = 128 * 1024;

fn locked_bytes() -> usize {
    let status = fs::read_to_string("/proc/self/status").unwrap();
    let size = status
        .lines()
        .find_map(|line| line.strip_prefix("VmLck:"))
        .unwrap();
    size.trim_end_matches("kB").trim().parse::<usize>().unwrap() * 1024
}

fn untouched_block() -> *mut libc::c_void {
    let (access, flags) = (
        libc::PROT_READ | libc::PROT_WRITE,
        libc::MAP_PRIVATE | libc::MAP_ANONYMOUS,
    );
    // SAFETY: a new mapping disturbs nothing.
    let block = unsafe { libc::mmap(ptr::null_mut(), BLOCK, access, flags, -1, 0) };
    assert_ne!(block, libc::MAP_FAILED);
    block
}

fn set_limit(bytes: usize) {
    let mut limit = libc::rlimit {
        rlim_cur: 0,
        rlim_max: 0,
    };
    // SAFETY: `limit` is readable and writable.
    unsafe {
        assert_eq!(libc::getrlimit(libc::RLIMIT_MEMLOCK, &mut limit), 0);
        // Root can lock more than the limit without the right to raise it.
        limit.rlim_max = limit.rlim_max.min(bytes as _);
        limit.rlim_cur = limit.rlim_max;
        assert_eq!(libc::setrlimit(libc::RLIMIT_MEMLOCK, &limit), 0);
    }
}

#[track_caller]
fn lock() -> Steadied {
    let steadied = Steady::new().lock_memory(true).apply();
    assert!(steadied.outcomes()[1].is_applied(), "{steadied}");
    steadied
}

fn locked_pages_do_not_fault_and_the_last_guard_unlocks() {
    let reader = Counter::builder("page-faults").reader().unwrap();
    // SAFETY: the block is mapped, and nothing else uses it.
    let faults =
        |block: *mut libc::c_void| reader.measure(|| unsafe { block.write_bytes(1, BLOCK) }).1;
    assert!(faults(untouched_block()).value() > Some(0));
    let (first, outer) = (untouched_block(), lock());
    let (second, inner) = (untouched_block(), lock());
    assert_eq!(
        [first, second].map(|block| faults(block).value()),
        [Some(0); 2]
    );
    let all = locked_bytes();
    drop(outer);
    assert!(all > 2 * BLOCK && locked_bytes() > all - BLOCK);
    drop(inner);
    assert_eq!(locked_bytes(), 0);
}

fn the_programs_own_locks_stay() {
    let [before, on_fault, during] = [(); 3].map(|()| untouched_block());
    let lock_block = |block: *mut libc::c_void, flags: libc::c_uint| {
        // SAFETY: locking changes no memory.
        let result = unsafe { libc::syscall(libc::SYS_mlock2, block, BLOCK, flags) };
        assert_eq!(result, 0);
    };
    lock_block(before, 0);
    let steadied = lock();
    lock_block(during, 0);
    drop(steadied);
    assert_eq!(locked_bytes(), 2 * BLOCK);
    lock_block(on_fault, libc::MLOCK_ONFAULT);
    drop(lock());
    assert_eq!(locked_bytes(), 3 * BLOCK);
}

fn the_programs_lock_on_future_mappings_stays() {
    // SAFETY: takes no pointer.
    assert_eq!(unsafe { libc::mlockall(libc::MCL_FUTURE) }, 0);
    drop(lock());
    let before = locked_bytes();
    untouched_block();
    assert!(locked_bytes() >= before + BLOCK);
}

fn heap_and_stack_grow_past_the_limit() {
    fn descend(depth: usize) {
        let frame = [0_u8; 4096];
        if depth > 0 {
            descend(depth - 1);
        }
        black_box(&frame);
    }
    let mut grown = vec![1_u8; 2 * BLOCK];
    let steadied = lock();
    set_limit(locked_bytes());
    descend(1000);
    grown.resize(32 << 20, 2);
    let small: Vec<_> = (0..10_000).map(|_| vec![3_u8; 1000]).collect();
    std::thread::spawn(move || black_box(small)).join().unwrap();
    drop(steadied);
    assert_eq!((locked_bytes(), black_box(grown)[0]), (0, 1));
}

fn a_limit_that_is_too_low_leaves_nothing_locked() {
    if is_root() {
        support::process::become_nobody().unwrap();
    }
    for limit in [64 * 1024, 0] {
        set_limit(limit);
        let steadied = Steady::new().lock_memory(true).apply();
        assert!(
            steadied.outcomes()[1]
                .refusal()
                .unwrap()
                .contains("ulimit -l")
        );
        assert_eq!((steadied.cpu().is_some(), locked_bytes()), (true, 0));
    }
}
