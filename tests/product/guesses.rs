//! What `init` finds in a log, and the manifest that it writes.

use crate::layouts::log;
use crate::project::{Project, assert_has, repository};

/// What it prints for these files.
#[track_caller]
fn guessed(logs: &[String], options: &str) -> String {
    let project = Project::empty();
    let mut names = Vec::new();
    for (i, log) in logs.iter().enumerate() {
        names.push(format!("{i}.csv"));
        project.write(&names[i], log);
    }
    let said = project.ok(&format!(
        "init {} {options} --to study.yaml",
        names.join(" ")
    ));
    assert!(!said.contains("does not load"), "{said}");
    project.ok("check study.yaml");
    said + &project.read("study.yaml")
}

const ROLES: &str = "states: [\"level\"]\n  inputs: [\"pump\"]";

#[test]
fn the_heater_has_its_roles_by_name_and_by_behaviour() {
    let heater = std::fs::read_to_string(repository("manifests/data/heater.csv")).unwrap();
    let roles =
        "states: [\"core\", \"surface\"]\n  inputs: [\"power\"]\n  disturbances: [\"ambient\"]";
    assert_has(
        &guessed(std::slice::from_ref(&heater), ""),
        &["time: \"time\"", roles],
    );
    let nameless = heater.replace("time,core,surface,power,ambient", "a,b,c,d,e");
    let roles = "states: [\"b\", \"c\"]\n  inputs: [\"d\", \"e\"]";
    assert_has(
        &guessed(&[nameless], ""),
        &["time: \"a\"", roles, "--inputs"],
    );
}

#[test]
fn counters_clocks_flags_and_constants_are_no_states() {
    let header = "X,Time (s),uptime,wraps,Quality,gain,level,pump,setpoint,remark,energy";
    let row = |s: crate::layouts::Sample| {
        let clocks = format!(
            "{0},{1},{2},{3}",
            s.k,
            2 * s.k,
            2000 * s.k + s.k % 3,
            s.k % 64
        );
        let quality = 192 * usize::from(!s.k.is_multiple_of(50));
        format!(
            "{clocks},{quality},1.5,{},{},{},fine,{}",
            s.level,
            s.pump,
            s.k / 70,
            s.k * s.k
        )
    };
    let said = guessed(&[log(header, row)], "");
    assert_has(
        &said,
        &[
            "time: \"Time (s)\"",
            ROLES,
            "left out gain: constant",
            "left out wraps",
        ],
    );
}

#[test]
fn a_countdown_is_no_state_and_held_levels_overrule_names_that_leave_no_input() {
    let recorded = log("left,Y1,Y2", |s| {
        format!("{},{},{}", 200 - s.k, s.level, s.pump)
    });
    assert_has(
        &guessed(&[recorded], ""),
        &[
            "states: [\"Y1\"]\n  inputs: [\"Y2\"]",
            "left out left",
            "`Y2` for sure",
        ],
    );
}

#[test]
fn names_that_stand_twice_are_numbered() {
    let pairs = log("Time,Value,Time,Value", |s| {
        format!("{0},{1},{0},{2}", s.k, s.level, s.pump)
    });
    let roles = "states: [\"Value_1\"]\n  inputs: [\"Value_2\"]";
    assert_has(&guessed(&[pairs], ""), &[roles, "if `Time_2` differs"]);
}

#[test]
fn it_says_so_where_it_finds_no_input() {
    let free = log("t,a,b", |s| {
        let angle = 0.3 * s.k as f64;
        format!("{},{},{}", s.k, angle.sin(), angle.cos())
    });
    assert_has(
        &guessed(&[free], ""),
        &["inputs: []", "No input was found", "--inputs"],
    );
}

#[test]
fn it_writes_the_keys_for_signals_that_do_not_share_rows() {
    let long = log("time,tag,value", |s| {
        let pump = format!("{},pump,{}\n", s.k, s.pump).repeat(usize::from(s.k % 5 == 0));
        let level = if s.k == 90 {
            "offline".into()
        } else {
            s.level.to_string()
        };
        format!("{pump}{},level,{level}", s.k)
    });
    let keys = [
        "long: {name: \"tag\", value: \"value\"}",
        "hold: [\"pump\"]",
        "missing: [\"offline\"]",
    ];
    assert_has(&guessed(&[long], ""), &[&keys[..], &[ROLES]].concat());

    let level = log("time,level", |s| format!("{}.25,{}", s.k, s.level));
    let pump = log("time,pump", |s| format!("{},{}", s.k, s.pump));
    assert_has(
        &guessed(&[level, pump], ""),
        &["join: \"time\"", "resample: 1", ROLES],
    );
}

#[test]
fn many_short_episodes_are_found_and_split_whole() {
    let labelled = log("shot,t,level,pump", |s| {
        format!("{},{},{},{}", s.k / 20, s.k % 20, s.level, s.pump)
    });
    assert_has(
        &guessed(&[labelled], ""),
        &["episode: \"shot\"", ROLES, "unit: episode", "warmup: 5"],
    );
    let restarting = log("t,level,pump", |s| {
        format!("{},{},{}", s.k % 100, s.level, s.pump)
    });
    assert_has(
        &guessed(&[restarting], ""),
        &["episode: \"t\"", "test: 0.25}"],
    );
}

#[test]
fn options_overrule_the_guess_and_choose_the_test() {
    let plain = [log("clock,level,pump,air", |s| {
        format!("{},{},{},{}", s.k, s.level, s.pump, s.k % 7)
    })];
    let said = guessed(&plain, "--time clock --dt 1 --disturbances air --test none");
    assert_has(
        &said,
        &[
            "dt: 1\n",
            ROLES,
            "disturbances: [\"air\"]",
            "data: log",
            "quality:",
        ],
    );
    assert!(
        !said.contains("score:") && !said.contains("check:"),
        "{said}"
    );
    assert_has(
        &guessed(&plain, "--test 0.4"),
        &["part: test, test: 0.4", "score:", "check:"],
    );
    assert_has(
        &guessed(&plain, "--test 0.csv"),
        &["  test:\n    kind: load", "score:"],
    );

    let project = Project::with_log(&plain[0]);
    project.fails("init log.csv --test 25", 2, &["between 0 and 1"]);
    project.fails(
        "init log.csv --states levle",
        2,
        &["log.csv", "did you mean `level`"],
    );
}

#[test]
fn a_log_that_cannot_be_certified_gets_no_quality_stage() {
    let sparse = log("t,level,pump", |s| match s.k % 2 {
        0 => format!("{},{},{}", s.k, s.level, s.pump),
        _ => format!("{},,{}", s.k, s.pump),
    });
    let said = guessed(&[sparse], "");
    assert!(
        said.contains("best:") && !said.contains("quality:"),
        "{said}"
    );
}
