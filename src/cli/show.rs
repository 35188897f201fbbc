//! `koopflow show`.

use std::path::PathBuf;

use super::{Outcome, terminal};
use crate::Results;
use crate::report::view;
use crate::results::findings::findings;
use crate::table::{Cell, Table};

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
enum Format {
    Table,
    Csv,
    Markdown,
    Latex,
}

/// Print a stage's table, or with no stage the findings
#[derive(clap::Args)]
#[command(after_help = "Examples:
  koopflow show results/study
  koopflow show results/study score --where horizon=50 --columns degree,rmse
  koopflow show results/study table --pivot metric --format latex")]
pub(super) struct Show {
    /// The results folder
    results: PathBuf,
    /// The stage, or `provenance`
    stage: Option<String>,
    /// CSV has every column and digit; the others have the leading columns, with `mean [low, high]` as one
    #[arg(long, value_enum, default_value = "table", requires = "stage")]
    format: Format,
    /// Keep the rows with this value
    #[arg(
        long = "where",
        visible_alias = "case",
        value_name = "COLUMN=VALUE",
        requires = "stage"
    )]
    conditions: Vec<String>,
    /// These columns, in this order; `all` for every one
    #[arg(long, value_delimiter = ',', value_name = "NAMES", requires = "stage")]
    columns: Vec<String>,
    /// Of a summary: a column of `mean [low, high]` for each value of this one
    #[arg(long, value_name = "COLUMN", requires = "stage")]
    pivot: Option<String>,
    /// Significant digits
    #[arg(long, default_value_t = 4, value_name = "N", value_parser = clap::value_parser!(u8).range(1..=17))]
    digits: u8,
    /// The most rows [default: 200 for `table`, else all]
    #[arg(long, value_name = "N")]
    limit: Option<usize>,
}

fn markdown(text: &str) -> String {
    let escape = |c: char| {
        if "\\`*_[]<>|&~$".contains(c) {
            format!("\\{c}")
        } else {
            c.to_string()
        }
    };
    text.replace('\n', " ").chars().map(escape).collect()
}

fn latex(text: &str) -> String {
    let escape = |c: char| match c {
        '\\' => "\\textbackslash{}".into(),
        '~' => "\\textasciitilde{}".into(),
        '^' => "\\textasciicircum{}".into(),
        '<' => "\\textless{}".into(),
        '>' => "\\textgreater{}".into(),
        '|' => "\\textbar{}".into(),
        '&' | '%' | '$' | '#' | '_' | '{' | '}' => format!("\\{c}"),
        '\n' => " ".into(),
        _ => c.to_string(),
    };
    // After a line break, LaTeX would read these as options of the break.
    (if text.starts_with(['[', '*']) {
        "{}"
    } else {
        ""
    })
    .to_owned()
        + &text.chars().map(escape).collect::<String>()
}

fn render(table: &Table, format: Format, digits: usize) -> String {
    let header: Vec<String> = table
        .columns
        .iter()
        .map(|column| column.name.clone())
        .collect();
    let rows = table.rows.iter().map(|row| {
        row.iter()
            .map(|cell: &Cell| cell.display(Some(digits)))
            .collect::<Vec<_>>()
    });
    let line = |cells: &[String], escape: fn(&str) -> String, between: &str| {
        cells
            .iter()
            .map(|cell| escape(cell))
            .collect::<Vec<_>>()
            .join(between)
    };
    match format {
        Format::Markdown => {
            let rule = vec!["---".to_owned(); header.len()];
            [header, rule]
                .into_iter()
                .chain(rows)
                .map(|cells| format!("| {} |", line(&cells, markdown, " | ")))
                .collect::<Vec<_>>()
                .join("\n")
        }
        Format::Latex => {
            let (head, body) = (
                line(&header, latex, " & "),
                rows.map(|cells| line(&cells, latex, " & ") + " \\\\\n")
                    .collect::<String>(),
            );
            format!(
                "\\begin{{tabular}}{{{}}}\n\\hline\n{head} \\\\\n\\hline\n{body}\\hline\n\\end{{tabular}}",
                "l".repeat(header.len())
            )
        }
        _ => comfy_table::Table::new()
            .load_preset(comfy_table::presets::NOTHING)
            .set_header(header)
            .add_rows(rows)
            .trim_fmt(),
    }
}

impl Show {
    pub fn run(self) -> Outcome {
        let results = Results::open(&self.results)?;
        let Some(stage) = &self.stage else {
            for stage in &results.description.stages {
                terminal::print(format!(
                    "{} ({}, {} node(s))",
                    stage.name, stage.kind, stage.nodes
                ))?;
                let found = findings(stage, &results.table(&stage.name)?);
                found.iter().try_for_each(|finding| {
                    terminal::print(format!("  {}: {}", finding.subject, finding.text))
                })?;
            }
            return Ok(());
        };
        let (mut table, digits) = (
            results.table(stage)?.filter(&self.conditions)?,
            usize::from(self.digits),
        );
        if let Some(column) = &self.pivot {
            table = view::pivot(results.stage(stage)?, &table, column, digits)?;
        } else if let (Ok(info), true) = (
            results.stage(stage),
            self.columns.is_empty() && self.format != Format::Csv,
        ) {
            table = view::brief(info, &table, digits);
        }
        if !self.columns.is_empty() && self.columns != ["all"] {
            table = table.select(
                &self
                    .columns
                    .iter()
                    .map(|name| table.position(name))
                    .collect::<crate::Result<Vec<_>>>()?,
            );
        }
        let (all, limit) = (
            table.rows.len(),
            self.limit.unwrap_or(if self.format == Format::Table {
                200
            } else {
                usize::MAX
            }),
        );
        table.rows.truncate(limit);
        if self.format == Format::Csv {
            let mut bytes = Vec::new();
            crate::io::tables::write_csv(&mut bytes, &table.columns, table.rows.iter())?;
            return terminal::write(&bytes);
        }
        terminal::print(render(&table, self.format, digits))?;
        if all > limit && self.format == Format::Table {
            terminal::print(format!("{limit} of {all} rows; see --where and --limit"))
        } else {
            Ok(())
        }
    }
}
