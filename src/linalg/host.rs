//! Implements the traits of std that only the host uses: printing, and views as slices.

use std::fmt::{self, Debug, Display, Formatter};

use super::public::{AffineTransform2, AffineTransform3, Matrix, Quat, RigidTransform, Vector};

/// Writes `[a, b, ..]`, and passes the formatter's options on to each item.
fn list<I>(
    f: &mut Formatter<'_>,
    items: impl IntoIterator<Item = I>,
    write: impl Fn(I, &mut Formatter<'_>) -> fmt::Result,
) -> fmt::Result {
    f.write_str("[")?;
    for (k, item) in items.into_iter().enumerate() {
        f.write_str(if k == 0 { "" } else { ", " })?;
        write(item, f)?;
    }
    f.write_str("]")
}

macro_rules! printing {
    ($($style:ident)*) => {$(
        impl<T: $style, const N: usize> $style for Vector<T, N> {
            fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
                list(f, &self.0, T::fmt)
            }
        }

        impl<T: $style, const R: usize, const C: usize> $style for Matrix<T, R, C> {
            fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
                list(f, 0..R, |row, f| list(f, &self.0, |col, f| col.0[row].fmt(f)))
            }
        }

        impl<T: $style> $style for Quat<T> {
            fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
                list(f, [&self.x, &self.y, &self.z, &self.w], T::fmt)
            }
        }
    )*};
}

printing!(Debug Display);

impl<T: Display> Display for AffineTransform2<T> {
    /// Writes the images of the axes, and then the translation.
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        list(f, self.matrix2.0.iter().chain([&self.translation]), Display::fmt)
    }
}

impl<T: Display> Display for AffineTransform3<T> {
    /// Writes the images of the axes, and then the translation.
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        list(f, self.matrix3.0.iter().chain([&self.translation]), Display::fmt)
    }
}

impl<T: Display> Display for RigidTransform<T> {
    /// Writes the rotation, and then the translation.
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        list(f, [&self.rotation as &dyn Display, &self.translation], Display::fmt)
    }
}

impl<T, const N: usize> AsRef<[T; N]> for Vector<T, N> {
    fn as_ref(&self) -> &[T; N] {
        &self.0
    }
}

impl<T, const N: usize> AsMut<[T; N]> for Vector<T, N> {
    fn as_mut(&mut self) -> &mut [T; N] {
        &mut self.0
    }
}

macro_rules! flat_views {
    ($($ty:ty: $len:literal;)*) => {$(
        impl<T> AsRef<[T; $len]> for $ty {
            fn as_ref(&self) -> &[T; $len] {
                // SAFETY: the type is that many values of `T`, in order and with no padding.
                unsafe { &*std::ptr::from_ref(self).cast() }
            }
        }

        impl<T> AsMut<[T; $len]> for $ty {
            fn as_mut(&mut self) -> &mut [T; $len] {
                // SAFETY: as in `as_ref`.
                unsafe { &mut *std::ptr::from_mut(self).cast() }
            }
        }
    )*};
}

flat_views! {
    Matrix<T, 2, 2>: 4;
    Matrix<T, 3, 3>: 9;
    Matrix<T, 4, 4>: 16;
    Quat<T>: 4;
}
