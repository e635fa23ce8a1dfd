//! The traced program as the translator sees it, and the pages that copies were made from.

use std::ops::Range;
use std::rc::Rc;

use ahash::AHashMap;

use super::segment::Segment;
use crate::functions::FileOffset;
use crate::program::command::executions::CommandRuns;
use crate::program::command::injection::Injection;
use crate::program::command::memory::{Memory, overlap};
use crate::program::command::tracer::Tracer;
use crate::sys::trace::Tracee;
use crate::translate::allocators::SizeArguments;
use crate::translate::host::{Host, PAGE_BYTES, Trust};
use crate::translate::layout::{Area, Data};
use crate::translate::weights::Work;

/// What lies outside a cache and is needed to fill it.
pub(in crate::program::command) struct Surroundings<'a> {
    pub thread: Tracee,
    pub memory: &'a mut Memory,
    pub executions: &'a mut CommandRuns,
    pub is_posing: bool,
    /// With it the cache can grow. The thread must then be stopped.
    pub tracer: Option<&'a mut Tracer>,
}

type SourcePage = Rc<[u8; PAGE_BYTES as usize]>;

#[derive(Default)]
pub(super) struct UsedPages(AHashMap<u64, UsedPage>);

struct UsedPage {
    trust: Trust,
    place: Option<FileOffset>,
    /// Only fixed code is kept.
    bytes: Option<SourcePage>,
}

impl UsedPages {
    pub fn has(&self, range: &Range<u64>, trust: Trust) -> bool {
        self.0.iter().any(|(start, page)| {
            page.trust == trust && overlap(range, &(*start..start + PAGE_BYTES))
        })
    }

    pub fn place_of(&self, address: u64) -> Option<FileOffset> {
        let page = self.0.get(&(address - address % PAGE_BYTES))?.place?;
        let offset = page.offset + address % PAGE_BYTES;
        Some(FileOffset { offset, ..page })
    }
}

pub(super) struct CommandHost<'a, 'b> {
    pub segment: &'a mut Segment,
    surroundings: &'a mut Surroundings<'b>,
    used: &'a mut UsedPages,
    /// The address of an instruction that makes a system call.
    syscall: u64,
    last_page: Option<(u64, Trust, SourcePage)>,
}

impl<'a, 'b> CommandHost<'a, 'b> {
    pub fn new(
        segment: &'a mut Segment,
        used: &'a mut UsedPages,
        syscall: u64,
        surroundings: &'a mut Surroundings<'b>,
    ) -> Self {
        Self {
            segment,
            surroundings,
            used,
            syscall,
            last_page: None,
        }
    }

    fn page(&mut self, start: u64, trust: Trust) -> Option<&SourcePage> {
        if (self.last_page.as_ref()).is_none_or(|last| (last.0, last.1) != (start, trust)) {
            let page = match self.used.0.get(&start).and_then(|it| it.bytes.as_ref()) {
                Some(kept) => (trust == Trust::Fixed).then(|| Rc::clone(kept)),
                None => self.read_page(start, trust),
            };
            self.last_page = Some((start, trust, page?));
        }
        self.last_page.as_ref().map(|last| &last.2)
    }

    fn read_page(&mut self, start: u64, trust: Trust) -> Option<SourcePage> {
        let Surroundings {
            thread,
            memory,
            executions,
            ..
        } = self.surroundings;
        memory.trust_at(start).filter(|it| *it == trust)?;
        let mut bytes = [0; PAGE_BYTES as usize];
        let page = memory.read(start, &mut bytes).then(|| Rc::new(bytes))?;
        self.used.0.entry(start).or_insert_with(|| UsedPage {
            trust,
            place: memory.place_of(*thread, start, executions),
            bytes: (trust == Trust::Fixed).then(|| Rc::clone(&page)),
        });
        Some(page)
    }
}

impl Host for CommandHost<'_, '_> {
    fn data(&self) -> Data<'_> {
        self.segment.data()
    }

    fn make_room(&mut self, area: Area, bytes: u64) -> bool {
        let Surroundings { thread, tracer, .. } = self.surroundings;
        bytes <= self.segment.bytes(area)
            || tracer.as_mut().is_some_and(|tracer| {
                let grow = |calls: &mut Injection| self.segment.grow(calls, area, bytes);
                tracer.inject(*thread, self.syscall, grow).is_ok()
            })
    }

    fn write_code(&mut self, address: u64, code: &[u8]) {
        self.segment.write(address, code);
    }

    fn read_code(&mut self, address: u64, trust: Trust, into: &mut [u8]) -> bool {
        let offset = (address % PAGE_BYTES) as usize;
        let page = self.page(address - offset as u64, trust);
        let bytes = page.and_then(|page| page.get(offset..offset + into.len()));
        bytes.map(|bytes| into.copy_from_slice(bytes)).is_some()
    }

    fn read_data(&mut self, address: u64, into: &mut [u8]) -> bool {
        self.surroundings.memory.read(address, into)
    }

    fn sources_hold(&mut self) -> bool {
        let memory = &self.surroundings.memory;
        (self.used.0.iter()).all(|(start, page)| memory.trust_at(*start) == Some(page.trust))
    }

    fn settle(&mut self, address: u64, work: Work, runs: u64) {
        (self.surroundings.executions).add(|| self.used.place_of(address), work, runs);
    }

    fn allocator_at(&mut self, address: u64) -> Option<SizeArguments> {
        (self.surroundings.executions).allocator_at(self.used.place_of(address)?)
    }

    fn forget_sources(&mut self) {
        self.used.0.clear();
        self.last_page = None;
    }

    fn poses_as_cpu(&self) -> bool {
        self.surroundings.is_posing
    }
}
