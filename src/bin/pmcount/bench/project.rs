//! The user's Cargo project, as it lies on disk.

use std::collections::BTreeSet;
use std::env;
use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::Context;
use cargo_metadata::{Metadata, Package};
use pmcount::__program::Origin;

use super::arguments::CargoOptions;
use super::git::Repository;
use super::tool::{cargo, output_of};

pub struct Project {
    /// The manifest that `cargo bench` would start from.
    pub manifest: PathBuf,
    pub metadata: Metadata,
    pub repository: anyhow::Result<Repository>,
    /// The folders of the packages that are built from a path.
    pub packages: BTreeSet<PathBuf>,
    /// The folder that holds the repository and all path dependencies.
    pub root: PathBuf,
    /// What `rustc -vV` prints.
    pub compiler: String,
}

impl Project {
    /// Cargo may bring the lock file up to date only if the working tree `is_built`.
    pub fn find(options: &CargoOptions, is_built: bool) -> anyhow::Result<Self> {
        let mut locate = cargo();
        locate.args(["locate-project", "--message-format=plain"]);
        if let Some(path) = &options.manifest_path {
            locate.arg("--manifest-path").arg(path);
        }
        let manifest = output_of(&mut locate)?;
        let manifest = Path::new(OsStr::from_bytes(manifest.trim_ascii_end())).canonicalize()?;
        let metadata = match is_built {
            true => metadata_of(&manifest, options, None)?,
            false => metadata_of(&manifest, options, Some("--locked"))
                .or_else(|_| metadata_of(&manifest, options, Some("--no-deps")))?,
        };
        let mut packages = BTreeSet::new();
        add_folders(&metadata, options, &mut packages);
        let repository = Repository::holding(metadata.workspace_root.as_std_path());
        let folders = Vec::from_iter((packages.iter()).chain(repository.iter().map(|it| &it.top)));
        let mut ancestors = metadata.workspace_root.as_std_path().ancestors();
        let root = ancestors.find(|root| folders.iter().all(|it| it.starts_with(root)));
        let compiler =
            output_of(Command::new(env::var_os("RUSTC").unwrap_or("rustc".into())).arg("-vV"))?;
        Ok(Self {
            compiler: String::from_utf8_lossy(&compiler).into_owned(),
            root: root
                .context("the workspace has no absolute path")?
                .to_owned(),
            manifest,
            packages,
            metadata,
            repository,
        })
    }

    /// What results record of a commit, or with `None` of the working tree.
    pub fn origin_of(&self, commit: Option<&str>) -> Origin {
        Origin {
            compiler: self.compiler.lines().next().map(str::to_owned),
            ..match &self.repository {
                Ok(repository) => repository.origin_of(commit),
                Err(_) => Origin::of_checkout(&self.root),
            }
        }
    }

    /// The same file in a copy of [`root`](Self::root).
    pub fn within(&self, copy: &Path, path: &Path) -> PathBuf {
        copy.join(path.strip_prefix(&self.root).unwrap_or(path))
    }

    pub fn lock_file(&self) -> PathBuf {
        self.metadata.workspace_root.join("Cargo.lock").into()
    }

    /// Where `pmcount bench` keeps its builds and results. `cargo clean` removes it.
    pub fn own_folder(&self) -> PathBuf {
        self.metadata.target_directory.join("pmcount").into()
    }
}

/// Follows path dependencies, which metadata with `--no-deps` only names.
fn add_folders(metadata: &Metadata, options: &CargoOptions, found: &mut BTreeSet<PathBuf>) {
    found.extend(local_packages(metadata).filter_map(|it| Some(it.manifest_path.parent()?.into())));
    let unresolved = local_packages(metadata).filter(|_| metadata.resolve.is_none());
    for folder in unresolved
        .flat_map(|it| &it.dependencies)
        .filter_map(|it| it.path.as_ref())
    {
        let manifest = folder.join("Cargo.toml").into_std_path_buf();
        if found.insert(folder.into())
            && let Ok(inner) = metadata_of(&manifest, options, Some("--no-deps"))
        {
            add_folders(&inner, options, found);
        }
    }
}

pub fn metadata_of(
    manifest: &Path,
    options: &CargoOptions,
    flag: Option<&str>,
) -> anyhow::Result<Metadata> {
    let platform = options.target.as_deref().unwrap_or(env!("PMCOUNT_TARGET"));
    let mut command = cargo();
    command.args([
        "metadata",
        "--format-version=1",
        "--filter-platform",
        platform,
    ]);
    command.arg("--manifest-path").arg(manifest);
    command.args(flag.filter(|flag| !options.common().iter().any(|it| it == flag)));
    let text = output_of(command.args(options.common()).args(options.features()))?;
    serde_json::from_slice(&text).context("cannot read Cargo's metadata")
}

/// The packages that are built from a path, which are the user's own.
pub fn local_packages(metadata: &Metadata) -> impl Iterator<Item = &Package> {
    metadata.packages.iter().filter(|it| it.source.is_none())
}
