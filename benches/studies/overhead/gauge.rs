//! Measures a call: in time on the host, and in instructions elsewhere.

use std::hint::black_box;
use std::io::{self, PipeReader, PipeWriter, Read, Write};
use std::thread;
use std::time::Instant;

use pmcount::Counter;

use crate::common::{Result, Rig};

const READS_IN_A_BATCH: u32 = 16;
const ROUND_TRIPS: u32 = 32;

pub struct Gauge {
    rig: Rig,
    /// Units in a nanosecond.
    scale: f64,
    /// What measuring nothing gives.
    floor: f64,
    /// The pipes to and from a thread that echoes each byte.
    echo: Option<(PipeWriter, PipeReader)>,
}

/// `None` if there are no values.
pub fn median(values: impl IntoIterator<Item = f64>) -> Option<f64> {
    let mut values: Vec<f64> = values.into_iter().collect();
    values.sort_by(f64::total_cmp);
    values.get(values.len() / 2).copied()
}

impl Gauge {
    pub fn new(rig: Rig) -> Result<Self> {
        let mut gauge = Self {
            rig,
            scale: if rig == Rig::Qemu {
                instructions_in_a_nanosecond()?
            } else {
                1.0
            },
            floor: 0.0,
            echo: (rig != Rig::Simulated).then(start_echo).transpose()?,
        };
        gauge.floor = median((0..101).map(|_| gauge.call(|| ()).1)).unwrap_or(0.0);
        Ok(gauge)
    }

    pub fn unit(&self) -> &'static str {
        match self.rig {
            Rig::Host => "ns",
            Rig::Qemu => "instructions, with the kernel's",
            Rig::Simulated => "user-mode instructions",
        }
    }

    /// How often to measure a call on one handle.
    pub fn repeats(&self) -> usize {
        if self.rig == Rig::Simulated { 1 } else { 9 }
    }

    #[inline(never)]
    pub fn call<T>(&self, call: impl FnOnce() -> T) -> (T, f64) {
        #[cfg(linux_x86_64)]
        if self.rig == Rig::Simulated {
            use simulator::guest;
            let mut result = None;
            let ((), tally) = guest::stepped(|| guest::tally_of(|| result = Some(call())));
            let result = result.expect("the call returned");
            return (result, tally.instructions as f64 - self.floor);
        }
        let started = Instant::now();
        let result = call();
        black_box(&result);
        let nanos = started.elapsed().as_nanos() as f64;
        (result, nanos * self.scale - self.floor)
    }

    /// For a call whose result is not needed, which is then dropped in place.
    pub fn once<T>(&self, call: impl FnOnce() -> T) -> f64 {
        self.call(|| _ = black_box(&call())).1
    }

    /// For a call that can be repeated, and may be shorter than a tick of the clock.
    pub fn batch<T>(&self, mut call: impl FnMut() -> T) -> f64 {
        if self.rig == Rig::Simulated {
            return self.once(call);
        }
        let batch = || (0..READS_IN_A_BATCH).for_each(|_| _ = black_box(&call()));
        self.call(batch).1 / f64::from(READS_IN_A_BATCH)
    }

    /// Half of a byte's round trip to another thread on this CPU: a write, a switch and a read.
    /// The simulated PMU has no scheduler to measure.
    pub fn context_switch(&self) -> Option<f64> {
        let (there, back) = self.echo.as_ref()?;
        let round_trip = || {
            let (mut there, mut back) = (there, back);
            there
                .write_all(&[0])
                .and_then(|()| back.read_exact(&mut [0]))
                .expect("an echo");
        };
        // One by one, so that the median drops those in which another task ran.
        median((0..ROUND_TRIPS).map(|_| self.call(round_trip).1 / 2.0))
    }
}

fn start_echo() -> io::Result<(PipeWriter, PipeReader)> {
    let ((mut inbox, there), (back, mut outbox)) = (io::pipe()?, io::pipe()?);
    thread::spawn(move || {
        let mut byte = [0];
        while inbox.read_exact(&mut byte).is_ok() && outbox.write_all(&byte).is_ok() {}
    });
    Ok((there, back))
}

/// QEMU's clock advances by a fixed step for each instruction. Unlike a counter, it takes no
/// register, and adds nothing to the kernel's work.
fn instructions_in_a_nanosecond() -> Result<f64> {
    let reader = Counter::builder("instructions:uk").reader()?;
    let (elapsed, count) = reader.measure(|| {
        let started = Instant::now();
        (0..5_000_000).for_each(|turn| _ = black_box(turn));
        started.elapsed()
    });
    let instructions = count
        .value()
        .ok_or_else(|| format!("instructions: {count}"))?;
    Ok(instructions as f64 / elapsed.as_nanos() as f64)
}
