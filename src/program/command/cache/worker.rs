//! Translating for a thread that has not stopped.
//!
//! A thread that keeps asking for copies gets a *worker*, which it wakes through a futex. That takes half
//! as long as a stop, and the workers of several threads run side by side. Each keeps to its thread's CPU,
//! since waking an idle one can take longer than the translating.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::process::abort;
use std::sync::atomic::{AtomicBool, Ordering, fence};
use std::sync::{Arc, Weak};
use std::thread;
use std::time::Duration;

use parking_lot::Mutex;

use super::thread_cache::{SharedCache, ThreadCache};
use crate::sys;
use crate::sys::trace::{ChildSignals, SharedMemory};
use crate::translate::layout::{PAGE_BYTES, Slot};

/// Starting a worker costs as much as this many stops save.
const STOPS_BEFORE_WORKER: u32 = 12;
/// How long a worker waits for the next request.
const ATTENTION: Duration = Duration::from_millis(100);
const STACK_BYTES: usize = 256 << 10;

/// A process translates one command at a time.
static WORKERS: Mutex<Vec<Weak<Worker>>> = Mutex::new(Vec::new());

struct Worker {
    cache: Weak<Mutex<ThreadCache>>,
    /// A mapping of its own, since that of the cache moves when it grows.
    slots: SharedMemory,
    request_offset: usize,
    is_dismissed: AtomicBool,
}

/// Call it when the command has ended. Workers inherit the filter that fixes its random bytes, and
/// whoever serves that waits for them.
pub(in crate::program::command) fn dismiss_workers() {
    for worker in WORKERS.lock().drain(..).filter_map(|it| it.upgrade()) {
        worker.is_dismissed.store(true, Ordering::SeqCst);
        worker.slots.wake(worker.request_offset);
    }
}

/// Call it when a thread has stopped for a copy.
pub(in crate::program::command) fn note_stop(shared: &SharedCache) {
    let cache = &mut *shared.lock();
    cache.stops += 1;
    if cache.stops < STOPS_BEFORE_WORKER || cache.data().get(Slot::IsHeard) != 0 {
        return;
    }
    cache.stops = 0;
    let request = cache.data().layout.slot(Slot::Request);
    // With no worker, the thread goes on stopping.
    let Ok(slots) = cache.segment.page_of(request) else {
        return;
    };
    let worker = Arc::new(Worker {
        cache: Arc::downgrade(shared),
        slots,
        request_offset: (request % PAGE_BYTES) as usize,
        is_dismissed: false.into(),
    });
    let mut workers = WORKERS.lock();
    if workers.len() == workers.capacity() {
        workers.retain(|it| it.strong_count() > 0);
    }
    workers.push(Arc::downgrade(&worker));
    // After a panic the thread would wait for ever.
    let serve = move || catch_unwind(AssertUnwindSafe(|| worker.serve())).map_err(|_| abort());
    let started = thread::Builder::new().stack_size(STACK_BYTES).spawn(serve);
    cache.data().set(Slot::IsHeard, started.is_ok().into());
}

impl Worker {
    fn serve(&self) {
        // The supervisor may be waiting for one.
        let _signals = ChildSignals::hold();
        let (mut is_heard, mut home) = (true, None);
        while is_heard {
            let is_wanted = || !self.is_dismissed.load(Ordering::SeqCst);
            is_heard = is_wanted()
                && self.slots.wait_while_zero(self.request_offset, ATTENTION)
                && is_wanted();
            let Some(cache) = self.cache.upgrade() else {
                return;
            };
            let mut cache = cache.lock();
            if !is_heard {
                // The thread asks before it looks whether it is heard, so one of the two sees the other.
                cache.data().set(Slot::IsHeard, 0);
                fence(Ordering::SeqCst);
            }
            if cache.is_asking() {
                cache.answer();
            }
            let cpu = cache.data().get(Slot::Cpu) as u32;
            drop(cache);
            self.slots.wake(self.request_offset);
            if home.replace(cpu) != Some(cpu) {
                // Elsewhere it is only slower.
                let _ = sys::allow_cpus(&[cpu].into());
            }
        }
    }
}
