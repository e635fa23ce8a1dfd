//! Random programs of spans, written as files, with what each span truly counted.

use fastrand::Rng;
use support::profile_file::{Argument, Costs, Event, ProfileFile, Span, Thread};

pub const EVENTS: usize = 3;
const KINDS: [Event<'_>; EVENTS] = [
    Event::corrected("instructions:u"),
    Event::hardware("cycles:u"),
    Event::time("wall-time"),
];
const IS_CORRECTED: [bool; EVENTS] = [true, false, false];
const CAN_BE_LOST: [bool; EVENTS] = [true, true, false];
const END: usize = 2;

/// What has been counted, and whether anything is missing from it.
pub type Sum = [(u64, bool); EVENTS];

#[derive(Clone, Debug, Default, PartialEq)]
pub struct TrueSpan {
    pub label: String,
    pub argument: Option<String>,
    pub parent: Option<u64>,
    pub depth: usize,
    pub is_finished: bool,
    pub own: Sum,
    pub total: Sum,
}

pub struct Program {
    pub file: ProfileFile,
    /// By thread and id.
    pub spans: std::collections::BTreeMap<(usize, u64), TrueSpan>,
    pub label_totals: std::collections::BTreeMap<String, Sum>,
}

struct Runner {
    thread: Thread,
    costs: [Costs; EVENTS],
    reading: [u64; EVENTS],
    last_edge: usize,
    last_reading_failed: bool,
    open: Vec<Span>,
}

pub fn add(sum: &mut Sum, more: Sum) {
    for (sum, more) in sum.iter_mut().zip(more) {
        *sum = (sum.0 + more.0, sum.1 || more.1);
    }
}

impl Program {
    pub fn random(seed: u64, steps: usize) -> Self {
        let mut random = Rng::with_seed(seed);
        let mut program = Self {
            file: ProfileFile::with_caveats(&KINDS, &["a caveat"]),
            spans: Default::default(),
            label_totals: Default::default(),
        };
        let mut runners: Vec<Runner> = Vec::new();
        for _ in 0..steps {
            if runners.is_empty() || random.u8(..25) == 0 {
                runners.push(program.start_thread(&mut random));
            }
            let at = random.usize(..runners.len());
            if random.u8(..50) == 0 {
                let runner = runners.swap_remove(at);
                program.charge(&runner, [(0, true); EVENTS], true);
                program.file.end_thread(runner.thread);
            } else {
                program.step(&mut runners[at], &mut random);
            }
        }
        for runner in &runners {
            program.charge(runner, [(0, true); EVENTS], true);
        }
        program
    }

    fn start_thread(&mut self, random: &mut Rng) -> Runner {
        let costs = [(); EVENTS].map(|()| Costs {
            between: [[(); 3]; 3].map(|row| row.map(|()| random.u64(..90))),
            pause: [(); 4].map(|()| random.u64(..90)),
        });
        Runner {
            thread: self.file.thread_costing("worker", &costs),
            costs,
            // Some of them wrap around.
            reading: [(); EVENTS].map(|()| random.u64(..20_000).wrapping_sub(10_000)),
            last_edge: END,
            last_reading_failed: false,
            open: Vec::new(),
        }
    }

    /// Some work, with pauses and losses in it, and then a begin or an end.
    fn step(&mut self, runner: &mut Runner, random: &mut Rng) {
        let edge = if runner.open.is_empty() || random.bool() {
            random.usize(..END)
        } else {
            END
        };
        let mut counted = [0; EVENTS];
        let mut is_lost = std::mem::take(&mut runner.last_reading_failed);
        while random.u8(..8) == 0 {
            let cause = random.usize(..4);
            runner.work(random, &mut counted, |costs| costs.pause[cause]);
            let from = runner.reading;
            runner.work(random, &mut [0; EVENTS], |_| 0);
            self.file
                .pause(runner.thread, cause as u32, from, runner.reading);
        }
        let last_edge = std::mem::replace(&mut runner.last_edge, edge);
        runner.work(random, &mut counted, |costs| costs.between[last_edge][edge]);
        match random.u8(..60) {
            0 => {
                self.file.lose(runner.thread);
                is_lost = true;
            }
            1 => {
                self.file.fail_next_reading(runner.thread);
                (is_lost, runner.last_reading_failed) = (true, true);
            }
            _ => {}
        }
        let interval = std::array::from_fn(|event| {
            if is_lost && CAN_BE_LOST[event] {
                (0, true)
            } else {
                (counted[event], false)
            }
        });
        self.charge(runner, interval, false);
        if edge == END {
            let at = if random.u8(..3) == 0 {
                random.usize(..runner.open.len())
            } else {
                runner.open.len() - 1
            };
            let span = runner.open.remove(at);
            self.file.end(span, runner.reading);
            self.span(span).is_finished = true;
        } else {
            self.begin(runner, edge == 1, random);
        }
    }

    fn begin(&mut self, runner: &mut Runner, has_argument: bool, random: &mut Rng) {
        let label = random.choice(["parse", "check", "", "évaluer"]).unwrap();
        let number = random.u64(..);
        let (span, argument) = match (has_argument, random.bool()) {
            (false, _) => (self.file.begin(runner.thread, label, runner.reading), None),
            (true, false) => (
                self.file.begin_with(
                    runner.thread,
                    label,
                    Argument::Number(number),
                    runner.reading,
                ),
                Some(number.to_string()),
            ),
            (true, true) => {
                let text = format!("key {}", number % 9);
                (
                    self.file.begin_with(
                        runner.thread,
                        label,
                        Argument::Text(&text),
                        runner.reading,
                    ),
                    Some(text),
                )
            }
        };
        *self.span(span) = TrueSpan {
            label: label.to_owned(),
            argument,
            parent: runner.open.last().map(|span| span.id),
            depth: runner.open.len(),
            ..TrueSpan::default()
        };
        runner.open.push(span);
    }

    /// The whole model: an interval is in the total of each open span and of each open label, and in
    /// the self amount of the latest span. At a thread's end, any of them may have been the latest.
    fn charge(&mut self, runner: &Runner, interval: Sum, is_threads_end: bool) {
        let mut labels = std::collections::BTreeSet::new();
        for (at, span) in runner.open.iter().enumerate() {
            let span = self.span(*span);
            add(&mut span.total, interval);
            if is_threads_end || at + 1 == runner.open.len() {
                add(&mut span.own, interval);
            }
            labels.insert(span.label.clone());
        }
        for label in labels {
            add(self.label_totals.entry(label).or_default(), interval);
        }
    }

    fn span(&mut self, span: Span) -> &mut TrueSpan {
        self.spans
            .entry((span.thread.0 as usize, span.id))
            .or_default()
    }
}

impl Runner {
    fn work(
        &mut self,
        random: &mut Rng,
        counted: &mut [u64; EVENTS],
        cost: impl Fn(&Costs) -> u64,
    ) {
        for event in 0..EVENTS {
            let (work, cost) = (random.u64(..300), cost(&self.costs[event]));
            self.reading[event] = self.reading[event].wrapping_add(work + cost);
            counted[event] += if IS_CORRECTED[event] {
                work
            } else {
                work + cost
            };
        }
    }
}
