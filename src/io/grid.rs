//! Reads the rows of a table of text cells, as delimited files and workbooks hold them.

use super::finder::{Table, is_comment, is_empty, kind_of};
use super::numbers::{Decimal, Notation, is_number};
use super::stamps::Stamps;
use super::{Header, Kind, Labels, Log, Request, Times, Unread, spelling};
use crate::error::{At, Error, Result, ensure, error};

/// The most rows of totals and remarks below a table.
const MAX_FOOTER: usize = 100;

/// How each row is to be read.
pub(super) struct Plan<'a> {
    pub request: &'a Request<'a>,
    pub header: Header,
    /// The positions of the columns that are read as numbers; a time in bare numbers is the last.
    pub numbers: Vec<usize>,
    /// The positions of the time's columns, if they are read as text.
    pub stamps: Vec<usize>,
    pub labels: Vec<usize>,
    /// The first column of values. A word there marks a row as no part of the table.
    pub lead: usize,
    pub decimal: Option<Decimal>,
    notations: Vec<Notation>,
    units: Vec<Option<String>>,
    /// The rows above the data, which a logger writes again when it restarts.
    preamble: Vec<Vec<String>>,
}

impl<'a> Plan<'a> {
    /// `top` are the rows in which `table` was found. `mark` gives the decimal mark from the one
    /// that they show.
    pub fn of(
        table: &Table,
        top: &[Vec<String>],
        request: &'a Request<'a>,
        mark: impl FnOnce(Option<Decimal>) -> Option<Decimal>,
    ) -> Result<Plan<'a>> {
        let header = table.header.clone();
        ensure!(!header.columns.is_empty(), Data: "it holds no table");
        let positions = header.positions(request)?;
        let (numbers, rest) = positions.split_at(request.numbers.len());
        let (time, labels) = rest.split_at(request.time.len());
        let (preamble, body) = top.split_at(table.first_row);
        let cells = |position: usize| {
            let cells = body.iter().filter_map(move |row| row.get(position));
            cells.map(String::as_str)
        };

        let dialect = &request.dialect;
        let is_stamped = |&position: &usize| {
            let first = cells(position).find(|cell| !dialect.is_missing(cell));
            first.is_some_and(|cell| {
                !is_number(cell)
                    || spelling::needs_all_digits(cell)
                    || spelling::compact_format(cell).is_some()
            })
        };
        let stamped =
            dialect.time_format.is_some() || time.len() > 1 || time.iter().any(is_stamped);
        let mut numbers = numbers.to_vec();
        if !stamped {
            numbers.extend(time);
        }

        let wanted = numbers
            .iter()
            .flat_map(|&position| cells(position).take(500));
        let any = body.iter().flatten().map(String::as_str).take(20_000);
        let shown = Decimal::shown_by(wanted).or_else(|| Decimal::shown_by(any));
        let decimal = dialect.decimal.or(mark(shown));
        let notation = |&position: &usize| {
            let filled = cells(position).filter(|cell| !cell.is_empty());
            Notation::of(filled.take(40), decimal)
        };
        let lead = header.columns.iter().position(|c| c.kind.is_value());
        Ok(Plan {
            request,
            notations: numbers.iter().map(notation).collect(),
            numbers,
            stamps: if stamped { time.to_vec() } else { Vec::new() },
            labels: labels.to_vec(),
            lead: lead.unwrap_or(0),
            decimal,
            units: header.units(&positions, request),
            preamble: preamble[preamble.len().saturating_sub(32)..].to_vec(),
            header,
        })
    }

    /// Whether the row has a word where the table has its first value, or further left, where it
    /// has nothing.
    fn starts_with_word(&self, cells: &[String]) -> bool {
        let columns = self.header.columns.iter().zip(cells).take(self.lead + 1);
        columns
            .filter(|(column, _)| column.kind != Kind::Text)
            .filter(|(_, cell)| !cell.starts_with(|c: char| c.is_ascii_digit()))
            .any(|(_, cell)| kind_of(cell, &self.request.dialect) == Kind::Text)
    }
}

/// Rows that are a footer, unless rows of data follow them.
struct Tail {
    row: usize,
    line: usize,
    first_cell: String,
    /// What is wrong with them as data.
    error: Option<Error>,
}

/// Rows on their way to a `Log`.
pub(super) struct Rows {
    pub log: Log,
    pub stamps: Stamps,
    tail: Option<Tail>,
    has_data: bool,
}

impl Rows {
    pub fn new(plan: &Plan) -> Rows {
        Rows {
            log: Log {
                columns: vec![Vec::new(); plan.numbers.len()],
                labels: vec![Labels::default(); plan.labels.len()],
                ..Default::default()
            },
            stamps: Stamps::default(),
            tail: None,
            has_data: false,
        }
    }

    #[inline]
    fn count_row(&mut self, line: usize) {
        self.log.lines.push(self.log.rows, line);
        self.log.rows += 1;
    }

    /// Data follows, so the rows before were no footer.
    #[inline]
    fn resume(&mut self) -> Result<()> {
        self.has_data = true;
        if self.tail.is_none() {
            return Ok(());
        }
        let error = self.tail.take().and_then(|tail| tail.error);
        error.map_or(Ok(()), Err)
    }

    /// Counts a row of data whose values have been pushed.
    #[inline]
    pub fn close_row(&mut self, line: usize) -> Result<()> {
        self.count_row(line);
        self.resume()
    }

    pub fn push(&mut self, cells: &[String], line: usize, plan: &Plan) -> Result<()> {
        if is_comment(cells) {
            return Ok(());
        }
        let is_message = matches!(cells, [only] if plan.request.dialect.declares_missing(only));
        let is_message = is_message && plan.header.columns.len() > 1;
        if is_empty(cells) || is_message || plan.preamble.iter().any(|row| row == cells) {
            // With no time to tell whether rows are missing here, assume so.
            if plan.request.time.is_empty() {
                for column in &mut self.log.columns {
                    column.push(f64::NAN);
                }
                self.count_row(line);
            }
            return Ok(());
        }
        let cell = |&position: &usize| cells.get(position).map_or("", |cell| cell.trim());
        let fault = self.push_numbers(cells, line, plan);
        if !plan.stamps.is_empty() {
            self.stamps.push(plan.stamps.iter().map(cell));
        }
        for (labels, position) in self.log.labels.iter_mut().zip(&plan.labels) {
            labels.push(self.log.rows, cell(position));
        }
        let is_cut_short = plan.numbers.iter().any(|&position| position >= cells.len());
        if !is_cut_short && !plan.starts_with_word(cells) {
            self.close_row(line)?;
            return fault.map_or(Ok(()), Err);
        }
        let first_cell = cells.iter().find(|cell| !cell.is_empty());
        self.extend_tail(Tail {
            row: self.log.rows,
            line,
            first_cell: first_cell.map_or(String::new(), |cell| cell.chars().take(40).collect()),
            error: fault,
        });
        self.count_row(line);
        Ok(())
    }

    /// Pushes a value to every column, NaN where there is a fault, and gives the first fault.
    fn push_numbers(&mut self, cells: &[String], line: usize, plan: &Plan) -> Option<Error> {
        let columns = &plan.header.columns;
        let mut fault = None;
        if !is_empty(cells.get(columns.len()..).unwrap_or_default()) {
            let found = cells.len();
            let named = columns.len();
            fault = Some(error!(Data: "line {line} has {found} cells, and the header {named}"));
        }
        for (j, &position) in plan.numbers.iter().enumerate() {
            let value = match cells.get(position) {
                Some(cell) => plan.notations[j].read(cell, &plan.request.dialect),
                None => Err(error!(Data: "the line ends before this column")),
            };
            let name = &columns[position].name;
            let value = value.at(format_args!("line {line}, column `{name}`"));
            self.log.columns[j].push(*value.as_ref().unwrap_or(&f64::NAN));
            match value {
                Ok(_) => {}
                Err(error) if plan.request.lenient && j < plan.request.numbers.len() => {
                    self.log.unread.push(Unread {
                        row: self.log.rows,
                        column: j,
                        text: cells.get(position).cloned().unwrap_or_default(),
                        error,
                    });
                }
                Err(error) => fault = fault.or(Some(error)),
            }
        }
        fault
    }

    fn extend_tail(&mut self, later: Tail) {
        match &mut self.tail {
            Some(tail) => tail.error = tail.error.take().or(later.error),
            None => self.tail = Some(later),
        }
    }

    pub fn append(&mut self, later: Rows) -> Result<()> {
        let offset = self.log.rows;
        if later.has_data {
            self.resume()?;
        }
        if let Some(tail) = later.tail {
            let row = offset + tail.row;
            self.extend_tail(Tail { row, ..tail });
        }
        for (column, more) in self.log.columns.iter_mut().zip(&later.log.columns) {
            column.extend_from_slice(more);
        }
        for (labels, more) in self.log.labels.iter_mut().zip(&later.log.labels) {
            labels.append(offset, more);
        }
        for unread in later.log.unread {
            let row = offset + unread.row;
            self.log.unread.push(Unread { row, ..unread });
        }
        self.log.lines.append(offset, &later.log.lines);
        self.stamps.append(&later.stamps);
        self.log.rows += later.log.rows;
        Ok(())
    }

    fn drop_footer(&mut self) -> Result<()> {
        let is_footer = |tail: &mut Tail| self.has_data && self.log.rows - tail.row <= MAX_FOOTER;
        let Some(tail) = self.tail.take_if(is_footer) else {
            return self.resume();
        };
        self.log.rows = tail.row;
        for column in &mut self.log.columns {
            column.truncate(tail.row);
        }
        self.stamps.truncate(tail.row);
        self.log.unread.retain(|unread| unread.row < tail.row);
        self.log.notes.push(format!(
            "left out what follows the table, from line {} (`{}`)",
            tail.line, tail.first_cell
        ));
        Ok(())
    }

    pub fn finish(mut self, plan: &Plan) -> Result<Log> {
        self.drop_footer()?;
        let mut log = self.log;
        if !plan.stamps.is_empty() {
            let place = |row| log.lines.place(row);
            log.time = Some(self.stamps.times(&plan.request.dialect, place)?);
        } else if !plan.request.time.is_empty() {
            log.time = log.columns.pop().map(Times::of_numbers);
        }
        log.units = plan.units.clone();
        Ok(log)
    }
}
