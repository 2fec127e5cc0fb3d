//! Compares the adjoint of each call with finite differences, on copies of the call's arrays.
//!
//! Each input in turn is moved a little in a random direction, and the piece is run on both sides. The outputs get random
//! weights, which makes one number of them. The gradient predicts how that number changes, and the runs measure it.
//!
//! An output that has a kink or a jump within the step gets no weight, as finite differences say nothing about its
//! derivative. A step that is too long sees curvature, and one that is too short sees rounding, so the check tries several.

use std::hash::BuildHasher;

use quadrille_ir::autodiff::{Derivative, Extra};
use quadrille_ir::{Const, LaunchParam, Scalar};
use rustc_hash::FxBuildHasher;

use super::call::{Arrays, Call, Operands};
use super::scalars::read_bits;
use super::target::{Contents, Target};
use crate::base::{Error, Result};

/// How often each call is checked, with other weights and directions.
const ROUNDS: u64 = 2;
/// The share of a step by which each run moves the input.
const MOVES: [f64; 4] = [1.0, -1.0, 0.5, -0.5];

/// What the check can expect of one type of float.
struct Precision {
    epsilon: f64,
    /// The steps to try, relative to the size of the input.
    steps: [f64; 3],
    /// The difference that counts as agreement, relative to the size of the terms.
    tolerance: f64,
}

fn precision(ty: Scalar) -> Precision {
    match ty {
        Scalar::F64 => Precision { epsilon: f64::EPSILON, steps: [1e-6, 1e-4, 1e-8], tolerance: 1e-4 },
        Scalar::F32 => Precision { epsilon: f32::EPSILON.into(), steps: [1e-3, 1e-2, 1e-4], tolerance: 2e-2 },
        _ => Precision { epsilon: 1e-3, steps: [1e-1, 3e-2, 3e-1], tolerance: 2e-1 },
    }
}

/// An array's bytes on the host, with the type and the offset of each float among them.
#[derive(Clone)]
struct Floats {
    bytes: Vec<u8>,
    places: Vec<(Scalar, usize)>,
}

impl Floats {
    fn values(&self) -> Vec<f64> {
        self.places.iter().map(|&(ty, at)| Const::from_bits(ty, read_bits(&self.bytes[at..], ty)).as_float()).collect()
    }

    /// Returns a copy whose floats are `values`, rounded.
    fn with_values(&self, values: impl Iterator<Item = f64>) -> Self {
        let mut copy = self.clone();
        for (&(ty, at), value) in self.places.iter().zip(values) {
            let size = ty.bytes() as usize;
            copy.bytes[at..at + size].copy_from_slice(&Const::float(ty, value).bits().to_le_bytes()[..size]);
        }
        copy
    }
}

/// A sum of terms, and the sum of their squares. Terms that are not finite make it NaN.
#[derive(Clone, Copy, Default)]
struct Sum {
    total: f64,
    squares: f64,
}

impl Sum {
    fn add(&mut self, term: f64) {
        self.total += term;
        self.squares += term * term;
    }
}

/// The state of checking the calls of one tape.
#[derive(Default)]
pub(super) struct Checker {
    /// How many comparisons have agreed.
    pub agreed: usize,
    draws: u64,
}

/// What has been moved for one comparison.
#[derive(Clone, Copy)]
enum Input {
    Array(usize),
    /// A scalar, given by its launch parameter and its position.
    Scalar(LaunchParam, u64),
}

/// One call that is being checked.
struct Trial<'a> {
    on: &'a Target,
    call: &'a Call,
    arrays: &'a Arrays,
    /// Each active array that the call uses, with what it holds.
    inputs: Vec<(usize, Floats)>,
    derivative: &'a Derivative,
    /// The number of positions of scalars.
    scalars: usize,
    /// The floats of the active arrays that it writes, after a run on inputs that have not moved.
    results: Vec<f64>,
    precision: Precision,
}

fn download(on: &Target, call: &Call, array: usize, contents: &Contents) -> Result<Floats> {
    let outline = &call.launch.outline;
    let len: u64 = call.shape(array).iter().product();
    let mut places = Vec::new();
    let Some(form) = outline.arrays.get(array) else {
        places.extend(outline.split.frame_floats().into_iter().map(|(ty, at)| (ty, at as usize)));
        return Ok(Floats { bytes: on.download(contents, Some("`check_gradients`"), call.launch.caller)?, places });
    };
    for (ty, offset) in form.ty.scalars().into_iter().filter(|scalar| scalar.0.is_float()) {
        let (start, step) =
            if form.layout.planar { (offset * form.layout.room(len), ty.bytes()) } else { (offset, form.ty.size()) };
        places.extend((0..len).map(|k| (ty, (start + k * step) as usize)));
    }
    Ok(Floats { bytes: on.download(contents, Some("`check_gradients`"), call.launch.caller)?, places })
}

impl Checker {
    /// Returns numbers whose sizes are from a half to 1, with random signs.
    fn random(&mut self, len: usize) -> Vec<f64> {
        let mut draw = || {
            self.draws += 1;
            let bits = FxBuildHasher.hash_one(FxBuildHasher.hash_one(self.draws).swap_bytes());
            (0.5 + (bits >> 40) as f64 / (1u64 << 25) as f64) * if bits & 1 << 20 == 0 { 1.0 } else { -1.0 }
        };
        (0..len).map(|_| draw()).collect()
    }

    /// Checks a call that is about to run on `arrays`. `scalars` is the number of positions of scalars.
    pub fn check(&mut self, on: &Target, call: &Call, arrays: &Arrays, scalars: usize) -> Result<()> {
        let Some(derivative) = &call.kernels().derivative else { return Ok(()) };
        let mut inputs = Vec::new();
        for extra in &derivative.extras {
            let &Extra::Twin(array) = extra else { continue };
            inputs.push((array, download(on, call, array, arrays[array].as_ref().expect("the call uses the array"))?));
        }
        let types = inputs.iter().flat_map(|input| input.1.places.iter().map(|place| place.0));
        let Some(narrowest) = types.min_by_key(|ty| ty.bytes()) else { return Ok(()) };
        let precision = precision(narrowest);
        let mut trial = Trial { on, call, arrays, inputs, derivative, scalars, results: Vec::new(), precision };
        trial.results = trial.outputs(None)?;
        let outline = &call.launch.outline;
        for _ in 0..ROUNDS {
            for (array, floats) in &trial.inputs {
                let name = outline.arrays.get(*array).map_or("its variables", |form| &form.path);
                self.compare(&trial, name, Input::Array(*array), floats)?;
            }
            for &(param, position) in &call.launch.positions {
                let value = outline.values.iter().rfind(|value| value.first <= param).expect("a scalar is in a value");
                let ty = value.scalars[param.index() - value.first.index()];
                let float = Floats { bytes: call.params[param.index()].to_le_bytes().into(), places: vec![(ty, 0)] };
                self.compare(&trial, &value.path, Input::Scalar(param, position), &float)?;
            }
        }
        Ok(())
    }

    /// Compares the gradient of one input, which holds `floats`, with what the call gives when that input is moved.
    fn compare(&mut self, trial: &Trial, name: &str, input: Input, floats: &Floats) -> Result<()> {
        let Precision { epsilon, steps, tolerance } = trial.precision;
        let values = floats.values();
        let finite = || values.iter().filter(|value| value.is_finite());
        let size = finite().map(|value| value.abs()).sum::<f64>() / finite().count() as f64;
        let direction = self.random(values.len());
        let mut disagreement = None;
        for step in steps.map(|step| if size > 0.0 { step * size } else { step }) {
            let sides =
                MOVES.map(|share| floats.with_values(values.iter().zip(&direction).map(|(x, d)| x + share * step * d)));
            let runs: Vec<Vec<f64>> = match sides.iter().map(|side| trial.outputs(Some((input, side)))).collect() {
                // A moved input can make an index that is out of bounds.
                Err(Error::Fault { .. }) => continue,
                runs => runs?,
            };
            let [mut predicted, mut measured, mut rounding] = [Sum::default(); 3];
            let mut weights = self.random(trial.results.len());
            let mut largest = 0f64;
            for (k, (weight, middle)) in weights.iter_mut().zip(&trial.results).enumerate() {
                let [high, low, half_high, half_low] = [0, 1, 2, 3].map(|run| runs[run][k]);
                let bend = (high + low - 2.0 * middle).abs() + (high - low - 2.0 * (half_high - half_low)).abs();
                let is_smooth = bend <= tolerance * (high - low).abs() + 16.0 * epsilon * middle.abs();
                if !is_smooth {
                    *weight = 0.0;
                    continue;
                }
                largest = largest.max(middle.abs());
                if high != low {
                    measured.add(*weight * (high - low));
                    rounding.add(*weight * high);
                }
            }
            let gradient = trial.gradient(input, &weights)?;
            for ((high, low), slope) in sides[0].values().into_iter().zip(sides[1].values()).zip(gradient) {
                predicted.add(if high.is_finite() { slope * (high - low) } else { 0.0 });
            }
            let scale = predicted.squares.sqrt() + measured.squares.sqrt();
            let noise = 4.0 * epsilon * rounding.squares.sqrt();
            // If nothing has changed, rounding may have hidden the whole step.
            let is_hidden = measured.squares == 0.0 && predicted.total.abs() < 4.0 * epsilon * largest;
            if scale == 0.0 {
                continue;
            } else if (predicted.total - measured.total).abs() <= tolerance * scale + noise && noise <= 0.1 * scale {
                self.agreed += 1;
                return Ok(());
            } else if !is_hidden && (scale.is_nan() || noise <= 0.1 * scale) {
                disagreement.get_or_insert((predicted.total, measured.total));
            }
        }
        let Some((predicted, measured)) = disagreement else { return Ok(()) };
        let location = &trial.call.piece().location;
        Err(Error::WrongGradient {
            kernel: trial.call.launch.outline.request.kernel.name.to_owned(),
            input: name.to_owned(),
            predicted,
            measured,
            file: location.file.to_string(),
            line: location.line,
        })
    }
}

impl Trial<'_> {
    /// Returns the active arrays that the call writes, each with what it holds before.
    fn written(&self) -> impl Iterator<Item = &(usize, Floats)> {
        self.inputs.iter().filter(|input| self.call.writes(input.0))
    }

    fn read(&self, arrays: &Arrays, array: usize) -> Result<Vec<f64>> {
        Ok(download(self.on, self.call, array, arrays[array].as_ref().expect("the call uses the array"))?.values())
    }

    /// Runs the call on copies of the arrays, with one input `moved` or none. Returns the floats of the active outputs.
    fn outputs(&self, moved: Option<(Input, &Floats)>) -> Result<Vec<f64>> {
        let caller = self.call.launch.caller;
        let mut call = self.call.clone();
        let mut arrays = self.arrays.clone();
        for (_, contents) in arrays.iter_mut().enumerate().filter(|own| call.writes(own.0)) {
            *contents = contents.as_ref().map(|contents| self.on.copy(contents, caller)).transpose()?;
        }
        match moved {
            Some((Input::Array(array), floats)) => arrays[array] = Some(self.on.upload(&floats.bytes, caller)?),
            Some((Input::Scalar(param, _), float)) => {
                call.params[param.index()] = read_bits(&float.bytes, float.places[0].0)
            }
            None => {}
        }
        call.run(self.on, &arrays)?;
        Ok(self.written().map(|own| self.read(&arrays, own.0)).collect::<Result<Vec<_>>>()?.concat())
    }

    /// Runs the adjoint from these `weights` of the outputs, and returns the gradient of `input`.
    fn gradient(&self, input: Input, weights: &[f64]) -> Result<Vec<f64>> {
        let caller = self.call.launch.caller;
        let mut twins = self.call.no_arrays();
        let mut weights = weights.iter().copied();
        for (array, floats) in &self.inputs {
            let zeros = Floats { bytes: vec![0; floats.bytes.len()], places: floats.places.clone() };
            let count = if self.call.writes(*array) { floats.places.len() } else { 0 };
            twins[*array] = Some(self.on.upload(&zeros.with_values(weights.by_ref().take(count)).bytes, caller)?);
        }
        let sums = self.on.zeros(self.scalars * size_of::<f64>(), caller)?;
        let operands = Operands { primal: self.arrays, is_writable: &|_| false, twins: &twins, scalars: Some(&sums) };
        self.call.differentiate(self.on, self.derivative, &operands)?;
        match input {
            Input::Array(array) => self.read(&twins, array),
            Input::Scalar(_, position) => {
                let sums = self.on.download(&sums, Some("`check_gradients`"), caller)?;
                Ok(vec![f64::from_le_bytes(sums.as_chunks().0[position as usize])])
            }
        }
    }
}
