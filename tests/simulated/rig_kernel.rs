//! The rig plays the kernel's part as Linux does.

use std::io::ErrorKind;
use std::process::Command;
use std::sync::atomic::{AtomicI32, Ordering::SeqCst};
use std::thread;
use std::time::Duration;

use nix::errno::Errno;
use perf_event_open_sys::bindings::{self as perf, perf_event_attr};
use simulator::Disturbance::{LosePmu, ReturnPmu, Signal};
use simulator::{Machine, guest};
use support::{Test, host_trial, trial};

use super::bare::{BRANCHES, Bare, INSTRUCTIONS, PAGE_FAULTS};
use super::workload::{FreshPages, in_forked_child, nops, spin};

fn with_times(attr: &mut perf_event_attr) {
    attr.read_format = 3;
}

fn as_group(attr: &mut perf_event_attr) {
    attr.read_format = perf::PERF_FORMAT_GROUP.into();
}

/// How many more instructions `region` counts than `baseline`.
fn extra_instructions(baseline: fn(), region: fn()) -> u64 {
    let count = |region| Bare::open(INSTRUCTIONS, |_| {}).around(region)[0];
    count(region) - count(baseline)
}

fn fill<const BYTES: usize>() {
    let mut bytes = [0_u8; 64];
    // SAFETY: the tests ask for at most 64 bytes.
    unsafe {
        std::arch::asm!("rep stosb", inout("rdi") bytes.as_mut_ptr() => _, inout("rcx") BYTES => _, in("al") 1_u8)
    };
}

fn signal_handlers_count_exactly() {
    #[unsafe(naked)]
    extern "C" fn handler() {
        std::arch::naked_asm!("nop", "ret");
    }
    // SAFETY: the handler does nothing.
    unsafe { libc::signal(libc::SIGUSR1, handler as *const () as usize) };
    let extra = extra_instructions(
        || guest::disturb_now(&[ReturnPmu]),
        || guest::disturb_now(&[Signal]),
    );
    assert_eq!(
        extra, 4,
        "two in the handler, and two in libc's return from it"
    );
}

fn a_running_thread_can_be_counted() {
    static TID: AtomicI32 = AtomicI32::new(0);
    let worker = thread::spawn(|| {
        TID.store(nix::unistd::gettid().as_raw(), SeqCst);
        while TID.load(SeqCst) != 0 {
            thread::sleep(Duration::from_millis(5));
        }
        spin::<3000>();
    });
    while TID.load(SeqCst) == 0 {
        thread::yield_now();
    }
    let event = Bare::try_open(BRANCHES, TID.load(SeqCst), None, |_| {}).unwrap();
    event.ioctl(perf::ENABLE);
    TID.store(0, SeqCst);
    worker.join().unwrap();
    assert!(
        (3000..5000).contains(&event.read()[0]),
        "{:?}",
        event.read()
    );
}

pub fn tests() -> Vec<Test> {
    let (intel, amd) = (Machine::intel_skylake, Machine::amd_zen2);
    vec![
        trial("counts_are_exact", intel(), || {
            assert_eq!(extra_instructions(nops::<1>, nops::<101>), 100);
            assert_eq!(extra_instructions(spin::<1>, spin::<51>), 100);
            assert_eq!(extra_instructions(fill::<2>, fill::<60>), 0);
        }),
        trial(
            "overflow_loses_nothing",
            amd().width(12).max_period(37),
            || {
                assert_eq!(extra_instructions(spin::<1>, spin::<2501>), 5000);
            },
        ),
        trial(
            "signal_handlers_count_exactly",
            amd(),
            signal_handlers_count_exactly,
        ),
        trial("cpuid_is_posed", Machine::intel_alder_lake(), || {
            let cpuid = raw_cpuid::CpuId::new();
            let features = cpuid.get_feature_info().unwrap();
            assert_eq!(cpuid.get_vendor_info().unwrap().as_str(), "GenuineIntel");
            assert_eq!((features.family_id(), features.model_id()), (6, 0x97));
            assert!(!features.has_hypervisor());
            assert!(std::path::Path::new("/sys/bus/event_source/devices/cpu_atom").exists());
        }),
        trial("error_state_lasts_until_enable", amd(), || {
            let event = Bare::open(INSTRUCTIONS, |attr| attr.set_pinned(1));
            let page = event.map();
            event.ioctl(perf::ENABLE);
            guest::disturb_now(&[LosePmu, ReturnPmu]);
            event.ioctl(perf::DISABLE);
            assert_eq!((page.index(), event.read()), (0, vec![]));
            event.ioctl(perf::ENABLE);
            assert_eq!((page.index(), event.read().len()), (1, 1));
        }),
        trial(
            "the_watchdog_starves_a_full_group",
            amd().watchdog(true),
            || {
                let leader = Bare::open(BRANCHES, with_times);
                let _members: Vec<_> = (0..5).map(|_| leader.join(BRANCHES).unwrap()).collect();
                assert_eq!(leader.join(BRANCHES).err(), Some(Errno::EINVAL));
                assert!(matches!(leader.around(spin::<10>)[..], [0, (1..), 0]));
            },
        ),
        trial(
            "events_take_turns",
            amd().general_registers(1).rotation_period(100),
            || {
                let rival = Bare::open(BRANCHES, |_| {});
                rival.ioctl(perf::ENABLE);
                let [count, enabled, running] =
                    Bare::open(INSTRUCTIONS, with_times).around(spin::<2000>)[..]
                else {
                    panic!("three words were asked for");
                };
                assert_eq!(count, running);
                assert!(
                    enabled.abs_diff(2 * running) <= 200,
                    "{running} of {enabled}"
                );
            },
        ),
        trial(
            "software_members_count_under_either_leader",
            intel(),
            || {
                for (first, second) in [(BRANCHES, PAGE_FAULTS), (PAGE_FAULTS, BRANCHES)] {
                    let leader = Bare::open(first, as_group);
                    let _member = leader.join(second).unwrap();
                    let words = leader.around(|| FreshPages::new(100).touch());
                    let faults = words[if first == PAGE_FAULTS { 1 } else { 2 }];
                    assert!(
                        (100..105).contains(&faults) && !words.contains(&0),
                        "{words:?}"
                    );
                }
            },
        ),
        trial("a_mapping_keeps_an_event_alive", amd(), || {
            drop(Bare::open(BRANCHES, |_| {}));
            assert_eq!(guest::live_events(), 0);
            Bare::open(BRANCHES, |_| {}).map();
            assert_eq!(guest::live_events(), 1);
        }),
        trial("only_inherited_events_follow_children", amd(), || {
            let family = || {
                assert!(in_forked_child(spin::<3000>).success());
                thread::spawn(spin::<3000>).join().unwrap();
            };
            guest::unobserved(family);
            let alone = Bare::open(BRANCHES, |_| {}).around(family)[0];
            let together = Bare::open(BRANCHES, |attr| attr.set_inherit(1)).around(family)[0];
            assert!(alone < 3000 && together > 6000, "{alone}, {together}");
        }),
        trial("exec_enables_an_inherited_event", amd(), || {
            let event = Bare::open(INSTRUCTIONS, |attr| {
                attr.set_inherit(1);
                attr.set_enable_on_exec(1);
            });
            assert!(in_forked_child(spin::<10>).success());
            assert_eq!(event.read(), [0]);
            assert!(Command::new("true").status().unwrap().success());
            assert!(event.read()[0] > 100);
        }),
        trial(
            "a_running_thread_can_be_counted",
            amd(),
            a_running_thread_can_be_counted,
        ),
        host_trial("a_guest_that_hangs_is_killed", move || {
            let mut sleep = Command::new("sleep");
            sleep.arg("600");
            let outcome = amd().timeout(Duration::from_millis(100)).run(sleep);
            assert_eq!(outcome.unwrap_err().kind(), ErrorKind::TimedOut);
        }),
    ]
}
