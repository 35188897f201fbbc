//! Spreadsheets.

use std::path::Path;

use calamine::{Data, DataType, Range, Reader};

use super::finder::{self, TOP_ROWS, Table};
use super::grid::{Plan, Rows};
use super::{Decimal, Header, Log, Request};
use crate::error::{At, Result, bail, ensure, position_of};

struct Sheet {
    name: String,
    cells: Range<Data>,
    /// The mark of the numbers that are kept as text; only they have one.
    decimal: Option<Decimal>,
    top: Vec<Vec<String>>,
    table: Table,
}

/// The named sheet, or all.
fn sheets(path: &Path, request: &Request) -> Result<Vec<Sheet>> {
    let extension = path.extension().unwrap_or_default();
    if !extension.eq_ignore_ascii_case("xls") {
        super::archive::open(path)?;
    }
    let mut workbook = calamine::open_workbook_auto(path).at("not a readable workbook")?;
    let mut names = workbook.sheet_names();
    if let Some(wanted) = &request.dialect.sheet {
        names = vec![names.swap_remove(position_of("sheet", wanted, &names)?)];
    }
    let mut sheets = Vec::new();
    for name in names {
        let cells = workbook.worksheet_range(&name).at(&name)?;
        let rows = || cells.rows().take(TOP_ROWS);
        let texts = rows().flatten().filter_map(DataType::get_string);
        let decimal = request.dialect.decimal.or(Decimal::shown_by(texts));
        let top: Vec<_> = rows().map(|row| as_text(row, decimal)).collect();
        sheets.push(Sheet {
            name,
            decimal,
            table: finder::find(&top, None, request),
            top,
            cells,
        });
    }
    Ok(sheets)
}

/// A row as text. Numbers are written so that only `decimal` reads them.
fn as_text(row: &[Data], decimal: Option<Decimal>) -> Vec<String> {
    /// A cell formatted as a time holds days, and one this near to day zero has no date.
    const FIRST_DATE: f64 = 1000.0;
    let text = |cell: &Data| match cell {
        Data::Float(x) if x.fract() == 0.0 => x.to_string(),
        Data::Float(x) if decimal == Some(Decimal::Comma) => format!("{x:e}").replace('.', ","),
        Data::Float(x) => format!("{x:e}"),
        Data::DateTime(time) if time.is_duration() || time.as_f64() < FIRST_DATE => {
            clock(time.as_f64())
        }
        Data::DateTime(time) => match time.as_datetime() {
            Some(stamp) => stamp.format("%Y-%m-%d %H:%M:%S%.3f").to_string(),
            None => time.to_string(),
        },
        Data::DurationIso(text) => match text.parse::<jiff::SignedDuration>() {
            Ok(duration) => clock(duration.as_secs_f64() / 86_400.0),
            Err(_) => text.clone(),
        },
        other => other.to_string().trim().to_owned(),
    };
    row.iter().map(text).collect()
}

/// So many days as hours, minutes and seconds.
fn clock(days: f64) -> String {
    let sign = if days < 0.0 { "-" } else { "" };
    let micros = (days.abs() * 86_400e6).round() as u64;
    let seconds = micros / 1_000_000;
    format!(
        "{sign}{:02}:{:02}:{:02}.{:06}",
        seconds / 3600,
        seconds / 60 % 60,
        seconds % 60,
        micros % 1_000_000
    )
}

fn best(sheets: &[Sheet]) -> Result<&Sheet> {
    match finder::best(sheets.iter().map(|sheet| &sheet.table)).map(|best| &sheets[best]) {
        Some(sheet) if !sheet.table.header.columns.is_empty() => Ok(sheet),
        _ => bail!(Data: "it holds no table"),
    }
}

pub(super) fn header(path: &Path, request: &Request) -> Result<Header> {
    let sheets = sheets(path, request)?;
    let sheet = best(&sheets)?;
    let with_data = sheets.iter().filter(|sheet| sheet.table.rows > 0);
    Ok(Header {
        sheet: (with_data.count() > 1).then(|| sheet.name.clone()),
        ..sheet.table.header.clone()
    })
}

pub(super) fn read(path: &Path, request: &Request) -> Result<Log> {
    let sheets = sheets(path, request)?;
    let has_all = |sheet: &&Sheet| sheet.table.merit.found == request.names().count();
    let alike: Vec<&str> = sheets.iter().filter(has_all).map(|s| &s.name[..]).collect();
    ensure!(
        alike.len() <= 1,
        Data: "the sheets {} all have these columns; name one with `sheet`",
        alike.join(", ")
    );
    let sheet = best(&sheets)?;
    rows_of(sheet, request).at(format_args!("sheet `{}`", sheet.name))
}

fn rows_of(sheet: &Sheet, request: &Request) -> Result<Log> {
    let plan = Plan::of(&sheet.table, &sheet.top, request, |_| sheet.decimal)?;
    let first_line = sheet.cells.start().map_or(0, |start| start.0 as usize) + 1;
    let mut rows = Rows::new(&plan);
    for (i, row) in sheet.cells.rows().enumerate().skip(sheet.table.first_row) {
        rows.push(&as_text(row, sheet.decimal), first_line + i, &plan)?;
    }
    rows.finish(&plan)
}
