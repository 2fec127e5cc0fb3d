//! A grid that has memory only for the blocks of cells that are in use.
//!
//! A hash table holds the coordinates of the active blocks, and a block's cells lie at its own place in that table. So a thread
//! that finds another's block can use its cells at once, and never has to wait for that thread.

use quadrille_runtime::invalid_input;

use crate::Result;
use crate::algorithms::SortScratch;
use crate::prelude::*;

/// The cells of a block.
const CELLS: usize = 64;
/// The most blocks.
const MOST_BLOCKS: usize = 1 << 30;

/// A grid of cells in `D` dimensions, from 1 to 3, for a large space that is mostly empty. A cell holds a `V`.
///
/// Kernels *activate* the cells that they need. That gives memory to the whole *block* around such a cell, which is 4 x 4 x 4
/// cells or 8 x 8. Coordinates can be negative. In 3 dimensions they go up to about 4 million, and otherwise they can be any `i32`.
///
/// ```
/// use quadrille::prelude::*;
/// use quadrille::sparse::SparseGrid;
///
/// #[kernel]
/// fn most_mass(points: &Array<Vec3>, grid: &mut SparseGrid<f32>) -> f32 {
///     grid.clear();
///     for i in 0..points.len() {
///         *grid.activate(points[i].floor().as_ivec3()) += 1.0;
///     }
///     let mut most = 0f32;
///     for k in 0..grid.list_active() {
///         let (_, mass) = grid.active(k);
///         most = most.max(*mass);
///     }
///     most
/// }
///
/// let device = Device::from_env()?;
/// let points = Array::from_slice(&device, [3], &[Vec3::splat(-1e6), Vec3::ZERO, Vec3::splat(0.5)])?;
/// assert_eq!(most_mass(&device, &points, &mut SparseGrid::new(&device, 2, 0.0)?)?, 2.0);
/// # Ok::<(), quadrille::Error>(())
/// ```
#[derive(Debug, KernelArgs)]
pub struct SparseGrid<V: KernelValue, const D: usize = 3> {
    /// For each place of the table, the key of its block, or 0.
    keys: Array<u64>,
    /// By place, and then by cell. Those of a free place hold the background.
    cells: Array<V>,
    /// One element, so that a cell that is not active can be lent too.
    background: Array<V>,
    /// The number of active blocks, and then the number that have been listed.
    counts: Array<u32>,
    /// The places of the active blocks. Those that have been listed come first, in the order of their keys.
    places: Array<u32>,
    sorted_keys: Array<u64>,
    sort: SortScratch<u64, u32>,
}

impl<V: KernelValue, const D: usize> SparseGrid<V, D> {
    /// Returns a grid with no active cell, and with room for `capacity` blocks of 64 cells. A cell starts as `background`.
    ///
    /// # Errors
    /// If `D` is not 1, 2 or 3, `capacity` is over 2<sup>30</sup>, or the device has too little memory.
    pub fn new(device: &Device, capacity: usize, background: V) -> Result<Self> {
        if !(1..=3).contains(&D) || capacity > MOST_BLOCKS {
            let limits = format!("a `SparseGrid` has 1 to 3 dimensions and at most {MOST_BLOCKS} blocks");
            return Err(invalid_input(format!("{limits}, not {D} and {capacity}")));
        }
        // A table that is fuller has long searches.
        let places = capacity + capacity / 2 + 1;
        Ok(Self {
            cells: Array::full(device, [places * CELLS], background)?,
            keys: Array::zeros(device, [places])?,
            background: Array::full(device, [1], background)?,
            counts: Array::zeros(device, [2])?,
            places: Array::zeros(device, [capacity])?,
            sorted_keys: Array::zeros(device, [capacity])?,
            sort: SortScratch::new("SparseGrid", device, capacity)?,
        })
    }
}

#[func]
impl<V: KernelValue, const D: usize> SparseGrid<V, D> {
    /// The bits of a coordinate that tell the cells of a block apart.
    const CELL_BITS: u32 = CELLS.ilog2() / D as u32;
    /// The bits of a key for each axis.
    const KEY_BITS: u32 = if D == 3 { 21 } else { 32 - Self::CELL_BITS };

    /// Returns the most blocks that can be active.
    pub fn capacity(&self) -> usize {
        self.places.len()
    }

    /// Returns the key of a cell's block, and the number of the cell in that block, unless the cell is too far out.
    fn locate(cell: Vector<i32, D>) -> Option<(u64, usize)> {
        let mut key = 1;
        let mut within = 0;
        let mut fits = true;
        #[unroll]
        for axis in 0..D {
            let block = ((cell[axis] >> Self::CELL_BITS) + (1 << (Self::KEY_BITS - 1))) as u32;
            fits &= block >> Self::KEY_BITS == 0;
            key = key << Self::KEY_BITS | u64::from(block);
            within = within << Self::CELL_BITS | (cell[axis] & ((1 << Self::CELL_BITS) - 1)) as usize;
        }
        fits.then_some((key, within))
    }

    /// Does the opposite of [`locate`](Self::locate).
    fn cell_at(key: u64, within: usize) -> Vector<i32, D> {
        Vector::<i32, D>::from_fn(|axis| {
            let later = (D - 1 - axis) as u32;
            let block =
                (key >> (later * Self::KEY_BITS) & ((1 << Self::KEY_BITS) - 1)) as i32 - (1 << (Self::KEY_BITS - 1));
            block << Self::CELL_BITS | (within >> (later * Self::CELL_BITS) & ((1 << Self::CELL_BITS) - 1)) as i32
        })
    }

    /// Returns the place at which the search for a key starts.
    fn first_place(&self, key: u64) -> usize {
        let mixed = (key ^ key >> 32).wrapping_mul(0x9E37_79B9_7F4A_7C15);
        let mixed = (mixed ^ mixed >> 29).wrapping_mul(0xBF58_476D_1CE4_E5B9);
        ((mixed >> 32) as usize * self.keys.len()) >> 32
    }

    fn place_after(&self, place: usize) -> usize {
        if place + 1 == self.keys.len() { 0 } else { place + 1 }
    }

    /// Returns the index of an active cell in `cells`.
    fn find(&self, cell: Vector<i32, D>) -> Option<usize> {
        let (key, within) = Self::locate(cell)?;
        let mut place = self.first_place(key);
        for _ in 0..self.keys.len() {
            let own = self.keys[place];
            if own == key {
                return Some(place * CELLS + within);
            } else if own == 0 {
                break;
            }
            place = self.place_after(place);
        }
        None
    }

    /// In a kernel, activates a cell's block unless it is active, and returns the cell. Any number of iterations can do that at
    /// once. It is a fault if the grid runs out of blocks.
    #[track_caller]
    pub fn activate(&mut self, cell: Vector<i32, D>) -> &mut V {
        let Some((key, within)) = Self::locate(cell) else {
            panic!("cell {cell} is too far out for a `SparseGrid`, which goes from -4194304 to 4194303")
        };
        let capacity = self.capacity();
        let mut place = self.first_place(key);
        let mut has_room = false;
        for _ in 0..self.keys.len() {
            let mut own = atomic::load(&self.keys[place]);
            if own == 0 {
                own = atomic::compare_exchange(&mut self.keys[place], 0, key);
            }
            if own == 0 {
                let number = atomic::add(&mut self.counts[0], 1) as usize;
                has_room = number < capacity;
                if has_room {
                    self.places[number] = place as u32;
                }
                break;
            } else if own == key {
                has_room = true;
                break;
            }
            place = self.place_after(place);
        }
        assert!(has_room, "a `SparseGrid` has run out of blocks at cell {cell}: its capacity is {capacity}");
        &mut self.cells[place * CELLS + within]
    }

    /// In a kernel, returns whether a cell's block is active.
    pub fn is_active(&self, cell: Vector<i32, D>) -> bool {
        self.find(cell).is_some()
    }

    /// In a kernel, returns what a cell holds. That is the background if it is not active.
    pub fn get(&self, cell: Vector<i32, D>) -> V {
        match self.find(cell) {
            Some(at) => self.cells[at],
            None => self.background[0],
        }
    }

    /// In a kernel, returns a cell if it is active.
    pub fn get_mut(&mut self, cell: Vector<i32, D>) -> Option<&mut V> {
        let at = self.find(cell)?;
        Some(&mut self.cells[at])
    }

    /// Makes every cell inactive. This also mends a grid that has run out of blocks.
    #[kernel]
    pub fn clear(&mut self) {
        for place in 0..self.keys.len() {
            if self.keys[place] != 0 {
                self.keys[place] = 0;
                for within in 0..CELLS {
                    self.cells[place * CELLS + within] = self.background[0];
                }
            }
        }
        (self.counts[0], self.counts[1]) = (0, 0);
    }

    /// Numbers the active cells for [`active`](Self::active), and returns how many there are. The order depends only on which
    /// blocks are active. Call this from a kernel, as the host would have to wait for the count.
    #[kernel]
    pub fn list_active(&mut self) -> usize {
        let blocks = (self.counts[0] as usize).min(self.capacity());
        let unsorted = if self.counts[1] as usize == blocks { 0 } else { blocks };
        for k in 0..unsorted {
            self.sorted_keys[k] = self.keys[self.places[k] as usize];
        }
        self.sort.sort(&mut self.sorted_keys, &mut self.places, unsorted, u64::BITS);
        self.counts[1] = blocks as u32;
        blocks * CELLS
    }

    /// Returns the coordinates of the `k`th listed cell, and its index in `cells`.
    #[track_caller]
    fn listed(&self, k: usize) -> (Vector<i32, D>, usize) {
        let count = self.counts[1] as usize * CELLS;
        assert!(k < count, "cell {k} is out of bounds for a `SparseGrid` in which `list_active` has listed {count}");
        (Self::cell_at(self.sorted_keys[k / CELLS], k % CELLS), self.places[k / CELLS] as usize * CELLS + k % CELLS)
    }

    /// In a kernel, returns the coordinates of the `k`th cell that [`list_active`](Self::list_active) has numbered, and that cell.
    #[track_caller]
    pub fn active(&self, k: usize) -> (Vector<i32, D>, &V) {
        let (cell, at) = self.listed(k);
        (cell, &self.cells[at])
    }

    /// Does what [`active`](Self::active) does, for a cell that is to be changed.
    #[track_caller]
    pub fn active_mut(&mut self, k: usize) -> (Vector<i32, D>, &mut V) {
        let (cell, at) = self.listed(k);
        (cell, &mut self.cells[at])
    }
}
