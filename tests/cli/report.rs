//! `pmcount report`.

use crate::common::Folder;
use crate::profile_file::ProfileFile;

#[test]
fn the_test_writer_agrees_with_the_library() {
    let mut file = ProfileFile::counting(&["instructions:u"]);
    let main = file.thread("main");
    let outer = file.begin(main, "outer", [0]);
    file.span(main, "inner", [10], [30]);
    file.end(outer, [100]);
    let folder = Folder::with("p", file.finish());
    let summary = pmcount::profile::Profile::open(folder.path("p"))
        .unwrap()
        .summary()
        .unwrap();
    assert_eq!(
        summary.get("outer").unwrap().self_amounts()[0].value(),
        Some(80)
    );
}
