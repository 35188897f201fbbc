//! A text file as UTF-8, its lines, and their cells.

use std::fs::File;
use std::io::{BufRead, BufReader, Cursor, Read};
use std::path::Path;

use super::{Dialect, MAX_UNPACKED};
use crate::error::{At, Result, ensure};

/// The header and the file's conventions are found in this many bytes.
pub(super) const SAMPLE: usize = 256 << 10;
/// A space stands for any run of spaces and tabs.
pub(super) const SEPARATORS: [u8; 5] = *b";,\t| ";

pub(super) struct Text {
    /// The first `SAMPLE` bytes or so.
    pub top: Vec<u8>,
    pub rest: Box<dyn Read + Send>,
}

/// A stream that fails once it has given more than the limit.
struct Capped<R>(std::io::Take<R>);

impl<R: Read> Read for Capped<R> {
    fn read(&mut self, buffer: &mut [u8]) -> std::io::Result<usize> {
        if self.0.limit() == 0 {
            let message = format!("it unpacks to over the limit of {MAX_UNPACKED} bytes");
            return Err(std::io::Error::other(message));
        }
        self.0.read(buffer)
    }
}

pub(super) fn open(path: &Path, dialect: &Dialect) -> Result<Text> {
    let mut file = BufReader::new(File::open(path).at("opening")?);
    let is_gzip = file.fill_buf().at("reading")?.starts_with(b"\x1f\x8b");
    let mut rest: Box<dyn Read + Send> = if is_gzip {
        let unpacked = flate2::bufread::MultiGzDecoder::new(file);
        Box::new(Capped(unpacked.take(MAX_UNPACKED + 1)))
    } else {
        Box::new(file)
    };
    let mut top = Vec::new();
    let mut sample = rest.by_ref().take(SAMPLE as u64);
    sample.read_to_end(&mut top).at("reading")?;
    let marked = encoding_rs::Encoding::for_bom(&top);
    match marked.map(|mark| mark.0).or(dialect.encoding()?) {
        Some(encoding) if encoding != encoding_rs::UTF_8 => {
            rest.read_to_end(&mut top).at("reading")?;
            top = encoding.decode(&top).0.into_owned().into_bytes();
            rest = Box::new(Cursor::new(top.split_off(top.len().min(SAMPLE))));
        }
        _ => _ = top.drain(..marked.map_or(0, |mark| mark.1)),
    }
    // A logger that loses power leaves its last block filled with zeros.
    while top.len() < SAMPLE && top.last() == Some(&0) {
        top.pop();
    }
    ensure!(
        !top.contains(&0),
        Data: "it is not UTF-8 text, and its extension names no other known format; if it is \
         text, set `encoding`"
    );
    Ok(Text { top, rest })
}

/// The length of the first line with its ending, which may lie past quoted line breaks; `None` if
/// it does not end.
pub(super) fn line_length(text: &[u8]) -> Option<usize> {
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

impl Text {
    /// The whole lines of the sample.
    pub fn top_lines(&self) -> Vec<&[u8]> {
        let mut lines = Vec::new();
        let mut rest = &self.top[..];
        while !rest.is_empty() {
            let (line, after) = rest.split_at(line_length(rest).unwrap_or(rest.len()));
            lines.push(line);
            rest = after;
        }
        // A byte-order mark has up to three bytes.
        let is_cut = self.top.len() + 3 >= SAMPLE;
        if is_cut && lines.len() > 1 {
            lines.pop();
        }
        lines
    }
}

/// The length of the lines that end within `text`, and their number.
pub(super) fn whole_lines(text: &[u8]) -> (usize, usize) {
    if let (None, Some(last)) = (memchr::memchr(b'"', text), memchr::memrchr(b'\n', text)) {
        return (last + 1, memchr::memchr_iter(b'\n', text).count());
    }
    let mut length = 0;
    let mut count = 0;
    while let Some(next) = line_length(&text[length..]).filter(|next| length + next < text.len()) {
        length += next;
        count += 1;
    }
    (length, count)
}

/// Splits lines into cells.
pub(super) struct Splitter {
    separator: u8,
    reader: csv_core::Reader,
}

impl Splitter {
    pub fn new(separator: u8) -> Self {
        Splitter {
            separator,
            reader: csv_core::ReaderBuilder::new().delimiter(separator).build(),
        }
    }

    /// No cells where a quote is left open.
    pub fn cells(&mut self, line: &[u8]) -> Vec<String> {
        let by_spaces = self.separator == b' ';
        let mut line = [line.strip_suffix(b"\n").unwrap_or(line), b"\n"].concat();
        if by_spaces {
            for tab in line.iter_mut().filter(|byte| **byte == b'\t') {
                *tab = b' ';
            }
        }
        let mut text = vec![0; line.len()];
        let mut ends = vec![0; line.len() + 1];
        self.reader.reset();
        let (outcome, _, _, count) = self.reader.read_record(&line, &mut text, &mut ends);
        let mut cells = Vec::new();
        if outcome != csv_core::ReadRecordResult::Record {
            return cells;
        }
        let mut start = 0;
        for &end in &ends[..count] {
            let cell = String::from_utf8_lossy(&text[start..end]);
            let cell = cell.trim().trim_matches('"');
            if !by_spaces || !cell.is_empty() {
                cells.push(cell.to_owned());
            }
            start = end;
        }
        cells
    }
}
