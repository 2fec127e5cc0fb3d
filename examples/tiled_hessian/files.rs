//! A problem from NumPy's files.

use std::error::Error;
use std::path::Path;

use quadrille::prelude::*;

use super::problem::Problem;

pub fn load<T: Float>(device: &Device, folder: &Path) -> Result<Problem<T>, Box<dyn Error>> {
    let path = |name: &str| folder.join(name).with_extension("npy");
    let (mass, jacobian) = (Array::load_npy(device, path("mass"))?, Array::load_npy(device, path("jacobian"))?);
    let (weights, b) = (Array::load_npy(device, path("weights"))?, Array::load_npy(device, path("b"))?);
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
    let (x, hessian) = (Array::zeros(device, [envs, n])?, Array::zeros(device, [envs, n, n])?);
    Ok(Problem { mass, jacobian, weights, b, x, hessian, definite: Array::full(device, [envs], true)? })
}
