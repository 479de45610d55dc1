//! What is usual among like readings.

/// The lower of the two middle values, so that of two the high one is not taken as usual.
pub fn median<T: Copy + Into<f64>>(values: impl IntoIterator<Item = T>) -> Option<T> {
    let mut values = Vec::from_iter(values);
    let middle = values.len().checked_sub(1)? / 2;
    Some(*values.select_nth_unstable_by(middle, |&a, &b| a.into().total_cmp(&b.into())).1)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn of_two_middle_values_the_lower_is_taken() {
        let lists: [&[f32]; 3] = [&[], &[9.0, 1.0], &[9.0, 1.0, 4.0]];
        assert_eq!(lists.map(|list| median(list.iter().copied())), [None, Some(1.0), Some(4.0)]);
    }
}
