//! How likely a count is by chance.

/// The chance of at least `count` independent events where `mean` are expected.
pub(super) fn at_least(count: usize, mean: f64) -> f64 {
    let log_terms = (0..count).scan(-mean, |log_term, events| {
        let own = *log_term;
        *log_term += (mean / (events + 1) as f64).ln();
        Some(own)
    });
    (1.0 - log_terms.map(f64::exp).sum::<f64>()).max(0.0)
}

#[cfg(test)]
mod tests {
    #[test]
    fn the_tail_is_poisson_s() {
        assert!((super::at_least(3, 1.0) - 0.0803).abs() < 1e-4);
        assert_eq!((super::at_least(0, 0.0), super::at_least(1, 0.0)), (1.0, 0.0));
    }
}
