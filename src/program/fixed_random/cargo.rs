//! Telling Cargo and its tools, which must have real random bytes, from the programs that it runs.
//!
//! Cargo downloads over TLS, and build scripts may make keys. So all that Cargo starts counts as a
//! tool, unless its environment shows it to be a benchmark, a test or the program of `cargo run`.

use std::fs;

#[derive(Clone, PartialEq)]
pub(super) enum CargoRole {
    Measured,
    Cargo(Package),
    /// A compiler, a build script or any other helper of Cargo's, and all that it starts.
    Tool,
}

/// The variables that Cargo sets for a program that it runs. Cargo itself may have inherited them.
#[derive(Clone, Default, PartialEq)]
pub(super) struct Package {
    folder: Option<Vec<u8>>,
    library_path: Option<Vec<u8>>,
    is_being_built: bool,
}

impl CargoRole {
    /// The role of a process that had this one, and has now executed the program `name`.
    pub fn after_exec(&self, process: u32, name: &str) -> Self {
        let package = || Package::of(process);
        match self {
            Self::Tool => Self::Tool,
            _ if ["cargo", "rustup"].contains(&name) => Self::Cargo(package()),
            Self::Cargo(own) if package().is_run_by(own) => Self::Measured,
            _ if name.starts_with("cargo-") => Self::Cargo(package()),
            Self::Cargo(_) => Self::Tool,
            Self::Measured => Self::Measured,
        }
    }
}

impl Package {
    fn of(process: u32) -> Self {
        let variables = fs::read(format!("/proc/{process}/environ")).unwrap_or_default();
        let get = |name: &str| {
            let mut variables = variables.split(|byte| *byte == 0);
            variables.find_map(|it| Some(it.strip_prefix(name.as_bytes())?.to_vec()))
        };
        Self {
            folder: get("CARGO_MANIFEST_DIR="),
            library_path: get("LD_LIBRARY_PATH="),
            // Cargo gives the first to compilers, and the second to build scripts.
            is_being_built: get("CARGO_CRATE_NAME=")
                .or(get("CARGO_CFG_TARGET_ARCH="))
                .is_some(),
        }
    }

    fn is_run_by(&self, cargo: &Self) -> bool {
        self.folder.is_some() && !self.is_being_built && self != cargo
    }
}
