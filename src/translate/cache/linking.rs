//! Making a branch that has asked for a copy lead there from now on.

use allocator_api2::alloc::Allocator;

use super::contents::{Contents, OpenEnd};
use super::exits::{CodeRequest, Exit, Need, Origin};
use super::gates::Entry;
use super::guesses::Target;
use super::path::{Path, PathEdge};
use crate::translate::arch::{Assembler, MAX_LENGTH, Site};
use crate::translate::block::share_page;
use crate::translate::host::{Host, NoCopy, PAGE_BYTES, Trust};
use crate::translate::layout::{Area, BranchTable};

pub(super) struct Linker<'a, A: Allocator> {
    pub contents: &'a mut Contents<A>,
    pub host: &'a mut dyn Host,
}

impl<A: Allocator> Linker<'_, A> {
    /// Returns where a thread that is in its trap for `request` must go on.
    pub fn meet(&mut self, CodeRequest { address, need }: CodeRequest) -> Result<u64, NoCopy> {
        let from_outside = PathEdge {
            from: Origin::default(),
            to: address,
        };
        let (end, calls) = (self.contents.end, self.contents.for_calls());
        match need {
            Need::Start | Need::StartAfterProtection => {
                let known = self.entrance(address);
                let entrance = known.map_or_else(|| self.append(from_outside, |_| ()), Ok)?;
                if self.entrance(address).is_none() {
                    self.contents.entrances.insert(address, entrance);
                }
                Ok(entrance)
            }
            Need::Jump(site, from) => self.link_jump(site, PathEdge { from, to: address }),
            Need::Call(site) => {
                if !self.contents.prologues.contains_key(&address) {
                    self.append(from_outside, |code| code.prologue(calls.full_trace))?;
                }
                let prologue = *self.contents.prologues.entry(address).or_insert(end);
                self.overwrite(site.patch(prologue));
                // The stub has done the prologue's work.
                Ok(prologue + calls.prologue_bytes)
            }
            Need::IndirectJump => {
                self.add_landing(BranchTable::Jumps, from_outside, |code, previous| {
                    code.jump_landing(address, previous)
                })
            }
            Need::IndirectCall => {
                let entrance =
                    self.add_landing(BranchTable::Calls, from_outside, |code, previous| {
                        let landing = code.call_landing(address, previous);
                        code.prologue(calls.full_trace);
                        landing
                    })?;
                let prologue = entrance - calls.prologue_bytes;
                self.contents.prologues.entry(address).or_insert(prologue);
                Ok(entrance)
            }
            Need::Reopening(gate) => {
                let from = Origin {
                    is_behind_gate: true,
                    ..Origin::default()
                };
                // A checked copy may be the very one that this gate's has replaced.
                let known = self.contents.blocks.get(&address);
                let is_stale =
                    known.is_some_and(|id| self.contents.index[*id].trust == Trust::Checked);
                self.write(end, |path| {
                    path.write(PathEdge { from, to: address }, is_stale)
                })?;
                self.overwrite(gate.patch(end));
                let gate = Some(gate);
                self.contents.is_stale |=
                    self.contents.gates.add(Entry { address, gate }).is_none();
                Ok(end)
            }
            Need::Reassurance(gate) => Ok(gate.jump()),
            Need::Resume(instruction) => {
                self.contents.empty_logs(self.host.data());
                let copy = self.contents.index.instructions[instruction.0 as usize];
                Ok(self.contents.layout.area(Area::Copies).start + u64::from(copy.start))
            }
            Need::Replacement(stale) => self.replace(stale, from_outside),
            Need::Guard(checked) => {
                let last = address.wrapping_add(MAX_LENGTH as u64);
                let is_guarded = self.host.guard(address)
                    && (share_page(address, last) || self.host.guard(last));
                match is_guarded {
                    true => self.replace(checked, from_outside),
                    false => Ok(checked),
                }
            }
        }
    }

    /// Later copies lead to the first, so that no chain grows as the code keeps changing.
    fn replace(&mut self, stale: u64, edge: PathEdge) -> Result<u64, NoCopy> {
        let Contents {
            blocks, index, end, ..
        } = &*self.contents;
        let (known, end) = (blocks.get(&edge.to).map(|id| &index[*id]), *end);
        let first = (known.filter(|it| it.trust == Trust::Checked)).map(|it| it.copy);
        self.write(end, |path| path.write(edge, first.is_some()))?;
        let first = first.unwrap_or(stale);
        for (copy, target) in [(stale, first), (first, end)] {
            self.emit(copy, |path| {
                path.code.jump(target);
                Ok(())
            })?;
        }
        Ok(end)
    }

    /// Links a branch of the latest request that has not been taken yet. False if none is worth it.
    pub fn guess(&mut self) -> bool {
        let Contents {
            guesses,
            open_end,
            exits,
            blocks,
            ..
        } = &mut *self.contents;
        let request = |stub| match exits.get(stub)? {
            Exit::To(request) => Some(request),
            Exit::Syscall(_) => None,
        };
        let target = |stub| {
            let address = request(stub)?.address;
            let has_copy = blocks.contains_key(&address);
            Some(Target { address, has_copy })
        };
        let next = guesses.next(open_end.map(|it| it.stub), target);
        let Some((stub, request)) = next.zip(next.and_then(request)) else {
            return false;
        };
        let is_open = open_end
            .is_some_and(|it| it.stub == stub || it.conditional.is_some_and(|it| it.stub == stub));
        // The program may never go there, so a failure is none.
        if self.meet(request).is_ok() && !is_open {
            self.contents.exits.remove(&self.contents.routines, stub);
        }
        true
    }

    /// Makes the copies of a page unreachable.
    pub fn revoke(&mut self, page: u64) {
        // An instruction of the page before it may reach into it.
        for page in [page.wrapping_sub(PAGE_BYTES), page] {
            while let Some(Entry { address, gate }) = self.contents.gates.take(page) {
                let Some(gate) = gate else {
                    self.contents.blocks.remove(&address);
                    continue;
                };
                self.contents.is_stale |= !self.contents.exits.reserve(self.host, 1);
                let _ = self.emit(gate.jump(), |path| {
                    path.close(address);
                    Ok(())
                });
            }
        }
    }

    /// Where the copy of `address` can be entered with nothing pending.
    fn entrance(&self, address: u64) -> Option<u64> {
        let Contents { blocks, index, .. } = &*self.contents;
        let block = blocks.get(&address).map(|id| &index[*id]);
        let copy = (block.filter(|it| it.parent.is_none() && it.trust != Trust::Revocable))
            .map(|it| it.copy);
        copy.or_else(|| self.contents.entrances.get(&address).copied())
    }

    fn link_jump(&mut self, site: Site, edge: PathEdge) -> Result<u64, NoCopy> {
        let has_site =
            |it: &OpenEnd| it.jump == site || it.conditional.is_some_and(|it| it.site == site);
        if let Some(open_end) = self.contents.open_end.filter(has_site) {
            return self.extend(open_end, site, edge);
        }
        let known = self
            .entrance(edge.to)
            .filter(|_| edge.from == Origin::default());
        let entrance = known.map_or_else(|| self.append(edge, |_| ()), Ok)?;
        self.overwrite(site.patch(entrance));
        Ok(entrance)
    }

    /// Puts a path in the place of the open end's `jmp`, whose stub is then free for another exit.
    fn extend(&mut self, open_end: OpenEnd, site: Site, edge: PathEdge) -> Result<u64, NoCopy> {
        let (jump, freed) = (open_end.jump, open_end.stub);
        let other = self.contents.exits.remove(&self.contents.routines, freed);
        self.contents.guesses.remove(freed);
        if let Err(reason) = self.write(jump.jump(), |path| path.write(edge, false)) {
            // It gets the same stub again.
            other.map(|it| {
                self.contents
                    .exits
                    .add(self.host, &self.contents.routines, it)
            });
            return Err(reason);
        }
        if let Some(conditional) = open_end.conditional.filter(|it| it.site == site)
            && let Some(Exit::To(CodeRequest {
                address,
                need: Need::Jump(_, from),
            })) = other
        {
            let need = Need::Jump(site, from);
            (self.contents.exits).set(conditional.stub, Exit::To(CodeRequest { address, need }));
            self.overwrite(site.inversion(conditional.condition));
        }
        Ok(jump.jump())
    }

    /// `landing` is given the one that the table's entry leads to now, and returns the new one.
    fn add_landing(
        &mut self,
        table: BranchTable,
        edge: PathEdge,
        landing: impl FnOnce(&mut Assembler, u64) -> u64,
    ) -> Result<u64, NoCopy> {
        let size = self.contents.tables;
        let mut first = self.host.data().table_entry(table, size, edge.to).get();
        let entrance = self.append(edge, |code| first = landing(code, first))?;
        self.host
            .data()
            .table_entry(table, size, edge.to)
            .set(first);
        self.contents.landings.push((edge.to, first));
        Ok(entrance)
    }

    /// Adds a path after the code that `enter` writes, and returns the path's start.
    fn append(
        &mut self,
        edge: PathEdge,
        enter: impl FnOnce(&mut Assembler),
    ) -> Result<u64, NoCopy> {
        let mut start = 0;
        self.write(self.contents.end, |path| {
            enter(path.code);
            start = path.code.here();
            path.write(edge, false)
        })?;
        Ok(start)
    }

    /// Makes what `fill` writes the end of the code, from `origin` on.
    fn write(
        &mut self,
        origin: u64,
        fill: impl FnOnce(&mut Path<A>) -> Result<(), NoCopy>,
    ) -> Result<(), NoCopy> {
        let open_end = self.contents.open_end.take();
        let end = self.emit(origin, fill);
        self.contents.end = end.inspect_err(|_| self.contents.open_end = open_end)?;
        Ok(())
    }

    /// Puts what `fill` writes at `origin`, and returns its end.
    fn emit(
        &mut self,
        origin: u64,
        fill: impl FnOnce(&mut Path<A>) -> Result<(), NoCopy>,
    ) -> Result<u64, NoCopy> {
        let mut code = Assembler::new(self.contents.layout, origin);
        fill(&mut Path {
            code: &mut code,
            contents: self.contents,
            host: self.host,
        })?;
        match code.finish() {
            Ok(bytes) if !self.contents.is_stale => self.host.write_code(origin, bytes),
            // The contents describe code that is not there.
            _ => {
                self.contents.is_stale = true;
                return Err(NoCopy::NoMemory);
            }
        }
        Ok(code.here())
    }

    fn overwrite<const N: usize>(&mut self, (address, bytes): (u64, [u8; N])) {
        self.host.write_code(address, &bytes);
    }
}
