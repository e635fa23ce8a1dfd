//! A translator: a code cache, its counters and its dispatcher's stack, in one mapping.
//!
//! One thread at a time uses a translator, so generated code needs no lock and no thread-local.

use std::arch::x86_64::_rdtsc;
use std::cell::{Cell, RefCell};
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU64};
use std::{ptr, slice};

use super::lineage::Lineage;
use super::link::Link;
use super::membership::Membership;
use crate::sys::os::signal_lock::SignalLock;
use crate::sys::translate::engine::cache::Cache;
use crate::sys::translate::engine::cache::code_pages::CodePages;
use crate::sys::translate::engine::cache::source::Source;
use crate::sys::translate::engine::context::{Context, Word};
use crate::sys::translate::engine::ledger::Ledger;
use crate::sys::translate::engine::ledger::block_counters::BlockCounters;
use crate::sys::translate::engine::ledger::call_stack::{CallStack, RECENT_TARGETS};
use crate::sys::translate::engine::memory::mapped;
use crate::sys::translate::engine::memory::mapped::READ_WRITE;
use crate::sys::translate::engine::process::Process;
use crate::sys::translate::engine::switch::{call_dispatcher, step_out};
use crate::sys::translate::engine::{cache, watch};
use crate::sys::translate::types::{Obstacle, Stop};
use crate::translate::fragment::Detail;
use crate::translate::layout::TABLE_ENTRIES;
use crate::translate::program::PAGE_BYTES;
use crate::translate::routines::Routines;
use crate::translate::trace::TRACE_BYTES;

const MIB: u64 = 1 << 20;
const TABLE_BYTES: u64 = 8 * TABLE_ENTRIES as u64;

// Offsets in the mapping, from an address that is aligned for the table. The stack comes first, so
// that the inaccessible page before it guards it.
const STACK_TOP: u64 = 2 * MIB;
const TABLE: u64 = STACK_TOP;
const SELF: u64 = TABLE + TABLE_BYTES;
const VECTOR_AREA: u64 = SELF + (size_of::<Translator>() as u64).next_multiple_of(64);
const BLOCK_COUNTERS: u64 = 3 * MIB;
const TRACE: u64 = ROUTINES - TRACE_BYTES;
const RECENT: u64 = TRACE - 16 * RECENT_TARGETS as u64;
const ROUTINES: u64 = 7 * MIB;
const _: () = assert!(BLOCK_COUNTERS + 8 * cache::BLOCK_COUNTERS as u64 <= RECENT);
const CODE: u64 = ROUTINES + PAGE_BYTES;
/// The bound of the cache.
const END: u64 = CODE + 32 * MIB;
const MAPPING_BYTES: u64 = END + TABLE_BYTES;

/// Changing a page of lasting code takes a system call and a page fault, which no CPU does in this
/// many ticks of its time-stamp counter.
const TOO_FEW_TICKS_TO_PATCH: u64 = 1000;

/// What translated code calls when it cannot go on by itself.
pub(crate) type Dispatch = extern "C" fn(&'static Translator);

/// `step_out` returns the address of the context, so that comes first.
#[repr(C)]
pub(crate) struct Translator {
    pub context: Context,
    pub routines: Routines,
    pub process: &'static Process,
    pub membership: Membership,
    /// The one before it in the pool.
    pub older: Link<Self>,
    /// That of the thread which started this one's, while a region there counts it.
    pub parent: Link<Self>,
    pub lineage: Lineage,
    pub dispatch: Dispatch,
    pub ledger: SignalLock<Ledger>,
    /// Whether a part of the totals is in the ledger's counters.
    has_weighted_counters: AtomicBool,
    trace_end: u64,
    pub held: Held,
}

/// What only the thread that holds the translator may touch.
pub(crate) struct Held {
    pub cache: RefCell<Cache>,
    /// The thread's guards. A thread that inherited translation has one more, for as long as it runs.
    pub guards: Cell<u32>,
    /// How many of those want new threads to be translated.
    pub inheriting_guards: Cell<u32>,
    /// How many need the ledger. A thread whose parent's ledger was open has one more.
    pub attributions: Cell<u32>,
    pub counts_branches: Cell<bool>,
    pub is_inherited: Cell<bool>,
    /// Why the thread went on natively.
    pub stop: Cell<Option<Stop>>,
    /// The numbers of the stretch, without and with inheritance. Each is given at its first reading.
    pub stretches: [Cell<Option<u64>>; 2],
    /// The translator of the thread that is being started.
    pub child: Cell<Option<&'static Translator>>,
    idle_since: Cell<u64>,
}

// SAFETY: all but `held` is atomic, is locked or never changes. The pool gives a translator to one thread at a
// time, with acquire and release ordering, and a signal handler gets another. A parent prepares its
// child's before the `clone`, and leaves `held` alone afterwards unless that failed.
unsafe impl Sync for Translator {}

impl Translator {
    /// Has the thread go on natively, and returns the translator that it was running in.
    #[inline(always)]
    pub fn step_out() -> Option<&'static Self> {
        // SAFETY: the address is 0, or that of a translator, which lasts as long as the process.
        unsafe { ptr::with_exposed_provenance::<Self>(step_out()).as_ref() }
    }

    /// It lasts as long as the process.
    pub fn create(
        process: &'static Process,
        dispatch: Dispatch,
    ) -> Result<&'static Self, Obstacle> {
        let mapping = mapped::map(place_near_the_program(), MAPPING_BYTES, libc::PROT_NONE)
            .map_err(Obstacle::Memory)?;
        // SAFETY: the mapping is new, and is unmapped only if nothing came of it.
        unsafe {
            Self::build(mapping.next_multiple_of(TABLE_BYTES), process, dispatch)
                .inspect_err(|_| mapped::unmap(mapping..mapping + MAPPING_BYTES))
        }
    }

    /// # Safety
    /// `END` bytes from `base` on must be fresh pages, which are the translator's if this succeeds.
    unsafe fn build(
        base: u64,
        process: &'static Process,
        dispatch: Dispatch,
    ) -> Result<&'static Self, Obstacle> {
        if VECTOR_AREA + process.vector_state.bytes > BLOCK_COUNTERS {
            return Err(Obstacle::Platform);
        }
        let this = ptr::with_exposed_provenance_mut::<Self>((base + SELF) as usize);
        // SAFETY: the parts do not overlap and are aligned, and zeros are valid for all of them.
        // Each set of code pages has one owner.
        let (context, table, counters, trace, recent, mut routine_pages, pages) = unsafe {
            mapped::protect(base + PAGE_BYTES..base + ROUTINES, READ_WRITE)
                .map_err(Obstacle::Memory)?;
            (
                &(*this).context,
                &*((base + TABLE) as *const [Word; TABLE_ENTRIES]),
                slice::from_raw_parts(
                    (base + BLOCK_COUNTERS) as *const Word,
                    cache::BLOCK_COUNTERS,
                ),
                slice::from_raw_parts((base + TRACE) as *const Word, TRACE_BYTES as usize / 8),
                &*((base + RECENT) as *const [[Word; 2]; RECENT_TARGETS]),
                CodePages::new(base + ROUTINES..base + CODE),
                CodePages::new(base + CODE..base + END),
            )
        };
        mapped::populate(base + TABLE..base + SELF);
        let layout = context.layout(
            call_dispatcher as *const () as u64,
            base + BLOCK_COUNTERS,
            base + TABLE,
        );
        let install = |code: &[u8]| routine_pages.write(&mut [(base + ROUTINES, code)]);
        let (routines, installed) = Routines::generate(&layout, base + ROUTINES, install);
        installed.map_err(Obstacle::ExecutableMemory)?;

        context.stack_top.set(base + STACK_TOP);
        context.vector_area.set(base + VECTOR_AREA);
        context.vector_parts.set(process.vector_state.parts.into());
        context.dispatch.set(dispatch as usize as u64);
        context.enter.set(routines.enter);
        context.resume.set(routines.resume);
        watch::watch_the_usual(context);
        let source = Source::new(process, &context.mappings_in_doubt);
        let ledger = Ledger::new(
            BlockCounters::new(context, counters),
            CallStack::new(context, trace, recent),
        );
        // SAFETY: this writes each field but the context, which is valid already.
        unsafe {
            (&raw mut (*this).routines).write(routines);
            (&raw mut (*this).process).write(process);
            (&raw mut (*this).membership).write(Membership::held());
            (&raw mut (*this).older).write(Link::new());
            (&raw mut (*this).parent).write(Link::new());
            (&raw mut (*this).lineage).write(Lineage::default());
            (&raw mut (*this).dispatch).write(dispatch);
            (&raw mut (*this).has_weighted_counters).write(AtomicBool::new(false));
            (&raw mut (*this).trace_end).write(base + ROUTINES);
            (&raw mut (*this).ledger).write(SignalLock::new(ledger));
            let cache = Cache::new(source, &(*this).ledger, layout, routines, pages, table);
            (&raw mut (*this).held).write(Held::new(cache));
            Ok(&*this)
        }
    }

    /// Readies it for a thread that has been running natively, with one guard.
    #[inline]
    pub fn begin_stretch(&self, detail: Detail) {
        self.set_detail(detail);
        let held = &self.held;
        held.guards.set(1);
        held.inheriting_guards.set(0);
        held.attributions.set(0);
        held.counts_branches.set(false);
        held.is_inherited.set(false);
        held.stop.set(None);
        held.stretches.iter().for_each(|stretch| stretch.set(None));

        let mut cache = held.cache.borrow_mut();
        cache.source.distrust_mappings();
        // The check takes a system call, which would be most of the cost of spans in a row.
        if ticks().wrapping_sub(held.idle_since.get()) > TOO_FEW_TICKS_TO_PATCH
            && !cache.source.holds_after_native_code()
        {
            cache.empty();
        }
    }

    /// Call it when the thread leaves translation at the end of a region, and so was watched until now.
    #[inline]
    pub fn end_stretch(&self) {
        self.held.idle_since.set(ticks());
    }

    #[inline]
    pub fn count_branches(&self) {
        self.held.counts_branches.set(true);
        self.held.cache.borrow_mut().count_branches();
    }

    #[inline]
    pub fn detail(&self) -> Detail {
        self.held.cache.borrow().detail()
    }

    #[inline]
    pub fn set_detail(&self, detail: Detail) {
        if self.detail() != detail {
            self.held.cache.borrow_mut().change_detail(detail);
            (self.has_weighted_counters).store(detail == Detail::Addresses, Relaxed);
            self.context.enter.set(match detail {
                Detail::Calls(_) => self.routines.enter_traced,
                Detail::Totals | Detail::Addresses => self.routines.enter,
            });
        }
    }

    /// Instructions and branches.
    #[inline]
    pub fn totals(&self) -> [u64; 2] {
        match self.has_weighted_counters.load(Relaxed) {
            true => self.ledger.with(|ledger| ledger.counters.totals()),
            false => self.context.totals(),
        }
    }

    pub fn make_room_in_trace(&self) {
        if self.context.trace_cursor.get() == self.trace_end {
            self.ledger.with(Ledger::settle_trace);
        }
    }
}

impl Held {
    fn new(cache: Cache) -> Self {
        Self {
            cache: RefCell::new(cache),
            guards: Cell::default(),
            inheriting_guards: Cell::default(),
            attributions: Cell::default(),
            counts_branches: Cell::default(),
            is_inherited: Cell::default(),
            stop: Cell::default(),
            stretches: Default::default(),
            child: Cell::default(),
            idle_since: Cell::default(),
        }
    }
}

pub(crate) fn ticks() -> u64 {
    // SAFETY: every x86-64 CPU has the instruction.
    unsafe { _rdtsc() }
}

/// An address from which the program's data is within reach of a 32-bit displacement, or else 0.
/// Its heap grows upwards, so the room below it is free.
fn place_near_the_program() -> u64 {
    const LEFT_FOR_THE_PROGRAM: u64 = 512 * MIB;
    const PLACES: u64 = 24;
    static TAKEN: AtomicU64 = AtomicU64::new(0);

    let program = step_out as *const () as u64;
    let place = 1 + TAKEN.fetch_add(1, Relaxed) % PLACES;
    (program - program % PAGE_BYTES).saturating_sub(LEFT_FOR_THE_PROGRAM + place * MAPPING_BYTES)
}
