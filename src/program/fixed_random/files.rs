//! Stand-ins for the files that give random bytes.
//!
//! A stand-in is a socket. It never ends, it can fill a read of any length, and it survives `dup`
//! and `fork`, so no call on it has to be intercepted.

use std::io::{self, Write};
use std::os::fd::OwnedFd;
use std::os::unix::net::UnixStream;
use std::os::unix::process::CommandExt;
use std::process::{Command, Stdio};
use std::sync::{Arc, Weak};
use std::thread;

use crate::sys::launch::{Request, fill_reads};

const PATHS: [(&[u8], RandomFile); 3] = [
    (b"/dev/urandom\0", RandomFile::Device),
    (b"/dev/random\0", RandomFile::Device),
    (b"/proc/sys/kernel/random/uuid\0", RandomFile::Uuid),
];

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) enum RandomFile {
    Device,
    Uuid,
}

impl RandomFile {
    /// `path` is an address in the caller's memory.
    pub fn at(request: &Request, path: usize) -> Option<Self> {
        let mut start = [0; 32];
        let length = request.read(path, &mut start);
        let found = PATHS.iter().find(|(it, _)| start[..length].starts_with(it));
        found.map(|(_, file)| *file)
    }
}

/// The writing ends of the devices' stand-ins. Each belongs to a thread, until its reader has gone.
#[derive(Default)]
pub(super) struct Feeds(Vec<Weak<UnixStream>>);

impl Feeds {
    pub fn open(
        &mut self,
        file: RandomFile,
        mut bytes: impl Iterator<Item = u8> + Send + 'static,
    ) -> io::Result<OwnedFd> {
        let (reader, mut writer) = UnixStream::pair()?;
        fill_reads(&reader, &writer)?;
        match file {
            RandomFile::Uuid => writer.write_all(uuid(bytes).as_bytes())?,
            RandomFile::Device => {
                let writer = Arc::new(writer);
                self.0.retain(|feed| feed.strong_count() > 0);
                self.0.push(Arc::downgrade(&writer));
                let mut chunk = move || Vec::from_iter(bytes.by_ref().take(4096));
                thread::Builder::new()
                    .spawn(move || while (&*writer).write_all(&chunk()).is_ok() {})?;
            }
        }
        Ok(reader.into())
    }

    /// A reader that outlives this process would meet the end of its file. This leaves a `cat` behind
    /// for each, which ends when its reader does.
    pub fn hand_over_to_kernel(self) {
        for writer in self.0.iter().filter_map(Weak::upgrade) {
            let mut cat = Command::new("cat");
            cat.arg("/dev/urandom").current_dir("/").process_group(0);
            cat.stdin(Stdio::null()).stderr(Stdio::null());
            _ = (writer.try_clone()).and_then(|it| cat.stdout(OwnedFd::from(it)).spawn());
        }
    }
}

/// A line with a UUID of version 4.
fn uuid(bytes: impl Iterator<Item = u8>) -> String {
    let digits = bytes.take(16).enumerate().map(|(at, byte)| match at {
        4 | 10 => format!("-{byte:02x}"),
        6 => format!("-{:02x}", byte & 0x0f | 0x40),
        8 => format!("-{:02x}", byte & 0x3f | 0x80),
        _ => format!("{byte:02x}"),
    });
    digits.chain(["\n".to_owned()]).collect()
}
