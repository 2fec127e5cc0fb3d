//! Structs of arrays as arguments.

use quadrille::Result;
use quadrille::prelude::*;

use crate::harness::{array, assert_says};

#[derive(KernelArgs)]
struct Links<T: Float> {
    height: Array<T>,
    speed: Array<T>,
    drag: Option<Array<T>>,
}

#[derive(Clone, Copy, KernelValue)]
enum Method {
    Explicit,
    Symplectic,
}

#[derive(KernelArgs)]
struct World<'a> {
    links: Links<f32>,
    layers: [Array<u32>; 3],
    gravity: &'a Array<f32>,
    step: f32,
    #[comptime]
    method: Method,
    #[comptime]
    tile: usize,
    unused: Option<Links<f64>>,
}

#[derive(KernelArgs)]
struct Pair<'a> {
    from: &'a Array<f32>,
    to: &'a mut Array<f32>,
}

#[func]
impl<T: Float> Links<T> {
    fn push(&mut self, i: usize, change: T) {
        let drag = self.drag.as_ref().map_or(T::ZERO, |drag| drag[i]);
        self.speed[i] += change - drag * self.speed[i];
    }
}

#[func]
fn advance(pair: &mut Pair, i: usize, step: f32) {
    assert!(pair.from[i] < 100.0);
    pair.to[i] += pair.from[i] * step;
}

#[kernel]
fn step(world: &mut World) {
    #[block_dim(world.tile)]
    for i in 0..world.links.height.len() {
        let World { links, gravity, step, method, .. } = world;
        if let Method::Symplectic = method {
            links.push(i, gravity[0] * *step); // gravity
        }
        advance(&mut Pair { from: &links.speed, to: &mut links.height }, i, *step);
        world.layers[i % 3][0] += 1 + i as u32;
    }
}

fn world<'a>(device: &Device, gravity: &'a Array<f32>) -> Result<World<'a>> {
    let links = Links { height: Array::zeros(device, [4])?, speed: Array::full(device, [4], 2.0)?, drag: None };
    let layers = [(); 3].map(|()| array(device, &[0]));
    Ok(World { links, layers, gravity, step: 0.5, method: Method::Explicit, tile: 2, unused: None })
}

#[func]
trait Source {
    fn at(&self, i: usize) -> f32;
}

#[derive(KernelArgs)]
struct Table<T: KernelValue, const N: usize>([Array<T>; N], #[comptime] Option<f32>);

#[func]
impl<const N: usize> Source for Table<f32, N> {
    fn at(&self, i: usize) -> f32 {
        let mut sum = 0.0;
        #[unroll]
        for array in &self.0 {
            sum += array[i];
        }
        sum * self.1.unwrap_or(1.0)
    }
}

cases! {
    fn a_generic_struct_past_the_size_of_a_gpus_parameters(device) {
        #[kernel]
        fn gather<S: Source + KernelArgs>(source: &S, at: &Array<usize>, out: &mut Array<f32>) {
            for i in 0..out.len() {
                out[i] = source.at(at[i]);
            }
        }

        // Each array takes 16 bytes, for its address and its length.
        let table = Table::<f32, 260>(std::array::from_fn(|k| array(device, &[1.0, k as f32])), Some(2.0));
        let mut out = Array::zeros(device, [2])?;
        gather(device, &table, &array(device, &[1, 0]), &mut out)?;
        assert_eq!(out.to_vec()?, [259.0 * 260.0, 520.0]);
    }

    fn nested_structs_with_constants_and_optional_arrays(device) {
        let gravity = array(device, &[-2.0]);
        let mut world = world(device, &gravity)?;
        run!(device, step(&mut world))?;
        assert_eq!(world.links.height.to_vec()?, [1.0; 4]);
        (world.method, world.step) = (Method::Symplectic, 0.25);
        step(device, &mut world)?;
        assert_eq!(world.links.height.to_vec()?, [1.375; 4]);
        world.links.drag = Some(array(device, &[0.0, 1.0, 0.0, 0.5]));
        run!(device, step(&mut world))?;
        assert_eq!(world.links.speed.to_vec()?, [1.0, -0.5, 1.0, 0.25]);
        assert_eq!([0, 1, 2].map(|k| world.layers[k].to_vec().unwrap()[0]), [15, 6, 9]);
    }

    fn errors_name_an_array_by_its_path(device) {
        let (empty, elsewhere) = (Array::zeros(device, [0])?, Device::open("cpu")?);
        let mut world = World { method: Method::Symplectic, ..world(device, &empty)? };
        assert_says(step(device, &mut world).and_then(|()| device.sync()), &["`world.gravity`", "@gravity"]);
        world.layers[2] = array(&elsewhere, &[0]);
        assert_says(step(device, &mut world), &["`world.layers[2]`", "another device"]);
        world.links.drag = Some(array(&elsewhere, &[0.0]));
        assert_says(step(device, &mut world), &["`world.links.drag`", "another device"]);
    }

    fn optional_arrays_are_passed_and_structs_are_chosen(device) {
        #[func]
        fn first(array: Option<&Array<f32>>) -> f32 {
            match array {
                Some(array) => array[0],
                None => -1.0,
            }
        }

        #[kernel]
        fn subject(a: &Links<f32>, b: &Links<f32>, extra: Option<&Array<f32>>, out: Option<&mut Array<f32>>) {
            let Some(out) = out else { return };
            for i in 0..2 {
                let chosen = if i == 0 { a } else { b };
                out[i] = chosen.height[0] + first(extra) + first(None) + first(Some(&chosen.speed));
            }
        }

        let links = |x| Links { height: array(device, &[x]), speed: array(device, &[10.0 * x]), drag: None };
        let (a, b, mut out) = (links(1.0), links(2.0), Array::zeros(device, [2])?);
        run!(device, subject(&a, &b, None, Some(&mut out)))?;
        subject(device, &a, &b, Some(&a.speed), None)?;
        assert_eq!(out.to_vec()?, [9.0, 20.0]);
        subject(device, &a, &b, Some(&a.speed), Some(&mut out))?;
        assert_eq!(out.to_vec()?, [20.0, 31.0]);
    }
}

#[test]
fn members_that_a_kernel_does_not_use_leave_no_trace() -> Result<()> {
    #[kernel]
    fn of_struct(world: &mut World) {
        for i in 0..world.links.speed.len() {
            world.links.speed[i] *= 2.0;
        }
    }

    #[kernel]
    fn of_array(speed: &mut Array<f32>) {
        for i in 0..speed.len() {
            speed[i] *= 2.0;
        }
    }

    let (cpu, plan) = (Device::open("cpu")?, Plan::new("sm_86")?);
    let gravity = array(&cpu, &[0.0]);
    let mut world = world(&cpu, &gravity)?;
    of_struct(&plan, &mut world)?;
    of_array(&plan, &mut world.links.speed)?;
    let size = |ptx: &str| (ptx.matches(".param").count(), ptx.matches(';').count());
    assert_eq!(size(&plan.loops()[0].assembly), size(&plan.loops()[1].assembly));
    Ok(())
}
