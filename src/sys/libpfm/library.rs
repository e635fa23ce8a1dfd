//! The system's libpfm4, loaded when a vendor's event name is first needed.

use std::ffi::{CStr, CString, c_char, c_int, c_void};
use std::sync::{Mutex, MutexGuard, OnceLock, PoisonError};
use std::{mem, ptr};

use perf_event_open_sys::bindings::perf_event_attr;

use super::types::{EncodeFailure, Unavailable, VendorCode, VendorEvent};

const SUCCESS: c_int = 0;
const ERR_NOTSUPP: c_int = -1;
const ERR_NOTFOUND: c_int = -4;
const OS_NONE: c_int = 0;
const OS_PERF_EVENT: c_int = 1;
const USER_LEVEL: c_int = 1 << 3;
const TABLE_CORE: c_int = 1;
const TABLE_UNCORE: c_int = 2;
const ATTRIBUTE_UMASK: c_int = 1;
/// Tables are numbered from 0 with gaps. Version 4.13 has 517 numbers.
const TABLE_NUMBERS: c_int = 4096;

/// `pfm_pmu_info_t`. In each of these a `size` of 0 asks for the first version of the layout.
#[repr(C)]
struct TableInfo {
    name: *const c_char,
    description: *const c_char,
    size: usize,
    number: c_int,
    kind: c_int,
    events: c_int,
    first_event: c_int,
    unused: [c_int; 3],
    flags: u32,
}

/// `pfm_event_info_t` and `pfm_event_attr_info_t`, which start alike.
#[repr(C)]
struct EventOrAttribute {
    name: *const c_char,
    description: *const c_char,
    equivalent: *const c_char,
    size: usize,
    code: u64,
    /// An event's table, or an attribute's kind.
    class: c_int,
    unused: [c_int; 2],
    /// How many attributes an event has.
    attributes: c_int,
    /// Room for more than the remaining fields of either layout.
    rest: [u64; 4],
}

/// `pfm_perf_encode_arg_t`.
#[repr(C)]
struct EncodeArguments {
    attr: *mut perf_event_attr,
    full_name: *mut *mut c_char,
    size: usize,
    event: c_int,
    unused: [c_int; 3],
}

struct EntryPoints {
    strerror: unsafe extern "C" fn(c_int) -> *const c_char,
    encode: unsafe extern "C" fn(*const c_char, c_int, c_int, *mut EncodeArguments) -> c_int,
    table_info: unsafe extern "C" fn(c_int, *mut TableInfo) -> c_int,
    next_event: unsafe extern "C" fn(c_int) -> c_int,
    event_info: unsafe extern "C" fn(c_int, c_int, *mut EventOrAttribute) -> c_int,
    attribute_info: unsafe extern "C" fn(c_int, c_int, c_int, *mut EventOrAttribute) -> c_int,
}

/// The events of one kind of PMU that this machine has.
struct PmuTable {
    name: String,
    number: c_int,
    on_core: bool,
    first_event: c_int,
}

pub(crate) struct Library {
    /// libpfm4 makes no promise about threads.
    functions: Mutex<EntryPoints>,
    tables: Vec<PmuTable>,
}

pub(crate) fn library() -> Result<&'static Library, &'static Unavailable> {
    static LIBRARY: OnceLock<Result<Library, Unavailable>> = OnceLock::new();
    LIBRARY
        .get_or_init(|| Library::load(c"libpfm.so.4"))
        .as_ref()
}

/// # Safety
/// `text` is null or a C string.
unsafe fn owned(text: *const c_char) -> String {
    // SAFETY: it is not null, so the caller vouches for it.
    let text = (!text.is_null()).then(|| unsafe { CStr::from_ptr(text) });
    text.unwrap_or_default().to_string_lossy().into_owned()
}

fn loader_error() -> Unavailable {
    // SAFETY: `dlerror` gives null, or a string that lasts until this thread's next call.
    Unavailable::Library(unsafe { owned(libc::dlerror()) }.escape_debug().collect())
}

/// # Safety
/// `handle` is from `dlopen`, and `F` is a pointer to a function of the type that `name` has.
unsafe fn function<F>(handle: *mut c_void, name: &CStr) -> Result<F, Unavailable> {
    // SAFETY: the caller vouches for the handle.
    let address = unsafe { libc::dlsym(handle, name.as_ptr()) };
    if address.is_null() {
        return Err(loader_error());
    }
    // SAFETY: the caller vouches for the type.
    Ok(unsafe { mem::transmute_copy(&address) })
}

impl Library {
    /// The library is never unloaded.
    fn load(file: &CStr) -> Result<Self, Unavailable> {
        // SAFETY: the name is a C string, and libpfm4 does nothing as it loads.
        let handle = unsafe { libc::dlopen(file.as_ptr(), libc::RTLD_NOW | libc::RTLD_LOCAL) };
        if handle.is_null() {
            return Err(loader_error());
        }
        // SAFETY: the types are those of `perfmon/pfmlib.h`, which the `.4` in the file's name fixes.
        let (initialize, functions): (unsafe extern "C" fn() -> c_int, _) = unsafe {
            let functions = EntryPoints {
                strerror: function(handle, c"pfm_strerror")?,
                encode: function(handle, c"pfm_get_os_event_encoding")?,
                table_info: function(handle, c"pfm_get_pmu_info")?,
                next_event: function(handle, c"pfm_get_event_next")?,
                event_info: function(handle, c"pfm_get_event_info")?,
                attribute_info: function(handle, c"pfm_get_event_attr_info")?,
            };
            (function(handle, c"pfm_initialize")?, functions)
        };
        // SAFETY: it takes nothing, and may be called again by another user of the library.
        match unsafe { initialize() } {
            SUCCESS => Ok(Self {
                tables: (0..TABLE_NUMBERS)
                    .filter_map(|it| functions.table(it))
                    .collect(),
                functions: Mutex::new(functions),
            }),
            status => Err(Unavailable::Library(functions.message(status))),
        }
    }

    fn functions(&self) -> MutexGuard<'_, EntryPoints> {
        self.functions
            .lock()
            .unwrap_or_else(PoisonError::into_inner)
    }

    pub fn encode(&self, name: &str) -> Result<VendorCode, EncodeFailure> {
        let name = CString::new(name).map_err(|_| EncodeFailure::NoSuchEvent)?;
        let mut attr = perf_event_attr::default();
        let mut arguments = EncodeArguments {
            attr: &raw mut attr,
            full_name: ptr::null_mut(),
            size: 0,
            event: 0,
            unused: [0; 3],
        };
        let functions = self.functions();
        // SAFETY: the name is a C string, and the arguments and their `attr` are live and writable.
        match unsafe {
            (functions.encode)(name.as_ptr(), USER_LEVEL, OS_PERF_EVENT, &mut arguments)
        } {
            SUCCESS => {}
            ERR_NOTSUPP => return Err(EncodeFailure::NotSupported),
            ERR_NOTFOUND => return Err(EncodeFailure::NoSuchEvent),
            status => return Err(EncodeFailure::Refused(functions.message(status))),
        }
        // The table of the kernel's generic events is left out: they have rules of their own here.
        let number = functions.event(arguments.event).map(|event| event.class);
        let table = self
            .tables
            .iter()
            .find(|table| Some(table.number) == number);
        Ok(VendorCode {
            pmu_type: attr.type_,
            config: [attr.config, attr.config1, attr.config2],
            on_core: table.ok_or(EncodeFailure::NoSuchEvent)?.on_core,
        })
    }

    /// The prefixes, as in `prefix::EVENT`, of this machine's cores.
    pub fn core_tables(&self) -> Vec<String> {
        let cores = self.tables.iter().filter(|table| table.on_core);
        cores.map(|table| table.name.clone()).collect()
    }

    /// Every event, once for each of its unit masks. Those outside the cores have their prefix.
    pub fn events(&self) -> Vec<VendorEvent> {
        let functions = self.functions();
        let mut events = Vec::new();
        for table in &self.tables {
            let prefix = if table.on_core {
                String::new()
            } else {
                format!("{}::", table.name)
            };
            let mut index = table.first_event;
            while let Some(info) = functions.event(index) {
                let event = info.words(&prefix);
                let masks = (0..info.attributes).filter_map(|it| functions.unit_mask(index, it));
                let before = events.len();
                events.extend(masks.map(|mask| mask.words(&format!("{}.", event.name))));
                if events.len() == before {
                    events.push(event);
                }
                // SAFETY: it takes no pointer, and answers -1 after a table's last event.
                index = unsafe { (functions.next_event)(index) };
            }
        }
        events
    }
}

impl EntryPoints {
    fn message(&self, status: c_int) -> String {
        // SAFETY: it gives a static string for any number.
        unsafe { owned((self.strerror)(status)) }
    }

    fn table(&self, number: c_int) -> Option<PmuTable> {
        // SAFETY: zeroes are valid for every field.
        let mut info: TableInfo = unsafe { mem::zeroed() };
        // SAFETY: `info` is writable, and the library checks the number.
        let found = unsafe { (self.table_info)(number, &mut info) } == SUCCESS;
        let present_bit = if cfg!(target_endian = "big") {
            1 << 31
        } else {
            1
        };
        let is_hardware = matches!(info.kind, TABLE_CORE | TABLE_UNCORE);
        (found && info.flags & present_bit != 0 && is_hardware).then(|| PmuTable {
            // SAFETY: the library has set it to a static string.
            name: unsafe { owned(info.name) },
            number,
            on_core: info.kind == TABLE_CORE,
            first_event: info.first_event,
        })
    }

    fn event(&self, index: c_int) -> Option<EventOrAttribute> {
        // SAFETY: `info` is writable, and the library checks the index.
        EventOrAttribute::filled(|info| unsafe { (self.event_info)(index, OS_NONE, info) })
    }

    fn unit_mask(&self, event: c_int, index: c_int) -> Option<EventOrAttribute> {
        // SAFETY: `info` is writable, and the library checks both indices.
        EventOrAttribute::filled(|info| unsafe {
            (self.attribute_info)(event, index, OS_NONE, info)
        })
        .filter(|info| info.class == ATTRIBUTE_UMASK)
    }
}

impl EventOrAttribute {
    fn filled(fill: impl FnOnce(&mut Self) -> c_int) -> Option<Self> {
        // SAFETY: zeroes are valid for every field.
        let mut info: Self = unsafe { mem::zeroed() };
        (fill(&mut info) == SUCCESS).then_some(info)
    }

    fn words(&self, prefix: &str) -> VendorEvent {
        // SAFETY: the library has set both to static strings, or left them null.
        let (name, description) = unsafe { (owned(self.name), owned(self.description)) };
        VendorEvent {
            name: format!("{prefix}{name}"),
            description,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_missing_or_wrong_library_is_named_with_the_remedy() {
        for (file, cause) in [
            (c"libpfm-absent.so.4", "libpfm-absent"),
            (c"libc.so.6", "pfm_strerror"),
        ] {
            let message = Library::load(file).err().unwrap().to_string();
            assert!(
                message.contains(cause) && message.contains("install it"),
                "{message}"
            );
        }
    }
}
