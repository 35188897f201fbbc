//! The artifact of a stage whose figure is a model's course over time.

use serde::{Deserialize, Serialize};

use crate::engine::Artifact;
use crate::numerics::Matrix;

/// A few hundred points for the report to draw: for each name, the measured or wanted values and the model's.
#[derive(Default, Serialize, Deserialize)]
pub(crate) struct Curves {
    pub time: Vec<f64>,
    pub series: Vec<(String, Vec<f64>, Vec<f64>)>,
}

impl Curves {
    /// Reads retained curves. JSON has only null for a missing reading and for a diverged model.
    pub(crate) fn from_json(retained: &serde_json::Value) -> Option<Curves> {
        type Values = Vec<Option<f64>>;
        let filled = |values: Values, absent: f64| -> Vec<f64> {
            values.into_iter().map(|x| x.unwrap_or(absent)).collect()
        };
        let mut curves = Curves {
            time: Vec::deserialize(&retained["time"]).ok()?,
            series: Vec::new(),
        };
        let series = Vec::<(String, Values, Values)>::deserialize(&retained["series"]).ok()?;
        for (name, given, found) in series {
            let found = filled(found, f64::INFINITY);
            curves.series.push((name, filled(given, f64::NAN), found));
        }
        Some(curves)
    }

    pub(super) fn of<'a>(
        names: impl Iterator<Item = &'a String>,
        dt: f64,
        [given, found]: [&Matrix; 2],
    ) -> Curves {
        let rows = || (0..given.rows()).step_by(given.rows().div_ceil(400).max(1));
        let column = |values: &Matrix, j: usize| rows().map(|k| values[(k, j)]).collect();
        let series = names
            .take(6)
            .enumerate()
            .map(|(j, name)| (name.clone(), column(given, j), column(found, j)))
            .collect();
        Curves {
            time: rows().map(|k| (k + 1) as f64 * dt).collect(),
            series,
        }
    }
}

impl Artifact for Curves {}
