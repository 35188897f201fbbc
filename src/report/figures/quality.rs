//! Charts of certificates, and of outcomes against them.

use std::collections::HashMap;

use serde::Deserialize;
use serde_json::Value;

use super::{CASES_TOGETHER, FEW, Rows, SPREAD, Subject, medians};
use crate::report::chart::{Axis, Chart, Mark, Series, Shape};
use crate::results::findings::{case_of, grouped};
use crate::table::Cell;

const MAX_DOTS: usize = 1500;
/// With more cases than this, the least singular value is drawn against its formula.
const MANY: usize = 30;
const LAYERS: [&str; 6] = [
    "c_dir",
    "c_fr",
    "c_rad",
    "state_iso",
    "lift_iso",
    "regression_iso",
];

impl<'a> Subject<'a> {
    pub(super) fn layers(&self) -> Chart {
        let mut series = Vec::new();
        for (name, rows) in self.groups(self.ok().collect()) {
            let layers = LAYERS.iter().enumerate();
            let values = layers.map(|(i, layer)| (i as f64, self.numbers(&rows, layer)));
            series.push(medians(&name, Mark::Dots, values));
        }
        series.push(Series::level("threshold", 1.0, [-0.4, 5.4]));
        let x = Axis {
            categories: LAYERS.map(String::from).into(),
            ..Axis::linear("layer")
        };
        let spread = if self.stage.nodes > FEW { SPREAD } else { "" };
        Chart::new(
            "Certificate layers",
            x,
            Axis::log("certificate / threshold"),
            series,
        )
        .noted(format!("A layer below the line is weak. {spread}"))
    }

    fn reals<'r>(&self, row: &'r [Cell], column: &str) -> &'r [f64] {
        match self.table.cell(row, column) {
            Cell::Reals(values) => values,
            _ => &[],
        }
    }

    pub(super) fn regression_spectrum(&self) -> Chart {
        let cases = self.cases();
        let mut series = Vec::new();
        for (case, rows) in &cases {
            let spectrum = self.reals(rows[0], "spectrum").iter().zip(1..);
            let points = spectrum.map(|(&value, i)| [f64::from(i), value]);
            series.push(Series::new(case, Mark::Both, points));
        }
        let longest = series.iter().map(|series| series.points.len()).max();
        let thresholds = cases
            .first()
            .map(|(_, rows)| self.reals(rows[0], "thresholds"));
        if let (Some(longest), Some([.., threshold])) = (longest, thresholds) {
            series.push(Series::level(
                "threshold",
                *threshold,
                [1.0, longest as f64],
            ));
        }
        let c_reg = |case: &(String, Rows)| self.number(case.1[0], "c_reg");
        let weakest = cases.iter().min_by(|a, b| c_reg(a).total_cmp(&c_reg(b)));
        let note = weakest.map(|(case, rows)| {
            let direction = self.table.cell(rows[0], "weakest");
            match case.as_str() {
                "" => format!("The weakest direction is {direction}."),
                _ => format!("The weakest direction, at {case}, is {direction}."),
            }
        });
        let x = Axis::linear("direction, weakest first");
        Chart::new("Regression spectrum", x, Axis::log("eigenvalue"), series)
            .noted(self.first_cases(&note.unwrap_or_default()))
    }

    pub(super) fn coverage(&self) -> Chart {
        let mut kept: Vec<_> = self.kept("coverage").collect();
        kept.dedup_by(|a, b| a.1 == b.1);
        let values =
            |column: &Value| Vec::<f64>::deserialize(&column["values"]).unwrap_or_default();
        let mut series = Vec::new();
        for (case, columns) in kept.iter().take(CASES_TOGETHER) {
            let name = if kept.len() > 1 { case } else { "" };
            let points = values(&columns[0]).into_iter().zip(values(&columns[1]));
            series.push(Series::new(name, Mark::Dots, points.map(Into::into)));
        }
        let axis = |j: usize| {
            let name = kept
                .first()
                .and_then(|(_, columns)| columns[j]["name"].as_str());
            Axis::linear(name.unwrap_or(""))
        };
        let note = "A sample of the rows. The model is a guess where there are none.";
        Chart::new("State coverage", axis(0), axis(1), series).noted(self.first_cases(note))
    }

    /// A dot for each row, coloured by `groups`.
    fn scatter(&self, rows: Rows<'a>, place: impl Fn(&[Cell]) -> [f64; 2]) -> Vec<Series> {
        let stride = rows.len().div_ceil(MAX_DOTS).max(1);
        let mut series = Vec::new();
        for (name, rows) in self.groups(rows) {
            let points = rows.iter().step_by(stride).map(|row| place(row));
            series.push(Series::new(name, Mark::Dots, points));
        }
        series
    }

    pub(super) fn identity(&self) -> Option<Chart> {
        if self.stage.nodes <= MANY {
            return None;
        }
        let series = self.scatter(self.ok().collect(), |row| {
            let square = self.number(row, "samples") * self.number(row, "c_reg");
            [square.sqrt(), self.number(row, "sigma_min")]
        });
        let x = Axis::log("sqrt(samples × c_reg)");
        let chart = Chart::new("Least singular value", x, Axis::log("sigma_min"), series);
        let note = "The two are equal by definition, so this is only a check.";
        Some(chart.noted(note).shaped(Shape::Square))
    }

    /// An outcome against the certificate of the data behind it.
    pub(super) fn outcome(&self, column: &str) -> Option<Chart> {
        let (quality, table) = self.quality.filter(|(quality, _)| quality.nodes > FEW)?;
        let own_position = |axis: &String| self.stage.axes.iter().position(|own| own == axis);
        let shared_axes: Vec<usize> = quality
            .axes
            .iter()
            .map(own_position)
            .collect::<Option<_>>()?;
        let mut certificates = HashMap::new();
        for row in &table.rows {
            certificates.insert(
                case_of(quality, row),
                table.cell(row, "regression_iso").number(),
            );
        }
        let certificate = |row: &[Cell]| {
            let labels: Vec<Cell> = shared_axes.iter().map(|&j| row[j].clone()).collect();
            *certificates.get(&case_of(quality, &labels))?
        };
        // Of a node's rows, the last is its longest rollout.
        let nodes = grouped(self.ok(), |row| case_of(self.stage, row));
        let last_rows = nodes.iter().filter_map(|(_, rows)| rows.last().copied());
        let series = self.scatter(last_rows.collect(), |row| {
            [
                certificate(row).unwrap_or(f64::NAN),
                self.number(row, column),
            ]
        });
        let title = format!("{column} against the certificate");
        let chart = Chart::new(
            title,
            Axis::log("regression_iso"),
            Axis::log(column),
            series,
        );
        Some(chart.noted("A dot for each case. A diverged case sits on the top edge."))
    }
}
