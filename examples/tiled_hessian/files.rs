//! A problem from NumPy's files.

use std::error::Error;
use std::fs::File;
use std::io::Read;
use std::path::{Path, PathBuf};

use quadrille::prelude::*;

use super::problem::Problem;

fn path(folder: &Path, name: &str) -> PathBuf {
    folder.join(name).with_extension("npy")
}

/// Returns whether a file's header gives its type as `float32`. Loading the file reports whatever is wrong with it.
fn holds_f32(path: &Path) -> bool {
    let mut header = Vec::new();
    let _ = File::open(path).and_then(|file| file.take(128).read_to_end(&mut header));
    header.windows(4).any(|text| matches!(text, [b'<' | b'>', b'f', b'4', b'\'' | b'"']))
}

/// Returns whether all of a folder's files hold `float32`.
pub fn are_f32(folder: &Path) -> bool {
    ["mass", "jacobian", "weights", "b"].into_iter().all(|name| holds_f32(&path(folder, name)))
}

/// Loads a file of either precision as `T`. `load_npy` widens by itself, but refuses to lose digits.
fn load_array<T: Float, const N: usize>(device: &Device, path: PathBuf) -> quadrille::Result<Array<T, N>> {
    if size_of::<T>() == size_of::<f64>() || holds_f32(&path) {
        return Array::load_npy(device, path);
    }
    let given = Array::<f64, N>::load_npy(device, path)?;
    let values: Vec<T> = given.to_vec()?.into_iter().map(T::from_f64).collect();
    Array::from_slice(device, given.shape(), &values)
}

pub fn load<T: Float>(device: &Device, folder: &Path) -> Result<Problem<T>, Box<dyn Error>> {
    let mass = load_array(device, path(folder, "mass"))?;
    let jacobian = load_array(device, path(folder, "jacobian"))?;
    let weights = load_array(device, path(folder, "weights"))?;
    let b = load_array(device, path(folder, "b"))?;
    let [envs, constraints, n] = jacobian.shape();
    if envs == 0 || n == 0 {
        return Err(format!("jacobian.npy has the shape {:?}, which leaves nothing to solve", jacobian.shape()).into());
    }
    let shapes: [(_, &[usize], &[usize]); 3] = [
        ("mass", &mass.shape(), &[envs, n, n]),
        ("weights", &weights.shape(), &[envs, constraints]),
        ("b", &b.shape(), &[envs, n]),
    ];
    if let Some((name, found, needed)) = shapes.into_iter().find(|(_, found, needed)| found != needed) {
        return Err(format!("{name}.npy has the shape {found:?}, and that of jacobian.npy calls for {needed:?}").into());
    }
    Ok(Problem {
        mass,
        jacobian,
        weights,
        b,
        x: Array::zeros(device, [envs, n])?,
        status: Array::zeros(device, [envs])?,
    })
}
