//! `user_time`, `system_time` and `peak-memory`.

use support::folder::Folder;
use support::{Test, tests};

use super::program::{figure, run, script};

pub fn tests() -> Vec<Test> {
    tests![
        peak_memory_is_that_of_each_run_and_not_of_pmcount,
        time_is_split_between_the_modes,
        the_gate_leaves_usage_out_unless_it_is_named,
        usage_is_refused_where_it_would_not_be_the_commands,
    ]
}

const MIB: u64 = 1 << 20;
const FILL: &str = "dd if=/dev/zero of=/dev/null status=none";

fn peak_memory_is_that_of_each_run_and_not_of_pmcount() {
    let once = format!("[ -e ran ] || {FILL} bs=64M count=1; : > ran");
    let run = script(&Folder::new(), "--json -r 2 -e peak-memory", &once).exits(0);
    assert_eq!(run.json()["events"][0]["unit"], "bytes");
    let (min, max) = (figure(&run, "min"), figure(&run, "max"));
    assert!(
        min < 8 * MIB && (63 * MIB..70 * MIB).contains(&max),
        "{min}, {max}"
    );
}

fn time_is_split_between_the_modes() {
    let times = |work: &str| {
        let options = "--json -e user_time,system_time,duration_time";
        let json = script(&Folder::new(), options, work).exits(0).json();
        [0, 1, 2].map(|at| json["events"][at]["min"].as_u64().unwrap())
    };
    let [user, system, wall] = times("i=0; while [ $i -lt 100000 ]; do i=$((i+1)); done");
    assert!(
        user > system && user + system <= wall,
        "{user}, {system}, {wall}"
    );
    let [user, system, _] = times(&format!("{FILL} bs=1M count=4000; :"));
    assert!(system > user, "{user}, {system}");
}

fn the_gate_leaves_usage_out_unless_it_is_named() {
    let folder = Folder::new();
    for (file, events, size) in [
        ("old", "major-faults,peak-memory", 1),
        ("new", "major-faults,peak-memory", 32),
        ("without", "major-faults", 1),
    ] {
        let options = format!("-w 1 -r 2 -o {file} -e {events}");
        script(&folder, &options, &format!("{FILL} bs={size}M count=1")).exits(0);
    }
    let gate = |arguments| run(&folder, &format!("diff --max-increase {arguments}"));
    gate("10% old new").exits(0).prints(" MiB");
    gate("peak-memory=10% old new").exits(3);
    gate("10% without new").exits(0);
    gate("10% -e peak-memory without new").exits(1);
}

fn usage_is_refused_where_it_would_not_be_the_commands() {
    for (options, reason) in [
        (
            "-e instructions-translated,peak-memory",
            "measure the translator",
        ),
        (
            "-e user_time,instructions-translated",
            "measure the translator",
        ),
        ("-e system_time -I 10", "only for a whole command"),
        ("-e peak-memory -p 1", "only for a whole command"),
    ] {
        script(&Folder::new(), options, ":").exits(1).notes(reason);
    }
}
