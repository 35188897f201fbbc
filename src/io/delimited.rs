//! CSV and its kin, read in parallel chunks.

use std::fs::File;
use std::io::{Cursor, Read};
use std::path::Path;

use rayon::prelude::*;

use super::grid::{self, Layout, Rows, TOP_ROWS};
use super::{Decimal, Log, Request};
use crate::error::{At, Result, ensure};

/// The header and the file's conventions are found in this many bytes.
const SAMPLE: u64 = 256 << 10;
const CHUNK: u64 = 1 << 20;
const MAX_LINE: usize = 64 << 20;
/// A space stands for any run of spaces.
const SEPARATORS: [u8; 5] = *b",;\t| ";

/// The file's first bytes, and a reader of the rest, as UTF-8.
fn open(path: &Path) -> Result<(Vec<u8>, Box<dyn Read + Send>)> {
    let (mut file, mut top) = (File::open(path).at("opening")?, Vec::new());
    file.by_ref()
        .take(SAMPLE)
        .read_to_end(&mut top)
        .at("reading")?;
    match encoding_rs::Encoding::for_bom(&top) {
        Some((encoding, length)) if encoding == encoding_rs::UTF_8 => _ = top.drain(..length),
        Some((encoding, _)) => {
            file.read_to_end(&mut top).at("reading")?;
            let mut top = encoding.decode(&top).0.into_owned().into_bytes();
            let rest = top.split_off(top.len().min(SAMPLE as usize));
            return Ok((top, Box::new(Cursor::new(rest))));
        }
        None => {}
    }
    ensure!(
        !top.contains(&0),
        "it is not UTF-8 text, and its extension names no other known format"
    );
    Ok((top, Box::new(file)))
}

/// The length of the first line with its ending, which may lie past quoted line breaks; `None` if it does not end.
fn line_length(text: &[u8]) -> Option<usize> {
    let mut quoted = false;
    for at in memchr::memchr3_iter(b'\n', b'\r', b'"', text) {
        // A quote opens a cell only at its start: `12" pipe` has none.
        let opens = || at == 0 || text[at - 1] == b'"' || SEPARATORS[..4].contains(&text[at - 1]);
        match text[at] {
            b'"' => quoted = !quoted && opens(),
            _ if quoted => {}
            b'\r' if text.get(at + 1) == Some(&b'\n') => return Some(at + 2),
            _ => return Some(at + 1),
        }
    }
    None
}

fn lines(mut text: &[u8]) -> impl Iterator<Item = &[u8]> {
    std::iter::from_fn(move || {
        text.split_off(..line_length(text).unwrap_or(text.len()))
            .filter(|line| !line.is_empty())
    })
}

/// Splits lines into cells.
struct Splitter {
    separator: u8,
    reader: csv_core::Reader,
}

impl Splitter {
    fn new(separator: u8) -> Self {
        Splitter {
            separator,
            reader: csv_core::ReaderBuilder::new().delimiter(separator).build(),
        }
    }

    fn cells(&mut self, line: &[u8]) -> Vec<String> {
        let line = [line.strip_suffix(b"\n").unwrap_or(line), b"\n"].concat();
        let (mut text, mut ends) = (vec![0; line.len()], vec![0; line.len() + 1]);
        self.reader.reset();
        let (_, _, _, count) = self.reader.read_record(&line, &mut text, &mut ends);
        let cell = |i: usize| {
            let cell =
                String::from_utf8_lossy(&text[if i == 0 { 0 } else { ends[i - 1] }..ends[i]]);
            cell.trim().trim_matches('"').to_owned()
        };
        (0..count)
            .map(cell)
            .filter(|cell| self.separator != b' ' || !cell.is_empty())
            .collect()
    }
}

/// The separator under which the top of the file reads best, and its whole lines.
fn sniff<'a>(top: &'a [u8], request: &Request) -> (u8, Vec<&'a [u8]>) {
    let mut lines: Vec<&[u8]> = lines(top).collect();
    if top.len() as u64 + 3 >= SAMPLE && lines.len() > 1 {
        lines.pop();
    }
    let quality = |&separator: &u8| {
        // The header is usually at the very top, so a few rows settle it.
        let of = |count: usize| {
            let mut splitter = Splitter::new(separator);
            grid::header(
                &lines
                    .iter()
                    .take(count)
                    .map(|line| splitter.cells(line))
                    .collect::<Vec<_>>(),
                request,
            )
            .2
        };
        Some(of(12))
            .filter(|quality| quality[0] > 0)
            .unwrap_or_else(|| of(TOP_ROWS))
    };
    let present = SEPARATORS
        .into_iter()
        .rev()
        .filter(|separator| top.contains(separator));
    let best = present
        .map(|separator| (quality(&separator), separator))
        .max_by_key(|(quality, _)| *quality);
    // With one column, a comma is a decimal mark.
    (
        best.filter(|(quality, _)| quality[1] > 1 || quality[0] > 1)
            .map_or(b';', |(_, separator)| separator),
        lines,
    )
}

pub(super) fn names(path: &Path) -> Result<Vec<String>> {
    let (top, request) = (open(path)?.0, Request::default());
    let (separator, lines) = sniff(&top, &request);
    let mut splitter = Splitter::new(separator);
    Ok(grid::header(
        &lines
            .iter()
            .take(TOP_ROWS)
            .map(|line| splitter.cells(line))
            .collect::<Vec<_>>(),
        &request,
    )
    .0)
}

pub(super) fn read(path: &Path, request: &Request) -> Result<Log> {
    let (top, mut rest) = open(path)?;
    let (separator, top_lines) = sniff(&top, request);
    let mut splitter = Splitter::new(separator);
    let mut layout_of = |count: usize, fallback| {
        Layout::of(
            &top_lines
                .iter()
                .take(count)
                .map(|line| splitter.cells(line))
                .collect::<Vec<_>>(),
            request,
            fallback,
        )
    };
    // Where semicolons separate, 1.234 may well be a thousand and more.
    let fallback = (separator != b';' && !top.contains(&b',')
        || separator == b',' && !top.contains(&b'"'))
    .then_some(Decimal::Point);
    let layout = match layout_of(16, None) {
        Ok(layout) if layout.decimal.is_some() => layout,
        _ => layout_of(
            if fallback.is_some() {
                TOP_ROWS
            } else {
                usize::MAX
            },
            fallback,
        )?,
    };
    if request.header_only {
        return Ok(Log::default());
    }
    let mut pending = top[top_lines[..layout.first_row]
        .iter()
        .map(|line| line.len())
        .sum::<usize>()..]
        .to_vec();
    let (mut rows, mut line, mut ended) =
        (Rows::new(&layout, request), layout.first_row + 1, false);
    while !ended {
        let mut chunks = Vec::new();
        while !ended && chunks.len() < 4 * rayon::current_num_threads() {
            pending.reserve(CHUNK as usize);
            ended = rest
                .by_ref()
                .take(CHUNK)
                .read_to_end(&mut pending)
                .at("reading")?
                == 0;
            let (length, count) = if ended {
                (pending.len(), 0)
            } else {
                whole_lines(&pending)
            };
            ensure!(
                pending.len() - length <= MAX_LINE,
                "line {line} never ends: a quote is left open, or this is no table"
            );
            let later = pending.split_off(length);
            chunks.push((std::mem::replace(&mut pending, later), line));
            line += count;
        }
        let parse =
            |(text, line): &(Vec<u8>, usize)| parse(text, *line, separator, &layout, request);
        for later in chunks.par_iter().map(parse).collect::<Vec<_>>() {
            rows.append(later?);
        }
        // The first chunks tell how many rows there will be, which saves regrowing the columns.
        let read: usize = chunks.iter().map(|(text, _)| text.len()).sum();
        if !ended && chunks[0].1 == layout.first_row + 1 {
            let expected =
                path.metadata().map_or(0.0, |file| file.len() as f64) / read.max(1) as f64 * 1.05;
            rows.log.columns.iter_mut().for_each(|column| {
                _ = column.try_reserve((expected * (rows.count.min(read / 2)) as f64) as usize)
            });
        }
    }
    rows.finish(&layout, request)
}

/// The length of the lines that end within `text`, and their number.
fn whole_lines(text: &[u8]) -> (usize, usize) {
    if let (None, Some(last)) = (memchr::memchr(b'"', text), memchr::memrchr(b'\n', text)) {
        return (last + 1, memchr::memchr_iter(b'\n', text).count());
    }
    let (mut length, mut count) = (0, 0);
    while let Some(next) = line_length(&text[length..]).filter(|next| length + next < text.len()) {
        (length, count) = (length + next, count + 1);
    }
    (length, count)
}

/// What to do with a cell.
#[derive(Clone, Copy, PartialEq)]
enum Use {
    Skip,
    Number,
    Label,
}

fn parse(
    mut text: &[u8],
    mut line: usize,
    separator: u8,
    layout: &Layout,
    request: &Request,
) -> Result<Rows> {
    let (mut rows, mut splitter, numeric) = (
        Rows::new(layout, request),
        Splitter::new(separator),
        layout.numeric(request),
    );
    let (mut uses, mut values) = (
        vec![Use::Skip; layout.header.len()],
        vec![0.0; layout.header.len()],
    );
    layout.positions[request.width()..]
        .iter()
        .for_each(|&position| uses[position] = Use::Label);
    layout.positions[..numeric]
        .iter()
        .for_each(|&position| uses[position] = Use::Number);
    let simple = !layout.stamped
        && layout.decimal.is_some()
        && layout.positions[request.width()..]
            .iter()
            .all(|&p| uses[p] == Use::Label);
    let (mut last_label, mut swapped) = (None, Vec::new());
    // The quick path reads decimal points, so decimal commas trade places with them in a copy.
    if simple && layout.decimal == Some(Decimal::Comma) && separator != b',' {
        swapped.extend(text.iter().map(|&byte| {
            if byte == b',' || byte == b'.' {
                b',' + b'.' - byte
            } else {
                byte
            }
        }));
    }
    let simple = simple && (layout.decimal == Some(Decimal::Point) || !swapped.is_empty());
    while !text.is_empty() {
        let quick = if swapped.is_empty() {
            text
        } else {
            &swapped[swapped.len() - text.len()..]
        };
        let length = match simple
            .then(|| plain_line(quick, separator, &uses, &mut values))
            .flatten()
        {
            Some((length, label)) => {
                rows.log
                    .columns
                    .iter_mut()
                    .zip(&layout.positions)
                    .for_each(|(column, &position)| column.push(values[position]));
                if request.episode.is_some()
                    && last_label.replace(&text[label.clone()]) != last_label
                {
                    rows.log
                        .label(rows.count, String::from_utf8_lossy(&text[label]).trim());
                }
                rows.close_row(line);
                length
            }
            None => {
                let length = line_length(text).unwrap_or(text.len());
                let cells = splitter.cells(&text[..length]);
                ensure!(
                    !cells.is_empty() || text[..length].trim_ascii().is_empty(),
                    "line {line}: a quote is left open"
                );
                rows.push(&cells, line, layout, request)?;
                last_label = None;
                length
            }
        };
        (text, line) = (&text[length..], line + 1);
    }
    Ok(rows)
}

/// Reads a line of bare numbers straight from the bytes, and gives its length and where its label is.
/// Any other line is left to the general path.
#[inline]
fn plain_line(
    text: &[u8],
    separator: u8,
    uses: &[Use],
    values: &mut [f64],
) -> Option<(usize, std::ops::Range<usize>)> {
    let (mut at, mut label) = (0, 0..0);
    for (i, (usage, value)) in uses.iter().zip(values).enumerate() {
        if i > 0 {
            (*text.get(at)? == separator).then_some(())?;
            at += 1;
        }
        if *usage == Use::Number {
            let (number, length) = fast_float2::parse_partial::<f64, _>(&text[at..])
                .ok()
                .filter(|(x, _)| x.is_finite())?;
            (*value, at) = (number, at + length);
        } else {
            let length = text[at..]
                .iter()
                .position(|&byte| byte == separator || matches!(byte, b'\n' | b'\r' | b'"'))?;
            label = if *usage == Use::Label {
                at..at + length
            } else {
                label
            };
            at += length;
        }
    }
    match text[at..] {
        [b'\n', ..] => Some((at + 1, label)),
        [b'\r', b'\n', ..] => Some((at + 2, label)),
        _ => None,
    }
}
