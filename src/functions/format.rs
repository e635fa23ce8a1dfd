//! The saved form of [`Functions`], which is a part of saved results.

use std::collections::{BTreeMap, HashSet};
use std::num::NonZeroU64;

use serde::{Deserialize, Deserializer, Serialize, Serializer, de};

use super::call_path::CallPath;
use super::function::{ChosenBy, Function, Line, Place};
use super::list::Functions;
use crate::text::Escaped;
use crate::translate::weights::Cost;

#[derive(Debug, thiserror::Error)]
enum FunctionsDamage {
    #[error("the functions' counts add up to more than 64 bits can hold")]
    Total,
    #[error("the function `{}` is listed twice, or with a count of 0", Escaped(.0))]
    Listing(String),
    #[error("the lines or the call paths of `{}` do not add up to its count", Escaped(.0))]
    Parts(String),
    #[error("call path {0} needs a function that is listed, and a caller that comes before it")]
    Path(usize),
}

#[derive(Serialize, Deserialize)]
#[serde(expecting = "the functions of a saved result")]
struct SavedFunctions {
    iterations: NonZeroU64,
    list: Vec<SavedFunction>,
    #[serde(skip_serializing_if = "Option::is_none")]
    call_paths: Option<Vec<SavedPath>>,
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    costs: BTreeMap<Cost, u64>,
}

#[derive(Serialize, Deserialize)]
struct SavedFunction {
    name: String,
    count: u64,
    #[serde(skip_serializing_if = "Option::is_none")]
    chosen_by: Option<ChosenBy>,
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    own: bool,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    lines: Vec<SavedLine>,
}

#[derive(Serialize, Deserialize)]
struct SavedLine {
    file: Option<String>,
    line: Option<u32>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    inlined: Vec<String>,
    count: u64,
}

#[derive(Serialize, Deserialize)]
struct SavedPath {
    caller: Option<usize>,
    function: usize,
    count: u64,
    calls: u64,
}

impl From<&Function> for SavedFunction {
    fn from(function: &Function) -> Self {
        let save = |it: &Line| SavedLine {
            file: it.place.file.clone(),
            line: it.place.line,
            inlined: it.place.inlined.clone(),
            count: it.count,
        };
        Self {
            name: function.name.clone(),
            count: function.count,
            chosen_by: function.chosen_by,
            own: function.is_own,
            lines: function.lines.iter().map(save).collect(),
        }
    }
}

impl From<SavedFunction> for Function {
    fn from(saved: SavedFunction) -> Self {
        let load = |it: SavedLine| Line {
            place: Place {
                file: it.file,
                line: it.line,
                inlined: it.inlined,
            },
            count: it.count,
        };
        Self {
            name: saved.name,
            count: saved.count,
            chosen_by: saved.chosen_by,
            is_own: saved.own,
            lines: saved.lines.into_iter().map(load).collect(),
            call_totals: None,
        }
    }
}

impl From<&CallPath> for SavedPath {
    fn from(path: &CallPath) -> Self {
        Self {
            caller: path.caller,
            function: path.function,
            count: path.count,
            calls: path.calls,
        }
    }
}

impl From<SavedPath> for CallPath {
    fn from(saved: SavedPath) -> Self {
        Self {
            caller: saved.caller,
            function: saved.function,
            count: saved.count,
            calls: saved.calls,
            inclusive: 0,
        }
    }
}

impl SavedFunctions {
    fn check(&self) -> Result<(), FunctionsDamage> {
        let total: u128 = self.list.iter().map(|it| u128::from(it.count)).sum();
        u64::try_from(total).map_err(|_| FunctionsDamage::Total)?;

        let mut in_paths = vec![0_u128; self.list.len()];
        for (at, path) in self.call_paths.iter().flat_map(|it| it.iter()).enumerate() {
            let sum = in_paths.get_mut(path.function);
            *sum.filter(|_| path.caller < Some(at))
                .ok_or(FunctionsDamage::Path(at))? += u128::from(path.count);
        }

        let mut names = HashSet::new();
        for (function, in_paths) in self.list.iter().zip(in_paths) {
            let count = u128::from(function.count);
            let in_lines: u128 = function.lines.iter().map(|it| u128::from(it.count)).sum();
            if count == 0 || !names.insert(&function.name) {
                return Err(FunctionsDamage::Listing(function.name.clone()));
            } else if (!function.lines.is_empty() && in_lines != count)
                || (self.call_paths.is_some() && in_paths != count)
            {
                return Err(FunctionsDamage::Parts(function.name.clone()));
            }
        }
        Ok(())
    }
}

impl Serialize for Functions {
    fn serialize<S: Serializer>(&self, output: S) -> Result<S::Ok, S::Error> {
        SavedFunctions {
            iterations: self.iterations,
            costs: self.costs.clone(),
            list: self.all().iter().map(Into::into).collect(),
            call_paths: self
                .call_paths()
                .map(|it| it.iter().map(Into::into).collect()),
        }
        .serialize(output)
    }
}

impl<'de> Deserialize<'de> for Functions {
    fn deserialize<D: Deserializer<'de>>(input: D) -> Result<Self, D::Error> {
        let saved = SavedFunctions::deserialize(input)?;
        let explain = |damage| de::Error::custom(format_args!("the result is damaged: {damage}"));
        saved.check().map_err(explain)?;
        Ok(Self::new(
            saved.iterations,
            saved.list.into_iter().map(Into::into).collect(),
            saved
                .call_paths
                .map(|it| it.into_iter().map(Into::into).collect()),
        )
        .with_costs(saved.costs))
    }
}
