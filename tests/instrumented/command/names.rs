//! Code gets its name and its lines from wherever the build left them, in commands and regions alike.

use std::ffi::CString;
use std::fs::{self, File};
use std::os::unix::ffi::OsStrExt;

use pmcount::functions::{Function, Functions};
use support::folder::Run;
use support::needs::Need;
use support::{Test, tests};

use super::rig::Rig;
use crate::engine::translator;

pub fn tests() -> Vec<Test> {
    let tests: Vec<Test> = tests![
        a_debug_link_leads_beside_the_file_and_into_its_debug_folder,
        the_systems_folder_is_searched_by_path_and_by_build_id: Root + DebugFolder,
        a_stale_or_damaged_debug_file_is_refused,
        mini_debug_info_has_symbols,
        compressed_and_split_dwarf_have_lines,
        code_with_no_symbol_is_named_by_what_it_is,
        merged_functions_have_both_names,
        files_that_are_cut_short_do_no_harm,
        lines_are_paired_across_checkouts,
    ];
    Vec::from_iter(tests.into_iter().map(|it| it.needing(Need::Binutils)))
}

/// The loop is on line 3, in a function that is inlined into one that is not exported.
const WORK: &str = "static volatile int sink;
static inline __attribute__((always_inline)) void inner(void) {
    for (int i = 0; i < 1000; i++) sink = i;
}
static __attribute__((noinline)) void hidden(void) { inner(); }
int work(void) { hidden(); return 0; }
";
const MAIN: (&str, &str) = (
    "main.c",
    "int work(void); int main(void) { return work(); }",
);
const UNNAMED: &str = "[unnamed code in work.so]";

/// A program that calls `work` in the library `work.so`.
struct Project(Rig);

impl Project {
    fn new(source: &str, options: &str) -> Self {
        let project = Self(Rig::new());
        project.build(source, options);
        project.0.build(
            "main",
            MAIN,
            "-Wl,--no-as-needed,-rpath,$ORIGIN -L. -l:work.so",
        );
        project
    }

    /// A library whose symbols and lines have been moved to `work.debug`.
    fn stripped(options: &str) -> Self {
        let project = Self::new(WORK, &format!("-g {options}"));
        project.sh("objcopy --only-keep-debug work.so work.debug && strip work.so");
        project
    }

    fn linked_to_its_debug_file() -> Self {
        let project = Self::stripped("");
        project.sh("objcopy --add-gnu-debuglink=work.debug work.so");
        project
    }

    fn build(&self, source: &str, options: &str) {
        (self.0).build(
            "work.so",
            ("work.c", source),
            &format!("-shared -fPIC {options}"),
        );
    }

    fn sh(&self, script: &str) {
        Run::of(self.0.command("sh -ec").arg(script)).exits(0);
    }

    /// Calls `using` with the library's function, while this process has the library loaded.
    fn load<T>(&self, using: impl FnOnce(extern "C" fn() -> i32) -> T) -> T {
        let path = CString::new(self.0.0.path("work.so").as_os_str().as_bytes()).unwrap();
        // SAFETY: the library is the test's own, and its function has this type.
        unsafe {
            let library = libc::dlopen(path.as_ptr(), libc::RTLD_NOW);
            assert!(!library.is_null());
            let work = libc::dlsym(library, c"work".as_ptr());
            let result = using(std::mem::transmute::<
                *mut libc::c_void,
                extern "C" fn() -> i32,
            >(work));
            libc::dlclose(library);
            result
        }
    }

    /// The functions of the program as a command, and of the library's function as a region.
    fn functions(&self) -> [Functions; 2] {
        let counted = self.0.count("", "./main").assert_whole();
        let of_command = counted.summary.events()[0].functions().unwrap().clone();
        [of_command, self.load(in_region)]
    }

    #[track_caller]
    fn assert_loop_is_in(&self, name: &str, has_lines: bool) {
        for functions in self.functions() {
            assert_loop_is_in(&functions, name, has_lines);
        }
    }
}

fn in_region(work: extern "C" fn() -> i32) -> Functions {
    translator().measure_functions(|| work()).1.unwrap()
}

#[track_caller]
fn assert_loop_is_in(functions: &Functions, name: &str, has_lines: bool) {
    let function = functions.get(name).filter(|it| it.count() > 3000);
    let function = function.unwrap_or_else(|| panic!("no {name} in\n{functions}"));
    let place = function.lines().first().map(|line| {
        let file = line.file().unwrap().rsplit('/').next().unwrap();
        format!("{file}:{} {:?}", line.number().unwrap(), line.inlined())
    });
    assert_eq!(
        place.as_deref(),
        has_lines.then_some("work.c:3 [\"inner\"]")
    );
}

fn a_debug_link_leads_beside_the_file_and_into_its_debug_folder() {
    let project = Project::linked_to_its_debug_file();
    project.assert_loop_is_in("hidden", true);
    project.sh("mkdir .debug && mv work.debug .debug");
    project.assert_loop_is_in("hidden", true);

    let rig = Rig::new();
    rig.build("whole", ("work.c", &format!("{WORK}{}", MAIN.1)), "-g");
    let program = Project(rig);
    program.sh(
        "objcopy --only-keep-debug whole symbols; objcopy -S --add-gnu-debuglink=symbols whole",
    );
    let counted = program.0.count("", "./whole");
    assert_loop_is_in(
        counted.summary.events()[0].functions().unwrap(),
        "hidden",
        true,
    );
}

fn the_systems_folder_is_searched_by_path_and_by_build_id() {
    assert!(support::tracefs::empty_debug_folder());
    let by_path = Project::linked_to_its_debug_file();
    by_path.sh("mkdir -p /usr/lib/debug/\"$PWD\" && mv work.debug /usr/lib/debug/\"$PWD\"");
    by_path.assert_loop_is_in("hidden", true);

    let folder = "/usr/lib/debug/.build-id/01";
    let by_id = Project::stripped("-Wl,--build-id=0x01020304");
    by_id.sh(&format!(
        "mkdir -p {folder} && mv work.debug {folder}/020304.debug"
    ));
    by_id.assert_loop_is_in("hidden", true);

    let other_build = Project::stripped("-Wl,--build-id=0x01020305");
    other_build.sh(&format!("cp {folder}/020304.debug {folder}/020305.debug"));
    other_build.assert_loop_is_in(UNNAMED, false);
}

fn a_stale_or_damaged_debug_file_is_refused() {
    let project = Project::linked_to_its_debug_file();
    project.sh("sed s/hidden/former/g work.c > old.c && cc -O1 -g -shared -fPIC old.c -o old.so");
    for damage in [
        "objcopy --only-keep-debug old.so work.debug",
        "truncate -s 1000 work.debug",
        "rm work.debug && mkfifo work.debug",
    ] {
        project.sh(damage);
        project.assert_loop_is_in(UNNAMED, false);
    }
}

fn mini_debug_info_has_symbols() {
    let project = Project::stripped("");
    project.sh("objcopy -S -K hidden work.debug mini && xz mini");
    project.sh("objcopy --add-section .gnu_debugdata=mini.xz work.so");
    for functions in project.functions() {
        assert_loop_is_in(&functions, "hidden", false);
        assert!(functions.get("work").is_some(), "{functions}");
    }
}

fn compressed_and_split_dwarf_have_lines() {
    for options in ["-gz=zlib", "-gz=zlib-gnu", "-gsplit-dwarf"] {
        Project::new(WORK, &format!("-g {options}")).assert_loop_is_in("hidden", true);
    }
    let packed = Project::new(WORK, "-gdwarf-4 -gsplit-dwarf");
    packed.sh("dwp -o work.so.dwp *.dwo && rm *.dwo");
    packed.assert_loop_is_in("hidden", true);
}

fn code_with_no_symbol_is_named_by_what_it_is() {
    let source = r#"#include <sys/mman.h>
        #include <time.h>
        asm(".text; unsized: nop; nop; ret");
        void unsized(void) __attribute__((visibility("hidden")));
        int work(void) {
            struct timespec now;
            clock_gettime(CLOCK_MONOTONIC, &now);
            unsized();
            char *code = mmap(0, 4096, 7, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
            code[0] = 0x90, code[1] = 0xc3;
            ((void (*)(void))code)();
            return 0;
        }"#;
    let generated = ["[generated code]", "[generated or unloaded code]"];
    for (functions, generated) in Project::new(source, "").functions().iter().zip(generated) {
        let count = |name| functions.get(name).map_or(0, Function::count);
        assert_eq!([count("unsized"), count(generated)], [3, 2], "{functions}");
        assert!(
            count("[vDSO]") > 0 && count("[PLT stubs in work.so]") >= 2,
            "{functions}"
        );
    }
}

fn merged_functions_have_both_names() {
    let source = "static volatile int sink;
        void one(void) { for (int i = 0; i < 1000; i++) sink = i; }
        void the_other(void) __attribute__((alias(\"one\")));
        void __internal(void) __attribute__((alias(\"one\")));
        void weak(void) __attribute__((weak, alias(\"one\")));
        int work(void) { the_other(); return 0; }";
    for functions in Project::new(source, "").functions() {
        assert_eq!(
            functions.get("the_other").unwrap().name(),
            "one or the_other"
        );
        assert_loop_is_in(&functions, "one or the_other", false);
    }
}

fn files_that_are_cut_short_do_no_harm() {
    let cut = |project: &Project, name, bytes| {
        let file = File::options().write(true).open(project.0.0.path(name));
        file.unwrap().set_len(bytes).unwrap();
    };
    // The second region needs what the first one had no reason to look up.
    let padding =
        String::from_iter((0..2000).map(|at| format!("char f{at}(void) {{ return 0; }}")));
    let first =
        "#include <stdlib.h>\nint work(void) { if (getenv(\"SECOND\")) later(); return 0; }";
    let source = format!("{}{padding}\n{first}", WORK.replace("work(", "later("));
    for name in ["work.so", "work.debug"] {
        let project = Project::new(&source, "-g -O0");
        if name == "work.debug" {
            project.sh("objcopy --only-keep-debug work.so work.debug");
            project.sh("objcopy -S --add-gnu-debuglink=work.debug work.so");
        }
        // What the loader maps comes before the debug sections, and has to stay.
        let bytes = fs::read(project.0.0.path(name)).unwrap();
        let loaded = bytes.windows(5).position(|it| it == b"GCC: ").unwrap() as u64;
        project.load(|work| {
            // SAFETY: the test has one thread.
            unsafe { std::env::remove_var("SECOND") };
            in_region(work);
            cut(&project, name, loaded);
            // SAFETY: as above.
            unsafe { std::env::set_var("SECOND", "") };
            assert_loop_is_in(&in_region(work), "hidden", true);
        });
    }

    let project = Project::new(WORK, "-g");
    project.0.0.write("script", "./main; : > work.so");
    assert!(project.0.count("", "sh script").in_function(UNNAMED) > 3000);
}

fn lines_are_paired_across_checkouts() {
    let [old, new] = ["1000", "1500"].map(|rounds| {
        let source = WORK.replace(
            "{ inner(); }",
            "{ inner();\nfor (int i = 0; i < 9000; i++) sink++; }",
        );
        let project = Project::new(&source.replace("1000", rounds), "-g");
        project.0.count("", "./main");
        project
    });
    let mut diff = new.0.command("pmcount diff --lines");
    let run = Run::of(diff.arg(old.0.0.path("results.json")).arg("results.json")).exits(0);
    let changed = Vec::from_iter(run.stdout.lines().filter(|it| it.contains("  3  ~ ")));
    assert!(
        matches!(changed[..], [line, ..] if line.contains("+2,000") && line.contains("1500")),
        "{}",
        run.stdout
    );
    run.prints("  work.c\n");
}
