//! Delays the signals of many environments, each by its own number of steps, as a simulator does to model latency.

use crate::Result;
use crate::prelude::*;
use quadrille_runtime::{invalid_input, is_gpu};

const BLOCK: usize = 128;

/// Delays a row of values for each environment, by that environment's own number of steps.
///
/// A step is one launch with no wait. All its state is on the device, so it can be a part of a
/// [`Graph`](crate::Graph).
///
/// ```
/// use quadrille::DelayBuffer;
/// use quadrille::prelude::*;
///
/// let device = Device::from_env()?;
/// let mut buffer = DelayBuffer::new(&device, 3, [2, 1])?;
/// let (lags, reset) = (Array::from_slice(&device, [2], &[0, 2])?, Array::zeros(&device, [2])?);
/// let (mut delayed, mut seen) = (Array::zeros(&device, [2, 1])?, Vec::new());
/// for step in 1..=4 {
///     buffer.step(&device, &Array::full(&device, [2, 1], step)?, &lags, &reset, &mut delayed)?;
///     seen.push(delayed.to_vec()?);
/// }
/// assert_eq!(seen, [[1, 1], [2, 1], [3, 1], [4, 2]]);
/// # Ok::<(), quadrille::Error>(())
/// ```
#[derive(Debug, KernelArgs)]
pub struct DelayBuffer<T: KernelValue> {
    /// The stored rows, indexed by position in the ring, environment and column.
    ring: Array<T, 3>,
    /// For each environment, the position in the ring to write next, and how many rows it has stored since its reset.
    cursors: Array<(u32, u32)>,
}

impl<T: KernelValue> DelayBuffer<T> {
    /// Returns an empty buffer for lags of up to `history` steps, and for inputs of the shape `[environments, width]`.
    ///
    /// # Errors
    /// If the device has too little memory, or the history is not below `u32::MAX`.
    #[track_caller]
    pub fn new(device: &Device, history: usize, [environments, width]: [usize; 2]) -> Result<Self> {
        if history >= u32::MAX as usize {
            return Err(invalid_input(format!("a `DelayBuffer`'s history must be below {}, not {history}", u32::MAX)));
        }
        Ok(Self {
            ring: Array::zeros(device, [history + 1, environments, width])?,
            cursors: Array::zeros(device, [environments])?,
        })
    }

    /// Returns the greatest lag.
    pub fn history(&self) -> usize {
        self.ring.shape()[0] - 1
    }

    /// Returns the shape of its inputs and outputs.
    pub fn shape(&self) -> [usize; 2] {
        [self.ring.shape()[1], self.ring.shape()[2]]
    }

    /// Stores a row for each environment, and outputs the row that it stored `lags` steps ago. A lag of 0 gives the
    /// input.
    ///
    /// An environment whose `reset` is true first forgets its past. Until an environment has enough history after a
    /// reset, it gets the first row stored since that reset.
    ///
    /// # Errors
    /// If a shape is wrong. A lag past the history is a fault, which names the environment.
    pub fn step(
        &mut self,
        on: &impl Launcher,
        input: &Array<T, 2>,
        lags: &Array<u32>,
        reset: &Array<bool>,
        output: &mut Array<T, 2>,
    ) -> Result<()> {
        let shape = self.shape();
        let given: [(&str, &[usize]); 4] = [
            ("input", &input.shape()),
            ("lags", &lags.shape()),
            ("reset", &reset.shape()),
            ("output", &output.shape()),
        ];
        if let Some((name, found)) = given.into_iter().find(|(_, found)| !shape.starts_with(found)) {
            let needed = &shape[..found.len()];
            return Err(invalid_input(format!(
                "`DelayBuffer::step` needs `{name}` to have the shape {needed:?}, not {found:?}"
            )));
        }
        // On a GPU, neighbouring threads take neighbouring columns. The CPU has vectors for that.
        let team = if is_gpu(on) { shape[1].min(BLOCK).next_power_of_two() } else { 1 };
        delay(on, input, lags, reset, output, &mut self.ring, &mut self.cursors, team)
    }
}

/// Does one step, with `team` threads for each environment.
#[kernel]
fn delay<T: KernelValue>(
    input: &Array<T, 2>,
    lags: &Array<u32>,
    reset: &Array<bool>,
    output: &mut Array<T, 2>,
    ring: &mut Array<T, 3>,
    cursors: &mut Array<(u32, u32)>,
    #[comptime] team: usize,
) {
    let [slots, environments, width] = ring.shape();
    let history = (slots - 1) as u32;
    #[block_dim(BLOCK)]
    for [env, member] in ndrange([environments, team]) {
        let (slot, kept) = cursors[env];
        let lag = lags[env];
        assert!(lag <= history, "the lag of environment {env} is {lag}, which is past the history of {history}");
        let kept = if reset[env] { 0 } else { kept };
        if team > 1 {
            block::sync();
        }
        if member == 0 {
            cursors[env] = (if slot >= history { 0 } else { slot + 1 }, (kept + 1).min(history));
        }
        let slot = slot as usize;
        let back = lag.min(kept) as usize;
        let past = if back <= slot { slot - back } else { slot + slots - back };
        for k in (member..width).step_by(team) {
            ring[[slot, env, k]] = input[[env, k]];
        }
        for k in (member..width).step_by(team) {
            output[[env, k]] = ring[[past, env, k]];
        }
    }
}
