//! Obstacles as a fixed grid of bits, so that no cloud is too large and no point is ever dropped for lack of room.

mod outline;

pub(crate) use outline::Outline;

use crate::Pose;

const CELL_M: f64 = 0.125;
const CELLS: usize = 1024;
/// How far the grid reaches ahead of the rear axle. It reaches 32 m behind it, and 64 m to each side.
pub(crate) const AHEAD_M: f64 = 96.0;
const REAR_EDGE_M: f64 = -32.0;
const RIGHT_EDGE_M: f64 = -64.0;
/// A point lies no further than this from the centre of its cell.
const CELL_RADIUS_M: f64 = 0.089;

/// The places that hold an obstacle, in the vehicle's frame at the time of one cloud.
#[derive(Clone, Debug, PartialEq)]
pub struct ObstacleGrid {
    /// Rows run along x; the bits of a row run along y.
    rows: [[u64; CELLS / 64]; CELLS],
}

impl Default for ObstacleGrid {
    fn default() -> Self {
        Self { rows: [[0; CELLS / 64]; CELLS] }
    }
}

/// One cell of an [`ObstacleGrid`], or a place beyond it.
#[derive(Clone, Copy, Debug)]
pub struct GridCell(u32);

impl GridCell {
    /// Beyond the grid.
    pub const NONE: Self = Self(u32::MAX);

    /// It has no branch, and no `as` from a float, so that a loop over many points uses vector instructions.
    #[inline]
    pub fn at(x_m: f32, y_m: f32) -> Self {
        // Adding 2²³ leaves the nearest whole number in the low bits.
        const WHOLE: f32 = 8_388_608.0;
        let floor = |at: f32| (at + WHOLE).to_bits().wrapping_sub(u32::from(at + WHOLE - WHOLE > at)) % CELLS as u32;
        let inside = |at: f32| (at >= 0.0) & (at < CELLS as f32);
        let row = (x_m - REAR_EDGE_M as f32) / CELL_M as f32;
        let column = (y_m - RIGHT_EDGE_M as f32) / CELL_M as f32;
        if inside(row) & inside(column) { Self(floor(row) * CELLS as u32 + floor(column)) } else { Self::NONE }
    }

    /// Its word among all the grid's, and its bit in that word.
    #[inline]
    fn bit(self) -> (usize, u64) {
        (self.0 as usize / 64, 1 << (self.0 % 64))
    }
}

/// A box around a pose.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Footprint {
    pub front_m: f64,
    pub rear_m: f64,
    pub half_width_m: f64,
}

impl Footprint {
    /// How far behind the front edge a point of the pose's frame is, if it is inside.
    pub fn depth_m(&self, x_m: f64, y_m: f64) -> Option<f64> {
        ((-self.rear_m..=self.front_m).contains(&x_m) && y_m.abs() <= self.half_width_m).then_some(self.front_m - x_m)
    }
}

impl ObstacleGrid {
    /// Forgets every obstacle.
    pub fn clear(&mut self) {
        self.rows.fill([0; CELLS / 64]);
    }

    /// Marks an obstacle. One beyond the grid, which is beyond any permitted sensor range, is left out.
    #[inline]
    pub fn insert(&mut self, x_m: f32, y_m: f32) {
        self.mark(GridCell::at(x_m, y_m));
    }

    /// [`Self::insert`], for a place whose cell is known.
    #[inline]
    pub fn mark(&mut self, cell: GridCell) {
        let (word, bit) = cell.bit();
        if let Some(word) = self.rows.as_flattened_mut().get_mut(word) {
            *word |= bit;
        }
    }

    /// Whether the cell of a place is marked.
    pub fn contains(&self, x_m: f32, y_m: f32) -> bool {
        let (word, bit) = GridCell::at(x_m, y_m).bit();
        self.rows.as_flattened().get(word).is_some_and(|word| word & bit != 0)
    }

    /// How far the deepest obstacle in the footprint at `pose` is behind its front edge.
    ///
    /// The front and the sides grow by a cell's radius, so that rounding to cells never hides a point.
    pub(crate) fn depth_m(&self, pose: &Pose, footprint: &Footprint) -> Option<f64> {
        let grown @ Footprint { front_m, rear_m, half_width_m } = Footprint {
            front_m: footprint.front_m + CELL_RADIUS_M,
            half_width_m: footprint.half_width_m + CELL_RADIUS_M,
            ..*footprint
        };
        let (sin, cos) = libm::sincos(pose.yaw_rad);
        // The cells that the footprint spans along one axis, given that axis's share of its length and of its width.
        let span = |from_edge_m: f64, along: f64, across: f64| {
            let (ends_m, side_m) = ([front_m * along, -rear_m * along], half_width_m * across.abs());
            let index = |offset_m: f64| (((from_edge_m + offset_m) / CELL_M) as usize).min(CELLS - 1);
            (index(ends_m[0].min(ends_m[1]) - side_m), index(ends_m[0].max(ends_m[1]) + side_m))
        };
        let (first_row, last_row) = span(pose.x_m - REAR_EDGE_M, cos, sin);
        let (first_column, last_column) = span(pose.y_m - RIGHT_EDGE_M, sin, cos);

        let mut deepest_m = None;
        for from_column in (first_column / 64 * 64..=last_column).step_by(64) {
            let from_first = u64::MAX << first_column.saturating_sub(from_column);
            let to_last = u64::MAX >> (from_column + 63).saturating_sub(last_column);
            for (row, words) in self.rows.iter().enumerate().take(last_row + 1).skip(first_row) {
                let mut bits = words[from_column / 64] & from_first & to_last;
                while bits != 0 {
                    let x = centre_m(REAR_EDGE_M, row) - pose.x_m;
                    let y = centre_m(RIGHT_EDGE_M, from_column + bits.trailing_zeros() as usize) - pose.y_m;
                    if let Some(depth_m) = grown.depth_m(cos * x + sin * y, cos * y - sin * x) {
                        deepest_m = Some(depth_m.max(deepest_m.unwrap_or(0.0)));
                    }
                    bits &= bits - 1;
                }
            }
        }
        deepest_m
    }
}

fn centre_m(edge_m: f64, index: usize) -> f64 {
    edge_m + (index as f64 + 0.5) * CELL_M
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_place_on_or_beside_any_edge_is_in_the_cell_that_rounding_down_gives() {
        let index = |at_m: f32, edge_m: f64| {
            let cells = (at_m - edge_m as f32) * 8.0;
            (0.0..1024.0).contains(&cells).then_some(cells as u32)
        };
        let halves_m = (-1100..1600_i16).map(|half| f32::from(half) / 16.0);
        let places_m = halves_m.flat_map(|at_m| [at_m.next_down(), at_m, at_m.next_up()]);
        for at_m in places_m.chain([f32::NAN, f32::INFINITY, f32::MIN]) {
            for (x_m, y_m) in [(at_m, 1.3), (-7.7, at_m)] {
                let cell = index(x_m, REAR_EDGE_M).zip(index(y_m, RIGHT_EDGE_M));
                let expected = cell.map_or(GridCell::NONE.0, |(row, column)| 1024 * row + column);
                assert_eq!(GridCell::at(x_m, y_m).0, expected, "{x_m} {y_m}");
            }
        }
    }

    #[test]
    fn a_footprint_at_any_pose_finds_exactly_the_cells_that_it_covers() {
        let footprint = Footprint { front_m: 4.0, rear_m: 2.0, half_width_m: 1.5 };
        let grown = Footprint { front_m: 4.089, rear_m: 2.0, half_width_m: 1.589 };
        let mut grid = ObstacleGrid::default();
        // The last two poses reach over the grid's corners.
        for pose in [
            Pose::new(3.3, 0.4, 0.0),
            Pose::new(-9.1, 23.0, 0.6),
            Pose::new(5.0, -15.7, -2.1),
            Pose::new(94.0, 63.0, 1.5),
            Pose::new(-31.0, -63.0, 0.2),
        ] {
            for step in 0..80 * 80 {
                let snap = |centre_m: f64, cells: i32| (centre_m * 8.0) as i32 + cells - 40;
                let [x_m, y_m] =
                    [snap(pose.x_m, step / 80), snap(pose.y_m, step % 80)].map(|at| f64::from(at) / 8.0 + 0.0625);
                let local = pose.locate(&Pose::new(x_m, y_m, 0.0));
                let expected_m =
                    grown.depth_m(local.x_m, local.y_m).filter(|_| (x_m - 32.0).abs() < 64.0 && y_m.abs() < 64.0);
                grid.insert(x_m as f32, y_m as f32);
                assert_eq!(grid.depth_m(&pose, &footprint), expected_m, "{pose:?} {x_m} {y_m}");
                grid.rows
                    .get_mut(GridCell::at(x_m as f32, y_m as f32).0 as usize / CELLS)
                    .into_iter()
                    .for_each(|row| row.fill(0));
            }
        }
    }
}
