//! Spreadsheets.

use std::path::Path;

use calamine::{Data, Reader};

use super::grid::{self, Layout, Rows, TOP_ROWS};
use super::{Decimal, Log, Request};
use crate::error::{At, Result, bail, position_of};

type Sheet = (String, calamine::Range<Data>);

/// The named sheet, or all.
fn sheets(path: &Path, wanted: Option<&str>) -> Result<Vec<Sheet>> {
    if !path
        .extension()
        .is_some_and(|extension| extension.eq_ignore_ascii_case("xls"))
    {
        super::check_archive(path)?;
    }
    let mut workbook = calamine::open_workbook_auto(path).at("not a readable workbook")?;
    let mut names = workbook.sheet_names();
    if let Some(wanted) = wanted {
        names = vec![names.swap_remove(position_of("sheet", wanted, &names)?)];
    }
    let mut read = |name: String| {
        // A stray cell far from the table would make the grid enormous.
        if let calamine::Sheets::Xlsx(xlsx) = &mut workbook
            && let Ok(mut cells) = xlsx.worksheet_cells_reader(&name)
        {
            let mut corner = (0, 0);
            while let Some(cell) = cells.next_cell().at(&name)? {
                if *cell.get_value() != calamine::DataRef::Empty {
                    corner = (
                        corner.0.max(cell.get_position().0),
                        corner.1.max(cell.get_position().1),
                    );
                }
            }
            let size = (u64::from(corner.0) + 1) * (u64::from(corner.1) + 1);
            crate::error::ensure!(
                size <= 200_000_000,
                "the sheet `{name}` spans {size} cells, over the limit of 200,000,000"
            );
        }
        Ok((name.clone(), workbook.worksheet_range(&name).at(&name)?))
    };
    names.into_iter().map(&mut read).collect()
}

/// A row as text. Numbers are written so that only `decimal` reads them.
fn cells(row: &[Data], decimal: Decimal) -> Vec<String> {
    let number = |x: f64| {
        if x.fract() == 0.0 {
            x.to_string()
        } else {
            format!("{x:e}").replace('.', &(decimal.mark() as char).to_string())
        }
    };
    let text = |cell: &Data| match cell {
        Data::Float(x) => number(*x),
        Data::DateTime(time) if time.is_duration() => number(time.as_f64() * 86_400.0),
        Data::DateTime(time) => time.as_datetime().map_or_else(
            || time.to_string(),
            |stamp| stamp.format("%Y-%m-%d %H:%M:%S%.3f").to_string(),
        ),
        other => other.to_string(),
    };
    row.iter().map(text).collect()
}

fn top(sheet: &Sheet, decimal: Decimal) -> Vec<Vec<String>> {
    sheet
        .1
        .rows()
        .take(TOP_ROWS)
        .map(|row| cells(row, decimal))
        .collect()
}

pub(super) fn names(path: &Path) -> Result<Vec<String>> {
    let headers = sheets(path, None)?
        .into_iter()
        .map(|sheet| grid::header(&top(&sheet, Decimal::Point), &Request::default()));
    Ok(headers
        .rev()
        .max_by_key(|header| header.2)
        .map_or(Vec::new(), |header| header.0))
}

pub(super) fn read(path: &Path, request: &Request) -> Result<Log> {
    let sheets = sheets(path, request.sheet)?;
    let found = |sheet: &&Sheet| grid::header(&top(sheet, Decimal::Point), request).2[0];
    let Some(sheet) = sheets.iter().rev().max_by_key(found) else {
        bail!("it has no sheet")
    };
    let alike: Vec<&str> = sheets
        .iter()
        .filter(|other| found(other) == request.names().count())
        .map(|other| other.0.as_str())
        .collect();
    if alike.len() > 1 {
        bail!(
            "the sheets {} all have these columns; name one with `sheet`",
            alike.join(", ")
        );
    }
    // Only numbers kept as text have a decimal mark.
    let texts = sheet
        .1
        .rows()
        .take(TOP_ROWS)
        .flatten()
        .filter_map(calamine::DataType::get_string);
    let decimal = request.decimal.or(Decimal::shown_by(texts));
    let written = decimal.unwrap_or(Decimal::Point);
    let layout = Layout {
        decimal,
        ..Layout::of(&top(sheet, written), request, None).at(format_args!("sheet `{}`", sheet.0))?
    };
    let (mut rows, first_line) = (
        Rows::new(&layout, request),
        sheet.1.start().map_or(0, |start| start.0 as usize) + 1,
    );
    for (i, row) in sheet.1.rows().enumerate().skip(layout.first_row) {
        rows.push(&cells(row, written), first_line + i, &layout, request)
            .at(format_args!("sheet `{}`", sheet.0))?;
    }
    rows.finish(&layout, request)
}
