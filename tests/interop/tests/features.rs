//! The features that need no other language.

use std::sync::Arc;

use quadrille::prelude::*;
use quadrille::{DlpackAbi, Graph, Layout, Result, Stream};

use quadrille_test_interop::add_indices;

#[path = "../../common/devices.rs"]
mod devices;

fn on_devices(case: impl Fn(&Device) -> Result<()>) {
    devices::SPECS.iter().for_each(|spec| Device::open(spec).and_then(|device| case(&device)).unwrap());
}

#[test]
fn ndarray_views_of_any_strides_are_copied_on_every_device() {
    on_devices(|device| {
        let values = ndarray::array![[1.0, 2.0, 3.0], [4.0, 5.0, 6.0]];
        let mut x = Array::from_ndarray(device, &values.t().slice(ndarray::s![..;-2, ..]))?;
        add_indices(device, &mut x)?;
        assert_eq!(x.to_ndarray()?, ndarray::array![[3.0, 7.0], [11.0, 15.0]]);
        assert_eq!(Array::from_ndarray(device, &values)?.to_ndarray()?, values);
        assert_eq!(Array::from_ndarray(device, &ndarray::arr0(7u8))?.to_ndarray()?.into_scalar(), 7);
        Ok(())
    });
}

#[test]
fn glam_and_nalgebra_agree_on_what_converted_values_do() {
    let (matrix, point) = (Mat3::from_rows([[1.0, 2.0, 3.0], [4.0, 5.0, 6.0], [7.0, 8.0, 10.0]]), vec3(1.0, -2.0, 4.0));
    let pose = RigidTransform { rotation: Quat::from_xyzw(0.1, 0.3, -0.5, 0.8).normalize(), translation: Vec3::Y };
    let (in_glam, in_nalgebra) = (glam::Vec3::from(point), nalgebra::Vector3::from(point));
    assert_eq!(Vec3::from(glam::Mat3::from(matrix) * in_glam), matrix * point);
    assert_eq!(Vec3::from(nalgebra::Matrix3::from(matrix) * in_nalgebra), matrix * point);
    assert_eq!([Mat3::from(glam::Mat3::from(matrix)), nalgebra::Matrix3::from(matrix).into()], [matrix; 2]);
    assert!(Vec3::from(glam::Quat::from(pose.rotation) * in_glam).abs_diff_eq(pose.rotation * point, 1e-5));
    let moved = nalgebra::Isometry3::from(pose) * nalgebra::Point3::from(in_nalgebra);
    assert!(Vec3::from(moved.coords).abs_diff_eq(pose.transform_point3(point), 1e-5));
    assert!(RigidTransform::from(nalgebra::Isometry3::from(pose)).rotation.abs_diff_eq(pose.rotation, 1e-6));
}

#[test]
fn dlpack_and_files_keep_values_on_every_device() {
    on_devices(|device| {
        let (mut x, folder) =
            (Array::zeros_with_layout(device, [2, 3], Layout::column_major())?, tempfile::tempdir().unwrap());
        add_indices(device, &mut x)?;
        let tensor = x.into_dlpack(DlpackAbi::Versioned).map_err(|failed| failed.0)?;
        // SAFETY: the tensor was just made.
        let mut x = unsafe { Array::from_dlpack(device, tensor, DlpackAbi::Versioned) }?;
        add_indices(device, &mut x)?;
        assert_eq!((x.layout(), device.counters().allocations), (Layout::column_major(), 1));
        x.save_npy(folder.path().join("x.npy"))?;
        drop(x);
        assert_eq!(
            Array::<Vec3>::load_npy(device, folder.path().join("x.npy"))?.to_vec()?,
            [vec3(0.0, 2.0, 4.0), vec3(20.0, 22.0, 24.0)]
        );
        assert_eq!(device.counters().bytes_in_use, 0);

        let (error, mixed) = Array::full(device, [1], (1u8, 2f32))?.into_dlpack(DlpackAbi::Legacy).unwrap_err();
        assert!(error.to_string().contains("no tensor") && mixed.to_vec()? == [(1, 2.0)], "{error}");
        Ok(())
    });
}

#[test]
fn lent_memory_outlasts_its_launches_on_every_device() {
    on_devices(|device| {
        let (mut lender, stream) = (Array::<f32, 2>::zeros(device, [1, 2])?, Stream::new(device)?);
        let (address, owner) = (lender.with_raw_mut(&stream, |raw| raw.address)?, Arc::new(()));
        device.sync()?;
        // SAFETY: the lender outlives the work, and is left alone until that has ended.
        let borrow = |address| unsafe { Array::from_raw(device, address, [1, 2], Layout::row_major(), owner.clone()) };
        assert!(borrow(address + 1).unwrap_err().to_string().contains("not aligned to 4"));
        let mut x = borrow(address)?;
        let mut graph = Graph::record(device, |on| add_indices(on, &mut x))?;
        graph.replay_on(&stream)?;
        drop(x);
        let is_gpu = lender.with_raw(&stream, |raw| !raw.stream.is_null())?;
        assert_eq!((Arc::strong_count(&owner), graph.replay().is_err()), (1 + usize::from(is_gpu), true));
        device.sync()?;
        assert_eq!((Arc::strong_count(&owner), lender.to_vec()?), (1, vec![0.0, 1.0]));
        Ok(())
    });
}

#[test]
#[ignore = "needs a CUDA driver, or its stand-in"]
fn what_cudarc_enqueues_is_ordered_with_launches() -> Result<()> {
    let device = Device::open("cuda")?;
    let ([mut from, mut to], stream) = ([0; 2].map(|_| Array::zeros(&device, [1, 2]).unwrap()), Stream::new(&device)?);
    add_indices(&device, &mut from)?;
    from.with_raw(&stream, |from| {
        // SAFETY: both arrays have that many bytes, and Quadrille has made the context current.
        to.with_raw_mut(&stream, |to| unsafe {
            cudarc::driver::result::memcpy_dtod_async(to.address, from.address, to.bytes, to.stream.cast())
        })
    })??
    .unwrap();
    add_indices(&device, &mut from).and(add_indices(&device, &mut from)).and(add_indices(&device, &mut to))?;
    assert_eq!((device.counters().syncs, to.to_vec()?, from.to_vec()?), (0, vec![0.0, 2.0], vec![0.0, 3.0]));
    Ok(())
}
