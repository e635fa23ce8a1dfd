//! Adding copies to a cache, in the order in which the program runs them.
//!
//! A *path* goes on from block to block until the program has a choice. The next path takes up where
//! it ends, if the program goes that way. So the cache holds little that does not run, and the first
//! way through a function needs no jumps.

use std::ops::Range;

use allocator_api2::alloc::Allocator;
use arrayvec::ArrayVec;

use super::contents::{Conditional, Contents, OpenEnd};
use super::exits::{CodeRequest, Exit, Need, Origin, stub};
use super::gates::Entry;
use super::guesses::Way;
use super::index::{BlockId, CopiedBlock, CountedEdge, InstructionId};
use crate::translate::arch::{Addition, Assembler, Copied, Emitter, Ending, MAX_BLOCK_BYTES, Site};
use crate::translate::block::{is_revocable, overwrites_flags, share_page};
use crate::translate::host::{Host, NoCopy, Trust};
use crate::translate::layout::Area;
use crate::translate::weights::{BlockWeights, Quantity};

/// A block with more instructions than this in its ancestors gets no parent.
const MAX_PENDING: i32 = 200;
/// The most blocks in one path.
pub(super) const MAX_BLOCKS: usize = 32;

#[derive(Clone, Copy)]
pub(super) struct PathEdge {
    pub from: Origin,
    pub to: u64,
}

struct NewGate {
    address: u64,
    site: Site,
    /// The jump that is taken while the mappings are in doubt.
    in_doubt: Option<Site>,
}

type Additions = ArrayVec<Addition, { Quantity::OF_BLOCKS.len() + 1 }>;

pub(super) struct Path<'a, A: Allocator> {
    pub code: &'a mut Assembler,
    pub contents: &'a mut Contents<A>,
    pub host: &'a mut dyn Host,
}

impl<A: Allocator> Path<'_, A> {
    /// Writes the code that stands for `edge`. Its target gets a new copy if `is_stale`. After an
    /// error, nothing has been added to the contents.
    pub fn write(&mut self, edge: PathEdge, is_stale: bool) -> Result<(), NoCopy> {
        // Past this, there is room for one more block, and for the entrance and the end of the path.
        let end = self.code.here() + (Assembler::ROOM - 2 * MAX_BLOCK_BYTES) as u64;
        let mut next = self.step(edge, is_stale)?;
        for blocks in 2.. {
            let Some(edge) = next else { break };
            let has_room = blocks <= MAX_BLOCKS && self.code.here() <= end;
            next = match has_room.then(|| self.step(edge, false)) {
                Some(Ok(next)) => next,
                // What cannot be copied is refused only if the program gets there.
                Some(Err(_)) | None => {
                    self.give_jump_a_place();
                    let site = self.code.jump_later();
                    self.leave(site, edge, Way::Straight);
                    None
                }
            };
        }
        Ok(())
    }

    /// Writes what stands in the place of a closed gate.
    pub fn close(&mut self, address: u64) {
        let gate = self.code.jump_later();
        if !self.contents.is_stale {
            self.ask(gate, address, Need::Reopening(gate));
        }
    }

    /// Writes the code for one edge and its target. Returns the edge whose code must come next.
    fn step(&mut self, edge: PathEdge, is_stale: bool) -> Result<Option<PathEdge>, NoCopy> {
        let Contents { blocks, index, .. } = &*self.contents;
        let existing = blocks.get(&edge.to).copied();
        let was_checked = existing.is_some_and(|id| index[id].trust == Trust::Checked);
        let is_stale = is_stale || (was_checked && is_revocable(self.host, edge.to));
        if edge.from.is_traced {
            self.join(edge, None);
            self.emitter().traced_jump(edge.to);
            let from = Origin::default();
            return Ok(Some(PathEdge { from, ..edge }));
        } else if let Some(id) = existing.filter(|id| !is_stale && !index[*id].is_short_ending) {
            let (edge, gate) = self.pass_gate(edge, self.contents.index[id].trust);
            self.keep(gate);
            self.join(edge, Some(id));
            self.code.jump(self.contents.index[id].copy);
        } else if let Some(routine) = self.host.substitute(edge.to) {
            self.join(edge, None);
            self.code.jump(routine);
        } else {
            let (id, copied) = self.copy_or_take_back(edge)?;
            let has_gates = self.contents.block.trust == Trust::Revocable;
            if existing.is_none() || (was_checked && has_gates) {
                self.contents.blocks.insert(edge.to, id);
                if has_gates {
                    self.remember(edge.to, None);
                }
            }
            return Ok(self.link(id, &copied));
        }
        Ok(None)
    }

    /// Writes a gate, if the edge needs one. Returns the edge that goes on from there.
    fn pass_gate(&mut self, edge: PathEdge, trust: Trust) -> (PathEdge, Option<NewGate>) {
        if trust != Trust::Revocable || edge.from.is_behind_gate {
            return (edge, None);
        }
        self.join(edge, None);
        let (site, in_doubt) = self.code.gate(self.host.relies_on_gates());
        let from = Origin {
            is_behind_gate: true,
            ..Origin::default()
        };
        let gate = NewGate {
            address: edge.to,
            site,
            in_doubt,
        };
        (PathEdge { from, ..edge }, Some(gate))
    }

    /// Call it once the gate's code is sure to stay.
    fn keep(&mut self, gate: Option<NewGate>) {
        if let Some(gate) = gate {
            self.remember(gate.address, Some(gate.site));
            if let Some(site) = gate.in_doubt {
                self.ask(site, gate.address, Need::Reassurance(gate.site));
            }
        }
    }

    fn remember(&mut self, address: u64, gate: Option<Site>) {
        self.contents.is_stale |= self.contents.gates.add(Entry { address, gate }).is_none();
    }

    /// Writes what must come before a jump to code that exists.
    fn join(&mut self, edge: PathEdge, to: Option<BlockId>) {
        self.give_jump_a_place();
        self.count(edge, to);
    }

    /// Call it before the way out of a path. A loop of nothing but jumps must still have an
    /// instruction at which the thread can take a signal.
    fn give_jump_a_place(&mut self) {
        let start = self.code.here() - self.contents.layout.area(Area::Copies).start;
        let last = self.contents.index.instructions.last_mut();
        if let Some(jump) = last.filter(|it| u64::from(it.start) == start) {
            jump.undone_bytes = 1;
        }
    }

    /// Counts an edge that makes no child, unless nothing is pending at either end.
    fn count(&mut self, edge: PathEdge, to: Option<BlockId>) {
        let (index, from) = (&self.contents.index, edge.from.block);
        let to = to.filter(|id| index[*id].parent.is_some());
        if from.is_none() && to.is_none() {
            return;
        }
        let amount = from.map_or_else(BlockWeights::default, |id| index[id].pending_after)
            - to.map_or_else(BlockWeights::default, |id| index[id].pending);
        let additions = self.additions(CountedEdge { from, to, amount });
        if !additions.is_empty() {
            let trust = match edge.from.is_behind_gate {
                true => Trust::Revocable,
                false => Trust::Fixed,
            };
            let may_clobber_flags = overwrites_flags(self.host, trust, edge.to);
            self.emitter().count(&additions, may_clobber_flags);
        }
    }

    fn additions(&mut self, edge: CountedEdge) -> Additions {
        let Contents {
            layout,
            counting,
            index,
            ..
        } = &mut *self.contents;
        // Neighbours get different words, as they are the likeliest to run one after the other.
        let word = (self.code.here() / 16) as usize % counting.words_of_a_total();
        let totals = counting
            .totals
            .iter()
            .filter(|it| edge.amount.get(*it) != 0);
        let mut additions = Additions::from_iter(totals.map(|quantity| Addition {
            address: (counting.shared_total).unwrap_or(layout.total(quantity, word)),
            amount: edge.amount.get(quantity),
        }));
        if counting.by_address {
            let address = layout.counter(index.edges.len());
            additions.push(Addition { address, amount: 1 });
            index.edges.push(edge);
        }
        additions
    }

    fn copy_or_take_back(&mut self, edge: PathEdge) -> Result<(BlockId, Copied), NoCopy> {
        let Contents {
            counting,
            index,
            block,
            ..
        } = &mut *self.contents;
        block.read(self.host, edge.to, counting.traces_calls)?;
        let (start, instructions, edges) = (
            self.code.here(),
            index.instructions.len(),
            index.edges.len(),
        );
        let (edge, gate) = self.pass_gate(edge, self.contents.block.trust);
        let copied = self.copy(edge).inspect_err(|_| {
            self.code.take_back_to(start);
            self.contents.index.instructions.truncate(instructions);
            self.contents.index.edges.truncate(edges);
        })?;
        self.keep(gate);
        Ok(copied)
    }

    fn copy(&mut self, edge: PathEdge) -> Result<(BlockId, Copied), NoCopy> {
        let Contents { index, block, .. } = &*self.contents;
        // A checked copy may be replaced, and then runs less often than its parent goes there.
        let inherited = (edge.from.block)
            .map(|parent| (parent, index[parent].pending_after))
            .filter(|it| {
                block.trust != Trust::Checked && it.1.get(Quantity::Instructions) <= MAX_PENDING
            });
        let pending = inherited.map_or_else(BlockWeights::default, |it| it.1);
        let rejoins = self.block_to_rejoin(edge.to);
        let own_count = (block.needs_counter() || rejoins.is_some()).then(|| {
            let pending_at = |id| {
                if id == index.next_id() {
                    pending
                } else {
                    index[id].pending
                }
            };
            CountedEdge {
                from: None,
                to: rejoins,
                amount: pending + block.weights
                    - rejoins.map_or_else(BlockWeights::default, pending_at),
            }
        });
        let counted = own_count.map_or_else(BlockWeights::default, |it| it.amount);
        let pending_after = pending + block.weights - counted;
        if inherited.is_none() {
            self.count(edge, None);
        }
        let counter = self.contents.index.edges.len() as u32;
        let additions = own_count.map(|it| self.additions(it));

        let Contents {
            routines,
            counting,
            index,
            block,
            logs,
            tables,
            return_points,
            ..
        } = &mut *self.contents;
        let (copy, first) = (self.code.here(), index.instructions.len() as u32);
        let mut emitter = Emitter {
            code: self.code,
            routines,
            tables: *tables,
            return_points: *return_points,
            traces_calls: counting.traces_calls,
        };
        let describe = |instruction| index.instructions.push(instruction);
        let copied = emitter.copy(
            &block.instructions,
            (
                block.trust,
                block.trust == Trust::Checked && self.host.may_guard(edge.to),
            ),
            additions.as_deref(),
            (&block.probes.0, logs.next_number()),
            describe,
        )?;
        for probe in &block.probes.0 {
            logs.add_probe(block.instructions[probe.position].address, probe.kind);
        }
        let id = index.add(CopiedBlock {
            address: edge.to,
            copy,
            parent: inherited.map(|it| it.0),
            instructions: first..index.instructions.len() as u32,
            counted_from: copied.counted_from,
            counter,
            rejoins,
            is_short_ending: block.is_short_ending(),
            trust: block.trust,
            pending,
            pending_after,
        });
        Ok((id, copied))
    }

    /// For the block that has been read at `address`, a successor that has a copy or is the block itself.
    fn block_to_rejoin(&self, address: u64) -> Option<BlockId> {
        let Contents {
            blocks,
            index,
            block,
            ..
        } = &*self.contents;
        let mut successors = block.successors_if_cheap_to_count().into_iter().flatten();
        successors.find_map(|next| {
            let id = match blocks.get(&next) {
                Some(id) => Some(*id).filter(|id| {
                    let is_behind_gate =
                        block.trust == Trust::Revocable && share_page(address, next);
                    let needs_gate = index[*id].trust == Trust::Revocable && !is_behind_gate;
                    // A checked copy is about to be replaced, if code that is not checked leads to it.
                    !index[*id].is_short_ending && !needs_gate && index[*id].trust != Trust::Checked
                }),
                None => (next == address).then(|| index.next_id()),
            };
            id.filter(|_| !leaves(&block.function, next))
        })
    }

    /// Gives the branches of a new copy somewhere to go. Returns the edge whose code must come next.
    fn link(&mut self, id: BlockId, copied: &Copied) -> Option<PathEdge> {
        let Contents { index, block, .. } = &*self.contents;
        let CopiedBlock {
            address,
            copy,
            rejoins,
            ..
        } = index[id];
        let rejoins = rejoins.map(|it| (index[it].address, index[it].copy));
        // A return comes from another page, or after this one has changed.
        let has_gates = block.trust == Trust::Revocable && !block.ends_in_call();
        let (function, block) = (
            block.function.clone(),
            (!block.needs_counter()).then_some(id),
        );
        let edge = |to| PathEdge {
            from: Origin {
                block,
                is_traced: leaves(&function, to),
                is_behind_gate: has_gates && share_page(address, to),
            },
            to,
        };
        if let Some(site) = copied.stale {
            self.ask(site, address, Need::Replacement(copy));
        }
        if let Some(site) = copied.sample {
            self.ask(site, address, Need::Guard(copy));
        }
        let last = InstructionId(self.contents.index.instructions.len() as u32 - 1);
        if let Some(site) = copied.full_logs {
            self.ask(
                site,
                self.contents.index.address_of(last),
                Need::Resume(last),
            );
        }
        match copied.ending {
            Ending::Only { next } => {
                let Some((_, older)) = rejoins else {
                    return Some(edge(next));
                };
                self.give_jump_a_place();
                self.code.jump(older);
                None
            }
            Ending::Either {
                site,
                condition: Some(condition),
                taken,
                next,
            } => match rejoins {
                Some((target, older)) => {
                    if target != taken {
                        self.code.overwrite(site.inversion(condition));
                    }
                    self.code.link(site, older);
                    match target == taken {
                        true => self.end_openly(edge(next), Way::FallThrough, None),
                        false => self.end_openly(edge(taken), Way::of_jump(address, taken), None),
                    }
                }
                // A loop may run only once at first, but is still likely to repeat.
                None if taken <= address && self.contents.blocks.contains_key(&taken) => {
                    self.code.overwrite(site.inversion(condition));
                    self.leave(site, edge(next), Way::FallThrough);
                    Some(edge(taken))
                }
                None => {
                    let stub = self.leave(site, edge(taken), Way::of_jump(address, taken));
                    self.end_openly(
                        edge(next),
                        Way::FallThrough,
                        Some(Conditional {
                            site,
                            condition,
                            stub,
                        }),
                    )
                }
            },
            Ending::Either {
                site, taken, next, ..
            } => {
                self.leave(site, edge(taken), Way::of_jump(address, taken));
                Some(edge(next))
            }
            Ending::Call { site, callee, next } => {
                match self.contents.prologues.get(&callee) {
                    Some(prologue) => self.code.link(site, *prologue),
                    None => {
                        let number = self.ask(site, callee, Need::Call(site));
                        self.contents.guesses.add(number, Way::Straight);
                    }
                }
                Some(edge(next))
            }
            Ending::Syscall { watched, next } => {
                self.exit(watched, Exit::Syscall(last));
                Some(edge(next))
            }
            Ending::Indirect => None,
        }
    }

    fn end_openly(
        &mut self,
        edge: PathEdge,
        way: Way,
        conditional: Option<Conditional>,
    ) -> Option<PathEdge> {
        let jump = self.code.jump_later();
        let stub = self.leave(jump, edge, way);
        self.contents.open_end = Some(OpenEnd {
            jump,
            stub,
            conditional,
        });
        None
    }

    /// Has the jump at `site` ask for its edge when it is first taken. Returns the number of its stub.
    fn leave(&mut self, site: Site, edge: PathEdge, way: Way) -> u32 {
        let number = self.ask(site, edge.to, Need::Jump(site, edge.from));
        self.contents.guesses.add(number, way);
        number
    }

    fn ask(&mut self, site: Site, address: u64, need: Need) -> u32 {
        self.exit(site, Exit::To(CodeRequest { address, need }))
    }

    fn exit(&mut self, site: Site, exit: Exit) -> u32 {
        let contents = &mut *self.contents;
        let number = contents.exits.add(self.host, &contents.routines, exit);
        self.code.link(site, stub(contents.layout, number));
        number
    }

    fn emitter(&mut self) -> Emitter<'_> {
        Emitter {
            code: self.code,
            routines: &self.contents.routines,
            tables: self.contents.tables,
            return_points: self.contents.return_points,
            traces_calls: self.contents.counting.traces_calls,
        }
    }
}

fn leaves(function: &Option<Range<u64>>, target: u64) -> bool {
    function.as_ref().is_some_and(|it| !it.contains(&target))
}
