//! A cubic spline through evenly spaced values.

use smallvec::SmallVec;

/// One number for each knot. Those of any usual plan need no allocation.
pub(crate) type Knots = SmallVec<f64, 32>;

/// Starts with a given slope, and ends on a parabola, so that constant acceleration is reproduced exactly.
pub(crate) struct Spline {
    spacing: f64,
    values: Knots,
    slopes: Knots,
}

impl Spline {
    /// Takes at least two values. With no `first_slope`, it starts on a parabola too.
    pub(crate) fn new(spacing: f64, values: Knots, first_slope: Option<f64>) -> Self {
        let last = values.len() - 1;
        let rise = |from: usize, to: usize| (values[to] - values[from]) / spacing;
        let first_slope = first_slope.or((last == 1).then(|| rise(0, 1)));
        // Each knot's equation: the weights of the slopes before, at and after it, and their sum.
        let equation = |knot: usize| match (knot, first_slope) {
            (0, Some(slope)) => [0.0, 1.0, 0.0, slope],
            (0, None) => [0.0, 1.0, 1.0, 2.0 * rise(0, 1)],
            _ if knot == last => [1.0, 1.0, 0.0, 2.0 * rise(last - 1, last)],
            _ => [1.0, 4.0, 1.0, 3.0 * rise(knot - 1, knot + 1)],
        };
        // The system is tridiagonal: eliminate forwards, then substitute backwards.
        let (mut slopes, mut shares) = (Knots::new(), Knots::new());
        for [before, own, after, sum] in (0..=last).map(equation) {
            let pivot = own - before * shares.last().unwrap_or(&0.0);
            slopes.push((sum - before * slopes.last().unwrap_or(&0.0)) / pivot);
            shares.push(after / pivot);
        }
        for knot in (0..last).rev() {
            slopes[knot] -= shares[knot] * slopes[knot + 1];
        }
        Self { spacing, values, slopes }
    }

    /// The value and the slope at `time` after the first value.
    pub(crate) fn at(&self, time: f64) -> (f64, f64) {
        let index = ((time / self.spacing) as usize).min(self.values.len() - 2);
        let ends = [index, index + 1].map(|knot| (self.values[knot], self.slopes[knot] * self.spacing));
        let (value, slope) = hermite(ends, time / self.spacing - index as f64);
        (value, slope / self.spacing)
    }
}

/// The value and slope at `share` of the cubic that has these (value, slope) pairs at 0 and 1.
pub fn hermite([(from, from_slope), (to, to_slope)]: [(f64, f64); 2], share: f64) -> (f64, f64) {
    let square = 3.0 * (to - from) - 2.0 * from_slope - to_slope;
    let cube = 2.0 * (from - to) + from_slope + to_slope;
    (
        from + share * (from_slope + share * (square + share * cube)),
        from_slope + share * (2.0 * square + 3.0 * share * cube),
    )
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn constant_acceleration_is_reproduced_between_the_knots() {
        let position = |time: f64| 3.0 * time - 0.7 * time * time;
        for (knots, first_slope) in [(9, Some(3.0)), (9, None), (2, Some(3.0))] {
            let spline =
                Spline::new(0.5, (0..knots).map(|knot| position(0.5 * f64::from(knot))).collect(), first_slope);
            for time in (0..=5 * (knots - 1)).map(|step| 0.1 * f64::from(step)) {
                let (value, slope) = spline.at(time);
                assert!((value - position(time)).abs() < 1e-12 && (slope - (3.0 - 1.4 * time)).abs() < 1e-12);
            }
        }
    }
}
