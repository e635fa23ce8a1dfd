//! The functions on the stack of a thread that reads the clock.

use std::collections::HashMap;
use std::ffi::OsStr;
use std::fs;
use std::ops::Range;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use super::process;
use super::supervisor::ClockRead;
use crate::functions::FrameTable;
use crate::sys::procfs::Mapping;
use crate::sys::trace::Tracee;

/// A stack that the program has damaged may have no end.
const MOST_FRAMES: usize = 64;

/// Keeps what it has read of the files, for any number of runs of one program.
pub struct Unwinder {
    program: PathBuf,
    files: HashMap<PathBuf, FrameTable>,
    /// For each thread, where code is mapped, and from which offset of which file.
    code: HashMap<u32, Vec<(Range<u64>, u64, PathBuf)>>,
}

impl Unwinder {
    /// Inlined functions are named in `program`, and not in libraries.
    pub fn new(program: &Path) -> Self {
        Self {
            program: program.canonicalize().unwrap_or(program.into()),
            files: HashMap::new(),
            code: HashMap::new(),
        }
    }

    /// Gives `goes_on` the functions of each frame, innermost first, until it returns false.
    pub fn walk(&mut self, read: &ClockRead<'_>, mut goes_on: impl FnMut(&[String]) -> bool) {
        let word_at = |address: u64| {
            let mut word = [0; size_of::<u64>()];
            read.read_memory(address, &mut word)
                .then(|| u64::from_ne_bytes(word))
        };
        let (mut rip, mut rsp, mut rbp) = (
            read.instruction_pointer(),
            read.stack_pointer(),
            read.frame_pointer(),
        );
        (0..MOST_FRAMES).try_for_each(|_| {
            let (path, offset) = self.locate(read.thread(), rip)?;
            let frame = self.file(&path).frame_at(offset)?;
            let layout = goes_on(&frame.functions).then_some(frame.layout)??;
            let base = if layout.has_frame_pointer { rbp } else { rsp };
            rsp = base.checked_add_signed(layout.distance_to_top)?;
            if let Some(offset) = layout.saved_frame_pointer {
                rbp = word_at(rsp.checked_add_signed(offset)?)?;
            }
            // The instruction after a call may belong to another function, or be inlined from one.
            rip = word_at(rsp.checked_sub(size_of::<u64>() as u64)?)?.checked_sub(1)?;
            Some(())
        });
    }

    /// Call it between runs, since a new thread may get an old one's id.
    pub fn forget_threads(&mut self) {
        self.code.clear();
    }

    /// The symbol that holds this offset of a file.
    pub fn symbol_at(&mut self, path: &Path, offset: u64) -> Option<String> {
        self.file(path).symbol_at(offset)
    }

    fn file(&mut self, path: &Path) -> &mut FrameTable {
        let open = || FrameTable::open(path, path == self.program);
        self.files.entry(path.into()).or_insert_with(open)
    }

    fn locate(&mut self, thread: u32, address: u64) -> Option<(PathBuf, u64)> {
        let code = self.code.entry(thread).or_default();
        if !code.iter().any(|it| it.0.contains(&address)) {
            let maps = fs::read(process::entry(Tracee(thread), "maps")).ok()?;
            let mappings = maps.split(|it| *it == b'\n').filter_map(Mapping::parse);
            *code = (mappings.filter(|it| it.permissions.contains(&b'x')))
                .map(|it| (it.range, it.offset, OsStr::from_bytes(it.path).into()))
                .collect();
        }
        let (range, offset, path) = code.iter().find(|it| it.0.contains(&address))?;
        Some((path.clone(), address - range.start + offset))
    }
}
