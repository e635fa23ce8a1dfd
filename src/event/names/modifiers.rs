//! The letters after a name: privilege levels, and the other flags that bear on counting.

use super::error::{NameError, Quoted};
use crate::event::definition::Event;
use crate::event::encoding::Pmu;
use crate::event::encoding::Scope;
use crate::event::source::Source;
use crate::sys::Modifiers;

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
impl Modifiers {
    /// Adds `letters`, which are part of `text`.
    pub(super) fn and(mut self, letters: &str, text: &str) -> Result<Self, NameError> {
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
            self = self.with(Self::written_as(letter).unwrap_or(Self::NONE));
        }
        Ok(self)
    }

    /// Whether perf would read this as modifiers.
    pub(super) fn are_letters(letters: &str) -> bool {
        let known = |letter| {
            Self::written_as(letter).is_some()
                || NOT_FOR_COUNTING.iter().any(|&(it, _)| it == letter)
        };
        !letters.is_empty() && letters.chars().all(known)
    }

    fn written_as(letter: char) -> Option<Self> {
        match letter {
            'U' | 'K' => Self::of_letter(letter.to_ascii_lowercase()),
            _ => Self::of_letter(letter),
        }
    }

    /// Those that bear on one event's count. `G` and `H` together leave nothing out.
    pub(super) fn effective(self) -> Self {
        match self.among(Self::GUEST_OR_HOST) {
            Self::GUEST_OR_HOST => self.without(Self::WEAK).without(Self::GUEST_OR_HOST),
            _ => self.without(Self::WEAK),
        }
    }

    /// Refuses what the kernel would reject, or accept and then ignore or answer with 0.
    pub(super) fn apply(self, source: Source, text: &str) -> Result<Event, NameError> {
        let usual = Event::unmodified(source).modifiers;
        let levels = if self.has(Self::LEVELS) {
            self.among(Self::LEVELS)
        } else {
            usual
        };
        let flags = self.effective().without(Self::LEVELS);
        let filters = flags.without(Self::OF_LEADER) != Self::NONE;
        let is_own = source.pmu().is_none() && !matches!(source, Source::Lacking(_));
        let refusal: fn(Quoted, Source) -> NameError = match source.scope() {
            Scope::KernelOnly if !levels.has(Self::KERNEL) => NameError::KernelOnly,
            Scope::UserOrKernel if levels == Self::HYPERVISOR => NameError::NeverInHypervisor,
            Scope::UserOnly if levels != Self::USER => NameError::UserOnly,
            // `task-clock:u` is what perf itself prints for an ordinary user, so it has to parse.
            Scope::Clock if !levels.has(Self::USER) => NameError::IndivisibleClock,
            Scope::Memory if self.has(Self::LEVELS) => NameError::IndivisibleMemory,
            Scope::Unfiltered if levels != Self::LEVELS || filters => NameError::Unfiltered,
            _ if is_own && flags != Self::NONE => NameError::NotAKernelEvent,
            _ if source.pmu() == Some(Pmu::Software) && flags.has(Self::ONLY_GUEST) => {
                NameError::NeverInGuest
            }
            scope => {
                let modifiers = flags.with(if scope.has_levels() { levels } else { usual });
                return Ok(Event { source, modifiers });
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
