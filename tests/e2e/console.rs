//! The console, the report and `incidents`.
