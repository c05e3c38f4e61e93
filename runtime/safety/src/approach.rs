//! How fast the first obstacle on the path comes down it.
//!
//! This needs no outline, so it finds a vehicle that passes close to a wall, a parked car or the car ahead.

use crate::movers::{NOISE_M, SPACING_NS, speed_mps};
use crate::seconds;

/// A speed takes this many clouds.
const CLOUDS: usize = 4;
/// Slower than this, it may be a vehicle's tail swinging in, or someone crossing at an angle.
const SLOWEST_MPS: f64 = 2.0;

/// The first obstacle's place in the last clouds, newest first, on an axis that no change of path shifts.
#[derive(Clone, Debug, Default)]
pub(crate) struct Approach {
    places: heapless::Vec<(i64, f64), CLOUDS>,
    place_m: f64,
}

impl Approach {
    /// Takes where one path first meets an obstacle in a new cloud, and where it does in the cloud before.
    pub fn see(&mut self, time_ns: i64, contact_m: Option<f64>, earlier_m: Option<f64>) {
        match contact_m.zip(earlier_m) {
            Some((contact_m, earlier_m)) => self.place_m += contact_m - earlier_m,
            None => *self = Self::default(),
        }
        if contact_m.is_some() && self.places.first().is_none_or(|last| time_ns - last.0 >= SPACING_NS) {
            self.places.truncate(CLOUDS - 1);
            self.places.insert(0, (time_ns, self.place_m)).expect("there is room");
        }
    }

    /// Its speed against the path, if that is sure.
    pub fn oncoming_mps(&self, now_ns: i64) -> Option<f64> {
        let samples = self.places.iter().map(|&(time_ns, place_m)| [seconds(time_ns - now_ns), place_m]);
        self.places.is_full().then(|| -speed_mps(samples, NOISE_M)).filter(|&mps| mps >= SLOWEST_MPS)
    }
}
