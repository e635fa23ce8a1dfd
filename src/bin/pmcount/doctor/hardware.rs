//! The PMU, and how the library would read it.

use std::time::Instant;

use pmcount::__program::diagnosis::{Cpu, IrqEvent, core_types, on_cpus, try_irq_event};
use pmcount::__program::reason;
use pmcount::{Caveat, Counter, Error, ErrorKind, Event, Fallback, Fence, ReadPath};

use super::access::is_denial;
use super::finding::Finding;
use super::loops::{self, BracketPath, PathTrial};
use super::registers::{self, PmuCapacity};

const QEMU: &str = match cfg!(target_arch = "aarch64") {
    true => "qemu-system-aarch64 -M virt -enable-kvm -cpu host,pmu=on ...",
    false => "qemu-system-x86_64 -enable-kvm -cpu host,pmu=on ...",
};

pub struct HardwareReport {
    plain: Result<Opened, Error>,
    /// `None` if not even plain instructions can be counted.
    pub subtracting: Option<Result<Opened, Error>>,
    pub pmus: Vec<PmuCapacity>,
    pub trials: Vec<PathTrial>,
}

/// What a reader said of itself. It is closed again, so as to leave its registers to the next trial.
pub struct Opened {
    path: ReadPath,
    fence: Option<Fence>,
    caveats: Vec<Caveat>,
}

/// The loops' figures mean more if they all come from the same type of core.
fn on_one_core_type<T>(mut work: impl FnMut() -> T) -> T {
    let confined = core_types()
        .iter()
        .find_map(|core| on_cpus(&core.cpus, &mut work));
    confined.unwrap_or_else(work)
}

impl HardwareReport {
    pub fn examine(deadline: Instant) -> Self {
        let mut trials = Vec::new();
        let mut try_reader = |event| {
            let reader = Counter::builder(event).reader()?;
            let opened = Opened {
                path: reader.path(),
                fence: reader.fence(),
                caveats: reader.caveats().to_vec(),
            };
            trials.extend(loops::try_reader(reader, deadline));
            Ok(opened)
        };
        let plain = on_one_core_type(|| try_reader(Event::INSTRUCTIONS));
        let (mut pmus, mut subtracting) = (Vec::new(), None);
        if plain.is_ok() {
            pmus = registers::examine();
            try_irq_event();
            let event = Event::INSTRUCTIONS_MINUS_IRQS;
            subtracting = Some(on_one_core_type(|| try_reader(event)));
            for path in [BracketPath::Read, BracketPath::Ioctl] {
                trials.extend(on_one_core_type(|| loops::try_counter(path, deadline)));
            }
        }
        Self {
            plain,
            subtracting,
            pmus,
            trials,
        }
    }

    pub fn refusal(&self) -> Option<&Error> {
        self.plain.as_ref().err()
    }

    /// Whether it is certain that there is no PMU to use.
    pub fn is_absent(&self) -> bool {
        self.refusal()
            .is_some_and(|error| matches!(error.kind(), ErrorKind::NoPmu | ErrorKind::Unsupported))
    }

    pub fn caveats(&self) -> &[Caveat] {
        let subtracting = self.subtracting.iter().flatten();
        subtracting
            .chain(&self.plain)
            .next()
            .map_or(&[], |opened| &opened.caveats)
    }

    pub fn subtracts_irqs(&self) -> bool {
        matches!(self.subtracting, Some(Ok(_))) && !self.caveats().contains(&Caveat::DeadIrqEvent)
    }

    /// Calls `judge` if the PMU works. Otherwise the topic cannot be examined.
    fn if_counting(&self, judge: impl FnOnce(&Opened) -> Finding) -> Finding {
        match &self.plain {
            Ok(opened) => judge(opened),
            Err(_) if self.is_absent() => Finding::not_applicable("no PMU"),
            Err(_) => Finding::unknown("cannot be tried until instructions can be counted"),
        }
    }

    pub fn pmu(&self, may_be_guest: bool) -> Finding {
        let Some(error) = self.refusal() else {
            let types = self.pmus.iter().filter_map(|pmu| pmu.core_type.as_ref());
            let types =
                Vec::from_iter(types.map(|core| format!("{} (CPUs {})", core.name, core.cpus)));
            return Finding::fine(match types[..] {
                [] => "counts instructions".to_owned(),
                _ => format!("hybrid: {}", types.join(", ")),
            });
        };
        let missing = |detail: &str| match may_be_guest {
            true => Finding::problem(detail, QEMU)
                .noting("on the host; in a cloud, choose an instance type that has a PMU"),
            false => Finding::problem(detail, "sudo dmesg | grep -iE 'perf ?events|pmu'")
                .noting("shows the cause, which lies in the firmware or the kernel"),
        };
        let finding = match error.kind() {
            ErrorKind::NoPmu if may_be_guest && cfg!(has_cpuid) => {
                missing("none: the hypervisor offers no hardware counters")
            }
            ErrorKind::NoPmu => missing("none: the kernel offers no hardware counters"),
            ErrorKind::NotCounting => missing("the instruction counter opens, but does not move"),
            ErrorKind::Busy => registers::held("something else holds the counters"),
            ErrorKind::LockedMemoryLimit => Finding::problem(
                "a reader cannot lock its page of memory",
                "sudo sysctl kernel.perf_event_mlock_kb=8192",
            ),
            ErrorKind::Unsupported => Finding::not_applicable(reason(error)),
            _ if is_denial(error) => Finding::unknown("cannot be tried without permission"),
            _ => Finding::unknown(reason(error)),
        };
        finding.because(error)
    }

    pub fn registers(&self) -> Finding {
        self.if_counting(|_| registers::finding(&self.pmus))
    }

    pub fn user_reads(&self) -> Finding {
        self.if_counting(|opened| match opened.path {
            ReadPath::Rdpmc => Finding::fine("on: a read needs no system call"),
            ReadPath::Syscall(Fallback::UserReadsOff) => Finding::problem(
                "off: every read is a system call",
                if cfg!(target_arch = "aarch64") {
                    "sudo sysctl kernel.perf_user_access=1"
                } else {
                    "echo 1 | sudo tee /sys/bus/event_source/devices/cpu*/rdpmc"
                },
            ),
            path => Finding::not_applicable(format!("readers use {path}")),
        })
    }

    pub fn fence(&self) -> Finding {
        self.if_counting(|opened| match opened.fence {
            Some(Fence::Mfence) => Finding::fine("mfence and lfence, as cpuid traps in a guest"),
            Some(fence) => Finding::fine(fence.to_string()),
            None => Finding::not_applicable("only a read in user space needs one"),
        })
    }

    pub fn irq_event(&self, cpu: &Cpu) -> Finding {
        let (IrqEvent::Listed(config) | IrqEvent::Tested(config) | IrqEvent::Candidate(config)) =
            cpu.irq_event()
        else {
            return Finding::not_applicable("this CPU is not known to have one");
        };
        let event = format!("r{config:04x}");
        self.if_counting(|_| match &self.subtracting {
            Some(Err(error)) => Finding::unknown(reason(error)).because(error),
            _ if self.caveats().contains(&Caveat::DeadIrqEvent) => Finding::problem(
                format!("{event} opens, but stays at 0 while loops are interrupted"),
                format!("pmcount stat -e {event}:u -- timeout 1 sha256sum /dev/zero"),
            )
            .noting("shows it; a hypervisor may filter the event, so ask for it to be allowed"),
            _ if self.caveats().contains(&Caveat::UnlistedIrqEvent) => Finding::fine(format!(
                "{event}, known from trials and not from the vendor's list"
            )),
            _ => Finding::fine(format!("{event}, listed for this CPU")),
        })
    }

    pub fn spec_lock_map(&self, cpu: &Cpu) -> Finding {
        if !cpu.is_zen() {
            return Finding::not_applicable("only AMD Zen has it");
        }
        self.if_counting(|opened| {
            if opened.caveats.contains(&Caveat::SpecLockMap) {
                Finding::problem(
                    "on: code with atomics overcounts instructions by a varying amount",
                    "sudo modprobe msr && sudo wrmsr -a 0xc0011020 $(($(sudo rdmsr -c 0xc0011020) \
                     | 1 << 54))",
                )
                .noting("needs msr-tools; in a guest, run it on the host")
            } else if !cpu.documents_spec_lock_map_event() {
                Finding::unknown("not seen, but this CPU does not document the event that shows it")
            } else if cpu.is_guest {
                Finding::unknown("not seen, but a hypervisor can hide the event that shows it")
            } else {
                Finding::fine("off")
            }
        })
    }
}
