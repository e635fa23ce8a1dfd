//! Source lines and inlined frames, from DWARF.

use std::path::Path;

use addr2line::Loader;

use super::names::Name;
use crate::functions::function::Place;

pub(super) struct DebugInfo(Loader);

impl DebugInfo {
    pub fn load(path: &Path) -> Option<Self> {
        // Split debug information is looked for beside the file's real path.
        let path = path.canonicalize().unwrap_or_else(|_| path.to_owned());
        Loader::new(path).ok().map(Self)
    }

    pub fn place_of(&self, address: u64) -> Option<Place> {
        let mut frames = self.0.find_frames(address).ok()?;
        let mut innermost = None;
        let mut functions = Vec::new();
        while let Some(frame) = frames.next().ok()? {
            innermost.get_or_insert(frame.location);
            let symbol = frame.function.as_ref().and_then(|it| it.raw_name().ok());
            functions.push(Name::of_symbol(&symbol.unwrap_or_default()).into());
        }
        let location = innermost??;
        Some(Place {
            file: location.file.map(str::to_owned),
            line: location.line,
            // The outermost frame is the function itself.
            inlined: functions.into_iter().rev().skip(1).collect(),
        })
    }
}
