//! The three parts that a process can play.

/// What a process does with its fabric.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Duty {
    /// It collects and diagnoses.
    Standalone,
    /// It collects a share of the targets for a correlator. A verdict on a share would blame the wrong ports.
    Publish,
    /// It diagnoses what other collectors publish, by their clocks, whenever it is the fabric's owner.
    Correlate,
}
