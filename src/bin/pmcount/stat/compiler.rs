//! Which compiler built a command's program.

use std::ffi::OsStr;

/// Compilers leave their versions in the section `.comment`. Nearly every program has GCC's too, from
/// the C library's start-up code, so any other comes first.
#[cfg(has_translator)]
pub fn of(program: &OsStr) -> Option<String> {
    use object::read::elf::ElfFile64;
    use object::{LittleEndian, Object, ObjectSection, ReadCache};
    use std::path::Path;
    use std::{env, fs};

    let folders = match program.as_encoded_bytes().contains(&b'/') {
        true => ".".into(),
        false => env::var_os("PATH")?,
    };
    let mut paths = env::split_paths(&folders).map(|it| it.join(program));
    let contents = ReadCache::new(fs::File::open(paths.find(|it| Path::is_file(it))?).ok()?);
    let file = ElfFile64::<LittleEndian, _>::parse(&contents).ok()?;
    let comments = String::from_utf8_lossy(file.section_by_name(".comment")?.data().ok()?);
    let find = |mark| comments.split('\0').find(|it| it.contains(mark));
    let comment = ["rustc version ", "clang version ", "GCC: "]
        .into_iter()
        .find_map(find)?;
    Some(comment.replace("rustc version ", "rustc "))
}

#[cfg(not(has_translator))]
pub fn of(_: &OsStr) -> Option<String> {
    None
}
