//! Opening a file that the command line names, where `-` is standard input.

use std::io;
use std::path::Path;

use anyhow::Context;
use pmcount::Event;
use pmcount::profile::Profile;

pub fn is_stdin(path: &Path) -> bool {
    path == Path::new("-")
}

pub fn profile(path: &Path) -> anyhow::Result<Profile> {
    match is_stdin(path) {
        true => Profile::from_reader(io::stdin()).context("cannot read standard input"),
        false => Ok(Profile::open(path)?),
    }
}

/// Takes the name as the profile has it, or any other spelling of the same event.
pub fn event_position(profile: &Profile, name: &str) -> Option<usize> {
    let position = |name: &str| profile.events().iter().position(|it| it.name() == name);
    position(name).or_else(|| position(&name.parse::<Event>().ok()?.to_string()))
}
