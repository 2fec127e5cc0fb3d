//! Moves scalars between a file, where they follow each other, and an array's memory, where they have strides.

/// The most runs that are copied together. The cache must keep a line for each of them.
const MAX_RUNS: usize = 16;

/// Visits the scalars of an array in the order of a file, in runs along the file's fastest axis.
pub(super) struct Walk {
    /// The extent and the stride of each axis, with the fastest last. There is at least one.
    axes: Vec<(usize, usize)>,
    index: Vec<usize>,
    /// The position in memory of the scalar at `index`, counted in scalars.
    offset: usize,
    /// The bytes of a scalar.
    size: usize,
}

impl Walk {
    /// Starts at the first scalar. `axes` has each extent and stride, from the file's slowest axis to its fastest.
    pub fn new(axes: impl Iterator<Item = (usize, usize)>, size: usize) -> Self {
        // An axis joins the one before it if the two step through memory as one would.
        let mut joined: Vec<(usize, usize)> = Vec::new();
        for (extent, stride) in axes.filter(|axis| axis.0 != 1) {
            match joined.last_mut() {
                Some(outer) if outer.1 == extent.saturating_mul(stride) => {
                    *outer = (outer.0.saturating_mul(extent), stride);
                }
                _ => joined.push((extent, stride)),
            }
        }
        if joined.is_empty() {
            joined.push((1, 1));
        }
        Self { index: vec![0; joined.len()], axes: joined, offset: 0, size }
    }

    /// Returns the number of scalars in the whole array.
    pub fn len(&self) -> usize {
        self.axes.iter().fold(1, |len, axis| len.saturating_mul(axis.0))
    }

    /// Returns whether the memory holds the scalars just as the file does.
    pub fn is_contiguous(&self) -> bool {
        matches!(self.axes[..], [(_, 1)])
    }

    /// Stores `batch` as the next scalars of `memory`.
    pub fn scatter(&mut self, batch: &[u8], memory: &mut [u8]) {
        match self.size {
            1 => self.scatter_as::<1>(batch, memory),
            2 => self.scatter_as::<2>(batch, memory),
            4 => self.scatter_as::<4>(batch, memory),
            _ => self.scatter_as::<8>(batch, memory),
        }
    }

    /// Fills `batch` with the next scalars of `memory`.
    pub fn gather(&mut self, memory: &[u8], batch: &mut [u8]) {
        match self.size {
            1 => self.gather_as::<1>(memory, batch),
            2 => self.gather_as::<2>(memory, batch),
            4 => self.gather_as::<4>(memory, batch),
            _ => self.gather_as::<8>(memory, batch),
        }
    }

    /// Returns the offsets of the next `count` scalars.
    pub fn offsets(&mut self, count: usize) -> Vec<usize> {
        let mut offsets = vec![0; count];
        self.advance(count, |k, offset| offsets[k] = offset);
        offsets
    }

    fn scatter_as<const SIZE: usize>(&mut self, batch: &[u8], memory: &mut [u8]) {
        let batch = batch.as_chunks::<SIZE>().0;
        let memory = memory.as_chunks_mut::<SIZE>().0;
        self.advance(batch.len(), |k, offset| memory[offset] = batch[k]);
    }

    fn gather_as<const SIZE: usize>(&mut self, memory: &[u8], batch: &mut [u8]) {
        let memory = memory.as_chunks::<SIZE>().0;
        let batch = batch.as_chunks_mut::<SIZE>().0;
        self.advance(batch.len(), |k, offset| batch[k] = memory[offset]);
    }

    /// Calls `visit` with the number, from 0, and the offset of each of the next `count` scalars.
    fn advance(&mut self, count: usize, mut visit: impl FnMut(usize, usize)) {
        let fastest = self.axes.len() - 1;
        let (extent, stride) = self.axes[fastest];
        let mut done = 0;
        while done < count {
            let first = self.offset;
            let (runs, between) = self.whole_runs(count - done);
            if runs > 1 {
                // Taking neighbouring runs together uses each cache line once, when the file is the memory transposed.
                for k in 0..extent {
                    (0..runs).for_each(|run| visit(done + run * extent + k, first + run * between + k * stride));
                }
                done += runs * extent;
                (0..runs).for_each(|_| self.step(extent));
            } else {
                let len = (extent - self.index[fastest]).min(count - done);
                (0..len).for_each(|k| visit(done + k, first + k * stride));
                done += len;
                self.step(len);
            }
        }
    }

    /// Returns how many whole runs to take together from the next `count` scalars, and the stride from one to the next.
    fn whole_runs(&self, count: usize) -> (usize, usize) {
        match (&self.axes[..], &self.index[..]) {
            (&[.., (runs, between), (extent, stride)], &[.., run, 0]) if between < stride => {
                ((runs - run).min(count / extent).min(MAX_RUNS), between)
            }
            _ => (0, 0),
        }
    }

    /// Moves along the fastest axis, at most to its end, and carries into the slower axes.
    fn step(&mut self, mut steps: usize) {
        for (at, &(extent, stride)) in self.index.iter_mut().zip(&self.axes).rev() {
            *at += steps;
            self.offset += steps * stride;
            if *at < extent {
                return;
            }
            *at = 0;
            self.offset -= extent * stride;
            steps = 1;
        }
    }
}
