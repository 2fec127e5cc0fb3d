//! Structs and enums as values.

use quadrille::Layout;
use quadrille::prelude::*;

use crate::harness::pairs;

#[derive(Clone, Copy, Debug, Default, PartialEq, PartialOrd, KernelValue)]
struct Body {
    alive: bool,
    mass: f64,
    cell: Cell<i16, 2>,
    r#type: Kind,
}

#[derive(Clone, Copy, Debug, PartialEq, PartialOrd, KernelValue)]
struct Cell<T, const N: usize>([T; N], u8);

impl Default for Cell<i16, 2> {
    fn default() -> Self {
        Self([4, 2], 7)
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, PartialOrd, KernelValue)]
#[repr(i16)]
enum Kind {
    Fixed = 300,
    #[default]
    Free = -2,
    X,
}

#[derive(Clone, Copy, Debug, PartialEq, PartialOrd, KernelValue)]
enum Shape<T> {
    Point,
    Ball(T),
    Capsule(T, T),
    Slab { size: [T; 2], kind: Kind },
}

#[derive(Clone, Copy, Debug, KernelValue)]
struct Marker;

const HEAVY: Body = Body { alive: true, mass: 9.0, cell: Cell([1, -1], 3), r#type: Kind::Fixed };

#[func]
impl<T: Number, const N: usize> Cell<T, N> {
    fn splat(value: T) -> Self {
        Self([value; N], N as u8)
    }

    fn bump(&mut self, by: T) -> &mut T {
        self.1 += 1;
        self.0[0] += by;
        &mut self.0[N - 1]
    }
}

#[func]
impl<T: Float> Shape<T> {
    fn reach(&self) -> T {
        match *self {
            Self::Point => T::ZERO,
            Self::Slab { kind: Kind::X, .. } => -T::ONE,
            Self::Capsule(radius, half) if half > radius => radius + half,
            Self::Ball(reach) | Self::Capsule(.., reach) | Self::Slab { size: [reach, _], .. } => reach,
        }
    }

    fn grow(&mut self) {
        match self {
            Shape::Point => *self = Shape::Ball(T::ONE),
            Shape::Ball(radius) | Shape::Capsule(radius, _) => *radius += T::ONE,
            Shape::Slab { size, kind } => (size[1], *kind) = (size[0], Kind::Free),
        }
    }
}

fn bodies() -> Vec<Body> {
    let other = Body { mass: f64::NAN, r#type: Kind::X, ..HEAVY };
    vec![Body::default(), HEAVY, other, Body { r#type: Kind::Free, ..HEAVY }, Body { cell: Cell([1, 5], 0), ..HEAVY }]
}

fn shapes() -> [Shape<f32>; 8] {
    use Shape::*;
    let slab = |kind| Slab { size: [2.0, 5.0], kind };
    [
        Point,
        Ball(1.0),
        Ball(f32::NAN),
        Capsule(1.0, 3.0),
        Capsule(1.0, 0.5),
        slab(Kind::X),
        slab(Kind::Fixed),
        slab(Kind::Free),
    ]
}

same_as_host!(structs_are_built_changed_and_taken_apart, bodies(), |body: Body| -> (Body, Body, [i16; 3], Marker) {
    let Body { alive, cell: Cell([first, _], ..), .. } = body;
    let mut next = if alive { Body { mass: body.mass * 2.0, alive, ..Default::default() } } else { HEAVY };
    *next.cell.bump(first) *= 3;
    let mut row = [Body::default(), Body { cell: Cell::splat(first), ..body }];
    row[usize::from(alive)].cell.0[usize::from(first == 1)] -= 10;
    let constant = matches!(body, HEAVY);
    (next, row[1], [body.r#type as i16, Kind::X as i16, constant.into()], Marker)
});

same_as_host!(enums_are_matched_and_changed, shapes(), |shape: Shape<f32>| -> (f32, Shape<f32>, f32, u8) {
    let mut grown = shape;
    grown.grow();
    let first = if let Shape::Ball(x) | Shape::Capsule(x, _) = shape { x } else { -7.0 };
    let Shape::Slab { kind, .. } = shape else { return (shape.reach(), grown, first, 0) };
    (shape.reach(), Shape::Slab { kind, size: [first; 2] }, grown.reach(), kind as u8)
});

same_as_host!(derived_comparisons_of_structs, pairs(&bodies(), &bodies()), |(a, b): (Body, Body)| -> [bool; 6] {
    [a == b, a != b, a < b, a <= b, a > b, a.r#type >= b.r#type]
});

same_as_host!(
    derived_comparisons_of_enums,
    pairs(&shapes(), &shapes()),
    |(a, b): (Shape<f32>, Shape<f32>)| -> [bool; 6] {
        [a == b, a != b, a < b, a <= b, Some(a) > Some(b), (a, 1) >= (b, 1)]
    }
);

cases! {
    fn zeros_are_the_first_variant(device) {
        let zeros = Array::<(Kind, Shape<f64>, Option<u8>)>::zeros(device, [2])?;
        assert_eq!(zeros.to_vec()?, [(Kind::Fixed, Shape::Point, None); 2]);
    }

    fn a_method_changes_one_element_by_another(device) {
        #[kernel]
        fn subject(cells: &mut Array<Cell<u32, 2>>) {
            *cells[0].bump(cells[1].0[1]) += cells[1].0[0];
        }

        let mut cells = Array::from_slice(device, [2], &[Cell([1, 2], 0), Cell([10, 20], 0)])?;
        run!(device, subject(&mut cells))?;
        assert_eq!(cells.to_vec()?[0], Cell([21, 12], 1));
    }

    fn structs_are_arguments_constants_and_elements_of_any_array(device) {
        #[kernel]
        fn mirror(bodies: &mut Array<Body>, given: Body, lent: &Body, #[comptime] shape: Shape<f32>, sum: &mut Array<Body>) {
            let mut total = Body { mass: given.mass + lent.mass, ..given };
            #[block_dim(4)]
            for i in 0..bodies.len() {
                let size = if let Shape::Ball(size) = shape { size as usize } else { 1 << 40 };
                let mut tile = SharedArray::<Body>::new([size]);
                tile[i] = bodies[i];
                total.mass += bodies[i].mass;
                sum[1].cell.0[1] += bodies[i].cell.0[0];
                block::sync();
                bodies[i] = tile[3 - i];
            }
            sum[0] = total;
        }

        let given: Vec<Body> = (0..4).map(|k| Body { mass: k.into(), cell: Cell([k, -k], 9), ..bodies()[k as usize] }).collect();
        for layout in [Layout::row_major(), Layout::row_major().planar()] {
            let (mut bodies, mut sum) = (Array::zeros_with_layout(device, [4], layout)?, Array::zeros(device, [2])?);
            bodies.copy_from_slice(&given)?;
            run!(device, mirror(&mut bodies, HEAVY, &HEAVY, Shape::Ball(4.0), &mut sum))?;
            assert!(bodies.to_vec()?.iter().eq(given.iter().rev()));
            let sum = sum.to_vec()?;
            assert_eq!((sum[0], sum[1].cell), (Body { mass: 24.0, ..HEAVY }, Cell([0, 6], 0)));
        }
    }

    fn any_bits_of_a_tag_read_as_one_variant(device) {
        #[kernel]
        fn read_unwritten(found: &mut Array<(Kind, i16, [bool; 3])>) {
            #[block_dim(8)]
            for t in 0..8 {
                let mut bytes = SharedArray::<u8>::new([8]);
                bytes[t] = 37 * t as u8 % 251;
                block::sync();
                found[t].1 = bytes[7 - t].into();
            }
            #[block_dim(8)]
            for t in 0..8 {
                let kind = SharedArray::<Kind>::new([8])[t];
                found[t] = (kind, kind as i16, [kind == Kind::Fixed, matches!(kind, Kind::Free), kind == Kind::X]);
            }
        }

        // The checking device and the stand-in drivers rightly report the read.
        if device.to_string() == "cpu" {
            let mut found = Array::zeros(device, [8])?;
            run!(device, read_unwritten(&mut found))?;
            for (kind, number, is) in found.to_vec()? {
                assert_eq!((number, is), (kind as i16, [Kind::Fixed, Kind::Free, Kind::X].map(|other| other == kind)));
            }
        }
    }
}

#[test]
fn the_host_reads_any_tag_as_a_variant() {
    assert_eq!(Kind::from_scalars(&mut || 200), Kind::X);
    assert_eq!(Option::<bool>::from_scalars(&mut || 2), Some(true));
}
