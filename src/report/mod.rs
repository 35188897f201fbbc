//! Results, a model or a diagnosis as one HTML page: the summary first, then figures and tables.

mod chart;
mod dag;
mod figures;
mod page;
mod panel;
mod section;
pub(crate) mod view;

use std::path::Path;

use maud::{Html, html};
use rayon::prelude::*;

use self::panel::Panel;
use self::section::Section;
use crate::error::{At, Result};
use crate::numerics::Model;
use crate::numerics::diagnose::Diagnosis;
use crate::reading::{Remark, Row, Rows, counted};
use crate::results::Results;
use crate::results::closing::Closing;
use crate::results::findings::Finding;
use crate::stages;
use crate::table::Table;

/// A page that needs no network and no other file, and its parts.
pub struct Report {
    /// The page. In a notebook it goes into the `srcdoc` of an `iframe`.
    pub html: String,
    /// The findings that it opens with, one to a line.
    pub summary: String,
    /// Each figure's file name and SVG.
    pub figures: Vec<(String, String)>,
}

impl Report {
    /// Draws what the stages of `results` hold.
    pub fn of(results: &Results) -> Result<Report> {
        let run = &results.description;
        let stages = &run.stages;
        let retained = results.retained()?;
        let tables = stages.par_iter().map(|stage| results.table(&stage.name));
        let tables: Vec<Table> = tables.collect::<Result<_>>()?;
        let positions = (0..stages.len()).into_par_iter();
        let mut sections: Vec<Section> = positions
            .map(|position| Section::of(position, stages, &tables, &retained))
            .collect();

        let mut closing = Closing::default();
        let mut troubled = Vec::new();
        for (section, table) in sections.iter().zip(&tables) {
            closing.add(section.stage, stages, table, section.failures.rows);
            troubled.push(section.failures.rows > 0);
        }
        let graph = dag::svg(stages, &troubled);
        sections.sort_by_key(|section| (!section.is_helper).then(|| section.rank()));
        let helpers = sections.iter().filter(|section| section.is_helper).count();
        sections.rotate_left(helpers);

        let body = page::results(run, &closing.lines, &sections, &graph);
        let mut figures = Vec::new();
        for section in &sections {
            figures.extend(pictures(&section.stage.name, &section.panels));
        }
        figures.push(("stages".into(), graph));
        Ok(Report::new(&run.manifest, body, &closing.lines, figures))
    }

    /// Draws a model's poles, and its responses at its operating point.
    pub fn of_model(model: &Model) -> Report {
        let layout = &model.layout;
        let mut text = format!("A model of {}", layout.states.join(", "));
        if !layout.inputs.is_empty() {
            text += &format!(" from {}", layout.inputs.join(", "));
        }
        if let Some(latent) = model.latent() {
            let best = &latent.members[0];
            let terms = counted(best.observables(), "nonlinear term");
            text += &format!(", with {} and {terms}", counted(best.order(), "state"));
        }
        let summary = vec![Remark::plain(text + ".")];
        Report::of_panels("Model", summary, figures::of_model(model))
    }

    /// Draws a diagnosis, as the report of a `diagnose` stage does.
    pub fn of_diagnosis(diagnosis: &Diagnosis) -> Report {
        let table = diagnosis.table();
        let rows = table.rows.iter().map(|cells| Row {
            table: &table,
            axes: &[],
            cells,
        });
        let rows = Rows {
            all: rows.collect(),
            cases: 1,
        };
        let panels = figures::of_diagnosis(&diagnosis.pictures, &rows.all, false);
        Report::of_panels("Diagnosis", stages::account_of_diagnosis(&rows), panels)
    }

    fn of_panels(title: &str, summary: Vec<Remark>, mut panels: Vec<Panel>) -> Report {
        panels.retain(|panel| !panel.is_empty());
        let unnamed = |remark| Finding::new(String::new(), remark);
        let summary: Vec<Finding> = summary.into_iter().map(unnamed).collect();
        let body = html! { (page::findings(&summary)) (page::panels(&panels)) };
        Report::new(title, body, &summary, pictures("", &panels))
    }

    fn new(title: &str, body: Html, summary: &[Finding], named: Vec<(String, String)>) -> Report {
        let line = |finding: &Finding| match finding.subject.as_str() {
            "" => finding.text.clone(),
            subject => format!("{subject}: {}", finding.text),
        };
        let mut figures = Vec::new();
        for (i, (name, svg)) in named.into_iter().enumerate() {
            let words = name.split(|c: char| !c.is_ascii_alphanumeric());
            let words: Vec<&str> = words.filter(|word| !word.is_empty()).collect();
            let stem = words.join("-").to_lowercase();
            figures.push((format!("{:02}-{stem:.100}.svg", i + 1), svg));
        }
        Report {
            html: page::document(title, body),
            summary: summary.iter().map(line).collect::<Vec<_>>().join("\n"),
            figures,
        }
    }

    /// Writes the page.
    pub fn save(&self, path: &Path) -> Result<()> {
        crate::io::write_bytes(path, self.html.as_bytes())
    }

    /// Writes each figure into `folder`.
    pub fn save_figures(&self, folder: &Path) -> Result<()> {
        std::fs::create_dir_all(folder).at(folder.display())?;
        for (name, svg) in &self.figures {
            crate::io::write_bytes(&folder.join(name), svg.as_bytes())?;
        }
        Ok(())
    }
}

/// Each chart's name and SVG.
fn pictures(stage: &str, panels: &[Panel]) -> Vec<(String, String)> {
    let charts = panels.iter().flat_map(Panel::charts);
    charts
        .map(|chart| (format!("{stage} {}", chart.title), chart.svg()))
        .collect()
}
