//! Which measures are in force, for saved results.

use std::cell::RefCell;
use std::{array, env};

use super::outcome::{Measure, Outcome};

/// Tells a command what `pmcount run` did for it, with a character for each [`AnyMeasure`]. Its length
/// never varies, because the size of the environment moves the stack.
pub(crate) const VARIABLE: &str = "PMCOUNT_STEADYING";

/// A measure for a thread or for a command.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum AnyMeasure {
    Aslr,
    Purge,
    Random,
    Portable,
    Thread(Measure),
}

/// The measures in the order of [`VARIABLE`], with their names in results. Add only at the end.
const SUBJECTS: [(AnyMeasure, &str); 7] = [
    (AnyMeasure::Aslr, "aslr-off"),
    (AnyMeasure::Purge, "purge-off"),
    (AnyMeasure::Random, "fixed-random"),
    (AnyMeasure::Portable, "portable"),
    (AnyMeasure::Thread(Measure::Pin), "pin"),
    (AnyMeasure::Thread(Measure::LockMemory), "lock-memory"),
    (AnyMeasure::Thread(Measure::Realtime), "realtime"),
];

/// A measure that was taken twice has the greater of its states.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
enum MeasureState {
    #[default]
    NotAsked,
    Refused,
    Applied,
}

impl MeasureState {
    fn letter(self) -> u8 {
        match self {
            Self::NotAsked => b'-',
            Self::Refused => b'r',
            Self::Applied => b'a',
        }
    }
}

/// What became of each measure.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct Measures([MeasureState; SUBJECTS.len()]);

thread_local! {
    /// A record for each of the thread's living guards.
    static GUARDS: RefCell<Vec<Measures>> = const { RefCell::new(Vec::new()) };
}

impl Measures {
    /// The measures of the calling thread's guards, and of any `pmcount run` around the process.
    pub fn in_force() -> Self {
        let inherited = Self::inherited();
        let with_guards = GUARDS.try_with(|it| it.borrow().iter().fold(inherited, Self::merged));
        with_guards.unwrap_or(inherited)
    }

    pub(crate) fn inherited() -> Self {
        let letters = env::var_os(VARIABLE).unwrap_or_default();
        Self(array::from_fn(|at| {
            [MeasureState::Refused, MeasureState::Applied]
                .into_iter()
                .find(|state| letters.as_encoded_bytes().get(at) == Some(&state.letter()))
                .unwrap_or_default()
        }))
    }

    /// The value of [`VARIABLE`].
    pub(crate) fn encoded(self) -> String {
        self.0.iter().map(|it| char::from(it.letter())).collect()
    }

    pub(crate) fn with(self, subject: AnyMeasure, is_applied: bool) -> Self {
        self.merged(&Self(SUBJECTS.map(|(it, _)| {
            match (it == subject, is_applied) {
                (false, _) => MeasureState::NotAsked,
                (true, false) => MeasureState::Refused,
                (true, true) => MeasureState::Applied,
            }
        })))
    }

    fn merged(self, other: &Self) -> Self {
        Self(array::from_fn(|at| self.0[at].max(other.0[at])))
    }

    /// Whether counts are meant to be the same on every CPU.
    pub fn is_portable(self) -> bool {
        self.applied()
            .any(|name| name == AnyMeasure::Portable.name())
    }

    /// The names of the measures that were applied.
    pub fn applied(self) -> impl Iterator<Item = &'static str> {
        self.names(MeasureState::Applied)
    }

    /// The names of the measures that were refused.
    pub fn refused(self) -> impl Iterator<Item = &'static str> {
        self.names(MeasureState::Refused)
    }

    fn names(self, wanted: MeasureState) -> impl Iterator<Item = &'static str> {
        let named = SUBJECTS.into_iter().zip(self.0);
        named.filter_map(move |((_, name), state)| (state == wanted).then_some(name))
    }
}

impl AnyMeasure {
    /// The measure's name in saved results.
    pub fn name(self) -> &'static str {
        let found = SUBJECTS.iter().find(|(subject, _)| *subject == self);
        found.map_or("", |(_, name)| name)
    }
}

/// Keeps a guard's outcomes in [`Measures::in_force`] while it lives.
pub(super) struct GuardEntry(Measures);

impl GuardEntry {
    pub fn new(outcomes: &[Outcome]) -> Self {
        let record = outcomes.iter().fold(Measures::default(), |record, it| {
            record.with(AnyMeasure::Thread(it.measure), it.is_applied())
        });
        _ = GUARDS.try_with(|guards| guards.borrow_mut().push(record));
        Self(record)
    }
}

impl Drop for GuardEntry {
    fn drop(&mut self) {
        _ = GUARDS.try_with(|guards| {
            let mut guards = guards.borrow_mut();
            if let Some(at) = guards.iter().position(|it| *it == self.0) {
                guards.swap_remove(at);
            }
        });
    }
}
