//! Whether two files can be compared, and in which events.

use std::collections::BTreeSet;
use std::path::Path;

use anyhow::bail;
use pmcount::__program::{retain_events, unit_name, unit_spelling};
use pmcount::bench::Summary;
use pmcount::profile::Profile;
use pmcount::{Event, Unit};

#[derive(Clone, PartialEq)]
pub struct EventKind {
    pub name: String,
    /// `None` for a unit of a later release.
    pub unit: Option<Unit>,
    /// The unit as saved results spell it.
    pub unit_name: String,
}

impl EventKind {
    pub fn is_usage(&self) -> bool {
        ["user_time", "system_time", "peak-memory"].contains(&self.name.as_str())
    }

    pub fn is_modelled(&self) -> bool {
        self.name
            .split(':')
            .next()
            .is_some_and(|it| it.ends_with("-modelled"))
    }
}

/// What a file says about how its figures were taken.
pub struct Provenance {
    pub file: String,
    pub events: Vec<EventKind>,
    pub cpu: Option<String>,
    /// The events that have the profiler's own cost taken off.
    corrected: Vec<String>,
}

impl Provenance {
    pub fn new(file: String, events: Vec<EventKind>) -> Self {
        Self {
            file,
            events,
            cpu: None,
            corrected: Vec::new(),
        }
    }

    pub fn of_profile(file: String, profile: &Profile) -> Self {
        let events = || profile.events().iter();
        let kinds = events().map(|event| EventKind {
            name: event.name().to_owned(),
            unit: Some(event.unit()),
            unit_name: unit_spelling(event.unit()).to_owned(),
        });
        Self {
            cpu: Some(profile.cpu().to_owned()).filter(|cpu| !cpu.is_empty()),
            corrected: events()
                .filter(|event| event.is_corrected())
                .map(|event| event.name().to_owned())
                .collect(),
            ..Self::new(file, kinds.collect())
        }
    }

    /// The events that `--event` asked for, or all of them.
    pub fn choose(&self, wanted: &[String]) -> anyhow::Result<Vec<EventKind>> {
        if wanted.is_empty() {
            return Ok(self.events.clone());
        }
        let mut chosen = Vec::new();
        for text in wanted {
            let Some(found) = self.find_list(text) else {
                bail!(
                    "{} has no event `{text}`: it has {}",
                    self.file,
                    listed(&self.events)
                );
            };
            for event in found {
                if !chosen.contains(event) {
                    chosen.push(event.clone());
                }
            }
        }
        Ok(chosen)
    }

    /// One event's name can have commas too, as in `cpu/event=1,umask=2/`.
    fn find_list(&self, mut text: &str) -> Option<Vec<&EventKind>> {
        let mut found = Vec::new();
        loop {
            let mut ends = text.match_indices(',').map(|it| it.0).chain([text.len()]);
            let (event, end) = ends.find_map(|end| Some((self.find(text[..end].trim())?, end)))?;
            found.push(event);
            match text.get(end + 1..) {
                Some(rest) => text = rest,
                None => return Some(found),
            }
        }
    }

    /// Takes the name as the file has it, or any other spelling of the same event.
    pub fn find(&self, name: &str) -> Option<&EventKind> {
        let named = |name: &str| self.events.iter().find(|event| event.name == name);
        named(name).or_else(|| named(&name.parse::<Event>().ok()?.to_string()))
    }

    /// The events to compare, in this file's order. Both files must have them all.
    pub fn shared_events(&self, other: &Self, wanted: &[String]) -> anyhow::Result<Vec<EventKind>> {
        let (mut ours, mut theirs) = (self.choose(wanted)?, other.choose(wanted)?);
        // A baseline that was saved with the usual events of an earlier release lacks these.
        let is_in_both =
            |event: &EventKind| self.events.contains(event) && other.events.contains(event);
        if ours.iter().any(is_in_both) {
            for events in [&mut ours, &mut theirs] {
                events.retain(|event| {
                    !(event.is_usage() || event.is_modelled()) || is_in_both(event)
                });
            }
        }
        for event in &ours {
            if let Some(twin) = theirs
                .iter()
                .find(|it| it.name == event.name && it.unit_name != event.unit_name)
            {
                bail!(
                    "`{}` has the unit `{}` in {} and `{}` in {}",
                    event.name,
                    event.unit_name,
                    self.file,
                    twin.unit_name,
                    other.file
                );
            }
        }
        let shared = ours.iter().filter(|event| theirs.contains(event)).count();
        if shared < ours.len() || theirs.iter().any(|event| !ours.contains(event)) {
            let remedy = match shared {
                0 => "record both with the same events",
                _ => "choose one that both have with --event",
            };
            bail!(
                "the events differ: {} has {}, and {} has {}; {remedy}",
                self.file,
                listed(&ours),
                other.file,
                listed(&theirs)
            );
        }
        Ok(ours)
    }

    /// A sentence for each reason why the same code could count differently in the two files.
    pub fn mismatches(&self, other: &Self, events: &[EventKind]) -> Vec<String> {
        let mut sentences = Vec::new();
        if let (Some(ours), Some(theirs)) = (&self.cpu, &other.cpu)
            && ours != theirs
        {
            sentences.push(format!(
                "the CPUs differ, which can change counts: {} is from {ours}, and {} from {theirs}",
                self.file, other.file
            ));
        }
        for (file, lacking) in [(self, other), (other, self)] {
            let is_alone = |it: &&EventKind| it.is_modelled() && !lacking.events.contains(it);
            sentences.extend(file.events.iter().filter(is_alone).map(|it| {
                format!(
                    "{} has no `{}`, so that is not compared",
                    lacking.file, it.name
                )
            }));
        }
        for EventKind { name, .. } in events {
            if self.corrected.contains(name) != other.corrected.contains(name) {
                sentences.push(format!(
                    "the profiler's own cost is taken off `{name}` in only one of {} and {}",
                    self.file, other.file
                ));
            }
        }
        sentences
    }
}

/// Keeps only the events that `--event` asked for, if it did, and returns their names.
pub fn choose_events(
    file: &Path,
    results: &mut [Summary],
    wanted: &[String],
) -> anyhow::Result<Vec<String>> {
    if wanted.is_empty() {
        return Ok(Vec::new());
    }
    let mut seen = BTreeSet::new();
    let events = results
        .iter()
        .flat_map(Summary::events)
        .filter(|it| seen.insert(it.name()));
    let kinds = events.map(|it| EventKind {
        name: it.name().to_owned(),
        unit: it.unit(),
        unit_name: unit_name(it).to_owned(),
    });
    let chosen = Provenance::new(file.display().to_string(), kinds.collect()).choose(wanted)?;
    let names = Vec::from_iter(chosen.into_iter().map(|it| it.name));
    results.iter_mut().for_each(|it| retain_events(it, &names));
    Ok(names)
}

pub fn listed<'a>(events: impl IntoIterator<Item = &'a EventKind>) -> String {
    let names: Vec<String> = events
        .into_iter()
        .map(|event| format!("`{}`", event.name))
        .collect();
    if names.is_empty() {
        "no events".to_owned()
    } else {
        names.join(", ")
    }
}
