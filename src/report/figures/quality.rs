//! Charts of certificates, and of outcomes against them.

use std::collections::HashMap;

use serde_json::Value;

use super::{FEW, Rows, SPREAD, Subject, level, medians};
use crate::report::chart::{Axis, Chart, Mark, Series};
use crate::results::findings::{case_of, grouped};
use crate::table::Cell;

const MAX_DOTS: usize = 1500;

impl<'a> Subject<'a> {
    pub(super) fn layers(&self) -> Chart {
        const LAYERS: [&str; 6] = [
            "c_dir",
            "c_fr",
            "c_rad",
            "state_iso",
            "lift_iso",
            "regression_iso",
        ];
        let of = |(name, rows): (String, Rows)| {
            medians(
                &name,
                Mark::Dots,
                LAYERS
                    .iter()
                    .zip(0..)
                    .map(|(layer, i)| (f64::from(i), self.numbers(&rows, layer))),
            )
        };
        let mut series: Vec<Series> = self
            .groups(self.ok().collect())
            .into_iter()
            .map(of)
            .collect();
        series.push(level("threshold", 1.0, [-0.4, 5.4].into_iter()));
        let note = format!(
            "A layer below the line is weak. {}",
            if self.stage.nodes > FEW { SPREAD } else { "" }
        );
        let x = Axis {
            categories: LAYERS.map(String::from).into(),
            ..Axis::linear("layer")
        };
        Chart {
            title: "Certificate layers".into(),
            note,
            x,
            y: Axis::log("certificate / threshold"),
            series,
            ..Default::default()
        }
    }

    pub(super) fn regression_spectrum(&self) -> Chart {
        let reals = |row: &[Cell], column: &str| {
            if let Cell::Reals(values) = self.table.cell(row, column) {
                values.clone()
            } else {
                Vec::new()
            }
        };
        let cases = self.cases();
        let of = |(case, rows): &(String, Rows)| {
            Series::new(
                case,
                Mark::Both,
                reals(rows[0], "spectrum")
                    .into_iter()
                    .zip(1..)
                    .map(|(value, i)| [f64::from(i), value]),
            )
        };
        let mut series: Vec<Series> = cases.iter().map(of).collect();
        let threshold = cases
            .first()
            .and_then(|(_, rows)| reals(rows[0], "thresholds").pop())
            .unwrap_or(f64::NAN);
        series.push(level(
            "threshold",
            threshold,
            series
                .iter()
                .flat_map(|series| &series.points)
                .map(|point| point[0]),
        ));
        let weakest = cases.iter().min_by(|a, b| {
            self.number(a.1[0], "c_reg")
                .total_cmp(&self.number(b.1[0], "c_reg"))
        });
        let weakest = weakest.map(|(case, rows)| {
            format!(
                "The weakest direction{} is {}.",
                if case.is_empty() {
                    String::new()
                } else {
                    format!(", at {case},")
                },
                self.table.cell(rows[0], "weakest")
            )
        });
        let (x, y) = (
            Axis::linear("direction, weakest first"),
            Axis::log("eigenvalue"),
        );
        Chart {
            title: "Regression spectrum".into(),
            note: self.first_cases(&weakest.unwrap_or_default()),
            x,
            y,
            series,
            ..Default::default()
        }
    }

    pub(super) fn coverage(&self) -> Chart {
        let mut kept: Vec<_> = self.kept("coverage").collect();
        kept.dedup_by(|a, b| a.1 == b.1);
        let values = |column: &Value| {
            serde_json::from_value::<Vec<f64>>(column["values"].clone()).unwrap_or_default()
        };
        let of = |(case, columns): &(String, &Value)| {
            Series::new(
                if kept.len() > 1 { case } else { "" },
                Mark::Dots,
                values(&columns[0])
                    .into_iter()
                    .zip(values(&columns[1]))
                    .map(Into::into),
            )
        };
        let [x, y] = [0, 1].map(|j| {
            Axis::linear(
                kept.first()
                    .and_then(|(_, columns)| columns[j]["name"].as_str())
                    .unwrap_or(""),
            )
        });
        let note =
            self.first_cases("A sample of the rows. The model is a guess where there are none.");
        Chart {
            title: "State coverage".into(),
            note,
            x,
            y,
            series: kept.iter().take(3).map(of).collect(),
            ..Default::default()
        }
    }

    /// A dot for each row, coloured by `groups`.
    fn scatter(&self, rows: Rows<'a>, place: impl Fn(&[Cell]) -> [f64; 2]) -> Vec<Series> {
        let stride = rows.len().div_ceil(MAX_DOTS).max(1);
        self.groups(rows)
            .into_iter()
            .map(|(name, rows)| {
                Series::new(
                    name,
                    Mark::Dots,
                    rows.iter().step_by(stride).map(|row| place(row)),
                )
            })
            .collect()
    }

    pub(super) fn identity(&self) -> Option<Chart> {
        let series = self.scatter(self.ok().collect(), |row| {
            [
                (self.number(row, "samples") * self.number(row, "c_reg")).sqrt(),
                self.number(row, "sigma_min"),
            ]
        });
        let (title, note) = (
            "Least singular value".into(),
            "The two are equal by definition, so this is only a check.".into(),
        );
        (self.stage.nodes > 30).then(|| Chart {
            title,
            note,
            x: Axis::log("sqrt(samples × c_reg)"),
            y: Axis::log("sigma_min"),
            series,
            is_square: true,
        })
    }

    /// An outcome against the certificate of the data behind it.
    pub(super) fn outcome(&self, column: &str) -> Option<Chart> {
        let (quality, table) = self.quality.filter(|(quality, _)| quality.nodes > FEW)?;
        let places: Vec<usize> = quality
            .axes
            .iter()
            .map(|axis| self.stage.axes.iter().position(|own| own == axis))
            .collect::<Option<_>>()?;
        let certificates: HashMap<String, f64> = table
            .rows
            .iter()
            .filter_map(|row| {
                Some((
                    case_of(quality, row),
                    table.cell(row, "regression_iso").number()?,
                ))
            })
            .collect();
        let certificate = |row: &[Cell]| {
            certificates
                .get(&case_of(
                    quality,
                    &places.iter().map(|&j| row[j].clone()).collect::<Vec<_>>(),
                ))
                .copied()
        };
        // Of a node's rows, the last is its longest rollout.
        let rows = grouped(self.ok(), |row| case_of(self.stage, row))
            .into_iter()
            .filter_map(|(_, rows)| rows.last().copied())
            .collect();
        let series = self.scatter(rows, |row| {
            [
                certificate(row).unwrap_or(f64::NAN),
                self.number(row, column),
            ]
        });
        let note = "A dot for each case. A diverged case sits on the top edge.".into();
        Some(Chart {
            title: format!("{column} against the certificate"),
            note,
            x: Axis::log("regression_iso"),
            y: Axis::log(column),
            series,
            ..Default::default()
        })
    }
}
