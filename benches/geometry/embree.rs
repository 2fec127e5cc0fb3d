//! Casts rays with Embree 3, which is loaded at run time. It takes one ray at a time, which suits rays that go every way.

use std::ffi::{c_char, c_void};
use std::ptr::null;

use libloading::Library;
use quadrille::prelude::*;
use rayon::prelude::*;

const TRIANGLES: u32 = 0;
const INDEX_BUFFER: u32 = 0;
const VERTEX_BUFFER: u32 = 1;
const THREE_UINTS: u32 = 0x5003;
const THREE_FLOATS: u32 = 0x9003;
/// The flag for a scene in which no ray slips between two triangles, as none does in a `Mesh`.
const ROBUST: u32 = 4;
const NONE: u32 = u32::MAX;

/// `RTCRayHit`.
#[repr(C, align(16))]
struct RayHit {
    origin: [f32; 3],
    near: f32,
    direction: [f32; 3],
    time: f32,
    far: f32,
    mask_id_and_flags: [u32; 3],
    normal_and_weights: [f32; 5],
    face: u32,
    geometry: u32,
    instance: u32,
}

/// `RTCIntersectContext`.
#[repr(C)]
struct Context {
    flags: u32,
    filter: usize,
    instance: u32,
}

pub struct Scene {
    /// It is never unloaded, because its threads go on running.
    library: &'static Library,
    handle: usize,
    pool: rayon::ThreadPool,
}

impl Scene {
    pub fn new(vertices: &[Vec3], faces: &[[u32; 3]], threads: usize) -> Self {
        // SAFETY: the functions have these types in Embree 3, and each buffer has room for what is copied to it.
        unsafe {
            let library = &*Box::leak(Box::new(Library::new("libembree3.so.3").expect("Embree 3 is installed")));
            macro_rules! call {
                ($name:literal($($arg:expr => $ty:ty),*) $(-> $result:ty)?) => {
                    library.get::<unsafe extern "C" fn($($ty),*) $(-> $result)?>($name).expect("Embree has the function")($($arg),*)
                };
            }
            let device = call!("rtcNewDevice"(null() => *const c_char) -> usize);
            let handle = call!("rtcNewScene"(device => usize) -> usize);
            call!("rtcSetSceneFlags"(handle => usize, ROBUST => u32));
            let mesh = call!("rtcNewGeometry"(device => usize, TRIANGLES => u32) -> usize);
            let fill = |kind: u32, format: u32, from: *const c_void, len: usize| {
                let to = call!("rtcSetNewGeometryBuffer"(mesh => usize, kind => u32, 0 => u32, format => u32, 12 => usize, len => usize) -> *mut c_void);
                to.copy_from_nonoverlapping(from, 12 * len);
            };
            fill(VERTEX_BUFFER, THREE_FLOATS, vertices.as_ptr().cast(), vertices.len());
            fill(INDEX_BUFFER, THREE_UINTS, faces.as_ptr().cast(), faces.len());
            call!("rtcCommitGeometry"(mesh => usize));
            call!("rtcAttachGeometry"(handle => usize, mesh => usize) -> u32);
            call!("rtcCommitScene"(handle => usize));
            Self {
                library,
                handle,
                pool: rayon::ThreadPoolBuilder::new().num_threads(threads).build().expect("the threads start"),
            }
        }
    }

    /// Leaves the distance of each ray's first hit in `distances`, or zero if it has none.
    pub fn cast(&self, rays: &[(Vec3, Vec3)], distances: &mut [f32]) {
        type Intersect = unsafe extern "C" fn(usize, *mut Context, *mut RayHit);
        // SAFETY: the function has this type.
        let intersect = *unsafe { self.library.get::<Intersect>("rtcIntersect1") }.expect("Embree has the function");
        let cast = |(&(origin, direction), distance): (&(Vec3, Vec3), &mut f32)| {
            let mut ray = RayHit {
                origin: origin.into(),
                near: 0.0,
                direction: direction.into(),
                time: 0.0,
                far: 10.0,
                mask_id_and_flags: [NONE, 0, 0],
                normal_and_weights: [0.0; 5],
                face: NONE,
                geometry: NONE,
                instance: NONE,
            };
            // SAFETY: the scene has been committed, and the two structs are laid out as Embree's are.
            unsafe { intersect(self.handle, &mut Context { flags: 0, filter: 0, instance: NONE }, &mut ray) };
            *distance = if ray.geometry == NONE { 0.0 } else { ray.far };
        };
        self.pool.install(|| rays.par_iter().zip(distances).for_each(cast));
    }
}
