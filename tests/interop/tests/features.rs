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

fn has_dlpack(device: &Device) -> bool {
    !device.to_string().starts_with("vulkan")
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
        let shares = has_dlpack(device);
        let mut x = if shares {
            let tensor = x.into_dlpack(DlpackAbi::Versioned).map_err(|failed| failed.0)?;
            // SAFETY: the tensor was just made.
            unsafe { Array::from_dlpack(device, tensor, DlpackAbi::Versioned) }?
        } else {
            let (error, x) = x.into_dlpack(DlpackAbi::Versioned).unwrap_err();
            assert!(error.to_string().contains("cannot share memory through DLPack"), "{error}");
            x
        };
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
        let cause = if shares { "no tensor" } else { "cannot share" };
        assert!(error.to_string().contains(cause) && mixed.to_vec()? == [(1, 2.0)], "{error}");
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
        Graph::new(&stream)?.run(move |on| add_indices(on, &mut x))?;
        let is_gpu = lender.with_raw(&stream, |raw| !raw.stream.is_null())?;
        assert_eq!(Arc::strong_count(&owner), 1 + usize::from(is_gpu));
        device.sync()?;
        assert_eq!((Arc::strong_count(&owner), lender.to_vec()?), (1, vec![0.0, 1.0]));
        Ok(())
    });
}

#[kernel]
fn double_and_sum(x: &mut Array<f32>) -> f32 {
    let mut sum = 0.0;
    for i in 0..x.len() {
        x[i] *= 2.0;
        sum += x[i];
    }
    sum
}

#[test]
fn memory_that_suits_no_wide_access_gives_the_same_bits_on_every_device() {
    on_devices(|device| {
        let values: Vec<f32> = (0..5_000).map(|i| (i as f32).sin()).collect();
        let expected = double_and_sum(device, &mut Array::from_slice(device, [values.len()], &values)?)?;
        for skipped in 1..4 {
            let mut lender =
                Array::from_slice(device, [values.len() + skipped], &[&[9.0; 3][..skipped], &values].concat())?;
            let address = lender.with_raw_mut(&Stream::new(device)?, |raw| raw.address)? + 4 * skipped as u64;
            device.sync()?;
            // SAFETY: the lender outlives the work, and is left alone until that has ended.
            let mut x = unsafe { Array::from_raw(device, address, [values.len()], Layout::row_major(), ()) }?;
            assert_eq!(double_and_sum(device, &mut x)?.to_bits(), expected.to_bits());
            assert_eq!(x.to_vec()?, values.iter().map(|value| 2.0 * value).collect::<Vec<_>>());
        }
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

#[test]
fn a_graph_and_a_raw_stream_can_be_used_inside_each_other_on_every_device() {
    on_devices(|device| {
        let [mut x, mut y] = [0; 2].map(|_| Array::zeros(device, [1, 2]).unwrap());
        let stream = Stream::new(device)?;
        let mut graph = Graph::new(device)?;
        graph.run(|on| add_indices(on, &mut x))?;
        x.with_raw(&stream, |_| graph.run(|on| y.copy_from(&x).and_then(|()| add_indices(on, &mut y))))??;
        let seen = &mut Vec::new();
        graph.run(|on| {
            add_indices(on, &mut y)?;
            y.with_raw(&stream, |_| y.to_vec().map(|values| *seen = values))?
        })?;
        assert_eq!(seen, &[0.0, 3.0]);
        Ok(())
    });
}

/// The start of a `DLManagedTensor`.
#[repr(C)]
struct Legacy {
    data: u64,
    rest_of_tensor: [u64; 5],
    context: usize,
    deleter: unsafe extern "C" fn(*mut Self),
}

/// Exports an array, lets `consume` use its address, and calls its deleter.
fn lend(array: Array<u8>, consume: impl FnOnce(u64) -> Result<()>) -> Result<()> {
    let tensor = array.into_dlpack(DlpackAbi::Legacy).map_err(|failed| failed.0)?.cast::<Legacy>().as_ptr();
    // SAFETY: the tensor was just made, and is not used after its deleter.
    unsafe { consume((*tensor).data).map(|()| ((*tensor).deleter)(tensor)) }
}

#[test]
fn an_empty_tensor_has_no_address_on_every_device() {
    on_devices(|device| {
        if !has_dlpack(device) {
            return Ok(());
        }
        lend(Array::zeros(device, [0])?, |address| {
            assert_eq!(address, 0);
            Ok(())
        })
    });
}

#[test]
#[ignore = "needs a CUDA driver, or its stand-in"]
fn a_tensor_is_not_reused_while_its_consumer_has_work_queued() -> Result<()> {
    let [producer, consumer] = [Device::open("cuda")?, Device::open("cuda")?];
    let mut copy = Array::<u8>::zeros(&consumer, [64])?;
    lend(Array::full(&producer, [64], 7)?, |address| {
        // SAFETY: both have that many bytes, and the context is current.
        copy.with_raw_mut(&Stream::new(&consumer)?, |to| unsafe {
            cudarc::driver::result::memcpy_dtod_async(to.address, address, to.bytes, to.stream.cast()).unwrap();
        })
    })?;
    // The first of these comes before the wait that frees the tensor's memory, and the last can reuse that memory.
    let others = (0..3).map(|_| Array::full(&producer, [64], 9u8).and_then(|x| x.to_vec().map(|_| x)));
    let others = others.collect::<Result<Vec<_>>>()?;
    assert_eq!((copy.to_vec()?, producer.counters().reservations), (vec![7; 64], others.len() as u64));
    Ok(())
}
