//! The traced program as the translator sees it, and the pages that copies were made from.

use std::collections::BTreeMap;
use std::ops::Range;

use crate::command::executions::Executions;
use crate::command::memory::{Memory, Page};
use crate::functions::FileOffset;
use crate::sys::trace::Tracee;
use crate::translate::program::{PAGE_BYTES, ProgramMemory, Trust};

/// What lies outside a cache and is needed to fill it.
pub(in crate::command) struct Surroundings<'a> {
    pub thread: Tracee,
    pub memory: &'a mut Memory,
    pub executions: &'a mut Executions,
    pub is_posing: bool,
}

#[derive(Default)]
pub(super) struct UsedPages(BTreeMap<u64, (Trust, Option<FileOffset>)>);

impl UsedPages {
    pub fn has(&self, range: &Range<u64>, trust: Trust) -> bool {
        let mut pages = self
            .0
            .range(range.start - range.start % PAGE_BYTES..range.end);
        pages.any(|(_, used)| used.0 == trust)
    }

    pub fn are_all_code(&self, memory: &Memory) -> bool {
        self.0
            .iter()
            .all(|(page, used)| memory.trust_at(*page) == Some(used.0))
    }

    pub fn place_of(&self, address: u64) -> Option<FileOffset> {
        let page = self.0.get(&(address - address % PAGE_BYTES))?.1?;
        let offset = page.offset + address % PAGE_BYTES;
        Some(FileOffset { offset, ..page })
    }
}

pub(super) struct Source<'a, 'b> {
    surroundings: &'a mut Surroundings<'b>,
    used: &'a mut UsedPages,
    last_page: Option<(u64, Trust, Page)>,
}

impl<'a, 'b> Source<'a, 'b> {
    pub fn new(surroundings: &'a mut Surroundings<'b>, used: &'a mut UsedPages) -> Self {
        Self {
            surroundings,
            used,
            last_page: None,
        }
    }

    fn page(&mut self, start: u64, trust: Trust) -> Option<&Page> {
        if self
            .last_page
            .as_ref()
            .is_none_or(|last| (last.0, last.1) != (start, trust))
        {
            let Surroundings {
                thread,
                memory,
                executions,
                ..
            } = self.surroundings;
            memory.trust_at(start).filter(|it| *it == trust)?;
            self.last_page = Some((start, trust, memory.page(start, trust)?));
            let describe = || (trust, memory.place_of(*thread, start, executions));
            self.used.0.entry(start).or_insert_with(describe);
        }
        self.last_page.as_ref().map(|last| &last.2)
    }
}

impl ProgramMemory for Source<'_, '_> {
    fn read_code(&mut self, address: u64, trust: Trust, into: &mut [u8]) -> bool {
        let offset = (address % PAGE_BYTES) as usize;
        let page = self.page(address - offset as u64, trust);
        let bytes = page.and_then(|page| page.get(offset..offset + into.len()));
        bytes.map(|bytes| into.copy_from_slice(bytes)).is_some()
    }

    fn read_data(&mut self, address: u64, into: &mut [u8]) -> bool {
        self.surroundings.memory.read(address, into)
    }

    fn answers_cpuid(&self) -> bool {
        self.surroundings.is_posing
    }
}
