//! Numbers as people write them.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{BAD_READING, Dialect};
use crate::error::{Result, bail, ensure};

/// The decimal mark. The other sign may group thousands.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub(crate) enum Decimal {
    /// 1,234.5
    Point,
    /// 1.234,5
    Comma,
}

/// Whether the cell says that there is no value.
pub(crate) fn is_missing(cell: &str) -> bool {
    const WORDS: &str = "nan -nan +nan -nan(ind) nat na <na> n/a #n/a null none - -- ---";
    let cell = cell.trim();
    if cell.ends_with(|c: char| c.is_ascii_digit()) {
        return false;
    }
    cell.is_empty() || WORDS.split(' ').any(|word| cell.eq_ignore_ascii_case(word))
}

/// 1 or 0, for the words of a switch.
pub(super) fn flag(cell: &str) -> Option<f64> {
    let is = |words: [&str; 2]| words.iter().any(|word| cell.eq_ignore_ascii_case(word));
    let on = is(["true", "on"]);
    (on || is(["false", "off"])).then_some(f64::from(on))
}

impl Decimal {
    pub(super) fn mark(self) -> u8 {
        if self == Decimal::Point { b'.' } else { b',' }
    }

    /// The finite number in `cell`.
    pub(super) fn parse(self, cell: &str) -> Option<f64> {
        let cell = cell.trim();
        let is_plain = self == Decimal::Point || !cell.contains('.');
        let plain = is_plain.then(|| fast_float2::parse(cell).ok()).flatten();
        let number = plain.or_else(|| flag(cell)).or_else(|| self.grouped(cell));
        number.filter(|x| x.is_finite())
    }

    /// A number that may have its thousands grouped.
    fn grouped(self, cell: &str) -> Option<f64> {
        if !cell.starts_with(|c: char| c.is_ascii_digit() || "+-\u{2212}.,".contains(c)) {
            return None;
        }
        let cell = cell.replace('\u{2212}', "-");
        let (whole, fraction) = cell.split_once(self.mark() as char).unwrap_or((&cell, ""));
        let other = if self == Decimal::Point { ',' } else { '.' };
        let groups: Vec<&str> = whole
            .split([other, ' ', '\u{a0}', '\u{202f}', '\''])
            .collect();
        if let [lead, later @ ..] = &groups[..]
            && !later.is_empty()
        {
            let digits = |text: &str| text.bytes().all(|byte| byte.is_ascii_digit());
            let lead = lead.trim_start_matches(['-', '+']);
            let leads = (1..=3).contains(&lead.len()) && digits(lead) && !lead.starts_with('0');
            let follow = later.iter().all(|group| group.len() == 3 && digits(group));
            if !(leads && follow) {
                return None;
            }
        }
        let mut text = groups.concat();
        if !fraction.is_empty() {
            text = format!("{text}.{fraction}");
        }
        text.parse().ok()
    }

    /// The mark that most telling cells show, or `None` if no cell tells.
    pub(super) fn shown_by<'a>(cells: impl Iterator<Item = &'a str>) -> Option<Decimal> {
        let mut points = 0;
        let mut commas = 0;
        for cell in cells.filter(|cell| cell.contains(['.', ','])) {
            let number = split_unit(cell).map_or(cell, |(number, _)| number);
            match (Decimal::Point.parse(number), Decimal::Comma.parse(number)) {
                (Some(_), None) => points += 1,
                (None, Some(_)) => commas += 1,
                _ => {}
            }
        }
        match (points, commas) {
            (0, 0) => None,
            _ if points >= commas => Some(Decimal::Point),
            _ => Some(Decimal::Comma),
        }
    }
}

pub(super) fn is_number(cell: &str) -> bool {
    Decimal::Point
        .parse(cell)
        .or_else(|| Decimal::Comma.parse(cell))
        .is_some()
}

/// The number and the unit in a cell such as `40.5 °C` or `47%`.
pub(super) fn split_unit(cell: &str) -> Option<(&str, &str)> {
    let cell = cell.trim();
    let starts_unit = |&(at, c): &(usize, char)| {
        let is_exponent = matches!(c, 'e' | 'E')
            && cell[at + 1..].starts_with(|c: char| c.is_ascii_digit() || c == '-' || c == '+');
        !is_exponent && (c.is_alphabetic() || "%°‰℃℉\u{fffd}".contains(c))
    };
    let (at, _) = cell.char_indices().find(starts_unit)?;
    let (number, unit) = cell.split_at(at);
    let is_unit = unit.chars().count() <= 8
        && !unit.contains([',', ';', ':', '|', '\t', '_'])
        && unit.bytes().filter(u8::is_ascii_digit).count() <= 1;
    (is_unit && is_number(number)).then_some((number.trim_end(), unit))
}

/// How the cells of one column are written.
#[derive(Debug, Clone, Default)]
pub(super) struct Notation {
    /// With no known mark, a cell must read the same under both.
    pub decimal: Option<Decimal>,
    /// The unit that follows most of its numbers.
    pub unit: Option<String>,
}

impl Notation {
    pub fn of<'a>(cells: impl Iterator<Item = &'a str>, decimal: Option<Decimal>) -> Notation {
        let mut bare = 0;
        let mut units = Vec::new();
        for cell in cells {
            if is_number(cell) {
                bare += 1;
            } else if let Some((_, unit)) = split_unit(cell) {
                units.push(unit);
            }
        }
        Notation {
            decimal,
            unit: (units.len() > bare).then(|| units[0].to_owned()),
        }
    }

    /// The cell's value, NaN if it has none.
    pub fn read(&self, cell: &str, dialect: &Dialect) -> Result<f64> {
        if dialect.declares_missing(cell) {
            return Ok(BAD_READING);
        }
        let shown = || cell.trim().chars().take(40).collect::<String>();
        let mut number = cell;
        if let Some(expected) = &self.unit
            && let Some((before, unit)) = split_unit(cell)
        {
            ensure!(
                unit == expected,
                Data: "`{}` is not in `{expected}`, as the column's first value is", shown()
            );
            number = before;
        }
        let readings = match self.decimal {
            Some(decimal) => [decimal.parse(number), None],
            None => [Decimal::Point, Decimal::Comma].map(|decimal| decimal.parse(number)),
        };
        match readings {
            [Some(point), Some(comma)] if point != comma => bail!(
                Data: "`{}` is ambiguous: it may be {point} or {comma}; set `decimal` to `point` \
                 or `comma`",
                shown()
            ),
            [Some(value), _] | [_, Some(value)] => Ok(value),
            _ if is_missing(cell) => Ok(f64::NAN),
            _ if is_number(number) => {
                bail!(Data: "`{}` has another decimal mark than the rest of the file", shown())
            }
            _ => bail!(
                Data: "`{0}` is not a number; if it means no reading, add `missing: [{0:?}]`",
                shown()
            ),
        }
    }
}
