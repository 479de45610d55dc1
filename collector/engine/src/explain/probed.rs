//! Probes remember loss for longer than counters do, so what they saw of a fault must not become a new one when it ends.

use std::collections::BTreeMap;

use fabricscope_model::Time;
use serde::{Deserialize, Serialize};

use super::forest::Forest;
use super::sign::Sign;
use crate::symptom::Detail;
use crate::time::seconds;
use crate::tuning::probes::OUTLIVED;

#[derive(Debug, Clone, Copy, Serialize, Deserialize)]
enum Role {
    /// It is an incident of its own.
    Root,
    /// It was another's effect until this sign.
    Effect(Time),
}

/// The role of each trouble that has had one.
#[derive(Debug, Default, Serialize, Deserialize)]
pub(super) struct ProbedTroubles(BTreeMap<u32, Role>);

impl ProbedTroubles {
    /// Takes out those that have lost their cause, until they have gone on without it.
    pub fn hold_back(&mut self, forest: &mut Forest<'_>) {
        let before = std::mem::take(&mut self.0);
        let mut held = forest.of(&[Sign::LostProbes, Sign::SlowProbes]);
        held.retain(|&position| {
            let symptom = &forest.symptoms[position];
            let Detail::Probes(id, _) = &symptom.detail else { return false };
            let cause = forest.parents[position].map(|(parent, _)| &forest.symptoms[parent]);
            let role = match (cause, before.get(id).copied()) {
                // Only a ticket takes over from a ticket.
                (Some(cause), Some(Role::Root)) if !cause.notifies() => Role::Root,
                (Some(_), _) => Role::Effect(symptom.last),
                (None, Some(Role::Effect(at)))
                    if seconds(at, symptom.last) < OUTLIVED.at(forest.pace(symptom)) =>
                {
                    Role::Effect(at)
                }
                (None, _) if symptom.notifies() => Role::Root,
                (None, _) => return false,
            };
            self.0.insert(*id, role);
            cause.is_none() && matches!(role, Role::Effect(_))
        });
        forest.withdraw(&held);
    }
}
