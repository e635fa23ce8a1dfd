//! The CPU makers' own names, which libpfm4 translates.

use super::error::{NameError, Quoted};
use super::words;
use crate::cpu::Device;
use crate::event::encoding::{Encoding, Pmu};
use crate::event::source::{Named, Source};
use crate::sys::libpfm::{self, EncodeFailure, Library, Unavailable, VendorCode};

/// libpfm4's own ways to choose privilege levels. They are refused, because only modifiers do that here.
const LEVEL_ATTRIBUTES: [&str; 5] = ["u", "k", "h", "mg", "mh"];

/// `None` if libpfm4 is not there or does not know the event.
pub(crate) fn resolve(name: &str, devices: &[Device]) -> Result<Option<Source>, NameError> {
    let Some(library) = words::is_plain(name)
        .then(libpfm::library)
        .and_then(Result::ok)
    else {
        return Ok(None);
    };
    let mut codes = vec![library.encode(name)];
    let is_hybrid = devices.iter().filter(|device| device.is_core()).count() > 1;
    if is_hybrid && !name.contains("::") {
        let on_each = library.core_tables().into_iter();
        codes.extend(on_each.map(|table| library.encode(&format!("{table}::{name}"))));
    }
    let encodings = encodings(codes.iter().flatten().copied(), devices);
    if encodings.is_empty() {
        return match codes.swap_remove(0) {
            Err(EncodeFailure::NotSupported) => {
                Err(NameError::VendorUnsupported(Quoted::new(name)))
            }
            Err(EncodeFailure::Refused(reason)) => Err(NameError::VendorRefused {
                name: Quoted::new(name),
                reason,
                nearest: words::nearest(name, known_names()),
            }),
            _ => Ok(None),
        };
    }
    let mut attributes = name
        .split([':', '.'])
        .skip(1)
        .filter_map(|it| it.split('=').next());
    if attributes.any(|key| {
        LEVEL_ATTRIBUTES
            .iter()
            .any(|it| it.eq_ignore_ascii_case(key))
    }) {
        return Err(NameError::BadModifier(Quoted::new(name)));
    }
    Ok(Some(Named::new(canonical(name), encodings).intern()))
}

/// The canonical name and the code of an event of one PMU, as in `cpu_atom/NAME/`.
pub(super) fn on_device(name: &str, device: &Device) -> Option<(String, Encoding)> {
    let devices = device.sysfs().devices();
    let source = resolve(name, &devices).ok()??;
    let is_meant = |code: &Encoding| match code.pmu {
        Pmu::AnyCore => device.is_only_core(),
        Pmu::Core => code.pmu_type == device.pmu_type,
        // libpfm4 answers for the first of several like units.
        Pmu::Software | Pmu::Other => (devices.iter())
            .any(|other| other.pmu_type == code.pmu_type && other.stem() == device.stem()),
    };
    let code = source.encodings()?.into_iter().find(is_meant)?;
    let encoding = Encoding::on(device.kind(), device.pmu_type, code.config);
    Some((source.to_string(), encoding))
}

/// The first code, and the first for each other type of core.
pub(crate) fn encodings(
    codes: impl Iterator<Item = VendorCode>,
    devices: &[Device],
) -> Vec<Encoding> {
    let mut encodings: Vec<Encoding> = Vec::new();
    for code in codes {
        let (pmu_type, [config, config1, config2]) = (code.pmu_type, code.config);
        let device = devices.iter().find(|device| device.pmu_type == pmu_type);
        let pmu = match device {
            _ if !code.on_core => Pmu::Other,
            Some(device) if device.kind() == Pmu::Core => Pmu::Core,
            _ => Pmu::AnyCore,
        };
        let adds_a_core = |earlier: &Encoding| {
            (earlier.pmu, pmu) == (Pmu::Core, Pmu::Core) && earlier.pmu_type != pmu_type
        };
        if encodings.iter().all(adds_a_core) {
            encodings.push(Encoding::on(pmu, pmu_type, [config, config1, config2, 0]));
        }
    }
    encodings.sort_by_key(|encoding| encoding.pmu_type);
    encodings
}

/// Spells a name as `table::EVENT.UMASK`. Dots replace colons so that no part looks like a modifier.
pub(super) fn canonical(name: &str) -> String {
    let dotted = |event: &str| event.replace(':', ".").to_ascii_uppercase();
    match name.split_once("::") {
        Some((table, event)) => format!("{}::{}", table.to_ascii_lowercase(), dotted(event)),
        None => dotted(name),
    }
}

pub(super) fn known_names() -> impl Iterator<Item = String> {
    let events = libpfm::library().into_iter().flat_map(Library::events);
    events.map(|event| event.name)
}

/// Why `name` could not be looked up, if it looks like a vendor's.
pub(super) fn obstacle_to(name: &str) -> Option<&'static Unavailable> {
    name.contains(['_', '.']).then(libpfm::library)?.err()
}
