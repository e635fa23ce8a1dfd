//! Telling results apart by package, target and name, with the shortest name that does so.

use std::collections::{BTreeMap, BTreeSet};

use pmcount::bench::Summary;

/// The names that results of more than one package or target have.
pub struct SharedNames(BTreeSet<String>);

impl SharedNames {
    /// A result that has no package or target may be from any, so it does not make a name shared.
    pub fn among<'a>(results: impl IntoIterator<Item = &'a Summary>) -> Self {
        let mut places = BTreeMap::<_, BTreeSet<_>>::new();
        for result in results.into_iter().filter(|it| has_place(it)) {
            let place = (result.package(), result.target());
            places.entry(result.name()).or_default().insert(place);
        }
        places.retain(|_, places| places.len() > 1);
        Self(places.into_keys().map(str::to_owned).collect())
    }

    pub fn name_of(&self, result: &Summary) -> String {
        match self.0.contains(result.name()) {
            true => result.full_name(),
            false => result.name().to_owned(),
        }
    }

    /// Whether it could be any of several benchmarks.
    pub fn is_ambiguous(&self, result: &Summary) -> bool {
        self.0.contains(result.name()) && !has_place(result)
    }
}

fn has_place(result: &Summary) -> bool {
    result.package().or(result.target()).is_some()
}
