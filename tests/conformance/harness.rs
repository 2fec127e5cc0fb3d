//! Runs a case on each device.

use std::fmt::Debug;

use quadrille::prelude::*;
use quadrille::{Error, Result};

use crate::devices::{ON_HOST, SPECS};

/// The folders whose kernels take longest to compile.
const HEAVY: [&str; 3] = ["geometry::", "gradients::", "sparse::"];

/// Returns whether the current case is to run on a device. To save time, a heavy case takes only one of the CPU's other modes or
/// `check`, which its name picks, unless the devices have been listed or `QUADRILLE_TEST_EVERY_MODE` is set.
fn is_wanted(spec: &str) -> bool {
    let thread = std::thread::current();
    let name = thread.name().unwrap_or_default();
    let others = &ON_HOST[1..];
    let picked = others[name.bytes().map(usize::from).sum::<usize>() % others.len()];
    let wants_all =
        ["QUADRILLE_TEST_DEVICES", "QUADRILLE_TEST_EVERY_MODE"].iter().any(|own| std::env::var_os(own).is_some());
    wants_all || !HEAVY.iter().any(|folder| name.starts_with(folder)) || spec == picked || !others.contains(&spec)
}

/// Runs `case` on each device whose spec is extended by `options`.
pub fn on_devices_with(options: &str, case: impl Fn(&Device) -> Result<()>) {
    for spec in SPECS.iter().filter(|spec| is_wanted(spec)) {
        println!("on {spec}{options}");
        let device = Device::open(&format!("{spec}{options}")).unwrap();
        case(&device).and_then(|()| device.sync()).unwrap();
    }
}

/// Calls a kernel on a device, and waits for it.
macro_rules! run {
    ($device:expr, $($kernel:ident)::+ $(::<$($generic:tt),*>)? ($($arg:expr),*)) => {
        $($kernel)::+ $(::<$($generic),*>)? ($device, $($arg),*).and_then(|()| $device.sync())
    };
}

/// Defines tests whose bodies run on each device.
macro_rules! cases {
    ($(fn $name:ident($device:ident) $body:block)*) => {$(
        #[test]
        fn $name() {
            crate::harness::on_devices_with("", |$device| {
                $body;
                Ok(())
            });
        }
    )*};
}

/// Checks that a `#[func]` of one value gives on each device what it gives as plain Rust.
macro_rules! same_as_host {
    ($name:ident, $inputs:expr, |$pattern:tt: $input:ty| -> $output:ty $body:block) => {
        #[test]
        #[allow(clippy::type_complexity, reason = "one kernel gives many results, as each takes time to compile")]
        fn $name() {
            #[func]
            fn subject($pattern: $input) -> $output $body

            #[kernel]
            fn map(inputs: &Array<$input>, outputs: &mut Array<$output>) {
                for i in 0..inputs.len() {
                    outputs[i] = subject(inputs[i]);
                }
            }

            let inputs: Vec<$input> = $inputs.into_iter().collect();
            crate::harness::on_devices_with("", |device| {
                let (given, mut found) = (crate::harness::array(device, &inputs), Array::zeros(device,
                    [inputs.len()])?);
                run!(device, map(&given, &mut found))?;
                crate::harness::assert_each_on(device, &inputs, found.to_vec()?, subject);
                Ok(())
            });
        }
    };
}

/// Defines a case from the body of a kernel that takes `x` and `n`, and what its refusal says.
macro_rules! refused {
    ($name:ident, $parts:expr, |$x:ident, $n:pat_param| $body:block) => {
        cases! {
            fn $name(device) {
                #[kernel]
                fn subject($x: &mut Array<u32>, $n: usize) {
                    $x[0] = 1;
                    $body
                }

                let mut x = Array::zeros(device, [8])?;
                let error = crate::harness::assert_says(subject(device, &mut x, 8), &$parts);
                assert!(matches!(error, quadrille::Error::Refused { .. }));
                assert_eq!(x.to_vec()?, [0; 8]);
            }
        }
    };
}

/// Checks that a body gives as a kernel what it gives as plain Rust, for `x` from 0 to 5, and `$at_zero` for 0.
macro_rules! as_in_rust {
    ($(#[$lint:meta])* $name:ident, $at_zero:expr, |$x:ident| $body:block) => {
        #[test]
        $(#[$lint])*
        fn $name() {
            fn plain($x: i64) -> i64 $body

            #[func]
            fn subject($x: i64) -> i64 $body

            #[kernel]
            fn map(x: &mut Array<i64>) {
                for i in 0..x.len() {
                    x[i] = subject(x[i]);
                }
            }

            assert_eq!(plain(0), $at_zero);
            let inputs = [0, 1, 2, 3, 4, 5];
            assert_eq!(inputs.map(subject), inputs.map(plain));
            crate::harness::on_devices_with("", |device| {
                let mut x = crate::harness::array(device, &inputs);
                map(device, &mut x)?;
                assert_eq!(x.to_vec()?, inputs.map(plain));
                Ok(())
            });
        }
    };
}

/// Whether it is the checking device, on which overflow is a fault.
pub fn is_check(device: &Device) -> bool {
    device.to_string().starts_with("check")
}

/// Whether it is a GPU, or a driver that stands in for one.
pub fn is_gpu(device: &Device) -> bool {
    ["cuda", "hip", "vulkan"].iter().any(|name| device.to_string().starts_with(name))
}

pub fn is_vulkan(device: &Device) -> bool {
    device.to_string().starts_with("vulkan")
}

/// Whether a `while` around parallel loops runs there with no wait.
pub fn repeats_on_device(device: &Device) -> bool {
    let driver = std::env::var("STAND_IN_CUDA_DRIVER").map_or(u32::MAX, |version| version.parse().unwrap());
    let name = device.to_string();
    !name.starts_with("hip") && !is_vulkan(device) && (!name.starts_with("cuda") || driver >= 12030)
}

/// Checks that a call which needs so many bytes of shared memory succeeds where they fit, and is refused elsewhere.
pub fn runs_if_it_fits(device: &Device, bytes: usize, outcome: Result<()>) -> Result<()> {
    if device.limits().shared_bytes >= bytes {
        return outcome;
    }
    assert!(matches!(outcome, Err(Error::SharedMemoryExceeded { requested, .. }) if requested == bytes), "{outcome:?}");
    Ok(())
}

/// How many kernels a device has compiled, or found in the disk cache.
pub fn loaded(device: &Device) -> u64 {
    device.counters().compiles + device.counters().cache_hits
}

pub fn array<T: KernelValue>(device: &Device, values: &[T]) -> Array<T> {
    Array::from_slice(device, [values.len()], values).unwrap()
}

/// Compares debug forms, which tell all floats apart but for NaNs.
pub fn assert_each<I: Copy + Debug, O: Debug>(inputs: &[I], found: &[O], expected: impl Fn(I) -> O) {
    assert!(!inputs.is_empty() && inputs.len() == found.len());
    for (&input, found) in inputs.iter().zip(found) {
        assert_eq!(format!("{found:?}"), format!("{:?}", expected(input)), "for {input:?}");
    }
}

/// Whether the device flushes denormals, and `value` holds a float that a few steps can take into their range.
pub fn may_flush(device: &Device, value: &impl Debug) -> bool {
    let text = format!("{value:?}");
    let mut numbers = text.split(|c: char| !c.is_alphanumeric() && !".-".contains(c)).flat_map(str::parse::<f64>);
    let is_tiny = |size: f64| (1e-46..1e-28).contains(&size) || (size > 0.0 && size < 1e-290);
    !device.limits().keeps_denormals && numbers.any(|number| is_tiny(number.abs()))
}

/// Is [`assert_each`] of the inputs on which a device must agree with the host, whether or not it flushes denormals.
pub fn assert_each_on<I: Copy + Debug, O: Debug>(
    device: &Device,
    inputs: &[I],
    found: Vec<O>,
    expected: impl Fn(I) -> O,
) {
    assert_eq!(inputs.len(), found.len());
    let is_bound = |&(input, _): &(I, O)| !may_flush(device, &(input, expected(input)));
    let (inputs, found): (Vec<I>, Vec<O>) = inputs.iter().copied().zip(found).filter(is_bound).unzip();
    assert_each(&inputs, &found, expected);
}

pub fn pairs<A: Copy, B: Copy>(first: &[A], second: &[B]) -> Vec<(A, B)> {
    first.iter().flat_map(|&a| second.iter().map(move |&b| (a, b))).collect()
}

/// Checks that an error's message has each of `parts`. A part such as `@name` stands for the file
/// and the line that ends in the comment `// name`.
#[track_caller]
pub fn assert_says(outcome: Result<()>, parts: &[&str]) -> Error {
    let (error, file) = (outcome.expect_err("the call should fail"), std::panic::Location::caller().file());
    let message = format!("{error}\n").replace(',', " ,").replace('\n', " \n");
    for part in parts {
        let expected = match part.strip_prefix('@') {
            Some(name) => format!("{file}:{} ", marked_line(file, name)),
            None => part.replace(',', " ,"),
        };
        assert!(message.contains(&expected), "`{expected}` is not in:\n{error}");
    }
    error
}

pub fn marked_line(file: &str, name: &str) -> usize {
    macro_rules! sources {
        ($($name:ident)*; $($nested:literal)*) => {
            [$(sources!(stringify!($name)),)* $(sources!($nested)),*]
        };
        ($path:expr) => { (concat!("/", $path, ".rs"), include_str!(concat!($path, ".rs"))) };
    }
    let sources = sources!(
        arrays_as_slices called_algorithms changes clearing collectives determinism evaluation faults fusion graphs hash_grid indices kernel_args lacking locks operators options panics profiler
        races refusals repeats rounds schedules shared_limit stencils streams tiles views waits;
        "gradients/in_kernels" "gradients/rules" "gradients/tapes"
    );
    let (_, source) = sources.into_iter().find(|(own, _)| file.ends_with(own)).expect("the file is listed");
    1 + source.lines().position(|line| line.ends_with(&format!("// {name}"))).expect("the line is marked")
}
