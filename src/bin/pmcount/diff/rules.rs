//! Which limit applies to which figure.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::{Context, bail, ensure};
use pmcount::__program::matches;
use pmcount::Event;

use super::input::Input;
use super::limit::Limit;
use super::scope;
use crate::shared::comparable::{EventKind, listed};

/// Which names a rule covers. The variants are ordered from widest to narrowest.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum RuleBreadth {
    All,
    Pattern,
    OneName,
}

struct Rule<'a> {
    limit: &'a Limit,
    pattern: &'a str,
    reach: RuleBreadth,
    /// `None` for the events that are gated unless others are named.
    event: Option<&'a EventKind>,
    /// The events that it applies to.
    covered: Vec<EventKind>,
}

pub struct Rules<'a> {
    /// A later rule beats an earlier one.
    rules: Vec<Rule<'a>>,
    /// A limit for a name holds in every package and target.
    short_names: BTreeMap<&'a str, &'a str>,
    /// Modelled cycles that have no limit of their own follow that of the instructions, if both are compared.
    cycles_and_instructions: Option<(EventKind, EventKind)>,
}

/// What the scope of a limit can refer to.
struct Known<'a> {
    old: &'a Input,
    names: BTreeSet<&'a str>,
    compared: Vec<EventKind>,
    usually_gated: Vec<EventKind>,
}

impl<'a> Rules<'a> {
    /// A limit that applies to no figure of either file is an error.
    pub fn new(
        limits: &'a [Limit],
        inputs: [&'a Input; 2],
        compared: &[EventKind],
        usually_gated: Vec<EventKind>,
    ) -> anyhow::Result<Self> {
        let names = inputs.iter().flat_map(|input| &input.names);
        let short_names = BTreeMap::from_iter(inputs.into_iter().flat_map(Input::short_names));
        let known = Known {
            old: inputs[0],
            names: names
                .map(String::as_str)
                .chain(short_names.values().copied())
                .collect(),
            compared: compared.to_vec(),
            usually_gated,
        };
        let mut rules: Vec<Rule<'a>> = Vec::new();
        for limit in limits {
            let unusable = || format!("cannot apply the limit `{limit}`");
            let rule = known.rule(limit).with_context(unusable)?;
            if let Some(twin) = (rules.iter()).find(|it| {
                (it.pattern, it.event, &it.covered) == (rule.pattern, rule.event, &rule.covered)
            }) {
                bail!(
                    "the limits `{}` and `{limit}` are for the same figures; give one",
                    twin.limit
                );
            }
            if limit.scope.is_some() {
                rule.check(inputs, compared, &short_names)
                    .with_context(unusable)?;
            }
            rules.push(rule);
        }
        let has_target = |rule: &Rule<'_>| {
            short_names
                .get(rule.pattern)
                .is_some_and(|it| *it != rule.pattern)
        };
        rules.sort_by_key(|rule| (rule.reach, has_target(rule), rule.event.is_some()));
        let find = |event: Event| compared.iter().find(|it| it.name == event.to_string());
        let [cycles, instructions] =
            [Event::CYCLES_MODELLED, Event::INSTRUCTIONS_TRANSLATED].map(|it| find(it).cloned());
        Ok(Self {
            rules,
            short_names,
            cycles_and_instructions: cycles.zip(instructions),
        })
    }

    pub fn limit(&self, name: &str, event: &EventKind) -> Option<&'a Limit> {
        let own = (self.rules_of(event)).rfind(|rule| rule.matches(name, &self.short_names));
        let followed = || Some(self.limit(name, self.leader_of(event)?)?.widened());
        own.map(|rule| rule.limit).or_else(followed)
    }

    /// Whether a limit is set for any figure of the event.
    pub fn gates(&self, event: &EventKind) -> bool {
        self.rules_of(event).next().is_some()
            || self.leader_of(event).is_some_and(|it| self.gates(it))
    }

    /// The event whose limits this one follows, if it has none of its own.
    pub fn leader_of(&self, event: &EventKind) -> Option<&EventKind> {
        let (cycles, instructions) = self.cycles_and_instructions.as_ref()?;
        (cycles == event).then_some(instructions)
    }

    pub fn names_an_event(&self) -> bool {
        self.rules
            .iter()
            .any(|rule| rule.event.is_some() || rule.limit.unit.is_some())
    }

    fn rules_of(&self, event: &EventKind) -> impl DoubleEndedIterator<Item = &Rule<'a>> {
        (self.rules.iter()).filter(move |rule| rule.covered.contains(event))
    }
}

impl<'a> Known<'a> {
    fn rule(&self, limit: &'a Limit) -> anyhow::Result<Rule<'a>> {
        let (pattern, event) = match &limit.scope {
            Some(scope) => self.split(scope)?,
            None => ("*", None),
        };
        let reach = match pattern {
            "*" => RuleBreadth::All,
            _ if self.names.contains(pattern) => RuleBreadth::OneName,
            _ => RuleBreadth::Pattern,
        };
        let candidates = event.map_or(&self.compared[..], std::slice::from_ref);
        let covered = match (limit.unit, event) {
            (None, None) => self.usually_gated.clone(),
            (None, Some(_)) => candidates.to_vec(),
            (unit, _) => {
                let alike = Vec::from_iter(candidates.iter().filter(|it| it.unit == unit).cloned());
                ensure!(
                    !alike.is_empty(),
                    "its unit is not that of {}",
                    listed(candidates)
                );
                scope::usually_gated(&alike)
            }
        };
        Ok(Rule {
            limit,
            pattern,
            reach,
            event,
            covered,
        })
    }

    /// Reads `NAME`, `EVENT` or `NAME@EVENT`. A name may hold `@` itself.
    fn split(&self, scope: &'a str) -> anyhow::Result<(&'a str, Option<&'a EventKind>)> {
        let event = |name: &str| self.old.origin.find(name.trim());
        let has_name = |pattern| self.names.iter().any(|name| matches(pattern, name));
        match (has_name(scope), event(scope)) {
            (true, None) => return Ok((scope, None)),
            (false, Some(event)) => return Ok(("*", Some(event))),
            (true, Some(_)) => bail!(
                "`{scope}` is both a name and an event; write `*@{scope}` for the event, or \
                 `{scope}@*` for the name"
            ),
            (false, None) => {}
        }
        let events = listed(&self.old.origin.events);
        let example = (self.names.first()).map_or_else(String::new, |name| {
            format!("; a name is whole, as in `{name}`, or has `*` for any text")
        });
        let Some((pattern, name)) = scope.rsplit_once('@') else {
            bail!("no name or event matches `{scope}`{example}; the events are {events}");
        };
        let (pattern, name) = (pattern.trim(), name.trim());
        ensure!(has_name(pattern), "no name matches `{pattern}`{example}");
        let event = event(name);
        ensure!(
            event.is_some() || name == "*",
            "there is no event `{name}`, only {events}"
        );
        Ok((pattern, event))
    }
}

impl Rule<'_> {
    fn matches(&self, label: &str, short_names: &BTreeMap<&str, &str>) -> bool {
        let mut names = [label].into_iter().chain(short_names.get(label).copied());
        names.any(|name| match self.reach {
            RuleBreadth::OneName => self.pattern == name,
            RuleBreadth::All | RuleBreadth::Pattern => matches(self.pattern, name),
        })
    }

    fn check(
        &self,
        inputs: [&Input; 2],
        compared: &[EventKind],
        short_names: &BTreeMap<&str, &str>,
    ) -> anyhow::Result<()> {
        let events = &self.covered;
        if let Some(event) = self.event {
            ensure!(
                compared.contains(event),
                "--event leaves out `{}`",
                event.name
            );
        }
        let has_figure = |input: &&Input| {
            let mut names = input
                .names
                .iter()
                .filter(|name| self.matches(name, short_names));
            names.any(|name| events.iter().any(|event| input.has(name, event)))
        };
        ensure!(
            inputs.iter().any(has_figure),
            "`{}` has no figure among the gated events ({}); name one of its own after `@`",
            self.pattern,
            listed(events)
        );
        Ok(())
    }
}
