//! Charts of models and their predictions.

use std::f64::consts::PI;

use serde::Deserialize;

use super::responses::{self, Case};
use super::{CASES_TOGETHER, FEW, Rows, SPREAD, Subject, medians};
use crate::numerics::diagnose::{Doubt, Linear, Responses};
use crate::numerics::{Layout, Matrix, Model};
use crate::report::chart::{Axis, Chart, Mark, Series, Shape};
use crate::report::panel::Panel;
use crate::results::findings::grouped;
use crate::stages::Curves;
use crate::table::Cell;

/// The most states of a model whose poles are drawn.
const MOST_POLES: usize = 400;
/// The rows for which a response is followed, where the record's length is not known.
const LONGEST_RESPONSE: usize = 20_000;

/// A model that a search tried.
#[derive(Deserialize)]
struct Trial {
    observables: usize,
    coefficients: f64,
    nrmse: Option<f64>,
}

fn on_unit_circle(mut series: Vec<Series>) -> Chart {
    // Finely sampled modes crowd near 1, and then only that arc is drawn.
    let points = series.iter().flat_map(|series| &series.points);
    let distances = points.map(|[real, imaginary]| (real - 1.0).hypot(*imaginary));
    let reach = distances.fold(1e-3, f64::max);
    let arc = if reach < 0.5 { reach } else { PI };
    let angles = (-45..=45).map(|i| f64::from(i) * arc / 45.0);
    let circle = angles.map(|angle| [angle.cos(), angle.sin()]);
    series.push(Series::new("unit circle", Mark::Guide, circle));
    let x = Axis::linear("real part");
    Chart::new("Eigenvalues", x, Axis::linear("imaginary part"), series)
        .noted("A mode outside the circle grows without bound.")
        .shaped(Shape::Square)
}

fn poles(name: &str, model: &Model) -> Option<Series> {
    // Simplex coordinates have no operating point, but they have a matrix.
    let a: Matrix = Linear::of(model).map_or_else(|_| model.a(), |system| system.a);
    let values = (a.rows() <= MOST_POLES).then(|| a.eigenvalues().ok())??;
    let points = values.iter().map(|value| [value.re, value.im]);
    Some(Series::new(name, Mark::Dots, points))
}

/// The responses of some models that have the same columns.
fn responses_of(models: &[(String, Model)]) -> Vec<Panel> {
    let Some((_, first)) = models.first() else {
        return Vec::new();
    };
    let is_alike = |layout: &Layout| layout == &*first.layout;
    let mut found = Vec::new();
    for (name, model) in models.iter().filter(|(_, model)| is_alike(&model.layout)) {
        if let Ok(responses) = Responses::of(model, &Doubt::default(), LONGEST_RESPONSE) {
            found.push((name.clone(), responses));
        }
    }
    let cases = found.iter().map(|(name, responses)| Case {
        name: name.clone(),
        responses,
    });
    responses::panels(&first.layout, &cases.collect::<Vec<_>>())
}

pub(in crate::report) fn of_model(model: &Model) -> Vec<Panel> {
    let mut panels = responses_of(&[(String::new(), model.clone())]);
    let poles = on_unit_circle(Vec::from_iter(poles("", model)));
    panels.push(Panel::plain(vec![poles]));
    panels
}

/// A model's curve, sent to the chart's edge where it is far from the `given` one.
fn within_sight(curves: &Curves, values: &[f64], given: &[f64]) -> Vec<[f64; 2]> {
    let low = given.iter().copied().fold(f64::NAN, f64::min);
    let high = given.iter().copied().fold(f64::NAN, f64::max);
    let reach = if high > low {
        high - low
    } else {
        1.0 + 2.0 * high.abs()
    };
    let visible = |y: f64| match (low - reach..=high + reach).contains(&y) {
        true => y,
        false => f64::INFINITY.copysign(y),
    };
    let points = curves.time.iter().zip(values);
    points.map(|(&time, &y)| [time, visible(y)]).collect()
}

impl Subject<'_> {
    pub(super) fn modes(&self) -> Chart {
        let point = |row: &Vec<Cell>| ["real", "imaginary"].map(|part| self.number(row, part));
        let series = |(case, rows): (String, Rows)| {
            Series::new(case, Mark::Dots, rows.into_iter().map(point))
        };
        on_unit_circle(self.cases().into_iter().map(series).collect()).noted(self.first_cases(""))
    }

    pub(super) fn curves(&self, given: &str, title: &str) -> Vec<Chart> {
        let mut kept = Vec::new();
        for (case, value) in self.kept("curves").take(CASES_TOGETHER) {
            kept.extend(Curves::from_json(value).map(|curves| (case, curves)));
        }
        let Some((_, first)) = kept.first() else {
            return Vec::new();
        };
        let mut charts = Vec::new();
        for (j, (name, wanted, _)) in first.series.iter().enumerate() {
            let points = first.time.iter().zip(wanted).map(|(&time, &y)| [time, y]);
            let mut series = vec![Series::new(given, Mark::Band, points)];
            let bits = |values: &[f64]| values.iter().map(|y| y.to_bits()).collect::<Vec<_>>();
            for (case, curves) in &kept {
                let Some((_, own_wanted, found)) = curves.series.get(j) else {
                    continue;
                };
                if bits(own_wanted) == bits(wanted) {
                    let case = if case.is_empty() { "model" } else { case };
                    let points = within_sight(curves, found, wanted);
                    series.push(Series::new(case, Mark::Line, points));
                }
            }
            let title = format!("{title}: {name}");
            let chart = Chart::new(title, Axis::linear("time"), Axis::linear(name), series);
            let note = self.first_cases("A curve that leaves the picture runs along its edge.");
            charts.push(chart.noted(note));
        }
        charts
    }

    pub(super) fn horizons(&self) -> Chart {
        let ahead = self
            .ok()
            .filter(|row| *self.table.cell(row, "horizon") != Cell::Null);
        let rollouts = grouped(ahead, |row| self.table.cell(row, "rollout").to_string());
        // Results of 0.1.0 have only the figure in raw units.
        let has_nrmse = self.table.result_position("nrmse").is_some();
        let error = if has_nrmse { "nrmse" } else { "rmse" };
        let mut series = Vec::new();
        for (rollout, rows) in &rollouts {
            for (group, rows) in self.groups(rows.clone()) {
                let name = match rollouts.len() {
                    1 => group,
                    _ => format!("{rollout} {group}"),
                };
                let steps = grouped(rows, |row| self.table.cell(row, "horizon").to_string());
                let errors = steps
                    .iter()
                    .map(|(_, rows)| (self.number(rows[0], "horizon"), self.numbers(rows, error)));
                series.push(medians(&name, Mark::Both, errors));
            }
        }
        series.retain(|series| series.points.len() > 1);
        let spread = if self.stage.nodes > FEW { SPREAD } else { "" };
        let y = Axis::log(error.to_uppercase());
        Chart::new("Error by horizon", Axis::log("steps ahead"), y, series)
            .noted(format!("A diverged rollout sits on the top edge. {spread}"))
    }

    fn models(&self) -> Vec<(String, Model)> {
        let kept = self.kept("model").take(CASES_TOGETHER);
        kept.filter_map(|(case, stored)| Some((case, Model::from_json(stored).ok()?)))
            .collect()
    }

    pub(super) fn poles(&self) -> Chart {
        let models = self.models();
        let series = models.iter().filter_map(|(case, model)| poles(case, model));
        on_unit_circle(series.collect())
    }

    pub(super) fn responses(&self) -> Vec<Panel> {
        responses_of(&self.models())
    }

    /// The first case's search: each model's error against its size.
    pub(super) fn search(&self) -> Option<Chart> {
        let (case, kept) = self.kept("candidates").next()?;
        let trials = Vec::<Trial>::deserialize(kept).ok()?;
        let dots = |name: &str, is_linear: bool| {
            let own = trials
                .iter()
                .filter(|trial| (trial.observables == 0) == is_linear);
            // Worse than predicting the mean is simply bad.
            let error = |trial: &Trial| trial.nrmse.filter(|&error| error < 2.0);
            let points =
                own.map(|trial| [trial.coefficients, error(trial).unwrap_or(f64::INFINITY)]);
            Series::new(name, Mark::Dots, points)
        };
        let chosen = self.number(self.ok().next()?, "validation_nrmse");
        let sizes = trials.iter().map(|trial| trial.coefficients);
        let series = vec![
            dots("linear", true),
            dots("nonlinear", false),
            Series::level("the chosen model", chosen, sizes),
        ];
        let title = format!("The search: error against size {case}");
        let y = Axis::log("validation error (NRMSE)");
        let note = "A dot for each model that was tried; 1 is no better than the outputs' mean.";
        Some(Chart::new(title.trim_end(), Axis::log("coefficients"), y, series).noted(note))
    }
}
