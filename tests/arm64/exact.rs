//! Regions read exactly, whatever the kernel does meanwhile.

use std::hint::black_box;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::thread;

use pmcount::{Counter, Fence, ReadPath, Reader};
use support::assembly::{nops, spin};
use support::recording::Recording;
use support::span_accuracy::{KnownSpans, assert_accurate};
use support::{Test, tests};
use support::{assert_within, value};

pub fn tests() -> Vec<Test> {
    tests![
        blocks_read_exactly: QemuGuest,
        two_reads_are_at_most_34_apart: QemuGuest,
        long_regions_read_exactly_beside_other_threads: QemuGuest,
        retries_do_not_show: QemuGuest,
        counts_pass_32_bits: QemuGuest + Root,
        every_register_is_read: QemuGuest,
        spans_are_accurate_and_repeat: QemuGuest,
    ]
}

fn reader(event: &str) -> Reader {
    Counter::builder(event)
        .require_rdpmc(true)
        .reader()
        .unwrap()
}

/// The count of a loop, less the few instructions that set it up.
fn loop_of(instructions: u64, measure: impl Fn(u64) -> u64) -> u64 {
    measure(instructions / 2 + 1) - measure(1)
}

/// Threads that take the CPU and the registers away, again and again.
fn with_competitors(work: impl FnOnce()) {
    let stop = AtomicBool::new(false);
    thread::scope(|scope| {
        for pause in [0, 50] {
            let stop = &stop;
            scope.spawn(move || {
                let reader = reader("instructions");
                while !stop.load(Relaxed) {
                    assert_eq!(value(reader.measure(nops::<33>).1), 33);
                    thread::sleep(std::time::Duration::from_micros(pause));
                }
            });
        }
        let outcome = std::panic::catch_unwind(std::panic::AssertUnwindSafe(work));
        stop.store(true, Relaxed);
        outcome.unwrap();
    });
}

fn blocks_read_exactly() {
    for fence in [Fence::Auto, Fence::Isb, Fence::None] {
        let reader = Counter::builder("instructions")
            .fence(fence)
            .reader()
            .unwrap();
        let readers = Counter::builder("cycles,page-faults,instructions")
            .fence(fence)
            .group_reader()
            .unwrap();
        assert_eq!([reader.path(), readers.path()], [ReadPath::Rdpmc; 2]);
        assert_eq!(
            reader.fence(),
            Some(if fence == Fence::None {
                fence
            } else {
                Fence::Isb
            })
        );
        let alone = [
            reader.measure(|| ()).1,
            reader.measure(nops::<1>).1,
            reader.measure(nops::<1000>).1,
        ];
        let together = [
            readers.measure(|| ()).1[2],
            readers.measure(nops::<1>).1[2],
            readers.measure(nops::<1000>).1[2],
        ];
        assert_eq!([alone.map(value), together.map(value)], [[0, 1, 1000]; 2]);
    }
    assert!(
        Counter::builder("instructions")
            .fence(Fence::Cpuid)
            .reader()
            .is_err()
    );
}

fn two_reads_are_at_most_34_apart() {
    let reader = reader("instructions");
    let start = reader.read();
    assert_within(reader.read().since(start), 1..=34);
}

fn long_regions_read_exactly_beside_other_threads() {
    let reader = reader("instructions");
    with_competitors(|| {
        for length in [0, 100, 10_000, 1_000_000, 100_000_000] {
            assert_eq!(
                loop_of(length, |turns| value(
                    reader.measure(|| spin(black_box(turns))).1
                )),
                length
            );
        }
    });
}

/// Most of each round is spent inside a read, so that is where many of the switches fall.
fn retries_do_not_show() {
    let reader = reader("instructions");
    let readers = Counter::builder("cycles,instructions")
        .group_reader()
        .unwrap();
    let switches = || {
        let status = std::fs::read_to_string("/proc/thread-self/status").unwrap();
        let count = status
            .lines()
            .find_map(|line| line.strip_prefix("nonvoluntary_ctxt_switches:"));
        count.unwrap().trim().parse::<u64>().unwrap()
    };
    with_competitors(|| {
        let before = switches();
        while switches() - before < 1_000 {
            (0..5_000).for_each(|_| assert_eq!(value(reader.measure(nops::<5>).1), 5));
            (0..1_000).for_each(|_| assert_eq!(value(readers.measure(nops::<5>).1[1]), 5));
        }
    });
}

fn counts_pass_32_bits() {
    const LENGTH: u64 = 100_000_000;
    let readers = Counter::builder("instructions,cycles")
        .require_rdpmc(true)
        .group_reader()
        .unwrap();
    let start = readers.read();
    for _ in 0..44 {
        assert_eq!(
            loop_of(LENGTH, |turns| value(
                readers.measure(|| spin(black_box(turns))).1[0]
            )),
            LENGTH
        );
    }
    let whole = readers.read().since(start);
    assert_within(whole[0], 44 * LENGTH..=44 * LENGTH + 200_000);
    assert!(
        value(whole[0]) > 1 << 32 && value(whole[1]) / value(whole[0]) == 2,
        "{whole:?}"
    );
}

fn every_register_is_read() {
    let readers = Counter::builder(["instructions"; 6])
        .optional("cycles")
        .require_rdpmc(true)
        .group_reader()
        .unwrap();
    let counts = readers.measure(nops::<77>).1;
    assert_eq!(
        (0..6).map(|at| value(counts[at])).collect::<Vec<_>>(),
        [77; 6]
    );
    assert_eq!(
        value(counts[6]) - value(readers.overhead()[6]),
        2 * 77,
        "an instruction takes two cycles here"
    );
}

fn spans_are_accurate_and_repeat() {
    for events in ["instructions", "instructions,cycles,page-faults,wall-time"] {
        let recording = Recording::start(events);
        let known = KnownSpans::new(&recording.profiler);
        with_competitors(|| (0..2_000).for_each(|_| known.record(&recording.profiler)));
        let spans = recording.spans();
        assert_accurate(&spans);
        let own: Vec<_> = spans.iter().map(|span| span.own[0]).collect();
        assert_eq!(
            own.chunks(7).find(|round| *round != &own[7..14]),
            None,
            "expected {:?}",
            &own[7..14]
        );
    }
}
