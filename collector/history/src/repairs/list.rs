//! The repair list. The JSON form of these types is published.

use std::io::{self, Write};

use fabricscope_model::{Name, PortRef, Time, Work};
use fabricscope_recording::table::cell;
use serde::{Deserialize, Serialize};

fabricscope_model::words! {
    /// Why a link is listed.
    pub enum Trouble as "trouble" {
        Incident = "incident", "It has an open ticket or page.";
        Downs = "downs", "It keeps going down.";
        Errors = "errors", "It corrupts frames.";
        Uncorrected = "uncorrected", "FEC loses far more than on like links.";
        Laser = "laser", "A laser is weak, or draws more and more current.";
        Light = "light", "Light is lost on the way.";
        Heat = "heat", "A module runs hot.";
        Ber = "ber", "FEC has little margin left, or far less than it had.";
        FecTail = "fec_tail", "Codewords come close to what FEC can repair.";
        Snr = "snr", "The signal has become noisy.";
        Module = "module", "Its module had trouble in another port too.";
        Contact = "contact", "The signal is poor between a port and its own module.";
    }
}

fabricscope_model::words! {
    /// What to do next.
    pub enum Step as "step" {
        Clean = "clean", "Inspect and clean the connectors at both ends, starting here.";
        Reseat = "reseat", "Reseat the module and the fibre at this end.";
        SwapThisEnd = "swap_this_end", "Replace the module at this end.";
        SwapFarEnd = "swap_far_end", "Replace the module at this end; the other end's has been replaced already.";
        ReplaceFibre = "replace_fibre", "Replace the fibre or cable.";
        MovePort = "move_port", "New parts have not helped: move the link to a spare port, and report this one.";
    }
}

impl Step {
    /// What doing it amounts to.
    pub fn work(self) -> Work {
        match self {
            Self::Clean => Work::Clean,
            Self::Reseat => Work::Reseat,
            Self::SwapThisEnd | Self::SwapFarEnd => Work::SwapModule,
            Self::ReplaceFibre => Work::ReplaceFibre,
            Self::MovePort => Work::Other,
        }
    }
}

fabricscope_model::words! {
    /// Whether a link can be taken out of use now.
    pub enum Drainable as "answer" {
        Yes = "yes", "The paths that remain can carry its load.";
        No = "no", "That would cut a host off or overload a link.";
        Unknown = "unknown", "The cabling or the load is not known well enough.";
    }
}

fabricscope_model::words! {
    /// How a repair has turned out.
    pub enum ProbationState as "state" {
        OnProbation = "on_probation", "The link has been clean, but not for long enough.";
        Verified = "verified", "It has been clean under load for long enough.";
        Failed = "failed", "Its trouble has come back, and it is on the list again.";
    }
}

/// Work that was done on a link.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Attempt {
    /// When it was marked, or the new serial number was seen.
    pub at: Time,
    /// The end that was worked on.
    pub port: PortRef,
    /// What was done.
    pub work: Work,
}

impl std::fmt::Display for Attempt {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let date = self.at.to_string();
        write!(f, "{} at {} on {}", self.work.help(), self.port, date.split('T').next().unwrap_or_default())
    }
}

/// One link to service.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Repair {
    /// The device of the end to service.
    pub device: Name,
    /// Its port.
    pub port: Name,
    /// The device at the other end.
    pub peer_device: Option<Name>,
    /// Its port.
    pub peer_port: Option<Name>,
    /// The serial number of the module to service.
    pub serial: Option<Name>,
    /// Why, with the numbers.
    pub reason: String,
    /// The next step, in words.
    pub action: String,
    /// Whether it can be drained, together with every link above it that can.
    pub safe_to_drain: Drainable,
    /// Why that is so.
    pub drain_reason: String,
    /// The next step.
    pub step: Step,
    /// What was done in the last 90 days, oldest first.
    pub tried: Vec<Attempt>,
    /// What is wrong, the gravest first.
    pub troubles: Vec<Trouble>,
    /// Orders the list. It weighs harm done and risk, and has no unit.
    pub score: f64,
    /// The part number of the module to service.
    pub part: Option<Name>,
    /// The rack of the end to service.
    pub rack: Option<Name>,
    /// That of the other end.
    pub peer_rack: Option<Name>,
    /// The serial number of the other end's module.
    pub peer_serial: Option<Name>,
    /// The cable's label.
    pub cable: Option<Name>,
    /// The id of its open incident.
    pub incident: Option<String>,
}

/// One link that was worked on in the last 30 days.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Probation {
    /// The last work.
    pub attempt: Attempt,
    /// The other end of the link.
    pub peer: Option<PortRef>,
    /// How it has turned out.
    pub state: ProbationState,
    /// The time for which the link has been clean under load since.
    pub clean_seconds: u64,
    /// The time that it takes to be verified.
    pub needed_seconds: u64,
    /// The same in words.
    pub text: String,
}

/// How often the modules of one part number fail.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct PartRate {
    /// The part number.
    pub part: Name,
    /// The modules that history has seen.
    pub modules: usize,
    /// Those that are now the end to service of a listed link.
    pub listed: usize,
    /// Those that were taken out of a link in trouble.
    pub replaced: usize,
    /// The two together, as a share of the modules.
    pub failed_ratio: f64,
    /// Whether that is more than chance would make of the other parts' rate.
    pub stands_out: bool,
}

/// What is to be done, and how earlier work has turned out.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct RepairList {
    /// The time that it holds for.
    pub at: Time,
    /// When the history begins.
    pub since: Option<Time>,
    /// The links whose downs or errors are known at one end or both.
    pub links_judged: usize,
    /// The links that are known to exist, and of which neither is.
    pub links_unseen: usize,
    /// Worst first.
    pub repairs: Vec<Repair>,
    /// The latest first.
    pub probations: Vec<Probation>,
    /// The highest rate first.
    pub parts: Vec<PartRate>,
}

impl Repair {
    /// Whether this port is one of its ends.
    pub fn is_at(&self, end: &PortRef) -> bool {
        let is_peer =
            (self.peer_device.as_ref(), self.peer_port.as_ref()) == (Some(&end.device), Some(&end.port));
        is_peer || (self.device == end.device && self.port == end.port)
    }

    /// What was tried, in one line.
    pub fn tried_text(&self) -> String {
        self.tried.iter().map(ToString::to_string).collect::<Vec<_>>().join("; ")
    }
}

impl RepairList {
    /// Why the list says nothing, if it is empty for want of anything to judge.
    pub fn blindness(&self) -> Option<&'static str> {
        (self.links_judged == 0 && self.repairs.is_empty())
            .then_some("No link's downs or errors have been read yet")
    }

    /// Writes the links to service as CSV that a spreadsheet will not run.
    pub fn write_csv(&self, mut out: impl Write) -> io::Result<()> {
        type Column = (&'static str, fn(&Repair) -> String);
        fn known(name: &Option<Name>) -> String {
            name.as_deref().unwrap_or_default().into()
        }
        let columns: [Column; 16] = [
            ("device", |row| row.device.to_string()),
            ("port", |row| row.port.to_string()),
            ("peer_device", |row| known(&row.peer_device)),
            ("peer_port", |row| known(&row.peer_port)),
            ("serial", |row| known(&row.serial)),
            ("reason", |row| row.reason.clone()),
            ("action", |row| row.action.clone()),
            ("safe_to_drain", |row| row.safe_to_drain.to_string()),
            ("drain_reason", |row| row.drain_reason.clone()),
            ("step", |row| row.step.to_string()),
            ("tried", Repair::tried_text),
            ("part", |row| known(&row.part)),
            ("rack", |row| known(&row.rack)),
            ("peer_rack", |row| known(&row.peer_rack)),
            ("peer_serial", |row| known(&row.peer_serial)),
            ("cable", |row| known(&row.cable)),
        ];
        writeln!(out, "{}", columns.map(|(name, _)| name).join(","))?;
        let line = |row: &Repair| columns.map(|(_, text)| cell(&text(row)).into_owned()).join(",");
        self.repairs.iter().try_for_each(|row| writeln!(out, "{}", line(row)))
    }
}
