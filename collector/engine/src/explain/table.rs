//! The table of causes. A symptom takes the first row that fits, and the best-ranked cause in that row's scope.

use super::scope::Scope;
use super::sign::Sign::{self, *};

fabricscope_model::words! {
    /// When a symptom must have shown, beside its cause.
    pub(super) enum Window as "window" {
        Any = "any time", "Both are current.";
        During = "during", "The symptom began no earlier than the cause, and has not outlasted it.";
        Until = "until it ends", "The symptom has not outlasted the cause.";
        Together = "at its onset", "They began within a sample of each other.";
    }
}

fabricscope_model::words! {
    /// What becomes of the two.
    pub(super) enum Effect as "effect" {
        Raises = "raises", "The cause takes the symptom's severity if that is higher. A ticket or a page yields only to a cause that is at least a ticket.";
        Quiets = "quiets", "The cause keeps its own severity, however slight.";
        Same = "same fault", "They are one fault, named by its most telling sign and as grave as its gravest.";
    }
}

fabricscope_model::words! {
    /// A further condition.
    pub(super) enum Test as "test" {
        None = "", "Nothing more.";
        OnAHost = "the cause is on a host", "A hung NIC often takes its host's agent with it.";
        OnlyLinks = "all the symptom's links lead there", "A host behind a dead leaf has no fault of its own.";
        AsGrave = "another link, and the cause is as grave", "A queue feeds the next one.";
        AsManyErrors = "only CRC errors, and no more than the cause has", "Damaged frames thin out as they spread.";
        CameThrough = "the same, and the switch that sent them received as many or is not fully read", "A switch counts what it passes on.";
        WasStalled = "the symptom's link was stalled lately", "Congestion also pauses links, and sets off no watchdog.";
        EnoughLoss = "it loses enough packets, and a NIC behind it suffers too", "A stray error does not explain a stream of gaps.";
        Suffers = "a NIC behind it suffers too", "Loss on a host's link shows at that host.";
        Recorded = "the cause is an incident", "A hint that took in the probes' harm would hide it.";
        OnALink = "the cause is an incident, and the probes point to links", "One bad link does not explain loss all across its switch.";
        AtASwitch = "the probes point to no one port", "A switch's fault shows on many of its paths.";
        Unlocated = "the cause is an incident, and the probes point to no one place", "Pause spreads over a whole fabric.";
        WasPaused = "the cause is an incident, and the slow place was paused lately", "Where congestion control fails, pause does its work and spreads.";
        StalledThere = "the cause is at least a ticket, and the lossy place was stalled lately", "Pause that only slows a link loses nothing.";
        SamePlace = "the probes point to the same place", "A queue that overflows both delays and drops.";
        RecordedAndSuffers = "the cause is an incident, and a NIC behind it suffers too", "Probes may be lost where RDMA is not.";
    }
}

pub(super) struct Row {
    pub causes: &'static [Sign],
    pub symptoms: &'static [Sign],
    pub scope: Scope,
    pub window: Window,
    pub test: Test,
    pub effect: Effect,
}

macro_rules! rows {
    ($($causes:expr => $symptoms:expr, $scope:ident, $window:ident, $effect:ident $(if $test:ident)?;)*) => {
        &[$(Row {
            causes: &$causes,
            symptoms: &$symptoms,
            scope: Scope::$scope,
            window: Window::$window,
            test: rows!(@test $($test)?),
            effect: Effect::$effect,
        },)*]
    };
    (@test) => { Test::None };
    (@test $test:ident) => { Test::$test };
}

const STORMS: [Sign; 3] = [Storm, Deadlock, UnseenPause];
const OF_A_LINK: [Sign; 7] = [Flap, Outage, Optic, Errors, BitErrors, SlowLink, PassedOn];
const SETTINGS: [Sign; 4] = [PauseSetting, MtuSetting, EcnSetting, SpeedSetting];

/// One fault causes another's symptom.
pub(super) const CAUSES: &[Row] = rows! {
    [DeviceDown] => [Silence], Device, Any, Quiets;
    [DeviceDown] => [DeviceDown], LinksOfDevice, Any, Quiets if OnlyLinks;
    [DeviceDown] => OF_A_LINK, LinksOfDevice, During, Quiets;
    [DeviceDown] => [Drops, PauseSetting, MtuSetting, EcnSetting, SpeedSetting], LinksOfDevice, During, Quiets;
    [DeviceDown] => [Flap, Outage], Unmapped, Together, Quiets;
    [Miscabled] => [Outage, PauseSetting, MtuSetting, EcnSetting, SpeedSetting], Link, Any, Raises;
    [SlowLink] => [SpeedSetting], Link, Any, Raises;
    [Pcie, PauseSetting] => [Storm], Link, Any, Raises;
    [Storm] => [Silence], Device, Any, Quiets if OnAHost;

    [Storm, Deadlock] => [UnseenPause], Upstream, Until, Raises;
    [Queue, SlowLink] => [UnseenPause], Upstream, Until, Quiets;
    [PauseSetting, MtuSetting] => [Drops], Link, Until, Raises;
    [PauseSetting] => [Drops], Link, Until, Quiets;
    STORMS => [Drops], Link, Until, Raises;
    STORMS => [Trips], Upstream, During, Raises;
    STORMS => [Drops], Upstream, During, Raises if WasStalled;
    [EcnSetting] => [Unmarked], Device, Any, Raises;
    [EcnSetting] => [Unmarked], Device, Any, Quiets;

    [Storm, Deadlock, SlowLink, Outage, Flap] => [Queue], Link, Until, Raises;
    [SlowLink, Outage, Flap] => [Queue], Detour, During, Raises;
    [DeviceDown] => [Queue], Detour, During, Quiets;
    [Unmarked, Drops] => [Queue], Device, Until, Raises;
    [Cnps, PauseSetting, EcnSetting] => [Queue], Beside, Until, Raises;
    [Cnps] => [Queue], Beside, Until, Quiets;
    [Queue, SlowLink] => [Queue], NextHop, Until, Raises if AsGrave;

    [Errors, PassedOn] => [Errors, PassedOn], NextHop, During, Quiets if AsManyErrors;
    [Errors, Damage] => [PassedOn], Path, During, Quiets if CameThrough;

    [Storm, Deadlock, UnseenPause, Queue, SlowLink] => [SlowProbes], Upstream, Until, Quiets if Recorded;
    [Storm, Deadlock, UnseenPause, Trips] => [LostProbes], Upstream, Until, Quiets if StalledThere;
    [Errors, PassedOn, Drops, Optic, BitErrors, PauseSetting, Queue] => [LostProbes], Link, Until, Raises if OnALink;
    [Flap, Outage, DeviceDown] => [LostProbes, SlowProbes], Link, Until, Quiets if OnALink;
    [Damage, Drops] => [LostProbes], Device, Until, Raises if AtASwitch;
    [DeviceDown] => [LostProbes, SlowProbes], Device, Until, Quiets;
    [Unmarked, EcnSetting, Cnps] => [SlowProbes], Path, Until, Quiets if WasPaused;
    STORMS => [LostProbes], Path, Until, Raises if Unlocated;
    [Storm, Deadlock, UnseenPause, Queue, Unmarked, Cnps] => [SlowProbes], Path, Until, Quiets if Unlocated;
    [SlowProbes] => [LostProbes], Path, Until, Raises if SamePlace;
    [SlowProbes] => [LostProbes], Path, Until, Quiets if SamePlace;

    [Drops, Errors, PassedOn, Damage] => [Gaps], Path, During, Quiets if EnoughLoss;
    [PauseSetting, MtuSetting] => [Gaps], Path, Until, Quiets if Suffers;
    [Storm, Deadlock, UnseenPause, Trips, Flap, Outage, DeviceDown] => [Gaps], Path, During, Quiets;
    [LostProbes] => [Gaps, Timeouts], Path, Until, Quiets if RecordedAndSuffers;
    [Outage, Flap] => [Timeouts], Link, Until, Quiets;
    [Outage] => [Timeouts], Path, During, Quiets;
};

/// Symptoms that nothing else explains are signs of one fault.
pub(super) const SAME_FAULTS: &[Row] = rows! {
    [UnseenPause] => [UnseenPause], Upstream, Any, Same;
    [Deadlock] => [Deadlock], Beside, Any, Same;
    [PassedOn] => [PassedOn], Path, Any, Same;
    OF_A_LINK => OF_A_LINK, Link, Any, Same;
    [Queue] => [Queue], Link, Any, Same;
    [Drops] => [Drops], Device, Any, Same;
    SETTINGS => SETTINGS, Device, Any, Same;
    SETTINGS => SETTINGS, Link, Any, Same;
    [Firmware] => [Firmware], Island, Any, Same;
    [Miscabled] => [Miscabled], Link, Any, Same;
};

/// The table and its words, for the manual.
#[cfg(test)]
pub(crate) fn markdown() -> String {
    let list = |signs: &[Sign]| signs.iter().map(|sign| sign.name()).collect::<Vec<_>>().join(", ");
    let mut page =
        String::from("| Cause | Symptom | Scope | Window | Only if | Effect |\n|---|---|---|---|---|---|\n");
    for Row { causes, symptoms, scope, window, test, effect } in CAUSES.iter().chain(SAME_FAULTS) {
        let symptoms = if causes == symptoms { "the same".into() } else { list(symptoms) };
        page += &format!("| {} | {symptoms} | {scope} | {window} | {test} | {effect} |\n", list(causes));
    }
    let mut words = |heading: &str, rows: Vec<(&str, &str)>| {
        page += &format!("\n| {heading} | Meaning |\n|---|---|\n");
        page.extend(rows.into_iter().map(|(name, help)| format!("| {name} | {help} |\n")));
    };
    words("Scope", Scope::ALL.iter().map(|word| (word.name(), word.help())).collect());
    words("Window", Window::ALL.iter().map(|word| (word.name(), word.help())).collect());
    words("Effect", Effect::ALL.iter().map(|word| (word.name(), word.help())).collect());
    page
}
