//! The stored fields of a model from `identify`.

use serde::{Deserialize, Serialize};

use super::{ensure_length, ensure_shape, scaling, unzipped};
use crate::error::{At, Result, ensure};
use crate::numerics::Layout;
use crate::numerics::lift::embedding::ensure_lag;
use crate::numerics::model::{Latent, Member};

#[derive(Serialize, Deserialize)]
pub(super) struct Identified {
    y_mean: Vec<f64>,
    y_scale: Vec<f64>,
    u_mean: Vec<f64>,
    u_scale: Vec<f64>,
    dead_times: Vec<usize>,
    members: Vec<Member>,
}

impl Identified {
    pub fn of(latent: &Latent) -> Identified {
        let (y_mean, y_scale) = unzipped(&latent.output_scaling);
        let (u_mean, u_scale) = unzipped(&latent.input_scaling);
        Identified {
            y_mean,
            y_scale,
            u_mean,
            u_scale,
            dead_times: latent.dead_times.clone(),
            members: latent.members.clone(),
        }
    }

    pub fn restored(self, layout: &Layout) -> Result<Latent> {
        let outputs = layout.states.len();
        let inputs = layout.inputs.len();
        ensure_length("dead_times", &self.dead_times, inputs)?;
        for &rows in &self.dead_times {
            ensure_lag("dead_times", rows)?;
        }
        ensure!(!self.members.is_empty(), "`members` is empty");
        for (i, member) in self.members.iter().enumerate() {
            check(member, inputs, outputs).at(format_args!("member {i}"))?;
        }
        Ok(Latent {
            output_scaling: scaling(
                ("y_mean", &self.y_mean),
                ("y_scale", &self.y_scale),
                outputs,
            )?,
            input_scaling: scaling(("u_mean", &self.u_mean), ("u_scale", &self.u_scale), inputs)?,
            dead_times: self.dead_times,
            members: self.members,
        })
    }
}

fn check(member: &Member, inputs: usize, outputs: usize) -> Result<()> {
    let order = member.order();
    let observables = member.observables();
    let arguments = order + inputs + 1;
    ensure!(order > 0, "`gain` is empty");
    ensure_shape("gain", &member.gain, [order, outputs])?;
    ensure_shape("projections", &member.projections, [observables, arguments])?;
    let features = arguments + observables;
    ensure_shape(
        "coefficients",
        &member.coefficients,
        [order + outputs, features],
    )?;
    ensure_length("state_mean", &member.state_mean, order)?;
    ensure_shape("state_precision", &member.state_precision, [order, order])?;
    ensure_length("noise", &member.noise, outputs)?;
    ensure!(
        member.noise.iter().all(|&noise| noise >= 0.0),
        "`noise` is negative"
    );
    check_limits("reach", &member.reach, observables)?;
    check_limits("state_limits", &member.state_limits, order)
}

fn check_limits(name: &str, limits: &[[f64; 2]], count: usize) -> Result<()> {
    if !limits.is_empty() {
        ensure_length(name, limits, count)?;
    }
    ensure!(
        limits.iter().all(|[low, high]| low <= high),
        "`{name}` has a range that ends before it starts"
    );
    Ok(())
}
