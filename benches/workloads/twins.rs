//! Runs the kernels of `twins.cu`, and cuSOLVER, on the workloads' inputs. They share Quadrille's CUDA
//! context, and use its null stream. A failed call panics.

use std::ffi::{CString, c_int, c_void};
use std::path::Path;
use std::ptr::null_mut;

use cudarc::driver::{result as cuda, sys};
use libloading::Library;
use quadrille::{Device, KernelValue, Result};

use crate::case::{Case, Checksums, On, Setup, Sums, checksum, hash, signed, unit};
use crate::hessian::problem::Problem;
use crate::{chain, mpm, quadrotor, streams};

const LEN: usize = 1 << 24;
const CRAFTS: usize = 8192;
const DOFS: usize = 111;

/// The loaded twins. They and their memory last until the process ends.
#[derive(Clone, Copy)]
pub struct Twins(sys::CUmodule);

impl Twins {
    /// Loads them on the GPU of a `cuda` device, whose context then stays current on this thread.
    pub fn load(file: &Path, device: &Device) -> Self {
        let ordinal = device.to_string().split([':', ' ']).nth(1).and_then(|number| number.parse().ok());
        cuda::init().unwrap();
        let gpu = cuda::device::get(ordinal.expect("a GPU's name has its number")).unwrap();
        // SAFETY: the GPU is one that the driver gave, and its context is never released.
        unsafe { cuda::primary_ctx::retain(gpu).and_then(|context| cuda::ctx::set_current(context)) }.unwrap();
        let mut code = std::fs::read(file).expect("the twins can be read");
        code.push(0);
        // SAFETY: the file is nvcc's output, and ends in a NUL.
        Self(unsafe { cuda::module::load_data(code.as_ptr().cast()) }.expect("the driver takes the twins"))
    }

    /// What launches a kernel. Each argument is an address, or 32 bits.
    fn kernel(self, name: &str, grid: [usize; 2], threads: u32, shared: u32) -> impl Fn(&mut [u64]) + use<> {
        // SAFETY: the module is loaded.
        let function = unsafe { cuda::module::get_function(self.0, CString::new(name).unwrap()) }.unwrap();
        let opt_in = sys::CUfunction_attribute::CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES;
        // SAFETY: the function was just found.
        unsafe { cuda::function::set_function_attribute(function, opt_in, shared.cast_signed()) }.unwrap();
        move |arguments| {
            let mut pointers: Vec<*mut c_void> =
                arguments.iter_mut().map(|word| std::ptr::from_mut(word).cast()).collect();
            let grid = (grid[0] as u32, grid[1] as u32, 1);
            let block = (threads, 1, 1);
            // SAFETY: the callers pass what `twins.cu` declares, with arrays of the workload's sizes.
            unsafe { cuda::launch_kernel(function, grid, block, shared, cuda::stream::null(), &mut pointers) }.unwrap();
        }
    }
}

fn upload<T>(values: &[T]) -> u64 {
    // SAFETY: the memory is written before it is read, and is as long as the slice.
    unsafe { cuda::malloc_sync(size_of_val(values)).and_then(|at| cuda::memcpy_htod_sync(at, values).map(|()| at)) }
        .unwrap()
}

fn numbers(len: usize, number: impl Fn(usize) -> f64) -> Vec<f32> {
    (0..len).map(|i| number(i) as f32).collect()
}

/// Returns a plane for each scalar of the elements, which are all `f32`s.
fn planes<T: KernelValue>(elements: impl Iterator<Item = T>) -> Vec<f32> {
    let mut planes = vec![Vec::new(); size_of::<T>() / 4];
    for element in elements {
        let mut each = planes.iter_mut();
        element.to_scalars(&mut |bits| each.next().unwrap().push(f32::from_bits(bits as u32)));
    }
    planes.concat()
}

/// Returns one of the elements that [`planes`] was given.
fn element<T: KernelValue>(planes: &[f32], position: usize) -> T {
    let mut scalars = planes[position..].iter().step_by(planes.len() / (size_of::<T>() / 4));
    T::from_scalars(&mut || scalars.next().unwrap().to_bits().into())
}

/// A twin, with the one array that it changes and that is checked.
struct Twin<F> {
    address: u64,
    initial: Vec<f32>,
    launch: F,
    sums: fn(Vec<f32>) -> Sums,
}

/// `launch` takes the address of an array that starts as `initial`, and the iteration.
fn twin(initial: Vec<f32>, sums: fn(Vec<f32>) -> Sums, launch: impl Fn(u64, usize) + 'static) -> Result<Box<dyn Case>> {
    Ok(Box::new(Twin { address: upload(&initial), initial, launch, sums }))
}

impl<F: Fn(u64, usize)> Case for Twin<F> {
    fn reset(&mut self) -> Result<()> {
        // SAFETY: the array has that length.
        unsafe { cuda::memcpy_htod_sync(self.address, &self.initial) }.unwrap();
        Ok(())
    }

    fn step(&mut self, _: On, t: usize) -> Result<()> {
        (self.launch)(self.address, t);
        Ok(())
    }

    fn finish(&self, _: &Device) -> Result<()> {
        // SAFETY: the null stream always exists.
        unsafe { cuda::stream::synchronize(cuda::stream::null()) }.unwrap();
        Ok(())
    }

    fn checksums(&self) -> Checksums {
        let mut values = self.initial.clone();
        // SAFETY: the array has that length.
        unsafe { cuda::memcpy_dtoh_sync(&mut values, self.address) }.unwrap();
        Ok((self.sums)(values))
    }
}

/// The twin of the workload `name`, or `None` if it has none here.
pub fn find(twins: Twins, setup: &Setup, name: &str) -> Option<Result<Box<dyn Case>>> {
    let scale = setup.scale;
    let len = LEN * scale;
    Some(match name {
        "saxpy" => {
            let x = upload(&numbers(len, |i| signed(1, i)));
            let kernel = twins.kernel(name, [len / 1024, 1], 256, 0);
            let launch = move |y, _| kernel(&mut [0.75f32.to_bits().into(), x, y, len as u64]);
            twin(numbers(len, |i| signed(2, i)), |y| vec![("y", checksum(y))], launch)
        }
        "reduce" => {
            let [x, y] = [0, 1].map(|side| upload(&numbers(len, |i| streams::factor(side, i).into())));
            let kernel = twins.kernel(name, [2048, 1], 256, 32);
            twin(
                vec![0.0],
                |total| vec![("total", checksum(total))],
                move |total, _| {
                    // SAFETY: the total is one float.
                    unsafe { cuda::memset_d8_sync(total, 0, 4) }.unwrap();
                    kernel(&mut [x, y, total, len as u64]);
                },
            )
        }
        "stencil" => {
            let rows = 2048 * scale;
            let u = numbers(rows * 2048, |i| signed(1, i));
            let kernel = twins.kernel(name, [2048 / 256, rows / 4], 256, 0);
            let other = upload(&u);
            twin(
                u,
                |u| vec![("u", checksum(u))],
                move |u, t| kernel(&mut [[u, other][t % 2], [other, u][t % 2], rows as u64, 2048]),
            )
        }
        "nbody" => {
            let bodies = 4096 * scale;
            let p = upload(&numbers(3 * bodies, |i| signed(1, i)));
            let m = upload(&numbers(4096, |i| (0.5 + unit(2, i)) / 4096.0));
            let kernel = twins.kernel(name, [bodies / 32, 1], 32, 2048);
            let launch = move |acc, _| kernel(&mut [p, m, acc, bodies as u64, 4096]);
            twin(vec![0.0; 3 * bodies], |acc| vec![("acc", checksum(acc))], launch)
        }
        "quadrotor" => {
            let crafts = CRAFTS * scale;
            let rows: Vec<Vec<f32>> = (0..crafts).map(quadrotor::initial_row).collect();
            let part =
                |first: usize, count: usize| numbers(count * crafts, |i| rows[i % crafts][first + i / crafts].into());
            let commands = upload(&part(17, 4));
            let kernel = twins.kernel(name, [crafts / 64, 1], 64, 0);
            let sums = |state: Vec<f32>| {
                let crafts = state.len() / 17;
                let sum = |first: usize, count: usize| {
                    checksum((0..count * crafts).map(|i| state[(first + i % count) * crafts + i / count]))
                };
                vec![("p", sum(0, 3)), ("v", sum(3, 3)), ("q", sum(6, 4)), ("w", sum(10, 3)), ("r", sum(13, 4))]
            };
            twin(part(0, 17), sums, move |state, _| kernel(&mut [state, commands, crafts as u64, 10]))
        }
        "mandelbrot" => {
            let rows = 1024 * scale;
            let kernel = twins.kernel(name, [1024 / 128, rows], 128, 0);
            let sums = |words: Vec<f32>| {
                let counts = || words.iter().map(|word| f64::from(word.to_bits()));
                vec![("counts", checksum(counts())), ("total", counts().sum())]
            };
            twin(vec![0.0; rows * 1024], sums, move |counts, _| kernel(&mut [counts, rows as u64, 1024]))
        }
        "transcendental" => {
            let len = scale << 22;
            let x = upload(&numbers(len, |i| 8.0 * signed(1, i)));
            let kernel = twins.kernel(name, [len / 1024, 1], 256, 0);
            twin(vec![0.0; len], |y| vec![("y", checksum(y))], move |y, _| kernel(&mut [x, y, len as u64]))
        }
        "delay_buffer" => delay_buffer(twins, 4096 * scale),
        "xpbd_chain" => xpbd_chain(twins, 4096 * scale),
        "mpm" => particles(twins, scale),
        "hessian_cholesky_111/tiled" => {
            let factor = twins.kernel("factor", [128 * scale, 1], 64, (4 * DOFS * (DOFS + 1)) as u32);
            hessian(twins, setup, move |h, b, x| factor(&mut [h, b, x]))
        }
        "hessian_cholesky_111" => hessian(twins, setup, cusolver(128 * scale)?),
        _ => return None,
    })
}

/// The checked array holds the outputs of the three buffers, and then their counts.
fn delay_buffer(twins: Twins, envs: usize) -> Result<Box<dyn Case>> {
    let row = envs * 100;
    let reset = upload(&(0..32 * envs).map(|i| hash(3, i).is_multiple_of(32)).collect::<Vec<_>>());
    let data = upload(&numbers(3 * row, |i| signed(1, i)));
    let lag = upload(&(0..3 * envs).map(|i| hash(2, i) % 11).collect::<Vec<_>>());
    let ring = upload(&vec![0f32; 3 * 11 * row]);
    let kernel = twins.kernel("delay_buffer", [envs / 8, 1], 256, 0);
    let sums = |words: Vec<f32>| {
        let (out, count) = words.split_at(words.len() / 101 * 100);
        vec![("out", checksum(out.iter().copied())), ("count", checksum(count.iter().map(|word| word.to_bits())))]
    };
    twin(vec![0.0; 3 * (row + envs)], sums, move |out, t| {
        for buffer in 0..3 {
            let part = |start: u64, words: usize| start + (4 * buffer * words) as u64;
            let count = part(out + 12 * row as u64, envs);
            kernel(&mut [
                t as u64,
                reset,
                part(data, row),
                part(lag, envs),
                part(ring, 11 * row),
                count,
                part(out, row),
                envs as u64,
            ]);
        }
    })
}

fn xpbd_chain(twins: Twins, envs: usize) -> Result<Box<dyn Case>> {
    let by_columns = || (0..chain::BODIES * envs).map(|at| at % envs * chain::BODIES + at / envs);
    let inertias = upload(&planes(by_columns().map(chain::inertia)));
    let kernel = twins.kernel("xpbd_chain", [envs / 32, 1], 32, 0);
    let sums = |planes: Vec<f32>| {
        let len = planes.len() * 4 / size_of::<chain::Body>();
        let body = |i: usize| element(&planes, i % chain::BODIES * (len / chain::BODIES) + i / chain::BODIES);
        chain::checksums(&(0..len).map(body).collect::<Vec<_>>())
    };
    twin(planes(by_columns().map(chain::body)), sums, move |bodies, _| kernel(&mut [bodies, inertias, envs as u64]))
}

/// The twin of `mpm`.
fn particles(twins: Twins, scale: usize) -> Result<Box<dyn Case>> {
    let count = mpm::PARTICLES * scale;
    let nodes = mpm::CELLS.pow(3) * scale;
    let grid = upload(&vec![[0f32; 4]; nodes]);
    let [to_grid, to_particles] = ["to_grid", "to_particles"].map(|name| twins.kernel(name, [count / 128, 1], 128, 0));
    let update_grid = twins.kernel("update_grid", [nodes / 256, 1], 256, 0);
    let sums = |planes: Vec<f32>| {
        let len = planes.len() * 4 / size_of::<mpm::Particle>();
        mpm::checksums(&(0..len).map(|p| element(&planes, p)).collect::<Vec<_>>())
    };
    twin(planes((0..count).map(mpm::particle)), sums, move |particles, _| {
        // SAFETY: a node is four floats.
        unsafe { cuda::memset_d8_sync(grid, 0, 16 * nodes) }.unwrap();
        to_grid(&mut [particles, grid, count as u64]);
        update_grid(&mut [grid, (mpm::CELLS * scale) as u64]);
        to_particles(&mut [particles, grid, count as u64]);
    })
}

/// The twin of `assemble`, and then `solve`, which takes `H`, `b` and `x`.
fn hessian(twins: Twins, setup: &Setup, solve: impl Fn(u64, u64, u64) + 'static) -> Result<Box<dyn Case>> {
    let envs = 128 * setup.scale;
    let Problem::<f32> { mass, jacobian, weights, b, x, .. } = Problem::new(&setup.device, envs, DOFS, 128)?;
    let [mass, h, jacobian, weights, b] =
        [mass.to_vec()?, mass.to_vec()?, jacobian.to_vec()?, weights.to_vec()?, b.to_vec()?]
            .map(|values| upload(&values));
    let assemble = twins.kernel("assemble", [envs, 1], 19 * 19, 2 * 32 * 57 * 4);
    twin(
        x.to_vec()?,
        |x| vec![("x", checksum(x))],
        move |x, _| {
            assemble(&mut [mass, jacobian, weights, h, 128]);
            solve(h, b, x);
        },
    )
}

/// cuSOLVER's batched Cholesky and solve, if the machine has that library. It is too large to bundle.
fn cusolver(envs: usize) -> Option<impl Fn(u64, u64, u64)> {
    type Handle = *mut c_void;
    type Create = unsafe extern "C" fn(*mut Handle) -> c_int;
    type Factor = unsafe extern "C" fn(Handle, c_int, c_int, u64, c_int, u64, c_int) -> c_int;
    type Solve = unsafe extern "C" fn(Handle, c_int, c_int, c_int, u64, c_int, u64, c_int, u64, c_int) -> c_int;
    /// By columns, that is the lower triangle that `assemble` forms by rows.
    const UPPER: c_int = 1;

    let names = ["libcusolver.so", "libcusolver.so.12", "libcusolver.so.11"];
    // SAFETY: loading NVIDIA's library runs only its own initialisers.
    let Some(library) = names.into_iter().find_map(|name| unsafe { Library::new(name) }.ok()) else {
        eprintln!("cuSOLVER is not installed, so it is not timed");
        return None;
    };
    let library = Box::leak(Box::new(library));
    let mut handle = null_mut();
    let n = DOFS as c_int;
    // SAFETY: these are the types in `cusolverDn.h`, with device pointers as integers, and the library stays loaded.
    let (factor, solve) = unsafe {
        assert_eq!(library.get::<Create>(b"cusolverDnCreate").unwrap()(&raw mut handle), 0);
        (
            *library.get::<Factor>(b"cusolverDnSpotrfBatched").unwrap(),
            *library.get::<Solve>(b"cusolverDnSpotrsBatched").unwrap(),
        )
    };
    let info = upload(&vec![0; envs]);
    let lists = std::cell::OnceCell::new();
    Some(move |h, b, x| {
        let list =
            |first: u64, len: usize| upload(&(0..envs).map(|env| first + (4 * env * len) as u64).collect::<Vec<_>>());
        let (matrices, sides) = *lists.get_or_init(|| (list(h, DOFS * DOFS), list(x, DOFS)));
        // SAFETY: each list points at a matrix or a vector of that size for each environment.
        unsafe {
            cuda::memcpy_dtod_sync(x, b, 4 * envs * DOFS).unwrap();
            assert_eq!(factor(handle, UPPER, n, matrices, n, info, envs as c_int), 0);
            assert_eq!(solve(handle, UPPER, n, 1, matrices, n, sides, n, info, envs as c_int), 0);
        }
    })
}
