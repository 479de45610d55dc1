//! The classes of symptom that the table of causes speaks of.

use fabricscope_model::Kind;

use crate::cause::Cause;
use crate::symptom::{Detail, Symptom};

fabricscope_model::words! {
    /// Where several are one fault, the first names it.
    pub(super) enum Sign as "sign" {
        DeviceDown = "device down", "A device has lost all its links.";
        Storm = "storm", "A NIC or a switch sends pause of its own.";
        Deadlock = "deadlock", "Switches wait for each other.";
        UnseenPause = "pause from out of sight", "A port is stalled by something that is not read.";
        Miscabled = "miscabling", "A neighbour is not the planned one.";
        Flap = "flap", "A link has gone down and returned.";
        Outage = "outage", "A link is down.";
        Optic = "bad module", "A module's readings are out of bounds.";
        Errors = "errors", "A port receives damaged data.";
        BitErrors = "high BER", "FEC repairs too much.";
        SlowLink = "slow link", "A link runs below its due speed.";
        Damage = "damaging switch", "Many ports receive damaged frames from one switch.";
        PassedOn = "passed-on errors", "A port receives damaged frames although its FEC is clean.";
        Pcie = "slow PCIe", "A NIC's slot is slower than its port.";
        PauseSetting = "PFC setting", "A port's flow control is out of line.";
        MtuSetting = "MTU setting", "A port's MTU is out of line.";
        EcnSetting = "ECN setting", "A port's marking is set out of line.";
        SpeedSetting = "speed setting", "The ends of a link state different speeds.";
        Firmware = "firmware", "A NIC's firmware is out of line.";
        Unmarked = "missing marks", "A switch's queues build unmarked.";
        Cnps = "missing CNPs", "CNPs are not sent, not heeded or lost.";
        Drops = "drops", "A port drops lossless packets.";
        Queue = "congestion", "An egress keeps a queue.";
        LostProbes = "lost probes", "Probes are lost at one place.";
        SlowProbes = "slow probes", "Probes are delayed at one place.";
        Loss = "unexplained loss", "NICs miss packets that no port accounts for.";
        Trips = "watchdog trips", "A watchdog between switches has fired.";
        Gaps = "sequence errors", "A NIC misses packets.";
        Timeouts = "timeouts", "A NIC's requests time out.";
        Silence = "silence", "A device does not report.";
        BadCounter = "bad counter", "A counter is stuck at its maximum, or cannot be right.";
    }
}

impl Sign {
    pub fn of(symptom: &Symptom) -> Self {
        match (&symptom.detail, symptom.cause) {
            (Detail::NicPause | Detail::SwitchPause { .. }, _) => Self::Storm,
            (Detail::UnseenPause { .. }, _) => Self::UnseenPause,
            (Detail::Cycle { .. } | Detail::RepeatedTrips(_), _) => Self::Deadlock,
            (Detail::Trips, _) => Self::Trips,
            (Detail::Queue { .. }, _) => Self::Queue,
            (Detail::Plateau { .. } | Detail::Speed { .. }, _) => Self::SlowLink,
            (Detail::Flaps { .. } | Detail::Chronic { .. }, _) => Self::Flap,
            (Detail::Outage { .. }, _) => Self::Outage,
            (Detail::Errors(_), Cause::Upstream) => Self::PassedOn,
            (Detail::Errors(_), _) => Self::Errors,
            (Detail::Damage(_), _) => Self::Damage,
            (Detail::BitErrors { .. }, _) => Self::BitErrors,
            (Detail::Optic(_), _) => Self::Optic,
            (Detail::Pcie, _) => Self::Pcie,
            (Detail::Drops, _) => Self::Drops,
            (Detail::Gaps { .. }, _) => Self::Gaps,
            (Detail::Loss(_), _) => Self::Loss,
            (Detail::Probes(..), _) if symptom.kind == Kind::SilentLoss => Self::LostProbes,
            (Detail::Probes(..), _) => Self::SlowProbes,
            (Detail::Timeouts { .. }, _) => Self::Timeouts,
            (Detail::Unmarked { .. }, _) => Self::Unmarked,
            (Detail::Cnps | Detail::LostCnps { .. }, _) => Self::Cnps,
            (Detail::Setting(_), Cause::Mtu) => Self::MtuSetting,
            (Detail::Setting(_), Cause::Ecn) => Self::EcnSetting,
            (Detail::Setting(_), Cause::Speed) => Self::SpeedSetting,
            (Detail::Setting(_), Cause::Firmware) => Self::Firmware,
            (Detail::Setting(_), _) => Self::PauseSetting,
            (Detail::Miscabled { .. }, _) => Self::Miscabled,
            (Detail::DeviceDown { .. }, _) => Self::DeviceDown,
            (Detail::Silence, _) => Self::Silence,
            (Detail::Saturated(_) | Detail::FalsePauseTime, _) => Self::BadCounter,
        }
    }
}
