//! Step responses, Bode plots, and the table of gains and times.

use super::axes::{Clock, with_unit};
use crate::numerics::Layout;
use crate::numerics::diagnose::{Estimate, Estimates, Response, Responses};
use crate::report::chart::{Axis, Chart, Mark, Series, Shape};
use crate::report::panel::Panel;
use crate::table::{Cell, Column, Table, Type, number};

/// The standard deviations on either side that hold 90% of a normal distribution.
const SPREAD: f64 = 1.645;

/// A dead time of fewer rows is an effect of sampling.
const LEAST_DELAY: f64 = 0.25;

/// The responses of one model among those that are drawn together.
pub(super) struct Case<'a> {
    pub name: String,
    pub responses: &'a Responses,
}

/// Draws the models of one layout.
struct Painter<'a> {
    layout: &'a Layout,
    clock: Clock<'a>,
    cases: &'a [Case<'a>],
}

pub(super) fn panels(layout: &Layout, cases: &[Case]) -> Vec<Panel> {
    let Some(first) = cases.first().map(|case| case.responses) else {
        return Vec::new();
    };
    let is_named =
        |pair: &&Response| pair.output < layout.states.len() && pair.input < layout.inputs.len();
    let pairs: Vec<&Response> = first.pairs.iter().filter(is_named).collect();
    if pairs.is_empty() {
        return Vec::new();
    }
    let painter = Painter {
        layout,
        clock: Clock::of(layout),
        cases,
    };
    let doubt = match pairs[0].step.deviations.is_empty() {
        true => "",
        false => "Shading shows the 90% uncertainty from noise in the training data.",
    };
    let at = operating_point(layout, first);
    let mut steps = Panel {
        heading: "Step responses".into(),
        note: format!(
            "The change of each output for a small step of each input, per unit of \
                       that step{at}. {doubt}"
        ),
        columns: layout.inputs.len(),
        ..Panel::default()
    };
    let mut bode = Panel {
        heading: "Bode plots".into(),
        note: doubt.into(),
        columns: layout.inputs.len(),
        ..Panel::default()
    };
    for pair in &pairs {
        steps.cells.push(vec![painter.step(pair)]);
        bode.cells
            .push(vec![painter.gain(pair), painter.phase(pair)]);
    }
    let gains = Panel {
        heading: "Gains, time constants and dead times".into(),
        note: "The time constant and the dead time are those of a first-order lag that passes 28% \
               and 63% of the gain when the step response does. Settling is to within 5%, \
               and ± is the 90% uncertainty."
            .into(),
        table: Some(painter.table(&pairs)),
        ..Panel::default()
    };
    vec![steps, gains, bode]
}

/// As in `, at level = 3 cm, pump = 40 %`.
fn operating_point(layout: &Layout, responses: &Responses) -> String {
    let setting = |(name, &value): (&String, &f64)| {
        format!(
            "{} = {}",
            with_unit(name, layout.unit(name)),
            number(value, Some(5))
        )
    };
    let values = layout.names().zip(&responses.operating_point);
    let settings: Vec<String> = values.take(16).map(setting).collect();
    match settings.is_empty() {
        true => String::new(),
        false => format!(", at {}", settings.join(", ")),
    }
}

/// Each value with the reach of its uncertainty, if that is known.
fn reaches(estimates: &Estimates) -> impl Iterator<Item = (f64, f64)> {
    let pairs = estimates.values.iter().zip(&estimates.deviations);
    pairs.map(|(&value, deviation)| (value, SPREAD * deviation))
}

fn curve(name: &str, xs: &[f64], values: &[f64], ends: Vec<[f64; 2]>) -> Series {
    let mark = if ends.is_empty() {
        Mark::Line
    } else {
        Mark::Shaded
    };
    let points = xs.iter().zip(values).map(|(&x, &y)| [x, y]);
    let intervals = xs.iter().zip(ends).map(|(&x, [low, high])| [x, low, high]);
    Series::new(name, mark, points).with_intervals(intervals)
}

/// As in `2.5 ± 0.1`.
fn with_doubt(estimate: Estimate, factor: f64) -> String {
    let value = number(factor * estimate.value, Some(3));
    match estimate.deviation.filter(|&deviation| deviation > 0.0) {
        Some(deviation) => format!("{value} ± {}", number(factor * SPREAD * deviation, Some(2))),
        None => value,
    }
}

impl Painter<'_> {
    /// Each case's response of the same output to the same input.
    fn alike(&self, pair: &Response) -> impl Iterator<Item = (&Case<'_>, &Response)> {
        let wanted = (pair.output, pair.input);
        self.cases.iter().filter_map(move |case| {
            let mut pairs = case.responses.pairs.iter();
            Some((case, pairs.find(|own| (own.output, own.input) == wanted)?))
        })
    }

    fn chart(&self, what: &str, pair: &Response, axes: [Axis; 2], series: Vec<Series>) -> Chart {
        let input = &self.layout.inputs[pair.input];
        let output = &self.layout.states[pair.output];
        let [x, y] = axes;
        Chart::new(format!("{what}: {input} to {output}"), x, y, series).shaped(Shape::Small)
    }

    /// The unit of the output for each unit of the input, if the log states either.
    fn unit(&self, pair: &Response) -> Option<String> {
        let input = &self.layout.inputs[pair.input];
        let output = &self.layout.states[pair.output];
        match (self.layout.unit(output), self.layout.unit(input)) {
            (None, None) => None,
            (of_output, of_input) => Some(format!(
                "{} per {}",
                of_output.unwrap_or(output),
                of_input.unwrap_or(input)
            )),
        }
    }

    fn step(&self, pair: &Response) -> Chart {
        let mut series = Vec::new();
        for (case, own) in self.alike(pair) {
            let times: Vec<f64> = own.times.iter().map(|&row| self.clock.at(row)).collect();
            let values = &own.step.values;
            // Beyond this the response is simply unknown, and must still be visible.
            let widest = 3.0 * values.iter().fold(0.0, |peak: f64, y| peak.max(y.abs()));
            let ends = |(y, reach): (f64, f64)| [y - reach.min(widest), y + reach.min(widest)];
            let mut drawn = curve(
                &case.name,
                &times,
                values,
                reaches(&own.step).map(ends).collect(),
            );
            let last_at_rest = own.times.first().map_or(0, |row| row.saturating_sub(1));
            drawn
                .points
                .splice(0..0, [[0.0, 0.0], [self.clock.at(last_at_rest), 0.0]]);
            series.push(drawn);
        }
        let output = &self.layout.states[pair.output];
        let y = Axis::linear(self.unit(pair).unwrap_or_else(|| output.clone()));
        self.chart("Step", pair, [self.clock.axis("time"), y], series)
    }

    fn frequencies(&self, case: &Case) -> Vec<f64> {
        let cycles = case.responses.frequencies.iter();
        cycles.map(|cycles| cycles / self.clock.dt).collect()
    }

    fn gain(&self, pair: &Response) -> Chart {
        let decibels = |gain: f64| 20.0 * gain.log10();
        // Where the uncertainty exceeds the gain, the shading ends 20 dB from it.
        let ends = |(gain, reach): (f64, f64)| {
            [
                (gain - reach).max(0.1 * gain),
                (gain + reach).min(10.0 * gain),
            ]
            .map(decibels)
        };
        let draw = |(case, own): (&Case, &Response)| {
            let values: Vec<f64> = own.magnitude.values.iter().copied().map(decibels).collect();
            let ends = reaches(&own.magnitude).map(ends).collect();
            curve("", &self.frequencies(case), &values, ends)
        };
        let axes = [self.clock.frequency_axis(), Axis::linear("gain (dB)")];
        self.chart("Gain", pair, axes, self.alike(pair).map(draw).collect())
    }

    fn phase(&self, pair: &Response) -> Chart {
        // A dead time winds the phase on without end; two turns tell all that a design needs.
        const TURNS: f64 = 720.0;
        let draw = |(case, own): (&Case, &Response)| {
            let phases = &own.phase.values;
            let shown = phases
                .iter()
                .take_while(|&&phase| phase > phases[0] - TURNS)
                .count();
            let ends = |(y, reach): (f64, f64)| [y - reach.min(180.0), y + reach.min(180.0)];
            let ends = reaches(&own.phase).take(shown).map(ends).collect();
            let mut values = phases.clone();
            values[shown..].fill(f64::NAN);
            curve(&case.name, &self.frequencies(case), &values, ends)
        };
        let axes = [self.clock.frequency_axis(), Axis::linear("phase (degrees)")];
        self.chart("Phase", pair, axes, self.alike(pair).map(draw).collect())
    }

    /// The DC gain or, for an integrator, the rate at which the output then moves.
    fn steady_state(&self, pair: &Response) -> String {
        let unit = self
            .unit(pair)
            .map_or(String::new(), |unit| format!(" {unit}"));
        match (pair.gain, pair.slope) {
            (Some(gain), _) => format!("{}{unit}", with_doubt(gain, 1.0)),
            (None, Some(slope)) => format!(
                "none: integrates at {}{unit} per {}",
                with_doubt(slope, 1.0 / self.clock.dt),
                self.clock.one_unit()
            ),
            (None, None) => "does not settle".into(),
        }
    }

    fn table(&self, pairs: &[&Response]) -> Table {
        let timed = |name: &str| with_unit(name, self.clock.unit);
        let names = [
            "case".into(),
            "input".into(),
            "output".into(),
            "DC gain".into(),
            timed("time constant"),
            timed("dead time"),
            timed("settling time"),
            "overshoot".into(),
        ];
        let mut table = Table {
            columns: names
                .map(|name: String| Column::new(&name, Type::Text))
                .into(),
            rows: Vec::new(),
        };
        for (case, own) in pairs.iter().flat_map(|pair| self.alike(pair)) {
            let time = |estimate| with_doubt(estimate, self.clock.dt);
            let cells = [
                Some(case.name.clone()),
                Some(self.layout.inputs[own.input].clone()),
                Some(self.layout.states[own.output].clone()),
                Some(self.steady_state(own)),
                own.time_constant.map(time),
                own.dead_time.map(|dead| {
                    if dead.value < LEAST_DELAY {
                        "0".into()
                    } else {
                        time(dead)
                    }
                }),
                own.settling_time
                    .map(|row| number(self.clock.at(row), Some(3))),
                own.overshoot.map(|share| format!("{:.0}%", 100.0 * share)),
            ];
            table
                .rows
                .push(cells.map(|text| text.map_or(Cell::Null, Cell::Text)).into());
        }
        let first = usize::from(self.cases.iter().all(|case| case.name.is_empty()));
        table.select(&(first..table.columns.len()).collect::<Vec<_>>())
    }
}
