//! Reads ordinary lines straight from their bytes. Any other line is left to `grid`.

use std::ops::Range;

use super::Decimal;
use super::grid::{Plan, Rows};

#[derive(Clone, Default)]
struct Cell {
    is_number: bool,
    value: f64,
    span: Range<usize>,
}

pub(super) struct QuickReader<'a> {
    plan: &'a Plan<'a>,
    separator: u8,
    cells: Vec<Cell>,
    /// A line needs this many cells to hold all that is wanted.
    needed: usize,
    /// Each label column's text in the line before.
    labels: Vec<Option<&'a [u8]>>,
}

impl<'a> QuickReader<'a> {
    pub fn new(plan: &'a Plan<'a>, separator: u8) -> Self {
        let mut cells = vec![Cell::default(); plan.header.columns.len()];
        for &position in &plan.numbers {
            cells[position].is_number = true;
        }
        let wanted = plan.numbers.iter().chain(&plan.stamps).chain(&plan.labels);
        QuickReader {
            plan,
            separator,
            cells,
            needed: wanted.fold(plan.lead, |last, &position| last.max(position)) + 1,
            labels: vec![None; plan.labels.len()],
        }
    }

    /// Pushes the values of the first line of `text`, and gives its length.
    #[inline]
    pub fn push(&mut self, text: &'a [u8], rows: &mut Rows) -> Option<usize> {
        let length = self.split(text);
        let Some(length) = length.filter(|_| self.push_stamp(text, rows).is_some()) else {
            self.labels.fill(None);
            return None;
        };
        for (column, &position) in rows.log.columns.iter_mut().zip(&self.plan.numbers) {
            column.push(self.cells[position].value);
        }
        for (i, &position) in self.plan.labels.iter().enumerate() {
            let label = &text[self.cells[position].span.clone()];
            // Labels are short, and a loop beats the call that `==` makes.
            if !self.labels[i].is_some_and(|last| last.iter().eq(label)) {
                self.labels[i] = Some(label);
                rows.log.labels[i].push(rows.log.rows, String::from_utf8_lossy(label).trim());
            }
        }
        Some(length)
    }

    #[inline]
    fn push_stamp(&self, text: &[u8], rows: &mut Rows) -> Option<()> {
        let cell = |position: usize| str::from_utf8(&text[self.cells[position].span.clone()]).ok();
        match self.plan.stamps[..] {
            [] => {}
            [stamp] => rows.stamps.push([cell(stamp)?]),
            [date, time] => rows.stamps.push([cell(date)?, cell(time)?]),
            _ => return None,
        }
        Some(())
    }

    /// Finds the cells of the first line, and gives its length.
    #[inline]
    fn split(&mut self, text: &[u8]) -> Option<usize> {
        let separator = self.separator;
        let mark = self.plan.decimal;
        let mut at = 0;
        let mut count = 0;
        for cell in &mut self.cells {
            at = after_spaces(text, at);
            let start = at;
            if cell.is_number
                && let Some((value, length)) = number(&text[at..], mark, separator)
            {
                at += length;
                cell.value = value;
                cell.span = start..at;
            } else {
                (cell.span, at) = any_cell(text, at, separator)?;
                if cell.is_number {
                    cell.value = quoted_number(&text[cell.span.clone()], mark, separator)?;
                }
            }
            count += 1;
            if *text.get(at)? != separator {
                at = after_spaces(text, at);
                if *text.get(at)? != separator {
                    break;
                }
            }
            at += 1;
            // Spaces at the end of a line open no cell.
            if separator == b' ' && matches!(text.get(after_spaces(text, at))?, b'\n' | b'\r') {
                break;
            }
        }
        // Comments, empty rows and totals take the general path.
        let lead = self
            .cells
            .get(self.plan.lead)
            .filter(|_| count >= self.needed)?;
        let starts_with_value = matches!(text[lead.span.clone()], [b'0'..=b'9' | b'-' | b'+', ..]);
        if !starts_with_value || matches!(text[0], b'#' | b'%' | b'/') {
            return None;
        }
        at = after_spaces(text, at);
        match text[at..] {
            [b'\n', ..] => Some(at + 1),
            [b'\r', b'\n', ..] => Some(at + 2),
            _ => None,
        }
    }
}

#[inline(always)]
fn after_spaces(text: &[u8], mut at: usize) -> usize {
    while text.get(at) == Some(&b' ') {
        at += 1;
    }
    at
}

/// The text of the cell at `start`, without its quotes, and where the cell ends.
#[inline]
fn any_cell(text: &[u8], start: usize, separator: u8) -> Option<(Range<usize>, usize)> {
    if *text.get(start)? == b'"' {
        let end = start + 1 + memchr::memchr3(b'"', b'\n', b'\r', &text[start + 1..])?;
        return (text[end] == b'"').then_some((start + 1..end, end + 1));
    }
    let ends = |&byte: &u8| byte == separator || matches!(byte, b'\n' | b'\r' | b'"' | b'\t');
    let end = start + text[start..].iter().position(ends)?;
    Some((start..end, end))
}

/// A whole cell that is empty, or a number that stood in quotes.
fn quoted_number(cell: &[u8], mark: Option<Decimal>, separator: u8) -> Option<f64> {
    if cell.is_empty() {
        return Some(f64::NAN);
    }
    let (value, length) = number(cell, mark, separator)?;
    (length == cell.len()).then_some(value)
}

/// The number that starts `text`, and its length. With no known mark, only whole numbers are read.
#[inline(always)]
fn number(text: &[u8], mark: Option<Decimal>, separator: u8) -> Option<(f64, usize)> {
    let byte = mark.map(Decimal::mark).filter(|&byte| byte != separator);
    if let Some(short) = text.first_chunk().and_then(|text| short_number(text, byte)) {
        return Some(short);
    }
    let parsed = match byte? {
        b'.' => fast_float2::parse_partial::<f64, _>(text),
        _ => with_comma(text),
    };
    parsed.ok().filter(|(value, _)| value.is_finite())
}

fn with_comma(text: &[u8]) -> fast_float2::Result<(f64, usize)> {
    let mut copy = [0; 48];
    for (to, &byte) in copy.iter_mut().zip(text) {
        *to = match byte {
            b',' => b'.',
            b'.' => b',',
            _ => byte,
        };
    }
    fast_float2::parse_partial(copy)
}

/// A number of up to seven digits on each side of the mark. Its digits fit a double, so one
/// division rounds rightly.
#[inline(always)]
fn short_number(text: &[u8; 24], mark: Option<u8>) -> Option<(f64, usize)> {
    const POWERS: [f64; 8] = [1.0, 1e1, 1e2, 1e3, 1e4, 1e5, 1e6, 1e7];
    let sign = usize::from(text[0] == b'-');
    let mut at = sign;
    let mut whole = 0;
    while text[at].is_ascii_digit() && at < sign + 7 {
        whole = 10 * whole + i64::from(text[at] - b'0');
        at += 1;
    }
    if at == sign {
        return None;
    }
    let mut value = whole as f64;
    if Some(text[at]) == mark {
        let (fraction, places) = leading_digits(u64::from_le_bytes(*text[at + 1..].first_chunk()?));
        let power = *POWERS.get(places)?;
        value = (value * power + f64::from(fraction)) / power;
        at += 1 + places;
    }
    if text[at].is_ascii_digit() || text[at].eq_ignore_ascii_case(&b'e') {
        return None;
    }
    // A branch on the sign would be mispredicted half of the time.
    Some((f64::from_bits(value.to_bits() | (sign as u64) << 63), at))
}

/// The value of the digits that start eight bytes of text, and their number.
#[inline(always)]
fn leading_digits(word: u64) -> (u32, usize) {
    const EACH: u64 = 0x0101_0101_0101_0101;
    let digits = word ^ (EACH * u64::from(b'0'));
    // Adding 118 carries into the top bit of every byte above 9.
    let others = (digits.wrapping_add(EACH * 118) | digits) & (EACH * 0x80);
    let count = others.trailing_zeros() / 8;
    let digits = digits.unbounded_shl(64 - 8 * count);
    // Neighbours are merged three times: to 2, 4 and 8 digits.
    let pairs = (digits * 10 + (digits >> 8)) & 0x00ff_00ff_00ff_00ff;
    let fours = (pairs * 100 + (pairs >> 16)) & 0x0000_ffff_0000_ffff;
    let all = fours.wrapping_mul(10_000).wrapping_add(fours >> 32);
    (all as u32, count as usize)
}

#[cfg(test)]
mod tests {
    use rand::{Rng, SeedableRng};

    use super::*;

    #[test]
    fn numbers_have_the_bits_that_the_standard_library_gives() {
        let mut random = rand_pcg::Pcg64::seed_from_u64(0);
        for _ in 0..20_000 {
            let mut below = |end: u64| random.next_u64() % end;
            let value = (below(1 << 53) as f64 - 4e15) / 10_f64.powi(5 + below(14) as i32);
            let text = format!("{value:.*}", below(11) as usize);
            let expected = Some((text.parse().unwrap(), text.len()));
            let line = format!("{text};{:30}", "1,5");
            assert_eq!(
                number(line.as_bytes(), Some(Decimal::Point), b';'),
                expected
            );
            let line = line.replace('.', ",");
            assert_eq!(
                number(line.as_bytes(), Some(Decimal::Comma), b';'),
                expected
            );
        }
    }
}
