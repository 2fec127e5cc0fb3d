//! Gives kernels the methods that sort and search a slice.
//!
//! Every sort is the same stable merge sort. It needs no second array, and takes `n log² n` steps.

use std::cmp::Ordering;

use quadrille_runtime::Placeholder;

/// The length of the runs that are sorted by insertion.
const RUN: usize = 16;

/// The items before a position, the item there, and the items after it.
type Split<'a, T> = (&'a mut [T], &'a mut T, &'a mut [T]);

std_methods! {
    Merging<T>, impl[T] for [T]:

    fn sort_with(&mut self, mut is_less: impl FnMut(&T, &T) -> bool) -> () {
        let len = self.len();
        for k in 1..len {
            let mut at = k;
            while at % RUN != 0 && is_less(&self[at], &self[at - 1]) {
                self.swap(at, at - 1);
                at -= 1;
            }
        }
        if len > RUN {
            let mut width = RUN;
            while width < len {
                for start in (0..len - width).step_by(2 * width) {
                    self.merge([start, start + width, len.min(start + 2 * width)], &mut is_less);
                }
                width *= 2;
            }
        }
    }

    // Merges the runs between three positions. It cuts the longer run in half, cuts the other where that middle item
    // belongs, and exchanges the two inner pieces. That leaves two smaller merges, of which the larger waits.
    fn merge(&mut self, mut ends: [usize; 3], is_less: &mut impl FnMut(&T, &T) -> bool) -> () {
        let mut waiting = [ends; 48];
        let mut count = 0;
        loop {
            let [start, middle, end] = ends;
            if start == middle || middle == end || !is_less(&self[middle], &self[middle - 1]) {
                if count == 0 {
                    break;
                }
                count -= 1;
                ends = waiting[count];
                continue;
            }
            let (left, right) = if middle - start >= end - middle {
                let left = start + (middle - start) / 2;
                (left, middle + self[middle..end].partition_point(|item| is_less(item, &self[left])))
            } else {
                let right = middle + (end - middle) / 2;
                (start + self[start..middle].partition_point(|item| !is_less(&self[right], item)), right)
            };
            self[left..right].rotate_left(middle - left);
            let cut = left + (right - middle);
            let halves = ([start, left, cut], [cut, right, end]);
            (ends, waiting[count]) = if cut - start <= end - cut { halves } else { (halves.1, halves.0) };
            count += 1;
        }
    }
}

std_methods! {
    SortMethods<T>, impl[T] for [T]:

    fn sort(&mut self) -> () where [T: Ord + Placeholder] { self.sort_with(|a, b| *a < *b) }
    fn sort_by[F: FnMut(&T, &T) -> Ordering](&mut self, mut compare: F) -> () {
        self.sort_with(|a, b| compare(a, b).is_lt())
    }
    fn sort_by_key[K: Ord + Placeholder, F: FnMut(&T) -> K](&mut self, mut key: F) -> () {
        self.sort_with(|a, b| key(a) < key(b))
    }
    fn sort_unstable(&mut self) -> () where [T: Ord + Placeholder] { self.sort() }
    fn sort_unstable_by[F: FnMut(&T, &T) -> Ordering](&mut self, compare: F) -> () { self.sort_by(compare) }
    fn sort_unstable_by_key[K: Ord + Placeholder, F: FnMut(&T) -> K](&mut self, key: F) -> () { self.sort_by_key(key) }
    fn select_nth_unstable_by[F: FnMut(&T, &T) -> Ordering](&mut self, at: usize, compare: F) -> Split<'_, T> {
        self.sort_by(compare);
        let (less, rest) = self.split_at_mut(at);
        let (item, greater) = rest.split_first_mut().expect("the index of `select_nth_unstable` is out of bounds");
        (less, item, greater)
    }
    fn select_nth_unstable(&mut self, at: usize) -> Split<'_, T> where [T: Ord + Placeholder] {
        self.select_nth_unstable_by(at, |a, b| if *a < *b { Ordering::Less } else { Ordering::Greater })
    }
    fn select_nth_unstable_by_key[K: Ord + Placeholder, F: FnMut(&T) -> K](
        &mut self,
        at: usize,
        mut key: F
    ) -> Split<'_, T> {
        self.select_nth_unstable_by(at, |a, b| if key(a) < key(b) { Ordering::Less } else { Ordering::Greater })
    }

    fn is_sorted(&self) -> bool where [T: PartialOrd + Placeholder] { self.is_sorted_by(|a, b| *a <= *b) }
    fn is_sorted_by[F: FnMut(&T, &T) -> bool](&self, mut are_in_order: F) -> bool {
        self.windows(2).all(|pair| are_in_order(&pair[0], &pair[1]))
    }
    fn is_sorted_by_key[F: FnMut(&T) -> K, K: PartialOrd + Placeholder](&self, key: F) -> bool {
        self.iter().is_sorted_by_key(key)
    }

    // The number of steps depends only on the length, so the lanes of a vector stay together.
    fn partition_point[P: FnMut(&T) -> bool](&self, mut is_before: P) -> usize {
        let mut size = self.len();
        let mut base = 0;
        while size > 1 {
            let half = size / 2;
            base = if is_before(&self[base + half]) { base + half } else { base };
            size -= half;
        }
        base + usize::from(size > 0 && is_before(&self[base]))
    }
    fn binary_search_by[F: FnMut(&T) -> Ordering](&self, mut compare: F) -> Result<usize, usize> {
        let after = self.partition_point(|item| compare(item).is_le());
        if after > 0 && compare(&self[after - 1]).is_eq() { Ok(after - 1) } else { Err(after) }
    }
    fn binary_search(&self, wanted: &T) -> Result<usize, usize> where [T: Ord + Placeholder] {
        self.binary_search_by(|item| item.order(wanted))
    }
    fn binary_search_by_key[K: Ord + Placeholder, F: FnMut(&T) -> K](
        &self,
        wanted: &K,
        mut key: F
    ) -> Result<usize, usize> {
        self.binary_search_by(|item| key(item).order(wanted))
    }
}

std_methods! {
    Orders, impl[T: Ord + Placeholder] for T:

    fn order(&self, other: &Self) -> Ordering {
        if *self < *other { Ordering::Less } else if *self == *other { Ordering::Equal } else { Ordering::Greater }
    }
}
