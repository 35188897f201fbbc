//! Tables of text cells, as delimited files and workbooks hold them: finding the header, and reading rows.

use super::numbers::{self, Decimal, is_missing, is_number};
use super::{Log, Request, stamps};
use crate::error::{At, Result, bail, ensure, position_of};

/// The header must be among this many rows.
pub(super) const TOP_ROWS: usize = 200;

/// Where the wanted columns are.
pub(super) struct Layout {
    pub header: Vec<String>,
    /// The row after the header and any rows of units.
    pub first_row: usize,
    /// The position of each of `Request::names`.
    pub positions: Vec<usize>,
    pub decimal: Option<Decimal>,
    /// Whether the time column holds stamps and not numbers.
    pub stamped: bool,
}

fn is_blank<S: AsRef<str>>(row: &[S]) -> bool {
    row.iter().all(|cell| cell.as_ref().trim().is_empty())
}

fn filled(row: &[String]) -> usize {
    row.iter().filter(|cell| !cell.trim().is_empty()).count()
}

/// Whether at least half of its cells are numbers.
fn is_data(row: &[String]) -> bool {
    !is_blank(row) && 2 * row.iter().filter(|cell| is_number(cell)).count() >= filled(row)
}

/// The column names, the row after them, and how good a reading that is: the wanted names found, then the columns.
/// With no header the columns are named 1, 2, ....
pub(super) fn header(rows: &[Vec<String>], request: &Request) -> (Vec<String>, usize, [usize; 2]) {
    let found = |row: &[String]| {
        request
            .names()
            .filter(|name| {
                !position_of("", name, row)
                    .is_err_and(|e| e.kind() == crate::ErrorKind::UnknownName)
            })
            .count()
    };
    let uncommented = |row: &Vec<String>| {
        row.iter()
            .map(|cell| cell.trim().trim_start_matches('#').trim().to_owned())
            .collect::<Vec<_>>()
    };
    // A line such as `Rate,100` above the header looks like data, but is narrower than the table.
    let data = rows.iter().filter(|row| is_data(row));
    let mut widths: Vec<usize> = data.map(|row| filled(row)).collect();
    widths.sort_unstable();
    let width = widths.get(widths.len() / 2).copied().unwrap_or(1);
    let first_data = rows.iter().position(|row| {
        is_data(row)
            && filled(row) >= width
            && row.iter().filter(|c| is_number(c)).count() > 1.min(width - 1)
    });
    let candidates = rows.iter().enumerate().filter(|(_, row)| {
        !is_blank(row) && !row.iter().all(|cell| is_missing(cell) || is_number(cell))
    });
    let candidates = candidates.filter(|(i, row)| {
        first_data.is_none_or(|first| *i < first) || !is_data(row) && found(row) > 0
    });
    let named = candidates
        .map(|(i, row)| (uncommented(row), i + 1))
        .map(|(names, next)| ([found(&names), filled(&names)], names, next));
    let named = named
        .collect::<Vec<_>>()
        .into_iter()
        .rev()
        .max_by_key(|(quality, ..)| *quality);
    let numbered = first_data.map(|first| {
        (
            (1..=rows[first].len())
                .map(|i| i.to_string())
                .collect::<Vec<_>>(),
            first,
        )
    });
    let numbered =
        numbered.map(|(names, first)| ([found(&names), filled(&rows[first])], names, first));
    let prefers_names = |named: &([usize; 2], _, _)| {
        numbered
            .as_ref()
            .is_none_or(|n| named.0[0] >= n.0[0] && (named.0[0] > 0 || named.0[1] >= n.0[1]))
    };
    let (quality, names, next) = named.filter(prefers_names).or(numbered).unwrap_or_default();
    (
        names,
        next,
        [
            quality[0],
            if first_data.is_some() { quality[1] } else { 0 },
        ],
    )
}

impl Layout {
    /// `rows` are the first of the table. `fallback` is the decimal mark if no cell tells.
    pub fn of(
        rows: &[Vec<String>],
        request: &Request,
        fallback: Option<Decimal>,
    ) -> Result<Layout> {
        let (header, mut first_row, _) = header(&rows[..rows.len().min(TOP_ROWS)], request);
        ensure!(!header.is_empty(), "it holds no table");
        let positions = request.positions(&header)?;
        let cell = |row: &'_ Vec<String>, i: usize| {
            row.get(positions[i]).map_or("", String::as_str).to_owned()
        };
        let is_units = |row: &Vec<String>| {
            let wanted = (0..request.numbers.len()).map(|i| cell(row, i));
            !is_data(row)
                && wanted.clone().all(|cell| !is_number(&cell))
                && !wanted
                    .clone()
                    .all(|cell| !cell.is_empty() && is_missing(&cell))
                && !row
                    .iter()
                    .any(|cell| is_number(cell) && cell.trim() != "1" || stamps::is_stamp(cell))
        };
        let mut unit_rows = 0;
        while let Some(row) = rows
            .get(first_row)
            .filter(|row| is_blank(row) || unit_rows < 3 && is_units(row))
        {
            (first_row, unit_rows) = (first_row + 1, unit_rows + usize::from(!is_blank(row)));
        }
        let body = &rows[first_row..];
        let mut times = body
            .iter()
            .filter(|_| request.time.is_some())
            .map(|row| cell(row, request.numbers.len()));
        let stamped = request.time_format.is_some()
            || times
                .find(|time| !is_missing(time))
                .is_some_and(|time| !is_number(&time));
        let wanted = body
            .iter()
            .flat_map(|row| {
                positions[..request.width()]
                    .iter()
                    .filter_map(|&i| row.get(i))
            })
            .map(String::as_str);
        let decimal = request
            .decimal
            .or_else(|| Decimal::shown_by(wanted.take(2000)));
        let decimal = decimal
            .or_else(|| Decimal::shown_by(body.iter().flatten().map(String::as_str).take(20_000)))
            .or(fallback);
        Ok(Layout {
            stamped: stamped && request.time.is_some(),
            header,
            first_row,
            positions,
            decimal,
        })
    }

    /// How many columns are read as numbers.
    pub fn numeric(&self, request: &Request) -> usize {
        request.width() - usize::from(self.stamped)
    }
}

/// Rows on their way to a `Log`.
pub(super) struct Rows {
    pub log: Log,
    pub stamps: Vec<String>,
    pub count: usize,
}

impl Rows {
    pub fn new(layout: &Layout, request: &Request) -> Rows {
        Rows {
            log: Log {
                columns: vec![Vec::new(); layout.numeric(request)],
                ..Default::default()
            },
            stamps: Vec::new(),
            count: 0,
        }
    }

    /// Counts a row whose values have been pushed.
    #[inline]
    pub fn close_row(&mut self, line: usize) {
        if self
            .log
            .lines
            .last()
            .is_none_or(|(row, known)| known + self.count - row != line)
        {
            self.log.lines.push((self.count, line));
        }
        self.count += 1;
    }

    /// Adds a row, unless it is blank or a comment.
    pub fn push<S: AsRef<str>>(
        &mut self,
        cells: &[S],
        line: usize,
        layout: &Layout,
        request: &Request,
    ) -> Result<()> {
        if is_blank(cells)
            || cells[0].as_ref().starts_with('#')
                && !is_missing(cells[0].as_ref())
                && !cells[1..].iter().any(|c| is_number(c.as_ref()))
        {
            return Ok(());
        }
        if !is_blank(cells.get(layout.header.len()..).unwrap_or_default()) {
            bail!(
                "line {line} has {} cells, and the header {}",
                cells.len(),
                layout.header.len()
            );
        }
        let cell = |i: usize| cells.get(layout.positions[i]).map_or("", AsRef::as_ref);
        for (i, column) in self.log.columns.iter_mut().enumerate() {
            let place = format_args!(
                "line {line}, column `{}`",
                layout.header[layout.positions[i]]
            );
            ensure!(
                layout.positions[i] < cells.len(),
                "{place}: the line ends before this column"
            );
            column.push(numbers::read(cell(i), layout.decimal).at(place)?);
        }
        self.stamps.extend(
            layout
                .stamped
                .then(|| cell(request.numbers.len()).to_owned()),
        );
        if request.episode.is_some() {
            self.log.label(self.count, cell(request.width()).trim());
        }
        self.close_row(line);
        Ok(())
    }

    pub fn append(&mut self, mut later: Rows) {
        self.log
            .columns
            .iter_mut()
            .zip(&later.log.columns)
            .for_each(|(column, more)| column.extend_from_slice(more));
        self.log.lines.extend(
            later
                .log
                .lines
                .iter()
                .map(|(row, line)| (self.count + row, *line)),
        );
        later
            .log
            .episodes
            .iter()
            .for_each(|(row, label)| self.log.label(self.count + row, label));
        self.stamps.append(&mut later.stamps);
        self.count += later.count;
    }

    pub fn finish(mut self, layout: &Layout, request: &Request) -> Result<Log> {
        if layout.stamped {
            let times =
                stamps::seconds(&self.stamps, request.time_format, |row| self.log.place(row))?;
            self.log.columns.push(times);
        }
        Ok(self.log)
    }
}
