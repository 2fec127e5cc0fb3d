//! Times work that a device runs while the host goes on.

use std::time::{Duration, Instant};

use quadrille::Result;

/// How long one sample lasts, so that the wait at its end counts for little.
const SAMPLE: Duration = Duration::from_millis(2);
const SAMPLES: usize = 8;

/// Returns the least seconds that `call` takes, over several samples. A sample makes calls one after another, and ends
/// when `finish` has waited for them all. A first call, which may compile, is left out.
pub fn seconds(mut call: impl FnMut() -> Result<()>, finish: impl Fn() -> Result<()>) -> Result<f64> {
    let mut sample = |calls: u32| -> Result<Duration> {
        let start = Instant::now();
        (0..calls).try_for_each(|_| call()).and_then(|()| finish())?;
        Ok(start.elapsed() / calls)
    };
    sample(1)?;
    let calls = SAMPLE.div_duration_f64(sample(1)?).ceil() as u32;
    (0..SAMPLES).try_fold(f64::INFINITY, |least, _| Ok(least.min(sample(calls)?.as_secs_f64())))
}
