//! Rows of results: typed records, and the cells they are stored as.

use serde::{Deserialize, Serialize};

/// The type of a column.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Type {
    /// True or false.
    Flag,
    /// A whole number.
    Whole,
    /// A real number.
    Real,
    /// Text.
    Text,
    /// A list of real numbers.
    Reals,
    /// A list of texts.
    Texts,
    /// A matrix, as a list of rows.
    Rows,
}

/// One value of a table.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub enum Cell {
    /// No value.
    #[default]
    Null,
    /// True or false.
    Flag(bool),
    /// A whole number.
    Whole(i64),
    /// A real number.
    Real(f64),
    /// Text.
    Text(String),
    /// A list of real numbers.
    Reals(Vec<f64>),
    /// A list of texts.
    Texts(Vec<String>),
    /// A matrix, as a list of rows.
    Rows(Vec<Vec<f64>>),
}

/// The name, type and meaning of a column.
#[derive(Debug, Clone, PartialEq)]
pub struct Column {
    /// Its name.
    pub name: String,
    /// Its type.
    pub kind: Type,
    /// Whether it tells a node's rows apart, as `horizon` does.
    pub is_key: bool,
    /// What it holds.
    pub meaning: &'static str,
}

impl Column {
    pub(crate) fn new(name: &str, kind: Type) -> Self {
        Column {
            name: name.to_owned(),
            kind,
            is_key: false,
            meaning: "",
        }
    }
}

impl Cell {
    /// Its value, if it is a number or a truth value.
    pub fn number(&self) -> Option<f64> {
        match *self {
            Cell::Flag(flag) => Some(f64::from(flag)),
            Cell::Whole(whole) => Some(whole as f64),
            Cell::Real(real) => Some(real),
            _ => None,
        }
    }

    /// Its text, or nothing if it is not text.
    pub fn text(&self) -> &str {
        if let Cell::Text(text) = self {
            text
        } else {
            ""
        }
    }

    /// Whether a user who typed `text` meant this value.
    pub fn matches(&self, text: &str) -> bool {
        match self {
            Cell::Whole(_) | Cell::Real(_) => {
                let typed = text.parse().ok().or_else(|| {
                    crate::expr::Expression::parse(text)
                        .ok()?
                        .evaluate(&[])
                        .ok()
                });
                typed == self.number()
            }
            _ => self.to_string() == text,
        }
    }

    /// The value with numbers cut to `digits` significant digits, or in full.
    pub fn display(&self, digits: Option<usize>) -> String {
        let list = |values: &[f64]| {
            format!(
                "[{}]",
                values
                    .iter()
                    .map(|&x| number(x, digits))
                    .collect::<Vec<_>>()
                    .join(", ")
            )
        };
        match self {
            Cell::Null => String::new(),
            Cell::Flag(flag) => flag.to_string(),
            Cell::Whole(whole) => whole.to_string(),
            Cell::Real(real) => number(*real, digits),
            Cell::Text(text) => text.clone(),
            Cell::Reals(values) => list(values),
            Cell::Texts(texts) => texts.join(", "),
            Cell::Rows(rows) => format!(
                "[{}]",
                rows.iter()
                    .map(|row| list(row))
                    .collect::<Vec<_>>()
                    .join(", ")
            ),
        }
    }
}

impl std::fmt::Display for Cell {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        f.write_str(&self.display(None))
    }
}

/// A number in its shortest spelling, rounded to `digits` significant digits if given.
pub fn number(value: f64, digits: Option<usize>) -> String {
    let rounded = digits
        .and_then(|digits| format!("{value:.*e}", digits.max(1) - 1).parse().ok())
        .unwrap_or(value);
    if rounded == 0.0 || (1e-4..1e7).contains(&rounded.abs()) {
        format!("{rounded}")
    } else {
        format!("{rounded:e}")
    }
}

/// A type that can fill a cell.
pub(crate) trait Value {
    const TYPE: Type;
    fn cell(self) -> Cell;
}

macro_rules! values {
    ($($type:ty => $kind:ident($convert:expr),)*) => {$(
        impl Value for $type {
            const TYPE: Type = Type::$kind;
            fn cell(self) -> Cell {
                Cell::$kind($convert(self))
            }
        }
    )*};
}

values! {
    bool => Flag(std::convert::identity),
    usize => Whole(|whole| whole as i64),
    f64 => Real(std::convert::identity),
    String => Text(std::convert::identity),
    Vec<f64> => Reals(std::convert::identity),
    Vec<String> => Texts(std::convert::identity),
}

impl<T: Value> Value for Option<T> {
    const TYPE: Type = T::TYPE;
    fn cell(self) -> Cell {
        self.map_or(Cell::Null, T::cell)
    }
}

/// A struct that is one row of a table.
pub(crate) trait Record {
    const NAMES: &[&str];
    fn columns() -> Vec<Column>;
    fn cells(self) -> Vec<Cell>;
}

/// Declares a `Record`: its fields give the columns' names, types and documentation.
/// The first `keys` fields tell a node's rows apart.
macro_rules! record {
    (
        $(#[doc = $doc:literal])*
        $visibility:vis struct $name:ident $(keys $keys:literal)? { $(#[doc = $meaning:literal] $field:ident: $type:ty,)* }
    ) => {
        $(#[doc = $doc])*
        #[derive(Debug, Clone, Default, PartialEq)]
        #[allow(rustdoc::broken_intra_doc_links)]
        $visibility struct $name { $(#[doc = $meaning] pub $field: $type,)* }

        impl $crate::table::Record for $name {
            const NAMES: &[&str] = &[$(stringify!($field)),*];

            fn columns() -> Vec<$crate::table::Column> {
                use $crate::table::{Column, Value};
                let mut columns = vec![$(
                    Column { meaning: $meaning.trim(), ..Column::new(stringify!($field), <$type as Value>::TYPE) }
                ),*];
                columns.iter_mut().take(0 $(+ $keys)?).for_each(|column| column.is_key = true);
                columns
            }

            fn cells(self) -> Vec<$crate::table::Cell> {
                vec![$($crate::table::Value::cell(self.$field)),*]
            }
        }
    };
}
pub(crate) use record;

/// A table in memory.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct Table {
    /// Its columns.
    pub columns: Vec<Column>,
    /// Its rows, with a cell for each column.
    pub rows: Vec<Vec<Cell>>,
}

impl Table {
    /// The position of a column.
    pub fn position(&self, name: &str) -> crate::Result<usize> {
        let names = self.columns.iter().map(|column| &column.name);
        names
            .clone()
            .position(|known| known == name)
            .ok_or_else(|| crate::error::unknown("column", name, names))
    }

    /// The position of a result column, which has the suffix `_result` if an axis took its name.
    pub fn result_position(&self, name: &str) -> Option<usize> {
        let is_named = |column: &Column| {
            column
                .name
                .strip_prefix(name)
                .is_some_and(|rest| rest.trim_start_matches("_result").is_empty())
        };
        self.columns.iter().rposition(is_named)
    }

    /// A row's cell in a result column; null if there is none.
    pub fn cell<'a>(&self, row: &'a [Cell], name: &str) -> &'a Cell {
        self.result_position(name)
            .and_then(|j| row.get(j))
            .unwrap_or(&Cell::Null)
    }

    /// The numbers in a column, NaN where there is none.
    pub fn numbers(&self, name: &str) -> crate::Result<Vec<f64>> {
        let j = self.position(name)?;
        Ok(self
            .rows
            .iter()
            .map(|row| row[j].number().unwrap_or(f64::NAN))
            .collect())
    }

    /// Keeps the rows that meet every condition, each written `column=value`.
    pub fn filter(mut self, conditions: &[String]) -> crate::Result<Table> {
        for condition in conditions {
            let (name, value) = condition
                .split_once('=')
                .ok_or_else(|| crate::error::error!("`{condition}` is not COLUMN=VALUE"))?;
            let j = self.position(name.trim())?;
            self.rows.retain(|row| row[j].matches(value.trim()));
        }
        Ok(self)
    }

    /// Keeps the columns at these positions, in this order.
    pub fn select(&self, positions: &[usize]) -> Table {
        Table {
            columns: positions.iter().map(|&j| self.columns[j].clone()).collect(),
            rows: self
                .rows
                .iter()
                .map(|row| positions.iter().map(|&j| row[j].clone()).collect())
                .collect(),
        }
    }
}

/// The items that share each value of `key`, in order of appearance.
pub(crate) fn grouped<T>(
    items: impl IntoIterator<Item = T>,
    key: impl Fn(&T) -> String,
) -> Vec<(String, Vec<T>)> {
    let mut groups: Vec<(String, Vec<T>)> = Vec::new();
    let mut positions = std::collections::HashMap::new();
    for item in items {
        let position = *positions.entry(key(&item)).or_insert_with_key(|key| {
            groups.push((key.clone(), Vec::new()));
            groups.len() - 1
        });
        groups[position].1.push(item);
    }
    groups
}
