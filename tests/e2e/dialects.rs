//! The simulator's storm, collected in each dialect.
