//! The saved form of [`Functions`], which is a part of saved results.

use std::borrow::Cow;
use std::collections::HashSet;
use std::num::NonZeroU64;

use serde::{Deserialize, Deserializer, Serialize, Serializer, de};

use super::call_path::CallPath;
use super::function::Function;
use super::list::Functions;
use crate::text::Escaped;

#[derive(Debug, thiserror::Error)]
enum Damage {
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
struct Saved<'a> {
    iterations: NonZeroU64,
    list: Cow<'a, [Function]>,
    #[serde(skip_serializing_if = "Option::is_none")]
    call_paths: Option<Cow<'a, [CallPath]>>,
}

impl Saved<'_> {
    fn check(&self) -> Result<(), Damage> {
        let total: u128 = self.list.iter().map(|it| u128::from(it.count)).sum();
        u64::try_from(total).map_err(|_| Damage::Total)?;

        let mut in_paths = vec![0_u128; self.list.len()];
        for (at, path) in self.call_paths.iter().flat_map(|it| it.iter()).enumerate() {
            let sum = in_paths.get_mut(path.function);
            *sum.filter(|_| path.caller < Some(at))
                .ok_or(Damage::Path(at))? += u128::from(path.count);
        }

        let mut names = HashSet::new();
        for (function, in_paths) in self.list.iter().zip(in_paths) {
            let count = u128::from(function.count);
            let in_lines: u128 = function.lines.iter().map(|it| u128::from(it.count)).sum();
            if count == 0 || !names.insert(&function.name) {
                return Err(Damage::Listing(function.name.clone()));
            } else if (!function.lines.is_empty() && in_lines != count)
                || (self.call_paths.is_some() && in_paths != count)
            {
                return Err(Damage::Parts(function.name.clone()));
            }
        }
        Ok(())
    }
}

impl Serialize for Functions {
    fn serialize<S: Serializer>(&self, output: S) -> Result<S::Ok, S::Error> {
        Saved {
            iterations: self.iterations,
            list: self.all().into(),
            call_paths: self.call_paths().map(Cow::from),
        }
        .serialize(output)
    }
}

impl<'de> Deserialize<'de> for Functions {
    fn deserialize<D: Deserializer<'de>>(input: D) -> Result<Self, D::Error> {
        let saved = Saved::deserialize(input)?;
        let explain = |damage| de::Error::custom(format_args!("the result is damaged: {damage}"));
        saved.check().map_err(explain)?;
        Ok(Self::new(
            saved.iterations,
            saved.list.into_owned(),
            saved.call_paths.map(Cow::into_owned),
        ))
    }
}
