//! Builds view transforms and projections.
//!
//! A *view transform* takes the world into the camera's space, where x points right and y points up. The camera looks
//! along -z if a method's name has `rh`, for right-handed, and along +z if it has `lh`.
//!
//! A *projection* takes the camera's space into a box in which x and y run from -1 to 1. The depth runs from 0 at the
//! near plane to 1 at the far plane, or from -1 to 1 if the name has `gl`.

use super::public::{AffineTransform3, Matrix, Quat, RigidTransform, Vector};
use crate::{Float, func};

/// Defines the view transforms that follow from `look_to_rh`. `$eye` is there if the type can translate.
macro_rules! views {
    ($($ty:ty: |$($eye:ident)?, $dir:ident, $up:ident| $right_handed:expr;)*) => {$(
        #[func]
        impl<T: Float> $ty {
            /// Returns the view of a camera that looks along the unit vector `dir`, which becomes -z.
            pub fn look_to_rh($($eye: Vector<T, 3>,)? $dir: Vector<T, 3>, $up: Vector<T, 3>) -> Self {
                $right_handed
            }

            /// Returns the view of a camera that looks along the unit vector `dir`, which becomes +z.
            pub fn look_to_lh($($eye: Vector<T, 3>,)? dir: Vector<T, 3>, up: Vector<T, 3>) -> Self {
                Self::look_to_rh($($eye,)? -dir, up)
            }

            /// Returns the view of a camera at `eye` that looks at `center`, in the direction that becomes +z.
            pub fn look_at_lh(eye: Vector<T, 3>, center: Vector<T, 3>, up: Vector<T, 3>) -> Self {
                $(let $eye = eye;)?
                Self::look_to_lh($($eye,)? (center - eye).normalize(), up)
            }

            /// Returns the view of a camera at `eye` that looks at `center`, in the direction that becomes -z.
            pub fn look_at_rh(eye: Vector<T, 3>, center: Vector<T, 3>, up: Vector<T, 3>) -> Self {
                $(let $eye = eye;)?
                Self::look_to_rh($($eye,)? (center - eye).normalize(), up)
            }
        }
    )*};
}

views! {
    Matrix<T, 3, 3>: |, dir, up| {
        let right = dir.cross(up).normalize();
        Matrix([right, right.cross(dir), -dir]).transpose()
    };
    Quat<T>: |, dir, up| Self::from_mat3(&Matrix::<T, 3, 3>::look_to_rh(dir, up));
    AffineTransform3<T>: |eye, dir, up| {
        let rotation = Matrix::<T, 3, 3>::look_to_rh(dir, up);
        Self::from_mat3_translation(rotation, -(rotation * eye))
    };
    Matrix<T, 4, 4>: |eye, dir, up| Self::from(AffineTransform3::look_to_rh(eye, dir, up));
    RigidTransform<T>: |eye, dir, up| {
        let view = AffineTransform3::look_to_rh(eye, dir, up);
        Self::from_mat3_translation(view.matrix3, view.translation)
    };
}

#[func]
impl<T: Float> Matrix<T, 4, 4> {
    /// Returns the perspective projection with this vertical field of view. `aspect_ratio` is the width over the
    /// height.
    pub fn perspective_lh(fov_y: T, aspect_ratio: T, near: T, far: T) -> Self {
        let depth = far / (far - near);
        Self::centred(fov_y, aspect_ratio, depth, -depth * near)
    }

    /// Returns the right-handed form of [`perspective_lh`](Self::perspective_lh).
    pub fn perspective_rh(fov_y: T, aspect_ratio: T, near: T, far: T) -> Self {
        Self::perspective_lh(fov_y, aspect_ratio, near, far).mirrored()
    }

    /// Returns [`perspective_rh`](Self::perspective_rh) with a depth that runs from -1 to 1.
    pub fn perspective_rh_gl(fov_y: T, aspect_ratio: T, near: T, far: T) -> Self {
        Self::perspective_rh(fov_y, aspect_ratio, near, far).with_signed_depth()
    }

    /// Returns the perspective projection whose far plane is at infinity.
    pub fn perspective_infinite_lh(fov_y: T, aspect_ratio: T, near: T) -> Self {
        Self::centred(fov_y, aspect_ratio, T::ONE, -near)
    }

    /// Returns the right-handed form of [`perspective_infinite_lh`](Self::perspective_infinite_lh).
    pub fn perspective_infinite_rh(fov_y: T, aspect_ratio: T, near: T) -> Self {
        Self::perspective_infinite_lh(fov_y, aspect_ratio, near).mirrored()
    }

    /// Returns the perspective projection whose depth runs from 1 at the near plane to 0 at infinity.
    pub fn perspective_infinite_reverse_lh(fov_y: T, aspect_ratio: T, near: T) -> Self {
        Self::centred(fov_y, aspect_ratio, T::ZERO, near)
    }

    /// Returns the right-handed form of
    /// [`perspective_infinite_reverse_lh`](Self::perspective_infinite_reverse_lh).
    pub fn perspective_infinite_reverse_rh(fov_y: T, aspect_ratio: T, near: T) -> Self {
        Self::perspective_infinite_reverse_lh(fov_y, aspect_ratio, near).mirrored()
    }

    /// Returns the perspective projection through this rectangle of the near plane.
    pub fn frustum_rh(left: T, right: T, bottom: T, top: T, near: T, far: T) -> Self {
        let (scale, shift) = onto_square(left, right, bottom, top);
        let depth = far / (far - near);
        Self::perspective(scale * near, shift, depth, -depth * near).mirrored()
    }

    /// Returns [`frustum_rh`](Self::frustum_rh) for a camera that looks along +z. As in glam, the rectangle
    /// is also mirrored through the z axis, which matters only if the rectangle is off centre.
    pub fn frustum_lh(left: T, right: T, bottom: T, top: T, near: T, far: T) -> Self {
        Self::frustum_rh(-right, -left, -top, -bottom, near, far).mirrored()
    }

    /// Returns [`frustum_rh`](Self::frustum_rh) with a depth that runs from -1 to 1.
    pub fn frustum_rh_gl(left: T, right: T, bottom: T, top: T, near: T, far: T) -> Self {
        Self::frustum_rh(left, right, bottom, top, near, far).with_signed_depth()
    }

    /// Returns the parallel projection of this box.
    pub fn orthographic_lh(left: T, right: T, bottom: T, top: T, near: T, far: T) -> Self {
        let (scale, shift) = onto_square(left, right, bottom, top);
        let depth = (far - near).recip();
        Self::from_mat3_translation(Matrix::from_diagonal(scale.extend(depth)), shift.extend(-depth * near))
    }

    /// Returns the right-handed form of [`orthographic_lh`](Self::orthographic_lh).
    pub fn orthographic_rh(left: T, right: T, bottom: T, top: T, near: T, far: T) -> Self {
        Self::orthographic_lh(left, right, bottom, top, near, far).mirrored()
    }

    /// Returns [`orthographic_rh`](Self::orthographic_rh) with a depth that runs from -1 to 1.
    pub fn orthographic_rh_gl(left: T, right: T, bottom: T, top: T, near: T, far: T) -> Self {
        Self::orthographic_rh(left, right, bottom, top, near, far).with_signed_depth()
    }

    /// Returns the left-handed perspective projection whose field of view is centred on the z axis.
    fn centred(fov_y: T, aspect_ratio: T, depth: T, offset: T) -> Self {
        let height = (fov_y * T::from_f64(0.5)).tan().recip();
        Self::perspective(Vector([height / aspect_ratio, height]), Vector::ZERO, depth, offset)
    }

    /// Returns the projection that takes `p` to `p.xy() / p.z * scale + shift`, at a depth of `depth + offset / p.z`.
    fn perspective(scale: Vector<T, 2>, shift: Vector<T, 2>, depth: T, offset: T) -> Self {
        let mut m = Self::from_diagonal(scale.extend(T::ZERO).extend(T::ZERO));
        m.0[2] = shift.extend(depth).extend(T::ONE);
        m.0[3].0[2] = offset;
        m
    }

    /// Returns this projection for a camera that looks the other way along z.
    fn mirrored(mut self) -> Self {
        self.0[2] = Vector::ZERO - self.0[2];
        self
    }

    /// Returns this projection with its depth stretched to run from -1 to 1.
    fn with_signed_depth(mut self) -> Self {
        self.set_row(2, self.row(2) + self.row(2) - self.row(3));
        self
    }
}

/// Returns the scale and then the shift that take a rectangle onto the square from -1 to 1.
#[func]
fn onto_square<T: Float>(left: T, right: T, bottom: T, top: T) -> (Vector<T, 2>, Vector<T, 2>) {
    let low = Vector([left, bottom]);
    let high = Vector([right, top]);
    (Vector::splat(T::from_f64(2.0)) / (high - low), (low + high) / (low - high))
}
