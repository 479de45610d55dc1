//! Short stories about small fabrics. The scoring command runs the engine against whole simulated ones.

mod chronic;
mod congestion;
mod false_readings;
mod groups;
mod lifecycle;
mod links;
mod manual;
mod neighbors;
mod overrides;
mod pause;
mod probed;
mod probes;
mod several_faults;
mod state;
mod story;
mod worst;
