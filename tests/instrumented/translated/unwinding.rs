//! Panics and backtraces see the program's own return addresses.

use std::backtrace::Backtrace;
use std::cell::RefCell;
use std::hint::black_box;
use std::panic::{self, AssertUnwindSafe};
use std::sync::Mutex;

use support::value;
use support::{Test, tests};

use crate::engine::{assert_healthy, translator};

pub fn tests() -> Vec<Test> {
    tests![
        a_backtrace_has_the_native_frames: Translator,
        a_panic_has_the_native_message_place_and_drops: Translator,
        a_panic_may_leave_only_the_inner_region: Translator,
    ]
}

#[inline(never)]
fn descend<T>(depth: u32, bottom: &dyn Fn() -> T) -> T {
    black_box(match depth {
        0 => bottom(),
        _ => descend(black_box(depth - 1), bottom),
    })
}

/// The frames from the top to the outermost `descend`, and whether `main` lies below them.
fn frames(backtrace: &Backtrace) -> (String, bool) {
    let text = backtrace.to_string();
    let (above, below) = text.rsplit_once("unwinding::descend").expect(&text);
    (above.to_owned(), below.contains("instrumented::main"))
}

fn a_backtrace_has_the_native_frames() {
    let capture = || descend(5, black_box(&Backtrace::force_capture));
    let reader = translator();
    // Symbols are looked up in the region too.
    let (translated, count) = reader.measure(|| frames(&capture()));
    assert_eq!(translated, frames(&capture()));
    assert!(
        translated.1 && translated.0.matches("descend").count() >= 5,
        "{translated:?}"
    );
    value(count);
}

fn a_panic_has_the_native_message_place_and_drops() {
    static REPORTS: Mutex<Vec<(String, (String, bool))>> = Mutex::new(Vec::new());
    struct Noisy<'a>(&'a RefCell<Vec<u32>>, u32);
    impl Drop for Noisy<'_> {
        fn drop(&mut self) {
            self.0.borrow_mut().push(self.1);
        }
    }
    let (reader, drops) = (translator(), RefCell::new(Vec::new()));
    let fail = || {
        let _outer = Noisy(&drops, 1);
        descend(
            3,
            black_box(&|| {
                let _inner = Noisy(&drops, 2);
                [0_u8; 3][black_box(7)]
            }),
        )
    };
    panic::set_hook(Box::new(|info| {
        REPORTS
            .lock()
            .unwrap()
            .push((info.to_string(), frames(&Backtrace::force_capture())))
    }));
    let (caught_inside, count) = reader.measure(|| panic::catch_unwind(AssertUnwindSafe(fail)));
    let caught_outside = panic::catch_unwind(AssertUnwindSafe(|| reader.measure(fail).0));
    let native = panic::catch_unwind(AssertUnwindSafe(fail));
    drop(panic::take_hook());

    let payloads = [caught_inside, caught_outside, native]
        .map(|caught| *caught.unwrap_err().downcast::<String>().unwrap());
    assert!(
        payloads.iter().all(|text| text.contains("the index is 7")),
        "{payloads:?}"
    );
    let reports = REPORTS.lock().unwrap();
    assert_eq!([&reports[0], &reports[1]], [&reports[2]; 2]);
    assert_eq!(*drops.borrow(), [2, 1, 2, 1, 2, 1]);
    value(count);
    assert_healthy(&reader);
}

fn a_panic_may_leave_only_the_inner_region() {
    let reader = translator();
    let inner = || reader.measure(|| panic::resume_unwind(Box::new(())));
    let outer = || reader.measure(|| panic::catch_unwind(AssertUnwindSafe(inner)).is_err());
    // The exception is allocated, and `malloc` takes some runs to settle.
    let runs = [(); 12].map(|()| outer());
    assert!(
        runs.iter()
            .all(|(caught, count)| *caught && value(*count) > 100)
    );
    assert_eq!(runs[10], runs[11]);
    assert_healthy(&reader);
}
