//! A profile of work that did not finish passes no gate.

use std::panic;

use pmcount::Profiler;

use crate::common::Folder;

#[test]
#[cfg_attr(not(target_os = "linux"), ignore = "the profiler needs Linux")]
fn a_run_that_panicked_does_not_pass() {
    let folder = Folder::new();
    for (name, panics) in [("whole", false), ("failed", true)] {
        let path = folder.path(name);
        let outcome = panic::catch_unwind(|| {
            let profiler = Profiler::create(path, "wall-time").unwrap();
            let _span = profiler.span(profiler.label("work"));
            if panics {
                panic::resume_unwind(Box::new(()));
            }
        });
        assert_eq!(outcome.is_err(), panics);
        let copy = format!("{name}.mm_profdata");
        folder
            .run(["export", "--format", "measureme", name, "-o", &copy])
            .exits(0);
    }
    for extension in ["", ".mm_profdata"] {
        let [whole, failed] = ["whole", "failed"].map(|name| format!("{name}{extension}"));
        let gate =
            |old: &str, new: &str| folder.run(["diff", "--max-increase", "100000000000", old, new]);
        gate(&whole, &whole).exits(0);
        for run in [gate(&whole, &failed), gate(&failed, &whole)] {
            assert_ne!(run.notes("its run did not finish").status, Some(0));
        }
    }
}
