//! Measures against noise, for the calling thread and for a command.

mod memory;
pub(crate) mod outcome;
mod quiet;
pub(crate) mod record;
pub(crate) mod thread;

use std::any::Any;
use std::fmt;

use memory::MemoryLock;
use outcome::{Attempt, Effect, SteadyRefusal};
pub use outcome::{Measure, Outcome};
use thread::raise_priority;

/// Reduces the noise in what the calling thread measures. It always pins the thread to one CPU, and
/// can also lock memory and raise the priority. Each of these is a [`Measure`].
///
/// ```
/// use pmcount::host::Steady;
///
/// let steadied = Steady::new().lock_memory(true).realtime(true).apply();
/// for outcome in steadied.outcomes() {
///     eprintln!("{outcome}"); // Such as "pinning: applied (CPU 3)".
/// }
/// // Measure here.
/// drop(steadied);
/// ```
///
/// # The quietest CPU
///
/// Unless `cpu(n)` names one, the guard watches the allowed CPUs for 50 ms and prefers, in this order:
///
/// 1. a CPU isolated with `isolcpus`, unless you have narrowed the thread's mask to leave it out;
/// 2. a performance core, on a hybrid CPU;
/// 3. the least busy core, SMT siblings included;
/// 4. the fewest interrupts;
/// 5. the highest number.
///
/// # Locked memory
///
/// Everything that the process has mapped is made present and locked, until the last guard of any
/// thread is dropped. Later mappings are not locked, nor is the end at which the stack grows, so
/// `RLIMIT_MEMLOCK` cannot make an allocation fail. Allocate first, or take a second guard afterwards.
/// The measure is refused whole if it does not fit in `ulimit -l` and the process lacks CAP_IPC_LOCK, or
/// if it would take over half of the available memory.
///
/// The program's own locks stay, whether it took them before the guard or under it. The exception is a
/// lock taken under the guard with `MLOCK_ONFAULT`, which is how the guard marks its own.
///
/// # Real-time priority
///
/// The thread gets `SCHED_RR` at priority 1, which needs CAP_SYS_NICE or `ulimit -r 1`. One that is
/// real-time already keeps its priority. The kernel still gives ordinary tasks 50 ms of each second by
/// default, so keep timed regions shorter than that second.
#[derive(Clone, Debug, Default)]
#[must_use = "nothing changes until `apply`"]
pub struct Steady {
    cpu: Option<u32>,
    lock_memory: bool,
    realtime: bool,
}

impl Steady {
    /// Pins to the quietest of the CPUs that the thread is allowed, which takes 50 ms to find.
    ///
    /// ```
    /// use pmcount::host::{Measure, Steady};
    ///
    /// let steadied = Steady::new().apply();
    /// assert_eq!(steadied.outcomes().len(), 1);
    /// assert_eq!(steadied.outcomes()[0].measure(), Measure::Pin);
    /// ```
    pub fn new() -> Self {
        Self::default()
    }

    /// Pins to this CPU instead.
    ///
    /// ```
    /// use pmcount::host::Steady;
    ///
    /// let steadied = Steady::new().cpu(0).apply();
    /// // A container may forbid CPU 0, but no other CPU is taken in its place.
    /// assert!(matches!(steadied.cpu(), Some(0) | None));
    /// ```
    #[doc(alias("taskset", "affinity", "sched_setaffinity"))]
    pub fn cpu(mut self, cpu: u32) -> Self {
        self.cpu = Some(cpu);
        self
    }

    /// Faults in every page that the process has mapped, and keeps it in RAM. Allocate first: later
    /// mappings are not locked, so that `RLIMIT_MEMLOCK` cannot make them fail.
    ///
    /// ```
    /// use pmcount::host::{Measure, Steady};
    ///
    /// let steadied = Steady::new().lock_memory(true).apply();
    /// assert_eq!(steadied.outcomes()[1].measure(), Measure::LockMemory);
    /// ```
    #[doc(alias("mlock", "mlockall"))]
    pub fn lock_memory(mut self, lock: bool) -> Self {
        self.lock_memory = lock;
        self
    }

    /// Takes the lowest real-time priority, so that no ordinary task preempts the thread.
    ///
    /// ```
    /// use pmcount::host::{Measure, Steady};
    ///
    /// let steadied = Steady::new().realtime(true).apply();
    /// assert_eq!(steadied.outcomes()[1].measure(), Measure::Realtime);
    /// ```
    #[doc(alias("chrt", "SCHED_RR", "sched_setscheduler"))]
    pub fn realtime(mut self, realtime: bool) -> Self {
        self.realtime = realtime;
        self
    }

    /// Takes each measure, and asks the kernel whether it is in force. A measure that is refused does
    /// not stop the others.
    ///
    /// ```
    /// use pmcount::host::Steady;
    ///
    /// let steadied = Steady::new().cpu(1_000_000).realtime(true).apply();
    /// let [pinning, _priority] = steadied.outcomes() else { unreachable!() };
    /// assert!(!pinning.is_applied());
    /// assert!(pinning.refusal().is_some());
    /// ```
    pub fn apply(self) -> Steadied {
        let (mut outcomes, mut guards) = (Vec::new(), Vec::new());
        let mut record = |measure, result| outcomes.push(Outcome { measure, result });

        record(Measure::Pin, keep(thread::pin(self.cpu), &mut guards));
        if self.lock_memory {
            record(Measure::LockMemory, keep(MemoryLock::take(), &mut guards));
        }
        if self.realtime {
            record(Measure::Realtime, keep(raise_priority(), &mut guards));
        }
        guards.push(Box::new(record::GuardEntry::new(&outcomes)));
        Steadied {
            _guards: guards,
            outcomes,
        }
    }
}

/// Adds the attempt's guard to `guards`, if it has one.
pub(crate) fn keep(
    attempt: Attempt<impl Any>,
    guards: &mut Vec<Box<dyn Any>>,
) -> Result<Effect, SteadyRefusal> {
    let (guard, effect) = attempt?;
    guards.push(Box::new(guard));
    Ok(effect)
}

/// Keeps the measures of a [`Steady`] in force, and undoes them when it is dropped.
///
/// Guards nest, and may be dropped in any order. Threads and processes that start meanwhile inherit
/// the CPU and the priority, and keep them. A guard stays on its thread:
///
/// ```compile_fail
/// let steadied = pmcount::host::Steady::new().apply();
/// std::thread::spawn(move || drop(steadied));
/// ```
#[must_use = "the measures end when this is dropped"]
pub struct Steadied {
    _guards: Vec<Box<dyn Any>>,
    outcomes: Vec<Outcome>,
}

impl Steadied {
    /// The CPU that this guard pinned the thread to, unless that was refused.
    ///
    /// ```
    /// use pmcount::host::Steady;
    ///
    /// let steadied = Steady::new().apply();
    /// assert_eq!(steadied.cpu().is_some(), steadied.outcomes()[0].is_applied());
    /// ```
    pub fn cpu(&self) -> Option<u32> {
        self.outcomes.iter().find_map(|it| match it.result {
            Ok(Effect::Cpu(cpu)) => Some(cpu),
            _ => None,
        })
    }

    /// What became of each measure that was asked for.
    pub fn outcomes(&self) -> &[Outcome] {
        &self.outcomes
    }
}

impl fmt::Debug for Steadied {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Steadied").field(&self.outcomes).finish()
    }
}

/// A line for each outcome.
impl fmt::Display for Steadied {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let lines: Vec<String> = self.outcomes.iter().map(Outcome::to_string).collect();
        f.write_str(&lines.join("\n"))
    }
}
