//! The same simulation in plain Rust, on one thread.

use std::collections::VecDeque;

use quadrille::prelude::*;

use crate::joint::{HISTORY, command, drive, reset};

#[derive(Clone, Default)]
pub struct Environment {
    pub states: Vec<Vec2>,
    lag: usize,
    /// The commands since the reset, with the newest first.
    past: VecDeque<Vec<[f32; 3]>>,
}

impl Environment {
    pub fn step(&mut self, env: usize, joints: usize, step: u32) {
        let mut row = if self.past.len() > HISTORY { self.past.pop_back().unwrap_or_default() } else { Vec::new() };
        row.clear();
        row.extend((0..joints).map(|joint| command(joint, step)));
        if let Some(lag) = reset(env, step) {
            let states = row.iter().map(|command| vec2(command[0], command[1])).collect();
            *self = Self { states, lag: lag as usize, past: VecDeque::new() };
        }
        self.past.push_front(row);
        for (state, &delayed) in self.states.iter_mut().zip(&self.past[self.lag.min(self.past.len() - 1)]) {
            *state = drive(*state, delayed);
        }
    }
}
