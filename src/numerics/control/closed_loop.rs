//! The loop: measure, command, update the observer, step the plant.

use super::lqr::Lqr;
use super::mpc::Mpc;
use super::plant::Plant;
use super::problem::{Problem, Situation};
use super::{Controller, Course, Performance, Tracking};
use crate::error::{Result, ensure};
use crate::expr::Expression;
use crate::numerics::model::Single;
use crate::numerics::random::{self, Stream};
use crate::numerics::systems::Formulas;
use crate::numerics::{Matrix, Model, Streams};
use crate::param::{self, Each, Seed};

/// A state has run away once it is this many times further from its training mean than anything
/// in the task: its training range, its start and its references.
const RUNAWAY: f64 = 1e6;
/// A command this close to a limit, as a share of its unit, is at it.
const AT_LIMIT: f64 = 2e-6;

enum Law<'a> {
    Mpc(Box<Mpc<'a>>),
    Lqr(Box<Lqr<'a>>),
}

impl Law<'_> {
    /// The commands within their limits, or `None` if the controller finds none.
    fn commands(&mut self, problem: &Problem, situation: &Situation) -> Option<Vec<f64>> {
        let mut commands = match self {
            Law::Mpc(mpc) => mpc.commands(situation)?,
            Law::Lqr(lqr) => lqr.commands(situation),
        };
        for (j, command) in commands.iter_mut().enumerate() {
            let [low, high] = problem.ranges.reachable(j, Some(situation.inputs[j]));
            *command = command.clamp(low, high);
        }
        commands.iter().all(|u| u.is_finite()).then_some(commands)
    }
}

pub(super) fn run(
    options: &Tracking,
    model: &Model,
    plant: &Plant,
    seed: &Seed,
) -> Result<(Performance, Course)> {
    let observing = model.state_space()?;
    let schedule = Schedule::new(options, model, plant.dt())?;
    let problem = Problem::new(options, model, plant, schedule.tracked.clone())?;
    let mut law = match options.controller {
        Controller::Mpc => Law::Mpc(Box::new(Mpc::new(&problem, options.horizon)?)),
        Controller::Lqr => Law::Lqr(Box::new(Lqr::new(&problem)?)),
    };
    let states = model.layout.states.len();
    let mut process = Noise::new("process", &options.process_noise, states, seed)?;
    let mut sensor = Noise::new("measurement", &options.measurement_noise, states, seed)?;
    let start = match &options.start {
        Some(start) => Some(start.sampler(states)?(
            &mut Streams::new(seed, "starts").stream(0),
        )),
        None => None,
    };

    let commands = problem.commands();
    let mut inputs = [&problem.rest, &model.input_means[commands..]].concat();
    schedule.set_disturbances(0, &mut inputs[commands..])?;
    let mut running = plant.started(start.as_deref(), &inputs);
    let mut outputs = running.outputs(&inputs);
    let mut measured = sensor.added_to(&outputs);
    let mut observer = Single::new(
        &*observing,
        inputs.len(),
        &observing.resting(&measured, &inputs),
    );
    let mut tally = Tally::new(&problem, &schedule, &outputs);
    for k in 0..options.steps {
        let known = problem.measures_first.then_some(&measured[..]);
        let situation = Situation {
            state: &problem.predictor.adopt(&observer.state(), known),
            measured: known,
            inputs: &inputs,
            references: schedule.references_from(k, options.horizon),
        };
        let Some(chosen) = law.commands(&problem, &situation) else {
            tally.performance.solver_failed = true;
            break;
        };
        inputs[..commands].copy_from_slice(&chosen);
        if !problem.measures_first {
            outputs = running.outputs(&inputs);
            measured = sensor.added_to(&outputs);
            tally.revise_last(&outputs);
        }
        observer.step(&inputs, Some(&measured));
        running.step(&inputs, k, process.draw().as_deref());

        if k + 1 < options.steps {
            schedule.set_disturbances(k + 1, &mut inputs[commands..])?;
        }
        outputs = running.outputs(&inputs);
        if tally.has_run_away(&outputs) {
            tally.performance.diverged = true;
            break;
        }
        if problem.measures_first {
            measured = sensor.added_to(&outputs);
        }
        tally.add(&chosen, &outputs);
    }
    Ok(tally.finish(&schedule))
}

/// The references and disturbances over time.
struct Schedule<'a> {
    tracked: Vec<usize>,
    /// A row for each step, to the end of the last horizon.
    references: Matrix,
    disturbances: Vec<Option<&'a Expression>>,
    dt: f64,
}

impl<'a> Schedule<'a> {
    fn new(options: &'a Tracking, model: &Model, dt: f64) -> Result<Self> {
        let layout = &model.layout;
        let default = Formulas::Listed(vec![Expression::parse("sin(t/2)")?]);
        let reference = options.reference.as_ref().unwrap_or(&default);
        let formulas = reference.for_names("state", &layout.states)?;
        let tracked: Vec<usize> = (0..formulas.len())
            .filter(|&j| formulas[j].is_some())
            .collect();
        ensure!(!tracked.is_empty(), "`reference` names no state");
        let rows = options.steps + options.horizon;
        let mut values = Vec::with_capacity(rows * tracked.len());
        for k in 0..rows {
            for formula in formulas.iter().flatten() {
                // The start is not scored, so a reference need not be defined there.
                values.push(value_at(formula, k.max(1), dt)?);
            }
        }
        let names = &layout.inputs[layout.commands().len()..];
        Ok(Schedule {
            references: Matrix::from_values(rows, tracked.len(), values),
            disturbances: param::by_name("disturbance", &options.disturbances, names)?,
            tracked,
            dt,
        })
    }

    fn references_from(&self, k: usize, horizon: usize) -> &[f64] {
        let width = self.tracked.len();
        &self.references.values()[k * width..][..(horizon + 1) * width]
    }

    /// Sets the disturbances that have a formula to their values at step `k`.
    fn set_disturbances(&self, k: usize, values: &mut [f64]) -> Result<()> {
        for (value, formula) in values.iter_mut().zip(&self.disturbances) {
            if let Some(formula) = formula {
                *value = value_at(formula, k, self.dt)?;
            }
        }
        Ok(())
    }
}

fn value_at(formula: &Expression, k: usize, dt: f64) -> Result<f64> {
    let value = formula.evaluate(&[("t", k as f64 * dt)])?;
    ensure!(
        value.is_finite(),
        "`{}` is not finite at step {k}",
        formula.text()
    );
    Ok(value)
}

/// Independent normal noise on each state.
struct Noise {
    deviations: Vec<f64>,
    stream: Stream,
}

impl Noise {
    fn new(kind: &str, deviations: &Each, states: usize, seed: &Seed) -> Result<Noise> {
        Ok(Noise {
            deviations: deviations.sizes(&format!("{kind}_noise"), states)?,
            stream: Streams::new(seed, &format!("{kind} noise")).stream(0),
        })
    }

    fn draw(&mut self) -> Option<Vec<f64>> {
        let is_any = self.deviations.iter().any(|&deviation| deviation > 0.0);
        let draw = |deviation: &f64| deviation * random::normal(&mut self.stream);
        is_any.then(|| self.deviations.iter().map(draw).collect())
    }

    fn added_to(&mut self, values: &[f64]) -> Vec<f64> {
        match self.draw() {
            Some(noise) => values.iter().zip(noise).map(|(x, e)| x + e).collect(),
            None => values.to_vec(),
        }
    }
}

/// The scores so far.
struct Tally<'a> {
    problem: &'a Problem<'a>,
    /// For each state, the distance from its training mean at which it has run away.
    runaway: Vec<f64>,
    performance: Performance,
    /// The tracked states after each step.
    values: Vec<f64>,
    /// How far the last row is beyond the state limits. Under feedthrough that row can still change.
    last_violation: f64,
}

impl<'a> Tally<'a> {
    fn new(problem: &'a Problem, schedule: &Schedule, start: &[f64]) -> Self {
        let means = &problem.model.output_means;
        let mut sizes = problem.model.half_ranges();
        sizes.truncate(means.len());
        for (j, size) in sizes.iter_mut().enumerate() {
            *size = size.max((start[j] - means[j]).abs());
        }
        for references in schedule.references.iter_rows() {
            for (&j, reference) in problem.tracked.iter().zip(references) {
                sizes[j] = sizes[j].max((reference - means[j]).abs());
            }
        }
        Tally {
            problem,
            runaway: sizes.iter().map(|size| RUNAWAY * size).collect(),
            performance: Performance::default(),
            values: Vec::new(),
            last_violation: 0.0,
        }
    }

    fn has_run_away(&self, outputs: &[f64]) -> bool {
        let means = &self.problem.model.output_means;
        !(0..outputs.len()).all(|j| (outputs[j] - means[j]).abs() <= self.runaway[j])
    }

    /// Counts a step: its commands, and the outputs that followed.
    fn add(&mut self, commands: &[f64], outputs: &[f64]) {
        let performance = &mut self.performance;
        let mut is_saturated = false;
        for (j, command) in commands.iter().enumerate() {
            let [low, high] = self.problem.ranges.inputs[j];
            is_saturated |= (command - low).min(high - command) <= AT_LIMIT * self.problem.units[j];
            performance.effort += (command - self.problem.rest[j]).powi(2);
        }
        performance.saturated += f64::from(is_saturated);
        performance.completed_steps += 1;
        performance.state_violation = performance.state_violation.max(self.last_violation);
        self.push(outputs);
    }

    /// Replaces the last outputs, which were found under the commands of the step before.
    fn revise_last(&mut self, outputs: &[f64]) {
        if let Some(kept) = self.values.len().checked_sub(self.problem.tracked.len()) {
            self.values.truncate(kept);
            self.push(outputs);
        }
    }

    fn push(&mut self, outputs: &[f64]) {
        let tracked = self.problem.tracked.iter();
        self.values.extend(tracked.map(|&j| outputs[j]));
        let limited = outputs.iter().zip(&self.problem.ranges.states);
        let beyond = limited.map(|(x, [low, high])| (x - high).max(low - x));
        self.last_violation = beyond.fold(0.0, f64::max);
    }

    fn finish(self, schedule: &Schedule) -> (Performance, Course) {
        let mut performance = self.performance;
        let tracked = self.problem.tracked.clone();
        let steps = performance.completed_steps;
        let values = Matrix::from_values(steps, tracked.len(), self.values);
        let references = schedule.references.part(1..steps + 1, 0..tracked.len());
        if performance.diverged {
            performance.tracking_rmse = Some(f64::INFINITY);
        } else if !performance.solver_failed {
            let errors = values.plus(-1.0, &references);
            let mean_square = |j: usize| {
                let squares = errors.iter_rows().map(|row| row[j] * row[j]);
                squares.sum::<f64>() / steps as f64
            };
            let squares: Vec<f64> = (0..tracked.len()).map(mean_square).collect();
            let pooled = squares.iter().sum::<f64>() / squares.len() as f64;
            performance.tracking_rmse = Some(pooled.sqrt());
            performance.rmse_by_state = Some(squares.into_iter().map(f64::sqrt).collect());
        }
        performance.effort /= steps.max(1) as f64;
        performance.saturated /= steps.max(1) as f64;
        performance.state_violation = performance.state_violation.max(self.last_violation);
        let names = &self.problem.model.layout.states;
        performance.tracked = tracked.iter().map(|&j| names[j].clone()).collect();
        let course = Course {
            tracked,
            references,
            values,
        };
        (performance, course)
    }
}
