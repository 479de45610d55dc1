//! The series table and the clock; drives the engine from live or replayed input.
