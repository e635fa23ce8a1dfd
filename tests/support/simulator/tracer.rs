//! The ptrace loop: follows threads, steps them and emulates the instructions that it must.

use std::collections::{HashMap, HashSet};
use std::os::unix::process::ExitStatusExt;
use std::path::Path;
use std::process::ExitStatus;

use libc::{c_int, user_regs_struct};
use nix::errno::Errno;
use nix::sys::ptrace::{self, Options};
use nix::sys::signal::SigSet;
use nix::unistd::Pid;

use super::control::{self, Stepping};
use super::decode::{Instruction, Kind};
use super::disturbance::Plan;
use super::overlay::Overlay;
use super::pmu::Pmu;
use super::process::Process;
use super::proxy::{Proxy, Registers};
use super::syscalls::Sequel;
use super::tracee::{self, Resume, Stop};
use super::{Disturbance, Tally, cpuid};

/// After this many instructions by proxy, a thread takes a real step. Its signals arrive then, and the
/// other threads get their turn.
const MOST_BY_PROXY: u32 = 100;

pub struct Thread {
    process: Pid,
    pub plan: Plan,
    pub tally: Tally,
    pub stepping: Stepping,
    /// With the registers that the guest entered the syscall with.
    pub sequel: Option<(Sequel, user_regs_struct)>,
    /// The disturbances before the next instruction have been applied.
    pub boundary_done: bool,
    activity: Activity,
}

/// What a thread was last resumed to do.
#[derive(Clone, Copy)]
enum Activity {
    Running,
    /// Running, with a `SIGSTOP` on its way.
    Stopping,
    Stepping {
        address: u64,
        instruction: Instruction,
        with_signal: bool,
    },
    EnteringSyscall,
    InSyscall,
}

pub struct Tracer {
    pub pmu: Pmu,
    pub overlay: Overlay,
    pub threads: HashMap<Pid, Thread>,
    processes: HashMap<Pid, Process>,
    proxy: Proxy,
    /// New threads that stopped before their parent reported them.
    unclaimed: HashSet<Pid>,
    /// Of the threads that have ended.
    tally: Tally,
}

impl Tracer {
    pub fn new(pmu: Pmu, overlay: Overlay) -> nix::Result<Self> {
        Ok(Self {
            proxy: Proxy::new()?,
            pmu,
            overlay,
            threads: HashMap::new(),
            processes: HashMap::new(),
            unclaimed: HashSet::new(),
            tally: Tally::default(),
        })
    }

    /// Follows a child that is about to stop after its exec, until it ends. Then kills what is left.
    pub fn trace(mut self, root: Pid) -> nix::Result<(ExitStatus, Tally)> {
        // The proxy needs this.
        SigSet::all().thread_block()?;
        tracee::wait(Some(root))?;
        let options = Options::PTRACE_O_EXITKILL
            | Options::PTRACE_O_TRACESYSGOOD
            | Options::PTRACE_O_TRACESECCOMP
            | Options::PTRACE_O_TRACEEXEC
            | Options::PTRACE_O_TRACECLONE
            | Options::PTRACE_O_TRACEFORK
            | Options::PTRACE_O_TRACEVFORK;
        ptrace::setoptions(root, options)?;
        self.processes.insert(root, Process::after_exec(root)?);
        self.add_thread(root, root);
        self.resume(root, 0)?;
        let status = loop {
            let (tid, stop) = tracee::wait(None)?;
            match (self.handle(tid, stop), stop) {
                (_, Stop::Gone(status)) if tid == root => break ExitStatus::from_raw(status),
                // A thread can be killed at any moment. Its end is reported later.
                (Ok(()) | Err(Errno::ESRCH), _) => {}
                (Err(errno), _) => return Err(errno),
            }
        };
        for tid in self.threads.keys().chain(&self.unclaimed) {
            tracee::send_signal(*tid, libc::SIGKILL);
        }
        while let Ok((tid, stop)) = tracee::wait(None) {
            match stop {
                Stop::Gone(_) => self.remove_thread(tid),
                _ => tracee::send_signal(tid, libc::SIGKILL),
            }
        }
        Ok((status, self.tally))
    }

    pub fn thread(&mut self, tid: Pid) -> &mut Thread {
        self.threads.get_mut(&tid).expect("a traced thread")
    }

    pub fn process(&mut self, tid: Pid) -> &mut Process {
        self.processes
            .get_mut(&self.threads[&tid].process)
            .expect("a traced process")
    }

    fn add_thread(&mut self, tid: Pid, process: Pid) {
        let thread = Thread {
            process,
            plan: self.pmu.machine.plan.clone(),
            tally: Tally::default(),
            stepping: Stepping::default(),
            sequel: None,
            boundary_done: true,
            activity: Activity::Stopping,
        };
        self.threads.insert(tid, thread);
    }

    fn remove_thread(&mut self, tid: Pid) {
        self.unclaimed.remove(&tid);
        if let Some(thread) = self.threads.remove(&tid) {
            self.tally = self.tally.plus(thread.tally);
            self.pmu.exit(tid);
            // A process's first thread is the last to be reported.
            self.processes.remove(&tid);
            self.close_unheld_events();
        }
    }

    fn handle(&mut self, tid: Pid, stop: Stop) -> nix::Result<()> {
        let mut signal = 0;
        match stop {
            Stop::Gone(_) => {
                self.remove_thread(tid);
                return Ok(());
            }
            _ if !self.threads.contains_key(&tid) => {
                self.unclaimed.insert(tid);
                return Ok(());
            }
            Stop::Syscall if matches!(self.thread(tid).activity, Activity::InSyscall) => {
                self.thread(tid).activity = Activity::Running;
                self.leave_syscall(tid)?;
            }
            Stop::Syscall => self.begin_syscall(tid)?,
            Stop::Event(libc::PTRACE_EVENT_SECCOMP) => {
                self.begin_syscall(tid)?;
                self.enter_syscall(tid)?;
            }
            Stop::Event(libc::PTRACE_EVENT_EXEC) => self.exec(tid)?,
            Stop::Event(_) => self.spawn(tid)?,
            Stop::Signal(raised) => signal = self.filter_signal(tid, raised)?,
        }
        self.resume(tid, signal)
    }

    /// `syscall` retires before the kernel acts: DISABLE counts its own, and ENABLE does not.
    fn begin_syscall(&mut self, tid: Pid) -> nix::Result<()> {
        let before = std::mem::replace(&mut self.thread(tid).activity, Activity::InSyscall);
        if matches!(before, Activity::EnteringSyscall) {
            let regs = ptrace::getregs(tid)?;
            if ![libc::SYS_ioctl, libc::SYS_read].contains(&(regs.orig_rax as i64)) {
                self.process(tid).space.forget_pages();
            }
            let steers =
                regs.orig_rax as i64 == libc::SYS_ioctl && control::is_request(regs.rdi, regs.rsi);
            self.retire(
                tid,
                Instruction::short(if steers { Kind::Plain } else { Kind::Syscall }),
            );
        }
        Ok(())
    }

    fn spawn(&mut self, parent: Pid) -> nix::Result<()> {
        self.thread(parent).activity = Activity::InSyscall;
        let child = Pid::from_raw(ptrace::getevent(parent)? as i32);
        self.process(parent).space.forget_pages();
        let mut process = self.thread(parent).process;
        let same_process = Path::new(&format!("/proc/{process}/task/{child}")).exists();
        if !same_process {
            let Ok(forked) = self.process(parent).fork(child) else {
                return Ok(());
            };
            self.processes.insert(child, forked);
            process = child;
        }
        self.add_thread(child, process);
        self.pmu.inherit(parent, child, same_process);
        if self.unclaimed.remove(&child) {
            // It fails only if the child was killed, and the parent must go on all the same.
            self.resume(child, 0).ok();
        }
        Ok(())
    }

    fn exec(&mut self, pid: Pid) -> nix::Result<()> {
        let former_tid = Pid::from_raw(ptrace::getevent(pid)? as i32);
        if former_tid != pid {
            self.remove_thread(former_tid);
        }
        let mut process = Process::after_exec(pid)?;
        process.descriptors = std::mem::take(&mut self.process(pid).descriptors);
        process.forget_closed_descriptors(pid);
        self.processes.insert(pid, process);
        self.close_unheld_events();
        self.pmu.exec(pid);
        let thread = self.thread(pid);
        (thread.activity, thread.sequel) = (Activity::InSyscall, None);
        Ok(())
    }

    /// Deals with the signals that the rig causes, and returns the one to deliver, or 0.
    fn filter_signal(&mut self, tid: Pid, signal: c_int) -> nix::Result<c_int> {
        let activity = std::mem::replace(&mut self.thread(tid).activity, Activity::Running);
        match (signal, activity) {
            (libc::SIGSTOP, _) => Ok(0),
            (
                libc::SIGTRAP,
                Activity::Stepping {
                    address,
                    instruction,
                    with_signal,
                },
            ) => {
                let entered_handler = with_signal
                    && !matches!(
                        ptrace::getsiginfo(tid)?.si_code,
                        libc::TRAP_TRACE | libc::TRAP_BRKPT
                    );
                // A `rep` prefix traps after each round, but retires once.
                let repeats = !instruction.branches && tracee::instruction_pointer(tid)? == address;
                if entered_handler || repeats {
                    return Ok(0);
                }
                self.retire(tid, instruction);
                Ok(if instruction.kind == Kind::Breakpoint {
                    signal
                } else {
                    0
                })
            }
            (libc::SIGSEGV | libc::SIGILL, _) => {
                let address = tracee::instruction_pointer(tid)?;
                let instruction = self.process(tid).instruction_at(address);
                Ok(self.emulate(tid, instruction)?.unwrap_or(signal))
            }
            _ => Ok(signal),
        }
    }

    fn must_step(&self, tid: Pid) -> bool {
        let thread = &self.threads[&tid];
        match thread.stepping {
            Stepping::WhileCounting => self.pmu.is_counting(tid) || thread.plan.scripted() > 0,
            mode => mode != Stepping::Never,
        }
    }

    /// Catches the threads whose events another thread has just switched on.
    pub fn stop_threads_that_must_step(&mut self) {
        for tid in self.threads.keys().copied().collect::<Vec<_>>() {
            if matches!(self.threads[&tid].activity, Activity::Running) && self.must_step(tid) {
                self.thread(tid).activity = Activity::Stopping;
                tracee::send_signal(tid, libc::SIGSTOP);
            }
        }
    }

    pub fn close_unheld_events(&mut self) {
        let being_opened = |key| {
            let mut sequels = self.threads.values().filter_map(|it| it.sequel.as_ref());
            sequels.any(|it| matches!(it.0, Sequel::Opened(opened) if opened == key))
        };
        let originals = self
            .pmu
            .events
            .iter()
            .filter(|(_, event)| event.parent.is_none());
        let mut unheld: Vec<_> = originals.map(|(key, _)| *key).collect();
        unheld
            .retain(|key| !being_opened(*key) && !self.processes.values().any(|it| it.holds(*key)));
        unheld.into_iter().for_each(|key| self.pmu.close(key));
    }

    fn resume(&mut self, tid: Pid, signal: c_int) -> nix::Result<()> {
        if matches!(self.thread(tid).activity, Activity::InSyscall) {
            return tracee::resume(tid, Resume::ToSyscall, 0);
        }
        let needs_real_steps = !self.pmu.machine.proxy
            || self.thread(tid).stepping == Stepping::WithoutProxy
            || self.process(tid).has_breakpoint();
        let mut allowance = if needs_real_steps { 0 } else { MOST_BY_PROXY };
        let (activity, how) = loop {
            let signalled = signal == 0 && self.advance_by_proxy(tid, &mut allowance)?;
            if !self.must_step(tid) {
                self.process(tid).space.forget_pages();
                break (Activity::Running, Resume::Freely);
            }
            let address = tracee::instruction_pointer(tid)?;
            let instruction = self.process(tid).instruction_at(address);
            if signal == 0 && instruction.kind == Kind::Syscall {
                break (Activity::EnteringSyscall, Resume::ToSyscall);
            }
            if signal == 0 && !signalled {
                match self.emulate(tid, instruction)? {
                    Some(0) => continue,
                    Some(fault) => tracee::send_signal(tid, fault),
                    None => {}
                }
            }
            let with_signal = signal != 0;
            break (
                Activity::Stepping {
                    address,
                    instruction,
                    with_signal,
                },
                Resume::OneInstruction,
            );
        };
        self.thread(tid).activity = activity;
        tracee::resume(tid, how, signal)
    }

    /// Takes a stepped thread up to an instruction that the proxy cannot run, through the disturbances
    /// on the way. Says whether a signal now awaits the thread.
    fn advance_by_proxy(&mut self, tid: Pid, allowance: &mut u32) -> nix::Result<bool> {
        if !self.must_step(tid) {
            return Ok(false);
        }
        let mut registers = Registers::of(tid)?;
        let signalled = loop {
            let signalled = self.cross_boundary(tid);
            if signalled || *allowance == 0 || !self.must_step(tid) {
                break signalled;
            }
            let process = self.processes.get_mut(&self.threads[&tid].process);
            let process = process.expect("a traced process");
            let instruction = process.instruction_at(registers.general.rip);
            if !process.run_by(&mut self.proxy, &mut registers) {
                break false;
            }
            *allowance -= 1;
            self.retire(tid, instruction);
            if !self.must_step(tid) {
                break false;
            }
        };
        registers.write_back()?;
        Ok(signalled)
    }

    /// Applies the disturbances that are due. Says whether a signal now awaits the thread.
    fn cross_boundary(&mut self, tid: Pid) -> bool {
        let thread = self.threads.get_mut(&tid).expect("a traced thread");
        let mut signalled = false;
        if !std::mem::replace(&mut thread.boundary_done, true) {
            for disturbance in thread
                .plan
                .take_due(thread.tally.instructions, &mut self.pmu.random)
            {
                thread.tally.disturbances += 1;
                thread.tally.interrupts += u64::from(disturbance == Disturbance::Interrupt);
                self.pmu.disturb(tid, disturbance);
                if disturbance == Disturbance::Signal {
                    tracee::send_signal(tid, libc::SIGUSR1);
                    signalled = true;
                }
            }
        }
        signalled
    }

    /// Runs an instruction in the CPU's stead, and returns the signal that it raises, or 0.
    /// `None` leaves it to the CPU.
    fn emulate(&mut self, tid: Pid, instruction: Instruction) -> nix::Result<Option<c_int>> {
        if !matches!(
            instruction.kind,
            Kind::Rdpmc | Kind::Cpuid | Kind::PosedCpuid | Kind::Serialize
        ) {
            return Ok(None);
        }
        let mut regs = ptrace::getregs(tid)?;
        let (eax, ecx) = (regs.rax as u32, regs.rcx as u32);
        match instruction.kind {
            Kind::Serialize if self.pmu.machine.serialize => {}
            Kind::Serialize => return Ok(Some(libc::SIGILL)),
            Kind::Rdpmc => {
                let allowed = self.pmu.machine.user_reads && !self.process(tid).mappings.is_empty();
                let Some(value) = self.pmu.read_register(tid, ecx).filter(|_| allowed) else {
                    return Ok(Some(libc::SIGSEGV));
                };
                (regs.rax, regs.rdx) = (value & 0xffff_ffff, value >> 32);
            }
            kind => {
                let out = match kind {
                    Kind::PosedCpuid => cpuid::posed(&self.pmu.machine, eax, ecx),
                    _ => cpuid::real(eax, ecx),
                };
                [regs.rax, regs.rbx, regs.rcx, regs.rdx] =
                    [out.eax, out.ebx, out.ecx, out.edx].map(u64::from);
            }
        }
        regs.rip += instruction.length;
        ptrace::setregs(tid, regs)?;
        if self.must_step(tid) {
            self.retire(tid, instruction);
        }
        Ok(Some(0))
    }

    fn retire(&mut self, tid: Pid, instruction: Instruction) {
        self.pmu.retire(tid, instruction);
        let thread = self.thread(tid);
        thread.boundary_done = false;
        let tally = &mut thread.tally;
        tally.instructions += 1;
        tally.branches += u64::from(instruction.branches);
        tally.locked += u64::from(instruction.locked);
        match instruction.kind {
            Kind::Syscall => tally.syscalls += 1,
            Kind::Rdpmc => tally.rdpmc += 1,
            Kind::Cpuid | Kind::PosedCpuid => tally.cpuid += 1,
            Kind::Serialize => tally.serialize += 1,
            Kind::Mfence => tally.mfence += 1,
            Kind::Lfence => tally.lfence += 1,
            Kind::Plain | Kind::Breakpoint => {}
        }
    }
}
