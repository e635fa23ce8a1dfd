//! The rig catches a faulty user-space read, and faults as hardware does.

use std::hash::{DefaultHasher, Hash, Hasher};
use std::io::Write;

use libc::{SIGILL, SIGSEGV};
use perf_event_open_sys::bindings as perf;
use simulator::Disturbance::{self, ContextSwitch, MoveRegisters, Overflow};
use simulator::{Machine, guest};
use support::{Test, trial};

use super::bare::{Bare, INSTRUCTIONS, Page, rdpmc};
use super::workload::{in_forked_child, nops};

fn running_page() -> (Bare, Page) {
    let event = Bare::open(INSTRUCTIONS, |attr| attr.set_pinned(1));
    let page = event.map();
    event.ioctl(perf::ENABLE);
    (event, page)
}

/// At how many boundaries the disturbance changes the difference of two reads.
fn wrong_answers<const LOCK: bool, const DEBT: bool>(disturbance: Disturbance) -> usize {
    #[inline(never)]
    fn bracket<const LOCK: bool, const DEBT: bool>(page: Page) -> u64 {
        let mut debt = 0;
        let start = page.read::<LOCK, true, DEBT>(&mut debt);
        nops::<5>();
        page.read::<LOCK, true, DEBT>(&mut debt).wrapping_sub(start)
    }
    let (_event, page) = running_page();
    let region = || bracket::<LOCK, DEBT>(page);
    let (expected, mut wrong) = (region(), 0);
    let check = |_, count| wrong += usize::from(count != expected);
    assert!(guest::at_every_boundary(&[disturbance], region, check) > 25);
    wrong
}

fn sound_read(page: Page) -> u64 {
    page.read::<true, true, true>(&mut 0)
}

/// Sorting, hashing, formatting and copying, which between them use most kinds of instruction.
#[inline(never)]
fn varied_work() -> (u64, [u8; 400]) {
    let mut random = fastrand::Rng::with_seed(std::hint::black_box(1));
    let mut numbers: [i64; 40] = std::array::from_fn(|_| random.i64(..) >> random.u32(..60));
    numbers.sort_unstable();
    let (mut hasher, mut text) = (DefaultHasher::new(), [0; 400]);
    numbers.hash(&mut hasher);
    let (few, fraction) = (&numbers[18..22], random.f64());
    write!(
        &mut text[..],
        "{few:?} {few:#x?} {fraction:e} {}",
        random.u128(..)
    )
    .unwrap();
    (hasher.finish(), text)
}

fn the_proxy_agrees_with_real_steps() {
    let native = varied_work();
    let tallied: fn() -> _ = std::hint::black_box(|| guest::tally_of(varied_work));
    let (stepped, real) = guest::stepped_without_proxy(tallied);
    let (proxied, tally) = guest::stepped(tallied);
    assert_eq!([stepped, proxied], [native; 2]);
    assert_eq!(
        (tally.instructions, tally.branches),
        (real.instructions, real.branches)
    );
    assert!(real.instructions > 5000, "{real:?}");
}

pub fn tests() -> Vec<Test> {
    let (intel, amd) = (Machine::intel_skylake, Machine::amd_zen2);
    let mut trials = vec![
        trial(
            "the_proxy_agrees_with_real_steps",
            intel(),
            the_proxy_agrees_with_real_steps,
        ),
        trial("a_missing_debt_is_caught", amd(), || {
            assert!(wrong_answers::<true, false>(ContextSwitch) > 0);
        }),
        trial("a_missing_sign_extension_is_caught", amd(), || {
            let (_event, page) = running_page();
            assert!(sound_read(page) < 1000);
            assert!(page.read::<true, false, true>(&mut 0) >= 1 << 48);
        }),
        trial("an_interrupt_adds_an_instruction", intel(), || {
            assert!(wrong_answers::<true, true>(Disturbance::Interrupt) > 5);
        }),
        trial("reset_spoils_a_running_events_page", intel(), || {
            let (event, page) = running_page();
            event.ioctl(perf::RESET);
            assert!(sound_read(page).wrapping_add(1 << 48) < 1000);
            guest::disturb_now(&[ContextSwitch]);
            assert!(sound_read(page) < 2000);
        }),
        trial(
            "intel_counts_instructions_in_a_fixed_register",
            intel(),
            || {
                let (_event, page) = running_page();
                assert_eq!(page.index(), 0x4000_0001);
                guest::disturb_now(&[MoveRegisters]);
                assert!((1..=4).contains(&page.index()));
            },
        ),
        trial("a_forked_child_has_no_page", amd(), || {
            use std::os::unix::process::ExitStatusExt;
            let (_event, page) = running_page();
            let status = in_forked_child(|| assert_ne!(page.index(), 0));
            assert_eq!(status.signal(), Some(libc::SIGSEGV));
        }),
        trial("a_bad_register_faults", amd(), || {
            let _running = running_page();
            rdpmc(6);
        })
        .dies_of(SIGSEGV),
        trial("rdpmc_without_a_mapping_faults", amd(), || rdpmc(0)).dies_of(SIGSEGV),
        trial("denied_rdpmc_faults", amd().user_reads(false), || {
            let (_event, page) = running_page();
            assert_eq!(page.index(), 0);
            rdpmc(0);
        })
        .dies_of(SIGSEGV),
        trial("serialize_faults_where_it_is_absent", amd(), || {
            // SAFETY: the instruction changes nothing.
            guest::stepped(|| unsafe { std::arch::asm!("serialize") });
        })
        .dies_of(SIGILL),
    ];
    for (vendor, machine) in [("intel", intel()), ("amd", amd())] {
        for disturbance in [MoveRegisters, Overflow] {
            let name = format!("a_missing_lock_check_is_caught::{vendor}::{disturbance:?}");
            trials.push(trial(name, machine.clone(), move || {
                assert_eq!(wrong_answers::<true, true>(disturbance), 0);
                assert!(wrong_answers::<false, true>(disturbance) > 0);
            }));
        }
    }
    trials
}
