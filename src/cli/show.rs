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
    let escaped: String = text.chars().map(escape).collect();
    // After a line break, LaTeX would read these as options of the break.
    if text.starts_with(['[', '*']) {
        format!("{{}}{escaped}")
    } else {
        escaped
    }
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
            let mut text = format!(
                "\\begin{{tabular}}{{{}}}\n\\hline\n",
                "l".repeat(header.len())
            );
            text += &(line(&header, latex, " & ") + " \\\\\n\\hline\n");
            for cells in rows {
                text += &(line(&cells, latex, " & ") + " \\\\\n");
            }
            text + "\\hline\n\\end{tabular}"
        }
        _ => comfy_table::Table::new()
            .load_style(comfy_table::presets::NOTHING)
            .set_header(header)
            .add_rows(rows)
            .trim_fmt(),
    }
}

fn print_findings(results: &Results) -> Outcome {
    for stage in &results.description.stages {
        terminal::print(format!(
            "{} ({}, {} node(s))",
            stage.name, stage.kind, stage.nodes
        ))?;
        for finding in findings(stage, &results.table(&stage.name)?) {
            terminal::print(format!("  {}: {}", finding.subject, finding.text))?;
        }
    }
    Ok(())
}

impl Show {
    pub fn run(self) -> Outcome {
        let results = Results::open(&self.results)?;
        let Some(stage) = &self.stage else {
            return print_findings(&results);
        };
        let mut table = self.table(&results, stage)?;
        let all = table.rows.len();
        let is_for_terminal = self.format == Format::Table;
        let limit = self.limit.or(is_for_terminal.then_some(200)).unwrap_or(all);
        table.rows.truncate(limit);
        if self.format == Format::Csv {
            let mut bytes = Vec::new();
            crate::io::tables::write_csv(&mut bytes, &table.columns, table.rows.iter())?;
            return terminal::write(&bytes);
        }
        terminal::print(render(&table, self.format, self.digits.into()))?;
        if all > limit && is_for_terminal {
            terminal::print(format!("{limit} of {all} rows; see --where and --limit"))?;
        }
        Ok(())
    }

    /// The rows and the columns that were asked for.
    fn table(&self, results: &Results, stage: &str) -> crate::Result<Table> {
        let mut table = results.table(stage)?.filter(&self.conditions)?;
        let is_brief = self.columns.is_empty() && self.format != Format::Csv;
        if let Some(column) = &self.pivot {
            table = view::pivot(results.stage(stage)?, &table, column, self.digits.into())?;
        } else if is_brief && let Ok(info) = results.stage(stage) {
            table = view::brief(info, &table, self.digits.into());
        }
        if self.columns.is_empty() || self.columns == ["all"] {
            return Ok(table);
        }
        let positions = self.columns.iter().map(|name| table.position(name));
        Ok(table.select(&positions.collect::<crate::Result<Vec<_>>>()?))
    }
}
