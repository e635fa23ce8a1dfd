//! A profile's spans, added up under the names that are compared.

use std::collections::BTreeMap;
use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};

use ahash::HashMap;
use pmcount::profile::{Activity, Amount, ArgumentValue, Profile, RecordKind};

use crate::shared::long_text::{self, LONG};

#[derive(Default)]
pub struct Spans {
    pub calls: u64,
    pub lost: u64,
    pub unfinished: u64,
    /// For each event.
    pub own: Vec<Amount>,
}

/// An argument that is quick to hash, however long its text.
#[derive(PartialEq, Eq, Hash)]
enum Argument {
    Number(u64),
    Text(*const u8),
}

/// By label or, with `by_argument`, by `label(argument)` for the spans that have one.
pub fn add_up(
    profile: &mut Profile,
    by_argument: bool,
) -> pmcount::Result<BTreeMap<String, Spans>> {
    let (mut sums, mut by_name) = (Vec::new(), BTreeMap::new());
    let (mut by_key, mut names) = (HashMap::default(), Names::default());
    while let Some(record) = profile.next_record()? {
        if record.kind() == RecordKind::Begin {
            continue;
        }
        let argument = record.argument().filter(|_| by_argument);
        let key = argument.and_then(|argument| match argument {
            ArgumentValue::Number(number) => Some(Argument::Number(number)),
            ArgumentValue::Text(text) => Some(Argument::Text(text.as_ptr())),
            _ => None,
        });
        let at = *by_key
            .entry((record.label_index(), key))
            .or_insert_with(|| {
                *by_name
                    .entry(names.of(record.label(), argument))
                    .or_insert_with(|| {
                        sums.push(Spans {
                            own: vec![Amount::default(); record.interval().len()],
                            ..Spans::default()
                        });
                        sums.len() - 1
                    })
            });
        let spans = &mut sums[at];
        spans.calls += u64::from(record.activity() == Activity::Running);
        if record.kind() == RecordKind::Unfinished {
            spans.unfinished += 1;
        } else if record.total_amounts().iter().any(|it| it.value().is_none()) {
            spans.lost += 1;
        }
        for (sum, amount) in spans.own.iter_mut().zip(record.self_amounts()) {
            *sum += *amount;
        }
    }
    let named = by_name.into_iter();
    Ok(named
        .map(|(name, at)| (name, std::mem::take(&mut sums[at])))
        .collect())
}

#[derive(Default)]
struct Names {
    /// By the address of the profile's copy.
    briefs: HashMap<*const u8, String>,
}

impl Names {
    fn of(&mut self, label: &str, argument: Option<ArgumentValue<'_>>) -> String {
        match argument {
            None => label.to_owned(),
            Some(ArgumentValue::Text(text)) => {
                format!("{}({})", self.brief(label), self.brief(text))
            }
            Some(number) => format!("{}({number})", self.brief(label)),
        }
    }

    /// A long text can be in many names, so it is cut. Its hash keeps it apart in both files.
    fn brief(&mut self, text: &str) -> String {
        let shortened = || {
            let hash = BuildHasherDefault::<DefaultHasher>::default().hash_one(text);
            long_text::shortened(text, LONG, hash as usize).into_owned()
        };
        self.briefs
            .entry(text.as_ptr())
            .or_insert_with(shortened)
            .clone()
    }
}
