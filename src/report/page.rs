//! The HTML around the panels.

use maud::{DOCTYPE, Html, html};

use super::panel::{self, Panel};
use super::section::{Excerpt, ROWS, Section};
use crate::reading::counted;
use crate::results::findings::Finding;
use crate::results::{Description, StageInfo};

/// A table with more rows starts folded.
const OPEN_ROWS: usize = 12;

/// A whole page, which loads nothing and runs no script but its own.
pub(super) fn document(title: &str, body: Html) -> String {
    let body = body.into_string();
    // No text in the body can hold the body's own hash.
    let nonce = blake3::hash(body.as_bytes()).to_hex();
    let policy =
        format!("default-src 'none'; style-src 'unsafe-inline'; script-src 'nonce-{nonce}'");
    let page = html! {
        (DOCTYPE)
        html lang="en" {
            head {
                meta charset="utf-8";
                meta name="viewport" content="width=device-width, initial-scale=1";
                meta http-equiv="Content-Security-Policy" content=(policy);
                title { (title) }
                style { (Html::from_already_escaped_const(include_str!("style.css"))) }
            }
            body {
                (Html::from_already_escaped(body))
                script nonce=(nonce) { (Html::from_already_escaped_const(include_str!("zoom.js"))) }
            }
        }
    };
    page.into_string()
}

pub(super) fn findings<'a>(all: impl IntoIterator<Item = &'a Finding>) -> Html {
    html! {
        ul.findings {
            @for finding in all {
                li.problem[finding.is_problem] {
                    b { @if !finding.subject.is_empty() { (finding.subject) ": " } }
                    @if finding.is_error { "failed: " }
                    (finding.text)
                }
            }
        }
    }
}

pub(super) fn panels(panels: &[Panel]) -> Html {
    html! { @for panel in panels { (panel.html()) } }
}

/// The summary, the main stages, and all else folded away.
pub(super) fn results(
    run: &Description,
    summary: &[Finding],
    sections: &[Section],
    graph: &str,
) -> Html {
    let nodes: usize = run.stages.iter().map(|stage| stage.nodes).sum();
    let main = || sections.iter().filter(|section| !section.is_helper);
    let helpers = || sections.iter().filter(|section| section.is_helper);
    let troubled = || sections.iter().filter(|section| section.failures.rows > 0);
    html! {
        h1 { (run.manifest) }
        (findings(summary))
        nav.quiet {
            @for (i, section) in main().enumerate() { a href={"#s" (i)} { (section.stage.name) } " " }
            a href="#rest" { "other stages and provenance" }
            @if run.failures > 0 {
                " " a href="#failures" { (run.failures) " of " (nodes) " nodes failed or were skipped" }
            }
        }
        @for (i, section) in main().enumerate() {
            h2 id={"s" (i)} { (heading(section.stage)) }
            (content(section))
        }
        @if run.failures > 0 {
            h2 #failures { "Failures" }
            @for section in troubled() {
                details open[!section.is_helper] {
                    summary { (heading(section.stage)) }
                    (excerpt(&section.failures, section.stage))
                }
            }
        }
        h2 #rest { "Other stages and provenance" }
        @for section in helpers() {
            details.helper {
                summary { (heading(section.stage)) }
                (findings(&section.findings))
                (content(section))
            }
        }
        details { summary { "The graph of stages" } div.wide { (Html::from_already_escaped(graph.to_owned())) } }
        (provenance(run))
    }
}

fn heading(stage: &StageInfo) -> Html {
    html! {
        (stage.name) " "
        small {
            (stage.kind)
            @if stage.nodes > 1 { ", " (counted(stage.nodes, "case")) }
            (stage.training_label(None))
        }
    }
}

fn content(section: &Section) -> Html {
    let is_open = section.table.rows <= OPEN_ROWS && !section.stage.leads();
    html! {
        (panels(&section.panels))
        details open[is_open] { summary { "Table" } (excerpt(&section.table, section.stage)) }
    }
}

fn excerpt(excerpt: &Excerpt, stage: &StageInfo) -> Html {
    let shown = excerpt.first.rows.len();
    html! {
        (panel::table(&excerpt.first))
        @if excerpt.rows > shown {
            p.quiet {
                "The first " (shown) " of " (excerpt.rows) " rows. All are in " (stage.name) ".parquet."
            }
        }
    }
}

fn provenance(run: &Description) -> Html {
    let files = run.inputs.iter().flat_map(|input| &input.files);
    html! {
        div.wide #provenance { table {
            tr { th { "koopflow" } td { (run.version) ", code digest " (run.code) } }
            tr { th { "host" } td { (run.host) ", " (run.cpu) } }
            @if let Some(git) = &run.git {
                @let relation = if git.dirty { "differs from" } else { "as in" };
                tr { th { "manifest" } td { (relation) " commit " (git.commit) } }
            }
            tr { th { "schedule" } td { (run.schedule) } }
            @for file in files.take(ROWS) { tr { th { (file.name) } td { "blake3 " (file.hash) } } }
        } }
        p.quiet {
            code { "koopflow verify" } " audits the results behind this page, and "
            code { "koopflow trace" } " follows a number to its seeds and files."
        }
    }
}
