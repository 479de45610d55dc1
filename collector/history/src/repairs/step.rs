//! The next step on a link, given where its signs point and what has been tried.

use fabricscope_model::{PortRef, Work};

use super::list::{Attempt, Step};
use super::sign::Remedy;

/// Cheap before dear, unless the signs name the part.
fn ladder(remedy: Remedy, is_one_piece: bool) -> &'static [Step] {
    use Step::*;
    match remedy {
        Remedy::Module if is_one_piece => &[ReplaceFibre],
        _ if is_one_piece => &[Reseat, ReplaceFibre],
        Remedy::Anywhere | Remedy::Connector => &[Clean, Reseat, SwapThisEnd, SwapFarEnd, ReplaceFibre],
        Remedy::Fibre => &[Clean, ReplaceFibre, SwapThisEnd, SwapFarEnd],
        Remedy::Contact => &[Reseat, SwapThisEnd],
        Remedy::Module => &[SwapThisEnd],
    }
}

/// `near` is the end that the signs point to.
pub(super) fn next_step(remedy: Remedy, is_one_piece: bool, near: &PortRef, tried: &[Attempt]) -> Step {
    // Signs that name a module are about the one that is fitted now, so it takes two swaps to suspect the port.
    let tries = if remedy == Remedy::Module && !is_one_piece { 2 } else { 1 };
    let was_done = |step: &Step| {
        let like = tried.iter().filter(|Attempt { work, port, .. }| match step {
            // Whoever replaces a part cleans and seats it too.
            Step::Clean | Step::Reseat => *work == step.work() || work.replaces_a_part(),
            Step::SwapThisEnd => *work == Work::SwapModule && port == near,
            Step::SwapFarEnd => *work == Work::SwapModule && port != near,
            Step::ReplaceFibre => *work == Work::ReplaceFibre || (is_one_piece && work.replaces_a_part()),
            Step::MovePort => false,
        });
        like.count() >= tries
    };
    ladder(remedy, is_one_piece).iter().copied().find(|step| !was_done(step)).unwrap_or(Step::MovePort)
}

#[cfg(test)]
mod tests {
    use fabricscope_model::Time;

    use super::*;

    fn steps(remedy: Remedy, is_one_piece: bool) -> Vec<&'static str> {
        let (near, far) = (PortRef::new("leaf", "1"), PortRef::new("spine", "1"));
        let (mut tried, mut steps) = (Vec::new(), Vec::new());
        while steps.last() != Some(&"move_port") {
            let step = next_step(remedy, is_one_piece, &near, &tried);
            let port = if step == Step::SwapFarEnd { &far } else { &near }.clone();
            tried.push(Attempt { at: Time::default(), port, work: step.work() });
            steps.push(step.name());
        }
        steps
    }

    #[test]
    fn each_failed_step_leads_to_the_next() {
        let all = ["clean", "reseat", "swap_this_end", "swap_far_end", "replace_fibre", "move_port"];
        assert_eq!(steps(Remedy::Anywhere, false), all);
        assert_eq!(steps(Remedy::Module, false), ["swap_this_end", "swap_this_end", "move_port"]);
        assert_eq!(steps(Remedy::Anywhere, true), ["reseat", "replace_fibre", "move_port"]);
    }
}
