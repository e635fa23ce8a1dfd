//! Writing the copies of a fragment's blocks.

use arrayvec::ArrayVec;

use super::assembler::{Assembler, Gpr, NOT_EQUAL, Site};
use super::block_runs::{self, CountedBlock};
use super::copying::{self, Addition, Place};
use super::discovery::{Block, Graph};
use super::fragment::{Arrival, Detail, Entry, Exit, Fragment, Job, Origin, Refusal};
use super::increments::{self, Amount, Increment};
use super::instruction::{Flow, Instruction, Overwrites};
use super::layout::{TOTALS, table_index};
use super::limits::{MAX_BLOCKS, MAX_CODE_BYTES};
use super::program::{Program, Trust};
use super::trace::Transfer;
use super::{lookup, source_check};

/// Fills the empty `fragment`, and returns where the program goes on in the cache.
pub(crate) fn translate(
    job: &Job<'_>,
    program: &mut dyn Program,
    fragment: &mut Fragment,
) -> Result<u64, Refusal> {
    let existing = program
        .copy_of(job.address)
        .filter(|_| job.arrival != Arrival::Stale);
    let mut graph = Graph::new(job.address, job.counting.detail.boundaries());
    if existing.is_none() {
        graph.discover(program)?;
    }
    let mut writer = Writer {
        job,
        program,
        graph: &graph,
        code: Assembler::new(&mut fragment.code, job.origin),
        landings: &mut fragment.landings,
        exits: &mut fragment.exits,
        copies: ArrayVec::new(),
        loose_ends: ArrayVec::new(),
        return_addresses: ArrayVec::new(),
    };
    if let Some(copy) = existing {
        if job.arrival == Arrival::Indirect && writer.lacks_landing(job.address) {
            writer.landing(job.address);
            writer.code.jump(copy);
        }
        return Ok(copy);
    }

    let increments = increments::plan(&graph);
    for (at, (block, increment)) in graph.blocks.iter().zip(increments).enumerate() {
        let is_by_address = job.counting.detail != Detail::Totals;
        let counter = Some(job.first_counter + fragment.weights.len() as u32)
            .filter(|_| is_by_address && !increment.is_in_tree);
        let copy = writer.block(at, block, increment, counter)?;
        if increment.is_entry() {
            fragment.blocks.push(Entry {
                address: block.start,
                copy,
            });
        }
        if is_by_address {
            let instructions = graph.instructions(block);
            fragment.counted_blocks.push(CountedBlock {
                start: increment.junctions[0],
                end: increment.junctions[1],
                counter,
                starts_at_leaf: false,
                first_origin: fragment.origins.len() as u16,
                length: instructions.len() as u16,
            });
            fragment
                .origins
                .extend(instructions.iter().map(|it| Origin {
                    address: it.address,
                    is_branch: it.flow != Flow::Next,
                }));
            let weight = match job.counting.detail {
                Detail::Addresses => [increment.amount.instructions, increment.amount.branches],
                Detail::Totals | Detail::Calls(_) => [0; 2],
            };
            fragment.weights.extend(counter.map(|_| weight));
        }
    }
    block_runs::order_for_solving(&mut fragment.counted_blocks);
    writer.tie_loose_ends()?;
    writer.copy_of(job.address).ok_or(Refusal::Untranslatable)
}

/// What a displacement must lead to, once all the blocks are written.
#[derive(Clone, Copy)]
enum LooseEnd<'a> {
    Branch(u64),
    /// The ordinary way for a branch whose slot has changed.
    Lookup(&'a Instruction),
    Exit(Exit),
}

struct Writer<'a> {
    job: &'a Job<'a>,
    program: &'a dyn Program,
    graph: &'a Graph,
    code: Assembler<'a, MAX_CODE_BYTES>,
    landings: &'a mut ArrayVec<Entry, MAX_BLOCKS>,
    exits: &'a mut ArrayVec<Exit, { 3 * MAX_BLOCKS }>,
    /// Of the blocks written so far.
    copies: ArrayVec<u64, MAX_BLOCKS>,
    loose_ends: ArrayVec<(Site, LooseEnd<'a>), { 3 * MAX_BLOCKS }>,
    /// The operands of `push`, and what they must point at.
    return_addresses: ArrayVec<(Site, u64), { 2 * MAX_BLOCKS }>,
}

impl<'a> Writer<'a> {
    /// Returns the address of the copy.
    fn block(
        &mut self,
        at: usize,
        block: &Block,
        increment: Increment,
        counter: Option<u32>,
    ) -> Result<u64, Refusal> {
        let layout = &self.job.layout.common;
        if self.needs_landing(at) {
            self.landing(block.start);
        }
        let copy = self.code.here();
        self.copies.push(copy);

        let instructions = self.graph.instructions(block);
        let additions = self.additions(increment.amount, counter);
        let mut place = Some(increment.place).filter(|_| !additions.is_empty());
        if self.graph.trust == Trust::Checked {
            let changed = source_check::begin(&mut self.code, layout, instructions);
            let stale = Exit::Stale {
                address: block.start,
                copy,
            };
            self.loose_ends.push((changed, LooseEnd::Exit(stale)));
            self.add(&additions, Overwrites::Flags);
            source_check::finish(&mut self.code, layout);
            place = None;
        }
        if place == Some(Place::WithSavedRegister) {
            self.add(&additions, Overwrites::Nothing);
        }
        for (position, instruction) in instructions.iter().enumerate() {
            if place == Some(Place::Before(position)) {
                self.add(&additions, instruction.overwrites);
            }
            let in_lookup = if place == Some(Place::InLookup) {
                &additions[..]
            } else {
                &[]
            };
            let next = self.instruction(instruction, in_lookup)?;
            if let Some(target) = next.filter(|_| position + 1 == instructions.len()) {
                self.go_on(at, target);
            }
        }
        Ok(copy)
    }

    /// Returns where the program goes on if the copy falls through.
    fn instruction(
        &mut self,
        instruction: &'a Instruction,
        in_lookup: &[Addition],
    ) -> Result<Option<u64>, Refusal> {
        match instruction.flow {
            Flow::Next => drop(copying::relocate(
                &mut self.code,
                &self.job.layout.common,
                instruction,
            )?),
            Flow::Jump(target) => return Ok(Some(target)),
            Flow::JumpIf { condition, target } => {
                let taken = self.code.jump_later_if(condition);
                self.loose_ends.push((taken, LooseEnd::Branch(target)));
            }
            Flow::JumpOnRcx(target) => {
                let taken = copying::jump_on_rcx(&mut self.code, instruction, |_| ());
                self.loose_ends.push((taken, LooseEnd::Branch(target)));
            }
            Flow::Call(target) => {
                self.push_return_address(instruction);
                if self.traces_calls() {
                    self.trace(Transfer::Call, target);
                    return Ok(None);
                }
                return Ok(Some(target));
            }
            Flow::IndirectJump | Flow::IndirectCall | Flow::Return { .. } => {
                let target = self.linked_branch(instruction);
                if target.is_none() {
                    self.look_up(instruction, in_lookup)?;
                }
                return Ok(target);
            }
            Flow::Syscall => {
                let watched =
                    copying::syscall(&mut self.code, &self.job.layout.common, instruction);
                let (address, next) = (instruction.address, instruction.end());
                self.loose_ends
                    .push((watched, LooseEnd::Exit(Exit::Syscall { address, next })));
            }
        }
        Ok(Some(instruction.end()))
    }

    /// Falls through, as a direct branch to the address returned, if the slot still holds that.
    fn linked_branch(&mut self, branch: &'a Instruction) -> Option<u64> {
        const MARGIN: u64 = 32;
        let (slot, target) = branch.branch_slot().zip(branch.linked_target)?;
        if !self.code.reaches(slot.wrapping_sub(MARGIN))
            || !self.code.reaches(slot.wrapping_add(MARGIN))
        {
            return None;
        }
        self.code.compare(slot, target as u32);
        let low_differs = self.code.jump_later_if(NOT_EQUAL);
        self.code.compare(slot + 4, (target >> 32) as u32);
        let differs = self.code.jump_later_if(NOT_EQUAL);
        self.code.link(low_differs, differs.conditional_jump());
        self.loose_ends.push((differs, LooseEnd::Lookup(branch)));
        self.push_return_address(branch);
        Some(target)
    }

    fn look_up(&mut self, branch: &Instruction, additions: &[Addition]) -> Result<(), Refusal> {
        lookup::save_registers(&mut self.code, &self.job.layout.common);
        copying::load_target(&mut self.code, &self.job.layout.common, branch)?;
        self.push_return_address(branch);
        self.add(additions, Overwrites::Register(Gpr::RCX));
        let transfer = match branch.flow {
            Flow::Return { .. } => Transfer::Return,
            Flow::IndirectCall => Transfer::Call,
            _ => Transfer::Jump,
        };
        match self.traces_calls() {
            true => self.code.jump(self.job.routines.traced[transfer as usize]),
            false => lookup::jump_to_r11(&mut self.code, &self.job.layout.common),
        }
        Ok(())
    }

    fn traces_calls(&self) -> bool {
        self.graph.function.is_some()
    }

    /// A direct branch that leaves a record.
    fn trace(&mut self, transfer: Transfer, target: u64) {
        lookup::save_registers(&mut self.code, &self.job.layout.common);
        self.code.load_constant(Gpr::R11, target);
        self.code.jump(self.job.routines.traced[transfer as usize]);
    }

    /// After a call the stack holds the original address, so that unwinding sees nothing odd.
    fn push_return_address(&mut self, branch: &Instruction) {
        if matches!(branch.flow, Flow::Call(_) | Flow::IndirectCall) {
            let operand = self.code.push_later();
            self.return_addresses.push((operand, branch.end()));
        }
    }

    /// Ends the block at `at` with a jump to `target`, unless that block comes next.
    fn go_on(&mut self, at: usize, target: u64) {
        if self.graph.block_at(target) != Some(at + 1) || self.needs_landing(at + 1) {
            let jump = self.code.jump_later();
            self.loose_ends.push((jump, LooseEnd::Branch(target)));
        }
    }

    fn needs_landing(&self, at: usize) -> bool {
        let start = self.graph.blocks[at].start;
        let follows_call = self.graph.blocks[..at].last().is_some_and(|before| {
            before.end == start
                && matches!(self.graph.flow(before), Flow::Call(_) | Flow::IndirectCall)
        });
        let was_missed = start == self.job.address && self.job.arrival == Arrival::Indirect;
        (follows_call || was_missed) && self.lacks_landing(start)
    }

    fn lacks_landing(&self, address: u64) -> bool {
        !self.program.has_landing(address)
    }

    fn landing(&mut self, address: u64) {
        let shares_entry = |other: &&Entry| table_index(other.address) == table_index(address);
        let previous = self.landings.iter().rfind(shares_entry);
        let otherwise = previous.map_or_else(|| self.program.first_landing(address), |it| it.copy);
        self.landings.push(Entry {
            address,
            copy: self.code.here(),
        });
        lookup::landing(&mut self.code, &self.job.layout.common, address, otherwise);
    }

    fn additions(&self, amount: Amount, counter: Option<u32>) -> ArrayVec<Addition, 3> {
        let Job {
            layout, counting, ..
        } = self.job;
        let adds_totals = counting.detail != Detail::Addresses;
        // Neighbours get different totals, as they are the likeliest to run one after the other.
        // A record of the trace has room for only one.
        let totals = if self.traces_calls() { 1 } else { TOTALS };
        let total = 8 * ((self.job.origin / 16 + self.copies.len() as u64) % totals as u64);
        [
            (
                adds_totals,
                layout.instruction_totals + total,
                amount.instructions,
            ),
            (
                adds_totals && counting.branches,
                layout.branch_totals + total,
                amount.branches,
            ),
            (
                counter.is_some(),
                layout.block_counters + 8 * u64::from(counter.unwrap_or(0)),
                1,
            ),
        ]
        .into_iter()
        .filter(|&(is_counted, _, amount)| is_counted && amount != 0)
        .map(|(_, slot, amount)| Addition { slot, amount })
        .collect()
    }

    fn add(&mut self, additions: &[Addition], spare: Overwrites) {
        copying::add(&mut self.code, &self.job.layout.common, additions, spare);
    }

    fn copy_of(&self, address: u64) -> Option<u64> {
        let inside = self.graph.block_at(address).map(|at| self.copies[at]);
        inside.or_else(|| self.program.copy_of(address))
    }

    fn tie_loose_ends(&mut self) -> Result<(), Refusal> {
        for at in 0..self.loose_ends.len() {
            let (site, end) = self.loose_ends[at];
            let out_of_line = self.code.here();
            self.code.link(site, out_of_line);
            match end {
                LooseEnd::Branch(target) if self.graph.is_foreign(target) => {
                    self.trace(Transfer::Jump, target);
                }
                LooseEnd::Branch(target) => match self.copy_of(target) {
                    Some(copy) => self.code.link(site, copy),
                    None => self.exit(Exit::Branch {
                        target,
                        site: site.0,
                    }),
                },
                LooseEnd::Lookup(branch) => self.look_up(branch, &[])?,
                LooseEnd::Exit(exit) => self.exit(exit),
            }
        }
        for &(operand, address) in &self.return_addresses {
            // It never runs. As an instruction's operand, it leaves all of the cache decodable.
            self.code.load_constant(Gpr::RAX, address);
            self.code.link(operand, self.code.here() - 8);
        }
        Ok(())
    }

    /// Writes a call of the dispatcher.
    fn exit(&mut self, exit: Exit) {
        if matches!(exit, Exit::Stale { .. }) {
            source_check::finish(&mut self.code, &self.job.layout.common);
        }
        let index = self.job.first_exit + self.exits.len() as u32;
        self.exits.push(exit);
        self.code.store_constant(self.job.layout.common.exit, index);
        self.code.jump(self.job.routines.dispatch);
    }
}
