//! Holds the recorded certificates, fits and bounds against the second implementation.

use std::collections::{BTreeMap, HashSet};

use rayon::prelude::*;

use super::Check;
use super::plain::geometry::States;
use super::plain::regression::{self, Columns};
use super::plain::risk::Sample;
use super::plain::{Singular, Vectors, combination, inner, minus, square, svd, unit_vectors};
use super::records::{Recorded, Records};
use crate::engine::Run;
use crate::error::{Result, error, guarded};
use crate::numerics::fit::Method;
use crate::numerics::risk::{Bound, Joint};
use crate::numerics::{Data, Lift, Matrix, Model};
use crate::stages::{CertifyRisk, FitStage, data_of, lift_for, regression_of};
use crate::table::Cell;

/// The largest discrepancy that two correct implementations show, as a share of the figure's size.
const TOLERANCE: f64 = 1e-6;

/// The discrepancies of one row of a table.
struct Comparison<'a> {
    recorded: Recorded<'a>,
    row: &'a [Cell],
    /// The largest, with what it is about.
    worst: (f64, String),
}

fn rows_of(matrix: &Matrix) -> Vectors {
    matrix.iter_rows().map(<[f64]>::to_vec).collect()
}

fn transposed(rows: &[Vec<f64>]) -> Vectors {
    (0..rows.first().map_or(0, Vec::len))
        .map(|j| rows.iter().map(|row| row[j]).collect())
        .collect()
}

impl<'a> Comparison<'a> {
    fn cell(&self, column: &str) -> &'a Cell {
        self.recorded.table.cell(self.row, column)
    }

    fn number(&self, column: &str) -> f64 {
        self.cell(column).number().unwrap_or(f64::NAN)
    }

    fn vectors(&self, column: &str) -> Vectors {
        match self.cell(column) {
            Cell::Rows(rows) => rows.clone(),
            Cell::Reals(values) => vec![values.clone()],
            _ => Vec::new(),
        }
    }

    fn note(&mut self, discrepancy: f64, about: impl FnOnce() -> String) {
        let discrepancy = if discrepancy.is_nan() {
            f64::INFINITY
        } else {
            discrepancy
        };
        if discrepancy > self.worst.0 {
            self.worst = (discrepancy, self.recorded.fault(about()));
        }
    }

    /// Figures below `floor` are compared as if they were that large, since rounding is.
    fn compare(&mut self, column: &str, found: f64, floor: f64) {
        let given = self.number(column);
        self.note(
            (given - found).abs() / found.abs().max(floor).max(f64::MIN_POSITIVE),
            || format!("`{column}` is {given} on record, and recomputes to {found}"),
        );
    }
}

/// A design as the second implementation sees it.
struct Regression<'a> {
    lift: &'a Lift,
    data: &'a Data,
    columns: Columns,
    decomposed: Vec<Singular>,
}

impl Regression<'_> {
    fn certificates(&self, row: &mut Comparison) -> Result<()> {
        let Regression {
            lift,
            data,
            columns,
            decomposed,
        } = self;
        let (q, inputs, dependent) = (
            lift.features(),
            lift.embedding.inputs,
            lift.is_simplex() && columns.active(0..lift.features()).len() > 1,
        );
        let (features, states) = (
            svd(&columns.standardized(0..q)),
            States::of(lift, data, columns.count as usize)?,
        );
        let (spectrum, least) = (
            regression::spectrum(decomposed, dependent),
            |values: &[f64]| values.last().copied().unwrap_or(0.0),
        );
        let layers = [
            ("c_state", "state_iso", states.least),
            (
                "c_lift",
                "lift_iso",
                least(&regression::spectrum(&features, dependent)),
            ),
            ("c_reg", "regression_iso", least(&spectrum)),
        ];
        for ((name, ratio, value), threshold) in
            layers.into_iter().zip(row.vectors("thresholds").concat())
        {
            row.compare(name, value, 1e-10);
            row.compare(ratio, value / threshold, 1e-10 / threshold);
        }
        let total: f64 = spectrum.iter().sum();
        let entropy: f64 = spectrum
            .iter()
            .filter(|&&value| value > 0.0)
            .map(|value| -value / total * (value / total).ln())
            .sum();
        row.compare("samples", columns.count, 1.0);
        row.compare("active_dim", spectrum.len() as f64, 1.0);
        row.compare(
            "active_rank",
            regression::rank(decomposed).min(spectrum.len()) as f64,
            1.0,
        );
        row.compare(
            "sigma_min",
            (columns.count * least(&spectrum)).sqrt(),
            1e-5 * columns.count.sqrt(),
        );
        row.compare(
            "logdet",
            spectrum.iter().map(|value| (value + 1e-8).ln()).sum(),
            1.0,
        );
        if total > 0.0 {
            row.compare("effective_rank", entropy.exp(), 1.0);
        }
        if inputs > 0 {
            let varying = columns.standardized(q..q + inputs);
            row.compare(
                "c_input",
                if varying.len() < inputs {
                    0.0
                } else {
                    regression::excitation(&features, &varying)
                },
                1e-10,
            );
        }
        const COUNTED: [&str; 3] = ["c_dir", "c_fr", "c_rad"];
        let one_way = states.certificates(1e-9)?;
        let agrees = COUNTED
            .iter()
            .zip(one_way)
            .all(|(name, value)| (row.number(name) - value).abs() <= TOLERANCE * value);
        let other_way = if agrees {
            one_way
        } else {
            states.certificates(-1e-9)?
        };
        for (k, name) in COUNTED.into_iter().enumerate() {
            row.compare(
                name,
                row.number(name)
                    .max(one_way[k].min(other_way[k]))
                    .min(one_way[k].max(other_way[k])),
                1.0,
            );
        }
        let all = COUNTED
            .into_iter()
            .chain(layers.map(|layer| layer.1))
            .map(|name| row.number(name));
        row.compare("c_gpe", all.fold(f64::INFINITY, f64::min), 1e-10);
        Ok(())
    }

    fn fit(&self, row: &mut Comparison) -> Result<()> {
        let Regression {
            lift,
            data,
            columns,
            decomposed,
        } = self;
        let fit = &row
            .recorded
            .node
            .task::<FitStage>()
            .ok_or_else(|| error!("it is no fit"))?
            .0;
        let (p, q, a, b, offset) = (
            lift.regressors(),
            lift.features(),
            row.vectors("a"),
            row.vectors("b"),
            row.vectors("offset").concat(),
        );
        let rank = if fit.method == Method::Ridge {
            regression::rank(decomposed)
        } else {
            row.number("rank") as usize
        };
        let (mut error, mut size, mut departure) = (0.0, 0.0, 0.0f64);
        for i in 0..q {
            let (coefficients, target) = ([&a[i][..], &b[i]].concat(), &columns.centered[p + i]);
            let predicted = combination(&columns.centered, &coefficients);
            let bias = columns.means[p + i] - inner(&coefficients, &columns.means) - offset[i];
            let own_size = square(target) + 1e-6 * columns.means[p + i].powi(2) + 1e-24;
            (error, size) = (
                error + square(&minus(target, &predicted)) + bias * bias,
                size + own_size,
            );
            // Coefficients are compared by what they predict, since the data may leave some directions nearly free.
            let best = regression::fitted(decomposed, rank, fit.ridge / columns.count, target);
            departure = departure.max(
                ((square(&minus(&best, &predicted)) + bias * bias)
                    / if lift.is_simplex() { 1.0 } else { own_size })
                .sqrt(),
            );
        }
        // A Gram matrix gives the error's square to about twelve digits of the features' variance.
        let (given, found) = (row.number("one_step_lift_rmse"), (error / q as f64).sqrt());
        row.note(
            (given * given - found * found).abs() / (found * found).max(1e-4 * size / q as f64),
            || format!("`one_step_lift_rmse` is {given} on record, and recomputes to {found}"),
        );
        row.compare("spectral_norm", svd(&a)[0].value, 1e-10);
        let apart = |b: Vec<Option<Vec<f64>>>| {
            b.iter()
                .zip(transposed(&a))
                .filter_map(|(ours, theirs)| Some(square(&minus(ours.as_ref()?, &theirs)).sqrt()))
                .fold(0.0, f64::max)
        };
        let departure = match fit.method {
            Method::Ridge | Method::Truncated { .. } => departure,
            Method::Nlms { beta, epochs } => apart(
                regression::nlms(lift, data, beta, epochs)?
                    .into_iter()
                    .map(Some)
                    .collect(),
            ),
            Method::ClassMean => apart(Sample::of(lift, data, false)?.class_means(true)),
            // These search, so only the replay fixes their coefficients.
            Method::Tls | Method::Stable { .. } | Method::Multistep { .. } => 0.0,
        };
        row.note(departure, || {
            format!("its coefficients depart from the recomputed ones by {departure:.1e}")
        });
        Ok(())
    }
}

/// The `certify` and `fit` nodes of one design.
fn of_design(nodes: &[Recorded]) -> Result<Vec<(f64, String)>> {
    let source = regression_of(nodes[0].node.required("design")?)?;
    let (lift, data) = (&*source.lift, &*source.data()?);
    let columns = Columns::of_design(lift, data)?;
    let design = Regression {
        decomposed: svd(&columns.standardized(0..lift.regressors())),
        lift,
        data,
        columns,
    };
    let compare = |&recorded: &Recorded| {
        let mut row = Comparison {
            recorded,
            row: &recorded.rows[0],
            worst: Default::default(),
        };
        if recorded.node.stage.traits.name == "fit" {
            design.fit(&mut row)
        } else {
            design.certificates(&mut row)
        }
        .map(|()| row.worst)
    };
    nodes.iter().map(compare).collect()
}

fn of_risk(recorded: Recorded) -> Result<Vec<(f64, String)>> {
    let node = recorded.node;
    let CertifyRisk { risk, joint_cases } = node
        .task()
        .ok_or_else(|| error!("it is no risk certificate"))?;
    let (data, model) = (
        data_of(node, "data")?,
        node.input("model")
            .map(|model| model.get::<Model>())
            .transpose()?,
    );
    let model = model.as_deref().map(Model::lifted).transpose()?;
    let lift = model.as_ref().map_or_else(
        || lift_for(node.required("features")?, &data.layout),
        |model| Ok(model.lift.clone()),
    )?;
    let sample = Sample::of(&lift, &data, true)?;
    let (s_hat, t_hat, f_hat) = (
        sample.within_classes(true),
        sample.within_classes(false),
        sample.f_hat(),
    );
    let b = model.as_ref().map(|model| transposed(&rows_of(&model.a())));
    let (norm, loss) = b
        .as_ref()
        .map_or((0.0, 0.0), |b| (svd(b)[0].value, sample.loss(b)));
    let trained = model
        .as_ref()
        .and_then(|model| Some(&model.training.as_ref()?.current_means));
    let q_hat = risk
        .prototypes
        .as_ref()
        .or(trained)
        .map(|prototypes| sample.q_hat(&rows_of(prototypes)));
    let each_kappa = risk
        .bounds
        .iter()
        .filter(|bound| matches!(bound, Bound::Erm | Bound::Kl))
        .count();
    let statements = each_kappa * risk.kappa.len()
        + (risk.bounds.len() - each_kappa)
        + usize::from(model.is_some());
    let delta = risk.delta
        / if risk.joint == Joint::Statements(false) {
            1.0
        } else {
            (statements * joint_cases) as f64
        };

    let statements = risk
        .bounds
        .iter()
        .flat_map(|bound| risk.kappa.iter().map(move |kappa| (bound, kappa)));
    let compare = |((bound, kappa), row): ((&Bound, &crate::expr::Expression), &Vec<Cell>)| {
        let (mut row, kappa) = (
            Comparison {
                recorded,
                row,
                worst: Default::default(),
            },
            kappa.evaluate(&[("fitted", norm)])?,
        );
        let figures = [
            ("units", sample.units),
            ("delta_each", delta),
            ("kappa", kappa),
            ("s_hat", s_hat),
            ("t_hat", t_hat),
            ("f_hat", f_hat),
        ];
        figures
            .into_iter()
            .chain(q_hat.map(|q_hat| ("q_hat", q_hat)))
            .for_each(|(column, value)| row.compare(column, value, 1e-6));
        let (floor, ceiling) = (row.number("empirical_floor"), (1.0 + kappa).powi(2));
        let lower = match bound {
            Bound::Label => {
                sample.structural(s_hat, sample.distance_slack(f_hat, delta), kappa, delta)
            }
            Bound::Prototype => sample.structural(
                s_hat,
                sample.distance_slack(row.number("q_hat"), delta),
                kappa,
                delta,
            ),
            Bound::Centered => {
                sample.structural(s_hat, sample.centered_slack(t_hat, delta), kappa, delta)
            }
            Bound::Erm => sample.hoeffding(floor, ceiling, delta),
            Bound::Kl => sample.chernoff(floor, ceiling, delta, 0.0),
        };
        row.compare("lower", lower, 1.0);
        if matches!(bound, Bound::Erm | Bound::Kl) {
            let attained = sample.attained(kappa, floor);
            row.note((floor - attained).max(0.0), || {
                format!(
                    "`empirical_floor` is {floor}, and a predictor within kappa attains {attained}"
                )
            });
        }
        if let Some(b) = &b {
            let ceiling = b
                .iter()
                .flat_map(|row| {
                    unit_vectors(b.len())
                        .into_iter()
                        .map(|vertex| square(&minus(row, &vertex)))
                })
                .fold(0.0, f64::max);
            row.compare("vector_rmse", loss.sqrt(), 1.0);
            row.compare("upper", sample.chernoff(loss, ceiling, delta, 1.0), 1.0);
        }
        Ok(row.worst)
    };
    statements.zip(recorded.rows).map(compare).collect()
}

pub(super) fn check(records: &Records, run: &Run) -> Check {
    let is_covered = |recorded: &Recorded| {
        recorded.is_ok()
            && recorded.node.is_done()
            && ["certify", "fit", "certify-risk"].contains(&recorded.node.stage.traits.name)
    };
    let (mut groups, mut seen) = (BTreeMap::<usize, Vec<Recorded>>::new(), HashSet::new());
    for recorded in records.all(run).filter(is_covered).collect::<Vec<_>>() {
        // Twins of one key and one table need one look.
        if seen.insert((&recorded.provenance.node, &recorded.provenance.table)) {
            groups
                .entry(recorded.node.input("design").unwrap_or(recorded.node).id())
                .or_default()
                .push(recorded);
        }
    }
    let compare = |nodes: &Vec<Recorded>| {
        let found = guarded(|| {
            if nodes[0].node.stage.traits.name == "certify-risk" {
                of_risk(nodes[0])
            } else {
                of_design(nodes)
            }
        });
        found.unwrap_or_else(|cause| vec![(f64::INFINITY, nodes[0].fault(cause))])
    };
    let found: Vec<(f64, String)> = groups
        .values()
        .collect::<Vec<_>>()
        .into_par_iter()
        .flat_map_iter(compare)
        .collect();
    let largest = found.iter().map(|found| found.0).fold(0.0, f64::max);
    let summary = format!(
        "{} certificates, fits and bounds; the largest discrepancy is {largest:.1e}, of {TOLERANCE:e} allowed",
        found.len()
    );
    Check::new(
        "Independent recomputation",
        summary,
        found
            .into_iter()
            .filter(|found| found.0 > TOLERANCE)
            .map(|found| found.1)
            .collect(),
    )
}
