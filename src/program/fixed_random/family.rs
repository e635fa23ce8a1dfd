//! Giving each thread and process a series that follows from its ancestry, and not from its id.
//!
//! A thread's series comes from its creator's and from how many threads that has created. A process's
//! comes from its parent's and from how many children that has had. `fork` is not intercepted, because
//! a signal could then make it fail. Instead libc's first calls in a new process announce it, and
//! older siblings that have not got that far are looked up.

use std::collections::HashMap;
use std::{fs, mem, process};

use super::cargo::CargoRole;
use super::series::{Branch, Draw, RandomSeries};
use crate::sys::launch::Notification;
use crate::sys::procfs::{self, Fields, Stat};

/// How many ids before a new process's are searched for its older siblings.
const SIBLING_RANGE: u32 = 1024;

pub(super) struct Family {
    /// This process, whose first child is the command.
    root: u32,
    processes: HashMap<u32, FamilyProcess>,
    threads: HashMap<u32, FamilyThread>,
    /// How many processes have been added.
    added: u64,
    /// How many programs of each name Cargo has run.
    run_by_cargo: HashMap<String, u64>,
    has_run_cargo: bool,
    prune_at: usize,
}

struct FamilyProcess {
    started: u64,
    /// Its place among all that were added.
    rank: u64,
    layout: AddressLayout,
    role: CargoRole,
    series: RandomSeries,
    children: u64,
    last_child: u32,
    stray_threads: u64,
    /// For threads that are yet to be seen: where the kernel stores the id, and the series.
    expected: Vec<(usize, RandomSeries)>,
}

pub(super) struct FamilyThread {
    started: u64,
    process: u32,
    series: RandomSeries,
    created: u64,
    draws: HashMap<Draw, u64>,
    /// The instruction and buffer of the last call that was found to seed the vDSO.
    pub vdso_seeding: Option<(usize, usize)>,
}

/// Where a program's code and arguments lie. `fork` keeps that, and `exec` changes it.
type AddressLayout = [u64; 5];

struct Task {
    /// It tells the task from an earlier one with the same id.
    started: u64,
    parent: u32,
    layout: AddressLayout,
}

impl Task {
    fn read(id: u32) -> Option<Self> {
        let bytes = fs::read(format!("/proc/{id}/task/{id}/stat")).ok()?;
        let stat = Stat::parse(&bytes)?;
        Some(Self {
            started: stat.start_time()?,
            parent: stat.parent()?,
            layout: stat.layout(),
        })
    }

    fn lives(id: u32, started: u64) -> bool {
        Self::read(id).is_some_and(|task| task.started == started)
    }
}

impl FamilyThread {
    pub fn next_bytes(&self, draw: Draw) -> impl Iterator<Item = u8> + use<> {
        (self.series).bytes(draw, self.draws.get(&draw).copied().unwrap_or(0))
    }
}

impl FamilyProcess {
    fn new(
        id: u32,
        started: u64,
        layout: AddressLayout,
        role: CargoRole,
        series: RandomSeries,
    ) -> Self {
        Self {
            started,
            rank: 0,
            layout,
            role,
            series,
            children: 0,
            last_child: id,
            stray_threads: 0,
            expected: Vec::new(),
        }
    }

    fn series_of_new_thread(&mut self, request: &Notification, status: &Fields) -> RandomSeries {
        // The kernel stores the id that the thread has in its own namespace.
        let own_id =
            (status.get("NSpid")).and_then(|ids| ids.split_whitespace().last()?.parse().ok());
        let own_id = own_id.unwrap_or(request.thread()).to_ne_bytes();
        let holds_id = |(address, _): &(usize, RandomSeries)| {
            let mut id = [0; 4];
            request.read(*address, &mut id) == id.len() && id == own_id
        };
        match self.expected.iter().rposition(holds_id) {
            Some(at) => self.expected.remove(at).1,
            None => self
                .series
                .branch(Branch::StrayThread, next(&mut self.stray_threads)),
        }
    }
}

impl Family {
    pub fn new() -> Self {
        let root = process::id();
        let started = Task::read(root).map_or(0, |task| task.started);
        // Its later children are orphans, which must not share the series of the command's.
        let series = RandomSeries::FIRST.branch(Branch::Process, u64::MAX);
        let own = FamilyProcess::new(
            root,
            started,
            AddressLayout::default(),
            CargoRole::Measured,
            series,
        );
        Self {
            root,
            processes: HashMap::from([(root, own)]),
            threads: HashMap::new(),
            added: 0,
            run_by_cargo: HashMap::new(),
            has_run_cargo: false,
            prune_at: 1024,
        }
    }

    pub fn has_run_cargo(&self) -> bool {
        self.has_run_cargo
    }

    /// Takes note of the caller, and returns it if it is to get fixed bytes.
    pub fn fixed_thread(&mut self, request: &Notification) -> Option<&mut FamilyThread> {
        let (id, task) = (request.thread(), Task::read(request.thread())?);
        if (self.threads.get(&id)).is_none_or(|thread| thread.started != task.started) {
            self.add_thread(request, &task)?;
        }
        let process = self.threads.get(&id)?.process;
        if process == id && self.processes.get(&id)?.layout != task.layout {
            self.on_exec(id, &task)?;
        }
        let is_fixed = self.processes.get(&process)?.role == CargoRole::Measured;
        self.threads.get_mut(&id).filter(|_| is_fixed)
    }

    /// Moves a thread's series on.
    pub fn count(&mut self, thread: u32, draw: Draw) {
        if let Some(thread) = self.threads.get_mut(&thread) {
            *thread.draws.entry(draw).or_default() += 1;
        }
    }

    /// Sets a series aside if the caller is about to create a thread.
    pub fn expect_thread(&mut self, request: &Notification) -> Option<()> {
        let address = request.new_thread_id_address()?;
        let creator = self.fixed_thread(request)?;
        let series = creator
            .series
            .branch(Branch::Thread, next(&mut creator.created));
        let process = creator.process;
        let expected = &mut self.processes.get_mut(&process)?.expected;
        expected.retain(|(earlier, _)| *earlier != address);
        expected.push((address, series));
        Some(())
    }

    fn add_thread(&mut self, request: &Notification, task: &Task) -> Option<()> {
        self.prune();
        let (id, status) = (request.thread(), Fields::status(request.thread()));
        let owner = status.word("Tgid", 0)?;
        if !self.find(owner) {
            self.adopt(owner)?;
        }
        let process = self.processes.get_mut(&owner)?;
        let series = match owner {
            _ if owner == self.root => RandomSeries::FIRST,
            _ if owner == id => process.series,
            _ => process.series_of_new_thread(request, &status),
        };
        self.start_thread(id, task, owner, series);
        Some(())
    }

    fn start_thread(&mut self, id: u32, task: &Task, process: u32, series: RandomSeries) {
        let thread = FamilyThread {
            started: task.started,
            process,
            series,
            created: 0,
            draws: HashMap::new(),
            vdso_seeding: None,
        };
        self.threads.insert(id, thread);
    }

    fn knows(&self, id: u32, task: &Task) -> bool {
        (self.processes.get(&id)).is_some_and(|process| process.started == task.started)
    }

    /// Whether the process descends from one that is known. If so, it is known from now on.
    fn find(&mut self, id: u32) -> bool {
        let Some(task) = Task::read(id) else {
            return false;
        };
        if self.knows(id, &task) {
            return true;
        }
        // In a container this process may be the first, and inherit orphans.
        let is_inherited = task.parent == self.root && self.added > 0;
        if is_inherited || !self.find(task.parent) {
            return false;
        }
        if task.parent != self.root {
            let last = self.processes[&task.parent].last_child;
            let first = id.saturating_sub(SIBLING_RANGE);
            for other in (if last < id { first.max(last) } else { first })..id {
                if let Some(sibling) = Task::read(other)
                    && sibling.parent == task.parent
                    && !self.knows(other, &sibling)
                    && Fields::status(other).word("Tgid", 0) == Some(other)
                {
                    self.add_child(task.parent, other, &sibling);
                }
            }
        }
        self.add_child(task.parent, id, &task).is_some()
    }

    /// The parent of an orphan is taken to be the latest process to have ended with the same layout.
    fn adopt(&mut self, id: u32) -> Option<()> {
        let task = Task::read(id)?;
        let mut known = Vec::from_iter(self.processes.iter());
        known.sort_by_key(|(_, process)| process.rank);
        let has_ended = |id: u32| {
            let state = Fields::status(id).word("State", 0);
            state.is_none_or(|state: char| matches!(state, 'Z' | 'X'))
        };
        let parent = (known.iter()).rfind(|(id, it)| it.layout == task.layout && has_ended(**id));
        match parent.map(|(id, _)| **id) {
            Some(parent) => self.add_child(parent, id, &task),
            None => {
                self.add_child(self.root, id, &task)?;
                if self.has_run_cargo {
                    self.processes.get_mut(&id)?.role = CargoRole::Tool;
                }
                Some(())
            }
        }
    }

    /// The child starts as a copy of its parent. An `exec` is noticed at its own next call.
    fn add_child(&mut self, parent: u32, id: u32, task: &Task) -> Option<()> {
        let parent = self.processes.get_mut(&parent)?;
        parent.last_child = id;
        let series = match next(&mut self.added) {
            0 => RandomSeries::FIRST,
            _ => parent
                .series
                .branch(Branch::Process, next(&mut parent.children)),
        };
        let child =
            FamilyProcess::new(id, task.started, parent.layout, parent.role.clone(), series);
        let rank = self.added;
        self.processes.insert(id, FamilyProcess { rank, ..child });
        Some(())
    }

    fn on_exec(&mut self, id: u32, task: &Task) -> Option<()> {
        let name = procfs::read(format!("/proc/{id}/comm")).ok()?;
        let process = self.processes.get_mut(&id)?;
        let role = process.role.after_exec(id, name.trim_end());
        let before = mem::replace(&mut process.role, role);
        process.layout = task.layout;
        process.expected.clear();
        self.has_run_cargo |= process.role != CargoRole::Measured;
        if before != CargoRole::Measured && process.role == CargoRole::Measured {
            // The series must not depend on what Cargo had to build, nor on the hash in the file's name.
            let name = name.trim_end().split('-').next()?;
            let series = (name.bytes()).fold(RandomSeries::FIRST, |it, byte| {
                it.branch(Branch::Name, byte.into())
            });
            let earlier = next(self.run_by_cargo.entry(name.to_owned()).or_default());
            let series = series.branch(Branch::Process, earlier);
            (process.series, process.children, process.stray_threads) = (series, 0, 0);
            self.start_thread(id, task, id, series);
        }
        Some(())
    }

    fn prune(&mut self) {
        if self.threads.len() > self.prune_at {
            self.threads.retain(|id, it| Task::lives(*id, it.started));
            // The latest may have left orphans that are yet to be seen.
            let recent = self.added.saturating_sub(SIBLING_RANGE.into());
            (self.processes).retain(|id, it| it.rank > recent || Task::lives(*id, it.started));
            self.prune_at = 2 * self.threads.len() + 1024;
        }
    }
}

fn next(counter: &mut u64) -> u64 {
    mem::replace(counter, *counter + 1)
}
