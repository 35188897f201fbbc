//! Charts of models and their predictions.

use serde_json::Value;

use super::{FEW, SPREAD, Subject, medians};
use crate::numerics::{Matrix, spectrum};
use crate::report::chart::{Axis, Chart, Mark, Series};
use crate::results::findings::grouped;
use crate::stages::Curves;
use crate::table::Cell;

pub(super) fn on_unit_circle(mut series: Vec<Series>) -> Chart {
    // Finely sampled modes crowd near 1, and then only that arc is drawn.
    let points = series.iter().flat_map(|series| &series.points);
    let reach = points
        .map(|[real, imaginary]| (real - 1.0).hypot(*imaginary))
        .fold(1e-3, f64::max);
    let arc = if reach < 0.5 {
        reach
    } else {
        std::f64::consts::PI
    };
    let circle = (-45..=45)
        .map(|i| (f64::from(i) * arc / 45.0).sin_cos())
        .map(|(sine, cosine)| [cosine, sine]);
    series.push(Series::new("unit circle", Mark::Guide, circle));
    let note = "A mode outside the circle grows without bound.".into();
    Chart {
        title: "Eigenvalues".into(),
        note,
        x: Axis::linear("real part"),
        y: Axis::linear("imaginary part"),
        series,
        is_square: true,
    }
}

impl Subject<'_> {
    pub(super) fn curves(&self, given: &str, title: &str) -> Vec<Chart> {
        // JSON has no infinity, so a diverged rollout comes back with nulls.
        let read = |(case, curves): (String, &Value)| {
            Some((
                case,
                serde_json::from_str::<Curves>(&curves.to_string().replace("null", "1e308"))
                    .ok()?,
            ))
        };
        let kept: Vec<(String, Curves)> = self.kept("curves").filter_map(read).take(3).collect();
        let Some((_, first)) = kept.first() else {
            return Vec::new();
        };
        let chart = |(j, (name, wanted, _)): (usize, &(String, Vec<f64>, Vec<f64>))| {
            let (low, high) = wanted.iter().fold((f64::NAN, f64::NAN), |(low, high), &x| {
                (low.min(x), high.max(x))
            });
            let reach = if high > low {
                high - low
            } else {
                1.0 + 2.0 * high.abs()
            };
            let against = |curves: &Curves, values: &[f64]| {
                let visible = |x: f64| {
                    if (low - reach..=high + reach).contains(&x) {
                        x
                    } else {
                        f64::INFINITY.copysign(x)
                    }
                };
                curves
                    .time
                    .iter()
                    .zip(values)
                    .map(|(&time, &x)| [time, visible(x)])
                    .collect::<Vec<_>>()
            };
            let alike = kept
                .iter()
                .filter(|(_, curves)| curves.series.get(j).is_some_and(|other| other.1 == *wanted));
            let found = alike.map(|(case, curves)| {
                Series::new(
                    if case.is_empty() { "model" } else { case },
                    Mark::Line,
                    against(curves, &curves.series[j].2),
                )
            });
            let series = [Series::new(given, Mark::Band, against(first, wanted))]
                .into_iter()
                .chain(found)
                .collect();
            let note = self.first_cases("A curve that leaves the picture runs along its edge.");
            Chart {
                title: format!("{title}: {name}"),
                note,
                x: Axis::linear("time"),
                y: Axis::linear(name),
                series,
                ..Default::default()
            }
        };
        first.series.iter().enumerate().take(4).map(chart).collect()
    }

    pub(super) fn horizons(&self) -> Chart {
        let ahead = self
            .ok()
            .filter(|row| *self.table.cell(row, "horizon") != Cell::Null);
        let rollouts = grouped(ahead, |row| self.table.cell(row, "rollout").to_string());
        let mut series = Vec::new();
        for (rollout, rows) in &rollouts {
            for (group, rows) in self.groups(rows.clone()) {
                let steps = grouped(rows, |row| self.table.cell(row, "horizon").to_string());
                let name = if rollouts.len() > 1 {
                    format!("{rollout} {group}")
                } else {
                    group
                };
                series.push(medians(
                    &name,
                    Mark::Both,
                    steps.iter().map(|(_, rows)| {
                        (self.number(rows[0], "horizon"), self.numbers(rows, "rmse"))
                    }),
                ));
            }
        }
        series.retain(|series| series.points.len() > 1);
        let note = format!(
            "A diverged rollout sits on the top edge. {}",
            if self.stage.nodes > FEW { SPREAD } else { "" }
        );
        Chart {
            title: "Error by horizon".into(),
            note,
            x: Axis::log("steps ahead"),
            y: Axis::log("RMSE"),
            series,
            ..Default::default()
        }
    }

    pub(super) fn models(&self) -> Vec<Chart> {
        let matrix = |value: &Value| {
            serde_json::from_value::<Matrix>(value.clone())
                .ok()
                .filter(|matrix| (1..=400).contains(&matrix.rows()))
        };
        let (mut poles, mut responses, mut labels) = (Vec::new(), Vec::new(), Default::default());
        for (case, model) in self.kept("model").take(3) {
            let Some(a) = matrix(&model["a"]) else {
                continue;
            };
            poles.push(Series::new(
                &case,
                Mark::Dots,
                a.eigenvalues()
                    .unwrap_or_default()
                    .iter()
                    .map(|value| [value.re, value.im]),
            ));
            let (Some(b), Some(c), Some(input)) = (
                matrix(&model["b"]),
                matrix(&model["c"]),
                model["inputs"][0].as_str(),
            ) else {
                continue;
            };
            let (dt, state) = (
                model["dt"].as_f64(),
                model["states"][0].as_str().unwrap_or(""),
            );
            let cycles = (0..120).map(|i| 0.5 * 10f64.powf(f64::from(i - 119) / 30.0));
            responses.push(Series::new(
                &case,
                Mark::Line,
                cycles.map(|cycles| {
                    [
                        cycles / dt.unwrap_or(1.0),
                        spectrum::gain([&a, &b, &c], cycles),
                    ]
                }),
            ));
            labels = (
                format!("Frequency response: {input} to {state}"),
                if dt.is_some() {
                    "cycles per unit of time"
                } else {
                    "cycles per step"
                },
            );
        }
        let note = self.first_cases("The gain of the linear model of the features.");
        vec![
            on_unit_circle(poles),
            Chart {
                title: labels.0,
                note,
                x: Axis::log(labels.1),
                y: Axis::log("gain"),
                series: responses,
                ..Default::default()
            },
        ]
    }
}
