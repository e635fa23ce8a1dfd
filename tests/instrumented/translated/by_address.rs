//! The count at each address, against the addresses at which the trap flag stops a native run.

use std::collections::BTreeMap;
use std::ffi::c_int;
use std::sync::atomic::{AtomicU64, AtomicUsize, Ordering::SeqCst};

use support::{Test, tests};

use super::interruption::{note, trapping, workload};
use crate::code::Code;
use crate::handlers::{handle, register};

pub fn tests() -> Vec<Test> {
    tests![each_address_runs_as_often_as_it_does_natively]
}

fn each_address_runs_as_often_as_it_does_natively() {
    static START: AtomicUsize = AtomicUsize::new(0);
    static RUNS: [AtomicU64; 128] = [const { AtomicU64::new(0) }; 128];
    extern "C" fn tally(signal: c_int, info: &libc::siginfo_t, context: &mut libc::ucontext_t) {
        let offset = (*register(context, libc::REG_RIP) as usize).wrapping_sub(START.load(SeqCst));
        if let Some(runs) = RUNS[..workload().len()].get(offset) {
            runs.fetch_add(1, SeqCst);
        }
        note(signal, info, context);
    }
    handle(libc::SIGTRAP, tally);
    for code in Code::in_each_mode(workload()) {
        START.store(code.0, SeqCst);
        trapping(|| code.call(9));
        let addresses = code.0 as u64..code.at(workload().len()).0 as u64;
        let native = addresses
            .clone()
            .zip(RUNS.iter().map(|runs| runs.swap(0, SeqCst)));
        let native: BTreeMap<_, _> = native.filter(|(_, runs)| *runs > 0).collect();
        let translated = pmcount::__translator::count_by_address(&mut || _ = code.call(9)).unwrap();
        let translated = translated
            .into_iter()
            .filter(|(address, _)| addresses.contains(address));
        assert_eq!(native.values().sum::<u64>(), 15 * 9 + 2);
        assert_eq!(translated.collect::<BTreeMap<_, _>>(), native);
    }
}
