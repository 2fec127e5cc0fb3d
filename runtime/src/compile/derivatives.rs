//! Keeps what differentiation has made of each kernel, so that a warm launch on a tape only looks it up.
//!
//! An [`Outline`] is a kernel as pieces, and is the same for any tape. Its [`Code`] also depends on the direction, and
//! on which arguments are active.

use std::hash::Hash;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, Mutex};

use quadrille_ir::autodiff::{Direction, Elementwise, PieceKernels, Split, elementwise};
use quadrille_ir::lower::{Lowered, Options};
use quadrille_ir::{ArrayLayout, LaunchParam, Scalar, Type};
use rustc_hash::FxHashMap;

use crate::base::{Result, lock};
use crate::compile::{Platform, Request};

/// Returns a number other than 0 that no other call returns.
pub(crate) fn unique_number() -> u64 {
    static LAST: AtomicU64 = AtomicU64::new(0);
    LAST.fetch_add(1, Relaxed) + 1
}

/// An array argument.
#[derive(Clone)]
pub(crate) struct ArrayForm {
    /// Its name, such as `state.positions`.
    pub path: String,
    /// The launch parameter of its address, which those of its shape follow.
    pub base: LaunchParam,
    pub ty: Type,
    pub layout: ArrayLayout,
}

/// An argument that is a value and holds floats.
pub(crate) struct ValueForm {
    pub path: String,
    /// The launch parameter of its first scalar.
    pub first: LaunchParam,
    pub scalars: Vec<Scalar>,
}

/// The arrays, and the launch parameters of the floats, that are active.
type Active = (Vec<bool>, Vec<(LaunchParam, Scalar)>);

/// One specialisation of a kernel, as pieces.
pub(crate) struct Outline {
    pub request: Request,
    pub split: Split,
    /// The arrays of [`Split::arrays`], apart from the frame.
    pub arrays: Vec<ArrayForm>,
    pub values: Vec<ValueForm>,
    spreads: Mutex<FxHashMap<Active, Arc<Spread>>>,
    codes: Mutex<FxHashMap<(Active, Direction), Arc<Code>>>,
}

/// What depends on a launch's active arguments, once the kernel has run.
pub(crate) struct Spread {
    /// For each array, whether it does.
    pub is_active: Vec<bool>,
    /// Whether a value does that the device hands back to the host.
    pub hands_back: bool,
}

/// The kernels of an outline's pieces.
pub(crate) struct Code {
    /// A number that no other code has.
    pub number: u64,
    pub is_active: Vec<bool>,
    pub pieces: Vec<PieceKernels>,
}

/// Returns the entry of `key`, which `make` gives if there is none. A table of `limit` entries is emptied first.
fn cached<K: Hash + Eq, V>(
    table: &Mutex<FxHashMap<K, Arc<V>>>,
    limit: usize,
    key: K,
    make: impl FnOnce(&K) -> Result<V>,
) -> Result<Arc<V>> {
    if let Some(known) = lock(table).get(&key) {
        return Ok(known.clone());
    }
    let made = Arc::new(make(&key)?);
    let mut table = lock(table);
    if table.len() >= limit {
        table.clear();
    }
    Ok(table.entry(key).or_insert(made).clone())
}

impl Outline {
    /// Lowers a kernel that has these arguments, and cuts it into pieces unless it `is_whole`.
    pub fn new(
        request: Request,
        platform: &Platform,
        mut arrays: Vec<ArrayForm>,
        values: Vec<ValueForm>,
        is_whole: bool,
    ) -> Result<Self> {
        let split = request.isolated(|| {
            let lowered =
                request.lower(platform, Options { is_differentiated: !is_whole, ..request.kernel.options })?;
            arrays.extend(lowered.changes.iter().filter(|changes| changes.are_on_device()).map(|changes| ArrayForm {
                path: "changes".to_owned(),
                base: changes.words,
                ty: Type::Scalar(Scalar::U64),
                layout: ArrayLayout { order: [0].into_iter().collect(), planar: false },
            }));
            let bases = arrays.iter().map(|array| array.base).collect();
            if is_whole {
                Ok(Split::whole(lowered, bases))
            } else {
                Split::new(lowered, bases).map_err(|error| request.failed(error))
            }
        })?;
        Ok(Self { request, split, arrays, values, spreads: Mutex::default(), codes: Mutex::default() })
    }

    /// Returns what depends on the arrays that are marked, and on the `scalars`.
    pub fn spread(&self, is_active: Vec<bool>, scalars: &[(LaunchParam, Scalar)]) -> Result<Arc<Spread>> {
        cached(&self.spreads, usize::MAX, (is_active, scalars.to_vec()), |(is_active, scalars)| {
            let mut is_active = is_active.clone();
            let hands_back = self.request.isolated(|| Ok(self.split.spread(&mut is_active, scalars)))?;
            Ok(Spread { is_active, hands_back })
        })
    }

    /// Returns the kernels for a launch in which these arrays and `scalars` are active.
    pub fn code(
        &self,
        is_active: &[bool],
        scalars: &[(LaunchParam, Scalar)],
        direction: Direction,
    ) -> Result<Arc<Code>> {
        cached(&self.codes, usize::MAX, ((is_active.to_vec(), scalars.to_vec()), direction), |_| {
            let made =
                || self.split.differentiate(is_active, scalars, direction).map_err(|error| self.request.failed(error));
            Ok(Code { number: unique_number(), is_active: is_active.to_vec(), pieces: self.request.isolated(made)? })
        })
    }
}

/// A kernel that works on whole twins, with a number that no other code has.
type Whole = (Arc<Lowered>, u64);

/// What one device has made.
pub(crate) struct Derivatives {
    limit: usize,
    outlines: Mutex<FxHashMap<Vec<u64>, Arc<Outline>>>,
    elementwise: Mutex<FxHashMap<(Elementwise, Type, bool), Arc<Whole>>>,
}

impl Derivatives {
    /// Makes an empty store for up to `limit` kernels.
    pub fn new(limit: usize) -> Self {
        Self { limit, outlines: Mutex::default(), elementwise: Mutex::default() }
    }

    /// Returns the outline of the kernel that has this key.
    pub fn outline(&self, key: Vec<u64>, make: impl FnOnce() -> Result<Outline>) -> Result<Arc<Outline>> {
        cached(&self.outlines, self.limit, key, |_| make())
    }

    pub fn elementwise(&self, work: Elementwise, ty: &Type, is_planar: bool) -> Result<Arc<Whole>> {
        let make = |_: &_| Ok((Arc::new(elementwise(work, ty, is_planar)), unique_number()));
        cached(&self.elementwise, self.limit, (work, ty.clone(), is_planar), make)
    }
}
