//! A risk certificate.

use super::{Comparison, Examiner};
use crate::audit::plain::risk::{Sample, Side};
use crate::audit::plain::svd::singular_values;
use crate::audit::plain::{Vectors, minus, rows_of, square, transposed, unit_vectors};
use crate::engine::Node;
use crate::error::{Result, error};
use crate::numerics::Model;
use crate::numerics::risk::{Bound, Joint};
use crate::stages::{CertifyRisk, data_of, lift_for};

/// What all statements of one certificate share.
struct Statistics {
    sample: Sample,
    delta: f64,
    s_hat: f64,
    t_hat: f64,
    f_hat: f64,
    q_hat: Option<f64>,
    predictor: Option<Predictor>,
}

/// The certified model.
struct Predictor {
    norm: f64,
    loss: f64,
    /// The largest squared error that it can make.
    ceiling: f64,
}

impl Predictor {
    fn of(b: Vectors, sample: &Sample) -> Predictor {
        let vertices = unit_vectors(b.len());
        let mut ceiling = 0.0f64;
        for row in &b {
            for vertex in &vertices {
                ceiling = ceiling.max(square(&minus(row, vertex)));
            }
        }
        Predictor {
            loss: sample.loss(&b),
            norm: singular_values(b)[0],
            ceiling,
        }
    }
}

fn depends_on_kappa(bound: &Bound) -> bool {
    matches!(bound, Bound::Erm | Bound::Kl)
}

/// Each statement's share of the chance of being wrong.
fn delta_each(stage: &CertifyRisk, has_model: bool) -> f64 {
    let risk = &stage.risk;
    if risk.joint == Joint::Statements(false) {
        return risk.delta;
    }
    let count = |bound| {
        if depends_on_kappa(bound) {
            risk.kappa.len()
        } else {
            1
        }
    };
    let statements = risk.bounds.iter().map(count).sum::<usize>() + usize::from(has_model);
    risk.delta / (statements * stage.joint_cases) as f64
}

impl Statistics {
    fn of(node: Node, stage: &CertifyRisk) -> Result<Statistics> {
        let data = data_of(node, "data")?;
        let model = node.input("model").map(Node::get::<Model>).transpose()?;
        let model = model.as_deref().map(Model::lifted).transpose()?;
        let lift = match model {
            Some(model) => model.lift.clone(),
            None => lift_for(node.required("features")?, &data.layout)?,
        };
        let sample = Sample::of(&lift, &data, true)?;
        let trained = model.and_then(|model| Some(&model.training.as_ref()?.current_means));
        let prototypes = stage.risk.prototypes.as_ref().or(trained);
        Ok(Statistics {
            delta: delta_each(stage, model.is_some()),
            s_hat: sample.within_classes(Side::Next),
            t_hat: sample.within_classes(Side::Now),
            f_hat: sample.f_hat(),
            q_hat: prototypes.map(|prototypes| sample.q_hat(&rows_of(prototypes))),
            predictor: model.map(|model| Predictor::of(transposed(&rows_of(&model.a())), &sample)),
            sample,
        })
    }

    fn lower(&self, bound: &Bound, kappa: f64, floor: f64) -> f64 {
        let &Statistics {
            ref sample,
            delta,
            s_hat,
            ..
        } = self;
        let ceiling = (1.0 + kappa).powi(2);
        let slack = match bound {
            Bound::Erm => return sample.hoeffding(floor, ceiling, delta),
            Bound::Kl => return sample.chernoff(floor, ceiling, delta, 0.0),
            Bound::Label => sample.distance_slack(self.f_hat, delta),
            Bound::Prototype => sample.distance_slack(self.q_hat.unwrap_or(f64::NAN), delta),
            Bound::Centered => sample.centered_slack(self.t_hat, delta),
        };
        sample.structural(s_hat, slack, kappa, delta)
    }

    fn compare(&self, row: &mut Comparison, bound: &Bound, kappa: f64) {
        let figures = [
            ("units", self.sample.units),
            ("delta_each", self.delta),
            ("kappa", kappa),
            ("s_hat", self.s_hat),
            ("t_hat", self.t_hat),
            ("f_hat", self.f_hat),
        ];
        for (column, value) in figures
            .into_iter()
            .chain(self.q_hat.map(|q_hat| ("q_hat", q_hat)))
        {
            row.compare(column, value, 1e-6);
        }
        let floor = row.number("empirical_floor");
        row.compare("lower", self.lower(bound, kappa, floor), 1.0);
        if depends_on_kappa(bound) {
            let attained = self.sample.attained(kappa, floor);
            row.note((floor - attained).max(0.0), || {
                format!(
                    "`empirical_floor` is {floor}, and a predictor within kappa attains {attained}"
                )
            });
        }
        if let Some(Predictor { loss, ceiling, .. }) = self.predictor {
            row.compare("vector_rmse", loss.sqrt(), 1.0);
            row.compare(
                "upper",
                self.sample.chernoff(loss, ceiling, self.delta, 1.0),
                1.0,
            );
        }
    }
}

pub(super) fn check<'a>(examiner: &Examiner<'a>, node: Node<'a>) -> Result<()> {
    let stage: &CertifyRisk = node
        .task()
        .ok_or_else(|| error!(Internal: "it is no risk certificate"))?;
    let statistics = Statistics::of(node, stage)?;
    let norm = statistics
        .predictor
        .as_ref()
        .map_or(0.0, |predictor| predictor.norm);
    let mut rows = examiner.rows(node)?.into_iter();
    for bound in &stage.risk.bounds {
        for (kappa, mut row) in stage.risk.kappa.iter().zip(rows.by_ref()) {
            statistics.compare(&mut row, bound, kappa.evaluate(&[("fitted", norm)])?);
            examiner.conclude(row);
        }
    }
    Ok(())
}
