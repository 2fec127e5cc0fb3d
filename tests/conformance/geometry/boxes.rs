//! A `Bvh`.

use quadrille::geometry::{Aabb, Bvh};
use quadrille::prelude::*;
use quadrille::{Graph, forbid_waits};

use super::{awkward_sets, scattered, token};
use crate::harness::{array, assert_says};

const DIRECTION: Vec3 = vec3(0.3, 0.0, -1.0);

/// What the queries around one point have found: three sets, the nearest box's distance, and the first box on the ray.
type Found = ([u64; 3], Option<f32>, Option<f32>);

#[func]
fn distance(aabb: Aabb, point: Vec3) -> f32 {
    (aabb.min - point).max(point - aabb.max).max(Vec3::ZERO).length()
}

#[func]
fn entry(aabb: Aabb, origin: Vec3) -> Option<f32> {
    let (low, high) = ((aabb.min - origin) / DIRECTION, (aabb.max - origin) / DIRECTION);
    let near = low.min(high).max_element().max(0.0);
    (near <= low.max(high).min_element() && near <= 2.0).then_some(near)
}

#[kernel]
fn query(bvh: &Bvh, boxes: &Array<Aabb>, points: &Array<Vec3>, found: &mut Array<Found>) {
    for k in 0..points.len() {
        let point = points[k];
        let mut sums = [0; 3];
        bvh.for_each_overlapping(Aabb::around(point, 0.2), |i| sums[0] += token(i));
        bvh.for_each_in_sphere(point, 0.25, |i| sums[1] += token(i));
        bvh.for_each_on_ray(point, DIRECTION, 2.0, |i| sums[2] += entry(boxes[i], point).map_or(0, |_| token(i)));
        let nearest = bvh.nearest(point, f32::INFINITY, |i| distance(boxes[i], point));
        let first = bvh.first_on_ray(point, DIRECTION, 2.0, |i| entry(boxes[i], point));
        found[k] = (sums, nearest.map(|own| own.1), first.map(|own| own.1));
    }
}

fn brute_force(boxes: &[Aabb], point: Vec3) -> Found {
    let all = || boxes.iter().copied().enumerate().filter(|own| !own.1.is_empty() && point.is_finite());
    let sum = |keeps: &dyn Fn(Aabb) -> bool| all().filter(|own| keeps(own.1)).map(|own| token(own.0)).sum();
    let sums = [
        sum(&|own| own.overlaps(Aabb::around(point, 0.2))),
        sum(&|own| distance(own, point) <= 0.25),
        sum(&|own| entry(own, point).is_some()),
    ];
    (
        sums,
        all().map(|own| distance(own.1, point)).reduce(f32::min),
        all().filter_map(|own| entry(own.1, point)).reduce(f32::min),
    )
}

fn boxes_at(points: &[Vec3]) -> Vec<Aabb> {
    let around =
        |&point: &Vec3| if point.is_finite() || point.is_nan() { Aabb::around(point, 0.1) } else { Aabb::EMPTY };
    points.iter().map(around).collect()
}

cases! {
    fn queries_and_pairs_agree_with_brute_force(device) {
        let mut bvh = Bvh::new(device, 70)?;
        let mut pairs = Array::zeros(device, [200])?;
        let mut count = Array::zeros(device, [1])?;
        for (k, centres) in awkward_sets::<f32, 3>().into_iter().enumerate() {
            let points: Vec<Vec3> = centres.iter().take(5).map(|&centre| centre + 0.125).chain(scattered(2, 6)).filter(|own| !own.z.is_infinite()).collect();
            let boxes = boxes_at(&centres);
            let given = array(device, &boxes);
            // Every other tree is built for other boxes, and then refitted.
            bvh.build(device, &array(device, &if k % 2 == 1 { boxes_at(&scattered(3, boxes.len())) } else { boxes.clone() }))?;
            bvh.refit(device, &given)?;
            let mut found = Array::zeros(device, [points.len()])?;
            query(device, &bvh, &given, &array(device, &points), &mut found)?;
            assert_eq!(found.to_vec()?, points.iter().map(|&point| brute_force(&boxes, point)).collect::<Vec<_>>(), "in set {k}");

            bvh.find_pairs(device, &mut pairs, &mut count)?;
            let mut listed = pairs.to_vec()?[..count.to_vec()?[0]].to_vec();
            listed.sort_unstable();
            let overlap = |&[i, j]: &[usize; 2]| i < j && boxes[i].overlaps(boxes[j]);
            assert_eq!(listed, ndrange([boxes.len(); 2]).filter(overlap).map(|pair| pair.map(|i| i as u32)).collect::<Vec<_>>());
        }

        let crowd = array(device, &boxes_at(&[Vec3::ZERO; 21]));
        let guard = forbid_waits();
        Graph::new(device)?.run(|on| bvh.build(on, &crowd))?;
        drop(guard);
        assert_says(bvh.find_pairs(device, &mut pairs, &mut count).and_then(|()| device.sync()), &["has found 210 pairs, but `pairs` has room for 200"]);
        assert_says(bvh.refit(device, &Array::zeros(device, [3])?).and_then(|()| device.sync()), &["was given 3 `boxes`, but the tree was built with 21"]);
        assert_says(bvh.build(device, &Array::zeros(device, [71])?).and_then(|()| device.sync()), &["has a capacity of 70"]);
    }
}
