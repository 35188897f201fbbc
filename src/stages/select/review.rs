//! What a user needs to judge a plan before playing it: its row, its finding and its figure's data.

use serde_json::{Value, json};

use crate::numerics::Data;
use crate::numerics::sampling::{Objective, Selected};
use crate::reading::{Remark, Row, Rows};
use crate::table::{Cell, Record, number, record};

const FIGURE_POINTS: usize = 4000;
/// The most columns that a finding describes.
const DESCRIBED: usize = 8;

record! {
    /// A plan at a glance. Segments from a pool have none of it.
    pub struct Review {
        /// The time that the plan takes.
        duration: Option<f64>,
        /// The unit of that time, if the log states one.
        time_unit: Option<String>,
        /// The commands, then the states: the order of the next five lists.
        signals: Option<Vec<String>>,
        /// The value of each before the plan acts; for a command, its first value if that is unknown.
        initial: Option<Vec<f64>>,
        /// The least value of each. On a model, the states are predictions.
        lowest: Option<Vec<f64>>,
        /// The greatest value of each.
        highest: Option<Vec<f64>>,
        /// The lower limit of each, `margin` included.
        lower_limits: Option<Vec<f64>>,
        /// The upper limit of each.
        upper_limits: Option<Vec<f64>>,
        /// On a model with `given`: `c_reg`, or for an identified model `uncertainty`, the deviation of its predictions over its noise.
        objective: Option<String>,
        /// The objective of the given data.
        before: Option<f64>,
        /// The objective with the plan, if the plant does as predicted.
        after: Option<f64>,
        /// How many times better that is.
        expected_gain: Option<f64>,
    }
}

/// The columns of the commands, then of the states.
fn signal_columns(data: &Data) -> impl Iterator<Item = usize> + Clone {
    let states = data.layout.states.len();
    (states..states + data.layout.commands().len()).chain(0..states)
}

fn time_unit(data: &Data) -> Option<&str> {
    data.layout.unit(data.layout.time.as_ref()?)
}

impl Review {
    pub fn of(selected: &Selected) -> Review {
        let Selected {
            data,
            initial,
            limits,
            gain,
        } = selected;
        if limits.is_empty() {
            return Review::default();
        }
        let names: Vec<&String> = data.layout.names().collect();
        let ranges = data.ranges();
        let list = |value: &dyn Fn(usize) -> f64| Some(signal_columns(data).map(value).collect());
        Review {
            duration: data.layout.dt.map(|dt| dt * (data.rows() - 1) as f64),
            time_unit: time_unit(data).map(String::from),
            signals: Some(signal_columns(data).map(|j| names[j].clone()).collect()),
            initial: list(&|j| initial[j]),
            lowest: list(&|j| ranges[j][0]),
            highest: list(&|j| ranges[j][1]),
            lower_limits: list(&|j| limits[j][0]),
            upper_limits: list(&|j| limits[j][1]),
            objective: gain.map(|gain| match gain.objective {
                Objective::LeastEigenvalue => "c_reg".into(),
                Objective::Uncertainty => "uncertainty".into(),
            }),
            before: gain.map(|gain| gain.before),
            after: gain.map(|gain| gain.after),
            expected_gain: gain.and_then(|gain| gain.factor()),
        }
    }
}

fn reals(cell: Option<&Cell>) -> &[f64] {
    match cell {
        Some(Cell::Reals(values)) => values,
        _ => &[],
    }
}

/// The commands and the predicted states against their limits, from the cells of a `Review`.
pub(super) fn figure(data: &Data, review: &[Cell]) -> Value {
    let layout = &data.layout;
    let limit = |column: &str, i: usize| {
        let position = Review::NAMES.iter().position(|&name| name == column)?;
        let limit = reals(review.get(position)).get(i).copied();
        limit.filter(|limit| limit.is_finite())
    };
    let count = data.rows() as usize;
    let rows = (0..count).step_by(count.div_ceil(FIGURE_POINTS));
    let names: Vec<&String> = layout.names().collect();
    let mut series = Vec::new();
    for (i, j) in signal_columns(data).enumerate() {
        let values = data.values(j, &data.pieces()[0]);
        series.push(json!({
            "name": names[j],
            "unit": layout.unit(names[j]),
            "role": if j < layout.states.len() { "output" } else { "input" },
            "values": rows.clone().map(|k| values[k]).collect::<Vec<_>>(),
            "low": limit("lower_limits", i),
            "high": limit("upper_limits", i),
        }));
    }
    let time: Vec<f64> = rows.map(|k| k as f64 * layout.dt.unwrap_or(1.0)).collect();
    json!({"time": time, "time_unit": time_unit(data), "series": series})
}

pub(super) fn remark(row: Row) -> Option<Remark> {
    let Cell::Texts(signals) = row.cell("signals") else {
        return None;
    };
    let mut text = format!("a plan of {} steps", row.cell("rows").number()? - 1.0);
    if let Some(duration) = row.cell("duration").number() {
        let length = format!("{} {}", number(duration, Some(6)), row.cell("time_unit"));
        text += &format!(", lasting {}", length.trim_end());
    }
    let columns = ["initial", "lowest", "highest"].map(|column| reals(Some(row.cell(column))));
    for (i, signal) in signals.iter().enumerate().take(DESCRIBED) {
        let [initial, lowest, highest] = columns.map(|values| values.get(i).copied());
        let span = highest? - lowest?;
        let [initial, lowest, highest] =
            [initial?, lowest?, highest?].map(|value| rounded_to(span, value));
        text += &format!("; {signal} starts at {initial} and spans {lowest} to {highest}");
    }
    if row.has("objective") {
        let subject = match row.cell("objective").to_string().as_str() {
            "uncertainty" => "the predictions' uncertainty, over the noise,",
            _ => "c_reg",
        };
        let [before, after] = ["before", "after"].map(|column| row.shown(column));
        text += &format!("; {subject} is expected to go from {before} to {after}");
    }
    if row.has("expected_gain") {
        text += &format!(", a gain of {}", row.shown("expected_gain"));
    }
    Some(Remark::plain(text))
}

/// A value to the third digit of the span that it lies in, however far from zero that is.
fn rounded_to(span: f64, value: f64) -> String {
    if span <= 0.0 {
        return number(value, Some(6));
    }
    let step = 10_f64.powf(span.log10().ceil() - 3.0);
    number((value / step).round() * step + 0.0, Some(12))
}

pub(super) fn overview(rows: &Rows) -> Vec<Remark> {
    let has_gain = rows.all.iter().any(|row| row.has("expected_gain"));
    Vec::from_iter(has_gain.then(|| rows.median("expected gain", "expected_gain")))
}
