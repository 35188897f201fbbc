//! A planned experiment, for review before it is played.

use serde::Deserialize;

use super::axes::with_unit;
use crate::report::chart::{Axis, Chart, Mark, Series, Shape};
use crate::report::panel::Panel;

/// What a `select` stage retains of its plan.
#[derive(Deserialize)]
pub(super) struct Plan {
    time: Vec<f64>,
    time_unit: Option<String>,
    series: Vec<Course>,
}

#[derive(Deserialize)]
struct Course {
    name: String,
    unit: Option<String>,
    /// `input` or `output`.
    role: String,
    values: Vec<Option<f64>>,
    low: Option<f64>,
    high: Option<f64>,
}

impl Plan {
    pub fn panel(&self) -> Panel {
        let note =
            "The inputs to play and the outputs that the model expects, against their limits.";
        let charts = self.series.iter().map(|course| self.chart(course));
        Panel::new("The plan", note, charts.collect())
    }

    fn chart(&self, course: &Course) -> Chart {
        let is_input = course.role == "input";
        let mut points: Vec<[f64; 2]> = Vec::new();
        for (&time, value) in self.time.iter().zip(&course.values) {
            // An input is held until the next time.
            if let Some(&[_, held]) = points.last().filter(|_| is_input) {
                points.push([time, held]);
            }
            points.push([time, value.unwrap_or(f64::NAN)]);
        }
        let mut series = vec![Series::new("", Mark::Line, points)];
        for (name, limit) in [("lower limit", course.low), ("upper limit", course.high)] {
            series.extend(limit.map(|y| Series::level(name, y, self.time.iter().copied())));
        }
        let role = if is_input {
            "Planned input"
        } else {
            "Expected output"
        };
        let x = Axis::linear(with_unit("time", self.time_unit.as_deref()));
        let y = Axis::linear(with_unit(&course.name, course.unit.as_deref()));
        Chart::new(format!("{role} {}", course.name), x, y, series).shaped(Shape::Strip)
    }
}
