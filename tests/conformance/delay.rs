//! `DelayBuffer`.

use quadrille::prelude::*;
use quadrille::{DelayBuffer, Graph};

use crate::harness::{array, assert_says};

cases! {
    fn rows_come_out_as_many_steps_late_as_there_have_been_since_the_reset(device) {
        let mut rng = fastrand::Rng::with_seed(8);
        for (history, envs, width) in [(3, 5, 130), (4, 50, 3), (0, 2, 1), (2, 0, 3), (2, 3, 0)] {
            let mut buffer = DelayBuffer::new(device, history, [envs, width])?;
            let [mut input, mut output] = [0; 2].map(|_| Array::<u16, 2>::zeros(device, [envs, width]).unwrap());
            let (mut lags, mut reset) = (Array::zeros(device, [envs])?, Array::zeros(device, [envs])?);
            let mut graph = Graph::new(device)?;
            assert_eq!((buffer.history(), buffer.shape()), (history, [envs, width]));
            let mut pasts: Vec<Vec<Vec<u16>>> = vec![Vec::new(); envs];
            for step in 0..14 {
                let (mut rows, mut expected, mut settings) = (Vec::new(), Vec::new(), (Vec::new(), Vec::new()));
                for past in &mut pasts {
                    let (lag, forgets) = (rng.usize(..=history), rng.u8(..6) == 0);
                    past.retain(|_| !forgets);
                    rows.extend_from_slice(past.push_mut((0..width).map(|_| rng.u16(..)).collect()));
                    expected.extend_from_slice(&past[(past.len() - 1).saturating_sub(lag)]);
                    settings.extend([(lag as u32, forgets)]);
                }
                input.copy_from_slice(&rows).and(lags.copy_from_slice(&settings.0)).and(reset.copy_from_slice(&settings.1))?;
                let launches = device.counters().launches;
                match step % 2 {
                    0 => graph.run(|on| buffer.step(on, &input, &lags, &reset, &mut output)),
                    _ => buffer.step(device, &input, &lags, &reset, &mut output),
                }?;
                assert_eq!((output.to_vec()?, device.counters().launches), (expected, launches + 1));
            }
        }
    }

    fn a_lag_past_the_history_and_a_wrong_shape_are_errors(device) {
        let mut buffer = DelayBuffer::<Vec3>::new(device, 10, [2, 3])?;
        let (input, mut output, reset) = (Array::zeros(device, [2, 3])?, Array::zeros(device, [2, 3])?, Array::zeros(device, [2])?);
        let outcome = buffer.step(device, &input, &array(device, &[10, 11]), &reset, &mut output);
        assert_says(outcome.and_then(|()| device.sync()), &["the lag of environment 1 is 11", "history of 10"]);
        assert_says(buffer.step(device, &input, &array(device, &[1]), &reset, &mut output), &["`lags`", "[2], not [1]"]);
        assert_says(DelayBuffer::<f32>::new(device, usize::MAX, [1, 1]).map(drop), &["history"]);
    }
}
