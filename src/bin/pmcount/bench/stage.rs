//! The one place at which every commit is built and run.
//!
//! Paths end up in a program, as `CARGO_MANIFEST_DIR` and `OUT_DIR` do. Their length moves its data,
//! and what `memcpy` runs depends on where that lies. So Cargo reaches the sources and the target folder
//! through two links, whose paths are the same for all commits, and equally long for all checkouts.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher, Hash};
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};
use std::{env, io};

use anyhow::{Context, anyhow, ensure};
use cargo_metadata::Metadata;
use nix::fcntl::{Flock, FlockArg};

use super::arguments::CargoOptions;
use super::git::Repository;
use super::project::{self, Project, local_packages};
use super::tool::{cargo, output_of};
use crate::shared::{output, saving};

/// Cargo looks for no workspace above such a folder, so the links may lie inside any other project.
const BOUNDARY: &str = "target/package";

pub struct Stage<'a> {
    pub project: &'a Project,
    pub options: &'a CargoOptions,
    /// Our target folder for this profile.
    builds: PathBuf,
    links: PathBuf,
    _lock: Flock<File>,
}

impl<'a> Stage<'a> {
    pub fn new(project: &'a Project, options: &'a CargoOptions) -> anyhow::Result<Self> {
        let name = Vec::from_iter(
            [&options.profile]
                .into_iter()
                .chain(&options.target)
                .cloned(),
        );
        ensure!(
            !name.iter().any(|it| it.contains('/')),
            "the name of a profile or a target cannot have a `/`"
        );
        let builds = project.own_folder().join(format!("for-{}", name.join("-")));
        let unwritable = |path: &Path| format!("cannot write to {path:?}");
        let lock = create_target_folder(project.metadata.target_directory.as_std_path())
            .and_then(|()| create_target_folder(&builds))
            .and_then(|()| lock(&builds.join("lock")))
            .with_context(|| unwritable(&builds))?;
        let cache = (env::var_os("XDG_CACHE_HOME").map(PathBuf::from))
            .filter(|it| it.is_absolute())
            .or_else(|| Some(env::home_dir()?.join(".cache")))
            .context("there is no home folder; set XDG_CACHE_HOME")?;
        let stage = Self {
            project,
            options,
            links: cache.join("pmcount").join(digest(&builds)),
            builds,
            _lock: lock,
        };
        fs::create_dir_all(stage.links.join(BOUNDARY))
            .and_then(|()| relink(&stage.builds, &stage.target_folder()))
            .with_context(|| unwritable(&stage.links) + "; XDG_CACHE_HOME chooses another place")?;
        Ok(stage)
    }

    pub fn target_folder(&self) -> PathBuf {
        self.links.join("builds")
    }

    pub fn manifest(&self) -> PathBuf {
        self.project.within(&self.tree(), &self.project.manifest)
    }

    /// Puts the working tree on the stage, and returns its metadata.
    pub fn show_working_tree(&self) -> anyhow::Result<Metadata> {
        relink(&self.project.root, &self.tree())?;
        self.take_over(&self.project.root.to_string_lossy())
    }

    /// Puts a copy of a commit on the stage, and returns its metadata.
    pub fn show_commit(&self, repository: &Repository, commit: &str) -> anyhow::Result<Metadata> {
        let (project, copy) = (self.project, self.copy());
        // A run that was killed leaves its copy behind.
        if copy.exists() {
            fs::remove_dir_all(&copy)?;
        }
        repository.export(commit, &project.within(&copy, &repository.top))?;
        // Path dependencies outside the repository have no commits, and are the same for both.
        let outer = repository.top.ancestors().skip(1);
        for folder in outer.take_while(|it| it.starts_with(&project.root)) {
            for entry in fs::read_dir(folder)? {
                let path = entry?.path();
                if !repository.top.starts_with(&path) {
                    symlink(&path, project.within(&copy, &path))?;
                }
            }
        }
        relink(&copy, &self.tree())?;
        ensure!(
            self.manifest().exists(),
            "it has no {:?}",
            project.manifest.strip_prefix(&repository.top)?
        );
        // A library that commits no lock file still gets the same dependencies in every commit: those
        // of the working tree or, if that has none either, of the first commit that was built.
        let lock_file = project.within(&copy, &project.lock_file());
        let kept = project.own_folder().join("Cargo.lock");
        let mut stand_ins = [project.lock_file(), kept.clone()].into_iter();
        if let Some(stand_in) = stand_ins.find(|it| it.exists() && !lock_file.exists()) {
            fs::copy(stand_in, &lock_file)?;
        }
        let metadata = self.take_over(&format!("{commit} in {}", project.root.display()))?;
        if lock_file.exists() && !kept.exists() {
            fs::copy(lock_file, kept)?;
        }
        let stray = local_packages(&metadata).find(|it| {
            let path = it.manifest_path.as_std_path();
            path.starts_with(&repository.top) && !path.starts_with(&self.links)
        });
        match stray.map(|it| it.name.to_string()) {
            Some(name) => Err(anyhow!(
                "it would take `{name}` from the working tree; give that package's path in \
                 Cargo.toml, and make it relative"
            )),
            None => Ok(metadata),
        }
    }

    /// All commits share their dependencies' builds. Cargo cannot tell the user's own packages of two
    /// commits apart, as they have one path, so those that another `owner` built are cleaned.
    fn take_over(&self, owner: &str) -> anyhow::Result<Metadata> {
        let metadata = project::metadata_of(&self.manifest(), self.options, None)?;
        let record = self.builds.join("owners.json");
        let mut owners: BTreeMap<String, String> = match fs::read(&record) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => BTreeMap::new(),
            text => {
                serde_json::from_slice(&text?).with_context(|| format!("cannot read {record:?}"))?
            }
        };
        let mut stale = Vec::new();
        for package in local_packages(&metadata) {
            let previous = owners.insert(package.name.to_string(), owner.to_owned());
            if previous.is_some_and(|it| it != owner) {
                stale.push(format!("--package={}", package.name));
            }
        }
        if !stale.is_empty() {
            output_of(self.cargo("clean").args(stale))?;
        }
        saving::replace(&record, |out| Ok(serde_json::to_writer(out, &owners)?))?;
        Ok(metadata)
    }

    /// Cargo runs in the user's folder, so that all commits get one toolchain and one configuration.
    pub fn cargo(&self, subcommand: &str) -> std::process::Command {
        let mut command = cargo();
        command
            .arg(subcommand)
            .arg("--manifest-path")
            .arg(self.manifest());
        command.arg("--target-dir").arg(self.target_folder());
        command.env("CARGO_BUILD_BUILD_DIR", self.target_folder());
        command
            .args(self.options.common())
            .args(self.options.profile_and_target());
        command
    }

    fn tree(&self) -> PathBuf {
        self.links.join(BOUNDARY).join("tree")
    }

    fn copy(&self) -> PathBuf {
        self.builds.join("commit")
    }
}

impl Drop for Stage<'_> {
    fn drop(&mut self) {
        // Neither follows links, and the next run replaces whatever is left.
        let _ = fs::remove_dir_all(self.copy());
        let _ = fs::remove_dir_all(&self.links);
    }
}

/// Sixteen digits that stand for a value, within one build of pmcount.
pub fn digest(value: impl Hash) -> String {
    format!(
        "{:016x}",
        BuildHasherDefault::<DefaultHasher>::default().hash_one(value)
    )
}

/// Marks a new folder as Cargo would. Newer versions refuse to clean one that has no mark.
fn create_target_folder(path: &Path) -> io::Result<()> {
    const TAG: &str = "Signature: 8a477f597d28d172789f06886806bc55\n";
    fs::create_dir_all(path)?;
    match fs::read_dir(path)?.next() {
        None => fs::write(path.join("CACHEDIR.TAG"), TAG),
        Some(_) => Ok(()),
    }
}

fn lock(path: &Path) -> io::Result<Flock<File>> {
    let locked =
        Flock::lock(File::create(path)?, FlockArg::LockExclusiveNonblock).or_else(|(file, _)| {
            output::note("waiting for another `pmcount bench` that uses this target folder");
            Flock::lock(file, FlockArg::LockExclusive)
        });
    locked.map_err(|(_, errno)| errno.into())
}

fn relink(original: &Path, link: &Path) -> io::Result<()> {
    if link.is_symlink() {
        fs::remove_file(link)?;
    }
    symlink(original, link)
}
