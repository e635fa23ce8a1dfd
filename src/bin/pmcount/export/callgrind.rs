//! Callgrind's format, for callgrind_annotate and KCachegrind.
//!
//! Those tools take a function's inclusive count to be the sum of the calls to it. So every result
//! gets a function of its own that calls the top of its tree, and a recursive call costs nothing.
//! The format has no inlining, so an inlined function is one that is called once from each of its sites.

use std::collections::{BTreeMap, HashMap};
use std::env;
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use anyhow::Context;
use pmcount::__program::{as_compiled, locations_of, marking_recursion};
use pmcount::functions::{Functions, Line};

use super::results::Results;
use crate::shared::escape::trim_proof;

const NO_FILE: &str = "???";
/// The file of the function that stands for a result.
const RESULT_FILE: &str = "(benchmark)";

pub fn write(results: &Results<'_>, out: &mut dyn Write) -> anyhow::Result<()> {
    let parts = results.by_function()?;
    let total = (parts.iter())
        .try_fold(0_u64, |sum, (_, functions)| {
            sum.checked_add(functions.total())
        })
        .with_context(|| format!("the counts of {:?} add up past 2^64", results.path))?;
    let event = parts[0].0.event.name();
    let short = if event.starts_with("instructions") {
        "Ir"
    } else {
        "Count"
    };
    writeln!(out, "# callgrind format\nversion: 1")?;
    writeln!(out, "creator: pmcount {}", env!("CARGO_PKG_VERSION"))?;
    writeln!(out, "cmd: {}", trim_proof(&results.path.to_string_lossy()))?;
    let mut graph = Graph::default();
    for (entry, functions) in &parts {
        let (name, iterations) = (trim_proof(&entry.name), functions.iterations());
        writeln!(out, "desc: Benchmark: {name}, iterations: {iterations}")?;
        graph.add(&entry.name, as_compiled(functions));
    }
    writeln!(
        out,
        "positions: line\nevent: {short} : {}",
        trim_proof(event)
    )?;
    writeln!(out, "events: {short}\nsummary: {total}")?;
    graph.write(out)?;
    Ok(writeln!(out, "\ntotals: {total}")?)
}

/// The functions of all the results, each once.
#[derive(Default)]
struct Graph<'a> {
    nodes: Vec<GraphFunction<'a>>,
    /// By name, and by whether the function was inlined.
    positions: HashMap<(&'a str, bool), usize>,
}

#[derive(Default)]
struct GraphFunction<'a> {
    name: String,
    /// Where it is written.
    home: Option<&'a str>,
    counts: BTreeMap<Position<'a>, u64>,
    /// The calls that it makes, by their sites and the callee's position.
    calls: BTreeMap<(Position<'a>, usize), CallEdge>,
}

/// A file and a line. Line 0 stands for no line.
type Position<'a> = (Option<&'a str>, u32);

#[derive(Default)]
struct CallEdge {
    number: u64,
    inclusive: u64,
}

impl<'a> Graph<'a> {
    fn position(&mut self, name: &'a str, is_inlined: bool) -> usize {
        *self.positions.entry((name, is_inlined)).or_insert_with(|| {
            self.nodes.push(GraphFunction {
                name: format!("{name}{}", if is_inlined { " (inlined)" } else { "" }),
                ..GraphFunction::default()
            });
            self.nodes.len() - 1
        })
    }

    /// Gives a line's count to the innermost of its inlined functions, through calls from `function`.
    fn add_line(&mut self, function: usize, line: &'a Line) {
        let mut chain = vec![function];
        for (depth, at) in locations_of(line).enumerate() {
            let (caller, position) = (chain[depth], (at.path(), at.line.unwrap_or(0)));
            let callee = line.inlined().get(depth).map(|it| self.position(it, true));
            let node = &mut self.nodes[caller];
            node.home = node.home.or(position.0);
            let Some(callee) = callee else {
                return *node.counts.entry(position).or_default() += line.count();
            };
            let edge = node.calls.entry((position, callee)).or_default();
            edge.inclusive += if chain.contains(&callee) {
                0
            } else {
                line.count()
            };
            chain.push(callee);
        }
    }

    fn add(&mut self, name: &'a str, functions: &'a Functions) {
        let mut positions = Vec::new();
        for function in functions.all() {
            let at = self.position(function.name(), false);
            if function.lines().is_empty() {
                *self.nodes[at].counts.entry((None, 0)).or_default() += function.count();
            }
            function.lines().iter().for_each(|it| self.add_line(at, it));
            positions.push(at);
        }
        let Some(paths) = functions.call_paths() else {
            return;
        };
        let top = self.nodes.len();
        self.nodes.push(GraphFunction {
            name: name.to_owned(),
            home: Some(RESULT_FILE),
            ..GraphFunction::default()
        });
        for (path, is_recursive) in marking_recursion(paths, positions.len()) {
            let caller = path
                .caller()
                .map_or(top, |it| positions[paths[it].function()]);
            let callee = positions[path.function()];
            let calls = self.nodes[caller]
                .calls
                .entry(((None, 0), callee))
                .or_default();
            calls.number = calls.number.saturating_add(path.calls());
            calls.inclusive += if is_recursive { 0 } else { path.inclusive() };
        }
    }

    fn write(&self, out: &mut dyn Write) -> io::Result<()> {
        let (mut files, mut names) = (FileNames::new(), CompressedNames::default());
        for node in &self.nodes {
            writeln!(out, "\nfl={}", files.mention(node.home))?;
            writeln!(out, "fn={}", names.mention(&node.name))?;
            let mut current = node.home;
            let own = node.counts.iter().map(|(at, count)| (*at, *count, None));
            let calls = (node.calls.iter())
                .map(|((at, callee), it)| (*at, it.inclusive, Some((*callee, it.number))));
            for ((file, line), count, call) in calls.chain(own) {
                if file.or(node.home) != current {
                    current = file.or(node.home);
                    writeln!(out, "fi={}", files.mention(current))?;
                }
                if let Some((callee, number)) = call {
                    writeln!(out, "cfi={}", files.mention(self.nodes[callee].home))?;
                    writeln!(out, "cfn={}", names.mention(&self.nodes[callee].name))?;
                    // After `calls=0`, readers take the cost for the caller's own.
                    writeln!(out, "calls={} 0", number.max(1))?;
                }
                writeln!(out, "{line} {count}")?;
            }
            if current != node.home {
                writeln!(out, "fe={}", files.mention(node.home))?;
            }
        }
        Ok(())
    }
}

/// The format's name compression, which also lets a name begin with a parenthesis.
#[derive(Default)]
struct CompressedNames<'a>(HashMap<&'a str, usize>);

impl<'a> CompressedNames<'a> {
    fn mention(&mut self, name: &'a str) -> String {
        let next = self.0.len() + 1;
        match *self.0.entry(name).or_insert(next) {
            number if number == next => format!("({number}) {}", trim_proof(name)),
            number => format!("({number})"),
        }
    }
}

struct FileNames<'a> {
    names: CompressedNames<'a>,
    directory: PathBuf,
}

impl<'a> FileNames<'a> {
    fn new() -> Self {
        Self {
            names: CompressedNames::default(),
            directory: env::current_dir().unwrap_or_default(),
        }
    }

    /// callgrind_annotate takes the working directory off a function's file but not off a callee's,
    /// and then lists the function twice.
    fn mention(&mut self, file: Option<&'a str>) -> String {
        let file = file.unwrap_or(NO_FILE);
        let within = Path::new(file).strip_prefix(&self.directory).ok();
        let within = within.filter(|_| self.directory.parent().is_some());
        self.names
            .mention(within.and_then(Path::to_str).unwrap_or(file))
    }
}
