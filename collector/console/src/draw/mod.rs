//! The pictures that the pages and the report share. Geometry is worked out here; templates write the SVG.

pub(crate) mod axis;
pub(crate) mod catalogue;
pub(crate) mod chart;
pub(crate) mod days;
pub(crate) mod leaf_grid;
pub(crate) mod map;
pub(crate) mod measure;
pub(crate) mod picture;
pub(crate) mod text;
pub(crate) mod trace;
pub(crate) mod traces;
pub(crate) mod unit;
