//! `subsystem:event`: the kernel's tracepoints, whose numbers are in tracefs.

use std::fs;
use std::io::ErrorKind;
use std::path::{Path, PathBuf};

use super::error::{NameError, Quoted};
use super::words;
use crate::cpu::{in_any_case, is_word, words_in};
use crate::event::encoding::Scope;
use crate::event::encoding::{Encoding, Pmu, TYPE_TRACEPOINT};
use crate::event::source::{Named, Source};
use crate::sys::Modifiers;

/// A vendor's `EVENT:UMASK` has the same form, and usually a `_` in its first word. These
/// subsystems have one too.
#[rustfmt::skip]
const SUBSYSTEM_PREFIXES: &[&str] = &[
    "raw_syscalls", "irq_", "io_uring", "huge_memory", "mmap_lock", "page_", "x86_", "probe_",
    "sdt_",
];

/// A name that has the form of a tracepoint's.
#[derive(Clone, Copy)]
pub(super) struct Tracepoint<'a> {
    subsystem: &'a str,
    event: &'a str,
}

impl<'a> Tracepoint<'a> {
    /// `name` has no modifiers.
    pub fn of(name: &'a str) -> Option<Self> {
        let (subsystem, event) = name.split_once(':')?;
        let (subsystem, event) = (subsystem.trim(), event.trim());
        let is_sound = is_word(subsystem) && is_word(&event.replace(['*', '?'], "_"));
        // Its canonical name would be read as another event with modifiers.
        let is_ambiguous = Modifiers::are_letters(&event.to_ascii_lowercase());
        (is_sound && !is_ambiguous).then_some(Self { subsystem, event })
    }

    /// Whether it is more likely meant as a tracepoint than as a vendor's name.
    pub fn is_likely(self) -> bool {
        let subsystem = self.subsystem.to_ascii_lowercase();
        !subsystem.contains(['_', '.'])
            || (SUBSYSTEM_PREFIXES.iter()).any(|it| subsystem.starts_with(it))
    }

    /// System calls are reported with the caller's registers, so they need no right to count
    /// kernel mode.
    pub fn scope(self) -> Scope {
        match self.subsystem.eq_ignore_ascii_case("syscalls") {
            true => Scope::UserOnly,
            false => Scope::KernelOnly,
        }
    }

    pub fn spelling(self) -> String {
        format!("{}:{}", self.subsystem, self.event).to_ascii_lowercase()
    }

    pub fn resolve(self) -> Result<Source, NameError> {
        let name = || Quoted::new(&self.spelling());
        if !is_word(self.event) {
            return Err(NameError::TracepointPattern(name()));
        }
        let tracefs = mount_point().ok_or_else(|| NameError::NoTracefs(name()))?;
        let unreadable = |path: &Path| {
            NameError::TracefsUnreadable(name(), Quoted::new(&path.to_string_lossy()))
        };
        let mut folder = tracefs.join("events");
        for word in [self.subsystem, self.event] {
            fs::read_dir(&folder).map_err(|_| unreadable(&folder))?;
            let mut known = words_in(&folder);
            known.retain(|it| folder.join(it).is_dir());
            let Some(found) = in_any_case(known.clone(), word) else {
                return Err(NameError::UnknownTracepoint {
                    name: name(),
                    word: Quoted::new(word),
                    nearest: words::nearest(word, known.into_iter()),
                });
            };
            folder.push(found);
        }
        let file = folder.join("id");
        let id = match fs::read_to_string(&file) {
            Err(error) if error.kind() != ErrorKind::NotFound => return Err(unreadable(&file)),
            text => text.ok().and_then(|text| text.trim().parse().ok()),
        };
        let id = id.ok_or_else(|| NameError::UncountableTracepoint(name()))?;
        let encoding = Encoding::on(Pmu::Other, TYPE_TRACEPOINT, [id, 0, 0, 0]);
        let named = Named {
            scope: self.scope(),
            ..Named::new(self.spelling(), vec![encoding])
        };
        Ok(named.intern())
    }
}

/// Asks the table of mounts, because a look into debugfs would make the kernel mount tracefs there.
fn mount_point() -> Option<PathBuf> {
    let mounts = fs::read("/proc/thread-self/mounts").ok()?;
    String::from_utf8_lossy(&mounts).lines().find_map(|line| {
        let mut fields = line.split(' ').skip(1);
        let (path, kind) = (fields.next()?, fields.next()?);
        (kind == "tracefs").then(|| path.replace(r"\040", " ").into())
    })
}
