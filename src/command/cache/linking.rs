//! Making a branch that has asked for a copy lead there from now on.

use std::mem;

use arrayvec::ArrayVec;

use super::contents::{Contents, Exit, Need};
use super::index::BlockId;
use super::path::{Path, Way};
use super::segment::{Segment, Table};
use super::source::Source;
use crate::command::rewriting::Code;
use crate::translate::assembler::{Site, displacement, redirection};
use crate::translate::fragment::Refusal;

const JUMP_BYTES: u64 = 5;

pub(super) struct Linker<'a, 'b, 'c> {
    pub contents: &'a mut Contents,
    pub segment: &'a Segment,
    pub source: &'a mut Source<'b, 'c>,
}

impl Linker<'_, '_, '_> {
    /// Finds or makes the copy of the block at `address`, and sees to it that `need` is met.
    pub fn meet(&mut self, need: Need, address: u64) -> Result<BlockId, Refusal> {
        let existing = self.contents.blocks.get(&address).copied();
        let (segment, pairing) = (self.segment, &self.segment.pairing);
        let way = Way {
            from: None,
            to: address,
        };
        let mut entrance = self.end();
        match need {
            Need::Start => existing.map_or_else(|| self.append(way, |_| ()), Ok),
            Need::Jump { site, from } => self.link_jump(site, Way { from, ..way }, existing),
            Need::Call(site) => {
                let id;
                (id, entrance) = match existing.zip(self.contents.prologues.get(&address)) {
                    Some((id, prologue)) => (id, *prologue),
                    None => (self.append(way, |code| pairing.prologue(code))?, entrance),
                };
                self.contents.prologues.insert(address, entrance);
                self.patch(site, entrance);
                Ok(id)
            }
            Need::IndirectJump => {
                let entry = segment.table_entry(Table::Jumps, address);
                let id = self.append(way, |code| {
                    entrance = pairing.jump_landing(code, address, entry.get());
                })?;
                entry.set(entrance);
                Ok(id)
            }
            Need::IndirectCall => {
                let (entry, mut prologue) = (segment.table_entry(Table::Calls, address), 0);
                let id = self.append(way, |code| {
                    entrance = pairing.call_landing(code, address, entry.get());
                    prologue = code.here();
                    pairing.prologue(code);
                })?;
                entry.set(entrance);
                self.contents.prologues.entry(address).or_insert(prologue);
                Ok(id)
            }
            // Later copies lead to the first, so that no chain grows as the code keeps changing.
            Need::Replacement(stale) => {
                let id = self.write(entrance, |path| path.write(way, true))?;
                let first = existing.map_or(stale, |it| self.contents.index[it].copy);
                segment.write_code(stale, &redirection(stale, first));
                segment.write_code(first, &redirection(first, entrance));
                Ok(id)
            }
        }
    }

    /// Links jumps that have not been taken yet, from the exit `first` on, at most `times` times.
    pub fn guess(&mut self, first: usize, times: usize) {
        let (mut oldest, mut dead_end) = (first, None);
        for _ in 0..times {
            let end = Some(self.end());
            let goes_on = self.contents.has_open_end && dead_end != end;
            let exits = &self.contents.exits;
            let next = match goes_on {
                true => exits.last(),
                false => (exits.iter().skip(oldest).inspect(|_| oldest += 1))
                    .find(|exit| matches!(exit, Exit::To(_, Need::Jump { .. }))),
            };
            let Some(&Exit::To(address, need)) = next else {
                break;
            };
            // The program may never go there.
            if self.meet(need, address).is_err() {
                dead_end = end;
            }
        }
    }

    fn link_jump(
        &mut self,
        site: Site,
        way: Way,
        existing: Option<BlockId>,
    ) -> Result<BlockId, Refusal> {
        let end = self.end();
        if self.contents.has_open_end && site.0 + 4 + JUMP_BYTES >= end {
            return self.extend(site, way);
        }
        let (id, entrance) = match existing.filter(|id| !self.contents.must_count(way.from, *id)) {
            Some(id) => (id, self.contents.index[id].copy),
            None => (self.append(way, |_| ())?, end),
        };
        self.patch(site, entrance);
        Ok(id)
    }

    /// Puts a path in the place of the open end's `jmp`, whose exit is then free for another.
    fn extend(&mut self, site: Site, way: Way) -> Result<BlockId, Refusal> {
        let (end, last) = (self.end(), self.contents.exits.len() - 1);
        let jump = self.contents.exits.remove(last);
        let id = self
            .write(end - JUMP_BYTES, |path| path.write(way, false))
            .inspect_err(|_| self.contents.exits.push(jump))?;
        if site.0 + 4 != end
            && let Exit::To(next, Need::Jump { from, .. }) = jump
        {
            self.contents.exits[last - 1] = Exit::To(next, Need::Jump { site, from });
            self.segment.invert(site);
        }
        Ok(id)
    }

    /// Adds a path, after the entrance that `enter` writes.
    fn append(&mut self, way: Way, enter: impl FnOnce(&mut Code)) -> Result<BlockId, Refusal> {
        self.write(self.end(), |path| {
            enter(&mut path.code);
            path.write(way, false)
        })
    }

    /// Makes what `fill` writes the end of the code, from `origin` on.
    fn write(
        &mut self,
        origin: u64,
        fill: impl FnOnce(&mut Path) -> Result<BlockId, Refusal>,
    ) -> Result<BlockId, Refusal> {
        let mut bytes = ArrayVec::new_const();
        let had_open_end = mem::take(&mut self.contents.has_open_end);
        let id = fill(&mut Path {
            code: Code::new(&mut bytes, origin),
            contents: self.contents,
            segment: self.segment,
            source: self.source,
        })
        .inspect_err(|_| self.contents.has_open_end = had_open_end)?;
        self.segment.write_code(origin, &bytes);
        self.contents.code_bytes = origin + bytes.len() as u64 - self.segment.copies().start;
        Ok(id)
    }

    fn patch(&self, site: Site, target: u64) {
        self.segment
            .write_code(site.0, &displacement(site.0, target));
    }

    fn end(&self) -> u64 {
        self.segment.copies().start + self.contents.code_bytes
    }
}
