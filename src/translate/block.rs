//! Reading a block from the program.

use std::ops::ControlFlow::{self, Break, Continue};
use std::ops::Range;

use arrayvec::ArrayVec;

use super::arch::{
    BlockProbes, Flow, Instruction, MAX_BLOCK_INSTRUCTIONS, MAX_LENGTH, MAX_PROBED_INSTRUCTIONS,
    SYSCALL_INSTRUCTION, Window,
};
use super::host::{Host, NoCopy, PAGE_BYTES, Trust};
use super::rseq;
use super::weights::{BlockWeights, Quantities};

/// Instructions that run one after another. Only the last may be a branch.
pub(super) struct Block {
    pub trust: Trust,
    pub instructions: ArrayVec<Instruction, MAX_BLOCK_INSTRUCTIONS>,
    pub probes: BlockProbes,
    pub weights: BlockWeights,
    /// Its function, if calls are traced. A jump out of that needs a record.
    pub function: Option<Range<u64>>,
    /// What it is read for.
    wanted: Quantities,
}

impl Block {
    pub fn new(wanted: Quantities) -> Self {
        Self {
            trust: Trust::Fixed,
            instructions: ArrayVec::new(),
            probes: BlockProbes::default(),
            weights: BlockWeights::default(),
            function: None,
            wanted,
        }
    }

    /// Makes it the block at `address`. While calls are traced, that ends with its function.
    pub fn read(
        &mut self,
        host: &mut dyn Host,
        address: u64,
        traces_calls: bool,
    ) -> Result<(), NoCopy> {
        self.function = traces_calls.then(|| host.function_around(address));
        let limit = self.function.as_ref().map_or(u64::MAX, |it| it.end);
        let page_end = (address | (PAGE_BYTES - 1)).saturating_add(1);
        [
            (Trust::Fixed, limit),
            (Trust::Revocable, limit.min(page_end)),
            (Trust::Checked, limit),
        ]
        .into_iter()
        .map(|(trust, limit)| self.read_as(host, trust, address, limit))
        .find(|outcome| *outcome != Err(NoCopy::Unreadable))
        .unwrap_or(Err(NoCopy::Unreadable))
    }

    fn read_as(
        &mut self,
        host: &mut dyn Host,
        trust: Trust,
        address: u64,
        limit: u64,
    ) -> Result<(), NoCopy> {
        self.trust = trust;
        self.instructions.clear();
        let most = match self.wanted.need_probes() {
            true => MAX_PROBED_INSTRUCTIONS,
            false => MAX_BLOCK_INSTRUCTIONS,
        };
        let walked = walk(host, trust, address, |instruction| {
            self.instructions.push(*instruction);
            // A store may change the very next instruction, so that one needs a check of its own.
            let is_last = instruction.flow != Flow::Next
                || (trust == Trust::Checked && instruction.may_write_memory)
                || self.instructions.len() == most
                || instruction.end() >= limit;
            if is_last { Break(()) } else { Continue(()) }
        });
        // What cannot be copied is refused only if the program gets there.
        let [body @ .., last] = &mut self.instructions[..] else {
            return walked;
        };
        if let (Flow::Call(callee), Trust::Fixed) = (last.flow, trust) {
            let has_a_place = body.iter().any(|it| it.overwrites_flags);
            last.overwrites_flags = !has_a_place && overwrites_flags(host, trust, callee);
        }
        if !Quantities::BY_CLASS.includes(self.wanted) {
            self.analyze(host, address);
        }
        self.weights = BlockWeights::of(self.instructions.iter().map(|it| it.operation));
        Ok(())
    }

    #[inline(never)]
    fn analyze(&mut self, host: &mut dyn Host, address: u64) {
        self.probes.0.clear();
        // The model ignores a result if these bytes only look like a system call.
        let mut before = SYSCALL_INSTRUCTION.map(|_| 0);
        if self.wanted.has_any_of(Quantities::MODELLED)
            && address % PAGE_BYTES >= before.len() as u64
            && host.read_code(address - before.len() as u64, self.trust, &mut before)
            && before == SYSCALL_INSTRUCTION
        {
            self.probes.add_syscall_result();
        }
        if self.wanted.has_any_of(Quantities::OF_ALLOCATORS)
            && let Some(size) = host.allocator_at(address)
        {
            self.probes.add_allocation(size);
        }
        self.probes.analyze(&mut self.instructions, self.wanted);
    }

    /// Whether control may fail to go on at one of the addresses that the block names. Then its runs
    /// do not follow from those of other blocks.
    pub fn needs_counter(&self) -> bool {
        let goes_on = matches!(
            self.flow(),
            Flow::Next | Flow::Jump(_) | Flow::JumpIf { .. } | Flow::JumpOnRcx(_)
        );
        !goes_on || self.trust == Trust::Checked
    }

    /// Where it is likely to go on, the target of its jump first, if it has a cheap place to count itself.
    pub fn successors_if_cheap_to_count(&self) -> [Option<u64>; 2] {
        let is_cheap =
            !self.needs_counter() && self.instructions.iter().any(|it| it.overwrites_flags);
        match self
            .instructions
            .last()
            .filter(|_| is_cheap)
            .map(|it| (it.flow, it.end()))
        {
            Some((Flow::Next, next) | (Flow::Jump(next), _)) => [Some(next), None],
            Some((Flow::JumpIf { target, .. }, next)) => {
                [(target < next).then_some(target), Some(next)]
            }
            _ => [None, None],
        }
    }

    /// Whether another copy costs less than a counted jump to the first.
    pub fn is_short_ending(&self) -> bool {
        const SHORT: usize = 10;
        let is_ending = matches!(self.flow(), Flow::Return { .. } | Flow::IndirectJump);
        is_ending && self.instructions.len() <= SHORT && self.trust != Trust::Checked
    }

    pub fn ends_in_call(&self) -> bool {
        matches!(self.flow(), Flow::Call(_) | Flow::IndirectCall)
    }

    fn flow(&self) -> Flow {
        self.instructions.last().map_or(Flow::Next, |it| it.flow)
    }
}

/// Whether the code at `address` is sure to overwrite the flags before anything needs them. For revocable
/// code, the answer depends on that one page.
pub(super) fn overwrites_flags(host: &mut dyn Host, trust: Trust, mut address: u64) -> bool {
    const LOOK_AHEAD: usize = 16;
    let first = address;
    let mut left = LOOK_AHEAD;
    loop {
        let mut answer = Some(false);
        let _ = walk(host, trust, address, |instruction| {
            left -= 1;
            match instruction.flow {
                _ if trust != Trust::Fixed && !share_page(first, instruction.address) => {}
                _ if instruction.overwrites_flags => answer = Some(true),
                _ if instruction.needs_flags || left == 0 => {}
                Flow::Next => return Continue(()),
                Flow::Jump(target) | Flow::Call(target) => (answer, address) = (None, target),
                _ => {}
            }
            Break(())
        });
        if let Some(answer) = answer {
            return answer;
        }
    }
}

/// Whether a block at `address` would now be revocable, however long its first instruction is.
pub(super) fn is_revocable(host: &mut dyn Host, address: u64) -> bool {
    [address, address.wrapping_add(MAX_LENGTH as u64)]
        .into_iter()
        .all(|it| host.read_code(it, Trust::Revocable, &mut [0]))
}

pub(super) fn share_page(one: u64, other: u64) -> bool {
    one / PAGE_BYTES == other / PAGE_BYTES
}

/// Hands `visit` the instructions from `address` on, until it breaks or one cannot be copied.
#[inline]
fn walk(
    host: &mut dyn Host,
    trust: Trust,
    mut address: u64,
    mut visit: impl FnMut(&Instruction) -> ControlFlow<()>,
) -> Result<(), NoCopy> {
    let mut window = Window::default();
    loop {
        let start = address;
        let mut read = |offset: usize, into: &mut [u8]| {
            let is_read = host.read_code(start.wrapping_add(offset as u64), trust, into);
            is_read.then_some(()).ok_or(NoCopy::Unreadable)
        };
        let in_page = Window::BYTES.min((PAGE_BYTES - start % PAGE_BYTES) as usize);
        read(0, &mut window.bytes()[..in_page])?;
        let mut length = in_page;
        // The next page is read only for an instruction that reaches into it.
        if in_page < MAX_LENGTH && window.is_cut_short(in_page) {
            read(in_page, &mut window.bytes()[in_page..MAX_LENGTH])?;
            length = MAX_LENGTH;
        }
        // The decoding ends with `Continue` if the window must be filled again.
        let outcome = window.decode(start, length, |instruction| {
            check(host, trust, instruction)?;
            address = instruction.end();
            let next = visit(instruction);
            Ok((next.is_break() || length > in_page).then_some(next))
        });
        match outcome {
            Ok(Break(())) => return Ok(()),
            Ok(Continue(())) => {}
            Err(NoCopy::Unreadable) if address != start => {}
            Err(reason) => return Err(reason),
        }
    }
}

#[inline]
fn check(host: &mut dyn Host, trust: Trust, instruction: &Instruction) -> Result<(), NoCopy> {
    match instruction.constant {
        _ if instruction.identifies_cpu() && host.poses_as_cpu() => Err(NoCopy::Untranslatable),
        Some(constant) if rseq::is_announced(host, trust, instruction.address, constant) => {
            Err(NoCopy::RestartableSequence)
        }
        _ => Ok(()),
    }
}
