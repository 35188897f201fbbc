//! The concentration inequalities that turn sample statistics into bounds. Each is clipped at zero.

use crate::numerics::statistics::bisect;

/// How much data stands behind a statement, and how sure it must be.
#[derive(Debug, Clone, Copy)]
pub struct Sample {
    /// The number of independent units.
    pub units: f64,
    /// The chance that the statement may be wrong.
    pub delta: f64,
}

impl Sample {
    /// log(2 / delta) / M: a structural bound spends half of delta on each of two estimates.
    fn radius(self) -> f64 {
        libm::log(2.0 / self.delta) / self.units
    }

    fn structural(self, successor_variance: f64, slack: f64, kappa: f64) -> f64 {
        ((successor_variance - (2.0 * self.radius()).sqrt())
            .max(0.0)
            .sqrt()
            - kappa * slack.sqrt())
        .max(0.0)
    }

    /// The label bound if `distance` is `f_hat`, the prototype bound if it is `q_hat`.
    pub fn by_distance(self, s_hat: f64, distance: f64, kappa: f64) -> f64 {
        let r = self.radius();
        self.structural(
            s_hat,
            2.0 * (distance + r + (r * r + 2.0 * r * distance).sqrt()).min(1.0),
            kappa,
        )
    }

    /// The centered bound.
    pub fn centered(self, s_hat: f64, t_hat: f64, classes: usize, kappa: f64) -> f64 {
        self.structural(
            s_hat,
            (t_hat + (2.0 * self.radius()).sqrt() + classes as f64 / self.units).min(1.0),
            kappa,
        )
    }

    /// The ERM bound, from a lower bound on the least empirical mean of a loss that lies between 0
    /// and `ceiling`.
    pub fn erm(self, floor: f64, ceiling: f64) -> f64 {
        let margin = ceiling * (-libm::log(self.delta) / (2.0 * self.units)).sqrt();
        (floor - margin).max(0.0).sqrt()
    }

    /// The relative-entropy bound, from the same.
    pub fn kl(self, floor: f64, ceiling: f64) -> f64 {
        self.root_of_limit(floor, ceiling, 0.0)
    }

    /// An upper bound on the root mean of a loss that lies between 0 and `ceiling`.
    pub fn upper(self, loss: f64, ceiling: f64) -> f64 {
        self.root_of_limit(loss, ceiling, 1.0)
    }

    /// The root of the end of Chernoff's interval that lies `towards` 0 or 1, rounded outwards.
    fn root_of_limit(self, loss: f64, ceiling: f64, towards: f64) -> f64 {
        let mean = if ceiling > 0.0 {
            (loss / ceiling).clamp(0.0, 1.0)
        } else {
            0.0
        };
        let term = |a: f64, b: f64| if a > 0.0 { a * libm::log(a / b) } else { 0.0 };
        let allowed = -libm::log(self.delta) / self.units;
        (ceiling
            * bisect(mean, towards, |p| {
                term(mean, p) + term(1.0 - mean, 1.0 - p) > allowed
            }))
        .sqrt()
    }
}
