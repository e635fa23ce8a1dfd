//! Too many events, and settings that stand in the way.

use std::fs;

use pmcount::{Counter, ErrorKind, Fallback, Missing, ReadPath};
use support::assembly::{nops, spin};
use support::process::{self, Child};
use support::{Test, tests};
use support::{assert_refused, at_each_stack_alignment, value};

pub fn tests() -> Vec<Test> {
    tests![
        ten_multiplexed_events_estimate_within_one_percent: QemuGuest,
        an_oversize_group_is_explained: QemuGuest,
        a_paranoid_level_of_three_is_explained: QemuGuest + Root,
        readers_fall_back_where_user_access_is_off: QemuGuest + Root,
    ]
}

/// Changes a sysctl until it is dropped. The guest has one CPU, so no other test runs meanwhile.
pub struct Setting(String, String);

impl Setting {
    pub fn change(name: &str, value: &str) -> Self {
        let path = format!("/proc/sys/kernel/{name}");
        let before = fs::read_to_string(&path).unwrap();
        fs::write(&path, value).unwrap();
        Self(path, before)
    }
}

impl Drop for Setting {
    fn drop(&mut self) {
        fs::write(&self.0, &self.1).unwrap();
    }
}

fn ten_multiplexed_events_estimate_within_one_percent() {
    const LENGTH: u64 = 400_000_000;
    let mut group = Counter::builder(["instructions"; 10])
        .multiplex(true)
        .group()
        .unwrap();
    for (_, count) in group.measure(|| spin(LENGTH / 2)).1.iter() {
        assert_eq!(count.missing(), Some(Missing::Multiplexed));
        assert!(
            count.estimate().unwrap().abs_diff(LENGTH) < LENGTH / 100,
            "{count}"
        );
    }
}

/// The kernel refuses eight, but accepts seven with a disabled leader and then never runs them.
fn an_oversize_group_is_explained() {
    for events in [7, 8] {
        let builder = Counter::builder(vec!["instructions"; events]);
        let words = ["too many events", "multiplex(true)"];
        assert_refused(builder.clone().group(), ErrorKind::TooManyEvents, &words);
        assert_refused(builder.group_reader(), ErrorKind::TooManyEvents, &words);
    }
}

fn a_paranoid_level_of_three_is_explained() {
    let _paranoid = Setting::change("perf_event_paranoid", "3");
    Child::fork(|| {
        process::become_nobody().unwrap();
        let words = [
            "perf_event_paranoid is 3",
            "sysctl kernel.perf_event_paranoid=2",
            "CAP_SYS_ADMIN",
        ];
        let error = assert_refused(
            Counter::builder("instructions").reader(),
            ErrorKind::PermissionDenied,
            &words,
        );
        assert!(!error.to_string().contains("no PMU"), "{error}");
    })
    .run();
}

fn readers_fall_back_where_user_access_is_off() {
    let _off = Setting::change("perf_user_access", "0");
    let reader = Counter::builder("instructions").reader().unwrap();
    assert_eq!(reader.path(), ReadPath::Syscall(Fallback::UserReadsOff));
    at_each_stack_alignment(|| assert_eq!(value(reader.measure(nops::<100>).1), 100));
    let required = Counter::builder("instructions")
        .require_rdpmc(true)
        .reader();
    assert_refused(
        required,
        ErrorKind::Unsupported,
        &["kernel.perf_user_access=1"],
    );
}
