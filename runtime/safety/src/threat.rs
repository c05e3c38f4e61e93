//! The mover that the vehicle is stopping for, remembered in case its speed is lost.
//!
//! A vehicle that swerves close by changes its outline, or merges with another thing's, just when it matters most.

use crate::movers::{Mover, Span};
use crate::odometry::Jump;
use crate::path::Path;
use crate::{Pose, TICK_NS, seconds};

/// How long it is remembered after it was last measured.
const MEMORY_NS: i64 = 1_000_000_000;
/// What does not go the vehicle's way must have been a threat for this long. Oncoming traffic often seems one briefly.
const SURE_NS: i64 = 250_000_000;
/// A mover that is measured this near to where the threat should be is the threat, and is judged afresh.
const SAME_M: f64 = 1.0;

#[derive(Clone, Copy, Debug)]
pub(crate) struct Threat {
    mover: Mover,
    /// A place on the path that it was measured against, and how far along that was.
    anchor: (Pose, f64),
    /// When it was last measured as a threat, and for how long it had been one.
    last_ns: i64,
    lasted_ns: i64,
}

impl Threat {
    pub fn new(mover: Mover, path: &Path, vehicle_m: f64, now_ns: i64, earlier: Option<Self>) -> Self {
        let earlier = earlier.filter(|earlier| now_ns - earlier.last_ns <= MEMORY_NS);
        let lasted_ns = earlier.map_or(0, |earlier| earlier.lasted_ns + TICK_NS.min(now_ns - earlier.last_ns));
        Self { mover, anchor: (path.pose(vehicle_m), vehicle_m), last_ns: now_ns, lasted_ns }
    }

    pub fn carry(&mut self, jump: &Jump) {
        jump.carry(&mut self.anchor.0);
    }

    /// The mover against the present path, if it was sure and is recent.
    pub fn recall(&self, path: &Path, now_ns: i64) -> Option<Mover> {
        let (Self { mover, anchor: (pose, along_m), .. }, since_ns) = (*self, now_ns - self.last_ns);
        let is_sure = mover.along_mps > 0.0 || self.lasted_ns >= SURE_NS;
        (is_sure && since_ns <= MEMORY_NS).then(|| {
            let shift_m = path.locator(None)([pose.x_m, pose.y_m])[0] - along_m;
            let (age_s, along_m) = (mover.age_s + seconds(since_ns), mover.along_m.map(|at_m| at_m + shift_m));
            // That it leaves the path has to be seen.
            Mover { age_s, along_m, inwards_mps: mover.inwards_mps.max(0.0), ..mover }
        })
    }
}

impl Mover {
    /// Its spans along the path and beside it, had it kept its speeds until now.
    pub fn now_m(&self) -> [Span; 2] {
        let (along_m, inwards_m) = (self.along_mps * self.age_s, self.inwards_mps * self.age_s);
        [self.along_m.map(|at_m| at_m + along_m), self.aside_m.map(|at_m| at_m - inwards_m)]
    }

    pub fn is_near(&self, other: &Self) -> bool {
        self.now_m().into_iter().zip(other.now_m()).all(|(a, b)| a[0] - b[1] <= SAME_M && b[0] - a[1] <= SAME_M)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const MOVER: Mover =
        Mover { age_s: 0.0, along_m: [10.0, 14.0], aside_m: [2.0, 4.0], side: 1.0, along_mps: 4.0, inwards_mps: -1.0 };

    fn path_from(x_m: f64) -> Path {
        Path::new(&[0.0, 4.0, 8.0].map(|along_m| Pose::new(x_m + along_m, 0.0, 0.0)))
    }

    #[test]
    fn it_is_recalled_on_a_new_path_as_older_and_as_not_leaving() {
        let recalled = |mover| Threat::new(mover, &path_from(0.0), 3.0, 0, None).recall(&path_from(2.0), 250_000_000);
        assert_eq!(recalled(MOVER), Some(Mover { age_s: 0.25, along_m: [8.0, 12.0], inwards_mps: 0.0, ..MOVER }));
        assert_eq!(recalled(Mover { along_mps: 0.0, ..MOVER }), None);
    }

    #[test]
    fn a_mover_within_1_m_on_both_axes_is_the_same() {
        for (shift_m, is_near) in [([5.0, 3.0], true), ([5.125, 0.0], false), ([0.0, 3.125], false)] {
            let [along_m, aside_m] = [0, 1].map(|axis| MOVER.now_m()[axis].map(|at_m| at_m + shift_m[axis]));
            let other = Mover { along_m, aside_m, ..MOVER };
            assert_eq!([MOVER.is_near(&other), other.is_near(&MOVER)], [is_near; 2], "{shift_m:?}");
        }
    }
}
