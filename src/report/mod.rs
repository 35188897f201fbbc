//! The results as one HTML page: findings first, then each stage's figures and table.

mod chart;
mod dag;
mod figures;
pub(crate) mod view;

use std::path::Path;

use maud::{DOCTYPE, Markup, PreEscaped, html};
use rayon::prelude::*;

use crate::error::{At, Result};
use crate::reading::Figure;
use crate::results::findings::{Finding, findings};
use crate::results::{Description, Results, StageInfo};
use crate::table::Table;

/// Rows of a table on the page. The Parquet file has them all.
const ROWS: usize = 120;

/// A page that needs no network and no other file.
pub struct Report {
    /// The page.
    pub html: String,
    /// Each figure's file name and SVG.
    pub figures: Vec<(String, String)>,
}

struct Section<'a> {
    stage: &'a StageInfo,
    findings: Vec<Finding>,
    /// Title, note and SVG.
    figures: Vec<[String; 3]>,
    /// Its first rows, and its first that are not `ok`, each with how many there are.
    rows: (Table, usize),
    failures: (Table, usize),
}

/// The `certify` stage that judges the design behind `stage`.
fn quality_of(stages: &[StageInfo], stage: &StageInfo) -> Option<usize> {
    let input = |stage: &StageInfo, edge: &str| {
        stage
            .inputs
            .iter()
            .find(|input| input.0 == edge)
            .and_then(|input| stages.iter().find(|other| other.name == input.1))
    };
    let design = input(stage, "design").or_else(|| input(input(stage, "model")?, "design"))?;
    stages.iter().position(|other| {
        other.reading().figures.contains(&Figure::Certificate)
            && input(other, "design") == Some(design)
    })
}

impl Report {
    /// Draws what the stages of `results` hold.
    pub fn of(results: &Results) -> Result<Report> {
        let (stages, retained) = (&results.description.stages, results.retained()?);
        let tables = stages
            .par_iter()
            .map(|stage| results.table(&stage.name))
            .collect::<Result<Vec<_>>>()?;
        let section = |(stage, table): (_, &Table)| {
            let subject = figures::Subject {
                stage,
                table,
                retained: &retained,
                quality: quality_of(stages, stage).map(|i| (&stages[i], &tables[i])),
            };
            let figures = subject
                .charts()
                .into_iter()
                .map(|chart| Ok([chart.title.clone(), chart.note.clone(), chart.svg()?]));
            let first = |failed_only: bool| {
                let rows = table
                    .rows
                    .iter()
                    .filter(|row| !failed_only || row[stage.axes.len() + 1].text() != "ok");
                (
                    view::brief(
                        stage,
                        &Table {
                            columns: table.columns.clone(),
                            rows: rows.clone().take(ROWS).cloned().collect(),
                        },
                        4,
                    ),
                    rows.count(),
                )
            };
            Ok(Section {
                stage,
                findings: findings(stage, table),
                figures: figures.collect::<Result<_>>()?,
                rows: first(false),
                failures: first(true),
            })
        };
        let mut sections = stages
            .par_iter()
            .zip(&tables)
            .map(section)
            .collect::<Result<Vec<_>>>()?;
        let dag = dag::svg(
            stages,
            &sections
                .iter()
                .map(|section| section.failures.1 > 0)
                .collect::<Vec<_>>(),
        );
        // Readers come for the final models and the summaries, not for the folds and cases behind them.
        sections.sort_by_key(|Section { stage, figures, .. }| {
            (
                figures.is_empty(),
                stage.nodes > figures::FEW && !stage.reading().has_intervals,
            )
        });
        let html = page(&results.description, &sections, &dag).into_string();
        let named = sections.iter().flat_map(|section| {
            section
                .figures
                .iter()
                .map(|[title, _, svg]| (format!("{} {title}", section.stage.name), svg.clone()))
        });
        let file = |(i, (name, svg)): (usize, (String, String))| {
            let words: Vec<&str> = name
                .split(|c: char| !c.is_ascii_alphanumeric())
                .filter(|word| !word.is_empty())
                .collect();
            (
                format!("{:02}-{:.100}.svg", i + 1, words.join("-").to_lowercase()),
                svg,
            )
        };
        Ok(Report {
            html,
            figures: named
                .chain([("stages".into(), dag)])
                .enumerate()
                .map(file)
                .collect(),
        })
    }

    /// Writes the page.
    pub fn save(&self, path: &Path) -> Result<()> {
        crate::io::write_bytes(path, self.html.as_bytes())
    }

    /// Writes each figure into `folder`.
    pub fn save_figures(&self, folder: &Path) -> Result<()> {
        std::fs::create_dir_all(folder).at(folder.display())?;
        self.figures
            .iter()
            .try_for_each(|(name, svg)| crate::io::write_bytes(&folder.join(name), svg.as_bytes()))
    }
}

fn table((table, all): &(Table, usize), stage: &StageInfo) -> Markup {
    html! {
        div.wide { table {
            tr { @for column in &table.columns { th { (column.name) } } }
            @for row in &table.rows { tr { @for cell in row { td { (cell.display(Some(4))) } } } }
        } }
        @if *all > table.rows.len() { p.quiet { "The first " (table.rows.len()) " of " (all) " rows. All are in " (stage.name) ".parquet." } }
    }
}

fn page(run: &Description, sections: &[Section], dag: &str) -> Markup {
    let found: Vec<&Finding> = sections
        .iter()
        .flat_map(|section| &section.findings)
        .collect();
    let nodes: usize = run.stages.iter().map(|stage| stage.nodes).sum();
    html! {
        (DOCTYPE)
        html lang="en" {
            head {
                meta charset="utf-8";
                meta name="viewport" content="width=device-width, initial-scale=1";
                meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'";
                title { (run.manifest) }
                style { (PreEscaped(include_str!("style.css"))) }
            }
            body {
                h1 { (run.manifest) }
                nav {
                    @for (i, section) in sections.iter().enumerate() { a href={"#s" (i)} { (section.stage.name) } " " }
                    a href="#provenance" { "provenance" }
                }
                h2 { "Findings" }
                p { @if run.failures == 0 { "All " (nodes) " nodes succeeded." } @else { (run.failures) " of " (nodes) " nodes " a href="#failures" { "failed or were skipped" } "." } }
                ul { @for finding in found { li.problem[finding.is_problem] { b { (finding.subject) } ": " @if finding.is_error { "failed: " } (finding.text) } } }
                @for (i, section) in sections.iter().enumerate() {
                    h2 id={"s" (i)} { (section.stage.name) " " small { (section.stage.kind) ", " (section.stage.nodes) " node(s)" } }
                    div.figures { @for [title, note, svg] in &section.figures { figure aria-label=(title) { (PreEscaped(svg)) figcaption { (note) } } } }
                    details open[section.rows.1 <= 12] { summary { "Table" } (table(&section.rows, section.stage)) }
                }
                @if run.failures > 0 {
                    h2 #failures { "Failures" }
                    @for section in sections.iter().filter(|section| section.failures.1 > 0) { h3 { (section.stage.name) } (table(&section.failures, section.stage)) }
                }
                h2 { "Stages" }
                div.wide { (PreEscaped(dag)) }
                h2 #provenance { "Provenance" }
                div.wide { table {
                    tr { th { "koopflow" } td { (run.version) ", code digest " (run.code) } }
                    tr { th { "host" } td { (run.host) ", " (run.cpu) } }
                    @if let Some(git) = &run.git { tr { th { "manifest" } td { (if git.dirty { "differs from commit " } else { "as in commit " }) (git.commit) } } }
                    tr { th { "schedule" } td { (run.schedule) } }
                    @for file in run.inputs.iter().flat_map(|input| &input.files).take(ROWS) { tr { th { (file.name) } td { "blake3 " (file.hash) } } }
                } }
                p.quiet { code { "koopflow verify" } " audits the results behind this page, and " code { "koopflow trace" } " follows a number to its seeds and files." }
            }
        }
    }
}
