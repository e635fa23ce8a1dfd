//! Process 1 of the arm64 guest: sets the machine up, runs `/command` and reports how it ended.

use std::ffi::{CStr, c_char, c_int, c_ulong, c_void};
use std::os::unix::process::ExitStatusExt;
use std::process::Command;
use std::{fs, ptr};

const POWER_OFF: c_int = 0x4321_fedc;

unsafe extern "C" {
    fn mount(
        source: *const c_char,
        target: *const c_char,
        kind: *const c_char,
        flags: c_ulong,
        data: *const c_void,
    ) -> c_int;
    safe fn tcdrain(fd: c_int) -> c_int;
    safe fn reboot(command: c_int) -> c_int;
}

fn main() {
    let systems: [(&CStr, &CStr); 3] = [
        (c"proc", c"/proc"),
        (c"sysfs", c"/sys"),
        (c"devtmpfs", c"/dev"),
    ];
    for (kind, target) in systems {
        // SAFETY: the strings end in NUL, and there is no data.
        let result = unsafe {
            mount(
                kind.as_ptr(),
                target.as_ptr(),
                kind.as_ptr(),
                0,
                ptr::null(),
            )
        };
        assert_eq!(result, 0, "cannot mount {target:?}");
    }
    fs::write("/proc/sys/kernel/perf_user_access", "1").unwrap();
    // Debian's default is 3, which would leave the tests as an ordinary user nothing to count.
    fs::write("/proc/sys/kernel/perf_event_paranoid", "2").unwrap();

    let [command, environment] =
        ["/command", "/environment"].map(|path| fs::read_to_string(path).unwrap());
    let mut words = command.split_terminator('\0');
    let status = Command::new(words.next().unwrap())
        .args(words)
        .envs(
            environment
                .split('\0')
                .filter_map(|pair| pair.split_once('=')),
        )
        .env("PMCOUNT_QEMU_GUEST", "1")
        .env("NO_COLOR", "1")
        .status()
        .unwrap();

    for file in fs::read_dir("/out").unwrap().flatten() {
        println!("\n@@ file {}", file.file_name().to_string_lossy());
        fs::read_to_string(file.path())
            .unwrap()
            .lines()
            .for_each(|line| println!("@@ line {line}"));
    }
    println!(
        "\n@@ status {}",
        status
            .code()
            .unwrap_or_else(|| 128 + status.signal().unwrap())
    );
    tcdrain(1);
    reboot(POWER_OFF);
}
