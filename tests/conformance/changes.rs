//! Kernels that change the values which the host lends them by `&mut`.

use quadrille::prelude::*;
use quadrille::{Error, Graph, Plan, Result, Stream, forbid_waits};

use crate::harness::{array, assert_says};

#[derive(Clone, Copy, Debug, PartialEq, KernelValue)]
enum Phase {
    Warming(i8),
    Running { since: f64 },
}

#[derive(Clone, Copy, Debug, PartialEq, KernelArgs)]
struct Clock {
    time: f32,
    steps: u64,
}

#[derive(KernelArgs)]
struct Sim {
    x: Array<f32>,
    clock: Clock,
    dt: f32,
    wind: Vec2,
    phase: Phase,
    history: [f32; 70],
    #[comptime]
    order: usize,
}

fn sim(device: &Device) -> Sim {
    let clock = Clock { time: 0.0, steps: 0 };
    let x = array(device, &[1.0, 2.0, 4.0]);
    Sim { x, clock, dt: 0.5, wind: Vec2::X, phase: Phase::Warming(-3), history: [0.0; 70], order: 2 }
}

#[func]
fn halve(x: &mut f32) {
    *x *= 0.5;
}

impl Sim {
    #[kernel]
    fn step(&mut self) {
        let before = self.clock;
        self.clock.time += self.dt;
        for i in 0..self.x.len() {
            self.x[i] += self.clock.time - before.time + self.clock.steps as f32;
        }
        self.clock.steps += 1;
    }

    #[kernel]
    fn run(&mut self, rounds: usize) {
        for _ in 0..rounds {
            self.step();
            if self.clock.steps == 2 {
                halve(&mut self.dt);
            }
        }
        self.wind = self.wind.perp() * self.clock.time.exp2();
        self.phase = match self.phase {
            Phase::Warming(left) if left < -2 => Phase::Warming(left + 1),
            _ => Phase::Running { since: self.clock.time.into() },
        };
    }

    #[kernel]
    fn adapt(&mut self) -> f32 {
        let Self { x, dt, history, clock, .. } = self;
        let old = std::mem::replace(dt, 1.0);
        for x in x.iter() {
            *dt = dt.min(1.0 / x);
        }
        history[clock.steps as usize] = old;
        old
    }
}

cases! {
    fn the_host_gets_new_values_with_no_wait_if_it_can_compute_them(device) {
        let mut sim = sim(device);
        let guard = forbid_waits();
        sim.step(device)?;
        assert_eq!(sim.clock, Clock { time: 0.5, steps: 1 });
        sim.run(device, 5)?;
        assert_eq!((sim.clock, sim.dt), (Clock { time: 2.0, steps: 6 }, 0.25));
        assert_eq!((sim.wind, sim.phase), (Vec2::new(0.0, 4.0), Phase::Warming(-2)));
        sim.run(device, 0)?;
        assert_eq!((sim.clock.steps, sim.phase), (6, Phase::Running { since: 2.0 }));
        drop(guard);
        assert_eq!(sim.x.to_vec()?, [18.0, 19.0, 21.0]);
    }

    fn a_value_that_depends_on_arrays_is_waited_for(device) {
        let mut sim = sim(device);
        sim.clock.steps = 69;
        let guard = forbid_waits();
        #[kernel]
        fn adapt(sim: &mut Sim) {
            sim.adapt();
        }
        assert!(matches!(adapt(device, &mut sim), Err(Error::ForbiddenWait { .. })));
        drop(guard);
        assert_eq!(sim.dt, 0.5);
        assert_eq!(sim.adapt(device)?, 0.5);
        assert_eq!((sim.dt, sim.history[69], sim.history[0]), (0.25, 0.5, 0.0));
    }

    fn a_change_that_an_array_can_skip_is_made_only_if_it_is_reached(device) {
        #[kernel]
        fn subject(sim: &mut Sim, limit: f32) {
            if sim.x[2] > limit {
                return;
            }
            while sim.x[0] < limit {
                for x in &mut sim.x {
                    *x *= 2.0;
                }
                sim.clock.steps += 1;
            }
            sim.clock.time = 7.0;
        }

        let mut sim = sim(device);
        subject(device, &mut sim, 3.0)?;
        assert_eq!(sim.clock, Clock { time: 0.0, steps: 0 });
        subject(device, &mut sim, 5.0)?;
        assert_eq!(sim.clock, Clock { time: 7.0, steps: 3 });
    }

    fn values_change_in_lists_and_options_and_as_arguments(device) {
        #[kernel]
        fn subject(sims: &mut [Sim], other: Option<&mut Sim>, chosen: usize, total: &mut f32, count: &mut i16) {
            sims[chosen].clock = Clock { time: 3.0, steps: 4 };
            if let Some(other) = other {
                std::mem::swap(&mut other.clock, &mut sims[1].clock);
            }
            for sim in sims.iter_mut() {
                sim.dt += sim.clock.time;
                for x in &sim.x {
                    *total += x;
                }
            }
            *count -= 1;
        }

        let mut sims = [sim(device), sim(device)];
        let mut other = sim(device);
        let (mut total, mut count) = (1.0, 0);
        subject(device, &mut sims, None, 0, &mut total, &mut count)?;
        subject(device, &mut sims, Some(&mut other), 1, &mut total, &mut count)?;
        assert_eq!((sims[0].dt, sims[1].dt, total, count), (6.5, 0.5, 29.0, -2));
        assert_eq!([sims[0].clock.steps, sims[1].clock.steps, other.clock.steps], [4, 0, 4]);
    }

    fn streams_and_graphs_change_values_and_a_plan_does_not(device) {
        let mut sim = sim(device);
        let stream = Stream::new(device)?;
        sim.step(&stream)?;
        assert_eq!(sim.adapt(&stream)?, 0.5);
        let mut graph = Graph::new(device)?;
        for _ in 0..2 {
            graph.run(|on| sim.step(on).and_then(|()| sim.adapt(on)).and_then(|_| sim.step(on)))?;
        }
        sim.step(&Plan::new("sm_80")?)?;
        assert_eq!(sim.clock.steps, 5);
        assert_eq!(sim.history[4], 1.0 / (5.5 + 1.0 / 4.5));
    }

    fn a_fault_ends_a_loop_that_changes_a_value(device) {
        #[kernel]
        fn subject(clock: &mut Clock) {
            while clock.time < 1.0 {
                clock.steps += 1;
                assert!(clock.steps < 10); // ends it
            }
        }

        assert_says(subject(device, &mut Clock { time: 0.0, steps: 0 }), &["@ends it"]);
    }

    fn a_constant_cannot_change(device) {
        #[kernel]
        fn subject(sim: &mut Sim) {
            sim.dt = 1.0;
            sim.order += 1; // constant
        }

        let mut sim = sim(device);
        let error = assert_says(subject(device, &mut sim), &["`#[comptime]`", "cannot change", "@constant"]);
        assert!(matches!(error, Error::Refused { .. }) && sim.dt == 0.5);
    }
}

#[test]
fn a_kernel_that_only_reads_its_fields_has_no_serial_code() -> Result<()> {
    #[kernel]
    fn subject(sim: &mut Sim) {
        for x in &mut sim.x {
            *x += sim.dt;
        }
    }

    let (plan, mut sim) = (Plan::new("sm_80")?, sim(&Device::open("cpu")?));
    subject(&plan, &mut sim)?;
    sim.step(&plan)?;
    assert!(!plan.to_string().contains("serial"), "{plan}");
    Ok(())
}
