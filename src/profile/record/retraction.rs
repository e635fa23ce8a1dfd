//! Taking back the end of a profile that nobody asked to finish, if the program then fails.
//!
//! A destructor cannot tell an early return with an error from the end of `main`. The exit status
//! can, and a profile of half the work would look like an improvement.

use std::collections::BTreeMap;
use std::fs::File;
use std::path::PathBuf;
use std::process;
use std::sync::{Mutex, Once};
use std::time::SystemTime;

use crate::sys;

struct Finished {
    process: u32,
    /// The file's length without its Finish chunk.
    length: u64,
    /// The length and the time of change, which show that the file has not been replaced.
    version: (u64, SystemTime),
}

static FINISHED: Mutex<BTreeMap<PathBuf, Finished>> = Mutex::new(BTreeMap::new());

/// If the process exits with an error, the file at `path` is cut back to `length`.
pub(super) fn arrange(path: PathBuf, file: &File, length: u64) {
    static HOOK: Once = Once::new();

    if let (Some(version), Ok(mut finished)) = (version_of(file), FINISHED.lock()) {
        let process = process::id();
        finished.insert(
            path,
            Finished {
                process,
                length,
                version,
            },
        );
        HOOK.call_once(|| sys::at_exit_with_success(retract_unless));
    }
}

fn retract_unless(has_succeeded: bool) {
    // A forked child may have inherited the lock from another thread.
    let (false, Ok(finished)) = (has_succeeded, FINISHED.try_lock()) else {
        return;
    };
    for (path, finished) in finished
        .iter()
        .filter(|(_, it)| it.process == process::id())
    {
        if let Ok(file) = File::options().write(true).open(path)
            && version_of(&file) == Some(finished.version)
        {
            let _ = file.set_len(finished.length);
        }
    }
}

fn version_of(file: &File) -> Option<(u64, SystemTime)> {
    let metadata = file.metadata().ok()?;
    Some((metadata.len(), metadata.modified().ok()?))
}
