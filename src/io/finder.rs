//! Finds the table among rows of text cells: the longest regular block of data, and the names above
//! it.

use std::collections::HashMap;
use std::ops::Range;

use super::headings::{self, Fit};
use super::numbers::{self, is_number};
use super::{Dialect, Header, Kind, Request, spelling};

/// The table must begin among this many rows.
pub(super) const TOP_ROWS: usize = 2000;

/// Where the data is, and what its columns are called.
#[derive(Debug, Default)]
pub(super) struct Table {
    pub header: Header,
    /// The first row of data.
    pub first_row: usize,
    /// How many of the rows that were looked at belong to the block.
    pub rows: usize,
    pub merit: Merit,
}

/// How well a table reads, to choose among separators and sheets. Earlier fields count more.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Merit {
    /// The wanted names that it has.
    pub found: usize,
    fit: Fit,
    value_columns: usize,
    text_columns: std::cmp::Reverse<usize>,
}

pub(super) fn kind_of(cell: &str, dialect: &Dialect) -> Kind {
    if dialect.is_missing(cell) {
        Kind::Empty
    } else if is_number(cell) || numbers::split_unit(cell).is_some() {
        Kind::Number
    } else if spelling::is_stamp(cell.trim()) {
        Kind::Stamp
    } else {
        Kind::Text
    }
}

/// The kind of most of a column's first cells.
pub(super) fn usual_kind<'a>(cells: impl Iterator<Item = &'a str>) -> Kind {
    let dialect = Dialect::default();
    let kinds: Vec<Kind> = cells.take(40).map(|cell| kind_of(cell, &dialect)).collect();
    majority(kinds.into_iter())
}

/// Empty cells have no vote, and a tie goes to numbers.
fn majority(kinds: impl Iterator<Item = Kind> + Clone) -> Kind {
    let count = |kind: &Kind| kinds.clone().filter(|other| other == kind).count();
    let all = [Kind::Text, Kind::Stamp, Kind::Number].into_iter();
    let seen = all.filter(|kind| count(kind) > 0);
    seen.max_by_key(count).unwrap_or_default()
}

pub(super) fn is_empty<S: AsRef<str>>(row: &[S]) -> bool {
    row.iter().all(|cell| cell.as_ref().trim().is_empty())
}

/// A row such as `#3,0.5,1` is data whose label starts with the mark.
pub(super) fn is_comment<S: AsRef<str>>(row: &[S]) -> bool {
    let Some((first, rest)) = row.split_first() else {
        return false;
    };
    let first = first.as_ref();
    let Some(after) = first.strip_prefix(['#', '%']).or(first.strip_prefix("//")) else {
        return false;
    };
    let is_figure = |cell: &S| is_number(cell.as_ref()) && numbers::flag(cell.as_ref()).is_none();
    let is_label = !after.is_empty() && !after.starts_with(' ') && rest.iter().any(is_figure);
    !is_label && !numbers::is_missing(first)
}

/// The usual row of data: the kind of each of its columns.
pub(super) struct Shape(pub Vec<Kind>);

impl Shape {
    /// By majority among the rows with values that have the commonest number of cells.
    fn of(rows: &[Vec<Kind>]) -> Option<Shape> {
        let with_values = || rows.iter().filter(|row| row.iter().any(|k| k.is_value()));
        let mut counts: HashMap<usize, usize> = HashMap::new();
        for row in with_values() {
            *counts.entry(row.len()).or_default() += 1;
        }
        let (width, _) = counts
            .into_iter()
            .max_by_key(|&(width, count)| (count, width))?;
        let usual: Vec<_> = with_values().filter(|row| row.len() == width).collect();
        let kind = |column: usize| majority(usual.iter().map(|row| row[column]));
        let mut kinds: Vec<Kind> = (0..width).map(kind).collect();
        while kinds.last() == Some(&Kind::Empty) {
            kinds.pop();
        }
        kinds.iter().any(|k| k.is_value()).then_some(Shape(kinds))
    }

    pub fn value_columns(&self) -> impl Iterator<Item = usize> + Clone {
        (0..self.0.len()).filter(|&column| self.0[column].is_value())
    }

    /// The kinds that `row` has where the table has values.
    fn in_value_columns(&self, row: &[Kind]) -> impl Iterator<Item = Kind> + Clone {
        self.value_columns()
            .map(|column| row.get(column).copied().unwrap_or_default())
    }

    /// A word in a later column is a bad reading; in the first, it makes the row a title or a
    /// header.
    fn is_data(&self, row: &[Kind]) -> bool {
        let mut kinds = self.in_value_columns(row);
        let has_value = kinds.clone().any(Kind::is_value);
        row.len() >= self.0.len() && has_value && kinds.next() != Some(Kind::Text)
    }

    fn could_be_names(&self, row: &[Kind]) -> bool {
        let words = self.in_value_columns(row).filter(|&k| k == Kind::Text);
        2 * words.count() > self.value_columns().count()
    }
}

/// The runs of data rows. Empty rows and comments do not end one.
fn blocks(kinds: &[Vec<Kind>], shape: &Shape) -> Vec<Range<usize>> {
    let mut blocks: Vec<Range<usize>> = Vec::new();
    let mut is_open = false;
    for (i, row) in kinds.iter().enumerate() {
        if shape.is_data(row) {
            match blocks.last_mut().filter(|_| is_open) {
                Some(block) => block.end = i + 1,
                None => blocks.push(i..i + 1),
            }
            is_open = true;
        } else if row.iter().any(|&kind| kind != Kind::Empty) {
            is_open = false;
        }
    }
    blocks
}

/// The longest block, with those above it that only a message or a repeated header parts from it.
fn body(rows: &[Vec<String>], kinds: &[Vec<Kind>], shape: &Shape) -> Option<Range<usize>> {
    let blocks = blocks(kinds, shape);
    let longest = (0..blocks.len()).rev().max_by_key(|&i| blocks[i].len())?;
    let mut body = blocks[longest].clone();
    for earlier in blocks[..longest].iter().rev() {
        let is_new_header = |row: usize| {
            shape.could_be_names(&kinds[row]) && !rows[..earlier.start].contains(&rows[row])
        };
        // Over one column, a message cannot be told from a name, and the first name counts.
        let is_named_above = (0..earlier.start).any(|row| shape.could_be_names(&kinds[row]));
        let is_like_data = earlier.len() > 2 && is_named_above && shape.0.len() == 1;
        if (earlier.end..body.start).any(is_new_header) && !is_like_data {
            break;
        }
        body.start = earlier.start;
    }
    body.end = blocks.last()?.end;
    Some(body)
}

/// Whether the first row numbers the columns from 0, as pandas does where they have no names.
fn starts_with_numbering(body: &[Vec<String>]) -> bool {
    let [first, second, ..] = body else {
        return false;
    };
    let index = usize::from(first.first().is_some_and(String::is_empty));
    let mut cells = first[index..].iter().enumerate();
    let counts = cells.all(|(i, cell)| *cell == i.to_string());
    let fractions = second.iter().skip(index).all(|cell| cell.contains('.'));
    counts && fractions && first.len() > 1
}

/// Whether names such as `5V` and `2nd` were taken for numbers with units, above plain numbers.
fn starts_with_names(body: &[Vec<String>]) -> bool {
    let [first, second, ..] = body else {
        return false;
    };
    let loses_unit =
        |(name, below): (&String, &String)| numbers::split_unit(name).is_some() && is_number(below);
    !first.iter().any(|cell| is_number(cell)) && first.iter().zip(second).any(loses_unit)
}

/// The table in `rows`, which `separator` has split if they come from a text file.
pub(super) fn find(rows: &[Vec<String>], separator: Option<u8>, request: &Request) -> Table {
    let kinds_of = |row: &Vec<String>| {
        let cells = if is_comment(row) { &[] } else { &row[..] };
        let kind = |cell: &String| kind_of(cell, &request.dialect);
        cells.iter().map(kind).collect::<Vec<Kind>>()
    };
    let kinds: Vec<Vec<Kind>> = rows.iter().map(kinds_of).collect();
    let found = Shape::of(&kinds).and_then(|shape| Some((body(rows, &kinds, &shape)?, shape)));
    let Some((mut body, shape)) = found else {
        return without_data(rows, request);
    };
    if body.start == 0 && starts_with_numbering(rows) {
        body.start = 1;
    }
    if starts_with_names(&rows[body.clone()]) {
        body.start += 1;
    }
    let (header, fit) = headings::above(rows, body.clone(), &shape, separator, request);
    let text_columns = shape.0.iter().filter(|&&kind| kind == Kind::Text).count();
    Table {
        merit: Merit {
            found: request.found_in(&header.names()),
            fit,
            value_columns: shape.value_columns().count(),
            text_columns: std::cmp::Reverse(text_columns),
        },
        header,
        first_row: body.start,
        rows: body.len(),
    }
}

/// The row with most of the wanted names, so that the error can be about the rows and not the
/// columns.
fn without_data(rows: &[Vec<String>], request: &Request) -> Table {
    let found = |&row: &usize| request.found_in(&rows[row]);
    let best = (0..rows.len()).rev().max_by_key(found);
    let Some(row) = best.filter(|row| found(row) > 0) else {
        return Table::default();
    };
    let heading = |name: &String| super::Heading {
        name: name.clone(),
        ..Default::default()
    };
    Table {
        header: Header {
            columns: rows[row].iter().map(heading).collect(),
            ..Default::default()
        },
        first_row: row + 1,
        rows: 0,
        merit: Merit {
            found: found(&row),
            ..Default::default()
        },
    }
}

/// The position of the best among several readings of a file. Of equals, the first.
pub(super) fn best<'a>(tables: impl Iterator<Item = &'a Table> + Clone) -> Option<usize> {
    let longest = tables.clone().map(|table| table.rows).max()?;
    let rank = |(i, table): &(usize, &Table)| {
        let is_long = 2 * table.rows >= longest;
        let merit = table.merit;
        (merit.found, is_long, merit, std::cmp::Reverse(*i))
    };
    tables.enumerate().max_by_key(rank).map(|(i, _)| i)
}
