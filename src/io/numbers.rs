//! Numbers as people write them.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::error::{Result, bail};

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
pub(super) fn is_missing(cell: &str) -> bool {
    ["", "nan", "na", "n/a", "#n/a", "null", "none"]
        .iter()
        .any(|word| cell.trim().eq_ignore_ascii_case(word))
}

impl Decimal {
    pub(super) fn mark(self) -> u8 {
        if self == Decimal::Point { b'.' } else { b',' }
    }

    /// The finite number in `cell`; `true` and `false` are 1 and 0.
    pub(super) fn parse(self, cell: &str) -> Option<f64> {
        let cell = cell.trim().replace('\u{2212}', "-");
        if let Ok(flag) = cell.to_ascii_lowercase().parse::<bool>() {
            return Some(f64::from(flag));
        }
        let (whole, fraction) = cell.split_once(self.mark() as char).unwrap_or((&cell, ""));
        let other = if self == Decimal::Point { ',' } else { '.' };
        let groups: Vec<&str> = whole
            .split([other, ' ', '\u{a0}', '\u{202f}', '\''])
            .collect();
        let digits = |text: &str| text.bytes().all(|byte| byte.is_ascii_digit());
        let lead = groups[0].trim_start_matches(['-', '+']);
        let grouped = (1..=3).contains(&lead.len())
            && digits(lead)
            && !lead.starts_with('0')
            && groups[1..].iter().all(|g| g.len() == 3 && digits(g));
        let text = if fraction.is_empty() {
            groups.concat()
        } else {
            format!("{}.{fraction}", groups.concat())
        };
        (groups.len() == 1 || grouped)
            .then(|| text.parse().ok())
            .flatten()
            .filter(|x: &f64| x.is_finite())
    }

    /// The mark that most telling cells show, or `None` if no cell tells.
    pub(super) fn shown_by<'a>(cells: impl Iterator<Item = &'a str>) -> Option<Decimal> {
        let lead = cells.map(|cell| {
            i64::from(Decimal::Point.parse(cell).is_some())
                - i64::from(Decimal::Comma.parse(cell).is_some())
        });
        let (sum, telling) = lead.fold((0, false), |(sum, telling), lead| {
            (sum + lead, telling || lead != 0)
        });
        telling.then_some(if sum >= 0 {
            Decimal::Point
        } else {
            Decimal::Comma
        })
    }
}

pub(super) fn is_number(cell: &str) -> bool {
    Decimal::Point
        .parse(cell)
        .or_else(|| Decimal::Comma.parse(cell))
        .is_some()
}

/// The cell's value, NaN if it has none. With no known mark, a cell must read the same under both.
pub(super) fn read(cell: &str, decimal: Option<Decimal>) -> Result<f64> {
    let shown: String = cell.trim().chars().take(40).collect();
    let readings = decimal.map_or_else(
        || [Decimal::Point, Decimal::Comma].map(|d| d.parse(cell)),
        |d| [d.parse(cell), None],
    );
    match readings {
        [Some(point), Some(comma)] if point != comma => {
            bail!(
                "`{shown}` is ambiguous: it may be {point} or {comma}; set `decimal` to `point` or `comma`"
            )
        }
        [Some(value), _] | [_, Some(value)] => Ok(value),
        _ if is_missing(cell) => Ok(f64::NAN),
        _ if is_number(cell) => {
            bail!("`{shown}` has another decimal mark than the rest of the file")
        }
        _ => bail!("`{shown}` is not a number"),
    }
}
