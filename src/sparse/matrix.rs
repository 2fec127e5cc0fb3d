//! A sparse matrix in compressed rows, which is assembled from triplets.
//!
//! The triplets are sorted by column and then by row. Both sorts are stable, so the triplets of one entry stay in the order in
//! which they were given, and one thread adds them up in that order.

use quadrille_runtime::invalid_input;

use super::{Entry, Unknown};
use crate::Result;
use crate::algorithms::{Scan, SortScratch};
use crate::prelude::*;

/// A sparse matrix in compressed sparse rows (CSR). Its entries are floats, or blocks such as [`Mat3`].
///
/// With blocks, its rows and columns count blocks, and it multiplies arrays of vectors.
///
/// ```
/// use quadrille::prelude::*;
/// use quadrille::sparse::SparseMatrix;
///
/// let device = Device::from_env()?;
/// let rows = Array::from_slice(&device, [3], &[1, 0, 1])?;
/// let columns = Array::from_slice(&device, [3], &[2, 0, 2])?;
/// let mut matrix = SparseMatrix::new(&device, [2, 3], 3)?;
/// matrix.assemble(&device, &rows, &columns, &Array::from_slice(&device, [3], &[1.0, 2.0, 3.0])?)?;
///
/// let mut y = Array::zeros(&device, [2])?;
/// matrix.multiply(&device, &Array::from_slice(&device, [3], &[1.0, 10.0, 100.0])?, &mut y)?;
/// assert_eq!(y.to_vec()?, [2.0, 400.0]);
/// # Ok::<(), quadrille::Error>(())
/// ```
#[derive(Debug, KernelArgs)]
pub struct SparseMatrix<E: Entry> {
    pattern: Pattern,
    values: Array<E>,
}

/// Where the entries are, and which triplets make each.
#[derive(Debug, KernelArgs)]
struct Pattern {
    width: usize,
    /// Where each row starts among the entries, and where the last ends.
    offsets: Array<u32>,
    /// Those of each entry.
    rows: Array<u32>,
    columns: Array<u32>,
    /// Where the triplets of each entry start in `order`, and where those of the last end.
    starts: Array<u32>,
    /// The indices of the triplets, sorted.
    order: Array<u32>,
    keys: Array<u32>,
    sort: SortScratch<u32, u32>,
    scan: Scan<u32>,
}

#[func]
impl Pattern {
    fn entry_count(&self) -> usize {
        self.offsets[self.offsets.len() - 1] as usize
    }

    /// Finds the entries of the first `len` triplets.
    #[kernel]
    #[track_caller]
    fn find(&mut self, rows: &Array<u32>, columns: &Array<u32>, len: usize) {
        let height = self.offsets.len() - 1;
        let width = self.width;
        let capacity = self.order.len();
        assert!(len <= capacity, "a `SparseMatrix` was given {len} triplets, but has a capacity of {capacity}");
        for k in 0..len {
            let [row, column] = [rows[k], columns[k]];
            let is_inside = (row as usize) < height && (column as usize) < width;
            assert!(
                is_inside,
                "triplet {k} is at [{row}, {column}], but the `SparseMatrix` has the shape [{height}, {width}]"
            );
            self.order[k] = k as u32;
        }
        #[repeat]
        for pass in 0..2 {
            for k in 0..len {
                self.keys[k] = if pass == 0 { columns[k] } else { rows[self.order[k] as usize] };
            }
            let bits = usize::BITS - (if pass == 0 { width } else { height }).saturating_sub(1).leading_zeros();
            self.sort.sort(&mut self.keys, &mut self.order, len, bits);
        }
        // From here, `keys` has for each triplet the number of entries up to its own.
        let place = |order: &Array<u32>, k: usize| [rows[order[k] as usize], columns[order[k] as usize]];
        for k in 0..len {
            self.keys[k] = u32::from(k == 0 || place(&self.order, k) != place(&self.order, k - 1));
        }
        self.scan.run(len, None, &mut self.keys, true);
        // Each entry has one first triplet.
        #[independent]
        for k in 0..len {
            if k == 0 || self.keys[k] != self.keys[k - 1] {
                let entry = self.keys[k] as usize - 1;
                [self.rows[entry], self.columns[entry]] = place(&self.order, k);
                self.starts[entry] = k as u32;
            }
        }
        let entries = if len == 0 { 0 } else { self.keys[len - 1] as usize };
        self.starts[entries] = len as u32;
        for row in 0..height + 1 {
            self.offsets[row] = self.rows[..entries].partition_point(|&own| (own as usize) < row) as u32;
        }
    }
}

impl<E: Entry> SparseMatrix<E> {
    /// Returns a matrix of zeros with this many rows and columns, which can be assembled from up to `capacity` triplets.
    ///
    /// # Errors
    /// If any of the three is 2<sup>32</sup> or more, or the device has too little memory.
    pub fn new(device: &Device, [height, width]: [usize; 2], capacity: usize) -> Result<Self> {
        if height.max(width) > u32::MAX as usize {
            let most = u32::MAX;
            return Err(invalid_input(format!(
                "a `SparseMatrix` has at most {most} rows and columns, not [{height}, {width}]"
            )));
        }
        let sort = SortScratch::new("SparseMatrix", device, capacity)?;
        let words = |len| Array::zeros(device, [len]);
        let pattern = Pattern {
            width,
            offsets: words(height + 1)?,
            rows: words(capacity)?,
            columns: words(capacity)?,
            starts: words(capacity + 1)?,
            order: words(capacity)?,
            keys: words(capacity)?,
            sort,
            scan: Scan::with_capacity(device, capacity)?,
        };
        Ok(Self { pattern, values: Array::zeros(device, [capacity])? })
    }

    /// Waits for its entries, and returns each as its row, its column and its value. They are in order, by row and then by
    /// column.
    ///
    /// # Errors
    /// If the work that made them has faulted.
    pub fn to_triplets(&self) -> Result<Vec<(u32, u32, E)>> {
        let Pattern { offsets, rows, columns, .. } = &self.pattern;
        let entries = 0..offsets.read_range(offsets.len() - 1..offsets.len())?[0] as usize;
        let places = rows.read_range(entries.clone())?.into_iter().zip(columns.read_range(entries.clone())?);
        Ok(places.zip(self.values.read_range(entries)?).map(|((row, column), value)| (row, column, value)).collect())
    }

    /// Returns the three arrays of its CSR form: where each row starts, and the column and the value of each entry. The last
    /// offset is the number of entries, and the other two arrays have room for more.
    pub fn csr(&self) -> (&Array<u32>, &Array<u32>, &Array<E>) {
        (&self.pattern.offsets, &self.pattern.columns, &self.values)
    }
}

#[func]
impl<E: Entry> SparseMatrix<E> {
    /// Returns the numbers of its rows and its columns.
    pub fn shape(&self) -> [usize; 2] {
        [self.pattern.offsets.len() - 1, self.pattern.width]
    }

    /// Replaces its entries. Triplet `k` adds `values[k]` to the entry at `rows[k]` and `columns[k]`.
    ///
    /// The triplets of an entry are added in the order of `k`, so the bits are the same on every run and every device. An entry
    /// that adds up to zero is kept. It is a fault if a triplet lies outside the matrix.
    #[kernel]
    #[track_caller]
    pub fn assemble(&mut self, rows: &Array<u32>, columns: &Array<u32>, values: &Array<E>) {
        let len = rows.len();
        assert!(
            len == columns.len(),
            "`SparseMatrix::assemble` was given {len} `rows`, but {} `columns`",
            columns.len()
        );
        self.pattern.find(rows, columns, len);
        self.refill(values);
    }

    /// Gives the triplets of the latest [`assemble`](Self::assemble) new values. That needs no sort.
    #[kernel]
    #[track_caller]
    pub fn refill(&mut self, values: &Array<E>) {
        let Pattern { starts, order, .. } = &self.pattern;
        let entries = self.pattern.entry_count();
        let len = starts[entries] as usize;
        assert!(len == values.len(), "a `SparseMatrix` of {len} triplets was given {} `values`", values.len());
        for entry in 0..entries {
            let own = starts[entry] as usize..starts[entry + 1] as usize;
            self.values[entry] = own.fold(E::BLANK, |sum, k| sum + values[order[k] as usize]);
        }
    }

    /// Replaces the entries of `transposed` by those of its transpose.
    #[kernel]
    #[track_caller]
    pub fn transpose_into(&self, transposed: &mut SparseMatrix<E::Transposed>) {
        let [height, width] = self.shape();
        let room = transposed.shape();
        assert!(
            room == [width, height],
            "the transpose has the shape [{width}, {height}], but `transposed` has {room:?}"
        );
        let entries = self.pattern.entry_count();
        transposed.pattern.find(&self.pattern.columns, &self.pattern.rows, entries);
        for entry in 0..entries {
            transposed.values[entry] = E::transposed(self.values[transposed.pattern.order[entry] as usize]);
        }
    }

    /// In a kernel, calls `visit` with the column and the value of each entry of a row, from left to right.
    #[track_caller]
    pub fn for_each_in_row(&self, row: usize, mut visit: impl FnMut(usize, E)) {
        let Pattern { offsets, columns, .. } = &self.pattern;
        for entry in offsets[row] as usize..offsets[row + 1] as usize {
            visit(columns[entry] as usize, self.values[entry]);
        }
    }

    /// In a kernel, returns the entry at a row and a column. It is zero if no triplet was there.
    #[track_caller]
    pub fn get(&self, [row, column]: [usize; 2]) -> E {
        let Pattern { offsets, columns, .. } = &self.pattern;
        let first = offsets[row] as usize;
        let own = &columns[first..offsets[row + 1] as usize];
        let at = own.partition_point(|&other| (other as usize) < column);
        if at < own.len() && own[at] as usize == column { self.values[first + at] } else { E::BLANK }
    }

    #[track_caller]
    fn require_product(&self, lens: [usize; 2]) {
        let shape = self.shape();
        assert!(
            shape == lens,
            "a `SparseMatrix` of the shape {shape:?} was given vectors that suit the shape {lens:?}"
        );
    }

    /// Sets `y` to its product with `x`.
    #[kernel]
    #[track_caller]
    pub fn multiply(&self, x: &Array<E::Operand>, y: &mut Array<E::Image>) {
        self.require_product([y.len(), x.len()]);
        for row in 0..y.len() {
            let mut sum = <E::Image as Unknown>::NOTHING;
            self.for_each_in_row(row, |column, value| sum += E::times(value, x[column]));
            y[row] = sum;
        }
    }

    /// Sets `x` to the product of its transpose with `y`. This scatters, so for many products it is quicker to make the
    /// transpose once.
    #[kernel]
    #[track_caller]
    pub fn multiply_transposed(&self, y: &Array<E::Image>, x: &mut Array<E::Operand>) {
        self.require_product([y.len(), x.len()]);
        for column in 0..x.len() {
            x[column] = <E::Operand as Unknown>::NOTHING;
        }
        for row in 0..y.len() {
            self.for_each_in_row(row, |column, value| x[column] += E::transposed_times(value, y[row]));
        }
    }
}
