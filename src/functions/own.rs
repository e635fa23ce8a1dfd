//! Giving the user's functions their own counts, even where they were inlined.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use super::function::{Function, Line, Place};
use super::list::Functions;

impl Functions {
    /// Moves each line to the innermost of its inlined functions that `is_own`. The user's functions
    /// then keep their counts whether or not the compiler inlines them.
    pub(crate) fn with_inlined(self, is_own: impl Fn(&str) -> bool) -> Self {
        let mut by_name = BTreeMap::<String, (Function, BTreeMap<Place, u64>)>::new();
        for mut function in self.list {
            let whole = Line {
                place: Place::default(),
                count: function.count,
            };
            let lines = std::mem::take(&mut function.lines);
            for mut line in lines.is_empty().then_some(whole).into_iter().chain(lines) {
                let inlined = &mut line.place.inlined;
                let own = inlined.iter().rposition(|it| is_own(it));
                let name = own.and_then(|at| inlined.drain(..=at).next_back());
                let name = name.unwrap_or_else(|| function.name.clone());
                let empty = || Function {
                    name: name.clone(),
                    count: 0,
                    is_own: is_own(&name),
                    ..function.clone()
                };
                let (owner, places) =
                    (by_name.entry(name.clone())).or_insert_with(|| (empty(), BTreeMap::new()));
                owner.count += line.count;
                owner.chosen_by = owner.chosen_by.max(function.chosen_by);
                *places.entry(line.place).or_default() += line.count;
            }
        }
        let mut list = Vec::from_iter(by_name.into_values().map(|(mut function, places)| {
            if places.keys().any(|it| it.file.is_some()) {
                function.lines.extend(
                    places
                        .into_iter()
                        .map(|(place, count)| Line { place, count }),
                );
                function.lines.sort_by_key(|line| Reverse(line.count));
            }
            function
        }));
        list.sort_by_key(|function| Reverse(function.count));
        Self::new(self.iterations, list, None).with_costs(self.costs)
    }
}
