//! Device specs and plans.

use quadrille::prelude::*;
use quadrille::{AccessKind, Error, LoopReport};

#[test]
fn public_types_cross_threads() {
    fn shareable<T: Send + Sync + 'static>(value: T) -> T {
        value
    }
    let array = shareable(Array::full(&shareable(Device::open("cpu").unwrap()), [2], 7).unwrap());
    assert_eq!(
        std::thread::spawn(move || array.to_vec()).join().unwrap().unwrap(),
        [7, 7],
        "an array keeps its device alive"
    );
    let device = Device::open("cpu").unwrap();
    let (stream, read) =
        (quadrille::Stream::new(&device).unwrap(), Array::<u8>::zeros(&device, [1]).unwrap().start_read().unwrap());
    let (graph, event) = (quadrille::Graph::new(&device).unwrap(), stream.event().unwrap());
    assert_eq!(
        format!("{:?}", shareable((stream, graph, event, read))),
        "(Stream(cpu), Graph(cpu), Event(cpu), PendingRead([1] of u8 from cpu))"
    );
    let error: Box<dyn std::error::Error + Send + Sync> = Box::new(shareable(Device::open("").unwrap_err()));
    assert!(error.to_string().contains("not a device"));
}

#[test]
fn case_and_spaces_do_not_matter() {
    let shared = |spec| Device::open(spec).unwrap().limits().shared_bytes;
    assert_eq!(
        ["cpu", " CPU , Threads = 1, SHARED=48 k", "cpu,shared=2MiB,", "cpu,shared=100", "cpu,shared=1.5K"].map(shared),
        [1 << 20, 49_152, 2 << 20, 100, 1536]
    );
    assert_eq!(Device::open("cpu").unwrap().limits().max_block_dim, 1024);
}

#[test]
fn a_typo_lists_the_choices() {
    for (spec, part) in [
        ("cdua", "`cpu`, `cuda[:N]`, `hip[:N]`, `vulkan[:N]` and `check[:TARGET]`"),
        (
            "cpu,thread=2",
            "`threads`, `shared`, `memory`, `kernels`, `simd`, `lanes`, `indices`, `deterministic`, `features`, `nan` and `compile`",
        ),
        ("cpu,memory=101%", "such as `2G` or `20%`"),
        ("cpu,memory=nan%", "`memory` needs"),
        ("cpu,kernels=0", "from 1 up"),
        ("cpu,threads=0", "from 1 to 4096"),
        ("cpu,threads", "`threads` needs a number"),
        ("cpu,threads=1,threads=2", "given twice"),
        ("cpu,shared=1.5", "such as `48K`"),
        ("cpu,shared=1.2.3K", "such as `48K`"),
        ("cpu,shared=48Q", "such as `48K`"),
        ("cpu,shared=99999999999G", "such as `48K`"),
        ("cpu,shared=2G", "more than the 1073741824 bytes"),
        ("cpu,simd=on", "`auto`, `off`, `threads` or `blocks`"),
        ("cpu,lanes=3", "4, 8 or 16"),
        ("cpu:1", "`cpu,threads=N`"),
        ("cuda:first", "such as `cuda:0`"),
        ("hip,threads=2", "an option of `cpu`"),
    ] {
        let error = Device::open(spec).unwrap_err();
        assert!(matches!(error, Error::InvalidInput { .. }) && error.to_string().contains(part), "{spec}: {error}");
    }
    assert!(Plan::new("sm_999").unwrap_err().to_string().contains("cpu, sm_70"));
}

#[test]
fn an_absent_gpu_is_an_error() {
    for spec in ["cuda:99", "hip:99"] {
        assert!(matches!(Device::open(spec), Err(Error::Unavailable { device, .. }) if device == spec));
    }
}

#[kernel]
fn updates(a: &mut Array<f32>, grid: &mut Array<f32, 2>, at: &Array<usize>, n: usize) {
    for i in 1..n {
        a[i - 1] += 1.0;
    }
    for [i, j] in ndrange([n, n]) {
        grid[[j, i]] += 1.0;
        a[i * n + j] += 1.0;
    }
    for i in 0..n {
        a[3 * i] += 1.0;
        a[3 * i + 2] += 1.0;
        for k in 0..n {
            grid[[i, at[k]]] -= 1.0;
        }
    }
    for [i, j] in ndrange([n, n]) {
        a[i] += 1.0;
        grid[[at[i], j]] += 1.0;
    }
}

fn loops(target: &str) -> Vec<LoopReport> {
    let (device, plan) = (Device::open("cpu").unwrap(), Plan::new(target).unwrap());
    let (mut a, mut grid) = (Array::zeros(&device, [0]).unwrap(), Array::zeros(&device, [0, 0]).unwrap());
    updates(&plan, &mut a, &mut grid, &Array::zeros(&device, [0]).unwrap(), 5).unwrap();
    plan.loops()
}

#[test]
fn a_plan_counts_the_atomics_that_remain() {
    // In the last loop, one thread adds all the terms of `a[i]`.
    for target in ["cpu", "sm_70", "gfx1201"] {
        assert_eq!(loops(target).iter().map(|report| report.atomics).collect::<Vec<_>>(), [0, 0, 0, 1], "{target}");
    }
}

#[test]
fn a_plan_shows_the_width_and_the_code() {
    let (vector, scalar, nvidia) = (&loops("cpu")[0], &loops("cpu,simd=off")[0], &loops("sm_86")[3]);
    assert_eq!((vector.vector_width, scalar.vector_width), (Plan::new("cpu").unwrap().limits().subgroup_size, 1));
    assert!(vector.ir.contains("lanes") && !scalar.ir.contains("lanes"));
    assert!(nvidia.assembly.contains(".target sm_86") && nvidia.ir.contains("atomic.add"));
    assert_eq!((nvidia.kernel.as_str(), nvidia.file.as_str()), ("updates", file!()));
}

#[kernel]
fn odd_work(x: &Array<u64>, at: &Array<u32>, out: &mut Array<u64>, total: &mut Array<u64>) {
    for i in 0..out.len() {
        for k in 100 * i..100 * i + 100 {
            out[k] = x[k] + 1; // row
        }
    }
    for i in 0..at.len() {
        out[at[i] as usize] += x[at[i + 1] as usize]; // gather
        total[0] += x[i];
    }
}

#[kernel]
fn strides(x: &Array<f32>, points: &Array<Vec3>, out: &mut Array<f32>) {
    for i in 0..out.len() {
        out[i] = x[2 * i] + points[i].element_sum();
    }
    for i in 0..out.len() {
        out[i] = x[5 * i];
    }
}

#[test]
fn a_plan_calls_an_access_a_gather_only_if_the_code_has_one() {
    let device = Device::open("cpu").unwrap();
    let plan = Plan::new("cpu,simd=threads").unwrap();
    let [x, mut out] = [(); 2].map(|()| Array::zeros(&device, [0]).unwrap());
    strides(&plan, &x, &Array::zeros(&device, [0]).unwrap(), &mut out).unwrap();
    let kinds = |k: usize| plan.loops()[k].accesses.iter().map(|access| access.kind).collect::<Vec<_>>();
    assert_eq!([kinds(0), kinds(1)], [vec![], vec![AccessKind::Gather]]);
}

#[test]
fn a_plan_says_why_a_loop_is_scalar_and_which_accesses_are_slow() {
    let reports = |target| {
        let (device, plan) = (Device::open("cpu").unwrap(), Plan::new(target).unwrap());
        let [x, mut out, mut total] = [(); 3].map(|()| Array::zeros(&device, [0]).unwrap());
        odd_work(&plan, &x, &Array::zeros(&device, [0]).unwrap(), &mut out, &mut total).unwrap();
        plan.loops()
    };
    let line = |mark| 1 + include_str!("devices.rs").lines().position(|line| line.ends_with(mark)).unwrap() as u32;
    let mapping = &reports("cpu")[0].mapping;
    assert!(
        mapping.starts_with("scalar") && mapping.ends_with(&format!("`out` at {}:{}", file!(), line("// row"))),
        "{mapping}"
    );

    let slow = |target| {
        reports(target).remove(1).accesses.into_iter().map(|at| (at.array, at.kind, at.line)).collect::<Vec<_>>()
    };
    let at = |array: &str, kind| (array.to_owned(), kind, line("// gather"));
    assert_eq!(slow("cpu,simd=threads"), [at("out", AccessKind::Accumulation), at("x", AccessKind::Gather)]);
    assert_eq!(slow("sm_90"), [at("out", AccessKind::Atomic)]);
}

#[kernel]
fn count_multiples(n: usize, out: &mut Array<usize>) {
    let (mut count, mut last) = (0, 0);
    for i in 0..n {
        count += usize::from(i % 1024 == 0);
        last = last.max(i);
    }
    (out[0], out[1]) = (count, last);
}

#[test]
fn a_loop_past_32_bits_is_compiled_again() {
    let device = Device::open("cpu").unwrap();
    let mut out = Array::zeros(&device, [2]).unwrap();
    for n in [5000, (1 << 32) + 5000, 7000] {
        count_multiples(&device, n, &mut out).unwrap();
        assert_eq!(out.to_vec().unwrap(), [n.div_ceil(1024), n - 1]);
    }
}

#[test]
fn a_warm_launch_allocates_nothing() {
    let device = Device::open("cpu,threads=2").unwrap();
    let (x, at) = (Array::full(&device, [100_001], 1).unwrap(), Array::zeros(&device, [100_000]).unwrap());
    let [mut out, mut total] = [(); 2].map(|()| Array::zeros(&device, [100]).unwrap());
    let mut launch = || histogram(&device, &x, &at, &mut out, &mut total).unwrap();
    launch();
    assert_eq!(allocation_counter::measure(|| (0..20).for_each(|_| launch())).count_total, 0);
    assert_eq!((out.to_vec().unwrap()[0], total.to_vec().unwrap()[0]), (2_100_000, 2_100_000));
}

#[kernel]
fn histogram(x: &Array<u64>, at: &Array<u32>, out: &mut Array<u64>, total: &mut Array<u64>) {
    for i in 0..at.len() {
        out[at[i] as usize] += x[i];
        total[0] += x[i];
    }
}

#[test]
fn an_index_stays_proved_however_many_arrays_it_meets() -> quadrille::Result<()> {
    #[kernel]
    fn add_up(parts: &[Array<f32>; 6], total: &mut Array<f32>) {
        for i in 0..total.len() {
            let mut sum = 0.0;
            #[unroll]
            for k in 0..6 {
                sum += parts[k][i];
            }
            total[i] = sum;
        }
    }
    let (device, plan) = (Device::open("cpu")?, Plan::new("cpu,simd=off")?);
    add_up(&plan, &[(); 6].map(|()| Array::zeros(&device, [1]).unwrap()), &mut Array::zeros(&device, [1])?)?;
    let ir = &plan.loops()[0].ir;
    assert_eq!(ir.matches("check !").count(), 6, "{ir}");
    Ok(())
}
