//! The letters after a name: privilege levels, and the other flags that bear on counting.

use super::error::{NameError, Quoted};
use crate::event::definition::Event;
use crate::event::encoding::Pmu;
use crate::event::levels::{Flags, Levels, Scope};
use crate::event::source::Source;

/// perf's letters that have no bearing on a count, and what each is for.
const NOT_FOR_COUNTING: [(char, &str); 6] = [
    ('p', "asks for precise samples"),
    ('P', "asks for the most precise samples"),
    ('S', "reads the group at each sample"),
    ('b', "has the perf tool count through BPF"),
    ('R', "has the perf tool sample retirement latency"),
    ('X', "stops the perf tool from regrouping events"),
];

/// The letters as written, before the event's defaults fill in the rest.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(super) struct Modifiers {
    levels: Levels,
    guest: bool,
    host: bool,
    not_idle: bool,
    pinned: bool,
    exclusive: bool,
    pub weak: bool,
}

impl Modifiers {
    /// Adds `letters`, which are part of `text`.
    pub fn and(mut self, letters: &str, text: &str) -> Result<Self, NameError> {
        if !Self::are_letters(letters) {
            return Err(NameError::BadModifier(Quoted::new(text)));
        }
        for letter in letters.chars() {
            if let Some(&(_, purpose)) = NOT_FOR_COUNTING.iter().find(|(it, _)| *it == letter) {
                let name = Quoted::new(text);
                return Err(NameError::ModifierNotForCounting {
                    name,
                    letter,
                    purpose,
                });
            }
            self.field(letter)
                .into_iter()
                .for_each(|field| *field = true);
        }
        Ok(self)
    }

    /// Whether perf would read this as modifiers.
    pub fn are_letters(letters: &str) -> bool {
        let known = |letter| {
            Self::default().field(letter).is_some()
                || NOT_FOR_COUNTING.iter().any(|&(it, _)| it == letter)
        };
        !letters.is_empty() && letters.chars().all(known)
    }

    fn field(&mut self, letter: char) -> Option<&mut bool> {
        Some(match letter {
            'u' | 'U' => &mut self.levels.user,
            'k' | 'K' => &mut self.levels.kernel,
            'h' => &mut self.levels.hypervisor,
            'G' => &mut self.guest,
            'H' => &mut self.host,
            'I' => &mut self.not_idle,
            'D' => &mut self.pinned,
            'e' => &mut self.exclusive,
            'W' => &mut self.weak,
            _ => return None,
        })
    }

    /// Without the letters that only a group's leader takes.
    pub fn for_a_follower(self) -> Self {
        Self {
            pinned: false,
            exclusive: false,
            ..self
        }
    }

    /// Whether they name any level or flag.
    pub fn restricts(self) -> bool {
        self.levels().is_some() || self.flags() != Flags::NONE
    }

    fn levels(self) -> Option<Levels> {
        Some(self.levels).filter(|it| *it != Levels::default())
    }

    fn flags(self) -> Flags {
        Flags {
            exclude_guest: self.host && !self.guest,
            exclude_host: self.guest && !self.host,
            exclude_idle: self.not_idle,
            pinned: self.pinned,
            exclusive: self.exclusive,
        }
    }

    /// Refuses what the kernel would reject, or accept and then ignore or answer with 0.
    pub fn apply(self, source: Source, text: &str) -> Result<Event, NameError> {
        let plain = Event::unmodified(source);
        let (levels, flags) = (self.levels().unwrap_or(plain.levels), self.flags());
        let filters = flags.exclude_guest || flags.exclude_host || flags.exclude_idle;
        let is_own = source.pmu().is_none() && !matches!(source, Source::Lacking(_));
        let refusal: fn(Quoted, Source) -> NameError = match source.scope() {
            Scope::KernelOnly if !levels.kernel => NameError::KernelOnly,
            Scope::UserOrKernel if !levels.user && !levels.kernel => NameError::NeverInHypervisor,
            Scope::UserOnly if levels != Levels::USER => NameError::UserOnly,
            // `task-clock:u` is what perf itself prints for an ordinary user, so it has to parse.
            Scope::Clock if !levels.user => NameError::IndivisibleClock,
            Scope::Memory if self.levels().is_some() => NameError::IndivisibleMemory,
            Scope::Unfiltered if levels != Levels::ALL || filters => NameError::Unfiltered,
            _ if is_own && flags != Flags::NONE => NameError::NotAKernelEvent,
            _ if source.pmu() == Some(Pmu::Software) && flags.exclude_host => {
                NameError::NeverInGuest
            }
            scope => {
                let levels = if scope.has_levels() {
                    levels
                } else {
                    plain.levels
                };
                return Ok(Event {
                    source,
                    levels,
                    flags,
                });
            }
        };
        Err(refusal(Quoted::new(text), source))
    }
}

/// Splits the modifiers off a name, without looking the name up.
pub(super) fn split_letters(text: &str) -> (&str, Option<&str>) {
    if let Some(slash) = text.rfind('/') {
        let (name, letters) = text.split_at(slash + 1);
        let letters = Some(letters.trim()).filter(|letters| !letters.is_empty());
        return (
            name,
            letters.map(|it| it.strip_prefix(':').unwrap_or(it).trim()),
        );
    }
    // libpfm4's names have colons of their own.
    match text.rsplit_once(':') {
        Some((name, last)) if Modifiers::are_letters(last.trim()) => {
            (name.trim_end(), Some(last.trim()))
        }
        _ => (text, None),
    }
}
