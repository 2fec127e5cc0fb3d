//! The extension module `quadrille_example._native`. `quadrupeds.rs` wraps the example `rigid_solver`, and `pendulums.rs` has
//! a step that PyTorch can differentiate.

mod pendulums;
mod quadrupeds;

/// The engine's files name each other from the crate's root.
macro_rules! engine {
    ($($module:ident = $path:literal,)*) => {$(
        #[path = $path]
        #[allow(dead_code, reason = "the example `rigid_solver` uses the rest")]
        mod $module;
    )*};
}

engine! {
    collision = "../../rigid_solver/collision.rs",
    constraints = "../../rigid_solver/constraints.rs",
    dense = "../../rigid_solver/dense.rs",
    description = "../../rigid_solver/description.rs",
    dynamics = "../../rigid_solver/dynamics.rs",
    kinematics = "../../rigid_solver/kinematics.rs",
    line_search = "../../rigid_solver/line_search.rs",
    model = "../../rigid_solver/model.rs",
    newton = "../../rigid_solver/newton.rs",
    quadruped = "../../rigid_solver/quadruped.rs",
    scene = "../../rigid_solver/scene.rs",
    simulation = "../../rigid_solver/simulation.rs",
    spatial = "../../rigid_solver/spatial.rs",
    state = "../../rigid_solver/state.rs",
}

mod common {
    pub type Outcome<T = ()> = Result<T, Box<dyn std::error::Error>>;
}

use std::sync::LazyLock;

use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;
use quadrille::prelude::*;

/// Returns the device that `QUADRILLE_DEVICE` names, or else the best one.
fn device() -> quadrille::Result<&'static Device> {
    static DEVICE: LazyLock<quadrille::Result<Device>> = LazyLock::new(Device::from_env);
    DEVICE.as_ref().map_err(Clone::clone)
}

fn require_shape<const N: usize>(name: &str, found: [usize; N], needed: [usize; N]) -> PyResult<()> {
    if found == needed {
        return Ok(());
    }
    Err(PyValueError::new_err(format!("`{name}` has the shape {found:?}, but needs {needed:?}")))
}

#[kernel]
fn add_scaled(a: f32, x: &Array<f32>, y: &mut Array<f32>) {
    for i in 0..x.len() {
        y[i] += a * x[i];
    }
}

/// Adds `a * x` to `y`, in place.
#[pyfunction]
fn saxpy(a: f32, x: &Bound<PyAny>, y: &Bound<PyAny>) -> PyResult<()> {
    let device = device()?;
    let x = Array::borrow_python(device, x)?;
    let mut y = Array::from_python(device, y)?;
    Ok(add_scaled(device, a, &x, &mut y)?)
}

/// Returns a new array, in which every element is `value`.
#[pyfunction]
fn full(count: usize, value: f32) -> PyResult<Array<f32>> {
    Ok(Array::full(device()?, [count], value)?)
}

#[pymodule]
fn _native(module: &Bound<PyModule>) -> PyResult<()> {
    quadrille::embed_pack!("../kernels.qpack")?;
    quadrille::python::add_classes(module)?;
    module.add_function(wrap_pyfunction!(saxpy, module)?)?;
    module.add_function(wrap_pyfunction!(full, module)?)?;
    module.add_class::<quadrupeds::Quadrupeds>()?;
    module.add_class::<pendulums::Swing>()
}
