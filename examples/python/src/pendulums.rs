//! A step of pendulums that remembers how to compute its gradients, as `torch.autograd.Function` needs.

use pyo3::prelude::*;
use quadrille::Tape;
use quadrille::prelude::*;

use crate::{device, require_shape};

const SUBSTEPS: usize = 10;
const DT: f64 = 0.005;
const GRAVITY_OVER_LENGTH: f64 = 9.81;
const DAMPING: f64 = 0.1;

/// Advances each pendulum by 0.05 s. A state is the angle from straight down, and its speed.
#[kernel]
fn advance(states: &Array<DVec2>, torques: &Array<f64>, next: &mut Array<DVec2>) {
    for i in 0..states.len() {
        let [mut angle, mut speed] = states[i].to_array();
        for _ in 0..SUBSTEPS {
            speed += DT * (torques[i] - GRAVITY_OVER_LENGTH * angle.sin() - DAMPING * speed);
            angle += DT * speed;
        }
        next[i] = dvec2(angle, speed);
    }
}

/// One step that has been taken on a tape.
#[pyclass(frozen, module = "quadrille_example._native")]
pub struct Swing {
    tape: Tape,
    states: quadrille::python::ReadOnly<DVec2>,
    torques: quadrille::python::ReadOnly<f64>,
    next: Array<DVec2>,
}

#[pymethods]
impl Swing {
    #[new]
    fn new(states: &Bound<PyAny>, torques: &Bound<PyAny>) -> PyResult<Self> {
        let device = device()?;
        let states = Array::borrow_python(device, states)?;
        let torques = Array::borrow_python(device, torques)?;
        require_shape("torques", torques.shape(), states.shape())?;
        let mut next = Array::zeros(device, states.shape())?;
        let tape = Tape::new(device)?;
        tape.watch(&*states)?;
        tape.watch(&*torques)?;
        advance(&tape, &states, &torques, &mut next)?;
        Ok(Self { tape, states, torques, next })
    }

    /// Returns a copy of the states after the step.
    fn result(&self) -> quadrille::Result<Array<DVec2>> {
        self.next.try_clone()
    }

    /// Takes the gradient of a loss with respect to the result. Returns those with respect to the states and the torques.
    fn backward(&self, adjoint: &Bound<PyAny>) -> PyResult<(Array<DVec2>, Array<f64>)> {
        let adjoint = Array::borrow_python(device()?, adjoint)?;
        let gradients = self.tape.backward_from(&self.next, &*adjoint)?;
        Ok((gradients.of(&*self.states)?.try_clone()?, gradients.of(&*self.torques)?.try_clone()?))
    }
}
