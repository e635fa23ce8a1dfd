//! The saved form of [`Functions`], which is a part of saved results.

use std::borrow::Cow;
use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};
use std::num::NonZeroU64;
use std::sync::Arc;

use serde::{Deserialize, Deserializer, Serialize, Serializer, de};

use super::call_path::CallPath;
use super::function::{ChosenBy, Function, Line, Place};
use super::list::Functions;
use super::own::as_compiled;
use super::source_file::{LineHash, Location, SourceFile};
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
    #[error("a line of `{}` needs one of the `files` as the site of each inlined function", Escaped(.0))]
    Sites(String),
    #[error("the hashes of `{}` need {} hexadecimal digits each", Escaped(.0), LineHash::DIGITS)]
    Hashes(String),
}

#[derive(Serialize, Deserialize)]
#[serde(expecting = "the functions of a saved result")]
struct SavedFunctions<'a> {
    iterations: NonZeroU64,
    list: Vec<SavedFunction<'a>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    call_paths: Option<Vec<SavedPath>>,
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    costs: BTreeMap<Cost, u64>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    files: Vec<SavedFile>,
    #[serde(skip_serializing_if = "Option::is_none")]
    own: Option<BTreeSet<String>>,
}

#[derive(Serialize, Deserialize)]
struct SavedFile {
    path: String,
    /// Only the user's own files have them.
    #[serde(skip_serializing_if = "Option::is_none")]
    hashes: Option<String>,
}

#[derive(Serialize, Deserialize)]
struct SavedFunction<'a> {
    name: String,
    count: u64,
    #[serde(skip_serializing_if = "Option::is_none")]
    chosen_by: Option<ChosenBy>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    lines: Vec<SavedLine<'a>>,
}

#[derive(Serialize, Deserialize)]
struct SavedLine<'a> {
    file: Option<Cow<'a, str>>,
    line: Option<u32>,
    #[serde(default, skip_serializing_if = "<[_]>::is_empty")]
    inlined: Cow<'a, [String]>,
    /// A position among the files, and a line.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    sites: Vec<(Option<usize>, Option<u32>)>,
    count: u64,
}

#[derive(Serialize, Deserialize)]
struct SavedPath {
    caller: Option<usize>,
    function: usize,
    count: u64,
    calls: u64,
}

impl From<&SourceFile> for SavedFile {
    fn from(file: &SourceFile) -> Self {
        let digits = |hash: &LineHash| format!("{:01$x}", hash.0, LineHash::DIGITS);
        Self {
            path: file.path.clone(),
            hashes: (file.is_own).then(|| file.hashes.iter().map(digits).collect()),
        }
    }
}

impl SavedFile {
    fn load(self) -> Result<Arc<SourceFile>, FunctionsDamage> {
        let hash = |digits: &[u8]| {
            let digits = str::from_utf8(digits).ok();
            let digits = digits.filter(|it| it.len() == LineHash::DIGITS)?;
            u32::from_str_radix(digits, 16).ok().map(LineHash)
        };
        let digits = self.hashes.as_deref().unwrap_or_default().as_bytes();
        let hashes: Option<_> = digits.chunks(LineHash::DIGITS).map(hash).collect();
        Ok(Arc::new(SourceFile {
            hashes: hashes.ok_or_else(|| FunctionsDamage::Hashes(self.path.clone()))?,
            is_own: self.hashes.is_some(),
            path: self.path,
        }))
    }
}

/// The files that the lines of a list name, each once.
#[derive(Default)]
struct FileTable {
    files: Vec<Arc<SourceFile>>,
    positions: HashMap<String, usize>,
    /// Most lines are in the file of the one before.
    latest: usize,
}

impl FileTable {
    fn add(&mut self, path: &str, file: impl FnOnce() -> Arc<SourceFile>) -> usize {
        if self.files.get(self.latest).is_none_or(|it| it.path != path) {
            self.latest = self.positions.get(path).copied().unwrap_or_else(|| {
                self.positions.insert(path.to_owned(), self.files.len());
                self.files.push(file());
                self.files.len() - 1
            });
        }
        self.latest
    }

    fn save<'a>(&mut self, function: &'a Function) -> SavedFunction<'a> {
        let mut site = |at: &Location| {
            let file = at.file.as_ref();
            (file.map(|it| self.add(&it.path, || it.clone())), at.line)
        };
        let save = |Line { place, count }: &'a Line| SavedLine {
            file: place.at.path().map(Cow::from),
            line: site(&place.at).1,
            inlined: Cow::from(&*place.inlined),
            sites: place.call_sites.iter().map(&mut site).collect(),
            count: *count,
        };
        SavedFunction {
            name: function.name.clone(),
            count: function.count,
            chosen_by: function.chosen_by,
            lines: function.lines.iter().map(save).collect(),
        }
    }

    fn load(&mut self, saved: SavedFunction) -> Function {
        let load = |it: SavedLine| {
            let file = (it.file).map(|path| self.add(&path, || SourceFile::named(&path).into()));
            let location = |(file, line): (Option<usize>, _)| Location {
                file: file.map(|at| self.files[at].clone()),
                line,
            };
            let place = Place {
                at: location((file, it.line)),
                inlined: it.inlined.into(),
                call_sites: it.sites.into_iter().map(location).collect(),
            };
            let count = it.count;
            Line { place, count }
        };
        Function {
            name: saved.name,
            count: saved.count,
            chosen_by: saved.chosen_by,
            is_own: false,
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

impl SavedFunctions<'_> {
    fn check(&self) -> Result<(), FunctionsDamage> {
        let total: u128 = self.list.iter().map(|it| u128::from(it.count)).sum();
        u64::try_from(total).map_err(|_| FunctionsDamage::Total)?;

        let mut in_paths = vec![0_u128; self.list.len()];
        for (at, path) in self.call_paths.iter().flat_map(|it| it.iter()).enumerate() {
            let sum = in_paths.get_mut(path.function);
            *sum.filter(|_| path.caller < Some(at))
                .ok_or(FunctionsDamage::Path(at))? += u128::from(path.count);
        }

        let has_sound_sites = |line: &SavedLine| {
            [0, line.inlined.len()].contains(&line.sites.len())
                && line.sites.iter().all(|it| it.0 < Some(self.files.len()))
        };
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
            } else if !function.lines.iter().all(has_sound_sites) {
                return Err(FunctionsDamage::Sites(function.name.clone()));
            }
        }
        Ok(())
    }

    fn load(self) -> Result<Functions, FunctionsDamage> {
        self.check()?;
        let files = self.files.into_iter().map(SavedFile::load);
        let files: Vec<_> = files.collect::<Result<_, _>>()?;
        let positions = files.iter().map(|it| it.path.clone()).zip(0..).collect();
        let mut table = FileTable {
            files,
            positions,
            latest: 0,
        };
        let list = self.list.into_iter().map(|it| table.load(it)).collect();
        let paths = (self.call_paths).map(|it| it.into_iter().map(Into::into).collect());
        let functions = Functions::new(self.iterations, list, paths).with_costs(self.costs);
        Ok(match self.own {
            Some(own) => functions.with_inlined(|name| own.contains(name)),
            None => functions,
        })
    }
}

impl Serialize for Functions {
    fn serialize<S: Serializer>(&self, output: S) -> Result<S::Ok, S::Error> {
        let (compiled, mut table) = (as_compiled(self), FileTable::default());
        SavedFunctions {
            iterations: self.iterations,
            costs: self.costs.clone(),
            list: compiled.list.iter().map(|it| table.save(it)).collect(),
            call_paths: (compiled.call_paths()).map(|it| it.iter().map(Into::into).collect()),
            files: table.files.iter().map(|it| (&**it).into()).collect(),
            own: self.compiled.as_ref().map(|it| it.own.clone()),
        }
        .serialize(output)
    }
}

impl<'de> Deserialize<'de> for Functions {
    fn deserialize<D: Deserializer<'de>>(input: D) -> Result<Self, D::Error> {
        let explain = |damage| de::Error::custom(format_args!("the result is damaged: {damage}"));
        SavedFunctions::deserialize(input)?.load().map_err(explain)
    }
}
