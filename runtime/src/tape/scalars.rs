//! Knows the numbers among a launch's arguments that have derivatives.
//!
//! A number has no memory to be known by. So it is known by the name of its parameter, or as the field of a struct
//! whose arrays are known. The twins of all such numbers are the `f64`s of one array, in which each has a *position*.

use std::sync::Arc;

use quadrille_ir::{Changes, Const, LaunchParam, Scalar, Type};
use rustc_hash::FxHashSet;

use crate::base::Caller;
use crate::compile::{Outline, ValueForm};
use crate::launch::{Contents, Field};

/// How a watched value is recognised.
#[derive(Clone, PartialEq)]
pub(super) enum Key {
    /// By the path of an argument.
    Parameter(String),
    /// By its path within a struct that holds one of these arrays, as long as it has these bits.
    Field { name: String, arrays: Vec<u64>, bits: Vec<u64> },
}

/// A value that is watched.
#[derive(Clone)]
pub(super) struct Watched {
    pub key: Key,
    /// The types of its scalars, and the position of the first, once those are known.
    pub place: Option<(Vec<Scalar>, usize)>,
    /// Whether any launch has taken it.
    pub is_taken: bool,
    /// The kernel that has computed another value of the host's from it, if one has. Its derivative is then unknown.
    pub spoiled_by: Option<&'static str>,
}

/// The watched values of one tape.
#[derive(Clone, Default)]
pub(super) struct Scalars {
    pub watched: Vec<Watched>,
    /// The number of positions.
    pub len: usize,
}

/// Splits the path of a value into the innermost struct around it that has arrays, and the rest. Returns that rest, and
/// the identities of those arrays. `arrays` has the path and the identity of each array.
fn owner<'p, 'a>(
    path: &'p str,
    arrays: impl Iterator<Item = (&'a str, u64)> + Clone,
    has_root: bool,
) -> Option<(&'p str, Vec<u64>)> {
    let starts = path.rmatch_indices('.').map(|(dot, _)| dot + 1).chain(has_root.then_some(0));
    starts.map(|start| path.split_at(start)).find_map(|(prefix, name)| {
        let own: Vec<u64> = arrays.clone().filter(|array| array.0.starts_with(prefix)).map(|array| array.1).collect();
        (!own.is_empty()).then_some((name, own))
    })
}

/// Returns the bits of each scalar of a value that lies in `bytes`.
pub(super) fn bits_of(ty: &Type, bytes: &[u8]) -> Vec<u64> {
    let scalar = |(ty, offset): (Scalar, u64)| read_bits(&bytes[offset as usize..], ty);
    ty.scalars().into_iter().map(scalar).collect()
}

/// Returns the bits of the scalar at the start of `bytes`.
pub(super) fn read_bits(bytes: &[u8], ty: Scalar) -> u64 {
    bytes[..ty.bytes() as usize].iter().rfold(0, |bits, &byte| bits << 8 | u64::from(byte))
}

pub(super) fn scalar_types(ty: &Type) -> Vec<Scalar> {
    ty.scalars().into_iter().map(|scalar| scalar.0).collect()
}

/// Returns the key of a value among the `fields` of a struct, if it has floats and the struct has arrays.
pub(super) fn key_of(field: &Field, fields: &[Field]) -> Option<Key> {
    let Contents::Value(bytes, _) = &field.contents else { return None };
    let arrays = fields.iter().filter_map(|own| match own.contents {
        Contents::Array(storage, _) => Some((own.path.as_str(), storage.identity())),
        Contents::Value(..) => None,
    });
    let (name, arrays) =
        owner(&field.path, arrays, true).filter(|_| scalar_types(&field.ty).iter().any(|ty| ty.is_float()))?;
    Some(Key::Field { name: name.to_owned(), arrays, bits: bits_of(&field.ty, bytes) })
}

impl Key {
    /// Returns whether two keys are of the same parameter or field, whatever that holds.
    pub fn is_like(&self, other: &Self) -> bool {
        match (self, other) {
            (Self::Field { name, arrays, .. }, Self::Field { name: own, arrays: others, .. }) => {
                name == own && arrays.iter().any(|array| others.contains(array))
            }
            _ => self == other,
        }
    }
}

impl Scalars {
    /// Starts to watch a value, whose scalars have these `types` if they are known. Returns its position if so.
    pub fn watch(&mut self, key: Key, types: Option<Vec<Scalar>>) -> Option<usize> {
        self.watched.retain(|own| !own.key.is_like(&key));
        let place = types.map(|types| self.place(types));
        let first = place.as_ref().map(|place| place.1);
        self.watched.push(Watched { key, place, is_taken: false, spoiled_by: None });
        first
    }

    fn place(&mut self, types: Vec<Scalar>) -> (Vec<Scalar>, usize) {
        let first = self.len;
        self.len += types.len();
        (types, first)
    }

    /// Returns the watched value that an argument is, if it is one. A parameter's name comes first.
    fn find(&self, value: &ValueForm, outline: &Outline, params: &[u64], identities: &[u64]) -> Option<usize> {
        let arrays = outline.arrays.iter().map(|array| array.path.as_str()).zip(identities.iter().copied());
        let own = || {
            params[value.first.index()..]
                .iter()
                .zip(&value.scalars)
                .map(|(&bits, &ty)| Const::from_bits(ty, bits).bits())
        };
        let named = self.watched.iter().position(|own| matches!(&own.key, Key::Parameter(path) if *path == value.path));
        named.or_else(|| {
            let (path, holders) = owner(&value.path, arrays, false)?;
            self.watched.iter().position(|watched| {
                matches!(&watched.key, Key::Field { name, arrays, bits }
                    if name == path && holders.iter().any(|own| arrays.contains(own)) && own().eq(bits.iter().copied()))
            })
        })
    }

    /// Returns the launch parameter, the type and the position of each active float among the arguments of a launch. If
    /// a value has other scalars than it had before, it returns its name instead.
    pub fn active(
        &mut self,
        outline: &Outline,
        params: &[u64],
        identities: &[u64],
    ) -> Result<Vec<(LaunchParam, Scalar, u64)>, String> {
        let mut active = Vec::new();
        for value in outline.values.iter().filter(|_| !self.watched.is_empty()).collect::<Vec<_>>() {
            let Some(found) = self.find(value, outline, params, identities) else { continue };
            let place = self.watched[found].place.clone().unwrap_or_else(|| self.place(value.scalars.clone()));
            self.watched[found].is_taken = true;
            let (types, first) = self.watched[found].place.insert(place);
            if *types != value.scalars {
                return Err(value.path.clone());
            }
            let all = (value.first.0..).map(LaunchParam).zip(&value.scalars).zip(*first as u64..);
            let floats: Vec<_> =
                all.filter(|((_, ty), _)| ty.is_float()).map(|((param, &ty), at)| (param, ty, at)).collect();
            let is_handed_on = |changes: &Arc<Changes>| floats.iter().any(|own| changes.inputs.contains(&own.0));
            if outline.split.kernel().changes.as_ref().is_some_and(is_handed_on) {
                self.watched[found].spoiled_by = Some(outline.request.kernel.name);
            }
            active.extend(floats);
        }
        Ok(active)
    }
}

/// Notices a number that may have been computed from one that the device has handed to the host.
///
/// The host's arithmetic cannot be seen. But a float that no launch had taken before the result came back may depend on
/// that result, and one that a launch had taken does not.
#[derive(Default)]
pub(super) struct Results {
    /// The first kernel that has handed back an active value, and where it was called.
    pub first: Option<(&'static str, Caller)>,
    /// The bits of the floats that launches had taken by then.
    earlier: FxHashSet<u64>,
}

impl Results {
    /// Returns the argument of a launch that may depend on a result, if one may.
    pub fn suspect<'a>(&mut self, outline: &'a Outline, params: &[u64]) -> Option<&'a str> {
        for value in &outline.values {
            for (&bits, _) in params[value.first.index()..].iter().zip(&value.scalars).filter(|own| own.1.is_float()) {
                if self.first.is_none() {
                    self.earlier.insert(bits);
                } else if !self.earlier.contains(&bits) {
                    return Some(&value.path);
                }
            }
        }
        None
    }
}
