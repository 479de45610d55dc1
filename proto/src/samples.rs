//! The published sample schema.
