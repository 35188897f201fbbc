//! Axis labels from the names and units in a log's header.

use crate::numerics::Layout;
use crate::report::chart::Axis;

/// As in `level (cm)`.
pub(super) fn with_unit(name: &str, unit: Option<&str>) -> String {
    let is_stated = |unit: &&str| {
        let spellings = [format!("({unit})"), format!("[{unit}]")];
        spellings.iter().any(|spelling| name.contains(spelling))
    };
    match unit.filter(|unit| !is_stated(unit)) {
        Some(unit) => format!("{name} ({unit})"),
        None => name.into(),
    }
}

pub(super) fn column_axis(layout: &Layout, name: &str) -> Axis {
    Axis::linear(with_unit(name, layout.unit(name)))
}

/// Turns rows into time.
pub(super) struct Clock<'a> {
    pub dt: f64,
    /// `None` if the log has a time that it gives no unit.
    pub unit: Option<&'a str>,
}

impl<'a> Clock<'a> {
    pub fn of(layout: &'a Layout) -> Clock<'a> {
        let dt = layout.dt.unwrap_or(1.0);
        let stated = layout.time.as_deref().and_then(|time| layout.unit(time));
        let counts_rows = layout.dt.is_none() || dt == 1.0 && stated.is_none();
        Clock {
            dt,
            unit: if counts_rows { Some("samples") } else { stated },
        }
    }

    pub fn at(&self, row: usize) -> f64 {
        row as f64 * self.dt
    }

    pub fn axis(&self, name: &str) -> Axis {
        Axis::linear(with_unit(name, self.unit))
    }

    /// What a rate is per.
    pub fn one_unit(&self) -> &str {
        match self.unit {
            Some("samples") => "sample",
            Some(unit) => unit,
            None => "unit of time",
        }
    }

    pub fn frequency_axis(&self) -> Axis {
        Axis::log(match self.one_unit() {
            "s" => "frequency (Hz)".into(),
            unit => format!("cycles per {unit}"),
        })
    }
}
