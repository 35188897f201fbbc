//! The commands that write manifests and read results.

use crate::project::{Project, STUDY, assert_has, files_in, linear_log};

#[test]
fn init_writes_a_manifest_that_runs_and_never_overwrites() {
    let project = Project::empty();
    project.ok("init");
    assert_has(
        &project.ok("run quickstart.yaml"),
        &["quality [degree=3]: ok", "tracking RMSE"],
    );
    project.fails("init", 2, &["never overwrites"]);

    project.write("study.csv", linear_log(400).replace(',', ";"));
    assert_has(
        &project.ok("init study.csv"),
        &[
            "time: \"time\"",
            "states: [\"level\"]",
            "inputs: [\"pump\"]",
        ],
    );
    project.run("");
    // `identify` rounds standardized readings, so that units change no bit. That is its floor.
    let errors = project.table("score").numbers("rmse").unwrap().to_vec();
    assert!(errors.iter().all(|&rmse| rmse < 1e-7), "{errors:?}");
}

#[test]
fn show_prints_intervals_as_papers_do() {
    let project = Project::new(&format!(
        "{STUDY}  table: {{kind: summarize, of: design, over: [seed], columns: [samples, active]}}"
    ));
    project.run("");
    let latex = project.ok("show results/study table --pivot metric --format latex");
    assert_has(
        &latex,
        &[
            "degree & samples & active \\\\",
            "2 & 600 [600, 600] & 6 [6, 6] \\\\",
        ],
    );
    project.fails("show results/study tabel", 2, &["did you mean `table`?"]);
}

#[test]
fn a_user_s_text_stays_text() {
    let stage = "<img src=x>\"]; $_&%";
    let project = Project::with_log(
        &linear_log(40)
            .replace("level", "=1+<b>")
            .replace("pump", "\\input{x}"),
    );
    project.replace(
        "study.yaml",
        "[level], inputs: [pump]",
        "['=1+<b>'], inputs: ['\\input{x}']",
    );
    let more = format!(
        "  '{stage}': {{kind: certify, design: design}}\n  score: {{kind: evaluate, model: model, data: log}}"
    );
    project.write("study.yaml", project.read("study.yaml") + &more);
    project.run("");
    project.ok("report results/study --figures figures");
    let figures = files_in(&project.path("figures"))
        .into_iter()
        .map(|path| std::fs::read_to_string(path).unwrap());
    for page in figures.chain([project.read("report.html")]) {
        assert!(!page.contains("<img") && !page.contains("+<b>"));
    }
    assert_has(
        &project.read("report.html"),
        &["&lt;img src=x&gt;", "=1+&lt;b&gt;"],
    );
    assert_has(
        &project.ok("graph study.yaml"),
        &["[\"#60;img src#61;x#62;#34;#93;#59; #36;#95;#38;#37;<br>certify\"]"],
    );
    assert_has(
        &project.ok("graph study.yaml --format dot"),
        &["label=\"&#60;img src&#61;x&#62;&#34;"],
    );
    let shown = |format: &str| {
        project.ok(&format!(
            "show results/study model --columns features --format {format}"
        ))
    };
    assert_eq!(shown("csv"), "features\n'=1+<b>\n");
    assert_has(&shown("markdown"), &["=1+\\<b\\>"]);
    assert_has(&shown("latex"), &["=1+\\textless{}b\\textgreater{}"]);
    project.ok("export results/study log --to out.csv");
    assert!(project.read("out.csv").starts_with("episode,time,'=1+<b>,"));
}

#[test]
fn a_report_shows_failed_cases() {
    let project = Project::new(&STUDY.replace("steps: 60,", "steps: 60, dt: 0.01 + 50 * $seed,"));
    project.fails("run study.yaml", 1, &["diverged"]);
    project.ok("report results/study");
    assert_has(
        &project.read("report.html"),
        &[
            "3 of 24 nodes",
            "the simulation diverged",
            "Certificate layers",
            "Error by horizon",
        ],
    );
}

#[test]
fn a_pipe_gets_no_colour_no_bar_and_no_crash() {
    let project = Project::new(STUDY);
    let reply = project.call("run study.yaml");
    assert_eq!(
        (reply.err.as_str(), reply.out.contains('\x1b')),
        ("", false)
    );
    let (reader, writer) = std::io::pipe().unwrap();
    drop(reader);
    assert_eq!(
        Project::reply(project.command("schema").stdout(writer)).code,
        0
    );
    assert_has(&project.ok("completions bash"), &["verify", "--replay"]);
}
