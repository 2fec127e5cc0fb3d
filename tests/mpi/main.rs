//! The cases that `scripts/try-mpi` runs under `mpirun`. The first argument names a case.

mod exchanges;
mod gpu_aware;

use std::process::ExitCode;

use quadrille::mpi::{self, Reduction, Slab, World};
use quadrille::prelude::*;

#[kernel]
fn overrun(x: &mut Array<f32>, count: usize) {
    for i in 0..count {
        x[i] += 1.0;
    }
}

/// The last rank does what the case says, while the others go on exchanging.
fn go_wrong(world: &World, case: &str) -> Result<(), Box<dyn std::error::Error>> {
    let device = world.device()?;
    let slab = Slab::new(world, 2 * world.size(), 1)?;
    let mut x = Array::zeros(&device, [4])?;
    let is_last = world.rank() + 1 == world.size();
    let count_for = |own: &str| if is_last && case == own { 5 } else { 4 };
    for step in 0..3 {
        match case {
            _ if step < 1 || !is_last => {}
            "fault" => overrun(&device, &mut x, 5)?,
            "ignored_error" => _ = slab.exchange(&mut Array::<f32>::zeros(&device, [9])?, |_| Ok(())),
            "error" => return Err("the disk is full".into()),
            "panic" => slab.exchange(&mut x, |_| panic!("the plan has failed"))?,
            "early_end" => return Ok(()),
            "other_call" => world.broadcast(&mut x, 0)?,
            "other_type" => slab.exchange(&mut Array::<f64>::zeros(&device, [4])?, |_| Ok(()))?,
            // SAFETY: the call has no conditions.
            "killed" => _ = unsafe { libc::raise(libc::SIGKILL) },
            "fault_in_the_interior" | "last_fault" => {}
            _ => return Err(format!("there is no case `{case}`").into()),
        }
        slab.exchange(&mut x, |x| overrun(&device, &mut x.try_clone()?, count_for("fault_in_the_interior")))?;
        world.all_reduce(&mut x, Reduction::Sum)?;
    }
    Ok(overrun(&device, &mut x, count_for("last_fault"))?)
}

fn main() -> ExitCode {
    let case = std::env::args().nth(1).unwrap_or("exchanges".to_owned());
    mpi::run(|world| match case.as_str() {
        "exchanges" => Ok(exchanges::check_all(world)?),
        "gpu_aware" => {
            gpu_aware::turn_on();
            exchanges::check_all(world)?;
            assert!(gpu_aware::has_seen_device_memory());
            Ok(())
        }
        _ => go_wrong(world, &case),
    })
}
