//! Logs as people save them.

use koopflow::table::Cell;

use crate::project::{Project, linear_log};

#[track_caller]
fn assert_finds_the_plant(project: &Project, flags: &str) {
    project.run(flags);
    for (column, wanted) in [("a", 0.9), ("b", 0.5)] {
        let Cell::Rows(found) = project.cell("model", column) else {
            panic!("no `{column}`")
        };
        assert!(
            (found[0][0] - wanted).abs() < 1e-12,
            "{column} is {found:?}"
        );
    }
}

fn each_row(log: &str, change: impl Fn(usize, &str) -> String) -> String {
    let (header, rows) = log.split_once('\n').unwrap();
    format!(
        "{header}\n{}",
        rows.lines()
            .enumerate()
            .map(|(k, row)| change(k, row) + "\n")
            .collect::<String>()
    )
}

fn stamped(log: &str, stamp: impl Fn(usize) -> String) -> String {
    each_row(log, |k, row| {
        format!("{},{}", stamp(k), row.split_once(',').unwrap().1)
    })
}

#[test]
fn every_spelling_gives_the_same_model() {
    let clean = linear_log(40);
    let utf16: Vec<u8> = format!("\u{feff}{}", clean.replace(',', "\t"))
        .encode_utf16()
        .flat_map(u16::to_le_bytes)
        .collect();
    let texts = [
        clean.replace(',', ";"),
        clean.replace(',', ";").replace('.', ","),
        clean.replace(',', "   "),
        clean.replace(',', " , "),
        clean.replace('\n', ",\r\n"),
        clean.replace('\n', "\n\n"),
        clean.replace('\n', "\r"),
        format!("\u{feff}{clean}"),
        format!("Tank 3, morning run\nRate,100\n\n{clean},,\n"),
        clean.replace("time,level,pump\n", " TIME , Level,\"Pump\"\ns,m,%\n"),
        each_row(&clean, |_, row| {
            format!("\"{}\"", row.replace(',', "\",\""))
        }),
        stamped(&clean, |k| format!("2026-03-01T10:00:{k:02}Z")),
        stamped(&clean, |k| {
            format!("15 Mar 2026 00:00:{k:02}").replace(" 00:00:00", "")
        }),
        stamped(&clean, |k| format!("01.03.2026 10:00:{k:02}")),
        stamped(&clean, |k| format!("3/1/2026 10:00:{k:02} AM")),
    ];
    for bytes in texts.map(String::into_bytes).into_iter().chain([utf16]) {
        let project = Project::with_log("");
        project.write("log.csv", &bytes);
        assert_finds_the_plant(&project, "");
        let found = ["rows", "gaps", "dt"].map(|column| project.cell("log", column).to_string());
        assert_eq!(
            found,
            ["40", "0", "1"],
            "{}",
            String::from_utf8_lossy(&bytes)
        );
    }
}

#[test]
fn without_a_header_columns_go_by_number() {
    let project = Project::with_log(linear_log(40).split_once('\n').unwrap().1);
    assert_finds_the_plant(
        &project,
        "--set stages.log.time=1 --set stages.log.states=[2] --set stages.log.inputs=[3]",
    );
}

#[test]
fn no_transition_crosses_a_gap_a_file_or_an_episode() {
    let holed = each_row(&linear_log(40), |k, row| match k {
        10..13 => String::new(),
        25 => "25,,1".into(),
        _ => row.into(),
    });
    let project = Project::with_log(&holed);
    assert_finds_the_plant(&project, "");
    assert_eq!(
        [
            project.cell("log", "gaps"),
            project.cell("design", "samples")
        ],
        [Cell::Whole(2), Cell::Whole(33)]
    );

    project.write("log2.csv", linear_log(20));
    assert_finds_the_plant(&project, "--set stages.log.path=log*.csv");
    assert_eq!(project.cell("design", "samples"), Cell::Whole(33 + 19));

    let interleaved =
        each_row(&linear_log(20), |_, row| format!("{row},a\n{row},b")).replace("pump", "pump,run");
    project.write("log.csv", interleaved);
    assert_finds_the_plant(&project, "--set stages.log.episode=run");
    assert_eq!(
        [
            project.cell("log", "episodes"),
            project.cell("design", "samples")
        ],
        [Cell::Whole(2), Cell::Whole(38)]
    );
}

#[test]
fn snapshot_pairs_row_ranges_and_resampling() {
    let rows = [(1.0, 2.0), (-3.0, 1.0), (0.5, -1.0), (4.0, 3.0), (2.0, 0.0)];
    let pairs: String = rows
        .iter()
        .map(|(x, u)| format!("{x},{u},{}\n", 0.9 * x + 0.5 * u))
        .collect();
    let project = Project::with_log(&format!("level,pump,after\n{pairs}"));
    assert_finds_the_plant(
        &project,
        "--set stages.log.time=null --set stages.log.next=[after]",
    );

    project.write(
        "log.csv",
        "time,level,pump\n-1,9,9\n0,0,1\n1,2,3\n2,4,5\n3,8,5\n4,9,9\n",
    );
    project.run("log --set stages.log.rows=[1,5] --set stages.log.resample=1.5");
    project.ok("export results/study log --to out.csv");
    assert_eq!(
        project.read("out.csv"),
        format!(
            "episode,time,level,pump\n0,0,0,{}\n0,1.5,3,{}\n0,3,8,5\n",
            1.0 + 2.0 / 3.0,
            3.0 + 4.0 / 3.0
        )
    );
}

#[test]
fn exported_data_loads_again_in_every_format() {
    let project = Project::with_log(&linear_log(40));
    for format in ["csv", "parquet", "npz", "mat"] {
        project.run("");
        project.ok(&format!("export results/study log --to copy.{format}"));
        assert_finds_the_plant(&project, &format!("--set stages.log.path=copy.{format}"));
    }
}

#[test]
fn bad_logs_name_the_file_the_place_and_the_cause() {
    let clean = linear_log(12);
    let on_line_7 = |line: &str| each_row(&clean, |k, row| if k == 5 { line } else { row }.into());
    for (log, parts) in [
        (
            clean.replace("level", "levle"),
            &["unknown column `level`; did you mean `levle`?"][..],
        ),
        (
            clean
                .replace("pump", "pump,Level")
                .replace("level", "LEVEL"),
            &["`level` is ambiguous"],
        ),
        (
            on_line_7("5,error,1"),
            &["line 7, column `level`: `error` is not a number"],
        ),
        (on_line_7("5,1,5,2,5"), &["line 7 has 5 cells"]),
        (on_line_7("2,1,1"), &["line 7: time runs backwards"]),
        (
            stamped(&clean, |k| format!("{:02}/02/2026", k + 1)),
            &["line 3", "ambiguous", "time_format"],
        ),
        (
            "time;level;pump\n0;1.234;1\n1;2.345;0\n".into(),
            &["line 2", "`1.234` is ambiguous", "decimal"],
        ),
        ("time,level,pump\n".into(), &["too few rows"]),
        (
            "time,level,pump\n0,,1\n1,,2\n".into(),
            &["the column `level` is empty"],
        ),
        (String::new(), &["no table"]),
    ] {
        let reply = Project::with_log(&log).call("run study.yaml");
        assert_ne!(reply.code, 0);
        crate::project::assert_has(&reply.err, &[&["log.csv"], parts].concat());
    }
    let project = Project::with_log(&clean);
    project.fails(
        "run study.yaml --set stages.log.path=lost.csv",
        2,
        &["lost.csv: No such file"],
    );
    project.write("new.mat", format!("{:124}\0\x02IM", "MATLAB 7.3 MAT-file"));
    project.fails(
        "check study.yaml --set stages.log.path=new.mat",
        2,
        &["new.mat", "reading MAT version 7.3"],
    );
    for format in ["parquet", "arrow", "xlsx", "npz", "npy", "mat"] {
        project.write(&format!("junk.{format}"), &clean);
        project.fails(
            &format!("check study.yaml --set stages.log.path=junk.{format}"),
            2,
            &[&format!("junk.{format}: ")],
        );
    }
}

#[test]
fn an_oversized_archive_is_refused_unread() {
    let mut archive = zip::ZipWriter::new(std::io::Cursor::new(Vec::new()));
    for name in ["a.npy", "b.npy"] {
        archive
            .start_file(name, zip::write::SimpleFileOptions::default())
            .unwrap();
    }
    let mut bytes = archive.finish().unwrap().into_inner();
    for at in memchr::memmem::find_iter(&bytes.clone(), b"PK\x01\x02") {
        bytes[at + 24..at + 28].copy_from_slice(&4_000_000_000u32.to_le_bytes());
    }
    let project = Project::with_log("");
    project.write("log.npz", bytes);
    project.fails(
        "check study.yaml --set stages.log.path=log.npz",
        2,
        &["log.npz", "8000000000 bytes, over the limit"],
    );
}

#[test]
fn a_split_counts_the_rows_that_have_every_state() {
    let holed = each_row(&linear_log(40), |k, row| match k {
        4..24 => format!("{k},,1"),
        _ => row.into(),
    });
    let project = Project::with_log(&holed);
    let test = "  test: {kind: split, data: log, part: test, test: 0.25}\n";
    project.write("study.yaml", project.read("study.yaml") + test);
    project.run("");
    assert_eq!(project.cell("log", "rows"), Cell::Whole(20));
    assert_eq!(project.cell("test", "rows"), Cell::Whole(5));
    assert_eq!(project.cell("design", "samples"), Cell::Whole(18));
}

#[test]
fn two_equal_runs_at_different_rates_are_refused() {
    let run = |step: f64| {
        let row =
            |s: crate::layouts::Sample| format!("{},{},{}", s.k as f64 * step, s.level, s.pump);
        crate::layouts::log("time,level,pump", row)
    };
    let project = Project::with_log(&(run(1.0) + &run(1.2)));
    let by_episode = "run study.yaml --set stages.log.episode=time";
    project.fails(by_episode, 1, &["1.2 here", "resample"]);
    project.write("a.csv", run(1.0));
    project.write("b.csv", run(1.2));
    let by_file = "run study.yaml --set stages.log.path=[a.csv,b.csv]";
    project.fails(by_file, 1, &["b.csv: its time step is 1.2", "a.csv is 1"]);
}
