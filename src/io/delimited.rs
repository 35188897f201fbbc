//! CSV and its kin, read in parallel chunks.

use std::cell::LazyCell;
use std::io::Read;
use std::path::Path;

use rayon::prelude::*;

use super::finder::{self, TOP_ROWS, Table};
use super::grid::{Plan, Rows};
use super::lines::{self, SEPARATORS, Splitter, Text};
use super::quick::QuickReader;
use super::{Decimal, Header, Log, Request};
use crate::error::{At, Result, ensure};

const CHUNK: usize = 256 << 10;
const MAX_LINE: usize = 64 << 20;
/// So many lines settle a file whose header is at its very top.
const GLANCE: usize = 32;

/// The top of a file under one separator.
struct Reading {
    separator: u8,
    rows: Vec<Vec<String>>,
    table: Table,
}

impl Reading {
    fn under(separator: u8, lines: &[&[u8]], request: &Request) -> Reading {
        let mut splitter = Splitter::new(separator);
        let rows: Vec<_> = lines.iter().map(|line| splitter.cells(line)).collect();
        Reading {
            separator,
            table: finder::find(&rows, Some(separator), request),
            rows,
        }
    }

    fn best(lines: &[&[u8]], request: &Request) -> Reading {
        // The semicolon also stands for one column, in which a comma is a decimal mark.
        let occurs = |byte: u8| lines.iter().any(|line| line.contains(&byte));
        let separators = SEPARATORS.into_iter().filter(|&s| s == b';' || occurs(s));
        let under = |separator| Reading::under(separator, lines, request);
        let mut readings: Vec<Reading> = separators.map(under).collect();
        let best = finder::best(readings.iter().map(|reading| &reading.table));
        readings.swap_remove(best.unwrap_or(0))
    }

    fn of(lines: &[&[u8]], request: &Request) -> Reading {
        let wanted = request.names().count();
        if wanted > 0 && lines.len() > GLANCE {
            let glance = Reading::best(&lines[..GLANCE], request);
            let is_plain = glance.table.first_row == 1 && glance.table.rows == GLANCE - 1;
            let is_filled = !glance.rows[1].iter().any(String::is_empty);
            let shows_mark = Decimal::shown_by(glance.rows[1..].iter().flatten().map(|c| &c[..]));
            if is_plain && is_filled && glance.table.merit.found == wanted && shows_mark.is_some() {
                return glance;
            }
        }
        Reading::best(&lines[..lines.len().min(TOP_ROWS)], request)
    }

    /// The decimal mark where no cell shows it. Where semicolons separate, 1.234 may well be over a
    /// thousand.
    fn usual_mark(&self, top: &[u8]) -> Option<Decimal> {
        let has_no_commas = match self.separator {
            b';' => self.table.header.columns.len() == 1 && !top.contains(&b','),
            b',' => {
                let mut cells = self.rows[self.table.first_row..].iter().flatten();
                !cells.any(|cell| cell.contains(','))
            }
            _ => !top.contains(&b','),
        };
        has_no_commas.then_some(Decimal::Point)
    }
}

pub(super) fn header(path: &Path, request: &Request) -> Result<Header> {
    let text = lines::open(path, &request.dialect)?;
    let header = Reading::of(&text.top_lines(), request).table.header;
    ensure!(!header.columns.is_empty(), Data: "it holds no table");
    Ok(header)
}

/// Whole lines, and the number of the first.
struct Chunk {
    text: Vec<u8>,
    line: usize,
}

/// The rest of a file, in chunks.
struct Chunks {
    rest: Box<dyn Read + Send>,
    pending: Vec<u8>,
    line: usize,
    ended: bool,
}

impl Chunks {
    fn next(&mut self) -> Result<Chunk> {
        // Doubling keeps the search for the end of a very long line linear.
        let wanted = CHUNK.max(self.pending.len());
        self.pending.reserve(wanted);
        let mut more = self.rest.by_ref().take(wanted as u64);
        self.ended = more.read_to_end(&mut self.pending).at("reading")? == 0;
        let (length, count) = if self.ended {
            (self.pending.len(), 0)
        } else {
            lines::whole_lines(&self.pending)
        };
        let line = self.line;
        ensure!(
            self.pending.len() - length <= MAX_LINE,
            Data: "line {line} never ends: a quote is left open, or this is no table"
        );
        self.line += count;
        let later = self.pending.split_off(length);
        let text = std::mem::replace(&mut self.pending, later);
        Ok(Chunk { text, line })
    }

    /// Enough to keep every thread busy.
    fn batch(&mut self) -> Result<Vec<Chunk>> {
        let mut batch = Vec::new();
        while !self.ended && batch.len() < 8 * rayon::current_num_threads() - 7 {
            batch.push(self.next()?);
        }
        Ok(batch)
    }
}

pub(super) fn read(path: &Path, request: &Request) -> Result<Log> {
    let text = lines::open(path, &request.dialect)?;
    let top_lines = text.top_lines();
    let reading = Reading::of(&top_lines, request);
    let mark = |shown: Option<Decimal>| shown.or_else(|| reading.usual_mark(&text.top));
    let plan = Plan::of(&reading.table, &reading.rows, request, mark)?;
    let preamble = &top_lines[..reading.table.first_row];
    let skipped: usize = preamble.iter().map(|line| line.len()).sum();
    let line = preamble.len() + 1;
    let size = path.metadata().map_or(0, |file| file.len());
    let expected_rows = size as f64 / text.top.len().max(1) as f64 * top_lines.len() as f64;

    let Text { top, rest } = text;
    let mut chunks = Chunks {
        rest,
        pending: top[skipped..].to_vec(),
        line,
        ended: false,
    };
    let mut rows = Rows::new(&plan);
    for column in &mut rows.log.columns {
        // Only a saving: a column that is refused the room grows as it is filled.
        _ = column.try_reserve((1.05 * expected_rows) as usize);
    }
    let separator = reading.separator;
    while !chunks.ended {
        // The first chunk goes straight into the columns, and the others are appended.
        let batch = chunks.batch()?;
        let apart = |chunk: &Chunk| {
            let mut rows = Rows::new(&plan);
            parse(chunk, separator, &plan, &mut rows).map(|()| rows)
        };
        let (first, others) = rayon::join(
            || parse(&batch[0], separator, &plan, &mut rows),
            || batch[1..].par_iter().map(apart).collect::<Vec<_>>(),
        );
        first?;
        for later in others {
            rows.append(later?)?;
        }
    }
    rows.finish(&plan)
}

fn parse(chunk: &Chunk, separator: u8, plan: &Plan, rows: &mut Rows) -> Result<()> {
    // Most chunks never need it, and it is slow to build.
    let mut splitter = LazyCell::new(|| Splitter::new(separator));
    let mut quick = QuickReader::new(plan, separator);
    let mut text = &chunk.text[..];
    let mut line = chunk.line;
    while !text.is_empty() {
        let length = match quick.push(text, rows) {
            Some(length) => {
                rows.close_row(line)?;
                length
            }
            None => {
                let length = lines::line_length(text).unwrap_or(text.len());
                let own = &text[..length];
                let has_cells = separator == b'\t' && own.contains(&separator);
                if has_cells || !own.trim_ascii().is_empty() {
                    let cells = splitter.cells(own);
                    ensure!(!cells.is_empty(), Data: "line {line}: a quote is left open");
                    rows.push(&cells, line, plan)?;
                }
                length
            }
        };
        text = &text[length..];
        line += 1;
    }
    Ok(())
}
