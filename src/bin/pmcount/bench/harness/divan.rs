//! divan, and CodSpeed's fork of it. Its command line overrides the options in a suite's code.

use pmcount::__program::ClockAnswer;

use super::listing::{Executable, Listed, Printed};
use crate::bench::problem::Problem;
use crate::bench::reads::Read;
use crate::bench::sampler::{Protocol, Stopwatch};

pub const SYMBOLS: &[&str] = &["5divan5divan", "divan_compat_walltime5divan"];

const CRATES: [&str; 2] = ["divan", "codspeed_divan_compat_walltime"];
/// With `threads`, each thread would run the same iterations again.
const ONE_THREAD: &str = "--threads=1";
/// The first sample warms up.
const SAMPLES: u64 = 2;

pub fn list(program: &Executable, found: &mut Vec<Listed>) -> Result<(), Problem> {
    let mut add = |path: &str| {
        // A path starts with the target's name.
        let name = path.split_once("::").map_or(path, |(_, name)| name);
        found.push(Listed::exactly(name, path));
    };
    let mut terse = program.command();
    let terse = Printed::by(terse.args(["--list", "--format=terse"]).env("NEXTEST", "1"))?;
    if !terse.stderr.contains("error: unexpected argument") {
        terse.names().for_each(add);
        return terse.check_status();
    }
    // Older versions list no arguments, but show them when they run each benchmark once.
    let tested = Printed::by(program.command().args(["--test", ONE_THREAD]))?;
    leaves(&tested.stdout).iter().for_each(|path| add(path));
    tested.check_status()
}

/// The paths to the leaves of a tree as divan draws it, but for those that are ignored.
fn leaves(tree: &str) -> Vec<String> {
    const INDENT: usize = "|- ".len();
    let (mut leaves, mut path, mut root) = (Vec::new(), Vec::new(), "");
    let mut last = None;
    for line in tree.lines() {
        let Some((rails, name)) = line.split_once("─ ") else {
            root = line;
            continue;
        };
        let depth = 1 + rails.chars().count() / INDENT;
        leaves.extend(last.take().filter(|_| depth < path.len()));
        if path.is_empty() {
            path.push(root.trim_end());
        }
        path.truncate(depth);
        path.push(name.trim_end());
        last = (!name.contains("(ignored)")).then(|| path.join("::"));
    }
    leaves.extend(last);
    leaves
}

pub fn run(benchmark: &Listed, iterations: u64) -> (Vec<String>, Box<dyn Protocol + Send>) {
    let fixed = [
        ONE_THREAD,
        "--timer=os",
        "--color=never",
        "--min-time=0",
        "--max-time=1e9",
    ];
    let mut arguments = Vec::from(fixed.map(str::to_owned));
    arguments.push(format!("--sample-count={SAMPLES}"));
    arguments.push(format!("--sample-size={iterations}"));
    arguments.extend(["--exact".to_owned(), benchmark.filter.clone()]);
    (
        arguments,
        Box::new(Samples {
            iterations,
            reads: 0,
        }),
    )
}

struct Samples {
    iterations: u64,
    /// Each sample has two.
    reads: u64,
}

impl Protocol for Samples {
    fn on_read(
        &mut self,
        read: &Read,
        watch: &mut Stopwatch<'_, '_>,
    ) -> Result<Option<ClockAnswer>, Problem> {
        if read.caller_in(&CRATES).is_none() {
            return Ok(None);
        }
        // divan reads the clock to calibrate itself too, and waits for it to tick.
        let timer = read.callers().find(|it| !self.wraps_clock(it));
        if timer.is_some_and(|it| it.contains("::sample_recorder")) {
            self.reads += 1;
            match self.reads {
                1 => {}
                // The inputs are made between the samples, and are part of what the next one costs.
                2 => watch.begin_sample(self.iterations),
                3 => watch.start(read),
                4 => {
                    watch.stop();
                    watch.end_sample();
                }
                _ => {
                    return Err(Problem::uncountable(
                        "it shares its name with another benchmark",
                    ));
                }
            }
        }
        Ok(Some(ClockAnswer::Advance(1)))
    }

    /// The last two columns of divan's table are the samples and the iterations.
    fn check(&self, output: &str) -> Result<(), Problem> {
        let expected = [SAMPLES * self.iterations, SAMPLES].map(|it| it.to_string());
        let agrees = |line: &str| line.rsplit('│').map(str::trim).take(2).eq(&expected);
        match output.lines().any(agrees) {
            true => Ok(()),
            false => Err(Problem::uncountable(
                "divan's own account of its iterations differs from ours",
            )),
        }
    }

    fn reports_nothing(&self, output: &str) -> bool {
        self.reads == 0 && output.contains("No benchmark function registered")
    }

    fn wraps_clock(&self, function: &str) -> bool {
        function.contains("::time::timestamp::")
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_tree_gives_its_leaves() {
        let tree = "suite  \n├─ add\n├─ off   (ignored)\n├─ sort\n│  ├─ 1\n│  ╰─ a b\nprinted\n\
                    ╰─ deep\n   ╰─ er\n      ╰─ leaf\n\n";
        let paths = ["add", "sort::1", "sort::a b", "deep::er::leaf"];
        assert_eq!(leaves(tree), paths.map(|it| format!("suite::{it}")));
    }
}
