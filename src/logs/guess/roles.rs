//! Gives each signal a role, by its name first and by its behaviour where the names leave doubt.

use super::behaviour::{self, Behaviour};
use super::names::Sense;
use super::survey::Signal;
use super::{Guess, Hints};

#[derive(Debug, Clone, Copy, PartialEq)]
enum Role {
    State,
    Input,
    Disturbance,
    Reference,
}

fn by_name(title: &str, behaviour: Behaviour) -> Option<Role> {
    let says = |sense: Sense| sense.is_in(title);
    if says(Sense::Reference) {
        Some(Role::Reference)
    } else if says(Sense::Command) && !(says(Sense::Quantity) && behaviour == Behaviour::Driven) {
        Some(Role::Input)
    } else if says(Sense::Disturbance) {
        Some(Role::Disturbance)
    } else if says(Sense::Measurement) || says(Sense::Quantity) && behaviour != Behaviour::Held {
        Some(Role::State)
    } else if says(Sense::Actuator) && !says(Sense::Quantity) {
        Some(Role::Input)
    } else {
        None
    }
}

fn given(name: &str, hints: &Hints) -> Option<Role> {
    let lists = [
        (&hints.states, Role::State),
        (&hints.inputs, Role::Input),
        (&hints.disturbances, Role::Disturbance),
    ];
    let names = |list: &[String]| list.iter().any(|other| other == name);
    lists
        .into_iter()
        .find(|(list, _)| names(list))
        .map(|(_, role)| role)
}

/// Adds the signals to the keys. The names in `hints` are spelled as the signals' are.
pub(super) fn assign(signals: &[Signal], hints: &Hints, guess: &mut Guess) {
    let behaviours = behaviour::of(signals);
    let named = |(signal, &behaviour): (&Signal, &Behaviour)| {
        given(&signal.name, hints).or(by_name(&signal.title, behaviour))
    };
    let mut roles: Vec<Option<Role>> = signals.iter().zip(&behaviours).map(named).collect();
    // `power` and `voltage` are as often measured. With another input to drive them, they are.
    let is_weak = |j: usize| {
        !Sense::Command.is_in(&signals[j].title) && given(&signals[j].name, hints).is_none()
    };
    let drives = |j: usize| matches!(behaviours[j], Behaviour::Held | Behaviour::Driving);
    let has_driver =
        (0..roles.len()).any(|j| drives(j) && matches!(roles[j], None | Some(Role::Input)));
    for (j, role) in roles.iter_mut().enumerate() {
        if *role == Some(Role::Input)
            && is_weak(j)
            && has_driver
            && behaviours[j] == Behaviour::Driven
        {
            *role = None;
        }
    }

    let has_named_input = roles.contains(&Some(Role::Input));
    let mut unsure = Vec::new();
    // Some recorders call every channel `Y`. Names that leave no input yield to held levels.
    let lacks_input = !has_named_input && !roles.contains(&Some(Role::Reference));
    let is_held = |j: &usize| behaviours[*j] == Behaviour::Held;
    let are_all_named = !roles.contains(&None);
    if lacks_input
        && are_all_named
        && hints.states.is_empty()
        && behaviours.contains(&Behaviour::Driven)
    {
        for j in (0..roles.len()).filter(is_held) {
            if roles[j] == Some(Role::State) {
                roles[j] = None;
                unsure.push(format!("`{}`", signals[j].name));
            }
        }
    }
    for (j, role) in roles
        .iter_mut()
        .enumerate()
        .filter(|(_, role)| role.is_none())
    {
        let is_input = match behaviours[j] {
            Behaviour::Held => true,
            Behaviour::Driving => !has_named_input,
            Behaviour::Driven | Behaviour::Unclear => false,
        };
        *role = Some(if is_input { Role::Input } else { Role::State });
        let is_open = if is_input {
            hints.inputs.is_empty()
        } else {
            hints.states.is_empty()
        };
        if is_open && !matches!(behaviours[j], Behaviour::Held | Behaviour::Driven) {
            unsure.push(format!("`{}`", signals[j].name));
        }
    }
    // Where the command was not logged, the reference is what drives the loop.
    let has_input = roles.contains(&Some(Role::Input));
    let has_state = roles.contains(&Some(Role::State));
    for (j, (signal, role)) in signals.iter().zip(roles).enumerate() {
        let is_given = given(&signal.name, hints).is_some();
        let role = match role {
            Some(Role::Reference) if !has_input => Role::Input,
            // A log needs a state, and a name can mislead.
            Some(_) if !has_state && !is_given && behaviours[j] != Behaviour::Held => Role::State,
            role => role.unwrap_or(Role::State),
        };
        let (list, is_closed) = match role {
            Role::State => (&mut guess.keys.states, !hints.states.is_empty()),
            Role::Input => (&mut guess.keys.inputs, !hints.inputs.is_empty()),
            Role::Disturbance => (&mut guess.keys.disturbances, !hints.disturbances.is_empty()),
            Role::Reference => {
                guess.leave_out(&signal.name, "it looks like a controller's reference");
                continue;
            }
        };
        if !is_closed {
            list.push(signal.name.clone());
        } else if !is_given {
            guess.leave_out(&signal.name, "not among those given");
        }
    }
    if !unsure.is_empty() && signals.len() > 1 {
        guess.doubts.push(format!(
            "Neither name nor behaviour shows the role of {} for sure. --states and --inputs set \
             the roles.",
            unsure.join(", ")
        ));
    }
}
