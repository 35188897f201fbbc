//! Compares records with what is computed now, each number against its own size.

use std::fmt::{self, Display};

use serde_json::Value;

use crate::audit::recompute::Subject;
use crate::audit::records::Recorded;
use crate::audit::releases;
use crate::engine::Node;
use crate::numerics::{Design, Model};
use crate::stages::{LiftStage, regression_of};
use crate::table::{Cell, number};

/// As a share of a number's size.
pub(super) const TOLERANCE: f64 = 1e-6;

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Standard {
    Exact,
    Close,
}

/// One number, or anything else as text.
#[derive(Clone, PartialEq)]
pub(super) enum Leaf {
    Number(f64),
    Text(String),
    /// A list whose length differs, so that its entries cannot be compared.
    Length(usize),
}

#[derive(Clone, PartialEq, Eq, Hash)]
pub(super) struct Place {
    /// A column, or the path to a retained field.
    pub name: String,
    /// The positions on the way to the leaf.
    pub within: Vec<usize>,
}

#[derive(Clone)]
pub(super) struct Difference {
    pub place: Place,
    pub then: Leaf,
    pub now: Leaf,
}

impl Display for Leaf {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Leaf::Number(x) => f.write_str(&number(*x, None)),
            Leaf::Length(length) => write!(f, "a list of {length}"),
            Leaf::Text(text) if text.is_empty() => f.write_str("empty"),
            Leaf::Text(text) => write!(f, "{text:.60}"),
        }
    }
}

impl Display for Difference {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let Difference { place, then, now } = self;
        write!(f, "`{}` is {then} on record, and {now} now", place.name)
    }
}

/// Walks two values side by side.
struct Walk {
    standard: Standard,
    place: Place,
    found: Vec<Difference>,
    /// The training range of each output of a retained model.
    spans: Vec<f64>,
}

impl Walk {
    fn new(standard: Standard) -> Walk {
        let place = Place {
            name: String::new(),
            within: Vec::new(),
        };
        Walk {
            standard,
            place,
            found: Vec::new(),
            spans: Vec::new(),
        }
    }

    fn differ(&mut self, then: Leaf, now: Leaf) {
        let place = self.place.clone();
        self.found.push(Difference { place, then, now });
    }

    fn texts(&mut self, then: impl Display, now: impl Display) {
        self.differ(Leaf::Text(then.to_string()), Leaf::Text(now.to_string()));
    }

    /// `floor` gives the difference that is rounding error whatever the numbers' size.
    fn numbers(&mut self, then: f64, now: f64, floor: &dyn Fn(&Place) -> f64) {
        let gap = (then - now).abs();
        let is_same = then == now || then.is_nan() && now.is_nan();
        let is_close =
            || gap.is_finite() && (gap <= TOLERANCE * now.abs() || gap <= floor(&self.place));
        if !(is_same || self.standard == Standard::Close && is_close()) {
            self.differ(Leaf::Number(then), Leaf::Number(now));
        }
    }

    fn lists<T>(&mut self, then: &[T], now: &[T], mut compare: impl FnMut(&mut Walk, &T, &T)) {
        if then.len() != now.len() {
            return self.differ(Leaf::Length(then.len()), Leaf::Length(now.len()));
        }
        for (i, (then, now)) in then.iter().zip(now).enumerate() {
            self.place.within.push(i);
            compare(self, then, now);
            self.place.within.pop();
        }
    }

    fn cells(&mut self, then: &Cell, now: &Cell, floor: &dyn Fn(&Place) -> f64) {
        let reals = |walk: &mut Walk, then: &Vec<f64>, now: &Vec<f64>| {
            walk.lists(then, now, |walk, &then, &now| {
                walk.numbers(then, now, floor)
            });
        };
        match (then, now) {
            (Cell::Real(then), Cell::Real(now)) => self.numbers(*then, *now, floor),
            (Cell::Reals(then), Cell::Reals(now)) => reals(self, then, now),
            (Cell::Rows(then), Cell::Rows(now)) => self.lists(then, now, reals),
            _ if then != now => self.texts(then, now),
            _ => {}
        }
    }

    fn values(&mut self, then: &Value, now: &Value, floor: f64, is_this_code: bool) {
        match (then, now) {
            (Value::Object(_), Value::Object(_)) => self.fields(then, now, is_this_code),
            (Value::Array(items), Value::Array(others)) => {
                let floor = if floor > 0.0 {
                    floor
                } else {
                    list_floor(&self.place.name, now)
                };
                self.lists(items, others, |walk, then, now| {
                    walk.values(then, now, floor, is_this_code)
                });
            }
            // JSON writes what is not finite as null.
            (Value::Number(_) | Value::Null, Value::Number(_) | Value::Null) => {
                let real = |value: &Value| value.as_f64().unwrap_or(f64::INFINITY);
                let floor = self.covariance_floor().unwrap_or(floor);
                self.numbers(real(then), real(now), &|_| floor);
            }
            _ if then != now => self.texts(then, now),
            _ => {}
        }
    }

    /// An exact model's errors have a covariance of rounding errors.
    fn covariance_floor(&self) -> Option<f64> {
        match (self.place.name.as_str(), &self.place.within[..]) {
            ("model.error_covariance", &[i, j]) => {
                Some(1e-15 * self.spans.get(i)? * self.spans.get(j)?)
            }
            _ => None,
        }
    }

    fn fields(&mut self, then: &Value, now: &Value, is_this_code: bool) {
        let keys = |value: &Value| {
            value
                .as_object()
                .into_iter()
                .flatten()
                .map(|(key, _)| key.clone())
                .collect::<Vec<_>>()
        };
        let added = keys(now).into_iter().filter(|key| then.get(key).is_none());
        for key in keys(then).into_iter().chain(added) {
            let length = self.place.name.len();
            if length > 0 {
                self.place.name.push('.');
            }
            self.place.name.push_str(&key);
            match (then.get(&key), now.get(&key)) {
                (Some(then), Some(now)) => self.values(then, now, 0.0, is_this_code),
                (Some(_), None) => self.texts("present", "absent"),
                _ if is_this_code || releases::is_first_field(&self.place.name) => {
                    self.texts("absent", "present")
                }
                _ => {}
            }
            self.place.name.truncate(length);
        }
    }
}

fn largest(value: &Value) -> f64 {
    match value {
        Value::Array(items) => items.iter().map(largest).fold(0.0, f64::max),
        _ => value.as_f64().map_or(0.0, f64::abs),
    }
}

/// The entries of a model are each in a unit of their own. Those of a learned dictionary share one,
/// and so do the samples of a signal, which passes through zero.
fn list_floor(path: &str, list: &Value) -> f64 {
    let is_signal = !path.starts_with("model") && list[0].is_number();
    if is_signal || path.starts_with("model.dictionary") {
        1e-9 * largest(list)
    } else {
        0.0
    }
}

/// The rounding error of a cell that may well be zero, from the size of what it is computed from.
fn cell_floor(node: Node, place: &Place) -> Option<f64> {
    let column = place.name.as_str();
    match Subject::of(node) {
        Some(Subject::Certificate) => Some(1e-12),
        Some(Subject::Spectrum | Subject::Risk) => Some(1e-9),
        Some(Subject::Fit) => fit_floor(node, place),
        _ if node.task::<LiftStage>().is_some() || column == "simplex_violation" => Some(1e-9),
        _ if column == "state_violation" => {
            let model = node.input("model")?.get::<Model>().ok()?;
            let states = &model.range[..model.layout.states.len()];
            Some(
                1e-9 * states
                    .iter()
                    .map(|[low, high]| high - low)
                    .fold(0.0, f64::max),
            )
        }
        _ => None,
    }
}

/// Where a row of the model is exact, its error is the square root of a rounding error.
fn fit_floor(node: Node, place: &Place) -> Option<f64> {
    let source = node.input("design")?;
    let scale = &source.get::<Design>().ok()?.scale;
    let lift = regression_of(source).ok()?.lift;
    let features = lift.features();
    let size = match (place.name.as_str(), &place.within[..]) {
        ("b_stderr", &[_, i, j]) => scale.get(i)? / scale.get(features + j)?,
        ("one_step_lift_rmse", _) => scale[..features].iter().copied().fold(0.0, f64::max),
        ("one_step_state_rmse", _) => {
            let raw = |j: usize| scale[j] * lift.read_out(j)[1];
            (0..lift.embedding.states).map(raw).fold(0.0, f64::max)
        }
        _ => 0.0,
    };
    Some(1e-7 * size)
}

/// Both have a cell for each of the stage's columns; those that the records lack are passed over.
pub(super) fn of_rows(
    recorded: &Recorded,
    then: &[Vec<Cell>],
    now: &[Vec<Cell>],
    standard: Standard,
) -> Vec<Difference> {
    let node = recorded.node;
    let subject = Subject::of(node).filter(|_| standard == Standard::Close);
    let floor = |place: &Place| cell_floor(node, place).unwrap_or(0.0);
    let mut walk = Walk::new(standard);
    walk.place.name.push_str("rows");
    walk.lists(then, now, |walk, then, now| {
        for &j in &recorded.columns.positions {
            let column = &node.stage.columns[j].name;
            let is_filled = then[j] != Cell::Null && now[j] != Cell::Null;
            if !(is_filled && subject.is_some_and(|subject| subject.vouches_for(column))) {
                walk.place.name.clone_from(column);
                walk.cells(&then[j], &now[j], &floor);
            }
        }
    });
    walk.found
}

/// Of what is retained. Another release may have retained fewer fields.
pub(super) fn of_values(
    then: &Value,
    now: &Value,
    standard: Standard,
    is_this_code: bool,
) -> Vec<Difference> {
    let mut walk = Walk::new(standard);
    let limits = |name: &str| {
        now["model"][name]
            .as_array()
            .into_iter()
            .flatten()
            .filter_map(Value::as_f64)
    };
    let ranges = limits("training_low").zip(limits("training_high"));
    walk.spans = ranges.map(|(low, high)| high - low).collect();
    walk.values(then, now, 0.0, is_this_code);
    walk.found
}
