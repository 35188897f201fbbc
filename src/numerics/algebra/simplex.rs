//! The probability simplex: what lies on it, and its nearest point.

/// Room for coordinates that were saved with six digits.
const TOLERANCE: f64 = 1e-5;

/// Whether the values are nonnegative and sum to one.
pub fn is_on_simplex(values: &[f64]) -> bool {
    values.iter().all(|&x| x >= -1e-12) && (values.iter().sum::<f64>() - 1.0).abs() <= TOLERANCE
}

/// Moves `values` to the nearest point of the simplex.
pub fn project(values: &mut [f64]) {
    // Michelot's method: the level rises until no further coordinate drops below it.
    let mut level = f64::NEG_INFINITY;
    let mut kept = usize::MAX;
    loop {
        let above = values.iter().filter(|&&x| x > level);
        let (sum, count) = above.fold((0.0, 0), |(sum, count), x| (sum + x, count + 1));
        if count >= kept || count == 0 {
            break;
        }
        level = (sum - 1.0) / count as f64;
        kept = count;
    }
    for x in values {
        *x = if *x < level { 0.0 } else { *x - level };
    }
}
