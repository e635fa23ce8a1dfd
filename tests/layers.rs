//! The direction of imports in `src/`.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::{Path, PathBuf};

use proc_macro2::{Delimiter, TokenStream, TokenTree};

/// Each of the library's modules may use those before it, and none after.
const LAYERS: [&str; 16] = [
    "text",
    "error",
    "translate",
    "sys",
    "cpu",
    "event",
    "functions",
    "counter",
    "host",
    "bench",
    "profile",
    "__macros",
    "criterion",
    "tracing",
    "program",
    "manual",
];

/// A path from the crate's root, which is the empty one.
type Module = Vec<String>;

/// The modules that each module of a crate imports from. Unit tests are left out.
struct Imports(BTreeMap<Module, BTreeSet<Module>>);

fn sources_of(folder: &str) -> BTreeMap<Module, String> {
    let mut sources = BTreeMap::new();
    read_folder(
        &Path::new(env!("CARGO_MANIFEST_DIR")).join(folder),
        &[],
        &mut sources,
    );
    assert!(sources.len() > 50, "{folder} has moved");
    sources
}

impl Imports {
    fn of_crate(folder: &str) -> Self {
        Self::of_sources(&sources_of(folder))
    }

    fn of_sources(sources: &BTreeMap<Module, String>) -> Self {
        let imports_of = |(module, source): (&Module, &String)| {
            let is_misplaced = source.contains("#[path") || source.contains(", path = \"");
            assert!(!is_misplaced, "{module:?} is not where its name says");
            let mut paths = Vec::new();
            find_paths(source.parse().unwrap(), &[], &mut paths);
            let targets = paths
                .iter()
                .filter_map(|path| resolve(module, path, sources));
            (module.clone(), targets.filter(|it| it != module).collect())
        };
        Self(sources.iter().map(imports_of).collect())
    }

    fn edges(&self) -> impl Iterator<Item = (&Module, &Module)> {
        (self.0.iter()).flat_map(|(from, targets)| targets.iter().map(move |to| (from, to)))
    }

    /// The imports that lie on a cycle. A folder counts as one module for everything outside it.
    fn cycles(&self) -> Vec<String> {
        let as_siblings = |from: &Module, to: &Module| {
            let shared = from.iter().zip(to).take_while(|(a, b)| a == b).count();
            [from, to].map(|it| it[..it.len().min(shared + 1)].to_vec())
        };
        // A folder's `mod.rs` is a node in the graph of its own files, apart from the folder as a whole.
        let mut graph = BTreeMap::<_, BTreeSet<_>>::new();
        let mut edges = Vec::new();
        for (from, to) in self.edges() {
            let ends = as_siblings(from, to);
            let level = ends[0].len().max(ends[1].len());
            let [start, end] = ends.map(|module| (level, module));
            graph.entry(start.clone()).or_default().insert(end.clone());
            edges.push((
                start,
                end,
                format!("{} -> {}", from.join("::"), to.join("::")),
            ));
        }
        edges.retain(|(start, end, _)| {
            let (mut seen, mut pending) = (BTreeSet::new(), vec![end]);
            while let Some(next) = pending.pop() {
                pending.extend(
                    graph
                        .get(next)
                        .filter(|_| seen.insert(next))
                        .into_iter()
                        .flatten(),
                );
            }
            seen.contains(start)
        });
        edges.into_iter().map(|(.., import)| import).collect()
    }
}

fn read_folder(folder: &Path, module: &[String], sources: &mut BTreeMap<Module, String>) {
    let paths = fs::read_dir(folder)
        .unwrap()
        .map(|entry| entry.unwrap().path());
    for path in Vec::<PathBuf>::from_iter(paths) {
        let name = path.file_stem().unwrap().to_str().unwrap();
        let inner = match name {
            "mod" | "lib" | "main" => module.to_vec(),
            _ if name == "bin" || name.ends_with("tests") => continue,
            _ if path.extension().is_some_and(|it| it != "rs") => continue,
            _ => [module, &[name.to_owned()]].concat(),
        };
        match path.is_dir() {
            true => read_folder(&path, &inner, sources),
            false => drop(sources.insert(inner, fs::read_to_string(&path).unwrap())),
        }
    }
}

/// Collects every `a::b`, and each branch of `a::{b, c}`, with `prefix` before it.
fn find_paths(tokens: TokenStream, prefix: &[String], paths: &mut Vec<Vec<String>>) {
    let mut path = prefix.to_vec();
    let (mut colons, mut words) = (0, [String::new(), String::new()]);
    for token in tokens {
        if matches!(&token, TokenTree::Punct(it) if it.as_char() == ':') {
            colons += 1;
            continue;
        }
        let goes_on = std::mem::take(&mut colons) == 2;
        if !goes_on {
            let ended = std::mem::replace(&mut path, prefix.to_vec());
            paths.extend((ended.len() > prefix.len()).then_some(ended));
        }
        match &token {
            TokenTree::Ident(name) => path.push(name.to_string()),
            TokenTree::Group(group) if goes_on && group.delimiter() == Delimiter::Brace => {
                find_paths(group.stream(), &path, paths);
                path.clear();
            }
            // Neither a visibility nor a module that is written in place is an import.
            TokenTree::Group(_) if words[1] == "pub" || words[0] == "mod" => {}
            TokenTree::Group(group) => find_paths(group.stream(), &[], paths),
            _ => {}
        }
        words = [
            std::mem::take(&mut words[1]),
            match token {
                TokenTree::Ident(name) => name.to_string(),
                _ => String::new(),
            },
        ];
    }
    paths.extend((path.len() > prefix.len()).then_some(path));
}

/// The module in which `path`, as written in `from`, ends. `None` if it is no path in this crate.
fn resolve(from: &Module, path: &[String], sources: &BTreeMap<Module, String>) -> Option<Module> {
    let is_child = |of: &Module, name: &String| {
        sources.contains_key(&[&of[..], std::slice::from_ref(name)].concat())
    };
    let [first, _, ..] = path else { return None };
    if !["crate", "super", "self"].contains(&first.as_str()) && !is_child(from, first) {
        return None;
    }
    let mut module = from.clone();
    for name in path {
        match name.as_str() {
            "crate" => module.clear(),
            "super" => drop(module.pop()),
            "self" => {}
            _ if is_child(&module, name) => module.push(name.clone()),
            _ => break,
        }
    }
    Some(module)
}

#[test]
fn each_layer_uses_only_those_before_it() {
    let rank = |module: &Module| match module.first() {
        Some(top) => LAYERS.iter().position(|it| it == top).expect(top),
        // So nothing may import through `lib.rs`.
        None => LAYERS.len(),
    };
    let imports = Imports::of_crate("src");
    let upward = Vec::from_iter(imports.edges().filter(|(from, to)| rank(from) < rank(to)));
    assert!(upward.is_empty(), "{upward:?}");
}

/// Code that only the program needs belongs in `program` or `sys::program`, which their parents gate.
#[test]
fn only_the_parents_of_the_programs_modules_ask_for_its_feature() {
    let mut sources = sources_of("src");
    sources.retain(|_, source| source.contains(r#"feature = "cli""#));
    let gated = Vec::from_iter(sources.keys().map(|module| module.join("::")));
    assert_eq!(gated, ["", "sys"]);
}

#[test]
fn there_are_no_cycles() {
    let cycles = ["src", "src/bin/pmcount"].map(|folder| Imports::of_crate(folder).cycles());
    assert!(cycles.iter().all(Vec::is_empty), "{cycles:#?}");
}

#[test]
fn a_cycle_is_found_however_it_is_written() {
    let cycles_with = |inner: &str| {
        let sources = [
            ("a", "use crate::b::B;"),
            ("b", "pub use c::B;"),
            ("b c", inner),
        ];
        let sources = sources.map(|(module, text)| {
            (
                module.split(' ').map(String::from).collect(),
                text.to_owned(),
            )
        });
        Imports::of_sources(&sources.into()).cycles().len()
    };
    for import in [
        "use super::B;",
        "use crate::{a::A, z};",
        "fn f() { g(super::super::a::A) }",
    ] {
        assert_eq!(cycles_with(import), 2, "{import}");
    }
    assert_eq!(
        cycles_with("pub(in crate::a) struct B; mod tests { use crate::a; }"),
        0
    );
}
