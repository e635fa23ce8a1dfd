//! A translator: a code cache, its memory and its dispatcher's stack.
//!
//! One thread at a time uses a translator, so generated code needs no lock and no thread-local.

use std::arch::x86_64::_rdtsc;
use std::cell::{Cell, RefCell, RefMut};
use std::ops::Deref;
use std::ptr;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

use allocator_api2::boxed::Box;

use super::lineage::Lineage;
use super::link::Link;
use super::membership::Membership;
use crate::sys::missing::Missing;
use crate::sys::os::Errno;
use crate::sys::os::signal_lock::SignalLock;
use crate::sys::translate::engine::host::RegionHost;
use crate::sys::translate::engine::host::memory::{CacheMemory, CodeWriter};
use crate::sys::translate::engine::host::source::CodeSource;
use crate::sys::translate::engine::ledger::Ledger;
use crate::sys::translate::engine::ledger::boundaries::Boundaries;
use crate::sys::translate::engine::pages::{self, Pages};
use crate::sys::translate::engine::process::Process;
use crate::sys::translate::engine::switch::{
    ASYNCHRONOUS_SIGNALS, StackTop, call_dispatcher, run_on_stack, step_out, way_out,
};
use crate::sys::translate::engine::watched;
use crate::sys::translate::types::{CannotTranslate, Request};
use crate::translate::arch::{Assembler, RegionRoutines, Routines, TrapKind};
use crate::translate::cache::{Cache, Counting};
use crate::translate::host::PAGE_BYTES;
use crate::translate::layout::{Area, Data, Slot, TableSize};
use crate::translate::weights::{Quantities, Quantity, Weights};

/// Changing a page of lasting code takes a system call and a page fault, which no CPU does in this
/// many ticks of its time-stamp counter.
const TOO_FEW_TICKS_TO_PATCH: u64 = 1000;

/// A region of fewer ticks than this would be slowed much by a few system calls.
const SHORT_REGION_TICKS: u64 = 50_000;

/// What translated code calls when it cannot go on by itself.
pub(crate) type Dispatch = extern "C" fn(&'static Translator);

/// How much a thread may have done natively since it left its translator.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum TimeAway {
    Brief,
    Long,
    WithPageFault,
}

/// What a region wants to know. Each level includes the one before it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Detail {
    Totals,
    /// How often each instruction runs.
    Addresses,
    /// A trace of each transfer from one function to another.
    Calls(Boundaries),
}

impl Detail {
    pub fn boundaries(self) -> Option<Boundaries> {
        match self {
            Self::Calls(boundaries) => Some(boundaries),
            Self::Totals | Self::Addresses => None,
        }
    }

    fn counting(self, quantities: Quantities) -> Counting {
        Counting {
            quantities: quantities | Quantities::BY_CLASS,
            totals: match self {
                Self::Totals => quantities,
                Self::Addresses => Quantities::NONE,
                Self::Calls(_) => Quantities::only(Quantity::Instructions),
            },
            shared_total: None,
            has_single_totals: self != Self::Totals,
            by_address: self != Self::Totals,
            traces_calls: self.boundaries().is_some(),
        }
    }
}

/// It is not `Sync`, so a reference to it stays with the thread that [`Shared::try_hold`] gave it to.
pub(crate) struct Translator {
    shared: Shared,
    pub held: Held,
}

/// What any thread may use.
pub(crate) struct Shared {
    pub memory: CacheMemory,
    pub routines: RegionRoutines,
    pub process: &'static Process,
    pub membership: Membership,
    /// The one before it in the pool.
    pub older: Link<Self>,
    /// That of the thread which started this one's, while a region there counts it.
    pub parent: Link<Self>,
    pub lineage: Lineage,
    pub dispatch: Dispatch,
    /// `None` in a child that was forked while another thread was changing it.
    ledger: SignalLock<Option<Ledger>>,
    /// Whether its thread has run natively since its source was last told.
    has_run_natively: AtomicBool,
    /// Whether a handler has run in this stretch, or a task has started that shares its memory.
    has_company: AtomicBool,
    /// Whether a part of the totals is in the cache's counters or logs.
    totals_need_ledger: AtomicBool,
}

/// What only the thread that holds the translator may touch.
pub(crate) struct Held {
    source: RefCell<CodeSource>,
    detail: Cell<Detail>,
    /// What the copies count. A cheap quantity stays, as dropping it would cost more than it saves.
    counted: Cell<Quantities>,
    /// What the regions of this stretch want.
    pub wanted: Cell<Quantities>,
    /// What all the threads count that they have started.
    pub of_descendants: Cell<Quantities>,
    /// The routine that leads into the cache.
    pub enter: Cell<u64>,
    /// The thread's guards. A thread that inherited translation has one more, for as long as it runs.
    pub guards: Cell<u32>,
    /// How many of those want new threads to be translated.
    pub inheriting_guards: Cell<u32>,
    /// How many need the ledger. A thread whose parent's ledger was open has one more.
    pub attributions: Cell<u32>,
    pub is_inherited: Cell<bool>,
    /// Why the thread went on natively.
    pub stop: Cell<Option<Missing>>,
    /// The numbers of the stretch, without and with inheritance. Each is given at its first reading.
    pub stretches: [Cell<Option<u64>>; 2],
    /// The translator of the thread that is being started.
    pub child: Cell<Option<&'static Shared>>,
    unwatched_since: Cell<u64>,
    /// When the thread came back, if it had been away only briefly.
    hurried_back_at: Cell<Option<u64>>,
}

impl Deref for Translator {
    type Target = Shared;

    fn deref(&self) -> &Shared {
        &self.shared
    }
}

impl Shared {
    /// Gives the translator to this thread, if no other holds it.
    #[inline]
    pub fn try_hold(&self) -> Option<&'static Translator> {
        let owner = self
            .membership
            .try_hold()
            .then(|| self.memory.data().get(Slot::Owner))?;
        // SAFETY: the slot has the address of the translator, which lasts as long as the process. The
        // membership gives it to one thread at a time, with acquire and release ordering. A parent
        // prepares its child's before the `clone`, and keeps only the shared part.
        unsafe { ptr::with_exposed_provenance::<Translator>(owner as usize).as_ref() }
    }

    /// Has the thread look at the mappings before it runs any more code that is not fixed.
    #[inline]
    pub fn doubt_mappings(&self) {
        self.has_run_natively.store(true, Relaxed);
        self.memory.data().set(Slot::MappingsInDoubt, 1);
    }

    /// Has no code be revocable for the rest of the stretch. Returns whether that is news.
    pub fn expect_unseen_changes(&self) -> bool {
        let is_news = !self.has_company.swap(true, Relaxed);
        if is_news {
            self.doubt_mappings();
        }
        is_news
    }

    pub fn with_ledger<T>(&self, work: impl FnOnce(&mut Ledger, Data) -> T) -> Result<T, Missing> {
        // The memory grows under the lock, with the counters.
        let work = |ledger: &mut Ledger| work(ledger, self.memory.data());
        (self.ledger).with(|ledger| ledger.as_mut().map(work).ok_or(Missing::Escaped))
    }

    /// Those that are not `wanted` mean nothing.
    #[inline]
    pub fn totals(&self, wanted: Quantities) -> Weights {
        match self.totals_need_ledger.load(Relaxed) {
            true => {
                (self.with_ledger(|ledger, data| ledger.cache.totals(data))).unwrap_or_default()
            }
            false => self.memory.data().totals(wanted),
        }
    }
}

impl Translator {
    /// Has the thread go on natively, and returns the translator that it was running in.
    #[inline(always)]
    pub fn step_out() -> Option<&'static Self> {
        // SAFETY: the address is 0, or that of the translator which this thread holds.
        unsafe { ptr::with_exposed_provenance::<Self>(step_out()).as_ref() }
    }

    /// It lasts as long as the process.
    pub fn create(
        process: &'static Process,
        dispatch: Dispatch,
        tables: TableSize,
    ) -> Result<&'static Self, CannotTranslate> {
        let memory =
            CacheMemory::new(way_out as *const () as u64).map_err(|errno| match errno {
                Errno(libc::EACCES | libc::EPERM) => CannotTranslate::ExecutableMemory(errno),
                _ => CannotTranslate::Memory(errno),
            })?;
        let (stack, above) = (
            memory.stack(),
            size_of::<StackTop>() as u64 + process.vector_state.bytes,
        );
        let top = stack.end - above.next_multiple_of(PAGE_BYTES);
        let parts = StackTop {
            dispatch: dispatch as usize,
            vector_parts: process.vector_state.parts,
        };
        let (mut memory, mut built) = (Some(memory), Err(CannotTranslate::Platform));
        // SAFETY: the top is aligned to a page. Nothing else uses the stack yet, and a panic would abort.
        unsafe {
            ptr::with_exposed_provenance_mut::<StackTop>(top as usize).write(parts);
            run_on_stack(top, &mut || {
                built = Self::build(process, dispatch, &mut memory, top, tables)
            });
            // Building takes far more of it than dispatching.
            pages::discard(stack.start..top);
        }
        if let Some(unused) = memory {
            unused.unmap();
        }
        built
    }

    /// It takes the memory only if it succeeds.
    #[inline(never)]
    fn build(
        process: &'static Process,
        dispatch: Dispatch,
        unused: &mut Option<CacheMemory>,
        stack: u64,
        tables: TableSize,
    ) -> Result<&'static Self, CannotTranslate> {
        const NO_MEMORY: CannotTranslate = CannotTranslate::Memory(Errno(libc::ENOMEM));
        let place = Box::try_new_uninit_in(Pages).map_err(|_| NO_MEMORY)?;
        let memory = unused.as_ref().ok_or(NO_MEMORY)?;
        let origin = memory.layout.area(Area::Stubs).start;
        let mut code = Assembler::new(memory.layout, origin);
        let dispatcher = call_dispatcher as *const () as u64;
        let routines = Routines::generate(&mut code, TrapKind::InProcess { dispatcher, stack });
        let own_routines = RegionRoutines::generate(&mut code, &routines);
        let installed = code
            .finish()
            .map_err(|_| Errno(libc::ENOSPC))
            .and_then(|bytes| {
                // SAFETY: the memory is new, and the code is the translator's.
                let mut writer = unsafe { CodeWriter::new(memory) };
                writer.write(origin, bytes);
                writer.seal()
            });
        installed.map_err(CannotTranslate::ExecutableMemory)?;

        let memory = unused.take().ok_or(NO_MEMORY)?;
        let data = memory.data();
        if tables == TableSize::Large {
            pages::populate(memory.layout.landing_tables());
        }
        data.set(Slot::TrapMask, ASYNCHRONOUS_SIGNALS);
        data.watch(watched::usual());
        let counted = Quantities::only(Quantity::Instructions);
        let cache = Cache::new(data, routines, Detail::Totals.counting(counted), tables);
        let held = Held {
            source: RefCell::new(CodeSource::new(process)),
            detail: Cell::new(Detail::Totals),
            counted: Cell::new(counted),
            wanted: Cell::default(),
            of_descendants: Cell::new(Quantities::ALL),
            enter: Cell::new(own_routines.enter[0]),
            guards: Cell::default(),
            inheriting_guards: Cell::default(),
            attributions: Cell::default(),
            is_inherited: Cell::default(),
            stop: Cell::default(),
            stretches: Default::default(),
            child: Cell::default(),
            unwatched_since: Cell::default(),
            hurried_back_at: Cell::default(),
        };
        let shared = Shared {
            memory,
            routines: own_routines,
            process,
            membership: Membership::held(),
            older: Link::new(),
            parent: Link::new(),
            lineage: Lineage::default(),
            dispatch,
            ledger: SignalLock::new(Some(Ledger::new(cache)), ASYNCHRONOUS_SIGNALS),
            has_run_natively: AtomicBool::new(false),
            has_company: AtomicBool::new(false),
            totals_need_ledger: AtomicBool::new(false),
        };
        let this: &Self = Box::leak(place).write(Self { shared, held });
        let address = ptr::from_ref(this).expose_provenance();
        this.memory.data().set(Slot::Owner, address as u64);
        Ok(this)
    }

    pub fn source(&self) -> RefMut<'_, CodeSource> {
        let mut source = self.held.source.borrow_mut();
        if self.has_run_natively.swap(false, Relaxed) {
            source.mark_outdated();
            source.has_company = self.has_company.load(Relaxed);
        }
        source
    }

    /// Lets `work` change the cache, which the thread must not be running in.
    pub fn with_cache<T>(
        &self,
        work: impl FnOnce(&mut Cache<Pages>, &mut RegionHost) -> T,
    ) -> Result<T, Missing> {
        self.with_ledger(|Ledger { cache, settled, .. }, _| {
            let mut host = RegionHost {
                memory: &self.memory,
                // SAFETY: this thread holds the translator and is here, and the cache writes only
                // copies. The routines, which other threads may run, have a page of their own.
                writer: unsafe { CodeWriter::new(&self.memory) },
                source: &mut self.source(),
                settled,
                leave: self.routines.leave,
            };
            host.source.forget_last_page();
            let result = work(cache, &mut host);
            if host.writer.seal().is_err() || cache.is_stale() {
                cache.empty(&mut host);
                return Err(Missing::NoMemory);
            }
            Ok(result)
        })?
    }

    /// Readies it for a thread that has been running natively, with one guard. `None` if it is spoilt.
    #[inline]
    pub fn begin_stretch(&self, detail: Detail) -> Option<TimeAway> {
        self.set_detail(detail);
        self.has_company.store(false, Relaxed);
        let held = &self.held;
        held.guards.set(1);
        held.inheriting_guards.set(0);
        held.attributions.set(0);
        held.wanted.set(Quantities::NONE);
        held.of_descendants.set(Quantities::ALL);
        held.is_inherited.set(false);
        held.stop.set(None);
        held.stretches.iter().for_each(|stretch| stretch.set(None));
        self.resume_watching()
    }

    /// Call it when the thread leaves translation, and so has been watched until now.
    #[inline]
    pub fn stop_watching(&self) {
        self.held.unwatched_since.set(ticks());
    }

    /// Catches up with what native code may have changed. `None` if a fork has spoilt the translator.
    #[inline]
    pub fn resume_watching(&self) -> Option<TimeAway> {
        self.doubt_mappings();
        let now = ticks();
        let was_brief = now.wrapping_sub(self.held.unwatched_since.get()) <= TOO_FEW_TICKS_TO_PATCH;
        self.held.hurried_back_at.set(was_brief.then_some(now));
        // Looking takes system calls, which would be most of the cost of spans in a row.
        if was_brief {
            Some(TimeAway::Brief)
        } else {
            self.look_for_changes()
        }
    }

    #[inline(never)]
    fn look_for_changes(&self) -> Option<TimeAway> {
        let mut source = self.held.source.borrow_mut();
        if !self.ledger.is_intact() {
            return None;
        } else if !source.has_copies() {
            // Counting the faults takes longer with every thread.
            return Some(TimeAway::WithPageFault);
        } else if !source.has_faulted() {
            return Some(TimeAway::Long);
        } else if !source.holds_after_native_code() {
            drop(source);
            self.with_cache(|cache, host| cache.empty(host)).ok()?;
        }
        Some(TimeAway::WithPageFault)
    }

    /// Whether the region that is ending is one of many short ones in a row. Call it after
    /// [`stop_watching`](Self::stop_watching).
    #[inline]
    pub fn is_in_burst(&self) -> bool {
        let end = self.held.unwatched_since.get();
        (self.held.hurried_back_at.get())
            .is_some_and(|start| end.wrapping_sub(start) < SHORT_REGION_TICKS)
    }

    #[inline]
    pub fn count_also(&self, quantities: Quantities) {
        let held = &self.held;
        held.wanted.update(|wanted| wanted | quantities);
        let needed = held.counted.get().within(Quantities::BY_CLASS) | held.wanted.get();
        if held.counted.replace(needed) != needed {
            self.update_counting();
        }
    }

    /// Fails if an outer region has started threads that do not count what is requested.
    #[inline]
    pub fn check_descendants(&self, request: Request) -> Result<(), Missing> {
        let lacks = request.inherit && !self.held.of_descendants.get().includes(request.quantities);
        if lacks {
            Err(Missing::BadNesting)
        } else {
            Ok(())
        }
    }

    #[inline]
    pub fn detail(&self) -> Detail {
        self.held.detail.get()
    }

    #[inline]
    pub fn set_detail(&self, detail: Detail) {
        if self.held.detail.replace(detail) != detail {
            self.update_counting();
        }
    }

    #[cold]
    fn update_counting(&self) {
        let counting = self.detail().counting(self.held.counted.get());
        let _ = self.with_cache(|cache, host| {
            let boundaries = self.detail().boundaries();
            let before = std::mem::replace(&mut host.settled.boundaries, boundaries);
            if (cache.counting(), before) != (counting, boundaries) {
                cache.start_counting(host, counting);
            }
        });
        let need_ledger = counting.by_address || counting.quantities.need_probes();
        self.totals_need_ledger.store(need_ledger, Relaxed);
        (self.held.enter).set(self.routines.enter[usize::from(counting.traces_calls)]);
    }
}

pub(crate) fn ticks() -> u64 {
    // SAFETY: every x86-64 CPU has the instruction.
    unsafe { _rdtsc() }
}
