//! The names and units of a table's columns, from the rows above its data.

use std::collections::{HashMap, HashSet};
use std::ops::Range;

use super::finder::{Shape, is_comment, is_empty};
use super::numbers::{Notation, is_number};
use super::{Header, Heading, Kind, Request, spelling, units};

/// A header has at most this many rows of groups, names, descriptions and units.
const MAX_STACK: usize = 12;

/// How a row's cells line up with the data's columns.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Fit {
    #[default]
    No,
    /// After a shift, or split in another way than the data.
    Adjusted,
    AsWritten,
}

/// A row above the data, lined up with its columns.
struct Line {
    cells: Vec<String>,
    fit: Fit,
    is_comment: bool,
}

/// The block of data that the names are for.
struct Block<'a> {
    rows: &'a [Vec<String>],
    shape: &'a Shape,
    separator: Option<u8>,
}

/// Words, where a unit in brackets belongs to the word before.
fn words(text: &str) -> Vec<String> {
    let mut words: Vec<String> = Vec::new();
    for word in text.split_whitespace() {
        match words.last_mut() {
            Some(last) if word.starts_with(['[', '(']) && !last.ends_with([']', ')']) => {
                *last = format!("{last} {word}");
            }
            _ => words.push(word.to_owned()),
        }
    }
    words
}

impl Block<'_> {
    fn cells(&self, column: usize) -> impl Iterator<Item = &str> {
        let cells = self.rows.iter().filter_map(move |row| row.get(column));
        cells.map(String::as_str).take(40)
    }

    /// Whether the first column names the rows, as R's does, which leaves it out of the header.
    fn has_row_names(&self) -> bool {
        let numbers: Vec<Option<u64>> = self.cells(0).map(|cell| cell.parse().ok()).collect();
        let counts = |pair: &[Option<u64>]| pair[0].is_some() && pair[0] < pair[1];
        let is_decimal_comma = self.separator == Some(b',') && self.has_only_integers();
        self.shape.0[0] != Kind::Number || numbers.windows(2).all(counts) && !is_decimal_comma
    }

    fn has_only_integers(&self) -> bool {
        let mut cells = self.shape.value_columns().flat_map(|j| self.cells(j));
        !cells.any(|cell| cell.contains('.'))
    }

    fn line(&self, row: &[String]) -> Line {
        let width = self.shape.0.len();
        let mut cells: Vec<String> = row.iter().map(|cell| cell.trim().to_owned()).collect();
        let is_mark = |cell: &str| matches!(cell, "#" | "##" | "%" | "//");
        if is_mark(&cells[0]) && cells.len() > 1 && cells.len() != width {
            cells.remove(0);
        } else if !is_mark(&cells[0]) {
            let name = cells[0].trim_start_matches('#');
            cells[0] = name.strip_prefix("% ").unwrap_or(name).trim().to_owned();
        }
        // Between spaces no cell is empty, so a longer row is prose, or has names of several words.
        let is_too_long = self.separator == Some(b' ') && cells.len() > width;
        let fit = if cells.len() >= width && !is_too_long {
            Fit::AsWritten
        } else if let Some(other) = self.split_again(&cells) {
            cells = other;
            Fit::Adjusted
        } else if cells.len() + 1 == width && self.has_row_names() {
            cells.insert(0, String::new());
            Fit::Adjusted
        } else {
            Fit::No
        };
        Line {
            cells,
            fit,
            is_comment: is_comment(row),
        }
    }

    /// A header that was typed by hand need not have the data's separator.
    fn split_again(&self, cells: &[String]) -> Option<Vec<String>> {
        let separator = self.separator?;
        if separator != b' ' && cells.len() > 1 {
            return None;
        }
        let text = cells.join(" ");
        let at = |mark: char| {
            text.split(mark)
                .map(|name| name.trim().to_owned())
                .collect()
        };
        let mut splits = [',', ';', '\t'].map(at).into_iter().chain([words(&text)]);
        splits.find(|names: &Vec<String>| names.len() == self.shape.0.len())
    }

    /// The line's cells over the columns of values, where they are not empty.
    fn over_values<'a>(&self, line: &'a Line) -> impl Iterator<Item = &'a str> + Clone {
        let cells = self.shape.value_columns().filter_map(|j| line.cells.get(j));
        cells.map(String::as_str).filter(|cell| !cell.is_empty())
    }

    fn is_units(&self, line: &Line) -> bool {
        let cells = self.over_values(line);
        2 * cells.clone().filter(|cell| units::is_unit(cell)).count() > cells.count()
    }

    /// The header's rows, from the data upwards: a title, a blank row or a comment ends them.
    fn stack(&self, lines: &[Option<Line>]) -> Vec<usize> {
        let mut stack: Vec<usize> = Vec::new();
        let mut has_names = false;
        for (i, line) in lines.iter().enumerate().rev().take(MAX_STACK) {
            let Some(line) = line.as_ref().filter(|line| line.fit != Fit::No) else {
                if has_names {
                    break;
                }
                continue;
            };
            let cells = self.over_values(line);
            let is_dated = cells
                .clone()
                .any(|cell| !is_number(cell) && spelling::is_stamp(cell));
            let is_rule = !cells
                .clone()
                .any(|cell| cell.contains(char::is_alphanumeric));
            if has_names && (line.is_comment || is_dated) {
                break;
            }
            if !is_dated && (!is_rule || self.is_units(line)) {
                stack.push(i);
                has_names |=
                    2 * cells.count() > self.shape.value_columns().count() && !self.is_units(line);
            }
        }
        stack
    }

    /// How much a line looks like the names: distinct words count most, and units least.
    fn worth(&self, line: &Line) -> usize {
        let distinct: HashSet<&str> = self.over_values(line).collect();
        let filled = self.over_values(line).count();
        let words = distinct.iter().filter(|cell| !is_number(cell)).count();
        if 2 * filled < self.shape.value_columns().count() {
            0
        } else if self.is_units(line) {
            1
        } else {
            1 + 2 * filled + words
        }
    }
}

/// Fills the empty names from the other rows of the header, and tells equal names apart by their
/// groups.
fn complete(names: &mut [String], others: &[&Line], groups: Option<&Line>) {
    let written = names.to_vec();
    let mut group = "";
    for (j, name) in names.iter_mut().enumerate() {
        // A group's name stands over its first column only.
        let above = groups.and_then(|line| line.cells.get(j));
        group = above
            .filter(|cell| !cell.is_empty())
            .map_or(group, |cell| cell);
        if name.is_empty() {
            let mut cells = others.iter().filter_map(|line| line.cells.get(j));
            *name = cells
                .find(|cell| !cell.is_empty())
                .cloned()
                .unwrap_or_default();
        } else if !group.is_empty() && written.iter().filter(|other| *other == name).count() > 1 {
            *name = format!("{group} {name}");
        }
    }
}

/// Names that still stand several times gain `_1`, `_2`, ....
fn number_twins(names: &mut [String]) {
    let mut places: HashMap<String, Vec<usize>> = HashMap::new();
    for (j, name) in names
        .iter()
        .enumerate()
        .filter(|(_, name)| !name.is_empty())
    {
        places.entry(name.clone()).or_default().push(j);
    }
    for (name, twins) in places.into_iter().filter(|(_, twins)| twins.len() > 1) {
        for (i, j) in twins.into_iter().enumerate() {
            names[j] = format!("{name}_{}", i + 1);
        }
    }
}

/// The header of the rows `body`. Columns with no name go by their number, from 1.
pub(super) fn above(
    rows: &[Vec<String>],
    body: Range<usize>,
    shape: &Shape,
    separator: Option<u8>,
    request: &Request,
) -> (Header, Fit) {
    let block = Block {
        rows: &rows[body.clone()],
        shape,
        separator,
    };
    let line_of = |row: &Vec<String>| (!is_empty(row)).then(|| block.line(row));
    let lines: Vec<Option<Line>> = rows[..body.start].iter().map(line_of).collect();
    let stack = block.stack(&lines);
    let with_index = |i: usize| Some((i, lines[i].as_ref()?));
    let stacked = || stack.iter().filter_map(|&i| with_index(i));

    // Names that are asked for tell best. Of equals, the row nearest to the data wins.
    let rank = |&(i, line): &(usize, &Line)| {
        let worth = if stack.contains(&i) {
            block.worth(line)
        } else {
            0
        };
        (request.found_in(&line.cells), worth)
    };
    let candidates = (0..lines.len()).filter_map(with_index);
    let mut chosen = candidates.max_by_key(rank).filter(|c| rank(c) > (0, 0));
    // Decimal commas in a comma-separated file must end in an error, not in numbered columns.
    if chosen.is_none() && separator == Some(b',') && block.has_only_integers() {
        let last = body.start.checked_sub(1).and_then(with_index);
        chosen = last.filter(|(_, line)| line.cells.len() > 1 && !line.is_comment);
    }
    let numbers: Vec<String> = (1..=shape.0.len()).map(|j| j.to_string()).collect();
    chosen = chosen.filter(|(_, line)| request.found_in(&line.cells) >= request.found_in(&numbers));

    let mut names = chosen.map_or(numbers, |(_, line)| line.cells.clone());
    let mut unit_line = None;
    if let Some((at, _)) = chosen {
        let others = stacked().filter(|&(i, line)| i != at && !block.is_units(line));
        let others: Vec<&Line> = others.map(|(_, line)| line).collect();
        let groups = stacked().find(|&(i, _)| i + 1 == at);
        complete(&mut names, &others, groups.map(|(_, line)| line));
        number_twins(&mut names);
        unit_line = stacked().find(|&(i, line)| i > at && block.is_units(line));
    }
    while names.len() > shape.0.len() && names.last().is_some_and(String::is_empty) {
        names.pop();
    }
    let heading = |(j, name): (usize, &String)| {
        let number = (j + 1).to_string();
        let in_cells = Notation::of(block.cells(j), None).unit;
        let in_row = unit_line.and_then(|(_, line)| line.cells.get(j));
        let in_row = in_row.map(|cell| units::bare(cell));
        let in_row = in_row.filter(|unit| !matches!(*unit, "" | "-" | "1"));
        let unit = in_cells.or(in_row.or(units::unit_in(name)).map(str::to_owned));
        let goes_by_number = name.is_empty() && !names.contains(&number);
        Heading {
            name: if goes_by_number { number } else { name.clone() },
            kind: shape.0.get(j).copied().unwrap_or_default(),
            unit: unit.filter(|unit| !unit.contains('\u{fffd}')),
            length: None,
        }
    };
    let header = Header {
        columns: names.iter().enumerate().map(heading).collect(),
        ..Default::default()
    };
    (header, chosen.map_or(Fit::No, |(_, line)| line.fit))
}
