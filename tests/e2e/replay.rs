//! `replay`, `export` and `compare`.
