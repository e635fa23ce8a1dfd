//! The file of an executable or a library.

use std::env;
use std::path::Path;

use super::cpu_choice;
use super::image::Image;
use super::names::Name;
#[cfg(feature = "debuginfo")]
use super::source::DebugInfo;
use super::symbols::Symbols;
use crate::functions::function::{ChosenBy, Place};
use crate::sys::translate::LoadedObject;

/// It opens even after the file has been rebuilt or deleted.
const EXECUTABLE: &str = "/proc/self/exe";

pub(super) struct ObjectFile {
    /// For the code that has no symbol.
    name: Name,
    /// `None` if the file cannot be read, or is no longer the one that was loaded.
    image: Option<Image>,
    pub symbols: Symbols,
    #[cfg(feature = "debuginfo")]
    debug_info: Option<DebugInfo>,
}

impl ObjectFile {
    pub fn read(loaded: &LoadedObject) -> Self {
        let path = loaded.path.as_deref().unwrap_or(Path::new(EXECUTABLE));
        let shown = loaded.path.clone().or_else(|| env::current_exe().ok());
        let shown = shown.as_deref().unwrap_or(path);
        Self::open(shown, Some(path), |image| image.is_loaded_as(loaded))
    }

    /// It is named after `shown`, and has symbols if `path` leads to the image that `is_right`.
    pub fn open(shown: &Path, path: Option<&Path>, is_right: impl FnOnce(&Image) -> bool) -> Self {
        let image = path.and_then(Image::open).filter(is_right);
        Self {
            name: Name::of_file(shown),
            symbols: image.as_ref().and_then(Symbols::read).unwrap_or_default(),
            #[cfg(feature = "debuginfo")]
            debug_info: image.as_ref().and(path).and_then(DebugInfo::load),
            image,
        }
    }

    /// The address that the file gives to the byte at this offset.
    #[cfg(feature = "cli")]
    pub fn address_of(&self, offset: u64) -> u64 {
        let address = self
            .image
            .as_ref()
            .and_then(|image| image.address_of(offset));
        address.unwrap_or(0)
    }

    /// The name for an address, and where its symbol ends or, if it has none, the next one starts.
    /// That is never past its segment.
    pub fn function_at(&self, address: u64) -> (Name, u64) {
        let (aliases, end) = self.symbols.at(address);
        let name = (self.image.as_ref()).and_then(|image| aliases.best_name(image));
        let room = (self.image.as_ref()).map_or(usize::MAX, |image| {
            image.bytes_from(address).map_or(0, <[u8]>::len)
        });
        let end = end.min(address.saturating_add(room as u64));
        (name.unwrap_or_else(|| self.name.clone()), end)
    }

    /// For the instructions at these offsets from `address`, which are all one function's.
    pub fn chosen_by(&self, address: u64, offsets: impl Iterator<Item = u64>) -> Option<ChosenBy> {
        if self.symbols.at(address).0.is_chosen_by_loader() {
            return Some(ChosenBy::Loader);
        }
        let code = self.image.as_ref()?.bytes_from(address)?;
        cpu_choice::depends_on_cpu(code, offsets).then_some(ChosenBy::Program)
    }

    pub fn has_lines(&self) -> bool {
        #[cfg(feature = "debuginfo")]
        return self.debug_info.is_some();
        #[cfg(not(feature = "debuginfo"))]
        false
    }

    #[cfg(feature = "debuginfo")]
    pub fn place_of(&self, address: u64) -> Place {
        let place = self.debug_info.as_ref().and_then(|it| it.place_of(address));
        place.unwrap_or_default()
    }

    #[cfg(not(feature = "debuginfo"))]
    pub fn place_of(&self, _: u64) -> Place {
        Place::default()
    }
}
