//! How bit error ratios are spread over sound ports. Each table gives the share of ports below a base-ten logarithm.

/// The middle four points are those of 30,458 ports of a GPU cluster; the last stops short of where FEC begins to fail.
const BEFORE_FEC: [(f64, f64); 6] =
    [(0.0, -11.0), (0.5, -8.4), (0.972, -7.0), (0.9964, -6.0), (0.9991, -5.0), (1.0, -4.1)];
/// The same ports after FEC, where half have no errors.
const AFTER_FEC: [(f64, f64); 7] =
    [(0.0, -30.0), (0.49, -30.0), (0.5, -16.3), (0.9, -15.0), (0.979, -14.0), (0.999, -12.0), (1.0, -11.0)];

fn at(table: &[(f64, f64)], quantile: f64) -> f64 {
    let above = table.partition_point(|point| point.0 <= quantile);
    let (low, high) = (table[above - 1], table[above]);
    low.1 + (high.1 - low.1) * (quantile - low.0) / (high.0 - low.0)
}

pub(crate) fn before_fec(quantile: f64) -> f64 {
    at(&BEFORE_FEC, quantile)
}

pub(crate) fn after_fec(quantile: f64) -> f64 {
    at(&AFTER_FEC, quantile)
}
