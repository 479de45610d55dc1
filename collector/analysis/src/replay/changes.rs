//! What other rules would have changed.

use fabricscope_model::Incident;

/// One fault, before and after a change of rules.
pub enum Change<'a> {
    /// Only the new rules find it.
    New(&'a Incident),
    /// Only the old rules found it.
    Gone(&'a Incident),
    /// Both find it, though perhaps not alike.
    Both {
        /// Under the old rules.
        before: &'a Incident,
        /// Under the new ones.
        after: &'a Incident,
    },
}

/// Ids depend on when a fault was first seen, which rules can move, so incidents pair by kind, root and time.
fn same_fault(a: &Incident, b: &Incident) -> bool {
    let ends_before = |a: &Incident, b: &Incident| a.ended_at.is_some_and(|end| end < b.started_at);
    (&a.fabric, a.kind, &a.root.device, &a.root.port) == (&b.fabric, b.kind, &b.root.device, &b.root.port)
        && !ends_before(a, b)
        && !ends_before(b, a)
}

/// Pairs two sets of incidents by their faults.
pub fn changes<'a>(before: &'a [Incident], after: &'a [Incident]) -> Vec<Change<'a>> {
    let (mut unpaired, mut changes) = (before.iter().collect::<Vec<_>>(), Vec::new());
    for after in after {
        changes.push(match unpaired.iter().position(|before| same_fault(before, after)) {
            Some(at) => Change::Both { before: unpaired.remove(at), after },
            None => Change::New(after),
        });
    }
    changes.extend(unpaired.into_iter().map(Change::Gone));
    changes
}
