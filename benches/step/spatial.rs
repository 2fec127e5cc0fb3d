//! The spatial algebra of rigid bodies, as in Featherstone's "Rigid Body Dynamics Algorithms".

use std::ops::{Add, Mul, Sub};

use quadrille::prelude::*;

/// A motion or a force.
#[derive(Clone, Copy, Default, KernelValue)]
pub struct Spatial {
    pub angular: Vec3,
    pub linear: Vec3,
}

#[func]
impl Spatial {
    pub fn new(angular: Vec3, linear: Vec3) -> Self {
        Self { angular, linear }
    }

    pub fn from_array(a: [f32; 6]) -> Self {
        Self::new(vec3(a[0], a[1], a[2]), vec3(a[3], a[4], a[5]))
    }

    pub fn to_array(self) -> [f32; 6] {
        [self.angular.x, self.angular.y, self.angular.z, self.linear.x, self.linear.y, self.linear.z]
    }

    pub fn dot(self, other: Self) -> f32 {
        self.angular.dot(other.angular) + self.linear.dot(other.linear)
    }

    pub fn cross_motion(self, m: Self) -> Self {
        Self::new(self.angular.cross(m.angular), self.angular.cross(m.linear) + self.linear.cross(m.angular))
    }

    pub fn cross_force(self, f: Self) -> Self {
        Self::new(self.angular.cross(f.angular) + self.linear.cross(f.linear), self.angular.cross(f.linear))
    }
}

#[func]
impl Add for Spatial {
    type Output = Self;

    fn add(self, other: Self) -> Self {
        Self::new(self.angular + other.angular, self.linear + other.linear)
    }
}

#[func]
impl Sub for Spatial {
    type Output = Self;

    fn sub(self, other: Self) -> Self {
        Self::new(self.angular - other.angular, self.linear - other.linear)
    }
}

#[func]
impl Mul<f32> for Spatial {
    type Output = Self;

    fn mul(self, k: f32) -> Self {
        Self::new(self.angular * k, self.linear * k)
    }
}

#[func]
pub fn skew(v: Vec3) -> Mat3 {
    Mat3::from_cols(vec3(0.0, v.z, -v.y), vec3(-v.z, 0.0, v.x), vec3(v.y, -v.x, 0.0))
}

#[derive(Clone, Copy, Default, KernelValue)]
pub struct Mat6 {
    pub m: [[f32; 6]; 6],
}

#[func]
impl Mat6 {
    pub fn from_blocks(a: Mat3, b: Mat3, c: Mat3, d: Mat3) -> Self {
        let mut m = [[0.0; 6]; 6];
        for i in 0..3 {
            for j in 0..3 {
                m[i][j] = a.col(j)[i];
                m[i][j + 3] = b.col(j)[i];
                m[i + 3][j] = c.col(j)[i];
                m[i + 3][j + 3] = d.col(j)[i];
            }
        }
        Self { m }
    }

    pub fn rigid(mass: f32, centre: Vec3, moments: Vec3) -> Self {
        let c = skew(centre);
        let about_origin = Mat3::from_diagonal(moments) + c * c.transpose() * mass;
        Self::from_blocks(about_origin, c * mass, c.transpose() * mass, Mat3::IDENTITY * mass)
    }

    pub fn times(&self, v: Spatial) -> Spatial {
        let v = v.to_array();
        let mut out = [0.0; 6];
        for i in 0..6 {
            for j in 0..6 {
                out[i] += self.m[i][j] * v[j];
            }
        }
        Spatial::from_array(out)
    }

    pub fn minus_outer(&self, u: Spatial, scale: f32) -> Self {
        let u = u.to_array();
        let mut m = self.m;
        for i in 0..6 {
            for j in 0..6 {
                m[i][j] -= u[i] * u[j] * scale;
            }
        }
        Self { m }
    }

    /// Adds `x^T inertia x`.
    pub fn add_congruent(&mut self, inertia: &Self, x: &Self) {
        let mut product = [[0.0f32; 6]; 6];
        for i in 0..6 {
            for j in 0..6 {
                for k in 0..6 {
                    product[i][j] += inertia.m[i][k] * x.m[k][j];
                }
            }
        }
        for i in 0..6 {
            for j in 0..6 {
                self.m[i][j] += (0..6).map(|k| x.m[k][i] * product[k][j]).sum::<f32>();
            }
        }
    }

    /// Solves a positive definite system by Cholesky.
    pub fn solve(&self, b: Spatial) -> Spatial {
        let mut l = self.m;
        for i in 0..6 {
            for j in 0..=i {
                let mut sum = l[i][j];
                for k in 0..j {
                    sum -= l[i][k] * l[j][k];
                }
                l[i][j] = if i == j { sum.sqrt() } else { sum / l[j][j] };
            }
        }
        let mut x = b.to_array();
        for i in 0..6 {
            for k in 0..i {
                x[i] -= l[i][k] * x[k];
            }
            x[i] /= l[i][i];
        }
        for i in (0..6).rev() {
            for k in i + 1..6 {
                x[i] -= l[k][i] * x[k];
            }
            x[i] /= l[i][i];
        }
        Spatial::from_array(x)
    }
}

/// A Pluecker transform from a parent's frame to its child's.
#[derive(Clone, Copy, Default, KernelValue)]
pub struct Pluecker {
    pub rotation: Mat3,
    pub offset: Vec3,
}

#[func]
impl Pluecker {
    pub fn motion_to_child(&self, v: Spatial) -> Spatial {
        Spatial::new(self.rotation * v.angular, self.rotation * (v.linear - self.offset.cross(v.angular)))
    }

    pub fn force_to_parent(&self, f: Spatial) -> Spatial {
        let back = self.rotation.transpose();
        let linear = back * f.linear;
        Spatial::new(back * f.angular + self.offset.cross(linear), linear)
    }

    pub fn matrix(&self) -> Mat6 {
        Mat6::from_blocks(self.rotation, Mat3::ZERO, self.rotation * skew(-self.offset), self.rotation)
    }
}
