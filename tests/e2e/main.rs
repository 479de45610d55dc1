//! End-to-end tests of the binary. They need no other program, no corpus and no privilege.
#![allow(clippy::unwrap_used, reason = "the helpers are test code too")]

mod agent;
mod anonymise;
mod audit;
mod cabling;
mod configuration;
mod console;
mod demo;
mod dialects;
mod http;
mod jobs;
mod latency;
mod live_and_replayed;
mod mishaps;
mod overwrite;
mod owner_port;
mod probed;
mod process;
mod repairs;
mod replay;
mod secrets;
mod state_files;
mod stuck_host;
mod targets;
mod thinned;
mod windows;
