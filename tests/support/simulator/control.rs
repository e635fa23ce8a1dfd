//! The requests by which a guest steers the rig: ioctls on descriptor -1.

use nix::errno::Errno;
use nix::unistd::Pid;

use super::Disturbance;
use super::disturbance::When;
use super::tally::Tally;
use super::tracer::Tracer;

pub const DISTURB_AFTER: u64 = 0x5157_0001;
pub const DISTURB_EVERY: u64 = 0x5157_0002;
pub const DISTURB_RANDOMLY: u64 = 0x5157_0003;
pub const CALM: u64 = 0x5157_0004;
pub const TALLY: u64 = 0x5157_0005;
pub const SET_STEPPING: u64 = 0x5157_0006;
pub const LIVE_EVENTS: u64 = 0x5157_0007;

#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub enum Stepping {
    #[default]
    WhileCounting,
    Always,
    Never,
    /// As `Always`, with a real step for each instruction.
    WithoutProxy,
}

pub fn is_request(fd: u64, request: u64) -> bool {
    fd as i32 == -1 && (DISTURB_AFTER..=LIVE_EVENTS).contains(&request)
}

impl Tracer {
    pub(super) fn control(
        &mut self,
        tid: Pid,
        request: u64,
        [first, second]: [u64; 2],
    ) -> nix::Result<u64> {
        let thread = self.thread(tid);
        let when = match request {
            DISTURB_AFTER => When::At(thread.tally.instructions + first),
            DISTURB_EVERY => When::Every(first),
            DISTURB_RANDOMLY => When::Randomly(first),
            CALM => return Ok(std::mem::take(&mut thread.plan).scripted() as u64),
            TALLY => {
                // SAFETY: a `Tally` is `repr(C)` and holds only `u64`s, so it has no padding.
                let bytes: [u8; size_of::<Tally>()] = unsafe { std::mem::transmute(thread.tally) };
                return self.process(tid).write(first, &bytes).map(|()| 0);
            }
            SET_STEPPING => {
                let modes = [
                    Stepping::WhileCounting,
                    Stepping::Always,
                    Stepping::Never,
                    Stepping::WithoutProxy,
                ];
                let mode = *modes.get(first as usize).ok_or(Errno::EINVAL)?;
                return Ok(std::mem::replace(&mut thread.stepping, mode) as u64);
            }
            _ => return Ok(self.pmu.events.len() as u64),
        };
        for disturbance in Disturbance::unpack(second) {
            thread.plan.add(when, disturbance);
        }
        thread.boundary_done = false;
        Ok(0)
    }
}
