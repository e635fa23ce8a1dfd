//! `wall-time` for a handle that can be paused.

use crate::sys;

#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Stopwatch {
    elapsed: u64,
    started: Option<u64>,
}

impl Stopwatch {
    /// Does nothing if it is running already.
    pub fn start(&mut self) {
        self.started.get_or_insert_with(sys::monotonic_nanos);
    }

    pub fn stop(&mut self) {
        *self = Self {
            elapsed: self.read(),
            started: None,
        };
    }

    #[inline(never)]
    pub fn read(&self) -> u64 {
        self.elapsed
            + self
                .started
                .map_or(0, |started| sys::monotonic_nanos().saturating_sub(started))
    }
}
