//! Structs that are saved to `.npz` files, and loaded again. `test_numpy.py` exchanges such files with NumPy.

use std::fs;
use std::path::Path;

use quadrille::prelude::*;
use quadrille::random::Rng;
use quadrille::{Error, Graph, Layout, Result};
use quadrille_test_interop::state::{Body, Shape, State};

#[path = "../../common/devices.rs"]
mod devices;

fn on_devices(case: impl Fn(&Device, &Path) -> Result<()>) {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("state.npz");
    devices::SPECS.iter().for_each(|spec| Device::open(spec).and_then(|device| case(&device, &path)).unwrap());
}

#[kernel]
fn shake(state: &mut State, extra: usize) {
    for i in 0..state.bodies.len() + extra {
        let mut rng = Rng::at(7, i as u64, state.step << 32);
        state.bodies[i].position += Vec3::splat(rng.normal::<f32>() * state.grids[1].heat[[0, i]]);
        state.grids[1].heat[[0, i]] *= 0.9;
    }
}

fn advance(device: &Device, state: &mut State) -> Result<()> {
    state.step += 1;
    shake(device, state, 0)
}

/// Returns the debug form of all that a file holds.
fn contents(state: &State) -> Result<String> {
    let heats: Vec<_> = state.grids.iter().map(|grid| grid.heat.to_vec()).collect::<Result<_>>()?;
    Ok(format!("{:?}", (state.bodies.to_vec()?, heats, state.step, state.gravity, state.substeps)))
}

#[track_caller]
fn assert_says(outcome: Result<()>, part: &str) {
    let message = outcome.unwrap_err().to_string();
    assert!(message.contains(part), "`{part}` is not in: {message}");
}

#[test]
fn a_resumed_run_has_the_same_bits_on_every_device() {
    on_devices(|device, path| {
        let mut whole = State::example(device)?;
        (0..3).try_for_each(|_| advance(device, &mut whole))?;
        whole.save_npz(path)?;
        let mut resumed = State::blank(device, Layout::column_major().planar())?;
        resumed.load_npz(path)?;
        for state in [&mut whole, &mut resumed] {
            (0..3).try_for_each(|_| advance(device, state))?;
        }
        assert_eq!(contents(&resumed)?, contents(&whole)?);
        assert_eq!((resumed.step, &*resumed.name), (11, "blank"));

        let bits = [0x7fa0_0001, 0x8000_0000, 1];
        Array::from_slice(device, [3], &bits.map(f32::from_bits))?.save_npz(path)?;
        let mut floats = Array::<f32>::zeros(device, [3])?;
        floats.load_npz(path)?;
        assert_eq!(Vec::from_iter(floats.to_vec()?.into_iter().map(f32::to_bits)), bits);
        Ok(())
    });
}

#[test]
fn a_fault_stops_a_save_and_a_load_on_every_device() {
    on_devices(|device, path| {
        let mut state = State::example(device)?;
        state.save_npz(path)?;
        let saved = fs::read(path).unwrap();
        let mut other = State::blank(device, Layout::row_major())?;
        let before = contents(&other)?;
        Graph::new(device)?.run(|on| {
            shake(on, &mut state, 1)?;
            assert!(matches!(state.save_npz(path), Err(Error::Fault { .. })));
            shake(on, &mut state, 1)?;
            assert!(matches!(other.load_npz(path), Err(Error::Fault { .. })));
            Ok(())
        })?;
        assert_eq!((fs::read(path).unwrap(), contents(&other)?), (saved, before));
        assert_eq!(fs::read_dir(path.parent().unwrap()).unwrap().count(), 1);
        Ok(())
    });
}

#[test]
fn a_wrong_file_names_the_field() {
    #[derive(KernelArgs)]
    struct Borrowed<'a, T: KernelValue> {
        fixed: &'a Array<T>,
        free: &'a mut Array<f32>,
    }

    on_devices(|device, path| {
        let mut state = State::example(device)?;
        let mut other = State::blank(device, Layout::row_major())?;
        other.grids[1].heat = Array::zeros(device, [2, 4])?;
        let before = contents(&other)?;
        state.save_npz(path)?;
        assert_says(other.load_npz(path), "the field `grids[1].heat` cannot be loaded");
        assert_says(other.load_npz(path), "[2, 3] in the file, and [2, 4] in the struct");
        other.forces = Some(Array::zeros(device, [1])?);
        assert_says(other.load_npz(path), "it lacks the field `forces`");
        assert_eq!(contents(&other)?, before);
        other.save_npz(path)?;
        assert_says(state.load_npz(path), "it has the field `forces`, which the struct lacks");
        state.bodies.save_npy(path)?;
        assert_says(state.load_npz(path), "it is a .npy file");

        let (fixed, mut free) = (Array::full(device, [1], 0.1)?, Array::full(device, [1], 2.0)?);
        Borrowed::<f64> { fixed: &fixed, free: &mut free }.save_npz(path)?;
        free.fill(0.0)?;
        assert_says(
            Borrowed::<f64> { fixed: &Array::zeros(device, [1])?, free: &mut free }.load_npz(path),
            "behind a `&`",
        );
        assert_says(
            Borrowed::<f32> { fixed: &Array::zeros(device, [1])?, free: &mut free }.load_npz(path),
            "value 0.1",
        );
        assert_says(Borrowed::<Body> { fixed: &state.bodies, free: &mut free }.load_npz(path), "must have the fields");
        Borrowed { fixed: &fixed, free: &mut free }.load_npz(path)?;
        assert_eq!(free.to_vec()?, [2.0]);
        Ok(())
    });
}

#[test]
fn a_damaged_file_changes_nothing() -> Result<()> {
    let (device, folder) = (&Device::open("cpu")?, tempfile::tempdir().unwrap());
    let path = &folder.path().join("state.npz");
    let saved = State::example(device)?;
    saved.save_npz(path)?;
    let whole = fs::read(path).unwrap();
    let blank = contents(&State::blank(device, Layout::row_major())?)?;
    for at in 0..whole.len() {
        let mut flipped = whole.clone();
        flipped[at] ^= 0xff;
        for damaged in [&whole[..at], &flipped] {
            fs::write(path, damaged).unwrap();
            let mut state = State::blank(device, Layout::row_major())?;
            match state.load_npz(path) {
                // Some bytes mean nothing to a load, such as those of an entry's date.
                Ok(()) => assert_eq!((contents(&state)?, damaged.len()), (contents(&saved)?, whole.len())),
                Err(Error::InvalidInput { .. }) => assert_eq!(contents(&state)?, blank),
                Err(error) => panic!("byte {at}: {error}"),
            }
        }
    }
    Ok(())
}

#[test]
fn npy_files_hold_any_element_and_load_in_any_layout_on_every_device() {
    type Element = [(Shape, Option<Mat2>, u8); 2];
    on_devices(|device, path| {
        let element = |[i, j]: [usize; 2]| -> Element {
            let matrix = Mat2::from_fn(|row, column| (2 * row + column + i) as f32);
            [(Shape::Ball { radius: j as f32 }, None, i as u8), (Shape::Point, Some(matrix), j as u8)]
        };
        let saved = Array::from_fn_with_layout(device, [3, 40], Layout::column_major(), element)?;
        saved.save_npy(path)?;
        for layout in [Layout::row_major(), Layout::column_major().planar()] {
            let loaded = Array::<Element, 2>::load_npy_with_layout(device, layout, path)?;
            assert_eq!((loaded.layout(), loaded.to_vec()?), (layout, saved.to_vec()?));
        }
        let points = Array::from_fn(device, [3, 2], |[i, j]| Vec2::new(i as f32, j as f32))?;
        points.save_npy(path)?;
        let layout = Layout::column_major().planar();
        assert_eq!(Array::<Vec2, 2>::load_npy_with_layout(device, layout, path)?.to_vec()?, points.to_vec()?);
        assert_eq!(Array::from_ndarray_with_layout(device, layout, &points.to_ndarray()?)?.to_vec()?, points.to_vec()?);
        Ok(())
    });
}
