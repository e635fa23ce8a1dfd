//! Where everything lies in a cache's memory. Both hosts map the same layout, each in its own way.

use std::ffi::{c_int, c_long};
use std::ops::Range;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed, Release};

use super::weights::{Quantities, Quantity, Weights};

pub(crate) const PAGE_BYTES: u64 = 4096;
const MIB: u64 = 1 << 20;

/// An addition to memory waits for the one before it, so copies spread theirs over this many totals.
pub(crate) const TOTALS: usize = 32;
/// How many different places may start a thread or a process in a region. libc has about five.
pub(crate) const CLONE_SITES: usize = 32;
/// A command's filter knows which of the system calls below this number are watched.
pub(crate) const EXACT_SYSCALLS: usize = 512;
/// More would not stay in the CPU's cache.
pub(crate) const TRACE_BYTES: u64 = 240 << 10;
/// The two logs are read once they hold this much together. The block that fills them may write past it.
pub(crate) const LOG_BYTES: u64 = 128 << 10;
pub(crate) const LOG_ROOM: u64 = LOG_BYTES + PAGE_BYTES;
/// A table has an entry for each value of an address's low 16 bits, and is aligned to its size.
const TABLE_ENTRIES: usize = 1 << 16;
const TABLE_BYTES: u64 = 8 * TABLE_ENTRIES as u64;

// Offsets from the start of the memory.
const RETURN_POINTS: u64 = 2 * TABLE_BYTES;
const SLOTS: u64 = RETURN_POINTS + 4 * TABLE_ENTRIES as u64;
const CHILDREN: u64 = SLOTS + 512;
const WATCHED_SYSCALLS: u64 = CHILDREN + 8 * CLONE_SITES as u64;
const EXACTLY_WATCHED_SYSCALLS: u64 = WATCHED_SYSCALLS + 256;
const WATCHED_FUTEXES: u64 = EXACTLY_WATCHED_SYSCALLS + EXACT_SYSCALLS as u64;
const FIRST_TOTAL: u64 = WATCHED_FUTEXES + 256;
const TRACE: u64 = SLOTS + PAGE_BYTES;
const LOGS: u64 = TRACE + TRACE_BYTES;
const COUNTERS: u64 = LOGS + 2 * LOG_ROOM;
const ROUTINES: u64 = 12 * MIB;
const COPIES: u64 = 44 * MIB;
const _: () = assert!(FIRST_TOTAL + 8 * (TOTALS * Quantity::OF_BLOCKS.len()) as u64 <= TRACE);

/// A part of the memory that is used from its start on, so that a host can map it as it fills.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Area {
    /// The tables, the slots and the totals, and then the counters.
    Data,
    /// A page of routines, and then the stubs. Most stubs never run, so they lie apart from the copies.
    Stubs,
    Copies,
}

impl Area {
    pub const ALL: [Self; 3] = [Self::Data, Self::Stubs, Self::Copies];

    pub const fn offsets(self) -> Range<u64> {
        match self {
            Self::Data => 0..ROUTINES,
            Self::Stubs => ROUTINES..COPIES,
            Self::Copies => COPIES..Layout::BYTES,
        }
    }

    /// What must be usable before a cache is made.
    pub const fn fixed_bytes(self) -> u64 {
        match self {
            Self::Data => COUNTERS,
            Self::Stubs => PAGE_BYTES,
            Self::Copies => 0,
        }
    }
}

/// The landings of indirect jumps or of indirect calls, by target.
#[derive(Clone, Copy)]
pub(crate) enum BranchTable {
    Jumps,
    Calls,
}

/// How much of a table is in use.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum TableSize {
    /// A look-up takes a little longer, and a thread that runs little code needs little memory.
    Small,
    Large,
}

impl TableSize {
    fn entries(self) -> usize {
        match self {
            Self::Small => 1 << 8,
            Self::Large => TABLE_ENTRIES,
        }
    }

    fn position(self, target: u64) -> usize {
        match self {
            // The low four bits of most functions are 0.
            Self::Small => usize::from((target as u16).wrapping_mul(17) >> 8),
            Self::Large => target as usize % TABLE_ENTRIES,
        }
    }
}

#[derive(Clone, Copy)]
pub(crate) enum FutexStop {
    Never,
    WithTimeout,
    Always,
}

/// What probes write to.
#[derive(Clone, Copy)]
pub(crate) enum Log {
    Values,
    Branches,
}

impl Log {
    pub fn cursor(self) -> Slot {
        match self {
            Self::Values => Slot::ValueCursor,
            Self::Branches => Slot::BranchCursor,
        }
    }
}

/// The words through which generated code and its host talk to each other.
///
/// Each group has cache lines of its own, since a line that both sides write must pass between their CPUs.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Slot {
    /// The first of the registers that generated code puts aside. The architecture numbers them.
    Registers = 0,
    /// The checked copy that finds this below 0 asks to have its page guarded.
    ChecksUntilSample = 17,
    /// The return address of an indirect call, whose scratch registers are both taken.
    PendingReturn,
    /// The signals that are blocked during a trap, and those that the program had blocked.
    TrapMask,
    ProgramMask,
    /// Where the trace's next record goes.
    TraceCursor,
    /// Where each log's next record goes.
    ValueCursor,
    BranchCursor,

    /// Nonzero while a worker waits for `Request`.
    IsHeard = 24,
    /// Nonzero while code that is not fixed may have changed, or lost its right to run.
    MappingsInDoubt,
    /// What a region's dispatcher is given, and what the way out of a region returns.
    Owner,
    /// The program's address after a system call that a region's routine makes.
    AfterSyscall,
    /// Where the thread that starts this cache's thread goes after `clone`.
    Spawner,
    /// Nonzero if a command's filter must let no system call go.
    StopsAtEveryCall,
    /// Nonzero while the tables are [small](TableSize::Small).
    HasSmallTables,

    /// Why the thread is in its trap: the number of a stub, or a reserved value.
    Exit = 32,
    /// The target of an indirect branch that has no landing, or of a traced call.
    MissedTarget,
    /// A futex, which is 1 from when a command's thread asks until it is answered or stopped.
    Request,
    /// Where the thread goes on, or 0.
    Answer,
    /// The CPU on which the thread last woke its worker.
    Cpu,
    /// How many more returns may miss their return point before that table is made large.
    SpareMisses,
}

/// The addresses in one cache's memory, as its thread sees them.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Layout {
    base: u64,
}

impl Layout {
    pub const BYTES: u64 = 140 * MIB;
    /// Under a counting clock, the [board](super::board) is mapped just after a command's cache.
    pub const BOARD_BYTES: u64 = MIB;
    pub const ALIGNMENT: u64 = MIB;

    /// `base` must be a multiple of [`ALIGNMENT`](Self::ALIGNMENT).
    pub const fn at(base: u64) -> Self {
        Self { base }
    }

    pub fn range(self) -> Range<u64> {
        self.base..self.base + Self::BYTES
    }

    pub fn board(self) -> Range<u64> {
        self.range().end..self.range().end + Self::BOARD_BYTES
    }

    pub fn area(self, area: Area) -> Range<u64> {
        self.base + area.offsets().start..self.base + area.offsets().end
    }

    pub fn table(self, table: BranchTable) -> u64 {
        self.base + table as u64 * TABLE_BYTES
    }

    /// The two tables of landings.
    pub fn landing_tables(self) -> Range<u64> {
        self.base..self.base + RETURN_POINTS
    }

    /// The 32 bits that lead a return to `address` to a copy.
    pub fn return_point(self, size: TableSize, address: u64) -> u64 {
        self.base + RETURN_POINTS + 4 * (address % size.entries() as u64)
    }

    pub fn slot(self, slot: Slot) -> u64 {
        self.base + SLOTS + 8 * slot as u64
    }

    /// The word that holds the address at which the child of a clone site goes on.
    pub fn child_resumes_at(self, site: usize) -> u64 {
        self.base + CHILDREN + 8 * site as u64
    }

    /// A byte for each value of a system call number's low 8 bits, which is nonzero if it is watched.
    pub fn watched_syscalls(self) -> u64 {
        self.base + WATCHED_SYSCALLS
    }

    /// The same for whole numbers.
    pub fn exactly_watched_syscalls(self) -> u64 {
        self.base + EXACTLY_WATCHED_SYSCALLS
    }

    /// A [`FutexStop`] for each value of an operation's low 8 bits.
    pub fn watched_futexes(self) -> u64 {
        self.base + WATCHED_FUTEXES
    }

    pub fn total(self, quantity: Quantity, which: usize) -> u64 {
        self.base + FIRST_TOTAL + 8 * (TOTALS * quantity as usize + which) as u64
    }

    pub fn trace(self) -> Range<u64> {
        self.base + TRACE..self.base + LOGS
    }

    pub fn log(self, log: Log) -> u64 {
        self.base + LOGS + log as u64 * LOG_ROOM
    }

    pub fn counter(self, number: usize) -> u64 {
        self.base + COUNTERS + 8 * number as u64
    }
}

/// A word that generated code may change at any time.
#[repr(transparent)]
#[derive(Default)]
pub(crate) struct Word(AtomicU64);

impl From<u64> for Word {
    fn from(value: u64) -> Self {
        Self(value.into())
    }
}

impl Word {
    #[inline]
    pub fn get(&self) -> u64 {
        self.0.load(Acquire)
    }

    /// For a word that an earlier [`get`](Self::get) has shown to be written.
    #[inline]
    pub fn peek(&self) -> u64 {
        self.0.load(Relaxed)
    }

    #[inline]
    pub fn set(&self, value: u64) {
        self.0.store(value, Release);
    }

    /// Returns the greater of the word and `value`, which the word then holds.
    pub fn raise_to(&self, value: u64) -> u64 {
        self.0.fetch_max(value, AcqRel).max(value)
    }
}

/// The usable part of [`Area::Data`], wherever this process has it.
#[derive(Clone, Copy)]
pub(crate) struct Data<'a> {
    pub layout: Layout,
    pub words: &'a [Word],
}

impl<'a> Data<'a> {
    #[inline]
    pub fn words_at(self, address: u64, count: usize) -> &'a [Word] {
        &self.words[(address - self.layout.base) as usize / 8..][..count]
    }

    #[inline]
    pub fn word_at(self, address: u64) -> &'a Word {
        &self.words_at(address, 1)[0]
    }

    #[inline]
    pub fn get(self, slot: Slot) -> u64 {
        self.word_at(self.layout.slot(slot)).get()
    }

    #[inline]
    pub fn set(self, slot: Slot, value: u64) {
        self.word_at(self.layout.slot(slot)).set(value);
    }

    pub fn table(self, table: BranchTable, size: TableSize) -> &'a [Word] {
        self.words_at(self.layout.table(table), size.entries())
    }

    pub fn forget_return_points(self, size: TableSize) {
        let pairs = self.words_at(self.layout.return_point(size, 0), size.entries() / 2);
        pairs.iter().for_each(|it| it.set(0));
    }

    pub fn table_entry(self, table: BranchTable, size: TableSize, target: u64) -> &'a Word {
        &self.table(table, size)[size.position(target)]
    }

    /// What the copies have added to the totals. Those that are not `wanted` read as 0.
    #[inline]
    pub fn totals(self, wanted: Quantities) -> Weights {
        let mut sums = Weights::default();
        for &quantity in Quantity::OF_BLOCKS
            .iter()
            .filter(|it| wanted.contains(**it))
        {
            let totals = self.words_at(self.layout.total(quantity, 0), TOTALS);
            sums.0[quantity as usize] = totals.iter().map(Word::get).fold(0, u64::wrapping_add);
        }
        sums
    }

    /// The cache's thread must not be running in it.
    pub fn add_to_totals(self, amount: Weights) {
        for &quantity in Quantity::OF_BLOCKS {
            let total = self.word_at(self.layout.total(quantity, 0));
            total.set(total.get().wrapping_add(amount[quantity]));
        }
    }

    /// Has the thread stop before just these system calls, and any others with the same low byte.
    pub fn watch(self, syscalls: impl IntoIterator<Item = c_long>) {
        let mut is_watched = [0; 256 + EXACT_SYSCALLS];
        for number in syscalls {
            is_watched[number as usize % 256] = 1;
            is_watched[256 + number as usize % EXACT_SYSCALLS] = 1;
        }
        self.set_bytes(self.layout.watched_syscalls(), &is_watched);
    }

    /// Says which operations stop a command's thread, if `futex` is watched.
    pub fn watch_futexes(self, stop: impl Fn(c_int) -> FutexStop) {
        let stops: [u8; 256] = std::array::from_fn(|it| stop(it as c_int) as u8);
        self.set_bytes(self.layout.watched_futexes(), &stops);
    }

    fn set_bytes(self, address: u64, all: &[u8]) {
        for (word, bytes) in (self.words_at(address, all.len() / 8).iter()).zip(all.as_chunks().0) {
            word.set(u64::from_ne_bytes(*bytes));
        }
    }
}
