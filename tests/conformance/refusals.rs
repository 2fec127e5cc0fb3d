//! Kernels that rustc accepts and that cannot be honoured. Each is refused before anything runs.

use quadrille::prelude::*;

refused!(a_barrier_under_a_threads_condition, ["barrier", "@inner barrier", "@condition"], |x, n| {
    #[block_dim(8)]
    for t in 0..n {
        if t < 3 { // condition
            block::sync(); // inner barrier
        }
    }
});

refused!(a_barrier_after_a_continue, ["@later barrier", "@skip"], |x, n| {
    #[block_dim(8)]
    for t in 0..n {
        if x[t] == 0 { // skip
            continue;
        }
        block::sync(); // later barrier
    }
});

refused!(a_barrier_before_a_break, ["@earlier barrier", "@leave"], |x, n| {
    #[block_dim(8)]
    for t in 0..n {
        for k in 0..4 {
            block::sync(); // earlier barrier
            if k == t { // leave
                break;
            }
        }
    }
});

refused!(a_barrier_in_a_loop_of_a_threads_length, ["barrier", "@ragged"], |x, n| {
    #[block_dim(8)]
    for [env, t] in ndrange([n, 12]) {
        let mut rounds = 2;
        if env > t {
            rounds = 3;
        }
        for _ in 0..rounds { // ragged
            block::sync();
        }
    }
});

refused!(a_sum_under_a_threads_condition, ["`block::sum`", "@partial sum", "@positive"], |x, n| {
    #[block_dim(8)]
    for t in 0..n {
        if x[t] > 0 { // positive
            x[t] = block::sum(1); // partial sum
        }
    }
});

refused!(a_shuffle_under_a_vote, ["`subgroup::shuffle_xor`", "@shuffle", "@vote"], |x, n| {
    #[block_dim(8)]
    for t in 0..n {
        if subgroup::any(t == 3) { // vote
            x[t] = subgroup::shuffle_xor(1, 1); // shuffle
        }
    }
});

refused!(a_scan_of_truths, ["`block::scan`", "`bool`", "@truths"], |x, n| {
    #[block_dim(8)]
    for t in 0..n {
        x[t] = block::scan((1, t > 0)).0; // truths
    }
});

refused!(the_greatest_of_options, ["`block::max`", "enum `Option`", "@options"], |x, n| {
    #[block_dim(8)]
    for t in 0..n {
        x[t] = block::max([Some(x[t])])[0].unwrap_or(0); // options
    }
});

refused!(a_subgroup_without_blocks, ["`subgroup::max`", "#[block_dim(n)]", "@no subgroups"], |x, n| {
    for t in 0..n {
        x[t] = subgroup::max(1); // no subgroups
    }
});

refused!(a_barrier_without_blocks, ["`block::sync()`", "#[block_dim(n)]", "@no blocks"], |x, n| {
    for _ in 0..n {
        block::sync(); // no blocks
    }
});

refused!(a_shared_array_outside_a_loop, ["`SharedArray`", "@outside"], |x, _| {
    let _ = SharedArray::<f32>::new([4]); // outside
});

refused!(a_shared_array_of_a_run_time_shape, ["must be a constant", "@shape"], |x, n| {
    #[block_dim(8)]
    for _ in 0..n {
        let _ = SharedArray::<f32>::new([x.len()]); // shape
    }
});

refused!(blocks_of_no_threads, ["`block_dim` is 0", "@zero"], |x, n| {
    #[block_dim(0)] // zero
    for _ in 0..n {}
});

refused!(blocks_over_the_limit, ["`block_dim` is 1025", "at most 1024", "@over"], |x, n| {
    #[block_dim(1025)]
    for _ in 0..n {} // over
});

refused!(blocks_on_an_inner_loop, ["needs a parallel loop", "@inner loop"], |x, n| {
    for i in 0..n {
        #[block_dim(8)]
        for _ in 0..i {} // inner loop
    }
});

refused!(a_break_out_of_a_parallel_loop, ["cannot leave a parallel loop", "@break"], |x, n| {
    for i in 0..n {
        if i == 2 {
            break; // break
        }
    }
});

refused!(a_return_out_of_a_parallel_loop, ["cannot leave a parallel loop", "@return"], |x, n| {
    for i in 0..n {
        if i == 2 {
            return; // return
        }
    }
});

refused!(substeps_that_would_race, ["#[repeat]", "#[serial]", "@substeps"], |x, n| {
    for _ in 0..4 { // substeps
        for i in 0..n {
            x[i] += 1;
        }
    }
});

refused!(a_repeat_in_a_parallel_loop, ["`#[repeat]` needs parallel loops", "@inner repeat"], |x, n| {
    for i in 0..n {
        #[repeat]
        for round in 0..4 { // inner repeat
            x[i] += round;
        }
    }
});

refused!(a_wait_for_an_atomic_load, ["waits for another iteration to change `x`", "@watch"], |x, n| {
    for i in 0..n {
        while atomic::load(&x[1]) != i as u32 {} // watch
        atomic::store(&mut x[1], i as u32 + 1);
    }
});

refused!(a_write_to_an_outer_variable, ["`last`", "reduction", "@write"], |x, n| {
    let mut last = 1;
    for i in 0..n {
        last %= x[i]; // write
    }
    x[0] = last;
});

refused!(a_read_of_a_reduced_variable, ["`sum`", "cannot also be read", "@reduce", "@read"], |x, n| {
    let mut sum = 0;
    for i in 0..n {
        sum += x[i]; // reduce
        x[i] = sum; // read
    }
});

refused!(two_kinds_of_reduction, ["two different ways", "@second kind"], |x, n| {
    let mut sum = 0;
    for i in 0..n {
        sum += x[i];
        sum = sum.max(3); // second kind
    }
    x[0] = sum;
});

refused!(unrolling_a_million, ["1000000", "limit of 16384", "@million"], |x, _| {
    #[unroll]
    for i in 0..1_000_000 { // million
        x[0] += i;
    }
});

refused!(unrolling_a_million_in_two_loops, ["in all", "limit of 131072"], |x, _| {
    #[unroll]
    for _ in 0..1000 {
        #[unroll]
        for _ in 0..1000 {}
    }
});

refused!(unrolling_run_time_bounds, ["must be a constant", "@bounds"], |x, n| {
    #[unroll]
    for i in 0..n { // bounds
        x[i] = 0;
    }
});

#[func]
fn factorial(n: u32) -> u32 {
    if n == 0 { 1 } else { n * factorial(n - 1) } // recursion
}

refused!(recursion, ["`factorial` is recursive", "@recursion"], |x, _| {
    x[0] = factorial(x[1]);
});

fn on_the_host(n: u32) -> u32 {
    panic!("{n}: this must not run")
}

refused!(a_function_without_func, ["on_the_host` is not a `#[func]`", "@host"], |x, _| {
    x[0] = on_the_host(x[1]); // host
});

#[func]
trait Halve: Copy {
    fn halve(self) -> Self {
        self
    }
}

impl Halve for u32 {
    fn halve(self) -> u32 {
        self / 2
    }
}

refused!(an_impl_without_func, ["`impl Halve for u32`", "@impl"], |x, _| {
    x[0] = x[1].halve(); // impl
});

refused!(a_huge_local_array, ["limit of a local variable", "@huge"], |x, n| {
    let table = [0; 1 << 28]; // huge
    x[0] = table[n];
});

#[kernel]
fn clear(x: &mut Array<u32>) {
    for i in 0..x.len() {
        x[i] = 0;
    }
}

refused!(a_kernel_that_is_called_in_a_parallel_loop, ["`clear` is a kernel", "@kernel call"], |x, n| {
    #[block_dim(4)]
    for _k in 0..n {
        clear(x); // kernel call
    }
});

fn clear_twice(on: &impl Launcher, x: &mut Array<u32>) -> quadrille::Result<()> {
    clear(on, x).and_then(|()| clear(on, x))
}

refused!(a_host_function_that_launches_kernels, ["clear_twice` is not a `#[func]`", "@host call"], |x, _| {
    clear_twice(x); // host call
});

refused!(a_local_array_whose_shape_is_not_a_constant, ["shape of a `LocalArray`", "@local shape"], |x, n| {
    x[1] = LocalArray::full([n], 1)[0]; // local shape
});

refused!(a_reference_to_a_later_variable, ["a variable that is declared later"], |x, n| {
    let mut chosen = &mut x[2];
    let mut spare = 0;
    if n > 2 {
        chosen = &mut spare;
    }
    *chosen += 1;
});

#[derive(Clone, Copy, KernelValue)]
struct Inner(u32, u32);

#[func]
impl Inner {
    fn second(&self) -> u32 {
        self.1
    }
}

#[derive(Clone, Copy, KernelValue)]
struct Outer(Inner, u32);

impl std::ops::Deref for Outer {
    type Target = Inner;

    fn deref(&self) -> &Inner {
        &self.0
    }
}

impl PartialEq for Outer {
    fn eq(&self, other: &Self) -> bool {
        self.1 % 360 == other.1 % 360
    }
}

refused!(a_method_behind_deref, ["`Deref` of `Outer`", "@deref"], |x, _| {
    x[1] = Outer(Inner(1, 2), 3).second(); // deref
});

refused!(an_equality_that_is_neither_derived_nor_a_func, ["`PartialEq` of `Outer`", "@equality"], |x, _| {
    x[1] = (Outer(Inner(1, 2), 0) == Outer(Inner(1, 2), 360)).into(); // equality
});

#[func]
fn clear_in_a_helper(x: &mut Array<u32>) {
    clear(x); // helper's call
}

refused!(a_kernel_that_is_called_by_a_helper, ["`clear` is a kernel", "`#[kernel]` too", "@helper's call"], |x, _| {
    clear_in_a_helper(x);
});
