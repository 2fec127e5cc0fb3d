//! Another library's write to an array that a tape uses never gives a wrong derivative.

use quadrille::prelude::*;
use quadrille::{Layout, Result, Stream, Tangents, Tape, forbid_waits};

#[path = "../../common/devices.rs"]
mod devices;

#[kernel]
fn square(x: &mut Array<f32>) {
    for i in 0..x.len() {
        x[i] *= x[i];
    }
}

/// Runs a case on each device, with an array that holds 2 and 3. The closure writes 5 and 7 to it, unseen.
fn with_shared(case: impl Fn(&Device, &mut Array<f32>, &mut dyn FnMut() -> Result<()>) -> Result<()>) {
    let run = |spec: &str| {
        let device = &Device::open(spec)?;
        let mut lender = Array::from_slice(device, [2], &[2.0f32, 3.0])?;
        let address = lender.with_raw_mut(&Stream::new(device)?, |raw| raw.address)?;
        device.sync()?;
        // SAFETY: the lender outlives the work, and the device is idle before and after its write.
        let mut x = unsafe { Array::from_raw(device, address, [2], Layout::row_major(), ()) }?;
        case(device, &mut x, &mut || {
            device.sync().and_then(|()| lender.copy_from_slice(&[5.0, 7.0])).and_then(|()| device.sync())
        })
    };
    devices::SPECS.iter().for_each(|spec| run(spec).unwrap());
}

/// Returns the gradient of the sum of `x` with respect to the array `input`.
fn gradient(tape: &Tape, x: &Array<f32>, input: &Array<f32>) -> Result<Vec<f32>> {
    tape.backward_from(x, &Array::from_slice(x.device(), [2], &[1.0, 1.0])?)?.of(input)?.to_vec()
}

#[track_caller]
fn assert_refused(outcome: Result<Vec<f32>>) {
    let message = outcome.unwrap_err().to_string();
    assert!(message.contains("another library has written") && message.contains(file!()), "{message}");
}

#[test]
fn a_gradient_through_an_unseen_write_is_a_fault_on_every_device() {
    for has_checkpoints in [false, true] {
        with_shared(|device, x, write| {
            let tape = if has_checkpoints { Tape::with_checkpoints(device) } else { Tape::new(device) }?;
            tape.watch(x)?;
            square(&tape, x)?;
            write()?;
            square(&tape, x)?;
            assert_refused(gradient(&tape, x, x));
            Ok(())
        });
    }
    with_shared(|device, x, write| {
        let (tape, input) = (Tape::new(device)?, Array::zeros(device, [2])?);
        tape.watch(&input)?;
        x.copy_from(&input)?;
        write()?;
        let copy = x.try_clone()?;
        assert_refused(gradient(&tape, &copy, &input));
        Ok(())
    });
}

#[test]
fn a_tangent_through_an_unseen_write_is_a_fault_on_every_device() {
    with_shared(|device, x, write| {
        let tangents = Tangents::new(device)?;
        tangents.seed(x, &Array::from_slice(device, [2], &[1.0, 1.0])?)?;
        square(&tangents, x)?;
        assert_eq!(tangents.of(x)?.to_vec()?, [4.0, 6.0]);
        write()?;
        assert_refused(square(&tangents, x).and_then(|()| tangents.of(x)?.to_vec()));
        Ok(())
    });
}

#[test]
fn other_writes_to_shared_memory_keep_their_gradients_on_every_device() {
    with_shared(|device, x, write| {
        let tape = Tape::new(device)?;
        tape.watch(x)?;
        let guard = forbid_waits();
        square(&tape, x).and_then(|()| square(&tape, x))?;
        drop(guard);
        x.write_range(1.., &[1.0])?;
        square(&tape, x)?;
        write()?;
        assert_eq!(gradient(&tape, x, x)?, [1024.0, 0.0]);
        tape.detach(x)?;
        square(&tape, x)?;
        assert_eq!(gradient(&tape, x, x)?, [0.0, 0.0]);
        Ok(())
    });
}
