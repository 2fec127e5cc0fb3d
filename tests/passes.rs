//! What the passes and the schedulers together make of small kernels. `ir/tests/passes` tests each pass alone.

use quadrille::prelude::*;

/// The IR of a kernel's loops, without the line numbers that any edit here would change.
fn ir(target: &str, call: impl Fn(&Plan, &mut Array<f32, 2>) -> quadrille::Result<()>) -> String {
    let plan = Plan::new(target).unwrap();
    call(&plan, &mut Array::zeros(&Device::open("cpu").unwrap(), [0, 0]).unwrap()).unwrap();
    let text: String = plan.loops().into_iter().map(|report| report.ir).collect();
    let mut parts = text.split(" (line");
    parts.next().into_iter().chain(parts.map(|part| part.split_once(')').unwrap().1)).collect()
}

#[kernel]
fn row_sums(m: &mut Array<f32, 2>, column: usize) {
    let [rows, cols] = m.shape();
    for i in 0..rows {
        let mut sums = [0.0; 2];
        for j in 0..cols {
            for k in 0..2 {
                sums[k] += m[[i, j]] * m[[i, column]];
            }
        }
        m[[i, column]] += sums[0] - sums[1];
    }
}

#[test]
fn locals_are_promoted_and_checks_removed_or_hoisted() {
    insta::assert_snapshot!(ir("cpu,simd=off", |plan, m| row_sums(plan, m, 0)));
}

#[kernel]
fn reverse_rows(m: &mut Array<f32, 2>) {
    #[block_dim(32)]
    for [row, t] in ndrange([m.shape()[0], 32]) {
        let (mut tile, own) = (SharedArray::<f32>::new([32]), m[[row, t]]);
        tile[t] = own;
        block::sync();
        m[[row, t]] = tile[31 - t] - own;
    }
}

#[test]
fn the_cpu_splits_a_block_at_its_barriers() {
    insta::assert_snapshot!(ir("cpu,simd=off", reverse_rows));
}

#[test]
fn a_gpu_thread_that_faults_still_reaches_the_barrier() {
    insta::assert_snapshot!(ir("sm_86", reverse_rows));
}
