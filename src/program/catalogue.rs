//! Every name that this machine knows, for `pmcount list`.

use crate::cpu::Sysfs;
use crate::error::{Error, Result};
use crate::event::cache::CacheEvent;
use crate::event::names::error::NameError;
use crate::event::names::terms::Terms;
use crate::event::names::vendor;
use crate::event::source::{Source, described, names};
use crate::event::{Encoding, Event};
use crate::sys::libpfm;

/// Where a name comes from.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, serde::Serialize)]
#[serde(rename_all = "lowercase")]
pub enum NameOrigin {
    /// The kernel's generic hardware events.
    Hardware,
    /// The kernel's generic cache events.
    Cache,
    /// The kernel's software events.
    Software,
    /// This crate's own.
    Pmcount,
    /// An alias of a PMU.
    Sysfs,
    /// libpfm4's tables.
    Vendor,
    /// Spelled out by the user.
    Custom,
}

/// A name, which need not be countable here.
#[derive(Debug)]
pub struct CatalogueEntry {
    /// The name as it is written in a list of events.
    pub name: String,
    /// Its other spellings.
    pub aliases: Vec<&'static str>,
    /// Where it comes from.
    pub origin: NameOrigin,
    /// What it counts, or the terms that it stands for.
    pub description: String,
    /// An error if the name is not enough, as with an alias that needs a value.
    pub event: Result<Event>,
}

/// The numbers that `perf_event_open` is given.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct EventCode {
    /// `attr.type`.
    pub pmu_type: u32,
    /// `config` to `config3`.
    pub config: [u64; 4],
    /// The names of the flags that are set, such as `exclude_kernel` and `pinned`.
    pub bits: [Option<&'static str>; 8],
}

/// One code, one for each of several PMUs, or none for this crate's own events.
pub fn codes(event: Event) -> Vec<EventCode> {
    let code = |it: Encoding| EventCode {
        pmu_type: it.pmu_type,
        config: it.config,
        bits: [
            (!it.user, "exclude_user"),
            (!it.kernel, "exclude_kernel"),
            (!it.hypervisor, "exclude_hv"),
            (it.flags.exclude_host, "exclude_host"),
            (it.flags.exclude_guest, "exclude_guest"),
            (it.flags.exclude_idle, "exclude_idle"),
            (it.flags.pinned, "pinned"),
            (it.flags.exclusive, "exclusive"),
        ]
        .map(|(is_set, name)| is_set.then_some(name)),
    };
    event.encodings().into_iter().map(code).collect()
}

/// The names of a machine.
pub struct EventCatalogue {
    /// The names that were asked for.
    pub entries: Vec<CatalogueEntry>,
    /// Why there are no vendor names.
    pub no_vendor_names: Option<String>,
    /// The number of each PMU that cannot follow a thread, and a CPU that it counts on.
    pub home_cpus: Vec<(u32, u32)>,
}

impl EventCatalogue {
    /// Gathers the events that have a spelling which `wanted` accepts.
    pub fn new(wanted: impl Fn(&str) -> bool) -> Self {
        let mut entries: Vec<CatalogueEntry> = fixed().collect();
        entries.retain(|entry| wanted(&entry.name) || entry.aliases.iter().any(|it| wanted(it)));
        let mut add = |name, origin, description, source: Result<Source, NameError>| {
            let event = source.map(Event::unmodified).map_err(Error::new);
            entries.push(CatalogueEntry {
                name,
                aliases: Vec::new(),
                origin,
                description,
                event,
            });
        };
        let devices = Sysfs::system().devices();
        for device in &devices {
            for alias in device.aliases() {
                let name = format!("{}/{alias}/", device.name);
                if wanted(&name) || wanted(&alias) {
                    let named = Terms::default().after(&alias).resolve(device, &name);
                    let terms = device.definition(&alias).unwrap_or_default();
                    add(
                        name,
                        NameOrigin::Sysfs,
                        terms,
                        named.map(|named| named.intern()),
                    );
                }
            }
        }
        let library = libpfm::library();
        let mut seen = std::collections::HashSet::new();
        for event in library.iter().flat_map(|library| library.events()) {
            if wanted(&event.name)
                && seen.insert(event.name.clone())
                && let Some(source) = vendor::resolve(&event.name, &devices).transpose()
            {
                add(event.name, NameOrigin::Vendor, event.description, source);
            }
        }
        entries.sort_by_key(|entry| entry.origin);
        let no_vendor_names = match library {
            Ok(library) => library
                .core_tables()
                .is_empty()
                .then(|| "libpfm4 has no table for this CPU".to_owned()),
            Err(obstacle) => Some(obstacle.to_string()),
        };
        let home_cpus = devices
            .iter()
            .filter_map(|it| Some((it.pmu_type, it.home_cpu()?)))
            .collect();
        Self {
            entries,
            no_vendor_names,
            home_cpus,
        }
    }
}

fn fixed() -> impl Iterator<Item = CatalogueEntry> {
    let caches = CacheEvent::all().map(|it| (Source::Cache(it), ""));
    described().chain(caches).map(|(source, description)| {
        let spellings = names().filter(|&(_, it)| it == source);
        CatalogueEntry {
            name: source.to_string(),
            aliases: spellings.skip(1).map(|(name, _)| name).collect(),
            origin: match source {
                Source::Hardware(_) => NameOrigin::Hardware,
                Source::Cache(_) => NameOrigin::Cache,
                Source::Software(_) => NameOrigin::Software,
                _ => NameOrigin::Pmcount,
            },
            description: description.to_owned(),
            event: Ok(Event::unmodified(source)),
        }
    })
}
