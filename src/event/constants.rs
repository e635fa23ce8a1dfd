//! The typed constants of [`Event`].

use super::cache::{CacheEvent, CacheId, CacheOperation, CacheResult};
use super::definition::Event;
use super::encoding::{Hardware, Software};
use super::source::{Source, Subtrahend};
use crate::translate::weights::Quantity;

const fn hardware(event: Hardware) -> Event {
    Event::unmodified(Source::Hardware(event))
}

const fn software(event: Software) -> Event {
    Event::unmodified(Source::Software(event))
}

const fn accesses(cache: CacheId, operation: CacheOperation) -> Event {
    cache_event(cache, operation, CacheResult::Access)
}

const fn misses(cache: CacheId, operation: CacheOperation) -> Event {
    cache_event(cache, operation, CacheResult::Miss)
}

const fn cache_event(cache: CacheId, operation: CacheOperation, outcome: CacheResult) -> Event {
    Event::unmodified(Source::Cache(CacheEvent {
        cache,
        operation,
        outcome,
    }))
}

/// Hardware events. They need a PMU, and few CPUs have all of them.
impl Event {
    /// `instructions:u`: retired instructions. On x86 each interrupt and page fault adds one.
    #[doc(alias = "inst_retired")]
    pub const INSTRUCTIONS: Self = hardware(Hardware::Instructions);
    /// `cycles:u`: core cycles, at whatever frequency the core runs.
    #[doc(alias = "cpu-cycles")]
    pub const CYCLES: Self = hardware(Hardware::Cycles);
    /// `branches:u`: retired branch instructions.
    #[doc(alias = "branch-instructions")]
    pub const BRANCHES: Self = hardware(Hardware::Branches);
    /// `branch-misses:u`: mispredicted branches.
    pub const BRANCH_MISSES: Self = hardware(Hardware::BranchMisses);
    /// `cache-references:u`: cache accesses. Which cache depends on the CPU.
    pub const CACHE_REFERENCES: Self = hardware(Hardware::CacheReferences);
    /// `cache-misses:u`: misses among the [cache references](Self::CACHE_REFERENCES).
    pub const CACHE_MISSES: Self = hardware(Hardware::CacheMisses);
    /// `bus-cycles:u`: cycles of the bus clock.
    pub const BUS_CYCLES: Self = hardware(Hardware::BusCycles);
    /// `ref-cycles:u`: cycles at a fixed reference frequency.
    pub const REF_CYCLES: Self = hardware(Hardware::RefCycles);
    /// `stalled-cycles-frontend:u`: cycles stalled on fetching and decoding.
    #[doc(alias = "idle-cycles-frontend")]
    pub const STALLED_CYCLES_FRONTEND: Self = hardware(Hardware::StalledCyclesFrontend);
    /// `stalled-cycles-backend:u`: cycles stalled on execution or memory.
    #[doc(alias = "idle-cycles-backend")]
    pub const STALLED_CYCLES_BACKEND: Self = hardware(Hardware::StalledCyclesBackend);
}

/// Software events. The kernel counts them, so they need no PMU.
impl Event {
    /// `task-clock`: nanoseconds that the target was on a CPU, in user and kernel mode.
    pub const TASK_CLOCK: Self = software(Software::TaskClock);
    /// `cpu-clock`: nanoseconds of the CPU's own timer, in user and kernel mode.
    pub const CPU_CLOCK: Self = software(Software::CpuClock);
    /// `page-faults:u`: page faults of every kind.
    #[doc(alias = "faults")]
    pub const PAGE_FAULTS: Self = software(Software::PageFaults);
    /// `minor-faults:u`: page faults served without I/O.
    pub const MINOR_FAULTS: Self = software(Software::MinorFaults);
    /// `major-faults:u`: page faults that waited for I/O.
    pub const MAJOR_FAULTS: Self = software(Software::MajorFaults);
    /// `alignment-faults:u`: unaligned accesses that the kernel fixed up.
    pub const ALIGNMENT_FAULTS: Self = software(Software::AlignmentFaults);
    /// `emulation-faults:u`: instructions that the kernel emulated.
    pub const EMULATION_FAULTS: Self = software(Software::EmulationFaults);
    /// `context-switches`: context switches. Needs the right to count kernel mode.
    #[doc(alias = "cs")]
    pub const CONTEXT_SWITCHES: Self = software(Software::ContextSwitches);
    /// `cpu-migrations`: moves to another CPU. Needs the right to count kernel mode.
    #[doc(alias = "migrations")]
    pub const CPU_MIGRATIONS: Self = software(Software::CpuMigrations);
    /// `cgroup-switches`: switches to another cgroup. Needs the right to count kernel mode.
    pub const CGROUP_SWITCHES: Self = software(Software::CgroupSwitches);
    /// `dummy:u`: a placeholder that counts nothing.
    pub const DUMMY: Self = software(Software::Dummy);
    /// `bpf-output:u`: the channel for BPF programs' samples. It counts nothing.
    pub const BPF_OUTPUT: Self = software(Software::BpfOutput);
}

/// The usual cache events. They need a PMU; the other combinations are available by name.
impl Event {
    /// `L1-dcache-loads:u`: loads that reach the level 1 data cache.
    pub const L1_DCACHE_LOADS: Self = accesses(CacheId::L1Data, CacheOperation::Load);
    /// `L1-dcache-load-misses:u`: loads that miss the level 1 data cache.
    pub const L1_DCACHE_LOAD_MISSES: Self = misses(CacheId::L1Data, CacheOperation::Load);
    /// `L1-dcache-stores:u`: stores that reach the level 1 data cache.
    pub const L1_DCACHE_STORES: Self = accesses(CacheId::L1Data, CacheOperation::Store);
    /// `L1-dcache-store-misses:u`: stores that miss the level 1 data cache.
    pub const L1_DCACHE_STORE_MISSES: Self = misses(CacheId::L1Data, CacheOperation::Store);
    /// `L1-icache-loads:u`: fetches that reach the level 1 instruction cache.
    pub const L1_ICACHE_LOADS: Self = accesses(CacheId::L1Instruction, CacheOperation::Load);
    /// `L1-icache-load-misses:u`: fetches that miss the level 1 instruction cache.
    pub const L1_ICACHE_LOAD_MISSES: Self = misses(CacheId::L1Instruction, CacheOperation::Load);
    /// `LLC-loads:u`: loads that reach the last-level cache.
    pub const LLC_LOADS: Self = accesses(CacheId::LastLevel, CacheOperation::Load);
    /// `LLC-load-misses:u`: loads that miss the last-level cache.
    pub const LLC_LOAD_MISSES: Self = misses(CacheId::LastLevel, CacheOperation::Load);
    /// `LLC-stores:u`: stores that reach the last-level cache.
    pub const LLC_STORES: Self = accesses(CacheId::LastLevel, CacheOperation::Store);
    /// `LLC-store-misses:u`: stores that miss the last-level cache.
    pub const LLC_STORE_MISSES: Self = misses(CacheId::LastLevel, CacheOperation::Store);
    /// `dTLB-loads:u`: loads that reach the data TLB.
    pub const DTLB_LOADS: Self = accesses(CacheId::DataTlb, CacheOperation::Load);
    /// `dTLB-load-misses:u`: loads that miss the data TLB.
    pub const DTLB_LOAD_MISSES: Self = misses(CacheId::DataTlb, CacheOperation::Load);
    /// `dTLB-stores:u`: stores that reach the data TLB.
    pub const DTLB_STORES: Self = accesses(CacheId::DataTlb, CacheOperation::Store);
    /// `dTLB-store-misses:u`: stores that miss the data TLB.
    pub const DTLB_STORE_MISSES: Self = misses(CacheId::DataTlb, CacheOperation::Store);
    /// `iTLB-loads:u`: fetches that reach the instruction TLB.
    pub const ITLB_LOADS: Self = accesses(CacheId::InstructionTlb, CacheOperation::Load);
    /// `iTLB-load-misses:u`: fetches that miss the instruction TLB.
    pub const ITLB_LOAD_MISSES: Self = misses(CacheId::InstructionTlb, CacheOperation::Load);
}

/// This crate's own events.
impl Event {
    /// `instructions-minus-irqs:u`: instructions, less the one that each hardware interrupt adds
    /// on x86. It takes two registers, and a CPU that can count its interrupts.
    #[doc(alias = "InstructionsMinusIrqs")]
    ///
    /// The interrupt event is chosen by CPU model, unless [`irq_event`](crate::Builder::irq_event) names
    /// one. The codes come from the vendors' lists and from measureme's and rr's sources. One that is
    /// "Checked at open" is used only if subtracting it makes a known loop's count repeat over several
    /// interrupts.
    ///
    /// | CPU | Code | Standing |
    /// |---|---|---|
    /// | Intel Core 2, Bonnell, Saltwell | `r00c8` | Listed |
    /// | Intel Skylake to Comet Lake, Cascade and Cooper Lake; Sapphire, Emerald and Granite Rapids; Goldmont, Tremont | `r01cb` | Listed |
    /// | Intel Sandy Bridge, Ivy Bridge, Haswell | `r01cb` | Unlisted, tested by measureme |
    /// | Intel Nehalem, Westmere | `r011d` | Checked at open |
    /// | Intel Silvermont, Airmont, Knights Landing and Mill | None: `r01cb` counts stalls | Refused |
    /// | Intel NetBurst | None known | Refused |
    /// | Any other Intel CPU, such as Broadwell, Ice Lake, and Tiger Lake and later laptops | `r01cb` | Checked at open |
    /// | AMD K8 to Jaguar | `r00cf` | Listed |
    /// | AMD Zen, Zen+ | `r002c` | Unlisted, tested by measureme |
    /// | AMD Zen 2 to Zen 6 | `r002c` | Listed |
    /// | Later AMD CPUs, Hygon | `r002c` | Checked at open |
    /// | Other vendors and architectures | None | Refused |
    pub const INSTRUCTIONS_MINUS_IRQS: Self =
        Self::unmodified(Source::InstructionsMinus(Subtrahend::Irqs));
    /// `instructions-minus-r0420:u`: instructions, less an undocumented event of AMD Zen that
    /// seems to count page faults as well as interrupts. Experimental.
    #[doc(alias = "InstructionsMinusRaw0420")]
    pub const INSTRUCTIONS_MINUS_R0420: Self =
        Self::unmodified(Source::InstructionsMinus(Subtrahend::R0420));
    /// `instructions-translated:u`: the exact number of user-mode instructions, found by running
    /// counted copies of the region's code.
    ///
    /// It needs x86-64 Linux and the feature `translate`, but no PMU, no perf events and no privilege.
    /// It opens with [`reader`](crate::Builder::reader) or
    /// [`group_reader`](crate::Builder::group_reader), and goes only with the other translated and
    /// modelled events.
    pub const INSTRUCTIONS_TRANSLATED: Self =
        Self::unmodified(Source::Translated(Quantity::Instructions));
    /// `branches-translated:u`: the exact number of user-mode branch instructions, taken or not. It is
    /// counted as [`INSTRUCTIONS_TRANSLATED`](Self::INSTRUCTIONS_TRANSLATED) is.
    pub const BRANCHES_TRANSLATED: Self = Self::unmodified(Source::Translated(Quantity::Branches));
    /// `loads-translated:u`: the exact number of user-mode instructions that read memory, the stack included.
    /// A `rep` instruction counts once.
    pub const LOADS_TRANSLATED: Self = Self::unmodified(Source::Translated(Quantity::Loads));
    /// `stores-translated:u`: the same for those that write memory.
    pub const STORES_TRANSLATED: Self = Self::unmodified(Source::Translated(Quantity::Stores));
    /// `syscalls-translated:u`: the exact number of system calls.
    pub const SYSCALLS_TRANSLATED: Self = Self::unmodified(Source::Translated(Quantity::Syscalls));
    /// `allocations-translated:u`: the calls that allocate or reallocate memory. Each counts once, however
    /// many allocators it passes through.
    ///
    /// An allocation is seen at the entry of its allocator. The entries of libc, jemalloc, mimalloc,
    /// tcmalloc, C++'s `new` and Rust's global allocator are known by their symbols. If none is found,
    /// there is no count.
    pub const ALLOCATIONS_TRANSLATED: Self =
        Self::unmodified(Source::Translated(Quantity::Allocations));
    /// `allocated-bytes-translated:u`: the bytes that those calls ask for. A reallocation counts its whole
    /// new size.
    pub const ALLOCATED_BYTES_TRANSLATED: Self =
        Self::unmodified(Source::Translated(Quantity::AllocatedBytes));
    /// `cycles-modelled:u`: the cycles that one fixed, modelled CPU would take, with its misses, page faults
    /// and system calls. It is counted by translation, and makes the region several times slower.
    ///
    /// # The modelled CPU
    ///
    /// Each thread has a CPU to itself, whose caches are the size of those of an AMD Zen 4.
    ///
    /// | Part | Model |
    /// |---|---|
    /// | Data caches | 32 KiB, 1 MiB and 32 MiB, of 8, 8 and 16 ways. Lines have 64 bytes, and the oldest is replaced |
    /// | Pages | 4 KiB, with 3,072 in the TLB. They get frames in the order of their first touch, so their addresses do not matter |
    /// | Prefetcher | It follows a page that had one of the last 32 misses. It hides a miss that is within two lines of that one, or repeats its stride |
    /// | Conditional branches | A perceptron of three tables, chosen by the branch alone and with the last 10 and 32 directions |
    /// | Indirect branches | The last target after the same four targets, or else the branch's last. Returns are always predicted |
    ///
    /// | Cost | Cycles |
    /// |---|---|
    /// | An instruction; a multiplication or scalar floating point; a branch | ¼; 1; ½. A load adds ⅛ and a store ¼, and a block is rounded to whole cycles |
    /// | A division or square root; an atomic; a full fence; `cpuid` and the like | 6 to 14; 18; 35; 100 |
    /// | A `rep` instruction | 20, and 1 for each line that it reads or writes |
    /// | A miss to the second level, to the third, and to memory | 3, 15 and 60 |
    /// | The same, when prefetched | 1, 4 and 10 |
    /// | A miss of the TLB; a mispredicted branch | 15; 16 |
    /// | A system call; the first touch of a page that the thread has mapped | 400; 2,000 |
    ///
    /// A real CPU overlaps misses with other work, so these costs are less than their latencies.
    pub const CYCLES_MODELLED: Self = Self::unmodified(Source::Translated(Quantity::Cycles));
    /// `l1-misses-modelled:u`: the misses of that CPU's first-level data cache that its prefetcher does not hide.
    pub const L1_MISSES_MODELLED: Self = Self::unmodified(Source::Translated(Quantity::L1Misses));
    /// `llc-misses-modelled:u`: those of them that miss the last level too.
    pub const LLC_MISSES_MODELLED: Self = Self::unmodified(Source::Translated(Quantity::LlcMisses));
    /// `branch-misses-modelled:u`: the branches that it mispredicts.
    pub const BRANCH_MISSES_MODELLED: Self =
        Self::unmodified(Source::Translated(Quantity::BranchMisses));

    pub(crate) fn translated() -> impl Iterator<Item = Self> {
        (Quantity::ALL.iter()).map(|&it| Self::unmodified(Source::Translated(it)))
    }
    /// `instructions-stepped:u`: the exact number of user-mode instructions, found by single-stepping.
    ///
    /// It needs x86-64 Linux, but no PMU and no privilege, and costs about 10 µs an instruction in a
    /// virtual machine. It opens alone, with [`reader`](crate::Builder::reader).
    ///
    /// A region may panic, nest, block signals and fork, and several threads may measure at once. In
    /// nested regions, only the outermost one's [step limit](crate::Builder::step_limit) applies. Each
    /// round of a `rep cmps` or `rep scas` uses up a step, as does each instruction of a panic's backtrace.
    ///
    /// # Limits
    ///
    /// - **Debuggers and other tracers** would receive the traps, and **emulators** such as Valgrind and
    ///   QEMU's user mode do not raise them as a CPU does. Opening detects both and says so.
    /// - **SIGTRAP** is borrowed while any thread is being stepped, and given back afterwards. A region that
    ///   raises it or sets its handler has no value (`Missing::TrapTaken`), though the program's handler is
    ///   called and installed as asked. A change of handler from code that is not being stepped, which is
    ///   another thread or a signal handler, cannot be intercepted: the traps then go to the new handler, or
    ///   end the process if there is none. A program that the region executes starts with SIGTRAP neither
    ///   blocked nor ignored.
    /// - Each trap needs about 4 KiB of the thread's stack. A stack overflow ends the process without Rust's
    ///   message, and a region inside a handler on a small alternate stack has no value.
    /// - A backtrace taken by a signal handler during a system call or a `rep` copy ends there.
    /// - A region that leaves a signal handler by `longjmp`, makes a 32-bit system call, or runs code that
    ///   cannot be read, has no value.
    /// - Restartable sequences, as in tcmalloc, are aborted by every trap, and spin until the step limit.
    pub const INSTRUCTIONS_STEPPED: Self = Self::unmodified(Source::InstructionsStepped);
    /// `wall-time`: nanoseconds of the monotonic clock, time spent asleep included.
    #[doc(alias = "duration_time")]
    pub const WALL_TIME: Self = Self::unmodified(Source::WallTime);
}
