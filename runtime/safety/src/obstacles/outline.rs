//! The separate things in a grid, each by its outermost cells.

use super::{CELL_M, ObstacleGrid, REAR_EDGE_M, RIGHT_EDGE_M, centre_m};

/// A tile is this many cells square.
const TILE: usize = 4;
/// Tiles hold the same thing if their columns touch and they are within this many rows: beams that graze a vehicle's
/// side or roof land far apart.
const GAP: usize = 3;
/// The tiles reach from 4 m behind the rear axle to 60 m ahead of it, and 16 m to each side.
const TILE_ROWS: usize = 128;
const TILE_COLUMNS: usize = 64;
const FIRST_ROW: usize = ((-4.0 - REAR_EDGE_M) / CELL_M) as usize;
const FIRST_COLUMN: usize = ((-16.0 - RIGHT_EDGE_M) / CELL_M) as usize;
/// What spans more tiles than this is a wall or a hedge: 20 m is longer than any bus.
const LONGEST: usize = 40;
/// Anticlockwise from x.
const DIRECTIONS: [[i32; 2]; 8] = [[1, 0], [1, 1], [0, 1], [-1, 1], [-1, 0], [-1, -1], [0, -1], [1, -1]];

type Tile = [u8; 2];

/// The outermost place of a thing in each of eight directions, as x and y in its grid's frame.
pub(crate) type Outline = [[f32; 2]; 8];

impl ObstacleGrid {
    /// Everything near the vehicle that is small enough to be a road user, from the back to the front.
    pub(crate) fn outlines(&self) -> impl Iterator<Item = Outline> {
        let mut unvisited: [u64; TILE_ROWS] = core::array::from_fn(|row| {
            let is_held = |column: &usize| self.tile_rows([row as u8, *column as u8]).any(|(_, bits)| bits != 0);
            (0..TILE_COLUMNS).filter(is_held).map(|column| 1 << column).sum()
        });
        let mut tiles = heapless::Vec::<Tile, { TILE_ROWS * TILE_COLUMNS }>::new();
        core::iter::from_fn(move || {
            loop {
                let row = unvisited.iter().position(|&bits| bits != 0)?;
                flood(&mut unvisited, row, &mut tiles);
                let fits = |axis: usize| {
                    let places = || tiles.iter().map(|tile| usize::from(tile[axis]));
                    places().max() < places().min().map(|least| least + LONGEST)
                };
                if fits(0) && fits(1) {
                    return Some(self.outline(&tiles));
                }
            }
        })
    }

    /// Each row of cells in a tile, with its bits there.
    fn tile_rows(&self, [row, column]: Tile) -> impl Iterator<Item = (usize, u64)> {
        let (row, column) = (FIRST_ROW + TILE * usize::from(row), FIRST_COLUMN + TILE * usize::from(column));
        (row..row + TILE).map(move |row| (row, (self.rows[row][column / 64] >> (column % 64)) % (1 << TILE)))
    }

    fn outline(&self, tiles: &[Tile]) -> Outline {
        let mut outermost = [(i32::MIN, [0; 2]); 8];
        for &tile in tiles {
            for (row, bits) in self.tile_rows(tile).filter(|&(_, bits)| bits != 0) {
                for ([x, y], outer) in DIRECTIONS.into_iter().zip(&mut outermost) {
                    let bit = if y.is_positive() { bits.ilog2() } else { bits.trailing_zeros() };
                    let column = FIRST_COLUMN + TILE * usize::from(tile[1]) + bit as usize;
                    *outer = (x * row as i32 + y * column as i32, [row, column]).max(*outer);
                }
            }
        }
        outermost.map(|(_, [row, column])| [centre_m(REAR_EDGE_M, row) as f32, centre_m(RIGHT_EDGE_M, column) as f32])
    }
}

/// Moves the first tile of a row, and all that are joined to it, from `unvisited` to `tiles`.
fn flood(unvisited: &mut [u64; TILE_ROWS], first_row: usize, tiles: &mut heapless::VecView<Tile>) {
    let first = 1 << unvisited[first_row].trailing_zeros();
    let mut take = |tiles: &mut heapless::VecView<Tile>, row: usize, columns: u64| {
        let mut bits = unvisited[row] & columns;
        unvisited[row] -= bits;
        while bits != 0 {
            tiles.push([row as u8, bits.trailing_zeros() as u8]).expect("there is room for every tile");
            bits &= bits - 1;
        }
    };
    tiles.clear();
    take(tiles, first_row, first);
    for next in 0.. {
        let Some(&[row, column]) = tiles.get(next) else { return };
        let (row, columns) = (usize::from(row), ((0b111_u128 << column) >> 1) as u64);
        (row.saturating_sub(GAP)..TILE_ROWS.min(row + GAP + 1)).for_each(|row| take(tiles, row, columns));
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The centre of a cell, counted from the rear axle.
    fn centre(cell: [i32; 2]) -> [f32; 2] {
        cell.map(|index| (index as f32 + 0.5) / 8.0)
    }

    fn grid_of(cells: impl IntoIterator<Item = [i32; 2]>) -> ObstacleGrid {
        let mut grid = ObstacleGrid::default();
        cells.into_iter().map(centre).for_each(|[x_m, y_m]| grid.insert(x_m, y_m));
        grid
    }

    #[test]
    fn an_octagon_is_outlined_by_its_corners() {
        let corners = [[4, 0], [3, 3], [0, 4], [-3, 3], [-4, 0], [-3, -3], [0, -4], [3, -3]];
        let grid = grid_of(corners.into_iter().chain([[0, 0]]));
        assert!(grid.outlines().eq([corners.map(centre)]));
    }

    #[test]
    fn things_are_found_from_4_m_behind_to_60_m_ahead_and_16_m_to_each_side() {
        for cells in [[[-32, 0], [-33, 0]], [[479, 0], [480, 0]], [[0, -128], [0, -129]], [[0, 127], [0, 128]]] {
            assert_eq!(cells.map(|cell| grid_of([cell]).outlines().count()), [1, 0], "{cells:?}");
        }
    }

    #[test]
    fn a_grid_with_every_cell_held_has_no_things() {
        assert_eq!(grid_of((-32..480).flat_map(|x| (-128..128).map(move |y| [x, y]))).outlines().count(), 0);
    }
}
