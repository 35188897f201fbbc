//! An axis fitted to its values.

use super::{Axis, shortened, width_of};
use crate::table::number;

/// The most categories that are named on an axis.
const MOST_NAMES: usize = 18;
/// The most decades of a logarithmic axis.
const MOST_DECADES: f64 = 20.0;

pub(super) struct Scale {
    is_log: bool,
    /// The ends, as logarithms if the axis is logarithmic.
    pub low: f64,
    pub high: f64,
    /// Each with its share of the axis.
    pub ticks: Vec<(f64, String)>,
}

/// The least and the greatest of the values that can be drawn.
pub(super) fn ends_of(values: impl IntoIterator<Item = f64>) -> [f64; 2] {
    let drawable = values.into_iter().filter(|x| x.abs() < 1e300);
    let widen = |[low, high]: [f64; 2], x: f64| [low.min(x), high.max(x)];
    drawable.fold([f64::INFINITY, f64::NEG_INFINITY], widen)
}

/// The least of 1, 2 or 5 times a power of ten that is at least `rough`.
fn round_step(rough: f64) -> f64 {
    let power = 10f64.powf(rough.log10().floor());
    let steps = [1.0, 2.0, 5.0, 10.0].map(|factor| factor * power);
    steps
        .into_iter()
        .find(|&step| step >= rough)
        .unwrap_or(rough)
}

impl Scale {
    /// It reaches beyond the values by the share `margin` of their range.
    pub fn fit(axis: &Axis, values: &[f64], margin: f64) -> Scale {
        let [least, most] = ends_of(values.iter().copied());
        let [least_positive, _] = ends_of(values.iter().copied().filter(|&x| x > 0.0));
        let is_log = axis.may_be_log && least >= 0.0 && most > 30.0 * least_positive;
        let [low, high] = match axis.categories.len() {
            0 if is_log => [
                least_positive.log10().max(most.log10() - MOST_DECADES),
                most.log10(),
            ],
            0 if least <= most => [least, most],
            0 => [0.0, 1.0],
            count => [-0.4, count as f64 - 0.6],
        };
        let margin = match high - low > 1e-9 * high.abs() {
            true => margin * (high - low),
            false => 0.1 * high.abs() + f64::from(high == 0.0),
        };
        Scale {
            is_log,
            low: low - margin,
            high: high + margin,
            ticks: Vec::new(),
        }
    }

    /// Gives it at most about `count` ticks, or its categories' names.
    pub fn mark(&mut self, axis: &Axis, count: f64) {
        let span = self.high - self.low;
        self.ticks.clear();
        if !axis.categories.is_empty() {
            let stride = axis.categories.len().div_ceil(MOST_NAMES);
            for (i, name) in axis.categories.iter().enumerate().step_by(stride) {
                let share = (i as f64 - self.low) / span;
                self.ticks.push((share, shortened(name, 16)));
            }
            return;
        }
        let step = round_step(span / count).max(if self.is_log { 1.0 } else { 0.0 });
        let multiples = (self.low / step).ceil() as i64..=(self.high / step).floor() as i64;
        for multiple in multiples.take(12) {
            let place = multiple as f64 * step;
            let value = if self.is_log {
                10f64.powf(place)
            } else {
                place
            };
            let share = (place - self.low) / span;
            self.ticks.push((share, number(value, Some(10))));
        }
    }

    /// The width of the longest tick label.
    pub fn widest(&self) -> f64 {
        let widths = self.ticks.iter().map(|tick| width_of(&tick.1));
        widths.fold(0.0, f64::max)
    }

    /// Whether the labels run into each other along an axis of this length.
    pub fn is_crowded(&self, length: f64) -> bool {
        let is_tight = |pair: &[(f64, String)]| {
            let needed = (width_of(&pair[0].1) + width_of(&pair[1].1)) / 2.0 + 4.0;
            (pair[1].0 - pair[0].0) * length < needed
        };
        self.ticks.windows(2).any(is_tight)
    }

    /// From 0 to 1. What lies beyond, such as zero on a log axis or a diverged error, goes to the edge.
    pub fn share(&self, value: f64) -> f64 {
        let place = if self.is_log && !value.is_nan() {
            value.max(0.0).log10()
        } else {
            value
        };
        ((place - self.low) / (self.high - self.low)).clamp(0.0, 1.0)
    }
}
