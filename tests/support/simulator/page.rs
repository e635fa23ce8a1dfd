//! The kernel's side of an event's self-monitoring page.

use std::fs::File;
use std::io;
use std::os::unix::fs::FileExt;

/// The file that the guest holds in place of an event's descriptor.
pub struct Page {
    file: File,
    lock: u32,
}

pub struct Contents {
    pub index: u32,
    pub offset: u64,
    pub time_enabled: u64,
    pub time_running: u64,
    pub user_reads: bool,
    pub width: u16,
}

impl Page {
    pub fn open(path: &str, length: u64) -> io::Result<Self> {
        let file = File::options().write(true).open(path)?;
        file.set_len(length)?;
        Ok(Self { file, lock: 0 })
    }

    /// The owning thread is stopped meanwhile, so it never sees an odd lock, as under Linux.
    pub fn publish(&mut self, contents: &Contents) {
        self.lock = self.lock.wrapping_add(2);
        let capabilities = 0b10 | u64::from(contents.user_reads) << 2;
        let fields: [&[u8]; 7] = [
            &self.lock.to_le_bytes(),
            &contents.index.to_le_bytes(),
            &contents.offset.to_le_bytes(),
            &contents.time_enabled.to_le_bytes(),
            &contents.time_running.to_le_bytes(),
            &capabilities.to_le_bytes(),
            &contents.width.to_le_bytes(),
        ];
        let written = self.file.write_all_at(&fields.concat(), 8);
        written.expect("writing an event's page");
    }
}
