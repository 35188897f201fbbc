//! What the manifest alone shows to be wrong with a certificate, so that `check` can say it.
//!
//! A fault is named only if every case of the stage has it.

use std::any::Any;

use crate::engine::Stage;
use crate::error::{Result, bail, ensure};
use crate::logs::Load;
use crate::manifest::Scope;
use crate::numerics::dictionary::Dictionary;
use crate::numerics::risk::Risk;
use crate::numerics::systems::{Input, Keep};
use crate::stages::LiftStage;
use crate::stages::identify::Identify;
use crate::stages::simulate::Simulate;
use crate::stages::split::Split;

/// Whether the stage is a `T`, and `holds` for all its parameters.
fn always<T: Any>(stage: &Stage, holds: impl Fn(&T) -> bool) -> bool {
    let variants = &stage.variants.members;
    !variants.is_empty() && variants.iter().all(|v| v.task().is_some_and(&holds))
}

fn parent<'a>(scope: &Scope<'a>, stage: &Stage, ports: &[&str]) -> Option<&'a Stage> {
    let edge = stage.edges.iter().find(|edge| ports.contains(&edge.name))?;
    scope.stages.get(edge.stage)
}

pub(super) fn check(risk: &Risk, scope: &Scope) -> Result<()> {
    let subject = scope.input("model").or(scope.input("features"));
    let (Some(subject), Some(data)) = (subject, scope.input("data")) else {
        return Ok(());
    };
    let towards_lift = |stage: &&Stage| parent(scope, stage, &["design", "features", "among"]);
    let mut history = 0;
    for stage in std::iter::successors(Some(subject), towards_lift) {
        check_subject(scope, stage, data)?;
        for variant in &stage.variants.members {
            if let Some(LiftStage { options: lift, .. }) = variant.task() {
                history = history.max(lift.delays + lift.dead_time);
            }
        }
    }
    if always(data, |Simulate(simulation): &Simulate| {
        simulation.keep == Keep::All && simulation.steps > Some(history + 1)
    }) {
        risk.ensure_pairs(false)?;
    }
    let mut source = data;
    while always(source, |_: &Split| true)
        && let Some(whole) = parent(scope, source, &["data"])
    {
        source = whole;
    }
    ensure!(
        !always(source, |load: &Load| !load.independent),
        "the episodes of `{}` are not known to be independent; if they are independent draws \
        from one law, load them with `independent: true`",
        source.name
    );
    let loads_inputs = |load: &Load| load.inputs.len() + load.disturbances.len() > 0;
    let has_inputs = always(source, loads_inputs) || always(source, records_inputs);
    risk.ensure_bounded(has_inputs && scope.has("model"))
}

/// Checks one of the stages that lead to what is certified.
fn check_subject(scope: &Scope, stage: &Stage, data: &Stage) -> Result<()> {
    let has_none = always(stage, |lift: &LiftStage| is_plain(&lift.options.dictionary));
    ensure!(
        !has_none && !always(stage, |_: &Identify| true),
        "this needs simplex coordinates, such as `kahm`, `kmeans-rbf`, `table` or `columns`, and \
        `{}` has none",
        stage.name
    );
    for edge in stage.edges.iter().filter(|edge| edge.name == "data") {
        let used = scope.stages.get(edge.stage);
        if used.is_some_and(|used| used.name == data.name) {
            bail!(
                "`{}` also goes into `{}`, which built or fitted what is certified; use another \
                seed, or split by episode",
                data.name,
                stage.name
            );
        }
    }
    Ok(())
}

/// Whether a dictionary is known to give other features than simplex coordinates.
fn is_plain(dictionary: &Dictionary) -> bool {
    match dictionary {
        Dictionary::Joined(parts) => parts.iter().all(is_plain),
        Dictionary::Identity
        | Dictionary::Polynomial(_)
        | Dictionary::Rbf(_)
        | Dictionary::Fourier(_)
        | Dictionary::Expressions(_)
        | Dictionary::Bilinear { .. } => true,
        _ => false,
    }
}

fn records_inputs(Simulate(simulation): &Simulate) -> bool {
    let is_hidden = matches!(
        simulation.input,
        Some(Input::None | Input::Policy { record: false, .. })
    );
    let plant = simulation.system.plant(simulation.dt);
    !is_hidden && plant.is_ok_and(|plant| !plant.layout.inputs.is_empty())
}
