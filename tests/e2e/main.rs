//! End-to-end tests of the binary. They need no other program, no corpus and no privilege.

mod dialects;
mod process;
mod replay;
