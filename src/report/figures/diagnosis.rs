//! The panels of a diagnosis: predictions, residual correlations, and the data itself.

use super::axes::{Clock, column_axis, with_unit};
use super::responses::{self, Case};
use crate::numerics::Layout;
use crate::numerics::diagnose::{Correlogram, Overview, Pictures, Prediction, Trace};
use crate::reading::{Row, counted, percent};
use crate::report::chart::{Axis, Chart, Mark, Series, Shape};
use crate::report::panel::Panel;

const BREAKS: &str = "gap or new episode";

/// `verdicts` has a row for each output.
pub(in crate::report) fn of_diagnosis(
    pictures: &Pictures,
    verdicts: &[Row],
    is_training_data: bool,
) -> Vec<Panel> {
    let layout = &pictures.layout;
    let mut panels = vec![predictions(pictures, verdicts, is_training_data)];
    let own = Case {
        name: String::new(),
        responses: &pictures.responses,
    };
    panels.extend(responses::panels(layout, &[own]));
    panels.push(correlations(pictures));
    panels.push(overview(layout, &pictures.overview));
    panels
}

fn timed(trace: &Trace, clock: &Clock) -> Vec<[f64; 2]> {
    let points = trace.points();
    points.map(|(row, value)| [clock.at(row), value]).collect()
}

fn breaks(rows: &[usize], clock: &Clock) -> Series {
    Series::rules(
        BREAKS,
        rows.iter().map(|&row| clock.at(row) - clock.dt / 2.0),
    )
}

fn thinning(trace: &Trace) -> String {
    match trace.stride {
        1 => String::new(),
        stride => format!(
            " Of every {} rows, the least and the greatest are drawn.",
            2 * stride
        ),
    }
}

fn predictions(pictures: &Pictures, verdicts: &[Row], is_training_data: bool) -> Panel {
    let layout = &pictures.layout;
    let clock = Clock::of(layout);
    let mut cells = Vec::new();
    for (prediction, &verdict) in pictures.predictions.iter().zip(verdicts) {
        let name = verdict.cell("state").text();
        let fit = verdict.cell("fit").number().filter(|fit| fit.is_finite());
        let fit = fit.map_or("no fit".into(), |fit| format!("fit {}", percent(fit)));
        let band = match verdict.cell("coverage").number() {
            Some(share) => format!("90% band (holds {:.0}% here)", 100.0 * share),
            None => "band that holds 90% of these errors".into(),
        };
        let predicted = timed(&prediction.predicted, &clock);
        let series = vec![
            Series::new(
                "measured",
                Mark::Measured,
                timed(&prediction.measured, &clock),
            ),
            Series::new(
                format!("model, and its {band}"),
                Mark::Shaded,
                predicted.clone(),
            )
            .with_intervals(band_around(&predicted, prediction)),
            breaks(&pictures.breaks, &clock),
        ];
        let title = format!("{name}: {fit}, {}", verdict.cell("grade"));
        let both = Chart::new(title, clock.axis("time"), column_axis(layout, name), series);

        let errors = timed(&prediction.error, &clock);
        let zero: Vec<[f64; 2]> = errors.iter().map(|&[time, _]| [time, 0.0]).collect();
        let series = Series::new("", Mark::Shaded, errors);
        let series = vec![series.with_intervals(band_around(&zero, prediction))];
        let title = format!("{name}: measured minus model");
        let y = Axis::linear(with_unit("error", layout.unit(name)));
        let error = Chart::new(title, clock.axis("time"), y, series);
        cells.push(vec![both.shaped(Shape::Record), error.shaped(Shape::Strip)]);
    }
    let mut note = match pictures.horizon {
        None => "The first readings set the model's state; then it sees only the inputs.".into(),
        Some(steps) => format!(
            "The model restarts from the readings every {}, and between sees only the inputs.",
            counted(steps, "step")
        ),
    };
    note += " Drag across a chart to zoom.";
    note.extend(
        pictures
            .predictions
            .first()
            .map(|first| thinning(&first.measured)),
    );
    let data = if is_training_data {
        "training"
    } else {
        "held-out"
    };
    Panel {
        heading: format!("Measured against predicted, on {data} data"),
        note,
        cells,
        ..Panel::default()
    }
}

/// The band around a curve. A thinned curve zigzags between extremes, and the band holds both.
fn band_around(curve: &[[f64; 2]], prediction: &Prediction) -> Vec<[f64; 3]> {
    let widths: Vec<f64> = prediction
        .half_width
        .points()
        .map(|point| point.1)
        .collect();
    // A band that grows without bound must not flatten the picture.
    let measured = || prediction.measured.points().map(|point| point.1);
    let range = measured().fold(f64::NAN, f64::max) - measured().fold(f64::NAN, f64::min);
    let widest = if range > 0.0 { range } else { f64::INFINITY };
    let run = if prediction.half_width.stride == 1 {
        1
    } else {
        2
    };
    let mut intervals = Vec::new();
    for (points, widths) in curve.chunks(run).zip(widths.chunks(run)) {
        let values = || points.iter().map(|point| point[1]);
        let width = widths.iter().copied().fold(f64::NAN, f64::max);
        let width = width.clamp(0.0, widest);
        let low = values().fold(f64::NAN, f64::min) - width;
        let high = values().fold(f64::NAN, f64::max) + width;
        intervals.push([points[0][0], low, high]);
    }
    intervals
}

fn correlations(pictures: &Pictures) -> Panel {
    let layout = &pictures.layout;
    let clock = Clock::of(layout);
    let chart = |title: String, correlogram: &Correlogram| {
        let lags = || correlogram.lags.iter().map(|&lag| lag as f64 * clock.dt);
        let points = lags()
            .zip(&correlogram.values)
            .map(|(lag, &value)| [lag, value]);
        let bounds = lags().map(|lag| [lag, -correlogram.bound, correlogram.bound]);
        // A least range, so that a correlation of no consequence also looks small.
        let range = Series::new("", Mark::Guide, [[f64::NAN, -0.2], [f64::NAN, 0.2]]);
        let series = vec![
            Series::new("", Mark::Shaded, points).with_intervals(bounds),
            range,
        ];
        let chart = Chart::new(
            title,
            clock.axis("lag"),
            Axis::linear("correlation"),
            series,
        );
        chart.shaped(Shape::Small)
    };
    let mut own = Vec::new();
    let mut crossed = Vec::new();
    for (output, prediction) in layout.states.iter().zip(&pictures.predictions) {
        if let Some(correlogram) = &prediction.autocorrelation {
            own.push(chart(
                format!("Error of {output} with its own past"),
                correlogram,
            ));
        }
        for (input, correlogram) in layout.inputs.iter().zip(&prediction.cross_correlations) {
            crossed.push(chart(
                format!("Error of {output} with {input}"),
                correlogram,
            ));
        }
    }
    own.extend(crossed);
    let note = "By chance, 99% of the values stay within the shaded bounds. An error that follows \
                its own past is not white noise. One that follows an input at positive lags shows \
                dynamics that the model misses, and at negative lags, feedback.";
    Panel {
        columns: layout.inputs.len().max(layout.states.len()),
        ..Panel::new("Residual correlations", note, own)
    }
}

pub(super) fn overview(layout: &Layout, overview: &Overview) -> Panel {
    let clock = Clock::of(layout);
    let marks = overview.suspects.iter().zip(&overview.missing);
    let mut charts = Vec::new();
    for ((name, trace), (suspects, missing)) in layout.names().zip(&overview.columns).zip(marks) {
        let mut training = timed(trace, &clock);
        let values = || training.iter().map(|point| point[1]);
        let low = values().fold(f64::INFINITY, f64::min);
        let high = values().fold(f64::NEG_INFINITY, f64::max);
        // A sentinel such as -9999 goes to the edge, and leaves the scale alone.
        let suspects = suspects.iter().map(|&(row, value)| match value {
            _ if value < low => [clock.at(row), f64::NEG_INFINITY],
            _ if value > high => [clock.at(row), f64::INFINITY],
            _ => [clock.at(row), value],
        });
        let missing = missing
            .iter()
            .map(|&row| [clock.at(row), f64::NEG_INFINITY]);
        let split = overview.held_out.map_or(f64::INFINITY, |row| clock.at(row));
        let held_out = training.split_off(training.partition_point(|point| point[0] < split));
        // One legend serves the whole panel.
        let named = |name| {
            if charts.is_empty() && split.is_finite() {
                name
            } else {
                ""
            }
        };
        let series = vec![
            Series::new(named("training"), Mark::Line, training),
            Series::new("suspect value, set aside", Mark::Dots, suspects),
            Series::new(named("held out"), Mark::Line, held_out),
            Series::new("no reading", Mark::Dots, missing),
            breaks(&overview.breaks, &clock),
        ];
        let role = if layout.states.contains(name) {
            "Output"
        } else {
            "Input"
        };
        let y = column_axis(layout, name);
        let chart = Chart::new(format!("{role} {name}"), clock.axis("time"), y, series);
        charts.push(chart.shaped(Shape::Strip));
    }
    let mut note = "Episodes, and the stretches between gaps, are laid end to end.".to_owned();
    note.extend(overview.columns.first().map(thinning));
    Panel::new("The data", note, charts)
}
