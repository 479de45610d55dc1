//! A gauge's mean over time, and the rounding that keeps stored numbers short.

#[derive(Debug, Clone, Copy, Default, PartialEq)]
pub(super) struct Mean {
    sum: f64,
    seconds: f64,
}

impl Mean {
    pub fn add(&mut self, value: f32, seconds: f64) {
        self.sum += f64::from(value) * seconds;
        self.seconds += seconds;
    }

    pub fn get(self) -> Option<f64> {
        (self.seconds > 0.0).then(|| self.sum / self.seconds)
    }
}

pub(super) fn to_places(value: f64, places: i32) -> f32 {
    let scale = 10f64.powi(places);
    ((value * scale).round() / scale) as f32
}

pub(super) fn to_two_digits(value: f64) -> f32 {
    if value > 0.0 { to_places(value, 1 - value.log10().floor() as i32) } else { 0.0 }
}
