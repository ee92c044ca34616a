//! How large a difference can be by chance.

use std::f64::consts::FRAC_PI_2;

/// More degrees of freedom would narrow an interval by under 4%.
const MOST_DEGREES: u32 = 60;
/// That of the changes which a sequence of intervals expects, in units of the spread. It affects their widths, not their
/// validity, and makes them narrowest at a few dozen pairs.
const PRIOR_PRECISION: f64 = 0.25;

/// The value that a standard normal exceeds, either way, with a probability (Abramowitz and Stegun 26.2.23).
pub fn normal_quantile(tails: f64) -> f64 {
    let t = (-2.0 * (tails / 2.0).ln()).sqrt();
    t - (2.515_517 + t * (0.802_853 + t * 0.010_328)) / (1.0 + t * (1.432_788 + t * (0.189_269 + t * 0.001_308)))
}

/// The same for Student's t, by bisecting its finite series (26.7.3 and 26.7.4).
pub fn student_quantile(tails: f64, degrees: f64) -> f64 {
    let degrees = (degrees as u32).clamp(1, MOST_DEGREES);
    let within = |angle: f64| {
        let ((sin, cos), odd) = (angle.sin_cos(), degrees % 2);
        let (mut term, mut sum) = (if odd == 1 { cos } else { 1.0 }, 0.0);
        for power in (odd..degrees - 1).step_by(2).map(f64::from) {
            sum += term;
            term *= cos * cos * (power + 1.0) / (power + 2.0);
        }
        if odd == 1 { (angle + sin * sum) / FRAC_PI_2 } else { sin * sum }
    };
    let (mut low, mut high) = (0.0, FRAC_PI_2);
    for _ in 0..44 {
        let middle = f64::midpoint(low, high);
        (low, high) = if within(middle) < 1.0 - tails { (middle, high) } else { (low, middle) };
    }
    f64::from(degrees).sqrt() * high.tan()
}

/// The half-width of the difference of two sides' means, from the spread between their runs (Welch).
/// A side with one run is taken to spread as the other does. `None` if both have only one.
pub fn spread_half_width(sides: [&[f64]; 2], tails: f64) -> Option<f64> {
    let spread = |runs: &[f64]| {
        let (count, mean) = (runs.len() as f64, runs.iter().sum::<f64>() / runs.len() as f64);
        (count > 1.0).then(|| (runs.iter().map(|run| (run - mean).powi(2)).sum::<f64>() / (count - 1.0), count))
    };
    let (variance, degrees) = match sides.map(spread) {
        [Some((a, m)), Some((b, n))] => {
            (a / m + b / n, (a / m + b / n).powi(2) / ((a / m).powi(2) / (m - 1.0) + (b / n).powi(2) / (n - 1.0)))
        }
        [Some((one, n)), None] | [None, Some((one, n))] => (one / n + one, n - 1.0),
        [None, None] => return None,
    };
    Some(if variance > 0.0 { variance.sqrt() * student_quantile(tails, degrees + 1e-9) } else { 0.0 })
}

/// The half-width of the mean of two or more differences, which are added until they settle a question or a limit is
/// met. `None` if so few bound nothing at these odds.
///
/// Half of the risk is for stopping early. That interval holds however often it is looked at: it is the t confidence
/// sequence of a normal mixture (Wang and Ramdas, "Anytime-valid t-tests and confidence sequences for Gaussian means
/// with unknown variance"). The other half is for the one look at the limit, where Student's narrower interval holds.
pub fn paired_half_width(differences: &[f64], tails: f64, has_met_limit: bool) -> Option<f64> {
    let tails = tails / 2.0;
    let count = differences.len() as f64;
    let mean = differences.iter().sum::<f64>() / count;
    let variance = differences.iter().map(|difference| (difference - mean).powi(2)).sum::<f64>() / count;
    if has_met_limit {
        return Some((variance / (count - 1.0)).sqrt() * student_quantile(tails, count - 1.0));
    }
    let precision = count + PRIOR_PRECISION;
    let root = (tails * tails * PRIOR_PRECISION / precision).powf(count.recip());
    let room = root * precision - PRIOR_PRECISION;
    (room > 0.0).then(|| (variance * precision * (1.0 - root) / room).sqrt())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn quantiles_match_the_tables() {
        for (degrees, tails, expected) in
            [(1.0, 0.05, 12.706), (2.0, 0.05, 4.303), (5.0, 0.01, 4.032), (8.0, 0.001, 5.041), (60.0, 0.05, 2.0)]
        {
            assert!((student_quantile(tails, degrees) - expected).abs() < 1e-3, "{degrees}");
        }
        assert!((normal_quantile(0.05) - 1.96).abs() < 1e-3 && (normal_quantile(0.001) - 3.291).abs() < 1e-3);
    }

    #[test]
    fn looking_after_every_pair_errs_no_more_often_than_is_claimed() {
        let mut random = fastrand::Rng::with_seed(21);
        let mut normal = || (-2.0 * (1.0 - random.f64()).ln()).sqrt() * (std::f64::consts::TAU * random.f64()).cos();
        let mut sequence_errors = 0;
        let mut plain_errors = 0;
        for _ in 0..1000 {
            let differences = Vec::from_iter((0..100).map(|_| normal()));
            let looks = || (5..=100).map(|count| &differences[..count]);
            let size = |seen: &[f64]| (seen.iter().sum::<f64>() / seen.len() as f64).abs();
            let errs = |seen: &[f64]| size(seen) > paired_half_width(seen, 0.05, seen.len() == 100).unwrap();
            sequence_errors += u32::from(looks().any(errs));
            plain_errors += u32::from(looks().any(|seen| size(seen) > 1.96 / (seen.len() as f64).sqrt()));
        }
        assert!((20..=50).contains(&sequence_errors), "{sequence_errors}");
        assert!(plain_errors > 200, "{plain_errors}");
    }

    #[test]
    fn equal_spreads_pool_their_degrees() {
        let width = spread_half_width([&[1.0, 2.0, 3.0], &[5.0, 6.0, 7.0]], 0.05).unwrap();
        assert!((width - 2.776 * (2.0f64 / 3.0).sqrt()).abs() < 1e-3);
        assert_eq!(spread_half_width([&[1.0], &[2.0]], 0.05), None);
    }
}
