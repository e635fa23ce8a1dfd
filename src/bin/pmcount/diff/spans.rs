//! A profile's spans, added up under the names that are compared.

use std::collections::BTreeMap;
use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};

use ahash::HashMap;
use pmcount::__program::Sums;
use pmcount::profile::{ArgumentValue, Profile, Record, RecordKind};

use crate::report::profile::breakdown::ProfileView;
use crate::report::profile::gather::Report;
use crate::report::profile::rows::Rows;
use crate::shared::long_text::{self, LONG};

/// An argument that is quick to hash, however long its text.
#[derive(PartialEq, Eq, Hash)]
enum ArgumentKey {
    Number(u64),
    Text(*const u8),
}

/// The row of each name, and the rows. A name is a label or, with `by_argument`, `label(argument)` for
/// the spans that have one. The call tree is made only if it is wanted.
pub fn add_up(
    profile: &mut Profile,
    by_argument: bool,
    wants_tree: bool,
) -> pmcount::Result<(BTreeMap<String, usize>, Sums, Option<Rows>)> {
    let (mut sums, mut by_name) = (Sums::new(profile.events().len()), BTreeMap::new());
    let (mut by_key, mut names) = (HashMap::default(), BriefNames::default());
    let mut add = |record: &Record<'_>| {
        if record.kind() == RecordKind::Begin {
            return;
        }
        let argument = record.argument().filter(|_| by_argument);
        let key = argument.and_then(|argument| match argument {
            ArgumentValue::Number(number) => Some(ArgumentKey::Number(number)),
            ArgumentValue::Text(text) => Some(ArgumentKey::Text(text.as_ptr())),
            _ => None,
        });
        let find_row = || {
            let name = names.of(record.label(), argument);
            *by_name.entry(name).or_insert_with(|| sums.push())
        };
        let row = by_key.entry((record.label_index(), key));
        let row = *row.or_insert_with(find_row);
        sums.add_span(row, record);
    };
    if wants_tree {
        let tree = Report::gather(profile, ProfileView::TREE, add)?.breakdown;
        return Ok((by_name, sums, tree));
    }
    while let Some(record) = profile.next_record()? {
        add(&record);
    }
    Ok((by_name, sums, None))
}

#[derive(Default)]
struct BriefNames {
    /// By the address of the profile's copy.
    briefs: HashMap<*const u8, String>,
}

impl BriefNames {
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
