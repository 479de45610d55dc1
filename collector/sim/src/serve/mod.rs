//! Serves a simulated fabric over the real protocols.
