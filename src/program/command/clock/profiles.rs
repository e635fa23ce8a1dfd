//! Making the profiles that rustc records under the clock say what they count.
//!
//! measureme, which rustc uses, reads the monotonic clock and names its counter `wall-time`. Once a
//! process has written such a file, that description is replaced by one of the same length.

use std::ffi::c_int;
use std::fs::{self, File};
use std::io::{self, Read};
use std::os::unix::fs::FileExt;

use crate::event::Event;
use crate::program::command::process;
use crate::sys::trace::Tracee;

const WALL_TIME: &str = r#""counter": { "name": "wall-time", "units": [["ns", 1], ["μs", 1000], ["ms", 1000000], ["s", 1000000000]] }"#;
const CHUNK_BYTES: usize = 1 << 20;

/// The profiles that are being written, each with its process.
#[derive(Default)]
pub(super) struct Profiles(Vec<(Tracee, File)>);

impl Profiles {
    /// Call it when a thread has created a file.
    pub fn notice(&mut self, thread: Tracee, descriptor: c_int) -> io::Result<()> {
        let link = process::entry(thread, &format!("fd/{descriptor}"));
        if fs::read_link(&link).is_ok_and(|path| path.extension() == Some("mm_profdata".as_ref())) {
            let file = File::options().read(true).write(true).open(link)?;
            self.0.push((process::leader(thread), file));
        }
        Ok(())
    }

    /// Call it when a process has written all that it will.
    pub fn finish(&mut self, process: Tracee, event: Event) -> io::Result<()> {
        let mut finished = self.0.extract_if(.., |it| it.0 == process);
        finished.try_for_each(|(_, file)| rename_counter(&file, event))
    }
}

fn rename_counter(file: &File, event: Event) -> io::Result<()> {
    let name = serde_json::to_string(&event.to_string())?;
    let mut counter = format!(r#""counter":{{"name":{name},"units":[["",1]]}}"#).into_bytes();
    if counter.len() > WALL_TIME.len() {
        return Err(io::Error::from_raw_os_error(libc::ENAMETOOLONG));
    }
    counter.resize(WALL_TIME.len(), b' ');
    // A profile can be far too large to read at once.
    let (mut window, mut start) = (Vec::new(), 0);
    while file.take(CHUNK_BYTES as u64).read_to_end(&mut window)? > 0 {
        if let Some(at) = memchr::memmem::find(&window, WALL_TIME.as_bytes()) {
            return file.write_all_at(&counter, (start + at) as u64);
        }
        start += window
            .drain(..window.len().saturating_sub(WALL_TIME.len()))
            .len();
    }
    Ok(())
}
