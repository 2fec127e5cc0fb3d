//! Times two jobs in turns, so that the noise of the machine affects both alike.

use std::time::Instant;

use quadrille::Result;

const TURNS: usize = 41;

/// Times two jobs in turns. Returns the median milliseconds of each, and the median ratio of the first to the second.
pub fn compare(mut jobs: [&mut dyn FnMut() -> Result<()>; 2]) -> Result<[f64; 3]> {
    let mut columns = [const { Vec::new() }; 3];
    for _ in 0..TURNS {
        for (job, times) in jobs.iter_mut().zip(&mut columns) {
            let start = Instant::now();
            job()?;
            times.push(start.elapsed().as_secs_f64() * 1e3);
        }
    }
    columns[2] = columns[0].iter().zip(&columns[1]).map(|(first, second)| first / second).collect();
    Ok(columns.map(|mut column| *column.select_nth_unstable_by(TURNS / 2, f64::total_cmp).1))
}
