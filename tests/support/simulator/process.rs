//! What a guest's threads share: memory, descriptors and mappings.

use std::collections::{BTreeMap, HashMap};
use std::fs::{self, File};
use std::ops::Range;
use std::os::fd::RawFd;
use std::os::unix::fs::FileExt;

use nix::errno::Errno;
use nix::unistd::Pid;
use perf_event_open_sys::bindings::PERF_TYPE_BREAKPOINT;

use super::cpuid;
use super::decode::{Instruction, Kind};
use super::event::EventKey;
use super::perf_api::Request;
use super::proxy::{AddressSpace, Proxy, Registers};

const UD2: [u8; 2] = [0x0f, 0x0b];

#[derive(Clone, Copy)]
pub enum Descriptor {
    Simulated(EventKey),
    Real(RealEvent),
}

/// An event of the real kernel, remembered in case a hardware event joins its group.
#[derive(Clone, Copy)]
pub struct RealEvent {
    pub request: Request,
    pub leader: RawFd,
    pub id: Option<u64>,
}

pub struct Process {
    memory: File,
    decoded: HashMap<u64, Instruction>,
    pub space: AddressSpace,
    pub descriptors: BTreeMap<RawFd, Descriptor>,
    /// The events that are mapped, by address.
    pub mappings: BTreeMap<u64, EventKey>,
}

impl Process {
    fn open(pid: Pid) -> nix::Result<Self> {
        let memory = File::options()
            .read(true)
            .write(true)
            .open(format!("/proc/{pid}/mem"));
        Ok(Self {
            memory: memory.map_err(|_| Errno::ESRCH)?,
            decoded: HashMap::new(),
            space: AddressSpace::default(),
            descriptors: BTreeMap::new(),
            mappings: BTreeMap::new(),
        })
    }

    /// Takes on a process that has just called exec, and makes its `cpuid`s trap.
    pub fn after_exec(pid: Pid) -> nix::Result<Self> {
        let mut process = Self::open(pid)?;
        let executable = fs::read_link(format!("/proc/{pid}/exe")).map_err(|_| Errno::ESRCH)?;
        let entry = entry_point(pid).ok_or(Errno::ESRCH)?;
        for site in cpuid::sites(&executable).iter() {
            let address = entry.wrapping_add(*site);
            process.write(address, &UD2)?;
            process
                .decoded
                .insert(address, Instruction::short(Kind::PosedCpuid));
        }
        Ok(process)
    }

    /// A child has the descriptors, but no event's page.
    pub fn fork(&self, child: Pid) -> nix::Result<Self> {
        Ok(Self {
            decoded: self.decoded.clone(),
            descriptors: self.descriptors.clone(),
            ..Self::open(child)?
        })
    }

    pub fn instruction_at(&mut self, address: u64) -> Instruction {
        let decode = || Instruction::decode(&code_at(&self.memory, address));
        *self.decoded.entry(address).or_insert_with(decode)
    }

    /// Whether `proxy` could run the thread's next instruction.
    pub fn run_by(&mut self, proxy: &mut Proxy, registers: &mut Registers) -> bool {
        let address = registers.general.rip;
        let fetch = || code_at(&self.memory, address);
        proxy.run(registers, &mut self.space, fetch).is_some()
    }

    /// The real kernel's breakpoints see only what the guest runs itself.
    pub fn has_breakpoint(&self) -> bool {
        self.descriptors.values().any(|descriptor| {
            matches!(descriptor, Descriptor::Real(it) if it.request.attr.type_ == PERF_TYPE_BREAKPOINT)
        })
    }

    pub fn unmap(&mut self, range: Range<u64>) {
        self.space.unmap(&range);
        self.decoded.retain(|address, _| !range.contains(address));
        self.mappings.retain(|address, _| !range.contains(address));
    }

    pub fn forget_closed_descriptors(&mut self, thread: Pid) {
        let is_open = |fd| fs::symlink_metadata(format!("/proc/{thread}/fd/{fd}")).is_ok();
        self.descriptors.retain(|fd, _| is_open(*fd));
    }

    pub fn holds(&self, key: EventKey) -> bool {
        let names_it = |it: &Descriptor| matches!(it, Descriptor::Simulated(held) if *held == key);
        self.descriptors.values().any(names_it) || self.mappings.values().any(|it| *it == key)
    }

    /// Reads as much as is mapped, and leaves the rest of `bytes` alone.
    pub fn read(&self, address: u64, bytes: &mut [u8]) -> nix::Result<()> {
        self.memory
            .read_at(bytes, address)
            .map(drop)
            .map_err(|_| Errno::EFAULT)
    }

    pub fn write(&self, address: u64, bytes: &[u8]) -> nix::Result<()> {
        self.memory
            .write_all_at(bytes, address)
            .map_err(|_| Errno::EFAULT)
    }
}

/// As many bytes as an instruction can have, or as are mapped.
fn code_at(memory: &File, address: u64) -> Vec<u8> {
    let mut bytes = [0; 15];
    let length = memory.read_at(&mut bytes, address).unwrap_or(0);
    bytes[..length].to_vec()
}

fn entry_point(pid: Pid) -> Option<u64> {
    let vector = fs::read(format!("/proc/{pid}/auxv")).ok()?;
    let entry = vector
        .chunks_exact(16)
        .find(|it| it[..8] == libc::AT_ENTRY.to_ne_bytes())?;
    Some(u64::from_ne_bytes(entry[8..].try_into().ok()?))
}
