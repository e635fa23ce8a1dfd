//! The test harness, and what the tests of several rigs share. [`harness`] says how to run a rig and
//! how to add a test.

pub mod assembly;
pub mod cargo;
pub mod doctor;
pub mod folder;
pub mod profile_file;

cfg_if::cfg_if! {
    if #[cfg(target_os = "linux")] {
        pub mod handle;
        pub mod harness;
        pub mod interrupts;
        pub mod needs;
        pub mod pages;
        pub mod probe;
        pub mod process;
        pub mod recording;
        pub mod span_accuracy;
        pub mod tracefs;

        #[cfg(target_arch = "x86_64")]
        pub use harness::trial;
        pub use harness::{Test, host_trial};
    }
}

use std::ops::RangeInclusive;
use std::process::ExitCode;

use libtest_mimic::{Arguments, Completion, Trial};
use pmcount::{Count, Error, ErrorKind};

/// The `main` of a rig that cannot be built for this platform: one ignored test, with the reason.
pub fn ignore_rig(reason: &'static str) -> ExitCode {
    let rig = Trial::ignorable_test("rig", move || Ok(Completion::ignored_with(reason)));
    libtest_mimic::run(&Arguments::from_args(), vec![rig]).exit_code()
}

/// The value of a count that has to have one.
#[track_caller]
pub fn value(count: Count) -> u64 {
    let Some(value) = count.value() else {
        panic!("no value: {count:?}");
    };
    value
}

#[track_caller]
pub fn assert_within(count: Count, range: RangeInclusive<u64>) {
    assert!(
        range.contains(&value(count)),
        "{count:?} is outside {range:?}"
    );
}

/// Checks the kind of an error, and that its message has all of `words`.
#[track_caller]
pub fn assert_refused<T>(result: pmcount::Result<T>, kind: ErrorKind, words: &[&str]) -> Error {
    let Err(error) = result else {
        panic!("succeeded, where {kind:?} was expected");
    };
    assert_eq!(error.kind(), kind, "{error}");
    for word in words {
        assert!(error.to_string().contains(word), "no {word:?} in: {error}");
    }
    error
}

/// Runs `check` with the stack at each of its alignments, on which libc's `memset` takes more or fewer steps.
pub fn at_each_stack_alignment(check: impl Fn()) {
    #[inline(never)]
    fn below<const BYTES: usize>(check: &dyn Fn()) {
        let padding = [0_u8; BYTES];
        std::hint::black_box(&padding);
        check();
        std::hint::black_box(&padding);
    }
    let first = [below::<16>, below::<32>, below::<48>, below::<64>];
    let second = [below::<80>, below::<96>, below::<112>, below::<128>];
    first.iter().chain(&second).for_each(|below| below(&check));
}
