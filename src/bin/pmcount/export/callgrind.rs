//! Callgrind's format, for callgrind_annotate and KCachegrind.
//!
//! Those tools take a function's inclusive count to be the sum of the calls to it. So every result
//! gets a function of its own that calls the top of its tree, and a recursive call costs nothing.

use std::collections::{BTreeMap, HashMap};
use std::env;
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use anyhow::Context;
use pmcount::__program::marking_recursion;
use pmcount::functions::Functions;

use super::escape::trim_proof;
use super::results::Results;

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
        graph.add(&entry.name, functions);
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
    positions: HashMap<&'a str, usize>,
}

#[derive(Default)]
struct GraphFunction<'a> {
    name: &'a str,
    /// Where it is written, as against the code that was inlined into it.
    home: Option<&'a str>,
    /// The counts by file and line. Line 0 stands for no line.
    counts: BTreeMap<(Option<&'a str>, u32), u64>,
    /// The calls that it makes, by the callee's position.
    calls: BTreeMap<usize, CallEdge>,
}

#[derive(Default)]
struct CallEdge {
    number: u64,
    inclusive: u64,
}

impl<'a> Graph<'a> {
    fn add(&mut self, name: &'a str, functions: &'a Functions) {
        let mut positions = Vec::new();
        for function in functions.all() {
            let next = self.nodes.len();
            let at = *self.positions.entry(function.name()).or_insert(next);
            self.nodes
                .resize_with(next.max(at + 1), GraphFunction::default);
            let (node, lines) = (&mut self.nodes[at], function.lines());
            let mut own = lines.iter().filter(|line| line.inlined().is_empty());
            node.name = function.name();
            node.home = node.home.or_else(|| own.find_map(|line| line.file()));
            if lines.is_empty() {
                *node.counts.entry((None, 0)).or_default() += function.count();
            }
            for line in lines {
                let place = (line.file(), line.number().unwrap_or(0));
                *node.counts.entry(place).or_default() += line.count();
            }
            positions.push(at);
        }
        let Some(paths) = functions.call_paths() else {
            return;
        };
        let top = self.nodes.len();
        self.nodes.push(GraphFunction {
            name,
            home: Some(RESULT_FILE),
            ..GraphFunction::default()
        });
        for (path, is_recursive) in marking_recursion(paths, positions.len()) {
            let caller = path
                .caller()
                .map_or(top, |it| positions[paths[it].function()]);
            let callee = positions[path.function()];
            let calls = self.nodes[caller].calls.entry(callee).or_default();
            calls.number = calls.number.saturating_add(path.calls());
            calls.inclusive += if is_recursive { 0 } else { path.inclusive() };
        }
    }

    fn write(&self, out: &mut dyn Write) -> io::Result<()> {
        let (mut files, mut names) = (FileNames::new(), CompressedNames::default());
        for node in &self.nodes {
            writeln!(out, "\nfl={}", files.mention(node.home))?;
            writeln!(out, "fn={}", names.mention(node.name))?;
            for (callee, CallEdge { number, inclusive }) in &node.calls {
                writeln!(out, "cfi={}", files.mention(self.nodes[*callee].home))?;
                writeln!(out, "cfn={}", names.mention(self.nodes[*callee].name))?;
                // After `calls=0`, readers take the cost for the caller's own.
                writeln!(out, "calls={} 0\n0 {inclusive}", number.max(&1))?;
            }
            let mut current = node.home;
            for ((file, line), count) in &node.counts {
                if file.or(node.home) != current {
                    current = file.or(node.home);
                    writeln!(out, "fi={}", files.mention(current))?;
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
