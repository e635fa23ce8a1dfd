//! What a benchmark prints. It goes to the worker's standard error, which is a temporary file.

use std::fs::File;
use std::io::{self, Read, Seek, SeekFrom};

/// Earlier output than this is never looked at.
const KEPT_BYTES: u64 = 1 << 20;

pub struct Transcript {
    file: File,
    start: u64,
    unread: u64,
}

impl Transcript {
    /// Follows the file from its present end.
    pub fn of_this_process() -> io::Result<Self> {
        let file = File::open("/proc/self/fd/2")?;
        let start = file.metadata()?.len();
        Ok(Self {
            file,
            start,
            unread: start,
        })
    }

    pub fn whole(file: File) -> Self {
        Self {
            file,
            start: 0,
            unread: 0,
        }
    }

    pub fn new_lines(&mut self) -> String {
        let mut bytes = self.read_from(self.unread);
        let end = bytes.iter().rposition(|it| *it == b'\n');
        bytes.truncate(end.map_or(0, |it| it + 1));
        self.unread += bytes.len() as u64;
        String::from_utf8_lossy(&bytes).into_owned()
    }

    pub fn end(&mut self) -> String {
        let length = self.file.metadata().map_or(0, |it| it.len());
        let bytes = self.read_from(self.start.max(length.saturating_sub(KEPT_BYTES)));
        String::from_utf8_lossy(&bytes).into_owned()
    }

    /// Output that cannot be read is missing, which fails the check against the harness's report.
    fn read_from(&mut self, offset: u64) -> Vec<u8> {
        let mut bytes = Vec::new();
        let _ = (self.file.seek(SeekFrom::Start(offset)))
            .and_then(|_| self.file.read_to_end(&mut bytes));
        bytes
    }
}
