//! Logs whose table, time steps or readings need more than reading: the keys of `load`.

use koopflow::table::Cell;

use crate::project::{Project, assert_has, repository};

/// A row of a plant whose next level is 0.9 level + 0.5 pump. The pump changes every fifth row.
#[derive(Clone, Copy)]
pub struct Sample {
    pub k: usize,
    pub level: f64,
    pub pump: f64,
}

/// A log with this header, and this text for each of 200 samples. Empty texts are left out.
pub fn log(header: &str, row: impl Fn(Sample) -> String) -> String {
    let mut text = format!("{header}\n");
    let mut level = 40.0;
    for k in 0..200 {
        let pump = (k / 5 * 7 % 17) as f64;
        let row = row(Sample { k, level, pump });
        if !row.is_empty() {
            text += &format!("{row}\n");
        }
        level = 0.9 * level + 0.5 * pump;
    }
    text
}

fn timed(time: impl Fn(usize) -> f64) -> String {
    log("time,level,pump", |s| {
        format!("{},{},{}", time(s.k), s.level, s.pump)
    })
}

/// A project whose `load` has these further keys, or others in place of its own.
fn project(log: &str, keys: &[&str]) -> Project {
    let mut all = vec![
        "path: log.csv",
        "time: time",
        "states: level",
        "inputs: pump",
    ];
    let name = |key: &str| key.split(':').next().unwrap().to_owned();
    all.retain(|own| !keys.iter().any(|key| name(key) == name(own)));
    all.extend(keys);
    let project = Project::with_log(log);
    let own = "path: log.csv, time: time, states: [level], inputs: [pump]";
    project.replace("study.yaml", own, &all.join(", "));
    project
}

/// Runs it, and gives the `rows`, `gaps` and `dt` of the log.
#[track_caller]
fn extent(project: &Project) -> String {
    project.run("");
    for (column, wanted) in [("a", 0.9), ("b", 0.5)] {
        let Cell::Rows(found) = project.cell("model", column) else {
            panic!("no `{column}`")
        };
        assert!((found[0][0] - wanted).abs() < 1e-9, "{column} is {found:?}");
    }
    let shown = |column| project.cell("log", column).display(Some(3));
    let dt = project.cell("log", "dt").number().unwrap_or(0.0);
    format!("{} {} {dt:.4}", shown("rows"), shown("gaps"))
}

#[track_caller]
fn assert_notes(project: &Project, parts: &[&str]) {
    assert_has(project.cell("log", "notes").text(), parts);
}

#[track_caller]
fn assert_refused(project: &Project, parts: &[&str]) {
    let reply = project.call("run study.yaml");
    assert_ne!(reply.code, 0);
    assert_has(&reply.err, parts);
}

#[test]
fn the_table_is_found_whatever_stands_around_it() {
    let rows = |separator: &str| {
        let row = |s: Sample| {
            [s.k as f64, s.level, s.pump]
                .map(|x| x.to_string())
                .join(separator)
        };
        log("", row)
    };
    let settings: String = (0..50).map(|i| format!("gain {i},{i},1\n")).collect();
    let logs = [
        format!("# run 7\n# time level pump{}", rows(" ")),
        format!("% time,level,pump{}", rows(" \t ")),
        format!("{settings}\ntime,level,pump\n----,-----,----{}", rows(",")),
        format!("time,Tank,\n,level,pump\n(s),(m),(%){}", rows(",")),
        format!("a,b,c\n1,2,3\n4,5,6\ntime, level, pump{}", rows(", ")),
        format!("time,level,pump{}\nMean,3,4\nRows: 200\n", rows(",")),
        format!("time,level,pump{}200,4", rows(",")),
        format!("time,level,pump{}\0\0\0", rows(",")),
        format!("time,level,pump{}", rows(",")).replace("\n9,", "\ntime,level,pump\n9,"),
        log("time level pump", |s| {
            format!("\"{0}\" {0} {1} {2}", s.k, s.level, s.pump)
        }),
        log("time;level;pump", |s| {
            format!("{} s;{} °C;{}%", s.k, s.level, s.pump)
        }),
    ];
    for log in logs {
        assert_eq!(
            extent(&project(&log, &[])),
            "200 0 1.0000",
            "{}",
            &log[..80]
        );
    }
    let mixed = log("time,level,pump", |s| {
        format!("{},1 {},1", s.k, ["V", "mV"][s.k / 150])
    });
    assert_refused(&project(&mixed, &[]), &["line 152", "not in `V`"]);
}

#[test]
fn names_may_start_with_digits_and_stamps_may_be_all_digits() {
    let rails = log("5V,12V", |s| format!("{},{}", s.level, s.pump));
    let keys = ["time: null", "states: 5V", "inputs: 12V"];
    assert_eq!(extent(&project(&rails, &keys)), "200 0 0.0000");
    for seconds in ["", "00", "00000"] {
        let stamped = log("time,level,pump", |s| {
            let stamp = format!("20260301{:02}{:02}{seconds}", s.k / 60, s.k % 60);
            format!("{stamp},{},{}", s.level, s.pump)
        });
        assert_eq!(extent(&project(&stamped, &[])), "200 0 60.0000");
    }
}

#[test]
fn containers_give_their_columns_and_name_what_they_skip() {
    let open = |file: &str, keys: &[&str]| {
        let path = format!("path: {:?}", repository("tests/data/logs").join(file));
        let usual = [&path[..], "time: t", "states: x", "inputs: u"].into_iter();
        let usual = usual.filter(|own| !keys.iter().any(|key| key[..5] == own[..5]));
        project("", &usual.chain(keys.iter().copied()).collect::<Vec<_>>())
    };
    let fields = [
        "time: out.t",
        "states: out.signals(1).values",
        "inputs: out.signals(2).values",
    ];
    for (file, keys) in [
        ("savetxt.csv", &[][..]),
        ("indexed.csv", &["episode: run"]),
        ("comma.csv", &[]),
        ("preamble.csv", &[]),
        ("merged.xlsx", &["episode: run"]),
        ("typed.parquet", &[]),
        ("objects.npy", &["episode: run"]),
        ("fields.npy", &["episode: run"]),
        (
            "struct.mat",
            &[fields[0], fields[1], fields[2], "episode: run"],
        ),
        (
            "struct-7.3.mat",
            &[fields[0], fields[1], fields[2], "episode: run"],
        ),
        ("cube.mat", &["states: x1", "inputs: x3"]),
        (
            "wide.npy",
            &["time: 3", "states: 1", "inputs: 2", "time_axis: 1"],
        ),
    ] {
        let project = open(file, keys);
        assert_eq!(extent(&project), "24 0 0.5000", "{file}");
        let episodes = 1 + i64::from(keys.contains(&"episode: run"));
        assert_eq!(
            project.cell("log", "episodes"),
            Cell::Whole(episodes),
            "{file}"
        );
    }
    assert_refused(
        &open("wide.npy", &["states: 1"]),
        &["[10, 24]", "time_axis"],
    );
    for file in ["struct.mat", "struct-7.3.mat"] {
        assert_refused(
            &open(file, &["states: z"]),
            &["`z` cannot be read: it is complex"],
        );
    }
    assert_refused(
        &open("typed.parquet", &["states: list"]),
        &["`list` cannot be read"],
    );
}

#[test]
fn a_folder_of_partitions_is_a_table_whose_folders_are_a_column() {
    let project = project(
        "",
        &[
            "path: table",
            "time: t",
            "states: x",
            "inputs: u",
            "episode: run",
        ],
    );
    let part = std::fs::read(repository("tests/data/logs/typed.parquet")).unwrap();
    project.write("table/run=a/0.parquet", &part);
    project.write("table/run=b/0.parquet", &part);
    project.write("table/_SUCCESS", "");
    assert_eq!(extent(&project), "48 0 0.5000");
    std::fs::rename(project.path("table/run=b"), project.path("table/run=c")).unwrap();
    assert_has(&project.run(""), &["log:1"]);
}

#[test]
fn text_may_be_packed_or_in_another_encoding() {
    use std::io::Write;
    let text = timed(|k| k as f64).replace("level", "Höhe");
    let bytes = encoding_rs::WINDOWS_1252.encode(&text).0;
    let mut packed = flate2::write::GzEncoder::new(Vec::new(), Default::default());
    packed.write_all(&bytes).unwrap();
    let project = project("", &["path: log.csv.gz", "states: Höhe", "encoding: null"]);
    project.write("log.csv.gz", packed.finish().unwrap());
    assert_refused(&project, &["not valid UTF-8", "`encoding`"]);
    project.replace("study.yaml", "encoding: null", "encoding: latin1");
    assert_eq!(extent(&project), "200 0 1.0000");
}

#[test]
fn repeated_rows_are_dropped_and_named() {
    let clean = timed(|k| k as f64);
    let lines: Vec<&str> = clean.lines().collect();
    let twice = |(i, line): (usize, &&str)| format!("{line}\n").repeat(1 + usize::from(i % 4 == 1));
    let doubled: String = lines.iter().enumerate().map(twice).collect();
    let overlapping = [&lines[..120], &lines[100..]].concat().join("\n");
    let newest_first: Vec<&str> = lines[..1]
        .iter()
        .chain(lines[1..].iter().rev())
        .copied()
        .collect();
    for (log, note) in [
        (doubled, "dropped 50 repeated row(s), the first at line 3"),
        (
            overlapping,
            "dropped 20 repeated row(s), the first at line 121",
        ),
        (newest_first.join("\n"), "from last to first"),
    ] {
        let project = project(&log, &[]);
        assert_eq!(extent(&project), "200 0 1.0000");
        assert_notes(&project, &[note]);
    }
}

#[test]
fn jitter_and_rounded_stamps_are_even_steps() {
    let jitter = timed(|k| k as f64 + 0.22 * (k * k % 3) as f64 - 0.22 * (k % 2) as f64);
    assert_eq!(extent(&project(&jitter, &[])), "200 0 1.0000");
    for step in [0.62, 0.775, 0.9, 1.25, 1.6, 2.5] {
        let rounded = timed(|k| (step * k as f64).round());
        let mean = (step * 199.0_f64).round() / 199.0;
        assert_eq!(
            extent(&project(&rounded, &[])),
            format!("200 0 {mean:.4}"),
            "{step}"
        );
    }
}

#[test]
fn other_uneven_steps_are_never_fitted_as_even() {
    let slower = |factor: f64| timed(|k| k.min(130) as f64 + factor * k.saturating_sub(130) as f64);
    for factor in [0.1, 0.8, 1.3, 10.0] {
        assert_refused(&project(&slower(factor), &[]), &["line 1", "resample"]);
    }
    for early in [0.999, 0.5] {
        let extra = timed(|k| {
            k as f64 - early * (k / 8 + k.div_ceil(8) * usize::from(early == 0.5)) as f64
        });
        assert_refused(&project(&extra, &[]), &["far shorter", "resample"]);
    }
    let once = project(&timed(|k| k as f64 - 0.9 * f64::from(k >= 70)), &[]);
    assert_eq!(extent(&once), "200 1 1.0000");
    assert_notes(&once, &["line 72"]);

    let runs = log("time,level,pump,run", |s| {
        let run = s.k / 150;
        format!(
            "{},{},{},{run}",
            (s.k % 150) as f64 * [1.0, 1.2][run],
            s.level,
            s.pump
        )
    });
    assert_refused(
        &project(&runs, &["episode: run"]),
        &["line 153", "1.2 here"],
    );
    let even = timed(|k| k as f64);
    assert_refused(
        &project(&even, &["dt: 0.001"]),
        &["`dt` is 0.001", "steps by 1"],
    );
    let in_ms = project(
        &even.replace("time", "time (ms)"),
        &["dt: 0.001", "time: time (ms)"],
    );
    assert_eq!(extent(&in_ms), "200 0 0.0010");
}

#[test]
fn signals_that_do_not_share_rows_give_the_same_model() {
    let long = log("tag,time,value", |s| {
        let pump = format!("pump,{},{}\n", s.k, s.pump).repeat(usize::from(s.k % 5 == 0));
        format!("{pump}level,{0},{1}\ndoor,{0},open", s.k, s.level)
    });
    let keys = ["long: {name: tag, value: value}", "hold: pump"];
    assert_eq!(extent(&project(&long, &keys)), "200 0 1.0000");
    assert_refused(
        &project(&long, &keys[..1]),
        &["hold: [\"pump\"]", "resample"],
    );

    let topics = log("time,level,pump", |s| {
        format!("{0},{1},\n{0}.0000000001,,{2}", s.k, s.level, s.pump)
    });
    assert_refused(&project(&topics, &[]), &["resample"]);
    let topics = log("time,level,pump", |s| {
        format!("{0},{1},{2}\n{0}.25,,{2}\n{0}.5,,{2}", s.k, s.level, s.pump)
    });
    assert_eq!(extent(&project(&topics, &["resample: 1"])), "200 0 1.0000");

    for (join, state, input) in [
        ("time", "value_1", "value_2"),
        ("rows", "value_1", "value_2"),
    ] {
        let keys = [
            format!("join: {join}"),
            format!("states: {state}"),
            format!("inputs: {input}"),
        ];
        let project = project("", &["path: '?.csv'", &keys[0], &keys[1], &keys[2]]);
        project.write(
            "a.csv",
            log("time,value", |s| format!("{},{}", s.k, s.level)),
        );
        project.write(
            "b.csv",
            log("time,value", |s| format!("{},{}", s.k, s.pump)),
        );
        assert_eq!(extent(&project), "200 0 1.0000");
    }
}

#[test]
fn a_bad_reading_of_a_held_input_is_a_gap_until_the_next() {
    let on_change = log("time,level,pump", |s| match s.k {
        50 => format!("50,{},Bad", s.level),
        k if k % 5 == 0 => format!("{k},{},{}", s.level, s.pump),
        k => format!("{k},{},", s.level),
    });
    assert_refused(
        &project(&on_change, &["hold: pump"]),
        &["missing: [\"Bad\"]"],
    );
    let project = project(&on_change, &["hold: pump", "missing: [Bad]"]);
    assert_eq!(extent(&project), "195 1 1.0000");
}

#[test]
fn fault_codes_are_set_aside_and_real_peaks_are_kept() {
    let with = |level: f64, pump: f64| {
        log("time,level,pump", |s| match s.k {
            40 | 130 | 131 => format!("{},{level},{}", s.k, s.pump),
            77 => format!("77,{},{pump}", s.level),
            k => format!("{k},{},{}", s.level, s.pump),
        })
    };
    for (level, pump) in [(-127.0, -9999.0), (850.0, 65_535.0), (9.9e37, -999.9)] {
        let project = project(&with(level, pump), &[]);
        assert_eq!(extent(&project), "196 3 1.0000", "{level}");
        assert_notes(
            &project,
            &["3 reading(s)", "`level`", "line 42", "`pump`", "line 79"],
        );
    }
    let drifting = log("time,level,pump", |s| {
        let level = if s.k % 70 == 50 { 0 } else { 100 + s.k };
        format!("{},{level},{}", s.k, s.pump)
    });
    let dropouts = project(&drifting, &[]);
    dropouts.run("");
    assert_notes(&dropouts, &["3 reading(s) of 0"]);
    let kept = project(&with(-127.0, 1.0), &["keep_suspects: true"]);
    kept.run("");
    assert_eq!(kept.cell("log", "rows"), Cell::Whole(200));

    // Pulses through a plant with no memory, a lone peak, and a long step.
    let pulse = |k: usize| 100.0 * f64::from(k % 60 == 20);
    let levels: [&dyn Fn(usize) -> f64; 3] =
        [&|k| pulse(k + 59), &|k| 100.0 * f64::from(k == 90), &|k| {
            100.0 * f64::from(k > 150)
        }];
    for level in levels {
        let row = |s: Sample| format!("{},{},{}", s.k, level(s.k).max(s.level / 100.0), pulse(s.k));
        let project = project(&log("time,level,pump", row), &[]);
        project.run("");
        assert_eq!(project.cell("log", "notes"), Cell::Null);
    }
}

#[test]
fn no_row_vanishes_in_silence() {
    let row = |s: Sample| match s.k {
        50..60 => ",,".into(),
        100..110 => format!("{},{},", s.level, s.pump),
        k => format!("{},{},{}", s.level, s.pump, k / 100),
    };
    let project = project(&log("level,pump,run", row), &["time: null", "episode: run"]);
    assert_eq!(extent(&project), "180 1 0.0000");
    assert_notes(&project, &["10 row(s)", "`run` is empty", "line 102"]);
}

#[test]
fn a_clock_change_asks_for_the_zone_and_not_for_sorting() {
    let local = log("day,time,level,pump", |s| {
        let minutes = s.k - 60 * usize::from(s.k >= 180);
        format!(
            "2025-10-26,{:02}:{:02},{},{}",
            minutes / 60,
            minutes % 60,
            s.level,
            s.pump
        )
    });
    let time = "time: [day, time]";
    let reply = project(&local, &[time]).call("run study.yaml");
    assert!(
        reply.err.contains("`time_zone`") && !reply.err.contains("sort"),
        "{reply:?}"
    );
    assert_eq!(
        extent(&project(&local, &[time, "time_zone: Europe/Berlin"])),
        "200 0 60.0000"
    );
}
