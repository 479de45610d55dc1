//! Weeks of a small fabric, scripted. The scoring command runs whole simulated ones.

mod lab;
mod listing;
mod probation;
mod rolling;
mod store;
