//! `Neighbours`.

use quadrille::Result;
use quadrille::geometry::Neighbours;
use quadrille::prelude::*;

use super::{awkward_sets, scattered, token};
use crate::harness::{array, assert_says};

const RADIUS: f64 = 0.3;

/// The points within the radius, the sum of their distances, and the distances of the nearest three.
type Found<T> = (u64, T, [T; 3]);

#[kernel]
fn query<T: Float, const D: usize>(
    neighbours: &Neighbours<T, D>,
    centres: &Array<Vector<T, D>>,
    groups: Option<&Array<u32>>,
    found: &mut Array<Found<T>>,
) {
    for k in 0..centres.len() {
        let centre = centres[k];
        let mut sums = (0, T::ZERO);
        let visit = |i: usize, position: Vector<T, D>| sums = (sums.0 + token(i), sums.1 + position.distance(centre));
        let mut nearest = [(0, -T::ONE); 3];
        if let Some(groups) = groups {
            neighbours.for_each_within_group(groups[k], centre, T::from_f64(RADIUS), visit);
            neighbours.nearest_in_group(groups[k], centre, T::INFINITY, &mut nearest);
        } else {
            neighbours.for_each_within(centre, T::from_f64(RADIUS), visit);
            neighbours.nearest(centre, T::INFINITY, &mut nearest);
        }
        found[k] = (sums.0, sums.1, nearest.map(|own| own.1));
    }
}

/// Compares a search around some of `points` with brute force. Each point has a group if `group_count` is not 0.
fn compare<T: Float, const D: usize>(
    device: &Device,
    neighbours: &mut Neighbours<T, D>,
    points: &[Vector<T, D>],
    period: Vector<f64, D>,
    group_count: usize,
) -> Result<()> {
    let groups: Vec<u32> = (0..points.len()).map(|i| u32::MAX - (i * i % group_count.max(1)) as u32 * 1000).collect();
    let on_device = (group_count > 0).then(|| array(device, &groups));
    match &on_device {
        Some(groups) => neighbours.build_in_groups(device, &array(device, points), groups)?,
        None => neighbours.build(device, &array(device, points))?,
    }
    let centres = &points[..points.len().min(12)];
    let mut found = Array::zeros(device, [centres.len()])?;
    query(device, neighbours, &array(device, centres), on_device.as_ref(), &mut found)?;
    for (k, (set, sum, nearest)) in found.to_vec()?.into_iter().enumerate() {
        let distance = |i: usize| {
            let way = points[i].cast::<f64>() - centres[k].cast::<f64>();
            Vector::<f64, D>::from_fn(|axis| {
                (way[axis].abs() % period[axis]).min(period[axis] - way[axis].abs() % period[axis])
            })
            .length()
        };
        let is_seen = |&i: &usize| groups[i] == groups[k] && points[i].is_finite() && centres[k].is_finite();
        let mut all: Vec<(usize, f64)> = (0..points.len()).filter(is_seen).map(|i| (i, distance(i))).collect();
        all.sort_by(|a, b| a.1.total_cmp(&b.1));
        let within = || all.iter().filter(|own| own.1 <= RADIUS);
        let is_near = |found: T, expected: f64| (found.to_f64() - expected).abs() <= 1e-5 * (1.0 + expected.abs());
        assert_eq!(set, within().map(|own| token(own.0)).sum(), "around point {k} of {}", points.len());
        assert!(is_near(sum, within().map(|own| own.1).sum()));
        assert!(
            (0..3).all(|rank| is_near(nearest[rank], all.get(rank).map_or(-1.0, |own| own.1))),
            "{nearest:?} for {all:?}"
        );
    }
    Ok(())
}

cases! {
    fn points_in_space_agree_with_brute_force(device) {
        let mut neighbours = Neighbours::<f32, 3>::new(device, 70)?;
        awkward_sets().iter().try_for_each(|points| compare(device, &mut neighbours, points, DVec3::INFINITY, 0))?;
        assert_says(neighbours.set_period(vec3(1.0, 0.0, 1.0)), &["a period must be positive"]);
    }

    fn groups_in_a_periodic_plane_agree_with_brute_force(device) {
        let mut neighbours = Neighbours::<f64, 2>::new(device, 150)?;
        // The radius is over half of the first period.
        for period in [DVec2::new(0.5, 1.0), DVec2::new(1.0, f64::INFINITY)] {
            neighbours.set_period(period)?;
            let outside = scattered(4, 150).into_iter().map(|point: DVec2| point * DVec2::new(-7.0, 1.0) + 1e9 * DVec2::X).collect();
            [outside, awkward_sets().remove(2), Vec::new()].iter().try_for_each(|points| compare(device, &mut neighbours, points, period, 5))?;
        }
        let (centres, mut found) = (Array::zeros(device, [1])?, Array::zeros(device, [1])?);
        assert_says(run!(device, query(&neighbours, &centres, None, &mut found)), &["built in groups, so a search must name its group"]);
    }
}

/// On the CPU, each of these takes hours if a search reads every point.
#[test]
fn no_spread_of_points_makes_the_search_quadratic() -> Result<()> {
    #[kernel]
    fn sum_of_gaps(neighbours: &Neighbours, points: &Array<Vec3>) -> f32 {
        let mut sum = 0.0;
        for i in 0..points.len() {
            let mut nearest = [(0, 0.0); 2];
            neighbours.nearest(points[i], 1e3, &mut nearest);
            sum += nearest[1].1;
        }
        sum
    }

    const LEN: usize = 1 << 19;
    let device = &Device::open("cpu")?;
    let mut neighbours = Neighbours::new(device, LEN)?;
    let lattice = |i: usize| USizeVec3::new(i % 128, i / 128 % 64, i / 128 / 64).as_vec3();
    let spreads: [(&dyn Fn(usize) -> Vec3, usize); 4] = [
        (&|_| Vec3::ONE, 0),
        (&|_| Vec3::NAN, 0),
        (&|i| Vec3::Y * i as f32, LEN),
        (&|i| if i < 3 { Vec3::splat(1e10f32.powi(i as i32 + 1)) } else { lattice(i) }, LEN - 3),
    ];
    for (point, expected) in spreads {
        let points = Array::from_fn(device, [LEN], |[i]| point(i))?;
        neighbours.build(device, &points)?;
        assert_eq!(sum_of_gaps(device, &neighbours, &points)?, expected as f32);
    }
    Ok(())
}
